"""A first copy that takes a while."""

import contextlib

import pytest

from harness import assert_equal, wait_for
from shop import RING_FULL_KIB, add_bulk

GATE = 4711


@pytest.fixture
def gated(hde, shop, replica):
    """Tables are copied in the order item, slow, last. Rows of `slow` pass only while no one holds the gate."""
    slow = "CREATE TABLE slow (id int PRIMARY KEY, filler text)"
    shop.sql(
        f"""{slow}; INSERT INTO slow SELECT g, repeat('x', 1000) FROM generate_series(1, 3000) g;
            CREATE TABLE last (id int PRIMARY KEY, n int); INSERT INTO last SELECT g, g FROM generate_series(1, 300) g;
            ANALYZE"""
    )
    replica.sql(f"{slow}; ALTER TABLE slow ADD CHECK (pg_advisory_xact_lock_shared({GATE}) IS NOT NULL)")
    hde.settings["schemachange"] = "follow"
    return hde


@contextlib.contextmanager
def held_up(hde, replica):
    """Starts the sender, and keeps it in the middle of `slow`."""
    with replica.session() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [GATE])
        sender = hde.start("shop:replica")
        hde.wait_for(lambda: replica.sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"))
        yield sender


def test_copy_shows_its_progress_and_resumes_table_by_table(gated, shop, replica):
    gated.ctl("init")
    gated.start("shop")
    with held_up(gated, replica) as sender:
        status = gated.status("shop:replica")
        copy = status["copy"]
        assert (status["state"], copy["tables_done"], copy["tables"]) == ("copying", 2, 3)
        assert 303 <= copy["rows_done"] <= 3303 <= copy["rows"]
        assert "shop:replica: the copy or repair has done 2 of 3 tables" in gated.ctl("status").stdout
        sender.kill()

    first = replica.value("SELECT xmin::text FROM item WHERE id = 2")
    shop.sql("DELETE FROM item WHERE id = 3; DELETE FROM slow WHERE id = 3; UPDATE last SET n = 0")
    gated.start("shop:replica")
    gated.wait()
    assert_equal(shop, replica)
    assert replica.value("SELECT xmin::text FROM item WHERE id = 2") == first
    assert gated.status("shop:replica")["copy"] is None


@pytest.mark.parametrize(
    "change",
    [
        "TRUNCATE last; INSERT INTO last VALUES (1, 1)",
        "VACUUM FULL last",
        "ALTER TABLE last ALTER n TYPE bigint USING -n",
        "ALTER TABLE last DROP n, ADD n int DEFAULT 7",
        "ALTER TABLE last RENAME TO former; CREATE TABLE last (id int PRIMARY KEY)",
        "DROP TABLE last",
    ],
    ids=["truncate", "vacuum", "rewrite", "alter", "rename", "drop"],
)
def test_copy_survives_a_change_of_a_table_that_it_has_not_reached(gated, shop, replica, change):
    gated.ctl("init")
    gated.start("shop")
    with held_up(gated, replica):
        shop.sql(change)
    gated.wait()
    assert_equal(shop, replica)


def test_copy_gives_way_to_ddl_and_says_so_if_that_keeps_happening(hde, source, replica):
    table = "CREATE TABLE slow (id int PRIMARY KEY, filler text)"
    source.sql(f"{table}; INSERT INTO slow SELECT g, repeat('x', 1000) FROM generate_series(1, 50000) g; ANALYZE")
    replica.sql(
        f"""{table}; CREATE TABLE brake AS SELECT 1;
            CREATE FUNCTION crawl() RETURNS bool LANGUAGE sql AS 'SELECT count(pg_sleep(0.05)) >= 0 FROM public.brake';
            ALTER TABLE slow ADD CHECK (id % 200 > 0 OR crawl())"""
    )
    hde.settings["schemachange"] = "follow"
    hde.entry("replica")["copyrange"] = "1G"
    hde.ctl("init")
    sender = hde.start_all()["shop:replica"]

    def is_being_copied():
        return source.sql("SELECT 1 FROM pg_stat_progress_copy WHERE relid = 'slow'::regclass")

    hde.wait_for(lambda: (hde.status("shop:replica")["copy"] or {}).get("seconds_left"))
    for _ in range(3):
        wait_for(is_being_copied)
        source.sql("BEGIN; LOCK slow; COMMIT")
    assert "public.slow" in sender.wait_for_message("HDE03030-W")
    hde.wait_for(lambda: hde.status("shop:replica")["last_error"])

    source.sql("TRUNCATE slow; INSERT INTO slow VALUES (1)")
    hde.wait()
    assert_equal(source, replica)
    assert hde.status("shop:replica")["last_error"] is None


def test_long_copy_stalls_no_other_destination(gated, shop, replica):
    edge = gated.add_sqlite("edge")
    gated.ctl("init")
    extractor = gated.start("shop")
    gated.start("shop:edge")
    with held_up(gated, replica):
        add_bulk(shop, RING_FULL_KIB)
        gated.wait("shop:edge")
        assert_equal(shop, edge, tables=["item"])
        assert gated.status("shop")["queue"]["overflow_bytes"] > 0
    gated.wait()
    assert_equal(shop, replica)
    assert extractor.messages("HDE01001-W") == []


def test_other_tables_flow_while_a_new_table_waits_for_an_open_transaction(hde, shop, destination, set_up):
    hde.settings["schemachange"] = "follow"
    set_up()
    shop.sql("CREATE TABLE note (id int PRIMARY KEY, n int); INSERT INTO note VALUES (1, 0)")
    hde.drain("shop")

    with shop.session() as writer:
        writer.execute("BEGIN; INSERT INTO note VALUES (2, 0)")
        hde.start_all()
        hde.wait_for(lambda: len(shop.slots()) == 2)
        before = hde.status("shop:replica")["changes"]
        shop.sql("UPDATE note SET n = 1; INSERT INTO item (name) VALUES ('meanwhile')")
        hde.wait_for(lambda: hde.status("shop:replica")["changes"] > before)
        writer.execute("COMMIT; UPDATE note SET n = n + 1")
    hde.wait()
    assert_equal(shop, destination)
