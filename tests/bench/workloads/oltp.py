"""Small transactions, with a few rows that are updated over and over."""

from harness import Database, Pgbench, pgbench_init

from ..backlog import Backlog
from ..workload import Round


def create(database: Database, this: Round) -> None:
    pgbench_init(database, scale=10 * this.scale)


def create_small(database: Database, this: Round) -> None:
    """For destinations that are compared with the source in memory."""
    pgbench_init(database, scale=min(10 * this.scale, 1))


def change(source: Database, this: Round) -> int:
    with Pgbench(source, this.scaled(100_000), clients=4) as load:
        load.wait(timeout=3600)
    return 4 * int(source.value("SELECT count(*) FROM pgbench_history"))


WORKLOAD = Backlog("100,000 pgbench transactions at scale 10", create, change)
