/* Finds the replication loops that one configuration shows. URLs do not tell whether a destination is also a source, so
 * the databases themselves are asked. Only loops through a selected server are reported, and all servers of such a loop
 * are downstream of that server. So the search first finds the servers downstream of the selection, and contacts a
 * database only when it needs to know which one that is. From each of their tables, it then follows the `tables`
 * setting.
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
        bool in_selection; /* this step or an earlier one is at a selected server */
} Step;

/* What a driver's instance() gave. The text is empty if the database cannot be reached, or cannot be a source. */
typedef struct Instance {
        bool asked;
        ShortText text;
} Instance;

typedef struct SearchedServer {
        Instance source;
        bool selected;
        bool sends_to_database; /* it has a destination that could be a source */
        bool reached;           /* it is selected, or downstream of a selected server */
        bool written_to;        /* another server that was reached sends to its source */
} SearchedServer;

typedef struct LoopSearch {
        const Config *config;
        SearchedServer *servers; /* this and the next are in the configuration's order */
        Instance *destinations;
        char **visited; /* the tables that the search has reached from the present one */
        ErrorList *problems;
} LoopSearch;

static SearchedServer *searched(const LoopSearch *s, const ServerConfig *server) {
        return &s->servers[server - s->config->servers];
}

static bool sends_to_database(const Config *config, const ServerConfig *server, const DestinationConfig *destination) {
        const SinkOps *ops = sink_find(&destination->endpoint, NULL);

        return ops && ops->features & SINK_ORIGIN && config_sends(config, server, destination);
}

/* SERVER is any server that sends to DESTINATION. */
static const char *destination_instance(LoopSearch *s, const ServerConfig *server,
                                        const DestinationConfig *destination) {
        SinkSpec spec = {s->config, server, destination, "", .read_only = true, .patience_usec = PATIENCE_USEC};
        Instance *instance = &s->destinations[destination - s->config->destinations];
        _cleanup_(sink_freep) Sink *sink = NULL;
        _cleanup_(error_done) Error ignored = {};

        if (!instance->asked && wait_check() >= 0 && sends_to_database(s->config, server, destination) &&
            drivers_open_sink(spec, &sink, &ignored) >= 0 && sink_has(sink, SINK_ORIGIN))
                (void) sink->ops->origin->instance(sink, &instance->text, &ignored);
        instance->asked = true;
        return instance->text.s;
}

static const char *source_instance(LoopSearch *s, const ServerConfig *server) {
        Instance *instance = &searched(s, server)->source;
        _cleanup_(source_freep) Source *source = NULL;
        _cleanup_(error_done) Error ignored = {};

        if (!instance->asked && wait_check() >= 0 && source_open(server, &source, &ignored) >= 0)
                (void) source->ops->instance(source, &instance->text, &ignored);
        instance->asked = true;
        return instance->text.s;
}

/* Whether DESTINATION, to which FROM sends, is the source of TO, and TO could pass changes on in a loop. */
static bool leads_to_source(LoopSearch *s, const ServerConfig *from, const DestinationConfig *destination,
                            const ServerConfig *to) {
        const char *instance = searched(s, to)->sends_to_database ? destination_instance(s, from, destination) : "";

        return instance[0] && streq(instance, source_instance(s, to));
}

static bool selection_sends_to(const LoopSearch *s, const DestinationConfig *destination) {
        FOREACH_ARRAY(server, s->config->servers, s->config->n_servers)
                if (searched(s, server)->selected && config_sends(s->config, server, destination))
                        return true;
        return false;
}

/* A loop through SERVER needs another server that writes to SERVER's source. This rules that out where it can without
 * contacting a database outside the selection, as when many shards send to one destination. */
static bool may_be_written_to(LoopSearch *s, const ServerConfig *server) {
        const Config *config = s->config;

        FOREACH_ARRAY(destination, config->destinations, config->n_destinations)
                FOREACH_ARRAY(other, config->servers, config->n_servers) {
                        if (other == server || !sends_to_database(config, other, destination))
                                continue;
                        if (!selection_sends_to(s, destination) || leads_to_source(s, other, destination, server))
                                return true;
                        break;
                }
        return false;
}

/* It visits each server once. NOLINTNEXTLINE(misc-no-recursion) */
static void mark_downstream(LoopSearch *s, const ServerConfig *server) {
        const Config *config = s->config;

        if (searched(s, server)->reached)
                return;
        searched(s, server)->reached = true;

        FOREACH_ARRAY(destination, config->destinations, config->n_destinations) {
                if (!sends_to_database(config, server, destination))
                        continue;
                FOREACH_ARRAY(next, config->servers, config->n_servers)
                        if (next != server && leads_to_source(s, server, destination, next)) {
                                searched(s, next)->written_to = true;
                                mark_downstream(s, next);
                        }
        }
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
        _cleanup_free_ char *key = xasprintf("%s %d %zu %s.%s", step->server->name, step->in_selection,
                                             strlen(step->schema), step->schema, step->name);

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
                if (step != first && step->in_selection &&
                    leads_to_source(s, step->server, destination, first->server)) {
                        report_loop(s, first, step, destination);
                        return true;
                }

                FOREACH_ARRAY(server, config->servers, config->n_servers) {
                        Step next = {server,
                                     send->as_schema ?: step->schema,
                                     send->as_name ?: step->name,
                                     step,
                                     destination,
                                     step->in_selection || searched(s, server)->selected};

                        /* safety_check_not_source() covers a server that would read its own writes. */
                        if (server != step->server && leads_to_source(s, step->server, destination, server) &&
                            follow_table(s, first, &next))
                                return true;
                }
        }
        return false;
}

static bool find_loop_from(LoopSearch *s, const ServerConfig *server) {
        _cleanup_(error_list_done) ErrorList ignored = {};
        _cleanup_(preparation_done) Preparation p = {};

        (void) prepare_compile(&p, s->config, server, PREPARE_SCRIPT, &ignored);
        FOREACH_ARRAY(t, p.tables.tables, p.tables.n_tables) {
                Step first = {server, t->table->schema, t->table->name, .in_selection = searched(s, server)->selected};
                bool found = follow_table(s, &first, &first);

                s->visited = strv_free(s->visited);
                if (found)
                        return true;
        }
        return false;
}

int check_loops(const Config *config, const ServerConfig *const *selection, size_t n_selected, ErrorList *problems) {
        _cleanup_free_ SearchedServer *servers = xnew0(SearchedServer, config->n_servers + 1);
        _cleanup_free_ Instance *destinations = xnew0(Instance, config->n_destinations + 1);
        LoopSearch s = {config, servers, destinations, .problems = problems};

        FOREACH_ARRAY(server, config->servers, config->n_servers)
                FOREACH_ARRAY(destination, config->destinations, config->n_destinations)
                        if (sends_to_database(config, server, destination)) {
                                searched(&s, server)->sends_to_database = true;
                                break;
                        }
        for (size_t i = 0; i < n_selected; i++)
                searched(&s, selection[i])->selected = true;
        for (size_t i = 0; i < n_selected; i++)
                if (may_be_written_to(&s, selection[i]))
                        mark_downstream(&s, selection[i]);

        /* One loop usually holds many tables, and can be entered at each of its servers. The first is reported. */
        FOREACH_ARRAY(server, config->servers, config->n_servers)
                if (wait_check() < 0 || (searched(&s, server)->written_to && find_loop_from(&s, server)))
                        break;
        return wait_check();
}
