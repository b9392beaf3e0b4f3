#include "capture/relation_cache.h"

#include "base/strv.h"
#include "schema/column_match.h"
#include "schema/diff.h"

typedef struct Shape {
        Position valid_until;      /* a later transaction must be compared with other definitions */
        const PrepTable *prepared; /* NULL for a table that is not followed */
        char *difference;          /* how it differs from the prepared definition, if it is later than the prep file */
        bool ambiguous;            /* its columns cannot be matched with the catalogue's */
        bool unfindable; /* its rows are identified by a column that was dropped, and may have been rewritten before
                            that */
        Position told;   /* the last transaction in which an OP_RECOPY was added for it */

        Table *table; /* the definition for the ring, with its columns by ascending id */
        uint32_t number;
        size_t *from; /* for each of those columns, its index in the log's rows */
        bool moved;
        Value *values;
} Shape;

static void shape_clear(Shape *shape) {
        table_free(shape->table);
        free(shape->difference);
        free(shape->from);
        free(shape->values);
        *shape = (Shape){};
}

void relation_cache_done(RelationCache *s) {
        FOREACH_ARRAY(slot, s->by_address.entries, s->by_address.n_entries) {
                if (slot->value)
                        shape_clear(slot->value);
                free(slot->value);
        }
        map_done(&s->by_address);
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

/* Builds the definition for the ring from the log's columns, and adds what only the catalogue knows. */
static void complete(Shape *shape, const Table *logged, uint32_t *ids, const Table *before, const Table *after) {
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

        shape->from = xnew0(size_t, logged->n_columns);
        for (size_t i = 0; i < logged->n_columns; i++)
                shape->from[i] = i;
        if (after->partitioned)
                qsort_r(shape->from, logged->n_columns, sizeof *shape->from, compare_places, ids);

        for (size_t i = 0; i < logged->n_columns; i++) {
                Column column = logged->columns[shape->from[i]];
                const Column *old = table_column_by_id(before, ids[shape->from[i]]),
                             *new = table_column_by_id(after, ids[shape->from[i]]);
                const Column *known = new ? new : old;

                column.id = ids[shape->from[i]];
                column.not_null = known && known->not_null && (!old || old->not_null);
                column.fill = new ? new->fill : NULL;
                if (keyed)
                        column.key = new ? new->key : 0;
                if (isempty(column.type)) {
                        column.type = known ? known->type : "text";
                        column.kind = known ? known->kind : KIND_OTHER;
                        column.details = known ? known->details : (TypeDetails){};
                        /* The type has been dropped, so the source's driver could not find the amounts in it. */
                        shape->ambiguous = shape->ambiguous || (known && known->has_amounts);
                }

                table_add_column(table, &column);
                table->last_id = MAX(table->last_id, column.id);
                shape->moved = shape->moved || shape->from[i] != i;
        }

        shape->table = table;
        shape->values = xnew0(Value, 2 * logged->n_columns);
}

/* The catalogue does not show what happened to a column before it was dropped, so rows that depend on such a column may
 * need a new copy. */
static void judge_dropped_columns(Shape *shape, const Table *before, const Table *after) {
        FOREACH_ARRAY(column, shape->table->columns, shape->table->n_columns) {
                const Column *old = table_column_by_id(before, column->id);

                if (table_column_by_id(after, column->id))
                        continue;
                shape->ambiguous = shape->ambiguous || (old && !streq(old->type, column->type));
                shape->unfindable = shape->unfindable || column->key > 0 || shape->table->n_keys == 0;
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
static void shape_fill(Shape *shape, const PrepServer *prep, RingWriter *writer, const Table *logged,
                       Position position) {
        _cleanup_free_ uint32_t *ids = xnew0(uint32_t, logged->n_columns);
        const PrepTable *t = prep_table_or_dropped(prep, logged->id);
        const Table *before, *after;
        size_t next = 0;

        *shape = (Shape){.valid_until = UINT64_MAX, .prepared = t};
        if (!t)
                return;

        while (next < t->n_earlier && t->earlier[next].at < position)
                next++;
        after = next < t->n_earlier ? t->earlier[next].table : t->table;
        before = next > 0 && position <= t->at ? t->earlier[next - 1].table : after;

        if (position <= prep->position) {
                shape->valid_until = next < t->n_earlier ? t->earlier[next].at
                                     : position <= t->at ? t->at
                                                         : prep->position;
                shape->ambiguous = !column_match(logged, before, after, ids);
        }
        if (position > prep->position || shape->ambiguous)
                ids_by_name(logged, after, ids);

        complete(shape, logged, ids, before, after);
        if (t->rule.insert_only)
                shape->table->identity = after->identity;

        /* A dropped table cannot be copied again, and has no present definition to differ from. */
        if (t->dropped > 0)
                shape->ambiguous = false;
        else if (position > prep->position)
                shape->difference = describe_logged_difference(t->table, shape->table);
        else
                judge_dropped_columns(shape, before, after);
        shape->number = ring_writer_table(writer, shape->table);
}

static const Value *reorder(const Shape *shape, const Value *row, Value *ret) {
        for (size_t i = 0; row && i < shape->table->n_columns; i++)
                ret[i] = row[shape->from[i]];
        return row ? ret : NULL;
}

/* Clears NOT NULL for each column that is NULL in ROW. The constraint may have been dropped for a while and then
 * restored, which the catalogue does not show. */
static void allow_nulls(Shape *shape, RingWriter *writer, const Value *row) {
        for (size_t i = 0; i < shape->table->n_columns; i++)
                if (row[i].state == VALUE_NULL && shape->table->columns[i].not_null) {
                        shape->table->columns[i].not_null = false;
                        shape->number = ring_writer_table(writer, shape->table);
                }
}

int relation_cache_add(RelationCache *s, const PrepServer *prep, RingWriter *writer, const Change *change,
                       Error *error) {
        Shape *shape = map_get(&s->by_address, (uintptr_t) change->table);
        Position position = change->transaction->position;
        Change c = *change;

        if (!shape)
                map_put(&s->by_address, (uintptr_t) change->table, shape = xnew0(Shape, 1));
        if (position > shape->valid_until) {
                shape_clear(shape);
                shape_fill(shape, prep, writer, change->table, position);
        }

        if (!shape->prepared)
                return 0;
        if (shape->difference)
                return definition_changed(prep->name, shape->prepared->table, shape->difference, error);
        if (shape->prepared->rule.insert_only && (c.op == OP_UPDATE || c.op == OP_DELETE))
                return 0;

        if (shape->ambiguous || (shape->unfindable && (c.op == OP_UPDATE || c.op == OP_DELETE))) {
                if (shape->told != position)
                        ring_writer_add(writer, shape->number, &(Change){.op = OP_RECOPY, .table = change->table});
                shape->told = position;
                return 1;
        }

        if (shape->moved) {
                c.before = reorder(shape, c.before, shape->values);
                c.after = reorder(shape, c.after, shape->values + shape->table->n_columns);
        }
        if (c.after)
                allow_nulls(shape, writer, c.after);
        ring_writer_add(writer, shape->number, &c);
        return 1;
}
