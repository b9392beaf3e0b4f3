"""Inserts go to PostgreSQL in COPY's binary form where hde can make it, and arrive just as they would as text."""

import re

import pytest

from harness import assert_equal, wait_for

# Seeded random values of all magnitudes, then the edges.
PLAIN = {
    "int2": ("(random() * 65535 - 32768)::int", ["-32768", "32767", "0"]),
    "int4": ("((random() - 0.5) * 2 ^ (random() * 32))::int", ["-2147483648", "2147483647"]),
    "int8": ("((random() - 0.5) * 2 ^ (random() * 63))::int8", ["-9223372036854775808", "9223372036854775807"]),
    "bool": ("random() < 0.5", []),
    "float4": ("(random() - 0.5) * 10 ^ (random() * 60 - 30)", ["-0", "3.4028235e38", "1.0000001", "7.038531e-26"]),
    "float8": ("(random() - 0.5) * 10 ^ (random() * 580 - 290)", ["-0", "1.7976931348623157e308"]),
    "numeric": (
        "round((random() - 0.5)::numeric * 10.0 ^ (random() * 40 - 15)::int, (random() * 30)::int)",
        ["0", "0.000", "-0.0001", "10000", "9999.9999", "100000000.00001", "1e900"],
    ),
    "numeric(9,3)": ("random() * 999999", []),
    "date": ("date '0001-01-01' + (random() * 3652058)::int", ["infinity", "-infinity", "2000-02-29", "1900-03-01"]),
    "timestamp": (
        "timestamp '0001-01-01' + random() * interval '3652058 days'",
        ["infinity", "-infinity", "9999-12-31 23:59:59.999999", "1999-12-31 23:59:59.5", "0001-01-01"],
    ),
    "timestamptz(3)": ("timestamptz '1900-01-01' + random() * interval '80000 days'", ["infinity", "-infinity"]),
    "uuid": ("md5(random()::text)", []),
    "bytea": ("decode(md5(random()::text), 'hex')", ["", "\\x00"]),
    "text": ("md5(random()::text)", ["", "\\N", "\\.", "a\tb\r\nc\\", "商品 😀"]),
    "varchar(5)": ("'ab   '", []),
    "char(5)": ("'商品'", [""]),
    "json": ("json_build_array(random())", [" 1.0 "]),
    "jsonb": ("jsonb_build_object('a', random())", ['""']),
    "mood": ("'fine'", [""]),
    }

OTHER = {
    "numeric": "NaN",
    "float8": "5e-324",
    "float4": "-Infinity",
    "date": "0044-03-15 BC",
    "timestamp": "12026-01-01",
    "timestamptz": "0001-12-31 23:00+00 BC",
    "mood[]": "{fine}",
}


@pytest.fixture
def forms(hde, source, replica):
    """A function that gives the form of each COPY into a table so far."""
    source.sql("CREATE TYPE mood AS ENUM ('', 'fine')")
    replica.sql(f"ALTER DATABASE {replica.name} SET log_statement = 'mod'")
    start = len(replica.cluster._server.stderr)

    def of(table):
        log = replica.cluster._server.stderr[start:]
        found = re.findall(rf'LOG: .* COPY "public"."{table}" .* FROM STDIN([^;]*)', log)
        return ["binary" if options else "text" for options in found]

    return of


def test_plain_values_go_in_binary_form(hde, source, replica, forms):
    columns = ", ".join(f"c{number} {kind}" for number, kind in enumerate(PLAIN))
    values = ", ".join(f"({expression})::{kind}" for kind, (expression, _) in PLAIN.items())
    source.sql(f"CREATE TABLE plain (id serial PRIMARY KEY, {columns})")

    def insert(seed):
        with source.session() as cursor:
            cursor.execute(f"BEGIN; SELECT setseed({seed})")
            cursor.execute(f"INSERT INTO plain SELECT nextval('plain_id_seq'), {values} FROM generate_series(1, 1500)")
            for number, (_, edges) in enumerate(PLAIN.values()):
                cursor.executemany(f"INSERT INTO plain (c{number}) VALUES (%s)", [[edge] for edge in edges])
            cursor.execute("COMMIT")

    insert(0.1)
    hde.ctl("init")
    hde.drain_all()
    insert(0.2)
    hde.drain_all()
    assert_equal(source, replica)
    assert forms("plain") == ["binary", "binary"]


def test_other_values_make_it_go_on_as_text(hde, source, replica, forms):
    for number, (kind, value) in enumerate(OTHER.items()):
        source.sql(f"CREATE TABLE t{number} (id int PRIMARY KEY, v {kind})")
        source.sql(
            f"INSERT INTO t{number} SELECT n, CASE WHEN n = 700 THEN %s::{kind} END FROM generate_series(1, 1200) n",
            [value],
        )
    hde.ctl("init")
    hde.drain_all()
    assert_equal(source, replica)
    assert [forms(f"t{number}") for number in range(len(OTHER))] == [["binary", "text"]] * 6 + [["text"]]


def test_rows_that_were_written_early_can_change_later_in_their_transaction(hde, source, replica, forms):
    source.sql("CREATE TABLE a (id int PRIMARY KEY, v text); CREATE TABLE b (LIKE a INCLUDING ALL)")
    hde.ctl("init")
    hde.drain_all()
    source.sql(
        """INSERT INTO a SELECT n, repeat('a', 200) FROM generate_series(1, 2500) n;
           INSERT INTO b TABLE a;
           UPDATE a SET v = 'changed' WHERE id % 3 = 0;
           DELETE FROM a WHERE id % 5 = 0;
           UPDATE a SET id = -id WHERE id % 7 = 0;
           INSERT INTO a SELECT n, 'again' FROM generate_series(10, 2500, 10) n"""
    )
    hde.drain_all()
    assert_equal(source, replica)
    assert forms("b") == ["binary"]
    assert "replay" not in hde.ctl("trace").stdout


def test_sets_that_are_checked_first_stay_in_the_pipeline(hde, source, replica, forms):
    """A COPY for each would cost round trips for each."""
    source.sql("CREATE DOMAIN note AS text; CREATE TABLE a (id int PRIMARY KEY, v note)")
    source.sql("CREATE TABLE b (id int PRIMARY KEY, v text)")
    replica.sql("CREATE TABLE b (id int, v text)")
    hde.ctl("init")
    hde.drain_all()
    for table in "ab":
        source.sql(f"INSERT INTO {table} SELECT n, repeat('a', 200) FROM generate_series(1, 2500) n")
        hde.drain_all()
        assert forms(table) == []
    assert_equal(source, replica)


def test_sender_killed_with_rows_written_early_leaves_none_and_repeats_none(hde, source, replica):
    source.sql("CREATE TABLE a (v text); ALTER TABLE a REPLICA IDENTITY FULL; CREATE TABLE z (id int PRIMARY KEY)")
    hde.ctl("init")
    hde.drain_all()
    source.sql("INSERT INTO a SELECT repeat('a', 200) FROM generate_series(1, 2500); INSERT INTO z VALUES (1)")
    hde.drain("shop")
    with replica.session() as obstacle:
        obstacle.execute("BEGIN; LOCK TABLE z")
        sender = hde.start("shop:replica")
        wait_for(lambda: replica.sql("SELECT 1 FROM pg_locks WHERE relation = 'z'::regclass AND NOT granted"))
        assert replica.value("SELECT pg_relation_size('a')") > 0
        sender.kill()
    assert replica.value("SELECT count(*) FROM a") == 0
    hde.drain_all()
    assert_equal(source, replica)
