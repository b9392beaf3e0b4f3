"""A resync to a log of changes comes after the changes that were committed before it."""

import pytest

from harness import assert_equal

each_log = pytest.mark.parametrize("destination", ["jsonl", "kafka"], indirect=True)


def rename(shop, numbers):
    with shop.session() as cursor:
        for n in numbers:
            cursor.execute("UPDATE item SET name = %s WHERE id = 1", [str(n)])


def updates(log):
    return [int(event["after"]["name"]) for event in log.events() if event["op"] == "u"]


@each_log
@pytest.mark.parametrize("tables", [[], ["item"]], ids=["all", "named"])
def test_what_the_ring_holds_comes_before_the_truncate(hde, shop, destination, set_up, tables):
    set_up()
    rename(shop, range(60))
    hde.drain("shop")
    hde.ctl("resync", "shop:replica", *tables)
    hde.drain("shop:replica")

    assert updates(destination) == list(range(60))
    first_row = [e["op"] for e in destination.events() if e["op"] == "t" or e["after"]["id"] == 1]
    assert "".join(first_row).replace("t", "") == "r" + "u" * 60 + "r"
    assert_equal(shop, destination)


@pytest.mark.parametrize("control", ["nodemst", "sendmst"])
def test_no_change_is_left_out_while_the_source_goes_on_writing(hde, shop, control):
    hde.settings["destinations"].clear()
    hde.settings["sendcontrol"] = control
    log = hde.add_json_lines("audit")
    hde.ctl("init")
    hde.start("shop")
    if control == "sendmst":
        hde.spawn("hded", "sendmaster", "shop")
    hde.start("shop:1" if control == "sendmst" else "shop:audit")
    hde.wait()

    n = 0
    for round in range(1, 4):
        hde.ctl("resync", "shop:audit")

        def writes_and_is_copied():
            nonlocal n
            rename(shop, range(n, n + 20))
            n += 20
            return log.path.read_text().count('"op":"t"') == round

        hde.wait_for(writes_and_is_copied)
        hde.wait()
    assert updates(log) == list(range(n))
    assert_equal(shop, log)


@pytest.mark.parametrize("source_options", ["ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0"])
def test_resync_still_gets_past_a_change_that_cannot_be_delivered(hde, shop, set_up):
    log = hde.add_json_lines("audit")
    hde.settings["destinations"].pop(0)
    set_up()
    rename(shop, [1])
    shop.sql("UPDATE item SET name = convert_from('\\xff', 'SQL_ASCII') WHERE id = 2")
    shop.sql("UPDATE item SET name = 'fixed' WHERE id = 2")
    hde.drain("shop")
    hde.ctl("resync", "shop:audit")

    hde.drain("shop:audit").message("HDE03032-W", "(id) = (2)")
    assert updates(log) == [1]
    assert_equal(shop, log)


@pytest.mark.parametrize("source_options", ["ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0"])
def test_bad_change_of_another_table_costs_this_one_no_change(hde, shop, set_up):
    shop.sql("CREATE TABLE note (id int PRIMARY KEY, body text)")
    log = hde.add_json_lines("audit")
    hde.settings["destinations"].pop(0)
    set_up()
    shop.sql("INSERT INTO note VALUES (1, convert_from('\\xff', 'SQL_ASCII'))")
    rename(shop, range(20))
    hde.drain("shop")
    hde.ctl("resync", "shop:audit", "item")

    hde.drain("shop:audit", expect=65).only_error("HDE03007-E", "public.note")
    hde.ctl("skip", "shop:audit")
    hde.drain("shop:audit")
    assert updates(log) == list(range(20))
