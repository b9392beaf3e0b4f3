"""A source that is put back from a snapshot of its disk is refused, and one that has only crashed is not."""

import contextlib
import shutil
import signal

import pytest

from harness import Cluster, assert_equal, wait_for
from harness.faults import run_with_fault
from harness.process import run
from shop import add_bulk, add_item

SLOT = "FROM pg_replication_slots WHERE database = current_database()"


@pytest.fixture(scope="module")
def own_cluster():
    with Cluster({"autovacuum": "off", "shared_buffers": "128MB"}) as cluster:
        yield cluster


@pytest.fixture
def source(clusters, own_cluster):
    with own_cluster.database() as database:
        yield database


@contextlib.contextmanager
def undone(hde, *folders, source=None):
    """What happens inside is undone in the data folder of SOURCE and in FOLDERS."""
    if source:
        folders += (source.cluster.folder / "data",)
        source.cluster.stop()
    for number, folder in enumerate(folders):
        run(["cp", "--archive", folder, hde.folder / f"snapshot{number}"])
    if source:
        source.cluster.start()
    yield
    if source:
        source.cluster.stop()
    for number, folder in enumerate(folders):
        shutil.rmtree(folder)
        run(["mv", hde.folder / f"snapshot{number}", folder])
    if source:
        source.cluster.start()


def add_items(source, count, name):
    """Each in its own transaction. Names of one length give the same positions and transaction ids again."""
    with source.session() as cursor:
        for _ in range(count):
            cursor.execute("INSERT INTO item (name) VALUES (%s)", [name])


def write_other_log(source, segments=1):
    for _ in range(segments):
        source.sql("SELECT pg_logical_emit_message(true, 'application', 'x')")
        source.sql("SELECT pg_logical_emit_message(false, 'application', 'y'), pg_switch_wal()")


def assert_refused_until_reattach(hde, target, source, *destinations):
    for _ in range(2):
        hde.drain(target, expect=65).only_error("HDE02011-E", "restored", "hdectl reattach shop")
    assert "Reattached" in hde.ctl("reattach", "shop").stdout
    add_item(source, "afterwards")
    hde.drain_all()
    assert_equal(source, *destinations)


@pytest.mark.parametrize("n_new, segments", [(0, 0), (300, 0), (0, 1), (300, 4)], ids=["none", "rows", "other", "bulk"])
def test_restored_source_is_refused_whatever_it_has_written_since(hde, shop, replica, set_up, n_new, segments):
    hde.entry("shop")["queuesize"] = "32M" if segments > 1 else "1M"
    set_up()
    with undone(hde, source=shop):
        add_items(shop, 100, "old")
        hde.drain_all()
    add_items(shop, n_new, "new")
    write_other_log(shop, segments)

    hde.drain("shop", expect=65)
    hde.ctl("check", expect=65).only_error("HDE02011-E", "restored")
    assert_refused_until_reattach(hde, "shop", shop, replica)


def test_new_rows_are_noticed_where_the_undone_log_had_nothing_for_hde(copied, shop, replica):
    with undone(copied, source=shop):
        write_other_log(shop)
        copied.drain_all()
    add_item(shop, "before the position that hde has reached")
    write_other_log(shop, 2)
    assert_refused_until_reattach(copied, "shop", shop, replica)


def test_reattach_finds_the_restore_before_any_worker_has_and_after_a_resize(copied, shop, replica):
    with undone(copied, source=shop):
        add_items(shop, 10, "old")
        copied.drain_all()
    write_other_log(shop)
    copied.entry("shop")["queuesize"] = "2M"
    copied.ctl("resize", "shop")

    assert "Reattached" in copied.ctl("reattach", "shop").stdout
    copied.drain_all()
    assert_equal(shop, replica)


def test_running_extractor_notices_a_restore_of_a_source_with_a_borrowed_slot(hde, shop, replica, set_up):
    shop.sql("SELECT pg_create_logical_replication_slot('kept', 'pgoutput')")
    hde.entry("shop")["slot"] = "kept"
    set_up()
    with undone(hde, source=shop):
        extractor = hde.start_all()["shop"]
        add_items(shop, 10, "old")
        hde.wait()
        # So that the source has written more than before by the time that hde can log in again.
        hde.entry("shop")["url"], url = shop.url.replace(shop.name, "elsewhere", 1), shop.url
        hde.write_config()
        extractor.signal(signal.SIGHUP)
        extractor.wait_for_message("HDE02009-W")
    add_items(shop, 30, "new")
    write_other_log(shop)
    hde.entry("shop")["url"] = url
    hde.write_config()
    extractor.signal(signal.SIGHUP)
    extractor.wait(65)
    extractor.only_error("HDE02011-E", "restored to an earlier state")


@pytest.mark.parametrize("segments", [0, 1])
def test_rows_that_only_a_first_copy_has_seen_are_noticed(hde, shop, replica, segments):
    hde.ctl("init")
    with undone(hde, source=shop):
        add_items(shop, 100, "old")
        hde.drain("shop:replica")
    write_other_log(shop, segments)
    assert_refused_until_reattach(hde, "shop", shop, replica)


def test_rows_that_were_sent_but_not_synced_in_the_ring_are_noticed(copied, shop, replica):
    with undone(copied, source=shop):
        sender = copied.start("shop:replica")
        # The extractor syncs twice as it starts. It is killed as it begins the first sync that has new rows.
        add_items(shop, 10, "old")
        assert run_with_fault(copied, "fdatasync:signal=KILL", 3, "hded", "capture", "shop")
        sender.stop()
    write_other_log(shop)
    assert_refused_until_reattach(copied, "shop", shop, replica)


@pytest.mark.parametrize("destination", ["postgresql", "sqlite", "jsonl", "receiver"], indirect=True)
def test_state_folder_that_is_restored_with_the_source_is_refused(hde, shop, destination, set_up):
    set_up()
    with undone(hde, hde.state / "shop", source=shop):
        add_items(shop, 100, "old")
        hde.drain_all()
    hde.drain("shop:replica", expect=65).only_error("HDE02011-E", "state folder")

    add_items(shop, 300, "new")
    write_other_log(shop)
    hde.drain("shop")
    assert_refused_until_reattach(hde, "shop:replica", shop, destination)


def test_state_folder_from_before_a_copy_is_refused(copied, shop, replica):
    with undone(copied, copied.state, source=shop):
        add_items(shop, 100, "old")
        copied.ctl("resync", "--yes", "shop:replica", "public.item")
        copied.drain("shop:replica")
    write_other_log(shop)
    copied.drain("shop")
    assert_refused_until_reattach(copied, "shop:replica", shop, replica)


def test_destination_that_is_ahead_of_the_status_file_after_a_power_cut_goes_on(hde, shop, replica, set_up):
    """The state folder loses what was not synced, and the source's slot is where it was. The history is the same."""
    audit = hde.add_json_lines("audit")
    set_up()
    with undone(hde, hde.state / "shop"):
        wait_for(lambda: not shop.value(f"SELECT active {SLOT}"))
        shop.sql("SELECT pg_copy_logical_replication_slot('hde_00_shop', 'spare')")
        add_items(shop, 10, "sent")
        add_bulk(shop, 300, transaction_kib=300)  # the ring has this one in pieces
        hde.drain_all()
    wait_for(lambda: not shop.value(f"SELECT bool_or(active) {SLOT}"))
    shop.sql("SELECT pg_drop_replication_slot('hde_00_shop'), pg_copy_logical_replication_slot('spare', 'hde_00_shop')")

    sender = hde.start("shop:replica")
    assert "has not reached again" in sender.wait_for_message("HDE02009-W")
    add_item(shop)
    hde.drain("shop")
    hde.start("shop")
    hde.start("shop:audit")
    hde.wait()
    assert_equal(shop, replica, audit)


@pytest.mark.parametrize("segments", [0, 4], ids=["stream", "bulk"])
def test_slot_that_a_crash_has_moved_back_is_no_restore(hde, shop, set_up, segments):
    hde.entry("shop")["queuesize"] = "32M" if segments else "1M"
    audit = hde.add_json_lines("audit")
    shop.sql("CREATE TABLE event (id int PRIMARY KEY)")
    set_up()

    # The slot's file is put back, since the source may save it at any time.
    with undone(hde, shop.cluster.folder / "data/pg_replslot"):
        add_items(shop, 10, "sent")
        sent = shop.value("SELECT pg_current_wal_lsn()")
        shop.sql("INSERT INTO event SELECT generate_series(1, 20000)")
        write_other_log(shop)
        hde.drain_all()
        shop.cluster.crash()
    shop.cluster.start()
    assert shop.value(f"SELECT confirmed_flush_lsn < %s {SLOT}", [sent])

    add_item(shop)
    write_other_log(shop, segments)
    assert "nothing to reattach" in hde.ctl("reattach", "shop").stdout
    hde.drain_all()
    assert_equal(shop, audit)


@pytest.mark.parametrize("how", ["another publication", "published under a writer"])
def test_replay_with_more_tables_than_the_first_time_is_no_restore(hde, shop, replica, set_up, how):
    """The second case sends more only before the minor releases of May 2025."""
    shop.sql("CREATE TABLE note (id int PRIMARY KEY)")
    shop.sql("CREATE PUBLICATION narrow FOR TABLE item; CREATE PUBLICATION wide FOR TABLE item, note")
    hde.settings["tables"] = ["public.item"]
    hde.entry("shop")["publication"] = "narrow"
    set_up()
    with undone(hde, shop.cluster.folder / "data/pg_replslot"):
        if how == "published under a writer":
            with shop.session() as cursor:
                cursor.execute("BEGIN; INSERT INTO note VALUES (1)")
                shop.sql("ALTER PUBLICATION narrow ADD TABLE note")
                cursor.execute("COMMIT")
        add_item(shop)
        shop.sql("INSERT INTO note VALUES (2)")
        hde.drain_all()
        shop.cluster.crash()
    shop.cluster.start()
    if how == "another publication":
        hde.entry("shop")["publication"] = "wide"
    hde.prep()
    hde.drain("shop")

    # A change of publication calls for a new copy anyway.
    hde.ctl("resync", "--yes", "shop:replica")
    add_item(shop)
    hde.drain_all()
    assert_equal(shop, replica, tables=["public.item"])
