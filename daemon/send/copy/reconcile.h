#pragma once

/* The repair of one table, or of one range of it. */

#include "send/copy/row_copy.h"

/* Compares the rows, and writes the differences. May commit the session's earlier work, but leaves its own rows to the
 * caller's commit. */
int reconcile_rows(RowCopy *c, Error *error);
/* Loads the rows if the destination has none, which IS_EMPTY may already say, and otherwise repairs them. */
int reconcile_or_load(RowCopy *c, bool is_empty, Error *error);
/* Has the session log the differences of the table LABEL once they are committed. */
void reconcile_report(Session *s, const char *label, const uint64_t counts[N_DIFFERENCE_KINDS], bool has_parked);

/* Applies an insert from the stream, unless a repair has already written a row with its key. */
int reconcile_insert_if_missing(Applier *a, TableWriter *writer, const Change *change, Error *error);

/* Called after the repair of T has failed with ERROR. Logs that and rolls back. The table then goes on unrepaired,
 * so that a repair does not stop a sender that could otherwise run. */
void reconcile_give_up(Session *s, const PrepTable *t, Error *error);
