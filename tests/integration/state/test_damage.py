"""Damaged files as an operator meets them: the message names the file, and the command in it brings all in order.

tests/unit/state/test_corruption.c goes through every byte and every kind of file.
"""

import random
import re
import shutil

import pytest

from harness import Hde, assert_equal
from shop import RING_FULL_KIB, add_bulk, add_item, names

SEED = 7


class Scene:
    """An installation with a database and a file as destinations, and a copy of an earlier installation's state."""

    def __init__(self, hde, shop, replica):
        self.hde, self.shop, self.replica = hde, shop, replica
        self.audit = hde.add_json_lines("audit")
        self.random = random.Random(SEED)

    def copy_state(self, name):
        return shutil.copytree(self.hde.state, self.hde.folder / name, ignore=shutil.ignore_patterns("wakeup"))

    def queue_a_change(self):
        """Returns its text."""
        text = f"unsent {self.random.getrandbits(64):016x}"
        add_item(self.shop, text)
        self.hde.drain("shop")
        return text.encode()

    def flip(self, path, within):
        contents = bytearray(path.read_bytes())
        contents[contents.index(within) + self.random.randrange(len(within))] ^= 1 << self.random.randrange(8)
        path.write_bytes(contents)

    def stops(self, target, path, *, code="HDE00006-E"):
        """That worker stops and names PATH. Returns its message."""
        worker = self.hde.drain(target, expect=78 if code in ("HDE02001-E", "HDE00008-E") else 65)
        assert set(names(self.replica)) <= set(names(self.shop))
        return worker.only_error(code, str(path))

    def follow(self, message, path):
        """Runs the last command that the message gives. Returns that command."""
        if re.search("Remove (it|the file)", message):
            path.unlink()
        command = re.findall(r"hdeprep|hdectl [\w :-]+", message)[-1].split()
        self.hde.run(*command, *["--yes"] * ("resync" in command))
        self.settle()
        return " ".join(command)

    def settle(self):
        add_item(self.shop, "afterwards")
        self.hde.drain_all()
        assert_equal(self.shop, self.replica, self.audit)


@pytest.fixture
def scene(hde, shop, replica, set_up):
    made = Scene(hde, shop, replica)
    set_up()
    return made


def cut(path, size):
    with path.open("r+b") as file:
        file.truncate(size)


def test_servers_files_are_made_anew_and_destinations_repaired(scene):
    folder, first = scene.hde.state / "shop", scene.copy_state("first") / "shop"
    untouched = scene.replica.value("SELECT xmin::text FROM item WHERE name = 'apple'")

    def earlier(path, text):
        before = path.read_bytes()
        scene.queue_a_change()
        path.write_bytes(before)

    # Each reattach makes a new ring, to which the first one's files are foreign.
    for target, name, harm in [
        ("shop:replica", "queue.001", scene.flip),
        ("shop", "queue.002", lambda path, text: cut(path, scene.random.randrange(300))),
        ("shop:replica", "status", lambda path, text: shutil.copy(first / "status", path)),
        ("shop", "status", lambda path, text: scene.flip(path, b"replica")),
        ("shop", "status", earlier),
        ("shop", "linkage", lambda path, text: shutil.copy(folder / "queue.001", path)),
    ]:
        path = folder / name
        harm(path, scene.queue_a_change())
        assert scene.follow(scene.stops(target, path), path) == "hdectl reattach --force shop"
    assert scene.replica.value("SELECT xmin::text FROM item WHERE name = 'apple'") == untouched


def test_ring_with_a_gap_goes_on_once_the_right_file_is_back(scene):
    hde, folder = scene.hde, scene.hde.state / "shop"
    earlier = scene.copy_state("earlier")
    add_bulk(scene.shop, RING_FULL_KIB, transaction_kib=RING_FULL_KIB)
    hde.drain("shop")

    (overflow,) = folder.glob("overflow.*")
    for path, wrong in [(overflow, None), (folder / "queue.002", earlier / "shop/queue.002")]:
        right = path.rename(hde.folder / "right")
        if wrong:
            shutil.copy(wrong, path)
        for target in ("shop", "shop:replica"):
            assert "correct that and start again" in scene.stops(target, path)
        right.replace(path)

    scene.shop.sql("TRUNCATE item")
    hde.drain("shop:replica")
    hde.drain("shop:audit")
    scene.settle()

    # The ring has gone on, so the lines that this side file does not know of could not be written again.
    side, lines = hde.state / "audit.jsonl.position", scene.audit.path.read_bytes()
    shutil.copy(earlier / side.name, side)
    scene.follow(scene.stops("shop:audit", side, code="HDE03010-E"), side)
    assert scene.audit.path.read_bytes().startswith(lines)


def test_files_that_others_can_stand_in_for_cost_no_change(hde, shop, replica, set_up):
    scene = Scene(hde, shop, replica)
    hde.ctl("init")
    foreign = scene.copy_state("foreign")
    hde.ctl("drop", "--yes", "shop")
    set_up()
    master, prep, layout = (hde.state / name for name in ("master.status", "prep", "shop/layout"))

    def earlier_prep():
        before = prep.read_bytes()
        hde.prep()
        scene.queue_a_change()
        prep.write_bytes(before)

    for path, harm, code, way_out in [
        (master, lambda: scene.flip(master, b"shop"), "HDE00006-E", "hdectl init"),
        (master, master.unlink, "HDE00008-E", "hdectl init"),
        (master, lambda: shutil.copy(foreign / master.name, master), "HDE02001-E", "hdeprep"),
        (prep, earlier_prep, "HDE02001-E", "hdeprep"),
    ]:
        scene.queue_a_change()
        harm()
        assert scene.follow(scene.stops("shop:replica", path, code=code), path) == way_out

    intact = layout.read_bytes()
    cut(layout, 20)
    scene.settle()
    assert layout.read_bytes() == intact
    assert [event["op"] for event in scene.audit.events()].count("r") == 3


def test_hdeprep_after_a_lost_prep_file_forgets_nothing_of_the_tables_past(hde, shop, replica, set_up):
    shop.sql("CREATE TABLE gone (id int PRIMARY KEY)")
    set_up()
    prep, copy = hde.state / "prep", hde.state / "shop/prep"

    shop.sql("INSERT INTO gone VALUES (1)")
    hde.drain("shop")
    shop.sql("DROP TABLE gone")
    hde.prep()
    cut(prep, 60)
    hde.prep()
    hde.drain_all()
    assert replica.sql("SELECT * FROM gone") == [(1,)]

    # The log does not show this. With no copy left either, hde cannot know that it has not happened.
    for lost, expression in [([prep], "upper(name)"), ([prep, copy], "lower(name)")]:
        shop.sql(f"ALTER TABLE item ALTER name TYPE text USING {expression}")
        for path in lost:
            path.unlink()
        hde.prep()
        hde.drain("shop")
        hde.drain("shop:replica").message("HDE03019-I", "public.item")
        assert_equal(shop, replica, tables=["item"])


def test_earlier_layout_gives_way_to_the_queue_files(scene):
    hde, layout = scene.hde, scene.hde.state / "shop/layout"
    earlier = layout.read_bytes()
    hde.entry("shop")["queuesize"] = "2M"
    hde.ctl("resize", "shop")
    right = layout.read_bytes()

    scene.queue_a_change()
    layout.write_bytes(earlier)
    hde.ctl("resize", "shop")
    scene.settle()
    assert layout.read_bytes() == right


def test_missing_folder_of_a_server_is_not_made_anew_unasked(scene):
    hde, folder = scene.hde, scene.hde.state / "shop"
    scene.queue_a_change()
    folder.rename(hde.folder / "unmounted")

    message = scene.stops("shop", folder / "status", code="HDE00008-E")
    assert "mount its disk" in message
    hde.prep(expect=65).only_error("HDE00006-E", "is missing")
    assert not folder.exists()
    assert scene.follow(message, folder) == "hdectl reattach --force shop"


def test_no_command_removes_the_queue_files_of_another_installation(hde, shop, replica, set_up):
    hde.entry("shop").update(qufiles=None, qufile001=hde.folder / "disk/1", qufile002=hde.folder / "disk/2")
    set_up()
    add_item(shop, "unsent")
    hde.drain("shop")

    with Hde(hde.folder / "other") as other:
        other.settings = {**hde.settings, "hdeid": "01"}
        for options in ([], ["--force"]):
            assert "no other installation" in other.ctl("init", *options, expect=1).stderr
        other.ctl("drop", "--yes", "shop", expect=None)
    hde.drain_all()
    assert_equal(shop, replica)


def test_one_destinations_files_concern_it_alone(scene):
    hde = scene.hde
    side, request = hde.state / "audit.jsonl.position", hde.state / "shop/requests/replica.resync"

    def misplace_request():
        hde.ctl("resync", "--yes", "shop:audit")
        request.with_stem("audit").rename(request)

    for name, path, harm, code in [
        ("replica", request, misplace_request, "HDE00006-E"),
        ("audit", side, lambda: cut(side, 40), "HDE00006-E"),
        ("audit", side, side.unlink, "HDE03010-E"),
    ]:
        scene.queue_a_change()
        harm()
        lines = scene.audit.path.read_bytes()
        assert scene.follow(scene.stops(f"shop:{name}", path, code=code), path) == f"hdectl resync shop:{name}"
        assert scene.audit.path.read_bytes().startswith(lines)
