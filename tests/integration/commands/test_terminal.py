"""Colour, progress bars, questions and status --watch, at a real pseudo-terminal and in a pipe."""

import contextlib
import json
import re
import signal

import psycopg2

from harness import Process, assert_equal, wait_for
from harness.terminal import Terminal, plain
from shop import add_item

GREEN, YELLOW, RED, PLAIN = "\x1b[32m", "\x1b[33m", "\x1b[1;31m", "\x1b[0m"
ERASE = "\r\x1b[K"
ENTER_SCREEN, LEAVE_SCREEN = "\x1b[?1049h", "\x1b[?25h\x1b[?1049l"
BAR = r"shop:replica \[[█░]+\] +\d+%  "


def at_terminal(hde, *arguments, expect=0, **env):
    with Terminal(hde, ["hdectl", *arguments], **env) as terminal:
        return terminal.end(expect)


@contextlib.contextmanager
def open_transaction(database):
    """A copy cannot take its snapshot meanwhile."""
    with contextlib.closing(psycopg2.connect(database.url)) as connection:
        connection.cursor().execute("SELECT txid_current()")
        yield


def last_page(terminal):
    """The lines of the last page that was drawn whole."""
    pages = re.findall(r"\x1b\[H(.*?)\x1b\[J", terminal.output, re.DOTALL)
    return plain(pages[-1]).split("\n") if pages else []


def test_colour_and_bars_are_for_a_terminal_that_wants_them(copied, shop):
    copied.start("shop")
    copied.wait_for_state("shop", "running")
    add_item(shop)

    status = at_terminal(copied, "status", expect=3)
    assert f"{GREEN}running{PLAIN}" in status and f"{YELLOW}stopped{PLAIN}" in status
    assert len({len(line.rstrip()) for line in plain(status).splitlines() if re.search("NAME|─", line)}) == 1
    assert at_terminal(copied, "check", "--offline").startswith(GREEN)
    assert at_terminal(copied, "status", "nobody", expect=2).startswith(f"{RED}HDE00001-E{PLAIN} ")
    assert "\x1b" not in at_terminal(copied, "status", "--json", expect=3)

    slow = ["hdectl", "wait", "--timeout=1"]
    copied.env["TERM"] = "xterm"
    with Terminal(copied, slow, NO_COLOR="1") as no_colour, Terminal(copied, slow, TERM="dumb") as dumb:
        for output in (copied.ctl(*slow[1:], expect=1).output, no_colour.end(1), dumb.end(1)):
            assert output.startswith("HDE00011-E Timed out") and "\x1b" not in output
    assert "\x1b" not in at_terminal(copied, "status", expect=3, NO_COLOR="1") + copied.ctl("status", expect=3).output

    with Terminal(copied, ["hdectl", "wait"], columns=70) as wait:
        wait.expect(BAR + "the sender is stopped")
        wait.resize(30, 10)
        wait_for(lambda: len(plain(wait.output).split("\r")[-1]) == 27)
        copied.start("shop:replica")
        assert wait.end().endswith(ERASE)


def test_resync_follows_the_copy_while_a_sender_runs(copied, shop, replica):
    with Terminal(copied, ["hdectl", "resync", "shop:replica"]) as resync:
        resync.expect(r"This changes and deletes rows in all tables of shop at replica.* \[y/N\] ")
        resync.type("y\n")
        assert "now or when it starts" in resync.end()

    copied.start_all()
    copied.wait()
    command = ["hdectl", "resync", "--yes", "shop:replica"]
    with open_transaction(shop), Terminal(copied, command) as resync:
        resync.expect(BAR + "0 rows, table 1/1")
        resync.type("\x03")
        assert "the copy to shop:replica goes on" in resync.end(1)
    copied.wait()
    assert_equal(shop, replica)

    assert "has copied the rows again" in at_terminal(copied, *command[1:])
    assert_equal(shop, replica)

    replica.sql("DELETE FROM item WHERE name = 'bread'; ALTER TABLE item ADD CHECK (name <> 'bread')")
    assert "The sender shop:replica has stopped: HDE" in at_terminal(copied, *command[1:], expect=65)


def test_a_sender_in_the_foreground_shows_its_copy(hde, shop, replica):
    shop.sql("INSERT INTO item (name) SELECT repeat('x', 1000) FROM generate_series(1, 30000); ANALYZE item")
    replica.sql("CREATE TABLE item (id int PRIMARY KEY CHECK (id > 1 OR pg_sleep(0.4) IS NOT NULL), name text)")
    hde.ctl("init")
    with Terminal(hde, ["hded", "send", "--drain", "shop:replica"]) as sender:
        output = sender.end()
    assert re.search(r"replica \[[█░]+\] +\d+%  \d+ rows copied, table 1 of 1", plain(output))
    assert re.search(re.escape(ERASE) + r"\S+ Copied 1 table", output)


def test_what_destroys_says_what_with_or_without_asking(copied):
    for arguments, what in [
        (["drop", "shop"], "This removes the slot"),
        (["drop", "shop:replica"], "This discards the changes"),
        (["resync", "shop:replica"], "This changes and deletes rows in all tables"),
    ]:
        for keys in ("\n", "\x03"):
            with Terminal(copied, ["hdectl", *arguments]) as terminal:
                terminal.expect(what + r".* \[y/N\] ")
                terminal.type(keys)
                assert "Nothing was changed" in terminal.end(1)

    assert "deletes rows in all tables" in copied.ctl("resync", "--yes", "shop:replica").stderr
    assert "discards the changes that are not yet sent" in copied.ctl("init", "--force").stderr
    assert "This removes the slot" in copied.ctl("drop", "--yes", "shop").stderr


def test_watch_draws_the_ring_and_gives_the_terminal_back(copied, shop):
    copied.start("shop")
    shop.sql("INSERT INTO item (name) SELECT repeat('x', 1000) FROM generate_series(1, 1500)")
    copied.wait_for(lambda: copied.status("shop")["queue"]["used_bytes"] > 1_500_000)

    with Terminal(copied, ["hdectl", "status", "--watch", "--interval=1h"], columns=80) as watch:
        page = wait_for(lambda: last_page(watch))
        assert "needs attention" in page[0]
        assert re.fullmatch(r"shop \[[█·]█{16}\|█{7,8}>·{8,9}\|·{17}\] (48|49)% unsent", page[2])
        assert page[3] == "      ^ replica"
        assert watch.modes != watch.first_modes

        watch.resize(44, 8)
        wait_for(lambda: "more lines" in last_page(watch)[-1])
        page = last_page(watch)
        assert re.fullmatch(r"shop \[█{5}\|██>··\|·{5}\] \d+% unsent", page[2])
        assert page[5].split() == ["NAME", "STATE", "BEHIND", "LAG", "RATE"]
        assert sum(max(-(-len(line) // 44), 1) for line in page) <= 8

        watch.type("\x1a")
        wait_for(lambda: watch.output.endswith(LEAVE_SCREEN) and watch.modes == watch.first_modes)
        wait_for(lambda: "T (stopped)" in open(f"/proc/{watch.process.pid}/status").read())
        watch.process.signal(signal.SIGCONT)
        wait_for(lambda: watch.output.count(ENTER_SCREEN) == 2 and watch.output.endswith("\x1b[J"))

        watch.type("\x03")
        assert watch.end().endswith(LEAVE_SCREEN) and watch.modes == watch.first_modes

    with Terminal(copied, ["hdectl", "status", "--interval=0.1"], NO_COLOR="1", LC_ALL="C") as watch:
        watch.expect(r"shop \[\.?#+\|#+>\.+\|\.+\]")
        copied.start("shop:replica")
        watch.expect(r"in order.*\n\nshop \[\.+\|\.+#?>\.+\|\.+\] 0% unsent")
        watch.expect(r"replica +running .* [1-9]\d*/s")
        watch.type("q")
        assert watch.end().endswith(LEAVE_SCREEN) and GREEN not in watch.output


def test_watch_in_a_pipe_gives_one_status_after_another(copied, shop):
    def samples():
        statuses = map(json.loads, watch.stdout.split("\n")[:-1])
        return [(status["time"], status["nodes"][0]["servers"][0]["destinations"][0]) for status in statuses]

    watch = copied.spawn("hdectl", "status", "--watch", "--json", "--interval=0.1")
    wait_for(lambda: len(samples()) > 5)
    shop.sql("INSERT INTO item (name) SELECT 'x' FROM generate_series(1, 1000)")
    copied.drain_all()
    wait_for(lambda: samples()[-1][1]["changes"] > 1000 and samples()[-1][1]["changes_per_second"] == 0)
    watch.signal(signal.SIGINT)
    watch.wait()

    seen = samples()
    assert seen[0][1]["changes_per_second"] is None
    for (then, old), (now, new) in zip(seen, seen[5:]):
        changes = new["changes"] - old["changes"]
        assert changes / (now - then + 0.3) <= new["changes_per_second"] <= changes / max(now - then - 0.3, 0.1)

    # It ends with its reader, without waiting for the interval.
    line = f"{copied.programs}/hdectl status --interval=1h | head -n 8"
    pipeline = Process(["bash", "-o", "pipefail", "-c", line], env=copied.env)
    pipeline.wait()
    assert re.search(r"needs attention\n\nshop \[.*\] 0% unsent\n\nNAME .* RATE\n", pipeline.stdout)

    for interval in ("0", "soon"):
        copied.ctl("status", "--interval", interval, expect=2).only_error("HDE00001-E", "--interval")
