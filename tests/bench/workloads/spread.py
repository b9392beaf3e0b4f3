"""Updates that seldom meet the same row, so that there is little to merge."""

from harness import Database

from ..backlog import Backlog
from ..workload import Round

ROWS = 1_000_000


def create(database: Database, this: Round) -> None:
    database.sql(
        """CREATE TABLE account (id int PRIMARY KEY, balance bigint, payload text);
           INSERT INTO account SELECT n, 0, left(repeat(md5(n::text), 3), 80) FROM generate_series(1, %s) n""",
        [this.scaled(ROWS)],
    )


def change(source: Database, this: Round) -> int:
    updates = this.scaled(200_000)
    source.sql(
        """DO $$ DECLARE chosen int; BEGIN
               PERFORM setseed(0);
               FOR n IN 1..%s LOOP
                   chosen := 1 + floor(random() * %s);
                   UPDATE account SET balance = balance + n WHERE id = chosen;
                   COMMIT;
               END LOOP;
           END $$""",
        [updates, this.scaled(ROWS)],
    )
    return updates


WORKLOAD = Backlog("200,000 single-row updates over 1M rows, each its own transaction", create, change)
