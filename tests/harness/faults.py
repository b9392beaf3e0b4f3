"""Kills and failures at chosen system calls."""

import re
import signal

from .hde import Hde, Worker

# Which of these a program makes depends on the architecture.
FAMILIES = {"rename": "/^rename", "remove": "/^(unlink|rmdir)", "mkdir": "/^mkdir"}
# More than any program makes.
NEVER = 65535


class Faulty(Worker):
    """One of hde's programs, in the background. FAULT, such as "fsync:error=EIO", strikes the call of that NUMBER.

    If it is LASTING, it strikes all later ones too.
    """

    def __init__(self, hde: Hde, fault: str, number: int, program: str, *arguments: str, lasting: bool = False) -> None:
        name, _, how = fault.partition(":")
        calls, self._log = FAMILIES.get(name, name), hde.folder / "strace"
        when = f"{number}+" if lasting else number
        options = [f"--trace={calls}", f"--inject={calls}:{how}:when={when}", f"--output={self._log}"]
        self._log.unlink(missing_ok=True)
        self._log.touch()

        hde.write_config()
        # LeakSanitizer cannot look at a process that is being traced.
        env = {**hde.env, "ASAN_OPTIONS": "detect_leaks=0"}
        env["__LLVM_PROFILE_RT_INIT_ONCE"] = "1"  # or a build for coverage calls mkdir() before main()
        super().__init__(["/usr/bin/strace", "--daemonize", *options, hde.programs / program, *arguments], env=env)
        hde.processes.append(self)

    @property
    def failed_call(self) -> str:
        """As strace shows it; empty if there is none."""
        return "".join(line for line in self._log.read_text().splitlines() if "(INJECTED)" in line)

    @property
    def struck(self) -> bool:
        return self.status == -signal.SIGKILL or bool(self.failed_call)

    @property
    def n_calls(self) -> int:
        """Of the kind that the fault is about."""
        return len(re.findall(r"^\w+\(", self._log.read_text(), re.MULTILINE))

    def finish(self) -> None:
        """Until its end, which only the fault may make a bad one."""
        self.wait(None)
        if self.status != 0 and not self.struck:
            raise AssertionError(f"It has failed for another reason:\n{self!r}")


def run_with_fault(hde: Hde, fault: str, number: int, program: str, *arguments: str) -> bool:
    """Runs it to its end, and returns whether it has made so many calls."""
    process = Faulty(hde, fault, number, program, *arguments)
    process.finish()
    return process.struck
