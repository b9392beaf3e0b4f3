"""The package that ./run deb has built: installed, upgraded, removed and purged."""

import concurrent.futures
import contextlib
import re
import shutil
import threading

import pytest

from harness import Hde, Page, SqliteFile, assert_equal, scratch_folder
from harness.hde import ROOT
from harness.machine import EXTRACTOR, NODE, SENDER, add_item
from harness.process import run
from harness.receiver import Authority

MASTER, RECEIVER, SOCKET = "hde-master.service", "hde-receive.service", "hde-receive.socket"


@pytest.fixture(autouse=True)
def package(machine, downloads):
    """It is in /srv/downloads, also as hde.deb, and dpkg there knows the packages whose files the machine has."""
    (built,) = (ROOT / "build-deb").glob("hde_*.deb")
    for name in (built.name, "hde.deb"):
        shutil.copy(built, downloads / name)
    run(["cp", "--archive", "/var/lib/dpkg", machine.path("/var/lib")])
    # What a container's image sets, and a real machine does not have.
    machine.run("sh", "-c", "rm -f /usr/sbin/policy-rc.d /etc/dpkg/dpkg.cfg.d/* /etc/apt/apt.conf.d/*")
    # Without sources, apt knows only what is installed.
    machine.run("sh", "-c", "rm -rf /etc/apt/sources.list*; mkdir -p /var/lib/apt /var/cache/apt /var/log/apt")
    return built


@pytest.fixture
def newer(downloads):
    """The name of the same package with a higher version."""
    run(["dpkg-deb", "--raw-extract", downloads / "hde.deb", downloads / "newer"])
    run(["sed", "-i", "s/^Version: .*/&+1/", downloads / "newer/DEBIAN/control"])
    run(["dpkg-deb", "--build", "-Znone", downloads / "newer", downloads / "newer.deb"])
    return "newer.deb"


def install(machine, name="hde.deb"):
    return machine.run("dpkg", "--install", f"/srv/downloads/{name}")


def bring_up(machine, source, replica):
    install(machine)
    machine.ctl("init", "--from", machine.url(source, "postgres:secret"), "--to", machine.url(replica))
    machine.systemctl("enable", "--now", NODE)
    machine.settle()


def running(machine):
    """Each unit with the id of its process. hde-workers@ never has one."""
    lines = machine.ask("systemctl", "list-units", "--state=active,activating", "--plain", "--no-legend", "hde-*")
    units = re.findall(r"^(?!hde-workers@)\S+", lines, re.MULTILINE)
    return {unit: machine.show(unit, "MainPID") for unit in units}


@contextlib.contextmanager
def written_to(source):
    done = threading.Event()

    def write():
        while not done.is_set():
            add_item(source)

    with concurrent.futures.ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            yield
        finally:
            done.set()
        writer.result()


def test_installing_as_the_readme_says_makes_everything_ready_and_starts_nothing(machine, package):
    depends = run(["dpkg-deb", "--field", package, "Depends"]).stdout
    assert {"polkitd", "dbus-system-bus", "systemd", "libpq5"} <= set(re.findall(r"[\w.+-]+", depends))

    readme = Page("../README.md", machine, {"./": "/srv/downloads/"}, stand_ins={"./run deb --no-tests": lambda: None})
    (apt,) = readme.run("1. Install")
    assert "hdectl init --from URL --to URL" in apt.stdout
    assert machine.ask("stat", "--format=%U:%G %a", "/var/lib/hde") == "hde:hde 750\n"
    assert "Wrong usage" in machine.ask("journalctl", "--list-catalog")
    listed = machine.ask("dpkg", "--listfiles", "hde").split()
    for path in ("man/man1/hdectl.1.gz", "bash-completion/completions/hdectl", "doc/hde/examples/alerts.yml"):
        assert f"/usr/share/{path}" in listed
    machine.ctl("status", expect=78).only_error("HDE00002-E", "hdectl init --from")

    assert running(machine) == {}
    machine.reboot()
    assert running(machine) == {}

    assert "hde:" not in machine.run("dpkg", "--purge", "hde").output
    assert machine.ask("find", "/etc", "/var/lib", "/var/log", "/usr/lib/systemd", "-name", "hde*") == ""


def test_an_upgrade_restarts_what_was_running_and_loses_nothing(machine, source, replica, newer):
    bring_up(machine, source, replica)
    machine.config.write_text(machine.config.read_text().replace(
        '{ name = "replica"', '{ name = "edge"; url = "sqlite:edge.db"; }, { name = "replica"'))
    machine.ctl("reload")
    machine.wait()
    machine.ctl("stop", "shop:edge")
    before, config = running(machine), machine.config.read_text()
    assert before.keys() == {MASTER, NODE, EXTRACTOR, SENDER}

    with written_to(source):
        assert "hde:" not in install(machine, newer).output

    after = running(machine)
    assert after.keys() == before.keys() and machine.config.read_text() == config
    assert {machine.ask("readlink", f"/proc/{pid}/exe") for pid in after.values()} == {"/usr/bin/hded\n"}
    assert not set(after.values()) & set(before.values())
    machine.wait("shop:replica")
    assert_equal(source, replica)
    assert len(machine.journal("HDE03011-I")) == 2, "nothing is copied again"

    # A node that is enabled but stopped stays so, and a worker that runs without it is restarted all the same.
    machine.systemctl("stop", NODE)
    machine.systemctl("start", EXTRACTOR)
    before = running(machine)
    install(machine, newer)
    after = running(machine)
    assert after.keys() == {MASTER, EXTRACTOR} and after[EXTRACTOR] != before[EXTRACTOR]

    # One that cannot start again is named, and the package is set up nonetheless.
    machine.systemctl("start", NODE)
    machine.config.write_text("nonsense")
    assert f"{NODE} has not started again" in install(machine, newer).stderr


def test_a_receiver_is_upgraded_under_its_sender_and_purged_without_a_word_of_slots(machine, source, replica, newer):
    install(machine)
    with scratch_folder("near") as folder, Hde(folder) as near:
        near.programs = ROOT / "build-deb/hde/debian/hde/usr/bin"
        near.launcher = ["nsenter", f"--net=/proc/{machine.pid}/ns/net", "--"]
        authority = Authority(folder / "ca")
        sender_tls = authority.issue("head-office")
        tls = {name: path.name for name, path in authority.issue("far", host="IP:127.0.0.1").items()}
        for name in tls.values():
            machine.write(f"/etc/hde/{name}", (authority.folder / name).read_text())
        machine.settings.update(servers=None, tables=None, receive={"tls": tls})
        machine.add_destination("replica", machine.url(replica), allow=("head-office",))
        machine.add_destination("edge", "sqlite:edge.db", allow=("head-office",))
        machine.write_config()
        machine.systemctl("enable", "--now", SOCKET)

        # The socket alone is no reason to start the service.
        install(machine, newer)
        assert running(machine).keys() == {SOCKET}

        near.settings["retry_interval"] = "200ms"
        near.add_server("shop", source, qufiles=2, queuesize="4M")
        for name in ("replica", "edge"):
            near.add_destination(name, f"hde://127.0.0.1/{name}", tls=sender_tls)
        near.ctl("init")
        workers = near.start_all()
        near.wait()
        before = running(machine)

        with written_to(source):
            assert "hde:" not in install(machine, newer).output
        near.wait()
        after = running(machine)
        assert after.keys() == {RECEIVER, SOCKET} and after[RECEIVER] != before[RECEIVER]
        assert machine.ask("readlink", f"/proc/{after[RECEIVER]}/exe") == "/usr/bin/hded\n"
        assert_equal(source, replica, SqliteFile(machine.state / "edge.db"))
        for name in ("replica", "edge"):
            assert len(workers[f"shop:{name}"].messages("HDE03011-I")) == 1, "nothing is copied again"

        said = machine.run("dpkg", "--purge", "hde").stderr
        assert "hdectl drop SERVER:DEST" in said and "slot" not in said
        assert running(machine) == {} and (machine.state / "edge.db").exists()
        assert machine.ask("find", "/etc/systemd", "-name", "hde*") == ""


def test_the_manuals_way_out_leaves_nothing_behind(machine, source, replica):
    bring_up(machine, source, replica)
    add_item(source)

    purge = Page("installing.md", machine, {"apt-get": "apt-get --yes"}).run("Leaving nothing behind", typed="y")[-1]
    assert "hde:" not in purge.output
    assert_equal(source, replica)
    assert source.slots() == source.publications() == []
    assert machine.ask("find", "/etc", "/var", "-name", "hde*") == ""


def test_a_purge_keeps_unsent_changes_and_warns_of_the_slot(machine, source, replica):
    bring_up(machine, source, replica)
    machine.systemctl("enable", "--now", "hde-metrics.timer")
    machine.ctl("stop", "shop:replica")
    add_item(source, "unsent")
    machine.wait_for(lambda: machine.status("shop:replica")["backlog_bytes"] > 0)

    assert "still has the slot hde_00_shop" in machine.run("dpkg", "--remove", "hde").stderr
    assert running(machine) == {}
    said = machine.run("dpkg", "--purge", "hde").stderr
    assert "SELECT pg_drop_replication_slot('hde_00_shop');" in said
    assert re.search(r"the ring of shop has \d+ bytes of changes that replica was not sent", said)
    assert source.slots() == ["hde_00_shop"]
    assert machine.ask("find", "/etc", "-name", "hde*") == ""

    # The way back that it names.
    (backup,) = re.findall(r"move the files in (\S+) to /etc/hde", said)
    assert machine.ask("stat", "--format=%a", backup) == "700\n"
    install(machine)
    machine.run("sh", "-c", f"mv {backup}/* /etc/hde")
    machine.ctl("reload")
    machine.ctl("start")
    machine.settle()
    assert_equal(source, replica)

    # Once it is dropped there is nothing to warn of, and only what is not hde's stays.
    machine.ctl("stop")
    machine.ctl("drop", "--yes", "shop")
    destinations = ["/var/lib/hde/edge.db", "/var/log/hde/audit.jsonl"]
    for path in destinations:
        machine.write(path, "a destination")
    said = machine.run("dpkg", "--purge", "hde").stderr
    assert "slot" not in said and "/var/lib/hde is not empty" in said
    assert machine.ask("find", "/var/lib/hde", "/var/log/hde", "/var/backups", "-type", "f").split() == destinations
    assert not machine.path("/etc/hde").exists()


def test_a_purge_warns_also_when_the_configuration_cannot_be_read(machine, source, replica):
    bring_up(machine, source, replica)
    machine.config.write_text("nonsense")

    assert "each source still has a slot" in machine.run("dpkg", "--purge", "hde").stderr
    assert running(machine) == {} and (machine.state / "shop/queue.001").exists()
