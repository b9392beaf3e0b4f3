"""The limits in hde.conf(5) are those that hde has: it takes that much, and refuses one more with the number."""

import re

import pytest

from harness import Hde, assert_equal
from harness.hde import ROOT
from shop import add_item

UNITS = {"": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
URL = "postgresql:///shop?host=/nonexistent"


def stated():
    section = (ROOT / "man/hde.conf.5.scd").read_text().partition("# LIMITS")[2].partition("\n# ")[0]
    return dict(re.findall(r"(?m)^\|  (.*)\n:  (\d[\d,]*(?: [KMG]iB)?)", section))


def numbered(prefix, count):
    return [f"{prefix}{number}" for number in range(count)]


def destinations(count, **settings):
    return [{"name": name, "url": URL, **settings} for name in numbered("d", count)]


def where(text):
    return {"tables": [{"name": "a.b", "send": {"to": "d0", "where": text}}]}


def sends(count):
    """To that many groups, of 64 to a destination."""
    groups = numbered("g", count)
    members = [{**d, "group": groups[64 * n:64 * n + 64]} for n, d in enumerate(destinations(-(-count // 64)))]
    tables = [{"name": "a.b", "send": [f"@{group}" for group in groups]}]
    return {"sendcontrol": "sendmst", "destinations": members, "tables": tables}


SETTINGS = {
    "Size of the file": lambda n: {},
    "Nodes": lambda n: {"nodes": numbered("n", n), "servers": [{"name": "shop", "node": "n0", "url": URL}]},
    "Servers": lambda n: {"servers": [{"name": name, "url": URL} for name in numbered("s", n)]},
    "Destinations": lambda n: {"destinations": destinations(n)},
    "Groups of a destination": lambda n: {"destinations": destinations(1, group=numbered("g", n))},
    "Variables of a destination": lambda n: {"destinations": destinations(1, vars=dict.fromkeys(numbered("v", n), 1))},
    "Entries in *tables*": lambda n: {"tables": numbered("a.t", n)},
    "Entries in one *columns*": lambda n: {"tables": [{"name": "a.b", "columns": numbered("c", n)}]},
    "Entries in one *send*": sends,
    "Length of a *where*": lambda n: where("a = '" + "x" * (n - 6) + "'"),
    "Depth of its parentheses": lambda n: where("(" * n + "a" + ")" * n),
}
# test_config.c has the first, test_parked_rows.py the second, and this file's last test the third.
ELSEWHERE = {"Mistakes listed at once", "Parked rows of a destination", "A row's text, old and new together"}


def test_each_stated_limit_is_tested():
    assert stated().keys() == SETTINGS.keys() | ELSEWHERE


@pytest.mark.parametrize("what", SETTINGS)
def test_limit_is_taken_and_one_more_is_refused(tmp_path, what):
    shown = stated()[what].strip(",")
    number, _, unit = shown.replace(",", "").partition(" ")
    limit = int(number) * UNITS[unit]

    def check(count, expect):
        hde.settings = {"servers": [{"name": "shop", "url": URL}], "destinations": destinations(1), "tables": ["a.b"]}
        hde.settings |= {"statedir": "state", **SETTINGS[what](count)}
        if what == "Size of the file":
            hde.extra_text = ""
            hde.write_config()
            hde.extra_text = "#" * (count - hde.config.stat().st_size)
        return hde.ctl("check", "--offline", expect=expect)

    with Hde(tmp_path) as hde:
        check(limit, 0)
        messages = check(limit + 1, 78).messages("HDE00002-E")
    assert re.search(rf"hde\.conf.* ({shown}|{limit})\b", messages[-1])


@pytest.mark.long
def test_row_too_large_to_be_sent_stops_hde_and_the_way_out_works(hde, shop, replica, set_up):
    shop.sql("ALTER TABLE item ADD bits varbit")
    set_up()

    # A bit is a byte of text, and these zeros take little room at the source.
    add_item(shop, "before")
    shop.sql(f"INSERT INTO item (name, bits) SELECT 'vast', (b || b || b || b) || (b || b || b || b) "
             f"FROM (SELECT h || h AS b FROM (SELECT 0::bit({2**26}) AS h) half) part")
    message = hde.drain("shop", expect=65).only_error("HDE08001-E", stated()["A row's text, old and new together"])
    assert "hdectl reattach --force shop" in message

    hde.ctl("reattach", "--force", "shop")
    hde.drain("shop:replica", expect=65).only_error("HDE08001-E", "public.item")
    shop.sql("UPDATE item SET bits = '1' WHERE name = 'vast'")
    hde.drain_all()
    assert_equal(shop, replica)
