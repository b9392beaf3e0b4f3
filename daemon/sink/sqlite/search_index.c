/* A row of a table without a key is found by all its values, which reads the table unless an index helps. An UPDATE of
 * every row would read it once for each row. So when a transaction's searches have cost about as much as an index
 * would, it creates one, and drops it again before it commits. No other connection ever sees that index. The same
 * serves a table whose key has no index. */

#include "base/strv.h"
#include "sink/sqlite/driver.h"

#define PREFIX "hde_being_searched "
#define DOING "index a table for this transaction"

/* These count steps of SQLite's virtual machine. A search that takes up to so many is no slower with an index. */
#define STEPS_PER_CHEAP_SEARCH 500
/* Creating an index takes about as long as this many for each row. */
#define STEPS_PER_INDEXED_ROW 64
#define FIRST_CHECK_STEPS 100000

/* Returns whether the table has more than N_ROWS rows, without reading further. */
static int has_more_rows(SqliteSink *s, const SqliteTable *t, uint64_t n_rows, Error *error) {
        _cleanup_free_ char *sql = xasprintf("SELECT 1 FROM %s LIMIT 1 OFFSET %" PRIu64, t->sql.name, n_rows);
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *row = NULL;
        int r = sqlite_prepare(s, sql, DOING, &row, error);

        return r < 0 ? r : sqlite_step(s, row, DOING, error);
}

static int create_index(SqliteSink *s, const SqliteTable *t, Error *error) {
        _cleanup_free_ char *name = xasprintf(PREFIX "%s", t->name);
        _cleanup_(buffer_done) Buffer sql = {};
        const Table *table = t->sql.table;
        size_t n = 0;

        buffer_puts(&sql, "CREATE INDEX IF NOT EXISTS ");
        sql_put_name(&sql, name);
        buffer_printf(&sql, " ON %s (", t->sql.name);
        for (size_t i = 0; i < table->n_columns; i++) {
                if (table->n_keys > 0 && !sql_table_identifies(&t->sql, (int) i))
                        continue;
                buffer_puts(&sql, n++ > 0 ? ", " : "");
                sql_put_name(&sql, table->columns[i].name);
        }
        buffer_putc(&sql, ')');

        s->has_search_indexes = true;
        return sqlite_run(s, buffer_string(&sql), DOING, error);
}

void sqlite_search_count(const SqliteSink *s, SqliteTable *t, sqlite3_stmt *statement) {
        uint64_t n_steps = (unsigned) sqlite3_stmt_status(statement, SQLITE_STMTSTATUS_VM_STEP, /* resetFlg= */ true);
        /* Each column costs steps of its own, however the row is found. */
        uint64_t n_cheap = STEPS_PER_CHEAP_SEARCH + 20 * t->sql.table->n_columns;
        SqlSearch *search = &t->sql.search;

        if (search->transaction != s->n_transactions)
                *search = (SqlSearch){.transaction = s->n_transactions, .next_check = FIRST_CHECK_STEPS};
        search->work += LESS_BY(n_steps, n_cheap);
}

int sqlite_search_index_if_it_pays(SqliteSink *s, SqliteTable *t, Error *error) {
        SqlSearch *search = &t->sql.search;
        int r;

        if (search->transaction != s->n_transactions || search->work < search->next_check)
                return 0;

        search->next_check = 2 * search->work;
        r = has_more_rows(s, t, search->work / STEPS_PER_INDEXED_ROW, error);
        if (r != 0)
                return MIN(r, 0);

        /* Start counting again, since a rollback to a savepoint may remove the index. */
        *search = (SqlSearch){};
        return create_index(s, t, error);
}

int sqlite_search_drop_indexes(SqliteSink *s, Error *error) {
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *found = NULL;
        _cleanup_(buffer_done) Buffer sql = {};
        int r;

        if (!s->has_search_indexes)
                return 0;

        r = sqlite_prepare(s, "SELECT name FROM sqlite_schema WHERE type = 'index' AND name GLOB '" PREFIX "*'", DOING,
                           &found, error);
        while (r >= 0 && (r = sqlite_step(s, found, DOING, error)) > 0) {
                buffer_puts(&sql, "DROP INDEX ");
                sql_put_name(&sql, sqlite_text(found, 0));
                buffer_putc(&sql, ';');
        }
        return r < 0 ? r : sqlite_run(s, buffer_string(&sql), DOING, error);
}
