/* The master's status methods. All other machines are asked in parallel. The master waits only once, and briefly, for a
 * machine that does not answer. After that, it reports the machine's node as unreachable without waiting, until the
 * machine answers again. */

#include "base/strv.h"
#include "log/log.h"
#include "roles/master/master.h"
#include "state/liveness.h"
#include "status/json.h"

#define STATUS_WAIT_USEC (2 * USEC_PER_SEC)
#define CALL_TIMEOUT_USEC (30 * USEC_PER_SEC)

typedef struct Query Query;

/* One node's share of the answer. */
typedef struct Part {
        Query *query;
        char *node;
        json_object *json; /* NULL while the reply is pending */
} Part;

struct Query {
        Master *master;
        sd_bus_message *call; /* NULL once it is answered */
        bool list_only;
        Part *parts;
        size_t n_parts;
        size_t n_refs;
        sd_event_source *deadline;
};

static int reply_list(sd_bus_message *call, json_object *status) {
        _cleanup_message_ sd_bus_message *reply = NULL;
        int r;

        r = sd_bus_message_new_method_return(call, &reply);
        if (r >= 0)
                r = sd_bus_message_open_container(reply, 'a', "(ss)");
        JSON_FOREACH(node, status, "nodes")
                if (r >= 0)
                        r = sd_bus_message_append(reply, "(ss)", json_member_string(node, "name"),
                                                  json_member_string(node, "state"));
        if (r >= 0)
                r = sd_bus_message_close_container(reply);
        return r < 0 ? r : sd_bus_send(NULL, reply, NULL);
}

static void query_reply(Query *q) {
        _cleanup_json_ json_object *status = NULL;
        int r;

        if (!q->call)
                return;

        status = status_json_new();
        FOREACH_ARRAY(part, q->parts, q->n_parts)
                status_json_add(status, json_object_get(part->json));

        r = q->list_only ? reply_list(q->call, status)
                         : sd_bus_reply_method_return(q->call, "s", status_json_text(status, false));
        if (r < 0)
                (void) sd_bus_reply_method_errno(q->call, r, NULL);
        q->call = sd_bus_message_unref(q->call);
}

static void query_unref(Query *q) {
        if (--q->n_refs > 0)
                return;

        query_reply(q);
        FOREACH_ARRAY(part, q->parts, q->n_parts) {
                json_object_put(part->json);
                free(part->node);
        }
        sd_event_source_disable_unref(q->deadline);
        free(q->parts);
        free(q);
}

static void part_set(Part *part, json_object *json) {
        json_object_put(part->json);
        part->json = json;
}

/* The part's node is always in the configuration, because removing a node frees its link and ends its pending calls. */
static Remote *remote_of(const Part *part) {
        Master *m = part->query->master;

        return master_remote(m, config_node(*m->config, part->node));
}

static void compare_config(Part *part, uint64_t hash) {
        const Config *config = *part->query->master->config;
        _cleanup_(error_done) Error warning = {};
        Remote *remote = remote_of(part);
        bool differs = hash != config->hash;

        if (differs) {
                error_fill(&warning, 0, MSG_NODE_DIFFERS, "The configuration of node %s differs from the master's.",
                           part->node);
                error_hint(&warning, "Make %s the same on both machines, then run hdectl reload.", config->path);
                status_json_mark_differing(part->json, &warning);
        }
        if (differs == remote->differs)
                return;

        remote->differs = differs;
        log_set_context(part->node, NULL, NULL);
        if (differs)
                log_error(&warning);
        else
                log_message(MSG_NODE_AGREES, "Node %s has the master's configuration again.", part->node);
        log_set_context(NULL, NULL, NULL);
}

static void on_remote_status(sd_bus_message *reply, ErrorList *problems, void *userdata) {
        _cleanup_json_ json_object *json = NULL;
        Part *part = userdata;
        const char *text;
        uint64_t hash = 0;

        if (reply && sd_bus_message_read(reply, "st", &text, &hash) > 0)
                json = json_tokener_parse(text);

        if (streq_ptr(json_member_string(json, "name"), part->node) && json_member_string(json, "state")) {
                part_set(part, TAKE_PTR(json));
                compare_config(part, hash);
        } else {
                if (problems->n_errors == 0)
                        error_fill(error_list_add(problems), 0, MSG_NODE_UNREACHABLE,
                                   "The host of node %s answers for another node: its configuration differs.",
                                   part->node);
                part_set(part, status_json_unreachable(part->node, &problems->errors[0]));
        }
        query_unref(part->query);
}

static int on_deadline(sd_event_source *source, uint64_t usec, void *userdata) {
        Query *q = userdata;

        FOREACH_ARRAY(part, q->parts, q->n_parts)
                if (!part->json) {
                        RemoteMaster *link = remote_of(part)->link;

                        remote_master_mark_silent(link, STATUS_WAIT_USEC);
                        part_set(part, status_json_unreachable(part->node, remote_master_outage(link)));
                }
        query_reply(q);
        return 0;
}

static void ask_remote(Part *part, const char *target) {
        RemoteMaster *link = remote_of(part)->link;

        if (remote_master_outage(link)) {
                part_set(part, status_json_unreachable(part->node, remote_master_outage(link)));
                return;
        }

        part->query->n_refs++;
        remote_master_call(link, "LocalStatus", (const char *[]){isempty(target) ? part->node : target, NULL},
                           CALL_TIMEOUT_USEC, on_remote_status, part);
}

static int query_start(Master *m, sd_bus_message *call, const char *text, bool list_only) {
        _cleanup_(error_done) Error error = {};
        const Config *config;
        Target target;
        Query *q;

        if (master_parse_target(m, text, false, &target, &error) < 0)
                return bus_reply_error(call, &error);
        config = *m->config;

        q = xnew0(Query, 1);
        *q = (Query){
                .master = m,
                .call = sd_bus_message_ref(call),
                .list_only = list_only,
                .parts = xnew0(Part, config->n_nodes),
                .n_refs = 1,
        };

        FOREACH_ARRAY(node, config->nodes, config->n_nodes) {
                Part *part = &q->parts[q->n_parts];

                if (!target_covers_node(&target, node))
                        continue;

                *part = (Part){.query = q, .node = xstrdup(node->name)};
                q->n_parts++;
                if (liveness_node_is_here(config, node))
                        part_set(part, status_json_node(m->reader, config, node, &target));
                else
                        ask_remote(part, text);
        }

        if (q->n_refs > 1)
                (void) sd_event_add_time(m->service.event, &q->deadline, CLOCK_MONOTONIC, now_usec() + STATUS_WAIT_USEC,
                                         USEC_PER_MSEC, on_deadline, q);
        query_unref(q);
        return 1;
}

int master_method_status(sd_bus_message *call, void *userdata, sd_bus_error *ret_error) {
        return query_start(userdata, call, "", false);
}

int master_method_status_of(sd_bus_message *call, void *userdata, sd_bus_error *ret_error) {
        const char *text;
        int r = sd_bus_message_read(call, "s", &text);

        return r < 0 ? r : query_start(userdata, call, text, false);
}

int master_method_list_nodes(sd_bus_message *call, void *userdata, sd_bus_error *ret_error) {
        return query_start(userdata, call, "", true);
}

int master_method_local_status(sd_bus_message *call, void *userdata, sd_bus_error *ret_error) {
        _cleanup_json_ json_object *json = NULL;
        _cleanup_(error_done) Error error = {};
        Master *m = userdata;
        const char *text;
        Target target;
        int r;

        r = sd_bus_message_read(call, "s", &text);
        if (r < 0)
                return r;
        if (master_parse_target(m, text, true, &target, &error) < 0)
                return bus_reply_error(call, &error);

        json = status_json_node(m->reader, *m->config, target_node(&target), &target);
        return sd_bus_reply_method_return(call, "st", status_json_text(json, false), (*m->config)->hash);
}
