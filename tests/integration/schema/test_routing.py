"""Which destination gets which table, columns and rows, under which name, and from which server."""

import pytest

from harness import assert_equal, assert_same_rows
from shop import add_item

CUSTOMER = """CREATE TABLE customer (id int PRIMARY KEY, name text, branch int, secret text);
              ALTER TABLE customer REPLICA IDENTITY FULL"""
EVENT = "CREATE TABLE event (id int PRIMARY KEY, what text)"


def add_customers(source, first, last):
    source.sql(f"INSERT INTO customer SELECT n, 'c' || n, n % 3, 'hidden' FROM generate_series({first}, {last}) n")


def tables_of(file):
    names = {name for (name,) in file.sql("SELECT name FROM sqlite_master WHERE type = 'table'")}
    return names - {"hde_position", "sqlite_stat1"}


@pytest.fixture
def branches(hde, shop):
    """Two SQLite files in the group `branches`, which get their own customers as `client`, without the secrets."""
    shop.sql(CUSTOMER)
    add_customers(shop, 1, 9)
    files = {n: hde.add_sqlite(f"branch{n}", group="branches", vars={"branch": n}) for n in (1, 2)}
    hde.settings["tables"] = [
        {"name": "public.item", "send": [{"to": "replica"}]},
        {
            "name": "public.customer",
            "columns": ("id", "name", "branch"),
            "send": [{"to": "replica"}, {"to": "@branches", "where": "branch = :branch", "as": "client"}],
        },
    ]
    return files


def assert_branches_have_their_rows(shop, branches):
    for number, file in branches.items():
        expected = shop.sql(f"SELECT id, name, branch FROM customer WHERE branch = {number} ORDER BY id")
        assert file.sql("SELECT * FROM client ORDER BY id") == expected


def test_first_copy_and_stream_are_routed_alike(hde, shop, replica, branches):
    hde.ctl("init")
    for first in (10, 20):
        hde.drain_all()
        assert_branches_have_their_rows(shop, branches)
        assert_same_rows(shop, replica, "SELECT id, name, branch FROM customer", "SELECT * FROM customer")
        assert_equal(shop, replica, tables=["item"])
        assert [tables_of(file) for file in branches.values()] == [{"client"}] * 2

        add_item(shop)
        add_customers(shop, first, first + 9)
        shop.sql("UPDATE customer SET name = upper(name) WHERE id % 2 = 0; DELETE FROM customer WHERE id IN (4, 5)")

    assert b"hidden" not in b"".join(file.path.read_bytes() for file in branches.values())


def test_row_that_crosses_a_filter_becomes_an_insert_or_a_delete(hde, shop, branches):
    lines = hde.add_json_lines("lines", group="branches", vars={"branch": 1})
    hde.ctl("init")
    hde.drain_all()
    n_copied = len(lines.events())

    for change in ("branch = 2", "name = 'away'", "branch = 1", "name = 'home'", "branch = NULL"):
        shop.sql(f"UPDATE customer SET {change} WHERE id = 1")
        hde.drain_all()
        assert_branches_have_their_rows(shop, branches)

    events = lines.events()[n_copied:]
    assert [event["op"] for event in events] == ["d", "c", "u", "d"]
    assert events[1]["after"] == {"id": 1, "name": "away", "branch": 1}


def test_own_name_beats_the_group(hde, shop, branches):
    hde.settings["tables"][1]["send"].append({"to": "branch2", "where": "id <= 2"})
    hde.ctl("init")
    hde.drain_all()
    assert branches[2].sql("SELECT id FROM customer ORDER BY id") == [(1,), (2,)]
    assert_branches_have_their_rows(shop, {1: branches[1]})


def test_filter_that_the_log_cannot_serve_is_refused_with_the_ways_out(hde, shop, branches):
    shop.sql("ALTER TABLE customer REPLICA IDENTITY DEFAULT")
    hde.ctl("init", expect=78).only_error("HDE02004-E", "branch", "REPLICA IDENTITY FULL", "insertonly")
    assert shop.slots() == []

    hde.settings["tables"][1]["send"][1]["where"] = "id = :branch"
    hde.ctl("init")


def test_routes_that_would_mix_up_rows_are_refused(hde, shop, replica):
    shop.sql(EVENT)
    rule = {"name": "public.event", "columns": ("what",)}
    hde.settings["tables"].append(rule)
    hde.ctl("init", expect=78).only_error("HDE02004-E", "public.event", "leaves out id", "key")

    rule.update(columns=None, send=[{"to": "replica", "as": "item"}])
    words = "HDE00002-E", "public.event and public.item", "one table at destination replica", '"as"'
    hde.ctl("check", expect=78).only_error(*words)
    hde.ctl("init")
    hde.drain("shop:replica", expect=78).only_error(*words)
    assert replica.tables() == []

    rule["send"][0]["as"] = "happening"
    hde.prep()
    hde.drain("shop:replica")
    assert replica.tables() == ["public.happening", "public.item"]


def test_row_that_enters_a_filter_without_its_large_value_stops_the_sender(hde, source, replica):
    source.sql("CREATE TABLE note (id int PRIMARY KEY, body text); ALTER TABLE note ALTER body SET STORAGE EXTERNAL")
    source.sql("INSERT INTO note VALUES (1, repeat('x', 10000))")
    hde.settings["tables"] = [{"name": "public.note", "send": [{"to": "replica", "where": "id > 1"}]}]
    hde.ctl("init")
    hde.drain_all()
    source.sql("UPDATE note SET id = 2")
    hde.drain("shop")
    hde.drain("shop:replica", expect=65).only_error("HDE03007-E", "public.note", "column body", "IDENTITY FULL")

    source.sql("ALTER TABLE note REPLICA IDENTITY FULL")
    hde.prep()
    hde.ctl("resync", "--yes", "shop:replica", "public.note")
    hde.drain_all()
    assert_equal(source, replica)


@pytest.mark.parametrize("edit", ["where", "vars", "columns"])
def test_edited_route_needs_a_resync(hde, shop, branches, edit):
    hde.ctl("init")
    hde.drain_all()
    before = branches[1].sql("SELECT * FROM client")

    rule, condition = hde.settings["tables"][1], "branch = 1"
    if edit == "where":
        rule["send"][1]["where"], condition = "branch <> :branch", "branch <> 1"
    elif edit == "vars":
        hde.entry("branch1")["vars"], condition = {"branch": 0}, "branch = 0"
    else:
        rule["columns"] = ("id", "branch")
    hde.prep()
    add_customers(shop, 10, 19)
    hde.drain("shop")

    hde.drain("shop:branch1", expect=65).only_error("HDE03010-E", "hdectl resync shop:branch1 public.customer")
    assert hde.status("shop:branch1")["state"] == "needs-resync"
    assert branches[1].sql("SELECT * FROM client") == before

    hde.ctl("resync", "--yes", "shop:branch1", "public.customer")
    hde.drain("shop:branch1")
    expected = shop.sql(f"SELECT id, branch FROM customer WHERE {condition} ORDER BY id")
    assert branches[1].sql("SELECT id, branch FROM client ORDER BY id") == expected


@pytest.fixture
def depot(hde, shop, source_cluster):
    """A second server. Both have a table `event`, with two rows each."""
    with source_cluster.database() as database:
        hde.add_server("depot", database, qufiles=2, queuesize="1M")
        shop.sql(f"{EVENT}; INSERT INTO event VALUES (1, 'sold'), (2, 'sold')")
        database.sql(f"{EVENT}; INSERT INTO event VALUES (11, 'stored'), (12, 'stored')")
        yield database


def test_server_setting_takes_a_table_from_that_server_alone(hde, shop, depot, replica):
    hde.settings["tables"] = [{"name": "public.item", "server": "shop"}, {"name": "public.event", "server": "depot"}]
    hde.ctl("init")
    hde.drain_all()
    for source in (shop, depot):
        source.sql("INSERT INTO event VALUES (20, current_database())")
    add_item(shop)
    hde.drain_all()
    assert_equal(shop, replica, tables=["item"])
    assert_equal(depot, replica)


@pytest.mark.parametrize("destination", ["postgresql", "sqlite"], indirect=True)
def test_shards_with_origin_touch_only_their_own_rows(hde, shop, depot, destination):
    def assert_union():
        hde.drain_all()
        shards = {"depot": depot, "shop": shop}
        union = [(name, *row) for name, shard in shards.items() for row in shard.sql("SELECT * FROM event ORDER BY id")]
        assert destination.sql("SELECT shard, id, what FROM event ORDER BY shard, id") == union

    hde.settings["tables"] = [{"name": "public.event", "origin": "shard"}]
    depot.sql("INSERT INTO event VALUES (1, 'same key')")
    hde.ctl("init")
    assert_union()

    shop.sql("UPDATE event SET what = 'returned' WHERE id = 1; INSERT INTO event VALUES (11, 'same key')")
    depot.sql("DELETE FROM event WHERE id = 11")
    assert_union()

    shop.sql("TRUNCATE event; INSERT INTO event VALUES (3, 'after')")
    assert_union()

    destination.sql("UPDATE event SET what = 'tampered'")
    hde.ctl("resync", "--yes", "depot:replica")
    hde.drain_all()
    assert destination.sql("SELECT shard, id FROM event WHERE what = 'tampered'") == [("shop", 3)]
    assert destination.sql("SELECT id FROM event WHERE shard = 'depot' ORDER BY id") == [(1,), (12,)]


def test_shards_without_origin_are_merged_but_never_emptied(hde, shop, depot, replica):
    hde.settings["tables"] = ["public.event"]
    hde.ctl("init")
    hde.drain_all()
    shop.sql("INSERT INTO event VALUES (3, 'sold')")
    depot.sql("DELETE FROM event WHERE id = 11")
    hde.drain_all()
    assert replica.column("SELECT id FROM event ORDER BY id") == [1, 2, 3, 12]

    hde.ctl("resync", "--yes", "shop:replica", expect=65).only_error("HDE03016-E", "depot", "origin")
    shop.sql("TRUNCATE event")
    hde.drain("shop")
    hde.drain("shop:replica", expect=65).only_error("HDE03016-E", "depot", "origin")
    assert replica.column("SELECT id FROM event ORDER BY id") == [1, 2, 3, 12]
