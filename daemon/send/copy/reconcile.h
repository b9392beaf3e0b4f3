#pragma once

/* The repair of one table, as a part of snapshot_copy(). */

#include "compare/table_diff.h"
#include "send/session/session.h"

/* Which differences are written. */
typedef struct ReconcileScope {
        bool only_missing;
        bool only_parked;
        bool only_filtered; /* surplus rows that the filter excludes are kept */
} ReconcileScope;

/* Runs COMPARISON for the table that WRITER has open, and writes the differences. May commit earlier work, but
 * leaves its own rows to the caller's commit. Returns 1 if the table is repaired, and 0 if it must be emptied and
 * copied instead. */
int reconcile_table(Session *s, TableWriter *writer, TableDiff *comparison, ReconcileScope scope,
                    const Transaction *snapshot, Error *error);

/* Applies an insert from the stream, unless a repair has already written a row with its key. */
int reconcile_insert_if_missing(Applier *a, TableWriter *writer, const Change *change, Error *error);

/* Called after the repair of T has failed with ERROR. Logs that and rolls back. The table then goes on unrepaired,
 * so that a repair does not stop a sender that could otherwise run. */
void reconcile_give_up(Session *s, const PrepTable *t, Error *error);
