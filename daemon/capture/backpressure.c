/* Reports a ring that is nearly full or full, and a full disk, and detaches destinations under whenfull = "detach". */

#include "base/strv.h"
#include "base/wait.h"
#include "capture/internal.h"
#include "log/log.h"
#include "log/trace.h"
#include "server/drivers.h"
#include "state/failure_marker.h"

static void say_low(Extractor *e, size_t n_free) {
        _cleanup_free_ char *names = retention_names(&e->writer->space.holds, e->record->awaited);

        if (e->backpressure.said_low || e->server->warn_free_files == 0)
                return;
        e->backpressure.said_low = true;
        log_message(MSG_QUEUE_LOW,
                    "The ring of %s is nearly full: %zu of its %zu files are free, and %s %s the rest. See "
                    "hdectl status.",
                    e->server->name, n_free, strv_length(e->server->queue_files), names,
                    strchr(names, ' ') ? "hold" : "holds");
}

int backpressure_resume(Extractor *e, Error *error) {
        int r;

        if (!e->record->full)
                return 0;

        e->record->state = e->source ? WORKER_RUNNING : WORKER_CONNECTING;
        e->record->full = e->backpressure.said_full = false;
        server_status_write_error(e->status, STATUS_EXTRACTOR, NULL);
        r = server_status_write_extractor(e->status, e->record, UNSYNCED, error);

        log_message(MSG_QUEUE_RESUMED, "The ring of %s has room again, and the extractor goes on.", e->server->name);
        trace_event("resume", "the ring has room");
        return r;
}

int backpressure_poll(Extractor *e, Error *error) {
        Backpressure *f = &e->backpressure;
        Position awaited = 0;
        int n_free;

        n_free = ring_allocator_tidy(&e->writer->space, &awaited, error);
        if (n_free < 0)
                return n_free;

        if (f->said_overflow != (e->record->overflow_bytes > 0)) {
                f->said_overflow = !f->said_overflow;
                if (f->said_overflow)
                        log_message(MSG_QUEUE_OVERFLOW, "The ring of %s goes on in overflow files, of at most %s.",
                                    e->server->name, FORMAT_BYTES(e->server->overflow_bytes));
                else
                        log_message(MSG_QUEUE_OVERFLOW_OVER, "The overflow files of %s are sent and removed.",
                                    e->server->name);
        }
        if (f->stalled_usec > 0)
                return 0;

        /* The status may still say that the ring is full, from when the previous extractor ended. */
        int r = n_free > 0 ? backpressure_resume(e, error) : 0;
        if (r < 0)
                return r;

        /* After every swap, the senders still need the previous file for a moment. So the warning comes only if two
         * polls in a row find few free files. */
        bool low = awaited > 0 && (unsigned) n_free <= e->server->warn_free_files &&
                   e->writer->space.holds.oldest < awaited;
        e->record->awaited = low ? awaited : 0;
        if (low && f->was_low && !retention_is_for_copies(&e->writer->space.holds, e->status, awaited))
                say_low(e, (size_t) n_free);
        if (!low && !f->was_low && f->said_low) {
                f->said_low = false;
                log_message(MSG_QUEUE_LOW_OVER, "The ring of %s has %d free file%s again.", e->server->name, n_free,
                            plural((uint64_t) n_free));
        }
        f->was_low = low;
        return 0;
}

/* If every destination that keeps the ring full has whenfull = "detach", detaches them all and returns 1. Otherwise
 * returns 0. */
static int detach_holders(Extractor *e, Error *error) {
        const Retention *holds = &e->writer->space.holds;
        const char *server = e->server->name;

        FOREACH_ARRAY(entry, holds->entries, holds->n_entries) {
                const DestinationConfig *destination = config_destination(e->config, entry->name);

                if (entry->record.position < e->record->awaited && !(destination && destination->detach_when_full))
                        return 0;
        }

        FOREACH_ARRAY(entry, holds->entries, holds->n_entries) {
                _cleanup_(error_done) Error warning = {};
                int r;

                if (entry->record.position >= e->record->awaited)
                        continue;

                error_fill(&warning, -ENOBUFS, MSG_QUEUE_DETACHED,
                           "Destination %s held the full ring of %s, which now goes on without it.", entry->name,
                           server);

                /* A sender that has stopped on the data, as on a conflict, waits for the operator's decision. */
                bool heals = drivers_destination_heals(config_destination(e->config, entry->name)) &&
                             !(failure_lasts(&entry->record) && entry->record.exit_status == EXIT_DATA);
                if (heals)
                        error_hint(&warning, "A database is repaired without a command once it is back.");
                else
                        error_hint(&warning, "When it is back, run: hdectl resync %s:%s", server, entry->name);
                r = retention_detach(e->server, e->status, entry, heals ? DETACH_UNTIL_BACK : DETACH_UNTIL_RESYNC,
                                     &warning, error);
                if (r < 0)
                        return r;

                log_set_context(e->server->node->name, server, entry->name);
                log_error(&warning);
                log_set_context(e->server->node->name, server, NULL);
        }
        return 1;
}

int backpressure_announce(Extractor *e, Error *error) {
        _cleanup_(error_done) Error warning = {};
        _cleanup_free_ char *names = NULL;
        const char *server = e->server->name;
        int r;

        r = detach_holders(e, error);
        if (r != 0 || e->backpressure.said_full)
                return r < 0 ? r : 0;

        say_low(e, 0);
        names = retention_names(&e->writer->space.holds, e->record->awaited);
        bool several = strchr(names, ' ');

        error_fill(&warning, -ENOBUFS, MSG_QUEUE_FULL,
                   "The ring of %s is full%s, held by %s. The extractor has stopped reading, so WAL "
                   "accumulates at the source.",
                   server, e->writer->space.at_limit ? " and at its overflowsize" : "", names);
        error_hint(&warning,
                   "Get %s working again, or enlarge the ring (raise queuesize, then run hdectl resize %s), or stop "
                   "keeping changes for %s with: hdectl drop %s:%s",
                   several ? "those destinations" : "that destination", server, several ? "one" : "it", server,
                   several ? "DEST" : names);

        /* Update the status before logging, so that an operator who reads the message finds a status that matches
         * it. */
        e->record->state = WORKER_QUEUE_FULL;
        e->record->full = e->backpressure.said_full = true;
        server_status_write_error(e->status, STATUS_EXTRACTOR, &warning);
        r = server_status_write_extractor(e->status, e->record, UNSYNCED, error);

        log_set_context(e->server->node->name, server, several ? NULL : names);
        log_error(&warning);
        log_set_context(e->server->node->name, server, NULL);
        trace_event("stall", "the ring is full, held by %s", names);
        return r;
}

void backpressure_of_disk_begin(Extractor *e, Error *error) {
        ExtractorRecord synced;

        if (e->writer)
                e->disk_until = MAX(e->writer->through.position, e->writer->transaction.position + 1);
        e->writer = ring_writer_free(e->writer);
        e->record = NULL;
        e->backpressure.stalled_usec = e->policy.retry_usec = 0;
        e->policy.has_settled = false;

        /* These writes may fail on the full disk too. The journal still gets the message. */
        if (server_status_read_extractor(e->status, NULL, &synced, NULL) >= 0) {
                synced.state = WORKER_QUEUE_FULL;
                synced.exit_status = synced.behind = synced.awaited = 0;
                (void) server_status_write_extractor(e->status, &synced, UNSYNCED, NULL);
        }

        error_hint(error,
                   "Free some space on that disk. Until then the extractor waits, and WAL accumulates at the source.");
        backoff_note(&e->disk, error, e->config->retry_interval_usec);
        server_status_write_error(e->status, STATUS_EXTRACTOR, error);
        notify_status("disk full: %s", error->message);
}

void backpressure_of_disk_poll(Extractor *e) {
        /* The write that failed may have been to the prep file, and not to the ring. */
        bool past = e->reading && e->writer->space.synced >= e->disk_until && e->policy.has_settled;

        if (past && backoff_end(&e->disk, e->server->name, NULL) && !e->backpressure.said_full)
                server_status_write_error(e->status, STATUS_EXTRACTOR, NULL);
}
