"""The ring: laps, the pause when it is full, and overflow."""

import pytest

from harness import assert_equal
from shop import RING_FULL_KIB, add_bulk, add_item

MIB = 1 << 20


def disk_bytes(hde):
    return sum(path.stat().st_size for path in (hde.state / "shop").rglob("*") if path.is_file())


def fill_ring(hde, shop):
    """Starts the extractor, and returns it once it has paused."""
    extractor = hde.start("shop")
    add_bulk(shop, RING_FULL_KIB)
    extractor.wait_for_message("HDE01001-W")
    return extractor


@pytest.mark.parametrize("n_files", [2, 16])
def test_files_are_filled_in_order_and_the_last_is_followed_by_the_first(hde, shop, replica, set_up, n_files):
    hde.entry("shop")["qufiles"] = n_files
    set_up()
    hde.start_all()

    visited = [1]
    while len(visited) < n_files + 2:
        add_bulk(shop, 700)
        hde.wait()
        current = hde.status("shop")["queue"]["current"]
        if current != visited[-1]:
            visited.append(current)

    assert visited == [*range(1, n_files + 1), 1, 2]
    assert [path.stat().st_size for path in (hde.state / "shop").glob("queue.*")] == [MIB] * n_files
    assert_equal(shop, replica)


def test_queue_files_can_be_placed_one_by_one(hde, shop, replica, set_up):
    paths = [hde.folder / "disk-b/shop.q", hde.folder / "disk-a/shop.q"]
    for path in paths:
        path.parent.mkdir()
    hde.entry("shop").update(qufiles=None, qufile001=paths[0], qufile002=paths[1])
    set_up()
    add_bulk(shop, 1300)
    add_item(shop, "in the second file")
    hde.drain_all()

    assert b"dates" in paths[0].read_bytes()
    assert b"in the second file" in paths[1].read_bytes()
    assert_equal(shop, replica)


def test_full_ring_pauses_once_naming_who_holds_it_and_resumes_by_itself(hde, shop, replica, set_up):
    edge = hde.add_sqlite("edge")
    set_up()
    replica.cluster.stop()
    hde.start("shop:edge")
    hde.start("shop:replica")
    extractor = fill_ring(hde, shop)

    hde.wait_for(lambda: hde.status("shop")["queue"]["held_by"] == ["replica"])
    hde.wait_for(lambda: hde.status("shop")["source_lag_bytes"] > 0)
    assert hde.status("shop")["state"] == "queue-full"
    assert extractor.messages("HDE01002-I") == []

    replica.cluster.start()
    extractor.wait_for_message("HDE01002-I")
    hde.wait()
    assert_equal(shop, replica, edge)
    assert "edge" not in extractor.message("HDE01001-W", "replica")
    assert hde.status("shop")["state"] == "running"


def test_dead_destination_delays_no_other_while_the_ring_has_room(hde, shop, replica, set_up):
    edge = hde.add_sqlite("edge")
    set_up()
    replica.cluster.stop()
    hde.start_all()
    add_bulk(shop, 1500)
    hde.wait("shop:edge")
    assert_equal(shop, edge)
    assert hde.status("shop:replica")["backlog_bytes"] > MIB


def test_full_ring_does_not_block_the_shutdown_of_the_source(copied, shop, replica):
    extractor = fill_ring(copied, shop)
    add_bulk(shop, 5000)  # fills the socket too
    shop.cluster.restart()
    copied.start("shop:replica")
    copied.wait()
    assert_equal(shop, replica)
    extractor.stop()


def test_extractor_stops_on_request_while_the_ring_is_full_and_loses_nothing(copied, shop, replica):
    fill_ring(copied, shop).stop()
    copied.start_all()
    copied.wait()
    assert_equal(shop, replica)


def test_dropping_the_destination_that_holds_the_ring_frees_it(hde, shop, set_up):
    edge = hde.add_sqlite("edge")
    set_up()
    hde.start("shop:edge")
    extractor = fill_ring(hde, shop)
    hde.ctl("drop", "--yes", "shop:replica")
    extractor.wait_for_message("HDE01002-I")
    hde.wait("shop:edge")
    assert_equal(shop, edge)


def test_qufullwarn_warns_when_so_few_files_are_free_and_gives_the_all_clear(hde, shop, set_up):
    hde.entry("shop").update(qufiles=5, qufullwarn=2)
    set_up()
    add_bulk(shop, 1400)
    assert hde.drain("shop").messages("HDE01003-W") == []

    extractor = hde.start("shop")
    add_bulk(shop, 1000)
    extractor.wait_for_message("HDE01003-W")
    hde.start("shop:replica")
    extractor.wait_for_message("HDE01004-I")
    extractor.message("HDE01003-W", "replica")
    assert extractor.messages("HDE01001-W") == []


def test_qufullwarn_zero_is_off(hde, shop, set_up):
    hde.entry("shop")["qufullwarn"] = 0
    set_up()
    assert fill_ring(hde, shop).messages("HDE01003-W") == []


def test_transaction_larger_than_the_ring_borrows_disk_and_gives_it_back(destination, copied, shop):
    before = disk_bytes(copied)
    extractor = copied.start("shop")
    add_bulk(shop, 8000, transaction_kib=8000)
    extractor.wait_for_message("HDE01005-I")
    copied.wait_for(lambda: copied.status("shop:replica")["backlog_bytes"] > 7 * MIB)
    assert disk_bytes(copied) > before + 4 * MIB

    copied.start("shop:replica")
    add_item(shop)
    copied.wait()
    assert_equal(shop, destination)
    extractor.wait_for_message("HDE01006-I")
    assert disk_bytes(copied) < before + MIB


def test_value_larger_than_a_queue_file_arrives(destination, copied, shop):
    shop.sql("INSERT INTO item (name) SELECT string_agg(md5(n::text), '') FROM generate_series(1, 50000) n")
    copied.drain_all()
    assert_equal(shop, destination)


def test_transaction_beyond_overflowsize_stops_the_extractor_and_raising_it_loses_nothing(hde, shop, replica, set_up):
    hde.entry("shop")["overflowsize"] = "2M"
    set_up()
    before = disk_bytes(hde)
    hde.start("shop:replica")
    add_bulk(shop, 8000, transaction_kib=8000)
    hde.drain("shop", expect=78).only_error("HDE01007-E", "overflowsize")
    assert disk_bytes(hde) < before + 3 * MIB
    assert replica.value("SELECT count(*) FROM item") == 4

    hde.entry("shop")["overflowsize"] = "32M"
    hde.start("shop")
    hde.wait()
    assert_equal(shop, replica)


def test_damaged_queue_file_stops_the_sender_and_nothing_wrong_is_applied(copied, shop, replica):
    add_bulk(shop, 200)
    add_item(shop, "intact")
    copied.drain("shop")
    with open(copied.state / "shop/queue.001", "r+b") as file:
        file.seek(file.read().index(b"intact"))
        file.write(b"broken")

    copied.drain("shop:replica", expect=65).only_error("HDE00006-E", "queue.001")
    assert set(replica.sql("SELECT * FROM item")) < set(shop.sql("SELECT * FROM item"))
