/* The master's start, stop and reload methods. An Order is one such call. It goes to every node that it concerns, even
 * if some nodes fail, and is answered when all nodes are done. */

#include "base/strv.h"
#include "bus/workers.h"
#include "log/log.h"
#include "log/message.h"
#include "log/trace.h"
#include "roles/master/master.h"
#include "state/liveness.h"
#include "state/master_status.h"

typedef enum OrderKind {
        ORDER_START,
        ORDER_STOP,
        ORDER_RELOAD,
        N_ORDER_KINDS,
} OrderKind;

static const char *const verbs[N_ORDER_KINDS] = {"start", "stop", "reload"};

typedef struct Order {
        Master *master;
        sd_bus_message *call;
        OrderKind kind;
        ErrorList problems;
        size_t n_refs;
} Order;

/* One node's share of an order. */
typedef struct Part {
        Order *order;
        char *node;
} Part;

static void order_unref(Order *order) {
        if (--order->n_refs > 0)
                return;

        (void) bus_reply(order->call, &order->problems);
        log_error_list(&order->problems);
        sd_bus_message_unref(order->call);
        error_list_done(&order->problems);
        free(order);
}

static Part *part_new(Order *order, const NodeConfig *node) {
        Part *part = xnew0(Part, 1);

        *part = (Part){.order = order, .node = xstrdup(node->name)};
        order->n_refs++;
        return part;
}

/* Also called when the bus is closed while the call is pending. */
static void part_end(void *userdata) {
        Part *part = userdata;

        order_unref(part->order);
        free(part->node);
        free(part);
}

static void part_end_with(Part *part, ErrorList *problems) {
        FOREACH_ARRAY(problem, problems->errors, problems->n_errors)
                error_move(error_list_add(&part->order->problems), problem);
        part_end(part);
}

static void on_remote_done(sd_bus_message *reply, ErrorList *problems, void *userdata) {
        part_end_with(userdata, problems);
}

static void on_batch_done(ErrorList *problems, void *userdata) {
        Part *part = userdata;
        const Config *config = *part->order->master->config;
        const NodeConfig *node = config_node(config, part->node);
        _cleanup_free_ char *line = NULL;

        /* systemd reports only that the node master failed. The node master has written the reason to its lock file. */
        if (part->order->kind == ORDER_START && node && problems->n_errors == 1 &&
            problems->errors[0].code == MSG_UNIT_FAILED)
                (void) liveness_node_state(config, node, &line);
        if (line)
                error_from_line(line, &problems->errors[0]);

        part_end_with(part, problems);
}

static int on_node_reloaded(sd_bus_message *reply, void *userdata, sd_bus_error *ret_error) {
        const sd_bus_error *answer = sd_bus_message_get_error(reply);
        Part *part = userdata;
        const Config *config = *part->order->master->config;

        /* A stopped node reads the configuration when it starts. Register its new destinations now, so that the ring
         * keeps their changes from now on. */
        FOREACH_ARRAY(server, config->servers, config->n_servers) {
                _cleanup_(error_done) Error error = {};

                if (answer && bus_error_is_absent(answer) && streq(server->node->name, part->node) &&
                    workers_register(config, server, &error) < 0)
                        error_move(error_list_add(&part->order->problems), &error);
        }

        if (answer && !bus_error_is_absent(answer)) {
                _cleanup_free_ char *peer = xasprintf("node %s", part->node);

                bus_add_problems(&part->order->problems, answer, peer);
        }
        return 0;
}

static void reload_here(Part *part, const NodeConfig *node) {
        _cleanup_(sd_bus_slot_unrefp) sd_bus_slot *slot = NULL;
        _cleanup_message_ sd_bus_message *message = NULL;
        _cleanup_free_ char *name = bus_node_name(node->name);
        Order *order = part->order;
        sd_bus *bus = order->master->service.bus;
        int r;

        r = sd_bus_message_new_method_call(bus, &message, name, NODE_PATH, NODE_INTERFACE, "Reload");
        if (r >= 0)
                r = sd_bus_call_async(bus, &slot, message, on_node_reloaded, part, ORDER_TIMEOUT_USEC);
        if (r < 0) {
                (void) bus_failure(error_list_add(&order->problems), r, "call the node master");
                part_end(part);
                return;
        }
        (void) sd_bus_slot_set_destroy_callback(slot, part_end);
        (void) sd_bus_slot_set_floating(slot, true);
}

static void order_here(Part *part, const NodeConfig *node, const Target *target) {
        Master *m = part->order->master;
        JobBatch *batch;

        if (part->order->kind == ORDER_RELOAD) {
                reload_here(part, node);
                return;
        }

        batch = job_batch_new();
        if (part->order->kind == ORDER_START)
                workers_start(batch, *m->config, node, target, true);
        else
                workers_stop(batch, *m->config, node, target);
        job_queue_add(m->service.jobs, batch, on_batch_done, part);
}

/* Reports nodes that are still running but were removed from the configuration, because hdectl can no longer stop
 * them. */
static void report_removed_nodes(const Config *config, ErrorList *problems) {
        _cleanup_(master_status_done) MasterStatus status = {};

        (void) master_status_load(config, &status, NULL);
        STRV_FOREACH(name, status.nodes) {
                if (config_node(config, *name) || !liveness_node_is(config, &(NodeConfig){*name}, "running"))
                        continue;

                Error *error = error_list_add(problems);
                error_fill(error, -EBUSY, MSG_RELOAD_REFUSED, "Node %s is gone from %s, but still runs.", *name,
                           config->path);
                error_hint(error, "Run: systemctl disable --now hde-extract@%s", *name);
        }
}

static int give_order(Master *m, sd_bus_message *call, OrderKind kind, const char *text, bool only_here) {
        _cleanup_(error_list_done) ErrorList problems = {};
        _cleanup_(error_done) Error error = {};
        Target target;
        Order *order;

        if (kind == ORDER_RELOAD && master_load_config(m, &problems) < 0)
                return bus_reply(call, &problems);
        if (master_parse_target(m, text, only_here, &target, &error) < 0)
                return bus_reply_error(call, &error);

        trace_event("order", "%s %s", verbs[kind], isempty(text) ? "all" : text);
        order = xnew0(Order, 1);
        *order = (Order){.master = m, .call = sd_bus_message_ref(call), .kind = kind, .n_refs = 1};
        if (kind == ORDER_RELOAD)
                report_removed_nodes(*m->config, &order->problems);

        FOREACH_ARRAY(node, (*m->config)->nodes, (*m->config)->n_nodes) {
                if (!target_covers_node(&target, node))
                        continue;

                if (liveness_node_is_here(*m->config, node))
                        order_here(part_new(order, node), node, &target);
                else
                        remote_master_call(master_remote(m, node)->link, "LocalOrder",
                                           (const char *[]){verbs[kind], isempty(text) ? node->name : text, NULL},
                                           ORDER_TIMEOUT_USEC, on_remote_done, part_new(order, node));
        }
        order_unref(order);
        return 1;
}

static int give_order_for_target(Master *m, sd_bus_message *call, OrderKind kind, bool only_here) {
        const char *text;
        int r = sd_bus_message_read(call, "s", &text);

        return r < 0 ? r : give_order(m, call, kind, text, only_here);
}

int master_method_start(sd_bus_message *call, void *userdata, sd_bus_error *ret_error) {
        return give_order_for_target(userdata, call, ORDER_START, false);
}

int master_method_stop(sd_bus_message *call, void *userdata, sd_bus_error *ret_error) {
        return give_order_for_target(userdata, call, ORDER_STOP, false);
}

int master_method_reload(sd_bus_message *call, void *userdata, sd_bus_error *ret_error) {
        return give_order(userdata, call, ORDER_RELOAD, "", false);
}

int master_method_local_order(sd_bus_message *call, void *userdata, sd_bus_error *ret_error) {
        const char *verb;
        int r;

        r = sd_bus_message_read(call, "s", &verb);
        if (r < 0)
                return r;

        for (OrderKind kind = 0; kind < N_ORDER_KINDS; kind++)
                if (streq(verb, verbs[kind]))
                        return give_order_for_target(userdata, call, kind, true);
        return sd_bus_error_set(ret_error, SD_BUS_ERROR_INVALID_ARGS, "The verb must be start, stop or reload.");
}
