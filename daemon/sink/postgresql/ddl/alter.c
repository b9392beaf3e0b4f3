/* Alters a table's name and key to follow the source. Each step first checks whether it is still needed. */

#include "sink/sql/alter.h"

#include "base/strv.h"
#include "sink/postgresql/ddl/types.h"
#include "sink/postgresql/driver.h"

#define HAS_PENDING_TRIGGERS "55006"

/* A batch may have written to a table before it alters it, which PostgreSQL refuses while deferred triggers are yet to
 * fire. Called after that refusal, within the savepoint of pg_alter_run(). */
static int run_after_deferred_triggers(PgSink *s, const char *sql, const char *doing, Error *error) {
        _cleanup_free_ char *fired = xasprintf("SET CONSTRAINTS ALL IMMEDIATE; %s; SET CONSTRAINTS ALL DEFERRED", sql);
        _cleanup_free_ char *wrapped = pg_user_path_wrap(s->connection, fired);
        _cleanup_free_ char *again = xasprintf("ROLLBACK TO altering; %s; RELEASE altering", wrapped);

        if (error)
                error_done(error);
        return pg_query(s->connection, again, doing, NULL, error);
}

int pg_alter_run(PgSink *s, const PgTable *t, Error *error, const char *format, ...) {
        _cleanup_free_ char *doing = xasprintf("alter table %s", t->sql.table->label), *sql = NULL, *guarded = NULL;
        va_list ap;
        int r;

        va_start(ap, format);
        sql = xvasprintf(format, ap);
        va_end(ap);

        _cleanup_free_ char *wrapped = pg_user_path_wrap(s->connection, sql);
        guarded = xasprintf("SAVEPOINT altering; %s; RELEASE altering", wrapped);
        r = pg_query(s->connection, guarded, doing, NULL, error);
        if (r == -ENOTCONN && pg_failed_with(s->connection, HAS_PENDING_TRIGGERS))
                r = run_after_deferred_triggers(s, sql, doing, error);
        if (r != -EACCES && r != -EIO)
                return r;

        s->lost = pg_query(s->connection, "ROLLBACK TO altering; RELEASE altering", doing, NULL, NULL) < 0;
        if (error)
                error->code = r == -EACCES ? MSG_DESTINATION_PRIVILEGE : MSG_DESTINATION_TABLE;
        error_hint(error, "%s, and start the sender again: %s;",
                   r == -EACCES ? "Have its owner run this there" : "Remove whatever makes this statement fail", sql);
        return r;
}

static int relation_exists(PgSink *s, const char *schema, const char *name, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = pg_query_with(s->connection,
                          "SELECT FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace"
                          " WHERE nspname = $1::text AND relname = $2::text",
                          (const char *[]){schema, name, NULL}, "look for a table", &result, error);
        return r < 0 ? r : PQntuples(result);
}

/* A table takes its indexes and sequences along to another schema. This gives the statements that settle the names
 * which are taken there. $1 and $2 name the table, and $3 is that schema. What belongs to a table that has had to give
 * up its own name gives way, and otherwise the newcomer does. */
static const char name_clashes_sql[] =
        "WITH part AS NOT MATERIALIZED (SELECT c.oid, c.relname, c.relnamespace, t.relname holder,"
        "  t.relname ~ '_hde_[0-9]+$' AND pg_has_role(t.relowner, 'USAGE') gives_way FROM pg_class c"
        "  LEFT JOIN pg_index ON indexrelid = c.oid LEFT JOIN pg_depend ON c.relkind = 'S' AND objid = c.oid"
        "   AND (classid, refclassid) = (c.tableoid, c.tableoid) AND deptype IN ('a', 'i')"
        "  LEFT JOIN pg_class t ON t.oid = coalesce(indrelid, refobjid))"
        " SELECT string_agg(format('ALTER TABLE %s RENAME TO %I; ', loser::regclass,"
        "  left(own.relname, 12) || '_hde_' || loser), '') FROM part own JOIN part other USING (relname),"
        " LATERAL (SELECT CASE WHEN other.gives_way THEN other.oid ELSE own.oid END) l (loser)"
        " WHERE own.relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = $1::text) AND own.holder = $2::text"
        " AND other.relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = $3::text)";

/* The schema and the name change in two statements, so the table briefly has a mixed name, which must be free. */
static int move_table(PgSink *s, const PgTable *t, const Alteration *a, Error *error) {
        const Table *table = t->sql.table;
        _cleanup_free_ char *from = sql_quote_name(a->old_schema), *to = sql_quote_name(table->schema),
                            *old = sql_quote_name(a->old_name), *name = sql_quote_name(table->name),
                            *what = xasprintf("table %s", table->label);
        _cleanup_(PQclearp) PGresult *clashes = NULL;
        int r;

        if (streq(from, to))
                return pg_alter_run(s, t, error, "ALTER TABLE %s.%s RENAME TO %s", from, old, name);

        r = pg_query_with(s->connection, name_clashes_sql,
                          (const char *[]){a->old_schema, a->old_name, table->schema, NULL},
                          "look for a table's indexes", &clashes, error);
        if (r < 0)
                return r;

        const char *make_room = PQgetvalue(clashes, 0, 0);
        r = relation_exists(s, table->schema, a->old_name, error);
        if (r > 0)
                return pg_alter_run(s, t, error, "%sALTER TABLE %s.%s RENAME TO %s; ALTER TABLE %s.%s SET SCHEMA %s",
                                    make_room, from, old, name, from, name, to);
        if (r >= 0)
                r = pg_schema_create(s, table->schema, what, error);
        if (r < 0)
                return r;

        /* A schema that hde has just created is rolled back before anyone reads the hint, so the hint mentions it. */
        _cleanup_free_ char *rename =
                streq(old, name) ? xstrdup("") : xasprintf("; ALTER TABLE %s.%s RENAME TO %s", to, old, name);
        r = pg_alter_run(s, t, error, "%sALTER TABLE %s.%s SET SCHEMA %s%s", make_room, from, old, to, rename);
        if (r == -EACCES && error)
                error_hint(error, "%s (Create schema %s first if it is missing.)", error->hint, to);
        return r;
}

static int rename_table(PgSink *s, const PgTable *t, const Alteration *a, Error *error) {
        _cleanup_free_ char *old_label = table_label(a->old_schema, a->old_name);
        const Table *table = t->sql.table;
        int r;

        if (streq(old_label, table->label))
                return 0;

        r = relation_exists(s, a->old_schema, a->old_name, error);
        if (r <= 0)
                return r;
        r = relation_exists(s, table->schema, table->name, error);
        if (r > 0)
                return sql_refuse_rename(&t->sql, "table", old_label, table->label, error);
        if (r >= 0)
                r = pg_name_check(s, t, table->schema, error);
        if (r >= 0)
                r = pg_name_check(s, t, table->name, error);
        return r < 0 ? r : move_table(s, t, a, error);
}

/* A row for each column of each unique index. */
static const char keys_sql[] =
        "SELECT i.indexrelid, attname, indisprimary, quote_ident(k.conname),"
        " (SELECT string_agg(format('%I on %s', conname, conrelid::regclass), ', ') FROM pg_constraint"
        "  WHERE contype = 'f' AND conindid = i.indexrelid)"
        " FROM pg_index i JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1])"
        " LEFT JOIN pg_constraint k ON k.conindid = indexrelid AND k.contype IN ('p', 'u')"
        " WHERE indrelid = $1 AND indisunique AND indpred IS NULL AND indexprs IS NULL ORDER BY indisprimary, 1";

enum {
        KEY_INDEX,
        KEY_COLUMN,
        KEY_PRIMARY,
        KEY_CONSTRAINT,
        KEY_FOREIGN_KEYS, /* those that refer to it, or NULL */
};

/* Finds the index that has exactly these columns, preferring the primary key. Returns one of its rows in KEYS, or
 * -1. */
static int find_key(const PGresult *keys, char *const *names) {
        _cleanup_(strv_freep) char **columns = NULL;
        int found = -1, n = PQntuples(keys);

        for (int row = 0; row < n; row++) {
                strv_add(&columns, PQgetvalue(keys, row, KEY_COLUMN));
                if (row + 1 < n && pg_get_u64(keys, row + 1, KEY_INDEX) == pg_get_u64(keys, row, KEY_INDEX))
                        continue;
                if (sql_names_equal(&pg_dialect, columns, names))
                        found = row;
                columns = strv_free(columns);
        }
        return found;
}

static int read_keys(PgSink *s, const PgTable *t, PGresult **ret, Error *error) {
        return pg_query_with(s->connection, keys_sql, (const char *[]){t->oid, NULL}, "read a table's keys", ret,
                             error);
}

static bool has_primary_key(const PGresult *keys) {
        return PQntuples(keys) > 0 && pg_get_bool(keys, PQntuples(keys) - 1, KEY_PRIMARY);
}

/* Returns whether the table has neither a primary key nor a key of these columns. */
static int lacks_key(PgSink *s, const PgTable *t, char *const *names, Error *error) {
        _cleanup_(PQclearp) PGresult *keys = NULL;
        int r = read_keys(s, t, &keys, error);

        return r < 0 ? r : !has_primary_key(keys) && find_key(keys, names) < 0;
}

/* $2 has the key's columns, and $3 says whether the key should be the primary key in any case. If the columns are all
 * NOT NULL, it can be. Gives whether it is, and the name that the server would choose for its index. The name is NULL
 * if it is too long or taken, or if the table is partitioned and so cannot make a key from an index. */
static const char new_key_sql[] =
        "SELECT is_primary, CASE WHEN relkind = 'r' AND name::name::text = name"
        "  AND NOT EXISTS (SELECT FROM pg_class WHERE relnamespace = c.relnamespace AND relname = name::name)"
        "  AND NOT EXISTS (SELECT FROM pg_constraint WHERE connamespace = c.relnamespace AND conname = name::name)"
        "  THEN quote_ident(name) END FROM pg_class c,"
        " LATERAL (SELECT $3::boolean OR bool_and(attnotnull) FROM pg_attribute"
        "  WHERE attrelid = c.oid AND attname::text = ANY ($2::text[])) p (is_primary),"
        " concat_ws('_', relname, CASE WHEN is_primary THEN 'pkey' ELSE array_to_string($2, '_') || '_key' END) name"
        " WHERE c.oid = $1";

/* Gives a table without a key the same one as pg_table_owe_key(). ADD PRIMARY KEY would lock readers out while it
 * builds the index, so the index is built first. */
static int add_first_key(PgSink *s, const PgTable *t, const Alteration *a, char *const *names, Error *error) {
        _cleanup_free_ char *array = pg_array_of(names);
        _cleanup_(PQclearp) PGresult *key = NULL;
        _cleanup_(buffer_done) Buffer sql = {};
        int r;

        r = lacks_key(s, t, names, error);
        if (r <= 0)
                return r;

        /* Another server's sender may be adding the same key. */
        r = pg_alter_run(s, t, error, "LOCK TABLE %s IN SHARE ROW EXCLUSIVE MODE", t->sql.target);
        if (r >= 0)
                r = lacks_key(s, t, names, error);
        if (r <= 0)
                return r;

        r = pg_query_with(s->connection, new_key_sql,
                          (const char *[]){t->oid, array, sql_new_key_is_primary(a) ? "t" : "f", NULL},
                          "read a table's keys", &key, error);
        if (r < 0)
                return r;

        bool primary = pg_get_bool(key, 0, 0);
        const char *index = pg_get_text(key, 0, 1);
        if (!index) {
                sql_put_key(names, primary, &sql);
                return pg_alter_run(s, t, error, "ALTER TABLE %s ADD %s", t->sql.name, buffer_string(&sql));
        }

        STRV_FOREACH(name, names) {
                buffer_puts(&sql, name > names ? ", " : "");
                pg_put_name(&sql, *name);
        }
        return pg_alter_run(s, t, error, "CREATE UNIQUE INDEX %s ON %s (%s); ALTER TABLE %s ADD %s USING INDEX %s",
                            index, t->sql.name, buffer_string(&sql), t->sql.name, primary ? "PRIMARY KEY" : "UNIQUE",
                            index);
}

static int alter_key(PgSink *s, const PgTable *t, const Alteration *a, Error *error) {
        _cleanup_(strv_freep) char **old_names = sql_old_key_names(a), **names = sql_key_names(a->spec);
        _cleanup_(PQclearp) PGresult *keys = NULL;
        _cleanup_(buffer_done) Buffer sql = {};
        bool has_primary;
        int r, old;

        if (sql_names_equal(&pg_dialect, old_names, names))
                return 0;
        if (strv_length(old_names) == 0)
                return add_first_key(s, t, a, names, error);

        r = read_keys(s, t, &keys, error);
        if (r < 0)
                return r;

        has_primary = has_primary_key(keys);
        old = find_key(keys, old_names);
        if (old < 0)
                return 0;

        /* Keep an index that the operator has made, and a key that foreign keys depend on. */
        if (!PQgetisnull(keys, old, KEY_CONSTRAINT) && PQgetisnull(keys, old, KEY_FOREIGN_KEYS)) {
                buffer_printf(&sql, "DROP CONSTRAINT %s", PQgetvalue(keys, old, KEY_CONSTRAINT));
                has_primary &= !pg_get_bool(keys, old, KEY_PRIMARY);
        }
        if (!PQgetisnull(keys, old, KEY_FOREIGN_KEYS))
                sink_warn(&s->base,
                          "table %s keeps its old key, because these foreign keys refer to it: %s. It moves with "
                          "them if a column of the new key takes the old column's name. Otherwise, if the source now "
                          "allows rows that this key refuses, drop them and the key there.",
                          t->sql.table->label, PQgetvalue(keys, old, KEY_FOREIGN_KEYS));
        if (names && find_key(keys, names) < 0) {
                buffer_puts(&sql, sql.size > 0 ? ", ADD " : "ADD ");
                sql_put_key(names, !has_primary && sql_new_key_is_primary(a), &sql);
        }
        return sql.size > 0 ? pg_alter_run(s, t, error, "ALTER TABLE %s %s", t->sql.name, buffer_string(&sql)) : 0;
}

/* Returns whether the table exists. A missing table is left for open_table() to create or to report. */
static int load_partial(PgSink *s, PgTable *t, Error *error) {
        t->sql.partial = true;
        return pg_table_load(s, t, error);
}

/* The server only warns a user who does not own the table. From version 17 on it analyses with no search path, which a
 * function in an index may need. The rows are right without statistics, so that is no reason to stop. */
static int analyze_table(PgSink *s, const PgTable *t, Error *error) {
        _cleanup_(error_done) Error failure = {};
        int r = pg_alter_run(s, t, &failure, "ANALYZE %s", t->sql.name);

        if (r >= 0 || (r == -EIO && !s->lost))
                return 0;
        error_move(error, &failure);
        return r;
}

static int run_alteration(PgSink *s, PgTable *t, const Alteration *a, Error *error) {
        int r;

        if (a->kind == ALTER_TYPE || a->kind == ALTER_SET_TYPE_ASIDE || a->kind == ALTER_DROP_TYPE)
                return pg_type_alter(s, t, a, error);
        if (a->kind == ALTER_RENAME_TABLE)
                return rename_table(s, t, a, error);
        if (a->kind == ALTER_PARTITIONS)
                return pg_partitions_alter(s, a, error);

        r = load_partial(s, t, error);
        if (r <= 0)
                return r;

        switch (a->kind) {
        case ALTER_INHERIT:
        case ALTER_DISINHERIT:
                return pg_inheritance_alter(s, t, a, error);
        case ALTER_RENAME_COLUMN:
                return pg_column_rename(s, t, a, error);
        case ALTER_ADD_COLUMN:
                return pg_column_add(s, t, a, error);
        case ALTER_RETYPE_COLUMN:
                return pg_column_retype(s, t, a, error);
        case ALTER_RELAX_COLUMN:
                return pg_column_relax(s, t, a, error);
        case ALTER_RETIRE_COLUMN:
                return pg_column_retire(s, t, a, error);
        case ALTER_LIST_DEPENDENTS:
                return pg_list_dependents(s, t, a, error);
        case ALTER_HAND_OVER_TABLE:
                return pg_hand_over_table(s, t, a, error);
        case ALTER_HAND_OVER_COLUMN:
                return pg_hand_over_column(s, t, a, error);
        case ALTER_DROP_TABLE:
        case ALTER_DROP_COLUMN:
                return pg_drop_leftover(s, t, a, error);
        case ALTER_ANALYZE:
                return analyze_table(s, t, error);
        default:
                return alter_key(s, t, a, error);
        }
}

int pg_sink_alter(Sink *sink, const Alteration *alteration, Error *error) {
        PgSink *s = (PgSink *) sink;
        _cleanup_(table_freep) Table *table = sql_partial_table(alteration->spec, alteration->column);
        _cleanup_(pg_table_freep) PgTable *t = pg_table_new(s, &(SinkTableSpec){table, alteration->spec->origin});
        int r;

        r = pg_sink_add_keys(s, error);
        if (r >= 0)
                r = pg_sink_begin(s, error);
        if (r < 0)
                return r;

        s->altered_in = s->n_transactions;
        r = run_alteration(s, t, alteration, error);
        pg_sink_forget_table(s, t);
        if (r < 0) {
                s->failed = true;
                error_table(error, table->label);
        }
        return r;
}

int pg_sink_clear(Sink *sink, const SinkTableSpec *spec, bool keep_readers, Error *error) {
        PgSink *s = (PgSink *) sink;
        _cleanup_(table_freep) Table *table = sql_partial_table(spec, NULL);
        _cleanup_(pg_table_freep) PgTable *t = pg_table_new(s, &(SinkTableSpec){table, spec->origin});
        int r;

        r = load_partial(s, t, error);
        if (r <= 0)
                return r;

        t->can_truncate &= !keep_readers;
        r = sql_table_check_complete(&t->sql, error);
        if (r >= 0)
                r = pg_sink_write(sink, &t->sql.base, &(Change){.op = OP_TRUNCATE, .table = table}, error);
        if (r >= 0)
                r = pg_sink_settle(s, error);
        pg_sink_forget_table(s, t);
        return r;
}
