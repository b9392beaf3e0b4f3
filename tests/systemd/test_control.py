"""hdectl start, stop and reload, through the master."""

from harness import assert_equal
from harness.machine import EXTRACTOR, ITEM, NODE, SENDER, add_item

EDGE = "hde-send@shop:edge.service"


def test_each_target_stops_and_starts_what_it_covers(hde, source, replica):
    edge = hde.add_sqlite("edge")
    hde.ctl("init")
    hde.ctl("start")
    assert set(hde.workers()) == {EXTRACTOR, SENDER, EDGE}

    for arguments, running in [
        (("stop", "shop:edge"), {EXTRACTOR, SENDER}),
        (("stop", "shop"), set()),
        (("start", "shop:edge"), {EDGE}),
        (("start", "shop"), {EXTRACTOR, SENDER, EDGE}),
        (("stop", "node"), set()),
        (("start", "shop:replica"), {SENDER}),
        (("start",), {EXTRACTOR, SENDER, EDGE}),
    ]:
        hde.ctl(*arguments)
        assert set(hde.workers()) == running, arguments
        assert hde.show(NODE, "ActiveState") == ("inactive" if arguments == ("stop", "node") else "active")

    hde.settle()
    assert_equal(source, replica, edge)
    assert [d["name"] for d in hde.status()["nodes"][0]["servers"][0]["destinations"]] == ["replica", "edge"]
    assert "replica" not in hde.ctl("status", "shop:edge").stdout

    for verb in ("start", "stop", "status"):
        hde.ctl(verb, "shop:nowhere", expect=2).only_error("HDE00001-E", "nowhere")
    hde.ctl("stop", "", expect=2).only_error("HDE00001-E")
    assert len(hde.workers()) == 3


def test_what_the_operator_stopped_stays_stopped_across_a_reboot(hde, source, replica):
    edge = hde.add_sqlite("edge")
    hde.bring_up()
    hde.systemctl("enable", NODE)

    hde.ctl("stop", "shop:edge")
    hde.reboot()
    assert set(hde.workers()) == {EXTRACTOR, SENDER}

    hde.ctl("stop")
    hde.reboot()
    hde.wait_for(lambda: hde.show(NODE, "ActiveState") == "inactive")
    assert hde.workers() == {}

    hde.systemctl("start", NODE)
    assert set(hde.workers()) == {EXTRACTOR, SENDER}
    hde.ctl("start", "shop:edge")
    add_item(source)
    hde.wait()
    assert_equal(source, replica, edge)


def test_reload_adds_and_removes_a_destination_without_interrupting_the_others(hde, source, replica):
    hde.bring_up()
    workers = hde.workers()

    edge = hde.add_sqlite("edge")
    hde.systemctl("reload", NODE)
    assert set(hde.workers()) == {*workers, EDGE}
    add_item(source)
    hde.wait()
    assert_equal(source, replica, edge)

    hde.settings["destinations"].pop()
    hde.ctl("reload")
    assert hde.workers() == workers
    assert hde.get("shop:edge", "State") == "orphaned"
    assert "hdectl drop shop:edge" in hde.ctl("status", expect=3).stdout
    edge_object = "org.hde.Node1.node", "/org/hde/server/shop/edge", "org.hde.Sender1"
    assert "gone from the configuration" in hde.run("busctl", "call", *edge_object, "Skip", expect=1).stderr
    hde.ctl("drop", "--yes", "shop:edge")
    assert "edge" not in hde.ctl("status").stdout

    hde.extra_text = "sendprocnmu = 4;\n"
    hde.ctl("reload", expect=78).only_error("HDE00002-E", "hde.conf:", "sendprocnum")
    hde.systemctl("reload", NODE, expect=1)
    hde.extra_text = 'hdeid = "07";\n'
    hde.ctl("reload", expect=78).only_error("HDE04011-E", "hdeid")
    hde.extra_text = 'nodes = ( { name = "renamed"; } );\n'
    hde.ctl("reload", expect=78).message("HDE04011-E", "Node node is gone", "systemctl disable --now hde-extract@node")
    hde.extra_text = ""
    hde.entry("shop").update(slot="theirs", publication="theirs")
    hde.ctl("reload", expect=78).only_error("HDE04011-E", "reads slot hde_00_shop", "hdectl reattach shop")
    hde.entry("shop").update(slot=None, publication=None)

    add_item(source)
    hde.wait()
    assert_equal(source, replica)
    assert hde.workers() == workers


def test_reload_adds_and_removes_a_server_without_interrupting_the_others(hde, source, replica, new_database):
    hde.bring_up()
    workers = hde.workers()

    depot = new_database(source.cluster)
    depot.sql(ITEM.replace("item", "crate") + "; INSERT INTO crate (name) VALUES ('oak')")
    hde.add_server("far-depot", depot, url=hde.url(depot), qufiles=2, queuesize="1M")
    assert "far-depot" in hde.ctl("reload", expect=78).stderr
    hde.ctl("init")
    hde.ctl("reload")
    hde.settle()
    assert_equal(depot, replica)
    assert hde.get("far-depot:replica", "State") == "running"

    hde.settings["servers"].pop()
    hde.ctl("reload")
    assert hde.workers() == workers
    assert "depot" not in hde.run("busctl", "tree", "org.hde.Node1.node").stdout


def test_another_configuration_never_steers_or_shows_the_installed_one(hde):
    hde.bring_up()
    workers = hde.workers()
    hde.write("/etc/hde/other.conf", hde.config.read_text() + 'statedir = "/var/lib/other";\n')

    hde.ctl("stop", "--config", "/etc/hde/other.conf", expect=78).only_error("HDE04004-E")
    assert "running" not in hde.ctl("status", "--config", "/etc/hde/other.conf", expect=3).stdout
    assert hde.workers() == workers
