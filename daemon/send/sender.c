/* A sender does its work in steps, and each step takes it one state further or does one piece of a state's work.
 *
 *   connecting  It opens the destination and claims it, which fences off any earlier sender. The destination gives back
 *               its position and a checkpoint for each table. If the source or the destination cannot be reached, the
 *               sender comes back to this state, and tries again after a pause.
 *   copying     Tables that have no checkpoint, or whose checkpoint asks for it, are copied or repaired from a snapshot
 *               of the source. A new prep file or a resync leads back here. Large tables are copied in ranges, while
 *               batches go on for everything else. The state lasts until the stream has passed the last snapshot,
 *               because only then are all tables of one age.
 *   running     Transactions are read from the ring and committed at the destination in batches, each together with
 *               its position. Schema events among them alter the destination's tables, or lead back to copying.
 *   waiting     Under a pool of senders, between a destination's turns.
 *
 * An error that waiting cannot cure ends the sender as failed, or as needs-resync if the destination lacks changes that
 * the ring no longer has.
 *
 * The folders below this one are layers that call one way: session/ holds the connection and commits, copy/ copies
 * tables through it, and stream/ applies batches. jobs/ and background.c use both, to copy large tables. This
 * file decides which of them has the next turn. */

#include "send/sender.h"

#include "base/wait.h"
#include "log/message.h"
#include "log/trace.h"
#include "send/background.h"
#include "send/copy/ranged_table.h"
#include "send/copy/snapshot.h"
#include "send/copy/snapshot_wait.h"
#include "send/mirror_sync.h"
#include "send/resync_request.h"
#include "send/session/connect.h"
#include "send/session/schema_sync.h"
#include "send/session/skip.h"
#include "send/session/transaction.h"
#include "send/stream/batch.h"
#include "state/apply_limit.h"
#include "state/request.h"

#define IDLE_POLL_USEC (500 * USEC_PER_MSEC)
#define PAUSE_POLL_USEC (5 * USEC_PER_MSEC)
#define JOBS_POLL_USEC (10 * USEC_PER_MSEC)
/* Between two parts of a copy, the stream goes on until it has caught up, or for this long. */
#define STREAM_TURN_USEC (2 * USEC_PER_SEC)

struct Sender {
        Session session;
        Copier copier;
        Stream stream;
        Background background;
        MirrorSync mirror;
        uint64_t copy_due_usec; /* the end of the stream's turn */
        bool replaying;         /* the last step has failed, and the next tries the same in another way */
        uint64_t due_usec;      /* sendintvl: no batch begins before this */
};

int sender_open(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                SenderOptions options, Sender **ret, Error *error) {
        _cleanup_(sender_freep) Sender *sender = xnew0(Sender, 1);
        Session *s = &sender->session;
        int r;

        *s = (Session){config, server, destination, options.drain, options.pooled};
        sender->copier.session = sender->stream.session = sender->mirror.session = s;
        sender->background.copier = &sender->copier;

        r = session_open(s, options.index, error);
        if (r < 0)
                return r;
        s->outage.recurrence = options.recurrence;

        *ret = TAKE_PTR(sender);
        return 0;
}

Sender *sender_free(Sender *sender) {
        if (!sender)
                return NULL;
        mirror_sync_stop(&sender->mirror);
        background_done(&sender->background);
        map_done(&sender->copier.to_replace);
        snapshot_wait_done(&sender->copier.wait);
        session_disconnect(&sender->session);
        skip_done(&sender->session);
        session_done(&sender->session);
        return mfree(sender);
}

void sender_reconfigure(Sender *sender, const Config *config, const ServerConfig *server,
                        const DestinationConfig *destination) {
        Session *s = &sender->session;

        mirror_sync_stop(&sender->mirror);
        session_clear_bindings(s);
        if (s->jobs_are_running || !destination_connects_alike(destination, s->destination))
                session_disconnect(s);
        background_done(&sender->background);
        snapshot_wait_done(&sender->copier.wait);

        s->config = config;
        s->server = server;
        s->destination = s->configured = destination;
        if (s->applier.sink) {
                s->applier.sink->spec.config = config;
                s->applier.sink->spec.server = server;
                s->applier.sink->spec.destination = destination;
        }

        /* The next step loads the prep file again, and checks it against the new rules. */
        s->prep = prep_free(s->prep);
        s->tables = NULL;

        ring_reader_free(s->reader);
        s->reader = ring_reader_new(server, s->status);
        s->reader_positioned = s->snapshot_done = false;
        s->outage.retry_usec = sender->due_usec = 0;
}

/* Whether the sender has nothing to copy by itself. */
static bool foreground_is_done(const Sender *sender) {
        return sender->session.snapshot_done && !sender->copier.has_more &&
               sender->copier.wait.state == SNAPSHOT_WAIT_NONE;
}

static bool has_copied_all(const Sender *sender) {
        return foreground_is_done(sender) && !background_is_busy(&sender->background);
}

static void update_state(Sender *sender) {
        Session *s = &sender->session;
        bool alike = true;
        size_t i = 0;

        /* Tables from different snapshots are consistent with each other once the stream has passed the last
         * snapshot. */
        for (const TableCheckpoint *entry;
             s->record.state != WORKER_RUNNING && (entry = checkpoints_next(&s->checkpoints, &i));)
                alike = alike && (entry->state != TABLE_STREAMING || entry->copied <= s->record.position);

        s->record.state =
                alike && foreground_is_done(sender) && sender->copier.n_ranged == 0 ? WORKER_RUNNING : WORKER_COPYING;
        s->record.prep_usec = s->record.state == WORKER_RUNNING ? s->tables->time_usec : 0;
        if (s->record.state == WORKER_RUNNING && s->ring.overflow_bytes == 0 &&
            LESS_BY(s->ring.address, s->record.address) < s->server->queue_file_bytes)
                s->record.catching_up = false;
}

/* A pooled sender contacts a destination only if there is something for it. Returns 1 if there is, and otherwise 0 with
 * the outcome of the step in *RET. */
static int skim_if_pooled(Session *s, SenderResult *ret, Error *error) {
        int r;

        if (s->applier.sink || !s->pooled || s->record.prep_usec != s->tables->time_usec || s->outage.logged ||
            (s->destination->mirror && !record_is_mirrored(&s->record, &s->ring, s->tables->time_usec)))
                return 1;

        r = session_position_reader(s, error);
        if (r < 0)
                return r;

        *ret = s->reader_positioned && s->record.prep_usec == s->tables->time_usec ? SENDER_IDLE : SENDER_BUSY;
        return *ret == SENDER_IDLE ? batch_skim(s, error) : 0;
}

/* Connects and copies tables, as far as needed. Returns 1 once the stream can go on. */
static int connect_and_copy(Sender *sender, uint64_t until_usec, Error *error) {
        Session *s = &sender->session;
        int r;

        r = s->applier.sink && s->snapshot_done && s->record.address >= s->ring.address ? session_probe(s, error) : 0;
        if (r >= 0 && !s->applier.sink)
                r = session_connect(s, false, error);
        if (r >= 0)
                mirror_sync_check(&sender->mirror);
        if (r >= 0 && !s->snapshot_done) {
                r = schema_sync_labels(s, error);
                if (r >= 0)
                        r = ranged_tables_check(&sender->copier, error);
                if (r >= 0)
                        r = background_check(&sender->background, error);
                if (r >= 0)
                        r = snapshot_copy(&sender->copier, until_usec, error);
                s->snapshot_done = r > 0;
                if (r > 0)
                        r = background_start(&sender->background, error);
                sender->copy_due_usec = now_usec() + STREAM_TURN_USEC;
                if (s->sink_is_spent)
                        session_disconnect(s);
        }
        if (r >= 0 && s->snapshot_done)
                r = session_position_reader(s, error);
        return r < 0 ? r : s->snapshot_done && s->reader_positioned;
}

/* Applies a batch if one is due. Returns 1 if there may be more to do at once. */
static int stream_changes(Sender *sender, uint64_t until_usec, Error *error) {
        const SnapshotWait *wait = &sender->copier.wait;
        Stream *stream = &sender->stream;
        Session *s = &sender->session;
        uint64_t n_before = s->record.n_changes;
        int r;

        stream->ceiling = snapshot_wait_is_pending(wait) ? wait->ceiling : APPLY_LIMIT_NONE;
        batch_read_limit(stream);

        bool paused = s->record.position >= stream->limit;
        bool due = now_usec() >= sender->due_usec || stream->limit != APPLY_LIMIT_NONE;

        /* Ending a pooled turn would lose the snapshot that is held, so ignore the time limit, which also keeps
         * batches large. Nor may a copy that fills every turn starve the stream. */
        if (sender->copier.has_more)
                until_usec = sender->copy_due_usec;
        r = due && !paused ? batch_apply(stream, snapshot_wait_is_pending(wait) ? USEC_INFINITY : until_usec, error)
                           : BATCH_CAUGHT_UP;
        if (r < 0)
                return snapshot_wait_pass_failure(&sender->copier, error) ? 1 : r;

        bool more = r != BATCH_CAUGHT_UP;
        sender->replaying = r == BATCH_REPLAY;
        if (!more && !s->drain && s->record.n_changes > n_before)
                sender->due_usec = now_usec() + s->destination->send_interval_usec;

        r = s->snapshot_done && snapshot_wait_is_pending(wait)
                    ? snapshot_wait_advance(&sender->copier, more || paused, error)
                    : 0;

        /* A dedicated sender polls for the end of a pause. A pooled one has other destinations to serve meanwhile,
         * unless it has to keep its turn for a snapshot. */
        if (r >= 0 && paused && (!s->pooled || snapshot_wait_is_pending(wait))) {
                more = true;
                r = wait_until(now_usec() + PAUSE_POLL_USEC);
        }
        return r < 0 ? r : more;
}

/* Whether the copy should be planned again, for the tables or ranges that its last plan has left. */
static bool copy_is_due(const Sender *sender, bool stream_has_more) {
        if (sender->copier.awaits_prep && session_has_passed_prep(&sender->session))
                return true;
        return sender->copier.has_more && (!stream_has_more || now_usec() >= sender->copy_due_usec);
}

static int take_step(Sender *sender, uint64_t until_usec, Error *error) {
        Session *s = &sender->session;
        DestinationRecord before = s->record;
        SenderResult result = SENDER_BUSY;
        int r, more;

        r = session_refresh(s, error);
        if (r >= 0)
                r = skip_take_request(s, error);
        /* The request makes the sender claim the destination again, which would wait for the jobs. */
        if (r >= 0 && s->jobs_are_running && request_is_pending(s->server, s->destination->name, REQUEST_RESYNC)) {
                background_done(&sender->background);
                session_disconnect(s);
        }
        if (r >= 0)
                r = resync_request_take(s, error);
        if (r >= 0)
                r = skim_if_pooled(s, &result, error);
        if (r <= 0)
                return r < 0 ? r : (int) result;

        r = connect_and_copy(sender, until_usec, error);
        if (r <= 0)
                return r < 0 ? r : SENDER_BUSY;

        more = stream_changes(sender, until_usec, error);
        if (more < 0)
                return more;

        r = s->applier.sink && !sender->replaying ? background_step(&sender->background, error) : 0;
        if (r < 0)
                return r;
        if (!sender->replaying && copy_is_due(sender, more))
                s->snapshot_done = false;
        more = more || !foreground_is_done(sender);

        update_state(sender);
        r = sender->replaying ? 0 : mirror_sync_step(&sender->mirror, has_copied_all(sender), error);
        more = more || r > 0;
        if (r >= 0 && memcmp(&before, &s->record, sizeof before) != 0)
                r = session_publish(s, UNSYNCED, error);
        return r < 0 ? r : more ? SENDER_BUSY : SENDER_IDLE;
}

static int begin_outage(Session *s, Error *error) {
        int r;

        backoff_note(&s->outage, error, s->config->retry_interval_usec);
        if (s->applier.sink)
                backoff_note_lost_work(&s->outage, error, now_usec() - s->heard_usec, s->config->retry_interval_usec);
        session_disconnect(s);

        server_status_write_error(s->status, s->index, error);
        s->record.state = WORKER_CONNECTING;
        r = session_publish(s, UNSYNCED, error);
        return r < 0 && !disk_is_full(r) ? r : SENDER_OUTAGE;
}

int sender_step(Sender *sender, uint64_t until_usec, Error *error) {
        Session *s = &sender->session;
        int r;

        sender->replaying = false;
        /* A turn must not end before the destination has stored that a repair was given up. */
        do
                r = take_step(sender, until_usec, error);
        while (r == SENDER_BUSY && sender->copier.given_up > 0);

        if (r < 0 && r != -ERESTART && r != -ECANCELED)
                r = mirror_sync_make_way(&sender->mirror, r, error);
        if (r == -ERESTART) {
                session_rollback(s);
                sender->replaying = s->applier.isolating_errors;
                r = SENDER_BUSY;
        } else if (backoff_may_help(r, error) && !s->drain)
                r = begin_outage(s, error);
        else if (r >= 0 && s->snapshot_done)
                session_end_outage(s);

        if (!s->applier.sink) {
                mirror_sync_stop(&sender->mirror);
                background_done(&sender->background);
        }
        snapshot_wait_drop_if_void(&sender->copier);
        return r;
}

int sender_wait(Sender *sender, Error *error) {
        Session *s = &sender->session;
        uint64_t now = now_usec(),
                 soon = now + (background_is_busy(&sender->background) || mirror_sync_is_busy(&sender->mirror)
                                       ? JOBS_POLL_USEC
                                       : IDLE_POLL_USEC);
        int r = 0;

        if (!s->outage.logged) {
                trace_stage(STAGE_IDLE);
                return now < sender->due_usec ? wait_until(MIN(soon, sender->due_usec))
                                              : server_status_wait(s->status, soon);
        }

        trace_stage(s->outage.back == MSG_SOURCE_BACK ? STAGE_SOURCE : STAGE_DESTINATION);
        while (r >= 0 && now_usec() < s->outage.retry_usec && !wait_reload_is_pending() &&
               !request_is_pending(s->server, s->destination->name, REQUEST_DETACH))
                r = wait_until(MIN(s->outage.retry_usec, now_usec() + IDLE_POLL_USEC));
        return r;
}

const DestinationRecord *sender_record(const Sender *sender) {
        return &sender->session.record;
}

const Backoff *sender_outage(const Sender *sender) {
        return &sender->session.outage;
}

bool sender_snapshot_is_done(const Sender *sender) {
        return has_copied_all(sender) && !mirror_sync_is_busy(&sender->mirror);
}

bool sender_is_replaying(const Sender *sender) {
        return sender->replaying || sender->copier.isolating || sender->copier.to_merge > 0 ||
               sender->copier.to_replace.n_used > 0 || sender->copier.wait.state != SNAPSHOT_WAIT_NONE;
}

Position sender_ring_position(const Sender *sender) {
        return sender->session.ring.position;
}

void sender_finish(Sender *sender, WorkerState state, const Error *error) {
        Session *s = &sender->session;

        mirror_sync_stop(&sender->mirror);
        background_done(&sender->background);
        s->record.state = state;
        if (error) {
                s->record.state = error->code == MSG_NEEDS_RESYNC ? WORKER_NEEDS_RESYNC : WORKER_FAILED;
                s->record.exit_status = (uint64_t) message_get(error->code)->exit_status;
                s->record.prep_usec = 0;
                server_status_write_error(s->status, s->index, error);
        }
        (void) session_publish(s, error || !s->pooled ? DURABLE : UNSYNCED, NULL);
}
