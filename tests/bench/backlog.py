"""Workloads in which changes pile up at the source, and are then drained against the clock.

Both read the same stretch of the same log, one after the other, into databases that were filled alike. The clock runs
from the command that starts the one until the last transaction is visible at all its destinations.
"""

import contextlib
import time
from dataclasses import dataclass
from typing import Callable, Optional, Sequence, Union

from harness import Database, Hde, JsonLinesFile, SqliteFile, assert_equal

from .distance import Distance
from .race import finish_workers, installation, servers_counted, take_turns, wait_for_hde, wait_for_row
from .subscription import Subscription
from .workload import Result, Round

FINISHED = "SELECT FROM finish_line"

Destination = Union[Database, SqliteFile, JsonLinesFile]


def time_subscriptions(this: Round, subscriptions: Sequence[Subscription], result: Result) -> None:
    with servers_counted(this, result, "the subscription"):
        began = time.monotonic()
        for subscription in subscriptions:
            subscription.start()
        for subscription in subscriptions:
            wait_for_row(subscription.destination, FINISHED)
        result.subscription_seconds = time.monotonic() - began
        for subscription in subscriptions:
            subscription.stop()


def time_hde(this: Round, hde: Hde, destinations: Sequence[Destination], result: Result) -> None:
    with servers_counted(this, result, "hde"):
        began = time.monotonic()
        extractor, *senders = hde.start_all().values()
        for destination in destinations:
            if isinstance(destination, Database):
                wait_for_row(destination, FINISHED, [extractor, *senders])
            else:
                wait_for_hde(hde)
        result.hde_seconds = time.monotonic() - began
        finish_workers(result, extractor, senders)


@dataclass
class Backlog:
    description: str
    create: Callable[[Database, Round], None]  # makes the tables, with the same rows each time
    change: Callable[[Database, Round], int]  # returns the number of changes
    n_destinations: int = 1  # for each of the two
    round_trip_seconds: float = 0.0  # between the source's machine, where hde runs, and the destination's
    add_file: Optional[Callable[[Hde, str], Destination]] = None  # hde's destination, if it is no PostgreSQL

    def _fill(self, database: Database, this: Round) -> Database:
        self.create(database, this)
        database.sql("CREATE TABLE finish_line (id int PRIMARY KEY)")
        database.sql("VACUUM (FREEZE, ANALYZE)")
        return database

    def _pile_up(self, source: Database, this: Round) -> int:
        # This part is not timed, so it need not wait for the disk.
        source.sql(f"ALTER DATABASE {source.name} SET synchronous_commit = off")
        n_changes = self.change(source, this)
        source.sql(f"ALTER DATABASE {source.name} RESET synchronous_commit")
        source.sql("INSERT INTO finish_line VALUES (1)")
        return n_changes

    def measure(self, this: Round) -> Result:
        with contextlib.ExitStack() as stack:

            def new_replicas() -> list[Database]:
                databases = (stack.enter_context(this.destination.database()) for _ in range(self.n_destinations))
                return [self._fill(database, this) for database in databases]

            def url_from_afar(database: Database) -> str:
                if not self.round_trip_seconds:
                    return database.url
                return stack.enter_context(Distance(database, self.round_trip_seconds)).url

            source = self._fill(stack.enter_context(this.source.database()), this)
            for_subscriptions = new_replicas()
            replicas = [] if self.add_file else new_replicas()

            hde = stack.enter_context(installation(source, this))
            for replica in replicas:
                hde.add_destination(replica.name, url_from_afar(replica), copy=False)
            for_hde: list[Destination] = [*replicas]
            if self.add_file:
                for_hde.append(self.add_file(hde, "file"))
            subscriptions = [
                stack.enter_context(Subscription(source, database, url=url_from_afar(source)))
                for database in for_subscriptions
            ]
            hde.ctl("init")
            if self.add_file:
                hde.drain_all()

            result = Result(n_changes=self._pile_up(source, this))
            take_turns(
                this,
                lambda: time_hde(this, hde, for_hde, result),
                lambda: time_subscriptions(this, subscriptions, result),
            )
            assert_equal(source, *for_hde, *for_subscriptions)
        return result
