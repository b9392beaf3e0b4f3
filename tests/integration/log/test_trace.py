"""The error files, the trace files, and hdectl trace."""

import json
import re

from shop import add_item
from slowness import slow_down


def pair(hde, kind):
    return [hde.state / f"log/node.{kind}{number}" for number in (1, 2)]


def records(hde, process, event):
    found = json.loads(hde.ctl("trace", "--json").stdout)["records"]
    return [record for record in found if (record["process"], record["event"]) == (process, event)]


def test_all_four_files_exist_once_a_worker_has_started(hde, shop):
    hde.ctl("init")
    hde.drain("shop:replica")
    assert [path.read_text() for path in pair(hde, "err")] == ["", ""]
    assert all(path.exists() for path in pair(hde, "trc"))
    assert len(records(hde, "send shop:replica", "start")) == len(records(hde, "send shop:replica", "stop")) == 1


def test_error_files_take_turns_and_keep_the_newest(hde, shop, replica):
    hde.settings["errfilesz"] = "1K"
    hde.ctl("init")
    replica.cluster.stop()

    n_errors = 15
    for number in range(n_errors):
        hde.entry("replica")["url"] = f"postgresql://hde@/shop?host={hde.folder}/try{number}x"
        hde.drain("shop:replica", expect=69)

    texts = [path.read_text() for path in pair(hde, "err")]
    assert all("HDE03001-E" in text and len(text) <= 1024 for text in texts)
    kept = sorted({int(number) for number in re.findall(r"/try(\d+)x", "".join(texts))})
    assert kept == list(range(kept[0], n_errors)) and kept[0] > 0


def test_trace_files_take_turns_and_are_read_in_order(hde, shop):
    hde.settings["int_trc_filesz"] = "1K"
    hde.ctl("init")
    pids = [hde.drain("shop:replica").pid for _ in range(20)]

    assert all(0 < path.stat().st_size <= 1024 for path in pair(hde, "trc"))
    kept = [record["pid"] for record in records(hde, "send shop:replica", "stop")]
    assert 1 < len(kept) < len(pids) and kept == pids[-len(kept):]


def test_trace_names_the_slow_destination(hde, shop, replica, set_up):
    hde.add_sqlite("edge")
    set_up()
    for path in pair(hde, "trc"):
        path.unlink()
    slow_down(replica, 1)
    hde.start("shop:edge").wait_for_message("HDE00012-I")
    add_item(shop)
    hde.drain("shop")
    hde.drain("shop:replica")

    assert [record["slow"] for record in records(hde, "send shop:replica", "rates")] == ["destination"]
    (line,) = [line for line in hde.ctl("trace").stdout.splitlines() if " destination " in line]
    assert "send shop:replica" in line


def test_trace_of_a_pooled_sender_names_the_destination_of_a_long_turn(hde, shop, replica, set_up):
    set_up()
    slow_down(replica, 1)
    add_item(shop)
    hde.drain("shop")
    hde.settings["sendcontrol"] = "sendmst"
    hde.start("shop:1")
    hde.run("hded", "sendmaster", "--drain", "shop")

    (turn,) = records(hde, "send shop:1", "turn")
    assert re.fullmatch(r"replica took .* for 1 change", turn["text"])
