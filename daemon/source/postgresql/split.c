/* Measures a table, and cuts it into ranges by a sample of its rows. The planner's statistics would not do: they may be
 * missing or old, and they order text by its collation. */

#include "base/strv.h"
#include "db/postgresql/search_path.h"
#include "source/postgresql/driver.h"

#define INDEXED_RANGES_MAX 1024
/* Without an index, each range reads the whole table. */
#define SCANNED_RANGES_MAX 16
#define SAMPLED_COLUMNS_MAX 16
/* The rows of one page often have neighbouring keys, so a sample needs many pages and only a few rows of each. */
#define PAGE_BYTES 8192
#define PAGES_PER_RANGE 64
#define SAMPLED_PAGES_MIN 1024
#define SAMPLED_PAGES_MAX 16384
#define ROWS_PER_SAMPLED_PAGE 8
/* A column is of no use if one of its ranges has more than this share of the rows. */
#define LARGEST_SHARE_MAX 0.8

/* The rows are estimated from the last ANALYZE, else from the count of live rows if that is plausible, else from the
 * widths of the columns. */
static const char size_sql[] =
        "SELECT sum(pg_table_size(oid)), sum(bytes), sum(CASE"
        "  WHEN reltuples > 0 AND relpages > 0 THEN reltuples / relpages * pages"
        "  WHEN pg_stat_get_live_tuples(oid) >= pages THEN pg_stat_get_live_tuples(oid)"
        "  ELSE bytes / (SELECT 28 + coalesce(sum(CASE WHEN attlen > 0 THEN attlen ELSE 32 END), 0) FROM pg_attribute"
        "   WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) END)::int8,"
        " bool_or(relfilenode <> 0 AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid))"
        " FROM pg_class c, pg_relation_size(oid) bytes,"
        " LATERAL (SELECT bytes / current_setting('block_size')::int) p (pages)"
        " WHERE oid IN " PG_TREE("$1::oid");

enum {
        SIZE_BYTES,
        SIZE_HEAP_BYTES,
        SIZE_ROWS,
        SIZE_REWRITTEN,
};

typedef struct Sampler {
        PgConnection *connection;
        const Table *table;
        const char *from, *doing;
        uint64_t heap_bytes, n_wanted;
        TableSplit split;     /* the best so far */
        double largest_share; /* of the sampled rows, in one range of that split */
} Sampler;

static void sampler_done(Sampler *s) {
        table_split_done(&s->split);
}

static int measure_table(Sampler *s, Error *error) {
        _cleanup_free_ char *id = xasprintf("%" PRIu64, s->table->id);
        _cleanup_(PQclearp) PGresult *size = NULL;
        int r;

        r = pg_query_prepared(s->connection, size_sql, (const char *[]){id, NULL}, s->doing, &size, error);
        if (r < 0)
                return r;
        if (pg_get_bool(size, 0, SIZE_REWRITTEN))
                return -EAGAIN;

        s->split = (TableSplit){pg_get_u64(size, 0, SIZE_BYTES), pg_get_u64(size, 0, SIZE_ROWS)};
        s->heap_bytes = pg_get_u64(size, 0, SIZE_HEAP_BYTES);
        return 0;
}

/* A text is cut between two characters, each of which has 1 to 4 bytes. */
static void put_sampled_value(const Column *column, Buffer *sql) {
        _cleanup_(buffer_done) Buffer name = {};

        pg_put_name(&name, column->name);
        if (column->kind != KIND_TEXT) {
                buffer_puts(sql, buffer_string(&name));
                return;
        }

        buffer_puts(sql, "CASE");
        for (int width = 1; width <= 4; width++)
                buffer_printf(
                        sql,
                        " WHEN pg_catalog.octet_length(pg_catalog.left(%s, %d)) <= %d THEN nullif(pg_catalog.left(%s, %d) COLLATE \"C\", '')",
                        buffer_string(&name), KEY_BOUND_BYTES_MAX / width, KEY_BOUND_BYTES_MAX, buffer_string(&name),
                        KEY_BOUND_BYTES_MAX / width);
        buffer_puts(sql, " END");
}

static double share_of(uint64_t part, uint64_t whole) {
        return part < whole ? (double) part / (double) whole : 1;
}

static int try_column(Sampler *s, const Column *column, Error *error) {
        bool indexed = column->key == 1 && column->kind != KIND_TEXT;
        uint64_t n_ranges = MIN(s->n_wanted, indexed ? INDEXED_RANGES_MAX : SCANNED_RANGES_MAX);
        uint64_t n_pages = MIN(MAX(n_ranges * PAGES_PER_RANGE, SAMPLED_PAGES_MIN), SAMPLED_PAGES_MAX);
        double page_share = share_of(n_pages * PAGE_BYTES, s->heap_bytes);
        double row_share =
                share_of(n_pages * ROWS_PER_SAMPLED_PAGE, (uint64_t) (page_share * (double) s->split.n_rows));
        _cleanup_(strv_freep) char **bounds = NULL;
        _cleanup_(PQclearp) PGresult *firsts = NULL;
        _cleanup_(buffer_done) Buffer sql = {};
        int r;

        /* Gives the first value of each range, the number of sampled rows before it, and the size of the sample. */
        buffer_printf(
                &sql,
                "SELECT DISTINCT ON (1) before * %" PRIu64 " / n, v, before, n FROM"
                " (SELECT v, pg_catalog.rank() OVER (ORDER BY v NULLS FIRST) - 1, pg_catalog.count(*) OVER () FROM (SELECT ",
                n_ranges);
        put_sampled_value(column, &sql);
        buffer_printf(
                &sql,
                " %s TABLESAMPLE SYSTEM (%.9g) WHERE pg_catalog.random() < %.9g::float8) sample (v)) ranked (v, before, n)"
                " ORDER BY 1, 3",
                s->from, 100 * page_share, row_share);
        r = pg_query(s->connection, buffer_string(&sql), s->doing, &firsts, error);
        if (r < 0 || PQntuples(firsts) == 0)
                return r;

        uint64_t n_sampled = pg_get_u64(firsts, 0, 3), n_largest = 0;
        for (int row = 0; row < PQntuples(firsts); row++) {
                uint64_t end = row + 1 < PQntuples(firsts) ? pg_get_u64(firsts, row + 1, 2) : n_sampled;

                n_largest = MAX(n_largest, end - pg_get_u64(firsts, row, 2));
                if (row > 0)
                        strv_add(&bounds, PQgetvalue(firsts, row, 1));
        }
        s->split.n_rows = (uint64_t) ((double) n_sampled / page_share / row_share);

        /* An earlier column is preferred unless this one is clearly better. */
        if (share_of(n_largest, n_sampled) > LARGEST_SHARE_MAX * s->largest_share)
                return 0;

        s->largest_share = share_of(n_largest, n_sampled);
        string_replace(&s->split.column, xstrdup(column->name));
        strv_free(s->split.bounds);
        s->split.bounds = TAKE_PTR(bounds);
        return 0;
}

/* The order in which columns are tried, from 1: that of the key, and without a key text last. 0 for a column that
 * cannot be used. */
static size_t column_rank(const Sampler *s, const Column *column) {
        if (!pg_can_order(s->connection, column))
                return 0;
        return s->table->n_keys > 0 ? column->key : column->kind == KIND_TEXT ? 2 : 1;
}

static int try_columns(Sampler *s, Error *error) {
        /* No column that comes after the first could do much better than this. */
        double good_share = 1.25 / (double) MIN(s->n_wanted, SCANNED_RANGES_MAX);
        size_t n_tried = 0;

        for (size_t rank = 1; rank <= MAX(s->table->n_keys, 2); rank++)
                FOREACH_ARRAY(column, s->table->columns, s->table->n_columns) {
                        if (column_rank(s, column) != rank)
                                continue;

                        int r = try_column(s, column, error);
                        if (r < 0 || s->largest_share <= good_share || ++n_tried == SAMPLED_COLUMNS_MAX)
                                return r;
                }
        return 0;
}

int pg_split(Source *source, const Table *table, uint64_t range_bytes, TableSplit *ret, Error *error) {
        _cleanup_free_ char *doing = xasprintf("measure %s", table->label);
        _cleanup_(buffer_done) Buffer from = {};
        PgSource *p = pg_source(source);
        _cleanup_(sampler_done)
                Sampler s = {pg_snapshot_connection(p->snapshot), table, .doing = doing, .largest_share = 1};
        int r;

        r = measure_table(&s, error);
        if (r >= 0 && s.split.n_bytes > range_bytes) {
                s.n_wanted = (s.split.n_bytes - 1) / MAX(range_bytes, 1) + 1;
                r = pg_read_begin(p, table, &from, error);
                s.from = buffer_string(&from);
                if (r >= 0)
                        r = try_columns(&s, error);
                if (r >= 0)
                        r = pg_read_end(p->snapshot, error);
        }
        if (r < 0)
                return pg_unless_gave_way(p->snapshot, r);

        *ret = TAKE_STRUCT(s.split);
        return 0;
}
