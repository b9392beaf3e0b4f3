"""Runs the files in tests/integration/cases/, whose README gives their format."""

import json
import re
import signal
from collections import defaultdict
from pathlib import Path
from typing import Iterator, Optional

import psycopg2

from harness import Database, Hde, SqliteFile, Worker, assert_equal, assert_same_rows
from harness.compare import assert_same_text
from harness.schema import assert_same_schema

FOLDER = Path(__file__).parents[1] / "integration/cases"
SECTIONS = {
    "only", "outcome", "database", "settings", "to", "both", "source", "destination", "changes", "compare", "against",
    "sqlite",
}
STOP_STATUSES = (65, 78)
# A comment, a quoted text or name, or the semicolon that ends a statement.
TOKEN = re.compile(r"""--.*|\bE'(?:\\.|[^'])*'|'[^']*'|"[^"]*"|(\$\w*\$)(?s:.*?)\1|;""")


class Case:
    def __init__(self, path: Path) -> None:
        self.name = path.stem
        self.is_migration = path.parent != FOLDER
        _, *parts = re.split(r"^-- @(\w+)\n", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
        self.sections = defaultdict(str, zip(parts[::2], parts[1::2]))
        assert set(self.sections) <= SECTIONS, f"{path} has an unknown section."
        self.outcome, *self.words = self.text("outcome").splitlines() or [""]
        assert self.outcome in ("", "stop", "stop at the start") and self.text("only") in ("", "postgresql")

    def text(self, section: str) -> str:
        """A section that is written as comments."""
        return re.sub(r"^-- ", "", self.sections[section], flags=re.MULTILINE).strip()

    def statements(self) -> Iterator[str]:
        script, start = self.sections["changes"], 0
        for token in TOKEN.finditer(script):
            if token[0] == ";":
                yield script[start:token.end()]
                start = token.end()
        assert not TOKEN.sub("", script[start:]).strip(), "The last change lacks its semicolon."

    def missing_extensions(self, database: Database) -> set[str]:
        """Those that the case creates and this PostgreSQL lacks."""
        wanted = re.findall(r'CREATE EXTENSION (?:IF NOT EXISTS )?"?([\w-]+)', "".join(self.sections.values()))
        return set(wanted) - set(database.column("SELECT name FROM pg_available_extensions") if wanted else [])


def cases_in(folder: Path) -> list[Case]:
    return [Case(path) for path in sorted(folder.glob("*.sql"))]


class Stopped(AssertionError):
    """A command or a worker has ended with one of STOP_STATUSES."""


def check_status(process: Worker) -> None:
    process.wait(None)
    if process.status in STOP_STATUSES:
        raise Stopped("\n".join(process.messages("-E")))
    process.wait()


class Replication:
    """The server `src` and its destinations. With PREPARE, an operator runs hdeprep after a migration, and starts the
    extractor again. The operator does nothing else."""

    def __init__(self, hde: Hde, source: Database, prepare: bool) -> None:
        self.hde = hde
        self.source = source
        self.prepare = prepare
        self.workers: dict[str, Worker] = {}

    def start(self) -> None:
        self.workers = self.workers or self.hde.start_all()

    def restart_extractor(self) -> None:
        """It may have stopped for the migration, or be about to."""
        extractor = self.workers["src"]
        extractor.signal(signal.SIGTERM)
        extractor.wait(None)
        assert extractor.status in (0, 78, -signal.SIGTERM), extractor
        self.workers["src"] = self.hde.start("src")

    def deliver(self, live: bool) -> None:
        """All that is committed: by workers that go on running, or else as a backlog."""
        if self.prepare:
            check_status(self.hde.spawn("hdeprep"))
            if not self.source.slots():
                return  # It has no table yet, and so no workers.
            if self.workers:
                self.restart_extractor()
        if not live:
            for targets in (self.hde.servers, self.hde.pairs):
                for worker in [self.hde.start(target, "--drain") for target in targets]:
                    check_status(worker)
            return

        self.start()
        waited = self.hde.ctl("wait", "--timeout", "50", expect=None)
        for worker in self.workers.values():
            if not worker.running:
                check_status(worker)
        check_status(waited)

    def verify(self) -> None:
        self.start()
        self.hde.ctl("verify")


def configure(case: Case, hde: Hde, source: Database, replica: Database, policy: str) -> Optional[SqliteFile]:
    to = {name: json.loads(value) for name, value in re.findall(r"(\w+) = (.*?);", case.text("to"))}
    hde.add_server("src", source, qufiles=3, queuesize="1M")
    hde.add_destination("dst", replica.url, **to)
    hde.extra_text = case.text("settings") + "\n"
    if policy:
        hde.extra_text = re.sub(r'schemachange = "\w+";', "", hde.extra_text) + f'schemachange = "{policy}";\n'
    if re.search(r"^tables\b", hde.extra_text, re.MULTILINE):
        del hde.settings["tables"]
    with_sqlite = case.is_migration and not case.outcome and not case.text("only")
    return hde.add_sqlite("edge", **to) if with_sqlite else None


def compare(case: Case, source: Database, replica: Database, edge: Optional[SqliteFile]) -> None:
    if case.text("to") == 'schema = "mirror";':
        assert_same_schema(source, replica)
    query = case.sections["compare"]
    if query:
        assert_same_rows(source, replica, query, case.sections["against"])
    else:
        assert_equal(source, replica)
    if edge and case.sections["sqlite"]:
        assert_same_text(source, edge, query, case.sections["sqlite"])
    elif edge:
        assert_equal(source, edge)


def run_changes(case: Case, source: Database, replication: Replication, live: bool) -> None:
    if not live:
        source.psql(case.sections["changes"])
        return replication.deliver(live)

    replication.deliver(live)
    with source.session() as cursor:
        for statement in case.statements():
            cursor.execute(statement)
            if cursor.connection.info.transaction_status == psycopg2.extensions.TRANSACTION_STATUS_IDLE:
                replication.deliver(live)


def run_case(case: Case, hde: Hde, source: Database, replica: Database, policy: str = "", live: bool = False) -> None:
    """POLICY replaces the case's own schemachange. If LIVE, each transaction is delivered before the next begins."""
    edge = configure(case, hde, source, replica, policy)
    replication = Replication(hde, source, prepare='schemachange = "stop"' in hde.extra_text)
    source.psql(case.sections["both"] + case.sections["source"])
    replica.psql(case.sections["both"] + case.sections["destination"])

    outcome_of_a_stop = "stop at the start"
    try:
        check_status(hde.spawn("hdectl", "init"))
        replication.deliver(live=False)
        if not case.is_migration:
            compare(case, source, replica, edge)
        outcome_of_a_stop = "stop"
        run_changes(case, source, replication, live)
    except Stopped as stop:
        if case.outcome != outcome_of_a_stop:
            raise
        assert str(stop) and all(word in str(stop) for word in case.words), f"Expected {case.words} in: {stop}"
        return

    assert not case.outcome, f"Expected a {case.outcome}, but hde went on."
    compare(case, source, replica, edge)
    if case.is_migration:
        replication.verify()
