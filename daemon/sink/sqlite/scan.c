/* Reading tables back, which undoes what values.c does. */

#include "base/strv.h"
#include "sink/sqlite/driver.h"

#define DOING "read a table"
/* A byte that is invalid in UTF-8. It is put before a value whose storage class hde never uses for that column, so
 * that the value compares as different. */
#define FOREIGN '\xfe'

struct SqliteScan {
        const SqliteTable *table;
        sqlite3_stmt *statement;
        Value *values;
        Buffer text;
};

SqliteScan *sqlite_scan_free(SqliteScan *scan) {
        if (!scan)
                return NULL;
        sqlite3_finalize(scan->statement);
        free(scan->values);
        buffer_done(&scan->text);
        return mfree(scan);
}

int sqlite_scan_take_snapshot(SqliteSink *s, Error *error) {
        return s->db ? sqlite_run(s, "BEGIN; SELECT 1 FROM sqlite_schema LIMIT 1", "take a snapshot", error) : 0;
}

/* Returns whether the file orders that column's values as key_range.h asks. */
static int can_order(SqliteSink *s, const SqliteTable *t, int column, Error *error) {
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *encoding = NULL;
        int r;

        if (t->sql.table->columns[column].kind == KIND_INTEGER)
                return t->affinities[column] == AFFINITY_NUMERIC;
        if (t->affinities[column] != AFFINITY_TEXT)
                return 0;

        r = sqlite_prepare(s, "PRAGMA encoding", DOING, &encoding, error);
        if (r >= 0)
                r = sqlite_step(s, encoding, DOING, error);
        return r <= 0 ? r : streq_ptr(sqlite_text(encoding, 0), "UTF-8");
}

/* The FROM and WHERE clauses for this server's rows in RANGE. An integer column's affinity turns the quoted bounds into
 * numbers. */
static int put_rows_in_range(SqliteSink *s, const SqliteTable *t, const KeyRange *range, Buffer *sql, Error *error) {
        sql_put_own_rows(&t->sql, sql);
        if (key_range_is_whole(range))
                return 0;

        int i = key_range_find_column(range, t->sql.table), r = i < 0 ? 0 : can_order(s, t, i, error);
        if (r <= 0)
                return r < 0 ? r : sql_refuse_range(&t->sql, range, error);

        /* SQLite would use no index for a condition that looks for NULL in a column that cannot have it. */
        int not_null = false;
        (void) sqlite3_table_column_metadata(s->db, "main", t->name, range->column, NULL, NULL, &not_null, NULL, NULL);

        _cleanup_free_ char *name = sql_quote_name(range->column), *operand = xasprintf("t.%s", name);
        buffer_puts(sql, t->sql.origin >= 0 ? " AND " : " WHERE ");
        key_range_put_sql(range, operand, !not_null && i != t->rowid, ">=", "<", " COLLATE BINARY", sql);
        return 0;
}

int sqlite_sink_has_rows(Sink *sink, SinkTable *table, const KeyRange *range, Error *error) {
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *rows = NULL;
        _cleanup_(buffer_done) Buffer sql = {};
        SqliteSink *s = (SqliteSink *) sink;
        int r;

        buffer_puts(&sql, "SELECT 1");
        r = put_rows_in_range(s, (SqliteTable *) table, range, &sql, error);
        if (r >= 0)
                r = sqlite_prepare(s, buffer_string(&sql), DOING, &rows, error);
        return r < 0 ? r : sqlite_step(s, rows, DOING, error);
}

int sqlite_sink_scan(Sink *sink, SinkTable *table, const KeyRange *range, const HashRanges *only,
                     Equivalence *ret_equivalence, Error *error) {
        _cleanup_(buffer_done) Buffer sql = {};
        SqliteSink *s = (SqliteSink *) sink;
        const SqliteTable *t = (SqliteTable *) table;
        const Table *shape = t->sql.table;
        int r;

        assert(!only);

        for (size_t i = 0; i < shape->n_columns; i++) {
                bool real = shape->columns[i].kind == KIND_FLOAT && t->affinities[i] != AFFINITY_TEXT;

                ret_equivalence[i] = real                                                       ? SAME_DOUBLE
                                     : decimal_is_numeric(&shape->columns[i], t->affinities[i]) ? SAME_NUMBER
                                                                                                : SAME_TEXT;
                buffer_puts(&sql, i > 0 ? ", t." : "SELECT t.");
                sql_put_name(&sql, shape->columns[i].name);
        }
        r = put_rows_in_range(s, t, range, &sql, error);
        if (r < 0)
                return r;

        sqlite_scan_free(s->scan);
        s->scan = xnew0(SqliteScan, 1);
        *s->scan = (SqliteScan){.table = t, .values = xnew0(Value, shape->n_columns)};
        return sqlite_prepare(s, buffer_string(&sql), DOING, &s->scan->statement, error);
}

static void put_text(sqlite3_stmt *statement, int column, Buffer *b) {
        const char *text = sqlite_text(statement, column);

        buffer_put(b, text, (size_t) sqlite3_column_bytes(statement, column));
}

static void put_bytes(sqlite3_stmt *statement, int column, Buffer *b) {
        const uint8_t *bytes = sqlite3_column_blob(statement, column);

        buffer_puts(b, "\\x");
        FOREACH_ARRAY(byte, bytes, (size_t) sqlite3_column_bytes(statement, column)) {
                buffer_putc(b, "0123456789abcdef"[*byte >> 4]);
                buffer_putc(b, "0123456789abcdef"[*byte & 15]);
        }
}

static void put_double(double number, Buffer *b) {
        size_t start = b->size;

        buffer_printf(b, "%.15g", number);
        if (strtod(buffer_string(b) + start, NULL) == number)
                return;
        b->size = start;
        buffer_printf(b, "%.17g", number);
}

static bool has_bytes(sqlite3_stmt *statement, int column, int type, const char *text) {
        const void *data =
                type == SQLITE_BLOB ? sqlite3_column_blob(statement, column) : sqlite_text(statement, column);

        return (size_t) sqlite3_column_bytes(statement, column) == strlen(text) &&
               memcmp(data, text, strlen(text)) == 0;
}

/* These functions return false, and add nothing, for a value that hde would not have stored in that way. */
static bool put_integer(sqlite3_stmt *statement, int column, int type, Affinity affinity, Buffer *b) {
        if (type == SQLITE_INTEGER || (type == SQLITE_TEXT && affinity == AFFINITY_TEXT))
                put_text(statement, column, b);
        else if (type == SQLITE_FLOAT && affinity == AFFINITY_REAL)
                buffer_printf(b, "%.17g", sqlite3_column_double(statement, column));
        else
                return false;
        return true;
}

static bool put_decimal(sqlite3_stmt *statement, int column, int type, Affinity affinity, Buffer *b) {
        if (type == SQLITE_BLOB)
                return false;
        if (type == SQLITE_FLOAT) {
                decimal_put_real(sqlite3_column_double(statement, column), b);
                return true;
        }
        if (type == SQLITE_TEXT) {
                const char *text = sqlite_text(statement, column);
                Value value = value_of(text, (size_t) sqlite3_column_bytes(statement, column));

                if (decimal_to_stored(&value, affinity).type != SQLITE_TEXT)
                        return false;
        }
        put_text(statement, column, b);
        return true;
}

static bool put_value(sqlite3_stmt *statement, int column, int type, const Column *c, Affinity affinity, Buffer *b) {
        size_t start = b->size;
        bool fits;

        if (decimal_is_numeric(c, affinity))
                return put_decimal(statement, column, type, affinity, b);

        switch (c->kind) {
        case KIND_BOOLEAN:
                fits = put_integer(statement, column, type, affinity, b) && b->size == start + 1 &&
                       (b->data[start] == '0' || b->data[start] == '1');
                if (fits)
                        b->data[start] = b->data[start] == '1' ? 't' : 'f';
                else
                        b->size = start;
                return fits;
        case KIND_INTEGER:
                return put_integer(statement, column, type, affinity, b);
        case KIND_BYTES:
                if (type == SQLITE_BLOB)
                        put_bytes(statement, column, b);
                return type == SQLITE_BLOB;
        case KIND_FLOAT:
                if (type == SQLITE_FLOAT) {
                        put_double(sqlite3_column_double(statement, column), b);
                        return true;
                }
                if (type == SQLITE_BLOB && has_bytes(statement, column, type, "-0")) {
                        buffer_puts(b, "-0");
                        return true;
                }
                fits = type == SQLITE_INTEGER || (type == SQLITE_TEXT && (affinity == AFFINITY_TEXT ||
                                                                          has_bytes(statement, column, type, "NaN")));
                break;
        default:
                fits = type == SQLITE_TEXT ||
                       (type != SQLITE_BLOB && affinity != AFFINITY_NONE && affinity != AFFINITY_DECIMAL);
        }
        if (fits)
                put_text(statement, column, b);
        return fits;
}

int sqlite_sink_scan_next(Sink *sink, const Value **ret, Error *error) {
        SqliteSink *s = (SqliteSink *) sink;
        SqliteScan *scan = s->scan;
        const Table *shape = scan->table->sql.table;
        int r;

        r = sqlite_step(s, scan->statement, DOING, error);
        if (r <= 0) {
                s->scan = sqlite_scan_free(scan);
                return r;
        }

        buffer_reset(&scan->text);
        for (int i = 0; i < (int) shape->n_columns; i++) {
                int type = sqlite3_column_type(scan->statement, i);
                size_t start = scan->text.size;

                if (type != SQLITE_NULL &&
                    !put_value(scan->statement, i, type, &shape->columns[i], scan->table->affinities[i], &scan->text)) {
                        buffer_putc(&scan->text, FOREIGN);
                        put_text(scan->statement, i, &scan->text);
                }
                scan->values[i] = type == SQLITE_NULL ? (Value){} : value_of(NULL, scan->text.size - start);
        }

        /* Set the pointers only now, since the buffer may have moved while it grew. */
        const char *at = buffer_string(&scan->text);
        FOREACH_ARRAY(value, scan->values, shape->n_columns) {
                value->data = at;
                at += value->size;
        }
        *ret = scan->values;
        return 1;
}
