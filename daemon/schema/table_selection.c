#include "schema/table_selection.h"

#include "base/strv.h"
#include "schema/former_partitions.h"
#include "schema/inherited_rule.h"
#include "schema/mapping.h"

#define PLACE_FORMAT "%s: table %s of %s"

typedef struct Compiler {
        const Config *config;
        const ServerConfig *server;
        SelectionOptions options;
        PrepServer prep;
        ErrorList *problems;
        bool failed;
        Error no_right; /* one message for all tables */
        size_t n_without_right;
} Compiler;

int table_selection_describe(const Config *config, Source *source, const PrepServer *prep, Catalogue *ret,
                             Error *error) {
        _cleanup_(strv_freep) char **schemas = NULL;

        if (config)
                FOREACH_ARRAY(rule, config->rules, config->n_rules)
                        if (rule_is_for_server(rule, source->server) && !strv_contains(schemas, rule->schema))
                                strv_add(&schemas, rule->schema);
        if (prep)
                prep_add_schemas(prep, &schemas);
        return source->ops->describe(source, schemas, ret, error);
}

void left_out_to_error(const char *server, const LeftOut *left, Error *ret) {
        error_fill(ret, -EINVAL, MSG_TABLE_LEFT_OUT, "Table %s of %s is left out: %s", left->label, server,
                   left->reason);
        error_table(ret, left->label);
}

static Error *add_mistake(Compiler *c) {
        c->failed = true;
        return error_list_add(c->problems);
}

static bool rule_names_table(const TableRule *rule, const Table *table) {
        return streq_ptr(rule->name, table->name) && streq(rule->schema, table->schema);
}

static void leave_out(Compiler *c, const Table *table, const char *why, const char *ways_out) {
        LeftOut *left = ARRAY_ADD(c->prep.left_out, c->prep.n_left_out);

        *left = (LeftOut){xstrdup(table->label), xasprintf("%s. %s", why, ways_out)};
        left_out_to_error(c->server->name, left, error_list_add(c->problems));
}

/* A table that was asked for by name is refused. One that a pattern or a parent has brought is left out. */
static void cannot_take(Compiler *c, const TableRule *rule, const Table *table, const char *why, const char *ways_out) {
        Error *error;

        if (c->options.following || !rule_names_table(rule, table)) {
                leave_out(c, table, why, ways_out);
                return;
        }

        error = add_mistake(c);
        error_fill(error, -EINVAL, MSG_TABLE_UNUSABLE, PLACE_FORMAT " cannot be replicated: %s.", rule->location,
                   table->label, c->server->name, why);
        error_hint(error, "%s", ways_out);
        error_table(error, table->label);
}

static void lacks_right(Compiler *c, const SourceTable *t) {
        Error *error = &c->no_right;

        if (c->n_without_right++ == 0) {
                error_fill(error, -EACCES, MSG_SOURCE_PRIVILEGE, "hde's user at source %s may not publish or read %s",
                           c->server->name, t->table->label);
                error_add_statements(error, "Run:", (char *[]){t->no_right, NULL});
                error_table(error, t->table->label);
                return;
        }
        if (c->n_without_right <= 20) {
                string_replace(&error->message, xasprintf("%s, %s", error->message, t->table->label));
                error_add_statements(error, "Run:", (char *[]){t->no_right, NULL});
        }
}

static int check_where(const TableRule *rule, const SourceTable *t, const char *where, Error *error) {
        const Table *table = t->table;
        _cleanup_(strv_freep) char **columns = NULL;
        int r;

        r = filter_parse(where, &columns, NULL, error);
        if (r < 0 || rule->insert_only || table->identity == IDENTITY_FULL || t->can_become_full)
                return r;

        STRV_FOREACH(name, columns) {
                int i = table_find_column(table, *name);

                if (i < 0 || table->columns[i].key > 0)
                        continue;
                error_fill(
                        error, -EINVAL, MSG_TABLE_UNUSABLE,
                        "\"where\" needs the old value of column %s in updates and deletes, which the WAL does not contain.",
                        *name);
                if (t->cannot_be_full)
                        error_hint(error, "Filter on key columns alone, or set insertonly.");
                else
                        error_hint(
                                error,
                                "Run: ALTER TABLE %s REPLICA IDENTITY FULL; Or filter on key columns alone, or set insertonly.",
                                table->label);
                return -EINVAL;
        }
        return 0;
}

static int check_mappings(const Compiler *c, const TableRule *rule, const SourceTable *t, Error *error) {
        const Table *table = t->table;
        int r;

        STRV_FOREACH(name, rule->columns)
                if (table_find_column(table, *name) < 0) {
                        error_fill(error, -ENOENT, MSG_TABLE_UNKNOWN, "the WAL has no column %s for this table.",
                                   *name);
                        error_hint(error, "Correct \"columns\". Generated columns are not in the WAL.");
                        return -ENOENT;
                }

        FOREACH_ARRAY(send, rule->sends, rule->n_sends) {
                r = send->where ? check_where(rule, t, send->where, error) : 0;
                if (r < 0)
                        return r;
        }

        /* Without `send`, all destinations have the same mapping, so checking one is enough. */
        FOREACH_ARRAY(destination, c->config->destinations, c->config->n_destinations) {
                const SendRule *send = rule_send_to(rule, destination);
                _cleanup_(mapping_freep) Mapping *mapping = NULL;

                r = send ? mapping_new(table, rule, send, c->server, destination, &mapping, error) : 0;
                if (r < 0 || rule->n_sends == 0)
                        return r;
        }
        return 0;
}

/* Whether TABLE has kept the entry of its former name, but another table has that name now, and `as` would make both
 * one table at a destination. */
static bool is_superseded(const Catalogue *catalogue, const TableRule *rule, const Table *table) {
        bool has_fixed_name = false;

        FOREACH_ARRAY(send, rule->sends, rule->n_sends)
                has_fixed_name = has_fixed_name || send->as_name;
        if (!has_fixed_name || rule_names_table(rule, table))
                return false;

        FOREACH_ARRAY(other, catalogue->tables, catalogue->n_tables)
                if (rule_names_table(rule, other->table))
                        return true;
        return false;
}

static void compile_table(Compiler *c, const Catalogue *catalogue, const SourceTable *t) {
        const Table *table = t->table;
        RuleChoice choice =
                rule_choose(c->config, c->server, c->options.following, c->options.earlier, catalogue, table);
        const TableRule *rule = choice.rule;
        _cleanup_(error_done) Error error = {};
        _cleanup_free_ char *ways_out = NULL;

        if (t->parent && rule && rule->name && !c->options.following) {
                ways_out = xasprintf("Name %s instead: its partitions are replicated as that one table.", t->parent);
                cannot_take(c, rule, table, "it is a partition", ways_out);
        }
        if (!rule || t->parent || (t->owner == OWNER_EXTENSION && !rule_names_table(rule, table)))
                return;

        /* Such a table is excluded from now on, or a pattern could send what its entry has kept back. */
        if (!choice.is_inherited && is_superseded(catalogue, rule, table)) {
                *ARRAY_ADD(c->prep.excluded, c->prep.n_excluded) = table->id;
                leave_out(c, table, "another table has taken its name and its entry",
                          "Run hdeprep to replicate it. To keep it out, first exclude it under its new name.");
                return;
        }

        const WithheldPartition *withheld =
                rule->name || rule->exclude ? NULL : former_partitions_find_withheld(&c->prep, table->id, rule);
        if (withheld && withheld->restriction == 0)
                *ARRAY_ADD(c->prep.excluded, c->prep.n_excluded) = table->id;
        else if (withheld)
                leave_out(c, table, "it was a partition of a table whose entry has other \"columns\" or \"send\"",
                          "Give it an entry of its own in \"tables\", or exclude it, and run hdeprep.");
        if (withheld)
                return;

        /* A table that was excluded stays excluded when it is renamed, unless an entry asks for the new name. */
        if (rule->exclude || (c->options.following && !rule_names_table(rule, table) &&
                              prep_excludes(c->options.following, table->id))) {
                *ARRAY_ADD(c->prep.excluded, c->prep.n_excluded) = table->id;
                if (!rule->exclude)
                        cannot_take(
                                c, rule, table, "it was excluded under another name",
                                "Run hdeprep to replicate it. To keep it out, first exclude it under its new name.");
                return;
        }

        if (choice.is_disputed) {
                cannot_take(c, rule, table, "it inherits from tables whose entries differ",
                            "Give it an entry of its own in \"tables\", and run hdeprep.");
                return;
        }

        bool becomes_full = t->can_become_full && !rule->insert_only;
        if (t->no_log || (c->server->publication && t->published < publication_of(rule))) {
                cannot_take(c, rule, table, t->no_log ? t->no_log : "the publication leaves out updates or deletes",
                            "Fix that, or set exclude = true for it in \"tables\". Then run hdeprep.");
                return;
        }
        if (becomes_full && !t->may_alter && c->options.need_rights) {
                cannot_take(c, rule, table, "it has no key, and hde's user may not give it REPLICA IDENTITY FULL",
                            "Have a superuser run what hdeprep --sql prints. Then run hdeprep.");
                return;
        }
        if (table->identity == IDENTITY_NONE && !rule->insert_only && !becomes_full) {
                ways_out = xasprintf(
                        "Give it a primary key%s run: ALTER TABLE %s REPLICA IDENTITY %s; Or set insertonly = "
                        "true or exclude = true for it in \"tables\"%s. Then run hdeprep.",
                        t->cannot_be_full ? " if it has none, and" : ", or", table->label,
                        t->cannot_be_full ? "DEFAULT" : "FULL",
                        t->cannot_be_full || c->server->keyless_full ? "" : ", or keyless = \"full\" for the server");
                cannot_take(c, rule, table, t->no_identity, ways_out);
                return;
        }

        /* An extension's table usually belongs to a superuser, and is no reason to refuse the whole database. */
        if (t->no_right && (c->options.following ? !prep_table(c->options.following, table->id)
                                                 : c->options.need_rights && t->owner == OWNER_SHARED)) {
                ways_out = xasprintf("Run: %s", t->no_right);
                cannot_take(c, rule, table, "hde's user may not publish or read it", ways_out);
                return;
        }
        if (t->no_right && c->options.need_rights && !c->options.following)
                lacks_right(c, t);
        if (check_mappings(c, rule, t, &error) < 0) {
                if (c->options.following ? !prep_table(c->options.following, table->id)
                                         : choice.is_inherited && rule->name) {
                        _cleanup_free_ char *why = xstrndup(error.message, strlen(error.message) - 1);

                        cannot_take(c, rule, table, why,
                                    error.hint ? error.hint : "Correct \"tables\", and run hdeprep.");
                        return;
                }
                string_replace(&error.message,
                               xasprintf(PLACE_FORMAT ": %s", rule->location ? rule->location : c->config->path,
                                         table->label, c->server->name, error.message));
                error_table(&error, table->label);
                error_move(add_mistake(c), &error);
                return;
        }

        PrepTable *added = ARRAY_ADD(c->prep.tables, c->prep.n_tables);
        added->table = table_copy(table);
        if (becomes_full)
                added->table->identity = IDENTITY_FULL;
        added->fingerprint = xstrdup(t->fingerprint);
        added->inherits_rule = choice.is_inherited;
        rule_choice_copy(&choice, &added->rule);
}

static void check_new_partition(Compiler *c, const SourceTable *t) {
        const PrepServer *known = c->options.following;

        if (!t->parent || prep_table(&c->prep, t->parent_id) ||
            (!prep_table(known, t->table->id) && !prep_left_out(known, t->table->label)))
                return;

        _cleanup_free_ char *why = xasprintf("it has become a partition of %s, which is not replicated", t->parent);
        leave_out(c, t->table, why,
                  "Run hdeprep. To go on replicating these rows, first add the parent table to \"tables\".");
}

static void check_rule_is_used(Compiler *c, const TableRule *rule, const Catalogue *catalogue) {
        _cleanup_free_ char *label = NULL;
        Error *error;

        FOREACH_ARRAY(t, catalogue->tables, catalogue->n_tables)
                if (rule_covers_schema(rule, t->table->schema) && (!rule->name || streq(t->table->name, rule->name)))
                        return;

        /* Warn of an exclusion that matches nothing too: if it is misspelt, the table that it meant is replicated. */
        if (!rule->name || rule->exclude) {
                label = rule_label(rule);
                error_fill(error_list_add(c->problems), -ENOENT, MSG_PATTERN_EMPTY, "%s: %s matches no table of %s.",
                           rule->location, label, c->server->name);
                return;
        }

        label = table_label(rule->schema, rule->name);
        error = add_mistake(c);
        error_fill(error, -ENOENT, MSG_TABLE_UNKNOWN, "%s: source %s has no table %s.", rule->location, c->server->name,
                   label);
        error_hint(error, "Correct the name in \"tables\"; write capitals in double quotes, as in SQL.%s",
                   c->config->n_servers > 1 && !rule->server ? " If only one server has it, set \"server\" for it."
                                                             : "");
        error_table(error, label);
}

int table_selection_compile(const Config *config, const Source *source, const Catalogue *catalogue,
                            const SelectionOptions *options, PrepServer *ret, ErrorList *problems) {
        Config as_prepared = *config;
        Compiler c = {&as_prepared, source->server, *options, .problems = problems};

        if (options->following) {
                as_prepared.rules = options->following->rules;
                as_prepared.n_rules = options->following->n_rules;
        }
        c.prep = (PrepServer){xstrdup(c.server->name), xstrdup(source->database),
                              .rules_hash = config_rules_hash(c.config, c.server)};

        FOREACH_ARRAY(rule, c.config->rules, c.config->n_rules) {
                if (!rule_is_for_server(rule, c.server))
                        continue;
                table_rule_copy(rule, ARRAY_ADD(c.prep.rules, c.prep.n_rules));
                if (!options->following)
                        check_rule_is_used(&c, rule, catalogue);
        }
        former_partitions_collect(c.config, c.server, options->following, options->following ?: options->earlier,
                                  catalogue, &c.prep);
        FOREACH_ARRAY(t, catalogue->tables, catalogue->n_tables)
                compile_table(&c, catalogue, t);
        FOREACH_ARRAY(t, catalogue->tables, catalogue->n_tables)
                if (options->following)
                        check_new_partition(&c, t);

        if (c.n_without_right > 0) {
                string_replace(&c.no_right.message,
                               xasprintf("%s%s.", c.no_right.message, c.n_without_right > 20 ? " and others" : ""));
                error_move(add_mistake(&c), &c.no_right);
        }

        *ret = c.prep;
        return c.failed ? -EINVAL : 0;
}
