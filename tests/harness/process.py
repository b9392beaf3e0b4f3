"""A child process whose output is kept, and which cannot outlive this one."""

import contextlib
import os
import pwd
import select
import shlex
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Mapping, Optional, Sequence, Union

from .waiting import TIMEOUT

Argument = Union[str, Path]


def clean_environment() -> dict[str, str]:
    """Nothing of the caller's logins, service manager or hde settings reaches a child."""
    return {"PATH": os.environ.get("PATH", "/usr/bin:/bin"), "LC_ALL": "C.UTF-8"}


class Process:
    def __init__(
        self,
        arguments: Sequence[Argument],
        *,
        env: Optional[Mapping[str, str]] = None,
        user: Optional[pwd.struct_passwd] = None,
        stdin: int = subprocess.DEVNULL,
        last_signal: signal.Signals = signal.SIGKILL,
    ) -> None:
        """LAST_SIGNAL ends it at once, in kill() and if this process dies."""
        self.command = shlex.join([Path(arguments[0]).name, *map(str, arguments[1:])])
        self._last_signal = last_signal
        self._stdout = tempfile.TemporaryFile()
        self._stderr = tempfile.TemporaryFile()

        launcher = ["setpriv", "--pdeathsig", last_signal.name.removeprefix("SIG")]
        if user:
            launcher += [f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
        # It starts in /, since another user may not enter the current folder, and in a session of its own, so that
        # Ctrl-C reaches only us and things are stopped in order.
        self._child = subprocess.Popen(
            [*launcher, "--", *arguments],
            env={**clean_environment(), **(env or {})},
            cwd="/",
            stdin=stdin,
            stdout=self._stdout,
            stderr=self._stderr,
            start_new_session=True,
        )
        self.pid = self._child.pid

    def __repr__(self) -> str:
        state = "running" if self.running else f"exit status {self.status}"
        return f"$ {self.command}  [{state}]\n{self.stdout[-4000:]}{self.stderr[-12000:]}"

    @staticmethod
    def _read(fd: int) -> str:
        return os.pread(fd, os.fstat(fd).st_size, 0).decode(errors="replace")

    @property
    def stdout(self) -> str:
        return self._read(self._stdout.fileno())

    @property
    def stderr(self) -> str:
        return self._read(self._stderr.fileno())

    @property
    def output(self) -> str:
        return self.stdout + self.stderr

    @property
    def status(self) -> Optional[int]:
        """None while it runs; minus the signal if one ended it."""
        return self._child.poll()

    @property
    def running(self) -> bool:
        return self.status is None

    def wait(self, expect: Optional[int] = 0, timeout: float = TIMEOUT) -> None:
        """Until it has ended, with the exit status EXPECT unless that is None."""
        if self.running:
            # Popen.wait() with a timeout would poll, and notice the end up to 50 ms late.
            with contextlib.suppress(ProcessLookupError), open(os.pidfd_open(self.pid)) as handle:
                ending = select.poll()
                ending.register(handle, select.POLLIN)
                if not ending.poll(timeout * 1000):
                    raise AssertionError(f"Still running after {timeout:g} s:\n{self!r}")
        status = self._child.wait()
        if expect is not None and status != expect:
            raise AssertionError(f"Expected exit status {expect}:\n{self!r}")

    def signal(self, number: int) -> None:
        self._child.send_signal(number)

    def stop(self) -> None:
        """Asks it to end, and expects it to do so in good order."""
        self.signal(signal.SIGTERM)
        self.wait()

    def kill(self) -> None:
        self.signal(self._last_signal)
        self._child.wait()


def run(
    arguments: Sequence[Argument],
    *,
    env: Optional[Mapping[str, str]] = None,
    user: Optional[pwd.struct_passwd] = None,
    timeout: float = TIMEOUT,
) -> Process:
    """Runs a command that must succeed."""
    process = Process(arguments, env=env, user=user)
    try:
        process.wait(timeout=timeout)
    finally:
        process.kill()
    return process
