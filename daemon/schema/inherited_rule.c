#include "schema/inherited_rule.h"

#include "base/strv.h"

void rule_choice_copy(const RuleChoice *choice, TableRule *ret) {
        table_rule_copy(choice->rule, ret);
        FOREACH_ARRAY(send, ret->sends, choice->is_inherited ? ret->n_sends : 0)
                send->as_name = mfree(send->as_name);
}

static void encode_effect(const TableRule *rule, Buffer *out) {
        TableRule unnamed = *rule;

        unnamed.schema = unnamed.name = unnamed.server = NULL;
        table_rule_encode(&unnamed, out);
}

bool rules_send_alike(const TableRule *a, const TableRule *b) {
        _cleanup_(buffer_done) Buffer x = {}, y = {};

        encode_effect(a, &x);
        encode_effect(b, &y);
        return x.size == y.size && memcmp(x.data, y.data, x.size) == 0;
}

static bool sends_everything(const TableRule *rule) {
        return rules_send_alike(rule, &(TableRule){});
}

typedef struct Chooser {
        const Config *config;
        const ServerConfig *server;
        const PrepServer *known, *earlier;
        const Catalogue *catalogue;
} Chooser;

static RuleChoice choose_for_table(const Chooser *c, const Table *table);

/* An excluded table passes on what it would have inherited. Of two parents, one whose rule holds something back
 * decides. */
static RuleChoice choose_among_parents(const Chooser *c, const Table *table) {
        RuleChoice choice = {.is_inherited = true};

        FOREACH_ARRAY(id, table->parents, table->n_parents) {
                const SourceTable *parent = catalogue_find(c->catalogue, *id);
                RuleChoice other = parent ? choose_for_table(c, parent->table) : (RuleChoice){};

                if (other.rule && (other.rule->exclude || (c->known && prep_excludes(c->known, *id))))
                        other = choose_among_parents(c, parent->table);
                if (!other.rule)
                        continue;

                choice.is_disputed = choice.is_disputed || other.is_disputed;
                if (!choice.rule || (sends_everything(choice.rule) && !sends_everything(other.rule)))
                        choice.rule = other.rule;
                else if (!sends_everything(other.rule) && !rules_send_alike(choice.rule, other.rule))
                        choice.is_disputed = true;
        }
        return choice;
}

/* The entry that has sent TABLE under a former name, if it holds anything back. */
static const TableRule *find_former_entry(const Chooser *c, const Table *table) {
        const PrepTable *t = c->earlier ? prep_table(c->earlier, table->id) : NULL;
        const TableRule *entry = t && t->rule.name && !t->inherits_rule
                                         ? config_rule(c->config, c->server, t->rule.schema, t->rule.name)
                                         : NULL;

        return entry && entry->name && !entry->exclude && !sends_everything(entry) ? entry : NULL;
}

static RuleChoice choose_for_table(const Chooser *c, const Table *table) {
        const TableRule *rule = config_rule(c->config, c->server, table->schema, table->name);
        const PrepTable *known = c->known ? prep_table(c->known, table->id) : NULL;
        bool keeps_own_entry = known && known->rule.name && !known->inherits_rule;

        if (rule && rule->name)
                return (RuleChoice){rule};
        if (rule && !rule->exclude && find_former_entry(c, table))
                return (RuleChoice){find_former_entry(c, table)};

        /* A pattern that holds something back of the child decides if the parents' rule does not. */
        RuleChoice inherited =
                keeps_own_entry || (rule && rule->exclude) ? (RuleChoice){} : choose_among_parents(c, table);
        if (inherited.rule && !(rule && sends_everything(inherited.rule) && !sends_everything(rule)))
                return inherited;

        /* A renamed table keeps its own rule, or a pattern could send all of a table of which that rule sent only a
         * part. So does one that has ceased to inherit. */
        if (known && (!rule || (known->rule.name && !inherited.rule && !(known->inherits_rule && rule->exclude))))
                return (RuleChoice){&known->rule, known->inherits_rule};
        return (RuleChoice){rule};
}

RuleChoice rule_choose(const Config *config, const ServerConfig *server, const PrepServer *known,
                       const PrepServer *earlier, const Catalogue *catalogue, const Table *table) {
        return choose_for_table(&(Chooser){config, server, known, earlier, catalogue}, table);
}
