#include "commands/pause.h"

#include <stdio.h>
#include <systemd/sd-daemon.h>

#include "base/wait.h"
#include "bus/workers.h"
#include "log/log.h"
#include "server/provision.h"
#include "state/failure_marker.h"
#include "state/liveness.h"
#include "state/stop_marker.h"

typedef struct Outcome {
        bool known;
        int exit_status;
} Outcome;

static void on_done(ErrorList *problems, void *userdata) {
        *(Outcome *) userdata = (Outcome){true, log_error_list(problems)};
}

/* Takes ownership of BATCH. */
static int run_batch(Command *c, JobBatch *batch) {
        _cleanup_(error_done) Error error = {};
        _cleanup_bus_ sd_bus *bus = NULL;
        JobQueue *jobs = NULL;
        Outcome outcome = {};
        int r;

        r = command_become_root(&error);
        if (r >= 0)
                r = bus_connect(c->config, &bus, &error);
        if (r >= 0)
                r = job_queue_new(bus, &jobs, &error);
        if (r < 0) {
                job_batch_free(batch);
                return log_error(&error);
        }

        /* Signals do not end this wait, because systemd would continue the jobs anyway. */
        job_queue_add(jobs, batch, on_done, &outcome);
        while (!outcome.known && (r >= 0 || r == -EINTR))
                if ((r = sd_bus_process(bus, NULL)) == 0)
                        r = sd_bus_wait(bus, UINT64_MAX);
        job_queue_free(jobs);

        return command_become_owner(c, &error) < 0 ? log_error(&error) : outcome.exit_status;
}

static bool has_units(const Config *config) {
        return sd_booted() > 0 && bus_serves(config);
}

/* A failed node counts as up, because it was meant to be running. */
static bool node_is_up(const Config *config, const NodeConfig *node) {
        return has_units(config) && !liveness_node_is(config, node, "stopped") &&
               !stop_marker_node_is_set(config, node);
}

static int stop_workers(Command *c, const ServerConfig *server) {
        JobBatch *batch = job_batch_new();

        workers_add_stop_server(batch, server->name);
        return run_batch(c, batch);
}

int resume_workers(Command *c, const ServerConfig *server) {
        _cleanup_(error_done) Error error = {};
        const Config *config = c->config;
        JobBatch *batch;

        if (config->send_master && failure_markers_clear(server, "", &error) < 0)
                return log_error(&error);
        if (!node_is_up(config, server->node))
                return EXIT_SUCCESS;

        batch = job_batch_new();
        job_batch_add(batch, JOB_START, NODE_UNIT, server->node->name);
        job_batch_barrier(batch);
        workers_add_start_server(batch, config, server, &(Target){});
        return run_batch(c, batch);
}

int pause_workers(Command *c, const ServerConfig *server, int (*work)(void *userdata, Error *error), void *userdata) {
        _cleanup_(error_done) Error error = {};
        int r, status = EXIT_SUCCESS, resumed;

        /* Stop the units if the node is up, even if no lock is held: a unit that keeps failing holds no lock between
         * its restarts. */
        if (node_is_up(c->config, server->node) || (has_units(c->config) && provision_check_idle(server, NULL) < 0))
                status = stop_workers(c, server);

        if (status == EXIT_SUCCESS) {
                r = provision_check_idle(server, &error);
                if (r < 0)
                        error_hint(&error,
                                   "The workers run in the foreground, where hdectl cannot stop them. Stop each hded "
                                   "of %s with SIGTERM, run this command again, and then start the workers.",
                                   server->name);
                else if ((r = wait_check()) >= 0)
                        r = work(userdata, &error);
                if (r < 0)
                        status = command_fail(r, &error);
        }

        (void) fflush(stdout);
        resumed = resume_workers(c, server);
        return status != EXIT_SUCCESS ? status : resumed;
}
