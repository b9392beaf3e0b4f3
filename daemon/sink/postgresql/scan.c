/* Reads tables back, to compare them. Each read ends with a rollback to the savepoint "scan". That undoes the read's
 * settings, and in a sink with a snapshot releases the table's lock. */

#include "base/strv.h"
#include "sink/postgresql/driver.h"

int pg_scan_take_snapshot(PgSink *s, Error *error) {
        int r = pg_query(s->connection, "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; SELECT 1; SAVEPOINT scan",
                         "take a snapshot", NULL, error);

        if (r >= 0)
                s->in_transaction = s->has_snapshot = true;
        return r;
}

/* A table that was truncated or rewritten after the snapshot would look empty. */
static int check_unchanged(PgSink *s, const PgTable *t, Error *error) {
        _cleanup_(PQclearp) PGresult *changed = NULL;
        Buffer *sql = pg_sink_sql(s);
        int r;

        buffer_printf(
                sql,
                "LOCK TABLE %s IN ACCESS SHARE MODE;"
                " SELECT FROM pg_class WHERE oid = ANY (%s::oid || ARRAY (SELECT relid::oid FROM pg_partition_tree(%s)))"
                " AND (relfilenode <> 0 AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid) OR %s <> ",
                t->sql.target, t->oid, t->oid, t->oid);
        pg_put_literal(sql, t->sql.name);
        buffer_puts(sql, "::regclass::oid)");

        r = pg_query(s->connection, buffer_string(sql), s->scan.doing, &changed, error);
        return r < 0 ? r : PQntuples(changed) > 0 ? -EAGAIN : 0;
}

/* Whether the destination's column orders the values of the source's column as key_range.h asks. *ret is as for
 * pg_put_in_key_range(). The text of a uuid has the same order as its bits. */
static bool find_order(const PgSink *s, const Column *from, const PgColumn *to, ValueKind *ret) {
        *ret = from->kind;
        if (from->kind == KIND_INTEGER)
                return strv_contains((char *[]){"smallint", "integer", "bigint", NULL}, to->base) ||
                       (streq(to->base, "oid") && !to->retyped);
        if (from->details.is_uuid && streq(to->base, "uuid"))
                return true;

        *ret = KIND_TEXT;
        return s->utf8 && (pg_type_takes_any_text(to->base) || streq(to->base, "name"));
}

/* The FROM and WHERE clauses for this server's rows in RANGE. More conditions may follow. */
static int put_rows_in_range(const PgSink *s, const PgTable *t, const KeyRange *range, Buffer *from, Error *error) {
        ValueKind kind;

        buffer_printf(from, " FROM %s AS t WHERE true", t->sql.target);
        for (size_t i = 0; i < t->n_columns; i++)
                if (t->columns[i].type && pg_type_may_print_names(t->columns[i].type)) {
                        buffer_puts(from, " AND " PG_PRINT_WITH_EMPTY_PATH);
                        break;
                }
        sql_put_own_condition(&t->sql, " AND ", from);
        if (key_range_is_whole(range))
                return 0;

        int i = key_range_find_column(range, t->sql.table);
        if (i < 0 || !find_order(s, &t->sql.table->columns[i], &t->columns[i], &kind))
                return sql_refuse_range(&t->sql, range, error);

        buffer_puts(from, " AND ");
        pg_put_in_key_range(from, range, kind);
        return 0;
}

static int begin_read(PgSink *s, const PgTable *t, const KeyRange *range, Buffer *from, Error *error) {
        _cleanup_free_ char *doing = xasprintf("read table %s", t->sql.table->label);
        _cleanup_(buffer_done) Buffer setup = {};
        int r;

        r = put_rows_in_range(s, t, range, from, error);
        if (r < 0)
                return r;

        pg_scan_reset(&s->scan, doing, t->n_columns);
        s->scanned = t;
        r = s->has_snapshot ? check_unchanged(s, t, error) : pg_sink_begin(s, error);
        if (r < 0)
                return r;

        /* The connection cannot be used for anything else until end_read(). */
        s->lost = true;
        buffer_printf(&setup, "%sSET LOCAL enable_seqscan = on; ", s->has_snapshot ? "" : "SAVEPOINT scan; ");
        pg_user_path_put_set(s->connection, &setup);
        return pg_query(s->connection, buffer_string(&setup), doing, NULL, error);
}

static int end_read(PgSink *s, Error *error) {
        int r = pg_query(s->connection, s->has_snapshot ? "ROLLBACK TO scan" : "ROLLBACK TO scan; RELEASE scan",
                         s->scan.doing, NULL, error);

        s->lost = r < 0;
        return r;
}

/* With a LIMIT, the planner would expect a sequential scan to find a row at once, even in a range that is empty. */
int pg_sink_has_rows(Sink *sink, SinkTable *table, const KeyRange *range, Error *error) {
        _cleanup_(PQclearp) PGresult *found = NULL;
        _cleanup_(buffer_done) Buffer sql = {};
        PgSink *s = (PgSink *) sink;
        int r;

        buffer_puts(&sql, key_range_is_whole(range) ? "SELECT" : "SET LOCAL enable_seqscan = off; SELECT");
        r = begin_read(s, (PgTable *) table, range, &sql, error);
        if (r < 0)
                return r;

        buffer_puts(&sql, " LIMIT 1");
        r = pg_query(s->connection, buffer_string(&sql), s->scan.doing, &found, error);
        if (r >= 0)
                r = end_read(s, error);
        return r < 0 ? r : PQntuples(found);
}

static char *row_hash(const PgTable *t, const HashRanges *ranges) {
        _cleanup_free_ PgHashedColumn *columns = NULL;
        size_t n = 0;

        for (size_t i = 0; i < t->n_columns; i++)
                if ((int) i != t->sql.origin)
                        *ARRAY_ADD(columns, n) = (PgHashedColumn){t->sql.table->columns[i].name, t->columns[i].type,
                                                                  pg_money_currency(t->money, i)};
        return pg_row_hash(columns, n, ranges->seed);
}

/* A wider character(n)[] pads its elements with more spaces, and no Equivalence compares the elements of an array. So
 * if the padding is the only difference, the value is read with the source's type. */
static void put_scanned(const Column *from, const PgColumn *to, Buffer *b) {
        _cleanup_free_ char *name = sql_quote_name(from->name);

        if (to->retyped && startswith(from->type, "character(") && strchr(from->type, '[') &&
            streq(to->base, "bpchar[]"))
                buffer_printf(
                        b,
                        "CASE WHEN %s::%s OPERATOR(pg_catalog.=) %s COLLATE \"C\" THEN %s::%s::text ELSE %s::text END",
                        name, from->type, name, name, from->type, name);
        else
                buffer_puts(b, name);
}

int pg_sink_scan(Sink *sink, SinkTable *table, const KeyRange *range, const HashRanges *only,
                 Equivalence *ret_equivalence, Error *error) {
        _cleanup_(buffer_done) Buffer from = {};
        PgSink *s = (PgSink *) sink;
        PgTable *t = (PgTable *) table;
        int r;

        r = begin_read(s, t, range, &from, error);
        if (r < 0)
                return r;

        buffer_puts(pg_sink_sql(s), "COPY (SELECT ");
        for (size_t i = 0; i < t->n_columns; i++) {
                buffer_puts(&s->sql, i > 0 ? ", " : "");
                put_scanned(&t->sql.table->columns[i], &t->columns[i], &s->sql);
        }
        buffer_puts(&s->sql, buffer_string(&from));
        if (only) {
                _cleanup_free_ char *hash = row_hash(t, only);

                buffer_puts(&s->sql, " AND ");
                pg_put_in_ranges(&s->sql, hash, only);
        }
        buffer_puts(&s->sql, ") TO STDOUT");

        for (size_t i = 0; i < t->n_columns; i++)
                ret_equivalence[i] = t->columns[i].retyped ? t->columns[i].equivalence : SAME_TEXT;
        return pg_query(s->connection, buffer_string(&s->sql), s->scan.doing, NULL, error);
}

int pg_sink_scan_next(Sink *sink, const Value **ret, Error *error) {
        PgSink *s = (PgSink *) sink;
        int r = pg_scan_row(&s->scan, s->connection, error);

        if (r > 0)
                pg_money_to_amounts(s->scanned->money, s->scanned->sql.table, s->scan.values, 1);
        *ret = s->scan.values;
        return r == 0 ? end_read(s, error) : r;
}

int pg_sink_sum_begin(Sink *sink, SinkTable *table, const KeyRange *range, const HashRanges *ranges, Error *error) {
        _cleanup_free_ char *hash = row_hash((PgTable *) table, ranges);
        _cleanup_(buffer_done) Buffer from = {};
        PgSink *s = (PgSink *) sink;
        PgTable *t = (PgTable *) table;
        int r;

        r = begin_read(s, t, range, &from, error);
        if (r < 0)
                return r;

        return pg_sum_begin(s->connection, hash, buffer_string(&from), ranges, s->scan.doing, error);
}

int pg_sink_sum_end(Sink *sink, RangeSum *ret, size_t n_ranges, Error *error) {
        PgSink *s = (PgSink *) sink;
        int r = pg_sum_end(s->connection, ret, n_ranges, s->scan.doing, error);

        return r < 0 ? r : end_read(s, error);
}
