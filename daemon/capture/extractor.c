/* The extractor reads one source's log and writes its changes to the ring. extractor_step() is called in a loop, and
 * does the work of one of these states:
 *
 *   starting    There is no ring writer. start() loads the prep file and opens the ring, which drops whatever the
 *               previous extractor had not synced. The source still has that.
 *   connecting  There is no stream. The extractor opens the source, and the driver checks that it has the history which
 *               the ring was written from. After a failure that may pass, the next try comes after a growing pause.
 *   reading     read_log() passes each event to dispatch.c. At first the source may send transactions that the ring
 *               already has; they only prove its history (server/history_replay.h). A lost connection leads back to
 *               connecting, and so does the Restart in internal.h.
 *   ring full   The senders still need every queue file, and backpressure.stalled_usec is set. wait_for_room() reports
 *               that after two seconds, and closes the stream after three. Once a file is free, the extractor goes back
 *               to reading, by way of connecting if it had closed the stream.
 *   disk full   A write has failed for lack of space. The extractor closes the source and the writer, and goes back to
 *               starting after a pause.
 *   stopping    The catalogue shows a schema change that hde does not follow, and policy.stop_at is set. The extractor
 *               goes on reading up to that position, so that the earlier changes are delivered, and then fails.
 *
 * While there is a writer, a tick is due twice a second. One tick syncs the ring and lets the source discard its log up
 * to there, and the next asks the driver about DDL (capture/schema_policy.h). A --drain run ends when the ring has
 * reached the position at which the log ended when the run began, and has the schema events of the present prep file.
 */

#include "base/strv.h"
#include "base/wait.h"
#include "capture/internal.h"
#include "log/log.h"
#include "log/message.h"
#include "log/trace.h"
#include "ring/consistency_check.h"
#include "schema/startup_check.h"
#include "server/provision.h"
#include "server/source_identity.h"
#include "state/resume_token.h"

#define TICK_USEC (USEC_PER_SEC / 2)
/* Polling the objects takes at most one part in this many of the extractor's time. */
#define OBJECTS_TIME_SHARE 25
/* A ring that is full for less than this is not reported, because a sender is merely a moment behind. */
#define ANNOUNCE_AFTER_USEC (2 * USEC_PER_SEC)
/* The extractor closes the stream when the ring has been full for this long, because a stream that nobody reads would
 * keep the source from shutting down. */
#define DISCONNECT_AFTER_USEC (3 * USEC_PER_SEC)
#define BEHIND_BYTES (256 * KIB)

int extractor_open(const Config *config, const ServerConfig *server, ExtractorOptions options, Extractor **ret,
                   Error *error) {
        _cleanup_(extractor_freep) Extractor *e = xnew0(Extractor, 1);
        int r;

        *e = (Extractor){config, server, options};

        r = server_status_open(server, true, &e->status, error);
        if (r >= 0)
                r = server_status_lock(e->status, STATUS_EXTRACTOR, error);
        if (r < 0)
                return r;
        server_status_enable_wakeups(e->status);

        *ret = TAKE_PTR(e);
        return 0;
}

Extractor *extractor_free(Extractor *e) {
        if (!e)
                return NULL;
        source_free(e->source);
        history_replay_done(&e->replay);
        dispatch_forget_tables(e);
        schema_policy_done(&e->policy);
        prep_free(e->prep);
        linkage_free(e->linkage_file);
        ring_writer_free(e->writer);
        server_status_free(e->status);
        return mfree(e);
}

static int show(Extractor *e, Error *error) {
        ExtractorRecord *record = e->record;
        WorkerState state = e->backpressure.said_full || e->disk.logged                    ? WORKER_QUEUE_FULL
                            : e->reading || (e->source && e->checked && !e->outage.logged) ? WORKER_RUNNING
                                                                                           : WORKER_CONNECTING;
        bool behind = e->reading && e->backpressure.stalled_usec == 0 &&
                      e->writer->through.position + BEHIND_BYTES < e->linkage.head;

        /* An outage ends only once the extractor makes progress. A source may accept the connection and then fail at
         * the same position each time. */
        if (e->reading && (e->writer->through.position > e->started_from || record->position >= e->linkage.head))
                backoff_end(&e->outage, e->server->name, NULL);

        if (state == record->state && behind == record->behind)
                return 0;

        record->state = state;
        record->behind = behind;
        return server_status_write_extractor(e->status, record, UNSYNCED, error);
}

/* Makes TOKEN the one for the ring's present end, durably, since other processes check the source against it. */
static int replace_token(Extractor *e, const ResumeToken *token, Error *error) {
        RingWriter *w = e->writer;
        int r;

        if (token->size == w->token.size && memcmp(token->data, w->token.data, token->size) == 0)
                return 0;

        ring_writer_note_resume(w, token, 0);
        ring_writer_progress(w, w->through.position);
        r = ring_writer_flush(w, error);
        return r < 0 ? r : ring_allocator_sync(&w->space, error);
}

static int start(Extractor *e, Error *error) {
        _cleanup_(buffer_done) ResumeToken token = {};
        bool first = !e->linkage_file;
        int r;

        r = dispatch_load_prep(e, error);
        if (r >= 0 && first)
                r = linkage_open(e->server, server_status_init_id(e->status), true, &e->linkage_file, error);
        if (r >= 0)
                r = linkage_read(e->linkage_file, &e->linkage, error);
        if (r >= 0 && first && e->options.alone)
                startup_check_warn(e->config, e->server, e->tables);
        if (r >= 0)
                r = consistency_check_status(e->server, e->status, &e->linkage, error);
        if (r >= 0)
                r = resume_token_load(e->server, e->status, &token, error);
        if (r >= 0)
                r = provision_add_destinations(e->config, e->server, e->status, error);
        if (r >= 0)
                r = ring_writer_open(e->server, e->status, &token, &e->writer, error);
        if (r < 0)
                return r;

        e->record = &e->writer->space.record;
        e->record->full |= e->backpressure.said_full;
        if (!e->disk.logged)
                server_status_write_error(e->status, STATUS_EXTRACTOR, NULL);
        return show(e, error);
}

/* Returns the position up to which the source may discard its log, or 0 while its history is still being checked. */
static Position releasable(const Extractor *e) {
        return e->replay.replaying ? 0 : e->writer->space.synced;
}

/* Syncs the ring, and then lets the source discard its log. In the other order, a power cut could lose changes. */
static int sync_and_release(Extractor *e, Error *error) {
        int r = 0;

        if (memcmp(e->record, &e->written, sizeof e->written) != 0) {
                Stage stage = trace_stage(STAGE_DISK);

                r = ring_allocator_sync(&e->writer->space, error);
                e->written = *e->record;
                trace_stage(stage);
        }
        if (r < 0 || !e->reading)
                return r;

        e->linkage.released = e->writer->space.synced;
        return source_release(e->source, releasable(e), error);
}

static int write_linkage(Extractor *e, Error *error) {
        e->linkage.read = e->writer->through.position;
        e->linkage.prep_usec = e->tables->time_usec;
        return linkage_write(e->linkage_file, &e->linkage, UNSYNCED, error);
}

static int ask_head(Extractor *e, bool settled, Error *error) {
        SourceLog log;
        int r;

        r = e->source->ops->head(e->source, settled, e->record->position, &log, error);
        if (r < 0)
                return r;

        e->linkage.head = log.head;
        e->linkage.head_usec = wall_usec();
        e->linkage.unread_bytes = log.unread_bytes;
        e->linkage.retained_bytes = log.retained_bytes;
        e->linkage.clone_id = log.clone_id;
        return write_linkage(e, error);
}

static bool has_mirror(const Extractor *e) {
        FOREACH_ARRAY(destination, e->config->destinations, e->config->n_destinations)
                if (destination->mirror)
                        return true;
        return false;
}

/* Tells the senders of mirrors when the source's objects have changed. */
static int poll_objects(Extractor *e, Error *error) {
        uint64_t begun_usec = now_usec(), stamp;
        int r;

        if (!e->source || !e->source->ops->objects || !has_mirror(e))
                return 0;

        r = ask_head(e, /* settled= */ false, error);
        if (r >= 0)
                r = e->source->ops->objects->stamp(e->source, &stamp, error);
        if (r < 0)
                return r;

        e->objects_due_usec = begun_usec + OBJECTS_TIME_SHARE * (now_usec() - begun_usec);
        e->record->objects_stamp = stamp;
        e->record->objects_position = MAX(e->linkage.head, e->record->position);
        return server_status_write_extractor(e->status, e->record, UNSYNCED, error);
}

static int poll_definitions(Extractor *e, Error *error) {
        int r = dispatch_load_prep(e, error);

        return r < 0 ? r : dispatch_poll(e, error);
}

static int sync_and_report(Extractor *e, Error *error) {
        int r;

        /* Once the ring has reached the head of the log, it is complete as of the time when that head was read. A time
         * in the future means that the clock was set back. */
        if (e->record->position >= e->linkage.head) {
                e->record->complete_usec = e->written.complete_usec =
                        MIN(MAX(e->record->complete_usec, e->linkage.head_usec), wall_usec());
                r = server_status_write_extractor(e->status, e->record, UNSYNCED, error);
                if (r < 0)
                        return r;
        }

        r = backpressure_poll(e, error);
        if (r >= 0)
                r = sync_and_release(e, error);
        if (r >= 0 && e->source)
                r = ask_head(e, false, error);
        if (r < 0)
                return r;

        backpressure_of_disk_poll(e);
        if (e->backpressure.said_full || e->disk.logged)
                notify_status("queue full; the source keeps %s of log", FORMAT_BYTES(e->linkage.retained_bytes));
        else if (e->source)
                notify_status("reading: %" PRIu64 " changes so far, %s behind, in queue file %" PRIu64,
                              e->record->n_changes, FORMAT_BYTES(e->linkage.unread_bytes), e->record->current_file);
        return 0;
}

/* Syncing the ring and polling the catalogue both block log reading. Run them on alternate ticks, so that a change is
 * delayed by at most one of them. */
static int tick(Extractor *e, Error *error) {
        e->tick_usec = now_usec() + TICK_USEC;

        int r = e->n_ticks++ % 2 == 0 ? sync_and_report(e, error) : poll_definitions(e, error);
        return r >= 0 && now_usec() >= e->objects_due_usec ? poll_objects(e, error) : r;
}

static int stop_stream(Extractor *e, Error *error) {
        assert(e->source || !e->reading);

        if (e->reading) {
                e->source->ops->stop(e->source);
                e->history_proven = !e->replay.replaying;
        }
        e->reading = false;
        return ring_writer_abort(e->writer, error);
}

static int disconnect(Extractor *e, Error *error) {
        int r = stop_stream(e, error);

        e->source = source_free(e->source);
        e->history_proven = false;
        dispatch_forget_tables(e);
        return r;
}

static int start_stream(Extractor *e, Error *error) {
        _cleanup_(buffer_done) ResumeToken token = {};
        int r;

        r = dispatch_check_restart(e, error);
        if (r < 0)
                return r;

        resume_token_set(&token, e->writer->token.data, e->writer->token.size);
        r = history_replay_start(&e->replay, e->source, e->status, &e->writer->through, e->history_proven, &token,
                                 error);
        if (r < 0)
                return r;
        e->reading = true;
        dispatch_plan_restart(e);
        e->source->impatient = !e->options.drain;

        r = source_identity_check_destinations(e->source, e->status, &e->linkage, error);
        if (r >= 0)
                r = replace_token(e, &token, error);
        if (r >= 0 && e->source->identity.timeline != e->linkage.timeline) {
                e->linkage.timeline = e->source->identity.timeline;
                r = linkage_write(e->linkage_file, &e->linkage, DURABLE, error);
        }
        if (r >= 0)
                r = ask_head(e, e->options.drain && e->target == 0, error);
        if (r >= 0 && e->options.drain && e->target == 0)
                e->target = e->linkage.head;
        if (r >= 0 && !e->checked)
                r = dispatch_check_definitions(e, error);
        /* If a schema change caused the outage, the outage ends only when the extractor has followed that change. */
        else if (r >= 0 && e->policy.stuck)
                r = poll_definitions(e, error);
        if (r < 0)
                return r;

        e->checked = true;
        e->started_from = e->writer->through.position;
        if (e->outage.logged && !e->disk.logged)
                server_status_write_error(e->status, STATUS_EXTRACTOR, NULL);
        return 0;
}

static int flush(Extractor *e, Error *error) {
        Stage stage = trace_stage(STAGE_DISK);
        int r = dispatch_check_restart(e, error);

        if (r >= 0)
                r = ring_writer_flush(e->writer, error);
        trace_stage(stage);
        if (r == -ENOBUFS && e->backpressure.stalled_usec == 0)
                e->backpressure.stalled_usec = now_usec();
        else if (r >= 0 && e->backpressure.stalled_usec > 0) {
                e->backpressure.stalled_usec = 0;
                e->record->awaited = 0;
                r = backpressure_resume(e, error);
        }
        return r < 0 && r != -ENOBUFS ? r : show(e, error);
}

static int wait_for_room(Extractor *e, Error *error) {
        uint64_t stalled_for = now_usec() - e->backpressure.stalled_usec;
        int r;

        trace_stage(STAGE_FULL);
        r = ring_allocator_poll(&e->writer->space, error);
        if (r > 0)
                r = flush(e, error);
        if (r < 0 || e->backpressure.stalled_usec == 0)
                return r;

        if (stalled_for >= ANNOUNCE_AFTER_USEC && e->writer->space.holds.oldest < e->record->awaited)
                r = backpressure_announce(e, error);
        if (r >= 0 && stalled_for >= DISCONNECT_AFTER_USEC && e->reading)
                r = stop_stream(e, error);
        return r < 0 ? r : wait_until(now_usec() + MIN(stalled_for / 8 + USEC_PER_MSEC, TICK_USEC));
}

static bool has_drained(const Extractor *e) {
        return e->target > 0 && !e->replay.replaying && e->record->position >= e->target &&
               e->record->schema_revision >= e->tables->revision;
}

/* Reads the log into the ring until the next tick, or until the ring is full. */
static int read_log(Extractor *e, Error *error) {
        bool gathered = true;
        int r = 0;

        e->source->room_bytes = ring_allocator_room(&e->writer->space);
        e->source->n_destinations = e->config->n_destinations;
        trace_stage(STAGE_SOURCE);
        for (unsigned n = 1; r >= 0 && e->backpressure.stalled_usec == 0 && !e->restart.due && !has_drained(e); n++) {
                SourceEvent event;

                if (n % 256 == 0 || !gathered) {
                        r = wait_check();
                        if (r < 0 || now_usec() >= e->tick_usec || wait_reload_is_pending())
                                break;
                }

                /* While changes are buffered, next() is called without waiting. They are written to the ring before the
                 * extractor waits for more. */
                if (!gathered && !e->record->behind)
                        trace_stage(STAGE_IDLE);
                r = e->source->ops->next(e->source, gathered ? 0 : e->tick_usec, &event, error);
                if (!gathered)
                        trace_stage(STAGE_SOURCE);

                gathered = r > 0;
                if (gathered)
                        r = dispatch_event(e, &event, error);
                if (r >= 0 && (!gathered || ring_writer_is_due(e->writer)))
                        r = flush(e, error);
                if (r >= 0 && !gathered && e->source->wants_release) {
                        r = sync_and_release(e, error);
                        e->source->room_bytes = ring_allocator_room(&e->writer->space);
                }
        }
        return r < 0 || e->backpressure.stalled_usec > 0 ? r : flush(e, error);
}

static int work(Extractor *e, Error *error) {
        bool stalled = e->backpressure.stalled_usec > 0;
        int r = e->reading && e->restart.due ? stop_stream(e, error) : 0;

        if (r >= 0 && !e->source && now_usec() >= e->outage.retry_usec) {
                trace_stage(STAGE_SOURCE);
                r = source_open(e->server, &e->source, error);
                if (r >= 0)
                        e->source->ops->expect(e->source, e->tables);
        }
        if (r >= 0 && e->source && !e->reading && !stalled)
                r = start_stream(e, error);
        if (r >= 0 && now_usec() >= e->tick_usec)
                r = tick(e, error);
        if (r >= 0)
                r = show(e, error);
        if (r < 0)
                return r;

        if (stalled)
                return wait_for_room(e, error);
        if (e->reading)
                return read_log(e, error);

        r = flush(e, error);
        return r < 0 ? r : wait_until(MIN(e->outage.retry_usec, e->tick_usec));
}

static int step(Extractor *e, Error *error) {
        int r;

        if (!e->writer && now_usec() < e->disk.retry_usec)
                return wait_until(MIN(e->disk.retry_usec, now_usec() + TICK_USEC));

        r = e->writer ? 0 : start(e, error);
        if (r >= 0)
                r = work(e, error);
        /* Read the head once more. Otherwise status would go on showing retained WAL for a slot that is lost. */
        if (r < 0 && r != -ECANCELED && error->code == MSG_SOURCE_MISMATCH && e->source) {
                _cleanup_(error_done) Error unanswered = {};

                (void) ask_head(e, false, &unanswered);
        }
        if (r >= 0 && has_drained(e))
                r = poll_objects(e, error);
        if (r != -ENOTCONN)
                return r < 0 ? r : has_drained(e);

        if (!e->checked && e->options.alone) {
                _cleanup_(error_done)
                        Error warning = {.message = xstrdup(error->message), .hint = xstrdup(error->hint)};

                startup_check_unchecked(e->server, &warning);
                if (!e->options.drain)
                        error_move(error, &warning);
                else
                        log_error(&warning);
        }
        if (e->options.drain)
                return r;

        backoff_note(&e->outage, error, e->config->retry_interval_usec);
        if (!e->backpressure.said_full && !e->disk.logged) {
                server_status_write_error(e->status, STATUS_EXTRACTOR, error);
                notify_status("connecting: %s", error->message);
        }
        r = disconnect(e, error);
        return r < 0 ? r : show(e, error);
}

static int survive_full_disk(Extractor *e, int r, Error *error) {
        if (!disk_is_full(r) || e->options.drain)
                return r;

        /* Disconnecting aborts the open transaction, which frees its overflow files at once. */
        if (e->writer)
                (void) disconnect(e, NULL);
        backpressure_of_disk_begin(e, error);
        return 0;
}

int extractor_step(Extractor *e, Error *error) {
        return survive_full_disk(e, step(e, error), error);
}

int extractor_reconfigure(Extractor *e, const Config *config, const ServerConfig *server, Error *error) {
        int r = e->writer && !streq(server->endpoint.url, e->server->endpoint.url) ? disconnect(e, error) : 0;

        e->config = config;
        e->server = server;
        e->outage.retry_usec = e->disk.retry_usec = 0;
        if (e->source) {
                e->source->server = server;
                /* The new settings may give another verdict on the same catalogue. */
                e->source->ops->expect(e->source, e->tables);
        }
        if (e->writer) {
                e->writer->space.ring.server = server;
                e->writer->space.at_limit = false;
        }
        return r < 0 ? r : survive_full_disk(e, provision_add_destinations(config, server, e->status, error), error);
}

int extractor_finish(Extractor *e, const Error *failure, Error *error) {
        _cleanup_(error_done) Error unchecked = {};
        ExtractorRecord record;
        int r = 0, k;

        /* After a failed write or sync, the ring is not synced again, and so the source keeps its log. */
        if (e->writer && !(failure && failure->code == MSG_FILE_IO)) {
                /* If this call fails, it has dropped the changes that it could not check. The source still has them. */
                (void) dispatch_check_restart(e, &unchecked);
                r = ring_writer_abort(e->writer, error);
                if (r >= 0)
                        r = ring_writer_flush(e->writer, error);
                if (r >= 0 || r == -ENOBUFS)
                        r = ring_allocator_sync(&e->writer->space, error);
                if (r >= 0 && e->reading) {
                        e->linkage.released = e->writer->space.synced;
                        (void) write_linkage(e, NULL);
                        (void) source_release(e->source, releasable(e), NULL);
                }
        }

        k = server_status_read_extractor(e->status, NULL, &record, r < 0 ? NULL : error);
        if (k < 0)
                return k;

        if (r < 0 && !failure)
                failure = error;
        record.state = failure ? WORKER_FAILED : WORKER_STOPPED;
        record.exit_status = failure ? (uint64_t) message_get(failure->code)->exit_status : 0;
        record.behind = false;
        record.log_is_unreadable = failure && e->source && e->source->log_is_unreadable;
        if (failure)
                server_status_write_error(e->status, STATUS_EXTRACTOR, failure);

        k = server_status_write_extractor(e->status, &record, DURABLE, r < 0 ? NULL : error);
        return r < 0 ? r : k;
}
