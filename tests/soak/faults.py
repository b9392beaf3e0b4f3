"""Random faults under load, several at a time, with a destination of every kind.

A round is a new installation, whose first copies the faults fall into too. The seed gives the faults, their order and
their lengths; where exactly each strikes is up to the machine.
"""

import abc
import contextlib
import random
import signal
import sqlite3
import time
from collections import Counter
from pathlib import Path
from typing import Callable, Iterable, Iterator, Optional

from harness import Cluster, Database, Hde, JsonLinesFile, SqliteFile, assert_equal, scratch_folder
from harness.compare import Destination
from harness.disk import Disk, why_no_disks
from harness.kafka import Kafka
from harness.proxy import Proxy
from harness.receiver import Receiver

from . import bank
from .supervisor import Supervisor

FAULTS_PER_ROUND = 50
MEAN_GAP_SECONDS = 0.3
FAULT_SECONDS = 1.0
# Every so many faults, one lasts longer than hde waits for a silent peer.
LONG_FAULT_EVERY, LONG_FAULT_SECONDS = 20, 3.0
LOGIN_READS = 8
NOT_LEADER, TIMED_OUT, NOT_ENOUGH_REPLICAS = 6, 7, 19

# By these messages it shows that the faults have bitten.
EFFECTS = {
    "outages of the source": ("HDE02009-W", ""),
    "outages of a destination": ("HDE03002-W", ""),
    "silent connections found dead": ("-W", "died without a word"),
    "waits for room on the state disk": ("HDE08020-W", ""),
    "waits for room on the files' disk": ("HDE03002-W", "Free some space"),
    "errors from a dead disk": ("HDE00005-E", ""),
    "turns cut short": ("HDE05004-W", ""),
    "overflows": ("HDE01006-I", ""),
}

# It strikes, yields what it has hit, and ends. One that finds nothing to hit does not yield.
Fault = Iterator[str]


def bring_back(cluster: Cluster) -> None:
    if not cluster.running:
        cluster.start()


class Round(abc.ABC):
    """The installation and the faults. A subclass gives the tables, their load and the course of the round."""

    def __init__(self, stack: contextlib.ExitStack, seed: int, source: Database, replica: Database) -> None:
        self.seed, self.source, self.replica = seed, source, replica
        self.chance = random.Random(seed)
        self.tally: Counter[str] = Counter()
        self.story: list[str] = []
        self.open: list[tuple[float, Fault]] = []
        self.busy: set[object] = set()  # what a fault has in hand, and no other may touch
        self.decks: dict[str, list[str]] = {}
        self.began = time.monotonic()

        folder = stack.enter_context(scratch_folder("faults"))
        self.disks = {}
        if not why_no_disks():
            self.disks = {name: stack.enter_context(Disk(folder / name, 256)) for name in ("state", "files")}
        self.proxies = {
            name: stack.enter_context(Proxy(database.cluster.port))
            for name, database in (("source", source), ("destination", replica))
        }
        self.hde = Hde(folder)
        self.kafka = self.start_kafka(stack)
        stack.enter_context(self.hde)
        self.far = Receiver(folder / "far")
        stack.enter_context(self.far)

        self.add_destinations(folder / "files")
        self.add_far_destination(stack, folder / "files", seed % 3)
        self.prepare(stack)
        stack.callback(self.supervisor.wake_all)
        for cluster in (source.cluster, replica.cluster):
            cluster.admin.sql(f"ALTER SYSTEM SET synchronous_commit = {'off' if seed // 2 % 2 == 0 else 'on'}")
            cluster.admin.sql("SELECT pg_reload_conf()")
        self.hde.ctl("init")

    def start_kafka(self, stack: contextlib.ExitStack) -> Optional[Kafka]:
        return None

    @abc.abstractmethod
    def prepare(self, stack: contextlib.ExitStack) -> None:
        """Creates the tables, completes the configuration and calls supervise()."""

    @abc.abstractmethod
    def run(self, n_faults: int) -> None:
        """Raises AssertionError if hde has failed."""

    @abc.abstractmethod
    def count_fault(self) -> None:
        """Called for each fault that strikes."""

    def need_room(self) -> None:
        """Called when a disk has been filled, so that the load can make hde need more of it."""

    def add_destinations(self, files: Path) -> None:
        hde = self.hde
        hde.settings.update(retry_interval="200ms", logdir="state/log")
        hde.add_server("shop", self.source, url=self.proxies["source"].url(self.source), qufiles=3, queuesize="1M")
        hde.add_destination("replica", self.proxies["destination"].url(self.replica))
        hde.add_destination("edge", f"sqlite:{files}/edge.db")
        hde.add_destination("audit", f"jsonl:{files}/audit.jsonl")
        self.edge, self.audit = SqliteFile(files / "edge.db"), JsonLinesFile(files / "audit.jsonl")

    def add_far_destination(self, stack: contextlib.ExitStack, files: Path, kind: int) -> None:
        self.beyond: Destination
        if kind == 0:
            self.beyond = stack.enter_context(self.replica.cluster.database())
            stack.callback(bring_back, self.replica.cluster)
            self.far.add_destination("far", self.beyond.url)
        else:
            self.beyond = SqliteFile(files / "far") if kind == 1 else JsonLinesFile(files / "far")
            self.far.add_destination("far", f"{'sqlite' if kind == 1 else 'jsonl'}:{files}/far")

        self.far.receive["timeout"] = "2s"
        self.far.listen().stop()  # it keeps the port that it has found
        self.far.receive["listen"] = f"{self.far.host}:{self.far.port}"
        self.proxies["receiver"] = stack.enter_context(Proxy(self.far.port))
        self.far.connect(self.hde, "far", port=self.proxies["receiver"].port)

    def supervise(self, pooled: bool) -> None:
        hde = self.hde
        if pooled:
            hde.settings.update(sendcontrol="sendmst", sendprocnum=3)
            file_writers = [f"send shop:{number}" for number in (1, 2, 3)]
            senders = ["sendmaster shop", *file_writers]
        else:
            file_writers = ["send shop:edge", "send shop:audit"]
            senders = [f"send {pair}" for pair in hde.pairs]
        near = ["capture shop", *senders]
        self.users = {"state": near, "files": [*file_writers, "receive"]}
        self.supervisor = Supervisor({**dict.fromkeys(near, hde), "receive": self.far})

    # The faults

    @contextlib.contextmanager
    def holding(self, thing: object) -> Iterator[None]:
        self.busy.add(thing)
        yield
        self.busy.remove(thing)

    def draw(self, kind: str, victims: Iterable[str]) -> str:
        """None comes again before all have had their turn."""
        if not self.decks.get(kind):
            deck = self.decks[kind] = list(victims)
            self.chance.shuffle(deck)
            self.tally.update({f"{kind}: {victim}": 0 for victim in deck})
        return self.decks[kind].pop()

    def kill(self) -> Fault:
        command = self.draw("kill", self.supervisor.commands)
        if command in self.supervisor.workers:
            self.supervisor.kill([command])
            yield command

    def freeze(self) -> Fault:
        command = self.draw("freeze", self.supervisor.commands)
        if (worker := self.supervisor.workers.get(command)) and worker not in self.busy:
            with self.holding(worker):
                worker.signal(signal.SIGSTOP)
                yield command
                worker.signal(signal.SIGCONT)

    def crash(self) -> Fault:
        databases = {"source": self.source, "destination": self.replica}
        name = self.draw("crash", databases)
        if name not in self.busy:
            with self.holding(name):
                databases[name].cluster.crash()
                yield name
                databases[name].cluster.start()

    def cut_connection(self) -> Fault:
        name = self.draw("cut connection", self.proxies)
        if links := [link for link in self.proxies[name].links if not link.silent]:
            random.choice(links).cut()
            yield name

    def silence_connection(self) -> Fault:
        name = self.draw("silence connection", self.proxies)
        # A login that is not answered takes ten seconds to give up, which would leave no time for anything else.
        if links := [link for link in self.proxies[name].links if not link.silent and link.n_reads > LOGIN_READS]:
            link = random.choice(links)
            link.silence()
            yield name
            link.tell_server()

    def cut_power(self) -> Fault:
        """The machine stops dead, or only the disk does, and its users get errors until they are killed."""
        victim = self.draw("cut power", [*self.disks, *(f"{name}, with the machine" for name in self.disks)])
        name, _, whole_machine = victim.partition(", ")
        users = self.users[name]
        if name in self.busy:
            return
        with self.holding(name):
            self.supervisor.held.update(users)
            if name == "files":
                self.supervisor.excuses.add("HDE00005-E Receiver")  # a sender may hear of that much later
            with self.supervisor.standing_still(users):  # a sync that the cut overtakes may claim success
                self.disks[name].cut()
                if whole_machine:
                    self.supervisor.kill(users)
            yield victim
            self.supervisor.kill(users)
            self.disks[name].restore()
            self.supervisor.held.subtract(users)

    def fill_disk(self) -> Fault:
        name, leave_bytes = self.draw("fill disk", self.disks), self.chance.choice([0, 0, 50_000, 1_000_000])
        if name not in self.busy:
            with self.holding(name):
                self.disks[name].fill(leave_bytes)
                self.need_room()
                yield name
                self.disks[name].empty()

    def upset_broker(self) -> Fault:
        assert self.kafka
        broker, code = self.chance.randint(1, 3), self.chance.choice([NOT_LEADER, TIMED_OUT, NOT_ENOUGH_REPLICAS])
        orders = {
            "down": (f"down {broker}", f"up {broker}"),
            "slow": (f"delay {broker} 800", f"delay {broker} 0"),
            "failing": (f"fail 3 {code}", "heal"),
        }
        how = self.draw("upset broker", orders)
        self.kafka.order(orders[how][0])
        yield how
        self.kafka.order(orders[how][1])

    def kinds(self) -> list[Callable[[], Fault]]:
        """Each as often as it is to come."""
        kinds = [self.kill] * 4 + [self.freeze, self.crash, self.cut_connection, self.silence_connection] * 2
        if self.disks:
            kinds += [self.cut_power] * 3 + [self.fill_disk]
        return kinds + [self.upset_broker] if self.kafka else kinds

    # The course of a round

    def tell(self, what: str) -> None:
        self.story.append(f"{time.monotonic() - self.began:6.2f} {what}")

    def strike(self, kind: Callable[[], Fault]) -> bool:
        fault, seconds = kind(), self.chance.uniform(0, FAULT_SECONDS)
        if (victim := next(fault, None)) is None:
            return False
        if self.tally["faults"] % LONG_FAULT_EVERY == LONG_FAULT_EVERY - 1:
            seconds = LONG_FAULT_SECONDS
        name = kind.__name__.replace("_", " ")
        self.tell(f"{name}: {victim}, for {seconds:.2f} s")
        self.tally.update({name: 1, f"{name}: {victim}": 1, "faults": 1})
        self.count_fault()
        self.open.append((time.monotonic() + seconds, fault))
        return True

    def pass_time(self, until: Callable[[], bool]) -> None:
        """Ends the faults that are due, and starts the workers that have ended."""
        while True:
            for due, fault in list(self.open):
                if due <= time.monotonic():
                    self.open.remove((due, fault))
                    next(fault, None)
            self.supervisor.look()
            if until():
                return
            time.sleep(0.01)

    def settle(self) -> None:
        """With no further fault, and no help, hde has to catch up."""
        self.pass_time(lambda: not self.open)
        self.tell("calm")
        while True:
            waiter = self.hde.spawn("hdectl", "wait", "--timeout", "60")
            self.pass_time(lambda: not waiter.running)
            if waiter.status != 69:
                return waiter.wait()

    def rage(self, n_faults: int, mean_gap: float, after_each: Callable[[], None]) -> None:
        deck: list[Callable[[], Fault]] = []
        while n_faults > 0:
            deck = deck or self.chance.sample(self.kinds(), len(self.kinds()))
            due = time.monotonic() + self.chance.expovariate(1 / mean_gap)
            self.pass_time(lambda: time.monotonic() >= due)
            n_faults -= self.strike(deck.pop())
            after_each()

    def explain(self) -> str:
        last = {process.command: process for process in self.supervisor.processes}
        return "\n".join([*self.story, *map(repr, last.values())])


class BankRound(Round):
    """The load of bank.py. Odd seeds run under sendmst."""

    def start_kafka(self, stack: contextlib.ExitStack) -> Optional[Kafka]:
        return stack.enter_context(Kafka(self.hde, mock=True)) if Kafka(self.hde).program.exists() else None

    def prepare(self, stack: contextlib.ExitStack) -> None:
        self.load = bank.Load(self.source, self.seed)
        self.has_settled = False
        self.source.sql(f"SET synchronous_commit = on; {bank.SCHEMA}")

        # The mock cluster keeps only a few megabytes of each partition.
        send = [{"to": name} for name in ("replica", "edge", "audit", "far")]
        self.hde.settings["tables"].append({"name": "public.scan", "send": send})
        self.topics = self.kafka.add_to(self.hde, "bus") if self.kafka else None
        self.supervise(pooled=self.seed % 2 == 1)

    def count_fault(self) -> None:
        is_copying = not self.has_settled and self.supervisor.count("HDE03012-I") < len(self.hde.pairs)
        self.tally["faults during first copies"] += is_copying

    def need_room(self) -> None:
        self.load.make_the_next_large()  # the ring's own files need no more room

    def look_at_the_books(self) -> None:
        """As a reader of the destinations would, whatever is going on."""
        destinations: list[Destination] = [self.replica, self.edge, self.beyond]
        for destination in destinations:
            place = "destination" if isinstance(destination, Database) else "files"
            if place not in self.busy and not isinstance(destination, JsonLinesFile):
                bank.assert_whole(destination)
                self.tally["looks at a destination"] += 1

    def run(self, n_faults: int) -> None:
        with self.load:
            self.rage(n_faults // 4, MEAN_GAP_SECONDS / 3, lambda: None)
            self.settle()
            self.has_settled = True
            self.rage(n_faults - n_faults // 4, MEAN_GAP_SECONDS, self.look_at_the_books)
            self.pass_time(lambda: not self.open)
        self.settle()
        self.supervisor.stop()

        assert_equal(self.source, self.replica, self.edge, self.audit, self.beyond)
        bank.assert_whole(self.source)
        for log in (self.audit, self.beyond):
            if isinstance(log, JsonLinesFile):
                bank.assert_in_order(log)
        if self.topics:
            assert_equal(self.source, self.topics, tables=["turn", "journal", "account"])
            bank.assert_in_order(self.topics)
        if self.edge.sql("PRAGMA integrity_check") != [("ok",)]:
            raise AssertionError(f"{self.edge} is corrupt.")
        self.count_effects()

    def count_effects(self) -> None:
        self.tally["transactions"] = self.source.value("SELECT n FROM turn")
        self.tally[f"rounds with a {type(self.beyond).__name__} behind the receiver"] = 1
        self.tally["what came of them: commits lost by the source"] = self.load.n_lost
        for what, message in EFFECTS.items():
            if self.disks or "disk" not in what:
                self.tally[f"what came of them: {what}"] = self.supervisor.count(*message)


def fault_round(
    clusters: tuple[Cluster, Cluster], seed: int, n_faults: int = FAULTS_PER_ROUND, kind: type[Round] = BankRound
) -> Counter[str]:
    """The clusters listen on TCP. The seeds 0, 1, 4, 5... run with synchronous_commit = off."""
    with contextlib.ExitStack() as stack:
        source, replica = (stack.enter_context(cluster.database()) for cluster in clusters)
        for cluster in clusters:
            stack.callback(bring_back, cluster)
        this = kind(stack, seed, source, replica)
        try:
            this.run(n_faults)
        except (AssertionError, sqlite3.Error) as error:
            raise AssertionError(f"{this.explain()}\n\n{error}") from error
    return this.tally
