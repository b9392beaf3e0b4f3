/* Running statements and transactions. A single step of SQLite's can take minutes, as when it commits a first copy or
 * drops a large table, so each call is a LONG_CALL(). */

#include "base/strv.h"
#include "base/watchdog.h"
#include "sink/sqlite/driver.h"

int sqlite_prepare(SqliteSink *s, const char *sql, const char *doing, sqlite3_stmt **ret, Error *error) {
        LONG_CALL();

        return sqlite3_prepare_v2(s->db, sql, -1, ret, NULL) == SQLITE_OK ? 0 : sqlite_error(s, doing, error);
}

int sqlite_bind_texts(SqliteSink *s, sqlite3_stmt *statement, const char *const *parameters, size_t n_parameters,
                      const char *doing, Error *error) {
        for (size_t i = 0; i < n_parameters; i++) {
                int index = sqlite3_bind_parameter_index(statement, sql_operand("$", i).s);

                if (sqlite3_bind_text(statement, index, parameters[i], -1, SQLITE_STATIC) != SQLITE_OK)
                        return sqlite_error(s, doing, error);
        }
        return 0;
}

int sqlite_query(SqliteSink *s, const char *sql, const char *const *parameters, const char *doing, sqlite3_stmt **ret,
                 Error *error) {
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *statement = NULL;
        int r;

        r = sqlite_prepare(s, sql, doing, &statement, error);
        if (r >= 0)
                r = sqlite_bind_texts(s, statement, parameters, strv_length((char *const *) parameters), doing, error);
        if (r < 0)
                return r;

        *ret = TAKE_PTR(statement);
        return 0;
}

int sqlite_step(SqliteSink *s, sqlite3_stmt *statement, const char *doing, Error *error) {
        LONG_CALL();
        int code = sqlite3_step(statement);

        return code == SQLITE_ROW || code == SQLITE_DONE ? code == SQLITE_ROW : sqlite_error(s, doing, error);
}

int sqlite_run(SqliteSink *s, const char *sql, const char *doing, Error *error) {
        LONG_CALL();

        return sqlite3_exec(s->db, sql, NULL, NULL, NULL) == SQLITE_OK ? 0 : sqlite_error(s, doing, error);
}

int sqlite_read_schema_version(SqliteSink *s, Error *error) {
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *version = NULL;
        const char *doing = "read the schema's version";
        int r;

        r = sqlite_prepare(s, "PRAGMA schema_version", doing, &version, error);
        if (r >= 0)
                r = sqlite_step(s, version, doing, error);
        if (r > 0)
                s->schema_version = sqlite3_column_int(version, 0);
        return MIN(r, 0);
}

int sqlite_begin(SqliteSink *s, Error *error) {
        int r;

        /* After some errors, SQLite has rolled back by itself. */
        if (s->failed || (s->in_transaction && sqlite3_get_autocommit(s->db)))
                return sql_refuse_failed(&s->base, error);
        if (s->in_transaction)
                return 0;

        r = sqlite_check_in_place(s, error);
        if (r >= 0)
                r = sqlite_run(s, "BEGIN IMMEDIATE", "begin a transaction", error);
        s->in_transaction = r >= 0;
        s->n_transactions++;
        s->marked = s->has_search_indexes = false;
        return r < 0 ? r : sqlite_read_schema_version(s, error);
}

int sqlite_commit(SqliteSink *s, Error *error) {
        int r;

        r = sqlite_check_in_place(s, error);
        if (r >= 0)
                r = sqlite_search_drop_indexes(s, error);
        if (r >= 0)
                r = sqlite_check_views(s, error);
        if (r >= 0)
                r = sqlite_run(s, "COMMIT", "commit", error);
        s->in_transaction = s->failed = r < 0;
        if (r < 0)
                return r;

        sqlite_shrink_wal(s);
        return sqlite_check_in_place(s, error);
}

void sqlite_sink_rollback(Sink *sink) {
        SqliteSink *s = (SqliteSink *) sink;
        LONG_CALL();

        s->has_unchecked_views = false;
        if (s->db && !sqlite3_get_autocommit(s->db))
                (void) sqlite3_exec(s->db, "ROLLBACK", NULL, NULL, NULL);
        s->in_transaction = s->failed = s->db && !sqlite3_get_autocommit(s->db);
}

int sqlite_savepoint_set(Sink *sink, Error *error) {
        SqliteSink *s = (SqliteSink *) sink;
        int r;

        r = sqlite_begin(s, error);
        if (r >= 0)
                r = sqlite_run(s, s->marked ? "RELEASE mark; SAVEPOINT mark" : "SAVEPOINT mark", "set a savepoint",
                               error);
        s->marked = r >= 0;
        return r;
}

int sqlite_savepoint_rollback_to(Sink *sink, Error *error) {
        SqliteSink *s = (SqliteSink *) sink;
        int r = sqlite_run(s, "ROLLBACK TO mark", "go back to a savepoint", error);

        s->failed = r < 0;
        return r;
}
