"""hdectl metrics, and the sample alert rules, as Prometheus's own promtool sees them."""

import os
import re
import stat

import pytest

from harness.hde import ROOT
from harness.process import Process, run

RULES = ROOT / "config/alerts.yml"
SHOP = '{node="node",server="shop"'
REPLICA = SHOP + ',destination="replica"'


@pytest.fixture(scope="module")
def promtool():
    return run([ROOT / "scripts/find-promtool"]).stdout.strip()


def samples(text):
    return {name: float(value) for name, value in re.findall(r"^hde_(\S+) (\S+)$", text, re.MULTILINE)}


def test_metrics_are_valid_and_say_what_status_says(hde, shop, set_up, promtool):
    def checked():
        file = hde.folder / "hde.prom"
        assert hde.ctl("metrics", "--output", str(file)).output == ""
        assert run(["sh", "-c", '"$0" check metrics <"$1"', promtool, file]).output == ""
        assert stat.S_IMODE(file.stat().st_mode) == 0o644
        return samples(file.read_text())

    before_init = checked()
    assert before_init[f"server_healthy{SHOP}}}"] == 0 and not any("slot=" in name for name in before_init)

    shop.sql("CREATE TABLE keyless (n int)")
    set_up()
    hde.start("shop")
    shop.sql("INSERT INTO item (name) SELECT repeat('x', 1000) FROM generate_series(1, 100)")
    hde.wait_for(lambda: hde.status("shop")["changes"] == 101 and hde.status("shop")["state"] == "running")

    status, found = hde.status("shop"), checked()
    expected = {
        f'server_info{SHOP},slot="hde_00_shop"}}': 1,
        f'server_state{SHOP},state="running"}}': 1,
        f"server_healthy{SHOP}}}": 1,
        f"server_changes_total{SHOP}}}": 101,
        f"server_tables_left_out{SHOP}}}": 1,
        f"queue_size_bytes{SHOP}}}": 3 << 20,
        f"queue_full{SHOP}}}": 0,
        f'destination_state{REPLICA},state="stopped"}}': 1,
        f"destination_healthy{REPLICA}}}": 0,
        f"destination_changes_total{REPLICA}}}": 1,
    }
    assert {name: found.get(name) for name in expected} == expected
    assert 100_000 < status["queue"]["used_bytes"] <= found[f"destination_backlog_bytes{REPLICA}}}"] < 200_000
    assert found[f"destination_lag_seconds{REPLICA}}}"] >= status["destinations"][0]["lag_seconds"] > 0

    printed = hde.ctl("metrics").stdout
    assert samples(printed).keys() == found.keys()
    names = set(re.findall(r"^# TYPE (\w+)", printed, re.MULTILINE))
    assert {name for name in names if not name.startswith("hde_copy_")} == {f"hde_{n.split('{')[0]}" for n in found}
    assert set(re.findall(r"\bhde_\w+", RULES.read_text())) <= names
    assert set(re.findall(r"\bhde_\w+", (ROOT / "docs/monitoring.md").read_text())) == names

    hde.ctl("metrics", "--output", str(hde.folder / "missing/hde.prom"), expect=1).only_error("HDE00005-E", "missing")

    # Such as /dev/null and /dev/stdout, which root could replace.
    pipe, link = hde.folder / "pipe", hde.folder / "link"
    os.mkfifo(pipe)
    link.symlink_to("hde.prom")
    for path, words in [(pipe, "not a regular file"), (link, "a symbolic link")]:
        hde.ctl("metrics", "--output", str(path), expect=1).only_error("HDE00005-E", words, "Name a regular file")
    assert pipe.is_fifo() and link.is_symlink()

    full = Process(["sh", "-c", '"$0" metrics >/dev/full', hde.programs / "hdectl"], env=hde.env)
    full.wait(1)
    assert "HDE00011-E Cannot write all of the output" in full.stderr


def test_each_alert_fires_when_it_should_and_not_before(promtool):
    cases = ROOT / "tests/integration/status/alerts.yml"
    run([promtool, "check", "rules", "--lint-fatal", RULES])
    run([promtool, "test", "rules", cases])
    alerts = set(re.findall(r"alert: (\w+)", RULES.read_text()))
    assert set(re.findall(r'alertname="(\w+)"', cases.read_text())) == alerts
    assert set(re.findall(r"`(Hde\w+)`", (ROOT / "docs/monitoring.md").read_text())) == alerts
