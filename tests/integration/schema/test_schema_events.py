"""The schema travels in the ring: senders follow its events, whenever they read them."""

import pytest

from harness import assert_equal
from shop import add_item


def columns(database, table):
    return database.column(
        "SELECT attname::text FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY attnum", [table]
    )


def test_sender_alters_by_the_ring_and_not_by_the_prep_file(copied, shop, replica):
    shop.sql("ALTER TABLE item RENAME name TO title")
    copied.prep()
    copied.drain("shop:replica")
    assert "name" in columns(replica, "item")
    copied.ctl("wait", "--timeout", "0", expect=None).message("-E", "extractor of shop")

    # The source is out of reach, so the ring alone must be enough.
    copied.drain("shop")
    copied.entry("shop")["url"] = "postgresql:///shop?host=/nonexistent"
    copied.drain("shop:replica").message("HDE03018-I", "name renamed to title")
    assert_equal(shop, replica)


def test_sender_that_was_down_takes_each_migration_in_turn(hde, shop, replica, set_up):
    hde.settings["schemachange"] = "follow"
    shop.sql("CREATE TABLE scrap (id int PRIMARY KEY)")
    set_up()
    for migration in (
        "INSERT INTO scrap VALUES (1); DROP TABLE scrap",
        "ALTER TABLE item RENAME name TO title",
        "ALTER TABLE item RENAME title TO label",
    ):
        shop.sql(migration)
        hde.drain("shop")

    # Two more prep files must not have made hde forget the dropped table's rule.
    sender = hde.drain("shop:replica")
    assert replica.sql("TABLE scrap") == [(1,)]
    assert [message.split()[0] for message in sender.messages("-W")] == ["HDE02020-W"]
    sender.message("HDE03018-I", "name renamed to title")
    sender.message("HDE03018-I", "title renamed to label")
    assert_equal(shop, replica)


def test_table_that_lent_its_name_gets_it_back_without_a_change_of_its_own(hde, shop, replica, set_up):
    hde.settings["schemachange"] = "follow"
    shop.sql("CREATE TABLE other (id int PRIMARY KEY)")
    set_up()
    hde.start_all()
    hde.wait()
    shop.sql(
        """ALTER TABLE item RENAME TO aside; ALTER TABLE other RENAME TO item; INSERT INTO item VALUES (1);
           ALTER TABLE item RENAME TO other; ALTER TABLE aside RENAME TO item"""
    )
    hde.wait()
    assert_equal(shop, replica)


@pytest.mark.parametrize("mode", ["stop", "follow"])
def test_rewrite_is_not_missed_by_a_copy_that_is_ahead_of_the_extractor(hde, shop, replica, mode):
    """The extractor learns of the rewrite at a position that the destination has skipped."""
    hde.settings["schemachange"] = mode
    hde.ctl("init")
    add_item(shop, "dates")
    hde.drain("shop:replica")
    shop.sql("ALTER TABLE item ALTER id TYPE bigint USING id + 10; DELETE FROM item WHERE id = 11")
    hde.prep()
    hde.drain("shop")
    if mode == "stop":
        hde.drain("shop:replica", expect=65).only_error("HDE03010-E", "it was rewritten")
        hde.ctl("resync", "shop:replica", "public.item")
    hde.drain("shop:replica")
    assert_equal(shop, replica)


def test_resize_keeps_the_schema_events(copied, shop, replica):
    shop.sql("ALTER TABLE item RENAME name TO title")
    copied.prep()
    copied.drain("shop")
    copied.entry("shop")["qufiles"] = 5
    copied.ctl("resize", "shop")
    copied.drain("shop:replica")
    assert_equal(shop, replica)
