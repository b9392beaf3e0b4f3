"""Each test boots a machine of its own. The databases stay outside, and are reached through their sockets."""

import contextlib
import os
from pathlib import Path

import pytest

from harness import scratch_folder
from harness.hde import ROOT
from harness.machine import ITEM, SANITIZER_DROPIN, SANITIZER_SETTINGS, Machine, shared_cluster
from harness.process import run

# Under ./run coverage, the programs count the lines that they run in this folder.
COUNTERS = {Path(folder): folder for folder in [os.environ.get("HDE_COUNTERS")] if folder}


@pytest.fixture(scope="session")
def build():
    if os.geteuid() != 0:
        pytest.skip("booting systemd in namespaces needs root")
    return Path(os.environ.get("HDE_BUILD", ROOT / "build")).resolve()


@pytest.fixture(scope="session")
def installed_disk(build):
    with scratch_folder("installed") as disk:
        with Machine(disk, {ROOT: str(ROOT), build: str(build), **COUNTERS}) as machine:
            machine.run("meson", "install", "--no-rebuild", "-C", str(build))
            machine.write(SANITIZER_DROPIN, SANITIZER_SETTINGS + "".join(f"BindPaths={at}\n" for at in COUNTERS))
            machine.run("useradd", "--password=*", "--create-home", "--groups=hde", "ops")
            machine.run("useradd", "--password=*", "visitor")
        yield disk


@pytest.fixture(scope="session")
def shop_cluster(build):
    with shared_cluster() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def replica_cluster(build):
    with shared_cluster() as cluster:
        yield cluster


@pytest.fixture
def cleanup():
    """Databases are dropped after the machines that use them have gone, whichever was made first."""
    with contextlib.ExitStack() as databases, contextlib.ExitStack() as machines:
        yield {"databases": databases, "machines": machines}


@pytest.fixture
def new_database(cleanup):
    def make(cluster):
        database = cleanup["databases"].enter_context(cluster.database())
        cleanup["databases"].callback(lambda: cluster.running or cluster.start())
        return database

    return make


@pytest.fixture
def source(new_database, shop_cluster):
    database = new_database(shop_cluster)
    database.sql(f"{ITEM}; INSERT INTO item (name) VALUES ('apple'), ('bread'), ('cheese')")
    return database


@pytest.fixture
def replica(new_database, replica_cluster):
    return new_database(replica_cluster)


@pytest.fixture
def new_machine(cleanup, installed_disk, shop_cluster, replica_cluster):
    usual_binds = {shop_cluster.folder / "sockets": "/srv/shop", replica_cluster.folder / "sockets": "/srv/replica"}

    def boot(binds=usual_binds):
        disk = cleanup["machines"].enter_context(scratch_folder("machine"))
        run(["cp", "--archive", f"{installed_disk}/.", disk])
        return cleanup["machines"].enter_context(Machine(disk, binds | COUNTERS))

    return boot


@pytest.fixture
def hde(new_machine, source, replica):
    """A machine with the server `shop`, a ring of three files of 1 MiB, and the destination `replica`."""
    machine = new_machine()
    machine.add_server("shop", source, url=machine.url(source), qufiles=3, queuesize="1M")
    machine.add_destination("replica", machine.url(replica))
    return machine
