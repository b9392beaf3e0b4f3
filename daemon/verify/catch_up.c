#include "verify/catch_up.h"

#include "base/terminal.h"
#include "send/resync_request.h"
#include "server/drivers.h"
#include "state/apply_limit.h"
#include "state/failure_marker.h"
#include "state/liveness.h"
#include "state/stop_marker.h"

/* A worker may have been started just now, or be connecting again. */
#define GRACE_USEC (1500 * USEC_PER_MSEC)
#define CONNECT_GRACE_USEC (5 * USEC_PER_SEC)
/* The node master gets this long to start a sender that has a new request. */
#define SUPERVISOR_USEC (5 * USEC_PER_SEC)
/* The extractor polls the catalogue at least every 30 seconds. */
#define SCHEMA_USEC (40 * USEC_PER_SEC)

/* The state of one wait. */
typedef struct CatchUpWait {
        CatchUp *catch_up;
        bool for_request;
        uint64_t since_usec; /* when the present obstacle arose */
        ApplyLimit *limit;
} CatchUpWait;

CatchUp catch_up_of(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                    const char *request) {
        bool supervised =
                liveness_node_is(config, server->node, "running") && config_sends(config, server, destination);

        return (CatchUp){config, server, destination, supervised, .may_send = request, .request = request};
}

int catch_up_open(CatchUp *p, Error *error) {
        p->name = xasprintf("%s:%s", p->server->name, p->destination->name);
        p->waiter = (Waiter){p->config, p->server, p->destination};
        return waiter_open(&p->waiter, error);
}

void catch_up_stop_sending(CatchUp *p) {
        if (p->own)
                sender_finish(p->own, WORKER_STOPPED, NULL);
        p->own = sender_free(p->own);
}

void catch_up_done(CatchUp *p) {
        catch_up_stop_sending(p);
        waiter_done(&p->waiter);
        free(p->name);
}

static bool extractor_runs(const Lag *lag) {
        return lag->extractor == HEALTH_WORKING || lag->extractor == HEALTH_HELD_UP;
}

static Obstacle find_obstacle(const CatchUp *p, bool for_request) {
        const Lag *lag = &p->waiter.lag;
        const DestinationRecord *record = &lag->entry.record;

        /* These three count even if the destination has caught up, because the command needs the workers next. */
        if (!extractor_runs(lag))
                return OBSTACLE_EXTRACTOR;
        if (lag->cause == LAG_DETACHED)
                return OBSTACLE_DETACHED;
        if (lag->sender == HEALTH_FAILED)
                return OBSTACLE_FAILED;
        if (lag->cause == LAG_NONE)
                return OBSTACLE_NONE;

        if (lag->cause != LAG_EXTRACTOR && lag->sender == HEALTH_ABSENT)
                return OBSTACLE_NO_SENDER;
        if (lag->cause != LAG_EXTRACTOR && lag->sender == HEALTH_HELD_UP && !p->own)
                return OBSTACLE_UNREACHABLE;

        bool copies_rows = record->copy_tables_done < record->copy_tables && record->state != WORKER_RUNNING;
        if (!for_request && (lag->cause == LAG_REQUEST || (lag->cause == LAG_COPY && copies_rows)))
                return OBSTACLE_COPYING;
        if (record->position >= p->waiter.ring.last_commit && lag->extractor == HEALTH_HELD_UP)
                return OBSTACLE_EXTRACTOR;
        return OBSTACLE_BEHIND;
}

static void explain_extractor(const CatchUp *p, const char *verb, Error *error) {
        _cleanup_free_ char *last = server_status_read_error(p->waiter.status, STATUS_EXTRACTOR);
        bool runs = extractor_runs(&p->waiter.lag);

        error_fill(error, 0, MSG_VERIFY_NOT_NOW, "Cannot %s %s: its extractor %s%s%s", verb, p->name,
                   runs ? "is not reading the WAL" : "is not running", last ? ": " : ".", last ? last : "");
        if (runs || last)
                error_hint(error, "Try again once hdectl status shows it running.");
        else
                error_hint(error, "Run: hdectl start %s", p->server->name);
}

static int explain_obstacle(const CatchUp *p, bool for_request, Error *error) {
        _cleanup_free_ char *last = p->waiter.lag.entry.index > 0
                                            ? server_status_read_error(p->waiter.status, p->waiter.lag.entry.index)
                                            : NULL;
        const char *verb = for_request ? p->request : "verify";

        switch (p->obstacle) {
        case OBSTACLE_EXTRACTOR:
                explain_extractor(p, verb, error);
                break;
        case OBSTACLE_NO_SENDER:
                error_fill(error, 0, MSG_VERIFY_NOT_NOW,
                           "Cannot %s %s: it lacks changes, and its sender is not running.", verb, p->name);
                error_hint(error, "Run: hdectl start %s", p->name);
                break;
        case OBSTACLE_UNREACHABLE:
                error_fill(error, 0, MSG_VERIFY_NOT_NOW, "Cannot %s %s: its sender cannot connect%s%s", verb, p->name,
                           last ? ": " : ".", last ? last : "");
                error_hint(error, "Try again once hdectl status shows it running.");
                break;
        case OBSTACLE_COPYING:
                error_fill(error, 0, MSG_VERIFY_NOT_NOW, "Cannot verify %s: it is still being copied.", p->name);
                error_hint(error, "Try again after: hdectl wait %s", p->name);
                break;
        case OBSTACLE_DETACHED:
                error_fill(error, 0, MSG_VERIFY_NOT_NOW, "Cannot %s %s: the ring no longer keeps its changes.", verb,
                           p->name);
                error_hint(error, "To make all its tables equal again, run: hdectl verify --repair %s", p->name);
                break;
        default:
                error_fill(error, 0, MSG_VERIFY_NOT_NOW, "Cannot %s %s: its sender has stopped%s%s", verb, p->name,
                           last ? ": " : ".", last ? last : "");
                if (!for_request)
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

static uint64_t patience_for(const CatchUp *p, bool for_request) {
        switch (p->obstacle) {
        case OBSTACLE_BEHIND:
                return USEC_INFINITY;
        case OBSTACLE_UNREACHABLE:
                return CONNECT_GRACE_USEC;
        case OBSTACLE_EXTRACTOR:
                return extractor_runs(&p->waiter.lag) ? CONNECT_GRACE_USEC : GRACE_USEC;
        case OBSTACLE_FAILED:
        case OBSTACLE_DETACHED:
                return p->may_send ? 0 : GRACE_USEC;
        default:
                return for_request && p->supervised ? SUPERVISOR_USEC : p->may_send && !p->supervised ? 0 : GRACE_USEC;
        }
}

static void show_waiting(const CatchUp *p, bool for_request) {
        const DestinationRecord *record = &p->waiter.lag.entry.record;

        if (for_request && record->copy_tables_done < record->copy_tables)
                progress_show(p->name, record->copy_rows_done, record->copy_rows,
                              "repairing table %" PRIu64 " of %" PRIu64, record->copy_tables_done + 1,
                              record->copy_tables);
        else
                progress_show(p->name, 0, 0, "waiting for the sender to catch up");
}

/* Gives up once an obstacle has lasted for a moment, unless this process can do the work of a missing sender. */
static int catch_up_policy(Waiter *w, void *userdata, Error *error) {
        CatchUpWait *wait = userdata;
        CatchUp *p = wait->catch_up;
        Obstacle before = p->obstacle;
        int r;

        p->obstacle = find_obstacle(p, wait->for_request);
        if (p->obstacle == OBSTACLE_NONE)
                return WAIT_OVER;
        if (p->obstacle != before)
                wait->since_usec = now_usec();

        bool lasts = now_usec() - wait->since_usec >= patience_for(p, wait->for_request);
        bool steps_in = p->obstacle == OBSTACLE_NO_SENDER && p->may_send &&
                        !stop_marker_is_set(p->server, p->destination->name);
        if (lasts && !steps_in && !(p->own && p->obstacle == OBSTACLE_COPYING))
                return explain_obstacle(p, wait->for_request, error);

        /* Any apply limit, however high, makes the sender ignore sendintvl. A caller with a goal has set one already.
         */
        if (wait->limit)
                (void) apply_limit_move(wait->limit, APPLY_LIMIT_NONE - 1, NULL);
        else if (w->goal == 0 && p->destination->send_interval_usec > 0)
                (void) apply_limit_begin(p->server, p->destination->name, APPLY_LIMIT_NONE - 1, &wait->limit, NULL);

        show_waiting(p, wait->for_request);
        r = p->own || (lasts && steps_in) ? step_own_sender(p, error) : 0;
        return r < 0 ? r : r > 0 ? WAIT_POLL_AGAIN : WAIT_PAUSE;
}

static int await_goal(CatchUp *p, Position goal, bool for_request, Error *error) {
        CatchUpWait wait = {p, for_request};
        int r;

        p->obstacle = OBSTACLE_NONE;
        p->waiter.goal = goal;
        /* With a goal the sender is paused there, and could not reach later events. */
        p->waiter.with_schema_events = goal == 0 && !for_request;
        r = waiter_run(&p->waiter, catch_up_policy, &wait, USEC_INFINITY, error);
        apply_limit_free(wait.limit);
        return r;
}

int catch_up_await(CatchUp *p, Position goal, Error *error) {
        return await_goal(p, goal, false, error);
}

typedef struct SchemaWait {
        const char *name;
        uint64_t since_usec;
} SchemaWait;

static int schema_policy(Waiter *w, void *userdata, Error *error) {
        const SchemaWait *wait = userdata;
        uint64_t patience_usec = w->lag.extractor == HEALTH_WORKING ? SCHEMA_USEC : GRACE_USEC;

        FOREACH_ARRAY(left, w->tables->left_out, w->tables->n_left_out)
                if (left->is_postponed)
                        patience_usec = GRACE_USEC;
        if (!w->schema.source || now_usec() - wait->since_usec >= patience_usec)
                return WAIT_OVER;

        progress_show(wait->name, 0, 0, "waiting for the extractor to follow a schema change");
        return WAIT_PAUSE;
}

int catch_up_await_schema(CatchUp *p) {
        _cleanup_(error_done) Error ignored = {};
        Waiter *w = &p->waiter;
        SourceLog log = {};
        int r;

        if (!p->config->follow_schema || !w->status)
                return 0;

        r = source_open(p->server, &w->schema.source, &ignored);
        if (r >= 0)
                r = w->schema.source->ops->head(w->schema.source, /* settled= */ true, 0, &log, &ignored);
        w->goal = log.head;
        w->schema.due_usec = 0;
        if (r >= 0)
                r = waiter_run(w, schema_policy, &(SchemaWait){p->name, now_usec()}, USEC_INFINITY, &ignored);
        schema_lag_done(&w->schema);
        return r == -ECANCELED ? r : 0;
}

int catch_up_begin_request(CatchUp *p, Error *error) {
        if (!p->waiter.status)
                return error_set(error, -ENOENT, MSG_COMMAND_FAILED, "Cannot %s %s: the server has never sent a table.",
                                 p->request, p->name);
        if (stop_marker_is_set(p->server, p->destination->name)) {
                error_fill(error, 0, MSG_VERIFY_NOT_NOW, "Cannot %s %s: it was stopped with hdectl stop.", p->request,
                           p->name);
                error_hint(error, "Run: hdectl start %s", p->name);
                p->obstacle = OBSTACLE_NO_SENDER;
                return -EBUSY;
        }

        return waiter_poll_before_request(&p->waiter, error);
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

        r = drivers_open_sink(
                (SinkSpec){p->config, p->server, p->destination, p->waiter.tables->database, .read_only = true}, &sink,
                error);
        if (r >= 0 && only_tables && !sink_has(sink, SINK_TABLES))
                return -EOPNOTSUPP;
        if (r >= 0)
                r = sink->ops->progress(sink, PROGRESS_READ, &progress, error);
        if (r < 0)
                return r;

        if (!p->waiter.status || !sd_id128_equal(progress.init_id, server_status_init_id(p->waiter.status)))
                progress_done(&progress);
        *ret_stored = progress.position;
        if (checkpoints_load(ret, &progress.tables) < 0)
                return error_set(error, -EBADMSG, MSG_NEEDS_RESYNC, "What %s stores of its tables is damaged.",
                                 p->name);
        return 0;
}
