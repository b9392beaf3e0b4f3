"""What is installed, how the units are confined, and what the drop-ins let through."""

import re

import pytest

from harness import JsonLinesFile, SqliteFile, assert_equal, scratch_folder
from harness.process import run
from harness.machine import EXTRACTOR, NODE, SANITIZER_DROPIN, SENDER, add_item

UNITS = ["hde-master.service", "hde-metrics.service", NODE, EXTRACTOR, SENDER, "hde-sendmaster@shop.service",
         "hde-workers@node.service"]
UNIT_FILES = [f"/usr/lib/systemd/system/{re.sub('@.*[.]', '@.', unit)}" for unit in UNITS]


def test_install_below_destdir_puts_each_file_in_its_place(build):
    with scratch_folder("destdir") as root:
        run(["meson", "install", "--no-rebuild", "--quiet", "-C", build, "--destdir", root])
        installed = {str(path.relative_to(root)) for path in root.rglob("*")}
        unit = (root / "usr/lib/systemd/system/hde-send@.service").read_text()

    assert "ExecStart=/usr/bin/hded send %i" in unit
    assert installed >= {
        *(f"usr/bin/{name}" for name in ("hded", "hdectl", "hdeprep")),
        *(path[1:] for path in UNIT_FILES),
        *(f"usr/share/dbus-1/interfaces/org.hde.{name}1.xml" for name in ("Master", "Node", "Server", "Sender")),
        "usr/libexec/hde/stop-workers",
        "usr/lib/sysusers.d/hde.conf",
        "usr/lib/tmpfiles.d/hde.conf",
        "usr/share/dbus-1/system.d/org.hde.conf",
        "usr/share/dbus-1/system-services/org.hde.Master1.service",
        "usr/share/polkit-1/rules.d/50-hde.rules",
    }


def test_units_are_valid_and_hardened(new_machine):
    machine = new_machine()
    machine.path(SANITIZER_DROPIN).unlink()
    machine.systemctl("daemon-reload")

    assert machine.run("systemd-analyze", "verify", "--man=no", *UNIT_FILES).output == ""
    for unit in UNITS:
        report = machine.ask("systemd-analyze", "security", unit)
        assert float(re.search(r"Overall exposure level for \S+ (\d+\.\d)", report)[1]) <= 2.0, report


def test_queue_files_state_and_destinations_may_lie_anywhere(hde, source, replica):
    hde.run("ln", "-s", "/etc", "/srv/link")
    hde.run("chown", "-h", "hde", "/srv/link")
    hde.run("mkdir", "/srv/a\tb")
    hde.run("ln", "-s", "/srv/a\tb", "/srv/odd")
    for path, words in (("/srv/link/state", "chown -h root /srv/link"), ("/srv/odd", "no control characters")):
        hde.settings["statedir"] = path
        hde.ctl("init", expect=78).only_error("HDE00002-E", words)
    assert not hde.path("/etc/state").exists()

    hde.settings["statedir"] = "/srv/hde state"
    hde.settings["logdir"] = "/var/tmp/hde-log"
    server = hde.entry("shop")
    del server["qufiles"]
    server.update(qufile001="/mnt/a 100%i/shop.q", qufile002='/home/hde "queue"/shop.q')
    hde.add_destination("edge", "sqlite:/tmp/edge %n/edge.db")
    hde.bring_up()

    hde.add_destination("audit", "jsonl:/opt/audit/{server}.jsonl")
    hde.ctl("reload")
    add_item(source)
    hde.wait()
    root = hde.folder / "root"
    assert_equal(source, replica, JsonLinesFile(root / "opt/audit/shop.jsonl"))
    assert_equal(source, SqliteFile(root / "tmp/edge %n/edge.db"))
    assert "capture shop" in hde.path("/var/tmp/hde-log/node.trc1").read_text()

    # A running sender moves to a folder that its unit could not write to.
    hde.run("install", "--directory", "--owner=hde", "/opt/moved")
    hde.entry("audit")["url"] = "jsonl:/opt/moved/{server}.jsonl"
    hde.ctl("reload")
    hde.ctl("resync", "shop:audit")
    hde.wait_for(lambda: (root / "opt/moved/shop.jsonl").exists() and hde.status("shop:audit")["state"] == "running")
    hde.wait()
    assert_equal(source, JsonLinesFile(root / "opt/moved/shop.jsonl"))


@pytest.fixture
def logins(hde, source, replica):
    """Both databases want a password."""
    hde.entry("shop")["url"] = hde.url(source, source.cluster.create_role("at-the-shop", "SUPERUSER"))
    hde.entry("replica")["url"] = hde.url(replica, replica.cluster.create_role("at-the-replica", "SUPERUSER"))


def test_passwords_come_from_the_credential_stores(hde, source, replica, logins):
    hde.write("/etc/credstore/shop.pw", "at-the-shop\n", 0o600)
    hde.entry("shop")["passwordfile"] = "shop.pw"
    hde.write("/root/plain", "at-the-replica", 0o600)
    hde.path("/etc/credstore.encrypted").mkdir(exist_ok=True)
    sealed = "/etc/credstore.encrypted/hde.destination.replica"
    hde.run("systemd-creds", "encrypt", "--with-key=host", "/root/plain", sealed)

    hde.bring_up()
    assert_equal(source, replica)
    assert hde.journal("KFRB00868-W") == []
    assert [path.name for path in hde.path(f"/run/credentials/{EXTRACTOR}").glob("hde.dest*")] == []
    assert "at-the-" not in hde.ask("journalctl") + hde.ask("ps", "axww") + hde.ctl("status", "--json").stdout


def test_passwords_come_from_a_file_in_a_home_folder_and_from_the_operators_own_dropin(hde, source, replica, logins):
    hde.write("/home/secrets/shop.pw", "at-the-shop\n")
    hde.entry("shop")["passwordfile"] = "/home/secrets/shop.pw"
    hde.write("/root/replica.pw", "at-the-replica\n", 0o600)
    hde.write(
        f"/etc/systemd/system/{SENDER}.d/password.conf",
        "[Service]\nLoadCredential=hde.destination.replica:/root/replica.pw\n",
    )

    hde.bring_up()
    assert_equal(source, replica)
