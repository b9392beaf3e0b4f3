"""Lets each earlier release work, with its real programs, and has this one go on from where that was killed."""

import signal
from collections import Counter
from pathlib import Path
from typing import Callable

from harness import Database, Hde, assert_equal
from harness.compare import Destination
from harness.hde import ROOT
from harness.process import run

from .sweep import check

# The commit of the release with each format version.
RELEASES = {1: "cec25f2114ddfbf2f71939913b8d7de3b790503d"}
BUILD_SECONDS = 900
COPY_CODES = ("HDE03011-I", "HDE03019-I", "HDE06002-I")

SCHEMA = """
    CREATE TYPE mood AS ENUM ('glad');
    CREATE TABLE item (id int PRIMARY KEY, name text, price int, token uuid, mood mood);
    CREATE TABLE quiet (id int PRIMARY KEY, a text);
    CREATE TABLE doomed (id int PRIMARY KEY);
    CREATE EXTENSION hstore; CREATE DOMAIN "a, b" AS numeric(9, 2); CREATE TYPE span AS RANGE (subtype = "a, b");
    CREATE TYPE pair AS ("x (1" "a, b"[], y mood, z text COLLATE "C");
    CREATE TABLE typed (id text COLLATE "C" PRIMARY KEY, p pair, s span_multirange, h hstore,
        g text GENERATED ALWAYS AS (upper(id)) STORED);
    INSERT INTO typed VALUES ('a', ('{1.5}', 'glad', 'z'), '{[1,2)}', 'k=>v');
    INSERT INTO item SELECT n, 'old', n, gen_random_uuid(), 'glad' FROM generate_series(1, 100) n;
    INSERT INTO quiet VALUES (1, 'a');
    INSERT INTO doomed VALUES (1)"""


def build_release(version: int) -> Path:
    """Returns the build folder. This needs the project's git history."""
    folder = ROOT / f"build-format-{version}"
    if not (folder / "build/build.ninja").exists():
        folder.mkdir(exist_ok=True)
        run(["git", "-C", ROOT, "archive", "--output", folder / "source.tar", RELEASES[version]])
        run(["tar", "--extract", "--file", folder / "source.tar", "-C", folder])
        run(["meson", "setup", "-Dtests=disabled", "-Doptimization=0", folder / "build", folder])
    run(["ninja", "-C", folder / "build", "daemon/hded", "daemon/hdectl", "daemon/hdeprep"], timeout=BUILD_SECONDS)
    return folder / "build"


class Upgrade:
    """An installation that the earlier release has set up and copied."""

    def __init__(self, hde: Hde, source: Database, replica: Database, version: int, schemachange: str) -> None:
        self.hde, self.source, self.replica, self.new_programs = hde, source, replica, hde.programs
        hde.programs = build_release(version) / "daemon"
        source.sql(SCHEMA)
        hde.settings["schemachange"] = schemachange
        hde.add_server("shop", source)
        hde.add_destination("replica", replica.url)
        self.databases: list[Destination] = [replica, hde.add_sqlite("edge")]
        self.audit = hde.add_json_lines("audit")
        hde.ctl("init")
        hde.drain_all()

    def migrate(self, statements: str) -> None:
        self.source.sql(statements)
        if self.hde.settings["schemachange"] == "stop":
            self.hde.prep()

    def switch(self) -> None:
        """Kills the earlier release's extractor once it has read everything. From then on this release runs."""
        extractor = self.hde.start("shop")
        end = self.source.value("SELECT pg_current_wal_flush_lsn()")
        reached = f"SELECT confirmed_flush_lsn >= '{end}' FROM pg_replication_slots WHERE database = current_database()"
        self.hde.wait_for(lambda: bool(self.source.value(reached)), "the extractor to sync the backlog")
        extractor.signal(signal.SIGKILL)
        extractor.wait(None)
        self.hde.programs = self.new_programs
        self.first_new_process = len(self.hde.processes)

    def copies(self) -> list[str]:
        """What this release has logged about copies."""
        workers = self.hde.processes[self.first_new_process:]
        return [message for worker in workers for code in COPY_CODES for message in worker.messages(code)]


def backlog_with_schema_changes(upgrade: Upgrade) -> None:
    hde, source = upgrade.hde, upgrade.source
    source.sql("UPDATE item SET name = 'before' WHERE id < 10; INSERT INTO doomed VALUES (2)")
    upgrade.migrate("ALTER TABLE item ADD stock int NOT NULL DEFAULT 7")
    source.sql("INSERT INTO item (id, stock) VALUES (101, 1); DELETE FROM item WHERE id = 50")
    # No row follows these, so only the earlier release's prep file knows of them.
    upgrade.migrate("ALTER TABLE quiet RENAME a TO b; DROP TABLE doomed")
    upgrade.switch()

    # The senders go on by themselves, and then with an extractor that has a backlog of its own.
    for pair in hde.pairs:
        hde.drain(pair)
    assert_equal(source, *upgrade.databases, tables=["public.item"])
    source.sql("UPDATE item SET stock = stock + 1")
    workers = hde.start_all()
    hde.wait()

    assert_equal(source, *upgrade.databases)
    workers["shop:replica"].message("HDE02020-W", "public.doomed")
    check(upgrade.replica.value("SELECT count(*) FROM doomed") == 2, "The dropped table lacks its last row.")
    operations = Counter(event["op"] for event in upgrade.audit.events())
    check(operations == {"r": 103, "u": 9 + 100, "c": 2, "d": 1}, f"The change log has {operations}.")
    check(not upgrade.copies(), f"A table was copied again: {upgrade.copies()}")
    hde.ctl("verify", "shop:replica")


def backlog_with_a_rewrite(upgrade: Upgrade) -> None:
    """The changes after the rewrite do not fit the destination's rows, and the ring does not say so."""
    hde, source = upgrade.hde, upgrade.source
    upgrade.migrate("ALTER TABLE item ALTER id TYPE bigint USING id + 1")
    source.sql("DELETE FROM item WHERE id = 101")
    upgrade.switch()
    # The destination's type has no id yet by which it could be altered.
    upgrade.migrate("ALTER TYPE pair DROP ATTRIBUTE z, ADD ATTRIBUTE n text")

    hde.start_all()
    hde.wait()
    assert_equal(source, *upgrade.databases, upgrade.audit)
    hde.ctl("verify", "shop:replica")
    check(all("quiet" not in message for message in upgrade.copies()), "A table was copied for no reason.")


CASES: list[Callable[[Upgrade], None]] = [backlog_with_schema_changes, backlog_with_a_rewrite]


def run_case(
    case: Callable[[Upgrade], None], version: int, schemachange: str, hde: Hde, source: Database, replica: Database
) -> Counter[str]:
    case(Upgrade(hde, source, replica, version, schemachange))
    return Counter({f"upgrades from format {version}": 1})
