"""How far a copy has got, in every form of the status."""

import json
import re

from harness import assert_equal
from harness.terminal import Terminal

N_ROWS = 60000


def test_every_form_of_status_gives_the_rows_the_rate_and_the_time_left(hde, shop, replica):
    shop.sql(f"INSERT INTO item (name) SELECT repeat('x', 1000) FROM generate_series(4, {N_ROWS}); ANALYZE item")
    replica.sql(
        """CREATE TABLE brake AS SELECT 1;
           CREATE FUNCTION crawl() RETURNS bool LANGUAGE sql AS 'SELECT count(pg_sleep(0.2)) >= 0 FROM public.brake';
           CREATE TABLE item (id int PRIMARY KEY CHECK (id % 100 > 0 OR crawl()), name text)"""
    )
    hde.ctl("init")
    hde.start_all()

    hde.wait_for(lambda: (hde.status("shop:replica")["copy"] or {}).get("seconds_left"))
    copy = hde.status("shop:replica")["copy"]
    assert (copy["tables_done"], copy["tables"]) == (0, 1) and abs(copy["rows"] / N_ROWS - 1) < 0.2
    assert abs(copy["seconds_left"] * copy["rows_per_second"] / (copy["rows"] - copy["rows_done"]) - 1) < 0.01

    note = r"has done 0 of 1 tables, and \d+ of about \d+ rows, [\d.]+ a second; about .+ left"
    assert re.search(note, hde.ctl("status", expect=None).stdout)

    metrics = dict(re.findall(r"^hde_copy_(\w+)\S+ (\S+)$", hde.ctl("metrics").stdout, re.MULTILINE))
    assert all(float(metrics[name]) > 0 for name in ("rows_done", "rows_per_second", "left_seconds"))

    watch = hde.spawn("hdectl", "status", "--watch", "--json")
    hde.wait_for(lambda: "\n" in watch.stdout)
    (destination,) = json.loads(watch.stdout.splitlines()[0])["nodes"][0]["servers"][0]["destinations"]
    assert destination["copy"]["rows_per_second"] > 0

    with Terminal(hde, ["hdectl", "wait"], columns=100) as wait:
        wait.expect(r"shop:replica \[[█░]+\] +\d+%  \d+ rows, table 1/1, .+ left, \d+/s")
        replica.sql("DELETE FROM brake")
        wait.end()
    assert_equal(shop, replica)
    assert hde.status("shop:replica")["copy"] is None
