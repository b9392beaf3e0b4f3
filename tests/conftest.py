"""Fixtures for all tests. Each pytest process has one pair of clusters, and each test new databases in them."""

import os

import pytest

from harness import Cluster, Hde, interrupt_on_sigterm, scratch_folder
from harness.usage import processor_seconds


def pytest_sessionstart():
    interrupt_on_sigterm()


@pytest.fixture(autouse=True)
def measured(record_property):
    """Puts the test's processor time in the JUnit report, from which ./run test lists the slowest tests."""
    before = processor_seconds(os.getpid())
    yield
    record_property("processor_seconds", round(processor_seconds(os.getpid()) - before, 2))


@pytest.fixture(scope="session")
def source_cluster():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def destination_cluster():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def default_settings(source_cluster, destination_cluster):
    return {cluster: dict(cluster.settings) for cluster in (source_cluster, destination_cluster)}


@pytest.fixture
def clusters(default_settings):
    """A test may stop the clusters or change their settings; they are put back after it."""
    yield
    for cluster, settings in default_settings.items():
        if not cluster.running or cluster.settings != settings:
            cluster.crash()
            cluster.settings = dict(settings)
            cluster.start()


def database_in(cluster, options=""):
    database = cluster.create_database(options=options)
    yield database
    if not cluster.running:
        cluster.start()
    database.drop()


@pytest.fixture
def source_options():
    """For the source's CREATE DATABASE."""
    return ""


@pytest.fixture
def source(clusters, source_cluster, source_options):
    yield from database_in(source_cluster, source_options)


@pytest.fixture
def replica(clusters, destination_cluster):
    yield from database_in(destination_cluster)


@pytest.fixture
def bare_hde(source, replica):
    """An installation with no server and no destination yet. Its workers end before the databases go."""
    with scratch_folder("test") as folder, Hde(folder) as installation:
        installation.settings["retry_interval"] = "1s"
        yield installation
        print(installation.transcript())  # pytest shows this if the test has failed


@pytest.fixture
def hde(bare_hde, source, replica):
    """The server `shop`, with a ring of three files of 1 MiB, and the destination `replica`. Not yet initialised."""
    bare_hde.add_server("shop", source, qufiles=3, queuesize="1M")
    bare_hde.add_destination("replica", replica.url)
    return bare_hde
