#pragma once

/* The hash of a row, as an SQL expression that gives a bigint. */

#include "base/text.h"
#include "db/postgresql/connection.h"

typedef struct PgHashedColumn {
        const char *name;
        const char *type; /* in the database that is asked */
        /* 0 without money, else 1 more than its decimal places. The same stored units are another amount in a currency
         * with other places, and must not hash alike. */
        unsigned currency;
} PgHashedColumn;

ShortText pg_hash_kind(const PgConnection *c);
char *pg_row_hash(const PgHashedColumn *columns, size_t n_columns, uint64_t seed);
