"""money means the same amount at every destination, whatever lc_monetary the databases have."""

from decimal import Decimal
from pathlib import Path

import pytest

from harness import Cluster, Hde, JsonLinesFile, SqliteFile, assert_same_rows, scratch_folder
from harness.process import run

YEN, DINAR, DOLLAR = "ja_JP.UTF-8", "ar_KW.UTF-8", "C"  # with 0, 3 and 2 decimal places

SALE = """
    CREATE DOMAIN cost AS money;
    CREATE TYPE entry AS (note text, price cost, parts money[]);
    CREATE TYPE band AS RANGE (subtype = money);
    CREATE TABLE sale (total money PRIMARY KEY, fee cost, parts money[], lines entry[],
        band band, bands band_multirange)"""
ADD_SALE = """
    INSERT INTO sale SELECT m, m, array_fill(m, '{1}', '{0}') || NULL::money,
        ARRAY[('$1.00 "a"', m, ARRAY[m, m])::entry],
        band(m, NULL), band_multirange(band(NULL, m)) FROM unnest(%s::numeric[]::money[]) m"""
AMOUNTS = """
    SELECT trim_scale(total::numeric), trim_scale(fee::numeric), trim_scale(parts[0]::numeric), lines[1].note,
        trim_scale(lines[1].price::numeric), trim_scale(lines[1].parts[2]::numeric), trim_scale(lower(band)::numeric),
        trim_scale(upper(bands)::numeric) FROM sale"""
PRICES = "SELECT id, trim_scale(price::numeric) FROM item"


@pytest.fixture(scope="module")
def cluster():
    with scratch_folder("locales") as locales, Cluster() as cluster:
        locales.chmod(0o755)
        for name in (YEN, DINAR):
            run(["localedef", "--charmap=UTF-8", f"--inputfile={name.split('.')[0]}", locales / name])
        cluster.environment["LOCPATH"] = str(locales)
        cluster.restart()
        yield cluster


@pytest.fixture
def source(cluster):
    with cluster.database() as database:
        yield database


@pytest.fixture
def replica(cluster):
    with cluster.database() as database:
        yield database


def set_currency(database, locale):
    database.sql(f"ALTER DATABASE {database.name} SET lc_monetary = '{locale}'")


def spelled(amount):
    """A row of `sale` in JSON."""
    return {
        "total": amount,
        "fee": amount,
        "parts": f"[0:1]={{{amount},NULL}}",
        "lines": r'{"(\"$1.00 \"\"a\"\"\",@,\"{@,@}\")"}'.replace("@", amount),
        "band": f"[{amount},)",
        "bands": f"{{(,{amount})}}",
    }


@pytest.mark.parametrize(
    "at_source, at_replica, amounts",
    [
        (YEN, YEN, ["1234", "-9223372036854775808", "0", "5"]),
        (YEN, DOLLAR, ["1234", "-1000000", "0", "5"]),
        (DINAR, DINAR, ["1234.567", "-0.001", "0.000", "5.000"]),
        (DOLLAR, DINAR, ["1234.50", "-0.01", "0.00", "5.00"]),
    ],
)
def test_amounts_arrive_in_copy_and_stream(hde, source, replica, at_source, at_replica, amounts):
    set_currency(source, at_source)
    set_currency(replica, at_replica)
    edge, audit = hde.add_sqlite("edge"), hde.add_json_lines("audit")
    source.sql(SALE)
    source.sql(ADD_SALE, [amounts[:2]])
    hde.ctl("init")
    hde.start_all()
    hde.wait()

    source.sql(ADD_SALE, [amounts[2:]])
    source.sql(ADD_SALE, [list(range(2000, 2020))])  # enough for a set
    hde.wait()
    assert_same_rows(source, replica, AMOUNTS)
    source.sql("UPDATE sale SET total = total * 2 WHERE total::numeric = 2019")
    source.sql("DELETE FROM sale WHERE total::numeric >= 2000")
    hde.wait()

    assert [event["after"] for event in audit.events()[:4]] == [spelled(amount) for amount in amounts]
    assert sorted((Decimal(str(total)), parts) for total, parts in edge.sql("SELECT total, parts FROM sale")) == sorted(
        (Decimal(amount), spelled(amount)["parts"]) for amount in amounts
    )
    assert_same_rows(source, replica, AMOUNTS)
    hde.ctl("verify")

    replica.sql("UPDATE sale SET parts[0] = parts[0] * 2 WHERE total::numeric = 5")
    hde.ctl("verify", "shop:replica", expect=1)
    hde.ctl("verify", "--repair", "shop:replica", expect=None)
    hde.wait()
    assert_same_rows(source, replica, AMOUNTS)


def test_amounts_reach_kafka_and_a_receiver(hde, source, replica, kafka, far):
    set_currency(source, YEN)
    source.sql("CREATE TABLE item (id int, price money); ALTER TABLE item REPLICA IDENTITY FULL")
    source.sql("INSERT INTO item VALUES (1, 1234), (2, 7)")
    far.add_destination("replica", replica.url)
    far.serve_alone(hde, "replica")
    topics = kafka.add_to(hde, "events")
    hde.ctl("init")
    hde.drain_all()
    source.sql("UPDATE item SET price = 56 WHERE id = 1")
    hde.drain_all()

    assert [event["after"]["price"] for event in topics.events() if event["after"]] == ["1234", "7", "56"]
    assert_same_rows(source, replica, PRICES)


def test_filters_numeric_columns_and_added_columns_take_the_amount(hde, source, replica):
    set_currency(source, YEN)
    source.sql("CREATE TABLE item (id int PRIMARY KEY, price money); ALTER TABLE item REPLICA IDENTITY FULL")
    source.sql("INSERT INTO item VALUES (1, 999), (2, 1234)")
    replica.sql("CREATE TABLE item (id int PRIMARY KEY, price numeric(10, 2))")
    edge = hde.add_sqlite("edge")
    send = [{"to": name, "where": "price >= 1000"} for name in ("replica", "edge")]
    hde.settings.update(schemachange="follow", tables=[{"name": "public.item", "send": send}])
    hde.ctl("init")
    hde.start_all()
    hde.wait()
    source.sql("INSERT INTO item VALUES (3, 20), (4, 1000); ALTER TABLE item ADD fee money NOT NULL DEFAULT 150")
    hde.wait()

    rows = "SELECT id, CAST(price AS numeric), CAST(fee AS numeric) FROM item ORDER BY id"
    assert replica.sql(rows) == edge.sql(rows) == [(2, 1234, 150), (4, 1000, 150)]
    hde.ctl("verify")


def test_amount_that_the_destinations_currency_would_round_stops_the_sender(hde, source, replica):
    set_currency(replica, YEN)
    source.sql("CREATE TABLE item (id int PRIMARY KEY, price money); INSERT INTO item VALUES (1, 12)")
    hde.ctl("init")
    hde.drain_all()
    source.sql("INSERT INTO item VALUES (2, 12.34)")
    hde.drain("shop")
    hde.drain("shop:replica", expect=65).only_error("HDE03007-E", "column price", '"12.34"', "0 decimal places")
    assert replica.sql(PRICES) == [(1, 12)]

    replica.sql("ALTER TABLE item ALTER price TYPE numeric")
    hde.drain_all()
    assert_same_rows(source, replica, PRICES)


def test_verify_does_not_take_the_same_units_of_another_currency_for_equal(hde, source, replica):
    source.sql("CREATE TABLE item (id int PRIMARY KEY, price money); INSERT INTO item VALUES (1, 12)")
    hde.ctl("init")
    hde.start_all()
    hde.wait()
    set_currency(replica, YEN)
    assert replica.sql(PRICES) == [(1, 1200)]
    hde.ctl("verify", expect=1)


def test_table_is_copied_again_when_lc_monetary_changes_its_amounts(hde, source, replica):
    source.sql("CREATE TABLE item (id int PRIMARY KEY, price money); INSERT INTO item VALUES (1, 12.34)")
    hde.settings["schemachange"] = "follow"
    hde.ctl("init")
    hde.start_all()
    hde.wait()
    set_currency(source, YEN)
    source.sql("INSERT INTO item VALUES (2, 5)")
    hde.wait()
    assert sorted(replica.sql(PRICES)) == [(1, 1234), (2, 5)]


def generated(name, expression, type="money"):
    return f"{name} {type} GENERATED ALWAYS AS ({expression}) STORED"


GROSS = "SELECT id, trim_scale(gross::numeric) FROM item"
WITH_FEE = generated("gross", "price + '100'::money")


@pytest.mark.parametrize(
    "columns",
    [
        f"price money, {WITH_FEE}",
        generated("gross", "id * '100'::money"),
        "price money, " + generated("gross", "price = ANY ('{100}'::money[])", "boolean"),
        "price money, " + generated("gross", "price / 3"),
        "price money, " + generated("gross", "price * 1.08"),
    ],
)
def test_generated_column_that_depends_on_the_currency_is_not_created_in_another(hde, source, replica, columns):
    set_currency(source, YEN)
    source.sql(f"CREATE TABLE item (id int PRIMARY KEY, {columns}); INSERT INTO item VALUES (1)")
    hde.ctl("init")
    hde.drain("shop")
    hde.drain("shop:replica", expect=65).only_error("HDE03006-E", "column gross", "0 decimal places at the source")

    set_currency(replica, YEN)
    hde.drain_all()
    assert_same_rows(source, replica, "SELECT id, gross::text FROM item")


def test_generated_column_is_added_in_another_currency_only_if_its_amounts_stay(hde, source, replica):
    set_currency(source, YEN)
    total = generated("total", "coalesce(price, '0') * id + price")
    source.sql(f"CREATE TABLE item (id int PRIMARY KEY, price money, {total}); INSERT INTO item VALUES (2, 1234)")
    hde.settings["schemachange"] = "follow"
    hde.ctl("init")
    hde.drain_all()
    assert replica.sql("SELECT total::numeric FROM item") == [(3702,)]

    source.sql(f"ALTER TABLE item ADD {WITH_FEE}; INSERT INTO item VALUES (3, 5)")
    hde.drain("shop")
    hde.drain("shop:replica", expect=65).only_error("HDE03006-E", "generated column gross", "lc_monetary")

    replica.sql(f"ALTER TABLE item ADD {WITH_FEE}")
    hde.drain_all()
    assert sorted(replica.sql(GROSS)) == [(2, 1334), (3, 105)]


def test_existing_generated_column_with_the_units_of_another_currency_is_refused(hde, source, replica):
    set_currency(source, YEN)
    source.sql(f"CREATE TABLE item (id int PRIMARY KEY, price money, {WITH_FEE}); INSERT INTO item VALUES (1, 1234)")
    replica.sql(f"CREATE TABLE item (id int PRIMARY KEY, price money, {WITH_FEE.replace('100', '1.00')})")
    hde.ctl("init")
    hde.drain("shop")
    hde.drain("shop:replica", expect=65).only_error("HDE03006-E", "generated column gross", "lc_monetary")

    replica.sql(f"ALTER TABLE item DROP gross, ADD {WITH_FEE}")
    hde.drain_all()
    assert replica.sql(GROSS) == [(1, 1334)]


def test_domains_and_added_columns_bring_no_constant_in_the_sources_units(hde, source, replica):
    set_currency(source, YEN)
    source.sql("CREATE DOMAIN cost AS money DEFAULT '150' CHECK (VALUE < '2000'::money)")
    source.sql("CREATE TABLE item (id int PRIMARY KEY, price cost); INSERT INTO item VALUES (1, 1234)")
    hde.settings["schemachange"] = "follow"
    hde.ctl("init")
    hde.drain_all()
    source.sql("ALTER TABLE item ADD fee money DEFAULT '70', ADD parts money[] DEFAULT '{80}'")
    source.sql("INSERT INTO item VALUES (2)")
    hde.drain_all()
    rows = "SELECT price::numeric, fee::numeric, parts[1]::numeric FROM item ORDER BY id"
    assert replica.sql(rows) == [(1234, 70, 80), (150, 70, 80)]


def test_destinations_check_sees_the_amount_as_money_or_in_a_function_with_lc_monetary(hde, source, replica):
    set_currency(source, YEN)
    set_currency(replica, YEN)
    source.sql("CREATE TABLE item (id int PRIMARY KEY, price money); INSERT INTO item VALUES (1, 1234)")
    replica.sql(
        """CREATE FUNCTION amount(money) RETURNS numeric LANGUAGE sql SET lc_monetary FROM CURRENT
            AS 'SELECT $1::numeric';
        CREATE TABLE item (id int PRIMARY KEY, price money CHECK (price >= '100'::money AND amount(price) = 1234))"""
    )
    hde.ctl("init")
    hde.drain_all()
    assert replica.sql(PRICES) == [(1, 1234)]


def test_backlog_in_the_former_spelling_still_finds_its_rows(tmp_path):
    """hde 0.1.0 wrote the archive. Its table has a key of type money, and the ring has an update and a delete."""
    run(["tar", "--extract", "--file", Path(__file__).parents[1] / "formats" / "money.tar.xz", "-C", tmp_path])
    with Hde(tmp_path) as hde:
        hde.settings, hde.extra_text = {}, hde.config.read_text()
        for target in ("shop:edge", "shop:audit"):
            hde.drain(target)
    assert SqliteFile(hde.state / "edge.db").sql("SELECT * FROM price") == [("$1,234.50", "changed")]
    assert JsonLinesFile(hde.state / "audit.jsonl").events()[-1]["before"] == {"amount": "$2.00"}
