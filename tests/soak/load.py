"""What the loads of the random tests share."""

import abc
import contextlib
import random
import threading
from typing import Any, TypeVar

import psycopg2

from harness import Database

Self = TypeVar("Self", bound="Load")


class Load(abc.ABC):
    """Two sessions write, in the background, for the length of a `with`. They come back after a crash of the source."""

    max_pause_seconds = 0.03
    session_start = "SELECT"

    def __init__(self, source: Database, seed: object) -> None:
        self._source = source
        self._ending = threading.Event()
        self._threads = [threading.Thread(target=self._work, args=[random.Random(f"{seed}/{n}")]) for n in range(2)]

    def __enter__(self: Self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._ending.set()
        for thread in self._threads:
            thread.join()

    @abc.abstractmethod
    def _write(self, cursor: Any, chance: random.Random) -> None:
        """One transaction."""

    def _work(self, chance: random.Random) -> None:
        while not self._ending.wait(0.05):
            with contextlib.suppress(psycopg2.InterfaceError, psycopg2.DatabaseError):
                with self._source.session() as cursor:
                    cursor.execute(self.session_start)
                    while not self._ending.wait(chance.uniform(0, self.max_pause_seconds)):
                        self._write(cursor, chance)
