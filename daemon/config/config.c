#include "config/config.h"

#include "base/checksum.h"
#include "base/strv.h"

static void option_done(DriverOption *option) {
        free(option->name);
        free(option->value);
        free(option->location);
}

static void tls_done(TlsConfig *tls) {
        free(tls->ca);
        free(tls->cert);
        free(tls->key);
}

static void destination_done(DestinationConfig *d) {
        tls_done(&d->tls);
        strv_free(d->allow);
        FOREACH_ARRAY(option, d->options, d->n_options)
                option_done(option);
        free(d->options);
        option_done(&d->topic);
        option_done(&d->group_access);
        FOREACH_ARRAY(variable, d->variables, d->n_variables) {
                free(variable->name);
                free(variable->value);
        }
        free(d->variables);
        strv_free(d->groups);
        endpoint_done(&d->endpoint);
        free(d->name);
}

Config *config_free(Config *c) {
        if (!c)
                return NULL;

        FOREACH_ARRAY(node, c->nodes, c->n_nodes) {
                free(node->name);
                free(node->host);
        }
        FOREACH_ARRAY(server, c->servers, c->n_servers) {
                free(server->name);
                endpoint_done(&server->endpoint);
                free(server->folder);
                free(server->own_name);
                free(server->slot);
                free(server->publication);
                strv_free(server->queue_files);
        }
        FOREACH_ARRAY(destination, c->destinations, c->n_destinations)
                destination_done(destination);
        FOREACH_ARRAY(rule, c->rules, c->n_rules)
                table_rule_done(rule);

        tls_done(&c->receive.tls);
        free(c->nodes);
        free(c->servers);
        free(c->destinations);
        free(c->destinations_by_name);
        free(c->rules);
        free(c->path);
        free(c->state_folder);
        free(c->log_folder);
        return mfree(c);
}

const NodeConfig *config_node(const Config *c, const char *name) {
        FOREACH_ARRAY(node, c->nodes, c->n_nodes)
                if (streq(node->name, name))
                        return node;
        return NULL;
}

const ServerConfig *config_server(const Config *c, const char *name) {
        FOREACH_ARRAY(server, c->servers, c->n_servers)
                if (streq(server->name, name))
                        return server;
        return NULL;
}

const DestinationConfig *config_destination_like(const Config *c, const char *name) {
        for (size_t low = 0, high = c->n_destinations; low < high;) {
                size_t middle = low + (high - low) / 2;
                int order = name_compare(name, c->destinations_by_name[middle]->name);

                if (order == 0)
                        return c->destinations_by_name[middle];
                if (order < 0)
                        high = middle;
                else
                        low = middle + 1;
        }
        return NULL;
}

const DestinationConfig *config_destination(const Config *c, const char *name) {
        const DestinationConfig *d = config_destination_like(c, name);

        return d && streq(d->name, name) ? d : NULL;
}

bool destination_connects_alike(const DestinationConfig *a, const DestinationConfig *b) {
        if (a->n_options != b->n_options)
                return false;
        for (size_t i = 0; i < a->n_options; i++)
                if (!streq(a->options[i].name, b->options[i].name) || !streq(a->options[i].value, b->options[i].value))
                        return false;
        return a->mirror == b->mirror && streq(a->endpoint.url, b->endpoint.url) &&
               streq_ptr(a->topic.value, b->topic.value) && streq_ptr(a->group_access.value, b->group_access.value) &&
               streq_ptr(a->tls.ca, b->tls.ca) && streq_ptr(a->tls.cert, b->tls.cert) &&
               streq_ptr(a->tls.key, b->tls.key);
}

bool rule_is_for_server(const TableRule *rule, const ServerConfig *server) {
        return !rule->server || streq(rule->server, server->name);
}

static int rule_weight(const TableRule *rule) {
        return (rule->name ? 4 : 0) + (rule_is_for_all_schemas(rule) ? 0 : 2) + (rule->server ? 1 : 0);
}

const TableRule *config_rule(const Config *c, const ServerConfig *server, const char *schema, const char *name) {
        const TableRule *best = NULL;

        FOREACH_ARRAY(rule, c->rules, c->n_rules)
                if ((!rule->name || streq_ptr(rule->name, name)) && rule_covers_schema(rule, schema) &&
                    rule_is_for_server(rule, server) && (!best || rule_weight(rule) > rule_weight(best)))
                        best = rule;
        return best;
}

uint64_t config_rules_hash(const Config *c, const ServerConfig *server) {
        _cleanup_(buffer_done) Buffer b = {};
        uint64_t sum = 0;

        /* Add the hashes, so that the order of the entries does not matter. */
        FOREACH_ARRAY(rule, c->rules, c->n_rules)
                if (rule_is_for_server(rule, server)) {
                        buffer_reset(&b);
                        table_rule_encode(rule, &b);
                        sum += checksum(b.data, b.size, 0);
                }
        return sum;
}

const SendRule *rule_send_to(const TableRule *rule, const DestinationConfig *destination) {
        static const SendRule as_it_is = {};
        const SendRule *by_group = NULL;

        if (rule->exclude)
                return NULL;
        if (rule->n_sends == 0)
                return &as_it_is;

        FOREACH_ARRAY(send, rule->sends, rule->n_sends) {
                if (streq(send->to, destination->name))
                        return send;
                if (!by_group && send->to[0] == '@' && strv_contains(destination->groups, send->to + 1))
                        by_group = send;
        }
        return by_group;
}

/* An entry for all servers is ignored if an entry for SERVER overrides it. */
bool config_sends(const Config *c, const ServerConfig *server, const DestinationConfig *destination) {
        FOREACH_ARRAY(rule, c->rules, c->n_rules)
                if (rule_is_for_server(rule, server) && rule_send_to(rule, destination) &&
                    config_rule(c, server, rule->schema, rule->name) == rule)
                        return true;
        return false;
}
