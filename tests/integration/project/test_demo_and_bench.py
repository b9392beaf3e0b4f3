"""The demo and the benchmark keep working, and clean up after themselves."""

import os
import re
import signal
import sys
from pathlib import Path

import pytest

from harness import Process, scratch_folder, wait_for

pytestmark = pytest.mark.long


@pytest.fixture
def start():
    """A function that starts one of those programs. It must leave no file behind."""
    with scratch_folder("programs") as folder:
        folder.chmod(0o755)
        env = {name: os.environ[name] for name in ("HDE_BUILD", "HDE_PG_BIN") if name in os.environ}
        env.update(PYTHONPATH=str(Path(__file__).resolve().parents[2]), HDE_SCRATCH=str(folder))
        yield lambda *arguments: Process([sys.executable, "-m", *arguments], env=env)
        assert list(folder.iterdir()) == []


def test_demo_shows_the_full_ring_and_the_recovery(start):
    demo = start("demo")
    demo.wait(timeout=300)
    assert re.search("HDE01001-W.*queue-full.*HDE01002-I.*equals the source", demo.stdout, re.DOTALL)


def test_demo_cleans_up_when_it_is_interrupted(start):
    demo = start("demo")
    wait_for(lambda: "First copy" in demo.stdout, explain=lambda: demo)
    demo.signal(signal.SIGTERM)
    demo.wait(130)


def test_bench_prints_a_ratio_for_each_backlog(start):
    bench = start("bench", "--scale=0.01")
    bench.wait(timeout=300)
    assert re.findall(r"^(\w+) .* \d+\.\d\dx ", bench.stdout, re.MULTILINE) == ["oltp", "bulk", "spread"]


def test_bench_reports_on_other_kinds_of_workload(start):
    names = ["copy", "latency", "idle", "far50", "slowlink"]
    bench = start("bench", "--scale=0.002", *names)
    bench.wait(timeout=600)
    assert re.findall(r"^(\w+) .* MiB$", bench.stdout, re.MULTILINE) == names
