/* Alters a table to follow the source. Each step first checks whether it is still needed. */

#include "sink/sql/alter.h"

#include "base/strv.h"
#include "sink/sqlite/definition.h"
#include "sink/sqlite/driver.h"

#define DOING "alter a table"

_printf_(4, 5) static int run_ddl(SqliteSink *s, const SqliteTable *t, Error *error, const char *format, ...) {
        _cleanup_free_ char *doing = xasprintf("alter table %s", t->sql.table->label), *sql = NULL;
        va_list ap;

        va_start(ap, format);
        sql = xvasprintf(format, ap);
        va_end(ap);
        return sqlite_run(s, sql, doing, error);
}

/* Returns whether SQL gives a row. */
static int query_has_row(SqliteSink *s, const char *sql, const char *const *parameters, Error *error) {
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *rows = NULL;
        int r = sqlite_query(s, sql, parameters, DOING, &rows, error);

        return r < 0 ? r : sqlite_step(s, rows, DOING, error);
}

/* Returns whether some row's first column meets the condition IS, such as "IS NULL". */
static int has_row(SqliteSink *s, const SqliteTable *t, const char *is, Error *error) {
        _cleanup_free_ char *name = sql_quote_name(t->sql.table->columns[0].name);
        _cleanup_free_ char *sql = xasprintf("SELECT 1 FROM %s WHERE %s %s", t->sql.name, name, is);

        return query_has_row(s, sql, NULL, error);
}

static int has_column(SqliteSink *s, const SqliteTable *t, const char *name, bool exactly, Error *error) {
        return query_has_row(s,
                             exactly ? "SELECT 1 FROM pragma_table_xinfo($1) WHERE name = $2"
                                     : "SELECT 1 FROM pragma_table_xinfo($1) WHERE name = $2 COLLATE NOCASE",
                             (const char *[]){t->name, name, NULL}, error);
}

static int rebuild(SqliteSink *s, const SqliteTable *t, const SqliteDefinition *d, const char *to_text, Error *error) {
        _cleanup_free_ char *body = sqlite_definition_body(d);

        return sqlite_rebuild(s, t, body, to_text, error);
}

static int read_definition(SqliteSink *s, const SqliteTable *t, SqliteDefinition *d, Error *error) {
        _cleanup_free_ char *sql = NULL;
        int r = sqlite_definition_read(s, t, &sql, error);

        if (r >= 0)
                sqlite_definition_parse(d, sql);
        return r;
}

static int edit_column(SqliteSink *s, const SqliteTable *t, bool (*edit)(SqliteDefinition *, const char *),
                       const char *column, Error *error) {
        _cleanup_(sqlite_definition_done) SqliteDefinition d = {};
        int r = read_definition(s, t, &d, error);

        return r < 0 || !edit(&d, column) ? r : rebuild(s, t, &d, NULL, error);
}

static int rename_table(SqliteSink *s, const SqliteTable *t, const Alteration *a, Error *error) {
        _cleanup_(table_freep) Table *before = table_new(0, t->sql.table->dialect, a->old_schema, a->old_name);
        _cleanup_(sqlite_table_freep) SqliteTable *old = sqlite_table_new(s, &(SinkTableSpec){.table = before});
        int r;

        sqlite_table_release_name(s, old);
        if (streq(old->name, t->name))
                return 0;

        r = query_has_row(s, "SELECT 1 FROM sqlite_schema WHERE type = 'table' AND name = $1",
                          (const char *[]){old->name, NULL}, error);
        if (r <= 0)
                return r;

        if (sqlite3_stricmp(old->name, t->name) == 0)
                return run_ddl(s, t, error,
                               "ALTER TABLE %s RENAME TO " SQLITE_SPARE_TABLE "; ALTER TABLE " SQLITE_SPARE_TABLE
                               " RENAME TO %s",
                               old->sql.name, t->sql.name);

        r = sqlite_table_find(s, t, error);
        if (r > 0)
                return sql_refuse_rename(&t->sql, "table", old->name, t->name, error);
        return r < 0 ? r : run_ddl(s, t, error, "ALTER TABLE %s RENAME TO %s", old->sql.name, t->sql.name);
}

static int rename_column(SqliteSink *s, const SqliteTable *t, const Alteration *a, Error *error) {
        _cleanup_free_ char *old = sql_quote_name(a->old_name), *name = sql_quote_name(a->name);
        int r;

        r = has_column(s, t, a->old_name, /* exactly= */ false, error);
        if (r <= 0)
                return r;

        r = sqlite3_stricmp(old, name) == 0 ? 0 : has_column(s, t, a->name, /* exactly= */ false, error);
        if (r > 0)
                return sql_refuse_rename(&t->sql, "column", a->old_name, a->name, error);
        if (r < 0)
                return r;

        /* A view's column is renamed too, which breaks the views that read it, unless another column takes the name. */
        _cleanup_free_ char *sql = xasprintf("ALTER TABLE %s RENAME COLUMN %s TO %s", t->sql.name, old, name);
        return sqlite_run_unchecked(s, sql, DOING, error);
}

int sqlite_read_constraints(SqliteSink *s, const SqliteTable *t, char ***ret, Error *error) {
        _cleanup_(sqlite_definition_done) SqliteDefinition d = {};
        int r = read_definition(s, t, &d, error);

        if (r >= 0)
                *ret = sqlite_definition_constraints(&d);
        return r;
}

static int retire_column(SqliteSink *s, const SqliteTable *t, const char *column, Error *error) {
        _cleanup_(sqlite_definition_done) SqliteDefinition d = {};
        _cleanup_(strv_freep) char **removed = NULL;
        int r;

        r = has_column(s, t, column, /* exactly= */ false, error);
        if (r <= 0)
                return r;

        r = sqlite_retire_dependents(s, t, column, error);
        if (r >= 0)
                r = read_definition(s, t, &d, error);
        if (r < 0)
                return r;

        bool was_constrained = sqlite_definition_unconstrain(&d, column, &removed);
        if (!sqlite_definition_relax(&d, column) && !was_constrained)
                return 0;

        STRV_FOREACH(clause, removed)
                sink_warn(&s->base, "table %s loses this, since the source has dropped column %s: %s", t->name, column,
                          *clause);
        sqlite_definition_add_key(&d, NULL, /* primary= */ false);
        return rebuild(s, t, &d, NULL, error);
}

/* Runs a statement on this server's rows. ?1 is the column's fill, the value that the source's old rows got. Returns
 * 1 if the statement gives a row. */
static int run_with_fill(SqliteSink *s, SqliteTable *t, Buffer *sql, Error *error) {
        const Column *column = &t->sql.table->columns[0];
        Value fill = column->fill ? value_of(column->fill, strlen(column->fill)) : (Value){};
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *statement = NULL;
        int r;

        sql_put_own_condition(&t->sql, " AND ", sql);

        r = sql_table_check_complete(&t->sql, error);
        if (r >= 0)
                r = sqlite_prepare(s, buffer_string(sql), DOING, &statement, error);
        if (r >= 0)
                r = sqlite_bind_value(s, t, statement, 1, &(SqlParameter){0, &fill}, error);
        return r < 0 ? r : sqlite_step(s, statement, DOING, error);
}

/* Gives this server's rows the column's fill, where they have NULL. */
static int fill_rows(SqliteSink *s, SqliteTable *t, Error *error) {
        _cleanup_free_ char *name = sql_quote_name(t->sql.table->columns[0].name);
        _cleanup_(buffer_done) Buffer sql = {};

        buffer_printf(&sql, "UPDATE OR ABORT %s AS t SET %s = ", t->sql.name, name);
        sqlite_dialect.put_value(&t->sql, 0, "?1", &sql);
        buffer_printf(&sql, " WHERE t.%s IS NULL", name);
        return run_with_fill(s, t, &sql, error);
}

static int fill_existing(SqliteSink *s, SqliteTable *t, Error *error) {
        _cleanup_free_ char *name = sql_quote_name(t->sql.table->columns[0].name);
        SqlObstacle obstacle = sql_fill_obstacle(&s->base, &t->sql);
        _cleanup_(buffer_done) Buffer sql = {};
        int r;

        buffer_printf(&sql, "SELECT 1 FROM %s AS t WHERE t.%s IS NOT ", t->sql.name, name);
        sqlite_dialect.put_value(&t->sql, 0, "?1", &sql);
        buffer_printf(&sql, " COLLATE BINARY AND t.%s IS %s", name, obstacle == OBSTACLE_NULL ? "NULL" : "NOT NULL");
        r = obstacle == OBSTACLE_NONE ? 0 : run_with_fill(s, t, &sql, error);
        if (r != 0)
                return r < 0 ? r : sql_refuse_fill(&t->sql, obstacle, error);
        return t->sql.table->columns[0].fill ? fill_rows(s, t, error) : 0;
}

/* A STRICT table allows neither of the types for decimals. */
static const char *declared_type(const SqliteTable *t, const Column *column) {
        return t->strict && column->kind == KIND_DECIMAL ? "TEXT" : sqlite_dialect.column_type(column);
}

static int add_column(SqliteSink *s, SqliteTable *t, const Column *column, Error *error) {
        _cleanup_free_ char *name = sql_quote_name(column->name);
        int r;

        if (t->sql.columns[0].generated)
                return edit_column(s, t, sqlite_definition_relax, column->name, error);
        if (t->sql.columns[0].found)
                return fill_existing(s, t, error);

        /* A default would fill the old rows at no cost, but SQLite could never drop it again. */
        r = run_ddl(s, t, error, "ALTER TABLE %s ADD COLUMN %s %s", t->sql.name, name, declared_type(t, column));
        if (r >= 0)
                r = sqlite_table_load_columns(s, t, error);
        if (r >= 0 && column->fill)
                r = fill_rows(s, t, error);

        /* Other servers send no value until they have the column too. */
        if (r < 0 || !column->not_null || t->sql.origin >= 0)
                return MIN(r, 0);

        r = has_row(s, t, "IS NULL", error);
        return r != 0 ? MIN(r, 0) : edit_column(s, t, sqlite_definition_require, column->name, error);
}

/* The type for a column in which values remain, such as those of other servers. It must hold both them and the new
 * ones. NULL if the present one does. */
static const char *type_for_old_and_new(const SqliteTable *t, const Alteration *a) {
        Affinity now = t->affinities[0];

        if (now == AFFINITY_TEXT || now == AFFINITY_NONE || now == AFFINITY_DECIMAL)
                return NULL;

        /* Decimals that are stored as numbers cannot become text again, since 12.50 would now print as 12.5. */
        if (!t->strict && (a->column->kind == KIND_DECIMAL || (a->old_type && startswith(a->old_type, "numeric"))))
                return SQLITE_DECIMAL_TYPE;
        return "TEXT";
}

static int retype_column(SqliteSink *s, const SqliteTable *t, const Alteration *a, Error *error) {
        _cleanup_(sqlite_definition_done) SqliteDefinition d = {};
        const char *type = declared_type(t, a->column), *name = a->column->name;
        /* An INTEGER PRIMARY KEY has the affinity of NUMERIC, but takes no fractions. */
        bool too_narrow = t->rowid == 0 && a->column->kind == KIND_DECIMAL;
        int r;

        if (!t->sql.columns[0].found || (t->affinities[0] == affinity_of(type, /* strict= */ false) && !too_narrow))
                return 0;

        r = has_row(s, t, "IS NOT NULL", error);
        if (r > 0)
                type = type_for_old_and_new(t, a);
        if (r < 0 || !type)
                return MIN(r, 0);

        r = read_definition(s, t, &d, error);
        if (r < 0 || !sqlite_definition_retype(&d, name, type))
                return r;
        return rebuild(s, t, &d, streq(type, "TEXT") ? name : NULL, error);
}

static int alter_key(SqliteSink *s, const SqliteTable *t, const Alteration *a, Error *error) {
        _cleanup_(strv_freep) char **old_names = sql_old_key_names(a), **names = sql_key_names(a->spec);
        _cleanup_(sqlite_definition_done) SqliteDefinition d = {};
        int r;

        if (sql_names_equal(&sqlite_dialect, old_names, names))
                return 0;

        r = read_definition(s, t, &d, error);
        if (r < 0)
                return r;

        if (strv_length(old_names) > 0 ? !sqlite_definition_drop_key(&d, old_names)
                                       : sqlite_definition_has_primary_key(&d) || sqlite_definition_has_key(&d, names))
                return 0;

        sqlite_definition_add_key(&d, sqlite_definition_has_key(&d, names) ? NULL : names,
                                  sql_new_key_is_primary(a) && !sqlite_definition_has_primary_key(&d));
        return rebuild(s, t, &d, NULL, error);
}

/* Returns whether the table exists. A missing table is left for open_table() to create or to report. */
static int load_partial(SqliteSink *s, SqliteTable *t, Error *error) {
        int r = sqlite_table_find(s, t, error);

        if (r <= 0)
                return r;

        t->sql.partial = true;
        r = sqlite_table_load_columns(s, t, error);
        return r < 0 ? r : 1;
}

/* Checks the names first, so that no step alters a table or column that stands for another one of the source. */
static int take_names(SqliteSink *s, const SinkTableSpec *spec, Error *error) {
        _cleanup_(sqlite_table_freep) SqliteTable *whole = sqlite_table_new(s, spec);

        return sqlite_table_take_names(s, whole, error);
}

static int run_alteration(SqliteSink *s, SqliteTable *t, const Alteration *a, Error *error) {
        int r;

        if (a->kind == ALTER_RENAME_TABLE) {
                r = rename_table(s, t, a, error);
                return r < 0 ? r : take_names(s, a->spec, error);
        }

        r = take_names(s, a->spec, error);
        if (r >= 0)
                r = load_partial(s, t, error);
        if (r <= 0)
                return r;

        switch (a->kind) {
        case ALTER_RENAME_COLUMN:
                return rename_column(s, t, a, error);
        case ALTER_ADD_COLUMN:
                return add_column(s, t, a->column, error);
        case ALTER_RETYPE_COLUMN:
                return retype_column(s, t, a, error);
        case ALTER_RELAX_COLUMN:
                return edit_column(s, t, sqlite_definition_relax, a->name, error);
        case ALTER_PARTITIONS:
                return sqlite_partitions_alter(s, a->spec, error);
        case ALTER_INHERIT:
        case ALTER_DISINHERIT:
                return 0;
        case ALTER_RETIRE_COLUMN:
                return retire_column(s, t, a->name, error);
        case ALTER_LIST_DEPENDENTS:
                return sqlite_list_dependents(s, t, a, error);
        case ALTER_HAND_OVER_TABLE:
                return sqlite_hand_over_table(s, t, a, error);
        case ALTER_HAND_OVER_COLUMN:
                return sqlite_hand_over_column(s, t, a, error);
        case ALTER_DROP_TABLE:
        case ALTER_DROP_COLUMN:
                return sqlite_drop_leftover(s, t, a, error);
        case ALTER_ANALYZE:
                /* The limit keeps the write lock short. */
                return run_ddl(s, t, error, "PRAGMA analysis_limit = 1000; ANALYZE main.%s", t->sql.name);
        default:
                return alter_key(s, t, a, error);
        }
}

int sqlite_sink_alter(Sink *sink, const Alteration *alteration, Error *error) {
        SqliteSink *s = (SqliteSink *) sink;
        _cleanup_(table_freep) Table *table = sql_partial_table(alteration->spec, alteration->column);
        _cleanup_(sqlite_table_freep) SqliteTable *t =
                sqlite_table_new(s, &(SinkTableSpec){table, alteration->spec->origin});
        int r;

        /* The file does not have the source's generated columns. */
        if (alteration->kind == ALTER_ADD_COLUMN && !alteration->column)
                return 0;

        r = sqlite_begin(s, error);
        if (r >= 0)
                r = sqlite_search_drop_indexes(s, error);
        if (r >= 0)
                r = run_alteration(s, t, alteration, error);
        s->failed = r < 0;
        if (r < 0)
                error_table(error, table->label);
        if (r == -EINVAL && error && !error->hint)
                error_hint(error, "Alter the table there as it was altered at the source, and start the sender again.");
        return r;
}

int sqlite_sink_clear(Sink *sink, const SinkTableSpec *spec, bool keep_readers, Error *error) {
        SqliteSink *s = (SqliteSink *) sink;
        _cleanup_(table_freep) Table *table = sql_partial_table(spec, NULL);
        _cleanup_(sqlite_table_freep) SqliteTable *t = sqlite_table_new(s, &(SinkTableSpec){table, spec->origin});
        int r;

        r = sqlite_begin(s, error);
        if (r >= 0)
                r = take_names(s, spec, error);
        if (r >= 0)
                r = load_partial(s, t, error);
        if (r <= 0)
                return r;

        r = sql_table_check_complete(&t->sql, error);
        return r < 0 ? r : sink_write_change(sink, &t->sql.base, &(Change){.op = OP_TRUNCATE, .table = table}, error);
}
