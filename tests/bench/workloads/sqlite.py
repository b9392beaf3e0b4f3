"""The rate into SQLite. The subscription, for comparison, writes to PostgreSQL."""

from harness import Hde

from ..backlog import Backlog
from . import oltp

WORKLOAD = Backlog("oltp at scale 1 to SQLite", oltp.create_small, oltp.change, add_file=Hde.add_sqlite)
