"""A proxy on the loopback, whose connections can be cut or made to fall silent."""

import contextlib
import socket
import struct
import threading
import time
from typing import Optional

from .postgres import Database

RESET_ON_CLOSE = struct.pack("ii", 1, 0)
BACKEND_KEY_DATA = b"K\0\0\0\x0c"


class Link:
    """One connection through the proxy."""

    def __init__(self, client: socket.socket, server: socket.socket, announced_pid: Optional[int] = None) -> None:
        self._client, self._server = client, server
        self._announced_pid = announced_pid
        self.n_reads = 0
        self.n_bytes = 0
        self.silent = False
        self.delay_seconds = 0.0
        self.greeting = b""  # what the client sent first

    def cut(self) -> None:
        """Both ends are told."""
        for end in (self._client, self._server):
            with contextlib.suppress(OSError):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
                end.shutdown(socket.SHUT_RDWR)

    def silence(self) -> None:
        """Nothing passes any more, not even its end. TCP's keepalives are still answered, so they find nothing."""
        self.silent = True

    def tell_server(self) -> None:
        """The server learns that a silent connection is dead. The client never does."""
        with contextlib.suppress(OSError):
            self._server.shutdown(socket.SHUT_RDWR)

    def _forward(self, reader: socket.socket, writer: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := reader.recv(1 << 18):
                self.greeting = self.greeting or data
                self.n_reads += 1
                self.n_bytes += len(data)
                if reader is self._server and self._announced_pid is not None and BACKEND_KEY_DATA in data:
                    before, _, after = data.partition(BACKEND_KEY_DATA)
                    data = before + BACKEND_KEY_DATA + struct.pack(">i", self._announced_pid) + after[4:]
                    self._announced_pid = None
                if reader is self._client and self.delay_seconds:
                    time.sleep(self.delay_seconds)
                if not self.silent:
                    writer.sendall(data)
        if not self.silent:
            with contextlib.suppress(OSError):
                writer.shutdown(socket.SHUT_RDWR)

    def serve(self) -> None:
        """Until both ends have gone."""
        for end in (self._client, self._server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        answers = threading.Thread(target=self._forward, args=[self._server, self._client], daemon=True)
        answers.start()
        self._forward(self._client, self._server)
        answers.join()


class Proxy:
    """For the length of a `with`, `port` leads to another port of the loopback.

    With ANNOUNCED_PID, clients of PostgreSQL are told that process id at login, as a pooler makes one up.
    """

    def __init__(self, far_port: int, announced_pid: Optional[int] = None) -> None:
        self._announced_pid = announced_pid
        self._far_port = far_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self.links: list[Link] = []
        self.delay_seconds = 0.0  # for each request on a new connection

    def __enter__(self) -> "Proxy":
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        for link in list(self.links):
            link.cut()

    def url(self, database: Database) -> str:
        """hde looks into a silence on this connection after one second."""
        return database.url.replace(f":{self._far_port}/", f":{self.port}/") + "?sslmode=disable&keepalives_idle=1"

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._far_port)) as server:
            link = Link(client, server, self._announced_pid)
            link.delay_seconds = self.delay_seconds
            self.links.append(link)
            try:
                link.serve()
            finally:
                self.links.remove(link)
