/* One change at a time, by prepared statements. */

#include "sink/sqlite/driver.h"

#define DOING "write a row"

/* Turns the failure that sqlite_error() has returned as R into a refusal of the row, if the row has caused it. */
static int refuse_row(SqliteSink *s, const SqliteTable *t, int r, Error *error) {
        error_table(error, t->sql.table->label);
        if (r != -EINVAL)
                return r;

        /* A rowid column refuses a value only for its type, so SQLITE_MISMATCH identifies that column. */
        int code = sqlite3_errcode(s->db);
        r = sql_refuse_row(
                &t->sql, code == SQLITE_MISMATCH && t->rowid >= 0 ? t->sql.table->columns[t->rowid].name : NULL, error);

        /* Anyone may read the message in the status. SQLite's text for a constraint is safe there: it has names but
         * no values, since no trigger runs. */
        if (code == SQLITE_CONSTRAINT) {
                (void) sql_refuse_table(&t->sql, MSG_DESTINATION_REJECTED, error, "refused a row: %s",
                                        sqlite3_errmsg(s->db));
                error_hint(error, "Change the table there so that it takes the row, and start the sender again.");
                return r;
        }
        error_detail(error, "SQLite says: %s.", sqlite3_errmsg(s->db));
        return r;
}

/* Runs VERB for CHANGE. Returns the number of rows that it found or changed. */
static int run_row_statement(SqliteSink *s, SqliteTable *t, SqlVerb verb, const Change *change, Error *error) {
        SqlStatement *cached;
        sqlite3_stmt *statement;
        int r, n_found = 0;

        r = sql_plan(&t->sql, verb, change->before, change->after, error);
        if (r >= 0)
                r = sql_plan_check_text(&t->sql, error);
        if (r < 0)
                return r;

        cached = sql_statement(&t->sql);
        statement = cached->handle;
        if (!statement) {
                buffer_reset(&s->scratch);
                sql_put_statement(&t->sql, "?", &s->scratch);
                r = sqlite_prepare(s, buffer_string(&s->scratch), DOING, &statement, error);
                if (r < 0)
                        return refuse_row(s, t, r, error);
                cached->handle = statement;
        }

        r = sqlite_bind_plan(s, t, statement, error);
        if (r >= 0) {
                while ((r = sqlite_step(s, statement, DOING, error)) > 0)
                        n_found++;
                if (r < 0)
                        r = refuse_row(s, t, r, error);
        }

        /* Clear the bindings, so that the statement keeps no large value and no pointer to a borrowed one. */
        (void) sqlite3_reset(statement);
        (void) sqlite3_clear_bindings(statement);
        sqlite_search_count(s, t, statement);
        if (r < 0)
                return r;
        return sql_plan_verb(&t->sql) == SQL_FIND ? n_found : sqlite3_changes(s->db);
}

/* Returns how many rows it inserted. If the table has a unique key, the key is searched for only after a refusal. */
static int insert_new(SqliteSink *s, SqliteTable *t, const Change *change, Error *error) {
        _cleanup_(error_done) Error refusal = {};
        int r;

        if (!t->sql.unique) {
                r = run_row_statement(s, t, SQL_FIND, change, error);
                return r == 0 ? run_row_statement(s, t, SQL_INSERT, change, error) : MIN(r, 0);
        }

        r = run_row_statement(s, t, SQL_INSERT, change, &refusal);
        if (r >= 0)
                return r;
        if (r == -EINVAL && run_row_statement(s, t, SQL_FIND, change, NULL) > 0)
                return 0;
        error_move(error, &refusal);
        return r;
}

static int empty_table(SqliteSink *s, const SqliteTable *t, Error *error) {
        int r;

        buffer_reset(&s->scratch);
        buffer_puts(&s->scratch, "DELETE");
        sql_put_own_rows(&t->sql, &s->scratch);
        r = sqlite_run(s, buffer_string(&s->scratch), "empty a table", error);
        if (r < 0)
                error_table(error, t->sql.table->label);
        return r;
}

static int apply_change(SqliteSink *s, SqliteTable *t, const Change *change, Error *error) {
        SqlVerb verb;
        int r;

        if (change->op == OP_TRUNCATE)
                return empty_table(s, t, error);

        r = sqlite_table_refresh(s, t, error);
        if (r >= 0)
                r = sqlite_search_index_if_it_pays(s, t, error);
        if (r < 0)
                return r;

        verb = sql_verb(&t->sql, change->op);
        r = verb == SQL_INSERT_NEW ? insert_new(s, t, change, error) : run_row_statement(s, t, verb, change, error);
        return r < 0 ? r : sql_check_outcome(&t->sql, verb, (uint64_t) r, error);
}

int sqlite_sink_write(Sink *sink, SinkTable *table, SinkRows rows, Error *error) {
        SqliteSink *s = (SqliteSink *) sink;
        int r;

        r = sqlite_begin(s, error);
        if (r >= 0)
                r = apply_change(s, (SqliteTable *) table, rows.change, error);
        s->failed = r < 0 && !sql_is_conflict(r);
        return r;
}
