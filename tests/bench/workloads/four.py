"""hde reads the log once for all destinations; each subscription reads it for itself."""

from ..backlog import Backlog
from . import oltp

WORKLOAD = Backlog("oltp to four destinations, against four subscriptions", oltp.create, oltp.change, n_destinations=4)
