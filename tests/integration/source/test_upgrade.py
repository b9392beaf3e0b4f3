"""docs/upgrade.md, from the tests' PostgreSQL to 18 where `./run test-against 18` has left it, else to a second one."""

import os
from pathlib import Path

import psycopg2

from harness import Cluster, Page, Process, assert_equal, wait_for
from harness.postgres import program

SCHEMA = """
    GRANT CREATE ON SCHEMA public TO app; SET ROLE app;
    CREATE TABLE customer (id serial PRIMARY KEY, name text NOT NULL);
    CREATE SEQUENCE invoice_number START 5000;
    CREATE TABLE orders (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, invoice bigint UNIQUE,
                         customer int NOT NULL REFERENCES customer ON DELETE CASCADE);
    INSERT INTO customer (name) SELECT 'old' FROM generate_series(1, 20000)"""
SALE = """WITH new AS (INSERT INTO customer (name) VALUES ('new') RETURNING id)
          INSERT INTO orders (customer, invoice) SELECT id, nextval('invoice_number') FROM new RETURNING *"""


def newer_programs():
    folders = (os.environ.get("HDE_SCRATCH", "/var/tmp"), "/var/tmp")
    found = [Path(folder, f"hde-postgresql-18-{os.getuid()}/bin") for folder in folders]
    return next((path for path in found if (path / "postgres").exists()), program("postgres").parent)


def test_upgrade_as_the_page_gives_it(bare_hde):
    hde, programs = bare_hde, newer_programs()
    with Cluster() as old_cluster, Cluster(programs=programs) as new_cluster:
        print(f"From PostgreSQL {old_cluster.version} to {new_cluster.version}")
        old, new = old_cluster.create_database("shop"), new_cluster.create_database("shop")
        for database in (old, new):
            database.sql("CREATE ROLE app LOGIN PASSWORD 'secret'")
        old.sql(SCHEMA)

        addresses, workers = {}, []
        for host, database in (("db1", old), ("db2", new)):
            addresses |= {f"postgresql://{login}{host}/shop": database.url for login in ("", "hde@")}
        stand_ins = {
            "systemctl start hde-extract@node": lambda: workers.extend([hde.start("shop"), hde.start("shop:new")]),
            "systemctl stop hde-extract@node": lambda: [worker.stop() for worker in workers],
        }
        page = Page("upgrade.md", hde, addresses, stand_ins=stand_ins)
        hde.settings = {"statedir": "state"}
        hde.extra_text = page.block("2. Copy the rows, under load", "conf")

        script = hde.folder / "sale.sql"
        script.write_text(SALE)
        load = Process([program("pgbench"), "-n", "-T86400", "-R200", "-f", script, old.url_as("app", "secret")])
        try:
            wait_for(lambda: old.value("SELECT count(*) FROM orders"), explain=lambda: load)
            page.run("1. Copy the schema")
            page.run("2. Copy the rows, under load")
            n_sold = old.value("SELECT count(*) FROM orders")
            wait_for(lambda: old.value("SELECT count(*) FROM orders") > n_sold + 20, explain=lambda: load)
            page.run("3. Stop the writes")
            load.wait(None)
        finally:
            load.kill()

        assert "3 sequences at new are ready: 3 set" in page.run("4. Cut over")[-1].stdout
        assert_equal(old, new)

        old.sql("CREATE TABLE keyless AS SELECT 1 AS n")
        assert "public.keyless is left out" in page.run("4. Cut over", expect={"hdectl status": 3})[1].stdout
        page.run("5. Clean up")
        page.assert_all_was_run()
        assert old.slots() == old.publications() == []

        connection = psycopg2.connect(new.url_as("app", "secret"))
        with connection, connection.cursor() as cursor:
            cursor.execute(SALE)
            assert cursor.fetchall() == old.sql(SALE)
        connection.close()
