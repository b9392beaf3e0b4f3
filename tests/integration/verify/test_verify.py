"""hdectl verify and --repair."""

import json
import shlex
import signal

import pytest

from harness import Page, assert_equal, assert_same_rows, wait_for
from harness.disk import Disk, why_no_disks
from harness.postgres import program
from harness.process import Process
from harness.terminal import Terminal, plain
from shop import add_item


def start(hde):
    hde.ctl("init")
    workers = hde.start_all()
    hde.wait()
    return workers


def verify(hde, *arguments, expect=0):
    """The report on each destination, by its name, or by SERVER:DEST if there are several servers."""
    report = json.loads(hde.ctl("verify", "--json", *arguments, expect=expect).stdout)
    assert report["equal"] == (expect == 0)
    return {(f"{d['server']}:" if len(hde.servers) > 1 else "") + d["name"]: d for d in report["destinations"]}


def tables(destination, when="tables"):
    return {table["name"].removeprefix("public."): table for table in destination[when]}


def keys(table):
    """The missing, the surplus and the differing keys. A key of one column is its value."""

    def listed(kind):
        found = [tuple(d["key"].values()) for d in table[kind] for _ in range(d.get("count", 1))]
        return sorted((key[0] if len(key) == 1 else key for key in found), key=repr)

    return listed("missing"), listed("surplus"), listed("differing")


def differences(destination):
    return {name: keys(table) for name, table in tables(destination).items() if table["state"] != "equal"}


def test_the_page_finds_exactly_the_edited_keys_and_mends_them(hde, shop, replica):
    start(hde)
    page = Page("verify.md", hde)
    replica.sql(page.block("Find what differs", "sql"))
    untouched = replica.sql("SELECT xmin::text, ctid::text FROM item WHERE id = 3")

    for section, status in (("Find what differs", 1), ("Repair it", 0)):
        done = page.run(section, expect={"hdectl verify": status})
        assert [process.stdout for process in done] == [command.shown for command in page.commands(section)]
    page.assert_all_was_run()
    assert replica.sql("SELECT xmin::text, ctid::text FROM item WHERE id = 3") == untouched

    shop.sql("UPDATE item SET name = 'later' WHERE id = 1")
    hde.wait()
    assert_equal(shop, replica)


@pytest.mark.parametrize("control", ["nodemst", "sendmst"])
def test_there_are_no_false_alarms_under_load_and_a_repair_races_nothing(hde, source, replica, control):
    source.sql(
        """CREATE TABLE account (id int PRIMARY KEY, n int); INSERT INTO account SELECT generate_series(1, 2000), 0;
           CREATE TABLE history (id int, at timestamptz); ALTER TABLE history REPLICA IDENTITY FULL"""
    )
    edge = hde.add_sqlite("edge", sendintvl="1h")
    hde.settings["sendcontrol"] = control
    hde.ctl("init")
    if control == "sendmst":
        workers = [hde.start("shop"), hde.spawn("hded", "sendmaster", "shop"), hde.start("shop:1")]
    else:
        workers = list(hde.start_all().values())
    hde.wait()

    script = hde.folder / "load.sql"
    script.write_text(
        "\\set id random(1, 1000)\n"
        "WITH u AS (UPDATE account SET n = n + 1 WHERE id = :id) INSERT INTO history VALUES (:id, now());\n"
    )
    load = Process([program("pgbench"), "-n", "-T", "3600", "-R", "500", "-f", script], env=source.client_environment)
    try:
        wait_for(lambda: replica.value("SELECT count(*) FROM history"), "the load")
        assert {d["state"] for d in verify(hde).values()} == {"equal"}
        for destination in (replica, edge):
            destination.sql("DELETE FROM account WHERE id = 1500")
            destination.sql("INSERT INTO history (id) VALUES (-1)")
        for report in verify(hde, "--repair").values():
            assert differences(report) == {"account": ([1500], [], []), "history": ([], [(-1, None)], [])}
            assert report["state"] == "repaired"
        assert load.running
    finally:
        load.kill()

    # No verify would come to an end if it waited for the sendintvl.
    verify(hde)
    assert_equal(source, replica, edge)
    assert not [message for worker in workers for message in worker.messages("-E") + worker.messages("-W")]


def test_equal_ranges_are_not_fetched_and_no_kind_of_edit_hides(hde, source, replica):
    source.sql(
        r"""CREATE TABLE big (id bigint PRIMARY KEY, a text, b text, n numeric);
            INSERT INTO big SELECT i, 'a' || i, 'b', 1.0 FROM generate_series(1, 20000) i; ANALYZE big;
            CREATE TABLE bag (a int, j json); ALTER TABLE bag REPLICA IDENTITY FULL;
            INSERT INTO bag VALUES (1, '{}'), (1, '{}'), (1, '{}'), (2, NULL), (NULL, NULL);
            CREATE TABLE part (k int, "a ""b" text, PRIMARY KEY (k, "a ""b")) PARTITION BY RANGE (k);
            CREATE TABLE low PARTITION OF part FOR VALUES FROM (0) TO (10); CREATE TABLE high PARTITION OF part DEFAULT;
            INSERT INTO part VALUES (1, E'x\t''\n'), (20, 'y');
            CREATE TABLE lost (id int PRIMARY KEY); INSERT INTO lost VALUES (1);
            CREATE TABLE twice (id int PRIMARY KEY, a text); INSERT INTO twice VALUES (1, 'one'), (2, 'two');
            CREATE TABLE keyless (a int);
            CREATE TABLE bits (id int PRIMARY KEY, i bigint, t timestamptz, u timestamp, s text, v varchar);
            INSERT INTO bits SELECT generate_series(1, 9), 0, '2000-01-01Z', '2000-01-01', '', ''"""
    )
    columns = ", ".join(f"{n} AS c{n}" for n in range(1599))
    source.sql(f"CREATE TABLE wide AS SELECT {columns}; ALTER TABLE wide ADD PRIMARY KEY (c0)")
    # Each has one edit and a table to itself, so that no other edit can have its range fetched.
    nulls = {f"null_{kind}": kind for kind in ("int", "timestamptz", "timestamp", "text", "numeric")}
    for name, kind in nulls.items():
        source.sql(f"CREATE TABLE {name} (id int PRIMARY KEY, a text, z {kind}); INSERT INTO {name} VALUES (1, 'a')")
    hde.add_json_lines("audit")
    start(hde)
    report = verify(hde)
    assert {(t["state"], t["fetched_rows"]) for t in report["replica"]["tables"]} == {("equal", 0)}
    assert [left["name"] for left in report["replica"]["left_out"]] == ["public.keyless"]
    assert report["audit"]["state"] == "skipped"
    hde.ctl("verify", "shop:audit", expect=1).only_error("HDE06001-E", "Nothing was compared")
    hde.ctl("verify", "nothing", expect=2).only_error("-E", "nothing is no node, no server and no table")

    replica.sql(
        """UPDATE big SET n = 1.00 WHERE id = 1; UPDATE big SET b = NULL WHERE id = 2;
           UPDATE big SET a = 'a3b', b = '' WHERE id = 3; UPDATE big SET a = 'a' || 9 - id WHERE id IN (4, 5);
           UPDATE big SET id = 4294967296 + 7 WHERE id = 6;
           DELETE FROM bag WHERE ctid IN (SELECT ctid FROM bag WHERE a = 1 LIMIT 2); INSERT INTO bag VALUES (NULL);
           DELETE FROM part WHERE k = 1; DROP TABLE lost;
           ALTER TABLE twice DROP CONSTRAINT twice_pkey; INSERT INTO twice VALUES (1, 'one');
           UPDATE wide SET c1 = 33, c33 = 1"""
    )
    # PostgreSQL's own hashes take 2^32 + 1 for 0.
    edits = ["i = 4294967297", "t = t + '4294.967297 s'", "u = u + '4294.967297 s'", *(f"{c} = NULL" for c in "itusv")]
    replica.sql(";".join(f"UPDATE bits SET {edit} WHERE id = {n}" for n, edit in enumerate(edits, 1)))
    replica.sql(";".join(f"UPDATE {name} SET a = 'b'" for name in nulls))
    report = verify(hde, "--repair", "shop:replica")["replica"]
    assert differences(report) == {
        **dict.fromkeys(nulls, ([], [], [1])),
        "big": ([6], [4294967303], [1, 2, 3, 4, 5]),
        "bag": ([(1, "{}")] * 2, [(None, None)], []),
        "part": ([(1, "x\t'\n")], [], []),
        "lost": ([], [], []),
        "twice": ([], [1], []),
        "bits": ([], [], [1, 2, 3, 4, 5, 6, 7, 8]),
        "wide": ([], [], [0]),
    }
    assert [d["columns"] for d in tables(report)["big"]["differing"]][:3] == [["n"], ["b"], ["a", "b"]]
    assert 0 < tables(report)["big"]["fetched_rows"] < 10000
    assert_equal(source, replica, tables=["big", "bag", "part", "lost", "twice", "bits"])


@pytest.mark.parametrize("source_options", ["ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0"])
def test_other_types_and_encodings_and_sqlite_raise_no_alarm_and_hide_nothing(hde, source, replica):
    source.sql(
        r"""CREATE TABLE t (id int PRIMARY KEY, n numeric, f float8, r real, c char(3), s text, yes bool, b bytea,
                            at timestamptz);
            INSERT INTO t VALUES (1, 1.5, 1e20, 1.1, 'a', 'Ã©', true, '\x00ff', now()),
              (2, -0.05, 0.1, 'NaN', '', '', false, '', 'infinity'),
              (3, 0, -1.5e-7, '-0', NULL, NULL, NULL, NULL, NULL),
              (4, 100, 0, '-Infinity', 'abc', '\x61', true, 'a', NULL);
            CREATE TABLE same (id int PRIMARY KEY, s text); INSERT INTO same VALUES (1, 'Ã©');
            CREATE TABLE padded (id int PRIMARY KEY, codes char(3)[]);
            INSERT INTO padded VALUES (1, '{a,abc,NULL}'), (2, '{abc}'), (3, NULL)"""
    )
    replica.sql(
        """CREATE TABLE t (own text DEFAULT 'mine', at timestamptz, b bytea, yes bool, s varchar, c char(5), r float8,
                           f numeric, n numeric(10, 3), id numeric(8, 1) PRIMARY KEY);
           CREATE TABLE padded (id int PRIMARY KEY, codes char(5)[])"""
    )
    edge = hde.add_sqlite("edge")
    start(hde)
    verify(hde)

    # In UTF-8 these are the bytes that the source has in LATIN1.
    replica.sql("UPDATE same SET s = 'é'")
    replica.sql("UPDATE padded SET codes = '{abcd}' WHERE id = 2")
    replica.sql("UPDATE t SET n = 15, own = 'kept' WHERE id = 1; UPDATE t SET f = 1 WHERE id = 2")
    edge.sql("UPDATE t SET f = 0.10000000000000002 WHERE id = 2")
    edge.sql("UPDATE t SET r = 0 WHERE id = 3")
    edge.sql("UPDATE t SET s = x'61', yes = 't' WHERE id = 4")
    report = verify(hde, "--repair")
    assert differences(report["replica"]) == {"padded": ([], [], [2]), "same": ([], [], [1]), "t": ([], [], [1, 2])}
    assert [d["columns"] for d in tables(report["edge"])["t"]["differing"]] == [["f"], ["r"], ["s", "yes"]]
    assert replica.sql("SELECT n::text, own FROM t WHERE id = 1") == [("1.500", "kept")]
    assert_equal(source, edge)


def test_columns_filters_names_and_origins_are_honoured(hde, source, replica, source_cluster):
    with source_cluster.database() as other:
        for database in (source, other):
            database.sql(
                """CREATE TABLE a (id int PRIMARY KEY, name text, secret text); CREATE TABLE b (id int PRIMARY KEY);
                   INSERT INTO a SELECT i, 'n', 's' FROM generate_series(1, 4) i; INSERT INTO b VALUES (1), (2), (3)"""
            )
        hde.add_server("depot", other, qufiles=3, queuesize="1M")
        hde.settings["tables"] = [
            {"name": "public.a", "columns": ["id", "name"], "origin": "shard"},
            {"name": "public.b", "server": "shop", "send": [{"to": "replica", "where": "id <> 2", "as": "odd"}]},
        ]
        workers = start(hde)
        verify(hde)

        replica.sql(
            """UPDATE a SET shard = 'shop', id = 9 WHERE shard = 'depot' AND id = 1;
               UPDATE a SET name = 'x' WHERE shard = 'depot' AND id = 2; UPDATE odd SET id = 2 WHERE id = 3"""
        )
        report = verify(hde, "--repair", "shop")["shop:replica"]
        assert differences(report) == {"a": ([], [(9, "shop")], []), "b": ([3], [2], [])}
        report = verify(hde, "--repair", "a")
        assert differences(report["depot:replica"]) == {"a": ([(1, "depot")], [], [(2, "depot")])}
        assert_same_rows(other, replica, "SELECT id, name FROM a", "SELECT id, name FROM a WHERE shard = 'depot'")
        assert replica.column("SELECT id FROM odd ORDER BY id") == [1, 3]
        for worker in workers.values():
            worker.stop()


def test_what_insertonly_and_copy_false_explain_is_no_alarm_and_is_not_destroyed(hde, shop, replica):
    shop.sql("CREATE TABLE event (id int PRIMARY KEY, what text)")
    shop.sql("INSERT INTO event VALUES (1, 'a'), (2, 'b'), (3, 'c')")
    hde.settings["tables"].append({"name": "public.event", "insertonly": True})
    late = hde.add_sqlite("late", copy=False)
    workers = start(hde)
    shop.sql("DELETE FROM event WHERE id = 1; UPDATE event SET what = 'changed' WHERE id = 2")
    add_item(shop)
    report = verify(hde, "--repair")
    assert tables(report["replica"])["event"]["state"] == tables(report["late"])["item"]["state"] == "explained"
    assert late.sql("SELECT id FROM item") == [(4,)]
    verify(hde, "--repair", "shop:late", "item")
    assert_equal(shop, late, tables=["item"])

    # Row 6 is gone from the source before the repair's snapshot, and must arrive all the same.
    replica.sql("DELETE FROM event WHERE id = 3; INSERT INTO event VALUES (4, 'd')")
    shop.sql("INSERT INTO event VALUES (4, 'd'), (5, 'e'), (6, 'f'); DELETE FROM event WHERE id = 6")
    workers["shop:replica"].wait(65)
    verify(hde, "--repair", "shop:replica")
    assert replica.sql("SELECT id, what FROM event ORDER BY id") == list(enumerate("abcdef", 1))


def test_unique_values_are_swapped_back_and_foreign_keys_keep_quiet(hde, source, replica):
    schema = """CREATE TABLE parent (id int PRIMARY KEY, code text UNIQUE);
                CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent ON DELETE CASCADE,
                                    seat int UNIQUE)"""
    source.sql(schema)
    source.sql("INSERT INTO parent VALUES (1, 'a'), (2, 'b'); INSERT INTO child VALUES (1, 1, 1), (2, 2, 2), (3, 2, 3)")
    replica.sql(f"{schema}; ALTER TABLE child ADD own text")
    sender = start(hde)["shop:replica"]
    replica.sql(
        """UPDATE parent SET code = id; UPDATE parent SET code = CASE id WHEN 1 THEN 'b' ELSE 'a' END;
           UPDATE child SET seat = -id, own = 'mine'; UPDATE child SET seat = CASE id WHEN 3 THEN 9 ELSE 3 - id END"""
    )
    verify(hde, "--repair")
    assert_equal(source, replica)
    sender.message("HDE06004-W", "1 row of public.child")
    assert replica.value("SELECT count(own) FROM child") == 2

    replica.sql("DELETE FROM child WHERE id = 3; ALTER TABLE child ADD CHECK (id <> 3)")
    assert "HDE06006-W" in hde.ctl("verify", "--repair", expect=1).stderr
    source.sql("INSERT INTO child VALUES (4, 1, 4)")
    hde.wait()
    assert replica.column("SELECT id FROM child ORDER BY id") == [1, 2, 4]


@pytest.mark.parametrize("control", ["nodemst", "sendmst"])
def test_a_sender_that_an_edit_has_stopped_is_repaired(hde, shop, replica, control):
    hde.settings["sendcontrol"] = control
    hde.ctl("init")
    hde.start("shop")
    if control == "sendmst":
        hde.spawn("hded", "sendmaster", "shop")
    hde.start("shop:1" if control == "sendmst" else "shop:replica")
    hde.wait()

    replica.sql("DELETE FROM item WHERE id < 3")
    shop.sql("UPDATE item SET name = 'changed' WHERE id = 1")
    add_item(shop)
    hde.wait_for_state("shop:replica", "failed")
    assert "hdectl verify --repair shop:replica" in hde.status("shop:replica")["last_error"]
    hde.ctl("verify", expect=1).only_error("HDE06001-E", "has stopped", "hdectl verify --repair shop:replica")

    repair = hde.ctl("verify", "--repair")
    assert_equal(shop, replica)
    assert ("hdectl start shop:replica" in repair.stdout) == (control == "nodemst")
    if control == "nodemst":
        hde.start("shop:replica")
    shop.sql("UPDATE item SET name = 'again'")
    hde.wait()
    assert_equal(shop, replica)


def test_it_says_which_worker_it_lacks_and_repairs_a_dropped_destination(copied, shop, replica):
    copied.ctl("verify", expect=1).only_error("HDE06001-E", "extractor is not running", "hdectl start shop")
    copied.start("shop")
    add_item(shop)
    copied.ctl("verify", expect=1).only_error("HDE06001-E", "sender is not running", "hdectl start shop:replica")

    copied.ctl("drop", "--yes", "shop:replica")
    add_item(shop)
    untouched = replica.sql("SELECT xmin::text FROM item WHERE id = 1")
    copied.ctl("verify", "--repair")
    assert_equal(shop, replica)
    assert replica.sql("SELECT xmin::text FROM item WHERE id = 1") == untouched

    replica.sql("DELETE FROM item WHERE id = 1")
    with replica.session() as cursor:
        cursor.execute("BEGIN; LOCK item IN SHARE MODE")
        copied.ctl("resync", "--yes", "shop:replica")
        copied.start("shop:replica")
        copied.wait_for_state("shop:replica", "copying")
        copied.ctl("verify", expect=1).only_error("HDE06001-E", "still being copied", "hdectl wait shop:replica")


def test_it_says_what_else_is_in_its_way(hde, shop, replica):
    shop.sql("CREATE SCHEMA old; CREATE TABLE old.item (id int PRIMARY KEY)")
    hde.settings["tables"].append("old.*")
    sender = start(hde)["shop:replica"]
    hde.ctl("verify", "item", expect=2).only_error("HDE00001-E", "item may be public.item or old.item", "schema.table")

    sender.stop()
    replica.sql("DELETE FROM item WHERE id = 3; UPDATE hde.position SET position = 1")
    hde.ctl("verify", expect=1).only_error("HDE06001-E", "less than was sent", "hdectl verify --repair shop:replica")

    mark = hde.state / "shop/stopped.replica"
    mark.touch()
    hde.ctl("verify", "--repair", expect=1).only_error("HDE06001-E", "hdectl stop", "hdectl start shop:replica")
    mark.unlink()
    hde.ctl("verify", "--repair")
    assert_equal(shop, replica)

    hde.entry("replica")["url"] = replica.url_as("stranger", "wrong")
    hde.start("shop:replica").wait_for_message("HDE03002-W")
    hde.entry("replica")["url"] = replica.url
    add_item(shop)
    hde.ctl("verify", expect=1).only_error("HDE06001-E", "sender cannot connect", "stranger")


def test_a_route_that_the_destination_has_not_taken_up_is_no_alarm(hde, shop, replica):
    hde.settings["tables"] = [{"name": "public.item", "send": [{"to": "replica", "where": "id > :least"}]}]
    hde.entry("replica")["vars"] = {"least": 1}
    start(hde)
    hde.entry("replica")["vars"] = {"least": 2}
    (item,) = verify(hde, expect=1)["replica"]["tables"]
    assert item["state"] == "unverified" and "present settings" in item["note"]


def test_the_sender_is_not_held_by_an_open_transaction_nor_by_a_dead_verify(hde, shop, replica):
    start(hde)
    with shop.session() as cursor:
        cursor.execute("BEGIN; INSERT INTO item (name) VALUES ('slow')")
        waiting = hde.spawn("hdectl", "verify")
        wait_for(lambda: shop.value("SELECT count(*) FROM pg_locks WHERE NOT granted"), "the snapshot to wait")
        add_item(shop, "meanwhile")
        hde.wait()

        waiting.signal(signal.SIGSTOP)
        add_item(shop, "held")
        hde.ctl("wait", "--timeout", "0.3", expect=1)
        waiting.kill()
        hde.wait()
        cursor.execute("COMMIT")
    verify(hde)


def test_a_new_table_is_not_passed_over_and_the_hint_repairs_no_more_than_was_named(hde, shop, replica):
    shop.sql("""CREATE TABLE "It's" (id int PRIMARY KEY)""")
    sender = start(hde)["shop:replica"]
    replica.sql("""INSERT INTO "It's" VALUES (1); INSERT INTO item VALUES (99, 'mine')""")
    hint = hde.ctl("verify", "shop:replica", '"It\'s"', expect=1).stdout.split("To repair: hdectl ")[1]
    hde.ctl(*shlex.split(hint))
    assert replica.sql("""SELECT * FROM "It's" """) == []
    assert replica.sql("DELETE FROM item WHERE id = 99 RETURNING name") == [("mine",)]

    # Whether or not the extractor has seen it by now.
    shop.sql("CREATE TABLE fresh (id int PRIMARY KEY); INSERT INTO fresh VALUES (1)")
    done = hde.ctl("verify", expect=None)
    assert "public.fresh" in done.stdout or "still being copied" in done.stderr

    hde.settings["tables"].append({"name": 'public."It\'s"', "send": [{"to": "replica", "where": "id > 0"}]})
    sender.stop()
    hde.prep()
    hint = hde.drain("shop:replica", expect=65).message("-E").split("Run: ")[1]
    assert shlex.split(hint) == ["hdectl", "resync", "shop:replica", 'public."It\'s"']


def test_the_terminal_says_which_table_takes_long(hde, shop, replica):
    shop.sql("CREATE TABLE slow (id int PRIMARY KEY)")
    start(hde)
    with replica.session() as cursor:
        cursor.execute("BEGIN; LOCK slow")
        with Terminal(hde, ["hdectl", "verify"]) as terminal:
            wait_for(lambda: replica.value("SELECT count(*) FROM pg_locks WHERE NOT granted"), "verify to wait")
            wait_for(lambda: "comparing public.slow" in plain(terminal.output).split("\r")[-1], "the table's name")
            cursor.execute("COMMIT")
            assert "2 of 2 tables equal" in terminal.end()


def test_the_temporary_file_leaves_room_on_its_disk(hde, shop, replica):
    if reason := why_no_disks():
        pytest.skip(reason)
    shop.sql("INSERT INTO item (name) SELECT repeat('x', 100000) FROM generate_series(1, 150)")
    start(hde)
    replica.sql("TRUNCATE item")
    with Disk(hde.folder / "small", 64) as disk:
        hde.env["TMPDIR"] = str(disk.folder)
        disk.fill(leave_bytes=5_000_000)
        (item,) = verify(hde, expect=1)["replica"]["tables"]
        assert item["state"] == "unverified"
        assert all(word in item["note"] for word in ("HDE06005-E", f"{disk.folder} has less than", "hdectl resync"))
        disk.empty()
        assert verify(hde, expect=1)["replica"]["tables"][0]["missing_rows"] == 153


@pytest.mark.parametrize("destination", ["postgresql", "sqlite"], indirect=True)
def test_a_gap_in_a_keyless_insertonly_table_is_not_hidden_by_a_delete(hde, source, destination):
    source.sql("CREATE TABLE event (n int); INSERT INTO event SELECT generate_series(1, 1000)")
    hde.settings["tables"] = [{"name": "public.event", "insertonly": True}]
    start(hde)
    destination.sql("DELETE FROM event WHERE n > 500")
    source.sql("DELETE FROM event WHERE n = 1")

    event = tables(verify(hde, expect=1)["replica"])["event"]
    assert (event["state"], event["missing_rows"], event["inconclusive_rows"]) == ("differs", 500, 1)
    verify(hde, "--repair")
    assert destination.sql("SELECT count(*), count(DISTINCT n) FROM event") == [(1000, 1000)]

    # One row is missing and two are in surplus, which an update and a delete at the source would explain.
    destination.sql("DELETE FROM event WHERE n = 7")
    source.sql("DELETE FROM event WHERE n = 2")
    report = verify(hde, "--repair")["replica"]
    event = tables(report)["event"]
    assert (report["state"], event["state"], event["inconclusive_rows"]) == ("explained", "explained", 3)
    shown = hde.ctl("verify").stdout
    assert "public.event: partly verified" in shown and "0 of 1 table equal" in shown
    assert "3 inconclusive rows" in shown and "hdectl verify --repair shop:replica public.event" in shown
    verify(hde, "--repair", "shop:replica", "public.event")
    assert destination.sql("SELECT count(*) FROM event") == [(1000,)]


def test_repair_of_a_keyless_insertonly_table_loses_no_row_that_the_source_deletes_meanwhile(hde, source, replica):
    source.sql("CREATE TABLE event (n int); INSERT INTO event SELECT -generate_series(0, 20000)")
    hde.settings["tables"] = [{"name": "public.event", "insertonly": True}]
    start(hde)
    replica.sql("DELETE FROM event")

    repair, n = hde.spawn("hdectl", "verify", "--repair"), 0
    with source.session() as cursor:
        while repair.running and n < 10000:
            n += 1
            cursor.execute("INSERT INTO event VALUES (%s); DELETE FROM event WHERE n = %s", [n, n])
    repair.wait()
    hde.wait()
    assert replica.sql("SELECT count(*), count(DISTINCT n) FROM event") == [(20001 + n,) * 2]
