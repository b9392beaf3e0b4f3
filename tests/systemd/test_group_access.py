"""Readers of the files that the hardened units write, and the installed sample for logrotate."""

import json

from harness import Hde, scratch_folder
from harness.machine import NODE, add_item
from harness.receiver import Authority

SAMPLE = "/usr/share/doc/hde/examples/logrotate.conf"


def count_as_visitor(machine, path):
    return machine.run_as("visitor", "sqlite3", "-readonly", path, "SELECT count(*) FROM item").stdout.strip()


def readable_by_visitor(machine, *folders):
    files = machine.ask("find", *folders, "-type", "f").split()
    script = 'for file; do if test -r "$file"; then echo "$file"; fi; done'
    return set(machine.run_as("visitor", "sh", "-c", script, "sh", *files).stdout.split())


def with_log(database):
    return {database, f"{database}-wal", f"{database}-shm"}


def test_group_reads_only_its_files_through_restarts_and_rotations(hde, source):
    audit = "/var/lib/hde/audit.jsonl"
    hde.run("groupadd", "--users=visitor", "reports")
    hde.add_sqlite("edge", group_access="reports")
    hde.add_json_lines("audit", group_access="reports")
    hde.add_sqlite("private")
    hde.add_destination("outside", "sqlite:/srv/out/{server}/copy.db")
    hde.add_destination("beside", "jsonl:/srv/out/{server}/private.jsonl")
    hde.bring_up()
    assert count_as_visitor(hde, "/var/lib/hde/edge.db") == "3"

    hde.entry("outside")["group_access"] = "reports"
    hde.ctl("reload")
    hde.wait_for(lambda: readable_by_visitor(hde, "/srv/out") == with_log("/srv/out/shop/copy.db"))

    for _ in range(2):
        assert hde.run("logrotate", "--force", "--state=/var/lib/logrotate.state", SAMPLE).output == ""
        add_item(source)
        hde.wait()
    assert [json.loads(line)["after"]["id"] for line in hde.run_as("visitor", "cat", audit).stdout.splitlines()] == [5]

    # systemd sets the state folder's mode whenever a unit starts, and hdeprep replaces a file in it.
    hde.prep()
    hde.systemctl("restart", NODE)
    hde.settle()
    hde.systemctl("stop", NODE)
    assert count_as_visitor(hde, "/var/lib/hde/edge.db") == count_as_visitor(hde, "/srv/out/shop/copy.db") == "5"
    assert readable_by_visitor(hde, "/var/lib/hde", "/var/log/hde", "/srv/out") == {
        *with_log("/var/lib/hde/edge.db"),
        *with_log("/srv/out/shop/copy.db"),
        *(audit, f"{audit}.1", f"{audit}.2.gz"),
    }


def test_group_reads_what_a_receiver_writes(new_machine, source):
    far = new_machine()
    far.run("groupadd", "--users=visitor", "reports")
    with scratch_folder("near") as folder, Hde(folder) as near:
        near.launcher = ["nsenter", f"--net=/proc/{far.pid}/ns/net", "--"]
        authority = Authority(folder / "ca")
        tls = {}
        for name, path in authority.issue("far", host="IP:127.0.0.1").items():
            tls[name] = f"/etc/hde/{path.name}"
            far.write(tls[name], path.read_text())

        far.settings.update(servers=None, tables=None, receive={"tls": tls})
        urls = {"edge": "sqlite:/srv/edge/{server}/copy.db", "audit": "jsonl:audit.jsonl", "private": "sqlite:other.db"}
        sender_tls = authority.issue("head-office")
        for name, url in urls.items():
            group = None if name == "private" else "reports"
            far.add_destination(name, url, allow=("head-office",), group_access=group)
            near.add_destination(name, f"hde://127.0.0.1/{name}", tls=sender_tls)
        far.write_config()
        far.ctl("reload")
        far.ctl("check")
        far.systemctl("start", "hde-receive.socket")

        near.add_server("shop", source, qufiles=2, queuesize="1M")
        near.ctl("init")
        near.drain_all()

    assert count_as_visitor(far, "/srv/edge/shop/copy.db") == "3"
    expected = {*with_log("/srv/edge/shop/copy.db"), "/var/lib/hde/audit.jsonl"}
    assert readable_by_visitor(far, "/var/lib/hde", "/srv/edge") == expected
