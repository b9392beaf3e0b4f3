/* Finds the replication loops that one configuration shows. URLs do not tell whether a destination is also a source, so
 * the databases themselves are asked. From each table of each server, the search then follows the `tables` setting.
 *
 * A loop that depends on which rows pass two filters, or that leads through another installation, is not visible here.
 * The sender stops for those; see apply/loop_guard.h. */

#include "admin/check_loops.h"

#include "base/strv.h"
#include "base/wait.h"
#include "schema/prepare.h"
#include "server/drivers.h"

#define PATIENCE_USEC (5 * USEC_PER_SEC)

/* A table of a server, and the step from which the search got to it. */
typedef struct Step {
        const ServerConfig *server;
        const char *schema, *name;
        const struct Step *previous;
        const DestinationConfig *via;
} Step;

typedef struct LoopSearch {
        const Config *config;
        ShortText *sources, *destinations; /* what instance() gave for each, in the configuration's order; or empty */
        char **visited;                    /* the tables that the search has reached from the present one */
        ErrorList *problems;
} LoopSearch;

static const char *source_instance(const LoopSearch *s, const ServerConfig *server) {
        return s->sources[server - s->config->servers].s;
}

static bool leads_to_source(const LoopSearch *s, const DestinationConfig *destination, const ServerConfig *server) {
        const char *instance = s->destinations[destination - s->config->destinations].s;

        return instance[0] && streq(instance, source_instance(s, server));
}

static void identify_destination(const Config *config, const DestinationConfig *destination, ShortText *ret) {
        const SinkOps *ops = sink_find(&destination->endpoint, NULL);
        _cleanup_(sink_freep) Sink *sink = NULL;
        _cleanup_(error_done) Error ignored = {};

        FOREACH_ARRAY(server, config->servers, ops && ops->features & SINK_ORIGIN ? config->n_servers : 0) {
                SinkSpec spec = {config, server, destination, "", .read_only = true, .patience_usec = PATIENCE_USEC};

                if (!config_sends(config, server, destination))
                        continue;
                if (drivers_open_sink(spec, &sink, &ignored) >= 0 && sink_has(sink, SINK_ORIGIN))
                        (void) sink->ops->origin->instance(sink, ret, &ignored);
                return;
        }
}

static void identify_source(const ServerConfig *server, ShortText *ret) {
        _cleanup_(source_freep) Source *source = NULL;
        _cleanup_(error_done) Error ignored = {};

        if (source_open(server, &source, &ignored) >= 0)
                (void) source->ops->instance(source, ret, &ignored);
}

static void report_loop(LoopSearch *s, const Step *first, const Step *last, const DestinationConfig *destination) {
        _cleanup_free_ char *path = xasprintf("%s:%s", last->server->name, destination->name);
        _cleanup_free_ char *table = xasprintf("%s.%s", first->schema, first->name);
        Error *error = error_list_add(s->problems);

        for (const Step *step = last; step->previous; step = step->previous)
                string_replace(&path, xasprintf("%s:%s, then %s", step->previous->server->name, step->via->name, path));

        error_fill(error, -ELOOP, MSG_CONFIG,
                   "Replication loop: changes to table %s of server %s reach server %s, which sends them back, because "
                   "destination %s is the database of %s.",
                   table, first->server->name, last->server->name, destination->name, first->server->name);
        error_detail(error, "They would pass through the senders %s.", path);
        error_hint(
                error,
                "Replicate each row in one direction only. In \"tables\", give each entry a \"server\" and a \"send\", "
                "so that %s does not send %s.%s to %s, or give each direction its own rows with \"where\".",
                last->server->name, last->schema, last->name, destination->name);
        error_table(error, table);
}

static bool visit_once(LoopSearch *s, const Step *step) {
        _cleanup_free_ char *key =
                xasprintf("%s %zu %s.%s", step->server->name, strlen(step->schema), step->schema, step->name);

        if (strv_contains(s->visited, key))
                return false;
        strv_add(&s->visited, key);
        return true;
}

/* Returns whether it has reported a loop. It visits each table once. NOLINTNEXTLINE(misc-no-recursion) */
static bool follow_table(LoopSearch *s, const Step *first, const Step *step) {
        const Config *config = s->config;
        const TableRule *rule = config_rule(config, step->server, step->schema, step->name);

        if (!rule || rule->exclude || !visit_once(s, step))
                return false;

        FOREACH_ARRAY(destination, config->destinations, config->n_destinations) {
                const SendRule *send = rule_send_to(rule, destination);

                /* Whatever passes a filter on the first step comes back, but a later filter may hold it up. */
                if (!send || (send->where && step != first))
                        continue;
                if (step != first && leads_to_source(s, destination, first->server)) {
                        report_loop(s, first, step, destination);
                        return true;
                }

                FOREACH_ARRAY(server, config->servers, config->n_servers) {
                        Step next = {server, send->as_schema ?: step->schema, send->as_name ?: step->name, step,
                                     destination};

                        /* safety_check_not_source() covers a server that would read its own writes. */
                        if (server != step->server && leads_to_source(s, destination, server) &&
                            follow_table(s, first, &next))
                                return true;
                }
        }
        return false;
}

static bool is_written_to(const LoopSearch *s, const ServerConfig *server) {
        FOREACH_ARRAY(destination, s->config->destinations, s->config->n_destinations)
                if (leads_to_source(s, destination, server))
                        return true;
        return false;
}

static bool find_loop_from(LoopSearch *s, const ServerConfig *server) {
        _cleanup_(error_list_done) ErrorList ignored = {};
        _cleanup_(preparation_done) Preparation p = {};

        (void) prepare_compile(&p, s->config, server, PREPARE_SCRIPT, &ignored);
        FOREACH_ARRAY(t, p.tables.tables, p.tables.n_tables) {
                Step first = {server, t->table->schema, t->table->name};
                bool found = follow_table(s, &first, &first);

                s->visited = strv_free(s->visited);
                if (found)
                        return true;
        }
        return false;
}

int check_loops(const Config *config, ErrorList *problems) {
        _cleanup_free_ ShortText *sources = NULL, *destinations = NULL;

        if (config->n_servers < 2)
                return 0;

        sources = xnew0(ShortText, config->n_servers);
        destinations = xnew0(ShortText, config->n_destinations);
        for (size_t i = 0; i < config->n_servers && wait_check() >= 0; i++)
                identify_source(&config->servers[i], &sources[i]);
        for (size_t i = 0; i < config->n_destinations && wait_check() >= 0; i++)
                identify_destination(config, &config->destinations[i], &destinations[i]);

        /* One loop usually holds many tables, and can be entered at each of its servers. The first is reported. */
        LoopSearch search = {config, sources, destinations, .problems = problems};
        FOREACH_ARRAY(server, config->servers, config->n_servers)
                if (wait_check() < 0 || (is_written_to(&search, server) && find_loop_from(&search, server)))
                        break;
        return wait_check();
}
