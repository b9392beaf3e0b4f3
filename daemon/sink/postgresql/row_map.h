#pragma once

/* Speeds up the search for rows in a table without a key, once a transaction has spent enough time on full scans. */

#include "sink/postgresql/driver.h"

/* Called before each write to T, in the open transaction. SEARCHES says that the write has to find a row. Returns
 * whether the table has a map now. If so, every write must be for a single row, and use the SQL from the functions
 * below. */
int pg_row_map_prepare(PgSink *s, PgTable *t, bool searches, Error *error);
/* Stops using the map. Called when the table is emptied. */
void pg_row_map_forget(PgTable *t);

/* The common table expressions that sql_put_where() needs for the table's plan, without a comma after them. */
void pg_row_map_put_lookup(const PgTable *t, Buffer *b);
/* The RETURNING list that gives the map's entry for each row that a statement inserts or updates. */
void pg_row_map_put_entry(const PgTable *t, Buffer *b);
/* An INSERT that adds those entries from the common table expression "changed". Its row count is the number of changed
 * rows. */
void pg_row_map_put_insert(const PgTable *t, Buffer *b);
