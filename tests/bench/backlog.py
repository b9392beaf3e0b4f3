"""Workloads in which changes pile up at the source, and are then drained against the clock.

Both read the same stretch of the same log, one after the other, into databases that were filled alike. The clock runs
from the command that starts the one until the last transaction is visible at its destination.
"""

import contextlib
import time
from dataclasses import dataclass
from typing import Callable, Sequence

from harness import Database, Hde, Process, assert_equal, scratch_folder, wait_for

from .subscription import Subscription
from .workload import Result, Round

LONGEST_DRAIN_SECONDS = 3600


def settle(this: Round) -> None:
    """Nothing is left to write on either side, and the destination starts with empty buffers."""
    this.source.admin.sql("CHECKPOINT")
    this.destination.restart()


def wait_for_finish(destination: Database, workers: Sequence[Process] = ()) -> None:
    # Each look is a short statement of its own: a snapshot held open would keep updated rows from being pruned.
    with destination.session() as cursor:

        def has_arrived() -> bool:
            for worker in workers:
                if not worker.running:
                    raise AssertionError(f"A worker has ended:\n{worker!r}")
            cursor.execute("SELECT FROM finish_line")
            return bool(cursor.rowcount)

        wait_for(has_arrived, "the backlog to drain", timeout=LONGEST_DRAIN_SECONDS, longest_pause=0.01)


def time_subscription(subscription: Subscription, result: Result) -> None:
    began = time.monotonic()
    subscription.start()
    wait_for_finish(subscription.destination)
    result.subscription_seconds = time.monotonic() - began
    subscription.stop()


def time_hde(hde: Hde, destination: Database, result: Result) -> None:
    began = time.monotonic()
    extractor, sender = hde.start_all().values()
    wait_for_finish(destination, [extractor, sender])
    result.hde_seconds = time.monotonic() - began
    result.extractor_bytes = extractor.peak_resident_bytes()
    result.sender_bytes = sender.peak_resident_bytes()
    extractor.stop()
    sender.stop()


@dataclass
class Backlog:
    description: str
    create: Callable[[Database, Round], None]  # makes the tables, with the same rows each time
    change: Callable[[Database, Round], int]  # returns the number of changes

    def _fill(self, database: Database, this: Round) -> None:
        self.create(database, this)
        database.sql("CREATE TABLE finish_line (id int PRIMARY KEY)")
        database.sql("VACUUM (FREEZE, ANALYZE)")

    def _pile_up(self, source: Database, this: Round) -> int:
        # This part is not timed, so it need not wait for the disk.
        source.sql(f"ALTER DATABASE {source.name} SET synchronous_commit = off")
        n_changes = self.change(source, this)
        source.sql(f"ALTER DATABASE {source.name} RESET synchronous_commit")
        source.sql("INSERT INTO finish_line VALUES (1)")
        return n_changes

    def measure(self, this: Round) -> Result:
        with contextlib.ExitStack() as stack:
            source = stack.enter_context(this.source.database())
            for_hde = stack.enter_context(this.destination.database())
            for_subscription = stack.enter_context(this.destination.database())
            for database in (source, for_hde, for_subscription):
                self._fill(database, this)

            subscription = stack.enter_context(Subscription(source, for_subscription))
            hde = stack.enter_context(Hde(stack.enter_context(scratch_folder("bench"))))
            hde.add_server("shop", source)
            hde.add_destination("replica", for_hde.url, copy=False)
            hde.ctl("init")
            result = Result(n_changes=self._pile_up(source, this))

            for hdes_turn in (this.hde_first, not this.hde_first):
                settle(this)
                if hdes_turn:
                    time_hde(hde, for_hde, result)
                else:
                    time_subscription(subscription, result)

            assert_equal(source, for_hde, for_subscription)
        return result
