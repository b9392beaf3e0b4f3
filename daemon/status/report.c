#include "status/report.h"
#include "schema/prepare.h"

#include "base/checksum.h"
#include "base/strv.h"
#include "log/message.h"
#include "ring/layout.h"
#include "ring/reader.h"
#include "source/source.h"
#include "state/linkage.h"
#include "state/liveness.h"
#include "state/request.h"
#include "state/retention.h"
#include "state/stop_marker.h"

/* The extractor asks for the end of the source's WAL every second. An answer older than this does not prove that the
 * extractor has caught up. */
#define HEAD_FRESH_USEC (5 * USEC_PER_SEC)
/* The source's clock may be this far ahead of this machine's. */
#define SKEW_USEC (60 * USEC_PER_SEC)
#define N_COMMIT_TIMES (2 * SENDMST_DESTINATIONS_MAX)

/* A cache entry for the commit time of the first transaction after a position. The time never changes, and finding it
 * requires a read of the ring. */
typedef struct CommitTime {
        uint64_t key;
        uint64_t usec;
} CommitTime;

struct StatusReader {
        const Config *config;
        Prep *prep;
        CommitTime *commit_times;
};

/* The working state of one status_read() call. */
typedef struct ReportBuilder {
        StatusReader *reader;
        ServerReport *report;
        ServerStatus *status;
        Layout layout; /* the actual queue files, which may differ from the configuration */
        RingReader *ring;
        ExtractorRecord extractor;
        DestinationEntry *entries; /* sorted by name */
        size_t n_entries;
        bool send_master_lives, pool_is_empty;
        uint64_t now_usec;
} ReportBuilder;

static void report_builder_done(ReportBuilder *builder) {
        ring_reader_free(builder->ring);
        layout_done(&builder->layout);
        server_status_free(builder->status);
        free(builder->entries);
}

void server_report_done(ServerReport *report) {
        FOREACH_ARRAY(destination, report->destinations, report->n_destinations) {
                free(destination->worker.last_error);
                mirror_report_done(&destination->mirror);
        }
        free(report->destinations);
        free(report->slot);
        free(report->worker.last_error);
        *report = (ServerReport){};
}

ShortText server_report_position(const ServerReport *report, const WorkerReport *worker) {
        return worker->position > 0 && report->format_position ? report->format_position(worker->position)
                                                               : (ShortText){};
}

bool worker_state_is_healthy(WorkerState state) {
        return state == WORKER_RUNNING || state == WORKER_COPYING || state == WORKER_WAITING;
}

const char *worker_state_name(WorkerState state) {
        static const char *const names[] = {
                [WORKER_STOPPED] = "stopped", [WORKER_CONNECTING] = "connecting",     [WORKER_RUNNING] = "running",
                [WORKER_FAILED] = "failed",   [WORKER_QUEUE_FULL] = "queue-full",     [WORKER_COPYING] = "copying",
                [WORKER_WAITING] = "waiting", [WORKER_NEEDS_RESYNC] = "needs-resync",
        };

        return (size_t) state < ELEMENTSOF(names) ? names[state] : "failed";
}

const char *destination_state_name(const DestinationReport *destination) {
        return destination->orphaned ? "orphaned" : worker_state_name(destination->worker.state);
}

StatusReader *status_reader_new(const Config *config) {
        StatusReader *reader = xnew0(StatusReader, 1);

        reader->config = config;
        reader->commit_times = xnew0(CommitTime, N_COMMIT_TIMES);
        return reader;
}

StatusReader *status_reader_free(StatusReader *reader) {
        if (!reader)
                return NULL;
        prep_free(reader->prep);
        free(reader->commit_times);
        return mfree(reader);
}

static const PrepServer *read_prep(StatusReader *reader, const ServerConfig *server) {
        if (reader->prep && prep_is_outdated(reader->config, reader->prep))
                reader->prep = prep_free(reader->prep);
        if (!reader->prep && prep_load(reader->config, &reader->prep, NULL) < 0)
                return NULL;
        return prep_server(reader->prep, server->name);
}

static bool state_outlives_worker(uint64_t state) {
        return state == WORKER_STOPPED || state == WORKER_FAILED || state == WORKER_NEEDS_RESYNC;
}

static WorkerReport read_worker(ReportBuilder *builder, size_t index, uint64_t state, uint64_t exit_status) {
        bool alive = server_status_is_locked(builder->status, index);

        return (WorkerReport){
                .state = alive || state_outlives_worker(state) ? (WorkerState) state : WORKER_STOPPED,
                .alive = alive,
                .exit_status = (unsigned) exit_status,
                .last_error = server_status_read_error(builder->status, index),
        };
}

/* Returns the time since USEC. A time in the future means that the clock was set back, so the lag is unknown rather
 * than zero. */
static uint64_t lag_since(const ReportBuilder *builder, uint64_t usec) {
        return usec == 0 || usec > builder->now_usec + SKEW_USEC ? LAG_UNKNOWN : LESS_BY(builder->now_usec, usec);
}

static int read_extractor(ReportBuilder *builder, Error *error) {
        _cleanup_(linkage_freep) LinkageFile *file = NULL;
        const ExtractorRecord *record = &builder->extractor;
        ServerReport *report = builder->report;
        WorkerReport *worker = &report->worker;
        Linkage linkage;
        int r;

        r = server_status_read_extractor(builder->status, &builder->extractor, NULL, error);
        if (r < 0)
                return r;

        *worker = read_worker(builder, STATUS_EXTRACTOR, record->state, record->exit_status);
        worker->position = record->position;
        worker->n_changes = record->n_changes;
        worker->lag_usec = lag_since(builder, record->complete_usec);
        report->queue_full = record->full || worker->state == WORKER_QUEUE_FULL;
        report->current_file = (unsigned) record->current_file;
        report->overflow_bytes = record->overflow_bytes;
        report->current_bytes = builder->layout.server.queue_file_bytes;
        if (record->overflow_bytes == 0)
                report->current_bytes = MIN(LESS_BY(record->address, record->segment), report->current_bytes);

        r = linkage_open(report->config, server_status_init_id(builder->status), false, &file, error);
        if (r >= 0)
                r = linkage_read(file, &linkage, error);
        if (r < 0)
                return r;

        report->slot = xstrdup(linkage_slot(file));
        report->source_lag_bytes = record->position < linkage.head ? linkage.unread_bytes : 0;
        report->source_retained_bytes = linkage.retained_bytes;
        if (worker->state == WORKER_RUNNING && record->position >= linkage.head &&
            lag_since(builder, linkage.head_usec) < HEAD_FRESH_USEC)
                worker->lag_usec = 0;
        return 0;
}

static uint64_t backlog_lag_usec(ReportBuilder *builder, const DestinationRecord *record) {
        sd_id128_t id = server_status_init_id(builder->status);
        const char *server = builder->report->config->name;
        uint64_t key = checksum(server, strlen(server), checksum(&id, sizeof id, record->position)), usec;
        CommitTime *known = &builder->reader->commit_times[key % N_COMMIT_TIMES];
        int r;

        if (known->key != key) {
                if (!builder->ring)
                        builder->ring = ring_reader_new(&builder->layout.server, builder->status);

                r = ring_reader_peek_time(builder->ring, record->position, record->address, &usec, NULL);
                if (r <= 0)
                        return r < 0 ? LAG_UNKNOWN : builder->report->worker.lag_usec;
                *known = (CommitTime){.key = key, .usec = usec};
        }
        return lag_since(builder, known->usec);
}

/* Under sendmst, a destination has no process between its turns. Its record is trusted anyway while the send master
 * runs. */
static WorkerState state_between_turns(const ReportBuilder *builder, const DestinationEntry *entry) {
        if (stop_marker_is_set(builder->report->config, entry->name))
                return WORKER_STOPPED;
        if (entry->record.state == WORKER_RUNNING || entry->record.state == WORKER_STOPPED)
                return WORKER_WAITING;
        return (WorkerState) entry->record.state;
}

static CopyReport read_copy(const DestinationRecord *record, WorkerState state) {
        uint64_t n_done = record->copy_rows_done, n_left = LESS_BY(record->copy_rows, n_done);
        CopyReport copy = {record->copy_tables_done, record->copy_tables, n_done, n_done + n_left,
                           .left_usec = LAG_UNKNOWN};

        if (record->copy_tables_done >= record->copy_tables || record->prep_usec > 0 || !record->holding)
                return (CopyReport){.left_usec = LAG_UNKNOWN};
        if (!worker_state_is_healthy(state) || n_done == 0 || record->copy_elapsed_usec == 0)
                return copy;

        copy.rows_per_second = (double) n_done * USEC_PER_SEC / (double) record->copy_elapsed_usec;
        if (n_left > 0)
                copy.left_usec = (uint64_t) ((double) n_left * USEC_PER_SEC / copy.rows_per_second);
        return copy;
}

static void read_destination(ReportBuilder *builder, const DestinationEntry *entry, DestinationReport *destination) {
        const DestinationRecord *record = &entry->record;
        const ExtractorRecord *extractor = &builder->extractor;
        WorkerReport *worker = &destination->worker;
        ServerReport *report = builder->report;

        *worker = read_worker(builder, entry->index, record->state, record->exit_status);
        if (!worker->alive && builder->send_master_lives &&
            (record->state == WORKER_STOPPED || !state_outlives_worker(record->state)))
                worker->state = state_between_turns(builder, entry);
        if (worker->state == WORKER_WAITING && builder->pool_is_empty) {
                worker->state = WORKER_CONNECTING;
                string_replace(&worker->last_error, xasprintf("%s %s.", message_get(MSG_POOL_EMPTY)->code,
                                                              message_get(MSG_POOL_EMPTY)->subject));
        }
        worker->position = record->position;
        worker->n_changes = record->n_changes;
        destination->n_conflicts = record->n_conflicts;
        destination->n_skipped = record->n_skipped;
        destination->n_parked = record->n_parked;
        destination->n_withdrawn = record->n_withdrawn;
        destination->n_failed_objects = record->n_failed_objects;
        destination->n_left_out_objects = record->n_left_out_objects;
        if (record->n_failed_objects + record->n_left_out_objects > 0)
                mirror_report_read(report->config, entry->name, &destination->mirror);
        destination->detached = !record->holding;
        destination->n_detachments = record->n_detachments;
        destination->copy = read_copy(record, worker->state);

        if (!record->holding) {
                worker->lag_usec = LAG_UNKNOWN;
                return;
        }

        destination->holds_queue = record->position < extractor->awaited;
        if (record->position >= extractor->last_commit) {
                worker->lag_usec = report->worker.lag_usec;
                return;
        }

        worker->lag_usec = backlog_lag_usec(builder, record);
        destination->backlog_bytes = LESS_BY(extractor->address, record->address);
        destination->backlog_bytes = MIN(destination->backlog_bytes, report->size_bytes + report->overflow_bytes);
        report->used_bytes = MAX(report->used_bytes, destination->backlog_bytes);
}

static DestinationReport *add_destination(ServerReport *report, const char *name) {
        DestinationReport *destination = ARRAY_ADD(report->destinations, report->n_destinations);

        memcpy(destination->name, name, strnlen(name, NAME_LENGTH_MAX));
        destination->worker.lag_usec = destination->copy.left_usec = LAG_UNKNOWN;
        return destination;
}

static int compare_entries(const void *a, const void *b) {
        return strcmp(((const DestinationEntry *) a)->name, ((const DestinationEntry *) b)->name);
}

static int compare_name(const void *name, const void *entry) {
        return strcmp(name, ((const DestinationEntry *) entry)->name);
}

static void read_destinations(ReportBuilder *builder) {
        _cleanup_free_ bool *configured = xnew0(bool, builder->n_entries + 1);
        const Config *config = builder->reader->config;
        ServerReport *report = builder->report;

        if (builder->n_entries > 0)
                qsort(builder->entries, builder->n_entries, sizeof(DestinationEntry), compare_entries);

        FOREACH_ARRAY(d, config->destinations, config->n_destinations) {
                const DestinationEntry *entry = NULL;
                DestinationReport *destination;

                if (!config_sends(config, report->config, d))
                        continue;

                destination = add_destination(report, d->name);
                if (builder->n_entries > 0)
                        entry = bsearch(d->name, builder->entries, builder->n_entries, sizeof *entry, compare_name);
                if (entry) {
                        configured[entry - builder->entries] = true;
                        read_destination(builder, entry, destination);
                }
        }

        for (size_t i = 0; i < builder->n_entries; i++)
                if (!configured[i]) {
                        DestinationReport *destination = add_destination(report, builder->entries[i].name);

                        destination->orphaned = true;
                        read_destination(builder, &builder->entries[i], destination);
                }
}

static int read_files(ReportBuilder *builder, Error *error) {
        const ServerConfig *server = builder->report->config;
        _cleanup_(strv_freep) char **detached = request_list(server, REQUEST_DETACH);
        int r;

        r = server_status_open(server, false, &builder->status, error);
        if (r < 0)
                return r;

        /* Read the destinations before the extractor, so that none can appear to be ahead of it. */
        r = server_status_list(builder->status, &builder->entries, &builder->n_entries, error);
        if (r < 0)
                return r;

        /* A sender that waits for its destination may take long to see that it has been detached. */
        FOREACH_ARRAY(entry, builder->entries, builder->n_entries)
                if (strv_contains(detached, entry->name) &&
                    retention_read_detach_request(server, entry->name, &entry->record, NULL, NULL) < 0)
                        entry->record.holding = false;

        builder->send_master_lives = builder->reader->config->send_master && liveness_send_master_lives(server);
        builder->pool_is_empty = builder->send_master_lives && liveness_pool_is_empty(server);
        return read_extractor(builder, error);
}

void status_read(StatusReader *reader, const ServerConfig *server, ServerReport *ret) {
        _cleanup_(report_builder_done)
                ReportBuilder builder = {.reader = reader, .report = ret, .now_usec = wall_usec()};
        _cleanup_(error_done) Error error = {};
        const SourceOps *source = source_find(&server->endpoint, NULL);
        size_t n_files;
        int r;

        (void) layout_load(server, &builder.layout, NULL);
        n_files = strv_length(builder.layout.server.queue_files);

        *ret = (ServerReport){
                .config = server,
                .worker.lag_usec = LAG_UNKNOWN,
                .prep = read_prep(reader, server),
                .format_position = source ? source->format_position : NULL,
                .n_queue_files = (unsigned) n_files,
                .size_bytes = n_files * builder.layout.server.queue_file_bytes,
        };
        ret->needs_workers = ret->prep && prepare_needs_workers(reader->config, server, ret->prep);
        if (ret->prep && !ret->needs_workers)
                return;

        r = read_files(&builder, &error);
        if (r < 0) {
                string_replace(&ret->worker.last_error, error_to_line(&error, false));
                if (!ret->worker.alive && error.code != MSG_NOT_INITIALISED)
                        ret->worker.state = WORKER_FAILED;
        }
        read_destinations(&builder);
}
