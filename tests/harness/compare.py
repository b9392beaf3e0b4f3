"""Whether a destination holds exactly what its source does.

Between two PostgreSQL databases, values are compared as the text that each prints. For SQLite and JSON Lines, each
value of the source is put in the form in which it has to arrive, so that a wrong type is a difference too.
"""

import base64
import contextlib
import json
import re
import sqlite3
import sys
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, Iterable, Optional, Sequence, Union

from .postgres import Database, quote_name

Row = tuple[Any, ...]

UNAVAILABLE = "__debezium_unavailable_value"
INTEGERS = ("int2", "int4", "int8")
FLOATS = ("float4", "float8")


@dataclass
class Table:
    label: str
    schema: str
    name: str
    columns: list[str]
    types: list[str]
    key: list[str]
    partitioned: bool

    @staticmethod
    def describe(database: Database, label: str, *, generated: bool) -> "Table":
        columns = database.sql(
            """SELECT nspname, relname, relkind = 'p', attname,
                      CASE typoutput WHEN 'numeric_out'::regproc THEN 'numeric' ELSE typname END,
                      EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND attnum = ANY (indkey[0:indnkeyatts - 1])
                              AND CASE relreplident WHEN 'i' THEN indisreplident ELSE indisprimary END)
               FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
               JOIN pg_attribute ON attrelid = c.oid JOIN pg_type t ON t.oid = atttypid
               WHERE c.oid = %s::regclass AND attnum > 0 AND NOT attisdropped AND (%s OR attgenerated = '')
               ORDER BY attnum""",
            [label, generated],
        )
        schema, name, partitioned = columns[0][:3]
        table = Table(label, schema, name, columns=[], types=[], key=[], partitioned=partitioned)
        for *_, column, type_name, in_key in columns:
            table.columns.append(column)
            table.types.append(type_name)
            if in_key:
                table.key.append(column)
        return table

    @property
    def column_list(self) -> str:
        return ", ".join(map(quote_name, self.columns))

    def text_rows(self, database: Database) -> list[Row]:
        """Without the rows of inheritance children, which are tables of their own."""
        texts = (f"CASE num_nulls({name}) WHEN 0 THEN concat({name}) END" for name in map(quote_name, self.columns))
        return database.sql(f"SELECT {', '.join(texts)} FROM {'' if self.partitioned else 'ONLY '}{self.label}")


def _assert_same(what: str, expected: Iterable[Row], found: Iterable[Row]) -> None:
    wanted, held = Counter(expected), Counter(found)
    if wanted == held:
        return
    lines = [f"{what} differs from the source: {held.total()} rows against {wanted.total()}."]
    for heading, rows in (("Missing", wanted - held), ("Surplus", held - wanted)):
        lines.append(f"{heading}: {rows.total()}")
        lines += [f"  {count} x {row!r:.300}" for row, count in rows.most_common(5)]
    raise AssertionError("\n".join(lines))


def _float(value: Union[str, float]) -> str:
    """In a form in which NaN equals itself."""
    return repr(float(value))


def _sqlite_decimal(text: str) -> object:
    """A number if SQLite gives the same number back, else the text."""
    number = Decimal(text)
    if number.is_nan():
        return text
    if number.is_finite() and number == int(number) and -(2**63) <= number < 2**63:
        return int(number)
    if 1e-15 <= abs(float(number)) <= 1e15 and Decimal(f"{float(number):.15g}") == number:
        with contextlib.closing(sqlite3.connect(":memory:")) as connection:
            return connection.execute("SELECT CAST(? AS REAL)", [f"{float(number):.15g}"]).fetchone()[0]
    is_normal = sys.float_info.min <= abs(float(number))
    return float(number) if is_normal and Decimal(f"{float(number):.15g}") == number else text


class SqliteFile:
    def __init__(self, path: Path) -> None:
        self.path = path

    def __repr__(self) -> str:
        return f"SQLite file {self.path.name}"

    def sql(self, statement: str) -> list[Row]:
        """Runs and commits one statement."""
        with contextlib.closing(sqlite3.connect(self.path, timeout=60)) as connection, connection:
            return connection.execute(statement).fetchall()

    def rows(self, table: Table) -> list[Row]:
        name = table.name if table.schema == "public" else f"{table.schema}.{table.name}"
        # Without the alias, SQLite would take the name of a missing column for a string.
        columns = ", ".join(f"t.{quote_name(column)}" for column in table.columns)
        return self.sql(f"SELECT {columns} FROM {quote_name(name)} t")

    @staticmethod
    def form(text: str, type_name: str) -> object:
        if type_name == "bool":
            return int(text == "t")
        if type_name == "bytea":
            return bytes.fromhex(text[2:])
        if type_name == "numeric":
            return _sqlite_decimal(text)
        return int(text) if type_name in INTEGERS else text


class JsonLinesFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._events: list[Any] = []
        self._parsed = b""

    def __repr__(self) -> str:
        return f"JSON Lines file {self.path.name}"

    def events(self) -> list[Any]:
        """All its lines. No change may be there twice."""
        content = self.path.read_bytes()
        if content != self._parsed:
            events = [json.loads(line) for line in content.splitlines()]
            ids = Counter((e["source"]["name"], e["source"]["position"], e["source"]["seq"]) for e in events)
            repeated = [change for change, count in ids.items() if count > 1]
            if repeated:
                raise AssertionError(f"{self} has {len(repeated)} changes more than once, such as {repeated[0]}.")
            self._events, self._parsed = events, content
        return self._events

    def rows(self, table: Table) -> list[Row]:
        return self.replay(self.events(), table)

    def replay(self, events: list[Any], table: Table, overlapping: bool = False) -> list[Row]:
        """What a consumer would hold after all the lines. Each must fit what the lines before it have left. If changes
        may be OVERLAPPING a new copy, that holds only outside of it."""
        held: dict[Row, list[dict[str, Any]]] = {}

        def identity(row: dict[str, Any]) -> Row:
            return tuple(row[column] for column in table.key or table.columns)

        events = [e for e in events if (e["source"]["schema"], e["source"]["table"]) == (table.schema, table.name)]
        last_read = max((number for number, event in enumerate(events) if event["op"] == "r"), default=0)
        is_new_copy = False
        old: dict[str, Any] = {}

        for number, event in enumerate(events):
            op, before, after = event["op"], event["before"], event["after"]
            if op == "t":
                held.clear()
                is_new_copy = overlapping and (is_new_copy or event["source"]["txId"] is None)
            is_lenient = is_new_copy and table.key and number <= last_read
            if op in "ud":
                twins = held.get(identity(before or after))
                if not twins and not is_lenient:
                    raise AssertionError(f"{self} changes a row that it never had: {event}")
                old = twins.pop() if twins else {}
            # At Kafka, an update of the key is a `d` and then a `c`.
            if op in "uc" and old:
                after = {name: old[name] if value == UNAVAILABLE else value for name, value in after.items()}
            if op in "rcu":
                twins = held.setdefault(identity(after), [])
                if is_lenient:
                    twins.clear()
                if twins and table.key:
                    raise AssertionError(f"{self} adds a row that it already has: {event}")
                twins.append(after)
                old = {}
        return [tuple(row[column] for column in table.columns) for twins in held.values() for row in twins]

    @staticmethod
    def form(text: str, type_name: str) -> object:
        if type_name == "bool":
            return text == "t"
        if type_name == "bytea":
            return base64.b64encode(bytes.fromhex(text[2:])).decode()
        if type_name in ("timestamp", "timestamptz"):
            return re.sub(r"\+00$", "Z", text.replace(" ", "T"))
        return int(text) if type_name in INTEGERS else text


Destination = Union[Database, SqliteFile, JsonLinesFile]


def _printed_rows(database: Database, query: str) -> list[Row]:
    return database.sql(f"SELECT ROW(compared.*)::text FROM ({query.strip().rstrip(';')}) compared")


def assert_same_rows(source: Database, destination: Database, query: str, against: str = "") -> None:
    """QUERY gives the same rows on both. AGAINST is the destination's query, where it differs."""
    found = _printed_rows(destination, against or query)
    _assert_same(f"{query} at {destination}", _printed_rows(source, query), found)


def assert_same_text(source: Database, file: SqliteFile, query: str, against: str) -> None:
    """QUERY at the source and AGAINST in the file give the same texts and integers."""

    def texts(rows: list[Row]) -> list[Row]:
        return [tuple(value if value is None else str(value) for value in row) for row in rows]

    _assert_same(f"{against} in {file}", texts(source.sql(query)), texts(file.sql(against)))


def _assert_database_equal(source: Database, destination: Database, label: str) -> None:
    query = f"SELECT {Table.describe(source, label, generated=True).column_list} FROM {label}"
    digest = f"SELECT count(*), sum(hashtextextended(ROW(compared.*)::text, 0)) FROM ({query}) compared"
    # Rows are fetched only where digests differ, which they also do between encodings.
    if source.sql(digest) != destination.sql(digest):
        assert_same_rows(source, destination, query)


def _assert_file_equal(source: Database, file: Union[SqliteFile, JsonLinesFile], label: str) -> None:
    table = Table.describe(source, label, generated=False)

    def expected(row: Row) -> Row:
        return tuple(text if text is None else file.form(text, kind) for text, kind in zip(row, table.types))

    def comparable(row: Row) -> Row:
        return tuple(_float(v) if v is not None and kind in FLOATS else v for v, kind in zip(row, table.types))

    wanted = (comparable(expected(row)) for row in table.text_rows(source))
    _assert_same(f"{label} in {file}", wanted, map(comparable, file.rows(table)))


def assert_equal(source: Database, *destinations: Destination, tables: Optional[Sequence[str]] = None) -> None:
    """Each destination holds exactly the source's rows of TABLES, or of all its tables."""
    labels = source.tables() if tables is None else tables
    if not labels:
        raise AssertionError(f"{source} has no table to compare.")
    for destination in destinations:
        for label in labels:
            if isinstance(destination, Database):
                _assert_database_equal(source, destination, label)
            else:
                _assert_file_equal(source, destination, label)
