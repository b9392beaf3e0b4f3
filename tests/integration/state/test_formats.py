"""State that an earlier build has left, from formats/. If this fails, a format has changed without a new version."""

import re
from pathlib import Path

import pytest

from harness import Hde, JsonLinesFile, SqliteFile
from harness.hde import ROOT
from harness.process import run

LATEST = int(re.search(r"#define FORMAT_VERSION (\d+)", (ROOT / "daemon/base/checked_record.h").read_text())[1])

pytestmark = pytest.mark.parametrize("version", range(1, LATEST + 1))


def unpack(name, folder):
    run(["tar", "--extract", "--file", Path(__file__).parents[1] / "formats" / f"{name}.tar.xz", "-C", folder])
    hde = Hde(folder)
    hde.settings, hde.extra_text = {}, hde.config.read_text()
    return hde


def test_schema_changes_in_the_ring_are_followed_without_the_source(tmp_path, version):
    with unpack(f"{version}-migrated", tmp_path) as hde:
        assert hde.drain("shop:edge").messages("-W") == []
        # The rewritten table has to be copied again, and that needs the source.
        hde.drain("shop:audit", expect=69).message("HDE03019-I", "public.scrap")

    assert SqliteFile(hde.state / "edge.db").sql("SELECT id, title, stock FROM item ORDER BY id") == [
        (1, "apple", 7), (2, "rye", 7), (3, "cheese", 7), (4, "dates", 1)
    ]
    assert [event["op"] for event in JsonLinesFile(hde.state / "audit.jsonl").events()] == ["r"]


def test_state_opens_and_drains_without_its_source(tmp_path, version):
    with unpack(version, tmp_path) as hde:
        status = hde.status("shop")
        assert (status["last_error"], status["changes"]) == (None, 6) and status["queue"]["overflow_bytes"] > 0
        for target in ("shop:edge", "shop:audit"):
            assert hde.drain(target).messages("-W") == []

        # The extractor takes up its files too, and gets as far as the source.
        hde.drain("shop", expect=69).only_error("HDE02008-E")

    edge = SqliteFile(hde.state / "edge.db")
    assert edge.sql("SELECT * FROM scrap") == []
    assert edge.sql("SELECT * FROM item ORDER BY id") == [
        (3, "cheese", None, None, None, None),
        (4, "café", "1.50" if version == 1 else 1.5, "glad", b"\x00\xff", "2026-02-03 04:05:06+00"),
        (5, "x" * 1100000, None, "sad", None, None),
        (20, "rye", None, None, None, None),
    ]

    events = JsonLinesFile(hde.state / "audit.jsonl").events()
    assert "".join(event["op"] for event in events) == "rrrr" "c" "udt" "c" "u"
    assert events[4]["after"] == {
        "id": 4, "name": "café", "price": "1.50", "mood": "glad", "photo": "AP8=", "seen": "2026-02-03T04:05:06Z"
    }
