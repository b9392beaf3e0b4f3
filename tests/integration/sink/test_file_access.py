"""Who can read a destination that is a file, how large SQLite's log stays, and which errors a sender waits out."""

import contextlib
import grp
import os
import pwd
import sqlite3
import struct

import pytest

from harness import Process, assert_equal, wait_for
from shop import add_item

MIB = 2**20
# Two accounts that every Debian has, each with a group of its own.
READER, OTHER = "daemon", "bin"

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="acting as other users needs root")


def attempt(user, *command):
    process = Process(command, user=pwd.getpwnam(user))
    process.wait(None)
    return process


def count_as(user, file):
    return attempt(user, "sqlite3", "-readonly", file.path, "SELECT count(*) FROM item").output.strip()


def readable_by(user, folder):
    """Without listing the folders, which the user may not be allowed to do."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    found = attempt(user, "sh", "-c", 'for file; do test -r "$file" && echo "$file"; done', "sh", *files)
    return {os.path.relpath(line, folder) for line in found.stdout.splitlines()}


@pytest.fixture
def files_only(hde):
    hde.settings["destinations"].clear()
    hde.folder.chmod(0o755)
    return hde


@as_root
@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_reader_opens_the_database_while_the_sender_is_away(files_only, shop, ending):
    hde = files_only
    edge = hde.add_sqlite("edge", group_access=READER)
    hde.ctl("init")
    sender = hde.start_all()["shop:edge"]
    hde.wait()
    assert count_as(READER, edge) == "3"

    add_item(shop)
    hde.wait()
    getattr(sender, ending)()
    assert count_as(READER, edge) == "4"
    hde.ctl("check")
    assert count_as(READER, edge) == "4"
    assert attempt(READER, "sqlite3", edge.path, "DELETE FROM item").status != 0
    assert "unable to open" in count_as(OTHER, edge)


@as_root
def test_each_group_reads_its_own_files_and_nothing_else(files_only, shop, set_up):
    hde = files_only
    hde.add_sqlite("edge", group_access=READER)
    hde.add_destination("audit", "jsonl:logs/{server}/audit.jsonl", group_access=OTHER)
    hde.add_sqlite("private")
    set_up()

    # These files are made after the folder was opened to the groups.
    hde.add_sqlite("later")
    hde.prep()
    (hde.state / "logs/shop/audit.jsonl").rename(hde.state / "logs/shop/audit.jsonl.1")
    hde.drain_all()

    assert readable_by(READER, hde.state) == {"edge.db", "edge.db-wal", "edge.db-shm"}
    assert readable_by(OTHER, hde.state) == {"logs/shop/audit.jsonl", "logs/shop/audit.jsonl.1"}
    assert readable_by("nobody", hde.state) == set()


@as_root
def test_group_loses_its_access_with_the_setting(files_only, set_up):
    hde = files_only
    hde.add_json_lines("audit", group_access=READER)
    set_up()
    assert readable_by(READER, hde.state) == {"audit.jsonl"}

    hde.entry("audit")["group_access"] = OTHER
    hde.drain("shop:audit")
    assert (readable_by(READER, hde.state), readable_by(OTHER, hde.state)) == (set(), {"audit.jsonl"})

    del hde.entry("audit")["group_access"]
    hde.drain("shop:audit")
    assert readable_by(OTHER, hde.state) == set()


@as_root
@pytest.mark.parametrize("setting", [None, READER])
def test_entries_that_an_operator_has_made_stay(files_only, set_up, setting):
    hde = files_only
    audit = hde.add_json_lines("audit", group_access=setting)
    set_up()

    # As by setfacl -m u:OWNER:rw,g:OTHER:r. Each entry is a tag, permissions and an id.
    gid, none = grp.getgrnam(OTHER).gr_gid, 2**32 - 1
    entries = [(1, 6, none), (2, 6, os.geteuid()), (4, 4, none), (8, 4, gid), (16, 6, none), (32, 0, none)]
    packed = [struct.pack("<HHI", *entry) for entry in entries]
    os.setxattr(audit.path, "system.posix_acl_access", struct.pack("<I", 2) + b"".join(packed))
    for _ in range(2):
        hde.drain("shop:audit")
    assert packed[3] in os.getxattr(audit.path, "system.posix_acl_access")


@pytest.mark.parametrize("kind", ["sqlite", "jsonl"])
def test_unknown_group_is_named_by_check_and_stops_the_sender(files_only, shop, kind):
    hde = files_only
    hde.add_destination("edge", f"{kind}:edge")
    hde.ctl("init")
    hde.entry("edge")["group_access"] = "no-such-group"
    for command in (hde.ctl("check", expect=78), hde.drain("shop:edge", expect=78)):
        command.only_error("HDE00002-E", "hde.conf:", "no-such-group, which does not exist", "groupadd")


def test_check_names_a_folder_that_keeps_the_group_out(files_only, shop):
    hde = files_only
    group = next(group for group in grp.getgrall() if group.gr_gid != os.getegid())
    hde.add_sqlite("edge", group_access=group.gr_name)
    hde.ctl("check")
    hde.folder.chmod(0o750)
    hde.ctl("check", expect=78).only_error("HDE00002-E", f"may not enter {hde.folder}.", "chmod o+x")


def test_log_shrinks_after_a_large_commit_once_no_reader_needs_it(files_only, shop):
    hde = files_only
    edge = hde.add_sqlite("edge")
    log = hde.state / "edge.db-wal"
    shop.sql("INSERT INTO item (name) SELECT repeat('x', 100000) FROM generate_series(1, 200)")
    hde.ctl("init")
    hde.start_all()
    hde.wait()
    assert edge.path.stat().st_size > 18 * MIB and log.stat().st_size < MIB

    with contextlib.closing(sqlite3.connect(edge.path, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM item")
        shop.sql("INSERT INTO item (name) SELECT repeat('y', 100000) FROM generate_series(1, 200)")
        hde.wait()
        assert log.stat().st_size > 18 * MIB
    wait_for(lambda: log.stat().st_size < MIB)
    assert_equal(shop, edge)


@pytest.mark.parametrize("kind", ["sqlite", "jsonl"])
def test_what_waiting_cannot_cure_stops_the_sender(files_only, shop, set_up, kind):
    hde = files_only
    destination = hde.add_destination("edge", f"{kind}:edge")
    set_up()
    file = hde.state / "edge"

    def stops(code, *words, launcher=()):
        hde.launcher = list(launcher)
        sender = hde.start("shop:edge")
        hde.launcher = []
        sender.wait(78)
        sender.only_error(code, *words)
        assert code in hde.status("shop:edge")["last_error"]

    # Without this capability, root is bound by a file's mode like any other owner.
    file.chmod(0o400)
    ordinary = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    stops("HDE03004-E", str(file), "Permission denied", "write to that file", launcher=ordinary)
    file.chmod(0o640)

    shop.sql("INSERT INTO item (name) SELECT repeat('x', 100000) FROM generate_series(1, 15)")
    hde.drain("shop")
    small_files = ["env", "--ignore-signal=XFSZ", "prlimit", f"--fsize={MIB}"]
    stops("HDE09021-E", "File too large", "LimitFSIZE", launcher=small_files)
    hde.drain("shop:edge")

    destination["url"] = f"{kind}:edge/below"
    stops("HDE00002-E", "Not a directory", "url")
    (hde.state / "folder").mkdir()
    destination["url"] = f"{kind}:folder"
    stops("HDE00002-E", "folder", "url")
