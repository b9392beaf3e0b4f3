"""Partitions come and go, at a flat PostgreSQL, at SQLite, and at a PostgreSQL that is partitioned alike."""

import re
from dataclasses import dataclass
from itertools import zip_longest
from typing import Sequence

import pytest

from harness import assert_equal

EVERYWHERE = ("replica", "edge", "alike")
FLAT = ("replica", "edge")
TREE = """SELECT pg_partition_root(oid)::text, relname, pg_get_expr(relpartbound, 0) FROM pg_class
          WHERE relispartition AND relkind IN ('r', 'p') ORDER BY 1, 2"""


def part(name, bound, parent="$t"):
    return f"CREATE TABLE $t_{name} PARTITION OF {parent} {bound if 'DEFAULT' in bound else 'FOR VALUES ' + bound}"


def keyless(name, bound):
    return f"{part(name, bound)}; ALTER TABLE $t_{name} REPLICA IDENTITY FULL"


def rows(*values):
    return "INSERT INTO $t VALUES " + ", ".join(f"({value})" for value in values)


@dataclass
class Life:
    """In its SQL, $t stands for `name`. REPAIRED has the destinations that cannot do without a repair."""

    name: str
    tables: Sequence[str]
    steps: Sequence[str]
    repaired: Sequence[str] = ()
    rows: str = rows(1, 2, 11, 12)

    def sql(self, statements):
        return statements.replace("$t", self.name)


def table(columns, key):
    return f"CREATE TABLE $t ({columns}) PARTITION BY {key}"


BY_ID = table("id int PRIMARY KEY, n int DEFAULT 0", "RANGE (id)")
TWO = [BY_ID, part("a", "FROM (0) TO (10)"), part("b", "FROM (10) TO (20)")]
REST = part("rest", "DEFAULT")
TOUCH = "UPDATE $t SET n = n + 1"
DROP = "DROP TABLE $t_a"
DETACH = "ALTER TABLE $t DETACH PARTITION $t_a"
SWAP = "ALTER TABLE $t RENAME x TO z; ALTER TABLE $t RENAME y TO x; ALTER TABLE $t RENAME z TO y"

LIVES = [
    Life("rolled", TWO, [TOUCH, part("c", "FROM (20) TO (30)"), rows(21), DROP, TOUCH, part("d", "FROM (30) TO (40)")]),
    Life("replaced", TWO, [TOUCH, f"{DROP}; {part('a', 'FROM (0) TO (10)')}; {rows(1, 3)}", TOUCH]),
    Life("split", TWO, [DROP, part("c", "FROM (0) TO (2)"), part("d", "FROM (2) TO (10)"), rows(1, 5)]),
    Life("row_escaped", TWO, ["UPDATE $t SET id = 15 WHERE id = 1; UPDATE $t SET id = 5 WHERE id = 11", DROP]),
    Life("all_gone", TWO, ["DROP TABLE $t_a, $t_b", part("c", "FROM (5) TO (15)"), rows(11)]),
    Life("detached", TWO, [TOUCH, DETACH, "UPDATE $t_a SET id = id + 10", TOUCH]),
    Life("detached_altered", TWO, [f"{DETACH}; ALTER TABLE $t_a ADD note text"]),
    Life("detached_after_the_dump", TWO, [rows(3)], rows=f"{rows(1, 11)}; {DETACH}; {part('c', 'FROM (0) TO (5)')}"),
    Life("renamed", TWO, ["ALTER TABLE $t_a RENAME TO $t_old; " + part("a", "FROM (20) TO (30)"), rows(21)]),
    Life("key_renamed", TWO, ["ALTER TABLE $t RENAME id TO k", TOUCH, DROP]),
    Life("default_takes_over", [*TWO, REST], [TOUCH, f"{DROP}; {rows(1, 4)}", TOUCH]),
    Life("default_dropped", [*TWO, REST], [rows(-1, 20), "DROP TABLE $t_rest"], rows=rows(0, 19, 25)),
    Life(
        "default_gives_way",
        [*TWO, REST],
        [TOUCH, f"DELETE FROM $t WHERE id = 25; {part('c', 'FROM (20) TO (30)')}; {rows(25)}"],
        rows=rows(1, 25, 35),
    ),
    Life(
        "two_columns",
        [
            table("x int, y bigint, PRIMARY KEY (x, y)", "RANGE (x, y)"),
            part("a", "FROM (MINVALUE, MINVALUE) TO (-1, 5)"),
            part("b", "FROM (-1, 5) TO (2, MAXVALUE)"),
            part("c", "FROM (2, MAXVALUE) TO (4, MINVALUE)"),
            part("d", "FROM (4, MINVALUE) TO (MAXVALUE, MAXVALUE)"),
        ],
        [DROP, "DROP TABLE $t_c", part("e", "FROM (2, MAXVALUE) TO (4, MINVALUE)"), rows("3, 9")],
        rows=rows("-2, 9", "-1, 4", "-1, 5", "2, 99", "3, 0", "4, -99"),
    ),
    Life(
        "listed",
        [table("k text", "LIST (k)"), keyless("a", "IN ('it''s, (a)', NULL, 'NULL')"), keyless("b", "IN ('b', 'B ')")],
        [DROP, keyless("c", "IN ('c\\', NULL)"), rows("NULL", "'c\\'")],
        rows=rows("'it''s, (a)'", "NULL", "'NULL'", "'b'", "'B '"),
    ),
    Life(
        "nested",
        [
            table("day timestamptz, paid boolean, PRIMARY KEY (day, paid)", "RANGE (day)"),
            part("a", "FROM ('2026-01-01') TO ('2026-02-01') PARTITION BY LIST (paid)"),
            part("a1", "IN (true)", "$t_a"),
            part("b", "FROM ('2026-02-01') TO ('2026-03-01') PARTITION BY LIST (paid)"),
            part("b0", "IN (false)", "$t_b"),
            part("b1", "IN (true)", "$t_b"),
        ],
        [
            f"{DROP}; DROP TABLE $t_b1",
            part("c", "FROM ('2026-03-01') TO ('infinity') PARTITION BY LIST (paid)"),
            part("c0", "DEFAULT", "$t_c") + ";" + rows("'2026-03-01', true"),
        ],
        rows=rows("'2026-01-31 23:59:59.5', true", "'2026-02-01', true", "'2026-02-01 00:00:00.5', false"),
    ),
    Life(
        "ancient",
        [table("day date PRIMARY KEY", "RANGE (day)"), part("a", "FROM (MINVALUE) TO ('2000-01-01')"), REST],
        [DROP],
        ["edge"],
        rows("'3000-01-01 BC'", "'1999-12-31'", "'12026-01-01'"),
    ),
    Life(
        "hashed",
        [
            table("id int PRIMARY KEY", "HASH (id)"),
            part("a", "WITH (MODULUS 2, REMAINDER 0)"),
            part("b", "WITH (MODULUS 2, REMAINDER 1)"),
        ],
        [DROP],
        FLAT,
        rows(*range(9)),
    ),
    Life(
        "computed",
        [table("id int", "LIST ((id % 2))"), keyless("a", "IN (0)"), keyless("b", "IN (1)")],
        [DROP],
        FLAT,
    ),
    Life(
        "by_locale",
        [table('k text COLLATE "en-x-icu" PRIMARY KEY', "RANGE (k)"), part("a", "FROM ('a') TO ('c')"), REST],
        [DROP],
        EVERYWHERE,
        rows("'a'", "'B'", "'c'", "'D'"),
    ),
    Life(
        "unlogged_for_a_while",
        TWO,
        [f"ALTER TABLE $t_a SET UNLOGGED; {rows(3)}; DELETE FROM $t WHERE id = 1; ALTER TABLE $t_a SET LOGGED"],
        EVERYWHERE,
    ),
    Life("loaded", TWO, [part("c", "FROM (20) TO (30)").replace("TABLE", "UNLOGGED TABLE"), rows(21),
                         "ALTER TABLE $t_c SET LOGGED"], EVERYWHERE),
    Life("truncated", TWO, ["TRUNCATE $t", rows(1)]),
    Life(
        "swapped_back",
        [table("id int PRIMARY KEY, x int, y int", "RANGE (id)"), *TWO[1:]],
        [f"{SWAP}; {rows('3, 30, 300')}; {SWAP}"],
        EVERYWHERE,
    ),
]


def repaired(hde):
    logged = "\n".join(message for process in hde.processes for message in process.messages("HDE03019-I"))
    return set(re.findall(r"public\.(\w+) of \w+ is copied to (\w+)", logged))


def run_steps(hde, source, lives, way):
    if way == "live":
        hde.start_all()
    for stage in zip_longest(*([life.sql(step) for step in life.steps] for life in lives)):
        for step in filter(None, stage):
            source.sql(step)
        if way == "live":
            hde.wait()
    if way == "stop":
        hde.drain("shop", expect=78).only_error("KFRB00866-E", "hdeprep")
        hde.prep()
    if way != "live":
        hde.drain_all()


@pytest.fixture
def alike(hde, destination_cluster):
    with destination_cluster.database() as database:
        yield database


@pytest.mark.parametrize("way", ["live", "stop"])
def test_partitions_come_and_go_without_a_copy(hde, source, replica, alike, far, way):
    hde.settings["schemachange"] = "stop" if way == "stop" else "follow"
    edge = hde.add_sqlite("edge")
    far.add_destination("alike", alike.url)
    far.listen()
    far.connect(hde, "alike")
    for database in (source, alike):
        database.sql(";".join(life.sql(";".join(life.tables)) for life in LIVES))
    source.sql(";".join(life.sql(life.rows) for life in LIVES))
    hde.ctl("init")
    hde.drain_all()

    run_steps(hde, source, LIVES, way)
    assert_equal(source, replica, edge, alike)
    assert alike.sql(TREE) == source.sql(TREE)
    assert repaired(hde) == {(life.name, place) for life in LIVES for place in life.repaired}


def test_archive_gets_and_keeps_the_rows_of_partitions_that_leave(hde, source, replica, alike):
    lives = [
        Life("dropped", TWO, [rows(3), DROP, rows(13)]),
        Life("replaced", TWO, [rows(3), DROP, part("a", "FROM (0) TO (10)"), rows(13)]),
        Life("detached", TWO, [rows(3), DETACH, rows(13)]),
        Life("truncated", TWO, [rows(3), "TRUNCATE $t_b", DROP, rows(13)]),
    ]
    toasted = [table("id int PRIMARY KEY, note text", "RANGE (id)"), *TWO[1:]]
    unlogged = f"ALTER TABLE $t_b SET UNLOGGED; {rows(13)}; ALTER TABLE $t_b SET LOGGED"
    attached = """CREATE TABLE $t_c (LIKE $t INCLUDING ALL); INSERT INTO $t_c VALUES (3);
                  ALTER TABLE $t ATTACH PARTITION $t_c FOR VALUES FROM (0) TO (10)"""
    lives += [
        Life("vacuumed", TWO, [rows(3), "VACUUM FULL $t_b", DROP, rows(13)]),
        Life("unlogged", toasted, [rows(3), unlogged, DROP]),
        Life("emptied", TWO, ["TRUNCATE $t", rows(1, 2, 3, 11, 12), unlogged]),
        Life("attached", TWO, [DROP, attached, rows(13)]),
    ]
    hde.settings.update(schemachange="follow", tables=[{"name": "public.*", "insertonly": True}])
    hde.add_destination("alike", alike.url)
    log = hde.add_json_lines("log")
    for database in (source, alike):
        database.sql(";".join(life.sql(";".join(life.tables)) for life in lives))
    source.sql(";".join(life.sql(life.rows) for life in lives))
    hde.ctl("init")
    hde.drain_all()

    run_steps(hde, source, lives, "backlog")
    for database in (replica, alike):
        for life in lives:
            assert database.column(f"SELECT id FROM {life.name} ORDER BY 1") == [1, 2, 3, 11, 12, 13]
        assert_equal(source, database, tables=["detached_a"])
    assert [event["op"] for event in log.events() if event["source"]["table"] == "dropped"] == [*"rrrrcc"]

    # A later gap does not hide a rewrite, which no added row makes up for.
    for change in ("ALTER TABLE vacuumed ALTER n TYPE int USING 7", "VACUUM FULL vacuumed_b"):
        source.sql(change)
        hde.drain("shop")
    hde.drain("shop:replica", expect=65).only_error("HDE03010-E", "resync shop:replica public.vacuumed")


@pytest.mark.parametrize("borrowed", [False, True])
def test_archive_gets_or_reports_the_rows_of_a_partition_that_the_extractor_never_saw(hde, source, replica, borrowed):
    brief = [part("c", "FROM (20) TO (30)"), rows(21), "DROP TABLE $t_c"]
    lives = [
        Life("log", TWO, brief),
        Life("other", TWO, [step.replace("$t_c", "nameless") for step in brief]),
        Life("kept", TWO, [*brief[:2], "ALTER TABLE $t DETACH PARTITION $t_c"]),
    ]
    hde.settings["tables"] = [{"name": f"public.{life.name}", "insertonly": True} for life in lives]
    source.sql(";".join(life.sql(";".join(life.tables)) for life in lives))
    if borrowed:
        source.sql("CREATE PUBLICATION theirs FOR TABLE log, other, kept")
        hde.entry("shop")["publication"] = "theirs"
    hde.ctl("init")
    hde.drain_all()

    source.sql(";".join(life.sql(";".join(life.steps)) for life in lives))
    reported = re.findall(r"HDE02050-W The rows of public.(\w+)", hde.drain("shop").output)
    hde.drain("shop:replica")
    assert reported == ["log_c"] * borrowed + ["nameless", "kept_c"]
    assert [replica.column(f"SELECT id FROM {life.name}") for life in lives] == [[] if borrowed else [21], [], []]


def test_detached_partition_is_not_sent_by_a_pattern_that_its_table_was_kept_from(hde, source, replica):
    lives = [Life(name, TWO, [DETACH]) for name in ("narrowed", "excluded", "whole")]
    entries = [{"name": "public.narrowed", "columns": ["id"]}, {"name": "public.excluded", "exclude": True}]
    hde.settings.update(schemachange="follow", tables=["public.*", *entries])
    source.sql(";".join(life.sql(";".join([*life.tables, life.rows])) for life in lives))
    hde.ctl("init")
    source.sql(lives[1].sql(part("c", "FROM (20) TO (30)")))
    hde.drain("shop")

    source.sql(";".join(life.sql(DETACH) for life in lives) + "; ALTER TABLE excluded DETACH PARTITION excluded_c")
    assert len(hde.drain("shop").messages("HDE02005-W")) == 1
    hde.prep().message("HDE02005-W", "public.narrowed_a", "was a partition")
    hde.drain_all()
    assert replica.tables() == ["public.narrowed", "public.whole", "public.whole_a"]


def test_only_this_servers_rows_leave_and_a_partition_that_cannot_be_dropped_is_emptied(hde, source, replica):
    lives = [Life(name, TWO, [DROP]) for name in ("shared", "viewed", "coarser")]
    lives[2].steps = [DROP, part("c", "FROM (20) TO (30)"), rows(21)]
    hde.settings.update(schemachange="follow", tables=["public.*", {"name": "public.shared", "origin": "site"}])
    source.sql(";".join(life.sql(";".join([*life.tables, life.rows])) for life in lives))
    with_site = table("id int, n int, site text", "RANGE (id)")
    replica.sql(lives[0].sql(";".join([with_site, *TWO[1:], rows("1, 0, 'far'")])))
    replica.sql(lives[1].sql(";".join([*TWO, "CREATE VIEW old AS TABLE $t_a"])))
    replica.sql(lives[2].sql(";".join([BY_ID, part("all", "FROM (0) TO (100)")])))
    hde.ctl("init")
    hde.drain_all()

    run_steps(hde, source, lives, "backlog")
    assert replica.sql("SELECT id, site FROM shared ORDER BY 1") == [(1, "far"), (11, "shop"), (12, "shop")]
    assert_equal(source, replica, tables=["viewed", "coarser"])
    assert replica.sql("TABLE old") == [] and repaired(hde) == set()
