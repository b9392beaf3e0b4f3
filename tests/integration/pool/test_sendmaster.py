"""sendcontrol = "sendmst", with the send master and its pooled senders in the foreground."""

import signal
import socket
import time

import pytest

from harness import Hde, assert_equal, wait_for
from shop import RING_FULL_KIB, add_bulk, add_item, names
from slowness import slow_down


@pytest.fixture
def pooled(hde):
    hde.settings.update(sendcontrol="sendmst", sendprocnum=2)
    return hde


def start_master(hde, *options):
    return hde.spawn("hded", "sendmaster", *options, "shop")


def start_pool(hde, n_senders=2):
    """Initialises hde and starts everything. Returns the send master and the senders."""
    hde.ctl("init")
    hde.start("shop")
    return start_master(hde), [hde.start(f"shop:{number}") for number in range(1, n_senders + 1)]


def logged(workers, code):
    return [message for worker in workers for message in worker.messages(code)]


def states(hde):
    return {destination["name"]: destination["state"] for destination in hde.status("shop")["destinations"]}


def wait_until_blocked(database):
    wait_for(lambda: database.value("SELECT count(*) FROM pg_locks WHERE NOT granted"), "a sender to wait for a lock")


def test_two_senders_serve_many_destinations_of_every_kind(pooled, shop, replica):
    files = [pooled.add_sqlite(f"branch{n}") for n in range(8)] + [pooled.add_json_lines("audit")]
    master, senders = start_pool(pooled)
    pooled.wait()
    assert_equal(shop, replica, *files)

    add_bulk(shop, 200)
    shop.sql("UPDATE item SET name = 'changed' WHERE id = 1; DELETE FROM item WHERE id = 2")
    pooled.wait()
    assert_equal(shop, replica, *files)
    pooled.wait_for(lambda: set(states(pooled).values()) == {"waiting"})
    pooled.ctl("status")
    assert not logged([master, *senders], "-W") + logged([master, *senders], "-E")

    master.stop()
    assert set(states(pooled).values()) == {"stopped"}


def test_each_process_may_start_first_and_be_killed(pooled, shop, replica):
    pooled.ctl("init")
    pooled.start("shop")
    sender = pooled.start("shop:2")
    sender.wait_for_message("HDE00012-I")
    master = start_master(pooled)
    pooled.wait()

    master.kill()
    add_item(shop)
    master = start_master(pooled)
    pooled.wait()
    assert sender.running

    with replica.session() as cursor:
        cursor.execute("BEGIN; LOCK item")
        add_item(shop)
        wait_until_blocked(replica)
        sender.kill()
        assert "shop:2" in master.wait_for_message("HDE05004-W")
    pooled.start("shop:1")
    pooled.wait()
    assert_equal(shop, replica)


def test_new_send_master_waits_for_a_turn_that_the_old_one_gave(pooled, shop, replica):
    master, senders = start_pool(pooled)
    pooled.wait()
    with replica.session() as cursor:
        cursor.execute("BEGIN; LOCK item")
        add_item(shop)
        wait_until_blocked(replica)
        master.kill()
        late = pooled.add_sqlite("late")
        master = start_master(pooled)
        pooled.wait("shop:late")
    pooled.wait()
    assert_equal(shop, replica, late)
    assert not logged([master, *senders], "-E")


def test_state_folder_may_be_longer_than_a_socket_address(bare_hde, shop):
    with Hde(bare_hde.folder / ("long" * 30)) as hde:
        hde.settings["sendcontrol"] = "sendmst"
        hde.add_server("shop", shop, qufiles=2, queuesize="1M")
        branch = hde.add_sqlite("branch")
        start_pool(hde, 1)
        hde.wait()
        assert_equal(shop, branch)


def test_processes_that_do_not_fit_are_refused_with_the_way_out(pooled, shop):
    master, senders = start_pool(pooled, 1)
    for worker in (master, *senders):
        worker.wait_for_message("HDE00012-I")

    pooled.run("hded", "sendmaster", "shop", expect=1).only_error("HDE00010-E", "send master")
    pooled.run("hded", "send", "shop:1", expect=1).only_error("HDE00010-E", "pooled sender")
    for number in ("0", "3", "01", "1x", "4294967297"):
        pooled.run("hded", "send", f"shop:{number}", expect=78).only_error("HDE05001-E", "1 to 2", "sendprocnum")
    pooled.run("hded", "send", "shop:replica", expect=78).only_error("HDE05001-E", "hded sendmaster shop")
    pooled.run("hded", "send", "--drain", "shop:2", expect=2).only_error("HDE00001-E", "hded sendmaster --drain shop")
    pooled.run("hded", "sendmaster", "depot", expect=78).only_error("HDE00002-E", "depot")

    pooled.settings["sendcontrol"] = "nodemst"
    for arguments in (("sendmaster", "shop"), ("send", "shop:2")):
        pooled.run("hded", *arguments, expect=78).only_error("HDE05001-E", 'sendcontrol = "sendmst"')


@pytest.mark.parametrize("control, limit, way_out", [("nodemst", 64, '"sendmst"'), ("sendmst", 4096, "hdeid")])
def test_one_destination_too_many_is_refused_with_the_way_out(hde, control, limit, way_out):
    hde.settings["sendcontrol"] = control
    for number in range(limit - 1):
        hde.add_sqlite(f"branch{number}")
    hde.ctl("check", "--offline")
    hde.add_sqlite("surplus")
    hde.ctl("check", "--offline", expect=78).only_error("HDE00002-E", str(limit), way_out)


def test_destination_with_nothing_to_get_is_not_contacted(pooled, shop, replica):
    shop.sql("CREATE TABLE note (id int PRIMARY KEY)")
    branch = pooled.add_sqlite("branch")
    pooled.settings["tables"].append({"name": "public.note", "send": [{"to": "branch"}]})
    master, senders = start_pool(pooled)
    pooled.wait()

    replica.cluster.stop()
    shop.sql("INSERT INTO note VALUES (1)")
    master.stop()
    start_master(pooled)
    pooled.wait()
    assert_equal(shop, branch)
    assert not logged(senders, "-W")


def test_outage_is_logged_once_over_many_turns(pooled, shop, replica):
    branch = pooled.add_sqlite("branch")
    pooled.settings["retry_interval"] = "100ms"
    _, senders = start_pool(pooled)
    pooled.wait()

    replica.cluster.stop()
    for _ in range(5):
        add_item(shop)
        pooled.wait("shop:branch")
    pooled.wait_for(lambda: "HDE03002-W" in (pooled.status("shop:replica")["last_error"] or ""))
    assert states(pooled)["replica"] == "connecting"

    replica.cluster.start()
    pooled.wait()
    pooled.wait_for_state("shop:replica", "waiting")
    assert_equal(shop, replica, branch)
    assert len(logged(senders, "HDE03002-W")) == len(logged(senders, "HDE03003-I")) == 1
    assert pooled.status("shop:replica")["last_error"] is None


def test_destinations_that_hang_leave_one_sender_to_the_others(pooled, shop, replica):
    master, _ = start_pool(pooled)
    pooled.wait()

    with socket.create_server(("127.0.0.1", 0)) as mute:
        for number in range(30):
            pooled.add_destination(f"mute{number}", f"postgresql://hde@127.0.0.1:{mute.getsockname()[1]}/db{number}")
        pooled.write_config()
        master.signal(signal.SIGHUP)
        mute.settimeout(60)
        with mute.accept()[0]:
            add_item(shop)
            pooled.wait("shop:replica")
            assert_equal(shop, replica)
            assert list(states(pooled).values()).count("connecting") < 30


def test_oldest_position_has_its_turn_first(pooled, shop):
    pooled.settings["destinations"].clear()
    order = ["c", "a", "d", "b"]
    files = {name: pooled.add_json_lines(name) for name in sorted(order)}
    pooled.ctl("init")
    pooled.drain_all()
    for name in order:
        add_item(shop)
        pooled.drain("shop")
        pooled.drain(f"shop:{name}")
    add_item(shop)
    pooled.drain("shop")

    pooled.start("shop:1")
    start_master(pooled, "--drain").wait()
    assert_equal(shop, *files.values())
    written = [files[name].path.stat().st_mtime_ns for name in order]
    assert written == sorted(written)


def test_long_backlog_gives_way_to_the_others(pooled, shop, replica):
    branch = pooled.add_sqlite("branch")
    pooled.ctl("init")
    pooled.drain_all()
    slow_down(replica, 0.5)
    pooled.start("shop")
    start_master(pooled)
    pooled.start("shop:1")

    # Each batch of the replica's takes so long that there is always another.
    counts = set()

    def branch_has_had_a_turn_after_the_replica():
        add_item(shop)
        if len(names(replica)) > 3:
            counts.add(pooled.status("shop:branch")["changes"])
        return len(counts) > 1

    wait_for(branch_has_had_a_turn_after_the_replica, longest_pause=0.05)
    pooled.wait()
    assert_equal(shop, replica, branch)


def test_failure_stops_one_destination_until_the_operator_acts(pooled, shop, replica):
    branch = pooled.add_sqlite("branch")
    master, senders = start_pool(pooled)
    pooled.wait()

    branch.sql("INSERT INTO item VALUES (4, 'stray')")
    for _ in range(3):
        add_item(shop)
        pooled.wait("shop:replica")
    pooled.wait_for_state("shop:branch", "failed")
    assert "HDE03008-E" in pooled.ctl("wait", expect=65).output
    (message,) = logged(senders, "-E")
    assert "HDE03008-E" in message and "branch" in message

    master.signal(signal.SIGHUP)
    pooled.wait_for(lambda: len(logged(senders, "HDE03008-E")) == 2)
    master.stop()
    start_master(pooled)
    pooled.wait_for(lambda: len(logged(senders, "HDE03008-E")) == 3)

    pooled.ctl("resync", "--yes", "shop:branch")
    pooled.wait()
    assert_equal(shop, replica, branch)
    assert len(logged(senders, "-E")) == 3


def test_stopped_destination_gets_no_turn(pooled, shop, replica):
    branch = pooled.add_sqlite("branch")
    start_pool(pooled)
    pooled.wait()

    mark = pooled.state / "shop/stopped.replica"
    pooled.wait_for_state("shop:replica", "waiting")
    mark.touch()
    for _ in range(2):
        add_item(shop)
        pooled.wait("shop:branch")
    assert states(pooled)["replica"] == "stopped"
    assert len(names(replica)) == 3

    mark.unlink()
    pooled.wait()
    assert_equal(shop, replica, branch)


def test_new_prep_file_and_reload_are_taken_up(pooled, shop, replica):
    master, senders = start_pool(pooled)
    pooled.wait()

    shop.sql("CREATE TABLE note (id int PRIMARY KEY); INSERT INTO note VALUES (1)")
    pooled.prep()
    pooled.wait()
    assert_equal(shop, replica)

    late = pooled.add_sqlite("late")
    pooled.settings["sendprocnum"] = 1
    pooled.write_config()
    master.signal(signal.SIGHUP)
    senders[1].signal(signal.SIGHUP)
    senders[1].wait()
    pooled.wait()
    assert_equal(shop, late)

    pooled.extra_text = "nonsense = 1;"
    pooled.write_config()
    master.signal(signal.SIGHUP)
    master.wait_for_message("HDE00002-E")
    pooled.extra_text = ""
    add_item(shop)
    pooled.wait()
    assert_equal(shop, replica, late)


def test_sender_that_lacks_a_destination_of_its_send_master_asks_for_a_reload(pooled, shop, replica):
    pooled.ctl("init")
    pooled.start("shop")
    master = start_master(pooled)
    master.wait_for_message("HDE00012-I")
    entry = pooled.entry("replica")
    pooled.settings["destinations"] = [entry | {"name": "other"}]
    sender = pooled.start("shop:1")
    warning = sender.wait_for_message("HDE05006-W")
    assert "a destination replica" in warning and "hdectl reload" in warning

    pooled.settings["destinations"] = [entry]
    pooled.write_config()
    master.signal(signal.SIGHUP)
    pooled.wait()
    assert_equal(shop, replica)


def test_ring_goes_round_and_a_dead_destination_is_detached_until_it_is_back(pooled, shop, replica):
    branch = pooled.add_sqlite("branch")
    pooled.entry("replica")["whenfull"] = "detach"
    start_pool(pooled)
    pooled.wait()

    replica.cluster.stop()
    add_bulk(shop, RING_FULL_KIB)
    pooled.wait("shop:branch")
    add_bulk(shop, RING_FULL_KIB)
    pooled.wait("shop:branch")
    status = pooled.status("shop:replica")
    assert (status["state"], status["detached"], status["detachments"]) == ("connecting", True, 1)

    replica.cluster.start()
    pooled.wait()
    assert_equal(shop, replica, branch)


@pytest.mark.parametrize("control", ["nodemst", "sendmst"])
def test_sendintvl_holds_changes_back_until_it_is_over(hde, shop, replica, control):
    prompt, soon = hde.add_sqlite("prompt"), hde.add_sqlite("soon", sendintvl="1s")
    hde.entry("replica")["sendintvl"] = "1h"
    hde.settings["sendcontrol"] = control
    if control == "sendmst":
        start_pool(hde)
    else:
        hde.ctl("init")
        hde.start_all()
    hde.wait()

    began = time.monotonic()
    add_item(shop, "first")
    hde.wait()
    add_item(shop, "second")
    hde.wait("shop:prompt")
    hde.wait("shop:soon")
    assert time.monotonic() - began >= 1
    assert_equal(shop, prompt, soon)
    assert names(replica)[-1] == "first"


def test_drain_delivers_what_it_can_and_tells_of_the_rest(pooled, shop, replica):
    branch = pooled.add_sqlite("branch", sendintvl="1h")
    pooled.ctl("init")
    pooled.start("shop:1")
    start_master(pooled, "--drain").wait()
    assert_equal(shop, replica, branch)

    replica.cluster.stop()
    add_item(shop)
    pooled.drain("shop")
    start_master(pooled, "--drain").wait(69)
    assert_equal(shop, branch)

    replica.cluster.start()
    branch.sql("INSERT INTO item VALUES (5, 'stray')")
    add_item(shop)
    pooled.drain("shop")
    master = start_master(pooled, "--drain")
    master.wait(65)
    master.only_error("HDE00011-E", "1 failed")
    assert_equal(shop, replica)


def test_send_master_without_senders_says_what_to_run(pooled, shop):
    master, _ = start_pool(pooled, 0)
    assert "hded send shop:1" in master.wait_for_message("HDE05002-W")
    assert pooled.status("shop:replica")["last_error"].startswith("HDE05002-W")
    pooled.ctl("status", expect=3)
    pooled.start("shop:1")
    master.wait_for_message("HDE05003-I")
    assert pooled.status("shop:replica")["last_error"] is None


def test_server_is_dropped_whole_but_not_while_its_pool_runs(pooled, shop):
    pooled.ctl("init")
    master = start_master(pooled)
    master.wait_for_message("HDE00012-I")
    pooled.ctl("drop", "--yes", "shop", expect=1).only_error("HDE00010-E")
    master.stop()
    pooled.ctl("drop", "--yes", "shop")
    assert not (pooled.state / "shop").exists()
