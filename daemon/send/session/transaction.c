#include "send/session/transaction.h"

#include "log/log.h"
#include "log/trace.h"
#include "send/session/provenance.h"
#include "send/session/skip.h"

static bool changes_more_than_rows(const Session *s) {
        return s->checkpoints.dirty || skip_is_open(s) || parking_is_dirty(s->applier.parking);
}

bool session_has_work(const Session *s) {
        return s->applier.n_changes > 0 || changes_more_than_rows(s);
}

static void advance_record(Session *s, const StreamProgress *progress) {
        trace_count(0, s->record.address > 0 ? LESS_BY(progress->address, s->record.address) : 0);
        s->record.position = progress->position;
        s->record.address = progress->address;
        s->record.n_changes += progress->n_changes;
}

void session_advance(Session *s, StreamProgress progress) {
        if (s->n_pending == 0) {
                advance_record(s, &progress);
                return;
        }

        StreamProgress *last = &s->pending[s->n_pending - 1].progress;
        progress.n_changes += last->n_changes;
        *last = progress;
}

/* Removes the oldest pending commit, which has become durable, and enters it in the record. */
static void complete_oldest(Session *s) {
        PendingCommit commit = s->pending[0];

        memmove(s->pending, s->pending + 1, --s->n_pending * sizeof commit);
        trace_count(commit.n_written, 0);
        s->record.stored = commit.stored;
        s->record.n_conflicts += commit.n_conflicts;
        if (commit.progress.position > 0)
                advance_record(s, &commit.progress);
        s->heard_usec = now_usec();
        s->round_trip_usec = s->heard_usec - commit.sent_usec;
}

/* Returns 1 if the oldest pending commit is durable by UNTIL_USEC, else 0. */
static int collect_oldest(Session *s, int wake_fd, uint64_t until_usec, Error *error) {
        Sink *sink = s->applier.sink;
        int r;

        if (s->n_pending == 0)
                return 0;

        /* For the trace, a sender that waits with a deadline is waiting for more changes, not for the
         * destination. */
        Stage stage = trace_stage(until_usec == USEC_INFINITY ? STAGE_DESTINATION
                                  : s->ring.behind            ? STAGE_SOURCE
                                                              : STAGE_IDLE);
        r = sink->ops->durable(sink, wake_fd, until_usec, error);
        trace_stage(stage);
        if (r > 0)
                complete_oldest(s);
        return r;
}

int session_collect_commits(Session *s, int wake_fd, uint64_t until_usec, Error *error) {
        int r = collect_oldest(s, wake_fd, until_usec, error);

        if (r <= 0)
                return r;
        while (r > 0)
                r = collect_oldest(s, -1, 0, error);
        return r < 0 ? r : session_publish(s, UNSYNCED, error);
}

/* Even after a failure, the record must end up exactly at the destination's position, because everything after that
 * is sent again. */
int session_drain_commits(Session *s, int r, Error *error) {
        while (s->n_pending > 0) {
                _cleanup_(error_done) Error earlier = {};
                int collected = collect_oldest(s, -1, USEC_INFINITY, &earlier);

                if (collected < 0) {
                        s->n_pending = 0;
                        error_move(error, &earlier);
                        return collected;
                }
                if (s->n_pending > 0)
                        (void) session_publish(s, UNSYNCED, NULL);
        }
        return r;
}

/* Syncs the local files that must be durable before the destination commits. Then sends the commit and queues it. */
static int send_commit(Session *s, Progress *progress, bool overlaps, Error *error) {
        int r = isolator_conclude(&s->applier, error);
        PendingCommit commit = {progress->position, s->applier.n_changes, s->applier.n_conflicts};

        if (r >= 0 && s->applier.parking && (s->checkpoints.dirty || parking_is_dirty(s->applier.parking)))
                parked_rows_note_counts(parking_rows(s->applier.parking), &s->checkpoints);
        if (r >= 0 && s->checkpoints.dirty)
                progress->tables = checkpoints_diff(&s->checkpoints, &s->stored_checkpoints);

        if (r >= 0)
                r = provenance_stamp(s, progress, error);
        if (r >= 0)
                r = skip_before_commit(s, error);
        if (r >= 0)
                r = parking_before_commit(s->applier.parking, error);
        if (r >= 0)
                r = applier_commit(&s->applier, progress, /* wait= */ !overlaps, error);
        if (r < 0) {
                if (r == -ERESTART || error_is_refusal(error))
                        (void) skip_withdraw(s, NULL);
                return r;
        }

        assert(s->n_pending < PENDING_COMMITS_MAX);
        commit.sent_usec = now_usec();
        s->pending[s->n_pending++] = commit;
        return 0;
}

static void log_sink_warnings(const Session *s) {
        _cleanup_(strv_freep) char **warnings = TAKE_PTR(s->applier.sink->warnings);

        STRV_FOREACH(warning, warnings)
                log_message(MSG_DEPENDENT_AFFECTED, "At destination %s, %s", s->destination->name, *warning);
}

/* After a commit that was waited for: updates the parked rows, the checkpoints and any skip, and logs the notices. */
static int complete_side_effects(Session *s, const Progress *progress, Error *error) {
        Parking *parking = s->applier.parking;

        if (parking) {
                size_t n_parked;

                (void) parking_uncommitted(parking, &n_parked);
                parking_after_commit(parking, s->checkpoints.dirty ? &s->checkpoints : NULL, progress->position);
                session_count_parked(s, /* always_show= */ n_parked > 0);
        }
        if (s->checkpoints.dirty) {
                stored_checkpoints_apply(&s->stored_checkpoints, &progress->tables);
                s->record.n_withdrawn = checkpoints_count(&s->checkpoints, TABLE_WITHDRAWN);
        }
        s->checkpoints.dirty = false;

        session_end_outage(s);
        log_error_list(&s->notices);
        error_list_done(&s->notices);
        log_sink_warnings(s);
        return skip_after_commit(s, error);
}

int session_commit_begin(Session *s, Position position, bool may_overlap, Error *error) {
        bool overlaps = may_overlap && sink_has(s->applier.sink, SINK_PIPELINED) && !changes_more_than_rows(s) &&
                        s->notices.n_errors == 0;
        int r = overlaps ? 0 : session_drain_commits(s, 0, error);

        if (r < 0)
                return r;

        _cleanup_(progress_done) Progress progress = {
                .init_id = server_status_init_id(s->status),
                .position = MAX(position, s->record.position),
        };
        r = send_commit(s, &progress, overlaps, error);
        if (r < 0 || overlaps)
                return r;

        complete_oldest(s);
        return complete_side_effects(s, &progress, error);
}

int session_commit(Session *s, Error *error) {
        return session_commit_begin(s, s->record.position, /* may_overlap= */ false, error);
}

void session_rollback(Session *s) {
        skip_rollback(s);
        applier_rollback(&s->applier);
        session_clear_bindings(s);
        error_list_done(&s->notices);
        s->reader_positioned = false;
        if (s->checkpoints.dirty) {
                (void) checkpoints_load(&s->checkpoints, &s->stored_checkpoints);
                s->snapshot_done = false;
        }
}

void session_disconnect(Session *s) {
        s->epoch++;
        skip_rollback(s);
        compactor_done(&s->applier.compactor);
        session_clear_bindings(s);
        applier_done(&s->applier);
        s->applier = (Applier){};
        error_list_done(&s->notices);
        s->reader_positioned = s->snapshot_done = s->sink_is_spent = false;
}
