"""Sources and destinations whose encoding is not UTF-8."""

import pytest

from harness import assert_equal

REJECTED = "HDE03007-E"


def encoded(name):
    return f"ENCODING '{name}' LOCALE 'C' TEMPLATE template0"


def add_bytes(source, key, text):
    source.sql("INSERT INTO note VALUES (%s, convert_from(%s, getdatabaseencoding()))", [key, text])


@pytest.mark.parametrize(
    "source_options, word, candidates",
    [
        (encoded("WIN1252"), "café€", "SELECT to_hex(a) FROM generate_series(128, 255) a"),
        (encoded("KOI8R"), "товар", "SELECT to_hex(a) FROM generate_series(128, 255) a"),
        (
            encoded("EUC_JP"),
            "商品",
            """SELECT shift || to_hex(a) || to_hex(b) FROM unnest('{"", 8f}'::text[]) shift,
                      generate_series(161, 254) a, generate_series(161, 254) b""",
        ),
        # Here one character may become two.
        (encoded("EUC_JIS_2004"), "商品", "SELECT 'a4' || to_hex(b) FROM generate_series(161, 254) b"),
        (encoded("EUC_TW"), "商品", "SELECT '8ea2a1' || to_hex(b) FROM generate_series(161, 254) b"),
    ],
    ids=["WIN1252", "KOI8R", "EUC_JP", "EUC_JIS_2004", "EUC_TW"],
)
def test_characters_arrive_as_postgresql_converts_them_in_values_and_names(hde, source, replica, word, candidates):
    table = f'"{word}"."{word}"'
    source.sql(
        f"""CREATE SCHEMA "{word}";
            CREATE TABLE {table} (id serial, "{word}" text, plain text DEFAULT 'a\tb\\c', again text);
            ALTER TABLE {table} REPLICA IDENTITY FULL;
            CREATE FUNCTION character_of(code text) RETURNS text LANGUAGE plpgsql AS $$ BEGIN
                PERFORM convert(decode(code, 'hex'), getdatabaseencoding(), 'UTF8');
                RETURN convert_from(decode(code, 'hex'), getdatabaseencoding());
            EXCEPTION WHEN data_exception THEN RETURN NULL; END $$"""
    )
    fill = f"""INSERT INTO {table} ("{word}", again) SELECT string_agg(character_of(code), '\\'), '{word}'
               FROM ({candidates}) c (code) GROUP BY right(code, 1)"""
    source.sql(fill)
    hde.settings["tables"] = [f'"{word}".*']
    hde.ctl("init")
    hde.drain_all()
    assert_equal(source, replica)

    source.sql(f"""{fill}; UPDATE {table} SET again = "{word}" WHERE id > 8; DELETE FROM {table} WHERE id < 3""")
    hde.drain_all()
    assert_equal(source, replica)


@pytest.mark.parametrize("in_first_copy", [True, False], ids=["copied", "streamed"])
@pytest.mark.parametrize(
    "source_options, text",
    [
        (encoded("WIN1252"), b"\xe9\x81\xe8"),
        (encoded("WIN1252"), b"\xc2\x81"),  # as it stands, this would pass for UTF-8
        (encoded("EUC_JP"), b"\xa4\xa2\xf5\xa1"),
        (encoded("SQL_ASCII"), b"caf\xe9"),
    ],
    ids=["WIN1252", "WIN1252 like UTF-8", "EUC_JP", "SQL_ASCII"],
)
def test_character_outside_unicode_stops_only_the_sender_that_gets_it(hde, source, replica, text, in_first_copy):
    source.sql("CREATE TABLE note (id int PRIMARY KEY, body text); INSERT INTO note VALUES (1, 'fine')")
    others = hde.add_sqlite("others")
    send = [{"to": "replica"}, {"to": "others", "where": "id <> 7"}]
    hde.settings["tables"] = [{"name": "public.note", "send": send}]
    hde.ctl("init")
    if not in_first_copy:
        hde.drain_all()
    add_bytes(source, 7, text)
    add_bytes(source, 8, b"later")

    hde.drain("shop")
    hde.drain("shop:replica", expect=65).only_error(REJECTED, "public.note", "body", "(id) = (7)")
    hde.drain("shop:others")
    assert others.sql("SELECT body FROM note ORDER BY id") == [("fine",), ("later",)]

    source.sql("UPDATE note SET body = 'mended' WHERE id = 7")
    hde.ctl("resync", "--yes", "shop:replica")
    hde.drain_all()
    assert_equal(source, replica)


@pytest.mark.parametrize("in_first_copy", [True, False], ids=["copied", "streamed"])
def test_destination_takes_what_its_encoding_can_hold_and_stops_at_the_rest(bare_hde, source, replica, in_first_copy):
    source.sql("CREATE TABLE note (id int PRIMARY KEY, body text); INSERT INTO note VALUES (1, 'café')")
    with replica.cluster.database(options=encoded("LATIN1")) as narrow:
        bare_hde.add_server("shop", source, qufiles=3, queuesize="1M")
        bare_hde.add_destination("narrow", narrow.url)
        bare_hde.ctl("init")
        if not in_first_copy:
            bare_hde.drain_all()
            source.sql("INSERT INTO note SELECT n, 'crème' FROM generate_series(100, 400) n")
            bare_hde.drain_all()
            assert_equal(source, narrow)

        source.sql("INSERT INTO note SELECT n, CASE n WHEN 7 THEN '鉛筆' ELSE 'à' END FROM generate_series(2, 99) n")
        bare_hde.drain("shop")
        bare_hde.drain("shop:narrow", expect=65).only_error(REJECTED, "public.note", "(id) = (7)", "LATIN1")
