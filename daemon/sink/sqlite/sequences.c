/* SQLite numbers only a table's rowid. With AUTOINCREMENT it keeps the highest so far in sqlite_sequence; without, it
 * goes on from the highest that the table has. */

#include "sink/sqlite/driver.h"

#define DOING "read a sequence"

/* The first column of the first row. Returns 0 if there is none or it is NULL, else 1. */
static int query_number(SqliteSink *s, const char *sql, const char *const *parameters, int64_t *ret, Error *error) {
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *statement = NULL;
        int r;

        r = sqlite_query(s, sql, parameters, DOING, &statement, error);
        if (r >= 0)
                r = sqlite_step(s, statement, DOING, error);
        if (r <= 0 || sqlite3_column_type(statement, 0) == SQLITE_NULL)
                return MIN(r, 0);

        *ret = sqlite3_column_int64(statement, 0);
        return 1;
}

int sqlite_sink_find_sequence(Sink *sink, const SequencePlace *place, SinkSequence *ret, Error *error) {
        SinkSequence found = {.sequence = {.used = true, .increment = 1, .min = 0, .max = INT64_MAX}};
        _cleanup_free_ char *table = sqlite_table_name(place->schema, place->name);
        SqliteSink *s = (SqliteSink *) sink;
        int autoincrement = 0, r;
        int64_t ignored;

        if (!place->column || !s->db)
                return SEQUENCE_MISSING;

        /* Only a primary key that is the rowid has no index. */
        r = query_number(s,
                         "SELECT 1 FROM pragma_table_info($1) WHERE name = $2 COLLATE NOCASE AND pk > 0"
                         " AND NOT EXISTS (SELECT 1 FROM pragma_index_list($1) WHERE origin = 'pk')",
                         (const char *[]){table, place->column, NULL}, &ignored, error);
        if (r <= 0)
                return r < 0 ? r : SEQUENCE_MISSING;

        if (sqlite3_table_column_metadata(s->db, "main", table, place->column, NULL, NULL, NULL, NULL,
                                          &autoincrement) != SQLITE_OK)
                return sqlite_error(s, DOING, error);
        if (!autoincrement)
                return SEQUENCE_NEEDLESS;

        r = query_number(s, "SELECT seq FROM sqlite_sequence WHERE name = $1", (const char *[]){table, NULL},
                         &found.sequence.value, error);
        if (r < 0)
                return r;

        buffer_reset(&s->scratch);
        buffer_puts(&s->scratch, "SELECT max(");
        sql_put_name(&s->scratch, place->column);
        buffer_puts(&s->scratch, ") FROM ");
        sql_put_name(&s->scratch, table);
        r = query_number(s, buffer_string(&s->scratch), NULL, &found.furthest_row, error);
        if (r < 0)
                return r;

        found.has_rows = r > 0;
        found.label = xasprintf("AUTOINCREMENT of %s", table);
        *ret = found;
        return SEQUENCE_FOUND;
}

int sqlite_sink_set_sequence(Sink *sink, const SequencePlace *place, int64_t value, bool used, Error *error) {
        _cleanup_free_ char *table = sqlite_table_name(place->schema, place->name);
        SqliteSink *s = (SqliteSink *) sink;
        int r;

        buffer_reset(&s->scratch);
        buffer_puts(&s->scratch, "DELETE FROM sqlite_sequence WHERE name = ");
        buffer_put_quoted(&s->scratch, table, '\'');
        buffer_puts(&s->scratch, "; INSERT INTO sqlite_sequence (name, seq) VALUES (");
        buffer_put_quoted(&s->scratch, table, '\'');
        buffer_printf(&s->scratch, ", %" PRId64 ")", used ? value : value - 1);

        r = sqlite_begin(s, error);
        if (r >= 0)
                r = sqlite_run(s, buffer_string(&s->scratch), "set a sequence", error);
        if (r >= 0)
                r = sqlite_commit(s, error);
        if (r < 0)
                sqlite_sink_rollback(sink);
        return r;
}
