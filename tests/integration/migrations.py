"""Runs many migrations at once, each on a table of its own, in each of the ways in which hde can meet them."""

import re
from dataclasses import dataclass
from itertools import zip_longest
from typing import Optional, Sequence

from harness import Database, Hde, SqliteFile, assert_equal

PLAIN = "CREATE TABLE $t (id int PRIMARY KEY, name varchar(20) NOT NULL, qty int)"
ROWS = "INSERT INTO $t (id, name, qty) SELECT g, 'n' || g, g FROM generate_series(1, 300) g"
# Enough for the changes to go as sets.
WRITE = """INSERT INTO $t (id, name) SELECT g + (SELECT max(id) FROM $t), 'new' FROM generate_series(1, 40) g;
           UPDATE $t SET name = left(md5(name), 8) WHERE id % 3 = 0;
           DELETE FROM $t WHERE id IN (SELECT id FROM $t ORDER BY id LIMIT 20)"""

WAYS = ["running", "hurried", "backlog", "one transaction", "stop"]


@dataclass
class Migration:
    """In its SQL, $t stands for `name`. COPIED says whether a backlog of all steps has that table copied again."""

    name: str
    steps: Sequence[str]
    copied: Optional[bool] = False
    table: str = PLAIN

    def sql(self, statements: str) -> str:
        return statements.replace("$t", self.name)


def copied_again(hde: Hde) -> set[str]:
    """The tables that were copied to `replica` again, unasked."""
    logged = [message for process in hde.processes for message in process.messages("HDE03019-I")]
    return {name for message in logged for name in re.findall(r"public\.(\w+) of \w+ is copied to replica", message)}


def migrate(hde: Hde, source: Database, replica: Database, migrations: Sequence[Migration], way: str) -> SqliteFile:
    """Checks that PostgreSQL and SQLite end up equal to the source, and which tables were copied for that."""
    edge = hde.add_sqlite("edge")
    hde.settings["schemachange"] = "stop" if way == "stop" else "follow"
    hde.entry("shop")["queuesize"] = "8M"
    source.sql(";".join(m.sql(f"{m.table}; {ROWS}") for m in migrations))
    hde.ctl("init")

    live = way in ("running", "hurried")
    if live:
        hde.start_all()
        hde.wait()
    else:
        hde.drain_all()

    if way == "one transaction":
        scripts = [[m.sql(step) for step in m.steps] for m in migrations]
        for steps in scripts:
            # These refuse to share a transaction with what follows them.
            alone = any("VACUUM" in step or "ADD VALUE" in step or "CONCURRENTLY" in step for step in steps)
            for statements in steps if alone else [";".join(steps)]:
                source.sql(statements)
    else:
        for stage in zip_longest(*([m.sql(step) for step in m.steps] for m in migrations)):
            with source.session() as cursor:
                for step in filter(None, stage):
                    cursor.execute(step)
            if way == "running":
                hde.wait()

    if way == "stop":
        hde.drain("shop", expect=78).only_error("KFRB00866-E", "hdeprep")
        hde.prep()
    if live:
        hde.wait()
    else:
        hde.drain_all()
    assert_equal(source, replica, edge)

    copied = copied_again(hde)
    assert [m.name for m in migrations if m.copied is False and m.name in copied] == []
    if not live:
        assert [m.name for m in migrations if m.copied and m.name not in copied] == []
    return edge
