/* The setting `tables`. */

#include "base/strv.h"
#include "change/identifier.h"
#include "config/parse/reader.h"

#define QUOTING_HINT \
        "A name that has capitals, spaces or signs needs quotes of its own: \"public.\\\"Order Lines\\\"\"."

/* An entry of `send` being parsed, with what the checks need to know about it. */
typedef struct SendDraft {
        SendRule send;
        const TableRule *rule;
        char **variables;
} SendDraft;

/* The entry of a `send` list that applies to one destination. */
typedef struct Choice {
        size_t send;  /* the entry's index plus one, or 0 */
        size_t rival; /* likewise, for a conflicting entry of another of its groups */
        bool by_name;
} Choice;

typedef struct SendList {
        TableRule *rule;
        struct {
                char **variables;
                unsigned line;
                size_t n_lacking;
        } * facts; /* for each of the rule's sends */
        size_t n_facts;
        Choice *choices;
} SendList;

/* If an earlier mistake prevented loading the destinations, references to them are not checked. */
static bool destinations_known(const Reader *r) {
        return r->config->destinations_by_name;
}

static void parse_to_group(Reader *r, const Item *item, char **to) {
        const Config *c = r->config;
        Nearest nearest = {};

        *to = ascii_lower_all(xstrdup(item->text));
        nearest.word = *to + 1;
        FOREACH_ARRAY(d, c->destinations, c->n_destinations)
                if (strv_contains(d->groups, nearest.word))
                        return;

        FOREACH_ARRAY(d, c->destinations, c->n_destinations)
                STRV_FOREACH(group, d->groups)
                        nearest_offer(&nearest, *group);
        reader_unknown(r, item, "group", &nearest, "Give at least one destination that group, or remove this entry.");
        *to = mfree(*to);
}

static void parse_to(Reader *r, const Item *item, void *field) {
        Nearest nearest = {.word = item->text};
        const Config *c = r->config;
        const DestinationConfig *d;
        char **to = field;

        if (!destinations_known(r) || r->n_mistakes > CONFIG_MISTAKES_MAX)
                return;
        if (item->text[0] == '@') {
                parse_to_group(r, item, to);
                return;
        }

        d = item->text[0] ? config_destination_like(c, item->text) : NULL;
        if (d) {
                *to = xstrdup(d->name);
                return;
        }
        FOREACH_ARRAY(known, c->destinations, c->n_destinations)
                nearest_offer(&nearest, known->name);
        reader_unknown(r, item, "destination", &nearest, "List it in destinations. A group is written \"@NAME\".");
}

static void parse_where(Reader *r, const Item *item, void *draft) {
        _cleanup_(error_done) Error error = {};
        SendDraft *d = draft;

        if (filter_parse(item->text, NULL, &d->variables, &error) >= 0)
                d->send.where = xstrdup(item->text);
        else if (strstr(item->text, "://"))
                /* Do not use the parser's message, which quotes the text. After a missing quote, the text may include a
                 * url with a password. */
                error_hint(reader_mistake(r, item->line, "Expected a condition for where."), "%s", error.hint);
        else
                reader_adopt(r, item->line, &error);
}

static void parse_as(Reader *r, const Item *item, void *draft) {
        SendDraft *d = draft;
        SendRule *send = &d->send;

        if (table_name_parse(item->text, &send->as_schema, &send->as_name) < 0 ||
            (isempty(send->as_schema) && !send->as_name))
                error_hint(reader_expected(r, item, "TABLE, SCHEMA.TABLE or SCHEMA.*"), QUOTING_HINT);
        else if (send->as_name && d->rule->schema && !d->rule->name)
                error_hint(reader_mistake(r, item->line, "as would give every table of a pattern the same name."),
                           "Write as = \"SCHEMA.*\" to move them to another schema, or give the table an entry of its "
                           "own.");
}

static const Setting send_settings[] = {
        {"to", parse_to, offsetof(SendDraft, send.to), .required = "\"replica\""},
        {"where", parse_where},
        {"as", parse_as},
        {},
};

static bool sends_agree(const SendRule *a, const SendRule *b) {
        return streq_ptr(a->where, b->where) && streq_ptr(a->as_schema, b->as_schema) &&
               streq_ptr(a->as_name, b->as_name);
}

/* Records which destinations the last entry of `send` applies to. Returns false if the entry repeats an earlier one. */
static bool assign_last_send(const Config *c, SendList *list) {
        size_t number = list->rule->n_sends;
        const char *to = list->rule->sends[number - 1].to;

        if (to[0] != '@') {
                Choice *choice = &list->choices[config_destination_like(c, to) - c->destinations];
                bool repeated = choice->by_name;

                *choice = (Choice){.send = number, .by_name = true};
                return !repeated;
        }

        for (size_t i = 0; i + 1 < number; i++)
                if (streq(list->rule->sends[i].to, to))
                        return false;
        for (size_t i = 0; i < c->n_destinations; i++) {
                Choice *choice = &list->choices[i];

                if (choice->by_name || !strv_contains(c->destinations[i].groups, to + 1))
                        continue;
                if (!choice->send)
                        choice->send = number;
                else if (!sends_agree(&list->rule->sends[choice->send - 1], &list->rule->sends[number - 1]))
                        choice->rival = number;
        }
        return true;
}

static void parse_send(Reader *r, const Item *item, void *send_list) {
        SendList *list = send_list;
        TableRule *rule = list->rule;
        SendDraft d = {.rule = rule};
        bool known;

        read_group(r, item, "an entry of send", send_settings, &d);
        known = d.send.to;
        if (!known)
                d.send.to = xstrdup("");
        *ARRAY_ADD(rule->sends, rule->n_sends) = d.send;
        *ARRAY_ADD(list->facts, list->n_facts) = (typeof(*list->facts)){d.variables, item->line};

        if (known && !assign_last_send(r->config, list))
                error_hint(reader_mistake(r, item->line, "send names %s twice.", d.send.to),
                           "Keep one entry. Two conditions can be joined with OR.");
}

static const char *variable_lacking(const DestinationConfig *d, char *const *names) {
        STRV_FOREACH(name, names)
                if (!filter_variable_find(d->variables, d->n_variables, *name))
                        return *name;
        return NULL;
}

static void check_choices(Reader *r, SendList *list) {
        const Config *c = r->config;

        /* Count first, so that a whole group that lacks a variable causes only one message. */
        for (size_t i = 0; i < c->n_destinations; i++) {
                const Choice *choice = &list->choices[i];

                if (choice->send && variable_lacking(&c->destinations[i], list->facts[choice->send - 1].variables))
                        list->facts[choice->send - 1].n_lacking++;
        }

        for (size_t i = 0; i < c->n_destinations; i++) {
                const DestinationConfig *d = &c->destinations[i];
                const Choice *choice = &list->choices[i];
                typeof(list->facts) facts = choice->send ? &list->facts[choice->send - 1] : NULL;
                const char *name = facts && facts->n_lacking > 0 ? variable_lacking(d, facts->variables) : NULL;

                if (choice->rival) {
                        const SendRule *a = &list->rule->sends[choice->send - 1];
                        const SendRule *b = &list->rule->sends[choice->rival - 1];

                        error_hint(reader_mistake(r, list->facts[choice->rival - 1].line,
                                                  "Destination %s is in both %s and %s, whose entries differ.", d->name,
                                                  a->to, b->to),
                                   "Add an entry with to = \"%s\", which overrides both.", d->name);
                }
                if (!name)
                        continue;

                Error *error = reader_mistake(r, facts->line, "where uses :%s, which destination %s does not set.",
                                              name, d->name);
                if (facts->n_lacking > 1)
                        error_detail(error, "%zu destinations of this group lack a variable.", facts->n_lacking);
                error_hint(error, "Add vars = { %s = ...; }; to the destination.", name);
                facts->n_lacking = 0;
        }
}

static void parse_sends(Reader *r, const Item *item, void *rule) {
        SendList list = {.rule = rule, .choices = xnew0(Choice, r->config->n_destinations)};

        read_list(r, item, parse_send, &list);
        if (list.n_facts > 0)
                check_choices(r, &list);

        FOREACH_ARRAY(facts, list.facts, list.n_facts)
                strv_free(facts->variables);
        free(list.facts);
        free(list.choices);
}

static void parse_table_name(Reader *r, const Item *item, void *table_rule) {
        TableRule *rule = table_rule;

        if (table_name_parse(item->text, &rule->schema, &rule->name) < 0)
                error_hint(
                        reader_expected(r, item, "SCHEMA.TABLE or SCHEMA.*"), "%s",
                        strpbrk(item->text, "*%")
                                ? "A * can only stand for the whole table part, as in \"public.*\", or for both parts: \"*.*\"."
                        : strchr(item->text, ',') ? "Give each table a string of its own."
                                                  : QUOTING_HINT);
        else if (!rule->schema)
                error_hint(reader_expected(r, item, "SCHEMA.TABLE or SCHEMA.*"),
                           "Put the schema before it, as in \"public.%s\".",
                           !rule->name                 ? "*"
                           : name_is_valid(rule->name) ? rule->name
                                                       : "orders");
}

static void parse_rule_server(Reader *r, const Item *item, void *field) {
        Nearest nearest = {.word = item->text};

        FOREACH_ARRAY(server, r->config->servers, r->config->n_servers)
                if (name_compare(server->name, item->text) == 0) {
                        *(char **) field = xstrdup(server->name);
                        return;
                }

        *(char **) field = xstrdup(item->text);
        if (r->config->n_servers == 0)
                return;
        FOREACH_ARRAY(server, r->config->servers, r->config->n_servers)
                nearest_offer(&nearest, server->name);
        reader_unknown(r, item, "server", &nearest, "List it in servers, or leave the setting out for all servers.");
}

static void parse_column_name(Reader *r, const Item *item, void *field) {
        const char *rest = item->text;
        char *name = rest ? identifier_take(&rest) : NULL;

        if (name && !*rest) {
                *(char **) field = name;
                return;
        }
        free(name);
        error_hint(reader_expected(r, item, "the name of one column"),
                   "A name that has capitals, spaces or signs needs quotes of its own: \"\\\"Unit Price\\\"\".");
}

static void parse_column(Reader *r, const Item *item, void *table_rule) {
        _cleanup_free_ char *name = NULL;
        TableRule *rule = table_rule;

        parse_column_name(r, item, &name);
        if (!name)
                return;

        if (strv_contains(rule->columns, name))
                error_hint(reader_mistake(r, item->line, "columns names %s twice.", name), "Remove one.");
        else if (streq_ptr(rule->origin, name))
                error_hint(reader_mistake(r, item->line, "%s is both in columns and the origin.", name),
                           "origin names a column that only the destination has. Choose another name for it.");
        else
                strv_add(&rule->columns, name);
}

static void parse_columns(Reader *r, const Item *item, void *table_rule) {
        TableRule *rule = table_rule;

        if (rule->schema && !rule->name)
                error_hint(reader_mistake(r, item->line, "columns cannot be given for a pattern."),
                           "Give the table an entry of its own, which overrides the pattern.");
        else
                read_list(r, item, parse_column, rule);
}

#define FIELD(name) offsetof(TableRule, name)

static const Setting table_settings[] = {
        {"name", parse_table_name, .required = "\"public.orders\""},
        {"server", parse_rule_server, FIELD(server)},
        {"exclude", parse_flag, FIELD(exclude), "false"},
        {"insertonly", parse_flag, FIELD(insert_only), "false"},
        {"origin", parse_column_name, FIELD(origin)},
        {"columns", parse_columns, .min = 1, .max = RULE_COLUMNS_MAX, .aggregate = true},
        {"send", parse_sends, .min = 1, .max = 2 * SENDMST_DESTINATIONS_MAX, .aggregate = true},
        {},
};

static void parse_table(Reader *r, const Item *item, void *config) {
        _cleanup_(buffer_done) Buffer encoded = {};
        Config *c = config;
        TableRule *rule = ARRAY_ADD(c->rules, c->n_rules);

        rule->location = reader_location(r, item->line);
        read_group(r, item, "an entry of tables", table_settings, rule);
        if (rule->exclude && rule->n_sends > 0)
                error_hint(reader_mistake(r, item_member_line(item, "send"), "An excluded table cannot have send."),
                           "exclude keeps it from every destination. To keep it from some, remove exclude and let "
                           "send name the others.");

        table_rule_encode(rule, &encoded);
        reader_hash(r, encoded.data, encoded.size);
}

static int text_compare(const char *a, const char *b) {
        return a && b ? strcmp(a, b) : !!a - !!b;
}

static int subject_compare(const TableRule *a, const TableRule *b) {
        int order = text_compare(a->name, b->name);

        if (order == 0)
                order = text_compare(a->schema, b->schema);
        return order != 0 ? order : text_compare(a->server, b->server);
}

static int rule_compare(const void *x, const void *y) {
        const TableRule *a = *(const TableRule *const *) x, *b = *(const TableRule *const *) y;
        int order = subject_compare(a, b);

        return order != 0 ? order : (a > b) - (a < b);
}

void parse_tables(Reader *r, const Item *item, void *config) {
        _cleanup_free_ const TableRule **sorted = NULL;
        Config *c = config;

        read_list(r, item, parse_table, c);

        sorted = xnew0(const TableRule *, c->n_rules);
        for (size_t i = 0; i < c->n_rules; i++)
                sorted[i] = &c->rules[i];
        qsort(sorted, c->n_rules, sizeof(const TableRule *), rule_compare);

        for (size_t i = 1; i < c->n_rules; i++) {
                const TableRule *earlier = sorted[i - 1], *rule = sorted[i];

                if (rule->schema && subject_compare(earlier, rule) == 0)
                        error_hint(reader_mistake(r, item_element_line(item, (size_t) (rule - c->rules)),
                                                  "%s.%s already has an entry, on line %u.",
                                                  rule_is_for_all_schemas(rule) ? "*" : rule->schema,
                                                  rule->name ? rule->name : "*",
                                                  item_element_line(item, (size_t) (earlier - c->rules))),
                                   "Merge the two entries. The send setting of one entry can treat each destination "
                                   "differently.");
        }
}
