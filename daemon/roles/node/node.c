#include "roles/node/node.h"

#include <systemd/sd-daemon.h>

#include "base/file.h"
#include "base/wait.h"
#include "bus/workers.h"
#include "log/log.h"
#include "log/trace.h"
#include "roles/roles.h"
#include "schema/startup_check.h"
#include "state/liveness.h"
#include "state/stop_marker.h"

/* What each server's check adds to the time that systemd allows for the start. */
#define CHECK_USEC (300 * USEC_PER_SEC)

const ServerReport *node_report(Node *n, NodeServer *server) {
        uint64_t turn = 0;

        (void) sd_event_get_iteration(n->service.event, &turn);
        if (server->report_turn != turn + 1) {
                server_report_done(&server->report);
                status_read(n->reader, server->config, &server->report);
                server->report_turn = turn + 1;
        }
        return &server->report;
}

static void on_run(ErrorList *problems, void *userdata) {
        _cleanup_message_ sd_bus_message *call = userdata;

        log_error_list(problems);
        if (call)
                (void) bus_reply(call, problems);
}

void node_run(Node *n, JobBatch *batch, sd_bus_message *call) {
        job_queue_add(n->service.jobs, batch, on_run, sd_bus_message_ref(call));
}

static void announce_state(Node *n) {
        (void) sd_bus_emit_properties_changed(n->service.bus, NODE_PATH, NODE_INTERFACE, "State", NULL);
}

static void on_stopped(ErrorList *problems, void *userdata) {
        Node *n = userdata;

        n->exit_status = log_error_list(problems);
        node_poll(n);
        (void) sd_event_exit(n->service.event, 0);
}

/* Stops the workers, which happens only when the node master is asked to stop. Dependencies between the units are not
 * used for this, because they would also stop the workers when the node master crashes. */
static void node_stop(Node *n) {
        JobBatch *batch;

        if (n->stopping)
                return;
        n->stopping = true;
        (void) sd_notify(false, "STOPPING=1");
        notify_status("Stopping the workers");
        announce_state(n);

        batch = job_batch_new();
        workers_add_stop_node(batch, *n->config, n->self);
        job_queue_add(n->service.jobs, batch, on_stopped, n);
}

static int on_stop(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
        node_stop(userdata);
        return 0;
}

static int on_reload(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
        Node *n = userdata;
        JobBatch *batch;

        if (n->stopping)
                return 0;
        batch = job_batch_new();
        node_reload(n, batch);
        node_run(n, batch, NULL);
        return 0;
}

static void on_launched(ErrorList *problems, void *userdata) {
        Node *n = userdata;

        log_error_list(problems);
        if (n->stopping)
                return;

        /* The node master keeps running if a worker fails, but exits if it is not allowed to start units at all. */
        FOREACH_ARRAY(problem, problems->errors, problems->n_errors)
                if (problem->code == MSG_NOT_ALLOWED) {
                        liveness_node_failed(n->lock_fd, problem);
                        n->exit_status = EXIT_CONFIG;
                        (void) sd_event_exit(n->service.event, 0);
                        return;
                }

        n->ready = true;
        liveness_node_ready(n->lock_fd);
        announce_state(n);
        node_poll(n);
        log_message(MSG_STARTED, "Node %s has started.", n->self->name);
        notify_ready();
}

static bool has_live_worker(Node *n, NodeServer *server) {
        const ServerReport *report = node_report(n, server);

        FOREACH_ARRAY(destination, report->destinations, report->n_destinations)
                if (destination->worker.alive)
                        return true;
        return report->worker.alive || liveness_send_master_lives(server->config);
}

static int check_server(Node *n, NodeServer *server, Error *error) {
        int r;

        notify_status("Checking server %s", server->config->name);
        (void) sd_notifyf(false, "EXTEND_TIMEOUT_USEC=%" PRIu64, CHECK_USEC);
        log_set_context(n->self->name, server->config->name, NULL);
        r = startup_check(*n->config, server->config, error);
        if (r >= 0)
                log_set_context(n->self->name, NULL, NULL);
        return r;
}

static int check_servers(Node *n, Error *error) {
        bool adopts = false;
        int r;

        FOREACH_ARRAY(server, n->servers, n->n_servers) {
                r = workers_register(*n->config, server->config, error);
                if (r < 0)
                        return r;
                adopts = adopts || has_live_worker(n, server);
        }

        /* If workers are running, the node is already up. Skip the check, which each extractor also runs itself. */
        if (adopts) {
                log_message(MSG_ADOPTED, "Node %s has adopted the workers that were already running.", n->self->name);
                return 0;
        }

        FOREACH_ARRAY(server, n->servers, n->n_servers) {
                r = check_server(n, server, error);
                if (r < 0)
                        return r;
                /* The check may have taken a long time, so discard the cached report. */
                server->report_turn = 0;
        }
        return 0;
}

/* Returns 1 if the node must stay stopped. The operator's stop marker is honoured at boot; any later start removes
 * it. */
static int check_stop_marker(Node *n, Error *error) {
        if (!stop_marker_node_is_set(*n->config, n->self))
                return 0;
        if (!systemd_is_booting(n->service.bus))
                return stop_marker_set_node(*n->config, n->self, false, error);

        log_message(MSG_STAYS_STOPPED, "Node %s stays stopped. Start it with hdectl start %s.", n->self->name,
                    n->self->name);
        /* Report readiness first, or systemd would treat the exit as a failure and restart the unit. */
        notify_ready();
        return 1;
}

static int node_serve(Node *n, Error *error) {
        JobBatch *batch;
        int r;

        r = service_open(&n->service, *n->config, error);
        if (r < 0)
                return r;

        n->lock_fd = liveness_node_claim(*n->config, n->self, error);
        if (n->lock_fd < 0)
                return n->lock_fd;

        r = check_stop_marker(n, error);
        if (r != 0)
                return r;

        node_list_servers(n);
        trace_event("start", "hde %s", HDE_VERSION);
        r = check_servers(n, error);
        if (r < 0 && r != -ECANCELED)
                return r;

        r = service_take_signals(&n->service, on_stop, on_reload, n, error);
        if (r >= 0)
                r = node_publish(n, error);
        if (r >= 0)
                r = node_watch(n, error);
        if (r >= 0)
                r = bus_take_node_names(n->service.bus, n->self->name, error);
        if (r < 0)
                return r;

        if (wait_check() < 0)
                node_stop(n);
        else {
                batch = job_batch_new();
                node_launch(n, batch, false);
                job_queue_add(n->service.jobs, batch, on_launched, n);
        }
        return service_run(&n->service, error);
}

static void node_done(Node *n) {
        n->stopping = true;
        sd_event_source_disable_unref(n->tick);
        n->service.jobs = job_queue_free(n->service.jobs);
        node_forget_config(n);
        service_done(&n->service);
        closep(&n->lock_fd);
}

int role_node(Config **config, const RoleOptions *options) {
        _cleanup_(node_done) Node n = {.config = config, .lock_fd = -EBADF};
        _cleanup_(error_done) Error error = {};
        Target target;
        int r;

        n.self = config_node(*config, options->argument);
        if (!n.self) {
                error_fill(&error, 0, MSG_CONFIG, "%s has no node %s.", (*config)->path, options->argument);
                if (target_parse(*config, options->argument, &target, NULL) >= 0 && target.server)
                        error_hint(&error, "Server %s is on node %s.", target.server->name, target.server->node->name);
                else
                        error_hint(&error, "Its first node is called %s.", (*config)->nodes[0].name);
                return log_error(&error);
        }

        node_use_config(&n, *config);
        r = node_serve(&n, &error);
        if (r < 0) {
                if (n.lock_fd >= 0)
                        liveness_node_failed(n.lock_fd, &error);
                return log_error(&error);
        }

        if (n.stopping && n.exit_status == 0) {
                log_message(MSG_STOPPED, "Node %s has stopped, and its workers with it.", n.self->name);
                trace_event("stop", "node %s", n.self->name);
        }
        return n.exit_status;
}
