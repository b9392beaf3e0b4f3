#include "sink/sql/alter.h"

#include "base/strv.h"

static void add_without_key(Table *table, Column column) {
        column.key = 0;
        table_add_column(table, &column);
}

Table *sql_partial_table(const SinkTableSpec *spec, const Column *column) {
        const Table *whole = spec->table;
        Table *table = table_new(whole->id, whole->dialect, whole->schema, whole->name);

        table->identity = whole->identity;
        if (column)
                add_without_key(table, *column);
        if (spec->origin && table_find_column(table, spec->origin) < 0)
                add_without_key(table, whole->columns[table_find_column(whole, spec->origin)]);
        return table;
}

char **sql_old_key_names(const Alteration *a) {
        char **names = strv_copy(a->old_key);

        if (strv_length(names) > 0 && a->spec->origin && !strv_contains(names, a->spec->origin))
                strv_add(&names, a->spec->origin);
        return names;
}

bool sql_names_equal(const SqlDialect *dialect, char *const *a, char *const *b) {
        STRV_FOREACH(x, a) {
                bool found = false;

                STRV_FOREACH(y, b)
                        found |= dialect->compare_names(*x, *y) == 0;
                if (!found)
                        return false;
        }
        return strv_length(a) == strv_length(b);
}

bool sql_new_key_is_primary(const Alteration *a) {
        FOREACH_ARRAY(column, a->spec->table->columns, a->spec->table->n_columns)
                if (column->key > 0 && !column->not_null)
                        return false;
        return !a->spec->origin;
}

int sql_refuse_rename(const SqlTable *t, const char *what, const char *old_name, const char *name, Error *error) {
        int r = sql_refuse_table(t, MSG_DESTINATION_TABLE, error,
                                 "cannot follow the renaming of %s %s to %s, as both are there", what, old_name, name);

        error_hint(error, "Rename or drop %s %s there, and start the sender again.", what, name);
        return r;
}

SqlObstacle sql_fill_obstacle(const Sink *sink, const SqlTable *partial) {
        const Column *column = &partial->table->columns[0];

        if (partial->origin >= 0 || sink->spec.config->n_servers <= 1)
                return OBSTACLE_OTHER_VALUE;
        return column->fill && !column->not_null ? OBSTACLE_NULL : OBSTACLE_NONE;
}

int sql_refuse_fill(const SqlTable *partial, SqlObstacle obstacle, Error *error) {
        int r = sql_refuse_table(partial, MSG_DESTINATION_TABLE, error,
                                 "cannot get column %s, as it has one that holds %s", partial->table->columns[0].name,
                                 obstacle == OBSTACLE_NULL ? "NULLs, which may be another server's" : "other values");

        error_hint(error, "%s, and start the sender again.",
                   obstacle == OBSTACLE_NULL ? "Give the rows their values there, or set \"origin\" for the table"
                                             : "Rename or drop that column there, or set it to NULL");
        return r;
}
