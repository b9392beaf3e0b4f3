"""A history that also has users' types, collations, partitions, inheritance, swaps, foreign keys, and views that only
the destinations have."""

import contextlib
import itertools
import re
from typing import Any

import psycopg2.errors

from harness import Database, assert_same_rows

from .history import COLUMN_NAMES, VALUES, Columns, History, Weights

FIELDS = ["x", "y", "z", "w"]
FIELD_TYPES = ["int", "text", "numeric"]
LABELS = ["low", "mid", "high", "odd one", "top"]
COLLATIONS = ['"tr-x-icu"', '"de-x-icu"', '"POSIX"', '"default"']
BOUNDS = ["MINVALUE", "15", "30", "60", "100", "200", "MAXVALUE"]

# For each kind of user type, SQL for a value of the type {type} that depends on the number {n}.
USER_VALUES = {
    "mood": "(enum_range(NULL::{type}))[1 + abs({n})::int % cardinality(enum_range(NULL::{type}))]",
    "pair": "jsonb_populate_record(NULL::{type}, jsonb_build_object("
    + ", ".join(f"'{field}', {{n}} + {number}000" for number, field in enumerate(FIELDS))
    + "))",
    "code": "(abs({n})::int % 90)::text::{type}",
    "span": "{type}({n} / 2.0, {n} / 2.0 + 1)",
}
WORDS = "(ARRAY['Iğdır', 'istanbul', 'Gießen', 'Zug', 'ähre', 'apfel'])[1 + abs({n})::int % 6]"

# What a column means beyond its text: its type and collation, its fields by name, and its place in the order.
MEANINGS = """SELECT string_agg(format('pg_typeof(%%1$I)::text, to_jsonb(%%1$I)', attname) || CASE
                WHEN typcategory = 'S' THEN format(', collation for (%%I)', attname) ELSE '' END || CASE
                WHEN typcategory IN ('E', 'S') THEN format(', rank() OVER (ORDER BY %%I)', attname) ELSE '' END, ', ')
              FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
              WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped"""

VIEWS = """SELECT ev_class::regclass::text, refobjid::regclass::text, array_agg(attname::text ORDER BY attname)
           FROM pg_rewrite r JOIN pg_class v ON v.oid = ev_class
           JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid AND refobjsubid > 0
           JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
           WHERE v.relnamespace = %s::regnamespace GROUP BY 1, 2"""


class RichHistory(History):
    """Each table has the column `kept`, which is only ever replaced by another of that name. The views read it."""

    ddl_share = 0.3

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.n_views = 0

    @property
    def schemas(self) -> list[str]:
        return [self.schema, f"{self.schema}_children"]

    def number(self) -> int:
        self.n_made += 1
        return self.n_made

    def ask(self, query: str, *parameters: object) -> list[Any]:
        """The first column of its rows, as the session that is migrating sees them."""
        self.cursor.execute(query, parameters)
        return [row[0] for row in self.cursor.fetchall()]

    def relations(self, condition: str) -> list[str]:
        """Those of the first schema that meet a condition on pg_class."""
        query = f"SELECT oid::regclass::text FROM pg_class WHERE relnamespace = %s::regnamespace AND {condition}"
        return sorted(self.ask(query, self.schema))

    def any_relation(self, condition: str) -> str:
        """If there is none, a name that makes the statement fail."""
        return self.random.choice(self.relations(condition) or ["missing"])

    def attributes(self, relation: str, condition: str = "true") -> list[str]:
        query = "SELECT quote_ident(attname) FROM pg_attribute WHERE attrelid = %s::regclass AND NOT attisdropped"
        return sorted(self.ask(f"{query} AND {condition}", relation))

    # Tables and their values

    def type_definition(self, kind: str, name: str) -> str:
        if kind == "mood":
            return f"CREATE TYPE {name} AS ENUM ({', '.join(map(repr, self.random.sample(LABELS, 3)))})"
        if kind == "pair":
            fields = (f"{field} {self.random.choice(FIELD_TYPES)}" for field in self.random.sample(FIELDS, 2))
            return f"CREATE TYPE {name} AS ({', '.join(fields)})"
        if kind == "code":
            return f"CREATE DOMAIN {name} AS varchar({self.random.randint(2, 9)})"
        return f"CREATE TYPE {name} AS RANGE (subtype = {self.random.choice(['numeric', 'float8'])})"

    def first_statements(self) -> list[str]:
        self.user_types = {kind: f"{self.schema}.{kind}" for kind in USER_VALUES}
        statements = [f"CREATE SCHEMA {self.schemas[1]}"]
        statements += [self.type_definition(kind, name) for kind, name in self.user_types.items()]
        schema, *tables = super().first_statements()
        referrer = f"{self.schema}.referrer"
        if "t (id int PRIMARY KEY" in tables[0] and self.random.random() < 0.6:
            reference = f"REFERENCES {self.schema}.t ON UPDATE CASCADE ON DELETE CASCADE"
            tables.append(f"CREATE TABLE {referrer} (id int PRIMARY KEY, kept int, parent int {reference})")
        return [schema, *statements, *tables]

    def create(self, also: list[Any]) -> None:
        """hde stops for a type that it has never needed, if the source's then changes. So the destinations get none."""
        super().create(also)
        for cursor, name in itertools.product(also if self.is_made_by_hand else [], self.user_types.values()):
            with contextlib.suppress(psycopg2.errors.DependentObjectsStillExist):
                cursor.execute(f"DROP TYPE {name}")

    def column_type(self) -> str:
        choice = self.random.random()
        if choice < 0.5:
            return self.random.choice(list(self.user_types.values())) + self.random.choice(["", "", "", "[]"])
        return f"text COLLATE {self.random.choice(COLLATIONS)}" if choice < 0.7 else super().column_type()

    def template(self, type_name: str) -> str:
        if type_name.startswith("text"):
            return WORDS
        if type_name in VALUES:
            return super().template(type_name)
        element = type_name.removesuffix("[]")
        value = USER_VALUES[element.rpartition(".")[2][:4]].replace("{type}", element)
        return value if element == type_name else f"ARRAY[{value}, NULL]"

    def value(self, column: str, type_name: str, number: str) -> str:
        if column == "parent":
            parent = self.any_relation("oid IN (SELECT confrelid FROM pg_constraint)")
            return "NULL" if parent == "missing" else f"(SELECT min(id) FROM {parent} p WHERE p.id >= {number} % 50)"
        return super().value(column, type_name, number)

    def definition(self, name: str, more: str = ", kept int") -> str:
        if self.random.random() < 0.7:
            return super().definition(name, more)
        table = f"{self.schema}.{name}"
        columns = "".join(f", {column} {self.column_type()}" for column in self.random.sample(COLUMN_NAMES, 2))
        statements = [f"CREATE TABLE {table} (id int PRIMARY KEY{more}{columns}) PARTITION BY RANGE (id)"]
        statements += [f"CREATE TABLE {self.leaf()} PARTITION OF {table} {self.bounds(slot)}" for slot in range(6)]
        return "; ".join(statements)

    def truncate(self, table: str, columns: Columns) -> str:
        return f"TRUNCATE {table} CASCADE"

    def drop_table(self, table: str, columns: Columns) -> str:
        roots = self.relations("relkind IN ('r', 'p') AND oid NOT IN (SELECT inhrelid FROM pg_inherits)")
        return f"DROP TABLE {table} CASCADE" if set(roots) - {table} else self.create_table(table, columns)

    # Types and collations

    def alter_enum(self, table: str, columns: Columns) -> str:
        name = self.user_types["mood"]
        there = self.ask("SELECT enumlabel FROM pg_enum WHERE enumtypid = %s::regtype ORDER BY 1", name)
        old = self.random.choice(there)
        new = self.random.choice([label for label in LABELS if label not in there] or [f"label {self.number()}"])
        ways = [f"ADD VALUE '{new}' BEFORE '{old}'", f"RENAME VALUE '{old}' TO '{new}'"]
        return f"ALTER TYPE {name} {self.random.choice(ways)}"

    def alter_composite(self, table: str, columns: Columns) -> str:
        name = self.user_types["pair"]
        there = self.attributes(name)
        old, new = self.random.choice(there), self.random.choice([x for x in FIELDS if x not in there] or FIELDS)
        add = f"ADD ATTRIBUTE {new} {self.random.choice(FIELD_TYPES)}"
        ways = [add, f"RENAME ATTRIBUTE {old} TO {new}", f"DROP ATTRIBUTE {old}, {add}"]
        return f"ALTER TYPE {name} " + self.random.choice(ways + [f"DROP ATTRIBUTE {old}"] * (len(there) > 1))

    def rename_type(self, table: str, columns: Columns) -> str:
        kind = self.random.choice(["mood", "pair", "code"])
        if self.random.random() < 0.3:
            return f"ALTER TYPE {self.user_types[kind]} SET SCHEMA {self.random.choice(self.schemas)}"
        return f"ALTER TYPE {self.user_types[kind]} RENAME TO {kind}{self.random.choice(['', '_2'])}"

    def replace_type(self, table: str, columns: Columns) -> str:
        """The new type takes the old one's name, and every column goes over to it."""
        kind = self.random.choice(["mood", "pair", "code"])
        name = self.user_types[kind]
        statements = [f"ALTER TYPE {name} RENAME TO replaced", self.type_definition(kind, name)]
        for other, its_columns in self.tables.items():
            own = self.attributes(other, "attinhcount = 0")
            for column, type_name in its_columns.items():
                if type_name.removesuffix("[]") == name and column in own:
                    value = self.value(column, type_name, "id::int")
                    statements.append(f"ALTER TABLE {other} ALTER {column} DROP DEFAULT")
                    statements.append(f"ALTER TABLE {other} ALTER {column} TYPE {type_name} USING {value}")
        return "; ".join([*statements, f"DROP TYPE {name.partition('.')[0]}.replaced"])

    def text_column(self, columns: Columns) -> str:
        return self.plain_column({name: kind for name, kind in columns.items() if kind == "text"})

    def change_collation(self, table: str, columns: Columns) -> str:
        collation = self.random.choice(COLLATIONS)
        return f"ALTER TABLE {table} ALTER {self.text_column(columns)} TYPE text COLLATE {collation}"

    def generate_column(self, table: str, columns: Columns) -> str:
        expression = f"upper({self.text_column(columns)}::text)"
        return f"ALTER TABLE {table} DROP IF EXISTS made, ADD made text GENERATED ALWAYS AS ({expression}) STORED"

    # Partitions

    def leaf(self) -> str:
        return f"{self.schema}.leaf_{self.number()}"

    def bounds(self, slot: int) -> str:
        return f"FOR VALUES FROM ({BOUNDS[slot]}) TO ({BOUNDS[slot + 1]})"

    def change_partition(self, table: str, columns: Columns) -> str:
        """Takes a partition away, or fills a gap with a new one."""
        table = self.any_relation("oid IN (SELECT partrelid FROM pg_partitioned_table WHERE partstrat = 'r')")
        is_leaf = f"oid IN (SELECT inhrelid FROM pg_inherits WHERE inhparent = to_regclass('{table}'))"
        bounds = map(self.bounds, range(6))
        bounds_are = "replace(pg_get_expr(relpartbound, oid), '''', '')"
        leaves = [self.relations(f"{is_leaf} AND {bounds_are} = '{bound}'") for bound in bounds]
        gaps = [slot for slot in range(6) if not leaves[slot]]
        if not gaps or (len(gaps) == 1 and self.random.random() < 0.3):
            (leaf,) = self.random.choice([found for found in leaves if found])
            detach = f"ALTER TABLE {table} DETACH PARTITION {leaf}"
            drop = f"DROP TABLE {leaf}"
            return self.random.choice([drop, detach, f"{detach}; {drop}", f"TRUNCATE {leaf}"])

        slot, leaf = self.random.choice(gaps), self.leaf()
        first = int(BOUNDS[slot]) if slot > 0 else 0
        load = f"INSERT INTO {leaf} (id, kept) SELECT n, n FROM generate_series({first}, {first + 9}) n"
        create = f"TABLE {leaf} PARTITION OF {table} {self.bounds(slot)}"
        attach = f"ALTER TABLE {table} ATTACH PARTITION %s {self.bounds(slot)}"
        detached = self.any_relation("relname ~ '^leaf' AND relkind = 'r' AND NOT relispartition")
        return self.random.choice(
            [
                f"CREATE {create}",
                f"CREATE UNLOGGED {create}; {load}; ALTER TABLE {leaf} SET LOGGED",
                f"CREATE TABLE {leaf} (LIKE {table} INCLUDING ALL); {load}; {attach % leaf}",
                f"CREATE {create}; {load}" if detached == "missing" else attach % detached,
            ]
        )

    # Inheritance

    def create_child(self, table: str, columns: Columns) -> str:
        child = f"{self.random.choice(self.schemas)}.child_{self.number()}"
        own = self.random.choice(["", f", {self.free_name(columns)} {self.column_type()}"])
        return (f"CREATE TABLE {child} (PRIMARY KEY (id){own}) INHERITS ({table});"
                f" INSERT INTO {child} (id, kept) SELECT n, n FROM generate_series(1, 9) n")

    def change_parent(self, table: str, columns: Columns) -> str:
        """Only in the first schema, where a table is replicated whether it is a child or not."""
        child = self.any_relation("relname ~ '^child' AND relkind = 'r'")
        parents = self.ask("SELECT inhparent::regclass::text FROM pg_inherits WHERE inhrelid = to_regclass(%s)", child)
        return f"ALTER TABLE {child} NO INHERIT {parents[0]}" if parents else f"ALTER TABLE {child} INHERIT {table}"

    # Swaps and keys

    def swap_column(self, table: str, columns: Columns) -> str:
        """Add, backfill, drop and rename: at once, or in two steps."""
        fill = (f"ALTER TABLE {table} ADD kept_new {self.random.choice(['int', 'bigint'])};"
                f" UPDATE {table} SET kept_new = id::int + {self.random.randrange(1000)}")
        swap = f"ALTER TABLE {table} DROP kept; ALTER TABLE {table} RENAME kept_new TO kept"
        return swap if "kept_new" in columns else self.random.choice([fill, f"{fill}; {swap}"])

    def swap_table(self, table: str, columns: Columns) -> str:
        schema, _, name = table.partition(".")
        shadow, names = f"{schema}.shadow_{self.number()}", ", ".join(columns)
        away = self.random.choice([f"DROP TABLE {table}", f"ALTER TABLE {table} RENAME TO old_{self.number()}"])
        if schema != self.schema:
            return self.create_child(table, columns)
        return (f"CREATE TABLE {shadow} (LIKE {table} INCLUDING ALL); ALTER TABLE {shadow} REPLICA IDENTITY FULL;"
                f" INSERT INTO {shadow} ({names}) SELECT {names} FROM ONLY {table} WHERE {self.some_rows()};"
                f" {away}; ALTER TABLE {shadow} RENAME TO {name}")

    def widen_key(self, table: str, columns: Columns) -> str:
        column = self.random.choice([name for name in ("id", "parent") if name in columns])
        return f"ALTER TABLE {table} ALTER {column} TYPE {'numeric' if columns[column] == 'numeric' else 'bigint'}"

    def definitions(self) -> Weights:
        return super().definitions() | {
            self.alter_enum: 5,
            self.alter_composite: 5,
            self.rename_type: 2,
            self.replace_type: 3,
            self.change_collation: 2,
            self.generate_column: 2,
            self.change_partition: 12,
            self.create_child: 4,
            self.change_parent: 2,
            self.swap_column: 5,
            self.swap_table: 3,
            self.widen_key: 2,
        }

    def look(self, cursor: Any) -> None:
        super().look(cursor)
        cursor.execute(
            "SELECT left(typname, 4), oid::regtype::text FROM pg_type WHERE typnamespace = ANY (%s::regnamespace[])"
            " AND typname ~ '^(mood|pair|code|span)(_2)?$'",
            [self.schemas],
        )
        self.user_types = dict(sorted(cursor.fetchall()))

    # The destinations

    def add_views(self, destinations: list[Database]) -> None:
        """The destinations must have caught up."""
        for table in self.tables:
            self.n_views += 1
            sql = f"CREATE VIEW {self.schema}.report_{self.n_views} AS SELECT id::text, kept::text FROM {table}"
            for destination in destinations:
                destination.sql(sql)
            self.log.append(f"/* at the destinations */ {sql}")

    def compare_meanings(self, source: Database, destination: Database) -> None:
        for table in self.tables:
            assert_same_rows(source, destination, f"SELECT {source.value(MEANINGS, [table])} FROM {table}")

        views = destination.sql(VIEWS, [self.schema])
        assert len(views) == self.n_views, f"{self.schema} at {destination} has only the views {views}."
        for view, table, columns in views:
            assert columns == ["id", "kept"] and not re.search(r"_hde_\d", table), f"{view} reads {columns} of {table}."
            if table in self.tables:
                assert_same_rows(source, destination, f"SELECT id::text, kept::text FROM {table}", f"TABLE {view}")
