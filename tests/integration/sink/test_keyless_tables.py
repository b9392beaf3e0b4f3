"""Changing every row of a table without a key takes work in proportion to its rows."""

import re

import pytest

from harness import Worker, assert_equal, assert_same_rows, wait_for

N_ROWS = 6000
# Half of the rows are equal. The others have NULLs, empty texts, and numbers that differ only in their spelling.
TABLE = "CREATE TABLE visit (n int, note text, amount numeric, doc json, spot point)"
ROWS = f"""INSERT INTO visit
           SELECT CASE WHEN i % 2 = 0 THEN i / 8 END, CASE i % 6 WHEN 0 THEN '' WHEN 2 THEN NULL ELSE 'note' END,
                  CASE i % 4 WHEN 0 THEN 1.0 ELSE 1.00 END, '{{"a":  1}}', point(1, 2)
           FROM generate_series(1, {N_ROWS}) i"""
EVERY_ROW = """UPDATE visit SET note = concat(note, '!');
               INSERT INTO visit SELECT * FROM visit WHERE n < 300;
               DELETE FROM visit WHERE n IS NULL OR n % 3 > 0"""
N_CHANGES = 3 * N_ROWS

EXISTING = {
    "created by hde": "",
    "with a column and a poor index of its own": f"""{TABLE}; ALTER TABLE visit ADD own int DEFAULT 7;
                                                     CREATE INDEX ON visit (amount)""",
    "partitioned": f"""{TABLE} PARTITION BY LIST (note); CREATE TABLE plain PARTITION OF visit FOR VALUES IN ('note');
                       CREATE TABLE other PARTITION OF visit DEFAULT""",
}


@pytest.fixture
def visits(source):
    source.sql(f"{TABLE}; ALTER TABLE visit REPLICA IDENTITY FULL; {ROWS}")
    return source


def queue_up(hde, source, statements):
    """Makes the first copy, and leaves the changes of STATEMENTS in the ring."""
    hde.entry("shop")["queuesize"] = "4M"
    hde.ctl("init")
    hde.drain_all()
    source.sql(statements)
    hde.drain("shop")


def blocks_read(replica):
    """Of the tables, once every other session has ended and so reported its counts."""
    others = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    wait_for(lambda: replica.value(f"{others} AND backend_type = 'client backend'") == 0)
    return replica.value("SELECT sum(heap_blks_hit + heap_blks_read) FROM pg_statio_user_tables")


def assert_proportional(hde, replica, n_changes=N_CHANGES):
    before = blocks_read(replica)
    hde.drain("shop:replica")
    # The table has 80 blocks and more, of which a search without help reads half.
    assert 0 < blocks_read(replica) - before < 10 * n_changes


@pytest.mark.parametrize("table", EXISTING)
def test_postgresql_reads_a_few_blocks_for_each_row(hde, visits, replica, table):
    if EXISTING[table]:
        replica.sql(EXISTING[table])
    queue_up(hde, visits, EVERY_ROW)
    assert_proportional(hde, replica)
    assert_equal(visits, replica)
    assert "replay" not in hde.ctl("trace").stdout
    assert replica.value("SELECT count(*) FROM pg_class WHERE relname LIKE 'hde_row_map%'") == 0


def test_postgresql_behind_a_receiver_does_too(hde, visits, replica, far):
    far.add_destination("replica", replica.url)
    far.serve_alone(hde, "replica")
    queue_up(hde, visits, "DELETE FROM visit")
    assert_proportional(hde, replica, N_ROWS)
    assert replica.value("SELECT count(*) FROM visit") == 0


def test_conflict_and_truncate_in_the_middle_change_nothing_else(hde, visits, replica):
    hde.entry("replica")["conflict"] = "source-wins"
    queue_up(hde, visits, f"UPDATE visit SET note = 'x'; TRUNCATE visit; {ROWS}; UPDATE visit SET n = -n")
    replica.sql("DELETE FROM visit WHERE n IN (100, 600)")
    hde.drain("shop:replica")
    assert_equal(visits, replica)
    assert hde.status("shop:replica")["conflicts"] == 8


def test_identity_column_and_another_servers_rows_are_respected(hde, source, replica):
    hde.settings["tables"] = [{"name": "public.visit", "origin": "shard"}]
    source.sql("CREATE TABLE visit (n int, note text); ALTER TABLE visit REPLICA IDENTITY FULL")
    source.sql("INSERT INTO visit SELECT i / 2, repeat('x', 200) FROM generate_series(1, 2000) i")
    replica.sql("CREATE TABLE visit (n int GENERATED ALWAYS AS IDENTITY, note text, shard text)")
    replica.sql("INSERT INTO visit (note, shard) SELECT repeat('x', 200), 'depot' FROM generate_series(1, 1000)")
    queue_up(hde, source, "UPDATE visit SET n = -n; UPDATE visit SET n = n - 1 WHERE n % 2 = 0")

    assert_proportional(hde, replica, 3000)
    assert_same_rows(source, replica, "SELECT * FROM visit", "SELECT n, note FROM visit WHERE shard = 'shop'")
    assert replica.value("SELECT count(*) FROM visit WHERE shard = 'depot' AND n > 0") == 1000


def test_user_without_temporary_tables_still_gets_every_change(hde, source, replica):
    source.sql("CREATE TABLE visit (n int, note text); ALTER TABLE visit REPLICA IDENTITY FULL")
    source.sql("INSERT INTO visit SELECT i, repeat('x', 1000) FROM generate_series(1, 1200) i")
    user = replica.cluster.create_role("secret")
    replica.sql(f"REVOKE TEMPORARY ON DATABASE {replica.name} FROM PUBLIC")
    replica.sql(f"GRANT CREATE ON DATABASE {replica.name} TO {user}; GRANT CREATE ON SCHEMA public TO {user}")
    hde.entry("replica")["url"] = replica.url_as(user, "secret")
    queue_up(hde, source, "UPDATE visit SET n = -n")
    hde.drain("shop:replica").message("HDE09042-W", "public.visit", "permission denied")
    assert_equal(source, replica)
    assert "replay" not in hde.ctl("trace").stdout


def test_few_changes_that_an_index_finds_read_no_more_than_their_rows(hde, visits, replica):
    replica.sql(f"{TABLE}; CREATE INDEX ON visit (n)")
    queue_up(hde, visits, "DELETE FROM visit WHERE n < 50")
    before = blocks_read(replica), replica.value("SELECT seq_scan FROM pg_stat_user_tables WHERE relname = 'visit'")
    hde.drain("shop:replica")
    assert blocks_read(replica) > before[0]
    assert replica.value("SELECT seq_scan FROM pg_stat_user_tables WHERE relname = 'visit'") == before[1]


@pytest.mark.parametrize("existing", [False, True], ids=["created by hde", "existing"])
def test_sqlite_reads_a_few_pages_for_each_row(hde, source, existing):
    """The table is larger than SQLite's cache, so the pages that a search reads are read from the file."""
    source.sql("CREATE TABLE visit (n int, doc json, note text); ALTER TABLE visit REPLICA IDENTITY FULL")
    source.sql(
        """INSERT INTO visit SELECT CASE WHEN i % 2 = 0 THEN i END, '{}', repeat('x', 1900)
           FROM generate_series(1, 5000) i"""
    )
    hde.settings["destinations"].clear()
    edge = hde.add_sqlite("edge")
    hde.entry("shop")["queuesize"] = "16M"
    hde.ctl("init")
    if existing:
        edge.sql("CREATE TABLE visit (own INTEGER DEFAULT 7, note TEXT COLLATE NOCASE, doc TEXT, n INTEGER)")
        edge.sql("CREATE INDEX poor ON visit (doc)")
    hde.drain_all()
    schema = edge.sql("SELECT * FROM sqlite_schema")
    source.sql("UPDATE visit SET doc = '[]' WHERE n > 0; UPDATE visit SET doc = '0'; DELETE FROM visit WHERE n % 4 = 0")
    hde.drain("shop")

    # The shell's counts include those of the child that it has waited for.
    script = '"$0" send --drain shop:edge && cat /proc/$$/io'
    sender = Worker(["sh", "-c", script, hde.programs / "hded"], env=hde.env)
    hde.processes.append(sender)
    sender.wait()
    # There are 8,750 changes. Without an index, each reads over 150 pages.
    assert int(re.search(r"syscr: (\d+)", sender.stdout)[1]) < 20 * 8750
    assert_equal(source, edge)
    assert edge.sql("SELECT * FROM sqlite_schema") == schema
