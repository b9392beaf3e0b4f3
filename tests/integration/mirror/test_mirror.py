"""schema = "mirror". cases/mirror/ has the kinds of objects, and ./run soak mirror many more migrations."""

import pytest

from harness import assert_equal
from harness.schema import assert_same_schema, dump_schema
from shop import add_item, replica_owner
from soak.mirror import trial


@pytest.fixture
def mirror(hde, shop):
    hde.settings["schemachange"] = "follow"
    hde.entry("replica")["schema"] = "mirror"
    return hde


def listed(hde, state):
    objects = hde.status("shop:replica")["objects"]
    return {entry["name"]: entry["reason"] for entry in objects if entry["state"] == state}


@pytest.mark.long
def test_random_migrations_give_the_same_dump(bare_hde, source, replica):
    assert trial(bare_hde, source, replica, seed=1, n_rounds=1)["comparisons"] == 1


def test_user_who_is_no_superuser_is_told_all_that_it_needs_at_once(mirror, shop, replica):
    hde, user = mirror, replica_owner(replica, "secret")
    hde.entry("replica")["url"] = replica.url_as(user, "secret")
    shop.sql(
        """CREATE EXTENSION pg_trgm; CREATE EXTENSION pageinspect;
           CREATE TABLE sale (id serial PRIMARY KEY, item int REFERENCES item); INSERT INTO sale (item) VALUES (1), (2);
           CREATE VIEW sold AS SELECT count(*) FROM sale;
           CREATE MATERIALIZED VIEW sold_at_first AS TABLE sold;
           CREATE FUNCTION native(int) RETURNS int LANGUAGE internal AS 'int4abs';
           CREATE FUNCTION switches() RETURNS int LANGUAGE sql SET role = postgres RETURN 1"""
    )
    check = hde.ctl("check")
    check.message("HDE03053-W", "2 things", "CREATE EXTENSION IF NOT EXISTS pageinspect", "session_replication_role")
    check.message("HDE03051-W", "public.native(integer)", "not trusted", "public.switches()", "another role")

    hde.ctl("init")
    hde.drain_all()
    assert_equal(shop, replica)
    assert replica.value("TABLE sold_at_first") == 2 and replica.value("SELECT nextval('sale_id_seq')") == 3
    assert "administrator" in listed(hde, "failed")["constraint sale_item_fkey on public.sale"]
    assert "extension pageinspect: it is missing" in hde.ctl("status", expect=3).stdout

    replica.psql(hde.ctl("check", "--sql").stdout)
    shop.sql("DROP FUNCTION native, switches")
    hde.drain_all()
    assert_same_schema(shop, replica)
    assert listed(hde, "failed") == {}


def test_destination_keeps_its_own_objects_and_verify_mends_the_others(mirror, shop, replica):
    hde, reader = mirror, replica.cluster.create_role("secret")
    shop.sql("CREATE VIEW names AS SELECT id, name FROM item; CREATE INDEX by_name ON item (name)")
    shop.sql("ALTER TABLE item ADD price int")
    hde.ctl("init")
    hde.start_all()
    hde.wait()
    replica.sql(
        f"""GRANT SELECT ON names TO {reader}; CREATE VIEW own AS SELECT name FROM names;
            CREATE INDEX own_index ON item (lower(name)); CREATE VIEW prices AS SELECT price FROM item"""
    )

    shop.sql("DROP VIEW names; CREATE VIEW names AS SELECT name FROM item WHERE id = 1; ALTER TABLE item DROP price")
    hde.wait()
    assert replica.sql("TABLE own") == [("apple",)] and replica.value("SELECT to_regclass('own_index')")
    assert replica.value("SELECT has_table_privilege(%s, 'names', 'SELECT')", [reader])
    assert "view prices depends" in listed(hde, "failed")["column price of public.item"]

    replica.sql("DROP VIEW prices, own; DROP INDEX own_index, by_name; ALTER TABLE item ALTER id DROP DEFAULT")
    assert "index public.by_name: it is missing" in hde.ctl("verify", expect=1).stdout
    hde.ctl("verify", "--repair")
    assert_same_schema(shop, replica)
    hde.ctl("status")


def test_nothing_leaks_through_the_objects_of_what_is_not_sent(mirror, shop, replica):
    hde = mirror
    shop.sql(
        """CREATE TABLE staff (id int PRIMARY KEY, name text, salary int DEFAULT 4711 CHECK (salary <> 4711 + 1));
           CREATE TABLE vault (id serial PRIMARY KEY); COMMENT ON TABLE vault IS '4711';
           CREATE TABLE sale (id int PRIMARY KEY, item int REFERENCES item); INSERT INTO sale VALUES (1, 3);
           COMMENT ON COLUMN staff.salary IS '4711'; COMMENT ON TABLE staff IS 'The top Salary is 4711.';
           CREATE VIEW rich AS SELECT name FROM staff WHERE salary > 4711; CREATE VIEW few AS TABLE rich LIMIT 4711;
           CREATE FUNCTION peek() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT 4711 FROM vault); END';
           CREATE SCHEMA hr; CREATE TABLE hr.item (id int);
           ALTER TABLE staff ADD tax int GENERATED ALWAYS AS (id) STORED;
           CREATE FUNCTION far() RETURNS int LANGUAGE sql AS 'SELECT 4711 FROM "hr".item';
           CREATE FUNCTION near() RETURNS int LANGUAGE sql AS 'SELECT id FROM item';
           COMMENT ON COLUMN staff.name IS 'Pays a tax of 4711.';
           CREATE POLICY anyone ON staff USING (true); CREATE POLICY poor ON staff AS RESTRICTIVE USING (salary < 9);
           CREATE VIEW names AS SELECT name FROM staff"""
    )
    hde.settings["tables"] = [
        "public.*",
        {"name": "public.vault", "exclude": True},
        {"name": "public.staff", "columns": ["id", "name"]},
        {"name": "public.item", "send": [{"to": "replica", "where": "id < 3"}]},
    ]
    hde.ctl("check").message("HDE03052-W", "view public.rich", "a column of public.staff")
    hde.ctl("init")
    hde.drain_all()

    dump = "\n".join(dump_schema(replica, replica))
    assert "VIEW public.names" in dump and "FUNCTION public.near" in dump
    assert not any(word in dump for word in ("4711", "vault", "salary", "POLICY"))
    assert "only some rows" in listed(hde, "left-out")["constraint sale_item_fkey on public.sale"]
    assert listed(hde, "failed") == {}


def test_control_characters_in_names_and_literals_stay_text(mirror, shop, replica):
    hde = mirror
    shop.sql(
        """CREATE TABLE big AS SELECT g AS id, repeat('x', 1000) AS "a\1b" FROM generate_series(1, 1500) g;
           ALTER TABLE big ADD PRIMARY KEY (id); CREATE SEQUENCE "s\3\2"; SELECT nextval('"s\3\2"');
           CREATE INDEX "i\1" ON big ("a\1b") WHERE "a\1b" <> '\1'; CREATE VIEW "v\3" AS SELECT '"' AS quote;
           CREATE POLICY anyone ON big USING (true); CREATE POLICY few ON big AS RESTRICTIVE USING (id < 9)"""
    )
    hde.ctl("init")
    hde.drain_all()
    assert listed(hde, "failed") == {}
    assert_same_schema(shop, replica)
    assert replica.value("""SELECT nextval('"s\3\2"')""") == 2


def test_objects_of_an_interrupted_run_move_to_the_table_that_takes_a_name(mirror, shop, replica):
    hde, table = mirror, "CREATE TABLE sale (id serial PRIMARY KEY); CREATE VIEW sold AS TABLE sale"
    shop.sql(table)
    hde.ctl("init")
    hde.drain_all()
    replica.sql("UPDATE hde.objects SET made_as = 0")  # As a kill leaves them before the end of the run.

    shop.sql(f"DROP TABLE sale CASCADE; {table}")
    hde.drain_all()
    assert listed(hde, "failed") == {}
    assert_same_schema(shop, replica)


def test_indexes_trade_names(mirror, shop, replica):
    hde = mirror
    shop.sql("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)")
    hde.ctl("init")
    hde.drain_all()

    for old, new in (("a_pkey", "x"), ("b_pkey", "a_pkey"), ("x", "b_pkey")):
        shop.sql(f"ALTER INDEX {old} RENAME TO {new}")
    hde.drain_all()
    assert listed(hde, "failed") == {}
    assert_same_schema(shop, replica)


def test_table_that_stays_keeps_its_row_security_and_indexes(mirror, shop, replica):
    hde, kept = mirror, "SELECT indexname FROM pg_indexes WHERE tablename IN ('day1', 'log', 'staff') ORDER BY 1"
    shop.sql("CREATE SCHEMA hr; CREATE VIEW hr.one AS SELECT 1")
    for table in ("log", "hr.staff"):
        shop.sql(
            f"""CREATE TABLE {table} (id serial PRIMARY KEY, item int REFERENCES item); CREATE INDEX ON {table} (item);
                ALTER TABLE {table} ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON {table} USING (id = 1)"""
        )
    shop.sql("CREATE TABLE day (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE day1 PARTITION OF day DEFAULT")
    archives = [{"name": f"public.{name}", "insertonly": True} for name in ("log", "day")]
    hde.settings["tables"] = ["public.*", *archives, "hr.*"]
    hde.ctl("init")
    hde.drain_all()

    hde.settings["tables"].pop()
    hde.prep()
    shop.sql("DROP TABLE log, day1")
    hde.drain_all()
    assert replica.value("SELECT count(*) FROM pg_class c JOIN pg_policy ON polrelid = c.oid AND relrowsecurity") == 2
    assert replica.column(kept) == ["day1_pkey", "log_item_idx", "log_pkey", "staff_item_idx", "staff_pkey"]
    assert replica.value("TABLE hr.one") == 1 and listed(hde, "failed") == {}


def test_object_stays_while_another_server_or_an_administrator_has_it(mirror, shop, replica):
    hde, extensions = mirror, "SELECT extname FROM pg_extension ORDER BY 1"
    with shop.cluster.database() as other:
        hde.add_server("other", other)
        other.sql("CREATE TABLE sale (id int PRIMARY KEY)")
        for source in (shop, other):
            source.sql("CREATE SCHEMA ext; CREATE EXTENSION pg_trgm SCHEMA ext; CREATE VIEW version AS SELECT 1 AS n")
        for database in (shop, replica):
            database.sql("CREATE EXTENSION citext")
        hde.ctl("init")
        hde.drain_all()

        migration = "DROP EXTENSION IF EXISTS pg_trgm, citext; CREATE OR REPLACE VIEW version AS SELECT 2 AS n"
        shop.sql(migration)
        hde.drain("shop")
        hde.drain("shop:replica")
        assert replica.column(extensions) == ["citext", "pg_trgm", "plpgsql"] and replica.value("TABLE version") == 1
        assert "server other" in listed(hde, "failed")["view public.version"]

        other.sql(migration)
        hde.drain("other")
        hde.drain("other:replica")
        assert replica.column(extensions) == ["citext", "plpgsql"] and replica.value("TABLE version") == 2


def test_rows_flow_and_readers_read_while_an_index_is_built(mirror, shop, replica):
    hde = mirror
    hde.settings["schemachange"] = "stop"
    shop.sql("CREATE TABLE sale (id int PRIMARY KEY) PARTITION BY LIST (id)")
    shop.sql(
        """CREATE TABLE big AS SELECT g AS id, repeat('x', 1000) AS filler FROM generate_series(1, 1500) g;
           ALTER TABLE big ADD PRIMARY KEY (id);
           CREATE FUNCTION gate(int) RETURNS int IMMUTABLE LANGUAGE plpgsql
             AS 'BEGIN IF $1 = 1 THEN PERFORM pg_advisory_xact_lock_shared(1); END IF; RETURN $1; END'"""
    )
    hde.ctl("init")
    sender = hde.start_all()["shop:replica"]
    hde.wait()

    waiting = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
    with replica.session() as gate:
        gate.execute("SELECT pg_advisory_lock(1)")
        shop.sql("CREATE UNIQUE INDEX gated ON big (gate(id))")
        hde.wait_for(lambda: replica.sql(waiting))
        shop.sql("DELETE FROM big WHERE id = 2")
        add_item(shop)
        hde.wait_for(lambda: replica.value("SELECT (SELECT count(*) FROM big) + (SELECT count(*) FROM item)") == 1503)
        sender.kill()
        hde.wait_for(lambda: not replica.sql(waiting))

    hde.start("shop:replica")
    hde.wait()
    shop.sql("CREATE TABLE first_sale PARTITION OF sale FOR VALUES IN (1)")
    hde.ctl("wait", "--timeout", "30")
    assert_same_schema(shop, replica)


def test_row_that_the_source_has_accepted_is_not_parked_for_a_mirrored_constraint(mirror, shop, replica):
    hde = mirror
    hde.entry("replica")["rejected"] = "park"
    edge = hde.add_sqlite("edge", schema="mirror")
    shop.sql("ALTER TABLE item ADD CONSTRAINT once UNIQUE (name), ADD old int; CREATE TABLE gone (id int PRIMARY KEY)")
    shop.sql(
        """CREATE SCHEMA unsent; CREATE VIEW unsent.limits AS SELECT 9 AS n;
           CREATE FUNCTION fits(int) RETURNS bool LANGUAGE sql AS 'SELECT $1 < n FROM unsent.limits';
           CREATE TABLE sale (id int PRIMARY KEY CHECK (fits(id))); CREATE INDEX taken ON sale (id)"""
    )
    edge.path.parent.mkdir(parents=True, exist_ok=True)
    edge.sql("CREATE TABLE own (id int)")
    edge.sql("CREATE INDEX taken ON own (id)")
    hde.ctl("init")
    hde.drain_all()
    replica.sql("ALTER TABLE item ADD CONSTRAINT own CHECK (name <> 'refused')")

    shop.sql("ALTER TABLE item DROP CONSTRAINT once, DROP old; DROP TABLE gone; INSERT INTO sale VALUES (1)")
    add_item(shop, "apple")
    shop.sql("DELETE FROM item WHERE id = 1; ALTER TABLE item ADD CONSTRAINT once UNIQUE (name)")
    add_item(shop, "refused")
    hde.drain_all()
    assert hde.status("shop:replica")["parked"] == 1 and replica.value("SELECT count(*) FROM item") == 3
    assert replica.value("SELECT to_regclass('once')") and replica.value("TABLE sale") == 1
    assert list(listed(hde, "failed")) == ["constraint sale_id_check on public.sale"]
    assert edge.sql("SELECT tbl_name FROM sqlite_master WHERE name = 'taken'") == [("own",)]
    assert_equal(shop, edge)
    assert edge.sql("SELECT name FROM sqlite_master WHERE name IN ('once', 'gone')") == [("once",)]
    assert edge.sql("SELECT name FROM pragma_table_info('item')") == [("id",), ("name",)]


def test_receiver_allows_a_mirror_only_if_it_says_so(mirror, shop, replica, far):
    hde = mirror
    shop.sql("CREATE VIEW names AS SELECT name FROM item; ALTER TABLE item ADD old int")
    far.add_destination("replica", replica.url)
    far.add_destination("allowed", replica.url, schema="mirror")
    far.serve_alone(hde, "replica")
    hde.entry("replica")["schema"] = "mirror"
    hde.ctl("check", expect=78).only_error("-E", "does not allow", "receiver's configuration")

    hde.entry("replica")["url"] = hde.entry("replica")["url"].replace("/replica", "/allowed")
    hde.ctl("init")
    hde.drain_all()
    shop.sql("ALTER TABLE item DROP old, ADD CHECK (id > 0); DROP VIEW names")
    hde.drain_all()
    assert_same_schema(shop, replica)


def test_pooled_sender_mirrors_a_change_that_no_row_follows(mirror, shop, replica):
    hde = mirror
    hde.settings.update(sendcontrol="sendmst", sendprocnum=1, schemachange="stop")
    hde.ctl("init")
    hde.start("shop")
    hde.spawn("hded", "sendmaster", "shop")
    hde.spawn("hded", "send", "shop:1")
    hde.wait()
    shop.sql("CREATE INDEX ON item (name); CREATE TABLE unprepared (id int PRIMARY KEY)")
    hde.ctl("wait", "--timeout", "30")
    shop.sql("DROP TABLE unprepared")
    assert_same_schema(shop, replica)


def test_log_of_changes_cannot_be_a_mirror(hde, shop):
    hde.add_json_lines("audit", schema="mirror")
    hde.ctl("check", expect=78).only_error("-E", "audit is a log of changes", "Remove that setting")
