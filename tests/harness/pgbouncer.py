"""A throw-away PgBouncer in front of a cluster."""

import contextlib
import os
import pwd
import shutil
from typing import Any, Iterator

import psycopg2

from .postgres import SUPERUSER, Database
from .process import Process
from .scratch import scratch_folder
from .waiting import wait_for


class PgBouncer:
    """For the length of a `with`, `url` leads to DATABASE. It listens on a socket in a private folder."""

    def __init__(self, database: Database, **settings: object) -> None:
        self._database = database
        self._settings = settings

    def __enter__(self) -> "PgBouncer":
        cluster = self._database.cluster
        with contextlib.ExitStack() as stack:
            self.folder = stack.enter_context(scratch_folder("pgbouncer"))
            self.url = f"postgresql://{SUPERUSER}@/pooled?host={self.folder}&port=6432"
            settings = {"unix_socket_dir": self.folder, "listen_port": 6432, "auth_type": "any", **self._settings}
            (self.folder / "pgbouncer.ini").write_text(
                "[databases]\n"
                f"pooled = host={cluster.folder} port={cluster.port} dbname={self._database.name} user={SUPERUSER}\n"
                "[pgbouncer]\n" + "".join(f"{name} = {value}\n" for name, value in settings.items())
            )
            # Like PostgreSQL, it refuses to run as root.
            user = pwd.getpwuid(cluster.folder.stat().st_uid) if os.geteuid() == 0 else None
            if user:
                os.chown(self.folder, user.pw_uid, user.pw_gid)
            program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
            process = Process([program, self.folder / "pgbouncer.ini"], user=user)
            stack.callback(process.kill)
            wait_for(lambda: "process up" in process.output, "PgBouncer to start", explain=lambda: process)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    @contextlib.contextmanager
    def session(self) -> Iterator[Any]:
        """A cursor of another client. Each statement commits, unless it follows a BEGIN."""
        with contextlib.closing(psycopg2.connect(self.url)) as connection:
            connection.autocommit = True
            yield connection.cursor()
