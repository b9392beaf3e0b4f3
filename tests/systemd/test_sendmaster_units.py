"""The send master has systemd start and stop the pooled senders."""

import pytest

from harness import SqliteFile, assert_equal
from harness.machine import NODE, add_item

SEND_MASTER = "hde-sendmaster@shop.service"


def senders(hde):
    return {unit: pid for unit, pid in hde.workers().items() if unit.startswith("hde-send@")}


@pytest.mark.long
def test_120_branches_get_their_own_rows_from_four_senders_though_ten_are_unusable(hde, source):
    unusable = range(0, 120, 12)
    healthy = [number for number in range(120) if number not in unusable]
    source.sql("CREATE TABLE sale (branch int, id int, amount int, PRIMARY KEY (branch, id))")
    source.sql("INSERT INTO sale SELECT n % 120, n, n FROM generate_series(1, 360) n")

    hde.settings.update(sendcontrol="sendmst", sendprocnum=4, destinations=[])
    hde.settings["tables"] = [{"name": "public.sale", "send": [{"to": "@branches", "where": "branch = :branch"}]}]
    for number in range(120):
        hde.add_destination(f"b{number}", f"sqlite:b{number}.db", group="branches", vars={"branch": number})
    hde.ctl("init")
    hde.run_as("hde", "mkdir", *(f"/var/lib/hde/b{number}.db" for number in unusable[:5]))
    for number in unusable[5:]:
        hde.run_as("hde", "cp", "/etc/passwd", f"/var/lib/hde/b{number}.db")
    hde.systemctl("start", NODE)

    def have_settled():
        assert hde.ask("ps", "-eo", "args").count("hded send shop:") <= 4
        found = hde.status("shop")["destinations"]
        return all(found[number]["state"] == "waiting" and found[number]["backlog_bytes"] == 0 for number in healthy)

    hde.wait_for(lambda: all((hde.state / f"b{number}.db").exists() for number in healthy) and have_settled())
    source.sql("""INSERT INTO sale SELECT n % 120, n, n FROM generate_series(361, 600) n;
                  UPDATE sale SET branch = (branch + 1) % 120 WHERE id <= 120; DELETE FROM sale WHERE id % 7 = 0""")
    hde.wait("shop:b1")
    hde.wait_for(have_settled)

    rows = source.sql("SELECT * FROM sale ORDER BY id")
    for number in healthy:
        held = SqliteFile(hde.state / f"b{number}.db").sql("SELECT * FROM sale ORDER BY id")
        assert held == [row for row in rows if row[0] == number]

    found = hde.status("shop")["destinations"]
    assert all(found[n]["state"] in ("connecting", "failed") and found[n]["last_error"] for n in unusable)
    complaints = hde.ask("journalctl", "--priority=warning", "--output=cat", "--output-fields=HDE_DESTINATION",
                         "SYSLOG_IDENTIFIER=hde")
    assert sorted(complaints.split()) == sorted(f"b{number}" for number in unusable)
    started = {entry["_SYSTEMD_UNIT"] for entry in hde.journal("HDE00012-I") if "pooled" in entry["MESSAGE"]}
    assert len(started) > 1 and started <= {f"hde-send@shop:{number}.service" for number in range(1, 5)}


@pytest.mark.long
def test_senders_come_and_go_with_the_work_and_outlive_the_send_master(hde, source, replica):
    hde.settings["sendcontrol"] = "sendmst"
    hde.bring_up()
    before = senders(hde)
    assert list(before) == ["hde-send@shop:1.service"]

    hde.kill(SEND_MASTER)
    add_item(source)
    hde.wait()
    assert senders(hde) == before

    hde.wait_for(lambda: not senders(hde), "the idle sender to be stopped")
    hde.wait_for(lambda: hde.show(SEND_MASTER, "StatusText").endswith("0 unreachable, 0 failed; 0 of 4 senders"))
    assert hde.show(SEND_MASTER, "WatchdogTimestampMonotonic") != "0"
    hde.ctl("status")

    hde.ctl("stop", "shop:replica")
    add_item(source)
    hde.wait_for(lambda: hde.status("shop:replica")["backlog_bytes"] > 0)
    assert hde.status("shop:replica")["state"] == "stopped"
    hde.ctl("start", "shop:replica")
    hde.wait()
    assert_equal(source, replica)

    hde.settings["sendcontrol"] = "nodemst"
    hde.ctl("reload")
    assert set(hde.workers()) == {"hde-capture@shop.service", "hde-send@shop:replica.service"}
    hde.settings["sendcontrol"] = "sendmst"
    hde.ctl("reload")
    add_item(source)
    hde.wait()
    assert_equal(source, replica)

    hde.systemctl("stop", NODE)
    assert hde.workers() == {}
