#include "admin/wait.h"
#include "base/strv.h"
#include "base/wait.h"
#include "capture/schema_monitor.h"
#include "commands/target_args.h"
#include "commands/ui/progress.h"
#include "log/log.h"
#include "log/message.h"
#include "status/liveness.h"
#include "status/report.h"

/* The exit status of a node master that has failed with LINE, if systemd does not start it again; else 0. */
static int lasting_exit_status(const char *line) {
        _cleanup_(error_done) Error failure = {};
        int status;

        error_from_line(line, &failure);
        status = failure.code == MSG_NOT_ALLOWED ? EXIT_CONFIG : message_get(failure.code)->exit_status;
        return status == EXIT_DATA || status == EXIT_CONFIG ? status : 0;
}

static int explain_absence(const Config *config, const ServerConfig *server, const char *destination,
                           const char *subject, Error *cause) {
        _cleanup_free_ char *node_error = NULL;
        const char *node = server->node->name, *node_state = liveness_node_state(config, server->node, &node_error);

        if (node_error) {
                int status = lasting_exit_status(node_error);

                error_fill(cause, 0, status != 0 ? MSG_COMMAND_FAILED : MSG_WAIT_STALLED,
                           "%s is not running, and node %s has failed: %s", subject, node, node_error);
                return status;
        }

        if (streq(node_state, "connecting"))
                error_fill(cause, 0, MSG_WAIT_STALLED, "%s is not running: node %s is still starting.", subject, node);
        else if (streq(node_state, "running")) {
                error_fill(cause, 0, MSG_WAIT_STALLED, "%s is not running.", subject);
                error_hint(cause, "Run: hdectl start %s%s%s", server->name, destination ? ":" : "", destination ?: "");
        } else {
                error_fill(cause, 0, MSG_WAIT_STALLED, "%s is not running, and node %s is stopped.", subject, node);
                error_hint(cause, "Run hdectl start %s, or without systemd start the workers with hded.", node);
        }
        return 0;
}

/* An extractor that is running may still be unable to take up a new table. */
static void explain_deferred_table(const Config *config, const ServerConfig *server, Error *cause) {
        _cleanup_(prep_freep) Prep *prep = NULL;
        const PrepServer *tables = prep_load(config, &prep, NULL) >= 0 ? prep_server(prep, server->name) : NULL;

        for (size_t i = 0; tables && i < tables->n_left_out; i++)
                if (startswith(tables->left_out[i].reason, WATCH_DEFERRED)) {
                        error_fill(cause, 0, MSG_WAIT_STALLED, "Table %s of %s is not replicated yet: %s",
                                   tables->left_out[i].label, server->name, tables->left_out[i].reason);
                        return;
                }
}

static int check_stall(const Config *config, const ServerConfig *server, const char *destination, Error *cause) {
        _cleanup_(status_reader_freep) StatusReader *reader = status_reader_new(config);
        _cleanup_(server_report_done) ServerReport report = {};
        _cleanup_free_ char *subject = destination ? xasprintf("The sender %s:%s", server->name, destination)
                                                   : xasprintf("The extractor of %s", server->name);
        const WorkerReport *worker = &report.worker;

        status_read(reader, server, &report);
        FOREACH_ARRAY(d, report.destinations, report.n_destinations)
                if (streq_ptr(d->name, destination))
                        worker = &d->worker;

        if (worker_state_is_healthy(worker->state)) {
                if (!destination)
                        explain_deferred_table(config, server, cause);
                return 0;
        }

        /* Under sendmst, a destination has no process between its turns. */
        bool served =
                worker->alive || (destination && liveness_send_master_lives(server) && worker->state != WORKER_STOPPED);
        if (!served && (!worker->last_error || liveness_node_is(config, server->node, "failed") ||
                        worker->state == WORKER_STOPPED))
                return explain_absence(config, server, destination, subject, cause);

        if (worker->last_error)
                error_fill(cause, 0, MSG_WAIT_STALLED, "%s is held up: %s", subject, worker->last_error);
        else if (!destination && report.queue_full) {
                error_fill(cause, 0, MSG_WAIT_STALLED, "%s is held up: its queue is full.", subject);
                error_hint(cause, "hdectl status shows which destinations hold it.");
        }
        return 0;
}

static int run(Command *c) {
        _cleanup_(error_done) Error error = {};
        uint64_t until_usec = USEC_INFINITY;
        int r, exit_status = 0;
        Target target;

        r = choose_here(c, c->arguments[0], &target, &error);
        if (r >= 0)
                r = choose_duration(c, "timeout", &until_usec, &error);
        if (until_usec != USEC_INFINITY)
                until_usec += now_usec();

        FOREACH_ARRAY(server, c->config->servers, c->config->n_servers)
                if (r >= 0 && target_covers_server(&target, server)) {
                        CopyProgress *follower = copy_progress_new(c->config, server, &target);

                        r = wait_for_server(c->config, server, &target, until_usec, check_stall, &exit_status, &error);
                        copy_progress_free(follower);
                }
        if (r >= 0)
                return EXIT_SUCCESS;

        r = command_fail(r, &error);
        return exit_status != 0 ? exit_status : r;
}

const Verb verb_wait = {
        .name = "wait",
        .arguments = "[TARGET]",
        .max_arguments = 1,
        .summary = "Return once all that is committed so far has been delivered",
        .example = "hdectl wait --timeout 60 shop:replica",
        .options = {{"timeout", "S", "Fail after this many seconds"}},
        .run = run,
};
