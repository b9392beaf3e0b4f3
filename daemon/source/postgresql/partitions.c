#include "source/postgresql/partitions.h"

#include "base/strv.h"

static void free_values(Map *map) {
        FOREACH_ARRAY(slot, map->entries, map->n_entries)
                free(slot->value);
        map_done(map);
}

void partition_index_done(PartitionIndex *index) {
        free_values(&index->members);
        free_values(&index->former);
        map_done(&index->as_root);
}

/* Of two places that a partition has had, this keeps the later one. */
static void add_partition(Map *map, uint64_t id, KnownPartition partition) {
        KnownPartition *known = map_get(map, id);

        if (!known)
                map_put(map, id, known = xnew0(KnownPartition, 1));
        if (partition.until >= known->until)
                *known = partition;
}

static void add_table(PartitionIndex *index, const PrepTable *t) {
        const PartitionTree *tree = t->table->partitions;

        if (!tree)
                return;
        FOREACH_ARRAY(p, tree->members + 1, tree->n_members - 1)
                add_partition(&index->members, p->id, (KnownPartition){t, p, t->dropped ?: UINT64_MAX});
        FOREACH_ARRAY(p, tree->former, tree->n_former)
                add_partition(&index->former, p->id, (KnownPartition){t, NULL, p->until});
}

void partition_index_fill(PartitionIndex *index, const PrepServer *known) {
        partition_index_done(index);
        FOREACH_ARRAY(t, known->dropped, known->n_dropped)
                add_table(index, t);
        FOREACH_ARRAY(t, known->tables, known->n_tables)
                add_table(index, t);
}

const KnownPartition *partition_index_find(const PartitionIndex *index, uint64_t id, Position position) {
        const KnownPartition *member = map_get(&index->members, id), *former = map_get(&index->former, id);

        if (former && position <= former->until && (!member || member->root != former->root))
                return former;
        return member && position <= member->until ? member : NULL;
}

void partition_index_attribute(PartitionIndex *index, TablePool *pool, Change *change, uint64_t *partition) {
        uint64_t id = *partition ?: change->table->id;
        const KnownPartition *known = partition_index_find(index, id, change->transaction->position);

        /* A partition that has moved to another table since the last poll makes that one need a new copy. */
        if (!known || (*partition > 0 && (known->member || known->root->table->id == change->table->id)))
                return;

        const Table *root = known->root->table, *table = map_get(&index->as_root, (uintptr_t) change->table);
        if (!table || table->id != root->id) {
                _cleanup_(table_freep) Table *renamed = table_copy(change->table);

                renamed->id = root->id;
                table_rename(renamed, root->schema, root->name);
                table = table_pool_add(pool, renamed)->table;
                map_put(&index->as_root, (uintptr_t) change->table, (Table *) table);
        }
        change->table = table;
        *partition = id;
}

bool partitions_have_archive(const PrepServer *known) {
        FOREACH_ARRAY(t, known->tables, known->n_tables)
                if (t->table->partitioned && t->rule.insert_only)
                        return true;
        return false;
}

static bool has_same_columns(const Table *table, const Table *logged) {
        FOREACH_ARRAY(column, logged->columns, logged->n_columns) {
                int i = table_find_column(table, column->name);

                if (i < 0 || !streq(table->columns[i].type, column->type))
                        return false;
        }
        return table->n_columns == logged->n_columns;
}

static bool has_had_columns(const PrepTable *t, const Table *logged) {
        FOREACH_ARRAY(earlier, t->earlier, t->n_earlier)
                if (has_same_columns(earlier->table, logged))
                        return true;
        return has_same_columns(t->table, logged);
}

bool partitions_may_be_of_archive(const PrepServer *known, const Table *logged) {
        FOREACH_ARRAY(t, known->tables, known->n_tables)
                if (t->table->partitioned && t->rule.insert_only && has_had_columns(t, logged))
                        return true;
        return false;
}

const PrepTable *partitions_find_root(const PrepServer *known, const Table *logged) {
        const PrepTable *alike = NULL, *named = NULL;
        size_t n_alike = 0, n_named = 0;

        for (size_t i = 0; i < known->n_tables + known->n_dropped; i++) {
                const PrepTable *t = i < known->n_tables ? &known->tables[i] : &known->dropped[i - known->n_tables];
                const char *rest = startswith(logged->name, t->table->name);

                if (!t->table->partitioned || !has_had_columns(t, logged))
                        continue;
                alike = t;
                n_alike++;
                if (rest && rest[0] == '_' && streq(logged->schema, t->table->schema)) {
                        named = t;
                        n_named++;
                }
        }
        return n_alike == 1 ? alike : n_named == 1 ? named : NULL;
}

bool partitions_are_all_among(const PrepTable *t, Position position, const Map *truncated) {
        const PartitionTree *tree = t->table->partitions;

        if (!tree)
                return true;
        FOREACH_ARRAY(p, tree->members, tree->n_members)
                if (p->key.method == PARTITION_NONE && !map_get(truncated, p->id))
                        return false;
        FOREACH_ARRAY(p, tree->former, tree->n_former)
                if (position <= p->until && !map_get(truncated, p->id))
                        return false;
        return true;
}

bool partition_order_holds(const KnownPartition *partition, const CachedRelation *relation) {
        const Table *table = partition->root->table;
        const Partition *p = partition->member;
        size_t next = 0;

        for (size_t i = 0; p && i < (p->order ? p->n_order : table->n_columns); i++) {
                const Column *column =
                        table_column_by_id(relation->table, p->order ? p->order[i] : table->columns[i].id);
                size_t place = column ? relation->from[column - relation->table->columns] : next;

                if (place < next)
                        return false;
                next = place;
        }
        return true;
}
