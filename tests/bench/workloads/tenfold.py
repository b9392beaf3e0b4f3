"""Time should grow with the backlog and no faster, and memory not at all."""

import dataclasses

from harness import Database

from ..backlog import Backlog
from ..workload import Result, Round
from . import oltp


def change(source: Database, this: Round) -> int:
    return oltp.change(source, dataclasses.replace(this, scale=10 * this.scale))


class Tenfold:
    description = "ten times oltp's backlog on the same tables, against once"

    def measure(self, this: Round) -> Result:
        once = oltp.WORKLOAD.measure(this)
        result = Backlog(self.description, oltp.create, change).measure(this)
        result.figures["times as long as for one backlog, hde"] = result.hde_seconds / once.hde_seconds
        return result


WORKLOAD = Tenfold()
