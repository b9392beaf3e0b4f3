"""hdectl status, wait, queue, resync and drop."""

import json
import os
import pty

import pytest

from harness import assert_equal
from shop import add_bulk, add_item, names


def answer_on_terminal(hde, answer, *arguments):
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, f"{answer}\n".encode())
        command = hde.spawn("hdectl", *arguments, stdin=terminal)
        command.wait(None)
        return command
    finally:
        os.close(keyboard)
        os.close(terminal)


def test_status_of_a_healthy_installation(copied, shop):
    copied.start_all()
    before = copied.status("shop")
    shop.sql("UPDATE item SET name = upper(name)")
    copied.wait()
    copied.wait_for(lambda: copied.ctl("status", expect=None).status == 0)

    (node,) = copied.status()["nodes"]
    (server,) = node["servers"]
    (destination,) = server["destinations"]
    assert node["name"] == "node"
    assert set(server) >= {"position", "source_lag_bytes", "source_retained_bytes"}
    assert (server["state"], server["last_error"], server["left_out"]) == ("running", None, [])
    assert server["changes"] == before["changes"] + 4
    assert server["queue"].items() >= {"files": 3, "current": 1, "size_bytes": 3 << 20, "held_by": []}.items()
    assert set(destination) >= {"position", "lag_seconds"}
    assert (destination["state"], destination["last_error"], destination["backlog_bytes"]) == ("running", None, 0)
    assert destination["changes"] == before["destinations"][0]["changes"] + 4

    lines = copied.ctl("status").stdout.splitlines()
    for name in ("shop", "replica"):
        assert any(name in line and "running" in line for line in lines)


@pytest.mark.parametrize("target", ["shop", "shop:replica"])
def test_worker_that_has_ended_never_shows_running(copied, target):
    worker = copied.start(target)
    copied.wait_for_state(target, "running")
    worker.stop()
    assert copied.status(target)["state"] == "stopped"

    worker = copied.start(target)
    copied.wait_for_state(target, "running")
    worker.kill()
    assert copied.status(target)["state"] in ("stopped", "failed")
    copied.ctl("status", expect=3)


def test_backlog_and_lag_show_while_a_sender_is_stopped(copied, shop):
    copied.start("shop")
    add_bulk(shop, 500)
    copied.wait_for(lambda: copied.status("shop:replica")["backlog_bytes"] >= 500 << 10)
    copied.wait_for(lambda: copied.status("shop:replica")["lag_seconds"] >= 0.5)
    assert copied.status("shop")["queue"]["used_bytes"] >= 500 << 10


def test_wait_outlasts_workers_that_are_not_running_or_were_killed(copied, shop, replica):
    sender = copied.start("shop:replica")
    copied.wait_for_state("shop:replica", "running")
    sender.kill()
    add_item(shop)
    waiting = copied.spawn("hdectl", "wait")
    copied.ctl("wait", "--timeout", "1", expect=1).only_error("HDE00011-E", "shop")
    assert waiting.running

    copied.start_all()
    waiting.wait()
    assert_equal(shop, replica)


def test_wait_covers_the_first_copy(hde, shop, replica):
    add_bulk(shop, 5000)
    hde.ctl("init")
    hde.start_all()
    hde.wait()
    assert_equal(shop, replica)


def test_wait_fails_at_once_for_a_worker_that_stopped_on_an_error(copied, shop, replica):
    replica.sql("DELETE FROM item")
    shop.sql("UPDATE item SET name = 'x'")
    copied.start_all()["shop:replica"].wait(65)
    waiting = copied.ctl("wait", expect=None)
    assert waiting.status in (1, 65)
    assert "replica" in waiting.stderr and "HDE03008-E" in waiting.stderr


def test_wait_gives_69_when_the_source_is_down(copied, shop):
    shop.cluster.stop()
    copied.ctl("wait", "--timeout", "1", expect=69).only_error("HDE02008-E")


def test_queue_shows_the_ring_file_by_file(copied):
    listing = copied.ctl("queue", "shop").stdout
    assert [name for name in ("queue.001", "queue.002", "queue.003") if name not in listing] == []


def test_queue_dump_gives_the_changes_without_the_source_and_consumes_nothing(copied, shop, replica):
    shop.psql("UPDATE item SET name = 'rye' WHERE id = 2; DELETE FROM item WHERE id = 1")
    copied.drain("shop")
    shop.cluster.stop()

    events = [json.loads(line) for line in copied.ctl("queue", "--dump", "shop").stdout.splitlines()]
    update, delete = events[-2:]
    assert (update["op"], update["after"], update["source"]["table"]) == ("u", {"id": 2, "name": "rye"}, "item")
    assert (delete["op"], delete["before"]["id"]) == ("d", 1)
    copied.drain("shop:replica")
    assert names(replica) == ["rye", "cheese", "dates"]


def test_resync_is_taken_up_by_a_running_sender(destination, copied, shop):
    sender = copied.start_all()["shop:replica"]
    copied.wait_for_state("shop:replica", "running")
    copied.ctl("resync", "shop:replica")
    add_item(shop)
    copied.wait()
    assert_equal(shop, destination)
    sender.message("HDE03012-I")


def test_resync_of_one_table_leaves_the_others_alone(hde, shop, replica, set_up):
    shop.sql("CREATE TABLE shelf (id int PRIMARY KEY); INSERT INTO shelf VALUES (1)")
    set_up()
    replica.sql("UPDATE item SET name = 'spoilt'; INSERT INTO shelf VALUES (99)")
    shop.sql("INSERT INTO shelf VALUES (2); INSERT INTO item (name) VALUES ('eggs')")
    hde.ctl("resync", "--yes", "shop:replica", "public.item")
    hde.drain_all()
    assert_equal(shop, replica, tables=["item"])
    assert replica.column("SELECT id FROM shelf ORDER BY id") == [1, 2, 99]


def test_resync_refuses_a_table_that_is_not_sent(copied):
    resync = copied.ctl("resync", "--yes", "shop:replica", "public.absent", expect=None)
    assert resync.status != 0
    resync.only_error("-E", "public.absent")
    assert copied.drain("shop:replica").messages("HDE03011-I") == []


def test_resync_asks_on_a_terminal(copied, shop, replica):
    replica.sql("UPDATE item SET name = 'spoilt'")
    assert answer_on_terminal(copied, "no", "resync", "shop:replica").status == 1
    copied.drain_all()
    assert set(names(replica)) == {"spoilt"}

    assert answer_on_terminal(copied, "yes", "resync", "shop:replica").status == 0
    copied.drain_all()
    assert_equal(shop, replica)


def test_drop_does_nothing_without_consent(copied, shop):
    refused = copied.ctl("drop", "shop", expect=None)
    assert refused.status != 0 and "--yes" in refused.stderr
    assert answer_on_terminal(copied, "no", "drop", "shop").status == 1
    assert shop.slots() == ["hde_00_shop"]


def test_drop_of_a_server_removes_slot_publications_and_state_but_no_rows(copied, shop, replica):
    copied.ctl("drop", "--yes", "shop")
    assert (shop.slots(), shop.publications()) == ([], [])
    assert not (copied.state / "shop").exists()
    assert_equal(shop, replica)
    copied.ctl("init")


def test_drop_of_a_server_is_refused_while_its_extractor_runs(copied, shop):
    copied.start("shop")
    copied.wait_for_state("shop", "running")
    copied.ctl("drop", "--yes", "shop", expect=1).only_error("HDE00010-E")
    assert shop.slots() == ["hde_00_shop"]


def test_dropped_destination_that_is_still_configured_needs_a_resync(copied, shop, replica):
    copied.ctl("drop", "--yes", "shop:replica")
    assert copied.status("shop:replica")["state"] == "needs-resync"
    add_item(shop)
    copied.drain("shop")
    copied.drain("shop:replica", expect=65).only_error("HDE03010-E", "resync")

    copied.ctl("resync", "--yes", "shop:replica")
    copied.drain_all()
    assert_equal(shop, replica)


def test_destination_gone_from_the_configuration_is_orphaned_until_dropped(hde, set_up):
    hde.add_sqlite("edge")
    set_up()
    hde.settings["destinations"].remove(hde.entry("edge"))
    assert hde.status("shop:edge")["state"] == "orphaned"
    hde.ctl("drop", "--yes", "shop:edge")
    assert [destination["name"] for destination in hde.status("shop")["destinations"]] == ["replica"]
    hde.ctl("drop", "--yes", "shop:edge", expect=2).only_error("HDE00001-E", "no destination named edge")


def test_drop_that_fails_halfway_can_be_run_again(hde, set_up):
    hde.add_sqlite("edge")
    set_up()
    hde.settings["destinations"].remove(hde.entry("edge"))
    mark = hde.state / "shop" / "stopped.edge"
    mark.mkdir()
    hde.ctl("drop", "--yes", "shop:edge", expect=1).only_error("HDE00005-E", "stopped.edge")

    mark.rmdir()
    mark.touch()
    hde.ctl("drop", "--yes", "shop:edge")
    assert not mark.exists()
