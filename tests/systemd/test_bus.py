"""The interfaces on the system bus, and who may use them."""

import json
import shutil
from xml.etree import ElementTree

from harness.hde import ROOT
from harness.machine import NODE, SENDER

MASTER = ("org.hde.Master1", "/org/hde/master", "org.hde.Master1")
OBJECTS = [
    MASTER,
    ("org.hde.Node1.node", "/org/hde/node", "org.hde.Node1"),
    ("org.hde.Node1.node", "/org/hde/server/shop", "org.hde.Server1"),
    ("org.hde.Node1.node", "/org/hde/server/shop/replica", "org.hde.Sender1"),
]
CHANGES = [
    (*MASTER, "Start", "s", ""),
    (*MASTER, "Stop", "s", ""),
    (*MASTER, "Reload"),
    (*MASTER, "LocalOrder", "ss", "stop", "node"),
    (*OBJECTS[1], "Reload"),
    (*OBJECTS[2], "Start"),
    (*OBJECTS[2], "Stop"),
    (*OBJECTS[3], "Start"),
    (*OBJECTS[3], "Stop"),
    (*OBJECTS[3], "Resync", "as", "0"),
    (*OBJECTS[3], "Skip"),
]


def interface_in(xml, name):
    element = ElementTree.fromstring(xml).find(f"interface[@name='{name}']")
    return ElementTree.canonicalize(ElementTree.tostring(element), strip_text=True)


def test_live_objects_are_as_the_xml_and_the_manual_say(hde):
    hde.bring_up()
    manual = (ROOT / "man/org.hde.5.scd").read_text()

    for name, path, interface in OBJECTS:
        shipped = hde.path(f"/usr/share/dbus-1/interfaces/{interface}.xml").read_text()
        live = hde.ask("busctl", "introspect", "--xml-interface", name, path)
        assert interface_in(live, interface) == interface_in(shipped, interface)
        for member in ElementTree.fromstring(shipped).find("interface"):
            assert f"*{member.get('name')}*" in manual


def test_interfaces_serve_a_client_that_uses_libdbus(hde, build):
    hde.add_sqlite("far-edge")
    hde.bring_up()
    shutil.copy(build / "tests/systemd/test_interfaces", hde.path("/usr/bin"))
    assert "PASSED" in hde.run("test_interfaces").output


def test_sender_gives_the_progress_of_its_copy(hde, source, replica):
    source.sql("INSERT INTO item (name) SELECT repeat('x', 1000) FROM generate_series(1, 60000); ANALYZE item")
    replica.sql("CREATE TABLE item (id int PRIMARY KEY CHECK (id % 100 > 0 OR pg_sleep(0.02) IS NOT NULL), name text)")
    hde.ctl("init")
    hde.systemctl("start", NODE)

    def copy(name):
        return hde.get("shop:replica", f"Copy{name}")

    hde.wait_for(lambda: copy("LeftUSec") < 2**64 - 1)
    assert (copy("TablesDone"), copy("Tables")) == (0, 1)
    assert copy("RowsPerSecond") > 0 and 0 < copy("RowsDone") <= copy("Rows")
    hde.settle()
    assert (copy("Tables"), copy("Rows"), copy("RowsPerSecond"), copy("LeftUSec")) == (0, 0, 0, 2**64 - 1)


def test_resync_keeps_the_rows_of_an_archive(hde, source, replica):
    hde.settings["tables"] = [{"name": "public.item", "insertonly": True}]
    hde.bring_up()
    source.sql("DELETE FROM item WHERE name = 'apple'; UPDATE item SET name = 'brie' WHERE name = 'cheese'")
    hde.run("busctl", "call", *OBJECTS[3], "Resync", "as", "0")
    hde.settle()
    assert replica.column("SELECT name FROM item ORDER BY id") == ["apple", "bread", "brie"]


def test_every_rule_for_sending_names_its_destination():
    """One with only a prefix would open every other service under dbus-broker."""
    rules = [rule.attrib for rule in ElementTree.parse(ROOT / "dbus/org.hde.conf").iter("allow")]
    sending = [rule for rule in rules if any(name.startswith("send_") for name in rule)]
    assert {rule.get("send_destination") for rule in sending} == {"org.hde.Master1", "org.hde.Node1"}


def test_visitor_reads_status_and_changes_nothing(hde):
    # Another node master has the name that the policy goes by, so this one only waits for it.
    hde.settings["nodes"] = [{"name": "node"}, {"name": "earlier"}]
    hde.entry("shop")["node"] = "node"
    hde.ctl("init")
    hde.systemctl("start", "hde-extract@earlier.service")
    hde.systemctl("start", NODE)
    hde.settle()
    workers = hde.workers()
    hde.run("chown", "root:hde", "/etc/hde/hde.conf")
    hde.config.chmod(0o640)

    status = json.loads(hde.run_as("visitor", "hdectl", "status", "--json").stdout)
    assert status["nodes"][0]["servers"][0]["state"] == "running"
    assert "replica" in hde.run_as("visitor", "hdectl", "status", "shop:replica").stdout
    assert "running" in hde.run_as("visitor", "busctl", "call", *MASTER, "ListNodes").stdout
    for name, path, interface in OBJECTS[1:]:
        assert "running" in hde.run_as("visitor", "busctl", "introspect", name, path, interface).stdout

    for call in CHANGES:
        assert "Access denied" in hde.run_as("visitor", "busctl", "call", *call, expect=1).stderr
    hde.run_as("visitor", "systemctl", "--no-ask-password", "stop", SENDER, expect=1)
    hde.run_as("visitor", "cat", "/var/lib/hde/shop/queue.001", expect=1)
    hde.config.chmod(0o644)
    hde.run_as("visitor", "hdectl", "stop", expect=1).only_error("HDE04002-E", "group hde")
    refusal = hde.run("busctl", "call", *MASTER, "LocalOrder", "ss", "pause", "node", expect=1)
    assert "start, stop or reload" in refusal.stderr
    assert hde.workers() == workers

    hde.run_as("ops", "hdectl", "stop", "shop:replica")
    assert SENDER not in hde.workers()
    hde.run_as("ops", "cat", "/var/lib/hde/shop/queue.001", expect=1)


def test_user_hde_may_start_its_own_units_and_no_others(hde):
    hde.ctl("init")
    for unit in ("other.service", "hde-other.service", "not-hde-send@shop.service"):
        hde.write(f"/etc/systemd/system/{unit}", "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=true\n")
        refusal = hde.run_as("hde", "systemctl", "--no-ask-password", "start", unit, expect=1)
        assert "authentication required" in refusal.stderr
        assert hde.show(unit, "ActiveState") == "inactive"

    hde.run_as("hde", "systemctl", "--no-ask-password", "start", NODE)
    assert SENDER in hde.workers()


def test_start_without_the_polkit_rule_names_it(hde):
    hde.ctl("init")
    hde.path("/usr/share/polkit-1/rules.d/50-hde.rules").unlink()
    hde.systemctl("restart", "polkit.service")

    hde.systemctl("start", NODE, expect=1)
    (entry,) = hde.journal("HDE04002-E")
    assert "50-hde.rules" in entry["MESSAGE"]
    assert hde.show(NODE, "ActiveState") == "failed"
