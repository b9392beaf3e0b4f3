"""A table that gets all changes while it is copied in ranges loses none of them, whatever happens meanwhile."""

import contextlib

import pytest

from harness import assert_equal

GATE = 4711
COLUMNS = "(id int PRIMARY KEY, filler text)"
ROWS = "INSERT INTO big SELECT g * 2, repeat('x', 100) FROM generate_series(1, 2000) g"
WAITING = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
ODD = "SELECT id FROM big WHERE id % 2 = 1 ORDER BY 1"
COUNT = "SELECT count(*) FROM big WHERE id % 2 = 0"


@pytest.fixture
def archive(hde, shop):
    hde.settings["schemachange"] = "follow"
    hde.settings["tables"] = ["public.item", {"name": "public.big", "insertonly": True}]
    hde.entry("replica")["copyrange"] = "64K"
    return hde


def prepare(hde, shop, replica, definition=f"CREATE TABLE big {COLUMNS}"):
    """`big` has the even ids up to 4000. Those above 3000 pass only while no one holds the gate."""
    shop.sql(f"{definition}; {ROWS}")
    replica.sql(
        f"""{definition};
            ALTER TABLE big ADD CHECK (id <= 3000 OR pg_advisory_xact_lock_shared({GATE}) IS NOT NULL)"""
    )
    hde.ctl("init")


@contextlib.contextmanager
def gate_closed(replica):
    with replica.session() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [GATE])
        yield


def interrupt_copy(hde, replica):
    with gate_closed(replica):
        sender = hde.start("shop:replica")
        hde.wait_for(lambda: replica.value(WAITING), "the sender at the gate")
        sender.kill()


def test_archive_that_is_dropped_during_its_copy_gets_its_last_inserts(archive, shop, replica):
    prepare(archive, shop, replica)
    interrupt_copy(archive, replica)
    shop.sql("INSERT INTO big VALUES (1), (3999)")
    archive.drain("shop")
    shop.sql("DROP TABLE big")
    archive.drain("shop")
    archive.drain("shop:replica").message("HDE02020-W", "its copy had not ended")
    assert replica.column(ODD) == [1, 3999]


def test_archive_gets_the_rows_of_a_partition_that_comes_and_goes_during_its_copy(archive, shop, replica):
    partition = "CREATE TABLE p{0} PARTITION OF big FOR VALUES FROM ({0}) TO ({0} + 5000)".format
    prepare(archive, shop, replica, f"CREATE TABLE big {COLUMNS} PARTITION BY RANGE (id); {partition(0)}")
    interrupt_copy(archive, replica)
    shop.sql(f"{partition(5000)}; INSERT INTO big VALUES (5001)")
    archive.drain("shop")
    shop.sql(f"DROP TABLE p5000; {partition(10000)}; INSERT INTO big VALUES (10001)")
    archive.drain_all()
    assert (replica.column(ODD), replica.value(COUNT)) == ([5001, 10001], 2000)


def test_archive_does_not_wait_for_a_definition_from_before_its_snapshot(archive, shop, replica):
    hde = archive
    prepare(hde, shop, replica)
    with gate_closed(replica):
        with shop.session() as writer:
            writer.execute("BEGIN; SELECT pg_current_xact_id()")
            sender = hde.start("shop:replica")
            hde.wait_for(lambda: len(shop.slots()) == 2)
            for statement in ("ADD passing int", "DROP passing"):
                shop.sql(f"ALTER TABLE big {statement}")
                hde.drain("shop")
            writer.execute("COMMIT")
        hde.wait_for(lambda: replica.value(WAITING), "the sender at the gate")
        sender.kill()
    hde.drain_all()
    assert_equal(shop, replica)


def test_archive_whose_ranges_are_merged_takes_no_insert_for_a_conflict(archive, shop, replica):
    hde = archive
    hde.entry("replica")["rejected"] = "park"
    prepare(hde, shop, replica)
    replica.sql("CREATE UNIQUE INDEX ON big ((-id)); ALTER TABLE big ADD CHECK (id <> 3998)")
    interrupt_copy(hde, replica)
    replica.sql(f"ALTER TABLE big ADD CHECK (id < 3900 OR pg_advisory_xact_lock_shared({GATE + 1}) IS NOT NULL)")
    shop.sql("INSERT INTO big VALUES (3101)")
    hde.drain("shop")

    # The range has brought the new row before the stream does. The stream goes on while the next snapshot is held up.
    with replica.session() as gate, shop.session() as writer:
        gate.execute("SELECT pg_advisory_lock(%s)", [GATE + 1])
        sender = hde.start_all()["shop:replica"]
        hde.wait_for(lambda: replica.value(WAITING), "the sender at the gate")
        assert replica.column(ODD) == [3101]
        writer.execute("BEGIN; SELECT pg_current_xact_id()")
        shop.sql("INSERT INTO item (name) VALUES ('meanwhile')")
        gate.execute("SELECT pg_advisory_unlock_all()")
        hde.wait_for(lambda: replica.sql("SELECT 1 FROM item WHERE name = 'meanwhile'") or not sender.running)
        writer.execute("COMMIT")
    assert sender.running
    hde.wait_for(lambda: replica.value(COUNT) == 1999)


def test_row_that_an_archive_refuses_can_be_skipped(archive, shop, replica):
    hde = archive
    prepare(hde, shop, replica)
    replica.sql("ALTER TABLE big ADD CHECK (id NOT IN (1000, 3000))")
    for row in (1000, 3000):
        hde.drain("shop:replica", expect=65).only_error("-E", f"(id) = ({row})", "hdectl skip shop:replica")
        shop.sql(f"INSERT INTO big VALUES ({row + 1}); DELETE FROM big WHERE id = {row + 1}")
        hde.drain("shop")
        hde.ctl("skip", "shop:replica")
    hde.drain_all()
    assert (replica.column(ODD), replica.value(COUNT)) == ([1001, 3001], 1998)
    assert hde.status("shop:replica")["skipped"] == 2


@pytest.mark.parametrize("new_key", [", ADD PRIMARY KEY (filler, id)", ""], ids=["another", "none"])
def test_archive_whose_key_changes_during_its_copy_gets_the_earlier_inserts(archive, shop, replica, new_key):
    prepare(archive, shop, replica)
    interrupt_copy(archive, replica)
    shop.sql("INSERT INTO big VALUES (1, ''), (3999, ''); DELETE FROM big WHERE id IN (1, 3999)")
    shop.sql(f"ALTER TABLE big DROP CONSTRAINT big_pkey {new_key}; INSERT INTO big VALUES (3, '')")
    archive.drain_all()
    assert (replica.column(ODD), replica.value(COUNT)) == ([1, 3, 3999], 2000)


def test_resync_to_kafka_starts_over_for_changes_that_cannot_be_delivered(hde, shop, mock):
    partition = "CREATE TABLE p{0} PARTITION OF big FOR VALUES FROM ({0}) TO ({0} + 5000)".format
    shop.sql(f"CREATE TABLE big {COLUMNS} PARTITION BY RANGE (id); {partition(0)}; {partition(5000)}; {ROWS}")
    shop.sql("INSERT INTO big VALUES (5001)")
    hde.settings["destinations"].clear()
    topics = mock.add_to(hde, "replica", copyrange="64K")
    hde.ctl("init")
    sender = hde.start_all()["shop:replica"]
    hde.wait()

    mock.order_all("delay", "700")
    hde.ctl("resync", "shop:replica", "big")
    hde.wait_for(lambda: (hde.status("shop:replica")["copy"] or {}).get("rows_done", 0) > 600)
    sender.kill()
    mock.order_all("delay", "0")
    shop.sql("TRUNCATE p0")
    hde.start("shop:replica")
    hde.wait()
    assert_equal(shop, topics)
