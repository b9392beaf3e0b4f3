"""A node on another machine, which the master reaches with ssh. The two share a network of their own."""

import json
import re

import pytest

from harness import assert_same_rows
from harness.process import run
from harness.machine import ITEM, add_item

WEST = "192.0.2.2"
SSHD = f"ListenAddress {WEST}\nPort 2200\nHostKey /etc/ssh/west\nAuthenticationMethods publickey\n"


@pytest.fixture
def shards(new_database, shop_cluster):
    databases = {name: new_database(shop_cluster) for name in ("north", "south", "far")}
    for number, (name, database) in enumerate(databases.items()):
        database.sql(f"{ITEM}; ALTER SEQUENCE item_id_seq RESTART {1000 * number + 1}")
        add_item(database, name)
    return databases


@pytest.fixture
def machines(new_machine, shards, replica):
    east, west = new_machine(), new_machine()
    run_in_east = ["nsenter", f"--net=/proc/{east.pid}/ns/net"]
    run([*run_in_east, "ip", "link", "add", "wire", "type", "veth", "peer", "name", "wire", "netns", str(west.pid)])
    for machine, address in ((east, "192.0.2.1"), (west, WEST)):
        machine.run("ip", "address", "add", f"{address}/24", "dev", "wire")
        machine.run("ip", "link", "set", "wire", "up")

    west.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "/etc/ssh/west")
    west.write("/etc/ssh/sshd_config", SSHD)
    west.systemctl("start", "ssh.service")
    east.run_as("hde", "mkdir", "--mode=700", "/var/lib/hde/.ssh")
    east.run_as("hde", "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "/var/lib/hde/.ssh/id_ed25519")
    east.write("/var/lib/hde/.ssh/known_hosts", f"[{WEST}]:2200 " + west.path("/etc/ssh/west.pub").read_text())

    for machine in (east, west):
        machine.settings["nodes"] = [{"name": "east"}, {"name": "far-west", "host": f"ops@{WEST}:2200"}]
        machine.settings["tables"] = [{"name": "public.item", "origin": "shard"}]
        for name, database in shards.items():
            node = "far-west" if name == "far" else "east"
            machine.add_server(name, database, url=machine.url(database), node=node, qufiles=2, queuesize="1M")
        machine.add_destination("replica", machine.url(replica))
        machine.ctl("init")
    return east, west


def let_east_in(east, west):
    west.write("/home/ops/.ssh/authorized_keys", east.path("/var/lib/hde/.ssh/id_ed25519.pub").read_text())


def nodes(machine):
    return {node["name"]: node for node in machine.status()["nodes"]}


def assert_union(machines, shards, replica):
    for machine, names in zip(machines, (["north", "south"], ["far"])):
        for name in names:
            machine.wait(name)
    for name, database in shards.items():
        query = "SELECT id, name FROM item"
        assert_same_rows(database, replica, query, against=f"{query} WHERE shard = '{name}'")
    assert replica.value("SELECT count(*) FROM item") == sum(len(d.sql("TABLE item")) for d in shards.values())


def test_one_start_brings_up_both_and_data_flows_without_master_and_link(machines, shards, replica):
    east, west = machines
    let_east_in(east, west)
    east.ctl("start")
    assert (len(east.workers()), len(west.workers())) == (4, 2)
    assert_union(machines, shards, replica)
    east.wait_for(lambda: east.ctl("status", expect=None).status == 0)
    assert not nodes(east)["far-west"]["config_differs"]
    assert "no host" in nodes(west)["east"]["last_error"]
    workers = west.workers()

    # From here on packets vanish, with no refusal to tell of it.
    west.run("ip", "address", "flush", "dev", "wire")
    assert {name: node["state"] for name, node in nodes(east).items()} == {"east": "running", "far-west": "unreachable"}
    east.kill("hde-master.service")
    for database in shards.values():
        add_item(database)
    assert_union(machines, shards, replica)
    assert west.workers() == workers
    assert [node["name"] for node in json.loads(east.ctl("status", "--json", "east").stdout)["nodes"]] == ["east"]
    assert re.search("far-west +unreachable", east.ctl("status", expect=3).stdout)

    west.run("ip", "address", "add", f"{WEST}/24", "dev", "wire")
    east.wait_for(lambda: nodes(east)["far-west"]["state"] == "running")
    assert east.journal("HDE04007-I")[0]["HDE_NODE"] == "far-west"

    east.ctl("stop", "far:replica")
    assert set(west.workers()) == {"hde-capture@far.service"}
    east.ctl("reload")
    east.ctl("stop")
    assert east.workers() == west.workers() == {}
    assert nodes(east)["far-west"]["state"] == "stopped"


def test_refused_login_and_other_configuration_are_reported(machines):
    east, west = machines
    east.ctl("start", expect=69).only_error("HDE04005-E", "far-west", "Permission denied")
    assert (len(east.workers()), len(west.workers())) == (4, 0)
    assert "Permission denied" in nodes(east)["far-west"]["last_error"]
    assert len(east.journal("HDE04006-W")) == 1

    let_east_in(east, west)
    west.settings["send_delay_limit_time"] = "1min"
    west.write_config()
    east.wait_for(lambda: nodes(east)["far-west"]["config_differs"])
    assert "HDE04008-W" in east.ctl("status", expect=3).stdout
    assert len(east.journal("HDE04008-W")) == 1

    del west.settings["send_delay_limit_time"]
    west.extra_text = "# Comments do not count.\n"
    west.write_config()
    east.wait_for(lambda: nodes(east)["far-west"]["last_error"] is None)
    assert len(east.journal("HDE04009-I")) == 1
