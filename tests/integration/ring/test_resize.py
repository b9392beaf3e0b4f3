"""hdectl resize: other queue files for a ring, with what it has not sent."""

import itertools
import signal

import pytest

from harness import assert_equal
from harness.faults import run_with_fault
from shop import RING_FULL_KIB, add_bulk, add_item

MIB = 1 << 20


def files(hde):
    """The server's queue and overflow files, and whatever a resize has left, each with its size in MiB."""
    patterns = ("*.q", "queue.*", "overflow*", "*resize*")
    found = {path for pattern in patterns for path in hde.folder.rglob(pattern)}
    return {path.name: path.stat().st_size // MIB for path in found}


def changes(hde):
    """Those in the ring, without the time at which they were printed."""
    return [line.rpartition(',"ts_ms"')[0] for line in hde.ctl("queue", "--dump", "shop").stdout.splitlines()]


def place(hde, *names, size="1M"):
    """Names the queue files one by one, below the installation's folder."""
    paths = {f"qufile{n:03}": hde.folder / names[n - 1] if n <= len(names) else None for n in range(1, 5)}
    hde.entry("shop").update(qufiles=None, queuesize=size, **paths)


def test_each_kind_of_change_keeps_every_destination_at_its_own_place(hde, shop, replica, set_up):
    audit = hde.add_json_lines("audit")
    set_up()
    for kib, pair in ((600, "shop:audit"), (900, None)):
        add_bulk(shop, kib)
        shop.sql("UPDATE item SET id = -id WHERE id % 100 = 0; DELETE FROM item WHERE id % 100 = 1")
        hde.drain("shop")
        if pair:
            hde.drain(pair)
    before, dump = hde.status("shop"), changes(hde)

    for change, expected in [
        (lambda: hde.entry("shop").update(qufiles=4), {f"queue.00{n}": 1 for n in (1, 2, 3, 4)}),
        (lambda: hde.entry("shop").update(qufiles=2, queuesize="3M"), {"queue.001": 3, "queue.002": 3}),
        (lambda: place(hde, "a/one.q", "b/two.q"), {"one.q": 1, "two.q": 1}),
        (lambda: place(hde, "b/two.q", "c/three.q", "a/one.q"), {"one.q": 1, "two.q": 1, "three.q": 1}),
    ]:
        change()
        hde.drain("shop", expect=78).only_error("HDE06020-E", "hdectl resize shop")
        hde.ctl("resize", "shop")
        assert files(hde) == expected

        after = hde.status("shop")
        assert after["queue"]["size_bytes"] == sum(expected.values()) * MIB
        assert (after["position"], after["changes"]) == (before["position"], before["changes"])
        for was, now in zip(before["destinations"], after["destinations"]):
            assert now["position"] == was["position"]
            assert now["backlog_bytes"] == pytest.approx(was["backlog_bytes"], abs=130_000)

    assert changes(hde) == dump[1:]  # only the first has been sent to all
    assert "is as" in hde.ctl("resize", "shop").stdout

    for pair in hde.pairs:
        assert hde.drain(pair).messages("HDE03011-I") == []
    hde.start_all()
    add_bulk(shop, RING_FULL_KIB)
    hde.wait()
    assert_equal(shop, replica, audit)

    hde.entry("shop").update(queuesize="2M")
    hde.ctl("resize", "shop", expect=1).only_error("HDE00010-E", "foreground", "SIGTERM")


def test_status_shows_the_ring_as_it_is_until_it_is_resized(hde, shop, set_up):
    hde.entry("shop").update(queuesize="3M")
    set_up()
    add_bulk(shop, 1500)
    hde.drain("shop")
    before = hde.status("shop")["queue"]
    assert before["current_bytes"] > MIB

    hde.entry("shop").update(queuesize="1M")
    assert hde.status("shop")["queue"] == before


def test_what_cannot_work_is_refused_and_changes_nothing(copied, shop, replica):
    hde, settings = copied, dict(copied.entry("shop"))
    add_bulk(shop, 2400)
    hde.drain("shop")
    (hde.folder / "precious.q").write_text("not hde's")
    before = files(hde)

    hde.entry("shop").update(qufiles=2)
    hde.ctl("resize", "shop", expect=1).only_error("HDE06021-E", "replica has not been sent", "2 files of 1 MiB")
    assert hde.status("shop")["queue"]["files"] == 3
    hde.entry("shop").update(qufiles=16, queuesize="1024G")
    hde.ctl("resize", "shop", expect=1).only_error("HDE06021-E", "needs 16 TiB", "free")
    place(hde, "precious.q", "other.q", size="4M")
    hde.ctl("resize", "shop", expect=1).only_error("HDE06021-E", "precious.q exists")
    hde.drain("shop", expect=78).only_error("HDE06020-E", "3 files of 1 MiB", "2 of 4 MiB")
    place(hde, "one.q", "two.q", "three.q")
    hde.drain("shop", expect=78).only_error("HDE06020-E", "other queue files", "hdectl resize shop")
    (hde.folder / "two.q.hde-resize").touch()
    hde.ctl("resize", "shop", expect=1).only_error("HDE06021-E", "two.q.hde-resize exists")
    (hde.folder / "two.q.hde-resize").unlink()
    assert files(hde) == before

    hde.settings["servers"] = [settings]
    hde.drain_all()
    assert_equal(shop, replica)

    # The files are found wherever the configuration has come to point.
    place(hde, "one.q", "two.q")
    hde.ctl("drop", "--yes", "shop")
    assert files(hde) == {"precious.q": 0}


def test_resize_without_a_layout_or_cut_short_says_how_to_go_on(copied, shop, replica):
    hde, layout = copied, copied.state / "shop/layout"
    add_item(shop)
    for harm, word in ((layout.unlink, "missing"), (lambda: layout.write_text("nonsense"), "damaged")):
        harm()
        hde.entry("shop").update(qufiles=2)
        hde.ctl("resize", "shop", expect=65).only_error("HDE00006-E", f"layout is {word}", "restart the extractor")
        hde.entry("shop").update(qufiles=3)
        hde.drain("shop")

    hde.entry("shop").update(qufiles=2)
    for number in itertools.count(1):
        assert run_with_fault(hde, "rename:signal=KILL", number, "hdectl", "resize", "shop")
        if (hde.state / "shop/resize-ready").exists():
            break
    for target in ("shop", "shop:replica"):
        hde.drain(target, expect=78).only_error("HDE06020-E", "not finished", "hdectl resize shop")
    hde.ctl("resize", "shop")
    hde.drain_all()
    assert_equal(shop, replica)


def test_running_worker_keeps_its_ring_when_the_configuration_names_another(copied, shop, replica):
    sender = copied.start_all()["shop:replica"]
    copied.wait()
    settings, server = copied.settings, copied.entry("shop")
    cases = [
        ({"servers": [server | {"qufiles": 2}]}, "hdectl resize shop"),
        ({"servers": [server | {"slot": "theirs", "publication": "theirs"}]}, "hdectl reattach shop"),
        ({"statedir": "elsewhere"}, "statedir and hdeid cannot change"),
        ({"hdeid": "01"}, "statedir and hdeid cannot change"),
    ]
    for count, (change, words) in enumerate(cases, 1):
        copied.settings = settings | change
        copied.write_config()
        sender.signal(signal.SIGHUP)
        assert words in sender.wait_for_message("HDE00002-E", count)

    copied.settings = settings
    add_item(shop)
    copied.wait()
    assert_equal(shop, replica)


def test_overflow_files_are_taken_over_and_half_a_transaction_is_read_again(copied, shop, replica):
    hde = copied
    add_bulk(shop, 5000, transaction_kib=5000)
    hde.entry("shop").update(overflowsize="1M")
    hde.drain("shop", expect=78).only_error("HDE01007-E", "hdectl resize shop")

    # It is killed as it begins its second overflow file.
    hde.entry("shop").update(overflowsize=None)
    assert run_with_fault(hde, "rename:signal=KILL", 2, "hded", "capture", "--drain", "shop")
    assert any(name.startswith("overflow.") for name in files(hde))
    hde.entry("shop").update(qufiles=4)
    assert "0 B of unsent" in hde.ctl("resize", "shop").stdout
    assert not any(name.startswith("overflow.") for name in files(hde))

    hde.drain("shop")
    hde.entry("shop").update(qufiles=2)
    hde.ctl("resize", "shop")
    assert hde.status("shop")["queue"]["used_bytes"] > 5_000_000
    hde.drain("shop:replica")
    assert_equal(shop, replica)

    add_item(shop)
    hde.drain_all()
    assert_equal(shop, replica)
    assert files(hde) == {"queue.001": 1, "queue.002": 1}
