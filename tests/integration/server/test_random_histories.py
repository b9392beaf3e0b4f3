"""A few seeds of what ./run soak runs thousands of, and what a reader at the destination sees meanwhile."""

import random

import pytest

from harness import assert_equal
from soak.trial import MODES, trial

pytestmark = pytest.mark.long


@pytest.mark.parametrize("mode", MODES)
def test_destinations_equal_the_source_after_random_histories(bare_hde, source, replica, mode):
    first = 6 * MODES.index(mode)
    seeds = range(first + 1, first + 4) if mode == "ranges" else range(first, first + 6)  # Ranges need many rows.
    with replica.cluster.database() as unmerged:
        done = trial(bare_hde, source, replica, unmerged, seeds, mode)
    assert all(done[kind] > 0 for kind in ("insert", "update", "delete", "change_key"))
    assert done["add_column"] + done["swap_column"] > 0
    assert done["refused"] < done["insert"] + done["update"]
    assert done["calls"] > 0 or mode != "switching"


def test_reader_never_sees_part_of_a_transaction(hde, source, replica):
    source.sql("CREATE TABLE account (id int PRIMARY KEY, money int); CREATE TABLE safe (LIKE account INCLUDING ALL)")
    source.sql("INSERT INTO account SELECT n, 100 FROM generate_series(1, 3000) n; INSERT INTO safe VALUES (1, 0)")
    edge = hde.add_sqlite("edge")
    hde.ctl("init")
    hde.start_all()
    hde.wait()

    total = "SELECT (SELECT sum(money) FROM account) + (SELECT money FROM safe), (SELECT money FROM safe)"
    chance, seen = random.Random(1), set()
    with source.session() as writer, replica.session() as reader:

        def move_and_look():
            # Some of these are larger than a frame of the ring.
            last = chance.choice([1, 10, 3000])
            writer.execute(
                "UPDATE account SET money = money - 1 WHERE id <= %s; UPDATE safe SET money = money + %s", [last, last]
            )
            reader.execute(total)
            for money, safe in reader.fetchall() + edge.sql(total):
                assert money == 300_000
                seen.add(safe)

        while len(seen) < 60:
            move_and_look()
    hde.wait()
    assert_equal(source, replica, edge)
