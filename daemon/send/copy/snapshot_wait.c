/* Two kinds of copy must begin exactly where the stream ends. One is a resync to a change log (JSON Lines, Kafka),
 * whose readers want every change. The other is a retry, which writes only the parked rows and relies on the stream
 * for all others.
 *
 * snapshot_copy() takes the snapshot for such a copy and leaves it here. The sender goes on with its batches, but no
 * further than the snapshot. Then snapshot_copy() is called again and takes the snapshot back. None of this is
 * stored: after an interruption the table's checkpoint still asks for the copy, and a new snapshot is taken. */

#include "send/copy/snapshot_wait.h"

#include "base/strv.h"
#include "base/wait.h"
#include "log/log.h"
#include "send/session/transaction.h"
#include "server/drivers.h"

/* How long to wait for an extractor that is not running. It may have been started with the sender, or be
 * reconnecting. */
#define EXTRACTOR_PATIENCE_USEC (3 * USEC_PER_SEC)
#define POLL_USEC (100 * USEC_PER_MSEC)

void snapshot_wait_done(SnapshotWait *w) {
        source_free(w->source);
        *w = (SnapshotWait){};
}

void snapshot_wait_drop_if_void(Copier *copier) {
        if (copier->wait.epoch != copier->session->epoch)
                snapshot_wait_done(&copier->wait);
}

void snapshot_wait_begin(Copier *copier, Source *source, Position snapshot) {
        snapshot_wait_done(&copier->wait);
        copier->wait = (SnapshotWait){SNAPSHOT_WAIT_STREAMING, source, snapshot, copier->session->epoch, now_usec()};
        notify_status("copying: delivering the changes from before the snapshot");
}

static void end_streaming(Copier *copier, SnapshotWaitState state) {
        Session *s = copier->session;

        copier->wait.state = state;
        s->snapshot_done = false;
}

int snapshot_wait_advance(Copier *copier, bool ring_has_more) {
        Session *s = copier->session;
        bool extractor_lives = server_status_is_locked(s->status, STATUS_EXTRACTOR);
        SnapshotWait *w = &copier->wait;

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

        if (checkpoints_count(&s->checkpoints, TABLE_TO_RECOPY) > 0)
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
