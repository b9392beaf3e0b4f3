#pragma once

/* What the stream does after a batch has failed.
 *
 * A batch is written merged and without waiting, so its failure does not tell which change is to blame. It is rolled
 * back and read again in one of the modes below. Each mode lasts up to a position, and a failure in one leads to the
 * next, until a single transaction has failed by itself. The sender then stops, having delivered all before that.
 *
 * For example, of the transactions 1 to 9, number 6 has a row that the destination refuses:
 *
 *   mode                  reads   outcome
 *   none                  1 to 9  fails
 *   isolate, until 9      1 to 6  fails in 6, after others
 *   sound part, until 5   1 to 5  is committed
 *   none                  6 to 9  fails
 *   isolate, until 9      6       fails by itself: the sender stops, and names the row */

#include "send/session/session.h"

typedef enum RecoveryMode {
        RECOVERY_NONE,
        RECOVERY_ISOLATE,          /* changes go through the isolator, which resolves, parks or names a failing one */
        RECOVERY_SOUND_PART,       /* as above, and the transaction after `until` is known to fail */
        RECOVERY_EACH_TRANSACTION, /* as above, but each transaction commits alone, since a joint commit failed */
} RecoveryMode;

typedef struct Recovery {
        RecoveryMode mode;
        Position until;
} Recovery;

/* How far a batch has been read. */
typedef struct BatchExtent {
        Position whole;      /* the last transaction that is wholly in it, or 0 */
        Position current;    /* the last one that was begun, or 0 */
        const Table *failed; /* the definition of the change that has failed, or NULL */
} BatchExtent;

/* Ends the recovery if the destination is past it, and tells the applier whether to isolate errors. */
void recovery_begin_batch(Recovery *recovery, Session *s);
/* Whether the batch must be committed after the transaction at WHOLE. */
bool recovery_ends_batch(const Recovery *recovery, const Session *s, Position whole);
/* Whether writing the same changes in another way could get past the failure R. */
bool recovery_may_help(int r, const Error *error);
/* Handles a batch that has failed with R and ERROR. Returns 1 if it is rolled back and should be read again. */
int recovery_handle_failure(Recovery *recovery, Session *s, const BatchExtent *batch, int r, Error *error);
