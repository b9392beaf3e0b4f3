#include "sink/sql/partition.h"

#include "base/strv.h"
#include "sink/sql/statement.h"

/* The columns of one key, as the destination has them. */
typedef struct KeyOperands {
        char **names;
        char **suffixes;
        const Column **columns;
        const char *operator_schema;
} KeyOperands;

static void key_operands_done(KeyOperands *o) {
        strv_free(o->names);
        strv_free(o->suffixes);
        free(o->columns);
}

static int find_operands(const SqlTable *t, const PartitionKey *key, SqlComparison comparison, void *userdata,
                         KeyOperands *o, Error *error) {
        if (key->method == PARTITION_BY_HASH || !key->comparison)
                return 0;

        o->operator_schema = t->dialect->operator_schema;
        o->columns = xnew0(const Column *, key->n_columns);
        for (size_t i = 0; i < key->n_columns; i++) {
                const Column *column = key->columns[i] > 0 ? table_column_by_id(t->table, key->columns[i]) : NULL;
                size_t index = column ? (size_t) (column - t->table->columns) : 0;
                _cleanup_free_ char *suffix = NULL;

                int r = column && t->columns[index].found ? comparison(userdata, key, index, &suffix, error) : 0;
                if (r <= 0)
                        return r;

                _cleanup_free_ char *name = sql_quote_name(column->name), *operand = xasprintf("t.%s", name);
                strv_add(&o->names, operand);
                strv_add(&o->suffixes, suffix);
                o->columns[i] = column;
        }
        return 1;
}

/* All dialects take 1 and 0 for a boolean. */
static void put_value(const KeyOperands *o, size_t i, const char *value, Buffer *b) {
        if (o->columns[i]->kind == KIND_BOOLEAN)
                value = streq(value, "t") ? "1" : "0";
        buffer_put_quoted(b, value, '\'');
        buffer_puts(b, o->suffixes[i]);
}

static void put_limit(const KeyOperands *o, const char *order, char *const *values, Buffer *b) {
        size_t n = strv_length(values);

        if (n == 0)
                return;
        for (size_t i = 0; i < n; i++)
                buffer_printf(b, "%s%s", i > 0 ? ", " : " AND (", o->names[i]);
        if (o->operator_schema)
                buffer_printf(b, ") OPERATOR(%s.%s) (", o->operator_schema, order);
        else
                buffer_printf(b, ") %s (", order);
        for (size_t i = 0; i < n; i++) {
                buffer_puts(b, i > 0 ? ", " : "");
                put_value(o, i, values[i], b);
        }
        buffer_putc(b, ')');
}

static void put_range(const KeyOperands *o, const PartitionBound *bound, Buffer *b) {
        STRV_FOREACH(name, o->names)
                buffer_printf(b, "%s%s IS NOT NULL", name > o->names ? " AND " : "", *name);
        put_limit(o, bound->excludes_low ? ">" : ">=", bound->low, b);
        put_limit(o, bound->includes_high ? "<=" : "<", bound->high, b);
}

/* SQLite takes the collation of IN from the left operand alone, so the column gets the suffix too. */
static void put_list(const KeyOperands *o, const PartitionBound *bound, Buffer *b) {
        const char *collation = strstr(o->suffixes[0], " COLLATE ");

        buffer_putc(b, '(');
        if (strv_length(bound->values) > 0) {
                buffer_printf(b, "%s%s", o->names[0], collation ?: "");
                if (o->operator_schema)
                        buffer_printf(b, " OPERATOR(%s.=) ANY (ARRAY[", o->operator_schema);
                else
                        buffer_puts(b, " IN (");
                STRV_FOREACH(value, bound->values) {
                        buffer_puts(b, value > bound->values ? ", " : "");
                        put_value(o, 0, *value, b);
                }
                buffer_puts(b, o->operator_schema ? "])" : ")");
        } else
                buffer_puts(b, "1 = 0");
        if (bound->takes_null)
                buffer_printf(b, " OR %s IS NULL", o->names[0]);
        buffer_putc(b, ')');
}

static void put_bound(const KeyOperands *o, const PartitionKey *key, const PartitionBound *bound, Buffer *b) {
        if (key->method == PARTITION_BY_RANGE)
                put_range(o, bound, b);
        else
                put_list(o, bound, b);
}

/* A CASE treats NULL as false, and unlike a long OR it does not run into SQLite's limit on an expression's depth. */
static void put_default(const KeyOperands *o, const PartitionTree *tree, const Partition *p, Buffer *b) {
        buffer_puts(b, "CASE WHEN 1 = 0 THEN 0");
        FOREACH_ARRAY(other, tree->members + 1, tree->n_members - 1) {
                if (other->parent != p->parent || other == p)
                        continue;
                buffer_puts(b, " WHEN ");
                put_bound(o, &tree->members[p->parent].key, &other->bound, b);
                buffer_puts(b, " THEN 0");
        }
        buffer_puts(b, " ELSE 1 END = 1");
}

int sql_put_partition_delete(const SqlTable *t, const Partition *p, SqlComparison comparison, void *userdata, Buffer *b,
                             Error *error) {
        const PartitionTree *tree = t->table->partitions;

        if (t->origin >= 0 && !t->columns[t->origin].found)
                return 0;

        buffer_printf(b, "DELETE FROM %s AS t WHERE ", t->target);
        for (; p != tree->members; p = &tree->members[p->parent]) {
                const PartitionKey *key = &tree->members[p->parent].key;
                _cleanup_(key_operands_done) KeyOperands o = {};

                int r = find_operands(t, key, comparison, userdata, &o, error);
                if (r <= 0)
                        return r;

                assert(o.names && o.suffixes);
                if (p->bound.is_default)
                        put_default(&o, tree, p, b);
                else
                        put_bound(&o, key, &p->bound, b);
                buffer_puts(b, p->parent > 0 ? " AND " : "");
        }
        sql_put_own_condition(t, " AND ", b);
        return 1;
}
