#include "sink/sql/table.h"

#include "base/strv.h"
#include "sink/sql/statement.h"

#define SHOWN_VALUE_MAX 200

void sql_table_init(SqlTable *t, const SqlDialect *dialect, const Sink *sink, const SinkTableSpec *spec) {
        size_t n = spec->table->n_columns;

        *t = (SqlTable){
                .base = {.spec = *spec, .exact = true},
                .dialect = dialect,
                .table = spec->table,
                .server = sink->spec.server->name,
                .destination = sink->spec.destination->name,
                .origin = spec->origin ? table_find_column(spec->table, spec->origin) : -1,
                .columns = xnew0(SqlColumn, n),
                .plan = {.shape = xnew0(uint8_t, n + 1), .parameters = xnew0(SqlParameter, 2 * n)},
        };
        assert(!spec->origin || t->origin >= 0);
}

void sql_table_done(SqlTable *t) {
        FOREACH_ARRAY(statement, t->statements, t->n_statements)
                sql_statement_done(t, statement);
        free(t->statements);
        free(t->plan.shape);
        free(t->plan.parameters);
        free(t->columns);
        strv_free(t->others);
        free(t->name);
        free(t->target);
        free(t->own_rows);
}

int sql_table_find(const SqlTable *t, const char *name) {
        for (size_t i = 0; i < t->table->n_columns; i++)
                if (t->dialect->compare_names(t->table->columns[i].name, name) == 0)
                        return (int) i;
        return -1;
}

bool sql_table_identifies(const SqlTable *t, int column) {
        return column >= 0 && t->table->n_keys > 0 && (column == t->origin || t->table->columns[column].key > 0);
}

bool sql_table_key_is_nullable(const SqlTable *t) {
        for (size_t i = 0; i < t->table->n_columns; i++)
                if (t->table->columns[i].key > 0 && !t->table->columns[i].not_null && (int) i != t->origin)
                        return true;
        return false;
}

char *sql_quote_name(const char *name) {
        Buffer b = {};

        sql_put_name(&b, name);
        return buffer_take_string(&b);
}

static int adopt_other(SqlTable *t, const char *name, bool required, Error *error) {
        _cleanup_free_ char *column = sql_quote_name(name);
        int r;

        FOREACH_ARRAY(derived, t->table->derived, t->table->n_derived) {
                if (t->dialect->compare_names(derived->name, name) != 0)
                        continue;
                r = sql_refuse_table(t, MSG_DESTINATION_TABLE, error,
                                     "has a plain column %s, which the source generates and its WAL does not carry",
                                     name);
                error_hint(error, "Make it a generated column there too, or run: ALTER TABLE %s DROP COLUMN %s;",
                           t->name, column);
                return r;
        }

        if (required) {
                r = sql_refuse_table(t, MSG_DESTINATION_TABLE, error,
                                     "has a column %s that is NOT NULL, has no default and is not sent", name);
                error_hint(error, "Give that column a default, let it be NULL, or drop it.");
                return r;
        }

        strv_add(&t->others, name);
        t->base.exact = false;
        return 0;
}

int sql_table_adopt(SqlTable *t, const char *name, bool generated, bool required, int *ret, Error *error) {
        int i = sql_table_find(t, name);

        *ret = i;
        if (i < 0)
                return generated || t->partial ? 0 : adopt_other(t, name, required, error);

        t->columns[i] = (SqlColumn){.found = true, .generated = generated};
        return 0;
}

int sql_table_check_complete(const SqlTable *t, Error *error) {
        _cleanup_(buffer_done) Buffer names = {}, statements = {};
        size_t n = 0;
        int r;

        for (size_t i = 0; i < t->table->n_columns; i++) {
                const Column *column = &t->table->columns[i];

                if (t->columns[i].found)
                        continue;
                buffer_printf(&names, "%s%s", n++ > 0 ? ", " : "", column->name);
                buffer_printf(&statements, " ALTER TABLE %s ADD COLUMN ", t->name);
                sql_put_name(&statements, column->name);
                buffer_printf(&statements, " %s;", t->dialect->column_type(column));
        }
        if (n == 0)
                return 0;

        r = sql_refuse_table(t, MSG_DESTINATION_TABLE, error, "lacks column%s %s", plural(n), buffer_string(&names));
        error_hint(error, "Run there:%s", buffer_string(&statements));
        return r;
}

/* One line of CREATE TABLE. */
typedef struct Definition {
        uint64_t order;
        const Column *column;
        const DerivedColumn *derived;
} Definition;

/* Columns are ordered by id, with those that hde adds last. PLACE breaks ties. */
static uint64_t definition_order(uint32_t id, size_t place) {
        return (uint64_t) (id > 0 ? id : UINT32_MAX) << 32 | place;
}

static int definition_compare(const void *a, const void *b) {
        const Definition *x = a, *y = b;

        return (x->order > y->order) - (x->order < y->order);
}

static int key_compare(const void *a, const void *b) {
        const Column *x = *(const Column *const *) a, *y = *(const Column *const *) b;

        return (x->key > y->key) - (x->key < y->key);
}

char **sql_key_names(const SinkTableSpec *spec) {
        _cleanup_free_ const Column **key = xnew0(const Column *, spec->table->n_columns);
        char **names = NULL;
        size_t n = 0;

        FOREACH_ARRAY(column, spec->table->columns, spec->table->n_columns)
                if (column->key > 0)
                        key[n++] = column;
        qsort(key, n, sizeof key[0], key_compare);

        for (size_t i = 0; i < n; i++)
                strv_add(&names, key[i]->name);
        if (names && spec->origin && !strv_contains(names, spec->origin))
                strv_add(&names, spec->origin);
        return names;
}

void sql_put_key(char *const *names, bool primary, Buffer *b) {
        buffer_puts(b, primary ? "PRIMARY KEY (" : "UNIQUE (");
        STRV_FOREACH(name, names) {
                buffer_puts(b, name > names ? ", " : "");
                sql_put_name(b, *name);
        }
        buffer_putc(b, ')');
}

char *sql_collated_type(const char *type, const char *collation) {
        return collation ? xasprintf("%s COLLATE %s", type, collation) : xstrdup(type);
}

void sql_put_create(const SqlTable *t, bool with_key, Buffer *b) {
        const Table *table = t->table;
        _cleanup_free_ Definition *definitions = xnew0(Definition, table->n_columns + table->n_derived);
        _cleanup_(strv_freep) char **key = sql_key_names(&t->base.spec);
        size_t n = 0;

        for (size_t i = 0; i < table->n_columns; i++, n++)
                definitions[n] = (Definition){definition_order(table->columns[i].id, n), &table->columns[i], NULL};
        for (size_t i = 0; i < table->n_derived && t->dialect->derives; i++, n++)
                definitions[n] = (Definition){definition_order(table->derived[i].id, n), NULL, &table->derived[i]};
        qsort(definitions, n, sizeof definitions[0], definition_compare);

        buffer_printf(b, "CREATE TABLE %s (", t->name);
        FOREACH_ARRAY(d, definitions, n) {
                buffer_puts(b, d > definitions ? ", " : "");
                sql_put_name(b, d->column ? d->column->name : d->derived->name);

                _cleanup_free_ char *type =
                        d->column ? sql_collated_type(t->dialect->column_type(d->column),
                                                      t->dialect->derives ? d->column->collation : NULL)
                                  : sql_collated_type(d->derived->type, d->derived->collation);
                if (d->column)
                        buffer_printf(b, " %s%s", type, d->column->not_null ? " NOT NULL" : "");
                else
                        buffer_printf(b, " %s GENERATED ALWAYS AS (%s) STORED", type, d->derived->expression);
        }
        if (key && with_key) {
                buffer_puts(b, ", ");
                sql_put_key(key, !sql_table_key_is_nullable(t), b);
        }
        buffer_putc(b, ')');
}

int sql_refuse_table(const SqlTable *t, MessageCode code, Error *error, const char *reason, ...) {
        _cleanup_free_ char *text = NULL;
        int r = code == MSG_DESTINATION_PRIVILEGE ? -EACCES : -EINVAL;
        va_list ap;

        va_start(ap, reason);
        text = xvasprintf(reason, ap);
        va_end(ap);

        error_fill(error, r, code, "Table %s at destination %s %s.", t->table->label, t->destination, text);
        error_table(error, t->table->label);
        return r;
}

int sql_refuse_missing(const SqlTable *t, Error *error) {
        int r = sql_refuse_table(t, MSG_DESTINATION_TABLE, error, "does not exist");

        error_hint(error, "Put it back, or have it created and copied again with: hdectl resync %s:%s", t->server,
                   t->destination);
        return r;
}

int sql_refuse_range(const SqlTable *t, const KeyRange *range, Error *error) {
        (void) sql_refuse_table(t, MSG_DESTINATION_TABLE, error, "cannot be read in ranges of column %s",
                                range->column);
        return -EOPNOTSUPP;
}

int sql_refuse_row(const SqlTable *t, const char *column, Error *error) {
        int r;

        if (!column) {
                r = sql_refuse_table(t, MSG_DESTINATION_REJECTED, error, "refused a row");
                error_hint(error, "Change the table there so that it takes the row, and start the sender again.");
                return r;
        }

        r = sql_refuse_table(t, MSG_DESTINATION_REJECTED, error, "cannot store a value of column %s unaltered", column);
        error_hint(error, "Change that column there so that it takes the value, and start the sender again.");
        return r;
}

int sql_refuse_value(const SqlTable *t, size_t column, const Value *value, const char *why, Error *error) {
        _cleanup_(buffer_done) Buffer shown = {};
        int r = sql_refuse_row(t, t->table->columns[column].name, error);

        if (value->state == VALUE_PRESENT) {
                buffer_putc(&shown, '"');
                text_put_printable(&shown, value->data, MIN(value->size, SHOWN_VALUE_MAX));
                buffer_puts(&shown, value->size > SHOWN_VALUE_MAX ? "...\" " : "\" ");
        }
        error_detail(error, "The value %s%s.", buffer_string(&shown), why);
        return r;
}
