"""A round trip for each row or transaction would show here."""

from ..backlog import Backlog
from . import oltp

WORKLOAD = Backlog("oltp to a destination 20 ms away", oltp.create, oltp.change, round_trip_seconds=0.020)
