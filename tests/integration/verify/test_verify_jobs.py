"""hdectl verify with several jobs, which share the tables and the ranges of large ones."""

import json
import re

import pytest

from harness import wait_for
from harness.terminal import Terminal, plain

TABLES = """
    CREATE TABLE numbered (id int PRIMARY KEY, n int);
    INSERT INTO numbered SELECT i, i FROM generate_series(2000, -1999, -1) i;
    CREATE TABLE random (id uuid PRIMARY KEY, n int); INSERT INTO random SELECT md5(n::text)::uuid, n FROM numbered;
    CREATE TABLE named (shop int, id text COLLATE "und-x-icu", n int, PRIMARY KEY (shop, id));
    INSERT INTO named SELECT 1, (ARRAY['a', 'B', 'é'])[abs(n) % 3 + 1] || n, n FROM numbered;
    CREATE TABLE bag (n int, note text); ALTER TABLE bag REPLICA IDENTITY FULL;
    INSERT INTO bag SELECT nullif(n, 0), 'twice' FROM numbered, generate_series(1, 2);
    CREATE TABLE retyped AS TABLE numbered; ALTER TABLE retyped ADD PRIMARY KEY (id);
    CREATE TABLE filtered AS TABLE numbered; ALTER TABLE filtered ADD PRIMARY KEY (id);
    CREATE TABLE small (id int PRIMARY KEY); CREATE TABLE lost (id int PRIMARY KEY)"""
WAITING = "SELECT count(*) FROM pg_locks WHERE NOT granted AND locktype = 'relation'"


def start(hde):
    hde.ctl("init")
    hde.start_all()
    hde.wait()


def create_tables(source, names):
    for name in names:
        source.sql(f"CREATE TABLE {name} (id int PRIMARY KEY); INSERT INTO {name} SELECT generate_series(1, 3000)")


def tables(verify):
    return {t["name"].removeprefix("public."): t for t in json.loads(verify.stdout)["destinations"][0]["tables"]}


@pytest.mark.parametrize("destination", ["postgresql", "sqlite"], indirect=True)
def test_the_report_is_the_same_with_any_number_of_jobs(hde, source, destination):
    source.sql(TABLES)
    hde.settings["tables"].append({"name": "public.filtered", "send": [{"to": "replica", "where": "id > -1500"}]})
    hde.state.mkdir(exist_ok=True)
    destination.sql("CREATE TABLE retyped (id text PRIMARY KEY, n int)")
    start(hde)
    edited = ("numbered", "random", "named", "retyped", "filtered")
    for name in edited:
        destination.sql(f"DELETE FROM {name} WHERE n % 500 = 0")
        destination.sql(f"UPDATE {name} SET n = 0 WHERE n % 400 = 1")
    destination.sql("INSERT INTO numbered VALUES (-5000, 1), (5000, 1)")
    destination.sql("DELETE FROM bag WHERE n IS NULL OR n % 1000 = 0")
    destination.sql("INSERT INTO bag VALUES (7, 'twice'), (1900, 'once')")
    destination.sql("DROP TABLE lost")

    reports = []
    for n_jobs in (1, 3):
        hde.entry("replica").update(copyjobs=n_jobs, copyrange="8K")
        reports.append(hde.ctl("verify", expect=1).stdout)
    assert reports[0] == reports[1]

    found = tables(hde.ctl("verify", "--json", expect=1))
    assert [d["key"]["id"] for d in found["numbered"]["missing"]] == list(range(-1500, 2001, 500))
    assert [d["key"]["id"] for d in found["numbered"]["surplus"]] == [-5000, 5000]
    assert [d["columns"] for d in found["numbered"]["differing"]] == [["n"]] * 5
    assert [(d["key"]["n"], d["count"]) for d in found["bag"]["missing"]] == [(n, 2) for n in (None, -1000, 1000, 2000)]
    assert [found[name]["rows"] for name in edited] == [4000] * 4 + [3500]
    assert [found[name]["missing_rows"] for name in edited] == [8] * 4 + [7]
    assert (found["small"]["state"], found["lost"]["state"]) == ("equal", "differs")


@pytest.mark.parametrize("source_options", ["ENCODING 'EUC_JP' LOCALE 'C' TEMPLATE template0"])
def test_text_that_the_source_orders_by_other_bytes_is_not_split(hde, source, replica):
    source.sql("CREATE TABLE t (id text PRIMARY KEY)")
    source.sql("INSERT INTO t SELECT (ARRAY['亜', '一', '愛', '丁'])[i % 4 + 1] || i FROM generate_series(1, 3000) i")
    start(hde)
    hde.entry("replica")["copyrange"] = "8K"
    assert tables(hde.ctl("verify", "--json"))["t"]["rows"] == 3000


def test_jobs_share_the_tables_in_one_snapshot_and_the_bar_covers_all(hde, source, replica):
    create_tables(source, "abcd")
    source.sql("ANALYZE")
    hde.entry("replica")["copyjobs"] = 3
    start(hde)
    with replica.session() as cursor:
        cursor.execute("BEGIN; LOCK a, c")
        with Terminal(hde, ["hdectl", "verify"]) as terminal:
            wait_for(lambda: replica.value(WAITING) == 2, "two jobs to wait")
            terminal.expect(r" 50% +comparing public\.a")
            source.sql("DELETE FROM b; DELETE FROM d")
            hde.wait()
            cursor.execute("COMMIT")
            shown = re.findall(r"public\.(\w): equal, (\d+) rows", plain(terminal.end()))
    assert shown == [(name, "3000") for name in "abcd"]


def test_jobs_share_the_ranges_of_one_table(hde, source, replica):
    create_tables(source, ["big"])
    source.sql("CREATE TABLE a (id int PRIMARY KEY)")
    hde.entry("replica").update(copyjobs=3, copyrange="8K")
    start(hde)
    readers = """SELECT count(*) FROM pg_stat_activity
                 WHERE datname = current_database() AND backend_xmin IS NOT NULL AND query = 'ROLLBACK TO scan'"""

    # The report waits for the first table, which keeps the connections open until they are counted.
    with replica.session() as cursor:
        cursor.execute("BEGIN; LOCK a")
        verify = hde.spawn("hdectl", "verify", "--json")
        wait_for(lambda: source.value(readers) >= 2, "two jobs to have read from the large table")
        cursor.execute("COMMIT")
    verify.wait()
    assert tables(verify)["big"]["rows"] == 3000


@pytest.mark.parametrize("side", ["source", "replica"])
def test_a_side_that_grants_fewer_connections_gets_fewer(hde, source, replica, side):
    create_tables(source, "abc")
    start(hde)
    database = {"source": source, "replica": replica}[side]
    role = database.cluster.create_role("secret", "REPLICATION CONNECTION LIMIT 3 IN ROLE pg_read_all_data")
    if side == "replica":
        replica.sql(f"GRANT ALL ON a, b, c, hde.position TO {role}")
    hde.entry("shop" if side == "source" else "replica")["url"] = database.url_as(role, "secret")
    hde.entry("replica").update(copyjobs=8, copyrange="8K")
    replica.sql("DELETE FROM b WHERE id = 7")

    verify = hde.ctl("verify", "--json", expect=1)
    assert [(t["rows"], t["missing_rows"]) for t in tables(verify).values()] == [(3000, 0), (3000, 1), (3000, 0)]
    assert not verify.stderr


def test_a_table_that_ddl_spoils_for_one_job_is_tried_again_and_the_others_are_reported_once(hde, source, replica):
    create_tables(source, "abc")
    hde.entry("replica")["copyjobs"] = 2
    start(hde)
    with replica.session() as first, replica.session() as second:
        first.execute("BEGIN; LOCK a")
        second.execute("BEGIN; LOCK b")
        verify = hde.spawn("hdectl", "verify", "--json")
        wait_for(lambda: replica.value(WAITING) == 2, "both jobs to wait")
        source.sql("VACUUM FULL b")
        second.execute("COMMIT")
        source.sql("SET lock_timeout = '5s'; LOCK b")
        first.execute("COMMIT")
    verify.wait()
    listed = json.loads(verify.stdout)["destinations"][0]["tables"]
    assert [(t["name"], t["state"]) for t in listed] == [(f"public.{name}", "equal") for name in "abc"]


@pytest.mark.parametrize("destination", ["postgresql", "sqlite"], indirect=True)
def test_a_table_that_is_nearly_right_is_fetched_once_and_any_other_twice(hde, source, destination):
    source.sql("CREATE TABLE t (id int PRIMARY KEY, note text)")
    source.sql("INSERT INTO t SELECT i, repeat('x', 300) FROM generate_series(1, 20000) i")
    hde.settings["tables"] = [{"name": "public.t", "send": [{"to": "replica", "where": "id > 0"}]}]
    start(hde)
    destination.sql("UPDATE t SET note = 'y' WHERE id % 1000 = 1")
    found = tables(hde.ctl("verify", "--json", expect=1))["t"]
    assert (found["differing_rows"], found["fetched_rows"]) == (20, 40000)

    destination.sql("UPDATE t SET note = 'y' WHERE id > 5000")
    found = tables(hde.ctl("verify", "--json", expect=1))["t"]
    assert (found["differing_rows"], found["fetched_rows"]) == (15005, 80000)
