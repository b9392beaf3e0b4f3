/* How the node master loads its configuration, and reloads it without interrupting unaffected workers. */

#include "base/strv.h"
#include "bus/workers.h"
#include "log/log.h"
#include "roles/node/node.h"
#include "roles/roles.h"
#include "schema/reload_tables.h"
#include "schema/startup_check.h"
#include "server/config_reload.h"
#include "server/drivers.h"

void node_forget_config(Node *n) {
        FOREACH_ARRAY(server, n->servers, n->n_servers)
                node_server_done(n, server);
        n->servers = mfree(n->servers);
        n->n_servers = 0;
        n->reader = status_reader_free(n->reader);
}

void node_use_config(Node *n, Config *config) {
        const NodeConfig *self = config_node(config, n->self->name);
        _cleanup_free_ char *process = xasprintf("node %s", self->name);
        NodeServer *servers = NULL;
        size_t n_servers = 0;

        FOREACH_ARRAY(s, config->servers, config->n_servers) {
                NodeServer *server;

                if (s->node != self)
                        continue;

                server = ARRAY_ADD(servers, n_servers);
                FOREACH_ARRAY(old, n->servers, n->n_servers)
                        if (old->config && streq(old->config->name, s->name))
                                *server = TAKE_STRUCT(*old);
                server->config = s;
                server->report_turn = 0;
        }

        node_forget_config(n);
        if (config != *n->config)
                config_free(*n->config);
        *n->config = config;
        n->self = self;
        n->servers = servers;
        n->n_servers = n_servers;
        n->reader = status_reader_new(config);
        role_open_log(config, self, process, NULL, NULL);
}

static void add_stops(Node *n, JobBatch *batch, const Config *config) {
        const Config *old = *n->config;

        FOREACH_ARRAY(server, n->servers, n->n_servers) {
                const char *name = server->config->name;
                const ServerConfig *now = config_server(config, name);

                if (!now || !streq(now->node->name, n->self->name))
                        workers_add_stop_server(batch, name);
                else if (config->send_master != old->send_master) {
                        workers_add_stop_senders(batch, name);
                        server->send_master_launched = false;
                        FOREACH_ARRAY(destination, server->destinations, server->n_destinations)
                                destination->launched = false;
                } else
                        workers_add_changes(batch, old, server->config, config, now);
        }
}

static void add_reloads(Node *n, JobBatch *batch, NodeServer *server) {
        _cleanup_(prep_freep) Prep *prep = NULL;
        _cleanup_(error_done) Error error = {};
        const char *name = server->config->name;

        if (workers_register(*n->config, server->config, &error) < 0 ||
            (!server->extractor.launched && startup_check_prep(*n->config, server->config, &prep, &error) < 0))
                error_move(error_list_add(job_batch_problems(batch)), &error);

        job_batch_add(batch, JOB_RELOAD, EXTRACTOR_UNIT, name);
        job_batch_add(batch, JOB_RELOAD, SENDER_UNIT, name, "*");
        if ((*n->config)->send_master)
                job_batch_add(batch, JOB_RELOAD, SEND_MASTER_UNIT, name);
}

void node_reload(Node *n, JobBatch *batch) {
        _cleanup_(error_list_done) ErrorList problems = {};
        _cleanup_(config_freep) Config *config = NULL;
        _cleanup_(error_done) Error error = {};

        if (drivers_load_config((*n->config)->path, &config, &problems) < 0) {
                FOREACH_ARRAY(problem, problems.errors, problems.n_errors)
                        error_move(error_list_add(job_batch_problems(batch)), problem);
                return;
        }
        if (config_reload_check_node(*n->config, n->self, config, &error) < 0) {
                error_move(error_list_add(job_batch_problems(batch)), &error);
                return;
        }
        if (reload_tables(config, config_node(config, n->self->name), job_batch_problems(batch)) < 0)
                return;

        add_stops(n, batch, config);
        node_use_config(n, TAKE_PTR(config));

        job_batch_barrier(batch);
        FOREACH_ARRAY(server, n->servers, n->n_servers)
                add_reloads(n, batch, server);
        job_batch_barrier(batch);
        node_launch(n, batch, true);

        (void) sd_bus_emit_properties_changed(n->service.bus, NODE_PATH, NODE_INTERFACE, "Servers", NULL);
        log_message(MSG_RELOADED, "Node %s has reloaded %s.", n->self->name, (*n->config)->path);
}
