#pragma once

/* Reads a table's rows through COPY, or only the sums of their hashes. A source and a destination use the same SQL, so
 * that their results can be compared. */

#include "change/key_range.h"
#include "change/range_hash.h"
#include "change/raw_rows.h"
#include "db/postgresql/row_hash.h"

/* The rows of COPY's binary format, with text in UTF-8. */
#define PG_RAW_FORMAT "postgresql binary"
/* What precedes those rows: the signature, no flags, and no header extension. */
#define PG_BINARY_HEADER "PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0"
#define PG_BINARY_HEADER_BYTES (sizeof PG_BINARY_HEADER - 1)

typedef struct PgScan {
        char *doing;
        Value *values;
        size_t n_values;
        char *line;
} PgScan;

/* DOING is as for pg_error(). */
void pg_scan_reset(PgScan *scan, const char *doing, size_t n_values);
void pg_scan_done(PgScan *scan);
/* Takes the next row of the COPY that is open on C into scan->values. Returns 0, with C idle, after the last. */
int pg_scan_row(PgScan *scan, PgConnection *c, Error *error);
/* Gives HANDLER all rows of the binary COPY that is open on C, and leaves C idle. */
int pg_scan_binary_rows(PgScan *scan, PgConnection *c, RawRowsHandler handler, void *userdata, Error *error);

void pg_put_columns(Buffer *b, const Table *table);

/* Whether C's database can order a column of the source's type as key_range.h asks. */
bool pg_can_order(const PgConnection *c, const Column *column);
/* The condition that a row is in RANGE, which has a bound. KIND is KIND_OTHER for a column of type uuid. */
void pg_put_in_key_range(Buffer *b, const KeyRange *range, ValueKind kind);

/* The condition that a row is in one of the wanted ranges. HASH is from pg_row_hash(). */
void pg_put_in_ranges(Buffer *b, const char *hash, const HashRanges *ranges);
/* FROM is a whole FROM clause, with the keyword. The call changes settings until the end of the transaction or
 * savepoint. */
int pg_sum_begin(PgConnection *c, const char *hash, const char *from, const HashRanges *ranges, const char *doing,
                 Error *error);
int pg_sum_end(PgConnection *c, RangeSum *ret, size_t n_ranges, const char *doing, Error *error);
