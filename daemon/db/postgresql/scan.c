#include "db/postgresql/scan.h"

#include "base/clock.h"
#include "base/strv.h"

#define GATHERED_BYTES (64 * KIB)

void pg_scan_reset(PgScan *scan, const char *doing, size_t n_values) {
        pg_scan_done(scan);
        *scan = (PgScan){xstrdup(doing), xnew0(Value, n_values + 1), n_values};
}

void pg_scan_done(PgScan *scan) {
        PQfreemem(scan->line);
        free(scan->values);
        free(scan->doing);
        *scan = (PgScan){};
}

/* Decodes a field of COPY's text format in place. */
static Value unescape(char *field, const char *end) {
        static const char letters[] = "bfnrtv", controls[] = "\b\f\n\r\t\v";
        char *to = memchr(field, '\\', (size_t) (end - field));

        if (!to)
                return value_of(field, (size_t) (end - field));
        if (end - field == 2 && field[0] == '\\' && field[1] == 'N')
                return (Value){.state = VALUE_NULL};

        for (const char *from = to; from < end; from++) {
                const char *letter = NULL;

                if (*from == '\\' && from + 1 < end)
                        letter = memchr(letters, *++from, sizeof letters - 1);
                *to++ = *(letter ? &controls[letter - letters] : from);
        }
        return value_of(field, (size_t) (to - field));
}

static int malformed(const PgConnection *c, const char *doing, Error *error) {
        return error_set(error, -EBADMSG, c->role == PG_DESTINATION ? MSG_DESTINATION_TABLE : MSG_SOURCE_DATA,
                         "Cannot %s at %s: it has sent a malformed row.", doing, c->peer);
}

static int parse_line(PgScan *scan, const PgConnection *c, size_t size, Error *error) {
        char *field = scan->line, *end = field + size - 1;

        for (size_t i = 0; i < scan->n_values; i++) {
                char *tab = memchr(field, '\t', (size_t) (end - field));

                if (*end != '\n' || !tab != (i + 1 == scan->n_values))
                        return malformed(c, scan->doing, error);
                scan->values[i] = unescape(field, tab ? tab : end);
                field = tab ? tab + 1 : end;
        }
        return 1;
}

/* Reads results until C is idle. RET, if not NULL, gets the one that has rows. */
static int finish(PgConnection *c, const char *doing, PGresult **ret, Error *error) {
        for (;;) {
                _cleanup_(PQclearp) PGresult *result = NULL;
                int r = pg_next_result(c, &result, error);

                if (r < 0 || !result)
                        return r;
                if (ret && !*ret && PQresultStatus(result) == PGRES_TUPLES_OK)
                        *ret = TAKE_PTR(result);
                else if (PQresultStatus(result) != PGRES_COMMAND_OK)
                        return pg_error(c, result, doing, error);
        }
}

/* Takes the next message of the COPY into scan->line, and returns its size. Returns 0, with C idle, after the last. */
static int receive_line(PgScan *scan, PgConnection *c, Error *error) {
        int r = 0;

        PQfreemem(TAKE_PTR(scan->line));
        while (r >= 0) {
                int size = PQgetCopyData(c->conn, &scan->line, true);

                if (size > 0)
                        return size;
                if (size == -1)
                        return finish(c, scan->doing, NULL, error);
                if (size < 0)
                        return pg_error(c, NULL, scan->doing, error);

                r = pg_receive(c, USEC_INFINITY, error);
        }
        return r;
}

int pg_scan_row(PgScan *scan, PgConnection *c, Error *error) {
        int size = receive_line(scan, c, error);

        return size > 0 ? parse_line(scan, c, (size_t) size, error) : size;
}

static int hand_over(Buffer *gathered, size_t *n_rows, RawRowsHandler handler, void *userdata, Error *error) {
        RawRows rows = {gathered->data, gathered->size, *n_rows};

        gathered->size = *n_rows = 0;
        return rows.n_rows > 0 ? handler(userdata, &rows, error) : 0;
}

/* Each message has one row. The first begins with the header, and the last has the trailer in place of a row. */
int pg_scan_binary_rows(PgScan *scan, PgConnection *c, RawRowsHandler handler, void *userdata, Error *error) {
        _cleanup_(buffer_done) Buffer gathered = {};
        size_t n_rows = 0;
        int r;

        for (size_t start = PG_BINARY_HEADER_BYTES; (r = receive_line(scan, c, error)) > 0; start = 0) {
                if ((size_t) r < start + 2 || memcmp(scan->line, PG_BINARY_HEADER, start) != 0)
                        return malformed(c, scan->doing, error);

                RawRows row = {scan->line + start, (size_t) r - start, 1};
                if (memcmp(row.data, "\377\377", 2) == 0)
                        continue;

                if (row.size < GATHERED_BYTES) {
                        buffer_put(&gathered, row.data, row.size);
                        n_rows++;
                        r = gathered.size >= GATHERED_BYTES ? hand_over(&gathered, &n_rows, handler, userdata, error)
                                                            : 0;
                } else
                        r = handler(userdata, &row, error);
                if (r < 0)
                        return r;
        }
        return r < 0 ? r : hand_over(&gathered, &n_rows, handler, userdata, error);
}

void pg_put_columns(Buffer *b, const Table *table) {
        FOREACH_ARRAY(column, table->columns, table->n_columns) {
                buffer_puts(b, column > table->columns ? ", " : "");
                pg_put_name(b, column->name);
        }
}

bool pg_can_order(const PgConnection *c, const Column *column) {
        return column_can_be_split(column) &&
               (column->kind != KIND_TEXT || streq_ptr(PQparameterStatus(c->conn, "server_encoding"), "UTF8"));
}

/* A bound may not fit a narrower integer column, or a column of type name, so it has a type of its own. */
void pg_put_in_key_range(Buffer *b, const KeyRange *range, ValueKind kind) {
        _cleanup_(buffer_done) Buffer name = {};

        pg_put_name(&name, range->column);
        key_range_put_sql(range, buffer_string(&name), /* nullable= */ true, "OPERATOR(pg_catalog.>=)",
                          "OPERATOR(pg_catalog.<)",
                          kind == KIND_INTEGER ? "::int8"
                          : kind == KIND_TEXT  ? "::text COLLATE \"C\""
                                               : "::uuid",
                          b);
}

void pg_put_in_ranges(Buffer *b, const char *hash, const HashRanges *ranges) {
        buffer_puts(b, "pg_catalog.get_bit('\\x");
        for (size_t i = 0; i < ranges->n_ranges / 8; i++)
                buffer_printf(b, "%02x", ranges->wanted[i]);
        buffer_puts(b, "'::bytea, ");
        buffer_puts(b, hash);
        buffer_printf(b, " & %zu::int8) = 1", ranges->n_ranges - 1);
}

int pg_sum_begin(PgConnection *c, const char *hash, const char *from, const HashRanges *ranges, const char *doing,
                 Error *error) {
        _cleanup_(buffer_done) Buffer sql = {};

        /* The planner cannot know how few the groups are. OFFSET keeps it from working out each hash twice. */
        buffer_printf(
                &sql,
                "SET LOCAL enable_sort = off; SET LOCAL enable_hashagg = on; SET LOCAL work_mem = '16MB';"
                " SET LOCAL max_parallel_workers_per_gather = 0;"
                " SELECT h & %zu::int8, pg_catalog.count(*), (pg_catalog.sum(h) %% 18446744073709551616 + 18446744073709551616)"
                " %% 18446744073709551616 FROM (SELECT ",
                ranges->n_ranges - 1);
        buffer_puts(&sql, hash);
        buffer_printf(&sql, " %s OFFSET 0) hashes (h) GROUP BY 1", from);

        if (!PQsendQuery(c->conn, buffer_string(&sql)))
                return pg_error(c, NULL, doing, error);
        return pg_flush(c, error);
}

int pg_sum_end(PgConnection *c, RangeSum *ret, size_t n_ranges, const char *doing, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = finish(c, doing, &result, error);
        if (r < 0)
                return r;
        if (!result)
                return malformed(c, doing, error);

        memset(ret, 0, n_ranges * sizeof *ret);
        for (int row = 0; row < PQntuples(result); row++) {
                uint64_t range = pg_get_u64(result, row, 0);

                if (range >= n_ranges)
                        return malformed(c, doing, error);
                ret[range] = (RangeSum){pg_get_u64(result, row, 1), pg_get_u64(result, row, 2)};
        }
        return 0;
}
