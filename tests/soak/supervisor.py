"""Does for workers in the foreground what their units have systemd do, and no more."""

import contextlib
import signal
import time
from collections import Counter
from pathlib import Path
from typing import Iterator

from harness import Hde, Worker, wait_for

RESTART_SECONDS = 0.1
# A destination that has gone back has lost what it had said was durable.
GONE_BACK = "HDE03013-W"


def stands_still(worker: Worker) -> bool:
    """Whether all its threads have stopped, and so are in no call to the disk."""
    with contextlib.suppress(OSError):
        threads = Path(f"/proc/{worker.pid}/task").iterdir()
        return all((thread / "stat").read_text().rpartition(") ")[2][0] in "TZ" for thread in threads)
    return not worker.running


class Supervisor:
    def __init__(self, commands: dict[str, Hde]) -> None:
        """Each of COMMANDS is the arguments of one hded, with the installation that it belongs to."""
        self._homes = commands
        self._due = dict.fromkeys(commands, 0.0)
        self.commands = list(commands)
        self.workers: dict[str, Worker] = {}
        self.held: Counter[str] = Counter()  # their disk is away: they may fail, and are not started again yet
        self.excuses: set[str] = set()  # messages with which any may fail

    def look(self) -> None:
        """Starts again what has ended. Fails if that would have taken an operator, or had no cause."""
        for command, worker in list(self.workers.items()):
            ended = not worker.running
            if GONE_BACK in worker.stderr:
                raise AssertionError(f"A destination has lost a commit:\n{worker!r}")
            if not ended:
                continue
            excused = self.held[command] or any(excuse in worker.output for excuse in self.excuses)
            if worker.status != -signal.SIGKILL and not (worker.status == 1 and excused):
                raise AssertionError(f"A worker has stopped by itself:\n{worker!r}")
            del self.workers[command]
            self._due[command] = time.monotonic() + RESTART_SECONDS

        for command in self.commands:
            if command not in self.workers and not self.held[command] and time.monotonic() >= self._due[command]:
                self.workers[command] = self._homes[command].spawn("hded", *command.split())

    def kill(self, commands: list[str]) -> None:
        """All at the same moment."""
        victims = [self.workers[command] for command in commands if command in self.workers]
        for worker in victims:
            worker.signal(signal.SIGKILL)
        for worker in victims:
            worker.kill()
        self.look()

    @contextlib.contextmanager
    def standing_still(self, commands: list[str]) -> Iterator[None]:
        workers = [self.workers[command] for command in commands if command in self.workers]
        for worker in workers:
            worker.signal(signal.SIGSTOP)
        wait_for(lambda: all(map(stands_still, workers)), "the workers to stop")
        yield
        for worker in workers:
            worker.signal(signal.SIGCONT)

    @property
    def processes(self) -> list[Worker]:
        """All that have ever run."""
        return [process for home in dict.fromkeys(self._homes.values()) for process in home.processes]

    def wake_all(self) -> None:
        for worker in self.workers.values():
            worker.signal(signal.SIGCONT)

    def count(self, code: str, words: str = "") -> int:
        return sum(words in message for process in self.processes for message in process.messages(code))

    def stop(self) -> None:
        """Each must end in good order."""
        for worker in self.workers.values():
            worker.wait_for_message("HDE00012-I")
            worker.stop()
