"""8,000 pgbench transactions, twice round a ring of three 1 MiB files, to all three kinds of destination."""

import pytest

from harness import Pgbench, assert_equal, pgbench_init, wait_for

pytestmark = pytest.mark.long

TRANSACTIONS = 8000
BALANCED = """SELECT (SELECT sum(bbalance) FROM pgbench_branches) = ALL (ARRAY[
                     (SELECT sum(tbalance) FROM pgbench_tellers), (SELECT sum(delta) FROM pgbench_history)])"""


@pytest.fixture
def destinations(hde, source, replica):
    pgbench_init(source, scale=0.1, padding=600)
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

        wait_for(load_has_ended, "pgbench to end", timeout=600)
        load.wait()
    assert_all_arrive(hde, source, destinations, workers)
