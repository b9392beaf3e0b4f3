/* A mirror's indexes. The table hde_objects lists those that hde has made, with the definitions that they were made
 * from. */

#include "base/strv.h"
#include "config/rule.h"
#include "sink/sqlite/driver.h"

#define OWN_ROWS " WHERE hdeid = $1 AND server = $2 AND destination = $3"
#define OWNER(s) (s)->base.spec.config->hdeid, (s)->base.spec.server->name, (s)->base.spec.destination->name

#define DOING "read the list of hde's indexes"

static int has_list(SqliteSink *s, Error *error) {
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *found = NULL;
        int r = sqlite_prepare(s, "SELECT 1 FROM main.sqlite_master WHERE name = '" SQLITE_OBJECTS_TABLE "'", DOING,
                               &found, error);

        return r < 0 ? r : sqlite_step(s, found, DOING, error);
}

int sqlite_mirror_list(Sink *sink, char *const *schemas, const char *refusal, SchemaObjects *ret, Error *error) {
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *rows = NULL;
        SqliteSink *s = (SqliteSink *) sink;
        int r;

        *ret = (SchemaObjects){};
        if (!s->db)
                return 0;

        r = has_list(s, error);
        if (r <= 0)
                return r;

        r = sqlite_query(
                s,
                "SELECT key, name, CASE WHEN o.sql = m.sql THEN definition ELSE definition || ', renamed' END, label"
                " FROM main." SQLITE_OBJECTS_TABLE " o JOIN main.sqlite_master m USING (name)" OWN_ROWS,
                (const char *[]){OWNER(s), NULL}, DOING, &rows, error);
        while (r >= 0 && (r = sqlite_step(s, rows, DOING, error)) > 0) {
                _cleanup_free_ char *name = sql_quote_name(sqlite_text(rows, 1));
                SchemaObject *index = ARRAY_ADD(ret->all, ret->n);

                *index = (SchemaObject){OBJECT_INDEX, xstrdup(sqlite_text(rows, 0)),
                                        .table = xstrdup(sqlite_text(rows, 3)),
                                        .definition = xstrdup(sqlite_text(rows, 2)),
                                        .drop = xasprintf("DROP INDEX IF EXISTS main.%s", name)};
                index->made_from = schema_object_hash(index);
                /* SQLite's refusal names columns, and no index. */
                index->has_refused = refusal && strstr(refusal, "UNIQUE") && startswith(index->definition, "unique ");
        }
        return r;
}

/* Takes over an index with this name, but not another table's, which may even be another server's. */
static int drop_namesake(SqliteSink *s, const char *index, const char *table, const char *doing, Error *error) {
        _cleanup_free_ char *quoted = sql_quote_name(index), *drop = xasprintf("DROP INDEX main.%s", quoted);
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *found = NULL;
        int r;

        r = sqlite_query(s,
                         "SELECT 1 FROM main.sqlite_master WHERE type = 'index' AND name = $1 COLLATE NOCASE"
                         " AND tbl_name = $2 COLLATE NOCASE",
                         (const char *[]){index, table, NULL}, doing, &found, error);
        if (r >= 0)
                r = sqlite_step(s, found, doing, error);
        (void) sqlite3_reset(found);
        return r <= 0 ? r : sqlite_run(s, drop, doing, error);
}

static int create_index(SqliteSink *s, const SchemaObject *index, Error *error) {
        _cleanup_free_ char *doing = xasprintf("mirror %s", index->key), *schema = NULL, *table = NULL;
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *insert = NULL;
        _cleanup_(buffer_done) Buffer sql = {};
        int r;

        if (!index->table || !index->name || table_name_parse(index->table, &schema, &table) < 0 || !schema || !table)
                return error_set(error, -EIO, MSG_DESTINATION_TABLE, "Cannot %s: it is no index of a table.", doing);

        _cleanup_free_ char *name = sqlite_table_name(schema, index->name), *on = sqlite_table_name(schema, table),
                            *quoted = sql_quote_name(name);
        buffer_printf(&sql, "CREATE %sINDEX main.%s ON ", index->is_unique ? "UNIQUE " : "", quoted);
        sql_put_name(&sql, on);
        /* SQLite would take the quoted name of a missing column for a string. */
        STRV_FOREACH(column, index->index_columns) {
                buffer_puts(&sql, column > index->index_columns ? ", " : " (");
                buffer_put_quoted(&sql, *column, '`');
        }
        buffer_putc(&sql, ')');

        r = drop_namesake(s, name, on, doing, error);
        if (r >= 0)
                r = sqlite_run(s, buffer_string(&sql), doing, error);
        if (r >= 0)
                r = sqlite_query(s,
                                 "REPLACE INTO main." SQLITE_OBJECTS_TABLE " VALUES ($1, $2, $3, $4, $5, $6, $7,"
                                 " (SELECT sql FROM main.sqlite_master WHERE name = $4))",
                                 (const char *[]){OWNER(s), name, index->key, index->definition, index->table, NULL},
                                 doing, &insert, error);
        return r < 0 ? r : sqlite_step(s, insert, doing, error);
}

int sqlite_mirror_apply(Sink *sink, ObjectAction action, const SchemaObject *object, const SchemaObject *old,
                        Error *error) {
        SqliteSink *s = (SqliteSink *) sink;
        int r = sqlite_begin(s, error);

        if (r >= 0)
                r = sqlite_run(
                        s,
                        "CREATE TABLE IF NOT EXISTS main." SQLITE_OBJECTS_TABLE " (hdeid text, server text,"
                        " destination text, name text PRIMARY KEY, key text, definition text, label text, sql text)",
                        "create table " SQLITE_OBJECTS_TABLE, error);
        if (r >= 0 && old && old->drop)
                r = sqlite_run(s, old->drop, "drop an index", error);
        if (r >= 0)
                r = sqlite_run(s,
                               "DELETE FROM main." SQLITE_OBJECTS_TABLE
                               " WHERE name NOT IN (SELECT name FROM main.sqlite_master)",
                               "drop an index", error);
        if (r >= 0 && object)
                r = create_index(s, object, error);
        if (r >= 0)
                r = sqlite_commit(s, error);
        if (r < 0)
                sqlite_sink_rollback(sink);
        return r == -EINVAL ? -EIO : r;
}

static int drop_leftover(SqliteSink *s, const SqliteTable *t, const Alteration *a, Error *error) {
        _cleanup_free_ char *column = a->kind == ALTER_DROP_COLUMN ? sql_quote_name(a->name) : NULL;
        _cleanup_free_ char *sql = column ? xasprintf("ALTER TABLE main.%s DROP COLUMN %s", t->sql.name, column)
                                          : xasprintf("DROP TABLE main.%s", t->sql.name);
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *found = NULL;
        int r = 1;

        if (column)
                r = sqlite_query(s, "SELECT 1 FROM pragma_table_info($1) WHERE name = $2 COLLATE NOCASE",
                                 (const char *[]){t->name, a->name, NULL}, "look for a column", &found, error);
        if (r >= 0 && column)
                r = sqlite_step(s, found, "look for a column", error);
        (void) sqlite3_reset(found);
        return r <= 0 ? r : sqlite_run(s, sql, "drop it", error);
}

int sqlite_drop_leftover(SqliteSink *s, const SqliteTable *t, const Alteration *a, Error *error) {
        int r = drop_leftover(s, t, a, error);

        if (r >= 0 && a->kind == ALTER_DROP_TABLE)
                sqlite_table_release_name(s, t);
        if (r != -EINVAL)
                return r < 0 ? r : 1;

        strv_add(a->ret_objects, sqlite3_errmsg(s->db));
        error_done(error);
        return 0;
}

int sqlite_is_mirrored(SqliteSink *s, const char *index, Error *error) {
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *found = NULL;
        int r = s->base.spec.destination->mirror ? has_list(s, error) : 0;

        if (r > 0)
                r = sqlite_query(s, "SELECT 1 FROM main." SQLITE_OBJECTS_TABLE " WHERE name = $1",
                                 (const char *[]){index, NULL}, DOING, &found, error);
        return found && r >= 0 ? sqlite_step(s, found, DOING, error) : r;
}
