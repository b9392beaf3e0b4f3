/* Each column is hashed with the hash of those before it as the seed. The types' own hash functions would not do: they
 * take 1.0 for 1.00, and fold a bigint or a timestamp to 32 bits. So a value counts by its spelling, or, for the most
 * common types, by all its bits, which takes half the time. Where the two sides go different ways for a column, the
 * sums differ and the rows are fetched. */

#include "db/postgresql/row_hash.h"

#include <stdio.h>

#include "base/checksum.h"
#include "base/strv.h"

/* Longer rows are hashed in groups, since the server limits how deep an expression may be. The groups' seeds are
 * unrelated, so that no values can make two groups cancel. */
#define COLUMNS_PER_GROUP 32

/* In a template, @ stands for the column and $ for the seed. The outcome must depend on the seed whatever the value,
 * or the columns before it would not count: an array's hash ignores the seed for an element that is NULL. */
static const char *template_for(const char *type) {
        if (streq(type, "smallint") || streq(type, "integer") || streq(type, "bigint"))
                return "pg_catalog.hashint4extended((@ IS NULL)::int, $ # coalesce(@::int8, 0))";
        if (streq(type, "timestamp with time zone"))
                return "pg_catalog.hash_array_extended(ARRAY[coalesce(pg_catalog.timestamptz_send(@), '')], $)";
        if (streq(type, "timestamp without time zone"))
                return "pg_catalog.hash_array_extended(ARRAY[coalesce(pg_catalog.timestamp_send(@), '')], ~ $)";
        if (streq(type, "text"))
                return "pg_catalog.hashtextextended(coalesce(@, '') COLLATE \"C\", $ # (@ IS NULL)::int::int8)";
        return "pg_catalog.hashtextextended(pg_catalog.concat(@) COLLATE \"C\", $ # pg_catalog.num_nulls(@)::int8)";
}

/* The hash is over bytes, and the same bytes are other characters in another encoding. */
ShortText pg_hash_kind(const PgConnection *c) {
        const char *encoding = PQparameterStatus(c->conn, "server_encoding");
        ShortText kind = {};

        if (encoding)
                (void) snprintf(kind.s, sizeof kind.s, PG_DIALECT " 1 %s", encoding);
        return kind;
}

static char *hash_column(const PgHashedColumn *column, const char *seed) {
        Buffer b = {};

        for (const char *p = template_for(column->type); *p; p++)
                if (*p == '@')
                        pg_put_name(&b, column->name);
                else if (*p == '$' && column->currency > 0)
                        buffer_printf(&b, "(%s # %u::int8)", seed, column->currency);
                else if (*p == '$')
                        buffer_puts(&b, seed);
                else
                        buffer_putc(&b, *p);
        return buffer_take_string(&b);
}

char *pg_row_hash(const PgHashedColumn *columns, size_t n_columns, uint64_t seed) {
        char *hash = NULL;

        for (size_t first = 0; first < n_columns || !hash; first += COLUMNS_PER_GROUP) {
                _cleanup_free_ char *group = xasprintf("%" PRIu64 "::int8", checksum(&first, sizeof first, seed) >> 1);

                for (size_t i = first; i < MIN(first + COLUMNS_PER_GROUP, n_columns); i++)
                        string_replace(&group, hash_column(&columns[i], group));
                string_replace(&hash, hash ? xasprintf("pg_catalog.hashint4extended(0, %s # %s)", hash, group)
                                           : TAKE_PTR(group));
        }
        return hash;
}
