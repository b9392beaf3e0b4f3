"""Fails the first write, sync, rename, removal or allocation of a program, then the second, and so on.

Some faults kill it there instead.
Each time the program must say what has failed, and leave things so that the obvious next step works and loses nothing.
"""

import random
import shutil
import signal
from collections import Counter

from harness import Database, Hde, assert_equal
from harness.faults import NEVER, Faulty

WRITES = ["pwrite64:error=ENOSPC", "fsync:error=EIO", "rename:error=ENOSPC", "rename:signal=KILL"]
ALLOCATIONS = ["fallocate:error=ENOSPC", "mkdir:error=ENOSPC", "fdatasync:error=EIO"]


def check(holds: object, what: str) -> None:
    if not holds:
        raise AssertionError(what)


class Subject:
    """A program to be swept, with a table `item` and the destination `replica`."""

    faults: list[str]

    def __init__(self, hde: Hde, source: Database, replica: Database) -> None:
        self.hde, self.source, self.replica = hde, source, replica
        hde.settings["retry_interval"] = "200ms"
        hde.add_server("shop", source, qufiles=2, queuesize="1M")
        hde.add_destination("replica", replica.url)
        source.sql("CREATE TABLE item (id serial PRIMARY KEY, name text)")
        self.set_up()

    def set_up(self) -> None:
        self.hde.ctl("init")
        self.hde.drain_all()

    def attempt(self, fault: str, number: int) -> Faulty:
        """Runs it with the fault, recovers, and checks."""
        raise NotImplementedError

    def add_item(self, n_bytes: int = 5) -> None:
        self.source.sql("INSERT INTO item (name) VALUES (repeat('x', %s))", [n_bytes])

    def changes(self) -> list[str]:
        """Those in the ring, without the time at which they were printed."""
        return [line.rpartition(',"ts_ms"')[0] for line in self.hde.ctl("queue", "--dump", "shop").stdout.splitlines()]

    def command(self, fault: str, number: int, *arguments: str) -> Faulty:
        process = Faulty(self.hde, fault, number, *arguments)
        process.finish()
        # A worker's last error is only there to be shown.
        if process.failed_call and "hdeERROR" not in process.failed_call:
            check(process.status == 1, f"The failure was not reported: {process.failed_call}")
            process.only_error("HDE00005-E", str(self.hde.folder.parent))
        return process


class Init(Subject):
    faults = WRITES + ALLOCATIONS

    def set_up(self) -> None:
        self.add_item()

    def attempt(self, fault: str, number: int) -> Faulty:
        self.hde.ctl("drop", "--yes", "shop")
        shutil.rmtree(self.hde.state, ignore_errors=True)
        process = self.command(fault, number, "hdectl", "init")

        if process.status == 1:
            left = [*self.source.slots(), *self.source.publications(), *self.hde.state.rglob("*")]
            check(not left, f"It has left {left}.")
        if process.status != 0:
            again = self.hde.ctl("init", expect=None)
            if again.status != 0 and process.status == -signal.SIGKILL:
                again.only_error("HDE00009-E", "init --force")
                again = self.hde.ctl("init", "--force")
            again.wait()

        self.add_item()
        self.hde.drain("shop")
        check(len(self.changes()) == 1, "The ring does not have the one change since init.")
        return process


class Prep(Subject):
    faults = WRITES

    def attempt(self, fault: str, number: int) -> Faulty:
        table = f"table_{len(self.source.tables())}"
        self.source.sql(f"CREATE TABLE {table} (id int PRIMARY KEY); INSERT INTO {table} VALUES (1)")
        process = self.command(fault, number, "hdeprep")

        self.add_item()
        self.source.sql(f"INSERT INTO {table} VALUES (2)")
        self.hde.drain_all()
        assert_equal(self.source, self.replica, tables=["item"])

        self.hde.prep()
        self.source.sql(f"INSERT INTO {table} VALUES (3)")
        self.hde.drain_all()
        assert_equal(self.source, self.replica, tables=[table])
        return process


class Resize(Subject):
    faults = [*WRITES, *ALLOCATIONS, "remove:signal=KILL"]

    def set_up(self) -> None:
        super().set_up()
        # Few frames, so that there are few steps: one row that needs an overflow file in the new ring too.
        self.hde.entry("shop").update(qufiles=3)
        self.hde.ctl("resize", "shop")
        self.source.sql("INSERT INTO item (name) VALUES ('small'), (repeat('x', 1100000))")
        self.hde.drain("shop")
        self.add_item()
        self.hde.drain("shop")

        self.unsent, self.old = self.changes()[-3:], dict(self.hde.entry("shop"))
        self.new = dict(self.old, qufiles=None, qufile001=self.hde.state / "shop/queue.002")
        self.new["qufile002"] = self.hde.folder / "far/two.q"
        shutil.copytree(self.hde.state, self.hde.folder / "saved", ignore=shutil.ignore_patterns("wakeup"))

    def attempt(self, fault: str, number: int) -> Faulty:
        hde = self.hde
        shutil.rmtree(hde.state)
        shutil.rmtree(hde.folder / "far", ignore_errors=True)
        shutil.copytree(hde.folder / "saved", hde.state)
        hde.settings["servers"] = [self.new]
        process = self.command(fault, number, "hdectl", "resize", "shop")

        if (hde.state / "shop/resize-ready").exists():
            hde.ctl("queue", "shop", expect=78).only_error("HDE06020-E", "not finished", "hdectl resize shop")
        elif (hde.state / "shop/queue.001").exists():
            hde.settings["servers"] = [self.old]
            check(self.changes()[-3:] == self.unsent, "The old ring is not whole.")
            hde.settings["servers"] = [self.new]

        hde.ctl("resize", "shop")
        check(self.changes() == self.unsent, "The new ring is not whole.")
        left = {path.name.partition(".0000")[0] for path in [*hde.state.glob("shop/*"), *hde.folder.glob("far/*")]}
        left = {name for name in left if not name.startswith("layout.")} - {"requests", "wakeup"}
        expected = {"layout", "linkage", "prep", "resume", "status", "overflow", "queue.002", "two.q"}
        check(left == expected, f"It has left {left}.")
        return process


class Extractor(Subject):
    """A full disk is told once and waited out. After any other failure the process ends, for systemd to start again."""

    faults = ["pwrite64:error=ENOSPC", "rename:error=ENOSPC", "fdatasync:error=ENOSPC", "fdatasync:error=EIO",
              "fsync:error=EIO"]
    role, target, other = "capture", "shop", "shop:replica"

    def attempt(self, fault: str, number: int) -> Faulty:
        hde = self.hde
        self.source.sql("DELETE FROM item")
        self.add_item(1_100_000)
        self.add_item()
        other, worker = hde.start(self.other), Faulty(hde, fault, number, "hded", self.role, self.target)
        waiter = hde.spawn("hdectl", "wait")
        hde.wait_for(lambda: not (waiter.running and worker.running), "all to be delivered")

        if worker.struck and "ENOSPC" in fault:
            told = worker.messages
            hde.wait_for(lambda: not worker.running or told("HDE08021-I") or not told("HDE08020-W"), "the all-clear")
            check(worker.running, f"It has not waited for room:\n{worker!r}")
            check(len(worker.messages("HDE08020-W")) <= 1, f"It has told twice:\n{worker!r}")
        worker.signal(signal.SIGTERM)
        worker.finish()
        if worker.status != 0:
            worker.only_error("HDE00005-E", str(hde.state))

        if waiter.running:
            again = hde.start(self.target)
            waiter.wait()
            again.stop()
        waiter.wait()
        other.stop()
        assert_equal(self.source, self.replica)
        return worker


class Sender(Extractor):
    faults = ["pwrite64:error=ENOSPC", "pwrite64:error=EIO", "fdatasync:error=EIO"]
    role, target, other = "send", "shop:replica", "shop"


SUBJECTS = {subject.__name__.lower(): subject for subject in (Init, Prep, Resize, Extractor, Sender)}


def sweep(subject: Subject, faults: list[str], seed: int, count: int) -> Counter[str]:
    """Each of FAULTS strikes at COUNT calls that SEED picks, or, if that is 0, at all."""
    name, tally = type(subject).__name__.lower(), Counter[str]()
    for fault in faults:
        numbers = range(1, subject.attempt(fault, NEVER).n_calls + 1)
        check(numbers, f"{name} makes no call for {fault} to strike.")
        for number in random.Random(f"{seed} {fault}").sample(numbers, min(count or NEVER, len(numbers))):
            try:
                # A worker's number of calls differs from run to run.
                while not (run := subject.attempt(fault, number)).struck and 0 < run.n_calls < number:
                    number = run.n_calls
                tally[f"faults in {name}"] += run.struck
            except AssertionError as error:
                raise AssertionError(f"{subject.hde.transcript()[-6000:]}\n{fault} at call {number}: {error}") from None
            del subject.hde.processes[:]  # all have ended, and each holds two files open
    return tally
