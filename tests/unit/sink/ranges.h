#pragma once

/* What sink/sink.h promises to a copy that works in ranges, and then what is peculiar to each database. */

#include "alter.h"

#define UUID(start) start "000000-0000-4000-8000-000000000000"

static int has_rows(Harness *h, const KeyRange *range) {
        return h->sink->ops->scan->has_rows(h->sink, h->prepared, range, &h->error);
}

/* Returns the number of rows in RANGE, and checks that each way of reading agrees with key_range_contains(). */
static int count_range(Harness *h, const KeyRange *range) {
        const ScanOps *ops = h->sink->ops->scan;
        int i = table_find_column(h->table, range->column), n_rows = 0, r;
        Equivalence equivalence[4];
        RangeSum sums[8];
        const Value *row;

        assert_ok(h, ops->begin(h->sink, h->prepared, range, NULL, equivalence, &h->error));
        for (; (r = ops->next(h->sink, &row, &h->error)) > 0; n_rows++)
                assert_true(key_range_contains(range, &h->table->columns[i], &row[i]));
        assert_ok(h, r);
        assert_int_equal(has_rows(h, range), n_rows > 0);
        if (isempty(h->sink->hash_kind.s))
                return n_rows;

        assert_ok(h, ops->sum_begin(h->sink, h->prepared, range, &(HashRanges){7, 8}, &h->error));
        assert_ok(h, ops->sum_end(h->sink, sums, 8, &h->error));
        assert_ok(h, ops->begin(h->sink, h->prepared, range, &(HashRanges){7, 8, &(uint8_t){0x0f}}, equivalence,
                                &h->error));
        uint64_t n_found = sums[4].n_rows + sums[5].n_rows + sums[6].n_rows + sums[7].n_rows;
        while ((r = ops->next(h->sink, &row, &h->error)) > 0)
                n_found++;
        assert_ok(h, r);
        assert_int_equal(n_found, n_rows);
        return n_rows;
}

/* Stores a NULL and the ascending VALUES in the column v, and reads the ranges around each value. */
static void check_ranges(Harness *h, const char *const *values) {
        int n = (int) strv_length((char *const *) values);

        assert_ok(h, prepare(h, true));
        assert_int_equal(has_rows(h, NULL), 0);
        assert_ok(h, insert(h, NULL));
        for (int i = n - 1; i >= 0; i--)
                assert_ok(h, insert(h, values[i]));

        assert_int_equal(count_range(h, &(KeyRange){"v"}), n + 1);
        for (int i = 0; i < n; i++) {
                assert_int_equal(count_range(h, &(KeyRange){"v", NULL, values[i]}), i + 1);
                assert_int_equal(count_range(h, &(KeyRange){"v", values[i], NULL}), n - i);
                assert_int_equal(count_range(h, &(KeyRange){"v", values[0], values[i]}), i);
        }
        commit(h);
}

static void test_ranges_order_numbers_by_value_and_text_by_bytes(void **state) {
        Harness *h = *state;

        define(h, "numbers", COLUMN("v", "bigint", KIND_INTEGER));
        check_ranges(h, ROW("-9223372036854775808", "-10", "-9", "0", "9", "10", "9223372036854775806",
                            "9223372036854775807", NULL));

        define(h, "uuids", COLUMN("v", "uuid", KIND_OTHER));
        check_ranges(h, ROW(UUID("00"), UUID("09"), UUID("7f"), UUID("80"), UUID("ff"), NULL));
        sql(h, "CREATE TABLE spelled (v text)");
        define(h, "spelled", COLUMN("v", "uuid", KIND_OTHER));
        check_ranges(h, ROW(UUID("09"), UUID("a0"), NULL));

        sql(h, "CREATE TABLE texts (v varchar(9) COLLATE %s)", h->postgresql ? "\"und-x-icu\"" : "NOCASE");
        define(h, "texts", TEXT("v"));
        check_ranges(h, ROW("", "10", "9", "B", "\\", "a", "a ", "it's", "é", "～", "😀", NULL));
}

static void test_range_has_only_this_servers_rows_and_may_exceed_the_type(void **state) {
        Harness *h = *state;

        h->origin = "shard";
        define(h, "item", KEY("id", "smallint", KIND_INTEGER), TEXT("shard"));
        assert_ok(h, insert(h, "1", "shop"));
        commit(h);
        sql(h, "INSERT INTO item VALUES (2, 'depot'), (7, 'depot')");
        assert_int_equal(count_range(h, &(KeyRange){"id", NULL, "9999999999"}), 1);
        assert_int_equal(count_range(h, &(KeyRange){"id", "2", NULL}), 0);
}

static void check_range_refused(Harness *h, const KeyRange *range) {
        const ScanOps *ops = h->sink->ops->scan;
        Equivalence equivalence[4];

        assert_int_equal(has_rows(h, range), -EOPNOTSUPP);
        assert_int_equal(ops->begin(h->sink, h->prepared, range, NULL, equivalence, &h->error), -EOPNOTSUPP);
        if (!isempty(h->sink->hash_kind.s))
                assert_int_equal(ops->sum_begin(h->sink, h->prepared, range, &(HashRanges){7, 8}, &h->error),
                                 -EOPNOTSUPP);
        assert_int_equal(h->error.code, MSG_DESTINATION_TABLE);
        assert_contains(h->error.message, "cannot be read in ranges");
}

static void test_range_in_another_order_is_refused_and_spoils_nothing(void **state) {
        Harness *h = *state;

        sql(h, "CREATE TABLE item (id integer PRIMARY KEY, n text, s integer)");
        define(h, "item", ID, COLUMN("n", "integer", KIND_INTEGER), TEXT("s"));
        assert_ok(h, insert(h, "1", "1", "1"));
        check_range_refused(h, &(KeyRange){"n", "1"});
        check_range_refused(h, &(KeyRange){"s", "1"});
        check_range_refused(h, &(KeyRange){"id", "1 OR true"});
        check_range_refused(h, &(KeyRange){"missing", "1"});
        assert_ok(h, insert(h, "2", "2", "2"));
        commit(h);
        assert_int_equal(count_range(h, &(KeyRange){"id", "1"}), 2);
}

static void test_joined_connection_reads_writes_and_commits_in_turns(void **state) {
        static const char *const keys[] = {"1", "2", "3"};
        Harness *h = *state;

        define(h, "item", ID);
        assert_ok(h, prepare(h, true));
        commit(h);
        release_table(h);

        _cleanup_(sink_freep) Sink *claiming = h->sink;
        h->sink = join_claim(h);
        assert_ok(h, prepare(h, false));
        FOREACH_ARRAY(key, keys, ELEMENTSOF(keys)) {
                assert_int_equal(count_range(h, &(KeyRange){"id", *key}), 0);
                assert_ok(h, write_only(h, OP_INSERT, NULL, ROW(*key)));
                assert_int_equal(count_range(h, &(KeyRange){"id", *key}), 1);
                commit(h);
        }
        assert_rows(h, "SELECT id FROM item ORDER BY id", "1;2;3");
}

static void test_open_table_tells_whether_it_made_the_table(void **state) {
        Harness *h = *state;

        define(h, "item", ID);
        assert_ok(h, prepare(h, true));
        assert_true(h->prepared->was_created);
        assert_false(h->prepared->has_other_unique);
        commit(h);
        assert_ok(h, prepare(h, true));
        assert_false(h->prepared->was_created);
        assert_false(h->prepared->has_other_unique);
}

static bool has_other_unique(Harness *h, const char *rest) {
        close_sink(h);
        sql(h, "DROP TABLE IF EXISTS item; CREATE TABLE item (id integer, code text, note text%s", rest);
        assert_ok(h, prepare(h, false));
        return h->prepared->has_other_unique;
}

static void test_constraints_that_can_refuse_rows_with_different_keys_are_reported(void **state) {
        Harness *h = *state;

        define(h, "item", ID, {.name = "code", .type = "text", .kind = KIND_TEXT, .not_null = true, .key = 2},
               TEXT("note"));
        assert_false(has_other_unique(h, ", PRIMARY KEY (code, id)); CREATE INDEX i ON item (note)"));
        assert_false(has_other_unique(h, ", PRIMARY KEY (id, code), UNIQUE (note, id, code))"));
        assert_true(has_other_unique(h, ", PRIMARY KEY (id, code), UNIQUE (note))"));
        assert_true(has_other_unique(h, ", PRIMARY KEY (id))"));
        assert_true(has_other_unique(h, "); CREATE UNIQUE INDEX i ON item (id, lower(code))"));
        assert_true(has_other_unique(h, "); CREATE UNIQUE INDEX i ON item (note) WHERE id > 0"));
        assert_true(has_other_unique(h, h->postgresql ? ", EXCLUDE (note WITH =))"
                                                      : ", UNIQUE (id, code COLLATE NOCASE))"));

        define(h, "item", COLUMN("id", "integer", KIND_INTEGER), TEXT("code"), TEXT("note"));
        assert_false(has_other_unique(h, ")"));
        assert_true(has_other_unique(h, ", UNIQUE (code))"));
}

static void test_analyze_gives_the_table_statistics(void **state) {
        Harness *h = *state;

        define(h, "item", KEY("code", "text", KIND_TEXT));
        alter(h, ALTERATION(ALTER_ANALYZE));
        assert_ok(h, insert(h, "a"));
        alter(h, ALTERATION(ALTER_ANALYZE));
        assert_rows(h,
                    h->postgresql ? "SELECT tablename FROM pg_stats WHERE schemaname = 'public'"
                                  : "SELECT tbl FROM sqlite_stat1",
                    "item");
}

static void test_readers_see_the_old_rows_until_a_clearing_is_committed(void **state) {
        Harness *h = *state;

        define(h, "item", ID);
        assert_ok(h, insert(h, "1"));
        commit(h);
        release_table(h);
        assert_ok(h, h->sink->ops->ddl->clear(h->sink, &(SinkTableSpec){h->table}, true, &h->error));
        if (h->postgresql)
                sql(h, "SET lock_timeout = '1s'");
        assert_rows(h, "SELECT id FROM item", "1");
        commit(h);
        assert_rows(h, "SELECT id FROM item", "");
}

#define RANGE_TESTS(test)                                                                     \
        test(test_ranges_order_numbers_by_value_and_text_by_bytes),                           \
                test(test_range_has_only_this_servers_rows_and_may_exceed_the_type),          \
                test(test_range_in_another_order_is_refused_and_spoils_nothing),              \
                test(test_joined_connection_reads_writes_and_commits_in_turns),               \
                test(test_open_table_tells_whether_it_made_the_table),                        \
                test(test_constraints_that_can_refuse_rows_with_different_keys_are_reported), \
                test(test_analyze_gives_the_table_statistics),                                \
                test(test_readers_see_the_old_rows_until_a_clearing_is_committed)

static char *describe_keys(Harness *h) {
        return xstrdup(
                sql(h,
                    "SELECT conname || pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = '%s'::regclass"
                    " UNION ALL SELECT pg_get_indexdef(indexrelid) || indisprimary FROM pg_index"
                    " WHERE indrelid = '%s'::regclass ORDER BY 1",
                    h->table->name, h->table->name));
}

/* Creates the table with its key, and again without, and then adds the key on a joined connection. */
static void check_late_key(Harness *h) {
        _cleanup_(table_freep) Table *keyless = table_copy(h->table);
        SinkTable *table;

        assert_ok(h, prepare(h, true));
        commit(h);
        release_table(h);
        _cleanup_free_ char *expected = describe_keys(h);
        sql(h, "DROP TABLE %s", h->table->name);

        FOREACH_ARRAY(column, keyless->columns, keyless->n_columns)
                column->key = 0;
        keyless->n_keys = 0;
        assert_ok(h, h->sink->ops->open_table(h->sink, &(SinkTableSpec){keyless, h->origin}, OPEN_OR_CREATE, &table,
                                              &h->error));
        commit(h);
        h->sink->ops->close_table(h->sink, table);
        assert_string_equal(sql(h, "SELECT indexname FROM pg_indexes WHERE tablename = '%s'", h->table->name), "");

        _cleanup_(sink_freep) Sink *claiming = h->sink;
        h->sink = join_claim(h);
        alter(h, ALTERATION(ALTER_KEY));
        close_sink(h);

        _cleanup_free_ char *found = describe_keys(h);
        assert_string_equal(found, expected);
}

static void test_key_that_is_added_late_is_the_one_that_creation_gives(void **state) {
        const Column second = {.name = "Code", .type = "text", .kind = KIND_TEXT, .not_null = true, .key = 2};
        Harness *h = *state;

        define(h, "item", second, ID);
        check_late_key(h);
        define(h, "nullable", ID, {.name = "Code", .type = "text", .kind = KIND_TEXT, .key = 2});
        check_late_key(h);
        define(h, "a_name_that_is_so_long_that_the_name_of_its_index_must_be_cut", ID);
        check_late_key(h);
        sql(h, "CREATE TABLE taken_pkey ()");
        define(h, "taken", ID);
        check_late_key(h);

        h->origin = "Code";
        define(h, "shared", ID, second);
        check_late_key(h);
}

/* The event trigger runs when the index has been built. */
static void test_readers_are_not_locked_out_while_a_late_key_is_built(void **state) {
        Harness *h = *state;

        sql(h, "CREATE TABLE item (id integer NOT NULL); CREATE TABLE held (mode text);"
               "CREATE FUNCTION note() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO public.held"
               " SELECT mode FROM pg_locks WHERE relation = 'public.item'::regclass; END $$;"
               "CREATE EVENT TRIGGER noting ON ddl_command_end WHEN TAG IN ('CREATE INDEX') EXECUTE FUNCTION note();"
               "ALTER EVENT TRIGGER noting ENABLE ALWAYS");
        define(h, "item", ID);
        alter(h, ALTERATION(ALTER_KEY));
        assert_rows(h, "SELECT bool_or(mode = 'AccessExclusiveLock') FROM held", "f");
}

#define POSTGRESQL_RANGE_TESTS(test)                                      \
        test(test_key_that_is_added_late_is_the_one_that_creation_gives), \
                test(test_readers_are_not_locked_out_while_a_late_key_is_built)

static void test_analyze_is_no_error_without_the_right(void **state) {
        Harness *h = *state;

        define(h, "item", ID);
        assert_ok(h, insert(h, "1"));
        commit(h);
        sql(h, "GRANT ALL ON SCHEMA public TO %s; GRANT SELECT, INSERT, UPDATE, DELETE ON item TO %s", h->role,
            h->role);
        _cleanup_free_ char *set_role = xasprintf("SET ROLE %s", h->role);
        assert_ok(h, pg_query(((PgSink *) h->sink)->connection, set_role, "test", NULL, &h->error));
        assert_ok(h, try_alter(h, ALTERATION(ALTER_ANALYZE)));
        assert_ok(h, insert(h, "2"));
}

/* Gives how many rows of the table `item` this transaction has read in any way. */
static uint64_t count_postgresql_reads(Harness *h) {
        _cleanup_(PQclearp) PGresult *result = NULL;

        assert_ok(h,
                  pg_query(((PgSink *) h->sink)->connection,
                           "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'item'",
                           "test", &result, &h->error));
        return pg_get_u64(result, 0, 0);
}

static void test_integer_and_uuid_ranges_use_the_index(void **state) {
        Harness *h = *state;

        sql(h, "CREATE TABLE item (id integer PRIMARY KEY, u uuid UNIQUE);"
               "INSERT INTO item SELECT i, md5(i::text)::uuid FROM generate_series(1, 50000) i; ANALYZE item");
        define(h, "item", ID, COLUMN("u", "uuid", KIND_OTHER));
        assert_ok(h, prepare(h, false));
        assert_int_equal(count_range(h, &(KeyRange){"id", NULL, "101"}), 100);
        assert_int_equal(count_range(h, &(KeyRange){"id", "1000", "1100"}), 100);
        assert_in_range(count_range(h, &(KeyRange){"u", NULL, UUID("01")}), 100, 300);
        assert_in_range(count_range(h, &(KeyRange){"u", UUID("ff"), NULL}), 100, 300);
        assert_in_range(count_postgresql_reads(h), 500, 5000);
}

/* These reach into the driver, so they cannot run through a receiver. */
#define LOCAL_POSTGRESQL_RANGE_TESTS(test) \
        test(test_analyze_is_no_error_without_the_right), test(test_integer_and_uuid_ranges_use_the_index)

static int count_steps(void *userdata) {
        ++*(unsigned *) userdata;
        return 0;
}

static void test_integer_and_uuid_ranges_take_few_steps(void **state) {
        Harness *h = *state;
        unsigned n_steps = 0;

        sql(h, "CREATE TABLE item (id INTEGER PRIMARY KEY, u TEXT UNIQUE, n INTEGER NOT NULL UNIQUE);"
               "WITH RECURSIVE s (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < 50000)"
               " INSERT INTO item SELECT i, printf('%%08x-0000-4000-8000-000000000000', i << 16), i FROM s");
        define(h, "item", ID, COLUMN("u", "uuid", KIND_OTHER), COLUMN("n", "integer", KIND_INTEGER));
        assert_ok(h, prepare(h, false));
        sqlite3_progress_handler(((SqliteSink *) h->sink)->db, 1, count_steps, &n_steps);
        assert_int_equal(count_range(h, &(KeyRange){"id", NULL, "101"}), 100);
        assert_int_equal(count_range(h, &(KeyRange){"id", "49901", NULL}), 100);
        assert_int_equal(count_range(h, &(KeyRange){"n", NULL, "101"}), 100);
        assert_int_equal(count_range(h, &(KeyRange){"u", NULL, UUID("01")}), 255);
        assert_int_equal(count_range(h, &(KeyRange){"u", UUID("01"), UUID("02")}), 256);
        sqlite3_progress_handler(((SqliteSink *) h->sink)->db, 0, NULL, NULL);
        assert_in_range(n_steps, 1000, 20000);
}

static void test_text_in_utf16_has_no_ranges(void **state) {
        Harness *h = *state;

        sql(h, "PRAGMA encoding = 'UTF-16'; CREATE TABLE item (id INTEGER PRIMARY KEY, note TEXT)");
        define(h, "item", ID, TEXT("note"));
        assert_ok(h, insert(h, "1", "a"));
        check_range_refused(h, &(KeyRange){"note", "a"});
        assert_int_equal(count_range(h, &(KeyRange){"id", "1"}), 1);
}

#define SQLITE_RANGE_TESTS(test) \
        test(test_integer_and_uuid_ranges_take_few_steps), test(test_text_in_utf16_has_no_ranges)
