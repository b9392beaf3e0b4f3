"""Workloads in which one table is copied to an empty database.

The subscription needs the table to be there, with its key; hde makes it. The clock runs from the command that starts
the one until the rows are committed.
"""

import contextlib
import time
from dataclasses import dataclass

from harness import assert_equal

from .race import finish_workers, installation, servers_counted, take_turns, wait_for_hde, wait_for_row
from .subscription import Subscription
from .workload import Result, Round
from .workloads import bulk

COPIED = "SELECT FROM pg_subscription_rel WHERE srsubstate IN ('f', 's', 'r')"


@dataclass
class FirstCopy:
    description: str
    n_rows: int

    def measure(self, this: Round) -> Result:
        result = Result(n_changes=this.scaled(self.n_rows))
        with contextlib.ExitStack() as stack:
            source = stack.enter_context(this.source.database())
            for_hde = stack.enter_context(this.destination.database())
            for_subscription = stack.enter_context(this.destination.database())
            for database in (source, for_subscription):
                bulk.create(database, this)
            bulk.insert(source, 0, result.n_changes)
            source.sql("VACUUM (FREEZE, ANALYZE)")

            subscription = stack.enter_context(Subscription(source, for_subscription, copy=True))
            hde = stack.enter_context(installation(source, this))
            hde.add_destination("replica", for_hde.url)
            hde.ctl("init")

            def time_hde() -> None:
                with servers_counted(this, result, "hde"):
                    began = time.monotonic()
                    extractor, *senders = hde.start_all().values()
                    wait_for_hde(hde)
                    result.hde_seconds = time.monotonic() - began
                    finish_workers(result, extractor, senders)

            def time_subscription() -> None:
                with servers_counted(this, result, "the subscription"):
                    began = time.monotonic()
                    subscription.start()
                    wait_for_row(for_subscription, COPIED)
                    result.subscription_seconds = time.monotonic() - began
                    subscription.stop()

            take_turns(this, time_hde, time_subscription)
            assert_equal(source, for_hde, for_subscription)
        return result
