"""A load in which every lost, doubled, split or reordered transaction shows.

Each transaction takes the next number from the one row of `turn`, whose lock makes that the order of commits. It writes
the number to `journal`, which has no key and would take it twice, and moves money between two accounts.
"""

import random
from typing import Any

from harness import Database, JsonLinesFile, SqliteFile

from . import load

N_ACCOUNTS = 4000
LARGER_THAN_THE_RING = 4000  # rows of `scan`
SCHEMA = f"""
    CREATE TABLE turn (id int PRIMARY KEY, n bigint);
    CREATE TABLE journal (n bigint);
    ALTER TABLE journal REPLICA IDENTITY FULL;
    CREATE TABLE account (id int PRIMARY KEY, money bigint);
    CREATE TABLE scan (id int PRIMARY KEY, image text);
    INSERT INTO turn VALUES (1, 0);
    INSERT INTO account SELECT generate_series(1, {N_ACCOUNTS}), 0;
    INSERT INTO scan SELECT n, repeat(md5(n::text), 30) FROM generate_series(1, 1000) n"""

PAYMENT = """
    UPDATE turn SET n = n + 1;
    INSERT INTO journal SELECT n FROM turn;
    UPDATE account SET money = money - %(sum)s WHERE id = %(payer)s;
    UPDATE account SET money = money + %(sum)s WHERE id = %(payee)s;"""
# Takes the ring round.
SCANS = """
    DELETE FROM scan WHERE id > 1000;
    INSERT INTO scan SELECT 1000 + n, repeat(md5(random()::text), 30) FROM generate_series(1, %(rows)s) n;"""

BOOKS = """SELECT n, (SELECT count(*) FROM journal), (SELECT coalesce(max(n), 0) FROM journal),
                  (SELECT sum(money) FROM account) FROM turn"""


class Load(load.Load):
    """Makes payments."""

    def __init__(self, source: Database, seed: int) -> None:
        super().__init__(source, seed)
        self._large_is_due = False
        self._committed: list[int] = []

    def make_the_next_large(self) -> None:
        self._large_is_due = True

    @property
    def n_lost(self) -> int:
        """Commits that the source has confirmed and then lost in a crash, so that their numbers were taken again."""
        return len(self._committed) - len(set(self._committed))

    def _write(self, cursor: Any, chance: random.Random) -> None:
        payer, payee = chance.sample(range(1, N_ACCOUNTS + 1), 2)
        (rows,) = chance.choices([0, 80, LARGER_THAN_THE_RING], [900, 99, 1])
        commit = chance.random() >= 0.05
        if commit and self._large_is_due:
            rows, self._large_is_due = LARGER_THAN_THE_RING, False

        values = {"payer": payer, "payee": payee, "sum": chance.randrange(1, 1000), "rows": rows}
        cursor.execute(f"BEGIN; {PAYMENT} {SCANS if rows else ''} SELECT n FROM turn", values)
        (number,) = cursor.fetchone()
        cursor.execute("COMMIT" if commit else "ROLLBACK")
        if commit:
            self._committed.append(number)


def assert_whole(destination: Database | SqliteFile) -> None:
    """It holds the first so many transactions, and nothing of any other."""
    ((turn, entries, last_entry, money),) = destination.sql(BOOKS)
    if (entries, last_entry, money) != (turn, turn, 0):
        raise AssertionError(
            f"{destination} is at turn {turn}, with {entries} entries up to {last_entry} and a balance of {money}."
        )


def assert_in_order(log: JsonLinesFile) -> None:
    """After each table's copy, every number follows the one before it."""
    last: dict[str, int] = {}
    for event in log.events():
        table, op = event["source"]["table"], event["op"]
        if op == "t":
            last.pop(table, 0)
        elif table in ("turn", "journal"):
            number, before = event["after"]["n"], last.get(table, 0)
            if op != "r" and number != before + 1:
                raise AssertionError(f"In {log}, {before} is followed by {event}.")
            last[table] = max(number, before)
