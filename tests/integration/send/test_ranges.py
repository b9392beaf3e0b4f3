"""Large tables are copied and repaired in ranges, while changes go on."""

import contextlib
import random
import threading

import pytest

from harness import assert_equal
from shop import add_item, replica_owner

GATE = 4711
N_ROWS = 4000
BIG = "CREATE TABLE big (id int PRIMARY KEY, n int NOT NULL, filler text)"
ROWS = f"INSERT INTO big SELECT g, g, repeat('x', 100) FROM generate_series(1, {N_ROWS}) g"
WAITING = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"


@pytest.fixture
def ranged(hde, shop):
    """`big` has about ten ranges."""
    shop.sql(f"{BIG}; ALTER TABLE big ALTER filler SET STORAGE EXTERNAL; {ROWS}")
    hde.settings["schemachange"] = "follow"
    hde.entry("replica")["copyrange"] = "64K"
    return hde


def add_gate(replica, condition):
    """Rows that meet CONDITION pass only while no one holds the gate."""
    replica.sql(
        f"""ALTER TABLE big ADD CHECK (CASE WHEN {condition} THEN pg_advisory_xact_lock_shared({GATE}) IS NOT NULL END)
            NOT VALID"""
    )


@contextlib.contextmanager
def gate_closed(replica):
    with replica.session() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [GATE])
        yield


def wait_for_jobs_at_gate(hde, replica, n):
    hde.wait_for(lambda: replica.value(WAITING) == n, f"{n} jobs at the gate")


def wait_until_landed(hde, shop, replica, row):
    """Until the range of that row gets changes."""
    hde.wait_for(lambda: replica.sql("SELECT 1 FROM big WHERE id = %s", [row]))
    shop.sql("UPDATE big SET n = -id WHERE id = %s", [row])
    hde.wait_for(lambda: replica.value("SELECT n FROM big WHERE id = %s", [row]) == -row)


@pytest.fixture
def half_gated(ranged, replica):
    replica.sql(BIG)
    add_gate(replica, "id > 2000")
    ranged.ctl("init")
    ranged.start("shop")
    return ranged


def test_changes_flow_while_jobs_are_held_up_and_none_is_lost(half_gated, shop, replica):
    hde = half_gated
    shop.sql("UPDATE big SET filler = repeat(md5(id::text), 300) WHERE id IN (3, 3003)")
    with gate_closed(replica):
        hde.start("shop:replica")
        wait_for_jobs_at_gate(hde, replica, 4)
        wait_until_landed(hde, shop, replica, 10)

        # Rows change in running and in queued ranges, and move between those and landed ones, with and without a value
        # that the WAL leaves out.
        shop.sql(
            """UPDATE big SET n = 0 WHERE id % 100 = 50; DELETE FROM big WHERE id % 100 = 51;
               UPDATE big SET id = id + 10000 WHERE id IN (2, 3); UPDATE big SET id = -id WHERE id IN (3002, 3003)"""
        )
        add_item(shop, "meanwhile")
        hde.wait_for(lambda: replica.sql("SELECT 1 FROM item WHERE name = 'meanwhile'"))
        copy = hde.status("shop:replica")["copy"]
        assert (copy["tables_done"], copy["tables"]) == (1, 2) and 1000 < copy["rows_done"] < N_ROWS + 1000
    hde.wait()
    assert_equal(shop, replica)


def test_only_the_ranges_in_flight_are_done_again_after_a_kill(half_gated, shop, replica):
    hde = half_gated
    with gate_closed(replica):
        sender = hde.start("shop:replica")
        wait_for_jobs_at_gate(hde, replica, 4)
        wait_until_landed(hde, shop, replica, 10)
        sender.kill()

    # Were the first range compared again, this would be put right.
    replica.sql("UPDATE big SET filler = 'marked' WHERE id = 11")
    shop.sql("DELETE FROM big WHERE id % 500 = 0")
    hde.start("shop:replica")
    hde.wait()
    assert replica.sql("UPDATE big SET filler = repeat('x', 100) WHERE filler = 'marked' RETURNING id") == [(11,)]
    assert_equal(shop, replica)


@pytest.mark.parametrize(
    "statement",
    [
        "ALTER TABLE big ADD extra int DEFAULT 7",
        "ALTER TABLE big ALTER id TYPE bigint USING id + 1",
        "TRUNCATE big; INSERT INTO big VALUES (5, 5), (3005, 5)",
        "ALTER TABLE big RENAME TO small; CREATE TABLE big (id int PRIMARY KEY); INSERT INTO big VALUES (1)",
    ],
    ids=["added", "rewritten", "truncated", "swapped"],
)
def test_ddl_does_not_wait_for_the_jobs_and_the_copy_follows_it(half_gated, shop, replica, statement):
    hde = half_gated
    with gate_closed(replica):
        hde.start("shop:replica")
        wait_for_jobs_at_gate(hde, replica, 4)
        shop.sql(f"SET lock_timeout = '30s'; {statement}")
    hde.wait()
    assert_equal(shop, replica)


def test_new_table_gets_its_key_and_statistics_after_its_rows(ranged, shop, replica):
    ranged.ctl("init")
    sender = ranged.drain("shop:replica")
    sender.message("HDE03012-I", f"Copied 2 tables of shop to replica, having read {N_ROWS + 3} rows")
    assert_equal(shop, replica)
    assert replica.value("SELECT count(DISTINCT xmin::text) FROM big") > 4
    keys = "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 'big'::regclass AND contype = 'p'"
    assert replica.column(keys) == ["PRIMARY KEY (id)"]
    assert replica.column("SELECT DISTINCT tablename::text FROM pg_stats WHERE schemaname = 'public' ORDER BY 1") == [
        "big", "item"
    ]
    assert ranged.status("shop:replica")["copy"] is None


def test_jobs_deliver_every_value_whether_or_not_they_read_it(ranged, shop, replica):
    shop.sql(
        r"""CREATE TABLE plain AS SELECT id, n::int2 AS small, n % 2 = 0 AS even, nullif(filler, filler) AS nothing,
                (ARRAY['NaN', '-0', 'Infinity', '1e-45'])[id % 4 + 1]::real AS real,
                (ARRAY['NaN', '1.500', '-1e30'])[id % 3 + 1]::numeric AS exact, 'é\ 鉛'::char(6) AS padded,
                '\x00ff'::bytea AS bytes, '0044-03-15 BC'::date AS day, '04:05+05:30'::timetz AS time,
                (ARRAY['infinity', 'epoch'])[id % 2 + 1]::timestamptz AS moment,
                '{"b": 1,  "a": 1.0}'::json AS json, '[1.0]'::jsonb AS jsonb, md5(filler)::uuid AS uuid,
                '10.1.2.3/8'::inet AS inet, repeat('x', CASE id WHEN 77 THEN 200000 END) AS large FROM big;
            ALTER TABLE plain ADD PRIMARY KEY (id);
            CREATE TABLE retyped (LIKE big INCLUDING ALL); INSERT INTO retyped SELECT * FROM big"""
    )
    # The binary formats of int and real have the same length.
    replica.sql("CREATE TABLE big (filler text, n int NOT NULL, id int PRIMARY KEY)")
    replica.sql("CREATE TABLE retyped (id int PRIMARY KEY, n real, filler text)")
    ranged.ctl("init")
    ranged.drain("shop:replica")
    assert_equal(shop, replica)


def churn(source, stop):
    """Changes the tables of test_tables_under_load_arrive_equal until STOP is set."""
    chance = random.Random(1)
    with source.session() as cursor:
        for fresh in range(N_ROWS + 1, 10**6):
            row = chance.randint(1, N_ROWS)
            cursor.execute(
                f"""UPDATE big SET id = {fresh * chance.choice((1, -1))} WHERE id = {row};
                    UPDATE big SET n = n + 1 WHERE id = {row // 2}; DELETE FROM big WHERE id = {row // 3};
                    UPDATE named SET name = md5('{fresh}') WHERE name = md5('{row}');
                    UPDATE heap SET n = {chance.randint(1, 500)} WHERE ctid = '({row % 50},{row % 7 + 1})';
                    INSERT INTO heap VALUES ({row % 500}, 'x')"""
            )
            if stop.wait(0.005):
                return


def test_tables_under_load_arrive_equal(ranged, shop, destination):
    hde = ranged
    hde.entry("replica")["copyrange"] = "64K"
    hde.entry("shop")["queuesize"] = "8M"
    shop.sql(
        """CREATE TABLE named (name text PRIMARY KEY, filler text);
           INSERT INTO named SELECT md5(id::text), filler FROM big;
           CREATE TABLE heap (n int, filler text); ALTER TABLE heap REPLICA IDENTITY FULL;
           INSERT INTO heap SELECT nullif(id % 500, 0), filler FROM big"""
    )
    hde.ctl("init")
    stop = threading.Event()
    writer = threading.Thread(target=churn, args=(shop, stop))
    writer.start()
    try:
        hde.start_all()
        hde.wait()
        hde.ctl("resync", "shop:replica")
        hde.wait()
    finally:
        stop.set()
        writer.join()
    hde.wait()
    assert_equal(shop, destination)


def test_resync_writes_only_what_differs_and_keeps_no_reader_out(ranged, shop, replica):
    hde = ranged
    hde.ctl("init")
    sender = hde.start_all()["shop:replica"]
    hde.wait()
    replica.sql(
        """UPDATE big SET n = 0 WHERE id IN (7, 3007); DELETE FROM big WHERE id = 2000;
           INSERT INTO big VALUES (0, 0); UPDATE item SET name = 'wrong' WHERE id = 1"""
    )
    add_gate(replica, "id = 3007")
    versions = "SELECT id, xmin::text FROM big UNION ALL SELECT -id, xmin::text FROM item"
    before = set(replica.sql(versions))

    with replica.session() as reader:
        reader.execute("BEGIN; SELECT FROM big, item LIMIT 1")
        with gate_closed(replica):
            hde.ctl("resync", "shop:replica")
            wait_for_jobs_at_gate(hde, replica, 1)
            assert replica.value("SELECT count(*) FROM big") >= N_ROWS - 1
        hde.wait()

    assert_equal(shop, replica)
    assert sorted(row for row, _ in set(replica.sql(versions)) - before) == [-1, 7, 2000, 3007]
    sender.message("-I", "Repaired public.big", "1 missing, 1 surplus and 2 differing rows")


@pytest.mark.parametrize("work", ["first copy", "altered first copy", "resync"])
def test_archive_is_copied_in_ranges_and_gets_the_rows_that_come_and_go(ranged, shop, replica, work):
    hde = ranged
    hde.settings["tables"] = ["public.later", {"name": "public.big", "insertonly": True}]
    shop.sql("CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1)")
    replica.sql(BIG)
    hde.ctl("init")
    if work == "resync":
        hde.drain_all()
        replica.sql("DELETE FROM big WHERE id % 10 = 1")
        hde.ctl("resync", "shop:replica", "big")
    add_gate(replica, "id > 2000")
    with gate_closed(replica):
        sender = hde.start("shop:replica")
        wait_for_jobs_at_gate(hde, replica, 1)
        sender.kill()
    assert_equal(shop, replica, tables=["later"])
    assert replica.sql("UPDATE big SET filler = 'marked' WHERE id = 11 RETURNING id")

    # The first of these rows is in a range that is done, and the others in one that is not.
    shop.sql("INSERT INTO big VALUES (0, 0), (5000, 0), (5001, 0); DELETE FROM big WHERE id IN (0, 1, 5000)")
    if work == "altered first copy":
        shop.sql("ALTER TABLE big ADD extra int DEFAULT 7; ALTER TABLE big RENAME n TO m")
        shop.sql("INSERT INTO big VALUES (5002, 0)")
    hde.drain_all()
    assert replica.column("SELECT id FROM big WHERE id < 5002 ORDER BY 1") == [*range(N_ROWS + 1), 5000, 5001]
    assert replica.value("SELECT filler FROM big WHERE id = 11") == "marked"
    assert hde.status("shop:replica")["copy"] is None


def test_resync_to_kafka_holds_no_table_up_and_leaves_out_no_change(ranged, shop, mock):
    hde = ranged
    hde.settings["destinations"].clear()
    topics = mock.add_to(hde, "replica", copyrange="64K")
    shop.sql("UPDATE big SET filler = repeat(md5(id::text), 300) WHERE id = 3999")
    hde.ctl("init")
    hde.start_all()
    hde.wait()

    mock.order_all("delay", "700")
    hde.ctl("resync", "shop:replica", "big")
    hde.wait_for(lambda: (hde.status("shop:replica")["copy"] or {}).get("rows_done", 0) > 600)
    before = hde.status("shop:replica")["changes"]
    shop.sql(
        """UPDATE big SET n = -1 WHERE id = 3998; UPDATE big SET n = -2 WHERE id = 3998;
           DELETE FROM big WHERE id = 3997; UPDATE big SET id = 0 WHERE id = 3999;
           INSERT INTO item (name) VALUES ('meanwhile')"""
    )
    hde.wait_for(lambda: hde.status("shop:replica")["changes"] > before)
    assert hde.status("shop:replica")["state"] == "copying"
    mock.order_all("delay", "0")
    hde.wait()

    assert_equal(shop, topics)
    assert "".join(event["op"] for event in topics.events() if event["op"] != "r") == "tuuddcc"


@pytest.mark.parametrize("kind", ["postgresql", "sqlite"])
def test_unique_values_that_have_changed_ranges_are_repaired(ranged, shop, replica, kind):
    hde, destination = ranged, replica
    if kind == "sqlite":
        hde.settings["destinations"].clear()
        destination = hde.add_sqlite("replica", copyrange="64K")
    hde.ctl("init")
    hde.drain_all()
    destination.sql(f"UPDATE big SET n = {N_ROWS + 1} - n WHERE id IN (1, {N_ROWS})")
    destination.sql("CREATE UNIQUE INDEX big_n ON big (n)")
    untouched = "SELECT xmin::text FROM big WHERE id = 2" if kind == "postgresql" else "SELECT 1"
    before = destination.sql(untouched)

    hde.ctl("resync", "shop:replica", "big")
    hde.drain_all()
    assert_equal(shop, destination)
    assert destination.sql(untouched) == before


def test_jobs_that_collide_at_the_same_moment_do_not_stop_the_sender(ranged, shop, replica):
    hde = ranged
    hde.ctl("init")
    hde.drain_all()
    replica.sql(f"UPDATE big SET n = {N_ROWS + 1} - n; CREATE UNIQUE INDEX ON big (n)")
    add_gate(replica, "true")
    hde.ctl("resync", "shop:replica", "big")
    with gate_closed(replica):
        sender = hde.start("shop:replica", "--drain")
        wait_for_jobs_at_gate(hde, replica, 4)
    sender.wait()
    assert_equal(shop, replica)


@pytest.mark.parametrize("setting, value", [("conflict", "skip"), ("rejected", "park")])
def test_row_that_collides_with_an_older_range_is_neither_skipped_nor_parked(ranged, shop, replica, setting, value):
    hde = ranged
    hde.entry("replica")[setting] = value
    hde.ctl("init")
    hde.drain_all()
    replica.sql("UPDATE big SET filler = 'old'; CREATE UNIQUE INDEX ON big (n)")
    add_gate(replica, "id > 2000")
    hde.ctl("resync", "shop:replica", "big")
    with gate_closed(replica):
        hde.start_all()
        wait_for_jobs_at_gate(hde, replica, 4)
        wait_until_landed(hde, shop, replica, 10)
        shop.sql("DELETE FROM big WHERE id = 3999; INSERT INTO big VALUES (-5, 3999)")
        add_item(shop, "meanwhile")
        hde.wait_for(lambda: replica.sql("SELECT 1 FROM item WHERE name = 'meanwhile'"))
    hde.wait()
    assert_equal(shop, replica)


def test_jobs_that_are_slow_to_connect_do_not_lose_their_snapshots_to_each_other(ranged, shop, replica):
    hde = ranged
    hde.entry("replica").update(url=f"{replica.url}&options=-c%20post_auth_delay%3D2", copyrange="1M")
    hde.ctl("init")
    hde.start_all()
    hde.wait_for(lambda: replica.value("SELECT to_regclass('big')"))

    # This table needs a snapshot of its own while the job for `big` is connecting.
    shop.sql("CREATE TABLE twin (LIKE big INCLUDING ALL); INSERT INTO twin SELECT * FROM big")
    hde.wait()
    assert_equal(shop, replica)


@pytest.mark.parametrize("n_connections", [1, 2])
def test_destination_that_grants_few_connections_gets_few(ranged, shop, replica, n_connections):
    user = replica_owner(replica, "secret")
    ranged.entry("replica")["url"] = replica.url_as(user, "secret")
    ranged.ctl("init")
    replica.sql(f"ALTER ROLE {user} CONNECTION LIMIT {n_connections}")
    ranged.wait_for(lambda: not replica.sql("SELECT 1 FROM pg_stat_activity WHERE usename = %s", [user]))
    assert ranged.drain("shop:replica").messages("-W") == []
    assert_equal(shop, replica)
    assert replica.value("SELECT count(*) FROM pg_index WHERE indrelid = 'big'::regclass AND indisprimary") == 1


@pytest.mark.parametrize("way", ["fixed", "skipped", "parked"])
def test_row_that_a_job_cannot_write_is_named(ranged, shop, replica, way):
    hde = ranged
    replica.sql(f"{BIG}; ALTER TABLE big ADD CONSTRAINT picky CHECK (n <> 2500)")
    hde.entry("replica")["rejected"] = "park" if way == "parked" else "stop"
    hde.ctl("init")
    if way == "parked":
        hde.drain("shop:replica")
        assert hde.status("shop:replica")["parked"] == 1
    else:
        hde.drain("shop:replica", expect=65).only_error("-E", "(id) = (2500)", "hdectl skip shop:replica")

    if way == "fixed":
        replica.sql("ALTER TABLE big DROP CONSTRAINT picky")
    elif way == "skipped":
        hde.ctl("skip", "shop:replica")
    hde.drain_all()
    assert replica.value("SELECT count(*) FROM big") == N_ROWS - (way != "fixed")
