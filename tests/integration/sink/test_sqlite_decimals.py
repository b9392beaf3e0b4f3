"""In SQLite a decimal is a number whenever SQLite gives the same number back, and text only otherwise."""

import math

import pytest

from harness import assert_equal

STORED = {
    "9.99": 9.99,
    "12.50": 12.5,
    "-0.000": 0,
    "100.00": 100,
    "123456789.012345": 123456789.012345,
    "9223372036854775807.0": 2**63 - 1,
    "-9223372036854775808": -(2**63),
    "1e30": 1e30,
    "1e-300": 1e-300,
    "-Infinity": -math.inf,
    "9223372036854775808": "9223372036854775808",
    "0.1234567890123456": "0.1234567890123456",
    "0.33333333333333333330": "0.33333333333333333330",
    "1e-320": "0." + "0" * 319 + "1",
    "1e310": "1" + "0" * 310,
    "NaN": "NaN",
}
VALUES = f"unnest('{{{','.join(STORED)}}}'::numeric[]) WITH ORDINALITY AS v (amount, n)"


@pytest.fixture
def edge(hde):
    hde.settings["destinations"].clear()
    return hde.add_sqlite("edge")


def declared_types(edge, table):
    return [row[0] for row in edge.sql(f"SELECT type FROM pragma_table_info('{table}')")]


def test_prices_compare_and_add_as_numbers(hde, source, edge):
    source.sql("CREATE TABLE item (id int PRIMARY KEY, price numeric(10,2), weight numeric)")
    source.sql("INSERT INTO item VALUES (1, 9.99, 9.99)")
    hde.ctl("init")
    hde.drain_all()
    source.sql("INSERT INTO item VALUES (2, 11.99, 11.99)")
    hde.drain_all()

    for column in ("price", "weight"):
        assert edge.sql(f"SELECT max({column}), round(sum({column}), 2) FROM item") == [(11.99, 21.98)]
        assert edge.sql(f"SELECT id FROM item WHERE {column} > 10") == [(2,)]
    assert edge.sql("SELECT id FROM item WHERE price = '9.990'") == [(1,)]


def test_every_decimal_is_stored_found_verified_and_repaired(hde, source, edge):
    source.sql(
        f"""CREATE TABLE keyed (amount numeric PRIMARY KEY, n int);
            CREATE TABLE keyless (amount numeric, n int); ALTER TABLE keyless REPLICA IDENTITY FULL;
            INSERT INTO keyed SELECT * FROM {VALUES};
            INSERT INTO keyless SELECT amount, 0 FROM keyed, generate_series(1, 2);
            INSERT INTO keyless VALUES (12.5, 0), (12.500, 0)"""
    )
    hde.ctl("init")
    hde.start_all()
    hde.wait()
    found = [row[0] for row in edge.sql("SELECT amount FROM keyed ORDER BY n")]
    assert [(value, type(value)) for value in found] == [(value, type(value)) for value in STORED.values()]

    source.sql(
        """UPDATE keyed SET n = -n; UPDATE keyed SET amount = 12.5000 WHERE amount = 12.5;
           UPDATE keyed SET amount = amount + 1e-20 WHERE amount = 9.99; DELETE FROM keyed WHERE amount = 100;
           UPDATE keyless SET n = 1; DELETE FROM keyless WHERE amount::text IN ('12.500', 'NaN')"""
    )
    hde.wait()
    assert_equal(source, edge)
    hde.ctl("verify")

    for table in ("keyed", "keyless"):
        edge.sql(f"UPDATE {table} SET amount = 12.51 WHERE amount = 12.5")
        edge.sql(f"UPDATE {table} SET amount = 7e300 WHERE amount = 1e30")
        edge.sql(f"UPDATE {table} SET amount = 1.0 / 3 WHERE amount = '0.33333333333333333330'")
        edge.sql(f"UPDATE {table} SET amount = '0' WHERE amount = 0")
    assert hde.ctl("verify", expect=None).status != 0
    hde.ctl("verify", "--repair")
    assert_equal(source, edge)


def test_columns_follow_a_change_of_type_without_losing_a_digit(hde, source, edge):
    hde.settings["schemachange"] = "follow"
    source.sql("CREATE TABLE item (id int PRIMARY KEY, price numeric(10,2)); INSERT INTO item VALUES (1, 12.50)")
    hde.ctl("init")
    hde.start_all()
    hde.wait()
    assert declared_types(edge, "item") == ["INTEGER", "NUMERIC"]

    for statements in (
        "ALTER TABLE item ALTER price TYPE numeric(30,2); INSERT INTO item VALUES (2, 123456789012345678901234.56)",
        "ALTER TABLE item ADD tax numeric(4,3) NOT NULL DEFAULT 0.190",
        "ALTER TABLE item ALTER id TYPE numeric(5,1); INSERT INTO item VALUES (2.5, 1, 0.07)",
        "ALTER TABLE item ALTER tax TYPE text",
    ):
        source.sql(statements)
        hde.wait()
        assert_equal(source, edge)
    assert declared_types(edge, "item") == ["NUMERIC", "DECIMAL_BLOB", "TEXT"]


def test_server_whose_column_is_still_a_decimal_goes_on_in_a_shared_table(hde, source, source_cluster, edge):
    hde.settings.update(schemachange="follow", tables=[{"name": "public.price", "origin": "shard"}])
    with source_cluster.database() as depot:
        hde.add_server("depot", depot, qufiles=2, queuesize="1M")
        for database in (source, depot):
            database.sql("CREATE TABLE price (amount numeric(5,2) PRIMARY KEY, n int); INSERT INTO price VALUES (1.50)")
        hde.ctl("init")
        workers = hde.start_all()
        hde.wait()
        source.sql("ALTER TABLE price ALTER amount TYPE text")
        hde.wait()
        depot.sql("UPDATE price SET n = 1")
        hde.wait()
        assert edge.sql("SELECT * FROM price ORDER BY shard") == [(1.5, 1, "depot"), ("1.50", None, "shop")]
        hde.ctl("verify")
        for worker in workers.values():
            worker.stop()


@pytest.mark.parametrize(
    "declared, held",
    [("TEXT", ["0.10", "12.50"]), ("", ["0.10", "12.50"]), ("DECIMAL(9,2)", [0.1, 12.5]), ("REAL", [0.1, 12.5])],
)
def test_existing_table_keeps_its_way_of_storing(hde, source, edge, declared, held):
    source.sql("CREATE TABLE item (price numeric PRIMARY KEY, n int); INSERT INTO item VALUES (0.10, 0), (7, 0)")
    hde.entry("edge")["copy"] = False
    hde.ctl("init")
    edge.sql(f"CREATE TABLE item (price {declared} PRIMARY KEY, n INTEGER)")
    edge.sql("INSERT INTO item VALUES ('0.10', 0), ('7', 0)")
    hde.start_all()

    source.sql("INSERT INTO item VALUES (12.50, 0); UPDATE item SET n = 1; DELETE FROM item WHERE price = 7")
    hde.wait()
    assert edge.sql("SELECT price FROM item WHERE n = 1 ORDER BY 1") == [(value,) for value in held]
    hde.ctl("verify")


def test_keys_that_sqlite_has_converted_itself_are_found(hde, source, edge):
    """Its conversion from text misses the nearest double for a few of these."""
    source.sql("CREATE TABLE item (price numeric PRIMARY KEY, n int)")
    source.sql("INSERT INTO item SELECT n * 0.000137, 0 FROM generate_series(1, 10000) n")
    hde.entry("edge")["copy"] = False
    hde.ctl("init")
    rows = ", ".join(f"('{price}', 0)" for price in source.column("SELECT price::text FROM item"))
    edge.sql("CREATE TABLE item (price NUMERIC PRIMARY KEY, n INTEGER)")
    edge.sql(f"INSERT INTO item VALUES {rows}")
    hde.start_all()

    source.sql("UPDATE item SET n = 1")
    hde.wait()
    assert edge.sql("SELECT count(*) FROM item WHERE n = 1") == [(10000,)]
    hde.ctl("verify")


@pytest.mark.parametrize("kind", ["numeric(9,6)", "numeric"])
def test_literal_finds_its_row(hde, source, edge, kind):
    source.sql(f"CREATE TABLE item (price {kind} PRIMARY KEY, n int)")
    source.sql("INSERT INTO item SELECT 83.742089 + n * 0.000137, 0 FROM generate_series(0, 4999) n")
    hde.ctl("init")
    hde.drain_all()
    source.sql("UPDATE item SET n = 1")
    hde.drain_all()
    literals = ", ".join(source.column("SELECT price::text FROM item"))
    assert edge.sql(f"SELECT count(*) FROM item WHERE n = 1 AND price IN ({literals})") == [(5000,)]
