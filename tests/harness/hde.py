"""An installation of hde in a folder, whose workers run in the foreground."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path
from typing import Any, Callable, Optional, Sequence, TypeVar

from .compare import JsonLinesFile, SqliteFile
from .config import Settings, render_config
from .postgres import Database
from .process import Process
from .waiting import TIMEOUT, wait_for

T = TypeVar("T")

ROOT = Path(__file__).resolve().parents[2]
CODE = re.compile(r"(?:HDE|KFRB)\d{5}-[IWE]")
SANITIZER_REPORT = re.compile(r"\w+Sanitizer|: runtime error: ")


def messages(text: str, code: str = "") -> list[str]:
    """The messages in TEXT whose code ends with CODE ("HDE01001-W", "-E"). Each is one line, with detail and hint."""
    return [line for line in text.splitlines() if (found := CODE.search(line)) and found[0].endswith(code)]


class Worker(Process):
    """A run of hded, hdectl or hdeprep."""

    def messages(self, code: str = "") -> list[str]:
        return messages(self.output, code)

    def message(self, code: str, *words: str) -> str:
        """The one message that has CODE and holds all of WORDS."""
        found = [message for message in self.messages(code) if all(word in message for word in words)]
        if len(found) != 1:
            raise AssertionError(f"Expected one {code} that holds {list(words)}, but found {len(found)}:\n{self!r}")
        return found[0]

    def only_error(self, code: str, *words: str) -> str:
        """The same, and there is no other error."""
        if len(self.messages("-E")) > 1:
            raise AssertionError(f"Expected no error but {code}:\n{self!r}")
        return self.message(code, *words)

    def wait_for_message(self, code: str, count: int = 1) -> str:
        """Until CODE has been logged COUNT times. Returns the last of those."""

        def logged() -> list[str]:
            ended = not self.running
            found = self.messages(code)[count - 1:]
            if ended and not found:
                raise AssertionError(f"It ended without logging {code}:\n{self!r}")
            return found

        return wait_for(logged, code, explain=lambda: self)[0]

    def peak_resident_bytes(self) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024


class Hde:
    """For the length of a `with`. At its end all workers are stopped, and any sanitizer's report is raised.

    The configuration is `settings`, followed by `extra_text`. It is written anew before each command, so a test edits
    it as it would edit the file. The programs are those of BUILD, else of $HDE_BUILD, else of build/.
    """

    def __init__(self, folder: Path, build: Optional[Path] = None) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.programs = (build or Path(os.environ.get("HDE_BUILD", ROOT / "build"))).resolve() / "daemon"
        self.config = folder / "hde.conf"
        self.state = folder / "state"
        self.settings: Settings = {"statedir": "state", "servers": [], "destinations": [], "tables": ["public.*"]}
        self.extra_text = ""
        self.env = {
            "HOME": str(folder),
            "HDE_CONFIG": str(self.config),
            # There is no bus at this address, which keeps the programs away from the machine's own.
            "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={folder}/no-bus",
            "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1",
        }
        self.launcher: list[str] = []  # a command that runs the programs, as in another network namespace
        self.processes: list[Worker] = []

    def __enter__(self) -> "Hde":
        return self

    def __exit__(self, *exception: object) -> None:
        # They are asked rather than killed, since leaks are looked for only at an orderly exit.
        running = [process for process in self.processes if process.running]
        try:
            for process in running:
                process.signal(signal.SIGTERM)
            for process in running:
                process.wait(None, timeout=30)
        finally:
            for process in running:
                process.kill()
        for process in self.processes:
            if SANITIZER_REPORT.search(process.stderr):
                raise AssertionError(f"A sanitizer has found a fault:\n{process!r}")

    def transcript(self) -> str:
        """What was run and what it printed."""
        return "\n".join(map(repr, self.processes))

    # The configuration

    def add_server(self, name: str, database: Database, **settings: object) -> Settings:
        server: Settings = {"name": name, "url": database.url, **settings}
        self.settings["servers"].append(server)
        return server

    def add_destination(self, name: str, url: str, **settings: object) -> Settings:
        destination: Settings = {"name": name, "url": url, **settings}
        self.settings["destinations"].append(destination)
        return destination

    def add_sqlite(self, name: str, **settings: object) -> SqliteFile:
        self.add_destination(name, f"sqlite:{name}.db", **settings)
        return SqliteFile(self.state / f"{name}.db")

    def add_json_lines(self, name: str, **settings: object) -> JsonLinesFile:
        self.add_destination(name, f"jsonl:{name}.jsonl", **settings)
        return JsonLinesFile(self.state / f"{name}.jsonl")

    def entry(self, name: str) -> Settings:
        """The settings of the server or destination NAME."""
        entries: list[Settings] = self.settings["servers"] + self.settings["destinations"]
        return next(entry for entry in entries if entry["name"] == name)

    def write_config(self) -> None:
        text = render_config(self.settings) + self.extra_text
        if not self.config.exists() or self.config.read_text() != text:
            draft = self.config.with_suffix(".new")
            draft.write_text(text)
            draft.replace(self.config)

    @property
    def servers(self) -> list[str]:
        return [server["name"] for server in self.settings["servers"]]

    @property
    def pairs(self) -> list[str]:
        """Every SERVER:DEST."""
        return [f"{server}:{entry['name']}" for server in self.servers for entry in self.settings["destinations"]]

    # Commands and workers

    def spawn(self, name: str, *arguments: str, stdin: int = subprocess.DEVNULL) -> Worker:
        """Starts one of hde's programs in the background."""
        self.write_config()
        process = Worker([*self.launcher, self.programs / name, *arguments], env=self.env, stdin=stdin)
        self.processes.append(process)
        return process

    def run(self, name: str, *arguments: str, expect: Optional[int] = 0, timeout: float = TIMEOUT) -> Worker:
        """Runs it to its end, which must come with the exit status EXPECT unless that is None."""
        process = self.spawn(name, *arguments)
        process.wait(expect, timeout)
        return process

    def ctl(self, *arguments: str, expect: Optional[int] = 0) -> Worker:
        return self.run("hdectl", *arguments, expect=expect)

    def prep(self, *arguments: str, expect: Optional[int] = 0) -> Worker:
        return self.run("hdeprep", *arguments, expect=expect)

    def start(self, target: str, *options: str) -> Worker:
        """Starts the extractor of SERVER or the sender of SERVER:DEST."""
        return self.spawn("hded", "send" if ":" in target else "capture", *options, target)

    def start_all(self) -> dict[str, Worker]:
        return {target: self.start(target) for target in self.servers + self.pairs}

    def drain(self, target: str, expect: Optional[int] = 0) -> Worker:
        """Runs that extractor or sender until it has nothing more to do."""
        worker = self.start(target, "--drain")
        worker.wait(expect)
        return worker

    def drain_together(self, targets: Sequence[str]) -> None:
        for worker in [self.start(target, "--drain") for target in targets]:
            worker.wait()

    def drain_all(self) -> None:
        """Delivers all that is committed, which has to fit in the ring."""
        self.drain_together(self.servers)
        self.drain_together(self.pairs)

    def wait(self, *target: str) -> None:
        """Until the running workers have delivered all that is committed."""
        self.ctl("wait", "--timeout", str(int(TIMEOUT) - 10), *target)

    # Status

    def status(self, target: str = "") -> Any:
        """The JSON of hdectl status: all of it, or the part on SERVER or SERVER:DEST."""
        process = self.ctl("status", "--json", expect=None)
        if process.status not in (0, 3):
            raise AssertionError(f"No status:\n{process!r}")
        status = json.loads(process.stdout)
        if not SANITIZER_REPORT.search(process.stderr):
            self.processes.remove(process)  # a long wait would otherwise use up the file descriptors
        if not target:
            return status

        server_name, _, destination_name = target.partition(":")
        server = _named([server for node in status["nodes"] for server in node["servers"]], server_name)
        return _named(server["destinations"], destination_name) if destination_name else server

    def wait_for(self, condition: Callable[[], Optional[T]], what: str = "") -> T:
        """wait_for(), with the status in its failure."""
        return wait_for(condition, what, explain=lambda: json.dumps(self.status(), indent=2))

    def wait_for_state(self, target: str, state: str) -> None:
        self.wait_for(lambda: bool(self.status(target)["state"] == state), f"{target} to be {state}")


def _named(entries: Sequence[Any], name: str) -> Any:
    for entry in entries:
        if entry["name"] == name:
            return entry
    raise AssertionError(f"The status has no {name}: {entries}")
