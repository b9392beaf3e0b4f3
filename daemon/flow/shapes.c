#include "flow/shapes.h"

#include "base/strv.h"
#include "flow/start_check.h"

typedef struct Shape {
        const PrepTable *prepared; /* NULL for a table that is not followed */
        char *difference;          /* from the prepared definition, or NULL */
        Table *table;              /* as the ring has it */
        uint32_t number;
        size_t *from; /* NULL if the log has the columns in the same order */
        Value *values;
} Shape;

void shapes_done(Shapes *s) {
        FOREACH_ARRAY(slot, s->by_address.entries, s->by_address.n_entries) {
                Shape *shape = slot->value;

                if (!shape)
                        continue;
                table_free(shape->table);
                free(shape->difference);
                free(shape->from);
                free(shape->values);
                free(shape);
        }
        map_done(&s->by_address);
}

/* The log's shape, with what only the catalogue knows. A partition's columns may stand in another order. */
static void complete(Shape *shape, const Table *logged, const Table *defined) {
        bool same_names = logged->n_columns == defined->n_columns, has_key = true, moved = false;
        _cleanup_free_ size_t *from = xnew0(size_t, logged->n_columns);

        FOREACH_ARRAY(column, defined->columns, defined->n_columns)
                if (table_find_column(logged, column->name) < 0) {
                        same_names = false;
                        has_key = has_key && column->key == 0;
                }

        shape->table = table_new(logged->id, logged->dialect, logged->schema, logged->name);
        shape->table->identity = logged->identity == IDENTITY_FULL && defined->identity == IDENTITY_KEY && has_key ? IDENTITY_KEY : logged->identity;

        for (size_t i = 0; i < logged->n_columns; i++) {
                from[i] = same_names ? (size_t) table_find_column(logged, defined->columns[i].name) : i;
                moved = moved || from[i] != i;

                Column column = logged->columns[from[i]];
                int known = table_find_column(defined, column.name);
                if (known >= 0) {
                        column.id = defined->columns[known].id;
                        column.not_null = defined->columns[known].not_null;
                        if (logged->identity == IDENTITY_KEY ? column.key > 0 && defined->columns[known].key > 0 : has_key)
                                column.key = defined->columns[known].key;
                }
                table_add_column(shape->table, &column);
        }

        if (moved) {
                shape->from = TAKE_PTR(from);
                shape->values = xnew0(Value, 2 * logged->n_columns);
        }
}

static Shape *shape_new(const PrepServer *prep, RingWriter *writer, const Table *logged) {
        Shape *shape = xnew0(Shape, 1);

        shape->prepared = prep_table(prep, logged->id);
        if (!shape->prepared)
                return shape;

        complete(shape, logged, shape->prepared->table);
        if (shape->prepared->rule.insert_only)
                shape->table->identity = shape->prepared->table->identity;
        shape->difference = table_difference(shape->prepared->table, shape->table);
        shape->number = ring_writer_table(writer, shape->table);
        return shape;
}

static const Value *reorder(const Shape *shape, const Value *row, Value *ret) {
        for (size_t i = 0; row && i < shape->table->n_columns; i++)
                ret[i] = row[shape->from[i]];
        return row ? ret : NULL;
}

int shapes_add(Shapes *s, const PrepServer *prep, RingWriter *writer, const Change *change, Error *error) {
        Shape *shape = map_get(&s->by_address, (uintptr_t) change->table);
        Change c = *change;

        if (!shape)
                map_put(&s->by_address, (uintptr_t) change->table, shape = shape_new(prep, writer, change->table));
        if (!shape->prepared)
                return 0;

        /* What was committed before hdeprep ran is in a shape that the operator has accepted. */
        if (shape->difference && c.transaction->position > prep->position)
                return definition_changed(prep->name, shape->prepared->table, shape->difference, error);
        if (shape->prepared->rule.insert_only && (c.op == OP_UPDATE || c.op == OP_DELETE))
                return 1;

        if (shape->from) {
                c.before = reorder(shape, c.before, shape->values);
                c.after = reorder(shape, c.after, shape->values + shape->table->n_columns);
        }
        ring_writer_add(writer, shape->number, &c);
        return 1;
}
