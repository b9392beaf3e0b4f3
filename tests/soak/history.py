"""One seed's tables, and the random things that happen to them."""

import random
from collections import Counter
from typing import Any, Callable, Optional

import psycopg2

# Each type, with SQL for a value that depends on the number {n}.
VALUES = {
    "integer": "({n} * 7919 % 1000 - 500)::int",
    "bigint": "{n}::bigint * 9007199254740",
    "text": r"(ARRAY['', 'NULL', E'tab\there', E'line\n\\N', '鉛筆', ''' OR 1', 'x'])[1 + abs({n})::int % 7] || {n} % 3",
    "character varying(20)": "'v' || {n} % 50",
    "numeric": "round({n} / 7.0, abs({n})::int % 4)",
    "boolean": "{n} % 2 = 0",
    "bytea": "int8send({n}::bigint)",
    "double precision": "{n}::float8 / 3",
    "date": "date '2000-01-01' + ({n} % 9000)::int",
    "jsonb": "jsonb_build_object('n', {n} % 5)",
    "integer[]": "ARRAY[{n} % 4, NULL]::int[]",
    "xml": "xmlelement(name n, {n} % 5)",
}
LARGE = "CASE WHEN {n} % 4 = 0 THEN repeat(md5({n}::text), 90) ELSE 'small' END"

# A small stock, so that names are used again.
COLUMN_NAMES = ["a", "b", "c", "d", "e", "f", '"G g"']
TABLE_NAMES = ["t", "u", "v"]

KEYS = {
    "integer": "(id int PRIMARY KEY{columns})",
    "decimal": "(id numeric PRIMARY KEY{columns})",
    "composite": "(part text DEFAULT 'p'{columns}, id int, PRIMARY KEY (id, part))",
    "index": "(id int NOT NULL{columns}); CREATE UNIQUE INDEX {index} ON {table} (id);"
    " ALTER TABLE {table} REPLICA IDENTITY USING INDEX {index}",
    "full": "(id int PRIMARY KEY{columns}); ALTER TABLE {table} REPLICA IDENTITY FULL",
    "none": "(id int{columns}); ALTER TABLE {table} REPLICA IDENTITY FULL",
    "partitioned": "(id int PRIMARY KEY{columns}) PARTITION BY HASH (id);"
    " CREATE TABLE {leaf}_0 PARTITION OF {table} FOR VALUES WITH (MODULUS 2, REMAINDER 0);"
    " CREATE TABLE {leaf}_1 PARTITION OF {table} FOR VALUES WITH (MODULUS 2, REMAINDER 1)",
}

COLUMNS = """SELECT c.oid::regclass::text, quote_ident(attname), format_type(atttypid, atttypmod)
             FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
             WHERE relnamespace = ANY (%s::regnamespace[]) AND relkind IN ('r', 'p') AND NOT relispartition
               AND attgenerated = ''
             ORDER BY relname, attnum"""

Columns = dict[str, str]
Weights = dict[Callable[[str, Columns], str], int]


class History:
    """It has the schema `seed_N` to itself. Half of the seeds alter their tables as well as their rows."""

    ddl_share = 0.12  # of the steps

    def __init__(self, seed: int, sessions: list[Any], tally: Counter[str]) -> None:
        self.random = random.Random(seed)
        self.schema = f"seed_{seed}"
        self.has_ddl = seed % 2 == 1
        self.sessions = sessions
        self.tally = tally
        self.tables: dict[str, Columns] = {}
        self.n_made = 0
        self.is_made_by_hand = False
        self.log: list[str] = []
        self.cursor = sessions[0]  # of the session whose statement is being chosen

    @property
    def schemas(self) -> list[str]:
        return [self.schema]

    def first_statements(self) -> list[str]:
        tables = [self.definition(name) for name in TABLE_NAMES[: self.random.randint(1, 2)]]
        return [f"CREATE SCHEMA {self.schema}", *tables]

    def create(self, also: list[Any]) -> None:
        """Some tables are made at the destinations ALSO, with their second unique key; hde makes the others."""
        self.is_made_by_hand = self.random.random() < 0.4
        cursors = [self.sessions[0], *(also if self.is_made_by_hand else [])]
        statements = self.first_statements()
        for cursor in cursors:
            cursor.execute("; ".join(statements))
        self.log += statements

        self.look(self.sessions[0])
        for table, columns in self.tables.items():
            self.attempt(self.sessions[0], "insert", self.insert(table, columns))

    def enlarge(self, n_rows: int) -> None:
        self.cursor = self.sessions[0]
        for table, columns in self.tables.items():
            self.attempt(self.sessions[0], "insert", self.insert(table, columns, n_rows))

    def column_type(self) -> str:
        return self.random.choice(list(VALUES))

    def template(self, type_name: str) -> str:
        """SQL for a value of that type that depends on the number {n}."""
        return VALUES[type_name]

    def definition(self, name: str, more: str = "") -> str:
        self.n_made += 1
        table = f"{self.schema}.{name}"
        key = self.random.choice(list(KEYS))
        names = self.random.sample(COLUMN_NAMES, self.random.randint(0, 4))
        columns = more + "".join(f", {column} {self.column_type()}" for column in names)
        if key != "partitioned" and self.random.random() < 0.3:
            columns += ", place int UNIQUE"
        large = self.random.random() < 0.3
        parts = {"table": table, "index": f"key_{self.n_made}", "leaf": f"{self.schema}.leaf_{self.n_made}"}
        sql = f"CREATE TABLE {table} " + KEYS[key].format(columns=columns + ", large text" * large, **parts)
        return sql + f"; ALTER TABLE {table} ALTER large SET STORAGE EXTERNAL" * large

    def look(self, cursor: Any) -> None:
        cursor.execute(COLUMNS, [self.schemas])
        self.tables = {}
        for table, column, type_name in cursor.fetchall():
            self.tables.setdefault(table, {})[column] = type_name

    def attempt(self, cursor: Any, kind: str, sql: str) -> bool:
        """What collides with a key, or with another session's lock, is rolled back."""
        in_transaction = cursor.connection.info.transaction_status != psycopg2.extensions.TRANSACTION_STATUS_IDLE
        try:
            cursor.execute(f"SAVEPOINT one; {sql}; RELEASE one" if in_transaction else sql)
        except psycopg2.DatabaseError as error:
            if error.pgcode in (None, "42601"):
                raise
            if in_transaction:
                cursor.execute("ROLLBACK TO one")
            self.tally["refused"] += 1
            return False
        self.tally[kind] += 1
        self.log.append(f"/* session {self.sessions.index(cursor)} */ {sql}")
        return True

    def value(self, column: str, type_name: str, number: str) -> str:
        n = f"({number} + {self.random.randrange(100)})"
        if column == "place":
            return f"({n} % 400)::int"
        value = (LARGE if column == "large" else self.template(type_name)).replace("{n}", n)
        return f"CASE WHEN {n} % 5 <> 0 THEN {value} END"

    def some_rows(self) -> str:
        modulus = self.random.choice([1, 2, 3, 7, 40])
        return f"id % {modulus} = {self.random.randrange(modulus)}"

    # Rows

    def insert(self, table: str, columns: Columns, n_rows: int = 0) -> str:
        others = {name: self.value(name, kind, "n") for name, kind in columns.items() if name not in ("id", "part")}
        first = self.random.randrange(120)
        (more,) = self.random.choices([0, 3, 20, 60, 2500], [25, 25, 25, 25, 1])
        return (
            f"INSERT INTO {table} ({', '.join(['id', *others])}) SELECT {', '.join(['n', *others.values()])}"
            f" FROM generate_series({first}, {first + (n_rows or more)}) n ON CONFLICT DO NOTHING"
        )

    def update(self, table: str, columns: Columns) -> str:
        names = [name for name in columns if name not in ("id", "part") and self.random.random() < 0.5]
        settings = [f"{name} = {self.value(name, columns[name], 'id::int')}" for name in names]
        return f"UPDATE {table} SET {', '.join(settings) or 'id = id'} WHERE {self.some_rows()}"

    def change_key(self, table: str, columns: Columns) -> str:
        new = self.random.choice(["id + 200", "id % 200", "-id", "round(id, 1)", "round(id, 0)"])
        return f"UPDATE {table} SET id = {new} WHERE {self.some_rows()}"

    def delete(self, table: str, columns: Columns) -> str:
        return f"DELETE FROM {table} WHERE {self.some_rows()} AND id % 3 <> {self.random.randrange(3)}"

    def truncate(self, table: str, columns: Columns) -> str:
        return f"TRUNCATE {table}"

    # Definitions

    def plain_column(self, columns: Columns) -> str:
        return self.random.choice([name for name in columns if name in COLUMN_NAMES] or COLUMN_NAMES)

    def free_name(self, columns: Columns) -> str:
        return self.random.choice([name for name in COLUMN_NAMES if name not in columns] or COLUMN_NAMES)

    def add_column(self, table: str, columns: Columns) -> str:
        type_name = self.column_type()
        default = f" DEFAULT ({self.template(type_name).replace('{n}', str(self.random.randrange(99)))})"
        return f"ALTER TABLE {table} ADD {self.free_name(columns)} {type_name}{self.random.choice(['', default])}"

    def drop_column(self, table: str, columns: Columns) -> str:
        return f"ALTER TABLE {table} DROP {self.plain_column(columns)}"

    def rename_column(self, table: str, columns: Columns) -> str:
        return f"ALTER TABLE {table} RENAME {self.plain_column(columns)} TO {self.free_name(columns)}"

    def retype_column(self, table: str, columns: Columns) -> str:
        column = self.plain_column(columns)
        ways = {"integer": ["bigint", f"integer USING {column} + 1"]}.get(columns.get(column, ""), ["text"])
        return f"ALTER TABLE {table} ALTER {column} TYPE {self.random.choice(ways)}"

    def rename_table(self, table: str, columns: Columns) -> str:
        return f"ALTER TABLE {table} RENAME TO {self.random.choice(TABLE_NAMES)}"

    def create_table(self, table: str, columns: Columns) -> str:
        return self.definition(self.random.choice(TABLE_NAMES))

    def drop_table(self, table: str, columns: Columns) -> str:
        return f"DROP TABLE {table}" if len(self.tables) > 1 else self.create_table(table, columns)

    def definitions(self) -> Weights:
        columns: Weights = {self.add_column: 8, self.drop_column: 5, self.rename_column: 5, self.retype_column: 2}
        return columns | {self.rename_table: 2, self.create_table: 2, self.drop_table: 1}

    def act(self, cursor: Any, weights: Weights) -> bool:
        self.cursor = cursor
        (action,) = self.random.choices(list(weights), list(weights.values()))
        table = self.random.choice(list(self.tables))
        return self.attempt(cursor, action.__name__, action(table, self.tables[table]))

    def end(self, cursor: Any, how: Optional[str] = None) -> None:
        if cursor.connection.info.transaction_status != psycopg2.extensions.TRANSACTION_STATUS_IDLE:
            how = how or self.random.choice(["COMMIT"] * 5 + ["ROLLBACK"])
            cursor.execute(how)
            self.log.append(f"/* session {self.sessions.index(cursor)} */ {how}")

    def run(self, n_steps: int, long_log: bool = False, may_alter: bool = True) -> None:
        """The sessions take turns at random, so they commit in another order than they began.

        With LONG_LOG, the log jumps ahead by two segments, wherever their transactions are."""
        rows: Weights = {self.insert: 30, self.update: 30, self.delete: 12, self.change_key: 12, self.truncate: 1}

        jumps = self.random.sample(range(n_steps), 2) if long_log else []
        for step in range(n_steps):
            cursor = self.random.choice(self.sessions)
            if step in jumps:
                cursor.execute("SELECT pg_logical_emit_message(false, 'soak', ''), pg_switch_wal()")
            choice = self.random.random()
            if choice < 0.15:
                self.end(cursor)
            elif choice < 0.3:
                self.end(cursor)
                self.attempt(cursor, "begin", "BEGIN")
            elif choice < 0.35 and self.attempt(cursor, "savepoint", "SELECT 1"):
                self.undone(cursor, rows)
            elif choice < 0.35 + self.ddl_share and self.has_ddl and may_alter:
                for other in self.sessions:
                    self.end(other)
                self.migrate(cursor, rows, self.definitions())
            else:
                self.act(cursor, rows)
        for cursor in self.random.sample(self.sessions, len(self.sessions)):
            self.end(cursor)

    def undone(self, cursor: Any, rows: Weights) -> None:
        if cursor.connection.info.transaction_status == psycopg2.extensions.TRANSACTION_STATUS_IDLE:
            self.attempt(cursor, "begin", "BEGIN")
        cursor.execute("SAVEPOINT undone")
        self.act(cursor, rows)
        cursor.execute("ROLLBACK TO undone")
        self.log.append("/* that was rolled back to a savepoint */")

    def migrate(self, cursor: Any, *kinds: Weights) -> None:
        """Changes of rows and definitions in turn, in one transaction or in several."""
        if self.random.random() < 0.5:
            self.attempt(cursor, "begin", "BEGIN")
        for _ in range(self.random.choice([1, 1, 2, 3])):
            for kind in reversed(kinds):
                if self.random.random() < 0.8 and self.act(cursor, kind):
                    self.look(cursor)
        self.end(cursor)
        self.look(cursor)
