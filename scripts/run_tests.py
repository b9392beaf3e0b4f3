"""Builds, runs every suite, and ends with one line that counts them all.

    run_tests.py [--no-linters] BUILD-FOLDER [PYTEST-ARGUMENT...]

With arguments for pytest, only pytest runs. Under CI=true, a test that skips for an unexpected reason has failed.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Union
from xml.etree import ElementTree

MEMORY_FOLDER = "/dev/shm"
MEMORY_NEEDED = 4 << 30

# CI has root and every package, but only Debian's PostgreSQL.
EXPECTED_SKIP = re.compile(r"came with PostgreSQL \d+")


def step(title: str, *command: Union[str, Path]) -> bool:
    """One that runs beside the main one shows its output when it has ended."""
    if threading.current_thread() is threading.main_thread():
        print(f"\n== {title}", flush=True)
        return subprocess.run(command, stdin=subprocess.DEVNULL).returncode == 0

    ended = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    print(f"\n\n== {title}\n{ended.stdout.decode(errors='replace')}", flush=True)
    return ended.returncode == 0


def at_least_one_failure(counts: Counter[str], succeeded: bool) -> Counter[str]:
    """A runner can fail outside any test: by a crash, a leak found at exit, or an error in collecting them."""
    if not succeeded:
        counts["failed"] = max(counts["failed"], 1)
    return counts


def judge_skip(test: str, reason: str) -> str:
    """What a test that has skipped counts as."""
    if os.environ.get("CI") != "true" or EXPECTED_SKIP.search(reason):
        return "skipped"
    print(f"FAILED {test}: CI expects it to run, but it skipped: {reason}", flush=True)
    return "failed"


def run_linters(build: Path) -> Counter[str]:
    return at_least_one_failure(Counter(), step("Linters", "scripts/lint", build))


def run_cmocka(build: Path) -> Counter[str]:
    log = build / "meson-logs/testlog.json"
    log.unlink(missing_ok=True)
    succeeded = step("Unit tests", "meson", "test", "-C", build, "--no-rebuild", "--print-errorlogs")

    counts: Counter[str] = Counter()
    for program in map(json.loads, log.read_text().splitlines() if log.exists() else []):
        started, passed = (program["stdout"].count(mark) for mark in ("[ RUN      ]", "[       OK ]"))
        counts["passed"] += passed
        if program["result"] not in ("OK", "SKIP"):
            counts["failed"] += max(started - passed, 1)
        elif started > passed or program["result"] == "SKIP":
            counts[judge_skip(program["name"], "see its log")] += max(started - passed, 1)
    return at_least_one_failure(counts, succeeded)


def run_pytest(build: Path, title: str, *arguments: str) -> Counter[str]:
    report = build / f"{title.lower().replace(' ', '-')}.xml"
    report.unlink(missing_ok=True)
    succeeded = step(title, sys.executable, "-m", "pytest", f"--junitxml={report}", *arguments)

    counts: Counter[str] = Counter()
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else []:
        skip = case.find("skipped")
        if {child.tag for child in case} & {"failure", "error"}:
            counts["failed"] += 1
        elif skip is not None:
            counts[judge_skip(case.attrib["name"], skip.get("message", ""))] += 1
        else:
            counts["passed"] += 1
    return at_least_one_failure(counts, succeeded)


def run_all(build: Path, pytest_arguments: list[str], linters: bool) -> Counter[str]:
    if not step("Build", "ninja", "-C", build, "--quiet"):
        return Counter(failed=1)
    if pytest_arguments:
        return run_pytest(build, "Tests", *pytest_arguments)

    def run_folder(title: str, folder: str, processes: int) -> Counter[str]:
        return run_pytest(build, title, "--quiet", f"--numprocesses={processes}", folder)

    # The tests spend much of their time waiting, so it takes more processes than cores to keep those busy.
    cores = min(len(os.sched_getaffinity(0)), 7)

    def run_others() -> Counter[str]:
        counts = run_folder("Tests under systemd", "tests/systemd", cores) + run_cmocka(build)
        return counts + run_linters(build) if linters else counts

    with ThreadPoolExecutor() as pool:
        beside = pool.submit(run_others)
        return run_folder("Integration tests", "tests/integration", cores + 1) + beside.result()


def keep_scratch_in_memory() -> None:
    """Hundreds of databases are made and dropped, which a disk slows down. Power cuts have a disk of their own."""
    if os.access(MEMORY_FOLDER, os.W_OK) and not os.statvfs(MEMORY_FOLDER).f_flag & os.ST_NOEXEC:
        if shutil.disk_usage(MEMORY_FOLDER).free >= MEMORY_NEEDED:
            os.environ.setdefault("HDE_SCRATCH", MEMORY_FOLDER)


def main() -> int:
    linters = sys.argv[1] != "--no-linters"
    folder, *pytest_arguments = sys.argv[1 if linters else 2:]
    build = Path(folder).resolve()
    os.environ["HDE_BUILD"] = str(build)
    keep_scratch_in_memory()
    counts = run_all(build, pytest_arguments, linters)
    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    print(f"\n{counts['passed']} passed, {counts['failed']} failed{skipped}")
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
