"""Large transactions of inserts."""

from harness import Database

from ..backlog import Backlog
from ..workload import Round

TRANSACTIONS = 100


def create(database: Database, this: Round) -> None:
    database.sql("CREATE TABLE reading (id bigint PRIMARY KEY, sensor int, taken timestamptz, payload text)")


def insert(source: Database, first: int, rows: int) -> None:
    source.sql(
        """INSERT INTO reading SELECT n, mod(n, 1000), now(), left(repeat(md5(n::text), 3), 80)
           FROM generate_series(%s, %s) n""",
        [first, first + rows - 1],
    )


def change(source: Database, this: Round) -> int:
    rows = this.scaled(10_000)
    for first in range(0, TRANSACTIONS * rows, rows):
        insert(source, first, rows)
    return TRANSACTIONS * rows


WORKLOAD = Backlog("1M rows of about 100 bytes, inserted in 100 transactions", create, change)
