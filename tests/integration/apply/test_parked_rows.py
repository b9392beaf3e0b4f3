"""rejected = "park", and hdectl retry."""

import itertools
import re
import shutil
import stat

import pytest

from harness import JsonLinesFile, Page, Worker, assert_equal, assert_same_rows

PAIR = "shop:replica"
PARKED, LIMIT, UNPARKED, REJECTED = "HDE06044-W", "HDE06045-E", "HDE06046-I", "HDE03007-E"
ORDERS = "CREATE TABLE orders (id INTEGER {key}, amount INTEGER{constraint})"
POSITIVE = " CONSTRAINT positive CHECK (amount > 0)"

each_database = pytest.mark.parametrize("destination", ["postgresql", "sqlite", "receiver"], indirect=True)


def set_up(hde, source, destination, constraint=POSITIVE, key="PRIMARY KEY", rows=""):
    source.sql(ORDERS.format(key=key, constraint="") + "; ALTER TABLE orders REPLICA IDENTITY FULL" * (not key))
    if rows:
        source.sql(f"INSERT INTO orders VALUES {rows}")
    hde.entry("replica")["rejected"] = "park"
    hde.ctl("init")
    destination.sql(ORDERS.format(key=key, constraint=constraint))


def start(hde):
    sender = hde.start_all()[PAIR]
    hde.wait()
    return sender


def orders(database):
    return sorted(database.sql("SELECT id, amount FROM orders"))


def parked_lines(hde):
    path = hde.state / "shop.parked/replica.jsonl"
    return JsonLinesFile(path).events() if path.exists() else []


def parked_ids(hde):
    return [(line["after"] or line["before"])["id"] for line in parked_lines(hde)]


def latest_names(log):
    return {event["after"]["id"]: event["after"]["name"] for event in log.events() if event["after"]}


def listed(command):
    return re.findall(r"^  (\w.*)", command.stdout, re.MULTILINE)


def test_three_refused_rows_as_the_page_gives_it(hde, source, replica):
    set_up(hde, source, replica)
    sender = start(hde)
    for n in range(1, 8):
        source.sql("INSERT INTO orders VALUES (%s, %s)", [n, n if n % 2 else -n])
    hde.wait()
    assert [key for key, _ in orders(replica)] == [1, 3, 5, 7]
    assert sender.running and not sender.messages("-E")
    assert "(id) = (2)" in sender.messages(PARKED)[0]

    status = hde.status(PAIR)
    assert (status["state"], status["parked"]) == ("running", 3)
    assert re.match(f"{PARKED} 3 rows .*positive.*hdectl retry {PAIR}$", status["last_error"])
    assert "-6" not in status["last_error"]
    hde.ctl("status", expect=3)
    assert re.search(r'^hde_destination_parked_rows\{.*"replica"\} 3$', hde.ctl("metrics").stdout, re.MULTILINE)
    assert f"hdectl retry {PAIR}" in hde.ctl("verify", expect=1).stdout
    assert parked_ids(hde) == [2, 4, 6]
    assert stat.S_IMODE((hde.state / "shop.parked/replica.jsonl").stat().st_mode) == 0o600

    source.sql("UPDATE orders SET amount = 2 WHERE id = 2; DELETE FROM orders WHERE id = 4")
    page = Page("parking.md", hde, {})
    (retried,) = page.run("Retry them", expect={"hdectl retry": 1})
    assert retried.stdout == page.commands("Retry them")[0].shown
    page.assert_all_was_run()
    replica.sql("ALTER TABLE orders DROP CONSTRAINT positive")
    assert "none is left" in hde.ctl("retry", PAIR).stdout
    assert_equal(source, replica)
    assert sender.messages(UNPARKED)
    assert hde.status(PAIR)["last_error"] is None
    hde.ctl("status")
    assert "no parked rows" in hde.ctl("retry", PAIR).stdout


@each_database
def test_later_changes_of_parked_rows_do_not_stop_the_sender(hde, source, destination):
    set_up(hde, source, destination, rows="(1, 1), (2, 2), (3, 3), (4, -4)")
    sender = start(hde)
    assert (parked_ids(hde), hde.status(PAIR)["parked"]) == ([4], 1)

    source.sql(
        """INSERT INTO orders VALUES (5, -5), (6, 6); UPDATE orders SET amount = 5 WHERE id = 5;
           UPDATE orders SET id = 10, amount = -1 WHERE id = 1; INSERT INTO orders VALUES (1, 11);
           UPDATE orders SET amount = -2 WHERE id = 2; DELETE FROM orders WHERE id = 2"""
    )
    hde.wait()
    sender.stop()
    source.sql("UPDATE orders SET id = 40, amount = 4 WHERE id = 4; UPDATE orders SET amount = 41 WHERE id = 40")
    source.sql("UPDATE orders SET amount = 33 WHERE id = 3")
    hde.start(PAIR)
    hde.wait()
    assert orders(destination) == [(1, 1), (2, 2), (3, 33), (6, 6)]
    assert "positive" in hde.status(PAIR)["last_error"]

    assert listed(hde.ctl("retry", PAIR, expect=1)) == ["copy into public.orders (id) = (10)"]
    assert orders(destination) == [(1, 11), (3, 33), (5, 5), (6, 6), (40, 41)]
    source.sql("UPDATE orders SET amount = 10 WHERE id = 10")
    hde.ctl("retry", PAIR)
    source.sql("UPDATE orders SET amount = amount + 1")
    hde.wait()
    assert_equal(source, destination)


def test_conflict_on_a_row_that_is_not_parked_still_stops(hde, source, replica):
    set_up(hde, source, replica, rows="(1, 1), (2, -2)")
    sender = start(hde)
    replica.sql("DELETE FROM orders")
    source.sql("UPDATE orders SET amount = 3 WHERE id = 1")
    sender.wait(65)
    sender.only_error("HDE03008-E")


@each_database
def test_table_without_a_key(hde, source, destination):
    set_up(hde, source, destination, key="", rows="(1, 1), (1, 1)")
    start(hde)
    source.sql("INSERT INTO orders VALUES (2, -2), (2, -2), (3, 3)")
    source.sql("UPDATE orders SET amount = 2 WHERE id = 2; UPDATE orders SET amount = 4 WHERE id = 3")
    hde.wait()
    assert orders(destination) == [(1, 1), (1, 1), (3, 4)]
    hde.ctl("retry", PAIR)
    assert orders(destination) == orders(source)


def test_retry_touches_only_parked_keys_and_verify_does_not_explain_them_away(hde, source, replica):
    hde.entry("replica")["copy"] = False
    set_up(hde, source, replica, rows="(1, 1)")
    replica.sql("INSERT INTO orders VALUES (99, 99)")
    start(hde)
    hde.ctl("verify")
    source.sql("INSERT INTO orders VALUES (2, -2)")
    assert "1 parked row" in hde.ctl("verify", expect=1).stdout

    replica.sql("ALTER TABLE orders DROP CONSTRAINT positive")
    hde.entry("replica")["sendintvl"] = "1h"
    source.sql("INSERT INTO orders VALUES (3, 3)")
    hde.ctl("retry", PAIR)
    assert orders(replica) == [(2, -2), (3, 3), (99, 99)]


@pytest.mark.parametrize("setting", ["insertonly", "copy"])
def test_retry_without_a_key_writes_no_row_that_the_settings_keep_away(hde, source, replica, setting):
    hde.settings["tables"] = [{"name": "public.orders", "insertonly": setting == "insertonly"}]
    hde.entry("replica")["copy"] = setting != "copy"
    set_up(hde, source, replica, key="", rows="(1, 1)")
    start(hde)
    if setting == "insertonly":
        source.sql("UPDATE orders SET amount = 11")
    before = orders(replica)
    source.sql("INSERT INTO orders VALUES (4, -4)")
    hde.wait()
    replica.sql("ALTER TABLE orders DROP CONSTRAINT positive")
    hde.ctl("retry", PAIR)
    assert orders(replica) == before + [(4, -4)]


def test_parked_row_that_an_insertonly_source_has_deleted_is_not_passed_over(hde, source, replica):
    hde.settings["tables"] = [{"name": "public.orders", "insertonly": True}]
    set_up(hde, source, replica)
    start(hde)
    source.sql("INSERT INTO orders VALUES (2, -2); DELETE FROM orders")
    assert "1 parked row" in hde.ctl("verify", expect=1).stdout
    assert "is only in " + str(hde.state / "shop.parked/replica.jsonl") in hde.ctl("retry", PAIR).stdout
    assert parked_ids(hde) == [2]


def test_retry_says_why_it_could_not_try_a_row(hde, source, replica):
    hde.settings["schemachange"] = "follow"
    hde.entry("replica")["copy"] = False
    set_up(hde, source, replica, key="")
    start(hde)
    source.sql("INSERT INTO orders VALUES (2, -2)")
    hde.wait()
    source.sql("ALTER TABLE orders ADD note text")
    hde.wait()
    retried = hde.ctl("retry", PAIR, expect=1)
    assert listed(retried) == []
    assert "1 row could not be tried" in retried.stdout and f"verify --repair {PAIR} public.orders" in retried.stdout


@pytest.mark.parametrize("destination", ["sqlite"], indirect=True)
def test_destination_that_is_restored_to_before_a_retry_gets_the_row_again(hde, source, destination):
    set_up(hde, source, destination, rows="(1, 1), (2, -2)")
    hde.drain_all()
    destination.sql(f"VACUUM INTO '{hde.folder}/backup'")
    source.sql("UPDATE orders SET amount = 2 WHERE id = 2")
    sender = start(hde)
    hde.ctl("retry", PAIR)
    sender.stop()

    for path in hde.state.glob("replica.db*"):
        path.unlink()
    shutil.copyfile(hde.folder / "backup", destination.path)
    sender = hde.start(PAIR)
    assert "as after a restore" in sender.wait_for_message(PARKED)
    hde.wait()
    assert_equal(source, destination)


def test_retry_swaps_unique_values_and_keeps_the_old_row_of_one_that_is_still_refused(hde, source, replica):
    set_up(hde, source, replica, constraint=f" UNIQUE{POSITIVE}", rows="(1, 1), (2, 2), (3, 3)")
    start(hde)
    source.sql("UPDATE orders SET amount = CASE id WHEN 3 THEN -3 ELSE 3 - id END")
    hde.wait()
    assert hde.status(PAIR)["parked"] == 3
    assert listed(hde.ctl("retry", PAIR, expect=1)) == ["update public.orders (id) = (3)"]
    assert orders(replica) == [(1, 2), (2, 1), (3, 3)]


def test_repair_and_resync_bring_parked_rows_up_to_date_too(hde, source, replica):
    set_up(hde, source, replica, rows="(1, -1), (2, -2), (3, -3)")
    start(hde)
    source.sql("UPDATE orders SET amount = 1 WHERE id = 1")
    hde.ctl("verify", "--repair", expect=1)
    assert (orders(replica), hde.status(PAIR)["parked"]) == ([(1, 1)], 2)

    source.sql("UPDATE orders SET amount = 2 WHERE id = 2")
    hde.ctl("resync", PAIR)
    hde.wait()
    assert (orders(replica), hde.status(PAIR)["parked"]) == ([(1, 1), (2, 2)], 1)


@pytest.mark.parametrize("rejected", ["stop", "park"])
def test_status_names_the_missing_partition_and_the_next_command(hde, source, replica, rejected):
    source.sql(ORDERS.format(key="PRIMARY KEY", constraint=""))
    replica.sql(ORDERS.format(key="PRIMARY KEY", constraint="") + " PARTITION BY RANGE (id)")
    hde.entry("replica")["rejected"] = rejected
    hde.ctl("init")
    hde.drain_all()
    source.sql("INSERT INTO orders VALUES (4711, 1)")
    hde.drain("shop")
    hde.drain(PAIR, expect=65 if rejected == "stop" else 0)
    reason = hde.status(PAIR)["last_error"]
    assert "partition" in reason and "4711" not in reason
    assert reason.endswith(f"hdectl {'skip' if rejected == 'stop' else 'retry'} {PAIR}")


def test_new_enum_label_is_added_rather_than_parked(hde, source, replica):
    source.sql("CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE diary (id int PRIMARY KEY, mood mood)")
    set_up(hde, source, replica)
    start(hde)
    source.sql("ALTER TYPE mood ADD VALUE 'glad'")
    source.sql("INSERT INTO orders VALUES (1, -1); INSERT INTO diary VALUES (1, 'glad')")
    hde.wait()
    assert_equal(source, replica, tables=["diary"])
    assert parked_ids(hde) == [1]


@pytest.mark.parametrize("destination", ["sqlite"], indirect=True)
def test_refusal_that_takes_the_whole_transaction_with_it(hde, source, destination):
    set_up(hde, source, destination, constraint=" NOT NULL ON CONFLICT ROLLBACK", rows="(1, 1), (2, NULL)")
    start(hde)
    source.sql("INSERT INTO orders VALUES (3, 3), (4, NULL), (5, 5), (6, NULL)")
    hde.wait()
    assert (orders(destination), parked_ids(hde)) == ([(1, 1), (3, 3), (5, 5)], [2, 4, 6])
    source.sql("UPDATE orders SET amount = 4 WHERE id = 4")
    assert len(listed(hde.ctl("retry", PAIR, expect=1))) == 2
    assert (4, 4) in orders(destination)


def test_rows_too_large_for_kafka(hde, shop, kafka):
    hde.settings["destinations"].clear()
    topics = kafka.add_to(hde, "replica", options={"message.max.bytes": 2000}, rejected="park")
    shop.sql("UPDATE item SET name = repeat('x', 3000) WHERE id = 2")
    hde.ctl("init")
    start(hde)
    shop.sql("INSERT INTO item SELECT n, repeat('x', 3000 * (n IN (20, 40))::int) FROM generate_series(4, 50) n")
    hde.wait()
    assert parked_ids(hde) == [2, 20, 40]
    assert len(listed(hde.ctl("retry", PAIR, expect=1))) == 3

    shop.sql("UPDATE item SET name = 'short' WHERE length(name) > 100")
    hde.ctl("retry", PAIR)
    assert latest_names(topics) == dict(shop.sql("SELECT id, name FROM item"))


@pytest.mark.parametrize("source_options", ["ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0"])
@pytest.mark.parametrize("destination", ["sqlite", "jsonl"], indirect=True)
def test_bytes_that_are_no_characters_under_a_pool_of_senders(hde, shop, destination):
    hde.entry("replica")["rejected"] = "park"
    hde.settings["sendcontrol"] = "sendmst"
    hde.ctl("init")
    hde.start("shop")
    hde.spawn("hded", "sendmaster", "shop")
    hde.start("shop:1")
    hde.wait()
    shop.sql("INSERT INTO item VALUES (4, convert_from('\\xff', 'SQL_ASCII')), (5, 'fine')")
    hde.wait()
    assert len(listed(hde.ctl("retry", PAIR, expect=1))) == 1
    assert hde.status(PAIR)["last_error"].startswith(PARKED)

    shop.sql("UPDATE item SET name = 'fixed' WHERE id = 4")
    hde.ctl("retry", PAIR)
    if isinstance(destination, JsonLinesFile):
        assert [(e["op"], e["after"]["id"]) for e in destination.events()[3:]] == [("c", 5), ("u", 4), ("r", 4)]
    else:
        assert_equal(shop, destination)


@pytest.mark.long
@pytest.mark.parametrize("destination", ["sqlite"], indirect=True)
def test_sender_stops_at_the_limit_and_a_repair_gets_it_going(hde, source, destination):
    set_up(hde, source, destination, rows="(0, -1)")
    sender = start(hde)
    # Each new key of a parked row is parked too, which is far quicker than having 100,000 rows refused.
    source.sql(
        """SET enable_seqscan = off;
           DO $$ BEGIN FOR n IN 1..100000 LOOP UPDATE orders SET id = n, amount = 1 WHERE id = n - 1; END LOOP;
           END $$"""
    )
    sender.wait(65)
    sender.only_error(LIMIT, "100000", f"hdectl verify --repair {PAIR}")

    hde.ctl("verify", "--repair")
    assert orders(destination) == [(100000, 1)]
    assert (hde.status(PAIR)["parked"], parked_ids(hde)) == (0, [0])


@pytest.mark.parametrize("in_first_copy", [False, True])
def test_kill_at_each_sync_parks_each_row_once(hde, source, replica, in_first_copy):
    trace = hde.folder / "trace"
    set_up(hde, source, replica)
    hde.drain_all()
    hde.env["ASAN_OPTIONS"] = "detect_leaks=0"  # which does not work under strace

    for n in itertools.count(1):
        if in_first_copy:
            source.sql("DELETE FROM orders")
            hde.ctl("resync", "--yes", PAIR)
        source.sql("INSERT INTO orders VALUES (%s, -1), (%s, 1)", [2 * n, 2 * n + 1])
        hde.drain("shop")

        tracer = ["strace", f"--output={trace}", "--trace=fsync", f"--inject=fsync:signal=KILL:when={n}"]
        victim = Worker([*tracer, hde.programs / "hded", "send", "--drain", PAIR], env=hde.env)
        hde.processes.append(victim)
        victim.wait(None)
        if (2 * n + 1, 1) in orders(replica):
            assert parked_ids(hde)[-1] == 2 * n

        hde.drain(PAIR)
        assert parked_ids(hde) == list(range(2, 2 * n + 1, 2))
        assert hde.status(PAIR)["parked"] == (1 if in_first_copy else n)
        assert_same_rows(source, replica, "SELECT * FROM orders WHERE amount > 0", "SELECT * FROM orders")
        if trace.read_text().count("fsync(") < n:
            break
    assert n > 2
