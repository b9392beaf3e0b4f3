"""What systemctl stop and hdectl wait do when the node master is not there."""

import pytest

from harness import assert_equal, wait_for
from harness.machine import EXTRACTOR, NODE, add_item


@pytest.mark.parametrize("sendcontrol", ["nodemst", "sendmst"])
def test_stop_ends_the_workers_of_a_node_master_that_has_failed(hde, source, replica, sendcontrol):
    hde.settings["sendcontrol"] = sendcontrol
    hde.bring_up()
    extractor = hde.workers()[EXTRACTOR]

    hde.extra_text = "mistake = true;\n"
    hde.systemctl("kill", "--kill-whom=main", "--signal=KILL", NODE)
    wait_for(lambda: (hde.show(NODE, "ActiveState"), hde.show(NODE, "ExecMainStatus")) == ("failed", "78"))
    assert hde.workers()[EXTRACTOR] == extractor

    hde.systemctl("stop", NODE)
    assert hde.workers() == {}

    hde.extra_text = ""
    hde.systemctl("start", NODE)
    add_item(source)
    hde.wait()
    assert_equal(source, replica)


def test_stop_ends_the_workers_while_the_node_master_waits_for_its_restart(hde):
    hde.write(f"/etc/systemd/system/{NODE}.d/slow.conf", "[Service]\nRestartSec=1h\n")
    hde.bring_up()
    hde.systemctl("kill", "--kill-whom=main", "--signal=KILL", NODE)
    wait_for(lambda: hde.show(NODE, "SubState") == "auto-restart")
    assert len(hde.workers()) == 2

    hde.systemctl("stop", NODE)
    assert hde.workers() == {}


def test_wait_says_that_the_node_is_stopped_and_ends_when_it_has_failed(hde, source):
    hde.bring_up()
    hde.systemctl("stop", NODE)
    source.sql("ALTER TABLE item ADD price int")
    add_item(source)

    waiting = hde.spawn("hdectl", "wait")
    assert "node node is stopped. Run hdectl start node" in waiting.wait_for_message("HDE09023-W")
    hde.systemctl("start", NODE, expect=1)
    waiting.wait(78)
    waiting.only_error("HDE00011-E", "node node has failed", "KFRB00866-E", "Run hdeprep")
