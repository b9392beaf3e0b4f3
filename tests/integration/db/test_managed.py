"""Destinations that pg_dump has made, and users who are not superusers, as on managed PostgreSQL."""

import re

import pytest

from harness import assert_equal
from harness.postgres import program
from harness.process import run

APPLICATION = """
    CREATE SCHEMA sales;
    CREATE SCHEMA kinds;
    CREATE TYPE kinds.state AS ENUM ('open', 'paid');
    CREATE TABLE customer (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text UNIQUE, touched int DEFAULT 0,
                           referrer int REFERENCES customer ON DELETE SET NULL);
    CREATE TABLE sales.basket (id serial PRIMARY KEY, state kinds.state DEFAULT 'open',
                               customer int REFERENCES customer ON DELETE CASCADE) PARTITION BY HASH (id);
    CREATE TABLE sales.basket0 PARTITION OF sales.basket FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE sales.basket1 PARTITION OF sales.basket FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    CREATE TABLE sales.line (basket int REFERENCES sales.basket ON UPDATE CASCADE ON DELETE CASCADE, n int,
                             twice int GENERATED ALWAYS AS (n * 2) STORED, PRIMARY KEY (basket, n));
    CREATE TABLE audit (id serial PRIMARY KEY, what text);
    CREATE FUNCTION record() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN INSERT INTO audit (what) VALUES (TG_OP); RETURN NULL; END $$;
    CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN NEW.touched = NEW.touched + 1; RETURN NEW; END $$;
    CREATE TRIGGER recording AFTER INSERT OR UPDATE OR DELETE ON sales.basket FOR EACH ROW EXECUTE FUNCTION record();
    CREATE TRIGGER emptying AFTER TRUNCATE ON sales.line EXECUTE FUNCTION record();
    CREATE TRIGGER touching BEFORE INSERT OR UPDATE ON customer FOR EACH ROW EXECUTE FUNCTION touch();
    CREATE RULE noting AS ON DELETE TO sales.line DO ALSO INSERT INTO audit (what) VALUES ('rule');
    CREATE VIEW open_baskets AS SELECT * FROM sales.basket WHERE state = 'open';
    ALTER TABLE customer ENABLE ROW LEVEL SECURITY;
    CREATE POLICY nobody ON customer USING (false)"""

FILL = """
    INSERT INTO customer (name) SELECT md5(random()::text) FROM generate_series(1, 50);
    UPDATE customer SET referrer = (SELECT max(id) FROM customer);
    INSERT INTO sales.basket (customer) SELECT id FROM customer;
    INSERT INTO sales.line SELECT id, n FROM sales.basket, generate_series(1, 25) n
        WHERE id NOT IN (SELECT basket FROM sales.line);"""

CHANGES = """
    UPDATE sales.basket SET id = id + 10000, state = 'paid' WHERE id % 3 = 0;
    DELETE FROM sales.line WHERE n > 20;
    DELETE FROM customer WHERE id % 2 = 0;"""


@pytest.fixture
def dumped(hde, source, replica):
    """The application's schema on both sides, with rows at the source."""
    source.sql(APPLICATION)
    replica.psql(run([program("pg_dump"), "--schema-only"], env=source.client_environment).stdout)
    source.sql(FILL)
    hde.settings["tables"] = ["public.*", "sales.*"]


def live_through_everything(hde, source, replica):
    hde.ctl("init")
    for script in ("", FILL + CHANGES, "TRUNCATE customer CASCADE;" + FILL):
        source.psql(script)
        hde.drain_all()
        assert_equal(source, replica)

    for tables in (["public.customer"], []):
        replica.sql("SET session_replication_role = replica; UPDATE customer SET touched = -1")
        hde.ctl("resync", "shop:replica", *tables)
        source.psql(CHANGES)
        hde.drain_all()
        assert_equal(source, replica)


def test_triggers_rules_and_foreign_keys_of_a_dumped_schema_do_not_act_again(hde, source, replica, dumped):
    live_through_everything(hde, source, replica)


def grant_what_check_names(hde, source, replica):
    """Runs the first way out that each error gives, until none is left. Returns the statements, round by round."""
    rounds = []
    while (check := hde.ctl("check", expect=None)).status != 0:
        assert check.status == 78
        rounds.append([])
        for message in check.messages("-E"):
            assert re.search("HDE02007-E|HDE03004-E", message)
            found = re.search(r"(?:(?:GRANT|ALTER) [^;]*; ?)+", message)
            statements = hde.prep("--sql").stdout if not found or "run what hdeprep --sql" in message else found[0]
            assert not any(statements in earlier for earlier in rounds[:-1]), "It has not helped."
            (source if "HDE02007-E" in message else replica).sql(statements)
            rounds[-1].append(statements)
    return rounds


def test_check_names_every_grant_that_ordinary_users_lack(hde, source, replica, dumped):
    owner = source.cluster.create_role("unused")
    for table in [*source.tables(), "sales.basket0", "sales.basket1"]:
        source.sql(f"ALTER TABLE {table} OWNER TO {owner}")
    source.sql(f"GRANT USAGE ON SCHEMA sales TO {owner}; ALTER TABLE customer FORCE ROW LEVEL SECURITY")
    for name, database in (("shop", source), ("replica", replica)):
        hde.entry(name)["url"] = database.url_as(database.cluster.create_role("secret"), "secret")

    granted = " ".join(sum(grant_what_check_names(hde, source, replica), []))
    for right in ("REPLICATION", "CREATE ON DATABASE", "EVENT TRIGGER", "BYPASSRLS", "SCHEMA kinds", "SCHEMA sales"):
        assert right in granted
    assert f"GRANT {owner}" not in granted
    assert "session_replication_role" in granted and "SUPERUSER" not in granted
    live_through_everything(hde, source, replica)


def test_all_that_one_table_lacks_is_named_at_once(hde, source, replica, dumped):
    user = replica.cluster.create_role("secret")
    hde.entry("replica")["url"] = replica.url_as(user, "secret")
    assert len(grant_what_check_names(hde, source, replica)) == 1


def test_deferrable_constraints_and_the_destinations_own_sequences_need_grants_too(hde, source, replica):
    source.sql("CREATE TABLE seat (id serial PRIMARY KEY, place int UNIQUE DEFERRABLE)")
    source.sql("INSERT INTO seat (place) VALUES (1), (2)")
    replica.sql("CREATE TABLE seat (id serial PRIMARY KEY, place int UNIQUE DEFERRABLE, arrival serial)")
    hde.entry("replica")["url"] = replica.url_as(replica.cluster.create_role("secret"), "secret")

    (granted,) = map(" ".join, grant_what_check_names(hde, source, replica))
    assert "seat_arrival_seq" in granted and "seat_id_seq" not in granted
    hde.ctl("init")
    hde.drain_all()
    source.sql("UPDATE seat SET place = 3 - place")
    hde.drain_all()
    assert_equal(source, replica)
