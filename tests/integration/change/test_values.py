"""Every type's values arrive unaltered, by the first copy and by the log, one by one and in sets."""

import re
from types import SimpleNamespace

import pytest

from harness import JsonLinesFile, SqliteFile, assert_equal
from harness.postgres import quote_name

# More than go to PostgreSQL one by one, and more than go by a join rather than by COPY.
JOINED_ROWS = 40
COPIED_ROWS = 1100

TEXTS = ["", " padded  ", "NULL", "\\N", "\\.", "a\tb\r\nc\\", "{\"x\",'y'}", "\x01\x7f é 商品 😀 \u2028", "007"]
FLOATS = ["-0", "NaN", "Infinity", "-Infinity", "0.1"]
DAYS = ["2026-02-03", "4713-01-01 BC", "0001-12-31 BC", "12026-01-01", "infinity", "-infinity"]
MOMENTS = [*DAYS, "2026-03-29 02:30:00.000001", "294276-12-30 23:59:59.999999"]
RANGES = {
    "int4": "[-5,7]",
    "int8": "(,9223372036854775806]",
    "num": "(1.50,Infinity]",
    "date": "[0044-03-15 BC,infinity)",
    "ts": '["2026-02-03 04:05:06.7",)',
    "tstz": '(-infinity,"2026-02-03 04:05:06+05:45"]',
}

BUILT_IN = {
    "aclitem": ["postgres=r*w/postgres", "=r/postgres"],
    "bit": ["", "0010"],
    "bool": ["t", "f"],
    "box": ["(1e-300,0.1),(-0,2)"],
    "bpchar": TEXTS,
    "bytea": ["", "\\x00", "\\x5c4e0a0d09ff"],
    "char": ["", "\\", " ", "a"],
    "cid": ["4294967295"],
    "cidr": ["10.0.0.0/8", "::/0"],
    "circle": ["<(0.1,-2),0.30000000000000004>"],
    "date": [*DAYS, "5874897-12-31"],
    "float4": [*FLOATS, "1e-45", "3.4028235e38", "1.0000001"],
    "float8": [*FLOATS, "5e-324", "1.7976931348623157e308", "0.30000000000000004", "9007199254740992"],
    "inet": ["10.1.2.3/8", "::ffff:1.2.3.4", "10.1.2.3"],
    "int2": ["-32768", "32767"],
    "int2vector": ["1 2 3", "7"],
    "int4": ["-2147483648", "2147483647"],
    "int8": ["-9223372036854775808", "9223372036854775807", "9007199254740993"],
    "interval": ["0", "-1 year +3 days -00:00:00.000001", "178000000 years", "-0.5 seconds", "25 hours"],
    "json": ['{"a": 1,\n\t"a": 2e400}', '"\\u0000"', "null", " 1.0 "],
    "jsonb": ['{"b": [1.10, null], "a": "\\\\\\n"}', "null", '""'],
    "jsonpath": ['strict $."a b"[*] ? (@ like_regex "\\\\d" flag "i")'],
    "line": ["{0.1,-1,1e-300}"],
    "lseg": ["[(0,0.1),(NaN,Infinity)]"],
    "macaddr": ["08:00:2b:01:02:03"],
    "macaddr8": ["08:00:2b:01:02:03:04:05"],
    "money": ["-92233720368547758.08", "1234.5"],
    "name": TEXTS,
    "numeric": ["0.000", "NaN", "Infinity", "-Infinity", "1e-60", "-1e60", "12.50"],
    "oid": ["0", "4294967295"],
    "oidvector": ["1 4294967295"],
    "path": ["[(0,0),(1,0.1)]", "((0,0),(1,0.1))"],
    "pg_lsn": ["0/0", "FFFFFFFF/FFFFFFFF"],
    "pg_snapshot": ["10:20:10,14"],
    "point": ["(-0,NaN)", "(0.1,0.30000000000000004)"],
    "polygon": ["((0,0),(1,0.1),(2,2))"],
    "refcursor": ["a cursor"],
    "regclass": ["pg_class", "-", "4000000000"],
    "regcollation": ['"C"'],
    "regconfig": ["english"],
    "regdictionary": ["simple"],
    "regnamespace": ["public"],
    "regoper": ["||/"],
    "regoperator": ["+(integer,integer)"],
    "regproc": ["now"],
    "regprocedure": ["abs(integer)"],
    "regrole": ["postgres"],
    "regtype": ["double precision[]"],
    "text": TEXTS,
    "tid": ["(4294967295,65535)"],
    "time": ["00:00", "24:00", "04:05:06.000001"],
    "timestamp": MOMENTS,
    "timestamptz": [*MOMENTS, "1880-01-01 00:00 Asia/Kolkata"],
    "timetz": ["04:05:06.7+15:59", "24:00-00:00:01"],
    "tsquery": ["'a b':*A & !(c <2> d)", "'it''s'"],
    "tsvector": ["'a b':1A,2 'it''s' 'back\\\\slash'", ""],
    "txid_snapshot": ["10:20:10,14"],
    "uuid": ["A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"],
    "varbit": ["", "0010"],
    "varchar": TEXTS,
    "xid": ["4294967295"],
    "xid8": ["18446744073709551615"],
    "xml": ["text <b>and</b>\n more", '<?xml version="1.0" standalone="yes"?><a b="&amp;"/>', ""],
    **{f"{name}range": ["empty", "(,)", sample] for name, sample in RANGES.items()},
    **{f"{name}multirange": ["{}", f"{{{sample}}}"] for name, sample in RANGES.items()},
}

# PostgreSQL itself cannot read these from text.
INTERNAL = re.compile("gtsvector|pg_(brin_.*|node_tree|ndistinct|dependencies|mcv_list)")

MODIFIED = {
    "char(5)": ["", "ab", "商品商品商"],
    "varchar(5)": ["ab   ", "😀😀😀😀😀"],
    "bit(4)": ["0010"],
    "numeric(7,3)": ["1.5", "NaN"],
    "time(0)": ["04:05:06.7"],
    "timestamptz(1)": ["2026-02-03 04:05:06.78+09"],
    "interval year": ["3"],
    "interval minute to second(2)": ["-1:02.345"],
    "int[]": ["{}", "{NULL}", "{{1,2},{3,NULL}}", "[-2:-1][0:0]={{1},{2}}", "{{{{{{1}}}}}}"],
    "text[]": ['[0:2]={"NULL",NULL,""}', '{{"a,b","}"},{"\\\\","\\""}}'],
    "box[]": ["{(1,1),(0,0);(2,2),(1,1)}"],
}

USER_TYPES = """
    CREATE SCHEMA "My Types";
    CREATE TYPE "My Types"."Mood" AS ENUM ('', 'it''s fine', 'NULL', 'a,b');
    CREATE DOMAIN price AS numeric(8,2) CHECK (VALUE <> 13);
    CREATE DOMAIN nested AS price;
    CREATE DOMAIN counter AS bigint;
    CREATE DOMAIN flag AS boolean;
    CREATE DOMAIN picture AS bytea;
    CREATE DOMAIN instant AS timestamptz(3);
    CREATE DOMAIN code AS char(4);
    CREATE DOMAIN grid AS int[];
    CREATE TYPE pair AS (a text, gone int, b float8);
    ALTER TYPE pair DROP ATTRIBUTE gone;
    CREATE TYPE deep AS (pairs pair[], mood "My Types"."Mood", cost price, place point);
    CREATE TYPE span AS RANGE (subtype = float8);
    CREATE TYPE words AS RANGE (subtype = text, collation = "C");
    CREATE EXTENSION citext; CREATE EXTENSION hstore SCHEMA "My Types"; CREATE EXTENSION ltree;
    CREATE EXTENSION cube; CREATE EXTENSION isn"""

DEFINED = {
    '"My Types"."Mood"': ["", "it's fine", "NULL", "a,b"],
    "price": ["1.5", "NaN"],
    "nested": ["-0.01"],
    "counter": ["9223372036854775807"],
    "flag": ["t", "f"],
    "picture": ["\\x00ff"],
    "instant": ["2026-02-03 04:05:06.789+01"],
    "code": ["ab", ""],
    "grid": ["[0:1][0:0]={{1},{NULL}}", "{}"],
    "pair": ["(,)", '("",-0)', '("a,""b\\\\",NaN)'],
    "deep": ["(,,,)", '("{""(x,0.1)"",NULL}","a,b",1.5,"(1,2)")'],
    "span": ["[0.1,0.30000000000000004)", "empty"],
    "span_multirange": ["{[1,2),(3,)}"],
    "words": ['["","a b"]'],
    "citext": ["MiXed", ""],
    '"My Types".hstore': ['"a b"=>NULL, "\\""=>"\\\\"', ""],
    "ltree": ["Top.Science", ""],
    "cube": ["(0.1, 2),(3, 0.30000000000000004)"],
    "isbn13": ["978-0-393-04002-9"],
}

# What the files store these as.
STORED_AS = {"oid": "int8", "counter": "int8", "flag": "bool", "picture": "bytea", "instant": "timestamptz"}

HOSTILE_SETTINGS = {
    "DateStyle": ("SQL, DMY", "Postgres, MDY"),
    "IntervalStyle": ("sql_standard", "postgres_verbose"),
    "TimeZone": ("Asia/Kolkata", "America/St_Johns"),
    "extra_float_digits": ("-15", "-3"),
    "bytea_output": ("escape", "escape"),
    "client_encoding": ("LATIN1", "SJIS"),
    "standard_conforming_strings": ("off", "off"),
    "array_nulls": ("off", "off"),
    "xmloption": ("document", "document"),
    "quote_all_identifiers": ("on", "on"),
    "transform_null_equals": ("on", "on"),
    "search_path": ("public", "information_schema"),
    "default_transaction_isolation": ("serializable", "repeatable read"),
}


def plain_amounts(text, type_name):
    if type_name not in ("money", "_money"):
        return text
    return re.sub(r'"?(-?)\$([\d,]+\.\d\d)"?', lambda found: found[1] + found[2].replace(",", ""), text)


class Sqlite(SqliteFile):
    @staticmethod
    def form(text, type_name):
        stored_as = "numeric" if type_name == "money" else STORED_AS.get(type_name, type_name)
        return SqliteFile.form(plain_amounts(text, type_name), stored_as)


class JsonLines(JsonLinesFile):
    @staticmethod
    def form(text, type_name):
        type_name = STORED_AS.get(type_name, type_name)
        if type_name in ("date", "timestamp", "timestamptz") and "infinity" not in text:
            year, rest = text.removesuffix(" BC").split("-", 1)
            year = 1 - int(year) if text.endswith(" BC") else int(year)
            text = f"{year:04}-{rest}" if 0 <= year <= 9999 else f"{year:+05}-{rest}"
        return JsonLinesFile.form(plain_amounts(text, type_name), type_name)


@pytest.fixture
def everywhere(hde, source, replica):
    """All three kinds of destination at once, behind a ring that holds each test's backlog."""
    hde.entry("shop")["queuesize"] = "16M"
    destinations = [replica, Sqlite(hde.add_sqlite("edge").path), JsonLines(hde.add_json_lines("audit").path)]

    def deliver_and_compare():
        hde.drain_all()
        assert_equal(source, *destinations)
        assert "replay" not in hde.ctl("trace").stdout, "A set has failed, and was made up for row by row."

    return SimpleNamespace(deliver_and_compare=deliver_and_compare, json_lines=destinations[2])


def cast(sample, type_name):
    return "'" + sample.replace("'", "''") + f"'::{'text::' if 'regrole' in type_name else ''}{type_name}"


def built_in_samples(source):
    """By the catalogue, so that a type that a new version brings fails the test until it has samples."""
    names = source.column(
        """SELECT typname FROM pg_type WHERE typnamespace = 'pg_catalog'::regnamespace
           AND typtype IN ('b', 'r', 'm') AND typname !~ '^_' ORDER BY 1"""
    )
    return {f"pg_catalog.{quote_name(name)}": BUILT_IN[name] for name in names if not INTERNAL.fullmatch(name)}


def create_samples(source, samples):
    """The view `samples.rows` has a column of each type and of its array, and the tables `keyed` and `keyless` too."""
    columns = []
    for type_name, texts in samples.items():
        values = [cast(text, type_name) for text in texts]
        choices = " ".join(f"WHEN {i} THEN {value}" for i, value in enumerate(values))
        name = type_name.replace("pg_catalog.", "").replace('"', "")
        columns.append(f'(CASE n % {len(values) + 1} {choices} END)::{type_name} AS "{name}"')
        if not type_name.endswith(("]", 'vector"')):
            array = f"ARRAY[{', '.join(values)}, NULL]::{type_name}[]"
            columns.append(f'CASE WHEN n % 37 = 1 THEN {array} END AS "{name} array"')
    source.sql(
        f"""CREATE SCHEMA samples;
            CREATE VIEW samples.rows AS SELECT n AS id, {', '.join(columns)} FROM generate_series(0, 4000) n;
            CREATE TABLE keyed (LIKE samples.rows, PRIMARY KEY (id));
            CREATE TABLE keyless (LIKE samples.rows);
            ALTER TABLE keyless REPLICA IDENTITY FULL"""
    )
    return source.value(
        """SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
           WHERE attrelid = 'keyed'::regclass AND attnum > 1"""
    )


def copy_and_change(hde, source, everywhere, samples):
    columns = create_samples(source, samples)
    source.sql(
        f"""INSERT INTO keyed SELECT * FROM samples.rows LIMIT {COPIED_ROWS};
            INSERT INTO keyless SELECT * FROM samples.rows LIMIT {JOINED_ROWS}"""
    )
    hde.ctl("init")
    everywhere.deliver_and_compare()

    source.sql(
        f"""INSERT INTO keyed SELECT * FROM samples.rows OFFSET {COPIED_ROWS} LIMIT {JOINED_ROWS};
            UPDATE keyed SET ({columns}) = ({', '.join('r.' + c for c in re.findall('"[^"]+"|[^, ]+', columns))})
                FROM samples.rows r WHERE r.id = keyed.id + 1 AND keyed.id < {JOINED_ROWS};
            DELETE FROM keyed WHERE id BETWEEN 100 AND 100 + {JOINED_ROWS};
            UPDATE keyless SET id = -id;
            DELETE FROM keyless WHERE id % 3 = 0"""
    )
    everywhere.deliver_and_compare()


def test_every_built_in_type_arrives_whatever_the_print_settings(hde, source, replica, everywhere):
    for side, (name, database) in enumerate([("shop", source), ("replica", replica)]):
        user = database.cluster.create_role("secret", "SUPERUSER")
        hde.entry(name)["url"] = database.url_as(user, "secret")
        for setting, values in HOSTILE_SETTINGS.items():
            database.sql(f"ALTER ROLE {user} SET {setting} = %s", [values[side]])
            if setting in ("DateStyle", "IntervalStyle", "TimeZone", "extra_float_digits", "bytea_output"):
                database.sql(f"ALTER DATABASE {database.name} SET {setting} = %s", [values[1 - side]])
    copy_and_change(hde, source, everywhere, built_in_samples(source) | MODIFIED)


def test_users_and_extensions_types_are_created_and_arrive(hde, source, everywhere):
    source.sql(USER_TYPES)
    copy_and_change(hde, source, everywhere, DEFINED)


def test_every_type_that_can_be_a_key_finds_its_row(hde, source, everywhere):
    source.sql(USER_TYPES)
    samples = built_in_samples(source) | MODIFIED | DEFINED
    keys = []
    with source.session() as cursor:
        for type_name, texts in samples.items():
            try:
                cursor.execute(f"SELECT DISTINCT ON (v) v FROM (VALUES ({cast(texts[0], type_name)})) t (v) ORDER BY v")
            except cursor.connection.ProgrammingError:
                continue
            if type_name != "deep":
                keys.append(type_name)
    assert len(keys) > 70

    # A key has at most 32 columns.
    tables = {f"keys{first}": keys[first:first + 30] for first in range(0, len(keys), 30)}
    for table, types in tables.items():
        names = [f"k{i}" for i in range(len(types))]
        columns = ", ".join(f"{name} {type_name}" for name, type_name in zip(names, types))
        rows = (
            ", ".join([str(n), *(cast(samples[t][n % len(samples[t])], t) for t in types)]) for n in range(JOINED_ROWS)
        )
        source.sql(
            f"""CREATE TABLE {table} (n int, {columns}, changes int DEFAULT 0, PRIMARY KEY ({', '.join(names)}, n));
                INSERT INTO {table} VALUES ({'), ('.join(rows)})"""
        )
    hde.ctl("init")
    hde.drain_all()
    for condition in ("n < 3", "n >= 3"):
        for table in tables:
            source.sql(f"UPDATE {table} SET changes = 1 WHERE {condition}")
            source.sql(f"DELETE FROM {table} WHERE {condition} AND n % 2 = 0")
        everywhere.deliver_and_compare()


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
def test_large_values_survive_updates_that_leave_them_out(hde, source, everywhere, identity):
    source.sql(
        f"""CREATE TABLE doc (id int, title text, views int, body text, scan bytea, tags text[],
                              PRIMARY KEY (id, title));
            ALTER TABLE doc REPLICA IDENTITY {identity}, ALTER title SET STORAGE EXTERNAL,
                ALTER body SET STORAGE EXTERNAL, ALTER scan SET STORAGE EXTERNAL, ALTER tags SET STORAGE EXTERNAL;
            CREATE VIEW docs AS SELECT n, repeat('t', CASE n % 10 WHEN 0 THEN 2200 ELSE 1 END), 0,
                repeat(E'é\\t\\\\' || n, CASE n % 40 WHEN 7 THEN 250000 ELSE 600 END) AS body,
                CASE WHEN n % 2 = 0 THEN decode(repeat('00ff', 1500), 'hex') END AS scan,
                CASE WHEN n % 3 = 0 THEN array_fill('tag'::text, ARRAY[400]) END AS tags
                FROM generate_series(1, 80) n;
            INSERT INTO doc SELECT * FROM docs WHERE n <= 40"""
    )
    hde.ctl("init")
    everywhere.deliver_and_compare()

    source.psql(
        """INSERT INTO doc SELECT * FROM docs WHERE n > 40;
           UPDATE doc SET views = 1;
           UPDATE doc SET scan = NULL WHERE id % 4 = 0;
           UPDATE doc SET body = body || '!' WHERE id % 5 = 0;
           UPDATE doc SET id = -id WHERE id % 6 = 0;
           UPDATE doc SET views = 2 WHERE id <> 7;
           DELETE FROM doc WHERE id % 20 = 0;"""
    )
    everywhere.deliver_and_compare()
    left_out = [e for e in everywhere.json_lines.events() if "__debezium_unavailable_value" in str(e["after"])]
    assert bool(left_out) == (identity == "DEFAULT")
