/* The suite of all sinks through a receiver, to SQLite and to PostgreSQL. integration/receive/test_receiver.py runs it,
 * with:
 *
 *   HDE_TEST_RECEIVER         HOST:PORT of one that has the destinations sqlite, postgresql and jsonl
 *   HDE_TEST_RECEIVER_FOLDER  where edge.db and audit.jsonl are, beside ca.crt, head-office.crt and head-office.key */

#include <signal.h>

#include "alter.h"
#include "base/file.h"
#include "contract.h"
#include "ranges.h"

static void lead_through_receiver(Harness *h) {
        const char *folder = getenv("HDE_TEST_RECEIVER_FOLDER");
        Endpoint *endpoint = &h->destination.endpoint;

        string_replace(&endpoint->url, xasprintf("hde://%s/%s", getenv("HDE_TEST_RECEIVER"), endpoint->scheme));
        endpoint->scheme = "hde";
        h->server.endpoint.scheme = "postgresql";
        h->destination.tls = (TlsConfig){xasprintf("%s/ca.crt", folder), xasprintf("%s/head-office.crt", folder),
                                         xasprintf("%s/head-office.key", folder)};
        string_replace(&h->path, xasprintf("%s/edge.db", folder));
}

static int far_sqlite_setup(void **state) {
        sqlite_setup(state);
        lead_through_receiver(*state);
        return 0;
}

static int far_postgresql_setup(void **state) {
        postgresql_setup(state);
        lead_through_receiver(*state);
        return 0;
}

static int far_jsonl_setup(void **state) {
        *state = harness_new("jsonl", "");
        lead_through_receiver(*state);
        return 0;
}

static int far_teardown(void **state) {
        Harness *h = *state;
        _cleanup_free_ char *path = xstrdup(h->path);

        free(h->destination.tls.ca);
        free(h->destination.tls.cert);
        free(h->destination.tls.key);
        int r = harness_teardown(state);
        (void) unlink(path);
        return r;
}

static int commit_ahead(Harness *h) {
        return h->sink->ops->commit(h->sink, &(Progress){init_id, ++h->position}, &h->error);
}

static int collect(Harness *h) {
        return h->sink->ops->durable(h->sink, -1, USEC_INFINITY, &h->error);
}

static void test_nothing_behind_a_failed_commit_takes_effect(void **state) {
        static const char *const keys[] = {"1", "2", "2", "3"};
        Harness *h = *state;

        define(h, "item", ID);
        FOREACH_ARRAY(key, keys, ELEMENTSOF(keys)) {
                (void) write_only(h, OP_INSERT, NULL, ROW(*key));
                (void) commit_ahead(h);
        }
        /* That this tells of it first does not spare durable(), for which a sender would wait for ever. */
        assert_int_equal(h->sink->ops->flush(h->sink, &h->error), -EEXIST);
        assert_int_equal(collect(h), 1);
        assert_int_equal(collect(h), 1);
        assert_int_equal(collect(h), -EEXIST);
        assert_true(try_commit(h) < 0);

        rollback(h);
        assert_ok(h, insert(h, "4"));
        assert_rows(h, "SELECT id FROM item ORDER BY id", "1;2");
        assert_int_equal(start(h), 2);
}

static void test_flush_does_not_hide_a_write_that_was_dropped(void **state) {
        Harness *h = *state;

        define(h, "item", ID, TEXT("note"));
        assert_ok(h, write_only(h, OP_INSERT, NULL, ROW("1", ABSENT)));
        assert_true(insert(h, "2", "b") < 0);
        assert_true(h->sink->ops->flush(h->sink, &h->error) < 0);
        assert_true(try_commit(h) < 0);
}

/* Returns the outcome of the whole transaction. */
static int insert_ahead(Harness *h, const char *key) {
        int r;

        rollback(h);
        assert_ok(h,
                  h->sink->ops->open_table(h->sink, &(SinkTableSpec){h->table}, OPEN_AHEAD, &h->prepared, &h->error));
        r = insert(h, key);
        assert_int_equal(try_commit(h) < 0, r < 0);
        return r;
}

static void test_nothing_is_written_to_a_table_that_is_not_as_it_was_taken_to_be(void **state) {
        Harness *h = *state;

        define(h, "item", ID);
        start(h);
        assert_refused(h, insert_ahead(h, "1"), MSG_DESTINATION_TABLE, "does not exist", "resync");
        rollback(h);
        sql(h, "CREATE TABLE item (id integer PRIMARY KEY)");
        assert_ok(h, insert_ahead(h, "2"));

        /* Only sets could lose such a column's values. */
        sql(h, "ALTER TABLE item ADD own int");
        assert_int_equal(insert_ahead(h, "3") < 0, sink_has(h->sink, SINK_SETS));
        rollback(h);
        assert_rows(h, "SELECT id FROM item ORDER BY id", sink_has(h->sink, SINK_SETS) ? "2" : "2;3");
}

static void test_an_old_side_file_is_refused_if_the_ring_has_gone_on(void **state) {
        _cleanup_free_ char *lines = xasprintf("%s/audit.jsonl", getenv("HDE_TEST_RECEIVER_FOLDER"));
        _cleanup_free_ char *side = xasprintf("%s.position", lines);
        _cleanup_(buffer_done) Buffer old = {}, before = {}, after = {};
        _cleanup_(progress_done) Progress progress = {};
        Harness *h = *state;

        define(h, "item", ID);
        assert_ok(h, insert(h, "1"));
        commit(h);
        assert_ok(h, file_read_all(side, MIB, &old));
        assert_ok(h, insert(h, "2"));
        commit(h);
        close_sink(h);
        assert_ok(h, file_replace(side, old.data, old.size, 0640, NULL));
        assert_ok(h, file_read_all(lines, MIB, &before));

        SinkSpec spec = {&h->config, &h->server, &h->destination, "shop", .floor = 2};
        assert_ok(h, sink_find(&h->destination.endpoint, NULL)->open(&spec, &h->sink, &h->error));
        assert_refused(h, h->sink->ops->progress(h->sink, PROGRESS_CLAIM, &progress, &h->error), MSG_NEEDS_RESYNC,
                       ".position file does not record", "hdectl resync shop:edge");
        assert_ok(h, file_read_all(lines, MIB, &after));
        assert_string_equal(buffer_string(&after), buffer_string(&before));

        /* While the ring has the second line's change, that line is cut off, to be sent again. */
        assert_int_equal(start(h), 1);
        buffer_reset(&after);
        assert_ok(h, file_read_all(lines, MIB, &after));
        assert_int_equal(after.size, strcspn(before.data, "\n") + 1);
}

/* The old connection may be dead without the receiver knowing, and its transaction would keep its locks. */
static void test_new_claim_ends_the_open_transaction_of_a_joined_connection(void **state) {
        Harness *h = *state;

        define(h, "item", ID);
        assert_ok(h, insert(h, "1"));
        commit(h);
        _cleanup_(sink_freep) Sink *joined = join_claim(h);
        assert_ok(h, insert_through(h, joined, "2"));

        assert_int_equal(start(h), 1);
        assert_ok(h, insert(h, "2"));
        commit(h);
}

static void test_types_and_expressions_cannot_carry_statements(void **state) {
        static char *const types[] = {
                "int); CREATE TABLE public.proof (a int",
                "text DEFAULT pg_read_file('x')",
                "int REFERENCES other",
                "numeric(1--)",
                "\"int",
                "int, more int",
                "",
        };
        static const char *const expressions[] = {
                "1) STORED); CREATE TABLE public.proof (a int GENERATED ALWAYS AS (1",
                "1) STORED, b text DEFAULT (version()",
                "length(E'\\'') + length(')')",
                "length(E'a'\n'\\'') + length(')')",
                "length($$($$)) + (1",
                "1 /* ( */ ) + (1 /* ) */",
                "1 -- (\n) + (1",
        };
        Harness *h = *state;

        FOREACH_ARRAY(type, types, ELEMENTSOF(types)) {
                Column column = COLUMN("v", *type, KIND_OTHER);

                define(h, "item", ID, column);
                assert_refused(h, prepare(h, true), MSG_DESTINATION_TABLE, "type of column v", "columns");
                define(h, "item", ID);
                Alteration add = {ALTER_ADD_COLUMN, &(SinkTableSpec){h->table}, .column = &column};
                assert_refused(h, h->sink->ops->ddl->alter(h->sink, &add, &h->error), MSG_DESTINATION_TABLE,
                               "type of column v", "columns");
        }
        FOREACH_ARRAY(expression, expressions, ELEMENTSOF(expressions)) {
                define(h, "item", ID);
                add_derived(h, "g", *expression, 2);
                assert_refused(h, prepare(h, true), MSG_DESTINATION_TABLE, "definition of column g", "columns");
        }
}

static void test_a_type_brings_no_other_statement_and_the_catalogue_is_closed(void **state) {
        const UserType malformed[] = {
                {1, TYPE_ENUM, "public", "public.t AS ENUM (); CREATE TABLE public.proof (a int); --"},
                {1, TYPE_DOMAIN, "public", "public.t", NULL, &(TypePart){.type = "text DEFAULT version()"}, 1},
                {1, TYPE_DOMAIN, "public", "public.t", NULL, &(TypePart){.type = "text", .collation = "a CHECK (true)"},
                 1},
                {1, TYPE_RANGE, "public", "public.t", NULL, &(TypePart){.type = "text"}, 1, "canonical = public.f"},
                {1, TYPE_COLLATION, "public", "public.t",
                 .definition = "locale = 'C'); CREATE TABLE public.proof (a int"},
        };
        const UserType code[] = {
                {1, TYPE_OPAQUE, "public", "public.citext", "citext"},
                {1, TYPE_ENUM, "public", "pg_catalog.t"},
                {1, TYPE_FUNCTION, "public", "public.f", .definition = "SELECT 1",
                 .head = "() RETURNS int LANGUAGE sql AS"},
        };
        Harness *h = *state;

        FOREACH_ARRAY(type, malformed, ELEMENTSOF(malformed)) {
                define(h, "item", ID);
                *ARRAY_ADD(h->table->types, h->table->n_types) = user_type_copy(type);
                assert_refused(h, prepare(h, true), MSG_DESTINATION_TABLE, "definition of type public.t", "columns");
        }
        FOREACH_ARRAY(type, code, ELEMENTSOF(code)) {
                define(h, "item", ID);
                *ARRAY_ADD(h->table->types, h->table->n_types) = user_type_copy(type);
                assert_refused(h, prepare(h, true), MSG_DESTINATION_TABLE, type->name, "extension");
        }
        define(h, "item", ID, {.name = "v", .type = "text", .collation = "\"C\" DEFAULT version()"});
        assert_refused(h, prepare(h, true), MSG_DESTINATION_TABLE, "type of column v", "columns");

        define(h, "item", TEXT("rolname"));
        table_rename(h->table, "pg_catalog", "pg_authid");
        assert_refused(h, prepare(h, false), MSG_DESTINATION_TABLE, "closed to other machines", "exclude");
        define(h, "item", ID);
        Alteration rename = {ALTER_RENAME_TABLE, &(SinkTableSpec){h->table}, "hde", "position"};
        assert_refused(h, h->sink->ops->ddl->alter(h->sink, &rename, &h->error), MSG_DESTINATION_TABLE,
                       "closed to other machines", "exclude");
}

#define REMOTE_TESTS(test)                                                             \
        test(test_nothing_behind_a_failed_commit_takes_effect),                        \
                test(test_flush_does_not_hide_a_write_that_was_dropped),               \
                test(test_new_claim_ends_the_open_transaction_of_a_joined_connection), \
                test(test_nothing_is_written_to_a_table_that_is_not_as_it_was_taken_to_be)
#define on_sqlite(f) cmocka_unit_test_setup_teardown(f, far_sqlite_setup, far_teardown)
#define on_postgresql(f) cmocka_unit_test_setup_teardown(f, far_postgresql_setup, far_teardown)

int main(void) {
        const struct CMUnitTest files[] = {
                CONTRACT_TESTS(on_sqlite),
                ALTER_TESTS(on_sqlite),
                RANGE_TESTS(on_sqlite),
                REMOTE_TESTS(on_sqlite),
                cmocka_unit_test_setup_teardown(test_an_old_side_file_is_refused_if_the_ring_has_gone_on,
                                                far_jsonl_setup, far_teardown),
        };
        const struct CMUnitTest postgresql[] = {
                CONTRACT_TESTS(on_postgresql),
                ALTER_TESTS(on_postgresql),
                RANGE_TESTS(on_postgresql),
                POSTGRESQL_RANGE_TESTS(on_postgresql),
                REMOTE_TESTS(on_postgresql),
                on_postgresql(test_types_and_expressions_cannot_carry_statements),
                on_postgresql(test_a_type_brings_no_other_statement_and_the_catalogue_is_closed),
        };

        if (isempty(getenv("HDE_TEST_RECEIVER")))
                return EXIT_USAGE;
        (void) signal(SIGPIPE, SIG_IGN);
        return cmocka_run_group_tests(files, NULL, NULL) + cmocka_run_group_tests(postgresql, NULL, NULL) > 0;
}
