"""hdectl start under sendmst."""

from harness import assert_equal
from harness.machine import add_item


def test_start_gives_a_failed_destination_another_turn(hde, source, replica):
    hde.settings["sendcontrol"] = "sendmst"
    hde.bring_up()
    replica.sql("INSERT INTO item VALUES (4, 'stray')")
    add_item(source)
    hde.wait_for_state("shop:replica", "failed")

    replica.sql("DELETE FROM item WHERE id = 4")
    hde.ctl("start", "shop:replica")
    hde.wait()
    assert_equal(source, replica)
