"""Throw-away PostgreSQL clusters and their databases."""

import contextlib
import itertools
import os
import pwd
import secrets
import shutil
import signal
import socket
import tempfile
from pathlib import Path
from typing import Any, Iterator, Mapping, Optional, Sequence
from urllib.parse import quote

import psycopg2

from .connections import IdleConnections
from .process import Process, run
from .scratch import scratch_folder
from .waiting import wait_for

SUPERUSER = "postgres"

DEFAULT_SETTINGS = {
    "wal_level": "logical",
    "max_replication_slots": "32",
    "max_wal_senders": "32",
    "shared_buffers": "32MB",
    # Killing a server leaves the system's cache intact, so only a benchmark can tell the difference.
    "fsync": "off",
    "wal_init_zero": "off",
}

# Most sessions are short, and would spend much of their time growing the heap by small steps and small pages.
MALLOC_TUNABLES = "glibc.malloc.top_pad=4194304:glibc.malloc.mmap_threshold=33554432:glibc.malloc.hugetlb=1"

QUICK_EXIT = "tests/speed/quick_exit.so"  # below the build folder

# Values are printed alike whatever a database's own settings are.
PRINT_OPTIONS = (
    "-c DateStyle=ISO,MDY -c IntervalStyle=iso_8601 -c TimeZone=UTC -c extra_float_digits=3 -c bytea_output=hex"
)


def program(name: str) -> Path:
    """One of PostgreSQL's programs: from $HDE_PG_BIN, else from the newest version that Debian has installed."""
    if "HDE_PG_BIN" in os.environ:
        return Path(os.environ["HDE_PG_BIN"]).resolve() / name
    servers = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"), key=lambda path: float(path.parts[-3]))
    if not servers:
        raise RuntimeError("PostgreSQL is not installed. Install the package postgresql, or set HDE_PG_BIN.")
    return servers[-1].parent / name


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _server_user() -> Optional[pwd.struct_passwd]:
    """PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return None
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Cluster:
    """A running server for the length of a `with`.

    It listens on a socket in a private folder, where the superuser needs no password. With TCP it also listens on a
    free port of the loopback, and URLs lead there; every login over TCP, and every other user, needs a password.
    """

    def __init__(
        self, settings: Optional[Mapping[str, str]] = None, *, tcp: bool = False, programs: Optional[Path] = None
    ) -> None:
        self.programs = programs or program("postgres").parent
        self.settings = {**DEFAULT_SETTINGS, **(settings or {})}
        self.environment: dict[str, str] = {}  # of the server, from its next start
        self.tcp = tcp
        self.port = _free_port() if tcp else 5432
        self.password = secrets.token_hex(12)
        self.idle_connections = IdleConnections()
        self.admin = Database(self, "postgres")
        self._user = _server_user()
        self._server: Optional[Process] = None
        self._numbers = itertools.count(1)

    def __enter__(self) -> "Cluster":
        with contextlib.ExitStack() as stack:
            self.folder = stack.enter_context(scratch_folder("postgres"))
            stack.callback(self.crash)
            self._initialise()
            self.start()
            self.admin.sql(f"ALTER ROLE {SUPERUSER} PASSWORD %s", [self.password])
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def _initialise(self) -> None:
        if self._user:
            os.chown(self.folder, self._user.pw_uid, self._user.pw_gid)
        options = ["--no-sync", "--encoding=UTF8", "--locale=C", "--auth=reject", f"--username={SUPERUSER}"]
        run([self.programs / "initdb", *options, self.folder / "data"], user=self._user)
        (self.folder / "data/pg_hba.conf").write_text(
            f"local all {SUPERUSER} trust\nlocal all all scram-sha-256\nhost all all 127.0.0.1/32 scram-sha-256\n"
        )

    def _speed_environment(self) -> dict[str, str]:
        environment = {"GLIBC_TUNABLES": MALLOC_TUNABLES}
        library = self.folder / "quick_exit.so"  # The server's user may be unable to read the build folder.
        built = Path(os.environ.get("HDE_BUILD", "build")) / QUICK_EXIT
        if built.exists() and not library.exists():
            shutil.copyfile(built, library)
            library.chmod(0o755)
        if library.exists():
            environment["LD_PRELOAD"] = str(library)
        return environment

    @property
    def running(self) -> bool:
        return self._server is not None and self._server.running

    @property
    def log(self) -> str:
        """What the server has logged since its last start."""
        return self._server.output if self._server else ""

    @property
    def version(self) -> int:
        """The major version."""
        return int((self.folder / "data/PG_VERSION").read_text())

    def start(self) -> None:
        """Starts it with `settings` as they are now, and waits until it answers."""
        self.idle_connections.close()
        settings = {
            "listen_addresses": "127.0.0.1" if self.tcp else "",
            "port": str(self.port),
            "unix_socket_directories": str(self.folder),
            **self.settings,
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        server = self._server = Process(
            [self.programs / "postgres", "-D", self.folder / "data", *options],
            env={**self._speed_environment(), **self.environment},
            user=self._user,
            last_signal=signal.SIGQUIT,
        )

        def answers() -> bool:
            if not server.running:
                raise AssertionError(f"PostgreSQL did not start:\n{server!r}")
            with contextlib.suppress(psycopg2.OperationalError):
                return bool(self.admin.value("SELECT true"))
            return False

        wait_for(answers, "PostgreSQL to start", explain=lambda: server)

    def stop(self) -> None:
        """A fast shutdown, as a service manager does it."""
        self.idle_connections.close()
        if self._server:
            self._server.signal(signal.SIGINT)
            self._server.wait()

    def crash(self) -> None:
        """Ends it without a checkpoint, so that the next start has to recover."""
        self.idle_connections.close()
        if self._server:
            self._server.kill()

    def restart(self) -> None:
        self.stop()
        self.start()

    def create_database(self, name: str = "", options: str = "", *, template: str = "") -> "Database":
        name = name or f"db{next(self._numbers)}"
        if template:
            options += f" TEMPLATE {quote_name(template)}"
        if self.version >= 15:
            options += " STRATEGY file_copy"  # It is the cheaper way here, and older versions know no other.
        self.admin.sql(f"CREATE DATABASE {quote_name(name)} {options}")
        return Database(self, name)

    @contextlib.contextmanager
    def database(self, name: str = "", options: str = "") -> Iterator["Database"]:
        """A new database for the length of a `with`."""
        database = self.create_database(name, options)
        try:
            yield database
        finally:
            database.drop()

    def create_role(self, password: str, options: str = "") -> str:
        """Makes a user and returns its name."""
        name = f"user{next(self._numbers)}"
        self.admin.sql(f"CREATE ROLE {name} LOGIN {options} PASSWORD %s", [password])
        return name


class Database:
    """All calls act as the superuser, and none sees what another has set for its session."""

    def __init__(self, cluster: Cluster, name: str) -> None:
        self.cluster = cluster
        self.name = name

    def __repr__(self) -> str:
        return f"PostgreSQL database {self.name}"

    @property
    def url(self) -> str:
        return self.url_as(SUPERUSER, self.cluster.password if self.cluster.tcp else "")

    def url_as(self, user: str, password: str = "") -> str:
        login = f"{user}:{quote(password, safe='')}" if password else user
        if self.cluster.tcp:
            return f"postgresql://{login}@127.0.0.1:{self.cluster.port}/{quote(self.name)}"
        return f"postgresql://{login}@/{quote(self.name)}?host={quote(str(self.cluster.folder))}"

    @property
    def client_environment(self) -> dict[str, str]:
        """What leads psql and its kin here."""
        return {
            "PGHOST": str(self.cluster.folder),
            "PGPORT": str(self.cluster.port),
            "PGUSER": SUPERUSER,
            "PGDATABASE": self.name,
            "PGCLIENTENCODING": "UTF8",
        }

    def _connect(self) -> Any:
        connection = psycopg2.connect(
            host=str(self.cluster.folder),
            port=self.cluster.port,
            user=SUPERUSER,
            dbname=self.name,
            client_encoding="UTF8",
            options=PRINT_OPTIONS,
            connect_timeout=60,
        )
        connection.autocommit = True
        return connection

    @contextlib.contextmanager
    def session(self) -> Iterator[Any]:
        """A cursor on a new connection. Each statement commits, unless it follows a BEGIN."""
        with contextlib.closing(self._connect()) as connection:
            yield connection.cursor()

    def sql(self, statements: str, parameters: Optional[Sequence[object]] = None) -> list[tuple[Any, ...]]:
        """Runs STATEMENTS as one transaction, and returns the rows of the last."""
        with self.cluster.idle_connections.lend(self.name, statements, self._connect) as connection:
            cursor = connection.cursor()
            cursor.execute(statements, parameters)
            return list(cursor) if cursor.description else []

    def value(self, query: str, parameters: Optional[Sequence[object]] = None) -> Any:
        ((value,),) = self.sql(query, parameters)
        return value

    def column(self, query: str, parameters: Optional[Sequence[object]] = None) -> list[Any]:
        return [value for (value,) in self.sql(query, parameters)]

    def psql(self, script: str) -> None:
        """Runs SCRIPT with each statement as its own transaction, unless it follows a BEGIN."""
        self.cluster.idle_connections.close()
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".sql") as file:
            file.write(script)
            file.flush()
            options = ["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", f"--file={file.name}"]
            run([program("psql"), *options], env=self.client_environment, timeout=3600)

    def tables(self) -> list[str]:
        """The users' tables, quoted for SQL. A partitioned table counts as one, and an extension's as none."""
        return self.column(
            """SELECT format('%I.%I', nspname, relname) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
               WHERE relkind IN ('r', 'p') AND NOT relispartition
                 AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e')
                 AND nspname !~ '^pg_' AND nspname NOT IN ('information_schema', 'hde') ORDER BY 1"""
        )

    def slots(self) -> list[str]:
        return self.column("SELECT slot_name FROM pg_replication_slots WHERE database = current_database() ORDER BY 1")

    def publications(self) -> list[str]:
        return self.column("SELECT pubname FROM pg_publication ORDER BY 1")

    def drop(self) -> None:
        """With its slots, whose names hold for the whole cluster."""
        admin = self.cluster.admin

        def slots_are_idle() -> bool:
            return not admin.sql(
                "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE database = %s AND active",
                [self.name],
            )

        wait_for(slots_are_idle, f"the readers of {self} to go")
        admin.sql(f"DROP DATABASE IF EXISTS {quote_name(self.name)} WITH (FORCE)")
