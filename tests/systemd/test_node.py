"""A node, steered with systemctl and watched with busctl and journalctl."""

import json

from harness import assert_equal, render_config, wait_for
from harness.machine import EXTRACTOR, NODE, SENDER, add_item
from soak import bank

MASTER = "hde-master.service"

# 4 MB that do not compress well, in transactions of 50 kB: more than the ring holds.
BULK = """INSERT INTO item (name)
          SELECT (SELECT string_agg(md5(random()::text || n || part), '') FROM generate_series(1, 32) part)
          FROM generate_series(1, 50) n;""" * 80


def test_three_lines_and_two_commands_replicate_and_a_stop_leaves_no_worker(hde, source, replica):
    hde.run("mount", "--mkdir", "--bind", "/srv/shop", "/run/postgresql")
    hde.settings = {
        "servers": [{"name": "shop", "url": f"postgresql://postgres@/{source.name}"}],
        "destinations": [{"name": "replica", "url": hde.url(replica)}],
        "tables": ["public.*"],
    }
    assert len(render_config(hde.settings).splitlines()) == 3

    hde.bring_up()
    add_item(source)
    hde.wait()
    assert_equal(source, replica)
    assert set(hde.workers()) == {EXTRACTOR, SENDER}
    assert hde.get("shop", "QueueFull") is False
    assert hde.run("ps", "--no-headers", "-C", "hded", "-o", "user").stdout.split() == ["hde"] * 4

    # If the sandbox denied the FIFO or epoll, the sender would poll, and nothing else would show it.
    def holds_open(unit, name):
        return name in hde.run("ls", "-l", f"/proc/{hde.show(unit, 'MainPID')}/fd", expect=None).stdout

    assert holds_open(EXTRACTOR, "shop/wakeup")
    hde.wait_for(lambda: holds_open(SENDER, "shop/wakeup") and holds_open(SENDER, "eventpoll"))

    assert hde.status()["nodes"][0]["state"] == "running"
    hde.wait_for(lambda: hde.show(NODE, "StatusText") == "1 server, 2 of 2 workers in order")
    for unit in (NODE, EXTRACTOR, SENDER, MASTER):
        assert hde.show(unit, "StatusText")
        assert hde.show(unit, "WatchdogUSec") == "1min"
    files = {f"{name}.{kind}{n}" for name in ("master", "node") for kind in ("err", "trc") for n in (1, 2)}
    assert files <= {path.name for path in hde.path("/var/log/hde").iterdir()}

    hde.systemctl("stop", NODE)
    assert hde.workers() == {}
    assert hde.show(NODE, "Result") == "success"
    node = json.loads(hde.ctl("status", "--json", expect=3).stdout)["nodes"][0]
    assert {node["state"], node["servers"][0]["state"], node["servers"][0]["destinations"][0]["state"]} == {"stopped"}


def test_full_ring_is_shown_warned_of_once_and_ends_by_itself(hde, source, replica):
    hde.settings["send_delay_limit_time"] = hde.settings["extract_delay_limit_time"] = "3s"
    hde.bring_up()

    replica.cluster.stop()
    source.psql(BULK)
    hde.wait_for(lambda: hde.get("shop", "QueueFull"))
    assert hde.get("shop", "State") == "queue-full"
    assert hde.status("shop")["queue"]["held_by"] == ["replica"]
    assert "FULL, held by replica" in hde.ctl("status", expect=3).stdout
    hde.wait_for_journal("HDE02015-W")
    hde.wait_for_journal("HDE03014-W")
    assert hde.get("shop:replica", "LagUSec") > 3_000_000
    assert hde.get("shop:replica", "BacklogBytes") > 2 << 20
    assert "shop is queue-full" in hde.show(NODE, "StatusText")

    (full,) = hde.journal("HDE01001-W")
    assert full["MESSAGE"].startswith("HDE01001-W ") and "replica" in full["MESSAGE"]
    assert (full["PRIORITY"], full["HDE_NODE"], full["HDE_SERVER"]) == ("4", "node", "shop")
    assert "Nothing is lost" in " ".join(
        word for word in hde.run("journalctl", "-x", f"MESSAGE_ID={full['MESSAGE_ID']}").stdout.split() if word != "░░"
    )

    replica.cluster.start()
    hde.wait_for_journal("HDE01002-I")
    hde.wait()
    assert_equal(source, replica)
    assert hde.get("shop", "QueueFull") is False
    for warning, all_clear in (("HDE02015-W", "HDE02016-I"), ("HDE03014-W", "HDE03015-I")):
        hde.wait_for(lambda: len(hde.journal(all_clear)) == len(hde.journal(warning)))
    assert hde.journal("HDE03014-W")[0]["HDE_DESTINATION"] == "replica"
    assert len(hde.journal("HDE01001-W")) == 1


def test_workers_outlive_the_masters_and_the_bus(hde, source, replica):
    source.sql(bank.SCHEMA)
    hde.bring_up()
    workers = hde.workers()

    with bank.Load(source, 0):
        hde.systemctl("kill", "--signal=STOP", NODE, MASTER)
        frozen_at = source.value("SELECT n FROM turn")
        wait_for(lambda: replica.value("SELECT n FROM turn") > frozen_at + 10)
        hde.kill(MASTER)
        hde.kill(NODE)
        bank.assert_whole(replica)
    assert hde.journal("HDE04013-I")
    assert hde.workers() == workers

    before = hde.show(NODE, "MainPID")
    hde.systemctl("restart", "dbus.service")
    wait_for(lambda: hde.show(NODE, "MainPID") not in (before, "0") and hde.show(NODE, "ActiveState") == "active")
    assert hde.get("shop", "State") == "running"

    add_item(source)
    hde.wait()
    assert_equal(source, replica)
    assert hde.workers() == workers

    hde.systemctl("stop", NODE)
    assert hde.workers() == {}


def test_hdectl_stops_the_workers_of_a_node_master_that_has_failed(hde):
    hde.write(f"/etc/systemd/system/{NODE}.d/restart.conf", "[Service]\nRestart=no\n")
    hde.bring_up()
    workers = hde.workers()
    hde.systemctl("kill", "--signal=KILL", NODE)
    wait_for(lambda: hde.show(NODE, "ActiveState") == "failed")

    assert hde.workers() == workers
    hde.ctl("stop", "node")
    assert hde.workers() == {}


def test_watchdog_replaces_a_process_that_hangs_and_spares_those_that_idle(hde, source, replica):
    hde.write("/etc/systemd/system/hde-.service.d/watchdog.conf", "[Service]\nWatchdogSec=4s\nWatchdogSignal=KILL\n")
    hde.bring_up()
    hde.status()
    others = {unit: hde.show(unit, "MainPID") for unit in (NODE, EXTRACTOR, MASTER)}

    hung = hde.workers()[SENDER]
    hde.systemctl("kill", "--signal=STOP", SENDER)
    wait_for(lambda: hde.workers().get(SENDER, hung) != hung)
    add_item(source)
    hde.wait()
    assert_equal(source, replica)
    assert {unit: hde.show(unit, "MainPID") for unit in others} == others


def assert_start_fails(hde, code):
    hde.systemctl("start", NODE, expect=1)
    assert [hde.show(NODE, name) for name in ("ActiveState", "ExecMainStatus", "NRestarts")] == ["failed", "78", "0"]
    assert hde.workers() == {}
    (entry,) = hde.journal(code)

    hde.ctl("start", expect=78).only_error(code)
    node = hde.status()["nodes"][0]
    assert node["state"] == "failed" and node["last_error"].startswith(code)
    return entry


def test_start_fails_on_a_prep_file_from_before_init(hde, source, replica):
    hde.ctl("init")
    hde.ctl("init", "--force", "--no-prep")
    assert "hdeprep" in assert_start_fails(hde, "KFRB00713-E")["MESSAGE"]

    hde.prep()
    hde.systemctl("start", NODE)
    hde.wait()
    assert_equal(source, replica)
    assert hde.status()["nodes"][0]["last_error"] is None


def test_start_fails_on_a_definition_that_changed_after_hdeprep(hde, source):
    hde.ctl("init")
    source.sql("ALTER TABLE item ADD COLUMN note text")
    entry = assert_start_fails(hde, "KFRB00866-E")
    assert (entry["HDE_SERVER"], entry["HDE_TABLE"]) == ("shop", "public.item")
    assert "note" in entry["MESSAGE"]

    # No extractor will run and see that the source now rejects the application's updates.
    source.sql("ALTER TABLE item DROP CONSTRAINT item_pkey")
    hde.systemctl("start", NODE, expect=1)
    assert hde.wait_for(lambda: hde.journal("HDE02021-E"))[0]["HDE_TABLE"] == "public.item"
    assert source.sql("UPDATE item SET note = 'taken' RETURNING id")


def test_start_goes_on_unchecked_while_the_source_is_down(hde, source, replica):
    hde.ctl("init")
    source.cluster.stop()
    hde.systemctl("start", NODE)
    assert hde.journal("KFRB00868-W")
    hde.wait_for(lambda: hde.get("shop", "State") == "connecting")

    source.cluster.start()
    hde.wait_for_state("shop", "running")
    hde.wait()
    assert_equal(source, replica)


def test_sender_that_stopped_on_an_error_stays_down_until_a_resync_or_a_skip_is_asked_for(hde, source, replica):
    replica.sql("CREATE TABLE item (id int PRIMARY KEY, name text); INSERT INTO item VALUES (9, 'stale')")
    hde.settings["destinations"][0]["copy"] = False
    hde.bring_up()
    source.sql("DELETE FROM item WHERE name = 'apple'")

    hde.wait_for(lambda: hde.show(SENDER, "ActiveState") == "failed")
    assert (hde.show(SENDER, "ExecMainStatus"), hde.show(SENDER, "NRestarts")) == ("65", "0")
    assert hde.get("shop:replica", "State") == "failed"
    assert hde.get("shop:replica", "LastError").startswith("HDE03008-E")
    assert hde.get("shop", "State") == "running"

    sender = ("org.hde.Node1.node", "/org/hde/server/shop/replica", "org.hde.Sender1")
    hde.run("busctl", "call", *sender, "Resync", "as", "0")
    hde.wait_for_state("shop:replica", "running")
    hde.wait()
    assert replica.sql("DELETE FROM item WHERE id = 9 RETURNING name") == [("stale",)]  # an archive keeps its rows
    assert_equal(source, replica)

    replica.sql("ALTER TABLE item ADD CHECK (name <> 'bad')")
    for n, command in enumerate([("busctl", "call", *sender, "Skip"), ("hdectl", "skip", "shop:replica")], 1):
        source.sql("INSERT INTO item (name) VALUES ('bad'), ('good')")
        hde.wait_for(lambda: hde.show(SENDER, "ActiveState") == "failed")
        hde.run(*command)
        hde.wait()
        assert replica.value("SELECT count(*) FROM item WHERE name = 'good'") == n
    assert hde.status("shop:replica")["skipped"] == 2
    files = hde.run("find", "/var/lib/hde/shop.skipped", "-type", "f", "-printf", "%u %m,")
    assert files.stdout == "hde 600," * 2


def test_extractor_that_a_new_definition_stopped_goes_on_after_hdeprep(hde, source):
    hde.bring_up()
    source.sql("ALTER TABLE item ADD COLUMN note text")
    add_item(source)
    hde.wait_for(lambda: hde.show(EXTRACTOR, "ActiveState") == "failed")
    assert hde.get("shop", "LastError").startswith("KFRB00866-E")

    hde.prep()
    hde.wait_for_state("shop", "running")


def test_server_gets_workers_only_once_it_has_a_table(hde, source, replica):
    source.sql("DROP TABLE item")
    hde.ctl("init")
    hde.systemctl("start", NODE)
    assert hde.workers() == {}
    assert source.slots() == []
    assert "no table to send" in hde.ctl("status").stdout

    source.sql("CREATE TABLE late (id int PRIMARY KEY); INSERT INTO late VALUES (1)")
    hde.prep()
    hde.wait_for_state("shop:replica", "running")
    hde.wait()
    assert_equal(source, replica)
