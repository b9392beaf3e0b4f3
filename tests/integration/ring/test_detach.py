"""whenfull = "detach": a full ring goes on without those who say so."""

import pytest

from harness import assert_equal
from shop import RING_FULL_KIB, add_bulk, add_item, names


@pytest.fixture
def edge(hde, set_up):
    """A second destination, beside a replica that may be detached."""
    hde.entry("replica")["whenfull"] = "detach"
    file = hde.add_sqlite("edge")
    set_up()
    return file


def overrun(hde, shop):
    """Has the ring go round once more, which it can only if the replica does not hold it."""
    add_bulk(shop, RING_FULL_KIB)
    hde.wait("shop:edge")


def start_others(hde):
    hde.start("shop:edge")
    return hde.start("shop")


def state_of(hde):
    status = hde.status("shop:replica")
    return status["state"], status["detached"]


@pytest.mark.parametrize("sender_runs", [False, True])
def test_full_ring_goes_on_without_it_until_it_is_back(hde, shop, replica, edge, sender_runs):
    untouched = replica.value("SELECT xmin::text FROM item WHERE id = 1")
    replica.cluster.stop()
    if sender_runs:
        sender = hde.start("shop:replica")
        sender.wait_for_message("HDE03002-W")
    extractor = start_others(hde)

    shop.sql("DELETE FROM item WHERE id = 2; UPDATE item SET name = 'changed' WHERE id = 3")
    overrun(hde, shop)
    assert state_of(hde) == ("connecting" if sender_runs else "stopped", True)
    if not sender_runs:
        sender = hde.start("shop:replica")
        sender.wait_for_message("HDE03002-W")

    overrun(hde, shop)
    assert_equal(shop, edge)
    extractor.message("HDE01009-W", "replica", "without a command")
    status = hde.status("shop:replica")
    assert (status["detachments"], status["lag_seconds"], status["backlog_bytes"]) == (1, None, 0)
    assert "shop:replica: detached" in hde.ctl("status", expect=3).stdout
    assert "HDE03002-W" in hde.ctl("wait", "--timeout=1", expect=1).stderr

    replica.cluster.start()
    hde.wait()
    assert_equal(shop, replica)
    assert replica.value("SELECT xmin::text FROM item WHERE id = 1") == untouched
    assert state_of(hde) == ("running", False) and hde.status("shop:replica")["last_error"] is None
    sender.message("HDE03033-I", "replica")


@pytest.mark.parametrize("during", ["batch", "repair"])
def test_sender_that_is_detached_while_it_waits_for_a_lock_goes_on_with_a_repair(hde, shop, replica, edge, during):
    hde.entry("shop")["overflowsize"] = "0"
    start_others(hde)
    if during == "repair":
        overrun(hde, shop)

    with replica.session() as holder:
        holder.execute("BEGIN; LOCK item")
        add_item(shop)
        sender = hde.start("shop:replica")
        hde.wait_for(lambda: replica.value("SELECT count(*) FROM pg_locks WHERE NOT granted"))
        overrun(hde, shop)
        overrun(hde, shop)
        assert hde.status("shop:replica")["detached"]
        hde.ctl("status", expect=3)

    hde.wait()
    assert_equal(shop, replica)
    assert sender.messages("-E") == []


@pytest.mark.parametrize("reason", ["copy = false", "dropped", "dropped while its sender runs", "conflict"])
def test_some_wait_for_a_resync(hde, shop, replica, edge, reason):
    start_others(hde)
    if reason == "conflict":
        replica.sql("DELETE FROM item WHERE id = 1")
        shop.sql("UPDATE item SET name = 'changed' WHERE id = 1")
        hde.start("shop:replica").wait(65)
    before = names(replica)
    replica.cluster.stop()

    if reason == "copy = false":
        hde.entry("replica")["copy"] = False
    sender = hde.start("shop:replica") if reason.endswith("runs") else None
    overrun(hde, shop)
    if reason.startswith("dropped"):
        hde.ctl("drop", "--yes", "shop:replica")
    if sender:
        sender.wait(65)

    replica.cluster.start()
    hde.drain("shop:replica", expect=65).only_error("HDE03010-E", "hdectl resync shop:replica")
    assert state_of(hde) == ("needs-resync", True)
    assert names(replica) == before

    hde.ctl("resync", "--yes", "shop:replica", "item", expect=1).only_error("HDE00011-E", "All tables", "shop:replica")
    hde.ctl("resync", "--yes", "shop:replica")
    hde.start("shop:replica")
    hde.wait()
    assert_equal(shop, replica)


@pytest.mark.parametrize("remote", [False, True])
def test_change_log_waits_for_a_resync(hde, shop, set_up, request, remote):
    hde.settings["destinations"].clear()
    if remote:
        far = request.getfixturevalue("far")
        far.add_json_lines("replica")
        far.serve_alone(hde, "replica")
    else:
        hde.add_json_lines("replica")
    hde.entry("replica")["whenfull"] = "detach"
    hde.add_sqlite("edge")
    set_up()

    start_others(hde)
    overrun(hde, shop)
    hde.start("shop:replica").wait(65)
    assert state_of(hde) == ("needs-resync", True)
    hde.ctl("wait", expect=65).only_error("HDE00011-E", "hdectl resync shop:replica")


def test_table_whose_rules_have_changed_is_left_to_the_operator(hde, shop, replica, edge):
    start_others(hde)
    overrun(hde, shop)
    hde.settings["tables"] = [{"name": "public.item", "send": [{"to": "edge"}, {"to": "replica", "where": "id > 2"}]}]
    hde.prep()
    hde.drain("shop:replica", expect=65).only_error("HDE03010-E", "rules for table public.item")
    assert len(names(replica)) == 4


def test_destination_that_another_installation_has_taken_over_is_left_alone(hde, shop, replica, edge):
    start_others(hde)
    overrun(hde, shop)
    replica.sql("UPDATE hde.position SET init_id = '0123456789abcdef0123456789abcdef'")
    before = replica.sql("TABLE hde.position")
    hde.drain("shop:replica", expect=65).only_error("HDE03010-E", "another installation")
    assert len(replica.sql("TABLE hde.position")) == len(before) and len(names(replica)) == 4
    hde.ctl("wait", expect=65)


def test_it_stays_detached_through_a_reattach_and_is_repaired_afterwards(hde, shop, replica, edge):
    add_bulk(shop, RING_FULL_KIB)
    workers = [hde.start("shop"), hde.start("shop:edge")]
    hde.wait("shop:edge")
    for worker in workers:
        worker.stop()

    assert "To be repaired: replica, edge" in hde.ctl("reattach", "--force", "shop").stdout
    assert state_of(hde) == ("stopped", True)
    hde.start_all()
    hde.wait()
    assert_equal(shop, replica, edge)


def test_nobody_is_detached_while_another_holds_the_ring_too(hde, shop, replica, edge):
    extractor = hde.start("shop")
    add_bulk(shop, RING_FULL_KIB)
    extractor.wait_for_message("HDE01001-W")
    assert sorted(hde.status("shop")["queue"]["held_by"]) == ["edge", "replica"]

    hde.start("shop:replica")
    hde.wait_for(lambda: hde.status("shop:replica")["backlog_bytes"] == 0)
    assert extractor.messages("HDE01009-W") == []
    assert hde.status("shop:replica")["state"] == "running"


def test_destination_stays_attached_while_the_ring_has_room(hde, shop, replica, edge):
    add_bulk(shop, 1500)
    assert hde.drain("shop").messages("HDE01009-W") == []
    hde.drain_all()
    assert_equal(shop, replica, edge)
