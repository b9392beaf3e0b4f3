"""Random faults and DDL during copies and repairs in ranges, under the load of churn.py.

A round has several acts: the first copies, and then resyncs and repairs. Each act ends in a comparison with the source,
because a later copy would hide what an earlier one has lost.
"""

import contextlib
import re
import signal
import time
from collections import Counter
from typing import Callable

import psycopg2

from harness import Database, JsonLinesFile, SqliteFile, assert_equal
from harness.compare import Destination, Row, Table
from harness.kafka import Kafka

from . import churn
from .faults import Fault, Round, bring_back

FAULTS_PER_ACT = 13
MEAN_GAP_SECONDS = 0.25
REPAIR_SECONDS = 60
REPAIR_STARTED = "HDE06002-I"
BALLAST = "CREATE TABLE ballast (id int PRIMARY KEY, filler text)"
DATABASES = ["replica", "strict", "edge"]
# About as large as the ring.
FLOOD = "INSERT INTO ballast SELECT n, repeat(md5(n::text), 50) FROM generate_series(1, 2000) n; TRUNCATE ballast"


def count_ranged_tables(trace: str) -> Counter[str]:
    """What the trace says of the tables that were done in more than one range."""
    tally: Counter[str] = Counter()
    for line in trace.splitlines():
        if found := re.search(r" (copy|repair) .* is done, in \d+ ranges from (.*)", line):
            tally[f"tables in ranges: {found[1]} from {found[2]}"] += 1
    return tally


class CopyRound(Round):
    """The seeds 3, 7, 11... run under sendmst, which has no jobs. The seeds 1, 2, 4, 5... send to Kafka too."""

    def prepare(self, stack: contextlib.ExitStack) -> None:
        hde = self.hde

        # hde creates the tables of the others. This one has the source's unique and foreign keys from the start.
        self.strict = stack.enter_context(self.replica.cluster.database())
        stack.callback(bring_back, self.replica.cluster)
        hde.add_destination("strict", self.proxies["destination"].url(self.strict))
        for table in churn.TABLES:
            if table not in churn.ALTERED:
                self.strict.sql(f"SET synchronous_commit = on; {churn.create(table)}")
            self.source.sql(f"SET synchronous_commit = on; {churn.create(table)}; {churn.fill(table)}")

        self.source.sql(f"SET synchronous_commit = on; {BALLAST}; {churn.JOURNAL}")
        hde.settings["tables"].append({"name": "public.journal", "insertonly": True, "send": DATABASES})
        hde.settings["tables"].append({"name": "public.ballast", "send": [{"to": "edge"}]})

        self.archived: dict[str, set[Row]] = {name: set() for name in DATABASES}
        self.destinations: dict[str, Destination] = {
            "replica": self.replica, "strict": self.strict, "edge": self.edge, "audit": self.audit, "far": self.beyond
        }
        if self.seed % 3:
            self.destinations["topics"] = stack.enter_context(Kafka(hde, mock=True)).add_to(hde, "topics")
        for name in self.destinations:
            hde.entry(name)["copyrange"] = self.chance.choice(["8K", "8K", "16K"])
            hde.entry(name)["copyjobs"] = self.chance.randint(1, 4)
        for name in DATABASES:
            hde.entry(name)["rejected"] = self.chance.choice(["stop", "park"])
            hde.entry(name)["merge"] = self.chance.random() < 0.7
        hde.entry("replica")["whenfull"] = self.chance.choice(["wait", "detach"])
        hde.settings.update(schemachange="follow", logdir="log")  # the trace has to outlast the power cuts
        hde.settings["tables"].append(
            {"name": "public.filtered", "send": [{"to": name, "where": churn.FILTER} for name in self.destinations]}
        )
        # Makes a table's copy last long enough for changes and faults to fall between its ranges.
        self.proxies["source"].delay_seconds = self.chance.choice([0, 0.001, 0.002])
        self.supervise(pooled=self.seed % 4 == 3)

    def find_copies_under_way(self) -> list[str]:
        destinations = self.hde.status("shop")["destinations"] if "state" not in self.busy else []
        return [entry["name"] for entry in destinations if entry["copy"] and entry["copy"]["rows_done"] > 0]

    def count_fault(self) -> None:
        self.tally["faults during copies and repairs"] += bool(self.find_copies_under_way())

    # The faults

    def attempt(self, statements: str) -> bool:
        """The source may be down, and a frozen sender may hold a lock there."""
        try:
            self.source.sql(f"SET LOCAL lock_timeout = '3s'; {statements}")
        except (psycopg2.InterfaceError, psycopg2.DatabaseError):
            return False
        self.tell(" ".join(statements.split())[:100])
        return True

    def change_definition(self) -> Fault:
        statements = churn.changes_of_definition(self.chance)
        kind = self.draw("change definition", statements)
        if self.attempt(statements[kind]):
            yield kind

    def flood(self) -> Fault:
        """Fills the ring while it is held for ranges that have yet to catch up."""
        if self.attempt(FLOOD):
            yield "the ring"

    def kill_in_a_copy(self) -> Fault:
        commands = [f"send shop:{name}" for name in self.find_copies_under_way()]
        if victims := [command for command in commands if command in self.supervisor.workers]:
            self.supervisor.kill(victims)
            yield "its sender"

    def resync_in_a_copy(self) -> Fault:
        if names := self.find_copies_under_way():
            table = self.chance.choice(list(churn.TABLES))
            for name in names:
                self.resync(name, f"public.{table}")
            yield "one table"

    def reload(self) -> Fault:
        senders = [worker for command, worker in self.supervisor.workers.items() if command.startswith("send ")]
        if started := [sender for sender in senders if sender.messages("HDE00012-I")]:
            for sender in started:
                sender.signal(signal.SIGHUP)
            yield "the senders"

    def kinds(self) -> list[Callable[[], Fault]]:
        own = [self.kill_in_a_copy] * 8 + [self.change_definition] * 12
        own += [self.resync_in_a_copy, self.reload, self.flood] * 3
        return super().kinds() + own

    # The acts. Each asks for copies, and returns what to do after each fault.

    def first_copies(self) -> Callable[[], None]:
        return lambda: None

    def resync(self, name: str, *tables: str) -> None:
        self.tell(f"resync {name} {' '.join(tables)}")
        self.hde.ctl("resync", "--yes", f"shop:{name}", *tables)

    def resync_destinations(self) -> Callable[[], None]:
        left = self.chance.sample(list(self.destinations), len(self.destinations))

        def resync_next() -> None:
            if left and "state" not in self.busy:
                self.resync(left.pop())

        resync_next()
        return resync_next

    def resync_tables(self) -> Callable[[], None]:
        left = self.chance.sample(list(churn.TABLES), len(churn.TABLES))

        def resync_next() -> None:
            if left and "state" not in self.busy:
                table = left.pop()
                for name in self.destinations:
                    self.resync(name, f"public.{table}")

        resync_next()
        return resync_next

    def repair(self) -> Callable[[], None]:
        """The damage causes no conflict, and the sender finishes a repair without the command that asked for it."""
        name = self.draw("repair", DATABASES)
        destination = self.destinations[name]
        assert not isinstance(destination, JsonLinesFile)
        self.tally[f"repair: {name}"] += 1
        self.tell(f"repair {name}")

        for table in churn.TABLES:
            if table not in ("heap", *churn.ALTERED):  # these may have no key
                destination.sql(f"UPDATE {table} SET mark = 'damaged' WHERE n % 11 = 0")
        destination.sql("INSERT INTO heap VALUES (7, -1, 'damaged'), (NULL, -1, 'damaged')")

        n_before, deadline = self.supervisor.count(REPAIR_STARTED), time.monotonic() + REPAIR_SECONDS
        command = self.hde.spawn("hdectl", "verify", "--repair", f"shop:{name}")
        self.pass_time(lambda: self.supervisor.count(REPAIR_STARTED) > n_before or time.monotonic() > deadline)
        assert time.monotonic() <= deadline, f"No repair has begun:\n{command!r}"
        command.signal(signal.SIGINT)
        command.wait(None)
        return lambda: None

    # The course of a round

    def compare(self) -> None:
        filtered = Table.describe(self.source, "filtered", generated=False)
        query = f"SELECT {filtered.column_list} FROM filtered"
        wanted = Counter(self.source.sql(f"{query} WHERE {churn.FILTER}"))

        for destination in self.destinations.values():
            left_out = ["filtered", *(churn.ALTERED if isinstance(destination, JsonLinesFile) else [])]
            assert_equal(self.source, destination, tables=[table for table in churn.TABLES if table not in left_out])
            held = Counter(destination.sql(query) if isinstance(destination, Database) else destination.rows(filtered))
            assert held == wanted, f"filtered at {destination} lacks {wanted - held}, and has {held - wanted}."

        # A resync starts where the ring ends, so an archive may lack rows that the source no longer has.
        least, most = (set(self.source.sql(f"SELECT id FROM {table}")) for table in ("journal", "journal_all"))
        for name in DATABASES:
            archive = self.destinations[name]
            assert not isinstance(archive, JsonLinesFile)
            kept = set(archive.sql("SELECT id FROM journal"))
            assert least | self.archived[name] <= kept <= most, f"journal at {archive} is wrong."
            self.archived[name] = kept
        self.tally["comparisons after copies"] += 1

    def run(self, n_faults: int) -> None:
        later = self.chance.sample([self.resync_destinations, self.resync_tables, self.repair], 3)

        for number, left in enumerate(range(n_faults, 0, -FAULTS_PER_ACT)):
            act = later[(number - 1) % len(later)] if number else self.first_copies
            with churn.Load(self.source, f"{self.seed}/{number}") as load:
                self.rage(min(left, FAULTS_PER_ACT), MEAN_GAP_SECONDS, act())
                self.settle()
            self.settle()
            self.compare()
            self.tally["transactions"] += load.n_commits
            for file in self.destinations.values():
                if isinstance(file, SqliteFile):
                    file.sql("CREATE UNIQUE INDEX IF NOT EXISTS seat_n ON seat (n)")
        self.supervisor.stop()

        ranged = count_ranged_tables(self.hde.ctl("trace").stdout)
        assert ranged, "No table was copied in ranges."
        self.tally.update(ranged)
