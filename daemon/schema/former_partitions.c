#include "schema/former_partitions.h"

#include "base/checksum.h"
#include "base/map.h"
#include "change/partition.h"
#include "schema/inherited_rule.h"

/* A hash of the rows and columns that RULE sends, and of where it sends them. It is 0 if that is all to everywhere. */
static uint64_t hash_restriction(const TableRule *rule) {
        _cleanup_(buffer_done) Buffer b = {};

        if (!rule->columns && rule->n_sends == 0)
                return 0;
        table_rule_encode(&(TableRule){.columns = rule->columns, .sends = rule->sends, .n_sends = rule->n_sends}, &b);
        return checksum(b.data, b.size, 0) ?: 1;
}

static void add_partitions(const Table *table, const TableRule *rule, bool is_excluded, PrepServer *ret) {
        uint64_t restriction = hash_restriction(rule);

        for (size_t i = 1; (is_excluded || restriction != 0) && i < table->partitions->n_members; i++)
                *ARRAY_ADD(ret->withheld, ret->n_withheld) =
                        (WithheldPartition){table->partitions->members[i].id, is_excluded ? 0 : restriction};
}

/* A partition that has moved to another table follows that one's entry. */
static bool is_detached(const Catalogue *catalogue, uint64_t id) {
        const SourceTable *t = catalogue_find(catalogue, id);

        return t && !t->parent;
}

void former_partitions_collect(const Config *config, const ServerConfig *server, const PrepServer *following,
                               const PrepServer *earlier, const Catalogue *catalogue, PrepServer *ret) {
        _cleanup_(prep_server_done) PrepServer known = {};
        _cleanup_(map_done) Map taken = {};

        if (earlier) {
                FOREACH_ARRAY(t, earlier->tables, earlier->n_tables)
                        if (t->table->partitions)
                                add_partitions(t->table, &t->rule, /* is_excluded= */ false, &known);
                FOREACH_ARRAY(p, earlier->withheld, earlier->n_withheld)
                        *ARRAY_ADD(known.withheld, known.n_withheld) = *p;
        }
        FOREACH_ARRAY(p, known.withheld, known.n_withheld)
                if (is_detached(catalogue, p->id) && !map_get(&taken, p->id)) {
                        map_put(&taken, p->id, p);
                        *ARRAY_ADD(ret->withheld, ret->n_withheld) = *p;
                }

        FOREACH_ARRAY(t, catalogue->tables, catalogue->n_tables) {
                const TableRule *rule = t->table->partitions
                                                ? rule_choose(config, server, following, following ? NULL : earlier,
                                                              catalogue, t->table)
                                                          .rule
                                                : NULL;

                if (rule)
                        add_partitions(t->table, rule,
                                       rule->exclude || (following && prep_excludes(following, t->table->id)), ret);
        }
}

const WithheldPartition *former_partitions_find_withheld(const PrepServer *prep, uint64_t id, const TableRule *rule) {
        FOREACH_ARRAY(p, prep->withheld, prep->n_withheld)
                if (p->id == id)
                        return p->restriction == 0 || p->restriction != hash_restriction(rule) ? p : NULL;
        return NULL;
}

bool former_partitions_have_news(const PrepServer *prep, const PrepServer *fresh) {
        _cleanup_(map_done) Map known = {};

        FOREACH_ARRAY(p, prep->withheld, prep->n_withheld)
                map_put(&known, p->id, p);
        FOREACH_ARRAY(p, fresh->withheld, fresh->n_withheld)
                if (p->restriction == 0 && !map_get(&known, p->id))
                        return true;
        return false;
}
