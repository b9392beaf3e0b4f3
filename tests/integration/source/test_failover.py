"""Urls with several hosts, and a source whose standby takes over."""

import contextlib
import socket
from urllib.parse import quote

import pytest

from harness import assert_equal, wait_for
from harness.process import run
from harness.standby import Standby
from shop import add_item

SYNCING = {"sync_replication_slots": "on", "hot_standby_feedback": "on", "primary_slot_name": "standby"}


def test_silent_and_read_only_hosts_are_passed_over(hde, shop, replica):
    with socket.socket(socket.AF_UNIX) as silent, Standby(replica.cluster) as standby:
        silent.bind(str(hde.folder / ".s.PGSQL.5432"))
        silent.listen(16)
        hde.entry("shop")["url"] = shop.url.replace("host=", f"host={quote(str(hde.folder))},/nowhere,")
        hde.entry("replica")["url"] = standby.url_with_primary(replica)
        hde.ctl("init")
        hde.entry("shop")["url"] = shop.url  # each process would lose a second
        sender = hde.start_all()["shop:replica"]
        hde.wait()
        assert_equal(shop, replica)

        standby.catch_up()
        replica.cluster.crash()
        add_item(shop)
        sender.wait_for_message("HDE03002-W")
        hde.wait_for(lambda: "promote a standby" in (hde.status("shop:replica")["last_error"] or ""))
        standby.take_over()
        hde.wait()
        assert_equal(shop, standby.copy_of(replica))


def test_standby_is_refused_as_a_source_and_no_reattach_is_advised(hde, shop):
    hde.ctl("init")
    with Standby(shop.cluster) as standby:
        hde.entry("shop")["url"] = f"{standby.copy_of(shop).url}&port={standby.port}"
        words = "shop is a standby", "the primary's address"
        hde.ctl("check", expect=78).only_error("HDE02006-E", *words)
        hde.ctl("reattach", "--yes", "shop", expect=78).only_error("HDE02006-E", *words)
        hde.drain("shop", expect=69).only_error("HDE02008-E", *words)


@pytest.fixture
def new_standby(hde, shop):
    """A function that gives the source a standby with these settings, and lists both in the server's url."""
    if shop.cluster.version < 17:
        pytest.skip("failover slots came with PostgreSQL 17; see ./run test-against")

    def make(settings):
        standby = stack.enter_context(Standby(shop.cluster, settings))
        hde.entry("shop")["url"] = standby.url_with_primary(shop)
        return standby

    def drop_slot():
        if not shop.cluster.running:
            shop.cluster.start()
        wait_for(lambda: not shop.value("SELECT active FROM pg_replication_slots WHERE slot_name = 'standby'"))
        shop.sql("SELECT pg_drop_replication_slot('standby')")

    shop.sql("SELECT pg_create_physical_replication_slot('standby', true)")
    with contextlib.ExitStack() as stack:
        stack.callback(drop_slot)
        yield make


def await_copy_of_slot(hde, shop, standby):
    """The copy is usable once the slot has got past where the standby first saw it, which takes some log."""

    def synced():
        shop.sql("SELECT pg_log_standby_snapshot()")
        return standby.admin.sql("SELECT 1 FROM pg_replication_slots WHERE synced AND NOT temporary")

    hde.wait_for(synced, "the standby to have the slot")


def test_promotion_with_a_failover_slot_needs_no_command(hde, shop, replica, new_standby):
    audit = hde.add_json_lines("audit")
    standby = new_standby({"primary_slot_name": "standby"})
    hde.ctl("init")
    check = hde.ctl("check")
    check.message("HDE06024-W", "sync_replication_slots = on, hot_standby_feedback = on.")
    check.message("HDE06024-W", "add standby to synchronized_standby_slots")

    standby.settings.update(SYNCING)
    standby.restart()
    shop.cluster.settings["synchronized_standby_slots"] = "standby"
    shop.cluster.restart()
    workers = hde.start_all()
    await_copy_of_slot(hde, shop, standby)
    assert hde.ctl("check").messages("HDE06024-W") == []

    add_item(shop, "delivered before")
    hde.wait()
    standby.fall_behind()
    add_item(shop, "lost with the primary, so never to be delivered")
    standby.take_over()
    primary = standby.copy_of(shop)
    add_item(primary, "after")
    hde.wait()

    assert_equal(primary, replica, audit)
    assert all(worker.running and not worker.messages("-E") for worker in workers.values())
    assert len(workers["shop:replica"].messages("HDE03011-I")) == 1


def test_rows_that_a_copy_has_taken_from_a_lost_timeline_are_noticed(hde, shop, replica):
    """The slot and the ring fit the new primary, as they do with a failover slot. Only the copy was ahead."""
    hde.ctl("init")
    hde.drain("shop")
    with Standby(shop.cluster) as standby:
        standby.fall_behind()
        standby.stop()
        shop.sql("CHECKPOINT")
        slot = "data/pg_replslot/hde_00_shop"
        run(["cp", "--archive", shop.cluster.folder / slot, standby.folder / slot])
        standby.start()

        add_item(shop, "lost")
        shop.sql("SELECT pg_switch_wal()")  # further than the standby gets by itself
        hde.drain("shop:replica")
        standby.take_over()
        primary = standby.copy_of(shop)
        hde.entry("shop")["url"] = standby.url_with_primary(shop)
        hde.ctl("wait", "--timeout", "5", expect=65).only_error("HDE02011-E", "hdectl reattach shop")
        hde.drain("shop", expect=65).only_error("HDE02011-E", "promoted at", "hdectl reattach shop")

        drop_slot = "SELECT pg_drop_replication_slot('hde_00_shop');"
        assert drop_slot in hde.ctl("reattach", "shop").stdout
        hde.drain_all()
        assert_equal(primary, replica)

        # The former primary comes back as it was, and must not take the destinations back with it.
        shop.cluster.start()
        for command in (["check"], ["reattach", "--force", "shop"]):
            hde.ctl(*command, expect=78).only_error("HDE02006-E", "a primary too")
        hde.entry("shop")["url"] = shop.url
        hde.drain("shop", expect=65).only_error("HDE02011-E", "former primary")
        hde.ctl("reattach", "shop", expect=1).only_error("HDE00011-E", "former primary", "--yes")

        # As a standby, it keeps log for a slot that nobody reads.
        hde.entry("shop")["url"] = standby.url_with_primary(shop)
        shop.cluster.stop()
        (shop.cluster.folder / "data/standby.signal").touch()
        shop.cluster.start()
        try:
            hde.ctl("check").message("HDE02014-W", "still has a slot", drop_slot)
        finally:
            shop.cluster.stop()
            (shop.cluster.folder / "data/standby.signal").unlink()
            shop.cluster.start()
