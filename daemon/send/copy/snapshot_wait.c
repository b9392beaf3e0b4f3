/* A copy may have to wait twice before its first row, and the sender goes on with its batches both times.
 *
 * First it waits for its snapshot, which the source gives only when its open transactions have ended. The stream must
 * not pass that snapshot, or the tables of the copy would miss the changes in between. Since its position is not known
 * yet, the stream stays a little behind the ring's end. If it has passed the snapshot all the same, another is taken.
 *
 * Two kinds of copy must then begin exactly where the stream ends. One is a resync to a change log (JSON Lines, Kafka),
 * whose readers want every change. The other is a retry, which writes only the parked rows and relies on the stream
 * for all others. For these, batches go on up to the snapshot.
 *
 * After either wait, snapshot_copy() is called again and takes the snapshot from here. None of this is stored: after an
 * interruption the table's checkpoint still asks for the copy, and a new snapshot is taken. */

#include "send/copy/snapshot_wait.h"

#include "base/strv.h"
#include "base/wait.h"
#include "log/log.h"
#include "send/session/archive_gaps.h"
#include "send/session/transaction.h"
#include "server/drivers.h"

/* How long to wait for an extractor that is not running. It may have been started with the sender, or be
 * reconnecting. */
#define EXTRACTOR_PATIENCE_USEC (3 * USEC_PER_SEC)
#define POLL_USEC (100 * USEC_PER_MSEC)
/* The stream stands still for this long, which is enough for a snapshot unless a transaction is open. */
#define SNAPSHOT_PATIENCE_USEC (500 * USEC_PER_MSEC)
/* How far the stream then stays behind. The thread that takes the snapshot usually learns of it in much less time. On
 * a slow link it does not, so the delay is four times as long after each snapshot that the stream has passed. */
#define CEILING_DELAY_USEC (200 * USEC_PER_MSEC)
#define OVERTAKEN_MAX 5U

void snapshot_wait_done(SnapshotWait *w) {
        next_snapshot_free(w->next);
        source_free(w->source);
        *w = (SnapshotWait){};
}

void snapshot_wait_drop_if_void(Copier *copier) {
        if (copier->wait.epoch != copier->session->epoch)
                snapshot_wait_done(&copier->wait);
}

/* Returns 1 if the snapshot that the thread has taken can be used. */
static int take_up_snapshot(Copier *copier, Error *error) {
        _cleanup_(taken_snapshot_done) TakenSnapshot taken = {};
        Session *s = copier->session;
        SnapshotWait *w = &copier->wait;
        bool has_streamed = s->record.position != w->first_position;
        int r = next_snapshot_finish(w->next, s, &taken, error);

        snapshot_wait_done(w);
        if (r < 0)
                return r;
        if (has_streamed && s->record.position > taken.shared.transaction.position) {
                copier->n_overtaken = MIN(copier->n_overtaken + 1, OVERTAKEN_MAX);
                return 0;
        }

        *w = (SnapshotWait){SNAPSHOT_WAIT_TAKEN, .source = TAKE_PTR(taken.source),
                            .snapshot = taken.shared.transaction.position, .epoch = s->epoch};
        return 1;
}

int snapshot_wait_take(Copier *copier, bool stream_may_go_on, Error *error) {
        Session *s = copier->session;
        SnapshotWait *w = &copier->wait;
        int r = 0;

        while (r >= 0 && !w->source) {
                if (!w->next)
                        *w = (SnapshotWait){SNAPSHOT_WAIT_TAKING,
                                            next_snapshot_begin(s, /* for_jobs= */ false),
                                            .first_position = s->record.position,
                                            .ceiling = s->ring.position,
                                            .next_ceiling = s->ring.position,
                                            .seen_usec = now_usec(),
                                            .epoch = s->epoch};

                r = next_snapshot_wait(w->next, stream_may_go_on ? now_usec() + SNAPSHOT_PATIENCE_USEC : USEC_INFINITY);
                if (r == 0)
                        return 0;
                if (r > 0)
                        r = take_up_snapshot(copier, error);
        }
        return r < 0 ? r : 1;
}

void snapshot_wait_begin(Copier *copier, Source *source, Position snapshot) {
        snapshot_wait_done(&copier->wait);
        copier->wait = (SnapshotWait){
                SNAPSHOT_WAIT_STREAMING,         .source = source,          .snapshot = snapshot, .ceiling = snapshot,
                .epoch = copier->session->epoch, .hopeful_usec = now_usec()};
        notify_status("copying: delivering the changes from before the snapshot");
}

static void end_streaming(Copier *copier, SnapshotWaitState state) {
        Session *s = copier->session;

        copier->wait.state = state;
        s->snapshot_done = false;
}

static bool has_ranges_that_follow(const Session *s) {
        size_t i = 0;

        for (const TableCheckpoint *entry; (entry = checkpoints_next(&s->checkpoints, &i));)
                if (ranged_table_follows_stream(s, entry))
                        return true;
        return false;
}

static int advance_behind_ring(Copier *copier, bool ring_has_more, Error *error) {
        Session *s = copier->session;
        SnapshotWait *w = &copier->wait;
        bool is_idle = !ring_has_more || s->record.position >= w->ceiling;
        int r = next_snapshot_wait(w->next, is_idle ? now_usec() + POLL_USEC : 0);

        if (r > 0) {
                s->snapshot_done = false;
                return take_up_snapshot(copier, error);
        }
        if (now_usec() >= w->seen_usec + (CEILING_DELAY_USEC << 2 * copier->n_overtaken) &&
            !next_snapshot_is_taken(w->next)) {
                w->ceiling = w->next_ceiling;
                w->next_ceiling = s->ring.position;
                w->seen_usec = now_usec();
        }
        return r;
}

int snapshot_wait_advance(Copier *copier, bool ring_has_more, Error *error) {
        Session *s = copier->session;
        bool extractor_lives = server_status_is_locked(s->status, STATUS_EXTRACTOR);
        SnapshotWait *w = &copier->wait;

        if (w->state == SNAPSHOT_WAIT_TAKING)
                return advance_behind_ring(copier, ring_has_more, error);
        if (s->record.position >= w->snapshot) {
                end_streaming(copier, SNAPSHOT_WAIT_REACHED);
                return 0;
        }

        if (ring_has_more || (extractor_lives && s->ring.state == WORKER_RUNNING))
                w->hopeful_usec = now_usec();
        if (ring_has_more)
                return 0;
        if (now_usec() < w->hopeful_usec + EXTRACTOR_PATIENCE_USEC && (extractor_lives || !s->drain))
                return server_status_wait(s->status, now_usec() + POLL_USEC);

        /* Going ahead would give up the ranges that are done, or the rows that an archive lacks, so try again with
         * another snapshot. */
        if (!s->drain && (has_ranges_that_follow(s) || archive_gaps_await_stream(s))) {
                snapshot_wait_done(w);
                s->snapshot_done = false;
                return 0;
        }

        if (checkpoints_count(&s->checkpoints, TABLE_TO_RECOPY) > 0 || has_ranges_that_follow(s))
                log_message(MSG_RESYNC_WITHOUT_EXTRACTOR,
                            "The extractor of %s is not reading, so the resync of %s follows on position %s, where the "
                            "ring ends.",
                            s->server->name, s->destination->name,
                            drivers_position_format(s->server)(s->record.position).s);
        end_streaming(copier, SNAPSHOT_WAIT_CUT_SHORT);
        return 0;
}

/* Whether the table with LABEL, at the source or at the destination, is about to be copied again. NULL stands for any.
 */
static bool is_to_recopy(const Session *s, const char *label) {
        size_t i = 0;

        for (const TableCheckpoint *entry; (entry = checkpoints_next(&s->checkpoints, &i));) {
                const PrepTable *t = prep_table(s->tables, entry->id);

                if (entry->state == TABLE_TO_RECOPY &&
                    (!label || streq(label, entry->table->label) || (t && streq(label, t->table->label))))
                        return true;
        }
        return false;
}

/* Operators resync a table to get past a change that cannot be delivered, so such a change must not block the
 * resync. */
bool snapshot_wait_pass_failure(Copier *copier, Error *error) {
        Session *s = copier->session;
        _cleanup_(error_done) Error warning = {};

        if (copier->wait.state != SNAPSHOT_WAIT_STREAMING || !is_to_recopy(s, error->table) ||
            !(error_is_refusal(error) || error->code == MSG_PARKED_LIMIT))
                return false;

        error_fill(&warning, 0, MSG_RESYNC_PASSES_CHANGES, "The resync of %s:%s follows on position %s. %s",
                   s->server->name, s->destination->name, drivers_position_format(s->server)(s->record.position).s,
                   error->message);
        warning.detail = TAKE_PTR(error->detail);
        error_table(&warning, error->table);
        log_error(&warning);
        error_done(error);

        session_rollback(s);
        end_streaming(copier, SNAPSHOT_WAIT_CUT_SHORT);
        return true;
}
