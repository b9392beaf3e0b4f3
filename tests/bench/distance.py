"""A proxy on the loopback that makes a server seem far away. It delays bytes, and may limit their rate."""

import contextlib
import math
import queue
import socket
import threading
import time
from typing import Callable, Self

from harness import Database


def _forward(
    reader: socket.socket, writer: socket.socket, delay: float, rate: float, count: Callable[[int], None]
) -> None:
    """Until READER ends. RATE is in bytes a second."""
    under_way: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def deliver() -> None:
        with contextlib.suppress(OSError):
            while True:
                due, data = under_way.get()
                time.sleep(max(due - time.monotonic(), 0))
                if not data:
                    break
                writer.sendall(data)
            writer.shutdown(socket.SHUT_WR)

    deliverer = threading.Thread(target=deliver, daemon=True)
    deliverer.start()
    sent = 0.0  # when the link has taken all bytes so far
    with contextlib.suppress(OSError):
        while deliverer.is_alive() and (data := reader.recv(1 << 20)):
            sent = max(sent, time.monotonic()) + len(data) / rate
            under_way.put((sent + delay, data))
            count(len(data))
            # Small writes gather meanwhile, which saves processor time. Read on before the link is idle.
            time.sleep(max(sent - time.monotonic() - 0.05, 0.001))
    under_way.put((time.monotonic() + delay, b""))
    deliverer.join()


class Proxy:
    """For the length of a `with`, `port` leads to the loopback's port TARGET."""

    def __init__(self, target: int, round_trip_seconds: float, bytes_per_second: float = math.inf) -> None:
        """The rate holds for each connection and direction."""
        self._port = target
        self._rate = bytes_per_second
        self._delay = round_trip_seconds / 2
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sizes: list[int] = []
        self.port: int = self._listener.getsockname()[1]

    @property
    def n_bytes(self) -> int:
        """So far, in both directions."""
        return sum(self._sizes)

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link = (self._delay, self._rate, self._sizes.append)
            answers = threading.Thread(target=_forward, args=[server, client, *link], daemon=True)
            answers.start()
            _forward(client, server, *link)
            answers.join()


class Distance(Proxy):
    """`url` leads to DATABASE, whose cluster listens on TCP."""

    def __init__(self, database: Database, round_trip_seconds: float, bytes_per_second: float = math.inf) -> None:
        super().__init__(database.cluster.port, round_trip_seconds, bytes_per_second)
        self.url = database.url.replace(f":{self._port}/", f":{self.port}/")
