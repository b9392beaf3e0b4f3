"""Runs clang-tidy on those C files that it has not found clean before.

    tidy.py BUILD-FOLDER FILE...

A clean result is remembered in ~/.cache/hde/clang-tidy/, under a hash of everything that it depends on: the version
and configuration of clang-tidy, the compiler's options, and the contents of the file and of all that it includes.
"""

import contextlib
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hde/clang-tidy"
KEPT_SECONDS = 30 * 24 * 3600
OUTPUT_OPTIONS = ("-o", "-MQ", "-MF")


@functools.cache
def content_hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@functools.cache
def tool_description(build: Path, folder: Path) -> str:
    commands = ["--version"], ["--dump-config", "-p", str(build), str(folder / "any.c")]
    return "".join(subprocess.check_output(["clang-tidy", *command], text=True) for command in commands)


def compiler_inputs(build: Path, command: str) -> list[str]:
    """The options of a compiler command, and the hash of each file that it reads. Empty if one is missing."""
    words = shlex.split(command.removeprefix("ccache "))
    options = [
        word for before, word in zip(["", *words], words) if word not in ("-MD", *OUTPUT_OPTIONS)
        and before not in OUTPUT_OPTIONS
    ]
    listed = subprocess.run([*options, "-M", "-MT", "target"], cwd=build, capture_output=True, text=True)
    if listed.returncode != 0:
        return []
    files = shlex.split(listed.stdout.replace("\\\n", " "))[1:]
    return options + [content_hash(build / file) for file in files]


def is_clean(build: Path, file: Path, commands: list[str]) -> bool:
    inputs = [compiler_inputs(build, command) for command in commands]
    marker = CACHE / hashlib.sha256(json.dumps([tool_description(build, file.parent), inputs]).encode()).hexdigest()
    if not marker.exists():
        ended = subprocess.run(["clang-tidy", "--quiet", "-p", build, file], capture_output=True, text=True)
        if ended.returncode != 0:
            print(ended.stdout + ended.stderr, end="", flush=True)
            return False
    if inputs and all(inputs):
        with contextlib.suppress(OSError):  # The home folder may be read-only.
            CACHE.mkdir(parents=True, exist_ok=True)
            marker.touch()
    return True


def forget_unused_results() -> None:
    for marker in CACHE.glob("*"):
        with contextlib.suppress(OSError):
            if marker.stat().st_mtime < time.time() - KEPT_SECONDS:
                marker.unlink()


def main() -> int:
    build, *files = (Path(argument).resolve() for argument in sys.argv[1:])
    commands: dict[Path, list[str]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        commands.setdefault((build / entry["file"]).resolve(), []).append(entry["command"])

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda file: is_clean(build, file, commands.get(file, [])), files))
    forget_unused_results()
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
