"""Tables that are hard to copy in ranges, and a load that moves their rows and unique values between the ranges."""

import contextlib
import random
from typing import Any

import psycopg2

from . import load

N_ROWS = 600
N_KEYS = 4 * N_ROWS  # the keys are spread over this many numbers, so most new keys are free

# Each table's definition, and its columns in the row with the number {k}. All have `n`, and end with `mark`.
TABLES = {
    "plain": (
        "(id int PRIMARY KEY, n int, large text, mark text); ALTER TABLE plain ALTER large SET STORAGE EXTERNAL",
        "{k}, {k}, CASE WHEN {k} % 160 = 0 THEN repeat(md5({k}::text), 90) END",
    ),
    "named": ("(id text PRIMARY KEY, n int, mark text)", "{name}, {k}"),
    "pair": ("(part text, id int, n int, mark text, PRIMARY KEY (part, id))", "chr(97 + {k} / 4 % 9), {k}, {k}"),
    "heap": (
        "(id int, n int, mark text); ALTER TABLE heap REPLICA IDENTITY FULL",
        "nullif({k} / 8 % 300, 0), {k} / 8 * 8",
    ),
    "seat": ("(id int PRIMARY KEY, n int UNIQUE, mark text)", "{k}, {k}"),
    "parent": ("(id int PRIMARY KEY, n int, mark text)", "{k}, {k}"),
    "child": (
        "(id int PRIMARY KEY, n int REFERENCES parent ON UPDATE CASCADE ON DELETE CASCADE, mark text)",
        "{k}, {k} * 7 % " + str(N_KEYS),
    ),
    "split": (
        "(id int PRIMARY KEY, n int, mark text) PARTITION BY HASH (id);"
        " CREATE TABLE split_0 PARTITION OF split FOR VALUES WITH (MODULUS 2, REMAINDER 0);"
        " CREATE TABLE split_1 PARTITION OF split FOR VALUES WITH (MODULUS 2, REMAINDER 1)",
        "{k}, {k}",
    ),
    "filtered": (
        "(id int PRIMARY KEY, n int, mark text); ALTER TABLE filtered REPLICA IDENTITY FULL",
        "{k}, {k} * 7 % " + str(N_KEYS),
    ),
    "altered": ("(id int PRIMARY KEY, n int, mark text)", "{k}, {k}"),
    "other": ("(id int PRIMARY KEY, n int, mark text)", "{k}, -{k}"),
}
FILTER = f"n < {N_KEYS // 2}"
# `journal` is sent as insertonly, and loses rows. `journal_all` keeps them.
JOURNAL = f"""CREATE TABLE journal (id int PRIMARY KEY, mark text); CREATE TABLE journal_all (id int PRIMARY KEY);
              INSERT INTO journal SELECT k, repeat('x', 40) FROM generate_series(0, {N_KEYS - 1}, 4) k;
              INSERT INTO journal_all SELECT id FROM journal"""
# These get DDL that a consumer of JSON Lines would have to follow itself.
ALTERED = ["altered", "other"]
# Their order by bytes is not their order in a language.
NAME = "(ARRAY['a', 'B', 'é', '鉛', ' ', ''''])[1 + {k} / 4 % 6] || md5({k}::text)"


def create(table: str) -> str:
    return f"CREATE TABLE {table} {TABLES[table][0]}"


def insert(table: str, numbers: str) -> str:
    values = TABLES[table][1].format(k="k", name=NAME.format(k="k"))
    return f"INSERT INTO {table} SELECT {values}, repeat('x', 40) FROM {numbers} k ON CONFLICT DO NOTHING"


def fill(table: str) -> str:
    return insert(table, f"generate_series(0, {N_KEYS - 1}, 4)")


def change_rows(chance: random.Random) -> str:
    table, new = chance.choice(list(TABLES)), chance.randrange(N_KEYS)
    key = NAME.format(k=new) if table == "named" else str(new)

    def some(limit: int) -> str:
        rows = f"SELECT tableoid, ctid FROM {table} OFFSET {chance.randrange(N_ROWS)} LIMIT {limit}"
        return f"(tableoid, ctid) IN ({rows})"

    # The value that one row gives up goes to another, most likely in another range.
    hand_over = f"""CREATE TEMP TABLE IF NOT EXISTS freed (n int) ON COMMIT DELETE ROWS;
                    WITH gone AS (DELETE FROM seat WHERE {some(1)} RETURNING n) INSERT INTO freed SELECT n FROM gone;
                    UPDATE seat SET n = freed.n FROM freed WHERE id = (SELECT min(id) FROM seat WHERE id >= {new})"""
    return chance.choice(
        [
            insert(table, f"generate_series({new}, {new + chance.choice([0, 1, 4])})"),
            f"UPDATE {table} SET id = {key} WHERE {some(1)}",
            f"UPDATE {table} SET n = {new} WHERE {some(1)}",
            f"UPDATE {table} SET mark = md5('{new}') WHERE {some(chance.choice([1, 1, 5, 40]))}",
            f"DELETE FROM {table} WHERE {some(chance.choice([1, 2]))}",
            *([hand_over] * 2 if table == "seat" else []),
        ]
    )


def add_to_journal(chance: random.Random) -> str:
    return f"""WITH new AS (INSERT INTO journal_all VALUES ({chance.randrange(N_KEYS)})
                            ON CONFLICT DO NOTHING RETURNING id)
               INSERT INTO journal (id) SELECT id FROM new; DELETE FROM journal WHERE id = {chance.randrange(N_KEYS)}"""


def changes_of_definition(chance: random.Random) -> dict[str, str]:
    """By their kinds."""
    any_table = chance.choice([table for table in TABLES if table != "parent"])
    keyed = chance.choice(["plain", "named", "pair", "heap", *ALTERED])
    table, column = chance.choice(ALTERED), f"c{chance.randrange(10**6)}"
    extra = f"""(SELECT min(attname::text) FROM pg_attribute
                 WHERE attrelid = '{table}'::regclass AND attnum > 3 AND NOT attisdropped)"""
    key = f"""(SELECT coalesce(min(conname::text), 'none') FROM pg_constraint
               WHERE conrelid = '{table}'::regclass AND contype = 'p')"""
    new_key = chance.choice(["ADD PRIMARY KEY (id)", "ADD PRIMARY KEY (n, id)", "REPLICA IDENTITY FULL"])

    def with_extra_column(action: str) -> str:
        return f"""ALTER TABLE {table} ADD {column}_ int DEFAULT 1;
                   DO $$ BEGIN EXECUTE format('ALTER TABLE {table} {action}', {extra}); END $$"""

    return {
        "truncate": f"TRUNCATE {any_table}; {fill(any_table)}",
        "drop and create": f"DROP TABLE {keyed}; {create(keyed)}; {fill(keyed)}",
        "cluster": f"CLUSTER {any_table} USING {any_table}_pkey",
        "add column": f"ALTER TABLE {table} ADD {column} int DEFAULT {chance.randrange(99)}",
        "add column to the archive": f"ALTER TABLE journal ADD {column} int",
        "drop column": with_extra_column("DROP %I"),
        "rename column": with_extra_column(f"RENAME %I TO {column}"),
        "rewrite": f"ALTER TABLE {table} ALTER id TYPE {chance.choice(['int', 'bigint', 'text'])}"
        f" USING {N_KEYS} - id::int",
        "truncate partition": f"TRUNCATE split_0; {fill('split')}",
        "detach partition": "ALTER TABLE split DETACH PARTITION split_1; DELETE FROM split_1 WHERE id % 7 = 0;"
        " ALTER TABLE split ATTACH PARTITION split_1 FOR VALUES WITH (MODULUS 2, REMAINDER 1)",
        "change key": f"""DO $$ BEGIN EXECUTE format('ALTER TABLE {table} DROP CONSTRAINT IF EXISTS %I', {key}); END $$;
                          ALTER TABLE {table} {new_key}""",
        "swap names": "ALTER TABLE altered RENAME TO swapped; ALTER TABLE other RENAME TO altered;"
        " ALTER TABLE swapped RENAME TO other",
    }


class Load(load.Load):
    """Changes rows."""

    max_pause_seconds = 0.02
    session_start = "SET lock_timeout = '100ms'"
    n_commits = 0

    def _write(self, cursor: Any, chance: random.Random) -> None:
        with contextlib.suppress(psycopg2.IntegrityError):
            changes = [change_rows(chance) for _ in range(chance.choice([1, 1, 3]))]
            cursor.execute("; ".join([*changes, add_to_journal(chance)] if chance.random() < 0.2 else changes))
            self.n_commits += 1
