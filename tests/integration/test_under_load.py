"""30,000 pgbench transactions through a ring of three 1 MiB files, to all three kinds of destination."""

import random
import time

import pytest

from harness import Pgbench, assert_equal, pgbench_init

pytestmark = pytest.mark.long

TRANSACTIONS = 30_000
BALANCED = """SELECT (SELECT sum(bbalance) FROM pgbench_branches) = ALL (ARRAY[
                     (SELECT sum(tbalance) FROM pgbench_tellers), (SELECT sum(delta) FROM pgbench_history)])"""


@pytest.fixture
def destinations(hde, source, replica):
    pgbench_init(source)
    files = [hde.add_sqlite("edge"), hde.add_json_lines("audit")]
    hde.ctl("init")
    return [replica, *files]


def committed(source):
    return source.value("SELECT count(*) FROM pgbench_history")


def assert_all_arrive(hde, source, destinations, workers):
    hde.wait()
    for worker in workers.values():
        worker.stop()
    assert committed(source) >= TRANSACTIONS
    assert_equal(source, *destinations)


def test_load_begun_before_the_first_copy_arrives_in_whole_transactions(hde, source, replica, destinations):
    with Pgbench(source, TRANSACTIONS) as load:
        hde.wait_for(lambda: committed(source) >= 100)
        workers = hde.start_all()
        hde.wait("shop:replica")

        def load_has_ended():
            assert replica.value(BALANCED)
            return not load.running

        hde.wait_for(load_has_ended, "pgbench to end")
        load.wait()
    assert_all_arrive(hde, source, destinations, workers)


def test_nothing_is_lost_or_repeated_when_workers_are_killed_at_random(hde, source, destinations):
    def kill_during(transactions, longest_pause):
        with Pgbench(source, transactions) as load:
            while load.running:
                for target in random.sample(list(workers), len(workers)):
                    time.sleep(random.uniform(0, longest_pause))
                    assert workers[target].running, workers[target]
                    workers[target].kill()
                    workers[target] = hde.start(target)
            load.wait()

    workers = hde.start_all()
    kill_during(TRANSACTIONS // 5, longest_pause=0.5)  # these kills fall into the first copies
    hde.wait()
    kill_during(TRANSACTIONS * 4 // 5, longest_pause=0.25)
    assert_all_arrive(hde, source, destinations, workers)


def test_nothing_is_lost_or_repeated_when_either_database_restarts_or_crashes(hde, source, replica, destinations):
    outages = [(cluster, end) for cluster in (replica.cluster, source.cluster) for end in (cluster.stop, cluster.crash)]
    workers = hde.start_all()
    for number, (cluster, end) in enumerate(outages, start=1):
        with Pgbench(source):
            hde.wait()
            hde.wait_for(lambda: committed(source) >= TRANSACTIONS * number // len(outages))
            end()
        cluster.start()
    assert_all_arrive(hde, source, destinations, workers)
