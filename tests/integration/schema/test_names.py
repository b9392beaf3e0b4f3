"""The destination's own views, indexes and grants stay with a name when another table or column takes it."""

import glob
import re
import sqlite3
from contextlib import closing
from itertools import zip_longest

import pytest

from harness import assert_equal

TABLE = """CREATE TABLE $t (id int PRIMARY KEY, amount int, other int);
           INSERT INTO $t SELECT g, g, 1000 + g FROM generate_series(1, 20) g"""
SHADOW = """CREATE TABLE $t_new (id bigint PRIMARY KEY, amount bigint, other int);
            INSERT INTO $t_new SELECT id, amount * 100, other FROM $t"""
BACKFILL = "ALTER TABLE $t ADD fresh bigint; UPDATE $t SET fresh = amount * 100"
WRITE = "INSERT INTO $t (id, amount, other) VALUES (99, 7, 9999)"


def alter(*actions):
    return [f"ALTER TABLE $t{action}" for action in actions]


def at_once(*steps):
    return [";".join(steps)]


REPLACE_COLUMN = alter(" DROP amount", " RENAME fresh TO amount")
RETIRE_COLUMN = alter(" RENAME amount TO stale", " RENAME fresh TO amount")
REPLACE_TABLE = ["DROP TABLE $t", *alter("_new RENAME TO $t")]
RETIRE_TABLE = alter(" RENAME TO $t_old", "_new RENAME TO $t")
SWAP_TABLES = [*RETIRE_TABLE, *alter("_old RENAME TO $t_new")]

MIGRATIONS = {
    "column_at_once": [BACKFILL, *at_once(*REPLACE_COLUMN)],
    "column_in_steps": [BACKFILL, *REPLACE_COLUMN],
    "column_kept_a_while": [BACKFILL, *at_once(*RETIRE_COLUMN), *alter(" DROP stale")],
    "column_added_again": [*alter(" DROP amount", " ADD amount int"), "UPDATE $t SET amount = id * 2"],
    "column_widened": alter(" ALTER amount TYPE bigint", " ALTER id TYPE bigint"),
    "table_at_once": [SHADOW, *at_once(*REPLACE_TABLE)],
    "table_in_steps": [SHADOW, *REPLACE_TABLE],
    "table_retired": [SHADOW, *at_once(*RETIRE_TABLE)],
    "table_retired_in_steps": [SHADOW, *RETIRE_TABLE, "DROP TABLE $t_old"],
    "table_swapped": [SHADOW, *SWAP_TABLES],
    "table_archived": [SHADOW, *alter(" SET SCHEMA archive", "_new RENAME TO $t")],
    "table_twice": [SHADOW, *at_once(*REPLACE_TABLE), SHADOW, *at_once(*RETIRE_TABLE)],
}
WHILE_RUNNING = {"column_in_steps", "column_kept_a_while", "table_in_steps", "table_swapped", "table_archived"}

COMMON_OBJECTS = """
    CREATE VIEW $t_view AS SELECT id, amount FROM $t;
    CREATE VIEW $t_total AS SELECT sum(v.amount) AS total
        FROM $t_view v JOIN $t t ON (t.id, t.amount) = (v.id, v.amount);
    CREATE INDEX $t_index ON $t (amount) WHERE amount IS NOT NULL;
    CREATE UNIQUE INDEX $t_unique ON $t (amount, other);
    CREATE TABLE $t_note (id int REFERENCES $t (id));"""
POSTGRESQL_OBJECTS = """
    CREATE MATERIALIZED VIEW $t_kept AS SELECT * FROM $t_view; CREATE INDEX $t_kept_index ON $t_kept (amount);
    ALTER TABLE $t ADD CONSTRAINT known CHECK (amount IS DISTINCT FROM NULL OR id IS NOT NULL);
    CREATE TRIGGER watch BEFORE UPDATE OF amount ON $t FOR EACH ROW
        EXECUTE FUNCTION suppress_redundant_updates_trigger();
    ALTER TABLE $t ENABLE ROW LEVEL SECURITY; CREATE POLICY known ON $t TO $role USING (amount IS NOT NULL);
    GRANT SELECT (amount), INSERT ON $t TO $role; GRANT SELECT ON $t_view TO $role; ALTER VIEW $t_total OWNER TO $role;
    COMMENT ON VIEW $t_view IS 'a'; COMMENT ON TABLE $t IS 'b'; COMMENT ON COLUMN $t.amount IS 'c';
    GRANT SELECT ON $t TO $role; ALTER TABLE $t OWNER TO pg_monitor;"""
SQLITE_OBJECTS = "CREATE TRIGGER $t_watch AFTER UPDATE OF amount ON $t BEGIN SELECT new.amount; END;"

# All that is attached to the relation of that name, in terms of names.
DESCRIPTION = """
    SELECT relname, relowner::regrole::text, relrowsecurity, obj_description(c.oid), relispopulated,
        ARRAY (SELECT unnest(coalesce(relacl, acldefault('r', relowner)))::text ORDER BY 1),
        CASE WHEN relkind <> 'r' THEN pg_get_viewdef(c.oid) END,
        (SELECT concat(attacl, col_description(c.oid, attnum)) FROM pg_attribute
         WHERE attrelid = c.oid AND attname = 'amount'),
        ARRAY (SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = c.oid AND NOT indisprimary
               AND indexrelid::regclass::text !~ '_hde_' ORDER BY 1),
        ARRAY (SELECT conname || pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = c.oid
               AND contype IN ('c', 'f') ORDER BY 1),
        ARRAY (SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal),
        ARRAY (SELECT pg_get_expr(polqual, polrelid) FROM pg_policy WHERE polrelid = c.oid)
    FROM pg_class c WHERE relnamespace = 'public'::regnamespace AND relname ~ %s ORDER BY 1"""


def run_script(edge, script):
    with closing(sqlite3.connect(edge.path, timeout=60)) as connection:
        connection.executescript(script)


def describe(replica, edge, name):
    names = ", ".join(f"'{name}_{kind}'" for kind in ("view", "total", "index", "unique", "note", "watch"))
    objects = edge.sql(f"SELECT rtrim(replace(sql, '\"', ''), char(10)) FROM sqlite_schema WHERE name IN ({names})")
    relations = replica.sql(DESCRIPTION, [f"^{name}(_view|_total|_kept|_note)?$"])
    return [(name, field) for row in relations + sorted(objects) for field in row]


def warnings(hde):
    return "\n".join(message for process in hde.processes for message in process.messages("HDE03040-W"))


@pytest.fixture
def edge(hde):
    hde.settings["schemachange"] = "follow"
    return hde.add_sqlite("edge")


@pytest.mark.parametrize("way", ["backlog", "running"])
def test_objects_end_up_on_what_has_the_name(hde, source, replica, edge, far, way):
    migrations = {name: steps for name, steps in MIGRATIONS.items() if (name in WHILE_RUNNING) == (way == "running")}
    if way == "running":
        file = hde.entry("edge")
        far.add_destination("replica", replica.url)
        far.serve_alone(hde, "replica")
        hde.settings["destinations"].append(file)

    def for_each(script):
        return ";".join(script.replace("$t", name) for name in migrations)

    source.sql(f"CREATE SCHEMA archive; {for_each(TABLE)}")
    hde.ctl("init")
    hde.drain_all()
    replica.sql(for_each(COMMON_OBJECTS + POSTGRESQL_OBJECTS).replace("$role", "pg_signal_backend"))
    replica.sql("ALTER DEFAULT PRIVILEGES GRANT DELETE ON TABLES TO PUBLIC")
    run_script(edge, for_each(COMMON_OBJECTS + SQLITE_OBJECTS))
    before = {name: describe(replica, edge, name) for name in migrations}

    if way == "running":
        hde.start_all()
    for stage in zip_longest(*([step.replace("$t", name) for step in steps] for name, steps in migrations.items())):
        source.sql(";".join(filter(None, stage)))
        if way == "running":
            hde.wait()
    source.sql(for_each(WRITE))
    hde.wait() if way == "running" else hde.drain_all()

    assert_equal(source, replica, edge)
    for name in migrations:
        assert describe(replica, edge, name) == before[name]
        total = source.value(f"SELECT sum(amount) FROM {name}")
        assert replica.value(f"SELECT total FROM {name}_total") == total, name
        assert edge.sql(f"SELECT total FROM {name}_total") == [(total,)], name


def test_objects_and_own_columns_outlast_swapped_names_and_rewrites(hde, source, replica, edge):
    source.sql(";".join(TABLE.replace("$t", name) for name in ("widened", "dated", "kept")))
    source.sql(
        """CREATE TABLE blue (id int PRIMARY KEY); CREATE TABLE green (id int PRIMARY KEY);
           CREATE TABLE span (id int PRIMARY KEY, low int, high int); CREATE TABLE sale (id int PRIMARY KEY);
           CREATE TABLE "Case" (id int PRIMARY KEY); CREATE TABLE word (id int PRIMARY KEY, a int, b int);
           INSERT INTO blue VALUES (1); INSERT INTO green VALUES (2); INSERT INTO span VALUES (1, 3, 4);
           INSERT INTO sale VALUES (5); INSERT INTO word VALUES (1, 1, 1)"""
    )
    hde.ctl("init")
    hde.drain_all()
    views = """CREATE VIEW b AS SELECT id FROM blue; CREATE VIEW g AS SELECT id FROM green;
               CREATE VIEW pair AS SELECT blue.id AS b, green.id AS g FROM blue, green;
               CREATE VIEW width AS SELECT high - low AS width FROM span;
               CREATE VIEW c AS SELECT id FROM "Case"; CREATE VIEW a AS SELECT a AS x FROM word;"""
    replica.sql(f"{views} ALTER TABLE span ADD CHECK (low < high); GRANT SELECT ON blue TO pg_monitor")
    run_script(edge, f"{views} ALTER TABLE span ADD size AS (high - low); ALTER TABLE word ADD twice AS (b * 2)")
    replica.sql("CREATE VIEW total AS SELECT sum(amount) FROM kept")
    for destination in replica, edge:
        destination.sql("ALTER TABLE widened ADD mine text")
        destination.sql("UPDATE widened SET mine = 'kept'")

    source.sql(
        """ALTER TABLE blue RENAME TO x; ALTER TABLE green RENAME TO blue; ALTER TABLE x RENAME TO green;
           ALTER TABLE span RENAME low TO x; ALTER TABLE span RENAME high TO low; ALTER TABLE span RENAME x TO high;
           ALTER TABLE sale RENAME TO sold; DROP TABLE "Case"; CREATE TABLE "CASE" (id int PRIMARY KEY);
           INSERT INTO "CASE" VALUES (6); ALTER TABLE word DROP a, ADD "A" int DEFAULT 7, DROP b, ADD b int DEFAULT 4;
           ALTER TABLE widened ALTER id TYPE bigint, ALTER amount TYPE bigint USING amount * 2, ADD number serial;
           ALTER TABLE dated ALTER amount TYPE date USING date '2020-01-01' + amount;
           ALTER TABLE kept RENAME amount TO net"""
    )
    hde.drain_all()
    later = "CREATE VIEW s AS SELECT id FROM sold"
    replica.sql(later)
    edge.sql(later)
    source.sql('CREATE TABLE sale (id int PRIMARY KEY); ALTER TABLE word ADD "B_HDE_1" int DEFAULT 8')
    hde.drain_all()

    assert_equal(source, replica, edge)
    for destination in replica, edge:
        assert destination.sql("SELECT * FROM b, g, pair, width, s") == [(2, 1, 2, 1, -1, 5)]
        assert destination.sql("SELECT DISTINCT mine FROM widened") == [("kept",)]
    assert edge.sql("SELECT c.*, a.*, size, twice FROM c, a, span, word") == [(6, 7, -1, 8)]
    may_read = "has_table_privilege('pg_monitor', '{}', 'SELECT')".format
    assert replica.sql(f"SELECT {may_read('blue')}, {may_read('green')}") == [(True, False)]
    assert "column public.word.a gets no more values, but these use it: view public.a" in warnings(hde)

    # A name that was unused for days does not take the objects.
    libraries = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
    if not libraries:
        pytest.skip("the last part needs the package faketime")
    hde.env.update(LD_PRELOAD=libraries[0], FAKETIME="+2d", FAKETIME_DONT_FAKE_MONOTONIC="1", NO_FAKE_STAT="1")
    hde.env.update(ASAN_OPTIONS="verify_asan_link_order=0")
    source.sql("ALTER TABLE kept ADD amount int DEFAULT 1")
    hde.drain("shop")
    hde.drain("shop:replica")
    assert replica.value("TABLE total") == 210
    assert "now called net, and these stay with it: view public.total" in warnings(hde)


def test_what_cannot_follow_is_named(hde, source, replica, edge):
    member = "CREATE TABLE member (id int PRIMARY KEY, site int DEFAULT 1 CHECK (site IS NOT NULL), name text, {})"
    source.sql(
        f"""{member.format('UNIQUE (site, name)')}; INSERT INTO member VALUES (1, 1, 'ann'), (2, 1, 'bob');
            CREATE TABLE rate (id int PRIMARY KEY, gone int); {TABLE.replace("$t", "invoice")}"""
    )
    replica.sql(member.format("UNIQUE (site, name)"))
    edge.path.parent.mkdir(parents=True, exist_ok=True)
    edge.sql(member.format("CONSTRAINT once UNIQUE (site, name), CHECK (length(name) > site)"))
    hde.ctl("init")
    hde.drain_all()
    objects = "CREATE VIEW report AS SELECT gone FROM rate; CREATE INDEX by_gone ON rate (gone);"
    replica.sql(
        f"""{objects} ALTER TABLE invoice ADD gross int GENERATED ALWAYS AS (amount * 2) STORED;
            CREATE VIEW by_place AS SELECT b FROM invoice i (a, b)"""
    )
    run_script(edge, f"{objects} CREATE UNIQUE INDEX by_site ON member (name, site)")

    source.psql(
        """ALTER TABLE member DROP site; UPDATE member SET name = 'a'; INSERT INTO member VALUES (3, 'a');
           DROP TABLE rate; CREATE TABLE rate (id int PRIMARY KEY); INSERT INTO rate VALUES (1);"""
    )
    hde.drain("shop")
    for name, destination in ("replica", replica), ("edge", edge):
        hde.drain(f"shop:{name}", expect=65).only_error("HDE03006-E", "report", "gone", "start the sender again")
        destination.sql("DROP VIEW report")

    source.sql(";".join([BACKFILL, *REPLACE_COLUMN]).replace("$t", "invoice"))
    hde.drain("shop")
    hde.drain("shop:replica", expect=65).only_error("HDE03006-E", "view public.by_place", "by their order")
    replica.sql("DROP VIEW by_place")
    stopped = hde.drain("shop:replica", expect=65)
    stopped.only_error("HDE03006-E", "generated column public.invoice.gross", "Drop that generated column")
    replica.sql("ALTER TABLE invoice DROP gross")
    hde.drain_together(hde.pairs)

    assert_equal(source, replica, edge)
    for destination in replica, edge:
        assert destination.sql("SELECT site FROM member ORDER BY id") == [(1,), (1,), (None,)]
    for text in (
        "ADD CONSTRAINT member_site_name_key UNIQUE (site, name)",
        "SET DEFAULT 1",
        "does not get index by_gone",
        "CONSTRAINT once UNIQUE (site, name)",
        "index by_site is no longer unique",
        "index by_gone stays with the old table",
        "edge, rate has taken the name of rate_hde_",
    ):
        assert text in warnings(hde)


def test_swapped_table_takes_over_the_entry_and_nothing_more_is_sent(hde, source, replica, edge):
    def entry(name, **send):
        sends = [{"to": to, "where": "id > 1", **send} for to in ("replica", "edge")]
        return {"name": f"public.{name}", "columns": ["id", "amount"], "send": sends}

    names = {"matched": "matched", "hidden": "hidden", "aliased": "alias"}
    hde.settings["tables"] = [
        {"name": "public.*"},
        {"name": "public.hidden_new", "exclude": True},
        entry("matched"),
        entry("hidden"),
        entry("aliased", **{"as": "alias"}),
        entry("filtered", where="amount < 300"),
        entry("prepared"),
    ]
    source.sql(";".join(f"{TABLE}; {SHADOW}".replace("$t", name) for name in [*names, "prepared"]))
    source.sql(f"{TABLE}; ALTER TABLE $t REPLICA IDENTITY FULL; {BACKFILL}".replace("$t", "filtered"))
    hde.ctl("init")
    hde.drain_all()
    for destination in replica, edge:
        for name in names.values():
            destination.sql(f"CREATE VIEW {name}_view AS SELECT id, amount FROM {name}")

    source.sql(";".join(step.replace("$t", name) for step in RETIRE_TABLE for name in names))
    source.sql(";".join(REPLACE_COLUMN).replace("$t", "filtered"))
    hde.drain_all()

    source.sql(";".join(f"{WRITE}; {WRITE.replace('$t', '$t_old')}".replace("$t", name) for name in names))
    hde.drain("shop")

    # hdeprep sees this swap before the extractor does. It would replicate aliased_old, which has been left out.
    source.sql(";".join(["DROP TABLE aliased_old", *RETIRE_TABLE]).replace("$t", "prepared"))
    hde.prep()
    hde.drain_all()

    for destination in replica, edge:
        for name, there in names.items():
            expected = source.sql(f"SELECT id, amount FROM {name} WHERE id > 1 ORDER BY id")
            assert destination.sql(f"SELECT * FROM {there}_view ORDER BY id") == expected
        assert destination.sql("SELECT id, amount FROM filtered ORDER BY id") == [(1, 100), (2, 200)]
    for table in set(replica.tables()) - {"public.filtered"}:
        assert replica.sql(f"SELECT FROM {table} t WHERE id = 1 OR to_jsonb(t) ->> 'other' IS NOT NULL") == [], table


def test_user_who_may_not_move_an_object_is_told_which(hde, source, replica):
    user = replica.cluster.create_role("secret")
    replica.sql(f"GRANT CREATE ON DATABASE {replica.name} TO {user}; GRANT CREATE ON SCHEMA public TO {user}")
    hde.entry("replica")["url"] = replica.url_as(user, "secret")
    hde.settings["schemachange"] = "follow"
    source.sql(TABLE.replace("$t", "rate"))
    replica.sql(f"CREATE TABLE rate (id int PRIMARY KEY, amount int, other int); GRANT ALL ON rate TO {user}")
    hde.ctl("init")
    hde.drain_all()
    replica.sql("CREATE VIEW report AS SELECT amount FROM rate")

    source.sql(";".join([SHADOW, *REPLACE_TABLE]).replace("$t", "rate"))
    hde.drain("shop")
    hint = hde.drain("shop:replica", expect=78).only_error("HDE03004-E", "Have its owner run this")
    replica.sql(re.search("ALTER TABLE .*;", hint)[0])
    hde.drain("shop:replica", expect=78).only_error("HDE03004-E", "view public.report", "member of the role")

    replica.sql(f"GRANT {replica.value('SELECT current_user')} TO {user}")
    hde.drain_all()
    assert replica.value("SELECT sum(amount) FROM report") == 21000
