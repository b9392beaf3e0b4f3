#include "apply/safety_checks.h"

#include "base/strv.h"
#include "base/wait.h"
#include "server/drivers.h"
#include "server/provision.h"

#define TABLES_SHOWN_MAX 10

static bool rule_targets_table(const char *schema, const char *name, const SendRule *send, const Table *table) {
        return send && streq_ptr(send->as_name ? send->as_name : name, table->name) &&
               streq(send->as_schema ? send->as_schema : schema, table->schema);
}

/* Whether SERVER sends rows to TABLE at DESTINATION. For a server on another machine, only the configuration can
 * tell. */
static bool server_feeds_table(const Config *config, const Prep *prep, const ServerConfig *server,
                               const DestinationConfig *destination, const Table *table) {
        const PrepServer *prepared = prep_server(prep, server->name);
        const TableRule *rule = config_rule(config, server, table->schema, table->name);

        if (prepared) {
                FOREACH_ARRAY(t, prepared->tables, prepared->n_tables)
                        if (rule_targets_table(t->table->schema, t->table->name, rule_send_to(&t->rule, destination),
                                               table))
                                return true;
                return false;
        }

        if (rule && !rule->exclude &&
            rule_targets_table(table->schema, table->name, rule_send_to(rule, destination), table))
                return true;
        FOREACH_ARRAY(other, config->rules, config->n_rules)
                if (rule_is_for_server(other, server) && !other->exclude &&
                    rule_targets_table(rule_is_for_all_schemas(other) ? table->schema : other->schema,
                                       other->name ? other->name : table->name, rule_send_to(other, destination),
                                       table))
                        return true;
        return false;
}

/* Finds another server that feeds the same table, and whose rows cannot be told from this server's. NULL if there is
 * none. */
static const ServerConfig *find_sharer(const Config *config, const Prep *prep, const ServerConfig *server,
                                       const DestinationConfig *destination, const Mapping *mapping) {
        _cleanup_free_ char *path = NULL;

        if (mapping->spec.origin || config->n_servers == 1)
                return NULL;

        path = drivers_destination_path(config, server, destination);
        FOREACH_ARRAY(other, config->servers, config->n_servers) {
                _cleanup_free_ char *other_path = drivers_destination_path(config, other, destination);

                if (other != server && streq_ptr(path, other_path) &&
                    server_feeds_table(config, prep, other, destination, mapping->table))
                        return other;
        }
        return NULL;
}

int safety_check_may_empty(const Config *config, const Prep *prep, const ServerConfig *server,
                           const DestinationConfig *destination, const Mapping *mapping, Error *error) {
        const ServerConfig *sharer = find_sharer(config, prep, server, destination, mapping);

        if (!sharer)
                return 0;

        error_fill(error, -EPERM, MSG_DESTINATION_SHARED, "Cannot empty %s at destination %s for %s: %s feeds it too.",
                   mapping->table->label, destination->name, server->name, sharer->name);
        error_hint(error,
                   "Set \"origin\" for this table, so that each server's rows can be told apart, and run hdeprep.");
        error_table(error, mapping->table->label);
        return -EPERM;
}

int safety_check_has_readers(Sink *sink, Error *error) {
        ShortText instance;

        return sink_has(sink, SINK_ORIGIN) ? sink->ops->origin->instance(sink, &instance, error) : 0;
}

int safety_check_inspect(const Prep *prep, Sink *sink, sd_id128_t init_id, const Mapping *mapping, char ***not_empty,
                         Error *error) {
        const SinkSpec *spec = &sink->spec;
        int r;

        r = sink->ops->inspect(sink, &mapping->spec, init_id, error);
        if (r > 0 && spec->destination->copy &&
            !find_sharer(spec->config, prep, spec->server, spec->destination, mapping))
                strv_add(not_empty, mapping->table->label);
        return r < 0 ? r : 0;
}

int safety_check_not_empty(const Sink *sink, char *const *not_empty, Error *error) {
        _cleanup_(buffer_done) Buffer names = {};
        size_t n = strv_length(not_empty);

        for (size_t i = 0; i < MIN(n, TABLES_SHOWN_MAX); i++)
                buffer_printf(&names, "%s%s", i > 0 ? ", " : "", not_empty[i]);
        if (n > TABLES_SHOWN_MAX)
                buffer_printf(&names, " and %zu more", n - TABLES_SHOWN_MAX);

        error_fill(error, -ENOTEMPTY, MSG_DESTINATION_NOT_EMPTY, "Destination %s already holds rows in %s.",
                   sink->spec.destination->name, buffer_string(&names));
        error_hint(error,
                   "To replace them with the source's, run: %shdectl resync %s:%s. To keep them and send only changes, "
                   "set copy = false for this destination.",
                   provision_exists(sink->spec.server) ? "" : "hdectl init && ", sink->spec.server->name,
                   sink->spec.destination->name);
        error_table(error, not_empty[0]);
        return -ENOTEMPTY;
}

int safety_check_names(const PrepServer *server, const DestinationConfig *destination, Error *error) {
        FOREACH_ARRAY(t, server->tables, server->n_tables) {
                const SendRule *send = rule_send_to(&t->rule, destination);

                if (!send || (!send->as_name && !send->as_schema))
                        continue;

                const Table target = {.schema = send->as_schema ? send->as_schema : t->table->schema,
                                      .name = send->as_name ? send->as_name : t->table->name};
                FOREACH_ARRAY(other, server->tables, server->n_tables) {
                        if (other == t || !rule_targets_table(other->table->schema, other->table->name,
                                                              rule_send_to(&other->rule, destination), &target))
                                continue;
                        error_fill(error, -EINVAL, MSG_CONFIG,
                                   "Tables %s and %s of %s would be one table at destination %s.", t->table->label,
                                   other->table->label, server->name, destination->name);
                        error_hint(error, "Give each a name of its own with \"as\", and run hdeprep.");
                        return -EINVAL;
                }
        }
        return 0;
}

static int is_the_source(Sink *sink, Source *source, Error *error) {
        _cleanup_(source_freep) Source *opened = NULL;
        ShortText here, there;
        int r;

        if (!sink_has(sink, SINK_ORIGIN))
                return 0;
        r = sink->ops->origin->instance(sink, &here, error);
        if (r < 0 || (r == 0 && !source))
                return r;

        /* If the source does not answer while the destination does, assume that they are different databases. */
        if (!source && source_open(sink->spec.server, &opened, NULL) >= 0)
                source = opened;
        return source && source->ops->instance(source, &there, NULL) >= 0 ? streq(here.s, there.s) : wait_check();
}

int safety_check_not_source(const PrepServer *server, Sink *sink, Source *source, Error *error) {
        const DestinationConfig *destination = sink->spec.destination;
        int r = is_the_source(sink, source, error);

        if (r <= 0)
                return r;
        FOREACH_ARRAY(t, server->tables, server->n_tables) {
                const SendRule *send = rule_send_to(&t->rule, destination);

                FOREACH_ARRAY(own, server->tables, server->n_tables) {
                        if (!rule_targets_table(t->table->schema, t->table->name, send, own->table))
                                continue;
                        error_fill(error, -ELOOP, MSG_CONFIG,
                                   "Destination %s is the source %s itself, and hde would write to its table %s.",
                                   destination->name, server->name, own->table->label);
                        error_hint(error,
                                   "Correct the url at %s. Or use \"as\" to send to tables that are not replicated.",
                                   destination->endpoint.location);
                        return -ELOOP;
                }
        }
        return 0;
}
