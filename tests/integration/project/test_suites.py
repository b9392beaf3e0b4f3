"""Every test file is run by something."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

from harness.hde import ROOT

BUILD = Path(os.environ.get("HDE_BUILD", ROOT / "build"))
TESTS = ROOT / "tests"


def introspect(what):
    return json.loads((BUILD / f"meson-info/intro-{what}.json").read_text())


def python_tests():
    return [path for path in TESTS.rglob("*.py") if "\ndef test_" in path.read_text()]


def test_every_cmocka_program_is_built_and_run():
    programs = {
        Path(source): target["filename"][0]
        for target in introspect("targets")
        for group in target["target_sources"]
        for source in group["sources"]
    }
    run_by_meson = {test["cmd"][0] for test in introspect("tests")}
    python = "".join(path.read_text() for path in python_tests())

    files = sorted(TESTS.rglob("test_*.c"))
    assert files
    assert [path for path in files if path not in programs] == []
    assert [path for path in files if programs[path] not in run_by_meson and f'/{path.stem}"' not in python] == []


def test_every_pytest_file_is_where_pytest_looks():
    folders = {TESTS / name for name in ("integration", "systemd", "package")}
    assert [path for path in python_tests() if folders.isdisjoint(path.parents) or not path.match("test_*")] == []


def test_unit_and_integration_tests_are_in_folders_named_after_those_of_the_daemon():
    layers = {path.name for path in (ROOT / "daemon").iterdir() if path.is_dir()} | {"project"}
    files = [*TESTS.glob("unit/**/test_*.c"), *TESTS.glob("integration/**/test_*.py")]
    assert [path for path in files if path.parent.name not in layers] == []


def test_no_two_pytest_files_share_a_name():
    """pytest would refuse to collect them in one run."""
    assert [name for name, n in Counter(path.name for path in python_tests()).items() if n > 1] == []


def test_ci_fails_on_a_skip_that_it_does_not_expect(tmp_path):
    (tmp_path / "build.ninja").touch()
    (tmp_path / "test_skips.py").write_text(
        "import pytest\n"
        "def test_new(): pytest.skip('this came with PostgreSQL 99')\n"
        "def test_other(): pytest.skip('this needs root')\n"
    )
    command = [sys.executable, ROOT / "scripts/run_tests.py", tmp_path, tmp_path / "test_skips.py"]
    ended = subprocess.run(command, env={**os.environ, "CI": "true"}, capture_output=True, text=True, cwd=tmp_path)
    assert (ended.returncode, ended.stdout.splitlines()[-1]) == (1, "0 passed, 1 failed, 1 skipped")
    assert "FAILED test_other" in ended.stdout
