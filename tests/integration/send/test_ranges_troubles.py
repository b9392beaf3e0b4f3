"""A copy in ranges meets edited rules, dropped tables, restores and a source that has little to spare."""

import contextlib
import time

import pytest

from harness import Cluster, assert_equal
from harness.process import run
from shop import ITEM

GATE = 4711
BIG = "CREATE TABLE big (id int PRIMARY KEY, filler text)"
ROWS = "INSERT INTO big SELECT g, repeat('x', 100) FROM generate_series(1, 4000) g"
WAITING = "SELECT count(*) FROM pg_locks WHERE NOT granted AND locktype = %s"
MAX_CONNECTIONS = 28


@pytest.fixture(scope="module")
def own_cluster():
    settings = {"max_connections": str(MAX_CONNECTIONS), "log_replication_commands": "on", "autovacuum": "off"}
    with Cluster(settings) as cluster:
        yield cluster


@pytest.fixture
def source(clusters, own_cluster):
    with own_cluster.database() as database:
        yield database


@pytest.fixture
def ranged(hde, shop):
    shop.sql(f"{BIG}; {ROWS}")
    hde.settings["schemachange"] = "follow"
    hde.entry("replica")["copyrange"] = "64K"
    return hde


@contextlib.contextmanager
def gate_closed(replica):
    """Makes `big` at the destination. Its rows wait until the block ends."""
    replica.sql(f"{BIG}; ALTER TABLE big ADD CHECK (pg_advisory_xact_lock_shared({GATE}) IS NOT NULL)")
    with replica.session() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [GATE])
        yield


def wait_for_jobs_at_gate(hde, replica, n):
    hde.wait_for(lambda: replica.value(WAITING, ["advisory"]) >= n, f"{n} jobs at the gate")


def test_jobs_commit_no_rows_of_a_table_that_is_taken_away_while_the_sender_is_held_up(ranged, shop, replica):
    hde = ranged
    hde.ctl("init")
    with replica.session() as blocker:
        with gate_closed(replica):
            hde.start_all()
            wait_for_jobs_at_gate(hde, replica, 4)
            blocker.execute("BEGIN; LOCK item IN SHARE MODE")
            shop.sql("DELETE FROM item")
            hde.wait_for(lambda: replica.value(WAITING, ["relation"]))
            hde.settings["tables"] = ["public.item"]
            hde.prep()
        hde.wait_for(lambda: not replica.sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'"))
        blocker.execute("ROLLBACK")
    hde.wait()
    assert replica.value("SELECT count(*) FROM big") == 0
    assert_equal(shop, replica, tables=["item"])


def test_table_that_is_dropped_before_any_range_has_landed_is_reported_as_dropped(ranged, shop, replica):
    hde = ranged
    shop.sql("DROP TABLE item")
    hde.ctl("init")
    with gate_closed(replica):
        sender = hde.start("shop:replica")
        wait_for_jobs_at_gate(hde, replica, 4)
        sender.stop()
    shop.sql(f"DROP TABLE big; {ITEM}")
    hde.drain("shop")

    # The snapshot of `item` lets the sender skip the ring, which has the event of the drop.
    hde.drain("shop:replica").message("HDE02020-W", "public.big was dropped", "its copy had not ended")
    assert_equal(shop, replica, tables=["item"])


def test_new_keyless_archive_gets_the_rows_that_come_and_go_during_its_copy(ranged, shop, replica):
    hde = ranged
    shop.sql("ALTER TABLE big DROP CONSTRAINT big_pkey")
    hde.settings["tables"] = ["public.item", {"name": "public.big", "insertonly": True}]
    hde.ctl("init")
    # hde creates the table, and this puts a gate on it.
    replica.sql(
        f"""CREATE FUNCTION add_gate() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
              IF EXISTS (SELECT FROM pg_event_trigger_ddl_commands() WHERE object_identity = 'public.big') THEN
                ALTER TABLE public.big ADD CHECK (pg_advisory_xact_lock_shared({GATE}) IS NOT NULL);
              END IF; END $$;
            CREATE EVENT TRIGGER add_gate ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION add_gate();
            ALTER EVENT TRIGGER add_gate ENABLE ALWAYS"""
    )
    with replica.session() as gate:
        gate.execute("SELECT pg_advisory_lock(%s)", [GATE])
        hde.start_all()
        wait_for_jobs_at_gate(hde, replica, 1)
        shop.sql("INSERT INTO big VALUES (0, 'brief'); DELETE FROM big WHERE id = 0; DELETE FROM item")
        shop.sql("INSERT INTO item (name) VALUES ('after')")
        hde.wait_for(lambda: replica.sql("SELECT 1 FROM item WHERE name = 'after'"))
    hde.wait()
    assert replica.value("SELECT count(*) FROM big") == 4001


def test_range_from_a_history_that_the_source_has_lost_is_refused(ranged, shop, replica):
    hde, data = ranged, shop.cluster.folder / "data"
    hde.ctl("init")
    with gate_closed(replica):
        sender = hde.start("shop:replica")
        wait_for_jobs_at_gate(hde, replica, 4)
        sender.stop()
    # All ranges but the last will land.
    replica.sql("ALTER TABLE big ADD CONSTRAINT picky CHECK (id < 3900)")

    shop.cluster.stop()
    run(["cp", "--archive", data, hde.folder / "data.then"])
    run(["cp", "--archive", hde.state, hde.folder / "state.then"])
    shop.cluster.start()
    shop.sql("UPDATE big SET filler = 'lost'")
    hde.entry("replica")["copyjobs"] = 1
    sender = hde.start("shop:replica")
    sender.wait(65)
    assert replica.sql("SELECT 1 FROM big WHERE filler = 'lost'")

    shop.cluster.stop()
    for folder, name in ((data, "data.then"), (hde.state, "state.then")):
        run(["rm", "--recursive", folder])
        run(["mv", hde.folder / name, folder])
    shop.cluster.start()
    replica.sql("ALTER TABLE big DROP CONSTRAINT picky")
    hde.drain("shop:replica", expect=65).only_error("HDE02011-E", "state folder", "hdectl reattach")


def test_jobs_leave_connections_for_the_application(ranged, shop, replica):
    hde = ranged
    hde.entry("replica").update(copyjobs=16, copyrange="16K")
    hde.ctl("init")
    with gate_closed(replica):
        hde.start("shop:replica")
        wait_for_jobs_at_gate(hde, replica, 4)
        # A job that has got no further than its connection to the destination is about to be admitted or refused.
        others = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name ~ 'hde'"
        hde.wait_for(lambda: replica.value(others) == replica.value(WAITING, ["advisory"]) + 1)
        with contextlib.ExitStack() as stack:
            for _ in range(MAX_CONNECTIONS // 4 - 2):
                stack.enter_context(shop.session())
    hde.start("shop")
    hde.wait()
    assert_equal(shop, replica)


def test_snapshots_become_rare_while_the_copy_waits_for_hdeprep(ranged, shop, replica):
    hde = ranged
    hde.settings["schemachange"] = "stop"
    hde.ctl("init")
    with gate_closed(replica):
        sender = hde.start("shop:replica")
        wait_for_jobs_at_gate(hde, replica, 4)
        sender.stop()
    shop.sql("ALTER TABLE big ADD extra int")

    def count_snapshots():
        return shop.cluster.log.count("replication command: CREATE_REPLICATION_SLOT hde_copy")

    before = count_snapshots()
    hde.start("shop:replica")
    hde.wait_for(lambda: count_snapshots() >= before + 4)
    begun = time.monotonic()
    hde.wait_for(lambda: count_snapshots() >= before + 5)
    assert time.monotonic() - begun > 2

    hde.prep()
    hde.start("shop")
    hde.wait()
    assert_equal(shop, replica)
