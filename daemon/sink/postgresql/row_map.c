/* A row of a table without a key is found by all its values, which reads the table unless an index helps. An UPDATE of
 * every row would read it once for each row. hde cannot add an index, as it may not own the table and some types have
 * none. So when a transaction's searches have cost about as much as a map would, it makes one: a temporary table with
 * the hash and the place of every row, which lasts until the commit.
 *
 * The map only says where to look first. The row there must still have all the values, and otherwise the table is
 * searched as usual. Whatever others do to the table meanwhile can therefore cost time, but never change the outcome.
 *
 * The map is only added to, since entries that a transaction has deleted or updated stay in its way until it ends, and
 * each of many equal rows would have to step over those of the others. Equal rows are numbered from 1, and taking the
 * row n adds an entry -n. Here, of three equal rows, the next to be taken is the third:
 *
 *   hash    n   relation  place
 *   8812   -2
 *   8812   -1
 *   8812    1   16384     (0,4)
 *   8812    2   16384     (0,9)
 *   8812    3   16384     (7,1)
 */

#include "sink/postgresql/row_map.h"

#include <stdatomic.h>

#include "base/strv.h"
#include "log/log.h"

/* Ask the server what the searches have cost after this many, and then each time their number has doubled. */
#define FIRST_CHECK 8
#define CHECK_INTERVAL_MAX 1024
/* A search that reads up to this many blocks is no slower than one through the map. */
#define BLOCKS_PER_CHEAP_SEARCH 10
/* Making a map takes about as long as reading the table this often. */
#define SCANS_PER_MAP 32

#define SHORTCUT "t.ctid = (SELECT place FROM hint) AND t.tableoid = (SELECT relation FROM hint)"

/* A table with rules cannot be written in a common table expression, so it can have no map. Without track_counts, the
 * server does not count the blocks that it reads. */
static const char cost_sql[] =
        "SELECT NOT (SELECT relhasrules FROM pg_class WHERE oid = $1::oid), current_setting('track_counts')::boolean,"
        " sum(pg_stat_get_xact_blocks_fetched(r)), sum(pg_relation_size(r)) / current_setting('block_size')::int"
        " FROM (SELECT $1::oid UNION SELECT relid::oid FROM pg_partition_tree($1::oid::regclass)) parts (r)";

enum {
        COST_MAP_IS_POSSIBLE,
        COST_IS_COUNTED,
        COST_BLOCKS_READ,
        COST_TABLE_BLOCKS,
};

static ShortText map_name(const PgTable *t) {
        ShortText name;

        (void) snprintf(name.s, sizeof name.s, "pg_temp.hde_row_map_%" PRIu64, t->sql.search.map);
        return name;
}

/* Writes the expression for a row's hash. Two rows have the same hash if their values have the same text, which
 * put_match() in dialect.c also requires. With OF_PLAN it hashes the row that the plan searches for, and otherwise the
 * row whose columns are in scope. */
static void put_hash(const PgTable *t, bool of_plan, Buffer *b) {
        const SqlPlan *plan = &t->sql.plan;
        size_t parameter = plan->n_written;

        buffer_puts(b, "pg_catalog.hash_array_extended(ARRAY[0::bigint");
        for (size_t i = 0; i < t->n_columns; i++) {
                if ((int) i == t->sql.origin)
                        continue;

                if (!of_plan) {
                        _cleanup_free_ char *name = sql_quote_name(t->sql.table->columns[i].name);

                        buffer_printf(b, ", CASE WHEN %s IS DISTINCT FROM NULL", name);
                        buffer_printf(b,
                                      " THEN pg_catalog.hashtextextended(pg_catalog.concat(%s) COLLATE \"C\", 0) END",
                                      name);
                } else if (parameter < plan->n_parameters && plan->parameters[parameter].column == i) {
                        buffer_puts(b, ", pg_catalog.hashtextextended(pg_catalog.concat(");
                        pg_dialect.put_value(&t->sql, i, sql_operand("$", parameter++).s, b);
                        buffer_printf(b, "::%s) COLLATE \"C\", 0)", t->columns[i].type);
                } else
                        buffer_puts(b, ", NULL");
        }
        buffer_puts(b, "], 0)");
}

void pg_row_map_put_lookup(const PgTable *t, Buffer *b) {
        ShortText map = map_name(t);

        buffer_puts(b, "sought AS MATERIALIZED (SELECT ");
        put_hash(t, /* of_plan= */ true, b);
        buffer_printf(b,
                      "), hint AS (SELECT * FROM %s WHERE hash = (TABLE sought)"
                      " AND n = 1 - least(0, (SELECT n FROM %s WHERE hash = (TABLE sought) ORDER BY n LIMIT 1))),"
                      " taken AS (INSERT INTO %s SELECT hash, -n FROM hint)",
                      map.s, map.s, map.s);
}

void pg_row_map_put_entry(const PgTable *t, Buffer *b) {
        put_hash(t, /* of_plan= */ false, b);
        buffer_puts(b, " AS hash, tableoid AS relation, ctid AS place");
}

void pg_row_map_put_insert(const PgTable *t, Buffer *b) {
        ShortText map = map_name(t);

        buffer_printf(b,
                      "INSERT INTO %s SELECT hash, 1 + coalesce((SELECT n FROM %s m WHERE m.hash = c.hash"
                      " ORDER BY n DESC LIMIT 1), 0), relation, place FROM changed c",
                      map.s, map.s);
}

/* A statement's text depends on the map, so all of the table's statements must be prepared again. */
static void use_map(PgTable *t, uint64_t map) {
        t->sql.search.map = map;
        t->sql.shortcut = map > 0 ? SHORTCUT : NULL;
        FOREACH_ARRAY(statement, t->sql.statements, t->sql.n_statements)
                statement->number = 0;
}

void pg_row_map_forget(PgTable *t) {
        if (t->sql.search.map > 0)
                use_map(t, 0);
}

static void do_without_map(PgTable *t, const char *cause) {
        pg_row_map_forget(t);
        t->sql.map_refused = true;
        log_message(MSG_KEYLESS_SLOW,
                    "Destination %s falls behind: each change of %s, which has no key, reads that table there. Give it "
                    "an index, or let hde create temporary tables. %s",
                    t->sql.destination, t->sql.table->label, cause);
}

static int create_map(PgSink *s, PgTable *t, Error *error) {
        static atomic_uint_least64_t n_maps;
        _cleanup_(buffer_done) Buffer sql = {};
        int r;

        use_map(t, ++n_maps);
        buffer_printf(
                &sql,
                "CREATE TEMPORARY TABLE %s ON COMMIT DROP AS"
                " SELECT hash, pg_catalog.row_number() OVER (PARTITION BY hash) AS n, relation, place FROM (SELECT ",
                map_name(t).s);
        pg_row_map_put_entry(t, &sql);
        sql_put_own_rows(&t->sql, &sql);
        buffer_printf(&sql, ") entries; CREATE INDEX ON %s (hash, n)", map_name(t).s);

        _cleanup_free_ char *wrapped = pg_user_path_wrap(s->connection, buffer_string(&sql));
        _cleanup_free_ char *guarded = xasprintf("SAVEPOINT hde_row_map; %s; RELEASE hde_row_map", wrapped);
        _cleanup_free_ char *doing = xasprintf("make a temporary map of the rows of %s", t->sql.table->label);
        _cleanup_(error_done) Error refusal = {};
        r = pg_query(s->connection, guarded, doing, NULL, &refusal);
        if (r == -ENOTCONN || r == -ECANCELED)
                error_move(error, &refusal);
        else if (r < 0) {
                do_without_map(t, refusal.message);
                r = pg_query(s->connection, "ROLLBACK TO hde_row_map; RELEASE hde_row_map", doing, NULL, error);
        }
        s->failed = r < 0;
        return r;
}

static int query_table(PgSink *s, const char *sql, const char *parameter, PGresult **ret, Error *error) {
        int r = pg_sink_settle(s, error);

        if (r < 0)
                return r;
        r = pg_query_with(s->connection, sql, (const char *[]){parameter, NULL}, "look at a table without a key", ret,
                          error);
        s->failed = r < 0;
        return r;
}

static int create_map_if_it_pays(PgSink *s, PgTable *t, Error *error) {
        _cleanup_(PQclearp) PGresult *cost = NULL;
        SqlSearch *search = &t->sql.search;
        int r;

        r = query_table(s, cost_sql, t->oid, &cost, error);
        if (r < 0)
                return r;

        uint64_t n_read = strtoull(PQgetvalue(cost, 0, COST_BLOCKS_READ), NULL, 10);
        uint64_t n_blocks = strtoull(PQgetvalue(cost, 0, COST_TABLE_BLOCKS), NULL, 10);
        uint64_t n_searches = search->n_searches - FIRST_CHECK;

        /* The server's count may include earlier transactions. */
        if (n_searches == 0)
                search->work = n_read;
        n_read = pg_get_bool(cost, 0, COST_IS_COUNTED) ? LESS_BY(n_read, search->work) : n_searches * n_blocks;

        search->next_check = search->n_searches + MIN(search->n_searches, CHECK_INTERVAL_MAX);
        if (n_read <= BLOCKS_PER_CHEAP_SEARCH * n_searches + SCANS_PER_MAP * n_blocks)
                return 0;
        if (pg_get_bool(cost, 0, COST_MAP_IS_POSSIBLE))
                return create_map(s, t, error);
        do_without_map(t, "The table's rules keep hde from using one.");
        return 0;
}

/* Resets the counts for a new transaction. A rollback to a savepoint counts as one too, and a map that is older than
 * the savepoint survives that, so check whether the map still exists. */
static int reset_search(PgSink *s, PgTable *t, Error *error) {
        _cleanup_(PQclearp) PGresult *found = NULL;
        SqlSearch *search = &t->sql.search;

        if (search->map > 0) {
                int r = query_table(s, "SELECT to_regclass($1) IS NOT NULL", map_name(t).s, &found, error);

                if (r < 0)
                        return r;
                if (!pg_get_bool(found, 0, 0))
                        pg_row_map_forget(t);
        }
        *search = (SqlSearch){.transaction = s->n_transactions, .next_check = FIRST_CHECK, .map = search->map};
        return 0;
}

int pg_row_map_prepare(PgSink *s, PgTable *t, bool searches, Error *error) {
        SqlSearch *search = &t->sql.search;
        int r;

        if (t->sql.table->n_keys > 0)
                return 0;

        r = search->transaction == s->n_transactions ? 0 : reset_search(s, t, error);
        if (r >= 0 && searches && search->map == 0 && !t->sql.map_refused && ++search->n_searches >= search->next_check)
                r = create_map_if_it_pays(s, t, error);
        return r < 0 ? r : search->map > 0;
}
