"""Settings of a slot, and of the source, that keep hde from using the slot."""

import pytest

from harness import wait_for


def create_slot(source, two_phase):
    source.sql("SELECT pg_create_logical_replication_slot('kept', 'pgoutput', false, %s)", [two_phase])


def test_borrowed_slot_with_two_phase_is_refused(hde, shop):
    words = "two_phase", "SELECT pg_drop_replication_slot('kept'); SELECT pg_create_logical_replication_slot('kept'"
    hde.entry("shop")["slot"] = "kept"
    create_slot(shop, True)
    for command in ("check", "init"):
        hde.ctl(command, expect=78).only_error("HDE02006-E", *words)

    # The extractor says the same if someone replaces the slot later.
    shop.sql("SELECT pg_drop_replication_slot('kept')")
    create_slot(shop, False)
    hde.ctl("init")
    shop.sql("SELECT pg_drop_replication_slot('kept')")
    create_slot(shop, True)
    hde.drain("shop", expect=78).only_error("HDE02006-E", *words)


def test_idle_slot_timeout_is_warned_of_and_named_when_it_strikes(hde, shop):
    if shop.cluster.version < 18:
        pytest.skip("idle_replication_slot_timeout came with PostgreSQL 18")
    assert "idle_replication_slot_timeout" not in hde.ctl("check").output
    hde.ctl("init")
    shop.cluster.settings["idle_replication_slot_timeout"] = "1s"
    shop.cluster.restart()

    def slot_is_lost():
        shop.sql("CHECKPOINT")
        return shop.value("SELECT wal_status = 'lost' FROM pg_replication_slots WHERE database = current_database()")

    wait_for(slot_is_lost)
    hde.ctl("check", expect=65).message("HDE02014-W", "longer than 1s", "idle_replication_slot_timeout")
    error = hde.drain("shop", expect=65).only_error("HDE02011-E", "idle_replication_slot_timeout", "hdectl reattach")
    assert "max_slot_wal_keep_size" not in error
