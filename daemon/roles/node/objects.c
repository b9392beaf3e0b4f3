/* The node master's objects on the bus. Servers and senders are not registered one by one: a path is looked up in the
 * status when it is asked for. dbus/ has the same interfaces as XML, and the policy that says who may call what. */

#include "admin/resync.h"
#include "apply/rejected_rows.h"
#include "base/strv.h"
#include "bus/workers.h"
#include "roles/node/node.h"

#define GETTER(name)                                                                                \
        static int name(sd_bus *bus, const char *path, const char *interface, const char *property, \
                        sd_bus_message *reply, void *userdata, sd_bus_error *ret_error)

#define OBJECT_GETTER(name, type, value)                          \
        GETTER(name) {                                            \
                const NodeObject *o = userdata;                   \
                return sd_bus_message_append(reply, type, value); \
        }

OBJECT_GETTER(get_server_state, "s", worker_state_name(o->worker->state))
OBJECT_GETTER(get_sender_state, "s", destination_state_name(o->destination))
OBJECT_GETTER(get_position, "s", server_report_position(o->server, o->worker).s)
OBJECT_GETTER(get_lag, "t", o->worker->lag_usec)
OBJECT_GETTER(get_changes, "t", o->worker->n_changes)
OBJECT_GETTER(get_last_error, "s", o->worker->last_error ?: "")
OBJECT_GETTER(get_queue_full, "b", (int) o->server->queue_full)
OBJECT_GETTER(get_current_file, "u", o->server->current_file)
OBJECT_GETTER(get_used_bytes, "t", o->server->used_bytes)
OBJECT_GETTER(get_size_bytes, "t", o->server->size_bytes)
OBJECT_GETTER(get_source_lag, "t", o->server->source_lag_bytes)
OBJECT_GETTER(get_source_retained, "t", o->server->source_retained_bytes)
OBJECT_GETTER(get_backlog, "t", o->destination->backlog_bytes)
OBJECT_GETTER(get_detached, "b", (int) o->destination->detached)
OBJECT_GETTER(get_copy_tables, "t", o->destination->copy.n_tables)
OBJECT_GETTER(get_copy_tables_done, "t", o->destination->copy.n_tables_done)
OBJECT_GETTER(get_copy_rows, "t", o->destination->copy.n_rows)
OBJECT_GETTER(get_copy_rows_done, "t", o->destination->copy.n_rows_done)
OBJECT_GETTER(get_copy_rate, "d", o->destination->copy.rows_per_second)
OBJECT_GETTER(get_copy_left, "t", o->destination->copy.left_usec)

GETTER(get_node_name) {
        const Node *n = userdata;

        return sd_bus_message_append(reply, "s", n->self->name);
}

GETTER(get_node_state) {
        const Node *n = userdata;

        return sd_bus_message_append(reply, "s", n->stopping ? "stopped" : n->ready ? "running" : "connecting");
}

GETTER(get_node_servers) {
        const Node *n = userdata;
        int r = sd_bus_message_open_container(reply, 'a', "s");

        FOREACH_ARRAY(server, n->servers, n->n_servers)
                if (r >= 0)
                        r = sd_bus_message_append(reply, "s", server->config->name);
        return r < 0 ? r : sd_bus_message_close_container(reply);
}

static int refuse_while_stopping(const Node *n, sd_bus_message *call) {
        _cleanup_(error_done) Error error = {};

        error_fill(&error, 0, MSG_COMMAND_FAILED, "Node %s is stopping.", n->self->name);
        return bus_reply_error(call, &error);
}

static int method_reload(sd_bus_message *call, void *userdata, sd_bus_error *ret_error) {
        Node *n = userdata;
        JobBatch *batch;

        if (n->stopping)
                return refuse_while_stopping(n, call);
        batch = job_batch_new();
        node_reload(n, batch);
        node_run(n, batch, call);
        return 1;
}

static int start_or_stop(const NodeObject *o, sd_bus_message *call, bool start) {
        Node *n = o->node;
        Target target = {.node = n->self, .server = o->server->config};
        JobBatch *batch;

        if (n->stopping)
                return refuse_while_stopping(n, call);
        if (o->destination)
                memcpy(target.destination, o->destination->name, sizeof target.destination);

        batch = job_batch_new();
        if (start)
                workers_start(batch, *n->config, n->self, &target, false);
        else
                workers_stop(batch, *n->config, n->self, &target);
        node_run(n, batch, call);
        return 1;
}

static int method_start(sd_bus_message *call, void *userdata, sd_bus_error *ret_error) {
        return start_or_stop(userdata, call, true);
}

static int method_stop(sd_bus_message *call, void *userdata, sd_bus_error *ret_error) {
        return start_or_stop(userdata, call, false);
}

static int refuse_orphan(const NodeObject *o, Error *error) {
        if (!o->destination->orphaned)
                return 0;
        return error_set(error, -ENOENT, MSG_COMMAND_FAILED, "Destination %s is gone from the configuration.",
                         o->destination->name);
}

static int method_resync(sd_bus_message *call, void *userdata, sd_bus_error *ret_error) {
        _cleanup_(strv_freep) char **tables = NULL;
        _cleanup_(error_done) Error error = {};
        const NodeObject *o = userdata;
        const Config *config = *o->node->config;
        const DestinationConfig *destination = config_destination(config, o->destination->name);
        _cleanup_(resync_plan_done) ResyncPlan plan = {};
        int r;

        r = sd_bus_message_read_strv(call, &tables);
        if (r < 0)
                return r;

        r = refuse_orphan(o, &error);
        if (r >= 0)
                r = resync_plan(config, o->server->config, destination, tables, &plan, &error);
        if (r >= 0)
                r = resync_request(o->server->config, destination, &plan, /* erase= */ false, &error);
        return r < 0 ? bus_reply_error(call, &error) : sd_bus_reply_method_return(call, NULL);
}

static int method_skip(sd_bus_message *call, void *userdata, sd_bus_error *ret_error) {
        _cleanup_(rejected_rows_done) RejectedRows refusal = {};
        _cleanup_(error_done) Error error = {};
        const NodeObject *o = userdata;
        int r;

        r = refuse_orphan(o, &error);
        if (r >= 0)
                r = rejected_rows_present(o->server->config, o->destination->name, false, &refusal, &error);
        if (r >= 0)
                r = rejected_rows_request_skip(o->server->config, o->destination->name, &refusal, false, &error);
        return r < 0 ? bus_reply_error(call, &error) : sd_bus_reply_method_return(call, NULL);
}

#define EMITS SD_BUS_VTABLE_PROPERTY_EMITS_CHANGE

static const sd_bus_vtable node_vtable[] = {
        SD_BUS_VTABLE_START(0),
        SD_BUS_PROPERTY("Name", "s", get_node_name, 0, SD_BUS_VTABLE_PROPERTY_CONST),
        SD_BUS_PROPERTY("State", "s", get_node_state, 0, EMITS),
        SD_BUS_PROPERTY("Servers", "as", get_node_servers, 0, EMITS),
        SD_BUS_METHOD("Reload", NULL, NULL, method_reload, SD_BUS_VTABLE_UNPRIVILEGED),
        SD_BUS_VTABLE_END,
};

static const sd_bus_vtable server_vtable[] = {
        SD_BUS_VTABLE_START(0),
        SD_BUS_PROPERTY("State", "s", get_server_state, 0, EMITS),
        SD_BUS_PROPERTY("QueueFull", "b", get_queue_full, 0, EMITS),
        SD_BUS_PROPERTY("CurrentQueueFile", "u", get_current_file, 0, 0),
        SD_BUS_PROPERTY("QueueUsedBytes", "t", get_used_bytes, 0, 0),
        SD_BUS_PROPERTY("QueueSizeBytes", "t", get_size_bytes, 0, 0),
        SD_BUS_PROPERTY("Position", "s", get_position, 0, 0),
        SD_BUS_PROPERTY("SourceLagBytes", "t", get_source_lag, 0, 0),
        SD_BUS_PROPERTY("SourceRetainedBytes", "t", get_source_retained, 0, 0),
        SD_BUS_PROPERTY("LagUSec", "t", get_lag, 0, 0),
        SD_BUS_PROPERTY("Changes", "t", get_changes, 0, 0),
        SD_BUS_PROPERTY("LastError", "s", get_last_error, 0, EMITS),
        SD_BUS_METHOD("Start", NULL, NULL, method_start, SD_BUS_VTABLE_UNPRIVILEGED),
        SD_BUS_METHOD("Stop", NULL, NULL, method_stop, SD_BUS_VTABLE_UNPRIVILEGED),
        SD_BUS_VTABLE_END,
};

static const sd_bus_vtable sender_vtable[] = {
        SD_BUS_VTABLE_START(0),
        SD_BUS_PROPERTY("State", "s", get_sender_state, 0, EMITS),
        SD_BUS_PROPERTY("Position", "s", get_position, 0, 0),
        SD_BUS_PROPERTY("BacklogBytes", "t", get_backlog, 0, 0),
        SD_BUS_PROPERTY("Detached", "b", get_detached, 0, 0),
        SD_BUS_PROPERTY("CopyTables", "t", get_copy_tables, 0, 0),
        SD_BUS_PROPERTY("CopyTablesDone", "t", get_copy_tables_done, 0, 0),
        SD_BUS_PROPERTY("CopyRows", "t", get_copy_rows, 0, 0),
        SD_BUS_PROPERTY("CopyRowsDone", "t", get_copy_rows_done, 0, 0),
        SD_BUS_PROPERTY("CopyRowsPerSecond", "d", get_copy_rate, 0, 0),
        SD_BUS_PROPERTY("CopyLeftUSec", "t", get_copy_left, 0, 0),
        SD_BUS_PROPERTY("LagUSec", "t", get_lag, 0, 0),
        SD_BUS_PROPERTY("Changes", "t", get_changes, 0, 0),
        SD_BUS_PROPERTY("LastError", "s", get_last_error, 0, EMITS),
        SD_BUS_METHOD("Start", NULL, NULL, method_start, SD_BUS_VTABLE_UNPRIVILEGED),
        SD_BUS_METHOD("Stop", NULL, NULL, method_stop, SD_BUS_VTABLE_UNPRIVILEGED),
        SD_BUS_METHOD_WITH_ARGS("Resync", SD_BUS_ARGS("as", tables), SD_BUS_NO_RESULT, method_resync,
                                SD_BUS_VTABLE_UNPRIVILEGED),
        SD_BUS_METHOD("Skip", NULL, NULL, method_skip, SD_BUS_VTABLE_UNPRIVILEGED),
        SD_BUS_VTABLE_END,
};

static bool find_in_report(Node *n, const ServerReport *report, const char *label) {
        size_t size;

        n->found = (NodeObject){.node = n, .server = report, .worker = &report->worker};
        if (!label)
                return true;

        size = strlen(label);
        FOREACH_ARRAY(destination, report->destinations, report->n_destinations)
                if (bus_label_is(label, size, destination->name)) {
                        n->found.destination = destination;
                        n->found.worker = &destination->worker;
                        return true;
                }
        return false;
}

static int find_object(sd_bus *bus, const char *path, const char *interface, void *userdata, void **ret,
                       sd_bus_error *ret_error) {
        const char *label = startswith(path, SERVERS_PATH "/"), *slash = label ? strchr(label, '/') : NULL;
        Node *n = userdata;

        if (!label || !streq(interface, slash ? SENDER_INTERFACE : SERVER_INTERFACE))
                return 0;

        FOREACH_ARRAY(server, n->servers, n->n_servers)
                if (bus_label_is(label, strcspn(label, "/"), server->config->name)) {
                        *ret = &n->found;
                        return find_in_report(n, node_report(n, server), slash ? slash + 1 : NULL);
                }
        return 0;
}

static int list_objects(sd_bus *bus, const char *prefix, void *userdata, char ***ret, sd_bus_error *ret_error) {
        Node *n = userdata;
        char **paths = NULL;
        size_t n_paths = 0;

        FOREACH_ARRAY(server, n->servers, n->n_servers) {
                const ServerReport *report = node_report(n, server);

                *ARRAY_ADD(paths, n_paths) = bus_server_path(server->config->name, NULL);
                FOREACH_ARRAY(destination, report->destinations, report->n_destinations)
                        *ARRAY_ADD(paths, n_paths) = bus_server_path(server->config->name, destination->name);
        }
        *ARRAY_ADD(paths, n_paths) = NULL;

        *ret = paths;
        return 0;
}

int node_publish(Node *n, Error *error) {
        sd_bus *bus = n->service.bus;
        int r;

        r = sd_bus_add_object_vtable(bus, NULL, NODE_PATH, NODE_INTERFACE, node_vtable, n);
        if (r >= 0)
                r = sd_bus_add_fallback_vtable(bus, NULL, SERVERS_PATH, SERVER_INTERFACE, server_vtable, find_object,
                                               n);
        if (r >= 0)
                r = sd_bus_add_fallback_vtable(bus, NULL, SERVERS_PATH, SENDER_INTERFACE, sender_vtable, find_object,
                                               n);
        if (r >= 0)
                r = sd_bus_add_node_enumerator(bus, NULL, SERVERS_PATH, list_objects, n);
        return r < 0 ? bus_failure(error, r, "publish the node's objects") : 0;
}
