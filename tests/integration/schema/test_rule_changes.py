"""Edits of who gets what: no destination is served under older rules, and rows that stay behind are named."""

import signal

import pytest

from harness import assert_equal, wait_for
from shop import add_item

OUTDATED, ROWS_LEFT, PURGED = "HDE02022-E", "HDE02023-W", "HDE02024-I"
STAFF = """CREATE TABLE staff (id int PRIMARY KEY, branch int, salary int); ALTER TABLE staff REPLICA IDENTITY FULL;
           INSERT INTO staff VALUES (1, 1, 100), (2, 2, 200)"""
ONLY_REPLICA = {"name": "public.staff", "send": "replica"}


@pytest.fixture
def shop(shop):
    shop.sql(STAFF)
    return shop


def tables_of(file):
    if not file.path.exists():
        return set()
    names = {name for (name,) in file.sql("SELECT name FROM sqlite_master WHERE type = 'table'")}
    return names - {"hde_position", "sqlite_stat1"}


@pytest.mark.parametrize(
    "rule",
    [
        ONLY_REPLICA,
        {"name": "public.staff", "exclude": True},
        {"name": "public.staff", "columns": ("id", "branch")},
        {"name": "public.staff", "send": [{"to": "replica"}, {"to": "partner", "where": "branch = 1"}]},
    ],
    ids=["send", "exclude", "columns", "where"],
)
def test_new_destination_gets_nothing_under_the_rules_from_before_it(copied, shop, rule):
    partner = copied.add_sqlite("partner")
    copied.settings["tables"].append(rule)
    copied.drain("shop:partner", expect=78).only_error(OUTDATED, "public.staff", "hdectl reload", "hdeprep")
    assert tables_of(partner) == set()
    copied.ctl("status", expect=3)

    copied.prep()
    copied.drain("shop")
    copied.drain("shop:partner")
    assert_equal(shop, partner, tables=["item"])
    if "staff" in tables_of(partner):
        assert partner.sql("SELECT * FROM staff") in ([(1, 1), (2, 2)], [(1, 1, 100)])


@pytest.mark.parametrize("control", ["nodemst", "sendmst"])
def test_branch_gets_nothing_after_hdeprep_has_failed(copied, shop, replica, control):
    branch = copied.add_sqlite("branch", group="branches", vars={"branch": 1})
    sends = [{"to": "replica"}, {"to": "@branches", "where": "brunch = :branch"}]
    copied.settings["tables"].append({"name": "public.staff", "send": sends})
    copied.settings["sendcontrol"] = control
    copied.prep(expect=78)

    add_item(shop)
    copied.drain("shop")
    if control == "sendmst":
        copied.start("shop:1")
        copied.run("hded", "sendmaster", "--drain", "shop", expect=78)
    else:
        copied.drain("shop:branch", expect=78)
        copied.drain("shop:replica")
    assert copied.status("shop:branch")["last_error"].startswith(OUTDATED)
    assert tables_of(branch) == set()
    assert_equal(shop, replica)  # the edit changes nothing for it


def test_running_sender_stops_at_a_reload_that_restricts_it(copied, shop, replica):
    workers = copied.start_all()
    copied.wait()
    copied.settings["tables"].append({"name": "public.staff", "exclude": True})
    copied.write_config()
    workers["shop:replica"].signal(signal.SIGHUP)
    workers["shop:replica"].wait(78)
    workers["shop:replica"].only_error(OUTDATED)


def test_sender_that_was_not_reloaded_goes_by_its_present_group(hde, shop):
    partner = hde.add_sqlite("partner", group="trusted")
    hde.settings["tables"] = ["public.item"]
    hde.ctl("init")
    hde.start_all()
    hde.wait()

    del hde.entry("partner")["group"]
    hde.entry("replica")["group"] = "trusted"
    hde.settings["tables"].append({"name": "public.staff", "send": "@trusted"})
    hde.prep()
    hde.wait()
    assert tables_of(partner) == {"item"}


@pytest.mark.parametrize("first", ["hdeprep", "reload"])
def test_group_that_is_renamed_with_its_rules_loses_no_table(hde, shop, replica, first):
    def name_the_group(name):
        hde.entry("replica")["group"] = name
        hde.settings["tables"] = [{"name": "public.*", "send": f"@{name}"}]
        hde.write_config()

    name_the_group("a")
    hde.ctl("init")
    sender = hde.start_all()["shop:replica"]
    hde.wait()

    name_the_group("b")
    if first == "reload":
        sender.signal(signal.SIGHUP)
        sender.wait(78)
    hde.prep()
    if first == "reload":
        sender = hde.start("shop:replica")
    add_item(shop)
    hde.wait()
    assert not sender.messages(ROWS_LEFT)
    assert_equal(shop, replica)


@pytest.mark.parametrize(
    "before, narrowed",
    [({}, {"columns": ("id", "branch")}), ({"insertonly": True}, {"send": [{"to": "replica", "where": "branch = 1"}]})],
    ids=["columns", "insertonly"],
)
def test_repair_does_not_pass_for_the_resync_that_removes_forbidden_values(hde, shop, replica, before, narrowed):
    hde.settings["tables"] = [{"name": "public.staff", **before}]
    hde.ctl("init")
    sender = hde.start_all()["shop:replica"]
    hde.wait()
    hde.settings["tables"][0].update(narrowed)
    hde.prep()
    sender.wait(65)

    assert "hdectl resync shop:replica public.staff" in hde.ctl("verify", "--repair", expect=1).stderr
    hde.ctl("resync", "--erase", "--yes", "shop:replica", "public.staff")
    hde.drain("shop:replica")
    assert 200 not in replica.column("SELECT salary FROM staff")


def test_table_that_cannot_be_purged_stops_nothing(hde, shop, replica):
    hde.ctl("init")
    hde.start_all()
    hde.wait()
    replica.sql(
        """CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no'; END $$;
           CREATE TRIGGER keep BEFORE DELETE OR TRUNCATE ON staff EXECUTE FUNCTION refuse();
           ALTER TABLE staff ENABLE ALWAYS TRIGGER keep"""
    )
    hde.settings["tables"] = ["public.item"]
    hde.prep()
    hde.ctl("purge", "--yes", "shop:replica", expect=1).only_error("HDE00011-E", "public.staff", "still has its rows")
    add_item(shop)
    hde.wait()
    assert_equal(shop, replica, tables=["item"])


def test_copy_that_is_under_way_ends_when_its_table_is_taken_away(hde, shop, replica):
    hde.ctl("init")
    replica.sql("CREATE TABLE staff (id int PRIMARY KEY, branch int, salary int)")
    with replica.session() as blocker:
        blocker.execute("BEGIN; LOCK staff IN SHARE MODE")
        hde.start_all()
        wait_for(lambda: replica.value("SELECT count(*) FROM pg_locks WHERE NOT granted"))
        hde.settings["tables"].append({"name": "public.staff", "exclude": True})
        hde.prep()
        blocker.execute("ROLLBACK")
    hde.wait()
    assert replica.sql("SELECT * FROM staff") == []
    assert_equal(shop, replica, tables=["item"])


@pytest.mark.parametrize("destination", ["postgresql", "sqlite", "receiver"], indirect=True)
def test_rows_of_a_table_that_is_taken_away_are_named_until_they_are_purged(hde, shop, destination):
    shop.sql("CREATE TABLE gone (id int PRIMARY KEY); INSERT INTO gone VALUES (1)")
    hde.settings["schemachange"] = "follow"
    hde.ctl("init")
    sender = hde.start_all()["shop:replica"]
    hde.wait()
    shop.sql("DROP TABLE gone")
    hde.wait()
    assert "no rows" in hde.ctl("purge", "shop:replica").stdout

    hde.settings["tables"] = ["public.item"]
    hde.prep().message(ROWS_LEFT, "public.staff", "hdectl purge shop:replica")
    assert "hdectl purge shop:replica" in sender.wait_for_message(ROWS_LEFT)
    hde.wait()
    assert hde.status("shop:replica")["withdrawn_tables"] == 1
    assert "hdectl purge shop:replica" in hde.ctl("status").stdout

    assert "public.staff" in hde.ctl("purge", "shop:replica", expect=1).only_error("HDE00011-E", "--yes")
    assert len(destination.sql("SELECT * FROM staff")) == 2
    hde.ctl("purge", "--yes", "shop:replica")
    sender.message(PURGED, "public.staff")
    assert destination.sql("SELECT * FROM staff") == []
    assert destination.sql("SELECT * FROM gone") == [(1,)]
    assert hde.status("shop:replica")["withdrawn_tables"] == 0

    hde.settings["tables"] = ["public.*"]
    hde.prep()
    hde.wait()
    assert_equal(shop, destination)


def test_destination_that_is_left_without_any_table_is_purged_by_the_command_itself(hde, shop, replica):
    partner = hde.add_sqlite("partner")
    hde.ctl("init")
    hde.drain_all()
    hde.settings["tables"] = [{"name": "public.*", "send": "replica"}]
    hde.prep().message(ROWS_LEFT, "public.staff", "hdectl purge shop:partner")

    hde.start("shop")
    hde.ctl("purge", "--yes", "shop:partner")
    assert partner.sql("SELECT count(*) FROM staff UNION ALL SELECT count(*) FROM item") == [(0,), (0,)]
    assert_equal(shop, replica)


def test_purge_removes_only_this_servers_rows(hde, shop, replica):
    hde.settings["tables"] = ["public.item", {"name": "public.staff", "origin": "shard"}]
    hde.ctl("init")
    hde.start_all()
    hde.wait()
    replica.sql("INSERT INTO staff VALUES (1, 1, 1, 'depot')")
    hde.settings["tables"].pop()
    hde.prep()
    hde.ctl("purge", "--yes", "shop:replica")
    assert replica.column("SELECT shard FROM staff") == ["depot"]


def test_narrower_filter_names_the_resync_and_a_new_name_leaves_the_old_table_to_purge(copied, shop, replica):
    copied.settings["tables"].append(
        {"name": "public.staff", "send": [{"to": "replica", "where": "branch = 1", "as": "crew"}]}
    )
    copied.prep().message(ROWS_LEFT, "still there", "hdectl resync shop:replica public.staff")
    copied.start("shop")
    copied.drain("shop:replica", expect=65).only_error("HDE03010-E", "still has the rows", "hdectl resync")

    copied.ctl("resync", "shop:replica", "public.staff")
    copied.drain("shop:replica").message(ROWS_LEFT, "public.staff", "hdectl purge")
    copied.ctl("purge", "--yes", "shop:replica")
    assert (replica.column("SELECT id FROM crew"), replica.column("SELECT id FROM staff")) == ([1], [])


def test_log_of_changes_cannot_be_purged(hde, shop):
    hde.add_json_lines("audit")
    hde.ctl("init")
    hde.ctl("purge", "shop:audit", expect=1).only_error("HDE00011-E", "log of changes")
