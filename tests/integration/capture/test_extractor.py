"""The extractor and its source."""

import pytest

from harness import assert_equal
from shop import add_item, names


def slot_has_passed(source, position):
    return source.value(
        "SELECT confirmed_flush_lsn >= %s FROM pg_replication_slots WHERE slot_name = 'hde_00_shop'", [position]
    )


def alter_idle_slot(hde, source, statement):
    hde.wait_for(lambda: not source.value("SELECT bool_or(active) FROM pg_replication_slots"))
    source.sql(statement)


@pytest.mark.parametrize("target", ["shop", "shop:replica"])
def test_second_worker_is_refused_and_the_first_goes_on(copied, shop, replica, target):
    copied.start_all()
    copied.wait_for_state(target, "running")
    copied.drain(target, expect=1).only_error("HDE00010-E")
    assert copied.status(target)["state"] == "running"
    add_item(shop)
    copied.wait()
    assert_equal(shop, replica)


def test_transactions_arrive_in_commit_order(hde, shop, set_up):
    audit = hde.add_json_lines("audit")
    set_up()
    with shop.session() as slow:
        slow.execute("BEGIN; INSERT INTO item (name) VALUES ('begun first')")
        add_item(shop, "committed first")
        hde.drain_all()
        assert audit.events()[-1]["after"]["name"] == "committed first"
        slow.execute("COMMIT")
    hde.drain_all()
    assert [event["after"]["name"] for event in audit.events()[4:]] == ["committed first", "begun first"]


def test_drain_includes_a_commit_that_the_source_has_not_synced_yet(copied, shop, replica):
    shop.sql("SET synchronous_commit = off; INSERT INTO item (name) VALUES ('hasty')")
    copied.drain_all()
    assert names(replica)[-1] == "hasty"


def test_log_is_released_while_only_other_tables_change(copied, shop):
    copied.start("shop")
    shop.sql("CREATE SCHEMA private; CREATE TABLE private.noise AS SELECT generate_series(1, 10000)")
    position = shop.value("SELECT pg_current_wal_lsn()")
    copied.wait_for(lambda: slot_has_passed(shop, position), "the slot to move on")


def test_log_is_released_once_it_is_in_the_ring_with_no_sender_running(copied, shop, replica):
    copied.start("shop")
    add_item(shop)
    position = shop.value("SELECT pg_current_wal_lsn()")
    copied.wait_for(lambda: slot_has_passed(shop, position), "the slot to move on")
    shop.cluster.stop()
    copied.drain("shop:replica")
    assert names(replica)[-1] == "another"


def test_outage_of_the_source_is_logged_at_its_start_and_its_end(copied, shop, replica):
    extractor = copied.start_all()["shop"]
    copied.wait_for_state("shop", "running")
    shop.cluster.stop()
    extractor.wait_for_message("HDE02009-W")
    copied.wait_for_state("shop", "connecting")

    shop.cluster.start()
    add_item(shop)
    copied.wait()
    assert_equal(shop, replica)
    extractor.message("HDE02009-W")
    extractor.message("HDE02010-I")


def test_drain_gives_69_when_the_source_is_down(copied, shop):
    shop.cluster.stop()
    copied.drain("shop", expect=69).only_error("HDE02008-E", "shop")


def test_what_a_crashed_source_sends_again_is_dropped(destination, copied, shop):
    shop.cluster.crash()  # it forgets how far the slot was confirmed
    shop.cluster.start()
    add_item(shop)
    copied.drain_all()
    assert_equal(shop, destination)


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT pg_drop_replication_slot('hde_00_shop')",
        "SELECT pg_replication_slot_advance('hde_00_shop', pg_current_wal_lsn())",
        "SELECT pg_drop_replication_slot('hde_00_shop'), pg_create_logical_replication_slot('hde_00_shop', 'pgoutput')",
    ],
    ids=["dropped", "moved on", "made anew"],
)
def test_slot_that_has_lost_changes_stops_the_extractor_until_a_reattach(copied, shop, replica, statement):
    add_item(shop, "missed")
    alter_idle_slot(copied, shop, statement)
    copied.drain("shop", expect=65).only_error("HDE02011-E", "hde_00_shop", "hdectl reattach shop")
    assert copied.status("shop")["state"] == "failed"

    copied.ctl("reattach", "shop")
    copied.drain_all()
    assert_equal(shop, replica)


def test_extractor_does_not_pass_for_a_synchronous_standby(copied, shop):
    shop.cluster.settings.update(synchronous_standby_names="*", synchronous_commit="local")
    shop.cluster.restart()
    copied.drain("shop", expect=78).only_error("HDE02006-E", "synchronous_standby_names")
