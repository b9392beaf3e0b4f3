"""hdectl sequences."""

from shop import replica_owner, shop_owner

FAILED = "HDE06043-E"


def next_values(database, *names):
    return [database.value("SELECT nextval(%s)", [name]) for name in names]


def test_every_kind_is_brought_up_and_none_is_set_back(hde, source, replica):
    both = """
        CREATE SCHEMA other; CREATE SEQUENCE other.unrelated; CREATE SEQUENCE other.shared;
        CREATE SEQUENCE "Free 'one"; CREATE SEQUENCE unused; CREATE SEQUENCE restarted; CREATE SEQUENCE ahead;
        CREATE SEQUENCE down INCREMENT -5; CREATE SEQUENCE ring MAXVALUE 10 CYCLE; CREATE SEQUENCE scaled;
        CREATE TABLE plain (id serial PRIMARY KEY, d bigint DEFAULT nextval('down'),
                            s int DEFAULT nextval('other.shared'), big int DEFAULT nextval('scaled') * 1000);
        CREATE TABLE parted (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE part PARTITION OF parted DEFAULT; CREATE TABLE kept_back (id serial PRIMARY KEY);
        CREATE TABLE old_name (id serial PRIMARY KEY);
        CREATE TABLE wrapped (id serial PRIMARY KEY);
        CREATE FUNCTION next_id() RETURNS bigint LANGUAGE sql AS $$ SELECT nextval('wrapped_id_seq') $$;
        ALTER TABLE wrapped ALTER id SET DEFAULT next_id();"""
    source.sql(
        both + """INSERT INTO plain SELECT FROM generate_series(1, 3); INSERT INTO parted DEFAULT VALUES;
                  INSERT INTO old_name SELECT FROM generate_series(1, 7); INSERT INTO kept_back DEFAULT VALUES;
                  SELECT setval('"Free ''one"', 40), setval('other.unrelated', 9), setval('ring', 2);
                  INSERT INTO wrapped DEFAULT VALUES; SELECT setval('ahead', 5); ALTER SEQUENCE restarted RESTART 500"""
    )
    replica.sql(both + "CREATE TABLE new_name (id serial PRIMARY KEY); SELECT setval('ahead', 900), setval('ring', 9)")
    hde.settings["tables"] += [
        {"name": "public.kept_back", "exclude": True},
        {"name": "public.old_name", "send": [{"to": "replica", "as": "new_name"}]},
    ]
    hde.ctl("init")
    hde.drain_all()
    replica.sql("INSERT INTO plain VALUES (0, -103, 0, 0)")

    lines = hde.ctl("sequences", "shop:replica").stdout.splitlines()
    assert "public.new_name_id_seq (for public.old_name_id_seq): set to 7" in lines
    assert "public.down: set to -101, since rows there are past the source's" in lines
    assert "public.ahead: left at 900, which is far enough" in lines
    assert lines[-2:] == [
        "Not set, because they belong to no table or schema that replica gets: other.unrelated, "
        "public.kept_back_id_seq",
        "12 sequences at replica are ready: 10 set, 2 left.",
    ]
    assert hde.ctl("sequences", "shop:replica").stdout.endswith("0 set, 12 left.\n")

    alike = ("plain_id_seq", "parted_id_seq", "other.shared", '"Free \'one"', "unused", "restarted", "ring", "scaled")
    assert next_values(replica, *alike) == next_values(source, *alike)
    assert next_values(replica, "new_name_id_seq", "down", "ahead", "wrapped_id_seq") == [8, -106, 901, 2]
    assert next_values(replica, "old_name_id_seq", "kept_back_id_seq", "other.unrelated") == [1, 1, 1]

    hde.ctl("sequences", "--margin", "100", "shop:replica")
    assert next_values(replica, "plain_id_seq", "down", "ring") == [105, -606, 4]
    hde.ctl("sequences", "--margin", "-1", "shop:replica", expect=2).only_error("HDE00001-E", "--margin")


def test_table_that_two_servers_feed_gets_numbers_past_both(bare_hde, source, replica):
    table = "CREATE TABLE item (id serial PRIMARY KEY)"
    with source.cluster.database() as west, bare_hde:
        source.sql(f"{table}; INSERT INTO item SELECT FROM generate_series(1, 5)")
        west.sql(f"{table}; SELECT setval('item_id_seq', 1000); INSERT INTO item DEFAULT VALUES")
        west.sql("SELECT nextval('item_id_seq')")
        replica.sql("CREATE TABLE item (id serial, shard text, PRIMARY KEY (id, shard))")
        for name, database in (("east", source), ("west", west)):
            bare_hde.add_server(name, database, qufiles=2, queuesize="1M")
        bare_hde.add_destination("all", replica.url)
        bare_hde.settings["tables"] = [{"name": "public.item", "origin": "shard"}]
        bare_hde.ctl("init")
        bare_hde.drain_all()

        assert "set to 1001, since rows there" in bare_hde.ctl("sequences", "east:all").stdout
        assert "set to 1002" in bare_hde.ctl("sequences", "west:all").stdout
        assert "left at 1002" in bare_hde.ctl("sequences", "east:all").stdout


def test_what_cannot_be_set_is_named_with_its_cure_and_the_rest_is_set(hde, shop, replica):
    reader, writer = shop_owner(shop, "one"), replica_owner(replica, "two")
    hde.entry("shop")["url"], hde.entry("replica")["url"] = shop.url_as(reader, "one"), replica.url_as(writer, "two")
    names = ("fine", "closed", "small", "reversed", "hidden", "elsewhere")
    shop.sql("".join(f"CREATE SEQUENCE {name}; SELECT setval('{name}', 70000);" for name in names))
    shop.sql(f"GRANT SELECT ON fine, closed, small, reversed, elsewhere TO {reader}")
    replica.sql(
        f"""CREATE SEQUENCE fine; CREATE SEQUENCE closed; CREATE SEQUENCE small AS smallint; CREATE SEQUENCE hidden;
            CREATE SEQUENCE reversed INCREMENT -1; CREATE TABLE own (n serial);
            ALTER SEQUENCE own_n_seq RENAME TO elsewhere;
            GRANT SELECT, UPDATE ON fine, small, reversed, hidden, elsewhere TO {writer}"""
    )
    hde.ctl("init")
    hde.drain_all()

    command = hde.ctl("sequences", "shop:replica", expect=1)
    command.only_error(FAILED, "6 of 7 sequences at replica")
    lines = {line.removeprefix("NOT SET ").split(":")[0]: line for line in command.stdout.splitlines()}
    assert lines["public.fine"] == "public.fine: set to 70000"
    assert "replica has no such sequence. At the source it stands at 3." in lines["public.item_id_seq"]
    assert "outside its bounds at replica, 1 to 32767" in lines["public.small"]
    assert "counts down at replica" in lines["public.reversed"]

    cured = {"public.closed": replica, "public.elsewhere": replica, "public.hidden": shop}
    for name, database in cured.items():
        database.sql(lines[name].split("Run there:")[1])
    hde.ctl("sequences", "shop:replica", expect=1).only_error(FAILED, "3 of 7")
    assert next_values(replica, *cured) == [70001] * 3


def test_sqlite_has_its_autoincrement_set_and_json_lines_have_nothing(hde, shop):
    shop.sql("CREATE TABLE plain (id serial PRIMARY KEY); SELECT setval('item_id_seq', 50), setval('plain_id_seq', 9)")
    edge = hde.add_sqlite("edge")
    hde.add_json_lines("audit")
    hde.ctl("init")
    edge.sql("CREATE TABLE item (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT)")
    hde.drain("shop:edge")

    assert hde.ctl("sequences", "shop:edge").stdout.splitlines()[:2] == [
        "AUTOINCREMENT of item (for public.item_id_seq): set to 50",
        "public.plain_id_seq: not needed, since plain goes on from its highest id",
    ]
    assert edge.sql("INSERT INTO item (name) VALUES ('next') RETURNING id") == [(51,)]
    hde.ctl("sequences", "shop:audit", expect=1).only_error(FAILED, "has no sequences")
