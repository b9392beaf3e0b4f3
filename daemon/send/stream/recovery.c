#include "send/stream/recovery.h"

#include "log/trace.h"
#include "send/session/partition_sync.h"
#include "send/session/schema_sync.h"
#include "send/session/skip.h"
#include "send/session/transaction.h"

/* Isolating errors uses savepoints, so such a batch ends with the transaction that takes it past this many changes. */
#define ISOLATED_CHANGES_MAX 1000

void recovery_begin_batch(Recovery *recovery, Session *s) {
        if (s->record.position >= recovery->until)
                *recovery = (Recovery){};
        s->applier.isolating_errors = recovery->mode != RECOVERY_NONE;
        s->applier.guessed = false;
        s->colliding_table = 0;
}

bool recovery_ends_batch(const Recovery *recovery, const Session *s, Position whole) {
        uint64_t n_most = recovery->mode == RECOVERY_EACH_TRANSACTION ? 1 : ISOLATED_CHANGES_MAX;

        return recovery->mode != RECOVERY_NONE && (whole >= recovery->until || s->applier.n_changes >= n_most);
}

/* Chooses the mode in which to read the failed batch again. Returns RECOVERY_NONE if that would show nothing new. */
static Recovery choose_next(const Recovery *present, const BatchExtent *batch, const IsolationResult *found) {
        if (present->mode == RECOVERY_NONE && batch->current > 0)
                return (Recovery){RECOVERY_ISOLATE, batch->current};
        if (found->before > 0)
                return (Recovery){RECOVERY_SOUND_PART, found->before};
        if (found->ambiguous)
                return (Recovery){RECOVERY_EACH_TRANSACTION, batch->current};

        /* No row has caused the failure, but the transactions before the last one may still succeed. */
        bool was_tried = present->mode == RECOVERY_SOUND_PART && present->until == batch->whole;
        return !found->known && batch->whole > 0 && !was_tried ? (Recovery){RECOVERY_SOUND_PART, batch->whole}
                                                               : (Recovery){};
}

/* One transaction has failed by itself. Returns 1 if a schema change explains that and has been dealt with. */
static int handle_final_failure(Session *s, const BatchExtent *batch, IsolationResult *found, int r, Error *error) {
        _cleanup_(error_done) Error other = {};
        const Table *shape = found->known ? found->shape : batch->failed;
        int recovered = shape && error->code == MSG_DESTINATION_REJECTED
                                ? partition_sync_create_missing(s, shape->id, &other)
                                : 0;

        if (recovered == 0)
                recovered = schema_sync_recover(s, shape, error->code, &other);

        /* Whether the failure is final is not known until the source or the destination is back. A need for a resync is
         * the failure's real cause, and so is a label that the user may not add. */
        if (recovered == -ENOTCONN || recovered == -ECANCELED ||
            (recovered < 0 && (other.code == MSG_NEEDS_RESYNC || other.code == MSG_DESTINATION_PRIVILEGE))) {
                error_move(error, &other);
                return recovered;
        }
        if (recovered > 0)
                return 1;

        skip_offer(s, found, error);
        return r;
}

/* No row causes the other failures, and a failed sync is never retried. */
bool recovery_may_help(int r, const Error *error) {
        return r != -ENOTCONN && r != -ECANCELED && r != -ERESTART && error->code != MSG_DESTINATION_FENCED &&
               error->code != MSG_FILE_IO;
}

int recovery_handle_failure(Recovery *recovery, Session *s, const BatchExtent *batch, int r, Error *error) {
        _cleanup_(isolation_result_done) IsolationResult found = TAKE_STRUCT(s->applier.isolator.result);

        if (!recovery_may_help(r, error))
                return r;

        session_rollback(s);

        /* A remote table was opened without waiting for its description, which was assumed. The assumption may have
         * caused the failure, so try again without it. */
        if (s->applier.guessed) {
                s->applier.wary = true;
                error_done(error);
                return 1;
        }

        /* A row of one range may have met an older row of another. With a single range, all rows have one age. */
        TableCheckpoint *colliding =
                s->colliding_table > 0 ? checkpoints_find(&s->checkpoints, s->colliding_table) : NULL;
        if (colliding && colliding->state == TABLE_COPYING) {
                copy_ranges_merge(checkpoints_change(&s->checkpoints, colliding->id)->ranges);
                s->snapshot_done = false;
                error_done(error);
                r = session_commit(s, error);
                return r < 0 ? r : 1;
        }

        *recovery = choose_next(recovery, batch, &found);
        if (recovery->mode == RECOVERY_NONE)
                return handle_final_failure(s, batch, &found, r, error);

        if (recovery->mode == RECOVERY_ISOLATE)
                trace_event("replay", "row by row, after: %s", error->message ? error->message : "a conflict");
        error_done(error);
        return 1;
}
