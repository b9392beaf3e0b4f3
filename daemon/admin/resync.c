#include "admin/resync.h"

#include "apply/safety_checks.h"
#include "base/strv.h"
#include "schema/startup_check.h"
#include "send/resync_request.h"
#include "state/liveness.h"
#include "state/request.h"
#include "wait/explain.h"

/* How long a node master may take to start a failed sender again. */
#define RESTART_USEC (15 * USEC_PER_SEC)

typedef struct ResyncWait {
        uint64_t restart_due_usec;
        int exit_status;
} ResyncWait;

static const PrepTable *find_table(const PrepServer *prep, const DestinationConfig *destination, const char *text) {
        _cleanup_free_ char *schema = NULL, *name = NULL;
        const PrepTable *found = NULL;

        if (table_name_parse(text, &schema, &name) < 0 || !name)
                return NULL;

        FOREACH_ARRAY(t, prep->tables, prep->n_tables) {
                if (!streq(t->table->name, name) || (schema && !streq(t->table->schema, schema)) ||
                    !rule_send_to(&t->rule, destination))
                        continue;
                if (found)
                        return NULL;
                found = t;
        }
        return found;
}

/* Whether the ring no longer keeps changes for the destination, so that all its tables lack changes. */
static int is_detached(const ServerConfig *server, const DestinationConfig *destination, Error *error) {
        _cleanup_(server_status_freep) ServerStatus *status = NULL;
        DestinationEntry entry;
        int r;

        r = server_status_open(server, false, &status, error);
        if (r >= 0)
                r = server_status_find(status, destination->name, &entry, error);
        return r <= 0 ? r : !entry.record.holding || request_is_pending(server, destination->name, REQUEST_DETACH);
}

void resync_plan_done(ResyncPlan *plan) {
        strv_free(plan->labels);
        strv_free(plan->archives);
}

int resync_plan(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                char *const *tables, ResyncPlan *plan, Error *error) {
        bool is_database = sink_find(&destination->endpoint, NULL)->features & SINK_TABLES;
        _cleanup_(prep_freep) Prep *prep = NULL;
        const PrepServer *prepared;
        int r;

        r = startup_check_prep(config, server, &prep, error);
        if (r >= 0)
                r = is_detached(server, destination, error);
        if (r < 0)
                return r;
        if (r > 0 && strv_length(tables) > 0) {
                error_fill(error, -EINVAL, MSG_COMMAND_FAILED, "All tables of %s:%s lack changes, not only these.",
                           server->name, destination->name);
                error_hint(error, "Run: hdectl resync %s:%s", server->name, destination->name);
                return -EINVAL;
        }

        prepared = prep_server(prep, server->name);
        STRV_FOREACH(text, tables) {
                const PrepTable *t = find_table(prepared, destination, *text);

                if (!t) {
                        error_fill(error, -ENOENT, MSG_TABLE_UNKNOWN, "%s is not a table that %s sends to %s.", *text,
                                   server->name, destination->name);
                        error_hint(error, "Give it as schema.table, by its name at the source.");
                        return -ENOENT;
                }
                strv_add(&plan->labels, t->table->label);
        }

        FOREACH_ARRAY(t, prepared->tables, prepared->n_tables) {
                _cleanup_(mapping_freep) Mapping *mapping = NULL;

                if (!rule_send_to(&t->rule, destination) ||
                    (plan->labels && !strv_contains(plan->labels, t->table->label)))
                        continue;
                r = mapping_of_prepared(t, server, destination, &mapping, error);
                if (r >= 0)
                        r = safety_check_may_empty(config, prep, server, destination, mapping, error);
                if (r < 0)
                        return r;

                plan->n_tables++;
                if (is_database && resync_request_is_archive(destination, t))
                        strv_add(&plan->archives, t->table->label);
        }
        return 0;
}

int resync_request(const ServerConfig *server, const DestinationConfig *destination, const ResyncPlan *plan, bool erase,
                   Error *error) {
        return resync_request_copy(server, destination->name, plan->labels, erase ? plan->archives : NULL, error);
}

static int resync_policy(Waiter *w, void *userdata, Error *error) {
        ResyncWait *resync = userdata;
        const Lag *lag = &w->lag;
        uint64_t state = lag->entry.record.state;

        if (lag->cause == LAG_NONE)
                return WAIT_OVER;
        if (lag->sender == HEALTH_WORKING || lag->sender == HEALTH_HELD_UP)
                return WAIT_PAUSE;

        if (lag->sender == HEALTH_ABSENT && state != WORKER_FAILED && state != WORKER_NEEDS_RESYNC)
                return WAIT_OVER;
        /* The failure is from before the request, which has a node master start the sender again. */
        if (lag->sender == HEALTH_ABSENT && lag->cause == LAG_REQUEST) {
                if (!liveness_node_is(w->config, w->server->node, "running"))
                        return WAIT_OVER;
                if (now_usec() < resync->restart_due_usec)
                        return WAIT_PAUSE;
        }

        resync->exit_status = lag_explain_failure(w, error);
        return -EIO;
}

int resync_wait(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                int *ret_exit_status, Error *error) {
        _cleanup_(waiter_done) Waiter w = {config, server, destination};
        ResyncWait resync = {now_usec() + RESTART_USEC};
        int r;

        r = waiter_open(&w, error);
        if (r < 0 || !w.status)
                return r;

        r = waiter_run(&w, resync_policy, &resync, USEC_INFINITY, error);
        *ret_exit_status = resync.exit_status;
        return r < 0 ? r : w.lag.cause == LAG_NONE;
}
