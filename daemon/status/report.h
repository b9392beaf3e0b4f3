#pragma once

/* Builds a server's status report from the configuration, the prep file, the server's state files and the workers'
 * locks. Every form of status output is based on this report. */

#include "base/clock.h"
#include "config/prep.h"
#include "mirror/report.h"
#include "state/server_status.h"

#define LAG_UNKNOWN USEC_INFINITY

/* What an extractor and a sender have in common. */
typedef struct WorkerReport {
        WorkerState state;    /* the actual state, which may differ from a dead worker's record */
        bool alive;           /* a process holds its lock */
        unsigned exit_status; /* if it has failed */
        Position position;    /* 0 if it has none */
        uint64_t lag_usec;
        uint64_t n_changes;
        char *last_error; /* without row values, or NULL */
} WorkerReport;

typedef struct CopyReport {
        uint64_t n_tables_done, n_tables; /* both 0 unless a copy or a repair is unfinished */
        uint64_t n_rows_done, n_rows;     /* the total is an estimate */
        double rows_per_second;           /* the average so far; 0 if it is not known */
        uint64_t left_usec;               /* or LAG_UNKNOWN */
} CopyReport;

typedef struct DestinationReport {
        char name[NAME_LENGTH_MAX + 1];
        WorkerReport worker;
        bool orphaned;
        bool holds_queue; /* the ring is full or nearly full, and waits for this destination */
        bool detached;    /* the ring keeps no changes for it */
        uint64_t n_detachments;
        uint64_t backlog_bytes;
        uint64_t n_conflicts;
        uint64_t n_skipped;
        uint64_t n_parked;
        uint64_t n_withdrawn;
        CopyReport copy;
        uint64_t n_failed_objects, n_left_out_objects;
        MirrorReport mirror; /* the first of those */
} DestinationReport;

typedef struct ServerReport {
        const ServerConfig *config;
        WorkerReport worker;
        const PrepServer *prep; /* NULL if it is not prepared; valid until the reader's next use */
        bool needs_workers;     /* the server is prepared, and has a table to send or waits for one */
        PositionFormat format_position;
        char *slot; /* NULL until it is initialised */
        uint64_t source_lag_bytes;
        uint64_t source_retained_bytes;
        bool queue_full;
        unsigned n_queue_files;
        unsigned current_file;
        uint64_t current_bytes; /* how much of the current file is written */
        uint64_t used_bytes;
        uint64_t size_bytes;
        uint64_t overflow_bytes;
        DestinationReport *destinations; /* in the configuration's order, followed by the orphaned ones */
        size_t n_destinations;
} ServerReport;

void server_report_done(ServerReport *report);
/* Formats the worker's position, or returns "" if it has none. */
ShortText server_report_position(const ServerReport *report, const WorkerReport *worker);
bool worker_state_is_healthy(WorkerState state);
const char *worker_state_name(WorkerState state);
const char *destination_state_name(const DestinationReport *destination);

/* A StatusReader caches what need not be read again for each report. It borrows CONFIG. */
typedef struct StatusReader StatusReader;

StatusReader *status_reader_new(const Config *config);
StatusReader *status_reader_free(StatusReader *reader);
DEFINE_CLEANUP(StatusReader *, status_reader_free)

/* Cannot fail: a file that cannot be read shows as the server's last error. */
void status_read(StatusReader *reader, const ServerConfig *server, ServerReport *ret);
