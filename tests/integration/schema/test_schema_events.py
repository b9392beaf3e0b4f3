"""The schema travels in the ring: senders follow its events, whenever they read them."""

import pytest

from harness import assert_equal
from shop import add_item, names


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
    hde.drain("shop:replica").message("HDE03019-I", "it was rewritten")
    assert_equal(shop, replica)


def test_change_that_fails_because_of_a_later_gap_has_its_table_copied_after_hdeprep(hde, shop, replica, set_up):
    shop.sql("CREATE TYPE mood AS ENUM ('glad'); CREATE TABLE face (mood mood PRIMARY KEY, n int)")
    shop.sql("INSERT INTO face VALUES ('glad', 1)")
    set_up()
    extractor = hde.start("shop")
    hde.wait_for_state("shop", "running")
    shop.sql("UPDATE face SET n = 2")
    hde.wait_for(lambda: hde.status("shop")["changes"] == 2, "the extractor to describe the table")
    shop.sql("ALTER TYPE mood RENAME VALUE 'glad' TO 'happy'; UPDATE face SET n = 3")
    extractor.wait(78)
    hde.prep()
    hde.drain("shop")
    hde.drain("shop:replica").message("HDE03019-I", "label", "public.face")
    assert_equal(shop, replica)


def test_refused_definition_is_left_out_once_the_source_has_moved_on(copied, shop, replica):
    replica.sql("CREATE TABLE taken (n int)")
    for statement in ("ALTER TABLE item RENAME TO taken", "ALTER TABLE taken RENAME TO free"):
        shop.sql(statement)
        copied.prep()
        copied.drain("shop")
    copied.drain("shop:replica").message("HDE03018-I", "public.free", "renamed from public.item")
    assert_equal(shop, replica)


def test_resize_keeps_the_schema_events(copied, shop, replica):
    shop.sql("ALTER TABLE item RENAME name TO title")
    copied.prep()
    copied.drain("shop")
    copied.entry("shop")["qufiles"] = 5
    copied.ctl("resize", "shop")
    copied.drain("shop:replica")
    assert_equal(shop, replica)


@pytest.mark.parametrize("copy", [False, True])
def test_change_between_hdeprep_and_the_announcement_does_not_reach_the_old_rows(copied, shop, replica, copy):
    copied.entry("replica")["copy"] = copy
    shop.sql("ALTER TABLE item ALTER id TYPE bigint USING id + 1")
    copied.prep()
    # At the destination, the first of these keys is another row's, and the second is no row's.
    shop.sql("DELETE FROM item WHERE id = 2")
    shop.sql("DELETE FROM item WHERE id = 5")
    copied.drain("shop")
    if not copy:
        sender = copied.drain("shop:replica", expect=65)
        assert names(replica) == ["apple", "bread", "cheese", "dates"]
        sender.only_error("HDE03010-E", "it was rewritten")
        copied.ctl("resync", "--yes", "--erase", "shop:replica", "public.item")
    copied.drain("shop:replica")
    assert_equal(shop, replica)


def test_change_that_fails_because_of_a_later_gap_has_its_table_copied(hde, shop, replica, set_up):
    """The WAL does not describe a table again when a label is renamed, so the ring gets the change before the gap."""
    hde.settings["schemachange"] = "follow"
    shop.sql("CREATE TYPE mood AS ENUM ('glad'); CREATE TABLE face (mood mood PRIMARY KEY, n int)")
    shop.sql("INSERT INTO face VALUES ('glad', 1)")
    set_up()
    extractor = hde.start("shop")
    hde.wait_for_state("shop", "running")
    shop.sql("UPDATE face SET n = 2")
    hde.wait_for(lambda: hde.status("shop")["changes"] == 2, "the extractor to describe the table")
    shop.sql("ALTER TYPE mood RENAME VALUE 'glad' TO 'happy'; UPDATE face SET n = 3")
    extractor.wait_for_message("HDE02019-I")
    hde.start("shop:replica")
    hde.wait()
    assert_equal(shop, replica)


@pytest.mark.parametrize("destination", ["postgresql", "jsonl"], indirect=True)
@pytest.mark.parametrize(
    "migrations",
    [
        ["ALTER TABLE item ADD note text", "ALTER TABLE item RENAME TO old; CREATE TABLE item (id int PRIMARY KEY)"],
        [
            "ALTER TABLE item RENAME TO ware",
            "INSERT INTO ware (name) VALUES ('figs')",
            "ALTER TABLE ware RENAME TO old; CREATE TABLE ware (id int PRIMARY KEY)",
        ],
    ],
    ids=["altered", "renamed"],
)
def test_new_table_keeps_a_name_that_the_backlog_gives_to_another(hde, shop, destination, set_up, migrations):
    """The sender copies the new table first, and only then reads the earlier definitions of the old one."""
    hde.settings["schemachange"] = "follow"
    set_up()
    for migration in migrations:
        shop.sql(migration)
        hde.drain("shop")
    hde.drain("shop:replica")
    assert_equal(shop, destination)


def test_resync_of_all_tables_does_not_skip_a_drop(hde, shop, replica, set_up):
    hde.settings["schemachange"] = "follow"
    shop.sql("CREATE TABLE scrap (id int PRIMARY KEY)")
    set_up()
    shop.sql("DROP TABLE scrap")
    hde.drain("shop")
    hde.ctl("resync", "--yes", "shop:replica")
    hde.drain("shop:replica").message("HDE02020-W", "public.scrap")

    # The prep file now forgets the table, whose rows must not be offered to hdectl purge.
    hde.prep()
    hde.drain("shop")
    assert not hde.drain("shop:replica").messages("-W")
