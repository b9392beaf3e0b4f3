"""What may happen to a source, or to the clock, while hde runs."""

import glob
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Cluster, assert_equal
from shop import ITEM, RING_FULL_KIB, add_bulk, add_item, names


def set_while_running(cluster, name, value):
    cluster.admin.sql(f"ALTER SYSTEM SET {name} = %s", [value])
    cluster.admin.sql("SELECT pg_reload_conf()")


@pytest.fixture
def reconfigured(source):
    """Takes back what ALTER SYSTEM has set."""
    yield
    source.cluster.admin.sql("ALTER SYSTEM RESET ALL")
    source.cluster.admin.sql("SELECT pg_reload_conf()")


def streams(source):
    return source.column("SELECT pid FROM pg_stat_replication WHERE state = 'streaming'")


def test_stall_longer_than_wal_sender_timeout_loses_nothing(copied, shop, replica, reconfigured):
    set_while_running(shop.cluster, "wal_sender_timeout", "500ms")
    extractor = copied.start("shop")
    copied.wait_for(lambda: streams(shop))

    extractor.signal(signal.SIGSTOP)
    add_item(shop, "while frozen")
    copied.wait_for(lambda: not streams(shop), "the source to give up on a frozen extractor")
    extractor.signal(signal.SIGCONT)
    extractor.wait_for_message("HDE02010-I")

    add_bulk(shop, RING_FULL_KIB)
    extractor.wait_for_message("HDE01001-W")
    copied.wait_for(lambda: not streams(shop), "the source to give up on a full ring")
    copied.start("shop:replica")
    copied.wait()
    assert_equal(shop, replica)
    assert extractor.messages("-E") == []


def test_slot_that_the_source_has_invalidated_stops_the_extractor(copied, shop, replica, reconfigured):
    set_while_running(shop.cluster, "max_slot_wal_keep_size", "0")

    def slot_is_lost():
        add_item(shop, "missed")
        shop.sql("SELECT pg_switch_wal()")
        shop.sql("CHECKPOINT")
        return shop.value("SELECT wal_status = 'lost' FROM pg_replication_slots WHERE database = current_database()")

    copied.wait_for(slot_is_lost)
    copied.drain("shop", expect=65).only_error("HDE02011-E", "max_slot_wal_keep_size")
    copied.drain("shop:replica")
    assert "missed" not in names(replica)


def test_another_cluster_at_the_same_address_stops_a_running_extractor(copied, shop, replica):
    extractor = copied.start_all()["shop"]
    copied.wait_for_state("shop", "running")

    with Cluster() as other:
        # It is alike in all but its identity, and further on in its log.
        twin = other.create_database(shop.name)
        twin.sql(f"{ITEM}; CREATE PUBLICATION hde_00_shop FOR TABLE item; CREATE PUBLICATION \"hde_00_shop-inserts\"")
        twin.sql("SELECT pg_create_logical_replication_slot('hde_00_shop', 'pgoutput')")
        add_item(twin, "stranger")
        shop.cluster.stop()
        other.settings["unix_socket_directories"] = f"{other.folder},{shop.cluster.folder}"
        other.restart()
        extractor.wait(65)
        other.stop()

    extractor.only_error("HDE02011-E", "another cluster")
    shop.cluster.start()
    add_item(shop)
    copied.start("shop")
    copied.wait()
    assert_equal(shop, replica)


def test_running_extractor_steps_aside_when_it_would_become_a_synchronous_standby(copied, shop, reconfigured):
    extractor = copied.start("shop")
    copied.wait_for(lambda: streams(shop))
    set_while_running(shop.cluster, "synchronous_standby_names", "*")
    copied.wait_for(lambda: any("synchronous_standby_names" in message for message in extractor.messages()))
    copied.wait_for(lambda: not streams(shop))


@pytest.mark.parametrize(
    "migration",
    [
        "ALTER TABLE item ADD size int DEFAULT 7; INSERT INTO item (name, size) VALUES ('new', 8)",
        "ALTER TABLE item DROP name, ADD name text; INSERT INTO item (name) VALUES ('new')",
        "ALTER TABLE item ALTER name TYPE text USING upper(name); INSERT INTO item (name) VALUES ('new')",
    ],
    ids=["added", "replaced", "rewritten"],
)
def test_migration_that_is_in_the_log_but_not_yet_visible_to_hdeprep(copied, shop, replica, reconfigured, migration):
    """A commit that waits for a standby stays in that state for as long as is needed."""
    copied.settings["schemachange"] = "follow"
    set_while_running(shop.cluster, "synchronous_standby_names", "nobody")
    copied.wait_for(lambda: shop.value("SHOW synchronous_standby_names") == "nobody")
    waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"

    with ThreadPoolExecutor() as pool:
        commit = pool.submit(shop.sql, migration)
        try:
            copied.wait_for(lambda: shop.value(f"SELECT count(*) {waiting}"))
            copied.prep()
        finally:
            set_while_running(shop.cluster, "synchronous_standby_names", "")
        commit.result()

    copied.start_all()
    shop.sql("INSERT INTO item DEFAULT VALUES")
    copied.wait()
    assert_equal(shop, replica)


def test_commit_that_waits_for_a_standby_is_named_and_waited_for(copied, shop, replica, reconfigured):
    extractor = copied.start_all()["shop"]
    copied.wait()
    set_while_running(shop.cluster, "synchronous_standby_names", "nobody")
    copied.wait_for(lambda: shop.value("SHOW synchronous_standby_names") == "nobody")

    with ThreadPoolExecutor() as pool:
        commit = pool.submit(shop.sql, "CREATE INDEX ON item (name); INSERT INTO item DEFAULT VALUES")
        try:
            warning = extractor.wait_for_message("HDE02009-W")
        finally:
            set_while_running(shop.cluster, "synchronous_standby_names", "")
        commit.result()

    assert "waiting for a standby" in warning and "synchronous_standby_names" in warning
    copied.wait()
    assert_equal(shop, replica)


def test_clock_that_is_set_back_changes_nothing_and_hides_no_lag(hde, shop, replica):
    libraries = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
    if not libraries:
        pytest.skip("this needs the package faketime")
    offset = hde.folder / "clock"

    def set_clock(text):
        offset.with_suffix(".new").write_text(text)
        offset.with_suffix(".new").replace(offset)

    set_clock("+2d")
    hde.env.update(LD_PRELOAD=libraries[0], FAKETIME_TIMESTAMP_FILE=str(offset), FAKETIME_NO_CACHE="1")
    hde.env.update(FAKETIME_DONT_FAKE_MONOTONIC="1", NO_FAKE_STAT="1", ASAN_OPTIONS="verify_asan_link_order=0")
    hde.ctl("init")
    workers = hde.start_all()
    hde.wait()

    workers["shop"].kill()
    set_clock("+0")
    assert hde.status("shop:replica")["lag_seconds"] is None
    workers["shop"] = hde.start("shop")

    # A prep file that is newer than the last, and than the master status file, although its clock says otherwise.
    set_clock("-1d")
    shop.sql("CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1)")
    hde.prep()
    add_item(shop)
    hde.wait()
    assert_equal(shop, replica)

    workers["shop"].stop()
    hde.drain("shop")
    assert [message for worker in workers.values() for message in worker.messages("-W")] == []

    # A failure from a later time by the clock is not taken for one of the repair.
    replica.sql("DELETE FROM item WHERE id = 1")
    shop.sql("UPDATE item SET name = 'rye' WHERE id = 1")
    workers["shop"] = hde.start("shop")
    workers["shop:replica"].wait(65)
    set_clock("-2d")
    hde.ctl("verify", "--repair")
    assert_equal(shop, replica)
