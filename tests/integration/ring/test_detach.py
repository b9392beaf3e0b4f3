"""whenfull = "detach": a full ring goes on without those who say so."""

import pytest

from harness import assert_equal
from shop import RING_FULL_KIB, add_bulk, names


@pytest.fixture
def edge(hde, set_up):
    """A second destination, beside a replica that may be detached."""
    hde.entry("replica")["whenfull"] = "detach"
    file = hde.add_sqlite("edge")
    set_up()
    return file


@pytest.mark.parametrize("sender_runs", [False, True])
def test_full_ring_goes_on_without_it_and_resync_brings_it_back(hde, shop, replica, edge, sender_runs):
    replica.cluster.stop()
    sender = hde.start("shop:replica") if sender_runs else None
    if sender:
        sender.wait_for_message("HDE03002-W")
    extractor = hde.start("shop")
    hde.start("shop:edge")

    add_bulk(shop, RING_FULL_KIB)
    hde.wait("shop:edge")
    assert_equal(shop, edge)
    extractor.message("HDE01009-W", "replica", "hdectl resync shop:replica")
    hde.wait_for_state("shop:replica", "needs-resync")
    if sender:
        sender.wait(65)

    replica.cluster.start()
    hde.drain("shop:replica", expect=65).only_error("HDE03010-E", "hdectl resync shop:replica")
    assert len(names(replica)) == 4

    hde.ctl("resync", "--yes", "shop:replica", "item", expect=1).only_error("HDE00011-E", "All tables", "shop:replica")
    hde.ctl("resync", "--yes", "shop:replica")
    hde.start("shop:replica")
    hde.wait()
    assert_equal(shop, replica)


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
