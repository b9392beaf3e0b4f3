/* Decides which workers the node master starts: when it starts itself, and when its periodic poll finds a new prep file
 * or a request. */

#include "base/file.h"
#include "base/strv.h"
#include "bus/workers.h"
#include "log/log.h"
#include "roles/node/node.h"
#include "state/request.h"
#include "state/stop_marker.h"

/* The pause after a poll is this many times the processor time that the poll took, within the two bounds below. Polling
 * thousands of destinations therefore uses about 1/500 of a core. Only the D-Bus signals are delayed, since properties
 * are read on demand. */
#define PAUSE_PER_WORK 500
#define PAUSE_MIN_USEC (250 * USEC_PER_MSEC)
#define PAUSE_MAX_USEC (10 * USEC_PER_SEC)

static bool should_launch(Node *n, const NodeServer *server, Watched *watched, const WorkerReport *worker, bool retry) {
        const char *name = server->config->name, *destination = watched_destination(watched);
        bool is_first = !watched->launched;

        watched->launched = true;
        if (!is_first && !(retry && worker->state == WORKER_FAILED && worker->exit_status == EXIT_CONFIG))
                return false;
        if (!stop_marker_is_set(server->config, destination))
                return true;

        if (is_first) {
                log_set_context(n->self->name, name, destination);
                log_message(MSG_STAYS_STOPPED, "%s%s%s stays stopped. Start it with hdectl start.", name,
                            destination ? ":" : "", watched->name);
                log_set_context(n->self->name, NULL, NULL);
        }
        return false;
}

static void launch_server(Node *n, NodeServer *server, JobBatch *batch, bool retry) {
        const ServerReport *report = &server->report;
        const char *name = server->config->name;
        bool pooled = (*n->config)->send_master;

        if (!report->needs_workers)
                server->extractor.launched = server->send_master_launched = false;
        else if (should_launch(n, server, &server->extractor, &report->worker, retry))
                job_batch_add(batch, JOB_START, EXTRACTOR_UNIT, name);

        if (report->needs_workers && pooled && (!server->send_master_launched || retry)) {
                server->send_master_launched = true;
                job_batch_add(batch, JOB_START, SEND_MASTER_UNIT, name);
        }

        for (size_t i = 0; i < report->n_destinations; i++) {
                const DestinationReport *destination = &report->destinations[i];

                if (!report->needs_workers || pooled || destination->orphaned)
                        server->destinations[i].launched = false;
                else if (should_launch(n, server, &server->destinations[i], &destination->worker, retry))
                        job_batch_add(batch, JOB_START, SENDER_UNIT, name, destination->name);
        }
}

static uint64_t prep_stamp(const Node *n) {
        _cleanup_free_ char *path = prep_path(*n->config);

        return file_stamp(path);
}

/* The list is written to the units' own state folder, so that it can be found without the configuration. */
void node_list_servers(const Node *n) {
        _cleanup_(buffer_done) Buffer list = {}, stored = {};
        const char *folder = getenv("STATE_DIRECTORY");
        _cleanup_(error_done) Error error = {};

        if (!folder)
                return;

        FOREACH_ARRAY(server, n->servers, n->n_servers)
                buffer_printf(&list, "%s\n", server->config->name);

        _cleanup_free_ char *path = xasprintf("%s/%s.servers", folder, n->self->name);
        if (file_read_all(path, list.size, &stored) >= 0 && streq(buffer_string(&stored), buffer_string(&list)))
                return;
        if (file_replace(path, list.data, list.size, 0644, &error) < 0)
                log_error(&error);
}

void node_launch(Node *n, JobBatch *batch, bool retry) {
        node_list_servers(n);
        n->prep_stamp = prep_stamp(n);
        FOREACH_ARRAY(server, n->servers, n->n_servers)
                server->report_turn = 0;

        node_poll(n);
        FOREACH_ARRAY(server, n->servers, n->n_servers)
                launch_server(n, server, batch, retry);
}

/* Returns a value that changes with each resync or skip request, either of which can resolve a sender's error. Returns
 * 0 if there is no such request. */
static uint64_t recovery_request_stamp(const ServerConfig *server, const char *destination) {
        static const RequestKind kinds[] = {REQUEST_RESYNC, REQUEST_SKIP};
        uint64_t sum = 0;

        FOREACH_ARRAY(kind, kinds, ELEMENTSOF(kinds)) {
                _cleanup_(strv_freep) char **arguments = NULL;
                uint64_t stamp = 0;

                if (request_get(server, destination, *kind, &arguments, &stamp, NULL) > 0)
                        sum += stamp;
        }
        return sum;
}

/* Restarts senders that have stopped on an error and now have a request that may resolve it. systemd does not restart
 * them by itself. */
static void restart_senders_with_requests(Node *n, NodeServer *server, JobBatch *batch) {
        for (size_t i = 0; i < server->n_destinations; i++) {
                const DestinationReport *destination = &server->report.destinations[i];
                const WorkerReport *worker = &destination->worker;

                if (destination->orphaned || worker->alive ||
                    (worker->state != WORKER_FAILED && worker->state != WORKER_NEEDS_RESYNC))
                        continue;

                uint64_t stamp = recovery_request_stamp(server->config, destination->name);
                if (stamp == 0 || stamp == server->destinations[i].request_stamp ||
                    stop_marker_is_set(server->config, destination->name))
                        continue;

                server->destinations[i].request_stamp = stamp;
                /* Use a restart, because a start would do nothing if the process has released its lock but not yet
                 * exited. */
                job_batch_add(batch, JOB_RESTART, SENDER_UNIT, server->config->name, destination->name);
        }
}

static void apply_new_prep(Node *n, JobBatch *batch) {
        FOREACH_ARRAY(server, n->servers, n->n_servers) {
                _cleanup_(error_done) Error error = {};

                if (workers_register(*n->config, server->config, &error) < 0)
                        error_move(error_list_add(job_batch_problems(batch)), &error);
        }
        node_launch(n, batch, true);
}

static void poll_and_launch(Node *n) {
        JobBatch *batch = job_batch_new();

        if (prep_stamp(n) != n->prep_stamp)
                apply_new_prep(n, batch);
        else
                node_poll(n);

        FOREACH_ARRAY(server, n->servers, n->n_servers)
                if (!(*n->config)->send_master)
                        restart_senders_with_requests(n, server, batch);
        node_run(n, batch, NULL);
}

static int on_tick(sd_event_source *source, uint64_t usec, void *userdata) {
        uint64_t before_usec = clock_usec(CLOCK_THREAD_CPUTIME_ID), pause_usec;
        Node *n = userdata;

        if (n->ready && !n->stopping)
                poll_and_launch(n);

        pause_usec = (clock_usec(CLOCK_THREAD_CPUTIME_ID) - before_usec) * PAUSE_PER_WORK;
        pause_usec = MAX(pause_usec, PAUSE_MIN_USEC);
        return sd_event_source_set_time(source, now_usec() + MIN(pause_usec, PAUSE_MAX_USEC));
}

int node_watch(Node *n, Error *error) {
        int r;

        r = sd_event_add_time(n->service.event, &n->tick, CLOCK_MONOTONIC, 0, 50 * USEC_PER_MSEC, on_tick, n);
        if (r >= 0)
                r = sd_event_source_set_enabled(n->tick, SD_EVENT_ON);
        return r < 0 ? bus_failure(error, r, "set a timer") : 0;
}
