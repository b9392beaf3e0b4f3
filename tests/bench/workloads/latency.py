"""The time from a commit's return at the source until a query at the destination sees its row.

One session commits at a steady rate, whatever has arrived, and another looks about every 0.3 ms.
"""

import contextlib
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from harness import Database, assert_equal

from ..race import finish_workers, installation, take_turns, wait_for_hde, wait_for_row
from ..subscription import Subscription
from ..workload import Result, Round

RATE = 500
LONGEST_DELAY_SECONDS = 60


def commit_steadily(source: Database, ids: range) -> list[float]:
    """Returns when each was committed."""
    times = []
    with source.session() as cursor:
        began = time.monotonic()
        for number, key in enumerate(ids):
            time.sleep(max(began + number / RATE - time.monotonic(), 0))
            cursor.execute("INSERT INTO beat VALUES (%s)", [key])
            times.append(time.monotonic())
    return times


def watch(destination: Database, ids: range) -> list[float]:
    """Returns when each was first seen."""
    times: list[float] = []
    with destination.session() as cursor:
        cursor.execute("PREPARE newest AS SELECT max(id) FROM beat")
        began = time.monotonic()
        while len(times) < len(ids):
            time.sleep(0.0002)
            cursor.execute("EXECUTE newest")
            now = time.monotonic()
            times += [now] * (cursor.fetchone()[0] + 1 - ids.start - len(times))
            if now > (times[-1] if times else began) + LONGEST_DELAY_SECONDS:
                raise AssertionError(f"Nothing has come to {destination} for {LONGEST_DELAY_SECONDS} s.")
    return times


def time_commits(source: Database, destination: Database, count: int, result: Result, who: str) -> float:
    """Returns the 99th percentile. The clock starts once a first row has come through."""
    first = source.value("INSERT INTO beat SELECT coalesce(max(id), 0) + 1 FROM beat RETURNING id")
    wait_for_row(destination, f"SELECT FROM beat WHERE id = {first}")

    ids = range(first + 1, first + 1 + count)
    with ThreadPoolExecutor() as pool:
        writer = pool.submit(commit_steadily, source, ids)
        seen = watch(destination, ids)
        committed = writer.result()

    # A row may be seen before the answer to its commit is read.
    delays = [max(end - start, 1e-6) for start, end in zip(committed, seen)]
    result.figures[f"median in ms, {who}"] = 1000 * statistics.median(delays)
    result.figures[f"transactions a second, {who}"] = (count - 1) / (committed[-1] - committed[0])
    return statistics.quantiles(delays, n=100, method="inclusive")[-1]


class Latency:
    description = "p99 from commit to visible, over 5,000 transactions at 500 a second"

    def measure(self, this: Round) -> Result:
        result = Result()
        count = max(this.scaled(5000), 2)
        with contextlib.ExitStack() as stack:
            source = stack.enter_context(this.source.database())
            for_hde = stack.enter_context(this.destination.database())
            for_subscription = stack.enter_context(this.destination.database())
            for database in (source, for_hde, for_subscription):
                database.sql("CREATE TABLE beat (id int PRIMARY KEY)")

            subscription = stack.enter_context(Subscription(source, for_subscription))
            hde = stack.enter_context(installation(source, this))
            hde.add_destination("replica", for_hde.url, copy=False)
            hde.ctl("init")

            def time_hde() -> None:
                extractor, *senders = hde.start_all().values()
                result.hde_seconds = time_commits(source, for_hde, count, result, "hde")
                finish_workers(result, extractor, senders)

            def time_subscription() -> None:
                subscription.start()
                result.subscription_seconds = time_commits(source, for_subscription, count, result, "subscription")
                subscription.stop()

            take_turns(this, time_hde, time_subscription)

            # The first has yet to get the rows of the second's turn.
            subscription.start()
            hde.start_all()
            wait_for_hde(hde)
            wait_for_row(for_subscription, f"SELECT FROM beat WHERE id = {source.value('SELECT max(id) FROM beat')}")
            assert_equal(source, for_hde, for_subscription)
        return result


WORKLOAD = Latency()
