"""The README's way to a running service, on servers that are not yet set up. tests/package runs its first step."""

import re

from harness import Page, assert_equal
from harness.machine import NODE, shared_cluster

TABLES = ["customers", "items", "orders", "payments"]
ADDRESSES = {"db1/shop": "/shop?host=/srv/db1", "db2/shop": "/shop?host=/srv/db2"}


def lasting(output):
    """Without positions, lags and amounts of log, which differ from run to run, and the columns' widths with them."""
    output = re.sub(r"\w+/\w+ +[\d.]+ \w*B +[\d.]+ m?s", "POSITION BEHIND LAG", output)
    output = re.sub(r"retains [\d.]+ \w*B", "retains LOG", output)
    return [line.split() for line in output.splitlines()]


def follow(page, section):
    for command, process in zip(page.commands(section), page.run(section), strict=True):
        assert lasting(process.stdout) == lasting(command.shown)
        assert process.messages() == []


def test_the_commands_work_and_print_what_is_shown(new_machine, cleanup):
    db1, db2 = (cleanup["databases"].enter_context(shared_cluster()) for _ in range(2))
    del db1.settings["wal_level"]
    source, replica = db1.create_database("shop"), db2.create_database("shop")
    source.sql("CREATE ROLE app; GRANT CREATE ON SCHEMA public TO app")
    for table in TABLES:
        source.sql(f"CREATE TABLE {table} (id serial PRIMARY KEY, name text); ALTER TABLE {table} OWNER TO app")
        source.sql(f"INSERT INTO {table} (name) VALUES ('from before')")

    machine = new_machine({db1.folder / "sockets": "/srv/db1", db2.folder / "sockets": "/srv/db2"})
    installed = dict.fromkeys(["./run deb --no-tests", "apt-get install ./hde_*.deb"], lambda: None)
    page = Page("../README.md", machine, ADDRESSES, stand_ins=installed)
    page.run("1. Install")

    source.psql(page.block("2. Set up the source", "sql"))
    db1.restart()
    page.run("2. Set up the source")
    replica.psql(page.block("3. Set up the destination", "sql"))
    follow(page, "4. Initialise and start")

    machine.settle()
    source.sql("INSERT INTO orders (name) SELECT n FROM generate_series(1, 2000) n")
    follow(page, "5. Watch")
    assert_equal(source, replica)

    assert not source.value("SELECT has_table_privilege('hde', 'items', 'INSERT, UPDATE, DELETE, TRUNCATE')")
    source.psql(
        """SET ROLE app; CREATE TABLE returns (id int PRIMARY KEY); INSERT INTO returns VALUES (1);
           ALTER TABLE items ADD price numeric DEFAULT 1.50, DROP CONSTRAINT items_pkey;
           UPDATE items SET price = 2; ALTER TABLE items ADD PRIMARY KEY (id)"""
    )
    machine.wait()
    assert_equal(source, replica)

    page.run("To give it up", typed="y")
    page.assert_all_was_run()
    assert source.slots() == source.publications() == source.sql("SELECT FROM pg_event_trigger") == []
    assert machine.workers() == {} and machine.show(NODE, "UnitFileState") == "disabled"
