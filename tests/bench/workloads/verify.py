"""hdectl verify on a table that is equal, beside the first copy of that table."""

import json
import time

from harness import assert_equal

from ..race import PATIENCE_SECONDS, finish_workers, installation, servers_counted, wait_for_hde
from ..workload import Result, Round
from . import bulk


class Verify:
    description = "the first copy of 10M rows of about 100 bytes, and then hdectl verify on them"

    def measure(self, this: Round) -> Result:
        result = Result(n_changes=this.scaled(10_000_000))
        with (
            this.source.database() as source,
            this.destination.database() as replica,
            installation(source, this) as hde,
        ):
            bulk.create(source, this)
            bulk.insert(source, 0, result.n_changes)
            source.sql("VACUUM (FREEZE, ANALYZE)")
            hde.add_destination("replica", replica.url)
            hde.ctl("init")
            this.source.admin.sql("CHECKPOINT")

            began = time.monotonic()
            extractor, *senders = hde.start_all().values()
            wait_for_hde(hde)
            copy_seconds = time.monotonic() - began

            this.destination.admin.sql("CHECKPOINT")
            with servers_counted(this, result, "verify"):
                began = time.monotonic()
                verify = hde.run("hdectl", "verify", "--json", timeout=PATIENCE_SECONDS)
                verify_seconds = time.monotonic() - began

            (table,) = json.loads(verify.stdout)["destinations"][0]["tables"]
            if (table["state"], table["rows"]) != ("equal", result.n_changes):
                raise AssertionError(f"Expected {result.n_changes} equal rows:\n{verify!r}")
            finish_workers(result, extractor, senders)
            assert_equal(source, replica)

        result.figures["first copy, s"] = copy_seconds
        result.figures["verify, s"] = verify_seconds
        result.figures["verify's time over the first copy's"] = verify_seconds / copy_seconds
        return result


WORKLOAD = Verify()
