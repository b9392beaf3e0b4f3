#pragma once

/* What sink/sink.h promises of alter() and clear(), and then what is peculiar to each database. */

#include "postgresql.h"

static int try_alter(Harness *h, Alteration a) {
        a.spec = &(SinkTableSpec){h->table, h->origin};
        if (!h->sink)
                start(h);
        release_table(h);
        return h->sink->ops->ddl->alter(h->sink, &a, &h->error);
}
#define ALTERATION(...) ((Alteration){__VA_ARGS__})

/* Takes the step twice, as someone may have taken it already. */
static void alter(Harness *h, Alteration a) {
        for (int i = 0; i < 2; i++) {
                assert_ok(h, try_alter(h, a));
                commit(h);
        }
}

static Alteration adding(Harness *h, Column column) {
        add_column(h, column);
        return ALTERATION(ALTER_ADD_COLUMN, .column = &h->table->columns[h->table->n_columns - 1]);
}

static Alteration retyping(Harness *h, size_t i, const char *type, ValueKind kind) {
        string_replace(&h->table->columns[i].type, xstrdup(type));
        h->table->columns[i].kind = kind;
        h->table->columns[i].details = sql_type_details(type);
        return ALTERATION(ALTER_RETYPE_COLUMN, .column = &h->table->columns[i], .old_type = "");
}

static void clear(Harness *h) {
        if (!h->sink)
                start(h);
        release_table(h);
        assert_ok(h, h->sink->ops->ddl->clear(h->sink, &(SinkTableSpec){h->table, h->origin}, false, &h->error));
}

static void test_added_column_gives_old_rows_its_fill_and_later_rows_no_default(void **state) {
        Harness *h = *state;

        define(h, "item", ID);
        assert_ok(h, insert(h, "1"));
        alter(h, adding(h, (Column){.name = "it's", .type = "text", .kind = KIND_TEXT, .fill = "a'\\b"}));
        alter(h,
              adding(h, (Column){.name = "n", .type = "bigint", .kind = KIND_INTEGER, .not_null = true, .fill = "7"}));
        alter(h, adding(h, (Column){.name = "late", .type = "text", .kind = KIND_TEXT, .not_null = true}));
        assert_ok(h, insert(h, "2", NULL, "8", "x"));
        commit(h);
        sql(h, "INSERT INTO item (id, n) VALUES (3, 9)");
        assert_rows(h, "SELECT * FROM item ORDER BY id", "1|a'\\b|7|NULL;2|NULL|8|x;3|NULL|9|NULL");
        assert_refused(h, insert(h, "4", NULL, NULL, "x"), MSG_DESTINATION_REJECTED, "item", "sender again");
}

static void test_alterations_are_rolled_back(void **state) {
        Harness *h = *state;

        define(h, "item", ID);
        assert_ok(h, insert(h, "1"));
        commit(h);
        assert_ok(h, try_alter(h, adding(h, (Column){.name = "n", .type = "text", .not_null = true, .fill = "7"})));
        clear(h);
        rollback(h);
        assert_rows(h, "SELECT * FROM item", "1");
}

static void test_shared_table_is_altered_and_cleared_for_this_server_alone(void **state) {
        Harness *h = *state;
        Alteration add;

        sql(h, "CREATE TABLE item (id integer, shard text, PRIMARY KEY (id, shard));"
               "INSERT INTO item VALUES (1, 'shop'), (1, 'depot')");
        define(h, "item", ID, TEXT("shard"));
        h->origin = "shard";
        add = adding(h, (Column){.name = "n", .type = "integer", .kind = KIND_INTEGER, .not_null = true, .fill = "7"});
        alter(h, add);
        sql(h, "INSERT INTO item (id, shard) VALUES (2, 'depot')");
        assert_rows(h, "SELECT * FROM item ORDER BY shard, id", "1|depot|NULL;2|depot|NULL;1|shop|7");

        h->server.name = "depot";
        start(h);
        h->table->columns[2].fill[0] = '8';
        alter(h, add);
        assert_rows(h, "SELECT * FROM item ORDER BY shard, id", "1|depot|8;2|depot|8;1|shop|7");

        add_column(h, (Column) TEXT("not_there_yet"));
        clear(h);
        alter(h, retyping(h, 2, "numeric", KIND_DECIMAL));
        assert_rows(h, "SELECT * FROM item", "1|shop|7");
}

static void test_existing_column_that_would_alter_the_fill_is_refused(void **state) {
        Harness *h = *state;

        sql(h, "CREATE TABLE item (id integer PRIMARY KEY, price numeric(5,1)); INSERT INTO item VALUES (1, NULL)");
        define(h, "item", ID);
        Alteration add = adding(
                h, (Column){.name = "price", .type = "numeric", .kind = KIND_DECIMAL, .fill = "1.2500000000000000001"});
        assert_refused(h, try_alter(h, add), MSG_DESTINATION_REJECTED, "column price", "Change that column");
}

static void test_existing_column_keeps_its_values(void **state) {
        Harness *h = *state;

        sql(h, "CREATE TABLE item (id integer PRIMARY KEY, note text); INSERT INTO item VALUES (1, 'kept'), (2, NULL)");
        define(h, "item", ID);
        Alteration add = adding(h, (Column) TEXT("note"));
        assert_refused(h, try_alter(h, add), MSG_DESTINATION_TABLE, "other values", "Rename or drop");
        rollback(h);

        /* They may be those of another server, which got the column first. */
        h->config.n_servers = 2;
        alter(h, add);
        assert_rows(h, "SELECT * FROM item ORDER BY id", "1|kept;2|NULL");
}

static void test_renames_keep_rows_and_never_overwrite(void **state) {
        Harness *h = *state;

        define(h, "item", ID, TEXT("note"));
        assert_ok(h, insert(h, "1", "a"));
        define(h, "Item", ID, TEXT("Note"));
        alter(h, ALTERATION(ALTER_RENAME_TABLE, .old_schema = "public", .old_name = "item"));
        alter(h, ALTERATION(ALTER_RENAME_COLUMN, .old_name = "note", .name = "Note"));
        assert_ok(h, insert(h, "2", "b"));

        define(h, "thing", ID, TEXT("remark"));
        table_rename(h->table, "other", "thing");
        alter(h, ALTERATION(ALTER_RENAME_TABLE, .old_schema = "public", .old_name = "Item"));
        alter(h, ALTERATION(ALTER_RENAME_COLUMN, .old_name = "Note", .name = "remark"));
        assert_rows(h, h->postgresql ? "SELECT remark FROM other.thing" : "SELECT remark FROM \"other.thing\"", "a;b");

        assert_refused(h, try_alter(h, ALTERATION(ALTER_RENAME_COLUMN, .old_name = "id", .name = "remark")),
                       MSG_DESTINATION_TABLE, "both are there", "column remark");
        rollback(h);
        sql(h, "CREATE TABLE item (id integer)");
        assert_refused(h, try_alter(h, ALTERATION(ALTER_RENAME_TABLE, .old_schema = "public", .old_name = "item")),
                       MSG_DESTINATION_TABLE, "both are there", "other.thing");
}

static void test_retyped_column_takes_the_new_values(void **state) {
        Harness *h = *state;

        define(h, "item", ID, COLUMN("code", "character varying(2)", KIND_TEXT), COLUMN("n", "integer", KIND_INTEGER));
        assert_ok(h, insert(h, "1", "ab", "5"));
        alter(h, retyping(h, 1, "character varying(9)", KIND_TEXT));
        assert_ok(h, update(h, "1", "abcdef", "5"));
        commit(h);
        assert_rows(h, "SELECT * FROM item", "1|abcdef|5");

        clear(h);
        alter(h, retyping(h, 0, "text", KIND_TEXT));
        alter(h, retyping(h, 2, "numeric(9,2)", KIND_DECIMAL));
        assert_ok(h, insert(h, "007", "x", "1.25"));
        assert_int_equal(insert(h, "007", "x", "1.25"), -EEXIST);
        commit(h);
        assert_rows(h, "SELECT * FROM item", "007|x|1.25");
}

static void test_relaxed_column_keeps_its_values_and_takes_null(void **state) {
        Harness *h = *state;

        sql(h, "CREATE TABLE item (id integer PRIMARY KEY, a integer NOT NULL, b integer GENERATED ALWAYS AS (a * 2)"
               " STORED NOT NULL); INSERT INTO item (id, a) VALUES (1, 4)");
        define(h, "item", ID);
        alter(h, ALTERATION(ALTER_RELAX_COLUMN, .name = "b"));
        alter(h, ALTERATION(ALTER_RELAX_COLUMN, .name = "a"));
        alter(h, ALTERATION(ALTER_RELAX_COLUMN, .name = "never_there"));
        assert_ok(h, insert(h, "2"));
        commit(h);
        assert_rows(h, "SELECT * FROM item ORDER BY id", "1|4|8;2|NULL|NULL");
}

static void test_key_is_replaced_dropped_and_added(void **state) {
        const Column id = COLUMN("id", "integer", KIND_INTEGER), code = KEY("code", "text", KIND_TEXT);
        Harness *h = *state;

        define(h, "item", ID, TEXT("code"));
        assert_ok(h, insert(h, "1", "a"));
        define(h, "item", id, code);
        alter(h, ALTERATION(ALTER_KEY, .old_key = (char *[]){"id", NULL}));
        assert_ok(h, insert(h, "1", "b"));
        assert_true(is_far(h) || ((SqlTable *) h->prepared)->unique);

        define(h, "item", id, TEXT("code"));
        alter(h, ALTERATION(ALTER_KEY, .old_key = (char *[]){"code", NULL}));
        assert_ok(h, insert(h, "2", "b"));
        assert_ok(h, erase(h, "1", "b"));

        define(h, "item", ID, TEXT("code"));
        alter(h, ALTERATION(ALTER_KEY));
        assert_ok(h, prepare(h, false));
        assert_true(is_far(h) || ((SqlTable *) h->prepared)->unique);
        assert_rows(h, "SELECT * FROM item ORDER BY id", "1|a;2|b");
}

static void test_missing_table_is_left_to_prepare(void **state) {
        Harness *h = *state;

        define(h, "item", ID);
        clear(h);
        alter(h, adding(h, (Column) TEXT("note")));
        assert_refused(h, prepare(h, false), MSG_DESTINATION_TABLE, "does not exist", "resync");
}

static void test_column_narrowed_behind_the_sinks_back_alters_no_value(void **state) {
        Harness *h = *state;

        define(h, "item", ID, COLUMN("price", "numeric", KIND_DECIMAL));
        for (int written_before = 0; written_before < 2; written_before++) {
                sql(h, "DROP TABLE IF EXISTS item");
                start(h);
                assert_ok(h, written_before ? insert(h, "1", "1.5") : prepare(h, true));
                commit(h);

                if (h->postgresql) {
                        sql(h, "ALTER TABLE item ALTER price TYPE numeric(5,1)");
                        assert_int_equal(written_before ? insert(h, "2", "1.250")
                                                        : apply_set(h, OP_INSERT, 2, 3000, "", "1.250"),
                                         -ENOTCONN);
                        assert_contains(h->error.message, "was altered");
                        start(h);
                } else
                        sql(h, "DROP TABLE item; CREATE TABLE item (id integer PRIMARY KEY, price numeric)");
                assert_refused(h, insert(h, "2", "1.2500000000000000001"), MSG_DESTINATION_REJECTED, "column price",
                               "Change that column");
                rollback(h);
        }
}

#define ALTER_TESTS(test)                                                                                      \
        test(test_column_narrowed_behind_the_sinks_back_alters_no_value),                                      \
                test(test_added_column_gives_old_rows_its_fill_and_later_rows_no_default),                     \
                test(test_alterations_are_rolled_back),                                                        \
                test(test_shared_table_is_altered_and_cleared_for_this_server_alone),                          \
                test(test_existing_column_that_would_alter_the_fill_is_refused),                               \
                test(test_existing_column_keeps_its_values), test(test_renames_keep_rows_and_never_overwrite), \
                test(test_retyped_column_takes_the_new_values),                                                \
                test(test_relaxed_column_keeps_its_values_and_takes_null),                                     \
                test(test_key_is_replaced_dropped_and_added), test(test_missing_table_is_left_to_prepare)

static void test_adding_and_widening_do_not_rewrite_the_table(void **state) {
        Harness *h = *state;

        define(h, "item", ID, COLUMN("price", "numeric(5,2)", KIND_DECIMAL));
        assert_ok(h, insert(h, "1", "1.50"));
        commit(h);
        _cleanup_free_ char *before = xstrdup(sql(h, "SELECT pg_relation_filenode('item'), xmin FROM item"));

        alter(h, adding(h, (Column){.name = "doc", .type = "json", .fill = "{\"a\":1}"}));
        alter(h, retyping(h, 1, "numeric(9,2)", KIND_DECIMAL));
        alter(h, retyping(h, 0, "smallint", KIND_INTEGER));
        assert_rows(h, "SELECT pg_relation_filenode('item'), xmin FROM item", before);
}

static void test_types_and_labels_are_added_in_their_places(void **state) {
        char *labels[] = {"", "a'", "b", "c", "d", "e", NULL};
        Harness *h = *state;
        UserType *type;

        sql(h, "CREATE TABLE item (id integer PRIMARY KEY)");
        define(h, "item", ID);
        type = ARRAY_ADD(h->table->types, h->table->n_types);
        *type = (UserType){1, TYPE_ENUM, xstrdup("other"), xstrdup("other.mood")};
        user_type_add_part(type, &(TypePart){.name = "b"});
        user_type_add_part(type, &(TypePart){.name = "d"});
        alter(h, adding(h, (Column) COLUMN("mood", "other.mood", KIND_OTHER)));

        user_type_clear_parts(type);
        STRV_FOREACH(label, labels)
                user_type_add_part(type, &(TypePart){.name = *label});
        assert_int_equal(try_alter(h, ALTERATION(ALTER_TYPE, .type = type)), 1);
        commit(h);
        assert_int_equal(try_alter(h, ALTERATION(ALTER_TYPE, .type = type)), 0);
        assert_rows(h, "SELECT enum_range(NULL::other.mood)", "{\"\",a',b,c,d,e}");
}

static void test_column_of_another_dialect_is_not_added(void **state) {
        Harness *h = *state;

        define(h, "item", ID);
        assert_ok(h, insert(h, "1"));
        commit(h);
        string_replace(&h->table->dialect, xstrdup("other"));
        assert_refused(h, try_alter(h, adding(h, (Column) TEXT("note"))), MSG_DESTINATION_TABLE, "other's type text",
                       "Alter the table there");
}

static void test_generated_columns_are_added_and_made_plain(void **state) {
        Harness *h = *state;

        define(h, "item", ID);
        assert_ok(h, insert(h, "4"));
        add_derived(h, "twice", "id * 2", 2);
        alter(h, ALTERATION(ALTER_ADD_COLUMN, .derived = h->table->derived));

        define(h, "item", ID);
        assert_ok(h, try_alter(h, adding(h, (Column) COLUMN("twice", "integer", KIND_INTEGER))));
        assert_ok(h, insert(h, "5", "0"));
        commit(h);
        assert_rows(h, "SELECT * FROM item ORDER BY id", "4|8;5|0");
}

static void test_retyping_drops_a_default_in_its_way_but_alters_no_value(void **state) {
        Harness *h = *state;

        sql(h, "CREATE TABLE item (id integer PRIMARY KEY, flag integer DEFAULT 0, price numeric);"
               "INSERT INTO item VALUES (1, NULL, 1.25)");
        define(h, "item", ID, TEXT("flag"), TEXT("price"));
        alter(h, retyping(h, 1, "boolean", KIND_BOOLEAN));
        assert_rows(h, "SELECT pg_typeof(flag) FROM item", "boolean");
        assert_refused(h, try_alter(h, retyping(h, 2, "character varying(3)", KIND_TEXT)), MSG_DESTINATION_TABLE,
                       "column price", "such as text");
        rollback(h);
        assert_refused(h, try_alter(h, retyping(h, 2, "date", KIND_DATE)), MSG_DESTINATION_TABLE, "column price",
                       "such as text");
}

static void test_retyping_makes_all_that_is_in_its_way_again(void **state) {
        static const char properties[] =
                "SELECT relname, relowner::regrole, relacl, reloptions, relispopulated, obj_description(c.oid),"
                " ARRAY (SELECT concat(attacl, col_description(attrelid, attnum), atthasdef) FROM pg_attribute"
                "  WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),"
                " ARRAY (SELECT concat(pg_get_triggerdef(oid), tgenabled, obj_description(oid)) FROM pg_trigger"
                "  WHERE tgrelid = c.oid ORDER BY 1),"
                " ARRAY (SELECT concat(polname, polpermissive, polcmd, polroles) FROM pg_policy WHERE polrelid = c.oid),"
                " ARRAY (SELECT rulename FROM pg_rewrite WHERE ev_class = c.oid ORDER BY 1),"
                " ARRAY (SELECT concat(proowner, proacl) FROM pg_proc WHERE proname = 'total')"
                " FROM pg_class c WHERE relnamespace = 'public'::regnamespace ORDER BY 1";
        Harness *h = *state;

        sql(h,
            "CREATE TABLE item (id integer PRIMARY KEY, n integer); INSERT INTO item VALUES (1, 5);"
            "CREATE VIEW \"Low\" WITH (security_barrier) AS SELECT * FROM item WHERE n > 0 WITH CHECK OPTION;"
            "CREATE MATERIALIZED VIEW kept AS SELECT n FROM \"Low\"; CREATE UNIQUE INDEX ON kept (n);"
            "CREATE MATERIALIZED VIEW empty AS SELECT n FROM item WITH NO DATA;"
            "CREATE VIEW top AS SELECT kept.n, id FROM kept, item; ALTER VIEW top ALTER id SET DEFAULT 7;"
            "CREATE FUNCTION total() RETURNS numeric RETURN (SELECT sum(n) FROM top);"
            "CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';"
            "CREATE TRIGGER watch AFTER UPDATE OF n ON item FOR EACH ROW EXECUTE FUNCTION nothing();"
            "CREATE TRIGGER divert INSTEAD OF INSERT ON top FOR EACH ROW EXECUTE FUNCTION nothing();"
            "CREATE RULE never AS ON DELETE TO top DO INSTEAD NOTHING; ALTER TABLE item ENABLE ALWAYS TRIGGER watch;"
            "COMMENT ON TRIGGER watch ON item IS 'it''s'; COMMENT ON VIEW top IS 'a'; COMMENT ON COLUMN kept.n IS 'b';"
            "CREATE POLICY few ON item AS RESTRICTIVE FOR SELECT TO %1$s USING (n < 9);"
            "GRANT SELECT (n) ON top TO %1$s WITH GRANT OPTION; GRANT SELECT ON \"Low\" TO PUBLIC;"
            "REVOKE ALL ON FUNCTION total FROM PUBLIC; GRANT SELECT ON top, kept, empty TO PUBLIC;"
            "ALTER TABLE kept OWNER TO %1$s; ALTER DEFAULT PRIVILEGES GRANT UPDATE ON TABLES TO %1$s",
            h->role);
        define(h, "item", ID, COLUMN("n", "integer", KIND_INTEGER));
        _cleanup_free_ char *before = xstrdup(sql(h, "%s", properties));

        assert_ok(h, try_alter(h, retyping(h, 1, "bigint", KIND_INTEGER)));
        alter(h, retyping(h, 1, "numeric", KIND_DECIMAL));
        assert_rows(h, properties, before);
        assert_rows(h, "SELECT pg_typeof(n), total() FROM top", "numeric|5");

        sql(h, "CREATE VIEW doubled AS SELECT n * 2 FROM item; UPDATE item SET n = NULL");
        assert_refused(h, try_alter(h, retyping(h, 1, "date", KIND_DATE)), MSG_DESTINATION_TABLE, "make ",
                       "make it anew");
        rollback(h);
        assert_rows(h, "SELECT count(*) FROM doubled", "1");
}

static void test_key_of_an_emptied_table_is_widened_under_a_foreign_key(void **state) {
        Harness *h = *state;

        sql(h, "CREATE TABLE item (id integer PRIMARY KEY); CREATE TABLE part (item integer REFERENCES item);"
               "INSERT INTO item VALUES (1); INSERT INTO part VALUES (1)");
        define(h, "item", ID);
        clear(h);
        assert_ok(h, try_alter(h, retyping(h, 0, "bigint", KIND_INTEGER)));
        assert_contains(h->sink->warnings[0], "VALIDATE CONSTRAINT part_item_fkey");
        assert_ok(h, insert(h, "1"));
        commit(h);
        assert_rows(h, "SELECT convalidated FROM pg_constraint WHERE conname = 'part_item_fkey'", "t");
}

static void test_what_only_an_owner_may_do_is_spelled_out_and_then_passes(void **state) {
        Harness *h = *state;

        sql(h,
            "CREATE TABLE old (id integer PRIMARY KEY, a integer NOT NULL, b text NOT NULL);"
            "INSERT INTO old VALUES (1, 2, 'x'); GRANT ALL ON old TO %s",
            h->role);
        become_ordinary_user(h);
        define(h, "item", COLUMN("id", "integer", KIND_INTEGER), KEY("n", "bigint", KIND_INTEGER),
               {.name = "c", .type = "text", .fill = "y"});

        const Alteration steps[] = {
                {ALTER_RENAME_TABLE, .old_schema = "public", .old_name = "old"},
                {ALTER_RENAME_COLUMN, .old_name = "a", .name = "n"},
                {ALTER_RETYPE_COLUMN, .column = &h->table->columns[1], .old_type = "integer"},
                {ALTER_ADD_COLUMN, .column = &h->table->columns[2]},
                {ALTER_KEY, .old_key = (char *[]){"id", NULL}},
                {ALTER_RELAX_COLUMN, .name = "b"},
        };
        FOREACH_ARRAY(step, steps, ELEMENTSOF(steps)) {
                assert_refused(h, try_alter(h, *step), MSG_DESTINATION_PRIVILEGE, "public.item", "ALTER TABLE");
                rollback(h);
                sql(h, "%s", strstr(h->error.hint, "ALTER TABLE"));
                alter(h, *step);
        }
        assert_ok(h, insert(h, "1", "5000000000", NULL));
        commit(h);
        assert_rows(h, "SELECT * FROM item ORDER BY n", "1|2|x|y;1|5000000000|NULL|NULL");
}

#define POSTGRESQL_ALTER_TESTS(test)                                                \
        test(test_adding_and_widening_do_not_rewrite_the_table),                    \
                test(test_types_and_labels_are_added_in_their_places),              \
                test(test_generated_columns_are_added_and_made_plain),              \
                test(test_column_of_another_dialect_is_not_added),                  \
                test(test_retyping_drops_a_default_in_its_way_but_alters_no_value), \
                test(test_retyping_makes_all_that_is_in_its_way_again),             \
                test(test_key_of_an_emptied_table_is_widened_under_a_foreign_key),  \
                test(test_what_only_an_owner_may_do_is_spelled_out_and_then_passes)

static void test_rebuilding_keeps_what_the_operator_made(void **state) {
        Harness *h = *state;

        sql(h, "CREATE TABLE item ( -- the (items, all\n [id] INTEGER CONSTRAINT pk PRIMARY KEY ASC ON CONFLICT FAIL,"
               " `code` TEXT /* NOT NULL */ CHECK (code IS NOT NULL OR id > 0) NOT NULL ON CONFLICT IGNORE,"
               " ratio REAL, mine TEXT DEFAULT 'a, (''b' NOT NULL, twice ANY AS (id * 2)) WITHOUT ROWID, STRICT;"
               "CREATE INDEX by_mine ON item (mine); CREATE VIEW seen AS SELECT id, mine, twice FROM item;"
               "CREATE TABLE log (id REFERENCES item ON DELETE CASCADE);"
               "CREATE TRIGGER logging AFTER INSERT ON item BEGIN INSERT INTO log VALUES (new.id); END;"
               "INSERT INTO item (id, code, ratio) VALUES (1, 'x', 0.1 + 0.2)");
        define(h, "item", COLUMN("id", "integer", KIND_INTEGER), TEXT("code"), TEXT("ratio"));
        alter(h, ALTERATION(ALTER_RELAX_COLUMN, .name = "CODE"));
        alter(h, retyping(h, 2, "numeric", KIND_DECIMAL));
        alter(h, ALTERATION(ALTER_KEY, .old_key = (char *[]){"id", NULL}));

        sql(h, "INSERT INTO item (id) VALUES (1)");
        assert_rows(h, "SELECT * FROM seen", "1|a, ('b|2;1|a, ('b|2");
        assert_rows(h, "SELECT typeof(ratio), ratio + 0 = 0.1 + 0.2 FROM item WHERE code = 'x'", "text|1");
        assert_rows(h, "SELECT count(*) FROM log", "2");
        assert_rows(h, "SELECT name FROM pragma_index_list('item')", "by_mine");
        assert_rows(h, "SELECT strict FROM pragma_table_list('item')", "1");
        assert_rows(h, "SELECT \"table\" FROM pragma_foreign_key_list('log')", "item");
        assert_rows(h, "PRAGMA integrity_check", "ok");
}

static void test_rebuilding_gives_out_no_number_again(void **state) {
        Harness *h = *state;

        define(h, "item", ID, TEXT("code"));
        for (int emptied = 0; emptied < 2; emptied++) {
                sql(h,
                    "DROP TABLE IF EXISTS item;"
                    "CREATE TABLE item (id INTEGER PRIMARY KEY AUTOINCREMENT, code TEXT NOT NULL);"
                    "INSERT INTO item VALUES (1, 'a'), (50, 'b'); DELETE FROM item WHERE id = 50 OR %d",
                    emptied);
                alter(h, ALTERATION(ALTER_RELAX_COLUMN, .name = "code"));
                assert_rows(h, "INSERT INTO item (code) VALUES (NULL) RETURNING id", "51");
                assert_rows(h, "SELECT * FROM sqlite_sequence", "item|51");
        }
}

static void test_column_in_another_case_is_not_overwritten(void **state) {
        Harness *h = *state;

        define(h, "item", ID, TEXT("note"));
        assert_ok(h, insert(h, "1", "a"));
        commit(h);
        assert_refused(h, try_alter(h, adding(h, (Column) TEXT("Note"))), MSG_DESTINATION_TABLE, "both columns",
                       "Rename");
        rollback(h);

        define(h, "item", ID);
        assert_refused(h, try_alter(h, adding(h, (Column) TEXT("Note"))), MSG_DESTINATION_TABLE, "other values",
                       "Rename or drop");
}

#define SQLITE_ALTER_TESTS(test)                                                                             \
        test(test_rebuilding_keeps_what_the_operator_made), test(test_rebuilding_gives_out_no_number_again), \
                test(test_column_in_another_case_is_not_overwritten)
