#pragma once

#include "base/file.h"
#include "harness.h"

static void test_values_get_their_storage_classes(void **state) {
        Harness *h = *state;

        define(h, "item", KEY("id", "bigint", KIND_INTEGER), COLUMN("b", "boolean", KIND_BOOLEAN),
               COLUMN("d", "numeric", KIND_DECIMAL), COLUMN("x", "bytea", KIND_BYTES));
        table_rename(h->table, "other", "item");
        add_derived(h, "doubled", "id * 2", 5);
        assert_ok(h, insert(h, "-9223372036854775808", "t", "1.50", "\\x00ff"));
        assert_ok(h, insert(h, "9223372036854775807", "f", "NaN", "\\x"));
        commit(h);
        assert_rows(h, "SELECT id, quote(b), quote(d), quote(x) FROM \"other.item\" ORDER BY id",
                    "-9223372036854775808|1|1.5|X'00FF';9223372036854775807|0|'NaN'|X''");
        assert_rows(h, "SELECT name, type, \"notnull\", pk FROM pragma_table_xinfo('other.item')",
                    "id|INTEGER|1|1;b|INTEGER|0|0;d|DECIMAL_BLOB|0|0;x|BLOB|0|0");
        assert_rows(h, "PRAGMA journal_mode", "wal");
}

static void test_floats_keep_every_bit(void **state) {
        static const char *const floats[] = {"0.30000000000000004", "5e-324", "-Infinity", "NaN", "-0", "0"};
        Harness *h = *state;

        define(h, "item", COLUMN("f", "double precision", KIND_FLOAT));
        FOREACH_ARRAY(f, floats, ELEMENTSOF(floats))
                assert_ok(h, insert(h, *f));
        commit(h);
        assert_rows(h, "SELECT f = 0.1 + 0.2, f > 0 FROM item WHERE rowid <= 2", "1|1;0|1");
        assert_rows(h, "SELECT typeof(f), f FROM item WHERE rowid > 2", "real|-Inf;text|NaN;blob|-0;real|0.0");

        FOREACH_ARRAY(f, floats, ELEMENTSOF(floats)) {
                assert_ok(h, erase(h, *f));
                assert_int_equal(erase(h, *f), -ENOENT);
        }
}

static void test_affinity_may_not_alter_a_value(void **state) {
        static const struct {
                char *declared;
                ValueKind kind;
                const char *kept, *refused;
        } cases[] = {
                {"NUMERIC", KIND_DECIMAL, "12.5", "12.500000000000000001"},
                {"DECIMAL(10,2)", KIND_TEXT, "12", "12.0"},
                {"INT", KIND_TEXT, "7 dwarfs", "007"},
                {"STRING", KIND_TEXT, "e3", "1e3"},
                {"REAL", KIND_DECIMAL, "0.1", "0.1234567890123456789"},
                {"DOUBLE", KIND_INTEGER, NULL, "9007199254740993"},
                {"INTEGER PRIMARY KEY", KIND_INTEGER, "1", NULL},
                {"INTEGER PRIMARY KEY", KIND_TEXT, "1", "one"},
        };
        Harness *h = *state;

        FOREACH_ARRAY(c, cases, ELEMENTSOF(cases)) {
                sql(h, "DROP TABLE IF EXISTS item; CREATE TABLE item (v %s)", c->declared);
                define(h, "item", COLUMN("v", "any", c->kind));
                assert_ok(h, insert(h, c->kept));
                commit(h);
                assert_rows(h, "SELECT v FROM item", c->kept ? c->kept : "NULL");
                assert_refused(h, insert(h, c->refused), MSG_DESTINATION_REJECTED, "column v", "column");
                rollback(h);
        }
}

static void test_collation_does_not_make_two_keys_one(void **state) {
        Harness *h = *state;

        sql(h, "CREATE TABLE item (K text COLLATE NOCASE PRIMARY KEY) WITHOUT ROWID; INSERT INTO item VALUES ('a')");
        define(h, "item", KEY("k", "text", KIND_TEXT));
        assert_int_equal(erase(h, "A"), -ENOENT);
        assert_ok(h, erase(h, "a"));

        define(h, "item", TEXT("k"));
        assert_ok(h, insert(h, "b"));
        assert_ok(h, erase(h, "b"));
}

static void test_column_called_rowid_does_not_confuse_twins(void **state) {
        Harness *h = *state;

        define(h, "item", TEXT("RowID"));
        assert_ok(h, insert(h, "a"));
        assert_ok(h, insert(h, "a"));
        assert_ok(h, erase(h, "a"));
        commit(h);
        assert_rows(h, "SELECT * FROM item", "a");
}

static void test_names_that_would_collide_are_refused(void **state) {
        Harness *h = *state;

        define(h, "item", ID);
        assert_int_equal(inspect(h), 0);
        define(h, "Item", ID);
        assert_refused(h, inspect(h), MSG_DESTINATION_TABLE, "public.item", "\"as\"");

        sql(h, "CREATE TABLE item (id int)");
        start(h);
        assert_refused(h, prepare(h, true), MSG_DESTINATION_TABLE, "table item", "\"as\"");
        define(h, "HDE_position", ID);
        assert_refused(h, prepare(h, true), MSG_DESTINATION_TABLE, "position table", "\"as\"");
        define(h, "SQLite_notes", ID);
        assert_refused(h, prepare(h, true), MSG_DESTINATION_TABLE, "internal table", "\"as\"");
        define(h, "pair", TEXT("a"), TEXT("A"));
        assert_refused(h, prepare(h, true), MSG_DESTINATION_TABLE, "columns a and A", "\"columns\"");
}

static void test_tables_that_sqlite_cannot_hold_are_refused(void **state) {
        Harness *h = *state;

        define_table(h, "bare", &(Column){});
        assert_refused(h, prepare(h, true), MSG_DESTINATION_TABLE, "has no columns", "Exclude");

        define(h, "item", TEXT("rowid"), TEXT("_rowid_"), TEXT("oid"));
        assert_refused(h, prepare(h, true), MSG_DESTINATION_TABLE, "has no key", "a key");
        rollback(h);
        define(h, "item", ID, TEXT("rowid"), TEXT("_rowid_"), TEXT("oid"));
        assert_ok(h, insert(h, "1", "a", "b", "c"));
}

static void test_index_that_needs_the_applications_function_is_named(void **state) {
        Harness *h = *state;

        sql(h, "CREATE TABLE item (id int); CREATE INDEX own ON item (abs(id)); PRAGMA writable_schema = ON;"
               "UPDATE sqlite_schema SET sql = replace(sql, 'abs', 'theirs')");
        define(h, "item", ID);
        assert_refused(h, insert(h, "1"), MSG_DESTINATION_REJECTED, "item", "sender again");
        assert_contains(h->error.detail, "theirs");
}

static void test_triggers_do_not_fire(void **state) {
        Harness *h = *state;

        sql(h, "CREATE TABLE item (id int); CREATE TRIGGER t BEFORE INSERT ON item BEGIN SELECT raise(IGNORE); END");
        define(h, "item", ID);
        assert_ok(h, insert(h, "1"));
        commit(h);
        assert_rows(h, "SELECT * FROM item", "1");
}

static void test_locked_file_means_waiting(void **state) {
        Harness *h = *state;

        start(h);
        sql(h, "BEGIN IMMEDIATE");
        assert_int_equal(try_commit(h), -ENOTCONN);
        assert_int_equal(h->error.code, MSG_DESTINATION_UNREACHABLE);
        sql(h, "ROLLBACK");
        start(h);
        commit(h);
}

static void test_removed_file_is_noticed(void **state) {
        Harness *h = *state;

        start(h);
        commit(h);
        assert_int_equal(unlink(h->path), 0);
        assert_int_equal(try_commit(h), -ENOTCONN);
        assert_int_equal(start(h), 0);
}

static void test_file_replaced_by_a_backup_is_taken_as_it_is(void **state) {
        Harness *h = *state;
        _cleanup_free_ char *backup = xasprintf("%s.backup", h->path);

        define(h, "item", ID);
        assert_ok(h, insert(h, "1"));
        commit(h);
        sql(h, "VACUUM INTO '%s'", backup);
        sqlite3_close(TAKE_PTR(h->sqlite));
        assert_ok(h, insert(h, "2"));
        commit(h);

        assert_ok(h, insert(h, "3"));
        assert_int_equal(rename(backup, h->path), 0);
        assert_int_equal(try_commit(h), -ENOTCONN);
        assert_int_equal(start(h), 1);
        assert_rows(h, "SELECT * FROM item; PRAGMA integrity_check", "1;ok");
}

static void test_folders_are_made_and_other_files_left_alone(void **state) {
        Harness *h = *state;
        _cleanup_free_ char *made = xasprintf("%s/a/b/shop.db", (char *) h->folder);
        Endpoint *endpoint = &h->destination.endpoint;

        assert_ok(h, file_replace(h->path, "These are somebody's notes.", 27, 0600, &h->error));
        assert_refused(h, open_sink(h, false, &h->sink), MSG_DESTINATION_TABLE, "not a database", "url");

        string_replace(&endpoint->url, xstrdup("sqlite:edge.db/below.db"));
        assert_refused(h, open_sink(h, false, &h->sink), MSG_CONFIG, "Not a directory", "url");

        string_replace(&endpoint->url, xstrdup("sqlite:a/b/{server}.db"));
        start(h);
        assert_int_equal(access(made, F_OK), 0);

        string_replace(&endpoint->url, xstrdup("sqlite:"));
        _cleanup_(error_list_done) ErrorList problems = {};
        sqlite_sink.check_config(&h->destination, &problems);
        assert_int_equal(problems.n_errors, 1);
        assert_int_equal(problems.errors->code, MSG_CONFIG);
        assert_contains(problems.errors->message, "hde.conf:1");
        assert_contains(problems.errors->hint, "sqlite:FILE");
}

static void test_missing_file_has_no_sequences(void **state) {
        Harness *h = *state;
        SinkSequence found;

        look(h);
        assert_int_equal(
                h->sink->ops->sequences->find(h->sink, &(SequencePlace){"public", "item", "id"}, &found, &h->error),
                SEQUENCE_MISSING);
}

#define SQLITE_TESTS(test)                                                                                            \
        test(test_values_get_their_storage_classes), test(test_floats_keep_every_bit),                                \
                test(test_affinity_may_not_alter_a_value), test(test_collation_does_not_make_two_keys_one),           \
                test(test_column_called_rowid_does_not_confuse_twins),                                                \
                test(test_names_that_would_collide_are_refused), test(test_triggers_do_not_fire),                     \
                test(test_tables_that_sqlite_cannot_hold_are_refused),                                                \
                test(test_index_that_needs_the_applications_function_is_named), test(test_locked_file_means_waiting), \
                test(test_removed_file_is_noticed), test(test_file_replaced_by_a_backup_is_taken_as_it_is),           \
                test(test_folders_are_made_and_other_files_left_alone), test(test_missing_file_has_no_sequences)
