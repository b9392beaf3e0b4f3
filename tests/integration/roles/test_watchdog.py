"""systemd's watchdog is fed while a worker is inside one long call, and not while it is stuck anywhere else."""

import socket

import pytest

from harness import Worker, wait_for
from harness.waiting import TIMEOUT
from shop import add_item


class Supervised:
    """A worker whose first CALL on the file PATH does not return, and the socket on which it reports to systemd."""

    def __init__(self, hde, call, path, *arguments):
        self.log = hde.folder / "strace"
        self.log.touch()
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(str(hde.folder / "notify"))
        env = {**hde.env, "NOTIFY_SOCKET": str(hde.folder / "notify"), "WATCHDOG_USEC": "200000"}
        # strace writes the start of a call when it is entered. Its child ends with it.
        options = [f"--trace={call}", f"--trace-path={path}", f"--inject={call}:delay_enter=600s"]
        command = ["setpriv", "--pdeathsig=KILL", hde.programs / "hded", *arguments]
        self.worker = Worker(["strace", f"--output={self.log}", *options, *command], env=env)

    def __enter__(self):
        wait_for(lambda: self.discard_messages() and "(" in self.log.read_text(), explain=lambda: self.worker)
        self.discard_messages()
        return self

    def __exit__(self, *exception):
        self.worker.kill()
        self.socket.close()

    def discard_messages(self):
        self.socket.setblocking(False)
        try:
            while True:
                self.socket.recv(4096)
        except BlockingIOError:
            return True

    def next_message(self, timeout=TIMEOUT):
        self.socket.settimeout(timeout)
        return self.socket.recv(4096)


@pytest.mark.parametrize(
    "target, call, file",
    [
        ("shop:edge", "pwrite64", "edge.db-wal"),  # a commit
        ("shop:edge", "fdatasync", "edge.db"),  # a checkpoint
        ("shop:audit", "fdatasync", "audit.jsonl.pending"),
        ("shop:audit", "fdatasync", "audit.jsonl"),
        ("shop", "fdatasync", "shop/queue.001"),
    ],
)
def test_watchdog_is_fed_during_a_call_that_takes_long(hde, shop, set_up, target, call, file):
    hde.settings["destinations"].clear()
    hde.add_sqlite("edge")
    hde.add_json_lines("audit")
    set_up()
    add_item(shop)
    if ":" in target:
        hde.drain("shop")

    with Supervised(hde, call, hde.state / file, "send" if ":" in target else "capture", "--drain", target) as worker:
        assert [worker.next_message() for _ in range(5)] == [b"WATCHDOG=1"] * 5


def test_watchdog_is_not_fed_for_a_worker_that_is_stuck_elsewhere(hde, shop, set_up):
    hde.settings["destinations"].clear()
    hde.add_json_lines("audit")
    set_up()

    # It syncs the folder before it locks a new file, so the thread that feeds during long calls has been started.
    (hde.state / "audit.jsonl").unlink()
    with Supervised(hde, "fcntl", hde.state / "audit.jsonl", "send", "--drain", "shop:audit") as worker:
        with pytest.raises(TimeoutError):
            for _ in range(2):
                worker.next_message(timeout=0.5)
