"""What the workers take when there is nothing to do."""

import time

from harness import assert_equal

from ..race import finish_workers, installation, wait_for_hde
from ..workload import Result, Round
from . import bulk


class Idle:
    description = "workers that are started, copy one row, and are left alone for 10 s"

    def measure(self, this: Round) -> Result:
        result = Result()
        with (
            this.source.database() as source,
            this.destination.database() as replica,
            installation(source, this) as hde,
        ):
            bulk.create(source, this)
            bulk.insert(source, 0, 1)
            hde.add_destination("replica", replica.url)
            hde.ctl("init")
            extractor, *senders = hde.start_all().values()
            wait_for_hde(hde)
            time.sleep(10 * this.scale)
            finish_workers(result, extractor, senders)
            assert_equal(source, replica)
        return result


WORKLOAD = Idle()
