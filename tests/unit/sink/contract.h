#pragma once

/* What sink/sink.h promises of every database. */

#include "harness.h"

static void test_position_is_stored_with_the_rows(void **state) {
        _cleanup_(progress_done) Progress progress = {};
        Harness *h = *state;

        define(h, "item", ID, TEXT("note"));
        assert_ok(h, insert(h, "1", "a"));
        assert_ok(h, sink_commit_and_wait(h->sink, &(Progress){init_id, 7, {"it's copied"}}, &h->error));
        assert_ok(h, sink_commit_and_wait(h->sink, &(Progress){init_id, UINT64_MAX - 1}, &h->error));
        assert_ok(h, insert(h, "2", "never committed"));

        look(h);
        assert_ok(h, h->sink->ops->progress(h->sink, PROGRESS_READ, &progress, &h->error));
        assert_true(sd_id128_equal(progress.init_id, init_id));
        assert_int_equal(progress.position, UINT64_MAX - 1);
        assert_string_equal(progress.tables.format, "it's copied");
        assert_rows(h, "SELECT * FROM item", "1|a");

        assert_int_equal(start(h), UINT64_MAX - 1);
        commit(h);
        h->server.name = "depot";
        assert_int_equal(start(h), 0);
}

static void test_claim_alone_stores_no_progress(void **state) {
        _cleanup_(progress_done) Progress progress = {.init_id = init_id};
        Harness *h = *state;

        start(h);
        assert_ok(h, h->sink->ops->progress(h->sink, PROGRESS_CLAIM, &progress, &h->error));
        assert_true(sd_id128_is_null(progress.init_id));
        assert_null(progress.tables.format);
}

static void test_looking_creates_nothing(void **state) {
        _cleanup_(progress_done) Progress progress = {.init_id = init_id};
        Harness *h = *state;

        define(h, "item", ID);
        assert_int_equal(inspect(h), 0);
        assert_ok(h, h->sink->ops->check(h->sink, &h->error));
        assert_ok(h, h->sink->ops->progress(h->sink, PROGRESS_READ, &progress, &h->error));
        assert_true(sd_id128_is_null(progress.init_id));

        if (h->postgresql)
                assert_rows(h, "SELECT to_regnamespace('hde'), to_regclass('item')", "NULL|NULL");
        else
                assert_int_equal(access(h->path, F_OK), -1);
}

static void test_earlier_sender_is_fenced_off(void **state) {
        _cleanup_(progress_done) Progress progress = {};
        _cleanup_(sink_freep) Sink *successor = NULL;
        Harness *h = *state;

        define(h, "item", ID);
        assert_ok(h, insert(h, "1"));
        commit(h);

        assert_ok(h, open_sink(h, false, &successor));
        assert_ok(h, successor->ops->progress(successor, PROGRESS_CLAIM, &progress, &h->error));
        /* A receiver tells it even before its commit. */
        assert_refused(h, insert(h, "2") ?: try_commit(h), MSG_DESTINATION_FENCED, "shop", "hdeid");
        rollback(h);

        assert_ok(h, sink_commit_and_wait(successor, &(Progress){init_id, 9}, &h->error));
        assert_rows(h, "SELECT * FROM item", "1");
}

static void test_commit_stores_and_removes_only_the_checkpoints_that_it_names(void **state) {
        Harness *h = *state;

        start(h);
        assert_ok(h,
                  commit_checkpoints(h, h->sink, 1, CHECKPOINTS({9, 1, "a"}, {10, 1, "it's"}, {UINT64_MAX, 1, "c"})));
        assert_string_equal(stored_progress(h), "1 9=a 10=it's 18446744073709551615=c");
        assert_ok(h, commit_checkpoints(h, h->sink, 2, CHECKPOINTS({5, 0, NULL}, {9, 2, "b"}, {UINT64_MAX, 0, NULL})));
        assert_string_equal(stored_progress(h), "2 9=b 10=it's");
        assert_string_equal(sql(h, "SELECT destination, position FROM %s ORDER BY length(destination)",
                                h->postgresql ? "hde.position" : "hde_position"),
                            "edge|2;edge/9|2;edge/10|1");

        h->destination.name = "edg";
        assert_string_equal(stored_progress(h), "0");
}

static int insert_through(Harness *h, Sink *sink, const char *id) {
        Value value = value_of(id, strlen(id));
        SinkTable *table;
        int r;

        r = sink->ops->open_table(sink, &(SinkTableSpec){h->table}, OPEN_EXISTING, &table, &h->error);
        if (r < 0)
                return r;
        r = sink_write_change(sink, table, &(Change){OP_INSERT, h->table, NULL, &value}, &h->error);
        if (r >= 0)
                r = sink->ops->flush(sink, &h->error);
        sink->ops->close_table(sink, table);
        return r;
}

static void test_joined_connection_commits_its_tables_and_leaves_the_position(void **state) {
        Harness *h = *state;

        define(h, "item", ID);
        assert_ok(h, insert(h, "1"));
        commit(h);

        _cleanup_(sink_freep) Sink *joined = join_claim(h);
        assert_int_equal(sink_has(joined, SINK_PARALLEL), !!h->postgresql);
        assert_ok(h, insert_through(h, joined, "2"));
        if (sink_has(joined, SINK_PARALLEL))
                assert_ok(h, insert(h, "3"));
        assert_ok(h, commit_checkpoints(h, joined, 99, CHECKPOINTS({7, 0, "joined"})));
        assert_string_equal(stored_progress(h), "1 7=joined");

        assert_ok(h, commit_checkpoints(h, h->sink, 2, CHECKPOINTS({8, 0, "main"})));
        assert_ok(h, commit_checkpoints(h, joined, 0, CHECKPOINTS({7, 0, "again"})));
        assert_string_equal(stored_progress(h), "2 7=again 8=main");
        assert_rows(h, "SELECT * FROM item ORDER BY id", h->postgresql ? "1;2;3" : "1;2");
}

static void test_new_claim_fences_every_connection_of_the_old_one(void **state) {
        _cleanup_(sink_freep) Sink *successor = NULL, *late = NULL;
        _cleanup_(progress_done) Progress progress = {};
        Harness *h = *state;

        define(h, "item", ID);
        assert_ok(h, insert(h, "1"));
        commit(h);
        _cleanup_(sink_freep) Sink *joined = join_claim(h);
        assert_ok(h, commit_checkpoints(h, joined, 0, CHECKPOINTS({7, 0, "before"})));

        assert_ok(h, open_sink(h, false, &successor));
        assert_ok(h, successor->ops->progress(successor, PROGRESS_CLAIM, &progress, &h->error));
        assert_string_equal(describe_progress(h, &progress), "1 7=before");

        assert_refused(h,
                       insert_through(h, joined, "2") ?: commit_checkpoints(h, joined, 0, CHECKPOINTS({7, 0, "after"})),
                       MSG_DESTINATION_FENCED, "shop", "hdeid");
        joined->ops->rollback(joined);
        assert_refused(h, try_commit(h), MSG_DESTINATION_FENCED, "shop", "hdeid");
        rollback(h);
        assert_ok(h, open_sink(h, false, &late));
        assert_refused(h, late->ops->join(late, h->sink->claim_id, &h->error), MSG_DESTINATION_FENCED, "shop", "hdeid");

        assert_ok(h, sink_commit_and_wait(successor, &(Progress){init_id, 9}, &h->error));
        assert_string_equal(stored_progress(h), "9 7=before");
        assert_rows(h, "SELECT * FROM item", "1");
}

static void test_position_changed_by_someone_else_fences(void **state) {
        Harness *h = *state;

        start(h);
        commit(h);
        sql(h, "UPDATE %s SET position = 0", h->postgresql ? "hde.position" : "hde_position");
        assert_refused(h, try_commit(h), MSG_DESTINATION_FENCED, "edge", "hdeid");
}

static void test_changes_arrive_and_absent_values_stay(void **state) {
        Harness *h = *state;

        define(h, "item", ID, TEXT("note"), TEXT("body"));
        assert_ok(h, apply(h, OP_READ, NULL, ROW("1", "a", "large")));
        assert_ok(h, insert(h, "2", "", NULL));
        assert_ok(h, insert(h, "3", "c", NULL));
        assert_ok(h, update(h, "1", NULL, ABSENT));
        assert_ok(h, apply(h, OP_UPDATE, ROW("1", ABSENT, ABSENT), ROW("10", "moved", ABSENT)));
        assert_ok(h, insert(h, "1", "again", NULL));
        assert_ok(h, erase(h, "3", ABSENT, ABSENT));
        commit(h);
        assert_rows(h, "SELECT * FROM item ORDER BY id", "1|again|NULL;2||NULL;10|moved|large");

        assert_refused(h, insert(h, "4", "d", ABSENT), MSG_DESTINATION_REJECTED, "column body", "FULL");
        rollback(h);
        /* To a receiver, a change without its key is malformed. */
        if (!is_far(h))
                assert_refused(h, erase(h, ABSENT, "d", "e"), MSG_DESTINATION_REJECTED, "column id", "FULL");
}

static void test_rollback_undoes_rows_and_new_tables(void **state) {
        Harness *h = *state;

        define(h, "item", ID);
        assert_ok(h, write_only(h, OP_INSERT, NULL, ROW("1")));
        rollback(h);
        assert_refused(h, prepare(h, false), MSG_DESTINATION_TABLE, "does not exist", "resync shop:edge");

        assert_ok(h, insert(h, "2"));
        commit(h);
        assert_rows(h, "SELECT * FROM item", "2");
}

static void check_conflicts(Harness *h) {
        define(h, "item", ID, TEXT("note"));
        assert_ok(h, insert(h, "1", "a"));
        assert_int_equal(insert(h, "1", "b"), -EEXIST);
        assert_int_equal(h->error.code, MSG_CONFLICT);
        assert_int_equal(update(h, "2", "b"), -ENOENT);
        assert_int_equal(update(h, "2", ABSENT), -ENOENT);
        assert_int_equal(erase(h, "2", ABSENT), -ENOENT);
        assert_ok(h, update(h, "1", ABSENT));
        assert_ok(h, insert(h, "3", "c"));
        commit(h);
        assert_rows(h, "SELECT * FROM item ORDER BY id", "1|a;3|c");
}

static void test_conflicts_leave_the_transaction_usable(void **state) {
        check_conflicts(*state);
}

static void test_conflicts_are_found_without_a_unique_index(void **state) {
        sql(*state, "CREATE TABLE item (id int, note text)");
        check_conflicts(*state);
}

static void test_buffered_conflict_stops_the_commit(void **state) {
        Harness *h = *state;
        int r;

        define(h, "item", ID);
        r = write_only(h, OP_DELETE, ROW("1"), NULL);
        assert_int_equal(r < 0 ? r : try_commit(h), -ENOENT);
        assert_int_equal(start(h), 0);
}

static void test_change_that_hits_two_rows_cannot_be_committed(void **state) {
        Harness *h = *state;

        sql(h, "CREATE TABLE item (id int, note text); INSERT INTO item VALUES (1, 'a'), (1, 'b')");
        define(h, "item", ID, TEXT("note"));
        assert_int_equal(update(h, "1", "c"), -ENOTUNIQ);
        assert_true(try_commit(h) < 0);
        rollback(h);
        assert_int_equal(erase(h, "1", ABSENT), -ENOTUNIQ);
        rollback(h);
        assert_rows(h, "SELECT * FROM item ORDER BY note", "1|a;1|b");
}

static void test_second_unique_key_is_no_conflict_but_a_refusal(void **state) {
        Harness *h = *state;

        sql(h, "CREATE TABLE item (id int PRIMARY KEY, note text UNIQUE %s)",
            h->postgresql ? "" : "ON CONFLICT REPLACE");
        define(h, "item", ID, TEXT("note"));
        assert_ok(h, insert(h, "1", "secret"));
        assert_refused(h, insert(h, "2", "secret"), MSG_DESTINATION_REJECTED, "public.item", "start the sender");
        assert_null(strstr(h->error.message, "secret"));
}

static void test_keyless_rows_are_found_by_all_values(void **state) {
        Harness *h = *state;

        define(h, "item", COLUMN("n", "numeric", KIND_DECIMAL), COLUMN("j", "json", KIND_OTHER),
               COLUMN("p", "point[]", KIND_OTHER));
        for (int i = 0; i < 3; i++)
                assert_ok(h, insert(h, "1.0", "{\"a\": 1}", NULL));
        assert_ok(h, insert(h, "1.00", "{\"a\": 1}", NULL));
        assert_ok(h, insert(h, NULL, NULL, NULL));
        assert_ok(h, insert(h, NULL, NULL, "{\"(1,2)\"}"));

        assert_ok(h, erase(h, "1.00", "{\"a\": 1}", NULL));
        /* SQLite holds both as the number 1. */
        assert_int_equal(erase(h, h->postgresql ? "1.00" : "1.01", "{\"a\": 1}", NULL), -ENOENT);
        assert_ok(h, erase(h, "1.0", "{\"a\": 1}", NULL));
        assert_ok(h, apply(h, OP_UPDATE, ROW("1.0", "{\"a\": 1}", NULL), ROW("2", ABSENT, NULL)));
        assert_ok(h, erase(h, NULL, NULL, NULL));
        assert_ok(h, apply(h, OP_UPDATE, ROW(NULL, NULL, "{\"(1,2)\"}"), ROW("3", NULL, ABSENT)));
        commit(h);
        assert_rows(h, "SELECT CAST(n AS integer), j, p FROM item ORDER BY n",
                    "1|{\"a\": 1}|NULL;2|{\"a\": 1}|NULL;3|NULL|{\"(1,2)\"}");
}

static void test_nullable_key_takes_and_finds_null(void **state) {
        Harness *h = *state;

        define(h, "item", {.name = "id", .type = "integer", .kind = KIND_INTEGER, .key = 1}, TEXT("note"));
        assert_ok(h, insert(h, NULL, "a"));
        assert_int_equal(insert(h, NULL, "b"), -EEXIST);
        assert_ok(h, update(h, NULL, "c"));
        commit(h);
        assert_rows(h, "SELECT * FROM item", "NULL|c");
}

static void test_names_and_values_stay_text(void **state) {
        Harness *h = *state;

        define(h, "Order \"Lines\"; --", KEY("I\"d\\,}", "integer", KIND_INTEGER), TEXT("select $1 ?"), TEXT("t"));
        assert_ok(h, insert(h, "1", "'); SELECT 1; --", "NULL"));
        assert_ok(h, update(h, "1", ABSENT, "tab\there\n\\N 鉛筆"));
        commit(h);
        assert_rows(h, "SELECT * FROM \"Order \"\"Lines\"\"; --\"", "1|'); SELECT 1; --|tab\there\n\\N 鉛筆");
}

static void test_invalid_bytes_are_refused_by_column(void **state) {
        Harness *h = *state;

        define(h, "item", ID, TEXT("note"));
        assert_refused(h, insert(h, "1", "caf\xe9"), MSG_DESTINATION_REJECTED, "column note", "source");
        assert_contains(h->error.detail, "caf\\xe9");
}

static void test_existing_columns_are_matched_by_name(void **state) {
        Harness *h = *state;

        sql(h, "CREATE TABLE item (extra text NOT NULL DEFAULT 'x', note text, id bigint PRIMARY KEY,"
               " doubled int GENERATED ALWAYS AS (id * 2) STORED)");
        define(h, "item", ID, TEXT("note"), COLUMN("doubled", "integer", KIND_INTEGER));
        assert_int_equal(inspect(h), 0);
        start(h);
        assert_ok(h, insert(h, "4", "a", "8"));
        assert_ok(h, update(h, "4", "b", "8"));
        assert_false(h->prepared->exact);
        commit(h);
        assert_rows(h, "SELECT * FROM item", "x|b|4|8");
        look(h);
        assert_int_equal(inspect(h), 1);
}

static void test_tables_that_do_not_fit_are_refused(void **state) {
        Harness *h = *state;

        sql(h, "CREATE TABLE item (id int, doubled int); CREATE TABLE strict (id int, needed int NOT NULL);"
               "CREATE VIEW seen AS SELECT id FROM item");

        define(h, "item", ID, TEXT("note"));
        assert_refused(h, inspect(h), MSG_DESTINATION_TABLE, "lacks column note", "ADD COLUMN \"note\"");
        define(h, "item", ID);
        add_derived(h, "doubled", "id * 2", 2);
        assert_refused(h, inspect(h), MSG_DESTINATION_TABLE, "plain column doubled", "DROP COLUMN");
        define(h, "strict", ID);
        assert_refused(h, inspect(h), MSG_DESTINATION_TABLE, "column needed", "default");
        define(h, "seen", ID);
        assert_refused(h, inspect(h), MSG_DESTINATION_TABLE, "view", "\"as\"");
}

static void test_origin_keeps_to_this_servers_rows(void **state) {
        Harness *h = *state;

        define(h, "item", ID, TEXT("note"));
        table_add_column(h->table, &(Column){.name = "shard", .type = "text", .kind = KIND_TEXT, .not_null = true});
        h->origin = "shard";
        assert_ok(h, prepare(h, true));
        commit(h);
        sql(h, "INSERT INTO item VALUES (1, 'theirs', 'depot')");
        assert_int_equal(inspect(h), 0);

        assert_int_equal(erase(h, "1", ABSENT, ABSENT), -ENOENT);
        assert_ok(h, insert(h, "1", "a", "shop"));
        assert_ok(h, update(h, "1", "b", "shop"));
        assert_int_equal(inspect(h), 1);
        assert_ok(h, apply(h, OP_TRUNCATE, NULL, NULL));
        commit(h);
        assert_rows(h, "SELECT * FROM item", "1|theirs|depot");
}

static void test_foreign_keys_neither_block_nor_cascade(void **state) {
        Harness *h = *state;

        sql(h, "CREATE TABLE team (id int PRIMARY KEY); INSERT INTO team VALUES (1), (2);"
               "CREATE TABLE player (team int REFERENCES team ON DELETE CASCADE); INSERT INTO player VALUES (1), (2)");
        define(h, "team", ID);
        assert_ok(h, erase(h, "1"));
        assert_ok(h, apply(h, OP_TRUNCATE, NULL, NULL));
        commit(h);
        assert_rows(h, "SELECT (SELECT count(*) FROM team), (SELECT count(*) FROM player)", "0|2");
}

#define WIDEST 1600

static void define_widest(Harness *h, bool keyed, const char **row) {
        define(h, "wide", {.name = "id", .type = "integer", .kind = KIND_INTEGER, .not_null = true, .key = keyed});
        row[0] = "1";
        for (size_t i = 1; i < WIDEST; i++) {
                _cleanup_free_ char *name = xasprintf("c%zu", i);

                add_column(h, (Column) TEXT(name));
                row[i] = "a";
        }
}

static void test_widest_keyless_table_works(void **state) {
        const char *before[WIDEST], *after[WIDEST];
        Harness *h = *state;

        define_widest(h, false, before);
        memcpy(after, before, sizeof after);
        after[WIDEST - 1] = "z";
        assert_ok(h, apply(h, OP_INSERT, NULL, before));
        assert_ok(h, apply(h, OP_UPDATE, before, after));
        commit(h);
        assert_rows(h, "SELECT c1, c1599 FROM wide", "a|z");
}

static void test_more_shapes_and_rows_than_are_kept_all_arrive(void **state) {
        Harness *h = *state;

        define(h, "item", ID, TEXT("a"), TEXT("b"), TEXT("c"), TEXT("d"), TEXT("e"), TEXT("f"));
        for (unsigned i = 0; i < 4500; i++) {
                _cleanup_free_ char *id = xasprintf("%u", i);
                const char *row[7] = {id};

                assert_ok(h, write_only(h, OP_INSERT, NULL, row));
                for (unsigned bit = 0; bit < 6; bit++)
                        row[bit + 1] = i & 1U << bit ? "x" : ABSENT;
                assert_ok(h, write_only(h, OP_UPDATE, NULL, row));
        }
        commit(h);
        assert_rows(h, "SELECT count(*), count(a), count(f) FROM item", "4500|2250|2240");
}

#define CONTRACT_TESTS(test)                                                                                          \
        test(test_position_is_stored_with_the_rows), test(test_claim_alone_stores_no_progress),                       \
                test(test_looking_creates_nothing), test(test_earlier_sender_is_fenced_off),                          \
                test(test_position_changed_by_someone_else_fences), test(test_changes_arrive_and_absent_values_stay), \
                test(test_rollback_undoes_rows_and_new_tables), test(test_conflicts_leave_the_transaction_usable),    \
                test(test_conflicts_are_found_without_a_unique_index), test(test_buffered_conflict_stops_the_commit), \
                test(test_change_that_hits_two_rows_cannot_be_committed),                                             \
                test(test_second_unique_key_is_no_conflict_but_a_refusal),                                            \
                test(test_keyless_rows_are_found_by_all_values), test(test_nullable_key_takes_and_finds_null),        \
                test(test_names_and_values_stay_text), test(test_invalid_bytes_are_refused_by_column),                \
                test(test_existing_columns_are_matched_by_name), test(test_tables_that_do_not_fit_are_refused),       \
                test(test_origin_keeps_to_this_servers_rows), test(test_foreign_keys_neither_block_nor_cascade),      \
                test(test_commit_stores_and_removes_only_the_checkpoints_that_it_names),                              \
                test(test_joined_connection_commits_its_tables_and_leaves_the_position),                              \
                test(test_new_claim_fences_every_connection_of_the_old_one), test(test_widest_keyless_table_works),   \
                test(test_more_shapes_and_rows_than_are_kept_all_arrive)
