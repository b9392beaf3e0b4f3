"""Builds, runs every suite, and ends with one line that counts them all.

    run_tests.py [--no-linters] BUILD-FOLDER [PYTEST-ARGUMENT...]

Before that line come the slowest tests and the time of each stage.

With arguments for pytest, only pytest runs. Under CI=true, a test that skips for an unexpected reason has failed.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Union
from xml.etree import ElementTree

MEMORY_FOLDER = "/dev/shm"
MEMORY_NEEDED = 4 << 30
SLOWEST_SHOWN = 15

# CI has root and every package, but only Debian's PostgreSQL.
EXPECTED_SKIP = re.compile(r"came with PostgreSQL \d+")


class Timing(NamedTuple):
    processor_seconds: float
    elapsed_seconds: float
    name: str


stage_timings: list[Timing] = []
test_timings: list[Timing] = []


def step(title: str, *command: Union[str, Path]) -> bool:
    """One that runs beside the main one shows its output when it has ended."""
    beside = threading.current_thread() is not threading.main_thread()
    if not beside:
        print(f"\n== {title}", flush=True)
    began = time.monotonic()
    output, errors = (subprocess.PIPE, subprocess.STDOUT) if beside else (None, None)
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors) as child:
        if child.stdout:
            print(f"\n\n== {title}\n{child.stdout.read().decode(errors='replace')}", flush=True)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    stage_timings.append(Timing(usage.ru_utime + usage.ru_stime, time.monotonic() - began, title))
    return child.returncode == 0


def print_timings(title: str, timings: list[Timing]) -> None:
    print(f"\n== {title}\n{'processor':>10} {'elapsed':>10}")
    for timing in timings:
        print(f"{timing.processor_seconds:8.1f} s {timing.elapsed_seconds:8.1f} s  {timing.name}")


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
    return at_least_one_failure(Counter(), step("Linters", "nice", "-n", "19", "scripts/lint", build))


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
        used = case.find("properties/property[@name='processor_seconds']")
        if used is not None:
            name = f"{case.get('file')}::{case.get('name')}"
            test_timings.append(Timing(float(used.attrib["value"]), float(case.attrib["time"]), name))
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
        # The linters come last, to fill the moments in which the remaining integration tests all wait.
        return counts + run_linters(build) if linters else counts

    with ThreadPoolExecutor() as pool:
        others = pool.submit(run_others)
        return run_folder("Integration tests", "tests/integration", cores + 1) + others.result()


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
    began = time.monotonic()
    counts = run_all(build, pytest_arguments, linters)
    if test_timings:
        print_timings("Slowest tests", sorted(test_timings, reverse=True)[:SLOWEST_SHOWN])
    total = Timing(sum(stage.processor_seconds for stage in stage_timings), time.monotonic() - began, "All together")
    print_timings("Stages", [*stage_timings, total])
    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    print(f"\n{counts['passed']} passed, {counts['failed']} failed{skipped}")
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
