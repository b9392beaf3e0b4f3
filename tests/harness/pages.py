"""The commands of a page in docs/, run exactly as it gives them.

In a fenced block marked `sh`, each line is a command. In one marked `console`, a command follows "# " or "$ ", and the
other lines show what it prints. A line that ends with a backslash or a pipe goes on in the next.
"""

import contextlib
import os
import re
import subprocess
from dataclasses import dataclass
from typing import Callable, Iterator, Mapping, Optional

from .hde import ROOT, Hde, Worker
from .machine import Machine
from .postgres import program

PART = re.compile(r"^```(?P<language>\w*)\n(?P<block>(?s:.*?))^```$|^#+ (?P<heading>.+)$", re.MULTILINE)


@dataclass
class Command:
    line: str
    shown: str = ""  # what the page says that it prints


def _commands(language: str, block: str) -> list[Command]:
    commands: list[Command] = []
    for line in re.findall(r"(?:.*[\\|]\n)*.*\n", block):
        if language == "sh" and line.strip():
            commands.append(Command(line.rstrip()))
        elif language == "console" and line.startswith(("# ", "$ ")):
            commands.append(Command(line[2:].rstrip()))
        elif language == "console":
            commands[-1].shown += line
    return commands


@contextlib.contextmanager
def keyboard(typed: Optional[str]) -> Iterator[int]:
    """A terminal at which the line TYPED waits to be read, as a command's input."""
    if typed is None:
        yield subprocess.DEVNULL
        return
    ours, theirs = os.openpty()
    try:
        os.write(ours, typed.encode() + b"\n")
        yield theirs
    finally:
        os.close(ours)
        os.close(theirs)


class Page:
    """docs/NAME, followed on the installation HDE. On a Machine the commands run inside, as root.

    ADDRESSES maps the page's URLs and paths to the test's; nothing else is changed. STAND_INS maps whole commands that
    need systemd to what the test does in their place. PostgreSQL's programs are those in CLIENTS, else the harness's.
    """

    def __init__(
        self,
        name: str,
        hde: Hde,
        addresses: Optional[Mapping[str, str]] = None,
        *,
        stand_ins: Optional[Mapping[str, Callable[[], object]]] = None,
    ) -> None:
        self.name = name
        self.hde = hde
        self.addresses = dict(addresses or {})
        self.stand_ins = dict(stand_ins or {})
        self._sections: dict[str, list[tuple[str, str]]] = {}
        self._ran: set[str] = set()

        blocks: list[tuple[str, str]] = []
        for part in PART.finditer((ROOT / "docs" / name).read_text()):
            if part["heading"]:
                blocks = self._sections.setdefault(part["heading"], [])
            else:
                blocks.append((part["language"], part["block"]))

    def _blocks(self, section: str) -> list[tuple[str, str]]:
        if section not in self._sections:
            raise AssertionError(f"docs/{self.name} has no section {section!r}, only {list(self._sections)}")
        return self._sections[section]

    def _readdress(self, text: str) -> str:
        if not self.addresses:
            return text
        pattern = "|".join(map(re.escape, sorted(self.addresses, key=len, reverse=True)))
        return re.sub(pattern, lambda found: self.addresses[found[0]], text)

    def block(self, section: str, language: str) -> str:
        """The one block of SECTION that is marked LANGUAGE, such as a configuration or SQL."""
        (block,) = [text for marked, text in self._blocks(section) if marked == language]
        return self._readdress(block)

    def commands(self, section: str) -> list[Command]:
        """Those between the heading SECTION and the next heading."""
        return [command for block in self._blocks(section) for command in _commands(*block)]

    def run(
        self, section: str, *, expect: Optional[Mapping[str, int]] = None, typed: Optional[str] = None
    ) -> list[Worker]:
        """Runs the commands of SECTION in turn, each in a shell, and returns them, without the stand-ins.

        Each must exit with 0, or with what EXPECT has for its first words. With TYPED, the input of each is a terminal
        at which that line is typed.
        """
        commands, done = self.commands(section), []
        if not commands:
            raise AssertionError(f"The section {section!r} of docs/{self.name} has no commands")

        for command in commands:
            if command.line in self.stand_ins:
                self.stand_ins[command.line]()
                continue
            status = next((status for words, status in (expect or {}).items() if command.line.startswith(words)), 0)
            with keyboard(typed) as stdin:
                done.append(self._spawn(command.line, stdin))
                done[-1].wait(status)
        self._ran.add(section)
        return done

    def _spawn(self, line: str, stdin: int) -> Worker:
        if isinstance(self.hde, Machine):
            return self.hde.spawn("bash", "-o", "pipefail", "-c", self._readdress(line), stdin=stdin)

        self.hde.write_config()
        env = {**self.hde.env, "PATH": f"{self.hde.programs}:{program('psql').parent}:/usr/bin:/bin"}
        shell = ["env", f"--chdir={self.hde.folder}", "bash", "-o", "pipefail", "-c"]
        process = Worker([*shell, self._readdress(line)], env=env, stdin=stdin)
        process.command = line
        self.hde.processes.append(process)
        return process

    def assert_all_was_run(self) -> None:
        left = [section for section in self._sections if self.commands(section) and section not in self._ran]
        if left:
            raise AssertionError(f"No test has run the commands in these sections of docs/{self.name}: {left}")
