"""Reuse of connections between the tests' queries. A new connection costs the server far more than a small query."""

import contextlib
import re
import select
from typing import Any, Callable, Iterator

import psycopg2
import psycopg2.extensions

# Other sessions would stand in the way of these statements, or be ended by them.
NEEDS_NO_OTHERS = re.compile(r"\b(CREATE|DROP)\s+DATABASE\b|pg_terminate_backend", re.IGNORECASE)
# These take effect only in new sessions, or leave something in the session that DISCARD ALL does not remove.
NEEDS_NEW_SESSIONS = re.compile(
    r"\bALTER\s+(DATABASE|ROLE|USER|SYSTEM)\b|pg_reload_conf|pg_create_\w+_slot|pg_replication_origin", re.IGNORECASE
)


class IdleConnections:
    """At most one for each database of a cluster. To a test, each behaves as a new connection would."""

    def __init__(self) -> None:
        self._connections: dict[str, Any] = {}

    def close(self) -> None:
        for database in list(self._connections):
            if connection := self._connections.pop(database, None):
                connection.close()

    @contextlib.contextmanager
    def lend(self, database: str, statements: str, connect: Callable[[], Any]) -> Iterator[Any]:
        """A connection on which to run STATEMENTS. CONNECT makes a new one."""
        connection = self._take(database) or connect()
        last_use = NEEDS_NEW_SESSIONS.search(statements)
        if last_use or NEEDS_NO_OTHERS.search(statements):
            self.close()
        kept = False
        try:
            yield connection
            if not last_use and _reset(connection):
                kept = self._connections.setdefault(database, connection) is connection
        finally:
            if not kept:
                connection.close()

    def _take(self, database: str) -> Any:
        connection = self._connections.pop(database, None)
        if connection:
            # The server writes to an idle connection only when it ends it.
            incoming = select.poll()
            incoming.register(connection, select.POLLIN)
            if not incoming.poll(0):
                return connection
            connection.close()
        return None


def _reset(connection: Any) -> bool:
    """Does what the end of the session would do: reports its statistics, and drops its settings and locks."""
    idle = connection.info.transaction_status == psycopg2.extensions.TRANSACTION_STATUS_IDLE
    if not idle or connection.server_version < 150000:  # Older servers cannot be made to report at once.
        return False
    try:
        cursor = connection.cursor()
        cursor.execute("DISCARD ALL")
        cursor.execute("SELECT pg_catalog.pg_stat_force_next_flush()")
    except psycopg2.Error:
        return False
    return True
