"""Rows that are stored out of line, and do not compress."""

from harness import Database

from ..backlog import Backlog
from ..workload import Round

TRANSACTIONS = 100


def create(database: Database, this: Round) -> None:
    database.sql("CREATE TABLE document (id int PRIMARY KEY, body text)")


def change(source: Database, this: Round) -> int:
    rows = this.scaled(200)
    for first in range(0, TRANSACTIONS * rows, rows):
        source.sql(
            """INSERT INTO document
               SELECT n, (SELECT string_agg(md5(n || ' ' || part), '') FROM generate_series(1, 313) part)
               FROM generate_series(%s, %s) n""",
            [first, first + rows - 1],
        )
    return TRANSACTIONS * rows


WORKLOAD = Backlog("20,000 rows of 10 kB, inserted in 100 transactions", create, change)
