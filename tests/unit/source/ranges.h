#pragma once

/* What source/source.h promises to a copy that works in ranges. The tests that need large tables are PostgreSQL's. */

#include "base/thread.h"
#include "harness.h"

static ShortText share_snapshot(Harness *h, Source *source) {
        ShortText name = {};

        assert_ok(h, source->ops->snapshot->share(source, &name, &h->error));
        return name;
}

static void test_joined_source_sees_the_shared_snapshot_while_that_lives(void **state) {
        Harness *h = *state;
        const SnapshotOps *ops = h->source->ops->snapshot;

        sql(h, "INSERT INTO item VALUES (1, 'a')");
        prepare(h);
        const Table *table = known_table(h, "item")->table;
        (void) take_snapshot(h);
        assert_int_equal(scan(h, table, NULL), 1);
        ShortText first_name = share_snapshot(h, h->snapshot);
        assert_int_equal(scan(h, table, NULL), 1);
        _cleanup_(source_freep) Source *first = TAKE_PTR(h->snapshot);

        sql(h, "INSERT INTO item VALUES (2, 'b')");
        (void) take_snapshot(h);
        _cleanup_(source_freep) Source *second = TAKE_PTR(h->snapshot);
        ShortText second_name = share_snapshot(h, second);
        sql(h, "INSERT INTO item VALUES (3, 'c')");

        assert_ok(h, source_open(h->config->servers, &h->snapshot, &h->error));
        assert_ok(h, ops->join(h->snapshot, first_name.s, &h->error));
        assert_int_equal(scan(h, table, NULL), 1);
        assert_ok(h, ops->join(h->snapshot, second_name.s, &h->error));
        second = source_free(second);
        assert_int_equal(scan(h, table, NULL), 2);

        /* The database ends the other source's session a moment later. */
        uint64_t until_usec = now_usec() + PATIENCE_USEC;
        int r;
        do
                r = ops->join(h->snapshot, second_name.s, &h->error);
        while (r >= 0 && now_usec() < until_usec);
        assert_int_equal(r, -EAGAIN);

        assert_ok(h, ops->join(h->snapshot, first_name.s, &h->error));
        assert_int_equal(scan(h, table, NULL), 1);
}

/* Returns the number of rows in RANGE, and checks that a scan, the sums and key_range_contains() agree. */
static uint64_t count_range(Harness *h, const Table *table, const KeyRange *range) {
        const SnapshotOps *ops = h->snapshot->ops->snapshot;
        int i = table_find_column(table, range->column), r;
        uint64_t n_rows = 0, n_summed = 0;
        RangeSum sums[8];
        const Value *row;

        assert_ok(h, ops->scan(h->snapshot, table, range, NULL, &h->error));
        for (; (r = ops->scan_next(h->snapshot, &row, &h->error)) > 0; n_rows++)
                assert_true(key_range_contains(range, &table->columns[i], &row[i]));
        assert_ok(h, r);
        if (isempty(h->snapshot->hash_kind.s))
                return n_rows;

        assert_ok(h, ops->sum(h->snapshot, table, range, &(HashRanges){7, 8}, sums, &h->error));
        FOREACH_ARRAY(sum, sums, 8)
                n_summed += sum->n_rows;
        assert_int_equal(n_summed, n_rows);
        return n_rows;
}

static void test_range_orders_numbers_by_value_and_text_by_bytes(void **state) {
        Harness *h = *state;

        sql(h, "INSERT INTO item VALUES (-10, 'B'), (-9, 'a'), (9, 'it''s'), (10, 'é'), (11, NULL)");
        prepare(h);
        const Table *table = known_table(h, "item")->table;
        (void) take_snapshot(h);

        assert_int_equal(h->snapshot->ops->snapshot->scan(h->snapshot, table, &(KeyRange){"id", "x"}, NULL, &h->error),
                         -EOPNOTSUPP);
        assert_int_equal(count_range(h, table, &(KeyRange){"id", "-9", "10"}), 2);
        assert_int_equal(count_range(h, table, &(KeyRange){"id", NULL, "9999999999"}), 5);
        assert_int_equal(count_range(h, table, &(KeyRange){"note", NULL, "a"}), 2);
        assert_int_equal(count_range(h, table, &(KeyRange){"note", "it's", NULL}), 2);
}

#define RANGE_TESTS(test)                                                   \
        test(test_joined_source_sees_the_shared_snapshot_while_that_lives), \
                test(test_range_orders_numbers_by_value_and_text_by_bytes)

#define N_ROWS 30000
#define FROM_SERIES " FROM generate_series(1, 30000) i"

/* Makes the table `big` of N_ROWS, and asks for N_WANTED ranges of it. Checks that COLUMN is chosen, and that there
 * are about N_EXPECTED ranges of about the same size, which together have each row once. */
static void check_split(Harness *h, const char *create, uint64_t n_wanted, const char *column, size_t n_expected) {
        _cleanup_(table_split_done) TableSplit whole = {}, split = {};
        const SnapshotOps *ops = h->source->ops->snapshot;
        uint64_t n_rows = 0;

        sql(h, "DROP TABLE IF EXISTS big", create);
        (void) take_snapshot(h);
        const Table *table = describe(h, h->snapshot, "big")->table;

        assert_ok(h, ops->split(h->snapshot, table, UINT64_MAX, &whole, &h->error));
        assert_null(whole.bounds);
        assert_in_range(whole.n_rows, N_ROWS / 4, N_ROWS * 4);

        assert_ok(h, ops->split(h->snapshot, table, whole.n_bytes / n_wanted + 1, &split, &h->error));
        assert_string_equal(split.column ?: "", column);
        assert_in_range(split.n_rows, N_ROWS * 8 / 10, N_ROWS * 12 / 10);

        size_t n_ranges = strv_length(split.bounds) + 1;
        assert_in_range(n_ranges, n_expected - n_expected / 10, n_expected);
        for (size_t i = 0; split.bounds && i < n_ranges; i++) {
                KeyRange range = {split.column, i > 0 ? split.bounds[i - 1] : NULL, split.bounds[i]};
                uint64_t n = count_range(h, table, &range);

                assert_true(strlen(range.high ?: "") <= KEY_BOUND_BYTES_MAX);
                assert_true(key_range_find_column(&range, table) >= 0);
                assert_in_range(n, 1, 3 * N_ROWS / n_ranges);
                n_rows += n;
        }
        assert_int_equal(n_rows, split.bounds ? N_ROWS : 0);
}

static void test_leading_integer_or_uuid_gives_as_many_ranges_as_wanted(void **state) {
        Harness *h = *state;

        prepare(h);
        check_split(h,
                    "CREATE TABLE big (id bigint PRIMARY KEY); INSERT INTO big SELECT (i - 999)::int8 ^ 3" FROM_SERIES,
                    100, "id", 100);
        check_split(h,
                    "CREATE TABLE big (id uuid PRIMARY KEY) PARTITION BY HASH (id);"
                    "CREATE TABLE big_0 PARTITION OF big FOR VALUES WITH (MODULUS 2, REMAINDER 0);"
                    "CREATE TABLE big_1 PARTITION OF big FOR VALUES WITH (MODULUS 2, REMAINDER 1);"
                    "INSERT INTO big SELECT md5(i::text)::uuid" FROM_SERIES "; ANALYZE big",
                    40, "id", 40);
        check_split(h, "CREATE TABLE big (id oid PRIMARY KEY); INSERT INTO big SELECT i * 100000::int8" FROM_SERIES, 2,
                    "id", 2);
}

static void test_other_columns_give_few_ranges_and_the_best_is_chosen(void **state) {
        Harness *h = *state;

        prepare(h);
        check_split(h,
                    "CREATE TABLE big (other int, shop int, id int, PRIMARY KEY (shop, id));"
                    "INSERT INTO big SELECT i, i % 3, i" FROM_SERIES,
                    100, "id", 16);
        check_split(h,
                    "CREATE TABLE big (code text COLLATE \"und-x-icu\" PRIMARY KEY); INSERT INTO big"
                    " SELECT (ARRAY['a', 'B', 'é'])[i % 3 + 1] || i || repeat('鉛', 30)" FROM_SERIES,
                    100, "code", 16);
        check_split(
                h,
                "CREATE TABLE big AS SELECT now() AS at, 1 AS same, CASE WHEN i % 20 > 0 THEN i::text END AS note" FROM_SERIES,
                8, "note", 8);
        check_split(h,
                    "CREATE TABLE big (n numeric PRIMARY KEY, same int); INSERT INTO big SELECT i, i" FROM_SERIES
                    "; ANALYZE big",
                    8, "", 1);
        check_split(h, "CREATE TABLE big AS SELECT (i = 7)::int AS n, repeat('x', 64) || i AS note" FROM_SERIES, 8, "",
                    1);
}

static void test_split_notices_a_table_that_was_rewritten_or_dropped(void **state) {
        Harness *h = *state;
        TableSplit split;

        sql(h, "INSERT INTO item VALUES (1, 'a')");
        prepare(h);
        for (int dropped = 0; dropped < 2; dropped++) {
                (void) take_snapshot(h);
                sql(h, dropped ? "DROP TABLE item" : h->dialect->rewrite_item);
                assert_int_equal(h->source->ops->snapshot->split(h->snapshot, known_table(h, "item")->table, UINT64_MAX,
                                                                 &split, &h->error),
                                 -EAGAIN);
        }
}

static void test_name_with_another_digest_is_not_joined(void **state) {
        Harness *h = *state;

        prepare(h);
        (void) take_snapshot(h);
        ShortText name = share_snapshot(h, h->snapshot);
        name.s[strlen(name.s) - 1] = 'x';
        assert_int_equal(h->source->ops->snapshot->join(h->source, name.s, &h->error), -EAGAIN);
}

typedef struct StuckScan {
        Source *source;
        const Table *table;
        atomic_int outcome; /* 1 once it holds the table's lock */
        atomic_bool may_go_on;
} StuckScan;

/* Begins a scan, and then waits as for a destination that hangs. */
static void *run_stuck_scan(void *userdata) {
        StuckScan *s = userdata;
        const SnapshotOps *ops = s->source->ops->snapshot;
        const Value *row;
        int r = ops->scan(s->source, s->table, &(KeyRange){"id", "1"}, NULL, NULL);

        s->outcome = r < 0 ? r : 1;
        wait_set_cancel(&s->may_go_on);
        if (r >= 0 && wait_until(now_usec() + PATIENCE_USEC) == -ECANCELED)
                s->outcome = ops->scan_next(s->source, &row, NULL);
        return NULL;
}

static void test_scan_in_another_thread_gives_way_to_ddl(void **state) {
        _cleanup_(source_freep) Source *joined = NULL;
        Harness *h = *state;
        pthread_t thread;

        sql(h, "INSERT INTO item VALUES (1, 'a')");
        prepare(h);
        (void) take_snapshot(h);
        assert_ok(h, source_open(h->config->servers, &joined, &h->error));
        assert_ok(h, joined->ops->snapshot->join(joined, share_snapshot(h, h->snapshot).s, &h->error));

        StuckScan s = {joined, known_table(h, "item")->table};
        assert_int_equal(thread_start(run_stuck_scan, &s, &thread), 0);
        while (s.outcome == 0)
                sched_yield();
        sql(h, "SET lock_timeout = '30s'; ALTER TABLE item ADD more int");
        s.may_go_on = true;
        assert_int_equal(pthread_join(thread, NULL), 0);
        assert_int_equal(s.outcome, -EAGAIN);
}

#define POSTGRESQL_RANGE_TESTS(test)                                             \
        test(test_leading_integer_or_uuid_gives_as_many_ranges_as_wanted),       \
                test(test_other_columns_give_few_ranges_and_the_best_is_chosen), \
                test(test_split_notices_a_table_that_was_rewritten_or_dropped),  \
                test(test_name_with_another_digest_is_not_joined), test(test_scan_in_another_thread_gives_way_to_ddl)
