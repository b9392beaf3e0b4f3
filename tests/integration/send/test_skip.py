"""hdectl skip."""

import base64
import itertools
import json
import re
import stat

import pytest

from harness import JsonLinesFile, Page, Worker, assert_equal, assert_same_rows
from harness.pages import keyboard
from shop import add_bulk

REJECTED, CONFLICT, SKIPPED, NOTHING, VOID = "HDE03007-E", "HDE03008-E", "HDE06040-W", "HDE06041-E", "HDE06042-W"
PAIR = "shop:replica"
COMMAND = f"run: hdectl skip {PAIR}"
ORDERS = "CREATE TABLE orders (id INTEGER PRIMARY KEY, amount INTEGER{})"
POSITIVE = " CONSTRAINT positive CHECK (amount > 0)"

each_database = pytest.mark.parametrize("destination", ["postgresql", "sqlite"], indirect=True)


def set_up_orders(hde, source, destination, constraint=POSITIVE):
    source.sql(ORDERS.format(""))
    hde.ctl("init")
    destination.sql(ORDERS.format(constraint))
    hde.drain_all()


def add_orders(source, first, last, bad=()):
    source.sql(
        "INSERT INTO orders SELECT n, CASE WHEN n = ANY (%s::int[]) THEN -1 ELSE n END FROM generate_series(%s, %s) n",
        [list(bad), first, last],
    )


def ids(destination):
    return [key for (key,) in destination.sql("SELECT id FROM orders ORDER BY id")]


def stop(hde, code=REJECTED, *words, pair=PAIR):
    hde.drain("shop")
    return hde.drain(pair, expect=65).only_error(code, *words)


def shown(command):
    return re.findall(r"^  (\w.*)", command.stdout, re.MULTILINE)


def kept(hde, name="replica"):
    paths = sorted((hde.state / "shop.skipped").glob(f"{name}.*"))
    assert all(path.suffix == ".jsonl" for path in paths)
    return [event for path in paths for event in JsonLinesFile(path).events()]


def kept_ids(hde):
    return [(event["after"] or event["before"])["id"] for event in kept(hde)]


def test_one_row_of_100000_as_the_page_gives_it(hde, source, replica):
    hde.settings["sendcontrol"] = "sendmst"  # the send master starts the sender again, as systemd would
    set_up_orders(hde, source, replica)
    hde.start("shop")
    hde.spawn("hded", "sendmaster", "shop")
    sender = hde.start("shop:1")
    add_orders(source, 1, 100_000, bad=[70_000])
    assert COMMAND in hde.ctl("wait", expect=65).stderr
    assert ids(replica) == []

    page = Page("skip.md", hde, {"postgresql://db2/shop": replica.url, "/var/lib/hde": str(hde.state)})
    (dry_run,) = page.run("See the rows")
    assert re.sub(r"\w+/\w+", "0/2F1A3C8", dry_run.stdout) == page.commands("See the rows")[0].shown
    assert not list(hde.state.glob("shop/requests/*.skip"))

    skip, _, count, cat = page.run("Skip them", typed="y")
    page.assert_all_was_run()
    assert "Go ahead?" in skip.stderr
    assert count.stdout == page.commands("Skip them")[2].shown == "99999\n"
    assert_same_rows(source, replica, "SELECT * FROM orders WHERE id <> 70000", "SELECT * FROM orders")

    event = json.loads(cat.stdout)
    assert (event["op"], event["after"]) == ("c", {"id": 70000, "amount": -1})
    assert '"positive"' in event["error"]
    (path,) = (hde.state / "shop.skipped").iterdir()
    assert [stat.S_IMODE(p.stat().st_mode) for p in (path, path.parent)] == [0o600, 0o700]
    assert str(path) in skip.stdout
    sender.message(SKIPPED, "Skipped 1 row", "(id) = (70000)", str(path))
    assert [hde.status(PAIR)[key] for key in ("skipped", "changes")] == [1, 99_999]
    assert f"{PAIR}: 1 row skipped so far" in hde.ctl("status").stdout


@each_database
def test_all_bad_rows_of_a_transaction_are_shown_and_no_later_one_is_skipped(hde, source, destination):
    set_up_orders(hde, source, destination)
    hde.ctl("skip", PAIR, expect=1).only_error(NOTHING, "has not stopped on a row")
    add_orders(source, 1, 3)
    hde.drain_all()
    destination.sql("DELETE FROM orders WHERE id = 2")

    add_orders(source, 4, 9)
    source.sql(
        """INSERT INTO orders SELECT n, CASE WHEN n IN (10, 11, 5000, 9000) THEN -1 ELSE 1 END
           FROM generate_series(10, 9000) n;
           DELETE FROM orders WHERE id = 2; UPDATE orders SET amount = 7 WHERE id = 10"""
    )
    add_orders(source, 9001, 9003, bad=[9002])
    stop(hde, REJECTED, "(id) = (10)", "6 rows", COMMAND)
    assert ids(destination) == [1, *range(3, 10)]

    inserts = [f"insert into public.orders (id) = ({key})" for key in (10, 11, 5000, 9000)]
    others = ["delete from public.orders (id) = (2)", "update public.orders (id) = (10)"]
    assert shown(hde.ctl("skip", PAIR)) == inserts + others
    hde.ctl("skip", PAIR)  # once more does not count for the next failure

    stop(hde, REJECTED, "(id) = (9002)", COMMAND)
    stop(hde, REJECTED, "(id) = (9002)")
    assert kept_ids(hde) == [10, 11, 5000, 9000, 2, 10]
    assert ids(destination) == [n for n in range(1, 9000) if n not in (2, 10, 11, 5000)]

    assert "whole transaction of 3 rows" in hde.ctl("skip", "--transaction", PAIR).stdout
    destination.sql("INSERT INTO orders VALUES (9004, 5)")
    add_orders(source, 9004, 9005)
    stop(hde, CONFLICT, "(id) = (9004)", COMMAND)
    hde.ctl("skip", PAIR)
    hde.drain(PAIR)
    assert kept_ids(hde)[6:] == [9001, 9002, 9003, 9004]
    assert destination.sql("SELECT * FROM orders WHERE id > 9000 ORDER BY id") == [(9004, 5), (9005, 9005)]
    assert hde.status(PAIR)["skipped"] == 10


def test_consent_counts_only_for_what_was_shown(hde, source, replica):
    set_up_orders(hde, source, replica)
    add_orders(source, 1, 5, bad=[2])
    stop(hde)
    with keyboard("n") as terminal:
        hde.spawn("hdectl", "skip", PAIR, stdin=terminal).wait(1)
    stop(hde)

    # The operator is still reading while the sender is started, and stops on other rows.
    request = hde.state / "shop/requests/replica.skip"
    hde.ctl("skip", PAIR)
    late = request.rename(hde.folder / "late")
    replica.sql("ALTER TABLE orders ADD CHECK (id <> 4)")
    stop(hde, REJECTED, "2 rows")
    late.rename(request)
    hde.drain(PAIR, expect=65).message(VOID)

    # One more row fails between the consent and the skip.
    hde.ctl("skip", PAIR)
    replica.sql("ALTER TABLE orders ADD CHECK (id <> 5)")
    stop(hde, REJECTED, "(id) = (5)")
    assert (ids(replica), kept(hde), hde.status(PAIR)["skipped"]) == ([], [], 0)
    assert shown(hde.ctl("skip", PAIR)) == ["insert into public.orders (id) = (5)"]
    hde.drain(PAIR)
    assert (ids(replica), kept_ids(hde)) == ([1, 3], [2, 4, 5])

    add_orders(source, 6, 6, bad=[6])
    stop(hde)
    replica.sql("DROP TABLE orders")
    stop(hde, "HDE03006-E")
    hde.ctl("skip", PAIR, expect=1).only_error(NOTHING, "HDE03006-E")


@pytest.mark.parametrize("destination", ["sqlite"], indirect=True)
def test_one_stop_shows_at_most_a_thousand_rows(hde, source, destination):
    set_up_orders(hde, source, destination)
    add_orders(source, 1, 1003, bad=range(2, 1003))
    stop(hde, REJECTED, "first 1000 rows")
    assert "have not been tried" in hde.ctl("skip", PAIR).stdout
    stop(hde, REJECTED, "(id) = (1002)")
    hde.ctl("skip", PAIR)
    hde.drain(PAIR)
    assert (ids(destination), kept_ids(hde)) == ([1, 1003], list(range(2, 1003)))


def test_transaction_that_a_deferred_constraint_refuses_is_singled_out_and_skipped_whole(hde, source, replica):
    set_up_orders(hde, source, replica, "")
    replica.sql(
        """CREATE FUNCTION balanced() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
               IF (SELECT sum(amount) FROM public.orders) <> 0 THEN RAISE 'out of balance'; END IF; RETURN NULL; END $$;
           CREATE CONSTRAINT TRIGGER balanced AFTER INSERT ON orders INITIALLY DEFERRED
               FOR EACH ROW EXECUTE FUNCTION balanced();
           ALTER TABLE orders ENABLE ALWAYS TRIGGER balanced"""
    )
    for rows in ("(1, 5), (2, -5)", "(3, 5), (4, -4)", "(5, 1), (6, -1)"):
        source.sql(f"INSERT INTO orders VALUES {rows}")
    stop(hde, REJECTED, "out of balance", f"hdectl skip --transaction {PAIR}")
    assert ids(replica) == [1, 2]

    hde.ctl("skip", PAIR, expect=1).only_error(NOTHING, "--transaction")
    assert "out of balance" in hde.ctl("skip", "--transaction", PAIR).stdout
    hde.drain(PAIR)
    assert (ids(replica), kept_ids(hde)) == ([1, 2, 5, 6], [3, 4])

    hde.ctl("resync", "--yes", PAIR)
    stop(hde, REJECTED, "out of balance", f"hdectl start {PAIR}")


@each_database
def test_rows_of_a_first_copy_are_skipped_unless_they_have_changed(hde, source, destination):
    source.sql(ORDERS.format("") + "; CREATE TABLE twins (n int); ALTER TABLE twins REPLICA IDENTITY FULL")
    source.sql("INSERT INTO twins VALUES (1), (1), (1), (2)")
    add_orders(source, 1, 500, bad=[1, 250, 500])
    hde.ctl("init")
    destination.sql(ORDERS.format(POSITIVE))
    destination.sql("CREATE TABLE twins (n INTEGER UNIQUE)")

    stop(hde, REJECTED, "3 rows", COMMAND)
    hde.ctl("skip", "--transaction", PAIR, expect=1).only_error(NOTHING, "the copy of public.orders")
    hde.ctl("skip", PAIR)
    source.sql("UPDATE orders SET amount = 1 WHERE id = 250")

    stop(hde, REJECTED, "public.twins")
    assert shown(hde.ctl("skip", PAIR)) == ["copy into public.twins (n) = (1)"] * 2
    hde.drain(PAIR)
    assert ids(destination) == list(range(2, 500))
    assert destination.sql("SELECT n FROM twins ORDER BY n") == [(1,), (2,)]
    rows = [{"id": 1, "amount": -1}, {"id": 500, "amount": -1}, {"n": 1}, {"n": 1}]
    assert [(event["op"], event["after"]) for event in kept(hde)] == [("r", row) for row in rows]


@pytest.mark.parametrize("source_options", ["ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0"])
def test_bytes_that_are_no_characters_are_kept_as_they_are(hde, source, replica):
    audit = hde.add_json_lines("audit")
    add = "INSERT INTO note VALUES (%s, convert_from(%s, 'SQL_ASCII')); COMMIT; INSERT INTO note VALUES (%s, 'fine')"
    source.sql("CREATE TABLE note (id int PRIMARY KEY, body text)")
    source.sql(add, [1, b"caf\xe9", 2])
    hde.ctl("init")

    for key in (1, 3):
        for pair in hde.pairs:
            stop(hde, REJECTED, f"(id) = ({key})", f"hdectl skip {pair}", pair=pair)
            hde.ctl("skip", pair)
        hde.drain_all()
        source.sql(add, [key + 2, b'\xff\n"', key + 3])

    assert replica.column("SELECT id FROM note ORDER BY id") == [e["after"]["id"] for e in audit.events()] == [2, 4]
    for name in ("replica", "audit"):
        values = [(event["base64"], base64.b64decode(event["after"]["body"])) for event in kept(hde, name)]
        assert values == [(["body"], b"caf\xe9"), (["body"], b'\xff\n"')]


def test_transaction_larger_than_the_ring_goes_whole_into_the_file(copied, shop, replica):
    replica.sql("ALTER TABLE item ADD CHECK (id <> 4000)")
    add_bulk(shop, 5000, transaction_kib=5000)
    stop(copied)
    copied.ctl("skip", "--transaction", PAIR)
    copied.drain(PAIR)
    assert [(e["after"]["id"], e["after"]["name"]) for e in kept(copied)] == shop.sql("SELECT * FROM item WHERE id > 4")
    assert_same_rows(shop, replica, "SELECT * FROM item WHERE id <= 4", "SELECT * FROM item")


@pytest.mark.parametrize("fault, in_first_copy", [("signal=KILL", False), ("signal=KILL", True), ("error=EIO", False)])
def test_fault_at_each_sync_loses_no_row_and_counts_none_twice(hde, source, replica, fault, in_first_copy):
    trace = hde.folder / "trace"
    set_up_orders(hde, source, replica)
    hde.env["ASAN_OPTIONS"] = "detect_leaks=0"  # which does not work under strace

    for n in itertools.count(1):
        if in_first_copy:
            source.sql("DELETE FROM orders")
            hde.ctl("resync", "--yes", PAIR)
        add_orders(source, 2 * n, 2 * n + 1, bad=[2 * n])
        stop(hde)
        hde.ctl("skip", PAIR)

        tracer = ["strace", f"--output={trace}", "--trace=fsync", f"--inject=fsync:{fault}:when={n}"]
        victim = Worker([*tracer, hde.programs / "hded", "send", "--drain", PAIR], env=hde.env)
        hde.processes.append(victim)
        victim.wait(None)
        assert not victim.messages(CONFLICT)
        if 2 * n + 1 in ids(replica):
            assert kept_ids(hde)[-1] == 2 * n

        successor = hde.drain(PAIR)
        assert victim.messages(SKIPPED) + successor.messages(SKIPPED)
        assert kept_ids(hde) == list(range(2, 2 * n + 1, 2))
        assert hde.status(PAIR)["skipped"] == n
        assert_same_rows(source, replica, "SELECT * FROM orders WHERE amount > 0", "SELECT * FROM orders")
        if trace.read_text().count("fsync(") < n:
            break
    assert n > 6


def test_rows_that_fail_only_when_merged_do_not_get_a_savepoint_each(hde, source, replica):
    set_up_orders(hde, source, replica, " UNIQUE")
    add_orders(source, 1, 1000)
    hde.drain_all()
    source.sql(
        """DO $$ BEGIN FOR n IN 1..999 BY 2 LOOP
               UPDATE orders SET amount = 0 WHERE id = n; UPDATE orders SET amount = n WHERE id = n + 1;
               UPDATE orders SET amount = n + 1 WHERE id = n; END LOOP; END $$"""
    )
    hde.drain_all()
    assert_equal(source, replica)
    assert replica.value("SELECT count(DISTINCT xmin::text) FROM orders") <= 16


def test_mended_destination_takes_the_row_and_leaves_nothing_to_skip(hde, source, replica):
    set_up_orders(hde, source, replica)
    add_orders(source, 1, 3, bad=[2])
    stop(hde)
    replica.sql("ALTER TABLE orders DROP CONSTRAINT positive")
    hde.drain(PAIR)
    assert_equal(source, replica)
    hde.ctl("skip", PAIR, expect=1).only_error(NOTHING)
    assert not list((hde.state / "shop/requests").iterdir())


def test_rows_too_large_for_kafka_are_skipped_one_by_one_and_nothing_overtakes_them(hde, shop, kafka):
    hde.settings["destinations"].clear()
    topics = kafka.add_to(hde, "replica", options={"message.max.bytes": 2000})
    hde.ctl("init")
    hde.drain_all()
    shop.sql("INSERT INTO item SELECT n, repeat('x', 3000 * (n IN (20, 40))::int) FROM generate_series(4, 50) n")

    for key in (20, 40):
        stop(hde, REJECTED, f"(id) = ({key})", COMMAND)
        assert max(event["after"]["id"] for event in topics.events()) == key - 1
        hde.ctl("skip", PAIR)
    hde.drain(PAIR)
    assert kept_ids(hde) == [20, 40]
    assert {event["after"]["id"] for event in topics.events()} == set(range(1, 51)) - {20, 40}
