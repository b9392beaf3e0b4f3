"""The commands of docs/recovery.md, on a running node."""

import re

import pytest

from harness import assert_equal
from harness.machine import EXTRACTOR, SENDER, add_item
from harness.pages import Page
from harness.standby import Standby

EDGE = "hde-send@shop:edge.service"


@pytest.fixture
def page(hde):
    return Page("recovery.md", hde)


def add_mib(source, mib):
    for _ in range(10 * mib):
        source.sql("INSERT INTO item (name) SELECT repeat(md5(n::text), 32) FROM generate_series(1, 100) n")


def fill_ring(hde, source, replica, mib):
    replica.cluster.stop()
    add_mib(source, mib)
    hde.wait_for_state("shop", "queue-full")


def test_full_ring_and_each_way_out(hde, source, replica, page):
    edge = hde.add_sqlite("edge")
    hde.bring_up()

    fill_ring(hde, source, replica, 4)
    (status,) = page.run("The ring is full", expect={"hdectl status": 3})
    assert "held by replica" in status.stdout
    assert re.search(r"the source retains [\d.]+ MiB of WAL", status.stdout)
    replica.cluster.start()
    page.run("Bring it back")
    assert_equal(source, replica, edge)

    fill_ring(hde, source, replica, 4)
    page.run("Give it up")
    hde.wait("shop:edge")
    assert_equal(source, edge)
    replica.cluster.start()
    page.run("Take it back later")
    assert_equal(source, replica, edge)

    # To a folder that the units could not write to, while one sender is to stay stopped.
    hde.ctl("stop", "shop:replica")
    add_mib(source, 4)
    hde.entry("shop").update(qufiles=None, queuesize="4M", qufile001="/mnt/new/1.q", qufile002="/mnt/new/2.q")
    hde.ctl("reload", expect=78).only_error("HDE06020-E", "hdectl resize shop")
    page.run("Make room")
    assert set(hde.workers()) == {EXTRACTOR, EDGE}
    assert hde.get("shop", "QueueSizeBytes") == 8 << 20
    hde.wait("shop:edge")
    hde.ctl("reload")
    hde.ctl("start")
    hde.settle()
    assert_equal(source, replica, edge)


@pytest.mark.parametrize("control", ["nodemst", "sendmst"])
def test_detached_destination_is_repaired_when_it_is_back_unless_it_was_stopped(hde, source, replica, control):
    hde.settings["sendcontrol"] = control
    hde.entry("replica")["whenfull"] = "detach"
    hde.bring_up()

    replica.cluster.stop()
    add_mib(source, 4)
    hde.wait_for(lambda: hde.get("shop:replica", "Detached"))
    replica.cluster.start()
    hde.settle()
    assert_equal(source, replica)

    hde.ctl("stop", "shop:replica")
    add_mib(source, 4)
    hde.wait_for(lambda: hde.get("shop:replica", "Detached"))
    assert "is not running" in hde.ctl("wait", "--timeout=3", expect=1).stderr
    assert hde.get("shop:replica", "State") == "stopped"
    hde.ctl("start", "shop:replica")
    hde.settle()
    assert_equal(source, replica)
    assert len(hde.journal("HDE03033-I")) == 2


def test_restored_destination_catches_up_from_the_ring_or_says_that_it_cannot(hde, source, replica, page):
    hde.bring_up()
    replica.sql("CREATE SCHEMA hde_backup; CREATE TABLE hde_backup.item AS TABLE item;"
                "CREATE TABLE hde_backup.position AS TABLE hde.position")

    def restore():
        """Under the running sender, which loses not even its connection."""
        replica.sql("TRUNCATE item, hde.position; INSERT INTO item TABLE hde_backup.item;"
                    "INSERT INTO hde.position TABLE hde_backup.position")

    def rows(database):
        return database.sql("SELECT * FROM item ORDER BY id")

    add_item(source)
    hde.wait()
    restore()
    page.run("A restored destination")
    assert rows(replica) == rows(source)
    assert len(hde.journal("HDE03013-W")) == len(hde.journal("HDE03011-I")) == 1

    add_mib(source, 4)
    hde.wait()
    restore()
    (wait,) = page.run("A restored destination", expect={"hdectl wait": 65})
    wait.only_error("HDE00011-E", "hdectl resync shop:replica")
    assert hde.status("shop:replica")["state"] == "needs-resync"
    page.run("If the ring does not reach back")
    assert rows(replica) == rows(source)


def test_failover_to_a_standby_that_was_behind_the_ring(hde, source, replica, page):
    edge = hde.add_sqlite("edge")
    hde.entry("shop")["url"] += ",/srv/shop&port=5432,5433"
    hde.bring_up()
    untouched = replica.value("SELECT xmin::text FROM item WHERE name = 'cheese'")

    with Standby(source.cluster) as standby:
        (check,) = page.run("Failing over without a command")
        assert check.messages("HDE06024-W")

        standby.fall_behind()
        source.sql("DELETE FROM item WHERE name = 'apple'; UPDATE item SET name = 'lost' WHERE name = 'bread'")
        add_mib(source, 1)
        hde.wait()
        standby.take_over()
        primary = standby.copy_of(source)
        add_item(primary, "after the failover")

        hde.wait_for_state("shop", "failed")
        assert "hdectl reattach shop" in hde.status("shop")["last_error"]
        page.run("A failover or a lost slot")
        assert set(hde.workers()) == {EXTRACTOR, SENDER, EDGE}
        assert_equal(primary, replica, edge)
        assert replica.value("SELECT xmin::text FROM item WHERE name = 'cheese'") == untouched

        # These are at positions that the destinations had passed on the lost timeline.
        add_item(primary, "later")
        hde.settle()
        assert_equal(primary, replica, edge)
