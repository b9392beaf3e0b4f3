"""Runs the files in cases/, whose README gives their format."""

import re
from collections import defaultdict
from pathlib import Path

import pytest

from harness import assert_equal, assert_same_rows

SECTIONS = {"database", "settings", "both", "source", "destination", "changes", "compare", "against"}


@pytest.fixture(params=sorted((Path(__file__).parents[1] / "cases").glob("*.sql")), ids=lambda path: path.stem)
def case(request):
    _, *parts = re.split(r"^-- @(\w+)\n", request.param.read_text(encoding="utf-8"), flags=re.MULTILINE)
    sections = defaultdict(str, zip(parts[::2], parts[1::2]))
    assert set(sections) <= SECTIONS
    return sections


@pytest.fixture
def source_options(case):
    return case["database"]


def test_case_replicates_exactly(case, bare_hde, source, replica):
    hde = bare_hde
    hde.add_server("src", source, qufiles=3, queuesize="1M")
    hde.add_destination("dst", replica.url)
    hde.extra_text = re.sub(r"^-- ", "", case["settings"], flags=re.MULTILINE)
    if re.search(r"^tables\b", hde.extra_text, re.MULTILINE):
        del hde.settings["tables"]

    def compare():
        if case["compare"]:
            assert_same_rows(source, replica, case["compare"], case["against"])
        else:
            assert_equal(source, replica)

    source.psql(case["both"] + case["source"])
    replica.psql(case["both"] + case["destination"])
    hde.ctl("init")
    hde.drain_all()
    compare()

    source.psql(case["changes"])
    hde.drain_all()
    compare()
