"""The configuration file and the command line, as the programs meet them."""

import pytest

from harness import Hde, JsonLinesFile, assert_equal
from shop import ITEM, add_item, names

LEAST = """\
statedir = "state";
servers = ( { name = "shop"; url = "postgresql:///shop?host=/nonexistent"; %s } );
destinations = ( { name = "edge"; url = "sqlite:edge.db"; } );
tables = ( "public.*" );
"""


@pytest.fixture
def offline(tmp_path):
    """An installation that has no database, and whose configuration is given as text."""
    with Hde(tmp_path) as hde:
        hde.settings = {}
        hde.extra_text = LEAST % ""
        yield hde


def test_offline_check_needs_no_database_and_creates_nothing(offline):
    assert offline.ctl("check", "--offline").messages("-E") == []
    assert not offline.state.exists()


def test_unknown_setting_is_located_and_the_nearest_named(offline):
    offline.extra_text = LEAST % 'queusize = "1M";'
    offline.ctl("check", "--offline", expect=78).only_error("HDE00002-E", "hde.conf:2", "queusize", "queuesize")


def test_syntax_error_is_located(offline):
    offline.extra_text += "hdeid = = 1;\n"
    offline.ctl("check", "--offline", expect=78).only_error("HDE00002-E", "hde.conf:5")


@pytest.mark.parametrize(
    "setting, words",
    [("qufiles = 1;", ["qufiles", "16"]), ("qufiles = 17;", ["qufiles", "16"]), ('queuesize = "512K";', ["1 MiB"])],
)
def test_ring_beyond_the_limits_is_refused_with_the_limit(offline, setting, words):
    offline.extra_text = LEAST % setting
    offline.ctl("check", "--offline", expect=78).only_error("HDE00002-E", "hde.conf:2", *words)


def test_unknown_kind_of_destination_lists_the_known_ones(offline):
    offline.extra_text = offline.extra_text.replace("sqlite:", "oracle:")
    offline.ctl("check", "--offline", expect=78).only_error("HDE00002-E", "hde.conf:3", "sqlite", "jsonl")


@pytest.mark.parametrize("path", ["edge", "./edge", "absent/..//edge", "../link/edge"])
def test_two_destinations_cannot_have_one_file_however_it_is_spelt(offline, path):
    offline.state.mkdir()
    (offline.folder / "link").symlink_to(offline.state)
    both = f'"jsonl:edge"; }}, {{ name = "twin"; url = "jsonl:{path}"'
    offline.extra_text = offline.extra_text.replace('"sqlite:edge.db"', both)
    offline.ctl("check", "--offline", expect=78).only_error("HDE00002-E", "more than one sender", "state/edge")


def test_all_mistakes_are_listed_at_once(offline):
    offline.extra_text = LEAST % "qufiles = 99;" + 'hdeid = "XY";\nretry_intervall = "1s";\n'
    check = offline.ctl("check", "--offline", expect=78)
    check.message("HDE00002-E", "hde.conf:2", "qufiles")
    check.message("HDE00002-E", "hde.conf:5", "hdeid")
    check.message("HDE00002-E", "hde.conf:6", "retry_interval")


def test_syslogout_is_accepted_with_a_notice(offline):
    offline.extra_text += "syslogout = true;\n"
    offline.ctl("check", "--offline").message("HDE00003-I", "syslogout", "journal")


@pytest.mark.parametrize("command", [["hdectl", "status"], ["hdeprep"], ["hded", "capture", "shop"]], ids=" ".join)
def test_config_option_beats_the_environment_and_a_missing_file_is_named(offline, command):
    missing = str(offline.folder / "missing.conf")
    offline.run(*command, "--config", missing, expect=78).only_error("HDE00002-E", missing)


@pytest.mark.parametrize("program", ["hdectl", "hdeprep", "hded"])
def test_help_and_version_need_no_configuration(offline, program):
    offline.extra_text = "not a configuration"
    assert "--config" in offline.run(program, "--help").stdout
    assert any(character.isdigit() for character in offline.run(program, "--version").stdout)


@pytest.mark.parametrize(
    "command",
    [
        ["hdectl", "frobnicate"],
        ["hdectl", "init", "--frobnicate"],
        ["hdectl", "queue"],
        ["hdectl", "wait", "--timeout", "soon"],
        ["hdeprep", "surplus"],
        ["hded", "capture"],
    ],
    ids=" ".join,
)
def test_wrong_usage_exits_2(offline, command):
    offline.run(*command, expect=2).only_error("HDE00001-E")


def test_unknown_server_lists_the_known_ones(offline):
    offline.run("hded", "capture", "depot", expect=78).only_error("HDE00001-E", "depot", "shop")


def test_roles_refuse_what_the_configuration_does_not_give_them(offline):
    for arguments, status, *words in [
        (("capture", "shop:edge"), 78, "HDE00001-E", "shop:edge is not a server"),
        (("send", "shop"), 2, "HDE00001-E", "shop is not a SERVER:DEST"),
        (("send", "shop:absent"), 78, "-E", "absent"),
        (("node", "shop"), 78, "HDE00002-E", "no node shop", "is on node node"),
        (("node", "absent"), 78, "HDE00002-E", "no node absent", "is called node"),
        (("receive",), 78, "HDE00002-E", "no setting receive"),
    ]:
        offline.run("hded", *arguments, expect=status).only_error(*words)

    offline.extra_text += 'sendcontrol = "sendmst";\n'
    offline.run("hded", "send", "shop:1", expect=78).only_error("HDE00008-E", "not initialised", "hdectl init")


def test_commands_say_where_to_run_them_for_a_node_on_another_machine(offline):
    nodes = 'nodes = ( { name = "here"; }, { name = "west"; host = "west.invalid"; } );\n'
    offline.extra_text = LEAST % 'node = "west";' + nodes

    offline.ctl("init", expect=1).only_error("HDE00011-E", "no server on this machine", "--node")
    offline.ctl("init", "--node", "here", expect=1).only_error("HDE00011-E", "no server on node here")
    offline.ctl("queue", "shop", expect=1).only_error("HDE00011-E", "shop is on another machine", "node west")
    offline.ctl("trace", "west", expect=1).only_error("HDE00011-E", "on its own machine", "west.invalid")
    offline.ctl("trace", "east", expect=2).only_error("HDE00001-E", '"east"', "here, west, master")
    assert "Node west is on another machine" in offline.ctl("status", "west", expect=3).stdout
    assert not offline.state.exists()


def test_hdeid_keeps_two_installations_on_one_source_apart(copied, shop, replica):
    with Hde(copied.folder / "second") as second:
        second.settings["hdeid"] = "7F"
        second.add_server("shop", shop, qufiles=2, queuesize="1M")
        edge = second.add_sqlite("replica")
        second.ctl("init")
        assert shop.slots() == ["hde_00_shop", "hde_7f_shop"]

        add_item(shop)
        second.drain_all()
        assert_equal(shop, edge)
        second.ctl("drop", "--yes", "shop")

    assert shop.slots() == ["hde_00_shop"]
    copied.drain_all()
    assert_equal(shop, replica)


def test_changed_hdeid_does_not_fit_the_state(copied):
    copied.settings["hdeid"] = "01"
    copied.drain("shop", expect=78).only_error("HDE00008-E", "hdeid")


def test_server_in_a_path_gives_each_server_its_own_file(hde, shop, source_cluster):
    with source_cluster.database() as depot:
        depot.sql(f"{ITEM}; INSERT INTO item (name) VALUES ('pallet')")
        hde.add_server("depot", depot, qufiles=2, queuesize="1M")
        hde.entry("replica")["url"] = "jsonl:audit-{server}.jsonl"
        hde.ctl("init")
        hde.drain_all()
        add_item(depot)
        hde.drain_all()

        assert_equal(shop, JsonLinesFile(hde.state / "audit-shop.jsonl"))
        assert_equal(depot, JsonLinesFile(hde.state / "audit-depot.jsonl"))


def test_without_copy_a_destination_keeps_its_rows_and_gets_changes_from_init_on(hde, shop, replica):
    replica.sql(f"{ITEM}; INSERT INTO item VALUES (-1, 'its own')")
    hde.entry("replica")["copy"] = False
    audit = hde.add_json_lines("audit", copy=False)
    hde.ctl("check")
    hde.ctl("init")
    add_item(shop, "after init")
    hde.drain_all()

    assert names(replica) == ["its own", "after init"]
    assert [(event["op"], event["after"]["name"]) for event in audit.events()] == [("c", "after init")]
