#include "wait/explain.h"

#include "base/strv.h"
#include "log/message.h"
#include "state/liveness.h"
#include "state/stop_marker.h"

/* The extractor comes first, because the senders depend on it. Only a sender's failure is more urgent. */
static bool awaits_extractor(const Lag *lag) {
        return lag->needs_extractor && (lag->extractor == HEALTH_FAILED || lag->sender != HEALTH_FAILED);
}

static WorkerHealth health_of_worker(const Lag *lag) {
        return awaits_extractor(lag) ? lag->extractor : lag->sender;
}

static char *read_last_error(const Waiter *w) {
        if (awaits_extractor(&w->lag))
                return server_status_read_error(w->status, STATUS_EXTRACTOR);
        return w->lag.entry.index > 0 ? server_status_read_error(w->status, w->lag.entry.index) : NULL;
}

char *lag_describe_worker(const Waiter *w) {
        return awaits_extractor(&w->lag) ? xasprintf("extractor of %s", w->server->name)
                                         : xasprintf("sender %s:%s", w->server->name, w->lag.entry.name);
}

bool lag_worker_has_failed(const Waiter *w) {
        return health_of_worker(&w->lag) == HEALTH_FAILED;
}

int lag_explain_failure(const Waiter *w, Error *error) {
        _cleanup_free_ char *worker = lag_describe_worker(w), *last_error = read_last_error(w);

        error_fill(error, -EIO, MSG_COMMAND_FAILED, "The %s has stopped: %s", worker,
                   last_error                     ? last_error
                   : w->lag.cause == LAG_DETACHED ? "it needs hdectl resync."
                                                  : "see hdectl status.");
        if (awaits_extractor(&w->lag))
                return (int) w->ring.exit_status;
        return w->lag.cause == LAG_DETACHED ? EXIT_DATA : (int) w->lag.entry.record.exit_status;
}

/* The exit status of a node master that has failed with LINE, if systemd does not start it again; else 0. */
static int lasting_exit_status(const char *line) {
        MessageCode code = error_line_code(line);
        int status = code == MSG_NOT_ALLOWED ? EXIT_CONFIG : message_get(code)->exit_status;

        return status == EXIT_DATA || status == EXIT_CONFIG ? status : 0;
}

static int explain_absence(const Waiter *w, const char *worker, const char *last_error, Error *warning) {
        _cleanup_free_ char *node_error = NULL;
        const ServerConfig *server = w->server;
        const char *node = server->node->name, *node_state = liveness_node_state(w->config, server->node, &node_error);
        const char *destination = awaits_extractor(&w->lag) ? NULL : w->lag.entry.name;
        uint64_t state = destination ? w->lag.entry.record.state : w->ring.state;

        if (node_error) {
                int status = lasting_exit_status(node_error);

                error_fill(warning, 0, status != 0 ? MSG_COMMAND_FAILED : MSG_WAIT_STALLED,
                           "The %s is not running, and node %s has failed: %s", worker, node, node_error);
                return status;
        }

        if (destination && liveness_pool_is_empty(server) && !stop_marker_is_set(server, destination))
                error_fill(warning, 0, MSG_WAIT_STALLED, "The %s is held up: %s %s.", worker,
                           message_get(MSG_POOL_EMPTY)->code, message_get(MSG_POOL_EMPTY)->subject);
        else if (last_error && (state == WORKER_FAILED || state == WORKER_NEEDS_RESYNC))
                error_fill(warning, 0, MSG_WAIT_STALLED, "The %s is held up: %s", worker, last_error);
        else if (streq(node_state, "connecting"))
                error_fill(warning, 0, MSG_WAIT_STALLED, "The %s is not running: node %s is still starting.", worker,
                           node);
        else if (streq(node_state, "running")) {
                error_fill(warning, 0, MSG_WAIT_STALLED, "The %s is not running.", worker);
                error_hint(warning, "Run: hdectl start %s%s%s", server->name, destination ? ":" : "",
                           destination ?: "");
        } else {
                error_fill(warning, 0, MSG_WAIT_STALLED, "The %s is not running, and node %s is stopped.", worker,
                           node);
                error_hint(warning, "Run hdectl start %s, or without systemd start the workers with hded.", node);
        }
        return 0;
}

int lag_explain_stall(const Waiter *w, Error *warning) {
        _cleanup_free_ char *worker = lag_describe_worker(w), *last_error = read_last_error(w);
        WorkerHealth health = health_of_worker(&w->lag);
        bool extractor = awaits_extractor(&w->lag);

        if (health == HEALTH_ABSENT)
                return explain_absence(w, worker, last_error, warning);

        if (health == HEALTH_WORKING) {
                if (extractor)
                        schema_lag_explain(w->tables, warning);
        } else if (last_error)
                error_fill(warning, 0, MSG_WAIT_STALLED, "The %s is held up: %s", worker, last_error);
        else if (extractor && (w->ring.full || w->ring.state == WORKER_QUEUE_FULL)) {
                error_fill(warning, 0, MSG_WAIT_STALLED, "The %s is held up: its queue is full.", worker);
                error_hint(warning, "hdectl status shows which destinations hold it.");
        }
        return 0;
}
