#include "verify/catch_up.h"

#include "base/terminal.h"
#include "base/wait.h"
#include "schema/startup_check.h"
#include "send/resync_request.h"
#include "server/drivers.h"
#include "server/provision.h"
#include "state/apply_limit.h"
#include "state/destination_lag.h"
#include "state/failure_marker.h"
#include "state/stop_marker.h"

/* A worker may have been started just now, or be connecting again. */
#define GRACE_USEC (1500 * USEC_PER_MSEC)
#define CONNECT_GRACE_USEC (5 * USEC_PER_SEC)
/* The node master gets this long to start a sender that has a new request. */
#define SUPERVISOR_USEC (5 * USEC_PER_SEC)
#define POLL_USEC (5 * USEC_PER_MSEC)

static int load_prep(CatchUp *p, Error *error) {
        Prep *prep = NULL;
        int r = startup_check_prep(p->config, p->server, &prep, error);

        if (r < 0)
                return r;
        prep_free(p->prep);
        p->prep = prep;
        p->tables = prep_server(prep, p->server->name);
        return 0;
}

int catch_up_open(CatchUp *p, Error *error) {
        int r;

        p->name = xasprintf("%s:%s", p->server->name, p->destination->name);
        r = load_prep(p, error);
        return r < 0 || (p->tables->n_tables == 0 && !provision_exists(p->server))
                       ? r
                       : server_status_open(p->server, false, &p->status, error);
}

void catch_up_stop_sending(CatchUp *p) {
        if (p->own)
                sender_finish(p->own, WORKER_STOPPED, NULL);
        p->own = sender_free(p->own);
}

void catch_up_done(CatchUp *p) {
        catch_up_stop_sending(p);
        server_status_free(p->status);
        prep_free(p->prep);
        free(p->name);
}

static bool sender_runs(const CatchUp *p) {
        if (p->entry.index > 0 && server_status_is_locked(p->status, p->entry.index))
                return true;
        return p->config->send_master && p->pool_runs(p->server) &&
               config_sends(p->config, p->server, p->destination) &&
               !stop_marker_is_set(p->server, p->destination->name);
}

static Obstacle find_obstacle(const CatchUp *p, Position goal, PendingRequests requests, bool repairing) {
        const DestinationRecord *record = &p->entry.record;
        bool known = p->entry.index > 0, locked = known && server_status_is_locked(p->status, p->entry.index);
        LagCause cause = destination_lag_cause(record, requests, &p->ring, p->tables->time_usec, goal);

        if (!server_status_is_locked(p->status, STATUS_EXTRACTOR))
                return OBSTACLE_EXTRACTOR;
        if (cause == LAG_DETACHED && known)
                return OBSTACLE_DETACHED;

        /* A failure from before a request does not count, since the request has the sender started again. */
        if (failure_lasts(record) && !locked &&
            (cause != LAG_REQUEST || (repairing && record->turn_usec != p->turn_before_usec)))
                return OBSTACLE_FAILED;
        if (cause == LAG_NONE)
                return OBSTACLE_NONE;

        if (cause != LAG_EXTRACTOR && !sender_runs(p))
                return OBSTACLE_NO_SENDER;
        if (cause != LAG_EXTRACTOR && !p->own &&
            (record->state == WORKER_CONNECTING || record->state == WORKER_FAILED) && !failure_lasts(record))
                return OBSTACLE_AWAY;

        bool copies_rows = record->copy_tables_done < record->copy_tables && record->state != WORKER_RUNNING;
        if (!repairing && (cause == LAG_REQUEST || (cause == LAG_COPY && copies_rows)))
                return OBSTACLE_COPYING;
        if (record->position >= p->ring.last_commit && p->ring.state != WORKER_RUNNING)
                return OBSTACLE_EXTRACTOR;
        return OBSTACLE_BEHIND;
}

static int poll_status(CatchUp *p, Position goal, bool repairing, Error *error) {
        PendingRequests requests = pending_requests_read(p->server, p->destination->name);
        int r;

        r = server_status_read_extractor(p->status, &p->ring, NULL, error);
        if (r >= 0)
                r = p->entry.index > 0
                            ? server_status_find_at(p->status, p->entry.index, p->destination->name, &p->entry, error)
                            : server_status_find(p->status, p->destination->name, &p->entry, error);
        if (r == 0)
                p->entry = (DestinationEntry){};
        if (r >= 0 && prep_is_outdated(p->config, p->prep))
                r = load_prep(p, error);
        if (r < 0)
                return r;

        p->obstacle = find_obstacle(p, goal, requests, repairing);
        return 0;
}

static void explain_extractor(const CatchUp *p, const char *verb, Error *error) {
        _cleanup_free_ char *last = server_status_read_error(p->status, STATUS_EXTRACTOR);
        bool runs = server_status_is_locked(p->status, STATUS_EXTRACTOR);

        error_fill(error, 0, MSG_VERIFY_NOT_NOW, "Cannot %s %s: its extractor %s%s%s", verb, p->name,
                   runs ? "is not reading the log" : "is not running", last ? ": " : ".", last ? last : "");
        if (runs || last)
                error_hint(error, "Try again once hdectl status shows it running.");
        else
                error_hint(error, "Run: hdectl start %s", p->server->name);
}

static int explain_obstacle(const CatchUp *p, bool repairing, Error *error) {
        _cleanup_free_ char *last = p->entry.index > 0 ? server_status_read_error(p->status, p->entry.index) : NULL;
        const char *verb = repairing ? p->request : "verify";

        switch (p->obstacle) {
        case OBSTACLE_EXTRACTOR:
                explain_extractor(p, verb, error);
                break;
        case OBSTACLE_NO_SENDER:
                error_fill(error, 0, MSG_VERIFY_NOT_NOW,
                           "Cannot %s %s: it lacks changes, and its sender is not running.", verb, p->name);
                error_hint(error, "Run: hdectl start %s", p->name);
                break;
        case OBSTACLE_AWAY:
                error_fill(error, 0, MSG_VERIFY_NOT_NOW, "Cannot %s %s: its sender is not getting through%s%s", verb,
                           p->name, last ? ": " : ".", last ? last : "");
                error_hint(error, "Try again once hdectl status shows it running.");
                break;
        case OBSTACLE_COPYING:
                error_fill(error, 0, MSG_VERIFY_NOT_NOW, "Cannot verify %s: it is still being copied.", p->name);
                error_hint(error, "Try again after: hdectl wait %s", p->name);
                break;
        case OBSTACLE_DETACHED:
                error_fill(error, 0, MSG_VERIFY_NOT_NOW, "Cannot %s %s: the ring has gone on without it.", verb,
                           p->name);
                error_hint(error, "To make all its tables equal again, run: hdectl verify --repair %s", p->name);
                break;
        default:
                error_fill(error, 0, MSG_VERIFY_NOT_NOW, "Cannot %s %s: its sender has stopped%s%s", verb, p->name,
                           last ? ": " : ".", last ? last : "");
                if (!repairing)
                        error_hint(error, "To make it equal and go on, run: hdectl verify --repair %s", p->name);
        }
        return -EBUSY;
}

/* Does one step of the sender's work in this process. A failure is written to the status file like any sender's, and
 * the next poll finds it there. */
static int step_own_sender(CatchUp *p, Error *error) {
        int r = 0;

        if (!p->own)
                r = sender_open(p->config, p->server, p->destination, (SenderOptions){.drain = true}, &p->own, error);
        if (r == -EBUSY)
                error_done(error);
        if (r < 0)
                return r == -EBUSY ? 0 : r;

        p->has_sent = true;
        r = sender_step(p->own, USEC_INFINITY, error);
        if (r >= 0 || r == -ECANCELED)
                return r < 0 ? r : r == SENDER_BUSY;

        sender_finish(p->own, WORKER_STOPPED, error);
        bool lasts = failure_lasts(sender_record(p->own));
        p->own = sender_free(p->own);
        if (lasts)
                error_done(error);
        return lasts ? 0 : r;
}

static uint64_t patience_for(const CatchUp *p, bool repairing) {
        switch (p->obstacle) {
        case OBSTACLE_BEHIND:
                return USEC_INFINITY;
        case OBSTACLE_AWAY:
                return CONNECT_GRACE_USEC;
        case OBSTACLE_EXTRACTOR:
                return server_status_is_locked(p->status, STATUS_EXTRACTOR) ? CONNECT_GRACE_USEC : GRACE_USEC;
        case OBSTACLE_FAILED:
        case OBSTACLE_DETACHED:
                return p->may_send ? 0 : GRACE_USEC;
        default:
                return repairing && p->supervised ? SUPERVISOR_USEC : p->may_send && !p->supervised ? 0 : GRACE_USEC;
        }
}

static void show_waiting(const CatchUp *p, bool repairing) {
        const DestinationRecord *record = &p->entry.record;

        if (repairing && record->copy_tables_done < record->copy_tables)
                progress_show(p->name, record->copy_rows_done, record->copy_rows,
                              "repairing table %" PRIu64 " of %" PRIu64, record->copy_tables_done + 1,
                              record->copy_tables);
        else
                progress_show(p->name, 0, 0, "waiting for the sender to catch up");
}

static int await_goal(CatchUp *p, Position goal, bool repairing, Error *error) {
        _cleanup_(apply_limit_freep) ApplyLimit *gate = NULL;
        Obstacle before = OBSTACLE_NONE;
        uint64_t since_usec = 0;

        for (;;) {
                int r = poll_status(p, goal, repairing, error);

                if (r < 0 || p->obstacle == OBSTACLE_NONE)
                        return r;
                if (p->obstacle != before)
                        since_usec = now_usec();
                before = p->obstacle;

                bool lasts = now_usec() - since_usec >= patience_for(p, repairing);
                bool steps_in = p->obstacle == OBSTACLE_NO_SENDER && p->may_send &&
                                !stop_marker_is_set(p->server, p->destination->name);
                if (lasts && !steps_in && !(p->own && p->obstacle == OBSTACLE_COPYING))
                        return explain_obstacle(p, repairing, error);

                /* Any apply limit, however high, makes the sender ignore sendintvl. A caller with a goal has set one
                 * already. */
                if (gate)
                        (void) apply_limit_move(gate, APPLY_LIMIT_NONE - 1, NULL);
                else if (goal == 0 && p->destination->send_interval_usec > 0)
                        (void) apply_limit_begin(p->server, p->destination->name, APPLY_LIMIT_NONE - 1, &gate, NULL);

                show_waiting(p, repairing);
                r = p->own || (lasts && steps_in) ? step_own_sender(p, error) : 0;
                if (r >= 0)
                        r = r > 0 ? wait_check() : wait_until(now_usec() + POLL_USEC);
                if (r < 0)
                        return r;
        }
}

int catch_up_await(CatchUp *p, Position goal, Error *error) {
        return await_goal(p, goal, false, error);
}

int catch_up_begin_request(CatchUp *p, Error *error) {
        int r;

        if (!p->status)
                return error_set(error, -ENOENT, MSG_COMMAND_FAILED, "Cannot %s %s: the server has never sent a table.",
                                 p->request, p->name);
        if (stop_marker_is_set(p->server, p->destination->name)) {
                error_fill(error, 0, MSG_VERIFY_NOT_NOW, "Cannot %s %s: it was stopped with hdectl stop.", p->request,
                           p->name);
                error_hint(error, "Run: hdectl start %s", p->name);
                p->obstacle = OBSTACLE_NO_SENDER;
                return -EBUSY;
        }

        r = poll_status(p, 0, false, error);
        p->turn_before_usec = p->entry.record.turn_usec;
        return r;
}

int catch_up_await_request(CatchUp *p, Error *error) {
        return await_goal(p, 0, true, error);
}

int catch_up_repair(CatchUp *p, char *const *labels, Error *error) {
        int r = catch_up_begin_request(p, error);

        if (r >= 0)
                r = resync_request_repair(p->server, p->destination->name, labels, error);
        return r < 0 ? r : catch_up_await_request(p, error);
}

int catch_up_read_checkpoints(const CatchUp *p, bool only_tables, TableCheckpoints *ret, Position *ret_stored,
                              Error *error) {
        _cleanup_(progress_done) Progress progress = {};
        _cleanup_(sink_freep) Sink *sink = NULL;
        int r;

        r = drivers_open_sink((SinkSpec){p->config, p->server, p->destination, p->tables->database, .read_only = true},
                              &sink, error);
        if (r >= 0 && only_tables && !sink_has(sink, SINK_TABLES))
                return -EOPNOTSUPP;
        if (r >= 0)
                r = sink->ops->progress(sink, PROGRESS_READ, &progress, error);
        if (r < 0)
                return r;

        if (!p->status || !sd_id128_equal(progress.init_id, server_status_init_id(p->status)))
                progress_done(&progress);
        *ret_stored = progress.position;
        if (checkpoints_parse(ret, progress.tables) < 0)
                return error_set(error, -EBADMSG, MSG_NEEDS_RESYNC, "What %s stores of its tables is damaged.",
                                 p->name);
        return 0;
}
