"""Random migrations into a mirror, with pg_dump as the oracle, while the workers are killed at random moments."""

import contextlib
import random
import time
from collections import Counter

import psycopg2

from harness import Database, Hde, assert_equal
from harness.schema import assert_same_schema

N_NAMES = 4
STATEMENTS_PER_ROUND = 25
TABLE = "(id serial PRIMARY KEY, c0 int, c1 int DEFAULT 1, c2 varchar(10))"


def statements(chance: random.Random) -> dict[str, str]:
    """By their kinds. Many cannot run in the source's present state, and are then passed over."""

    def name(prefix: str) -> str:
        return f"{prefix}{chance.randrange(N_NAMES)}"

    t, other, c, n = name("t"), name("t"), name("c"), chance.randrange(1, 9)
    view, function, index, constraint = name("v"), name("f"), name("i"), name("k")
    alter, column = f"ALTER TABLE {t}", f"ALTER TABLE {t} ALTER {c}"
    return {
        "insert": f"INSERT INTO {t} ({c}) VALUES ('{n}'), ('{chance.randrange(99)}')",
        "insert defaults": f"INSERT INTO {t} DEFAULT VALUES",
        "make equal": f"UPDATE {t} SET {c} = {chance.choice(['NULL', repr(str(n))])}",
        "make unique": f"UPDATE {t} SET {c} = id + 10",
        "delete": f"DELETE FROM {t} WHERE id % 3 = {n % 3}",
        "create table": f"CREATE TABLE {t} {TABLE}",
        "create partitioned": f"""CREATE TABLE {t} {TABLE} PARTITION BY RANGE (id);
            CREATE TABLE {name('p')} PARTITION OF {t} FOR VALUES FROM (0) TO (100)""",
        "add partition": f"CREATE TABLE {name('p')} PARTITION OF {t} FOR VALUES FROM ({n}00) TO ({n + 1}00)",
        "drop partition": f"DROP TABLE {name('p')}",
        "drop table": f"DROP TABLE {t} CASCADE; CREATE TABLE IF NOT EXISTS {other} {TABLE}",
        "rename table": f"{alter} RENAME TO {other}",
        "swap tables": f"{alter} RENAME TO x; ALTER TABLE {other} RENAME TO {t}; ALTER TABLE x RENAME TO {other}",
        "add column": f"{alter} ADD {c} int {chance.choice(['', 'DEFAULT 3', 'NOT NULL DEFAULT 4'])}",
        "drop column": f"{alter} DROP {c} CASCADE",
        "rename column": f"{alter} RENAME {c} TO {name('c')}",
        "retype": f"{column} TYPE {chance.choice(['int', 'bigint', 'text', 'varchar(12)'])} USING {c}::int",
        "set default": f"{column} SET DEFAULT '{n}'",
        "drop default": f"{column} DROP DEFAULT",
        "set not null": f"{column} SET NOT NULL",
        "drop not null": f"{column} DROP NOT NULL",
        "check": f"{alter} ADD CONSTRAINT {constraint} CHECK ({c}::int > {n})",
        "check of new rows": f"{alter} ADD CONSTRAINT {constraint} CHECK ({c}::int > {n}) NO INHERIT NOT VALID",
        "unique": f"{alter} ADD CONSTRAINT {constraint} UNIQUE ({c})",
        "foreign key": f"{alter} ADD CONSTRAINT {constraint} FOREIGN KEY ({c}) REFERENCES {other} ON DELETE CASCADE",
        "drop constraint": f"{alter} DROP CONSTRAINT {constraint}",
        "rename constraint": f"{alter} RENAME CONSTRAINT {constraint} TO {name('k')}",
        "break a constraint": f"""{alter} DROP CONSTRAINT {constraint}; UPDATE {t} SET {c} = '0';
            UPDATE {t} SET {c} = id + 10; {alter} ADD CONSTRAINT {constraint} UNIQUE ({c})""",
        "index": f"CREATE {chance.choice(['', 'UNIQUE'])} INDEX {index} ON {t} ({c})",
        "index of a function": f"CREATE INDEX {index} ON {t} ({function}(id)) WHERE {c} IS NOT NULL",
        "drop index": f"DROP INDEX {index}",
        "rename index": f"ALTER INDEX {index} RENAME TO {name('i')}",
        "view": f"DROP VIEW IF EXISTS {view} CASCADE; CREATE VIEW {view} AS SELECT id, {c} FROM {t}",
        "view of a view": f"CREATE VIEW {view} AS SELECT {function}(id::int) AS id FROM {name('v')}",
        "materialized view": f"CREATE MATERIALIZED VIEW {name('m')} AS SELECT {c} FROM {t}",
        "drop view": f"DROP VIEW {view} CASCADE",
        "rename view": f"ALTER VIEW {view} RENAME TO {name('v')}",
        "function": f"CREATE FUNCTION {function}(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN $1 + {n}",
        "drop function": f"DROP FUNCTION {function} CASCADE",
        "trigger": f"CREATE TRIGGER {name('g')} BEFORE UPDATE OF {c} ON {t} FOR EACH ROW EXECUTE FUNCTION pass()",
        "policy": f"CREATE POLICY {name('y')} ON {t} USING ({c} IS NULL)",
        "comment": f"COMMENT ON COLUMN {t}.{c} IS '{n}'",
    }


def migrate(source: Database, chance: random.Random, tally: Counter[str], story: list[str]) -> None:
    while True:
        kind, statement = chance.choice(list(statements(chance).items()))
        with contextlib.suppress(psycopg2.ProgrammingError, psycopg2.IntegrityError, psycopg2.DataError,
                                 psycopg2.InternalError, psycopg2.NotSupportedError, psycopg2.OperationalError):
            source.sql(statement)
            tally[kind] += 1
            story.append(" ".join(statement.split()))
            return


def trial(hde: Hde, source: Database, replica: Database, seed: int, n_rounds: int) -> Counter[str]:
    """In each round, hde either runs throughout, is killed now and then, or gets the migrations as a backlog."""
    chance, tally, story = random.Random(seed), Counter[str](), list[str]()
    source.sql("CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'")
    source.sql(f"CREATE TABLE t0 {TABLE}; CREATE TABLE t1 {TABLE}")
    hde.settings["schemachange"] = "follow"
    hde.add_server("shop", source, qufiles=3, queuesize="1M")
    hde.add_destination("replica", replica.url, schema="mirror")
    edge = hde.add_sqlite("edge", schema="mirror")
    hde.ctl("init")
    workers = hde.start_all()

    try:
        for _ in range(n_rounds):
            mode = chance.choice(["live", "killed", "backlog"])
            story.append(f"-- {mode}")
            for worker in workers.values() if mode == "backlog" else []:
                worker.kill()
            for _ in range(STATEMENTS_PER_ROUND):
                migrate(source, chance, tally, story)
                time.sleep(0 if mode == "backlog" else chance.choice([0, 0, 0, 0.3]))
                if mode == "killed" and chance.random() < 0.2:
                    victim = chance.choice(list(workers))
                    workers[victim].kill()
                    workers[victim] = hde.start(victim)
                    tally["kills"] += 1
            if mode == "backlog":
                workers = hde.start_all()

            hde.wait()
            assert_same_schema(source, replica)
            assert_equal(source, replica, edge)
            failed = [entry["objects"] for entry in hde.status("shop")["destinations"] if entry["failed_objects"]]
            assert not failed, f"Objects have failed: {failed}"
            tally["comparisons"] += 1
    except AssertionError as error:
        raise AssertionError("\n".join([*story, hde.transcript(), str(error)])) from error
    return tally
