"""Types, collations and functions. cases/migrations/ has the migrations that need no more than a comparison."""

import pytest

from harness import assert_equal, assert_same_rows

# For each table, a function that its generated column calls, and why hde does not copy it.
SQL = "LANGUAGE sql IMMUTABLE AS"
PLPGSQL = "LANGUAGE plpgsql IMMUTABLE AS"
UNSAFE_FUNCTIONS = {
    "definer": (f"SECURITY DEFINER {SQL} 'SELECT $1'", "SECURITY DEFINER"),
    "role": (f"SET role = pg_monitor {SQL} 'SELECT $1'", "nothing but search_path"),
    "internal": ("LANGUAGE internal IMMUTABLE AS 'md5_text'", "SQL or PL/pgSQL"),
    "switch": (f"{SQL} $$ SELECT set_config('role', $1, false) $$", "set_config()"),
    "file": (f"{SQL} $$ SELECT pg_catalog.\"pg_read_file\" /* */ ($1) $$", "pg_read_file()"),
    "field": (f"{SQL} $$ SELECT ($1).current_setting $$", "current_setting()"),
    "fallback": (f"{PLPGSQL} $$ BEGIN RETURN public.inner_of_fallback(); END $$", "pg_read_file()"),
    "catalogue": (f"{SQL} 'SELECT rolpassword FROM pg_authid'", "read a table"),
    "comma": (f"{SQL} 'SELECT rolpassword FROM unnest(ARRAY[1]) AS u, pg_authid'", "read a table"),
    "label": (f"{PLPGSQL} 'BEGIN PERFORM a.is distinct FROM pg_authid a (\"is\"); END'", "read a table"),
    "dynamic": (f"{PLPGSQL} 'BEGIN EXECUTE $1; END'", "run a statement"),
    "escape": (f"{SQL} $$ SELECT E'\\'' || pg_read_file($1) || E'\\'' $$", "cannot tell"),
}


def fields(table):
    return f"SELECT to_jsonb(t) FROM {table} t"


@pytest.mark.parametrize("source_options", ["TEMPLATE template0 LOCALE 'C'"])
def test_check_finds_what_would_mean_something_else_or_give_a_source_user_rights(hde, source):
    source.sql(
        """CREATE TYPE spot AS (lat float8, lon float8); CREATE TYPE level AS ENUM ('low', 'high');
           CREATE DOMAIN code AS varchar(9); CREATE TYPE pair AS (a int, b int); CREATE DOMAIN roomy AS int;
           CREATE COLLATION mine (locale = 'C');
           CREATE TABLE shop (id int PRIMARY KEY, at spot[]); CREATE TABLE alarm (id int PRIMARY KEY, level level);
           CREATE TABLE part (id int PRIMARY KEY, code code); CREATE TABLE other (id int PRIMARY KEY, pair pair);
           CREATE TABLE sorted (id text COLLATE mine PRIMARY KEY);
           CREATE TABLE cased (id text PRIMARY KEY, low text GENERATED ALWAYS AS (lower(id)) STORED);
           CREATE TABLE made (id text COLLATE "C" PRIMARY KEY, low text GENERATED ALWAYS AS (lower(id)) STORED);
           CREATE TABLE ordered (id text PRIMARY KEY, early bool GENERATED ALWAYS AS (id < 'm') STORED);
           CREATE TABLE fine (id text PRIMARY KEY, n roomy, a text GENERATED ALWAYS AS (md5(id || 'x')) STORED,
               b text GENERATED ALWAYS AS (lower(id COLLATE "C")) STORED);
           CREATE FUNCTION gap(a int, b int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT a - b';
           CREATE TABLE apart (id int PRIMARY KEY, g int GENERATED ALWAYS AS (gap(id, 1)) STORED);
           CREATE FUNCTION inner_of_fallback(a text DEFAULT pg_read_file('PG_VERSION')) RETURNS text
               LANGUAGE sql IMMUTABLE AS 'SELECT a'"""
    )
    for name, (definition, _) in UNSAFE_FUNCTIONS.items():
        source.sql(
            f"""CREATE FUNCTION f_{name}(text) RETURNS text {definition};
                CREATE TABLE t_{name} (id text PRIMARY KEY, g text GENERATED ALWAYS AS (f_{name}(id)) STORED)"""
        )
    expected = {
        "shop": "it is a composite of lon double precision, lat double precision",
        "alarm": "it is an enum of high, low",
        "part": "it is a domain of character varying(3)",
        "other": "has the fields b,a there",
        "sorted": "needs collation public.mine, which has another meaning",
        "cased": "treats letters",
        "made": "column id has another collation",
        "ordered": "sorts text",
        "apart": "begins otherwise there: with (b integer, a integer)",
        **{f"t_{name}": why for name, (_, why) in UNSAFE_FUNCTIONS.items()},
    }

    icu = "LOCALE_PROVIDER icu ICU_LOCALE 'tr'"
    if source.cluster.version < 15:
        icu = "LOCALE 'C.UTF-8'"
        del expected["ordered"]
    with source.cluster.database(options=f"TEMPLATE template0 {icu}") as replica:
        replica.sql(
            """CREATE TYPE spot AS (lon float8, lat float8); CREATE TYPE level AS ENUM ('high', 'low');
               CREATE DOMAIN code AS varchar(3); CREATE TYPE turned AS (b int, a int); CREATE DOMAIN roomy AS bigint;
               CREATE COLLATION mine (locale = 'C.UTF-8');
               CREATE TABLE made (id text PRIMARY KEY, low text GENERATED ALWAYS AS (lower(id)) STORED);
               CREATE FUNCTION gap(b int, a int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT a - b';
               CREATE TABLE other (id int PRIMARY KEY, pair turned)"""
        )
        hde.entry("replica")["url"] = replica.url
        errors = hde.ctl("check", expect=65).messages("HDE03006-E")

    found = {error.split()[2].removeprefix("public."): error for error in errors}
    assert set(found) == set(expected)
    assert [found[table] for table, words in expected.items() if words not in found[table]] == []


@pytest.mark.parametrize("destination", ["receiver"], indirect=True)
def test_running_workers_follow_types_through_a_receiver_and_misread_no_row(hde, source, destination):
    source.sql(
        """CREATE TYPE address AS (street text, fax text, town text, rent money); CREATE TYPE mood AS ENUM ('sad');
           CREATE TYPE size AS ENUM ('s', 'l'); CREATE COLLATION bytes (locale = 'C');
           CREATE TABLE firm (id int PRIMARY KEY, seat address); CREATE TABLE shirt (id int PRIMARY KEY, size size);
           CREATE TABLE diary (id int PRIMARY KEY, mood mood, page text COLLATE bytes);
           CREATE TYPE state AS ENUM ('open'); CREATE TABLE tally (state state PRIMARY KEY)"""
    )
    audit = hde.add_json_lines("audit")
    hde.settings["schemachange"] = "follow"
    hde.ctl("init")
    workers = hde.start_all()
    sender = workers["shop:replica"]
    hde.wait()
    # From here on, the WAL does not describe these tables again.
    source.sql("INSERT INTO firm VALUES (1, '(High St,555,Leeds,5)'); INSERT INTO diary VALUES (1, 'sad')")
    source.sql("INSERT INTO shirt VALUES (1, 's'); INSERT INTO tally VALUES ('open')")
    hde.wait()

    source.sql("ALTER TYPE state RENAME VALUE 'open' TO 'stale'; ALTER TYPE state ADD VALUE 'open'")
    source.sql("INSERT INTO tally VALUES ('open')")
    source.sql("ALTER TYPE mood ADD VALUE 'glad'")
    source.sql("INSERT INTO diary VALUES (2, 'glad')")
    source.sql("ALTER TYPE address DROP ATTRIBUTE fax, ADD ATTRIBUTE country text")
    source.sql("INSERT INTO firm VALUES (2, '(Low St,York,6,UK)')")
    source.sql(
        """ALTER TYPE mood RENAME TO feeling; ALTER TYPE size RENAME TO old; CREATE TYPE size AS ENUM ('l', 's');
           ALTER TABLE shirt ALTER size TYPE size USING size::text::size"""
    )
    hde.wait()
    assert_same_rows(source, destination, fields("firm"))
    assert_same_rows(source, destination, "SELECT pg_typeof(mood), pg_collation_for(page), * FROM diary")
    assert_same_rows(source, destination, "SELECT enum_range(size), * FROM shirt")
    for table in ("firm", "tally"):
        assert [e["op"] for e in audit.events() if e["source"]["table"] == table] == ["c", "t", "r", "r"]
    assert not any("diary" in message for message in sender.messages("HDE03019-I"))

    source.sql("ALTER TYPE feeling ADD VALUE 'unused' BEFORE 'sad'")
    hde.wait()
    assert destination.value("SELECT enum_range(NULL::feeling)::text") == "{unused,sad,glad}"

    # The extractor must now know the new name and the new place of the money, without following anything again.
    n_followed = len(workers["shop"].messages("HDE02019-I"))
    source.sql("INSERT INTO diary VALUES (3, 'sad'); INSERT INTO firm VALUES (3, '(Mid St,Hull,7,UK)')")
    hde.wait()
    assert audit.events()[-1]["after"]["seat"] == '("Mid St",Hull,7.00,UK)'
    assert len(workers["shop"].messages("HDE02019-I")) == n_followed

    source.sql(
        """CREATE FUNCTION twice(int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT 2 * $1';
           CREATE TABLE sums (id int PRIMARY KEY, n int GENERATED ALWAYS AS (twice(id)) STORED)"""
    )
    sender.wait(65)
    sender.only_error("HDE03006-E", "function public.twice", "receiver")


def test_verify_compares_generated_columns_and_types(hde, source, replica):
    source.sql(
        """CREATE FUNCTION twice(int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT 2 * $1';
           CREATE TABLE sums (id int PRIMARY KEY, n int, g int GENERATED ALWAYS AS (twice(n)) STORED);
           CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE diary (id int PRIMARY KEY, mood mood);
           CREATE TYPE spot AS (lat int, lon int); CREATE TABLE shop (id int PRIMARY KEY, at spot);
           INSERT INTO sums VALUES (1, 1), (2, 2); INSERT INTO shop VALUES (1, (1, 2))"""
    )
    hde.settings["tables"] = ["public.*", {"name": "public.sums", "origin": "shard"}]
    hde.ctl("init")
    hde.start_all()
    hde.wait()
    replica.sql(
        """CREATE OR REPLACE FUNCTION twice(int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT 0';
           UPDATE sums SET n = n WHERE id = 2;
           CREATE OR REPLACE FUNCTION twice(int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT 2 * $1';
           ALTER TYPE mood ADD VALUE 'extra'; ALTER TYPE spot RENAME ATTRIBUTE lat TO x"""
    )
    output = " ".join(hde.ctl("verify", "--repair", expect=1).stdout.split())
    assert "enum of sad, extra" in output and "composite of x integer, lon integer" in output
    assert_equal(source, replica, tables=["sums"])
    assert replica.column("SELECT DISTINCT shard FROM sums") == ["shop"]


def test_archive_keeps_its_rows_through_new_fields_and_stops_rather_than_lose_or_misread_a_value(hde, source, replica):
    source.sql(
        """CREATE TYPE spot AS (lat int, lon int, note text); CREATE TABLE visit (id int PRIMARY KEY, at spot);
           INSERT INTO visit VALUES (1, (34, 135, 'rain'))"""
    )
    hde.settings.update(schemachange="follow", tables=[{"name": "public.visit", "insertonly": True}])
    hde.ctl("init")
    hde.drain_all()

    def migrate(statements, expect):
        source.sql(statements)
        hde.drain("shop")
        hde.drain("shop:replica", expect=65).only_error("HDE03010-E", "types")
        hde.ctl("resync", "shop:replica", "public.visit")
        return hde.drain("shop:replica", expect=expect)

    sender = migrate("DELETE FROM visit; ALTER TYPE spot DROP ATTRIBUTE note, ADD ATTRIBUTE height int", 65)
    error = sender.only_error("HDE03006-E", "lose a field", "public.visit keeps")
    assert replica.value("SELECT (at).note FROM visit") == "rain"
    replica.sql(error.split("start the sender again: ")[1])
    hde.drain("shop:replica")

    sender = migrate(
        """ALTER TYPE spot RENAME TO old; CREATE TYPE spot AS (lon int, lat int, height int);
           ALTER TABLE visit ALTER at TYPE spot USING NULL""",
        65,
    )
    sender.only_error("HDE03006-E", "column at", "misread", "the type text", "--erase")
    assert replica.sql("SELECT (at).lat, (at).height FROM visit") == [(34, None)]


def test_reattach_takes_over_the_types_by_their_names(hde, source, replica):
    source.sql(
        """CREATE TYPE mood AS ENUM ('sad'); CREATE TYPE note AS (day int, mood mood); CREATE TYPE size AS (w int);
           CREATE TABLE diary (id int PRIMARY KEY, note note); INSERT INTO diary VALUES (1, (1, 'sad'));
           CREATE TABLE parcel (id int PRIMARY KEY, size size); INSERT INTO parcel VALUES (1, ROW(1))"""
    )
    hde.settings["schemachange"] = "follow"
    hde.ctl("init")
    hde.drain_all()
    source.sql("SELECT pg_drop_replication_slot(%s)", source.slots())
    source.sql("ALTER TYPE note DROP ATTRIBUTE day, ADD ATTRIBUTE page int")
    hde.ctl("reattach", "--yes", "shop")
    hde.drain_all()

    source.sql("ALTER TYPE size ADD ATTRIBUTE h int; ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'")
    hde.drain_all()
    assert_same_rows(source, replica, f"{fields('diary')} UNION ALL {fields('parcel')}")
