#include "admin/wait.h"

#include "base/strv.h"
#include "base/wait.h"
#include "capture/schema_monitor.h"
#include "log/log.h"
#include "log/message.h"
#include "schema/startup_check.h"
#include "server/drivers.h"
#include "server/provision.h"
#include "server/source_identity.h"
#include "state/destination_lag.h"
#include "state/request.h"
#include "state/retention.h"
#include "state/server_status.h"

/* A worker that was started a moment ago may not have cleared its last failure yet. */
#define FAILURE_GRACE_USEC USEC_PER_SEC
/* Workers that are being started or restarted get this long before they are called stalled. */
#define STALL_INTERVAL_USEC (2 * USEC_PER_SEC)
#define COMPARE_INTERVAL_USEC (2 * USEC_PER_SEC)
#define ASK_PATIENCE_USEC USEC_PER_SEC
#define PAUSE_USEC_MAX USEC_PER_SEC
/* However short the timeout, the source and the destinations get this long to answer for the first time. */
#define FIRST_POLL_USEC (2 * USEC_PER_SEC)

typedef struct Waiter {
        const Config *config;
        const ServerConfig *server;
        const Target *target;
        StallCheck check;
        ServerStatus *status;
        Prep *prep;
        Position head;
        Source *source;    /* open for as long as the prep file is behind the source's catalogue */
        uint64_t due_usec; /* when to compare them again */
        char **gone_back;  /* the destinations that were found restored */
        Error stall;       /* why there was no progress at the last check; empty if there was */
        uint64_t stall_due_usec;

        /* As of the last poll. */
        char *waiting_for;
        char *destination; /* whose sender that is; NULL for the extractor */
        size_t failed;     /* the index of a worker that has stopped on an error */
        int exit_status;
} Waiter;

static void waiter_done(Waiter *a) {
        source_free(a->source);
        server_status_free(a->status);
        prep_free(a->prep);
        strv_free(a->gone_back);
        free(a->waiting_for);
        free(a->destination);
        error_done(&a->stall);
}

static void note_worker(Waiter *a, size_t index, const char *destination, uint64_t state, uint64_t exit_status) {
        bool failed = (state == WORKER_FAILED || state == WORKER_NEEDS_RESYNC) &&
                      (exit_status == EXIT_DATA || exit_status == EXIT_CONFIG);

        if (a->exit_status != 0 || (a->waiting_for && !failed))
                return;

        string_replace(&a->waiting_for, destination ? xasprintf("sender %s:%s", a->server->name, destination)
                                                    : xasprintf("extractor of %s", a->server->name));
        string_replace(&a->destination, xstrdup(destination));
        if (failed) {
                a->failed = index;
                a->exit_status = (int) exit_status;
        }
}

/* A schema change counts as committed too, but may have left nothing in the WAL, so the catalogue is compared with the
 * prep file. That is repeated, because the change may be undone before the extractor sees it. */
static int compare_catalogue(Waiter *a, Error *error) {
        int r = schema_monitor_is_behind(a->config, a->source, prep_server(a->prep, a->server->name), error);

        a->due_usec = now_usec() + COMPARE_INTERVAL_USEC;
        if (r == 0)
                a->source = source_free(a->source);
        return r;
}

/* An idle sender takes a moment to notice that its destination was restored from a backup. One that cannot be asked is
 * taken to be as it was last seen. */
static int has_gone_back(Waiter *a, const DestinationEntry *entry) {
        const DestinationConfig *destination = config_destination(a->config, entry->name);
        _cleanup_(progress_done) Progress progress = {};
        _cleanup_(error_done) Error error = {};
        _cleanup_(sink_freep) Sink *sink = NULL;
        bool known = strv_contains(a->gone_back, entry->name);
        int r;

        r = drivers_open_sink((SinkSpec){a->config, a->server, destination,
                                         prep_server(a->prep, a->server->name)->database, .read_only = true,
                                         .patience_usec = ASK_PATIENCE_USEC},
                              &sink, &error);
        if (r >= 0)
                r = sink->ops->progress(sink, PROGRESS_READ, &progress, &error);
        if (r < 0)
                return known ? 1 : wait_check();

        if (entry->record.stored == 0 || (progress.position >= entry->record.stored &&
                                          sd_id128_equal(progress.init_id, server_status_init_id(a->status))))
                return 0;
        if (!known)
                strv_add(&a->gone_back, entry->name);
        return 1;
}

/* Makes the send master give the destination a turn in which it is contacted, although the ring has nothing new for it.
 * */
static int ask_for_turn(Waiter *a, size_t index, Error *error) {
        DestinationRecord record;
        int r;

        if (server_status_lock(a->status, index, NULL) < 0)
                return 0;

        r = server_status_read_destination(a->status, index, &record, error);
        if (r >= 0) {
                record.prep_usec = 0;
                if (record.state == WORKER_WAITING)
                        record.state = WORKER_STOPPED;
                r = server_status_write_destination(a->status, index, &record, GAUGE, error);
        }
        server_status_unlock(a->status, index);
        return r;
}

static int ask_destination(Waiter *a, const DestinationEntry *entry, Error *error) {
        int r = has_gone_back(a, entry);

        if (r < 0)
                a->waiting_for = xasprintf("answer of destination %s", entry->name);
        if (r <= 0)
                return r;

        note_worker(a, entry->index, entry->name, entry->record.state, entry->record.exit_status);
        return a->config->send_master ? ask_for_turn(a, entry->index, error) : 0;
}

static bool is_awaited(const Waiter *a, const DestinationEntry *entry) {
        const DestinationConfig *destination = config_destination(a->config, entry->name);

        return destination && config_sends(a->config, a->server, destination) &&
               target_covers_destination(a->target, entry->name);
}

static int poll_workers(Waiter *a, Error *error) {
        _cleanup_(strv_freep) char **resyncs = request_list(a->server, REQUEST_RESYNC),
                                   **detached = request_list(a->server, REQUEST_DETACH),
                                   **skips = request_list(a->server, REQUEST_SKIP);
        _cleanup_free_ DestinationEntry *entries = NULL;
        ExtractorRecord ring;
        size_t n = 0;
        int r = 0;

        a->waiting_for = mfree(a->waiting_for);
        a->exit_status = 0;

        r = server_status_read_extractor(a->status, &ring, NULL, error);
        if (r >= 0)
                r = server_status_list(a->status, &entries, &n, error);
        if (r >= 0 && prep_is_outdated(a->config, a->prep)) {
                a->prep = prep_free(a->prep);
                r = startup_check_prep(a->config, a->server, &a->prep, error);
                a->due_usec = 0;
        }
        /* A prep file from after the call has all the DDL from before it, unless it has left tables for later. */
        if (r >= 0 && prep_server(a->prep, a->server->name)->position > a->head &&
            prep_server(a->prep, a->server->name)->n_left_out == 0)
                a->source = source_free(a->source);
        if (r >= 0 && a->source && now_usec() >= a->due_usec)
                r = compare_catalogue(a, error);
        if (r < 0)
                return r;

        if (a->source)
                note_worker(a, STATUS_EXTRACTOR, NULL, ring.state, ring.exit_status);

        FOREACH_ARRAY(entry, entries, n) {
                const DestinationRecord *record = &entry->record;
                PendingRequests requests = {strv_contains(resyncs, entry->name), strv_contains(detached, entry->name)};
                uint64_t prep_usec = prep_server(a->prep, a->server->name)->time_usec;
                LagCause cause = destination_lag_cause(record, requests, &ring, prep_usec, a->head);

                if (cause == LAG_NONE || !is_awaited(a, entry))
                        continue;

                if (ring.position < a->head)
                        note_worker(a, STATUS_EXTRACTOR, NULL, ring.state, ring.exit_status);
                if (cause == LAG_DETACHED && requests.detach)
                        note_worker(a, entry->index, entry->name, WORKER_NEEDS_RESYNC, EXIT_DATA);
                else
                        note_worker(a, entry->index, entry->name,
                                    cause == LAG_REQUEST || strv_contains(skips, entry->name) ? WORKER_STOPPED
                                                                                              : record->state,
                                    record->exit_status);
        }

        /* Under sendmst there may be thousands of destinations, so only one that is named is contacted. */
        if (a->config->send_master && !a->target->destination[0])
                return 0;
        FOREACH_ARRAY(entry, entries, n)
                if (r >= 0 && !a->waiting_for && is_awaited(a, entry))
                        r = ask_destination(a, entry, error);
        return r;
}

/* The furthest position that the ring or a destination has. */
static int find_reach(Waiter *a, Position *ret, Error *error) {
        _cleanup_(retention_done) Retention holds = {};
        ExtractorRecord ring;
        int r;

        r = server_status_read_extractor(a->status, &ring, NULL, error);
        if (r >= 0)
                r = retention_read(&holds, a->server, a->status, error);
        if (r < 0)
                return r;

        *ret = ring.position;
        FOREACH_ARRAY(entry, holds.entries, holds.n_entries)
                *ret = MAX(*ret, entry->record.position);
        return 0;
}

static int begin_waiting(Waiter *a, Error *error) {
        SourceLog log = {};
        Position reach = 0;
        int r;

        r = server_status_open(a->server, true, &a->status, error);
        if (r >= 0)
                r = provision_add_destinations(a->config, a->server, a->status, error);
        if (r >= 0)
                r = find_reach(a, &reach, error);
        if (r >= 0)
                r = source_open(a->server, &a->source, error);
        if (r >= 0)
                r = a->source->ops->head(a->source, true, &log, error);
        a->head = log.head;

        /* A position beyond the end of the WAL may be from before a restore of the source, and would pass for caught
         * up. */
        return r >= 0 && reach > a->head ? source_identity_check(a->source, a->status, error) : r;
}

/* Returns an exit status if waiting is of no use. */
static int check_stall(Waiter *a, bool quietly) {
        _cleanup_(error_done) Error cause = {};
        int exit_status = a->check(a->config, a->server, a->destination, &cause);

        if (exit_status == 0 && !quietly && cause.message && !streq_ptr(cause.message, a->stall.message))
                log_error(&cause);
        error_move(&a->stall, &cause);
        a->stall_due_usec = now_usec() + STALL_INTERVAL_USEC;
        return exit_status;
}

static int wait_until_delivered(Waiter *a, uint64_t begun_usec, uint64_t until_usec, int *ret_exit_status,
                                Error *error) {
        int r;

        for (r = begin_waiting(a, error); r >= 0;) {
                uint64_t poll_usec = now_usec(), now;

                r = poll_workers(a, error);
                if (r < 0 || !a->waiting_for)
                        break;

                now = now_usec();
                if (a->exit_status != 0 && now >= MIN(begun_usec + FAILURE_GRACE_USEC, until_usec)) {
                        _cleanup_free_ char *last_error = server_status_read_error(a->status, a->failed);

                        *ret_exit_status = a->exit_status;
                        return error_set(error, -EIO, MSG_COMMAND_FAILED, "The %s has stopped: %s", a->waiting_for,
                                         last_error ? last_error : "it needs hdectl resync.");
                }
                if (a->exit_status == 0 && now >= MIN(a->stall_due_usec, until_usec)) {
                        *ret_exit_status = check_stall(a, /* quietly= */ now >= until_usec);
                        if (*ret_exit_status != 0) {
                                error_move(error, &a->stall);
                                return -EIO;
                        }
                }
                if (now >= until_usec)
                        return -ETIME;

                /* With many destinations a poll takes long, so the pause is ten times that. The bound keeps one slow
                 * answer from costing much more. */
                uint64_t pause_usec = MIN(10 * USEC_PER_MSEC + 10 * (now - poll_usec), PAUSE_USEC_MAX);
                r = wait_until(MIN(until_usec, now + pause_usec));
        }
        return r;
}

/* Parked rows count as delivered, but the destination does not have them. */
static int warn_of_parked_rows(const Waiter *a, Error *error) {
        _cleanup_free_ DestinationEntry *entries = NULL;
        size_t n = 0;
        int r = server_status_list(a->status, &entries, &n, error);

        FOREACH_ARRAY(entry, entries, n) {
                _cleanup_(error_done) Error warning = {};
                uint64_t n_parked = entry->record.n_parked;

                if (n_parked == 0 || !is_awaited(a, entry))
                        continue;

                /* The sender's own warning has the reason too, unless a later error has replaced it. */
                _cleanup_free_ char *line = server_status_read_error(a->status, entry->index);
                if (line)
                        error_from_line(line, &warning);
                if (warning.code != MSG_PARKED) {
                        error_fill(&warning, 0, MSG_PARKED, "%" PRIu64 " row%s of %s %s parked for %s.", n_parked,
                                   plural(n_parked), a->server->name, n_parked == 1 ? "is" : "are", entry->name);
                        error_hint(&warning, "Remove the cause, then run: hdectl retry %s:%s", a->server->name,
                                   entry->name);
                }
                log_error(&warning);
        }
        return r;
}

int wait_for_server(const Config *config, const ServerConfig *server, const Target *target, uint64_t until_usec,
                    StallCheck check, int *ret_exit_status, Error *error) {
        uint64_t begun_usec = now_usec();
        _cleanup_(waiter_done)
                Waiter a = {config, server, target, check, .stall_due_usec = begun_usec + STALL_INTERVAL_USEC};
        int r;

        r = startup_check_prep(config, server, &a.prep, error);
        if (r < 0 || (prep_server(a.prep, server->name)->n_tables == 0 && !provision_exists(server)))
                return r;

        wait_set_limit(MAX(until_usec, begun_usec + FIRST_POLL_USEC));
        r = wait_until_delivered(&a, begun_usec, until_usec, ret_exit_status, error);
        wait_set_limit(USEC_INFINITY);

        if (wait_check() < 0)
                return -ECANCELED;
        if (r >= 0)
                return warn_of_parked_rows(&a, error);
        if (r != -ETIME && r != -ECANCELED)
                return r;

        if (!a.waiting_for)
                a.waiting_for = xasprintf("answer of source %s", server->name);
        error_fill(error, -ETIME, MSG_COMMAND_FAILED, "Timed out waiting for the %s.", a.waiting_for);
        if (a.stall.message)
                error_detail(error, "%s", a.stall.message);
        error_hint(error, "%s", a.stall.hint ?: "See hdectl status.");
        return -ETIME;
}
