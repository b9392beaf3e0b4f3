"""A JSON Lines file that is rotated by the real logrotate, with the sample that hde ships."""

import gzip
import itertools
import json
import os
import shutil
import signal
import threading

import pytest

from harness import JsonLinesFile, Process, assert_equal, wait_for
from harness.faults import Faulty
from harness.hde import ROOT
from harness.process import run
from shop import add_bulk, add_item

ROTATED = "HDE09040-I"


class RotatedFile(JsonLinesFile):
    """The file and those that it has been rotated to, read as one."""

    def __init__(self, hde, file, *directives):
        super().__init__(hde.folder / "joined.jsonl")
        self.live, self.folder = file.path, hde.folder
        # The sample as it is, but for the folder and the user. Later directives override earlier ones.
        sample = (ROOT / "config/logrotate.conf").read_text()
        sample = sample.replace("/var/lib/hde", str(self.live.parent)).replace("su hde hde", "")
        (self.folder / "logrotate.conf").write_text(sample.replace("}", "\n".join([*directives, "}"])))

    def rotate(self):
        program = shutil.which("logrotate", path="/usr/sbin:/sbin:/usr/bin")
        done = run([program, "--force", f"--state={self.folder}/logrotate.state", self.folder / "logrotate.conf"])
        assert done.output == ""

    def archives(self):
        """The oldest first."""
        found = self.live.parent.glob(f"{self.live.name}.[0-9]*")
        return sorted(found, key=lambda path: -int(path.name.removesuffix(".gz").rpartition(".")[2]))

    def events(self):
        parts = [gzip.decompress(p.read_bytes()) if p.suffix == ".gz" else p.read_bytes() for p in self.archives()]
        self.path.write_bytes(b"".join(parts) + (self.live.read_bytes() if self.live.exists() else b""))
        return super().events()


@pytest.fixture(params=["create", "nocreate"])
def creation(request):
    return request.param


def only_file(hde, *directives):
    hde.settings["destinations"].clear()
    return RotatedFile(hde, hde.add_json_lines("audit"), *directives)


def problems(hde):
    workers = [process for process in hde.processes if "hded" in process.command]
    return [message for worker in workers for kind in ("-W", "-E") for message in worker.messages(kind)]


@pytest.mark.parametrize("way", ["own sender", "pooled", "receiver"])
def test_file_of_a_busy_sender_is_continued(request, hde, shop, creation, way):
    if way == "receiver":
        far = request.getfixturevalue("far")
        audit = RotatedFile(hde, far.add_json_lines("audit"), creation)
        far.serve_alone(hde, "audit")
    else:
        audit = only_file(hde, creation)
    hde.settings.update({"sendcontrol": "sendmst", "sendprocnum": 1} if way == "pooled" else {})
    hde.ctl("init")
    hde.start("shop")
    if way == "pooled":
        hde.spawn("hded", "sendmaster", "shop")
    hde.start("shop:1" if way == "pooled" else "shop:audit")
    hde.wait()

    enough = threading.Event()

    def write():
        while not enough.wait(0.01):
            add_bulk(shop, 5, transaction_kib=5)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        for _ in range(3):
            audit.rotate()
            wait_for(lambda: audit.live.exists() and audit.live.stat().st_size > 0, "lines in the new file")
    finally:
        enough.set()
        writer.join()

    hde.wait()
    assert_equal(shop, audit)
    assert [path.name for path in audit.archives()] == ["audit.jsonl.3.gz", "audit.jsonl.2.gz", "audit.jsonl.1"]
    assert problems(hde) == []


def test_idle_sender_lets_go_of_the_moved_file(hde, shop, creation):
    audit = only_file(hde, creation)
    hde.ctl("init")
    sender = hde.start_all()["shop:audit"]
    hde.wait()

    audit.rotate()
    assert "audit.jsonl was moved" in sender.wait_for_message(ROTATED)
    held = [os.path.realpath(entry) for entry in os.scandir(f"/proc/{sender.pid}/fd")]
    assert str(audit.live) in held and str(audit.archives()[0]) not in held

    add_item(shop)
    hde.wait()
    assert [json.loads(line)["op"] for line in audit.live.read_text().splitlines()] == ["c"]
    assert_equal(shop, audit)


def test_stopped_sender_goes_on_with_what_the_ring_holds(hde, shop, set_up, creation):
    audit = only_file(hde, creation, "ifempty")
    set_up()
    shop.sql("UPDATE item SET name = upper(name)")
    hde.drain("shop")

    audit.rotate()
    audit.rotate()
    hde.ctl("check")
    hde.drain("shop:audit").message(ROTATED)
    assert [json.loads(line)["op"] for line in audit.live.read_text().splitlines()] == ["u"] * 4
    assert_equal(shop, audit)


@pytest.mark.parametrize("call", ["sendfile", "fdatasync"])
def test_sender_killed_at_any_step_leaves_each_line_once_in_the_compressed_files(hde, shop, set_up, call):
    audit = only_file(hde, "nodelaycompress", "rotate 100")
    set_up()

    for number in itertools.count(1):
        add_bulk(shop, 600, transaction_kib=600)
        hde.drain("shop")
        sender = Faulty(hde, f"{call}:signal=KILL", number, "hded", "send", "--drain", "shop:audit")
        sender.finish()
        audit.rotate()
        hde.drain("shop:audit")
        assert_equal(shop, audit)
        if not sender.struck:
            break
    assert number > 3
    assert problems(hde) == []


def test_first_copy_that_is_killed_leaves_nothing_in_the_moved_file(hde, shop):
    audit = only_file(hde, "nodelaycompress", "ifempty")
    add_bulk(shop, 2000, transaction_kib=2000)
    hde.ctl("init")

    spool = audit.live.with_name("audit.jsonl.pending")
    kill = [f"--trace-path={spool}", "--inject=pwrite64:signal=KILL:when=3"]
    strace = ["strace", "--daemonize", f"--output={hde.folder}/strace", *kill]
    Process([*strace, hde.programs / "hded", "send", "--drain", "shop:audit"], env=hde.env).wait(-9)
    assert spool.stat().st_size > 400_000

    audit.rotate()
    hde.drain_all()
    assert gzip.decompress(audit.archives()[0].read_bytes()) == b""
    assert_equal(shop, audit)


@pytest.mark.parametrize("running", [True, False], ids=["running", "stopped"])
def test_copytruncate_stops_the_sender_and_names_the_way_on(hde, shop, set_up, running):
    audit = only_file(hde, "copytruncate")
    set_up()
    if running:
        sender = hde.start("shop:audit")
        hde.wait_for_state("shop:audit", "running")
    audit.rotate()
    if not running:
        sender = hde.start("shop:audit")
    sender.wait(65)
    sender.only_error("HDE03010-E", "audit.jsonl was truncated in place", "without copytruncate", "move this file away")

    add_item(shop)
    audit.live.unlink()
    hde.drain_all()
    assert_equal(shop, audit)


def test_resync_of_a_truncated_file_first_delivers_what_the_ring_holds(hde, shop, set_up):
    audit = only_file(hde, "copytruncate")
    set_up()
    shop.sql("UPDATE item SET name = upper(name)")
    hde.drain("shop")
    audit.rotate()
    hde.drain("shop:audit", expect=65)

    hde.ctl("resync", "--yes", "shop:audit")
    hde.start_all()
    hde.wait()
    assert "".join(json.loads(line)["op"] for line in audit.live.read_text().splitlines()) == "uuuu" "t" "rrrr"
    assert_equal(shop, audit)


def test_truncation_just_before_a_write_is_noticed(hde, shop, set_up):
    audit = only_file(hde)
    set_up()
    add_item(shop)
    hde.drain("shop")

    # The call fails as if interrupted, and the sender is held until the file has been truncated.
    sender = Faulty(hde, "sendfile:error=EINTR:signal=STOP", 1, "hded", "send", "--drain", "shop:audit")
    wait_for(lambda: "stopped by SIGSTOP" in (hde.folder / "strace").read_text())
    os.truncate(audit.live, 0)
    sender.signal(signal.SIGCONT)
    sender.wait(65)
    for stopped in (sender, hde.drain("shop:audit", expect=65)):
        stopped.only_error("HDE03010-E", "truncated in place")
