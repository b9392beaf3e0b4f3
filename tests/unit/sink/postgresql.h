#pragma once

#include <pthread.h>
#include <sys/wait.h>

#include "base/wait.h"
#include "contract.h"

/* Numbers of rows that go one by one, by a join, and by COPY. */
static const size_t set_sizes[] = {2, 50, 3000};

/* Rows like ROW, but with the first value counting from FIRST. */
static int write_set(Harness *h, RowSet set, size_t first, const char *const *row) {
        _cleanup_free_ Value *values = values_of(h, row);
        _cleanup_free_ Cursor *rows = xnew0(Cursor, set.n_rows);
        _cleanup_free_ size_t *starts = xnew0(size_t, set.n_rows + 1);
        _cleanup_(buffer_done) Buffer encoded = {};

        if (!h->prepared)
                assert_ok(h, prepare(h, true));

        for (size_t i = 0; i < set.n_rows; i++) {
                _cleanup_free_ char *key = xasprintf("%s%zu", row[0], first + i);

                values[0] = value_of(key, strlen(key));
                row_encode(values, h->table->n_columns, &encoded);
                starts[i + 1] = encoded.size;
        }
        for (size_t i = 0; i < set.n_rows; i++)
                rows[i] = cursor_of(encoded.data + starts[i], starts[i + 1] - starts[i]);

        set.table = h->table;
        set.rows = rows;
        return sink_write_set(h->sink, h->prepared, &set, &h->error);
}

static int flushed(Harness *h, int r) {
        return r < 0 ? r : h->sink->ops->flush(h->sink, &h->error);
}

#define send_set(h, o, first, n, ...) write_set((h), (RowSet){.op = (o), .n_rows = (n)}, (first), ROW(__VA_ARGS__))
#define apply_set(h, ...) flushed((h), send_set((h), __VA_ARGS__))

static void set_options(Harness *h, const char *name, const char *value) {
        const char *url = getenv(URL_VARIABLE);

        close_sink(h);
        string_replace(&h->destination.endpoint.url,
                       xasprintf("%s%coptions=-c%s%%3D%s", url, strchr(url, '?') ? '&' : '?', name, value));
}

static void become_ordinary_user(Harness *h) {
        sql(h, "GRANT USAGE ON SCHEMA public TO %s; CREATE SCHEMA hde AUTHORIZATION %s", h->role, h->role);
        set_options(h, "role", h->role);
}

static void test_sets_of_every_size_arrive(void **state) {
        static const char awkward[] = "plain at first, then\ta\\N \"{b}\",\r\n\\.\n鉛筆";
        Harness *h = *state;

        define(h, "item", ID, TEXT("note"), TEXT("body"), TEXT("empty"));
        FOREACH_ARRAY(n, set_sizes, ELEMENTSOF(set_sizes)) {
                _cleanup_free_ char *expected = xasprintf("NULL|%s||%zu;new|%s|NULL|%zu", awkward, *n, awkward, *n);

                assert_ok(h, write_only(h, OP_TRUNCATE, NULL, NULL));
                for (size_t i = 0; i < 3; i++)
                        assert_ok(h, send_set(h, OP_INSERT, i * *n, *n, "", NULL, awkward, ""));
                assert_ok(h, send_set(h, OP_UPDATE, *n, *n, "", "new", ABSENT, NULL));
                assert_ok(h, send_set(h, OP_UPDATE, 0, *n, "", ABSENT, ABSENT, ABSENT));
                assert_ok(h, send_set(h, OP_DELETE, 2 * *n, *n, "", ABSENT, ABSENT, ABSENT));
                assert_ok(h, write_set(h, (RowSet){.op = OP_DELETE, .n_rows = *n, .none_expected = true}, 2 * *n,
                                       ROW("", ABSENT, ABSENT, ABSENT)));
                commit(h);
                assert_rows(h, "SELECT note, body, empty, count(*) FROM item GROUP BY 1, 2, 3 ORDER BY 1 DESC",
                            expected);
        }
}

static void check_sets_fail_on_conflicts(Harness *h) {
        define(h, "item", ID, TEXT("note"));
        FOREACH_ARRAY(n, set_sizes, ELEMENTSOF(set_sizes)) {
                const RowSet sets[] = {{.op = OP_INSERT, .n_rows = *n},
                                       {.op = OP_UPDATE, .n_rows = *n},
                                       {.op = OP_DELETE, .n_rows = *n},
                                       {.op = OP_DELETE, .n_rows = *n, .none_expected = true}};

                FOREACH_ARRAY(set, sets, ELEMENTSOF(sets)) {
                        int r = write_set(h, *set, 0, ROW("", "new"));

                        assert_true(r < 0 || try_commit(h) < 0);
                        rollback(h);
                }
        }
        assert_rows(h, "SELECT DISTINCT * FROM item", "1|old");
}

static void test_sets_fail_on_conflicts(void **state) {
        sql(*state, "CREATE TABLE item (id int PRIMARY KEY, note text); INSERT INTO item VALUES (1, 'old')");
        check_sets_fail_on_conflicts(*state);
}

static void test_twins_do_not_make_up_for_missing_rows_in_a_set(void **state) {
        sql(*state, "CREATE TABLE item AS SELECT 1 AS id, 'old' AS note FROM generate_series(1, 50)");
        check_sets_fail_on_conflicts(*state);
}

static void test_large_values_arrive_by_copy(void **state) {
        _cleanup_free_ char *large = memset(xnew0(char, 300001), '\\', 300000);
        Harness *h = *state;

        define(h, "item", ID, TEXT("body"));
        assert_ok(h, send_set(h, OP_INSERT, 0, 3000, "", NULL));
        assert_ok(h, send_set(h, OP_INSERT, 3000, 10, "", large));
        commit(h);
        assert_rows(h, "SELECT count(*) FROM item WHERE body = repeat('\\', 300000)", "10");

        assert_ok(h, send_set(h, OP_INSERT, 4000, 3000, "", NULL));
        rollback(h);
        commit(h);
        assert_rows(h, "SELECT count(*) FROM item", "3010");
}

static void test_widest_table_takes_sets(void **state) {
        const char *row[WIDEST];
        Harness *h = *state;

        define_widest(h, true, row);
        row[0] = "";
        assert_ok(h, write_set(h, (RowSet){.op = OP_INSERT, .n_rows = 10}, 0, row));
        row[WIDEST - 1] = "z";
        assert_ok(h, write_set(h, (RowSet){.op = OP_UPDATE, .n_rows = 10}, 0, row));
        commit(h);
        assert_rows(h, "SELECT c1, c1599, count(*) FROM wide GROUP BY 1, 2", "a|z|10");
}

static void test_narrower_types_never_round_or_cut(void **state) {
        static const struct {
                char *from, *to;
                ValueKind kind;
                const char *kept, *refused;
        } cases[] = {
                {"numeric", "numeric(10,2)", KIND_DECIMAL, "1.5", "1.505"},
                {"numeric[]", "numeric(10,2)[]", KIND_OTHER, "{1.50}", "{1.505}"},
                {"double precision", "real", KIND_FLOAT, "NaN", "0.30000000000000004"},
                {"bigint", "double precision", KIND_INTEGER, "12", "9007199254740993"},
                {"bigint", "integer", KIND_INTEGER, "12", "9007199254740993"},
                {"timestamp", "timestamp(0)", KIND_TIMESTAMP, "2026-02-03 04:05:06", "2026-02-03 04:05:06.5"},
                {"timestamp", "date", KIND_TIMESTAMP, NULL, "2026-02-03 04:05:06"},
                {"text", "varchar(3)", KIND_TEXT, "abc", "abc  "},
                {"text", "varchar(3)", KIND_TEXT, "", "abcde"},
                {"text", "char(4)", KIND_TEXT, "abcd", "abc"},
                {"character(5)", "char(3)", KIND_PADDED_TEXT, "abc  ", "abcd "},
                {"bit varying", "bit(3)", KIND_OTHER, "101", "1011"},
                {"json", "jsonb", KIND_OTHER, "{\"a\": 1}", "{\"a\": 1, \"a\": 2}"},
                {"public.price", "price", KIND_DECIMAL, "1.50", "1.505"},
                {"public.pair", "pair", KIND_OTHER, "(1.50,)", "(1.505,)"},
                {"public.mood", "mood", KIND_TEXT, "glad", "cross"},
        };
        Harness *h = *state;

        sql(h, "CREATE DOMAIN price AS numeric(10,2); CREATE TYPE pair AS (a price, b int);"
               "CREATE TYPE mood AS ENUM ('glad')");
        FOREACH_ARRAY(c, cases, ELEMENTSOF(cases)) {
                sql(h, "DROP TABLE IF EXISTS item; CREATE TABLE item (id int PRIMARY KEY, v %s)", c->to);
                define(h, "item", ID, COLUMN("v", c->from, c->kind));
                assert_ok(h, insert(h, "-1", c->kept));
                assert_refused(h, update(h, "-1", c->refused), MSG_DESTINATION_REJECTED, "column v", "column");
                assert_contains(h->error.message, "public.item");
                assert_null(strstr(h->error.message, c->refused));
                assert_non_null(h->error.detail);
                rollback(h);

                FOREACH_ARRAY(n, set_sizes, ELEMENTSOF(set_sizes)) {
                        assert_true(apply_set(h, OP_INSERT, 0, *n, "", c->refused) < 0);
                        rollback(h);
                        assert_ok(h, apply_set(h, OP_INSERT, 0, *n, "", c->kept));
                        assert_true(apply_set(h, OP_UPDATE, 0, *n, "", c->refused) < 0);
                        rollback(h);
                }
        }
}

static void test_narrowed_column_is_noticed_even_if_the_table_is_freed_before_the_commit(void **state) {
        Harness *h = *state;

        sql(h, "CREATE TABLE item (id int PRIMARY KEY, price numeric)");
        define(h, "item", ID, COLUMN("price", "numeric", KIND_DECIMAL));
        assert_ok(h, prepare(h, false));
        sql(h, "ALTER TABLE item ALTER price TYPE numeric(10,2)");

        assert_ok(h, write_only(h, OP_INSERT, NULL, ROW("1", "1.505")));
        release_table(h);
        assert_refused(h, try_commit(h), MSG_DESTINATION_UNREACHABLE, "was altered", "connects again");
        assert_rows(h, "SELECT * FROM item", "");
}

static void test_key_that_a_narrower_type_would_alter_finds_no_other_row(void **state) {
        static const struct {
                char *from, *to;
                ValueKind kind;
                const char *kept, *other;
        } cases[] = {
                {"text", "integer", KIND_TEXT, "1", "01"},
                {"text", "citext", KIND_TEXT, "a", "A"},
                {"bigint", "double precision", KIND_INTEGER, "9007199254740992", "9007199254740993"},
                {"double precision", "real", KIND_FLOAT, "0.3", "0.30000000000000004"},
        };
        Harness *h = *state;

        sql(h, "CREATE EXTENSION citext");
        FOREACH_ARRAY(c, cases, ELEMENTSOF(cases)) {
                sql(h, "DROP TABLE IF EXISTS item; CREATE TABLE item (k %s PRIMARY KEY, note text)", c->to);
                define(h, "item", KEY("k", c->from, c->kind), TEXT("note"));
                assert_ok(h, insert(h, c->kept, "a"));
                assert_int_equal(update(h, c->other, "b"), -ENOENT);
                assert_int_equal(erase(h, c->other, ABSENT), -ENOENT);
                assert_ok(h, erase(h, c->kept, ABSENT));
                rollback(h);
        }

        sql(h, "DROP TABLE item; CREATE TABLE item (k int PRIMARY KEY, note text)");
        define(h, "item", KEY("k", "text", KIND_TEXT), TEXT("note"));
        assert_ok(h, apply_set(h, OP_INSERT, 0, 50, "", "a"));
        assert_ok(h, apply_set(h, OP_UPDATE, 0, 50, "", "b"));
        assert_true(apply_set(h, OP_DELETE, 0, 50, "0", ABSENT) < 0);
}

static void test_keys_of_any_type_use_their_own_equality(void **state) {
        static const struct {
                char *type;
                const char *stored, *sought;
        } cases[] = {
                {"public.citext", "Ab", "aB"},     {"public.name_of", "Ab", "aB"}, {"public.feeling", "glad", "glad"},
                {"public.pair", "(1.0,)", "(1,)"}, {"numeric[]", "{1.0}", "{1}"},  {"character varying(5)", "a", "a"},
                {"character(3)", "ab ", "ab"},     {"bit(3)", "101", "101"},       {"cidr", "10.0.0.0/8", "10/8"},
                {"int4range", "[1,3)", "[1,2]"},
        };
        Harness *h = *state;

        sql(h, "CREATE EXTENSION citext; CREATE DOMAIN name_of AS citext; CREATE TYPE mood AS ENUM ('glad');"
               "CREATE DOMAIN feeling AS mood; CREATE TYPE pair AS (a numeric, b int)");
        FOREACH_ARRAY(c, cases, ELEMENTSOF(cases)) {
                define(h, "item", KEY("k", c->type, KIND_OTHER), TEXT("note"));
                assert_ok(h, insert(h, c->stored, "a"));
                assert_ok(h, update(h, c->sought, "b"));
                assert_ok(h, erase(h, c->sought, ABSENT));
                rollback(h);
        }

        define(h, "item", KEY("k", "public.name_of", KIND_OTHER), TEXT("note"));
        assert_ok(h, apply_set(h, OP_INSERT, 0, 50, "Key", "a"));
        assert_ok(h, apply_set(h, OP_UPDATE, 0, 50, "KEY", "b"));
        assert_ok(h, apply_set(h, OP_DELETE, 0, 50, "key", ABSENT));
}

static void test_composite_of_nulls_is_not_null(void **state) {
        Harness *h = *state;

        sql(h, "CREATE TYPE pair AS (a json, b int)");
        define(h, "item", COLUMN("p", "public.pair", KIND_OTHER));
        assert_ok(h, insert(h, "(,)"));
        assert_int_equal(erase(h, NULL), -ENOENT);
        assert_ok(h, erase(h, "(,)"));
}

static void test_missing_table_is_created_like_the_sources(void **state) {
        Harness *h = *state;

        define(h, "item", {.name = "m", .type = "other.mood", .not_null = true, .key = 2}, ID);
        table_rename(h->table, "other", "item");
        table_add_column(h->table, &(Column) TEXT("shard"));
        table_add_column(h->table, &(Column){.name = "price", .type = "numeric(10,2)", .id = 9});
        add_derived(h, "doubled", "(id * 2)", 3);
        *ARRAY_ADD(h->table->types, h->table->n_types) =
                (UserType){1, TYPE_OPAQUE, xstrdup("other"), xstrdup("other.mood")};
        assert_refused(h, inspect(h), MSG_DESTINATION_TABLE, "other.mood", "extension");

        h->table->types[0].kind = TYPE_ENUM;
        user_type_add_part(&h->table->types[0], &(TypePart){.name = "glad"});
        assert_int_equal(inspect(h), 0);
        start(h);
        assert_ok(h, insert(h, "glad", "4", "x", "1.50"));
        assert_true(h->prepared->exact);
        commit(h);
        assert_rows(h, "SELECT * FROM other.item", "glad|4|8|1.50|x");
        assert_rows(h, "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conname = 'item_pkey'",
                    "PRIMARY KEY (id, m)");

        define(h, "a_name_of_more_than_sixty_three_bytes_which_postgresql_would_cut_short", ID);
        assert_refused(h, inspect(h), MSG_DESTINATION_TABLE, "63 bytes", "shorter");
}

/* Another process runs the statements, and commits once the sink waits for it. */
static pid_t commit_when_awaited(Harness *h, const char *statements) {
        pid_t pid;

        sql(h, "BEGIN; %s", statements);
        pid = fork();
        assert_true(pid >= 0);
        if (pid > 0)
                return pid;

        for (int i = 0; i < 1000; i++, wait_until(now_usec() + 10 * USEC_PER_MSEC))
                if (streq(sql(h, "SELECT count(*) FROM pg_locks"
                                 " WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))"),
                          "1")) {
                        sql(h, "COMMIT");
                        _exit(EXIT_SUCCESS);
                }
        _exit(EXIT_FAILURE);
}

static void assert_was_awaited(pid_t pid) {
        int status;

        assert_int_equal(waitpid(pid, &status, 0), pid);
        assert_int_equal(status, 0);
}

static void test_what_another_creates_meanwhile_is_used(void **state) {
        Harness *h = *state;
        pid_t pid;

        pid = commit_when_awaited(h, "CREATE SCHEMA hde");
        start(h);
        assert_was_awaited(pid);

        define(h, "item", ID);
        pid = commit_when_awaited(h, "CREATE TABLE item (id int PRIMARY KEY, theirs int DEFAULT 7)");
        assert_ok(h, insert(h, "1"));
        assert_was_awaited(pid);
        commit(h);
        assert_rows(h, "SELECT * FROM item", "1|7");
}

static void test_claim_waits_for_a_commit_in_flight(void **state) {
        Harness *h = *state;
        pid_t pid;

        start(h);
        commit(h);
        pid = commit_when_awaited(h, "UPDATE hde.position SET position = 42");
        assert_int_equal(start(h), 42);
        assert_was_awaited(pid);
}

typedef struct BackgroundCall {
        Sink *sink;
        Progress progress;
        int result;
        pthread_t thread;
} BackgroundCall;

static void *commit_in_background(void *userdata) {
        BackgroundCall *call = userdata;

        call->result = sink_commit_and_wait(call->sink, &call->progress, NULL);
        return NULL;
}

static void *claim_in_background(void *userdata) {
        BackgroundCall *call = userdata;

        call->result = call->sink->ops->progress(call->sink, PROGRESS_CLAIM, &call->progress, NULL);
        return NULL;
}

/* Waits until N other connections to the test's database are waiting for a lock. */
static void await_blocked(Harness *h, const char *n) {
        for (int i = 0; !streq(sql(h, "SELECT pg_stat_clear_snapshot(); SELECT count(*) FROM pg_stat_activity"
                                      " WHERE datname = current_database() AND wait_event_type = 'Lock'"),
                               n);
             i++) {
                assert_in_range(i, 0, 1000);
                (void) wait_until(now_usec() + 10 * USEC_PER_MSEC);
        }
}

static void test_joined_commit_in_flight_holds_up_a_claim_but_no_other_commit(void **state) {
        BackgroundCall held = {.progress.tables = CHECKPOINTS({7, 0, "in flight"})}, claim = {};
        Harness *h = *state;

        start(h);
        assert_ok(h, commit_checkpoints(h, h->sink, 1, CHECKPOINTS({7, 0, "first"})));
        _cleanup_(sink_freep) Sink *other = join_claim(h);
        held.sink = join_claim(h);
        assert_ok(h, open_sink(h, false, &claim.sink));

        /* This stops the commit after it has checked the fence. */
        sql(h, "BEGIN; SELECT FROM hde.position WHERE destination = 'edge/7' FOR UPDATE");
        assert_int_equal(pthread_create(&held.thread, NULL, commit_in_background, &held), 0);
        await_blocked(h, "1");
        assert_ok(h, commit_checkpoints(h, h->sink, 2, CHECKPOINTS({8, 0, "main"})));
        assert_ok(h, commit_checkpoints(h, other, 0, CHECKPOINTS({9, 0, "other"})));

        assert_int_equal(pthread_create(&claim.thread, NULL, claim_in_background, &claim), 0);
        await_blocked(h, "2");
        sql(h, "COMMIT");
        assert_int_equal(pthread_join(held.thread, NULL) + pthread_join(claim.thread, NULL), 0);
        assert_true(held.result >= 0 && claim.result >= 0);
        assert_string_equal(describe_progress(h, &claim.progress), "2 7=in flight 8=main 9=other");

        progress_done(&claim.progress);
        sink_free(claim.sink);
        sink_free(held.sink);
}

static void test_joined_commit_that_meets_a_claim_in_flight_is_fenced(void **state) {
        Harness *h = *state;
        pid_t pid;

        start(h);
        commit(h);
        _cleanup_(sink_freep) Sink *joined = join_claim(h);
        pid = commit_when_awaited(h, "SELECT FROM hde.position FOR UPDATE; UPDATE hde.position SET fence = 'new'");
        assert_refused(h, commit_checkpoints(h, joined, 0, CHECKPOINTS({7, 0, "late"})), MSG_DESTINATION_FENCED, "shop",
                       "hdeid");
        assert_was_awaited(pid);
        assert_string_equal(stored_progress(h), "1");
}

static void test_identity_columns_take_the_sources_values(void **state) {
        Harness *h = *state;

        sql(h, "CREATE TABLE item (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, note text, extra int DEFAULT 0,"
               " serial int GENERATED ALWAYS AS IDENTITY, doubled int GENERATED ALWAYS AS (id * 2) STORED)");
        define(h, "item", ID, TEXT("note"), COLUMN("serial", "integer", KIND_INTEGER));
        assert_ok(h, insert(h, "5", "a", "50"));
        commit(h);
        sql(h, "UPDATE item SET extra = 1");
        assert_ok(h, update(h, "5", "b", "50"));
        assert_ok(h, update(h, "5", ABSENT, "51"));
        assert_ok(h, apply(h, OP_UPDATE, ROW("5", ABSENT, ABSENT), ROW("6", ABSENT, "51")));
        assert_int_equal(update(h, "5", "c", "51"), -ENOENT);
        commit(h);
        assert_rows(h, "SELECT * FROM item", "6|b|1|51|12");

        assert_ok(h, apply_set(h, OP_INSERT, 10, 50, "", "a", "7"));
        assert_ok(h, apply_set(h, OP_UPDATE, 10, 50, "", "b", "7"));
        assert_true(apply_set(h, OP_UPDATE, 10, 50, "", "b", "8") < 0);
}

static void test_partitions_belong_to_a_table_but_heirs_do_not(void **state) {
        Harness *h = *state;

        sql(h, "CREATE TABLE split (id int, note text) PARTITION BY RANGE (id);"
               "CREATE TABLE low PARTITION OF split FOR VALUES FROM (0) TO (10);"
               "CREATE TABLE high PARTITION OF split DEFAULT;"
               "CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE heir () INHERITS (parent);"
               "INSERT INTO heir VALUES (1)");

        define(h, "split", COLUMN("id", "integer", KIND_INTEGER), TEXT("note"));
        assert_ok(h, insert(h, "1", "a"));
        assert_ok(h, insert(h, "11", "a"));
        assert_ok(h, apply(h, OP_UPDATE, ROW("1", "a"), ROW("12", "moved")));
        commit(h);
        assert_rows(h, "SELECT * FROM high ORDER BY id", "11|a;12|moved");
        assert_ok(h, apply(h, OP_TRUNCATE, NULL, NULL));

        define(h, "parent", ID);
        assert_int_equal(inspect(h), 0);
        assert_int_equal(erase(h, "1"), -ENOENT);
        assert_ok(h, apply(h, OP_TRUNCATE, NULL, NULL));
        commit(h);
        assert_rows(h, "SELECT (SELECT count(*) FROM split), (SELECT count(*) FROM heir)", "0|1");
}

static void test_only_replica_triggers_fire_and_commits_are_durable(void **state) {
        Harness *h = *state;

        sql(h, "CREATE TABLE item (id int PRIMARY KEY, note text);"
               "CREATE FUNCTION mark() RETURNS trigger LANGUAGE plpgsql AS"
               " $$BEGIN NEW.note = current_setting('synchronous_commit'); RETURN NEW; END$$;"
               "CREATE TRIGGER mark BEFORE INSERT ON item FOR EACH ROW EXECUTE FUNCTION mark()");
        define(h, "item", ID, TEXT("note"));
        assert_ok(h, insert(h, "1", "a"));
        assert_false(h->prepared->ordered);
        commit(h);

        sql(h, "ALTER TABLE item ENABLE REPLICA TRIGGER mark");
        set_options(h, "synchronous_commit", "off");
        assert_ok(h, insert(h, "2", "a"));
        assert_true(h->prepared->ordered);
        commit(h);
        set_options(h, "synchronous_commit", "remote_apply");
        assert_ok(h, insert(h, "3", "a"));
        commit(h);
        assert_rows(h, "SELECT note FROM item ORDER BY id", "a;local;remote_apply");
}

static void test_position_table_needs_no_create_once_it_exists(void **state) {
        Harness *h = *state;

        set_options(h, "role", h->role);
        look(h);
        assert_refused(h, h->sink->ops->check(h->sink, &h->error), MSG_DESTINATION_PRIVILEGE, "position table",
                       "GRANT CREATE ON DATABASE");

        set_options(h, "role", "none");
        start(h);
        set_options(h, "role", h->role);
        look(h);
        assert_refused(h, h->sink->ops->check(h->sink, &h->error), MSG_DESTINATION_PRIVILEGE, "hde.position", "GRANT");

        sql(h, "%s", strstr(h->error.hint, "GRANT"));
        start(h);
        assert_ok(h, commit_checkpoints(h, h->sink, 1, CHECKPOINTS({7, 0, "a"}, {8, 0, "b"})));

        /* Nor does it need DELETE. */
        _cleanup_(sink_freep) Sink *joined = join_claim(h);
        assert_ok(h, commit_checkpoints(h, joined, 0, CHECKPOINTS({7, 0, NULL})));
        assert_string_equal(stored_progress(h), "1 8=b");
}

static void test_each_missing_grant_is_named_and_suffices(void **state) {
        Harness *h = *state;

        sql(h, "CREATE SCHEMA other; CREATE TABLE other.item (id int PRIMARY KEY); INSERT INTO other.item VALUES (1)");
        become_ordinary_user(h);
        start(h);

        define(h, "item", ID);
        assert_refused(h, inspect(h), MSG_DESTINATION_PRIVILEGE, "public.item", "CREATE ON SCHEMA public");
        sql(h, "%s", strstr(h->error.hint, "GRANT"));
        assert_ok(h, insert(h, "1"));
        commit(h);

        define(h, "item", ID);
        table_rename(h->table, "other", "item");
        assert_refused(h, inspect(h), MSG_DESTINATION_PRIVILEGE, "other.item", "SELECT, INSERT, UPDATE, DELETE");
        sql(h, "%s", strstr(h->error.hint, "GRANT"));
        assert_ok(h, apply(h, OP_TRUNCATE, NULL, NULL));
        commit(h);
        assert_rows(h, "SELECT count(*) FROM other.item", "0");

        sql(h, "ALTER TABLE other.item ENABLE ROW LEVEL SECURITY");
        assert_refused(h, inspect(h), MSG_DESTINATION_PRIVILEGE, "row-level security", "BYPASSRLS");
}

static void test_without_the_replica_role_only_tables_that_need_it_are_refused(void **state) {
        static const char *const refused[] = {"team", "player", "split", "ruled"};
        Harness *h = *state;

        sql(h,
            "CREATE TABLE plain (id int); CREATE TABLE team (id int PRIMARY KEY);"
            "CREATE TABLE player (id int REFERENCES team); CREATE TABLE split (id int) PARTITION BY LIST (id);"
            "CREATE TABLE part PARTITION OF split DEFAULT; CREATE TRIGGER t BEFORE UPDATE ON part FOR EACH ROW"
            " EXECUTE FUNCTION suppress_redundant_updates_trigger();"
            "CREATE TABLE ruled (id int); CREATE RULE r AS ON DELETE TO ruled DO INSTEAD NOTHING;"
            "GRANT ALL ON ALL TABLES IN SCHEMA public TO %s",
            h->role);
        become_ordinary_user(h);

        define(h, "plain", ID);
        assert_int_equal(inspect(h), 0);
        FOREACH_ARRAY(name, refused, ELEMENTSOF(refused)) {
                define(h, *name, ID);
                assert_refused(h, inspect(h), MSG_DESTINATION_PRIVILEGE, "triggers", "session_replication_role");
        }
}

static void test_unlogged_table_is_refused(void **state) {
        Harness *h = *state;

        sql(h, "CREATE UNLOGGED TABLE item (id int)");
        define(h, "item", ID);
        assert_refused(h, inspect(h), MSG_DESTINATION_TABLE, "unlogged", "SET LOGGED");
}

static void test_table_with_the_name_of_a_type_is_refused(void **state) {
        Harness *h = *state;

        sql(h, "CREATE TYPE item AS ENUM ('a')");
        define(h, "item", ID);
        assert_refused(h, prepare(h, true), MSG_DESTINATION_TABLE, "a type", "\"as\"");
}

static void test_table_of_another_dialect_is_used_but_not_created(void **state) {
        Harness *h = *state;

        define(h, "item", ID);
        string_replace(&h->table->dialect, xstrdup("other"));
        assert_refused(h, prepare(h, true), MSG_DESTINATION_TABLE, "other's types", "Create it there");
        rollback(h);
        sql(h, "CREATE TABLE item (id int PRIMARY KEY)");
        assert_ok(h, insert(h, "1"));
}

static void test_row_that_a_trigger_swallows_is_not_taken_for_written(void **state) {
        Harness *h = *state;

        sql(h, "CREATE TABLE item (id int);"
               "CREATE FUNCTION swallow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';"
               "CREATE TRIGGER t BEFORE INSERT ON item FOR EACH ROW EXECUTE FUNCTION swallow();"
               "ALTER TABLE item ENABLE ALWAYS TRIGGER t");
        define(h, "item", COLUMN("id", "integer", KIND_INTEGER));
        assert_refused(h, insert(h, "1"), MSG_DESTINATION_REJECTED, "item", "sender again");
        assert_contains(h->error.detail, "A trigger or rule");
}

static void test_table_that_is_dropped_while_in_use_is_missing(void **state) {
        Harness *h = *state;

        define(h, "item", ID);
        assert_ok(h, insert(h, "1"));
        commit(h);
        sql(h, "DROP TABLE item");
        assert_refused(h, erase(h, "1"), MSG_DESTINATION_TABLE, "does not exist", "resync");
}

static void test_read_only_or_lost_server_means_waiting(void **state) {
        Harness *h = *state;

        define(h, "item", ID);
        FOREACH_ARRAY(n, set_sizes, ELEMENTSOF(set_sizes)) {
                assert_int_equal(start(h), 0);
                assert_ok(h, send_set(h, OP_INSERT, 0, *n, ""));
                sql(h, "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity"
                       " WHERE application_name = 'hde' AND datname = current_database()");
                assert_int_equal(try_commit(h), -ENOTCONN);
                assert_int_equal(h->error.code, MSG_DESTINATION_UNREACHABLE);
                rollback(h);
        }

        set_options(h, "default_transaction_read_only", "on");
        assert_int_equal(open_sink(h, false, &h->sink), -ENOTCONN);
        assert_contains(h->error.message, "read-only");
}

#define POSTGRESQL_TESTS(test)                                                                                     \
        test(test_sets_of_every_size_arrive), test(test_sets_fail_on_conflicts),                                   \
                test(test_twins_do_not_make_up_for_missing_rows_in_a_set), test(test_large_values_arrive_by_copy), \
                test(test_widest_table_takes_sets), test(test_narrower_types_never_round_or_cut),                  \
                test(test_narrowed_column_is_noticed_even_if_the_table_is_freed_before_the_commit),                \
                test(test_key_that_a_narrower_type_would_alter_finds_no_other_row),                                \
                test(test_keys_of_any_type_use_their_own_equality), test(test_composite_of_nulls_is_not_null),     \
                test(test_missing_table_is_created_like_the_sources),                                              \
                test(test_what_another_creates_meanwhile_is_used), test(test_claim_waits_for_a_commit_in_flight),  \
                test(test_joined_commit_in_flight_holds_up_a_claim_but_no_other_commit),                           \
                test(test_joined_commit_that_meets_a_claim_in_flight_is_fenced),                                   \
                test(test_identity_columns_take_the_sources_values),                                               \
                test(test_partitions_belong_to_a_table_but_heirs_do_not),                                          \
                test(test_only_replica_triggers_fire_and_commits_are_durable),                                     \
                test(test_position_table_needs_no_create_once_it_exists),                                          \
                test(test_each_missing_grant_is_named_and_suffices),                                               \
                test(test_without_the_replica_role_only_tables_that_need_it_are_refused),                          \
                test(test_unlogged_table_is_refused), test(test_table_with_the_name_of_a_type_is_refused),         \
                test(test_table_of_another_dialect_is_used_but_not_created),                                       \
                test(test_row_that_a_trigger_swallows_is_not_taken_for_written),                                   \
                test(test_table_that_is_dropped_while_in_use_is_missing),                                          \
                test(test_read_only_or_lost_server_means_waiting)
