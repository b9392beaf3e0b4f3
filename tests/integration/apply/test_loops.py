"""No change returns to a database that it came from, and replication that has no loop goes on."""

import contextlib
import socket

import pytest

from harness.compare import assert_equal
from harness.hde import Hde
from harness.postgres import Cluster
from harness.standby import Standby

LOOP = "HDE09060-E"
TABLES = """
    CREATE TABLE item (id int PRIMARY KEY, name text);
    CREATE TABLE note (id int PRIMARY KEY, name text);
"""


@pytest.fixture
def databases(source, replica, source_cluster):
    """Three databases with the same empty tables. The first and the third share a cluster."""
    with source_cluster.database() as third:
        for database in (source, replica, third):
            database.sql(TABLES)
        yield source, replica, third


@pytest.fixture
def link(databases, bare_hde):
    """A function that gives an installation of its own, with the server `from` and the destination `to`."""
    with contextlib.ExitStack() as stack:
        made = []

        def make(source, destination, tables=("public.item",), *, receiver=None, url="", queuesize="1M", **settings):
            hde = stack.enter_context(Hde(bare_hde.folder / f"link{len(made)}"))
            made.append(hde)
            hde.settings.update(hdeid=f"A{len(made)}", tables=[
                {"name": table} if isinstance(table, str) else table for table in tables
            ])
            hde.add_server("from", source, qufiles=3, queuesize=queuesize)
            if receiver:
                receiver.add_destination("to", destination.url)
                receiver.serve_alone(hde, "to")
            else:
                hde.add_destination("to", url or destination.url, **settings)
            hde.ctl("init")
            hde.drain_all()
            return hde

        yield make


def rows(database, table="item"):
    return database.sql(f"SELECT * FROM {table} ORDER BY id")


def assert_stops(hde, came_from, read_from):
    hde.drain("from")
    return hde.drain("from:to", expect=65).only_error(
        LOOP, "public.item", f"in database {read_from.name} ", f"came from database {came_from.name},", "hdeprep"
    )


def only(table, where):
    return {"name": table, "send": [{"to": "to", "where": where}]}


def test_sender_stops_before_an_old_value_overwrites_the_source(databases, link):
    a, b, _ = databases
    there, back = link(a, b), link(b, a, ["public.item", "public.note"], conflict="source-wins")

    b.sql("INSERT INTO note VALUES (1, 'before the loop')")
    a.sql("INSERT INTO item VALUES (1, 'old')")
    there.drain_all()
    a.sql("UPDATE item SET name = 'new'")
    b.sql("INSERT INTO note VALUES (2, 'after the loop')")

    assert_stops(back, a, b)
    assert_stops(back, a, b)
    assert rows(a) == [(1, "new")]
    assert rows(a, "note") == [(1, "before the loop")]

    # The hint's advice gets the sender going again.
    back.settings["tables"] = [{"name": "public.note"}]
    back.prep()
    back.drain_all()
    assert rows(a) == [(1, "new")]
    assert rows(a, "note") == rows(b, "note")

    # The table that it no longer sends is the original.
    back.start_all()
    assert "may be its own" in back.ctl("purge", "--yes", "from:to", expect=1).output
    assert rows(a) == [(1, "new")]
    a.sql("DELETE FROM item")
    back.ctl("purge", "--yes", "from:to")
    assert back.status("from:to")["withdrawn_tables"] == 0


def test_filter_that_ends_a_loop_leaves_the_destination_its_own_rows(databases, link):
    a, b, _ = databases
    there, back = link(a, b), link(b, a)
    a.sql("INSERT INTO item VALUES (1, 'a')")
    there.drain_all()
    a.sql("INSERT INTO item VALUES (2, 'only at a')")
    assert_stops(back, a, b)

    b.sql("INSERT INTO item VALUES (100, 'b')")
    back.settings["tables"] = [only("public.item", "id >= 100")]
    back.prep()
    back.ctl("resync", "--yes", "from:to")
    back.drain("from")
    assert "Kept 2 rows of public.item" in back.drain("from:to").message("HDE02023-W")
    assert rows(a) == [(1, "a"), (2, "only at a"), (100, "b")]

    a.sql("UPDATE item SET name = 'damaged' WHERE id = 100; INSERT INTO item VALUES (101, 'surplus')")
    back.start_all()
    back.ctl("verify", "--repair", "from:to", expect=1)
    assert rows(a) == [(1, "a"), (2, "only at a"), (100, "b")]


def test_loop_of_three_through_a_receiver_stops_at_its_last_step(databases, link, far):
    a, b, c = databases
    first, second, third = link(a, b), link(b, c), link(c, a, receiver=far)

    a.sql("INSERT INTO item VALUES (1, 'apple')")
    first.drain_all()
    a.cluster.restart()
    second.drain_all()
    assert rows(c) == [(1, "apple")]
    assert f"{a.name} -> {b.name} -> {c.name}" in assert_stops(third, a, c)

    # The receiver marks what it writes, too.
    c.sql("INSERT INTO item VALUES (2, 'pear')")
    third.ctl("resync", "--yes", "from:to")
    third.drain_all()
    first.drain_all()
    assert_stops(second, c, b)


def test_database_is_recognised_after_a_failover(databases, link):
    _, b, _ = databases
    with Cluster() as cluster:
        a = cluster.create_database()
        a.sql(TABLES)
        there, back = link(a, b), link(b, a)
        with Standby(cluster) as standby:
            a.sql("INSERT INTO item VALUES (1, 'apple')")
            there.drain_all()
            standby.catch_up()
            standby.take_over()
            back.entry("to")["url"] = standby.url_with_primary(a)
            assert_stops(back, a, b)


@pytest.fixture
def clone(databases):
    """The first database in a promoted base backup of its cluster, and a user there who is no superuser."""
    a = databases[0]
    standby = Standby(a.cluster)
    standby.port = a.cluster.port  # its socket is in another folder, and URLs name no port
    with standby:
        standby.admin.sql("SELECT pg_promote()")
        c = standby.copy_of(a)
        user = standby.create_role("secret")
        c.sql(f"GRANT CREATE ON DATABASE {c.name} TO {user}; GRANT ALL ON item, note TO {user}")
        yield c, user


def test_chain_reaches_a_clone_of_its_start_once_that_is_named(databases, clone, link):
    (a, b, _), (c, user) = databases, clone
    first, second = link(a, b), link(b, c, ["public.item", "public.note"], url=c.url_as(user, "secret"))
    a.sql("INSERT INTO item VALUES (1, 'apple')")
    first.drain_all()
    assert "physical clone" in assert_stops(second, a, b)

    c.sql(f"SET ROLE {user}; COMMENT ON SCHEMA hde IS 'clone: reporting'; RESET ROLE")
    second.drain_all()
    assert rows(c) == [(1, "apple")]

    # The clone's own changes still do not come back to it, from its first copy on.
    c.sql("INSERT INTO note VALUES (1, 'from the clone')")
    link(c, b, ["public.note"])
    second.drain("from")
    second.drain("from:to", expect=65).only_error(LOOP, "table public.note")


def test_loop_is_stopped_though_the_clone_is_named_while_workers_run(databases, clone, link):
    (_, b, _), (c, _) = databases, clone
    there, back = link(c, b), link(b, c, ["public.item", "public.note"])
    extractor = there.start("from")
    there.start("from:to")
    sender = back.start_all()["from:to"]
    b.sql("INSERT INTO note VALUES (1, 'connected')")
    back.wait()
    there.wait()

    # Both senders have connected before the name is set. An extractor that is started reads the name at once.
    c.sql("COMMENT ON SCHEMA hde IS 'clone: reporting'")
    extractor.stop()
    there.start("from")
    c.sql("INSERT INTO item VALUES (1, 'apple')")
    assert f"Its path was {c.name} -> {b.name}." in sender.wait_for_message(LOOP)

    # A new sender knows the destination by its name, and so must the change's origin.
    sender.wait(65)
    back.drain("from:to", expect=65).only_error(LOOP)


def test_truncate_does_not_come_back(databases, link):
    a, b, _ = databases
    there, back = link(a, b), link(b, a)

    a.sql("TRUNCATE item")
    there.drain_all()
    a.sql("INSERT INTO item VALUES (1, 'newer')")
    assert_stops(back, a, b)
    assert rows(a) == [(1, "newer")]


def test_first_copy_is_marked_without_a_superuser(databases, link):
    a, b, _ = databases
    user = b.cluster.create_role("secret")
    b.sql(f"GRANT CREATE ON DATABASE {b.name} TO {user}; GRANT ALL ON item TO {user}")
    a.sql("INSERT INTO item SELECT n, 'copied' FROM generate_series(1, 500) n")

    back = link(b, a, copy=False)
    b.sql(f"GRANT USAGE, CREATE ON SCHEMA hde TO {user}")  # It holds the event trigger of `back`.
    link(a, b, url=b.url_as(user, "secret"))
    assert len(rows(b)) == 500
    assert_stops(back, a, b)


def test_repair_is_marked(databases, link):
    a, b, _ = databases
    a.sql("INSERT INTO item VALUES (1, 'apple')")
    there = link(a, b)
    b.sql("UPDATE item SET name = 'damaged'")
    back = link(b, a, copy=False)

    there.start_all()
    there.ctl("verify", "--repair", "from:to", expect=None)
    there.wait_for(lambda: rows(b) == [(1, "apple")])
    assert_stops(back, a, b)


def test_different_tables_and_rows_go_in_opposite_directions(databases, link):
    a, b, _ = databases
    for database in (a, b):
        database.sql("CREATE TABLE log (id int PRIMARY KEY, name text)")
    there = link(a, b, [only("public.item", "id < 100"), "public.note"])
    back = link(b, a, [only("public.item", "id >= 100"), "public.log"])

    for n in (1, 2):
        a.sql(f"INSERT INTO item VALUES ({n}, 'a'); INSERT INTO note VALUES ({n}, 'a'); "
              "UPDATE item SET name = name || '+' WHERE id < 100")
        b.sql(f"INSERT INTO item VALUES ({100 + n}, 'b'); INSERT INTO log VALUES ({n}, 'b')")
        there.drain_all()
        back.drain_all()
    for table, count in (("item", 4), ("note", 2), ("log", 2)):
        assert rows(a, table) == rows(b, table) and len(rows(a, table)) == count


def test_changes_of_one_batch_keep_their_own_origins(databases, link):
    a, b, c = databases
    first, second = link(a, b), link(b, c, ["public.item", "public.note"])
    third = link(c, a, ["public.note"])

    for n in range(3):
        a.sql(f"INSERT INTO item VALUES ({n}, 'from a')")
        first.drain_all()
        b.sql(f"INSERT INTO note VALUES ({n}, 'from b')")
    second.drain_all()
    assert len(c.column("SELECT xmin::text FROM item UNION SELECT xmin::text FROM note")) == 1

    third.drain_all()
    assert_equal(b, c)
    assert rows(a, "note") == rows(b, "note")


def test_origin_survives_a_change_that_was_undone_and_a_transaction_in_pieces(databases, link):
    a, b, _ = databases
    b.sql("INSERT INTO item VALUES (0, 'in the way')")
    there = link(a, b, copy=False, conflict="source-wins")
    back = link(b, a, [only("public.item", "id = 3000")], copy=False)

    a.sql("INSERT INTO item SELECT n, repeat('x', 100) FROM generate_series(0, 3000) n")
    there.drain_all()
    assert_stops(back, a, b)


def test_origin_is_found_in_a_backlog_that_is_read_in_calls(databases, link):
    a, b, _ = databases
    there, back = link(a, b), link(b, a, queuesize="32M")
    b.sql(f"ALTER DATABASE {b.name} SET log_statement = 'all'")

    a.sql("INSERT INTO item VALUES (1, 'apple')")
    there.drain_all()
    b.sql("SELECT pg_logical_emit_message(true, 'application', repeat('x', 1000000)) FROM generate_series(1, 20)")
    assert_stops(back, a, b)

    # Older minor releases are only ever streamed from.
    major, minor = divmod(int(b.value("SHOW server_version_num")), 10000)
    if minor >= {14: 18, 15: 13, 16: 9, 17: 5}.get(major, 0):
        assert "peek_binary_changes" in b.cluster._server.stderr.rpartition(f"ALTER DATABASE {b.name} ")[2]


def test_messages_of_applications_are_no_origin(databases, link):
    a, b, _ = databases
    there = link(a, b)

    a.sql("""
        SELECT pg_logical_emit_message(true, 'hde.origin', 'nonsense'), pg_logical_emit_message(false, 'hde', '5'),
               pg_logical_emit_message(true, 'hde.origin', '\\x00ff0a'::bytea);
        INSERT INTO item VALUES (1, 'apple')
    """)
    there.drain_all()
    assert rows(b) == [(1, "apple")]


def test_right_to_mark_is_needed_before_the_destination_has_a_slot(databases, link):
    a, b, _ = databases
    user = b.cluster.create_role("secret")
    b.sql(f"GRANT CREATE ON DATABASE {b.name} TO {user}; GRANT ALL ON item TO {user}")
    there = link(a, b, url=b.url_as(user, "secret"))

    b.sql("REVOKE EXECUTE ON FUNCTION pg_control_system FROM PUBLIC")
    error = there.ctl("check", expect=None).only_error("-E", "replication loop")
    b.sql(error[error.index("GRANT EXECUTE"):].split(";")[0])
    there.ctl("check")


def test_destination_without_logical_wal_gets_no_marks(hde, shop):
    with Cluster({"wal_level": "replica"}) as cluster:
        plain = cluster.create_database()
        user = cluster.create_role("secret")
        plain.sql(f"ALTER DATABASE {plain.name} OWNER TO {user}")
        hde.entry("replica")["url"] = plain.url_as(user, "secret")
        hde.ctl("init")
        hde.drain_all()
        assert_equal(shop, plain)
        assert not any(b"hde.origin" in file.read_bytes() for file in (cluster.folder / "data/pg_wal").glob("0*"))


def test_source_is_refused_as_its_own_destination_behind_a_receiver(hde, shop, far):
    far.add_destination("replica", shop.url)
    far.serve_alone(hde, "replica")
    hde.ctl("check", expect=78).only_error("HDE00002-E", "the source shop itself", "public.item")


def configure_ring(hde, databases, tables):
    """Each server sends to the next one's database, and the last to the first's. TABLES has one entry for each."""
    hde.settings["tables"] = []
    for number, (database, (table, send)) in enumerate(zip(databases, tables)):
        hde.add_server(f"s{number}", database, qufiles=3, queuesize="1M")
        hde.add_destination(f"d{number}", database.url)
        send = {"to": f"d{(number + 1) % len(tables)}", **send}
        hde.settings["tables"].append({"name": table, "server": f"s{number}", "send": [send]})


@pytest.mark.parametrize("tables", [
    [("public.item", {}), ("public.*", {})],
    [("public.item", {}), ("public.item", {"where": "id < 100"})],
    [("public.item", {"as": "public.note"}), ("public.note", {}), ("public.note", {"as": "public.item"})],
], ids=["two", "one filter", "three with renames"])
def test_check_refuses_a_loop(databases, bare_hde, tables):
    configure_ring(bare_hde, databases, tables)
    senders = [f"s{n}:d{(n + 1) % len(tables)}" for n in range(len(tables))]
    bare_hde.ctl("check", expect=78).only_error("HDE00002-E", "Replication loop", "public.item", *senders)


@pytest.mark.parametrize("tables", [
    [("public.item", {}), ("public.note", {})],
    [("public.item", {"where": "id >= 100"}), ("public.item", {"where": "id < 100"})],
    [("public.item", {}), ("public.item", {}), ("public.note", {})],
], ids=["different tables", "different rows", "chain"])
def test_check_accepts_what_does_not_come_back(databases, bare_hde, tables):
    configure_ring(bare_hde, databases, tables)
    bare_hde.ctl("check")


def put_on_nodes_of_their_own(hde):
    hde.settings["nodes"] = [f"n{server['name']}" for server in hde.settings["servers"]]
    for server in hde.settings["servers"]:
        server["node"] = f"n{server['name']}"


def test_check_of_a_node_reports_only_the_loops_that_it_takes_part_in(databases, bare_hde):
    # Changes start at s0 and return there into another table, so a search from s1's own tables would miss the loop.
    configure_ring(bare_hde, databases, [("public.item", {}), ("public.item", {"as": "public.note"})])
    bare_hde.add_server("s2", databases[2], qufiles=3, queuesize="1M")
    bare_hde.settings["tables"].append({"name": "public.note", "server": "s2", "send": [{"to": "d1"}]})
    put_on_nodes_of_their_own(bare_hde)

    for node in ("ns0", "ns1"):
        bare_hde.ctl("check", "--node", node, expect=78).only_error("HDE00002-E", "s0:d1, then s1:d0")
    bare_hde.ctl("check", "--node", "ns2")


@pytest.mark.parametrize("own, other", [("central", "central"), ("file", "silent")])
def test_check_of_a_node_contacts_no_other_database_needlessly(databases, bare_hde, own, other):
    a, b, _ = databases
    with socket.create_server(("127.0.0.1", 0)) as listener:
        silent = f"postgresql://nobody@127.0.0.1:{listener.getsockname()[1]}/none"
        urls = {"central": b.url, "file": "sqlite:file.db", "silent": silent}
        for name in {own, other}:
            bare_hde.add_destination(name, urls[name])
        bare_hde.add_server("own", a, qufiles=3, queuesize="1M")
        bare_hde.add_server("other", a)["url"] = silent
        bare_hde.settings["tables"] = [
            {"name": "public.item", "server": "own", "send": [{"to": own}]},
            {"name": "public.note", "server": "other", "send": [{"to": other}]},
        ]
        put_on_nodes_of_their_own(bare_hde)

        bare_hde.ctl("check", "--node", "nown")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
