"""The rate into JSON Lines. The subscription, for comparison, writes to PostgreSQL."""

from harness import Hde

from ..backlog import Backlog
from . import oltp

WORKLOAD = Backlog("oltp at scale 1 to JSON Lines", oltp.create_small, oltp.change, add_file=Hde.add_json_lines)
