#include "source/postgresql/relation_cache.h"

#include "base/strv.h"
#include "change/table_types.h"
#include "source/postgresql/column_match.h"
#include "source/postgresql/driver.h"

static void relation_clear(CachedRelation *relation) {
        free(relation->difference);
        free(relation->from);
        typed_columns_free(relation->typed);
        free(relation->values);
        *relation = (CachedRelation){};
}

void relation_cache_clear(RelationCache *cache) {
        FOREACH_ARRAY(slot, cache->by_address.entries, cache->by_address.n_entries) {
                if (slot->value)
                        relation_clear(slot->value);
                free(slot->value);
        }
        map_done(&cache->by_address);
        type_guard_done(&cache->types);
}

/* Matches the columns by name. A column that DEFINED lacks gets an id that DEFINED has never used. */
static void ids_by_name(const Table *logged, const Table *defined, uint32_t *ret) {
        for (size_t i = 0; i < logged->n_columns; i++) {
                int known = table_find_column(defined, logged->columns[i].name);

                ret[i] = known >= 0 ? defined->columns[known].id : defined->last_id + 1 + (uint32_t) i;
        }
}

static int compare_places(const void *a, const void *b, void *ids) {
        uint32_t x = ((uint32_t *) ids)[*(const size_t *) a], y = ((uint32_t *) ids)[*(const size_t *) b];

        return (x > y) - (x < y);
}

/* Returns whether LOGGED has every key column of DEFINED. If the log marks a key, that must be the same key. */
static bool key_holds(const Table *logged, const uint32_t *ids, const Table *defined) {
        size_t n_keys = 0;

        for (size_t i = 0; i < logged->n_columns; i++) {
                const Column *column = table_column_by_id(defined, ids[i]);
                bool key = column && column->key > 0;

                if (logged->identity == IDENTITY_KEY && key != (logged->columns[i].key > 0))
                        return false;
                n_keys += key;
        }
        return n_keys == defined->n_keys;
}

/* The WAL gives a type by its OID, so LOGGED has the name that the type had when hde looked it up. Returns the name
 * that it had at the time of the definitions BEFORE and AFTER, in which the column is OLD and NEW. */
static char *find_type_name(char *logged, const Table *before, const Column *old, const Table *after,
                            const Column *new) {
        if (!strchr(logged, '.') || !old || !new || !table_find_type(before, old->type))
                return logged;
        if (table_same_type(before, old->type, after, new->type))
                return new->type;
        return table_find_type(after, logged) ? logged : old->type;
}

/* Builds a definition from the WAL's columns, and adds what only the catalogue knows. IS_PREPARED says that the
 * prep file is later than the change. */
static Table *build_definition(CachedRelation *relation, const Table *logged, uint32_t *ids, const Table *before,
                               const Table *after, bool is_prepared) {
        /* If the log does not show the key, a changed key applies only from the later definition on. */
        bool keyed =
                key_holds(logged, ids, after) && (logged->identity == IDENTITY_KEY || table_same_key(before, after));
        Table *table = table_new(logged->id, logged->dialect, logged->schema, logged->name);

        /* Some of a table's partitions may log more than its key. */
        table->identity = keyed && after->identity == IDENTITY_KEY && logged->identity == IDENTITY_FULL
                                  ? IDENTITY_KEY
                                  : logged->identity;
        table->partitioned = after->partitioned;
        table_copy_types(table, after);

        relation->from = xnew0(size_t, logged->n_columns);
        for (size_t i = 0; i < logged->n_columns; i++)
                relation->from[i] = i;
        if (after->partitioned)
                qsort_r(relation->from, logged->n_columns, sizeof *relation->from, compare_places, ids);

        for (size_t i = 0; i < logged->n_columns; i++) {
                Column column = logged->columns[relation->from[i]];
                const Column *old = table_column_by_id(before, ids[relation->from[i]]),
                             *new = table_column_by_id(after, ids[relation->from[i]]);
                const Column *known = new ? new : old;

                column.id = ids[relation->from[i]];
                column.not_null = known && known->not_null && (!old || old->not_null);
                column.fill = new ? new->fill : NULL;
                column.collation = known ? known->collation : NULL;
                if (keyed)
                        column.key = new ? new->key : 0;
                if (is_prepared)
                        column.type = find_type_name(column.type, before, old, after, new);
                if (isempty(column.type)) {
                        column.type = known ? known->type : "text";
                        column.kind = known ? known->kind : KIND_OTHER;
                        column.details = known ? known->details : (TypeDetails){};
                        /* The type has been dropped, so the source's driver could not find the amounts in it. */
                        relation->ambiguous = relation->ambiguous || (known && known->has_amounts);
                }

                table_add_column(table, &column);
                table->last_id = MAX(table->last_id, column.id);
                relation->moved = relation->moved || relation->from[i] != i;
        }

        table_prune_types(table);
        relation->values = xnew0(Value, 2 * logged->n_columns);
        return table;
}

/* The catalogue does not show what happened to a column before it was dropped, so rows that depend on such a column may
 * need a new copy. */
static void check_dropped_columns(CachedRelation *relation, const Table *before, const Table *after) {
        FOREACH_ARRAY(column, relation->table->columns, relation->table->n_columns) {
                const Column *old = table_column_by_id(before, column->id);

                if (table_column_by_id(after, column->id))
                        continue;
                relation->ambiguous = relation->ambiguous || (old && !streq(old->type, column->type));
                relation->unfindable = relation->unfindable || column->key > 0 || relation->table->n_keys == 0;
        }
}

/* The log names columns but does not number them, so it cannot tell a renamed column from a replaced one. */
static char *describe_logged_difference(const Table *prepared, const Table *logged) {
        FOREACH_ARRAY(old, prepared->columns, prepared->n_columns)
                if (!table_column_by_id(logged, old->id) && logged->last_id > prepared->last_id)
                        return xasprintf("column %s was renamed, or dropped and another one added", old->name);
        return table_difference(prepared, logged);
}

/* Finds the two definitions between which the transaction at POSITION lies. */
static void relation_fill(RelationCache *cache, CachedRelation *relation, const PrepServer *prep, const Table *logged,
                          Position position) {
        _cleanup_free_ uint32_t *ids = xnew0(uint32_t, logged->n_columns);
        const PrepTable *t = prep_table_or_dropped(prep, logged->id);
        const Table *before, *after;
        size_t next = 0;

        *relation = (CachedRelation){.valid_until = UINT64_MAX, .known = t};
        if (!t)
                return;
        relation->has_condition = t->dropped == 0 && pg_fingerprint_has_condition(t->fingerprint);

        while (next < t->n_earlier && t->earlier[next].at < position)
                next++;
        after = next < t->n_earlier ? t->earlier[next].table : t->table;
        before = next > 0 && position <= t->at ? t->earlier[next - 1].table : after;

        if (position <= prep->position) {
                relation->valid_until = next < t->n_earlier ? t->earlier[next].at
                                        : position <= t->at ? t->at
                                                            : prep->position;
                relation->ambiguous = !column_match(logged, before, after, ids);

                /* The identity was full for a while, which can stand in for a key that is missing. */
                if (logged->identity == IDENTITY_FULL && before->identity == IDENTITY_KEY &&
                    after->identity == IDENTITY_KEY && !after->partitioned)
                        relation->ambiguous = true;
        }
        if (position > prep->position || relation->ambiguous)
                ids_by_name(logged, after, ids);

        _cleanup_(table_freep) Table *table =
                build_definition(relation, logged, ids, before, after, position <= prep->position);
        if (t->rule.insert_only)
                table->identity = after->identity;
        relation->table = table_pool_add(cache->pool, table)->table;

        _cleanup_free_ char *difference = table_difference(t->table, table);
        relation->is_outdated = difference;

        /* A dropped table cannot be copied again, and has no present definition to differ from. */
        if (t->dropped > 0)
                relation->ambiguous = false;
        else if (position > prep->position)
                relation->difference = describe_logged_difference(t->table, relation->table);
        else
                check_dropped_columns(relation, before, after);

        if (t->dropped == 0) {
                relation->typed = typed_columns_new(relation->table, before);
                relation->asks_for_types = type_guard_is_needed(t, table);
        }
}

CachedRelation *relation_cache_find(RelationCache *cache, const PrepServer *known, const Change *change) {
        CachedRelation *relation = map_get(&cache->by_address, (uintptr_t) change->table);

        if (!relation)
                map_put(&cache->by_address, (uintptr_t) change->table, relation = xnew0(CachedRelation, 1));
        if (change->transaction->position > relation->valid_until) {
                relation_clear(relation);
                relation_fill(cache, relation, known, change->table, change->transaction->position);
        }
        return relation;
}

static const Value *reorder(const CachedRelation *relation, const Value *row, Value *ret) {
        for (size_t i = 0; row && i < relation->table->n_columns; i++)
                ret[i] = row[relation->from[i]];
        return row ? ret : NULL;
}

/* Clears NOT NULL for each column that is NULL in ROW. The constraint may have been dropped for a while and then
 * restored, which the catalogue does not show. */
static void allow_nulls(RelationCache *cache, CachedRelation *relation, const Value *row) {
        for (size_t i = 0; i < relation->table->n_columns; i++)
                if (row[i].state == VALUE_NULL && relation->table->columns[i].not_null) {
                        _cleanup_(table_freep) Table *table = table_copy(relation->table);

                        table->columns[i].not_null = false;
                        relation->table = table_pool_add(cache->pool, table)->table;
                }
}

void relation_cache_complete(RelationCache *cache, CachedRelation *relation, Change *change) {
        if (relation->moved) {
                change->before = reorder(relation, change->before, relation->values);
                change->after = reorder(relation, change->after, relation->values + relation->table->n_columns);
        }
        if (change->after)
                allow_nulls(cache, relation, change->after);
        change->table = relation->table;
}
