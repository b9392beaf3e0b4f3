"""The harness that all other tests rely on: its comparisons notice a difference, and its calls are independent."""

import json

import pytest

from harness import Hde, JsonLinesFile, SqliteFile, assert_equal, messages, wait_for

TABLE = "CREATE TABLE item (id int PRIMARY KEY, price numeric)"


def event(op, seq, before=None, after=None):
    origin = {"name": "shop", "schema": "public", "table": "item", "position": "0/1", "seq": seq}
    return json.dumps({"op": op, "before": before, "after": after, "source": origin}) + "\n"


@pytest.fixture
def priced(source):
    source.sql(f"{TABLE}; INSERT INTO item VALUES (1, 1.50)")
    return source


def test_databases_differ_by_a_trailing_zero(priced, replica):
    replica.sql(f"{TABLE}; INSERT INTO item VALUES (1, 1.50)")
    assert_equal(priced, replica)
    replica.sql("UPDATE item SET price = 1.5")
    with pytest.raises(AssertionError, match="Missing: 1"):
        assert_equal(priced, replica)


def test_sqlite_differs_by_a_type(priced, tmp_path):
    file = SqliteFile(tmp_path / "edge.db")
    file.sql("CREATE TABLE item AS SELECT 1 AS id, 1.5 AS price")
    assert_equal(priced, file)
    file.sql("UPDATE item SET id = '1'")
    with pytest.raises(AssertionError, match="Surplus: 1"):
        assert_equal(priced, file)


@pytest.mark.parametrize(
    "line, complaint",
    [
        (event("u", 1, after={"id": 1, "price": "1.50"}), "more than once"),
        (event("c", 2, after={"id": 1, "price": "1.50"}), "already has"),
        (event("d", 2, before={"id": 2, "price": None}), "never had"),
        (event("t", 2), "Missing: 1"),
    ],
    ids=["repeated", "inserted twice", "unknown row", "lost"],
)
def test_json_lines_are_replayed_strictly(priced, tmp_path, line, complaint):
    file = JsonLinesFile(tmp_path / "audit.jsonl")
    good = event("r", 0, after={"id": 1, "price": "1"}) + event("u", 1, after={"id": 1, "price": "1.50"})
    file.path.write_text(good)
    assert_equal(priced, file)
    file.path.write_text(good + line)
    with pytest.raises(AssertionError, match=complaint):
        assert_equal(priced, file)


def test_a_message_goes_by_its_own_code_not_by_one_that_it_quotes():
    assert messages("HDE00012-I Started after HDE00002-E.\nHDE02006-E Wrong.\n", "-E") == ["HDE02006-E Wrong."]


def test_a_sanitizer_report_fails_the_test_even_if_the_process_succeeds(tmp_path):
    (tmp_path / "daemon").mkdir()
    (tmp_path / "daemon/hdectl").write_text("#!/bin/sh\necho 'a.c:1:2: runtime error: division by zero' >&2\n")
    (tmp_path / "daemon/hdectl").chmod(0o755)
    with pytest.raises(AssertionError, match="A sanitizer has found a fault"), Hde(tmp_path, build=tmp_path) as hde:
        hde.ctl("check")


def test_a_reused_connection_behaves_as_a_new_one(source):
    source.sql("SET application_name = 'left over'; CREATE TEMP TABLE scrap (); SELECT pg_advisory_lock(1)")
    assert source.value("SHOW application_name") == ""
    assert source.value("SELECT to_regclass('scrap')") is None
    wait_for(lambda: not source.sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'"))

    source.cluster.admin.sql(f"ALTER DATABASE {source.name} SET work_mem = '5MB'")
    assert source.value("SHOW work_mem") == "5MB"

    pid = source.value("SELECT pg_backend_pid()")
    with source.session() as cursor:
        cursor.execute("SELECT pg_terminate_backend(%s, 60000)", [pid])
    assert source.value("SELECT pg_backend_pid()") != pid
