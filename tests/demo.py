"""./run demo: replicates a database under load to three destinations, and takes one of them away for a while."""

import contextlib
import sys
import textwrap

from harness import (
    Cluster,
    Database,
    Hde,
    Pgbench,
    assert_equal,
    interrupt_on_sigterm,
    pgbench_init,
    scratch_folder,
)
from harness.schema import assert_same_schema

MIGRATION = """\
ALTER TABLE pgbench_branches DROP CONSTRAINT pgbench_branches_pkey, ADD region int;
UPDATE pgbench_branches SET region = 1;
ALTER TABLE pgbench_branches ADD PRIMARY KEY (bid);
CREATE INDEX ON pgbench_branches (region);
CREATE VIEW regions AS SELECT region, count(*) AS branches FROM pgbench_branches GROUP BY 1;"""


def heading(text: str) -> None:
    print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n{text}", flush=True)


def say(text: str) -> None:
    print(textwrap.indent(text.rstrip(), "  "), flush=True)


def show_status(hde: Hde) -> None:
    say("$ hdectl status")
    say(hde.ctl("status", expect=None).stdout)


def count(database: Database, table: str) -> str:
    return f"{database.value(f'SELECT count(*) FROM {table}'):,}"


def demonstrate(hde: Hde, source: Database, replica: Database) -> None:
    pgbench_init(source, scale=0.1, padding=600)
    hde.settings.update(retry_interval="1s", schemachange="follow")
    hde.add_server("shop", source, qufiles=3, queuesize="1M")
    hde.add_destination("replica", replica.url, schema="mirror")
    edge = hde.add_sqlite("edge")
    audit = hde.add_json_lines("audit")
    say("Source:       shop (PostgreSQL, with pgbench's tables)")
    say("Ring:         three files of 1 MiB")
    say("Destinations: replica (PostgreSQL, a mirror), edge (SQLite), audit (JSON Lines)")

    heading("2. First copy")
    say("$ hdectl init")
    hde.ctl("init")
    workers = hde.start_all()
    for worker in workers.values():
        say(f"$ {worker.command} &")
    say("$ hdectl wait")
    hde.wait()
    say(f"replica has {count(replica, 'pgbench_accounts')} accounts.")

    heading("3. Live changes")
    with Pgbench(source, 1000) as load:
        load.wait()
    hde.wait()
    say(f"pgbench has run {count(source, 'pgbench_history')} transactions, and replica has "
        f"{count(replica, 'pgbench_history')} of them. The last change to a teller in audit.jsonl:")
    say([line for line in audit.path.read_text().splitlines() if "pgbench_tellers" in line][-1])

    heading("4. A migration updates a table while it has no key, and hde follows it")
    say(MIGRATION)
    source.sql(MIGRATION)
    hde.wait()
    say(workers["shop:replica"].wait_for_message("HDE03019-I"))
    say(f"At replica, the new view has {count(replica, 'regions')} region.")

    heading("5. replica goes down, and the load goes on until the ring is full")
    replica.cluster.stop()
    with Pgbench(source, rate=3000):
        say(workers["shop"].wait_for_message("HDE01001-W"))
    show_status(hde)

    heading("6. replica comes back, and hde catches up with no command typed")
    replica.cluster.start()
    say(workers["shop"].wait_for_message("HDE01002-I"))
    hde.wait()
    show_status(hde)

    heading("7. Comparing all rows, and the schema")
    assert_equal(source, replica, edge, audit)
    for destination in (replica, edge, audit):
        say(f"{destination} equals the source.")
    assert_same_schema(source, replica)
    say("pg_dump prints the same schema for shop and replica.")


def main() -> int:
    interrupt_on_sigterm()
    try:
        with contextlib.ExitStack() as stack:
            heading("1. Starting two throw-away PostgreSQL clusters")
            source = stack.enter_context(Cluster()).create_database("shop")
            replica = stack.enter_context(Cluster()).create_database("replica")
            hde = stack.enter_context(Hde(stack.enter_context(scratch_folder("demo"))))
            demonstrate(hde, source, replica)
    except KeyboardInterrupt:
        return 130
    print("\nEverything is stopped and removed again. README.md shows how to run hde as a service.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
