"""Real programs that migrate a source. Each is a generator, which pauses whenever hde may catch up. The first pause
comes before hdectl init."""

from collections import Counter
from typing import Callable, Iterator

from harness import Database, Hde, assert_equal
from harness.postgres import program
from harness.process import run

from .cases import Replication

Tool = Callable[[Database], Iterator[None]]


def django(source: Database) -> Iterator[None]:
    from .django_shop import migrate  # Only this part of the soak needs Django.

    return migrate(source)


def pg_repack(source: Database) -> Iterator[None]:
    source.sql(
        """CREATE EXTENSION pg_repack;
           CREATE TABLE short (id int PRIMARY KEY, n int);
           CREATE TABLE long (id int PRIMARY KEY, n int, body text);
           ALTER TABLE long ALTER body SET STORAGE EXTERNAL;
           CREATE TABLE parted (id int PRIMARY KEY, n int, body text) PARTITION BY HASH (id);
           CREATE TABLE parted_0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
           CREATE TABLE parted_1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
           INSERT INTO short SELECT g, 0 FROM generate_series(1, 200) g;
           INSERT INTO long SELECT id, n, repeat('x', 20 * id) FROM short;
           INSERT INTO parted TABLE long;
           ALTER TABLE long ADD level int DEFAULT 7"""
    )
    yield
    for options in ("", "--table=long --order-by=n", "--parent-table=parted", "--table=short --only-indexes"):
        run([program("pg_repack"), *options.split()], env=source.client_environment)
        source.sql("; ".join(f"UPDATE {table} SET n = n + 1 WHERE id % 7 = 0" for table in ("short", "long", "parted")))
        yield


def pg_partman(source: Database) -> Iterator[None]:
    source.sql("CREATE SCHEMA partman; CREATE EXTENSION pg_partman SCHEMA partman")
    version = source.value("SELECT extversion FROM pg_extension WHERE extname = 'pg_partman'")
    # Version 5 has no partitioning by inheritance and triggers.
    kinds = {"event": "native", "reading": "partman"} if version.startswith("4") else {"event": "range"}
    for table, kind in kinds.items():
        partitioning = "" if kind == "partman" else "PARTITION BY RANGE (id)"
        source.sql(f"CREATE TABLE {table} (id int PRIMARY KEY, note text) {partitioning}")
        source.sql(f"SELECT partman.create_parent('public.{table}', 'id', p_type := '{kind}', p_interval := '10')")
    yield

    def insert(first: int, last: int) -> None:
        for table in kinds:
            source.sql(f"INSERT INTO {table} SELECT g, 'note ' || g FROM generate_series({first}, {last}) g")

    for month, keep in enumerate([True, True, False, False, True]):
        insert(20 * month, 20 * month + 19)
        source.sql("UPDATE partman.part_config SET retention = '30', retention_keep_table = %s", [keep])
        source.sql("SELECT partman.run_maintenance()")
        yield

    # No partition takes these, until they are moved out of the default one.
    insert(500, 525)
    yield
    for table in kinds:
        source.psql(f"CALL partman.partition_data_proc('public.{table}', p_wait := 0)")
    yield
    source.sql("CREATE TABLE flat (LIKE event INCLUDING ALL)")
    source.psql("CALL partman.undo_partition_proc('public.event', p_target_table := 'public.flat', p_wait := 0)")
    yield


# Each with the extension that it needs.
TOOLS: dict[Tool, str] = {django: "plpgsql", pg_repack: "pg_repack", pg_partman: "pg_partman"}


def run_tool(tool: Tool, hde: Hde, source: Database, replica: Database, policy: str, live: bool) -> Counter[str]:
    hde.settings |= {"schemachange": policy, "tables": ["*.*"] if tool is pg_repack else ["public.*"]}
    hde.add_server("src", source, qufiles=3, queuesize="4M")
    hde.add_destination("dst", replica.url)
    edge, audit = hde.add_sqlite("edge"), hde.add_json_lines("audit")
    # pg_repack changes no definition, so it needs no hdeprep.
    replication = Replication(hde, source, prepare=policy == "stop" and tool is not pg_repack)

    steps = tool(source)
    next(steps)
    hde.ctl("init")
    replication.deliver(live)
    n_steps = 0
    for _ in steps:
        n_steps += 1
        if live:
            replication.deliver(live)
    replication.deliver(live)

    assert_equal(source, replica, edge, tables=[table for table in source.tables() if table.startswith("public.")])
    replication.verify()
    copies = [message for process in hde.processes for message in process.messages("HDE03019-I")]
    if tool is pg_repack:
        assert_equal(source, audit)
        # A repacked partition looks like one that was unlogged for a while.
        assert all("public.parted" in message for message in copies), copies
        assert replica.tables() == source.tables()
    return Counter({f"steps of {tool.__name__}": n_steps, f"tables copied again for {tool.__name__}": len(copies)})
