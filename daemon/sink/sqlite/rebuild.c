/* SQLite cannot alter a column or a key. As its manual advises, this creates a new table, copies the rows, drops the
 * old table and renames the new one. Foreign keys are switched off, so dropping the table deletes nothing elsewhere. */

#include "sink/sqlite/driver.h"

#define DOING "read a table's definition"

/* Appends the single text that SQL returns to INTO. $1 is the table's name, and $2 is EXTRA. */
static int fetch_text(SqliteSink *s, const SqliteTable *t, const char *sql, const char *extra, Buffer *into,
                      Error *error) {
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *row = NULL;
        int r;

        r = sqlite_query(s, sql, (const char *[]){t->name, extra, NULL}, DOING, &row, error);
        if (r >= 0)
                r = sqlite_step(s, row, DOING, error);
        if (r > 0 && sqlite_text(row, 0))
                buffer_puts(into, sqlite_text(row, 0));
        return MIN(r, 0);
}

int sqlite_definition_read(SqliteSink *s, const SqliteTable *t, char **ret, Error *error) {
        _cleanup_(buffer_done) Buffer sql = {};
        int r;

        r = fetch_text(s, t, "SELECT sql FROM sqlite_schema WHERE type = 'table' AND name = $1", NULL, &sql, error);
        if (r >= 0)
                *ret = buffer_take_string(&sql);
        return r;
}

/* The statement that fills the new table. A TEXT column would take only 15 digits of a REAL. */
static const char copy_sql[] =
        "SELECT printf('INSERT OR ABORT INTO " SQLITE_SPARE_TABLE " (%s) SELECT %s FROM \"%w\"', group_concat(c),"
        " group_concat(iif(name = $2 COLLATE NOCASE, printf('iif(typeof(%s) = ''real'' AND"
        " %s <> CAST(CAST(%s AS TEXT) AS REAL), printf(''%%!.17g'', %s), %s)', c, c, c, c, c), c)), $1)"
        " FROM (SELECT name, printf('\"%w\"', name) AS c FROM pragma_table_xinfo('" SQLITE_SPARE_TABLE "')"
        " WHERE hidden = 0)";

/* The statements that create the table's indexes and triggers. One may end in a comment, so a line break follows
 * each. */
static const char dependents_sql[] = "SELECT group_concat(sql, char(10) || ';') FROM sqlite_schema"
                                     " WHERE tbl_name = $1 COLLATE NOCASE AND type IN ('index', 'trigger')";

/* Preserves the AUTOINCREMENT counter. Copying the rows advances the new table's counter only to the highest row,
 * and the old counter is dropped with its table. */
static void put_keep_counter(SqliteSink *s, const SqliteTable *t, Buffer *sql) {
        if (sqlite3_table_column_metadata(s->db, "main", "sqlite_sequence", NULL, NULL, NULL, NULL, NULL, NULL) !=
            SQLITE_OK)
                return;

        buffer_puts(sql, "; UPDATE sqlite_sequence SET seq = (SELECT max(seq) FROM sqlite_sequence WHERE name IN (");
        buffer_put_quoted(sql, t->name, '\'');
        buffer_puts(sql, ", '" SQLITE_SPARE_TABLE "')) WHERE name = '" SQLITE_SPARE_TABLE "'");
}

int sqlite_rebuild(SqliteSink *s, const SqliteTable *t, const char *body, const char *to_text, Error *error) {
        _cleanup_free_ char *doing = xasprintf("alter table %s", t->sql.table->label);
        _cleanup_free_ char *create = xasprintf("CREATE TABLE " SQLITE_SPARE_TABLE " %s", body);
        _cleanup_(buffer_done) Buffer sql = {};
        int r;

        r = sqlite_run(s, create, doing, error);
        if (r >= 0)
                r = fetch_text(s, t, copy_sql, to_text ? to_text : "", &sql, error);
        if (r < 0)
                return r;

        put_keep_counter(s, t, &sql);
        buffer_printf(&sql, "; DROP TABLE %s; ALTER TABLE " SQLITE_SPARE_TABLE " RENAME TO %s;", t->sql.name,
                      t->sql.name);
        r = fetch_text(s, t, dependents_sql, NULL, &sql, error);
        if (r < 0)
                return r;

        /* Without this setting, the rename would fail on views of the table that has just been dropped. */
        (void) sqlite3_db_config(s->db, SQLITE_DBCONFIG_LEGACY_ALTER_TABLE, 1, (int *) NULL);
        r = sqlite_run(s, buffer_string(&sql), doing, error);
        (void) sqlite3_db_config(s->db, SQLITE_DBCONFIG_LEGACY_ALTER_TABLE, 0, (int *) NULL);
        return r;
}
