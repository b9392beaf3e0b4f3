#include "schema/rule_change.h"

#include "base/checksum.h"
#include "base/strv.h"
#include "log/log.h"
#include "schema/inherited_rule.h"
#include "schema/mapping.h"
#include "state/server_status.h"

/* What a rule gives a destination of a table. */
typedef struct Share {
        bool is_sent;
        uint64_t mapping;
} Share;

static Share share_of(const Table *table, const TableRule *rule, const DestinationConfig *destination) {
        const SendRule *send = rule && destination ? rule_send_to(rule, destination) : NULL;

        return (Share){send, send ? mapping_hash(table, rule, send, destination) : 0};
}

/* A table that was renamed at the source keeps the entry of its old name, unless the new name has one of its own. A
 * child has its parent's entry in the same way. */
static const TableRule *find_configured_rule(const Config *config, const ServerConfig *server, const Table *table,
                                             const char *rule_schema, const char *rule_name) {
        const TableRule *rule = config_rule(config, server, table->schema, table->name);

        if (rule && (rule->name || (!rule_name && (table->n_parents == 0 || rule->exclude))))
                return rule;
        return config_rule(config, server, rule_schema, rule_name ?: table->name) ?: rule;
}

RuleGrant rule_grant_of(const PrepTable *table, const DestinationConfig *destination) {
        const TableRule *rule = &table->rule;

        return (RuleGrant){xstrdup(rule->schema), xstrdup(rule->name),
                           share_of(table->table, rule, destination).mapping, rule->insert_only};
}

void rule_grant_done(RuleGrant *grant) {
        free(grant->schema);
        free(grant->name);
}

bool rules_allow_grant(const Config *config, const ServerConfig *server, const char *destination,
                       const Table *definition, const RuleGrant *grant) {
        const TableRule *rule = find_configured_rule(config, server, definition, grant->schema, grant->name);
        const DestinationConfig *to = config_destination(config, destination);
        _cleanup_(table_rule_done) TableRule inherited = {};
        Share configured = share_of(definition, rule, to);

        if (configured.is_sent && configured.mapping != grant->mapping && rule->name &&
            !(streq(rule->name, definition->name) && streq(rule->schema, definition->schema))) {
                rule_choice_copy(&(RuleChoice){rule, .is_inherited = true}, &inherited);
                configured = share_of(definition, &inherited, to);
        }
        return configured.is_sent && configured.mapping == grant->mapping && rule->insert_only == grant->insert_only;
}

bool rules_allow_table(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                       const PrepTable *table) {
        if (!rule_send_to(&table->rule, destination))
                return true;

        _cleanup_(rule_grant_done) RuleGrant grant = rule_grant_of(table, destination);
        return rules_allow_grant(config, server, destination->name, table->table, &grant);
}

static const PrepTable *find_forbidden_table(const Config *config, const ServerConfig *server,
                                             const DestinationConfig *destination, const PrepServer *prepared) {
        FOREACH_ARRAY(t, prepared->tables, prepared->n_tables)
                if (!rules_allow_table(config, server, destination, t))
                        return t;
        return NULL;
}

static int refuse_outdated(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                           const PrepTable *table, Error *error) {
        error_fill(error, -ESTALE, MSG_RULES_OUTDATED,
                   "Nothing is sent from %s to %s, because %s and the prep file disagree on what it may get of %s.",
                   server->name, destination->name, config->path, table->table->label);
        error_hint(error, "To apply the edit, run: hdectl reload. Without systemd, run hdeprep and start this sender "
                          "again.");
        error_table(error, table->table->label);
        return -ESTALE;
}

void prepared_destination_done(PreparedDestination *d) {
        d->file = config_free(d->file);
}

int rules_check_prepared(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                         const PrepServer *prepared, PreparedDestination *ret, Error *error) {
        _cleanup_(prepared_destination_done) PreparedDestination d = {*destination};
        _cleanup_(error_list_done) ErrorList problems = {};

        d.rules_are_outdated = prepared->rules_hash != config_rules_hash(config, server);
        if (d.rules_are_outdated && config_load(config->path, &d.file, &problems) >= 0 &&
            prepared->rules_hash == config_rules_hash(d.file, server) &&
            config_destination(d.file, destination->name)) {
                const DestinationConfig *newer = config_destination(d.file, destination->name);

                d.destination.groups = newer->groups;
                d.destination.variables = newer->variables;
                d.destination.n_variables = newer->n_variables;
                d.rules_are_outdated = false;
        }

        const PrepTable *forbidden =
                d.rules_are_outdated ? find_forbidden_table(config, server, destination, prepared) : NULL;
        if (forbidden)
                return refuse_outdated(config, server, destination, forbidden, error);

        *ret = TAKE_STRUCT(d);
        return 0;
}

int rules_check_still_sent(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                           const PrepTable *table, Error *error) {
        const TableRule *rule =
                find_configured_rule(config, server, table->table, table->rule.schema, table->rule.name);

        if (rule_send_to(&table->rule, destination) || !share_of(table->table, rule, destination).is_sent)
                return 0;
        return refuse_outdated(config, server, destination, table, error);
}

void earlier_rules_done(EarlierRules *earlier) {
        earlier->prep = prep_free(earlier->prep);
        map_done(&earlier->served);
}

static uint64_t pair_key(const ServerConfig *server, const char *destination) {
        return checksum(destination, strlen(destination), checksum(server->name, strlen(server->name), 0));
}

void earlier_rules_load(const Config *config, EarlierRules *ret) {
        *ret = (EarlierRules){};
        if (prep_load(config, &ret->prep, NULL) < 0)
                return;

        FOREACH_ARRAY(server, config->servers, config->n_servers) {
                _cleanup_(server_status_freep) ServerStatus *status = NULL;
                _cleanup_free_ DestinationEntry *entries = NULL;
                size_t n = 0;

                if (server_status_open(server, false, &status, NULL) < 0 ||
                    server_status_list(status, &entries, &n, NULL) < 0)
                        continue;
                FOREACH_ARRAY(entry, entries, n)
                        if (entry->record.stored > 0)
                                map_put(&ret->served, pair_key(server, entry->name), ret->prep);
        }
}

static void warn_of_table(const EarlierRules *earlier, const Config *config, const ServerConfig *server,
                          const PrepTable *before, const PrepTable *after, bool still_sent) {
        const DestinationConfig *first = NULL;
        _cleanup_(error_done) Error warning = {};
        size_t n = 0;

        FOREACH_ARRAY(destination, config->destinations, config->n_destinations) {
                if (!map_get(&earlier->served, pair_key(server, destination->name)))
                        continue;

                const SinkOps *ops = sink_find(&destination->endpoint, NULL);
                Share was = share_of(before->table, &before->rule, destination);
                Share is = share_of(before->table, after ? &after->rule : NULL, destination);

                if (!was.is_sent || is.is_sent != still_sent || is.mapping == was.mapping || !ops ||
                    !(ops->features & SINK_TABLES))
                        continue;
                first = first ?: destination;
                n++;
        }
        if (!first)
                return;

        _cleanup_free_ char *word = text_shell_words((char *[]){(after ?: before)->table->label, NULL});
        _cleanup_free_ char *others = n > 1 ? xasprintf(" and %zu other destination%s", n - 1, plural(n - 1)) : NULL;

        error_fill(&warning, 0, MSG_ROWS_LEFT,
                   "The rules for table %s of %s have changed for %s%s. Rows sent before are still there.",
                   before->table->label, server->name, first->name, others ?: "");
        if (still_sent)
                error_hint(
                        &warning,
                        "Unless the table is still being copied, the sender stops until they are replaced with: hdectl resync %s:%s%s",
                        server->name, first->name, word);
        else
                error_hint(&warning, "The table is no longer sent. To remove them, run: hdectl purge %s:%s",
                           server->name, first->name);
        error_table(&warning, before->table->label);
        log_error(&warning);
}

static void warn_of_server(const EarlierRules *earlier, const Config *config, const ServerConfig *server,
                           const PrepServer *after) {
        const PrepServer *before = prep_server(earlier->prep, server->name);

        if (!before || !after || before->rules_hash == after->rules_hash)
                return;

        FOREACH_ARRAY(t, before->tables, before->n_tables) {
                const PrepTable *now = prep_table_or_dropped(after, t->table->id);

                if ((now && now->dropped > 0) || prep_left_out(after, t->table->label))
                        continue;
                warn_of_table(earlier, config, server, t, now, /* still_sent= */ false);
                warn_of_table(earlier, config, server, t, now, /* still_sent= */ true);
        }
}

void earlier_rules_warn_of_leftovers(const EarlierRules *earlier, const Config *config) {
        _cleanup_(prep_freep) Prep *now = NULL;

        if (earlier->prep && prep_load(config, &now, NULL) >= 0)
                FOREACH_ARRAY(server, config->servers, config->n_servers)
                        warn_of_server(earlier, config, server, prep_server(now, server->name));
}
