"""Short seeded forms of ./run soak faults, sweep and limits, and the faults that have a message of their own."""

import contextlib
import shutil
import signal

import pytest

from harness import Cluster, Hde, JsonLinesFile, SqliteFile, assert_equal, scratch_folder
from harness.disk import Disk, why_no_disks
from harness.faults import Faulty
from harness.proxy import Proxy
from shop import ITEM, add_bulk, add_item
from soak import limits
from soak.copies import CopyRound
from soak.faults import fault_round
from soak.sweep import SUBJECTS, sweep


@pytest.fixture(scope="module")
def tcp_clusters():
    with Cluster(tcp=True) as source, Cluster(tcp=True) as destination:
        yield source, destination


@pytest.fixture
def disks():
    if reason := why_no_disks():
        pytest.skip(reason)


@pytest.mark.long
@pytest.mark.parametrize("seed", [0, 3], ids=["nodemst", "sendmst"])
def test_random_faults_lose_double_and_reorder_nothing(tcp_clusters, seed):
    done = fault_round(tcp_clusters, seed, 16)
    assert done["faults during first copies"] > 0 and done["transactions"] > 0
    assert done["kill"] > 0 and done["crash"] > 0
    if reason := why_no_disks():
        pytest.skip(f"passed, but {reason}")
    assert done["cut power"] > 0


@pytest.mark.long
def test_random_faults_during_copies_in_ranges_lose_nothing(tcp_clusters):
    done = fault_round(tcp_clusters, 0, 13, CopyRound)
    assert done["comparisons after copies"] > 0 and done["transactions"] > 0


@pytest.mark.parametrize("name, count", [("init", 1), ("prep", 1), ("resize", 2), ("extractor", 1), ("sender", 1)])
def test_failed_call_is_reported_and_loses_nothing(bare_hde, source, replica, name, count):
    subject = SUBJECTS[name](bare_hde, source, replica)
    assert sweep(subject, subject.faults[:1 if name in ("extractor", "sender") else None], 0, count).total() > 0


def test_full_disks_are_reported_once_and_waited_out(disks, shop):
    with scratch_folder("disk") as folder, contextlib.ExitStack() as stack:
        state, files = (stack.enter_context(Disk(folder / name, 64)) for name in ("state", "files"))
        hde = stack.enter_context(Hde(folder))
        hde.settings["retry_interval"] = "100ms"
        hde.add_server("shop", shop, qufiles=2, queuesize="1M")
        hde.add_destination("edge", f"sqlite:{files.folder}/edge.db")
        hde.add_destination("audit", f"jsonl:{files.folder}/audit.jsonl")
        hde.ctl("init")
        extractor, *senders = hde.start_all().values()
        hde.wait()

        state.fill(leave_bytes=300_000)
        files.fill(leave_bytes=300_000)
        add_bulk(shop, 3000, transaction_kib=3000)
        extractor.wait_for_message("HDE08020-W")
        hde.wait_for(lambda: hde.ctl("trace").stdout.count("to queue file 2") >= 3, "more tries")
        hde.wait_for_state("shop", "queue-full")
        assert "HDE08020-W" in hde.status("shop")["last_error"]

        state.empty()
        extractor.wait_for_message("HDE08021-I")
        for sender in senders:
            sender.wait_for_message("HDE03002-W")
        files.empty()
        hde.wait()

        assert_equal(shop, SqliteFile(files.folder / "edge.db"), JsonLinesFile(files.folder / "audit.jsonl"))
        extractor.message("HDE08020-W", "overflow", "No space left", "Free some space")
        for sender in senders:
            sender.message("HDE03002-W", "Free some space")
        assert hde.status("shop")["last_error"] is None


def test_disk_too_full_for_the_prep_file_is_reported_once_too(hde, shop, set_up):
    hde.settings.update(schemachange="follow", retry_interval="100ms")
    set_up()
    extractor = Faulty(hde, "rename:error=ENOSPC", 1, "hded", "capture", "shop", lasting=True)
    hde.wait_for_state("shop", "running")
    shop.sql("CREATE TABLE later (id int PRIMARY KEY)")
    hde.wait_for(lambda: extractor.n_calls >= 3, "more tries")
    assert (len(extractor.messages("HDE08020-W")), extractor.messages("HDE08021-I")) == (1, [])
    assert {hde.status("shop")["state"] for _ in range(10)} == {"queue-full"}


@pytest.mark.parametrize("case", limits.CASES)
def test_limits_in_their_short_form(bare_hde, source, replica, case, monkeypatch):
    # The sanitizers take memory, and the other tests time.
    monkeypatch.setattr(limits, "BASE_BYTES", 1 << 30)
    monkeypatch.setattr(limits, "SHUTDOWN_SECONDS", 50)
    assert case(bare_hde, source, replica, 4).total() > 0


def test_connection_that_dies_in_silence_is_replaced_and_one_that_is_slow_is_not(tcp_clusters):
    with contextlib.ExitStack() as stack:
        shop, replica = (stack.enter_context(cluster.database()) for cluster in tcp_clusters)
        to_shop, to_replica = (stack.enter_context(Proxy(cluster.port)) for cluster in tcp_clusters)
        hde = stack.enter_context(Hde(stack.enter_context(scratch_folder("silence"))))
        hde.add_server("shop", shop, url=to_shop.url(shop), qufiles=2, queuesize="1M")
        hde.add_destination("replica", to_replica.url(replica))
        shop.sql(ITEM)
        hde.ctl("init")
        extractor, sender = hde.start_all().values()
        hde.wait()

        # The sender waits for a lock and the stream has nothing to say, for longer than it takes to find either dead.
        with replica.session() as locker:
            locker.execute("BEGIN; LOCK item")
            add_item(shop)
            waiting = "SELECT count(*) FROM pg_locks WHERE waitstart < clock_timestamp() - interval '2.5 s'"
            hde.wait_for(lambda: replica.value(waiting))
            assert extractor.messages("-W") + sender.messages("-W") == []

            # The server is never told, so its processes keep the slot, and the lock on the row that is then written.
            stream = [link for link in to_shop.links if b"replication\0database" in link.greeting]
            for link in stream + to_replica.links:
                link.silence()
        add_item(shop)
        hde.wait()
        assert_equal(shop, replica)
        extractor.message("HDE02009-W", "died without a word")
        sender.message("HDE03002-W", "died without a word")


@pytest.fixture
def other_machine(hde):
    with Hde(hde.folder / "other") as other:
        other.settings = hde.settings
        yield other


@pytest.mark.parametrize("destination", ["postgresql", "sqlite", "jsonl"], indirect=True)
def test_sender_on_a_cloned_machine_and_its_twin_never_both_write(hde, shop, destination, set_up, other_machine):
    if hasattr(destination, "path"):
        hde.entry("replica")["url"] = f"{hde.entry('replica')['url'].split(':')[0]}:{destination.path}"
    shop.sql("CREATE TABLE tally (n int); ALTER TABLE tally REPLICA IDENTITY FULL")
    set_up()
    first = hde.start("shop:replica")
    hde.wait_for_state("shop:replica", "running")

    shop.sql("INSERT INTO tally VALUES (1)")
    first.signal(signal.SIGSTOP)
    hde.drain("shop")
    shutil.copytree(hde.state, other_machine.state, ignore=shutil.ignore_patterns("replica.*", "wakeup"))
    second = other_machine.drain("shop:replica", expect=None)
    first.signal(signal.SIGCONT)

    # A file of lines is locked by the first; in a database the last to come takes over.
    loser = second if isinstance(destination, JsonLinesFile) else first
    loser.wait(65)
    loser.only_error("HDE03009-E")
    if loser is second:
        hde.start("shop")  # the source's log may have grown
        hde.wait()
    else:
        second.wait()
    assert_equal(shop, destination)


def test_sender_does_not_take_a_destination_back_from_another_installation(hde, shop, replica, other_machine):
    for database in (shop, replica):
        database.sql("CREATE TABLE tally (n int); ALTER TABLE tally REPLICA IDENTITY FULL")
    hde.settings["tables"] = ["public.tally"]
    hde.entry("replica")["copy"] = False
    hde.ctl("init")
    shop.sql("INSERT INTO tally VALUES (1)")
    hde.drain_all()

    with replica.cluster.database() as other_shop:
        other_shop.sql("CREATE TABLE tally (n int); ALTER TABLE tally REPLICA IDENTITY FULL")
        other_machine.settings = {**hde.settings, "servers": [{**hde.entry("shop"), "url": other_shop.url}]}
        other_machine.ctl("init")
        other_shop.sql("INSERT INTO tally VALUES (2)")
        other_machine.drain_all()

    hde.drain("shop:replica", expect=65).only_error("HDE03010-E", "another installation", "hdeid")
    assert replica.column("SELECT n FROM tally ORDER BY n") == [1, 2]
