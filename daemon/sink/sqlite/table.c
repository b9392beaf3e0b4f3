/* Naming, finding and creating a table. SQLite treats names that differ only in ASCII case as equal. */

#include "base/strv.h"
#include "sink/sqlite/driver.h"

#define DOING "read a table's definition"

SqliteTable *sqlite_table_free(SqliteTable *t) {
        if (!t)
                return NULL;
        sql_table_done(&t->sql);
        free(t->name);
        free(t->affinities);
        return mfree(t);
}

char *sqlite_table_name(const char *schema, const char *name) {
        return streq(schema, "public") ? xstrdup(name) : xasprintf("%s.%s", schema, name);
}

SqliteTable *sqlite_table_new(const SqliteSink *s, const SinkTableSpec *spec) {
        const Table *table = spec->table;
        SqliteTable *t = xnew0(SqliteTable, 1);
        Buffer quoted = {};

        sql_table_init(&t->sql, &sqlite_dialect, &s->base, spec);
        t->name = sqlite_table_name(table->schema, table->name);
        sql_put_name(&quoted, t->name);
        t->sql.name = buffer_take_string(&quoted);
        t->sql.target = xstrdup(t->sql.name);
        t->affinities = xnew0(Affinity, table->n_columns);
        t->rowid = -1;
        return t;
}

static int refuse_name(const SqliteTable *t, const char *owner, Error *error) {
        int r = sql_refuse_table(&t->sql, MSG_DESTINATION_TABLE, error,
                                 "cannot have the name %s, which in SQLite is that of %s", t->name, owner);

        error_hint(error, "Send the table under another name with the setting \"as\".");
        return r;
}

static int take_name(SqliteSink *s, const SqliteTable *t, Error *error) {
        const char *label = t->sql.table->label;

        if (sqlite3_stricmp(t->name, SQLITE_POSITION_TABLE) == 0 ||
            (s->base.spec.destination->mirror && sqlite3_stricmp(t->name, SQLITE_OBJECTS_TABLE) == 0))
                return refuse_name(t, "hde's position table", error);
        if (sqlite3_strnicmp(t->name, "sqlite_", strlen("sqlite_")) == 0)
                return refuse_name(t, "an internal table", error);

        FOREACH_ARRAY(taken, s->names, s->n_names)
                if (sqlite3_stricmp(taken->name, t->name) == 0)
                        return streq(taken->label, label) ? 0 : refuse_name(t, taken->label, error);

        *ARRAY_ADD(s->names, s->n_names) = (SqliteName){xstrdup(t->name), xstrdup(label)};
        return 0;
}

static int check_column_names(const SqliteTable *t, Error *error) {
        const Table *table = t->sql.table;
        int r;

        if (table->n_columns == 0) {
                r = sql_refuse_table(&t->sql, MSG_DESTINATION_TABLE, error, "has no columns, and SQLite needs one");
                error_hint(error, "Exclude the table, or do not send it to this destination.");
                return r;
        }

        FOREACH_ARRAY(column, table->columns, table->n_columns) {
                const Column *first = &table->columns[sql_table_find(&t->sql, column->name)];

                if (first == column)
                        continue;
                r = sql_refuse_table(&t->sql, MSG_DESTINATION_TABLE, error,
                                     "cannot have both columns %s and %s, which SQLite treats as the same name",
                                     first->name, column->name);
                error_hint(error, "Rename one at the source, or leave it out with the setting \"columns\".");
                return r;
        }
        return 0;
}

int sqlite_table_take_names(SqliteSink *s, const SqliteTable *t, Error *error) {
        int r = take_name(s, t, error);

        return r < 0 ? r : check_column_names(t, error);
}

void sqlite_table_release_name(SqliteSink *s, const SqliteTable *t) {
        FOREACH_ARRAY(taken, s->names, s->n_names) {
                if (!streq(taken->label, t->sql.table->label))
                        continue;
                free(taken->name);
                free(taken->label);
                *taken = s->names[--s->n_names];
                return;
        }
}

int sqlite_table_find(SqliteSink *s, const SqliteTable *t, Error *error) {
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *found = NULL;
        _cleanup_free_ char *owner = NULL;
        int r;

        r = sqlite_query(s,
                         "SELECT name, iif(type = 'table' AND rootpage = 0, 'virtual table', type)"
                         " FROM sqlite_schema WHERE name = $1 COLLATE NOCASE AND type <> 'trigger'",
                         (const char *[]){t->name, NULL}, DOING, &found, error);
        if (r >= 0)
                r = sqlite_step(s, found, DOING, error);
        if (r <= 0)
                return r;
        if (streq_ptr(sqlite_text(found, 0), t->name) && streq_ptr(sqlite_text(found, 1), "table"))
                return 1;

        owner = xasprintf("%s %s", sqlite_text(found, 1), sqlite_text(found, 0));
        return refuse_name(t, owner, error);
}

/* Only a primary key that is the rowid has no index. */
static const char columns_sql[] = "SELECT name, type, hidden > 0, \"notnull\" AND dflt_value IS NULL,"
                                  " pk > 0 AND NOT EXISTS (SELECT 1 FROM pragma_index_list($1) WHERE origin = 'pk'),"
                                  " CASE WHEN cid = 0 THEN (SELECT strict FROM pragma_table_list($1)) END"
                                  " FROM pragma_table_xinfo($1)";

enum {
        COLUMN_NAME,
        COLUMN_TYPE,
        COLUMN_GENERATED,
        COLUMN_REQUIRED,
        COLUMN_ROWID,
        COLUMN_STRICT, /* the table's; given only with its first column */
};

/* Without a key, one of several equal rows is picked by its rowid, under a name that no column hides. */
static int choose_locator(SqliteSink *s, SqliteTable *t, char *const *names, Error *error) {
        static const char *const locators[] = {"t.rowid", "t._rowid_", "t.oid"};
        int r;

        FOREACH_ARRAY(locator, locators, ELEMENTSOF(locators)) {
                const char *name = *locator + strlen("t.");
                bool hidden = false;

                STRV_FOREACH(column, names)
                        hidden |= sqlite3_stricmp(*column, name) == 0;
                if (hidden)
                        continue;

                /* A table WITHOUT ROWID has a primary key, and so no equal rows. */
                if (sqlite3_table_column_metadata(s->db, "main", t->name, name, NULL, NULL, NULL, NULL, NULL) ==
                    SQLITE_OK)
                        t->sql.locator = *locator;
                return 0;
        }

        r = sql_refuse_table(&t->sql, MSG_DESTINATION_TABLE, error,
                             "has no key, and its columns rowid, _rowid_ and oid hide what tells equal rows apart");
        error_hint(error, "Give the source's table a key, or rename one of those columns.");
        return r;
}

int sqlite_table_load_columns(SqliteSink *s, SqliteTable *t, Error *error) {
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *column = NULL;
        _cleanup_(strv_freep) char **names = NULL;
        int r;

        r = sqlite_query(s, columns_sql, (const char *[]){t->name, NULL}, DOING, &column, error);
        if (r < 0)
                return r;

        while ((r = sqlite_step(s, column, DOING, error)) > 0) {
                bool rowid = sqlite3_column_int(column, COLUMN_ROWID);
                int i;

                r = sql_table_adopt(&t->sql, sqlite_text(column, COLUMN_NAME),
                                    sqlite3_column_int(column, COLUMN_GENERATED),
                                    sqlite3_column_int(column, COLUMN_REQUIRED) && !rowid, &i, error);
                if (r < 0)
                        return r;

                strv_add(&names, sqlite_text(column, COLUMN_NAME));
                t->strict = t->strict || sqlite3_column_int(column, COLUMN_STRICT);
                if (i >= 0)
                        t->affinities[i] = affinity_of(sqlite_text(column, COLUMN_TYPE), t->strict);
                if (rowid)
                        t->rowid = i;
        }
        if (r < 0 || t->sql.partial)
                return r;

        r = sql_table_check_complete(&t->sql, error);
        if (r >= 0 && t->sql.table->n_keys == 0 && t->sql.table->identity != IDENTITY_NONE)
                r = choose_locator(s, t, names, error);
        return r;
}

/* Returns whether the rowid or some unique index is made of the key's columns alone. */
static int has_unique_key(SqliteSink *s, const SqliteTable *t, Error *error) {
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *column = NULL;
        bool within = false;
        int r;

        if (sql_table_identifies(&t->sql, t->rowid))
                return 1;

        r = sqlite_query(s,
                         "SELECT c.seqno, c.name FROM pragma_index_list($1) i, pragma_index_info(i.name) c"
                         " WHERE i.\"unique\" AND NOT i.partial ORDER BY i.seq, c.seqno",
                         (const char *[]){t->name, NULL}, DOING, &column, error);
        if (r < 0)
                return r;

        while ((r = sqlite_step(s, column, DOING, error)) > 0) {
                bool first = sqlite3_column_int(column, 0) == 0;
                const char *name = sqlite_text(column, 1);

                if (first && within)
                        break;
                within = (first || within) && name && sql_table_identifies(&t->sql, sql_table_find(&t->sql, name));
        }
        return r < 0 ? r : within;
}

/* Returns whether the rowid or some unique index can refuse two rows whose keys differ. */
static int has_other_unique(SqliteSink *s, const SqliteTable *t, Error *error) {
        _cleanup_(strv_freep) char **key = sql_key_names(&t->sql.base.spec);
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *found = NULL;
        _cleanup_(buffer_done) Buffer sql = {};
        int r;

        if (t->rowid >= 0 && (strv_length(key) != 1 || !sql_table_identifies(&t->sql, t->rowid)))
                return 1;

        buffer_puts(&sql, "SELECT 1 FROM pragma_index_list($1) i WHERE i.\"unique\" AND (");
        STRV_FOREACH(name, key) {
                buffer_puts(&sql, "NOT EXISTS (SELECT 1 FROM pragma_index_xinfo(i.name) c WHERE c.key"
                                  " AND c.coll = 'BINARY' COLLATE NOCASE AND c.name COLLATE NOCASE = ");
                buffer_put_quoted(&sql, *name, '\'');
                buffer_puts(&sql, ") OR ");
        }
        buffer_puts(&sql, key ? "0)" : "1)");

        r = sqlite_query(s, buffer_string(&sql), (const char *[]){t->name, NULL}, DOING, &found, error);
        return r < 0 ? r : sqlite_step(s, found, DOING, error);
}

static int load_table(SqliteSink *s, SqliteTable *t, Error *error) {
        int r;

        r = sqlite_read_schema_version(s, error);
        t->schema_version = s->schema_version;
        if (r >= 0)
                r = sqlite_table_load_columns(s, t, error);
        if (r >= 0)
                r = has_unique_key(s, t, error);
        t->sql.unique = r > 0 && !sql_table_key_is_nullable(&t->sql);
        if (r >= 0)
                r = has_other_unique(s, t, error);
        t->sql.base.has_other_unique = r > 0;
        return MIN(r, 0);
}

/* Returns whether the table exists. */
static int check_and_find(SqliteSink *s, const SqliteTable *t, Error *error) {
        int r = sqlite_table_take_names(s, t, error);

        return r < 0 || !s->db ? r : sqlite_table_find(s, t, error);
}

int sqlite_sink_inspect(Sink *sink, const SinkTableSpec *spec, sd_id128_t init_id, Error *error) {
        SqliteSink *s = (SqliteSink *) sink;
        _cleanup_(sqlite_table_freep) SqliteTable *t = sqlite_table_new(s, spec);
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *rows = NULL;
        _cleanup_(buffer_done) Buffer sql = {};
        int r;

        r = check_and_find(s, t, error);
        if (r <= 0)
                return r;
        r = load_table(s, t, error);
        if (r < 0)
                return r;

        buffer_puts(&sql, "SELECT 1");
        sql_put_own_rows(&t->sql, &sql);
        r = sqlite_prepare(s, buffer_string(&sql), "read a table", &rows, error);
        return r < 0 ? r : sqlite_step(s, rows, "read a table", error);
}

static int create_table(SqliteSink *s, SqliteTable *t, Error *error) {
        _cleanup_free_ char *doing = xasprintf("create table %s", t->sql.table->label);
        _cleanup_(buffer_done) Buffer sql = {};
        int r;

        /* Another sender may have created the table before this one got the write lock. */
        r = sqlite_begin(s, error);
        if (r >= 0)
                r = sqlite_table_find(s, t, error);
        if (r != 0)
                return r;

        t->sql.base.was_created = true;
        sql_put_create(&t->sql, /* with_key= */ true, &sql);
        return sqlite_run(s, buffer_string(&sql), doing, error);
}

int sqlite_sink_open_table(Sink *sink, const SinkTableSpec *spec, OpenTableMode mode, SinkTable **ret, Error *error) {
        SqliteSink *s = (SqliteSink *) sink;
        _cleanup_(sqlite_table_freep) SqliteTable *t = sqlite_table_new(s, spec);
        int r;

        r = check_and_find(s, t, error);
        if (r == 0)
                r = mode == OPEN_OR_CREATE ? create_table(s, t, error) : sql_refuse_missing(&t->sql, error);
        if (r >= 0)
                r = load_table(s, t, error);
        if (r < 0)
                return r;

        *ret = &TAKE_PTR(t)->sql.base;
        return 0;
}

int sqlite_table_refresh(SqliteSink *s, SqliteTable *t, Error *error) {
        SinkTable *fresh;
        int r;

        if (t->schema_version == s->schema_version)
                return 0;

        r = sqlite_sink_open_table(&s->base, &t->sql.base.spec, OPEN_EXISTING, &fresh, error);
        if (r < 0)
                return r;

        fresh->was_created = t->sql.base.was_created;

        SqliteTable stale = *t;
        *t = *(SqliteTable *) fresh;
        *(SqliteTable *) fresh = stale;
        sqlite_sink_close_table(&s->base, fresh);
        return 0;
}

SinkTable *sqlite_sink_close_table(Sink *sink, SinkTable *table) {
        sqlite_table_free((SqliteTable *) table);
        return NULL;
}
