/* How the node master takes up a configuration, and a changed one without interrupting the workers that stay. */

#include "base/strv.h"
#include "bus/workers.h"
#include "flow/drivers.h"
#include "flow/start_check.h"
#include "log/log.h"
#include "queue/layout.h"
#include "queue/linkage.h"
#include "roles/node.h"
#include "roles/roles.h"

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

/* By the server's files, which a command may have changed since the node has read the configuration. */
static int check_files(const ServerConfig *server, Error *error) {
        _cleanup_(server_status_freep) ServerStatus *status = NULL;
        _cleanup_(linkage_freep) LinkageFile *linkage = NULL;

        if (server_status_open(server, false, &status, NULL) < 0)
                return 0;
        if (linkage_open(server, server_status_init_id(status), false, &linkage, NULL) < 0 ||
            streq(linkage_slot(linkage), server->slot))
                return layout_check(&(Ring){server, server_status_init_id(status)}, error);

        error_fill(error, -ESTALE, MSG_RELOAD_REFUSED, "Server %s reads slot %s, but the configuration now says %s.",
                   server->name, linkage_slot(linkage), server->slot);
        error_hint(error, "Set that back, or take it up with: hdectl reattach %s", server->name);
        return -ESTALE;
}

static int check_change(const Node *n, const Config *config, Error *error) {
        const Config *old = *n->config;
        const char *change = !config_node(config, n->self->name)               ? "it is gone from the file"
                             : !streq(config->state_folder, old->state_folder) ? "statedir has changed"
                             : !streq(config->hdeid, old->hdeid)               ? "hdeid has changed"
                                                                               : NULL;
        int r;

        FOREACH_ARRAY(server, n->servers, n->n_servers) {
                const ServerConfig *now = config_server(config, server->config->name);

                r = !change && now && !role_same_files(server->config, now) ? check_files(now, error) : 0;
                if (r < 0)
                        return r;
        }
        if (!change)
                return 0;
        r = error_set(error, -EINVAL, MSG_RELOAD_REFUSED, "Node %s cannot take up %s while it runs: %s.", n->self->name,
                      config->path, change);
        error_hint(error, "Undo that, or first run systemctl stop hde-extract@%s.", n->self->name);
        return r;
}

static bool has_new_folders(const Config *old, const Config *config) {
        _cleanup_(strv_freep) char **before = drivers_outside_folders(old), **now = drivers_outside_folders(config);

        STRV_FOREACH(folder, now)
                if (!strv_contains(before, *folder))
                        return true;
        return false;
}

/* Whether the pool has to log in somewhere that it could not have been given a password for. */
static bool has_new_logins(const Config *old, const Config *config, const ServerConfig *server) {
        FOREACH_ARRAY(is, config->destinations, config->n_destinations) {
                const DestinationConfig *was = config_destination(old, is->name);
                _cleanup_free_ char *path = drivers_destination_path(config, server, is);

                if (!path && (!was || !streq_ptr(was->endpoint.password_file, is->endpoint.password_file)))
                        return true;
        }
        return false;
}

/* A unit has the folders and credentials that its drop-ins named when it was started. One that needs others is started
 * anew. */
static void add_sender_changes(Batch *batch, const Config *old, const ServerConfig *before, const Config *config,
                               const ServerConfig *now) {
        bool new_folders = has_new_folders(old, config);
        bool new_password = !streq_ptr(before->endpoint.password_file, now->endpoint.password_file);

        if (new_password)
                batch_add(batch, JOB_TRY_RESTART, EXTRACTOR_UNIT, now->name);
        if (config->send_master) {
                if (new_folders || new_password || has_new_logins(old, config, now))
                        batch_add(batch, JOB_TRY_RESTART, SENDER_UNIT, now->name, "*");
                return;
        }

        FOREACH_ARRAY(was, old->destinations, old->n_destinations) {
                const DestinationConfig *is = config_destination(config, was->name);

                if (!config_sends(old, before, was))
                        continue;
                if (!is || !config_sends(config, now, is))
                        batch_add(batch, JOB_STOP, SENDER_UNIT, now->name, was->name);
                else if ((new_folders && !streq(is->endpoint.url, was->endpoint.url)) || new_password ||
                         !streq_ptr(is->endpoint.password_file, was->endpoint.password_file))
                        batch_add(batch, JOB_TRY_RESTART, SENDER_UNIT, now->name, was->name);
        }
}

static void add_stops(Node *n, Batch *batch, const Config *config) {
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
                        add_sender_changes(batch, old, server->config, config, now);
        }
}

static void add_reloads(Node *n, Batch *batch, NodeServer *server) {
        _cleanup_(prep_freep) Prep *prep = NULL;
        _cleanup_(error_done) Error error = {};
        const char *name = server->config->name;

        if (workers_register(*n->config, server->config, &error) < 0 ||
            (!server->extractor.launched && start_check_prep(*n->config, server->config, &prep, &error) < 0))
                error_move(error_list_add(batch_problems(batch)), &error);

        batch_add(batch, JOB_RELOAD, EXTRACTOR_UNIT, name);
        batch_add(batch, JOB_RELOAD, SENDER_UNIT, name, "*");
        if ((*n->config)->send_master)
                batch_add(batch, JOB_RELOAD, SEND_MASTER_UNIT, name);
}

void node_reload(Node *n, Batch *batch) {
        _cleanup_(error_list_done) ErrorList problems = {};
        _cleanup_(config_freep) Config *config = NULL;
        _cleanup_(error_done) Error error = {};

        if (drivers_load_config((*n->config)->path, &config, &problems) < 0) {
                FOREACH_ARRAY(problem, problems.errors, problems.n_errors)
                        error_move(error_list_add(batch_problems(batch)), problem);
                return;
        }
        if (check_change(n, config, &error) < 0) {
                error_move(error_list_add(batch_problems(batch)), &error);
                return;
        }

        add_stops(n, batch, config);
        node_use_config(n, TAKE_PTR(config));

        batch_barrier(batch);
        FOREACH_ARRAY(server, n->servers, n->n_servers)
                add_reloads(n, batch, server);
        batch_barrier(batch);
        node_launch(n, batch, true);

        (void) sd_bus_emit_properties_changed(n->service.bus, NODE_PATH, NODE_INTERFACE, "Servers", NULL);
        log_message(MSG_RELOADED, "Node %s has taken up %s.", n->self->name, (*n->config)->path);
}
