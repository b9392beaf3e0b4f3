"""So many tables that a batch has few rows of each."""

from harness import Database

from ..backlog import Backlog
from ..workload import Round

TABLES = 1000


def create(database: Database, this: Round) -> None:
    database.sql(
        "".join(f"CREATE TABLE t{n} (id int PRIMARY KEY, count int, note text);" for n in range(this.scaled(TABLES)))
    )


def change(source: Database, this: Round) -> int:
    transactions = this.scaled(100_000)
    source.sql(
        """DO $$ DECLARE chosen text; BEGIN
               PERFORM setseed(0);
               FOR n IN 1..%s LOOP
                   chosen := 't' || floor(random() * %s);
                   EXECUTE 'INSERT INTO ' || chosen || ' VALUES ($1, 0, md5($1::text))' USING n;
                   EXECUTE 'UPDATE ' || chosen || ' SET count = count + 1 WHERE id = (SELECT min(id) FROM ' || chosen
                           || ')';
                   COMMIT;
               END LOOP;
           END $$""",
        [transactions, this.scaled(TABLES)],
    )
    return 2 * transactions


WORKLOAD = Backlog("100,000 transactions of an insert and an update, each in one of 1,000 tables", create, change)
