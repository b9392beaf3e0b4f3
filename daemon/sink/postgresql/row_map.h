#pragma once

/* Finds the rows of a table without a key quickly, once a transaction has spent long enough on searching it. */

#include "sink/postgresql/driver.h"

/* Comes before each write to T, in the open transaction. SEARCHES says that the write has to find a row. Returns
 * whether the table has a map now. If it has, every write must be for a single row, with the SQL from below. */
int pg_row_map_prepare(PgSink *s, PgTable *t, bool searches, Error *error);
/* For a table that has been emptied. */
void pg_row_map_forget(PgTable *t);

/* The common table expressions that sql_put_where() needs for the table's plan, without a comma after them. */
void pg_row_map_put_lookup(const PgTable *t, Buffer *b);
/* What a statement must return of each row that it inserts or updates. */
void pg_row_map_put_entry(const PgTable *t, Buffer *b);
/* A statement that adds those entries from the common table expression "changed", and counts them as its rows. */
void pg_row_map_put_insert(const PgTable *t, Buffer *b);
