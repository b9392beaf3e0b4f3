#pragma once

/* The repair of one table, as a part of snapshot_copy(). */

#include "compare/table_diff.h"
#include "send/session/session.h"

/* Which differences are written. */
typedef struct ReconcileScope {
        bool only_missing;
        bool only_parked;
} ReconcileScope;

/* Runs COMPARISON, which is of the open LANE, and writes what differs. May commit what came before, but leaves its own
 * rows to the caller's commit. Returns 1 if the table is mended, and 0 if it is to be emptied and copied instead. */
int reconcile_table(Session *s, TableWriter *writer, TableDiff *comparison, ReconcileScope scope,
                    const Transaction *snapshot, Error *error);

/* For an insert from the stream whose row a mend may have written already. */
int reconcile_insert_if_missing(Applier *a, TableWriter *writer, const Change *change, Error *error);

/* After the repair of T has failed with ERROR: logs that and rolls back. The table then goes on as it is, so that a
 * repair does not stop a sender which could go on. */
void reconcile_give_up(Session *s, const PrepTable *t, Error *error);
