"""Across two network namespaces, under load, while the link is cut and the receiver is killed at random."""

import os
import random
import time

import pytest

from harness import Pgbench, assert_equal
from harness.network import two_namespaces
from harness.receiver import Receiver

pytestmark = [pytest.mark.long, pytest.mark.skipif(os.geteuid() != 0, reason="network namespaces need root")]

# pgbench's tables, but small. The history has no key, so a transaction that came twice would show.
TABLES = """
    CREATE TABLE pgbench_branches (bid int PRIMARY KEY, bbalance int); INSERT INTO pgbench_branches VALUES (1, 0);
    CREATE TABLE pgbench_tellers (tid int PRIMARY KEY, tbalance int);
    INSERT INTO pgbench_tellers SELECT generate_series(1, 10), 0;
    CREATE TABLE pgbench_accounts (aid int PRIMARY KEY, abalance int);
    INSERT INTO pgbench_accounts SELECT generate_series(1, 100000, 10), 0;
    CREATE TABLE pgbench_history (tid int, bid int, aid int, delta int, mtime timestamp);
    ALTER TABLE pgbench_history REPLICA IDENTITY FULL"""
BALANCED = "SELECT (SELECT sum(bbalance) FROM pgbench_branches) = (SELECT coalesce(sum(delta), 0) FROM pgbench_history)"


@pytest.mark.parametrize("seed", [1])
def test_far_copies_equal_the_source(hde, source, replica, seed):
    chance = random.Random(seed)
    source.sql(TABLES)
    with two_namespaces() as (here, there), Receiver(hde.folder / "far", there.address) as far:
        hde.launcher, far.launcher = here.launcher, there.launcher
        far.receive["timeout"] = "1s"
        far.add_destination("replica", replica.url)
        copies = [replica, far.add_sqlite("edge"), far.add_json_lines("audit")]
        far.listen()
        hde.settings.update(destinations=[], retry_interval="200ms")
        for entry in far.settings["destinations"]:
            far.connect(hde, entry["name"])
        hde.ctl("init")

        def kill():
            far.process.kill()
            far.listen()

        def cut_briefly():
            there.unplug()
            time.sleep(chance.uniform(0, 0.3))
            there.plug_in()

        def cut_until_noticed():
            before = len(workers["shop:replica"].messages("HDE03002-W"))
            there.unplug()
            workers["shop:replica"].wait_for_message("HDE03002-W", before + 1)
            there.plug_in()

        def kill_while_cut():
            there.unplug()
            kill()
            there.plug_in()

        def wait_until_flowing():
            before = hde.status("shop:replica")["changes"]
            hde.wait_for(lambda: hde.status("shop:replica")["changes"] > before, "changes to arrive")
            assert replica.value(BALANCED)

        with Pgbench(source, rate=1000, seed=seed):
            workers = hde.start_all()
            far.process.wait_for_message("HDE07023-I")
            for fault in chance.sample([kill, cut_briefly, kill_while_cut], 3):  # these fall into the first copies
                time.sleep(chance.uniform(0, 0.1))
                fault()
            hde.wait()
            for fault in chance.sample([kill, kill, cut_briefly, kill_while_cut, cut_until_noticed], 5):
                wait_until_flowing()
                time.sleep(chance.uniform(0, 0.1))
                fault()

        hde.wait()
        for worker in workers.values():
            worker.stop()
        assert_equal(source, *copies)
