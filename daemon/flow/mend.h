#pragma once

/* The repair of one table, as a part of first_copy(). */

#include "flow/compare.h"
#include "flow/delivery_state.h"

/* Which differences are written. */
typedef struct MendScope {
        bool only_missing;
        bool only_parked;
} MendScope;

/* Runs COMPARISON, which is of the open LANE, and writes what differs. May commit what came before, but leaves its own
 * rows to the caller's commit. Returns 1 if the table is mended, and 0 if it is to be emptied and copied instead. */
int mend_table(Delivery *d, Lane *lane, Comparison *comparison, MendScope scope, const Transaction *snapshot,
               Error *error);

/* For an insert from the stream whose row a mend may have written already. */
int mend_insert_if_missing(Applier *a, Lane *lane, const Change *change, Error *error);

/* After the mend of T has failed with ERROR: logs that, rolls back, and has the next first_copy() let the table go on
 * as it is. So a repair does not stop a sender that could go on. */
void mend_give_up(Delivery *d, const PrepTable *t, Error *error);
