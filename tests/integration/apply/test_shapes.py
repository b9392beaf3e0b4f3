"""Tables of every shape, at the source and at the destination. More are in cases/."""

import pytest

from harness import assert_equal, assert_same_rows

# Enough for the changes to be merged and applied as sets.
ROWS = "generate_series(1, 60) n"

# The type of a key k, the key of row n, and the same key in another spelling.
SPELLINGS = {
    "decimals": ("numeric", "n::numeric(9,1)", "k::numeric(9,3)"),
    "zeros": ("float8", "n - 1", "CASE k WHEN 0 THEN -k ELSE k END"),
    "spans": ("interval", "n * interval '1 day'", "extract(day FROM k) * interval '24 hours'"),
    "padded": ("bpchar", "'key' || n", "concat(k, '  ')"),
    "folded": ("citext", "'key' || n", "upper(k)"),
    "documents": ("jsonb", "to_jsonb(n)", "to_jsonb(k::numeric(9,2))"),
    "arrays": ("numeric[]", "ARRAY[n]", "k::numeric(9,2)[]"),
}


@pytest.fixture
def destinations(hde, replica):
    hde.entry("shop")["queuesize"] = "8M"
    return [replica, hde.add_sqlite("edge"), hde.add_json_lines("audit")]


def deliver(hde, source, destinations, *scripts):
    """Compares after the first copy, and after each script as one backlog."""
    hde.ctl("init")
    for script in ("", *scripts):
        source.psql(script)
        hde.drain_all()
        assert_equal(source, *destinations)


def test_every_replica_identity_follows_keys_that_change(hde, source, destinations):
    definitions = {
        "by_default": ("PRIMARY KEY (b, a)", "DEFAULT"),
        "covering": ("PRIMARY KEY (a) INCLUDE (b)", "FULL"),
        "by_index": ("CONSTRAINT chosen UNIQUE (a, b)", "USING INDEX chosen"),
        "not_by_its_key": ("PRIMARY KEY (b), CONSTRAINT other UNIQUE (a)", "USING INDEX other"),
        "full_with_key": ("PRIMARY KEY (a)", "FULL"),
        "full_with_deferrable_key": ("PRIMARY KEY (a) DEFERRABLE", "FULL"),
        "full_without_key": ("CHECK (true)", "FULL"),
    }
    for table, (constraints, identity) in definitions.items():
        source.sql(
            f"""CREATE TABLE {table} (a int NOT NULL, gone int, b text NOT NULL, note text, {constraints});
                ALTER TABLE {table} DROP gone, REPLICA IDENTITY {identity};
                INSERT INTO {table} SELECT n, 'b' || n, nullif(n % 3, 0) FROM {ROWS}"""
        )
    history = """
        UPDATE {0} SET a = a + 100;
        INSERT INTO {0} SELECT n, 'again' || n FROM generate_series(1, 60) n;
        UPDATE {0} SET b = b || '!', note = NULL WHERE a % 2 = 0;
        BEGIN; UPDATE {0} SET a = -a; UPDATE {0} SET a = CASE WHEN a < -100 THEN -a - 100 ELSE 100 - a END; COMMIT;
        DELETE FROM {0} WHERE a % 5 = 0;
        UPDATE {0} SET a = a + 1 WHERE a % 5 = 4;
        UPDATE {0} SET a = a;"""
    deliver(hde, source, destinations, "".join(map(history.format, definitions)))


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
def test_keys_that_are_equal_but_spelled_differently_keep_their_spelling(hde, source, replica, destinations, identity):
    spellings = dict(SPELLINGS)
    setup = "CREATE EXTENSION citext;"
    if source.value("SELECT EXISTS (SELECT FROM pg_collation WHERE collprovider = 'i')"):
        setup += "CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);"
        spellings["collated"] = ("text COLLATE caseless", "'key' || n", "upper(k)")
    for table, (type_name, _, _) in spellings.items():
        setup += f"CREATE TABLE {table} (k {type_name} PRIMARY KEY, n int, v int);"
    for database in (source, replica):
        database.sql(setup)

    first = second = ""
    for table, (_, key, respelled) in spellings.items():
        source.sql(f"ALTER TABLE {table} REPLICA IDENTITY {identity}; INSERT INTO {table} SELECT {key}, n FROM {ROWS}")
        first += f"""
            UPDATE {table} SET v = 1;
            UPDATE {table} SET k = {respelled} WHERE n <= 20;
            WITH gone AS (DELETE FROM {table} WHERE n > 40 RETURNING *)
                INSERT INTO {table} SELECT {respelled}, n, 2 FROM gone;"""
        second += f"""
            UPDATE {table} SET k = {key} WHERE n <= 20;
            UPDATE {table} SET k = {respelled}, v = 3 WHERE n <= 10;
            DELETE FROM {table} WHERE n > 30;
            INSERT INTO {table} SELECT {key}, n FROM {ROWS} WHERE n > 40;
            DELETE FROM {table} WHERE n > 50;"""
    deliver(hde, source, destinations, first, second)


def test_widest_table_arrives(hde, source, destinations):
    source.sql(
        f"""CREATE TABLE wide (id int PRIMARY KEY, {', '.join(f'c{i} smallint' for i in range(1, 1600))});
            INSERT INTO wide SELECT n, {', '.join(f'n + {i}' for i in range(1, 1600))} FROM generate_series(1, 20) n"""
    )
    changes = "UPDATE wide SET c1599 = NULL, c1 = -c1; UPDATE wide SET id = -id WHERE id > 10;"
    deliver(hde, source, destinations, changes)


def test_identity_and_generated_columns_arrive(hde, source, replica):
    version = source.cluster.version
    virtual = ", half int GENERATED ALWAYS AS (n / 2) VIRTUAL" if version >= 18 else ""
    source.sql(
        f"""CREATE TABLE line (twice int GENERATED ALWAYS AS (n * 2) STORED, id int GENERATED ALWAYS AS IDENTITY
                               PRIMARY KEY, n int{virtual});
            INSERT INTO line (n) SELECT n FROM {ROWS}"""
    )
    changes = "UPDATE line SET n = -n; UPDATE line SET id = DEFAULT WHERE id > 30;"

    # From 18 on, such a table is left out.
    if version < 18:
        source.sql(
            f"""CREATE TABLE keyless (LIKE line INCLUDING GENERATED);
                ALTER TABLE keyless REPLICA IDENTITY FULL;
                INSERT INTO keyless (id, n) SELECT n, n FROM {ROWS}"""
        )
        changes += "UPDATE keyless SET n = 0 WHERE id > 30;"
    deliver(hde, source, [replica], changes)


def test_tables_that_inherit_keep_their_own_rows(hde, source, replica):
    edge = hde.add_sqlite("edge")
    tables = """CREATE TABLE parent (id int PRIMARY KEY, v int);
                CREATE TABLE child (extra text, PRIMARY KEY (id)) INHERITS (parent);"""
    replica.sql(tables)
    source.sql(f"{tables} INSERT INTO parent SELECT n, 0 FROM {ROWS}; INSERT INTO child SELECT n, 0, 'x' FROM {ROWS}")
    hde.ctl("init")
    for script in [
        "",
        "UPDATE parent SET v = 1; UPDATE ONLY parent SET v = 2 WHERE id > 20; DELETE FROM ONLY parent WHERE id > 40;",
        "TRUNCATE ONLY parent; INSERT INTO parent VALUES (1, 3);",
        "TRUNCATE parent; INSERT INTO child VALUES (1, 4);",
    ]:
        source.psql(script)
        hde.drain_all()
        assert_same_rows(source, replica, "SELECT tableoid::regclass, * FROM parent")
        assert_equal(source, replica, edge, tables=["child"])
        assert edge.sql("SELECT * FROM parent ORDER BY id") == source.sql("SELECT * FROM ONLY parent ORDER BY id")


NARROWER = [
    ("numeric", "numeric(6,2)", "1.5", "1.505"),
    ("text", "varchar(3)", "abc", "abc  "),
    ("text", "char(3)", "abc", "ab"),
    ("bigint", "integer", "1", "2147483648"),
    ("bigint", "float8", "1", "9007199254740993"),
    ("float8", "real", "0.25", "0.30000000000000004"),
    ("timestamp", "timestamp(0)", "2026-02-03 04:05:06", "2026-02-03 04:05:06.5"),
    ("interval", "interval day", "1 day", "1 day 1 hour"),
    ("numeric[]", "numeric(3,1)[]", "{1.5}", "{1.5,1.55}"),
    ("text", "name", "abc", "x" * 64),
    ("json", "jsonb", '{"a": 1}', '{"a": 1, "a": 2}'),
    ("text", "text NOT NULL", "abc", None),
]


def test_narrower_column_stops_the_sender_naming_table_column_and_key_until_it_is_widened(hde, source, replica):
    source.sql(f"CREATE TABLE item (id int PRIMARY KEY, {', '.join(f'c{i} {c[0]}' for i, c in enumerate(NARROWER))})")
    replica.sql(f"CREATE TABLE item (id int PRIMARY KEY, {', '.join(f'c{i} {c[1]}' for i, c in enumerate(NARROWER))})")
    source.sql(f"INSERT INTO item SELECT n{', %s' * len(NARROWER)} FROM {ROWS}", [c[2] for c in NARROWER])

    # The first is met by the first copy, and the others in the log.
    for i, (wide, _, _, misfit) in enumerate(NARROWER):
        source.sql(f"UPDATE item SET c{i} = CASE id WHEN %s THEN %s ELSE c{i} END", [30 + i, misfit])
        if i == 0:
            hde.ctl("init")
        hde.drain("shop")
        hde.drain("shop:replica", expect=65).only_error("HDE03007-E", "public.item", f"column c{i} ", f"({30 + i})")
        replica.sql(f"ALTER TABLE item ALTER c{i} TYPE {wide}, ALTER c{i} DROP NOT NULL")
        if i == 0:
            hde.drain("shop:replica")
    hde.drain("shop:replica")
    assert_same_rows(source, replica, "SELECT trim_scale(c0), to_jsonb(item) - 'c0' FROM item")


def test_column_narrowed_while_the_sender_runs_rounds_nothing(hde, source, replica):
    source.sql("CREATE TABLE item (id int PRIMARY KEY, price numeric)")
    hde.ctl("init")
    sender = hde.start_all()["shop:replica"]
    hde.wait()
    source.sql("INSERT INTO item VALUES (1, 1.5)")
    hde.wait()

    replica.sql("ALTER TABLE item ALTER price TYPE numeric(5,1)")
    source.sql("INSERT INTO item VALUES (2, 1.55)")
    sender.wait(65)
    sender.only_error("HDE03007-E", "public.item", "column price", "(2)")
    assert replica.column("SELECT id FROM item") == [1]
