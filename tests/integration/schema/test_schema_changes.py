"""Changes of columns, keys, types and tables at the source."""

import json

import pytest

from harness import assert_equal
from migrations import PLAIN, ROWS, WAYS, WRITE, Migration, copied_again, migrate
from shop import add_item

KEYLESS = "CREATE TABLE $t (id int, name varchar(20) NOT NULL, qty int); ALTER TABLE $t REPLICA IDENTITY FULL"
ENUM = f"CREATE TYPE $t_e AS ENUM ('a', 'c'); {PLAIN}; ALTER TABLE $t ADD mood $t_e DEFAULT 'a'"
GENERATED = f"{PLAIN}; ALTER TABLE $t ADD twice int GENERATED ALWAYS AS (qty * 2) STORED"
SUCCESSOR = "CREATE TABLE $t_new (id int PRIMARY KEY, name text, note text); INSERT INTO $t_new SELECT id, name FROM $t"


def alter(*actions):
    return ";".join(f"ALTER TABLE $t {action}" for action in actions)


def fill(column, value="id"):
    return f"UPDATE $t SET {column} = {value} WHERE id % 2 = 0"


COLUMNS = [
    Migration("added", [WRITE, alter("ADD note text"), fill("note"), WRITE]),
    Migration("added_and_never_written", [WRITE, alter("ADD level int NOT NULL DEFAULT 7")]),
    Migration(
        "default_dropped",
        [alter("ADD level int NOT NULL DEFAULT 7"), WRITE, alter("ALTER level DROP DEFAULT"), fill("level")],
    ),
    Migration("default_changed", [alter("ADD level int DEFAULT 7"), alter("ALTER level SET DEFAULT 8"), WRITE]),
    Migration(
        "odd_defaults",
        [
            alter(
                r"""ADD a text DEFAULT '', ADD b bool DEFAULT true, ADD c text[] DEFAULT '{x,"y z",NULL}',
                    ADD d timestamptz DEFAULT now(), ADD e bytea DEFAULT '\x00ff', ADD f text DEFAULT 'it''s \ "%s"',
                    ADD g jsonb DEFAULT '{"a": [1]}', ADD h float8 DEFAULT 0.1, ADD i interval DEFAULT '1 day'"""
            ),
            WRITE,
        ],
    ),
    Migration("volatile_default", [WRITE, alter("ADD luck float8 DEFAULT random()"), WRITE], copied=True),
    Migration("serial_added", [alter("ADD number serial")], copied=True),
    Migration("default_vacuumed", [alter("ADD level int DEFAULT 7"), "VACUUM FULL $t", WRITE], copied=True),
    Migration("dropped", [WRITE, alter("DROP name"), "INSERT INTO $t VALUES (0, 0)", fill("qty", "0")]),
    Migration("renamed", [WRITE, alter("RENAME qty TO amount"), fill("amount", "0"), alter("RENAME amount TO n")]),
    Migration("renamed_and_back", [alter("RENAME qty TO amount"), fill("amount", "0"), alter("RENAME amount TO qty")]),
    Migration(
        "names_swapped",
        [alter("ADD price int DEFAULT 5"), WRITE, alter("RENAME qty TO x", "RENAME price TO qty", "RENAME x TO price")]
        + [fill("qty", "-id")],
    ),
    Migration(
        "replaced",
        [alter("ADD qty2 text"), "UPDATE $t SET qty2 = 'q' || qty", alter("DROP qty", "RENAME qty2 TO qty"), WRITE],
        copied=None,
    ),
    Migration("name_used_again", [WRITE, alter("DROP qty", "ADD qty int DEFAULT 1"), WRITE], copied=True),
    Migration(
        "up_down_up",
        [alter("ADD note text"), fill("note"), alter("DROP note"), alter("ADD note text"), WRITE],
        copied=True,
    ),
    Migration("came_and_went", [alter("ADD note text"), fill("note"), alter("DROP note"), WRITE]),
    Migration("widened", [WRITE, alter("ALTER name TYPE varchar(99)"), fill("name", "repeat('x', 99)")]),
    Migration("made_text", [alter("ALTER name TYPE text"), fill("name", "repeat('x', 999)")]),
    Migration("made_bigint", [WRITE, alter("ALTER qty TYPE bigint"), fill("qty", "2 ^ 40"), WRITE], copied=True),
    Migration("key_made_bigint", [alter("ALTER id TYPE bigint"), "UPDATE $t SET id = id + 2 ^ 40"], copied=True),
    Migration("made_boolean", [WRITE, alter("ALTER qty TYPE bool USING qty > 99"), WRITE], copied=True),
    Migration("rewritten_in_place", [WRITE, alter("ALTER qty TYPE int USING -qty")], copied=True),
    Migration(
        "rewritten_and_tightened",
        [alter("ALTER level TYPE int USING level + 1", "ALTER level SET NOT NULL")],
        copied=True,
        table=f"{PLAIN}; {alter('ADD level int DEFAULT 7')}",
    ),
    Migration(
        "printed_otherwise",
        [alter("ALTER net TYPE inet")],
        copied=True,
        table=f"{PLAIN}; ALTER TABLE $t ADD net cidr DEFAULT '10.0.0.1/32'",
    ),
    Migration(
        "retyped_and_dropped",
        [alter("ALTER name TYPE int USING length(name)"), fill("qty", "0"), alter("DROP name")],
        copied=True,
    ),
    Migration("null_allowed", [alter("ALTER name DROP NOT NULL"), fill("name", "NULL")]),
    Migration(
        "null_for_a_while",
        [alter("ALTER name DROP NOT NULL"), fill("name", "NULL"), fill("name"), alter("ALTER name SET NOT NULL")],
    ),
    Migration("null_forbidden", [WRITE, "UPDATE $t SET qty = 1", alter("ALTER qty SET NOT NULL")]),
    Migration("maintained", ["VACUUM FULL $t", WRITE, "CLUSTER $t USING $t_pkey", "TRUNCATE $t", ROWS]),
    Migration("generated_added", [alter("ADD twice int GENERATED ALWAYS AS (qty * 2) STORED"), WRITE], copied=None),
    Migration("generated_dropped", [alter("DROP twice"), WRITE], table=GENERATED),
    Migration("generated_renamed", [alter("RENAME twice TO double", "RENAME qty TO n"), WRITE], table=GENERATED),
    Migration("generated_retyped", [alter("ALTER twice TYPE numeric(9, 2)"), WRITE], copied=None, table=GENERATED),
    Migration("made_plain", [alter("ALTER twice DROP EXPRESSION"), fill("twice")], copied=True, table=GENERATED),
]

TABLES = [
    Migration("label_added", ["ALTER TYPE $t_e ADD VALUE 'b' BEFORE 'c'", fill("mood", "'b'")], table=ENUM),
    Migration("label_as_default", ["ALTER TYPE $t_e ADD VALUE 'b'", alter("ADD next $t_e DEFAULT 'b'")], table=ENUM),
    Migration("label_renamed", ["ALTER TYPE $t_e RENAME VALUE 'a' TO 'z'", WRITE], copied=True, table=ENUM),
    Migration(
        "label_used_again",
        ["ALTER TYPE $t_e RENAME VALUE 'a' TO 'z'; ALTER TYPE $t_e ADD VALUE 'a' BEFORE 'c'"],
        copied=True,
        table=ENUM,
    ),
    Migration(
        "enum_replaced",
        [
            "ALTER TYPE $t_e RENAME TO $t_old; CREATE TYPE $t_e AS ENUM ('a', 'x');"
            + alter("ALTER mood DROP DEFAULT", "ALTER mood TYPE $t_e USING mood::text::$t_e")
            + "; DROP TYPE $t_old",
            fill("mood", "'x'"),
        ],
        copied=True,
        table=ENUM,
    ),
    Migration("enum_added", ["CREATE TYPE $t_e AS ENUM ('a')", alter("ADD mood $t_e DEFAULT 'a'"), WRITE]),
    Migration("enum_dropped", [WRITE, alter("DROP mood") + "; DROP TYPE $t_e", WRITE], table=ENUM),
    Migration(
        "key_widened",
        [WRITE, alter("DROP CONSTRAINT $t_pkey, ADD PRIMARY KEY (id, name)"), "INSERT INTO $t VALUES (99, 'twin')"],
    ),
    Migration(
        "key_replaced",
        [alter("ADD code int"), "UPDATE $t SET code = -id", alter("DROP id, ADD PRIMARY KEY (code)")]
        + ["DELETE FROM $t WHERE code < -200"],
        copied=True,
    ),
    Migration(
        "key_added",
        ["INSERT INTO $t VALUES (1, 'twin')", "DELETE FROM $t WHERE name = 'twin'", alter("ADD PRIMARY KEY (id)")]
        + [WRITE],
        table=KEYLESS,
    ),
    Migration(
        "key_given_up",
        [alter("REPLICA IDENTITY FULL", "DROP CONSTRAINT $t_pkey"), "INSERT INTO $t SELECT * FROM $t", fill("qty")],
    ),
    Migration(
        "keyless_rewritten_and_dropped",
        [alter("ALTER qty TYPE int USING -qty"), WRITE, alter("DROP qty")],
        copied=True,
        table=KEYLESS,
    ),
    Migration("keyless_added", [alter("ADD level int DEFAULT 7"), WRITE], table=KEYLESS),
    Migration("table_renamed", [WRITE, alter("RENAME TO $t_2"), WRITE.replace("$t", "$t_2")]),
    Migration("table_moved", [WRITE, "CREATE SCHEMA $t", alter("SET SCHEMA $t"), WRITE.replace("$t", "$t.$t")], None),
    Migration("table_dropped", [WRITE, "DROP TABLE $t"]),
    Migration("rewritten_and_dropped", [alter("ALTER id TYPE int USING -id"), WRITE, "DROP TABLE $t"], copied=None),
    Migration("made_anew", [WRITE, "DROP TABLE $t; CREATE TABLE $t (id int PRIMARY KEY, name text, qty text)", ROWS]),
    Migration(
        "succeeded", [SUCCESSOR, WRITE, alter("RENAME TO $t_old") + "; ALTER TABLE $t_new RENAME TO $t", WRITE]
    ),
    Migration("superseded", [SUCCESSOR, WRITE, "DROP TABLE $t; ALTER TABLE $t_new RENAME TO $t", WRITE]),
    Migration(
        "tables_swapped",
        [WRITE, alter("RENAME TO $t_x") + "; ALTER TABLE $t_2 RENAME TO $t; ALTER TABLE $t_x RENAME TO $t_2", WRITE],
        table=f"{PLAIN}; CREATE TABLE $t_2 (id int PRIMARY KEY, name text); INSERT INTO $t_2 VALUES (1, 'other')",
    ),
    Migration(
        "republished",
        [
            "ALTER PUBLICATION hde_00_shop DROP TABLE $t;" + WRITE + "; ALTER PUBLICATION hde_00_shop ADD TABLE $t",
            WRITE,
        ],
        copied=True,
    ),
]


def columns(replica, table):
    query = "SELECT attname || CASE WHEN attnotnull THEN '!' ELSE '' END FROM pg_attribute"
    return replica.column(f"{query} WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY attnum", [table])


@pytest.mark.parametrize("way", WAYS)
def test_destinations_follow_changes_of_columns(hde, source, replica, way):
    migrate(hde, source, replica, COLUMNS, way)

    assert columns(replica, "dropped") == ["id!", "name", "qty"]
    assert replica.value("SELECT name FROM dropped WHERE id = 100") == "n100"
    assert columns(replica, "name_used_again") == ["id!", "name!", "qty_hde_1", "qty"]
    assert columns(replica, "null_forbidden") == ["id!", "name!", "qty"]
    assert columns(replica, "renamed_and_back") == ["id!", "name!", "qty"]


@pytest.mark.parametrize("way", WAYS)
def test_destinations_follow_changes_of_types_keys_and_tables(hde, source, replica, way):
    # hdeprep goes by the configuration, which does not name the other schema.
    edge = migrate(hde, source, replica, [m for m in TABLES if (m.name, way) != ("table_moved", "stop")], way)

    assert replica.value("SELECT count(*) FROM table_dropped") == 320
    assert edge.sql("SELECT count(*) FROM table_dropped") == [(320,)]
    aside = [label.partition("_hde_")[0] for label in replica.tables() if "_hde_" in label]
    assert aside == ["public.made_anew", "public.superseded"]
    assert any(process.messages("HDE02020-W") for process in hde.processes)


@pytest.fixture
def following(hde):
    hde.settings["schemachange"] = "follow"
    return hde


def test_stop_delivers_all_before_the_first_change_in_the_new_shape(copied, shop, replica):
    workers = copied.start_all()
    # Once this has arrived, the extractor is past its check at start, which would stop it before it reads anything.
    add_item(shop)
    copied.wait()
    shop.psql("INSERT INTO item (name) VALUES ('before'); ALTER TABLE item ADD note text")
    add_item(shop, "after")
    workers["shop"].wait(78)
    workers["shop"].only_error("KFRB00866-E", "public.item", "column note was added")
    assert "KFRB00866-E" in copied.ctl("wait", expect=78).output
    workers["shop:replica"].stop()
    copied.drain("shop:replica")
    assert replica.column("SELECT name FROM item WHERE name IN ('before', 'after')") == ["before"]

    copied.prep()
    copied.drain_all()
    assert_equal(shop, replica)


def test_stop_shows_a_later_table_as_left_out_and_notices_ddl_with_no_change_after_it(copied, shop, replica):
    extractor = copied.start_all()["shop"]
    shop.sql("CREATE TABLE shelf (id int PRIMARY KEY)")
    copied.wait()
    assert "public.shelf" in json.dumps(copied.status("shop")["left_out"])
    extractor.message("HDE02005-W", "public.shelf", "hdeprep")

    shop.sql("ALTER TABLE item ALTER name TYPE text USING upper(name)")
    copied.ctl("wait", expect=78)
    extractor.only_error("KFRB00866-E", "public.item", "rewritten")


@pytest.mark.parametrize("mode", ["stop", "follow"])
def test_table_that_loses_its_key_is_unpublished_and_copied_again_once_it_has_one(hde, shop, replica, set_up, mode):
    hde.settings["schemachange"] = mode
    set_up()
    workers = hde.start_all()
    hde.wait()
    shop.sql("ALTER TABLE item DROP CONSTRAINT item_pkey")
    assert "public.item" in workers["shop"].wait_for_message("HDE02021-E" if mode == "stop" else "HDE02005-W")
    shop.sql("UPDATE item SET name = upper(name); ALTER TABLE item ADD PRIMARY KEY (id)")

    if mode == "stop":
        workers["shop"].wait(78)
        workers["shop:replica"].stop()
        hde.prep()
        hde.drain_all()
    else:
        hde.wait()
    assert_equal(shop, replica)
    assert hde.status("shop")["left_out"] == []


def test_destination_that_is_behind_gets_a_default_that_the_source_has_forgotten(following, shop, replica, set_up):
    set_up()
    shop.sql("ALTER TABLE item ADD level int DEFAULT 7")
    following.drain("shop")
    shop.sql("VACUUM FULL item")
    following.drain("shop")
    shop.sql("ALTER TABLE item ADD note text")
    following.drain_all()
    assert_equal(shop, replica)
    assert copied_again(following) == set()


def test_column_that_was_not_sent_brings_its_values_when_it_takes_a_name_that_is(following, shop, replica, set_up):
    following.settings["tables"] = [{"name": "public.item", "columns": ["id", "name"]}]
    set_up()
    shop.sql("ALTER TABLE item ADD label text; UPDATE item SET label = upper(name)")
    following.drain_all()
    shop.sql("ALTER TABLE item RENAME name TO old; ALTER TABLE item RENAME label TO name")
    following.drain_all()
    assert replica.column("SELECT name FROM item ORDER BY id") == ["APPLE", "BREAD", "CHEESE", "DATES"]


def test_follow_stops_when_a_column_that_the_configuration_names_is_gone(following, shop, set_up):
    following.settings["tables"] = [{"name": "public.item", "columns": ["id", "name"]}]
    set_up()
    shop.sql("ALTER TABLE item RENAME name TO title")
    following.drain("shop", expect=78).only_error("KFRB00866-E", "no column name", "tables")


def test_new_table_arrives_whole_even_without_a_first_copy(following, shop, replica):
    following.entry("replica")["copy"] = False
    following.ctl("init")
    following.drain_all()
    shop.sql("CREATE TABLE shelf (id int PRIMARY KEY); INSERT INTO shelf VALUES (1)")
    following.drain_all()
    assert_equal(shop, replica, tables=["shelf"])
    assert replica.value("SELECT count(*) FROM item") == 0


def test_first_connection_without_a_copy_takes_a_backlog_of_ddl(following, shop, replica):
    edge, lines = following.add_sqlite("edge", copy=False), following.add_json_lines("lines", copy=False)
    following.entry("replica")["copy"] = False
    following.ctl("init")
    shop.psql(
        """INSERT INTO item (name) VALUES ('dates'); ALTER TABLE item ADD level int DEFAULT 7, ADD note text;
           INSERT INTO item (name) VALUES ('eggs'); UPDATE item SET note = name WHERE id > 3;
           ALTER TABLE item ALTER note SET DEFAULT ''; ALTER TABLE item RENAME name TO title;
           ALTER TABLE item RENAME TO product; INSERT INTO product (title, level) VALUES ('figs', 8);"""
    )
    following.drain_all()

    query = "SELECT id, title, level, note FROM product WHERE id > 3 ORDER BY id"
    assert replica.sql(query) == edge.sql(query) == shop.sql(query)
    assert [event["op"] for event in lines.events()] == ["c", "c", "u", "u", "c"]
    assert not any(process.messages("HDE03019-I") for process in following.processes)


def test_first_connection_without_a_copy_does_not_pass_over_a_rewrite(following, shop):
    following.entry("replica")["copy"] = False
    following.ctl("init")
    shop.psql("INSERT INTO item (name) VALUES ('dates'); ALTER TABLE item ALTER name TYPE text USING upper(name)")
    following.drain("shop")
    following.drain("shop:replica", expect=65).only_error("HDE03010-E", "rewritten")


def test_verify_waits_for_ddl_to_be_followed(following, shop, set_up):
    set_up()
    following.start_all()
    following.wait()
    shop.sql("ALTER TABLE item ADD note text; ALTER TABLE item RENAME TO product")
    assert "1 table equal" in following.ctl("verify").stdout


def test_generated_column_follows_a_new_expression(following, source, replica):
    if source.cluster.version < 17:
        pytest.skip("SET EXPRESSION came with PostgreSQL 17")
    source.sql(f"{GENERATED}; {ROWS}".replace("$t", "stock"))
    following.ctl("init")
    following.drain_all()
    source.sql("ALTER TABLE stock ALTER twice SET EXPRESSION AS (qty * 3)")
    following.drain_all()
    assert_equal(source, replica)


def test_json_lines_get_each_shape_and_a_new_copy_where_the_log_cannot_tell(following, source):
    following.settings["destinations"].clear()
    lines = following.add_json_lines("replica")
    source.sql(";".join(f"{PLAIN}; {ROWS}".replace("$t", name) for name in ("shaped", "rewritten", "succeeded")))
    following.ctl("init")
    following.drain_all()
    n_before = len(lines.events())

    source.psql(
        f"""INSERT INTO shaped VALUES (-1, 'a', 1); ALTER TABLE shaped ADD note text;
            INSERT INTO shaped VALUES (-2, 'b', 2, 'x'); ALTER TABLE rewritten ALTER qty TYPE int USING -qty;
            {SUCCESSOR}; {WRITE}; ALTER TABLE $t RENAME TO $t_old; ALTER TABLE $t_new RENAME TO $t;""".replace(
            "$t", "succeeded"
        )
    )
    following.drain("shop")
    following.drain("shop:replica").message("HDE03018-I", "public.shaped", "column note added")

    def events(table):
        return [event for event in lines.events()[n_before:] if event["source"]["table"] == table]

    assert [" ".join(event["after"]) for event in events("shaped")] == ["id name qty", "id name qty note"]
    assert "".join(event["op"] for event in events("rewritten")) == "t" + "r" * 300
    assert_equal(source, lines, tables=["rewritten", "succeeded", "succeeded_old"])


def test_full_identity_with_a_generated_column_never_breaks_the_updates_of_the_source(following, source, replica):
    source.sql(f"{KEYLESS}; {ROWS}".replace("$t", "stock"))
    following.ctl("init")
    source.sql("ALTER TABLE stock ADD twice int GENERATED ALWAYS AS (qty * 2) STORED")
    following.drain_all()
    source.sql("UPDATE stock SET qty = 0 WHERE id = 1")
    if source.cluster.version >= 18:
        assert "REPLICA IDENTITY DEFAULT" in following.status("shop")["left_out_reasons"]["public.stock"]
    else:
        following.drain_all()
        assert_equal(source, replica)


def test_rows_that_only_the_destination_has_are_not_replaced_unasked(following, source, replica):
    source.sql(
        """CREATE TABLE event (id int) PARTITION BY LIST (id);
           CREATE TABLE event_1 PARTITION OF event FOR VALUES IN (1);
           CREATE TABLE event_2 PARTITION OF event FOR VALUES IN (2, 3); CREATE TABLE visit (id int);
           INSERT INTO event VALUES (1), (2); INSERT INTO visit VALUES (1)"""
    )
    following.settings["tables"] = [{"name": "public.*", "insertonly": True}]
    following.ctl("init")
    following.drain_all()

    source.sql("INSERT INTO event VALUES (1); TRUNCATE event_1; ALTER TABLE event_2 SET UNLOGGED")
    source.sql("INSERT INTO event VALUES (3); ALTER TABLE event_2 SET LOGGED")
    following.drain("shop")
    assert "public.event of shop at replica is not repaired" in following.drain("shop:replica").output
    following.start("shop")
    following.drain("shop:replica")
    assert replica.column("TABLE event ORDER BY 1") == [1, 1, 2, 3]

    source.sql("ALTER TABLE visit ALTER id TYPE int USING -id")
    sender = following.start("shop:replica")
    following.ctl("wait", "shop:replica", expect=None)
    sender.wait(65)
    sender.only_error("HDE03010-E", "resync shop:replica public.visit")
    assert replica.column("TABLE visit") == [1]
    assert following.status("shop:replica")["state"] == "needs-resync"
    following.ctl("resync", "shop:replica", "public.visit")
    following.drain("shop:replica")
    assert replica.column("TABLE visit ORDER BY 1") == [-1, 1]

    following.ctl("resync", "--erase", "--yes", "shop:replica")
    following.drain("shop:replica")
    assert_equal(source, replica)


def test_follow_keeps_up_with_tables_that_come_and_go(following, shop, replica, set_up):
    set_up()
    following.start_all()
    with shop.session() as cursor:
        for number in range(60):
            cursor.execute(f"ALTER TABLE item ADD c{number} int DEFAULT {number}; UPDATE item SET c{number} = id")
            cursor.execute(f"CREATE TYPE e{number} AS ENUM ('a'); CREATE TABLE t{number} (id e{number} PRIMARY KEY)")
            cursor.execute(f"INSERT INTO t{number} VALUES ('a')")
            cursor.execute(f"ALTER TABLE item DROP IF EXISTS c{number - 2 if number > 1 else 99}")
            cursor.execute("DROP TABLE IF EXISTS t{0}; DROP TYPE IF EXISTS e{0}".format((number - 3) % 99))
            cursor.execute("SELECT pg_sleep(0.02)")
    following.wait()
    assert_equal(shop, replica)


def test_follow_leaves_out_visibly_what_it_must_not_take_and_takes_the_rest(following, shop, replica, set_up):
    shop.sql(
        """CREATE TABLE secret (id int PRIMARY KEY); CREATE TABLE part (id int PRIMARY KEY);
           CREATE SCHEMA other; CREATE TABLE other.whole (id int PRIMARY KEY) PARTITION BY LIST (id)"""
    )
    following.settings["tables"] = [{"name": "public.*", "origin": "shard"}, {"name": "public.secret", "exclude": True}]
    set_up()
    shop.sql(
        """ALTER TABLE secret RENAME TO secret_old; ALTER TABLE other.whole ATTACH PARTITION part DEFAULT;
           CREATE TABLE misfit (shard int PRIMARY KEY); CREATE TABLE shelf AS SELECT 1 AS id;
           ALTER TABLE shelf ADD PRIMARY KEY (id)"""
    )
    for change in ("SELECT", "ALTER TABLE item ADD note text"):
        shop.sql(change)
        following.drain_all()
        assert sorted(following.status("shop")["left_out"]) == ["public.misfit", "public.part", "public.secret_old"]
    assert replica.tables() == ["public.item", "public.part", "public.shelf"]


def test_new_table_that_is_locked_holds_up_no_other(following, shop, replica, set_up):
    set_up()
    shop.sql("CREATE TABLE shelf (id int PRIMARY KEY); INSERT INTO shelf VALUES (1)")
    with shop.session() as cursor:
        cursor.execute("BEGIN; LOCK shelf IN SHARE UPDATE EXCLUSIVE MODE")
        extractor = following.start_all()["shop"]
        shop.sql("ALTER TABLE item ADD note text; INSERT INTO item (name) VALUES ('meanwhile')")
        following.wait_for(lambda: "meanwhile" in replica.column("SELECT name FROM item"))
        extractor.message("HDE02005-W", "public.shelf", "lock")
    following.wait()
    assert_equal(shop, replica)
