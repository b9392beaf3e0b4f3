"""A machine with a real systemd, bus and journal, and hde installed on it."""

import contextlib
import json
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Any, Iterator, Mapping, Optional

from .hde import ROOT, SANITIZER_REPORT, Hde, Worker
from .postgres import Cluster, Database
from .process import Process
from .waiting import wait_for

SANDBOX = ROOT / "tests/tools/systemd-sandbox"
NODE = "hde-extract@node.service"
EXTRACTOR = "hde-capture@shop.service"
SENDER = "hde-send@shop:replica.service"

ITEM = "CREATE TABLE item (id serial PRIMARY KEY, name text)"

# LeakSanitizer stops an exiting process with ptrace(), which the units forbid. It would then wait for ever if the
# SIGCONT that systemd sends after SIGTERM came at that moment, so the signal is sent without one. The plus sign
# spares systemd the work of building the unit's sandbox for that command.
SANITIZER_SETTINGS = """[Service]
SystemCallFilter=ptrace
ExecStop=+/bin/sh -c '[ -z "$$MAINPID" ] || { kill $$MAINPID && tail --pid=$$MAINPID -s 0.02 -f /dev/null; } || true'
"""
SANITIZER_DROPIN = "/etc/systemd/system/hde-.service.d/sanitizer.conf"
STAYING_ROOT = {"status", "start", "stop"}


class Machine(Hde):
    """Booted from DISK for the length of a `with`. The configuration is /etc/hde/hde.conf there.

    BINDS maps folders of the host to paths inside.
    """

    def __init__(self, disk: Path, binds: Mapping[Path, str]) -> None:
        super().__init__(disk)
        del self.settings["statedir"]
        self.settings["retry_interval"] = "1s"
        self.state = disk / "root/var/lib/hde"
        self.env = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin"}
        self.verbose = True
        self._binds = dict(binds)
        self._sandbox: Optional[Process] = None

    def __enter__(self) -> "Machine":
        self.boot()
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            # Leaks are looked for only at an orderly exit.
            self.run("systemctl", "stop", "hde-extract@*", expect=None)
            self.run("systemctl", "stop", "hde-*", expect=None)
            journal = self.run("journalctl", "--output=short-precise", "--no-hostname", "--unit=hde-*", expect=None)
            self.processes.remove(journal)
            if self.verbose:
                print(self.transcript(), journal.stdout, sep="\n")  # pytest shows this if the test has failed
        finally:
            self.power_off()
        super().__exit__(*exception)
        if SANITIZER_REPORT.search(journal.stdout):
            raise AssertionError(f"A sanitizer has found a fault:\n{journal.stdout}")

    def boot(self) -> None:
        binds = [["--bind", f"{host}:{path}"] for host, path in self._binds.items()]
        sandbox = self._sandbox = Process(
            [SANDBOX, "--disk", self.folder, *sum(binds, []), "--", "sh", "-c", "echo up; exec sleep infinity"],
            env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
            last_signal=signal.SIGTERM,
        )
        wait_for(lambda: sandbox.stdout or not sandbox.running, "systemd to boot", longest_pause=0.05)
        if not sandbox.running:
            raise AssertionError(f"The sandbox did not boot:\n{sandbox!r}")
        self.pid = int((self.folder / "pid").read_text())
        self.config = self.path("/etc/hde/hde.conf")

    def power_off(self) -> None:
        if self._sandbox:
            self._sandbox.kill()

    def reboot(self) -> None:
        self.power_off()
        self.boot()

    def path(self, inside: str) -> Path:
        return Path(f"/proc/{self.pid}/root{inside}")

    def write(self, inside: str, text: str, mode: int = 0o644) -> None:
        path = self.path(inside)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)

    def url(self, database: Database, user: str = "postgres") -> str:
        """How DATABASE is reached from inside."""
        return f"postgresql://{user}@/{database.name}?host={self._binds[database.cluster.folder / 'sockets']}"

    def spawn(self, name: str, *arguments: str, stdin: int = subprocess.DEVNULL) -> Worker:
        """Starts any program inside."""
        if self.settings["servers"]:
            self.write_config()
        # LeakSanitizer cannot inspect a command that root has started and that acts as hde.
        env = {**self.env, "ASAN_OPTIONS": f"detect_leaks={int(not STAYING_ROOT.isdisjoint(arguments))}"}
        process = Worker([SANDBOX, "--enter", self.folder, "--", name, *arguments], env=env, stdin=stdin)
        process.command = " ".join([name, *arguments])
        self.processes.append(process)
        return process

    def run_as(self, user: str, *arguments: str, expect: Optional[int] = 0) -> Worker:
        return self.run("setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups", *arguments, expect=expect)

    def ask(self, *arguments: str) -> str:
        """The output of a command that is not worth a place in the transcript."""
        process = self.run(*arguments)
        self.processes.remove(process)
        return process.stdout

    # systemd

    def systemctl(self, *arguments: str, expect: Optional[int] = 0) -> Worker:
        return self.run("systemctl", *arguments, expect=expect)

    def show(self, unit: str, name: str) -> str:
        return self.ask("systemctl", "show", "--value", f"--property={name}", unit).strip()

    def workers(self) -> dict[str, int]:
        """The units of the workers that have a process, each with its id."""
        patterns = ("hde-capture@*", "hde-send@*", "hde-sendmaster@*")
        blocks = self.ask("systemctl", "show", "--property=Id,MainPID", *patterns).split("\n\n")
        units = [dict(line.split("=") for line in block.split()) for block in blocks if block]
        return {unit["Id"]: int(unit["MainPID"]) for unit in units if unit["MainPID"] != "0"}

    def kill(self, unit: str) -> None:
        """Kills its process, and waits until systemd has started another."""
        before = self.show(unit, "MainPID")
        self.systemctl("kill", "--kill-whom=main", "--signal=KILL", unit)
        wait_for(lambda: self.show(unit, "MainPID") not in (before, "0"), f"{unit} to be started again")
        wait_for(lambda: self.show(unit, "ActiveState") == "active", f"{unit} to be ready")

    def journal(self, code: str) -> list[dict[str, str]]:
        self.ask("journalctl", "--sync")
        lines = self.ask("journalctl", "--output=json", "SYSLOG_IDENTIFIER=hde", f"HDE_CODE={code}").splitlines()
        return [json.loads(line) for line in lines]

    def wait_for_journal(self, code: str) -> list[dict[str, str]]:
        return self.wait_for(lambda: self.journal(code), f"{code} in the journal")

    # The bus

    def get(self, target: str, name: str) -> Any:
        """A property of SERVER or SERVER:DEST on the node called `node`."""
        path = "/org/hde/server/" + target.replace(":", "/").replace("-", "_")
        interface = "org.hde.Sender1" if ":" in target else "org.hde.Server1"
        reply = self.ask("busctl", "--json=short", "get-property", "org.hde.Node1.node", path, interface, name)
        return json.loads(reply)["data"]

    def bring_up(self) -> None:
        """From the configuration to a node that has delivered everything."""
        self.ctl("init")
        self.systemctl("start", NODE)
        self.settle()

    def settle(self) -> None:
        """Until everything is delivered and status finds nothing amiss, which an idle extractor may reach later."""
        self.wait()
        self.wait_for(lambda: self.ctl("status", expect=None).status == 0, "every worker to be in order")


@contextlib.contextmanager
def shared_cluster(settings: Optional[Mapping[str, str]] = None) -> Iterator[Cluster]:
    """With a second folder for its socket, which any user inside may enter, and none outside."""
    with Cluster(settings) as cluster:
        sockets = cluster.folder / "sockets"
        sockets.mkdir()
        sockets.chmod(0o755)
        shutil.chown(sockets, cluster.folder.stat().st_uid)
        cluster.settings["unix_socket_directories"] = f"{cluster.folder},{sockets}"
        cluster.restart()
        yield cluster


def add_item(source: Database, name: str = "another") -> None:
    source.sql("INSERT INTO item (name) VALUES (%s)", [name])
