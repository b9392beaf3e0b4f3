"""A first copy to a destination whose connections are each limited by a slow link."""

import contextlib
import time

from harness import Database, assert_equal

from ..distance import Distance
from ..race import finish_workers, installation, take_turns, wait_for_hde
from ..workload import Result, Round
from . import bulk

ROWS = 1_000_000
BYTES_PER_SECOND = 3_000_000
ROUND_TRIP_SECONDS = 0.002


def time_copy(source: Database, this: Round, result: Result, n_jobs: int) -> float:
    with contextlib.ExitStack() as stack:
        replica = stack.enter_context(this.destination.database())
        link = stack.enter_context(Distance(replica, ROUND_TRIP_SECONDS, BYTES_PER_SECOND))
        hde = stack.enter_context(installation(source, this))
        hde.add_destination("replica", link.url, copyjobs=n_jobs)
        hde.ctl("init")

        began = time.monotonic()
        extractor, *senders = hde.start_all().values()
        wait_for_hde(hde)
        seconds = time.monotonic() - began

        peaks = result.extractor_bytes, result.sender_bytes
        finish_workers(result, extractor, senders)
        result.extractor_bytes = max(result.extractor_bytes, peaks[0])
        result.sender_bytes = max(result.sender_bytes, peaks[1])
        hde.ctl("drop", "--yes", "shop")
        assert_equal(source, replica)
    return seconds


class SlowLink:
    description = "the first copy of 1M rows with one job and with four, at 3 MB/s for each connection"

    def measure(self, this: Round) -> Result:
        result = Result(n_changes=this.scaled(ROWS))
        seconds: dict[int, float] = {}
        with this.source.database() as source:
            bulk.create(source, this)
            bulk.insert(source, 0, result.n_changes)
            source.sql("VACUUM (FREEZE, ANALYZE)")
            take_turns(
                this,
                lambda: seconds.update({4: time_copy(source, this, result, 4)}),
                lambda: seconds.update({1: time_copy(source, this, result, 1)}),
            )
        result.figures["Seconds with one job"] = seconds[1]
        result.figures["Seconds with four jobs"] = seconds[4]
        result.figures["Times as fast with four jobs"] = seconds[1] / seconds[4]
        return result


WORKLOAD = SlowLink()
