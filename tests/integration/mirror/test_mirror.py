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
    assert "VIEW public.names" in dump and not any(word in dump for word in ("4711", "vault", "salary"))
    assert "only some rows" in listed(hde, "left-out")["constraint sale_item_fkey on public.sale"]
    assert listed(hde, "failed") == {}


def test_rows_flow_and_readers_read_while_an_index_is_built(mirror, shop, replica):
    hde = mirror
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
    assert_same_schema(shop, replica)


def test_row_that_the_source_has_accepted_is_not_parked_for_a_mirrored_constraint(mirror, shop, replica):
    hde = mirror
    hde.entry("replica")["rejected"] = "park"
    edge = hde.add_sqlite("edge", schema="mirror")
    shop.sql("ALTER TABLE item ADD CONSTRAINT once UNIQUE (name), ADD old int; CREATE TABLE gone (id int PRIMARY KEY)")
    hde.ctl("init")
    hde.drain_all()
    replica.sql("ALTER TABLE item ADD CONSTRAINT own CHECK (name <> 'refused')")

    shop.sql("ALTER TABLE item DROP CONSTRAINT once, DROP old; DROP TABLE gone")
    add_item(shop, "apple")
    shop.sql("DELETE FROM item WHERE id = 1; ALTER TABLE item ADD CONSTRAINT once UNIQUE (name)")
    add_item(shop, "refused")
    hde.drain_all()
    assert hde.status("shop:replica")["parked"] == 1 and replica.value("SELECT count(*) FROM item") == 3
    assert replica.value("SELECT to_regclass('once')")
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
    hde.settings.update(sendcontrol="sendmst", sendprocnum=1)
    hde.ctl("init")
    hde.start("shop")
    hde.spawn("hded", "sendmaster", "shop")
    hde.spawn("hded", "send", "shop:1")
    hde.wait()
    shop.sql("CREATE INDEX ON item (name)")
    hde.wait()
    assert_same_schema(shop, replica)


def test_log_of_changes_cannot_be_a_mirror(hde, shop):
    hde.add_json_lines("audit", schema="mirror")
    hde.ctl("check", expect=78).only_error("-E", "audit is a log of changes", "Remove that setting")
