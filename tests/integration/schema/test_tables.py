"""Which tables are replicated, and how."""

import json

import pytest

from harness import assert_equal
from shop import add_item


def published(source):
    return source.column("SELECT DISTINCT tablename::text FROM pg_publication_tables ORDER BY 1")


def test_pattern_takes_one_schema_and_exclude_beats_it(hde, shop, replica):
    shop.sql(
        """CREATE TABLE session (id int PRIMARY KEY);
           CREATE VIEW cheap AS SELECT * FROM item;
           CREATE SCHEMA private; CREATE TABLE private.salary (id int PRIMARY KEY)"""
    )
    hde.settings["tables"] = [{"name": "public.session", "exclude": True}, "public.*"]
    hde.ctl("init")
    shop.sql("INSERT INTO session VALUES (1); INSERT INTO private.salary VALUES (1)")
    hde.drain_all()
    assert published(shop) == ["item"]
    assert replica.tables() == ["public.item"]


def test_names_are_folded_and_quoted_as_in_sql(hde, shop, destination):
    shop.sql('CREATE SCHEMA "Back Office"; CREATE TABLE "Back Office"."Item" AS SELECT 1 AS id')
    shop.sql('ALTER TABLE "Back Office"."Item" ADD PRIMARY KEY (id)')
    hde.settings["tables"] = ["PUBLIC.Item", '"Back Office"."Item"']
    hde.ctl("init")
    hde.drain_all()
    shop.sql('UPDATE "Back Office"."Item" SET id = 2')
    hde.drain_all()
    assert_equal(shop, destination)


def test_pattern_that_matches_nothing_draws_a_warning(hde, shop):
    hde.settings["tables"] = ["public.*", "pubilc.*"]
    hde.ctl("init").message("HDE02018-W", "pubilc")


def test_server_with_no_table_to_send_gets_no_slot(hde, shop, source_cluster):
    with source_cluster.database() as empty:
        hde.add_server("empty", empty, qufiles=2, queuesize="1M")
        hde.ctl("init")
        assert (shop.slots(), empty.slots()) == (["hde_00_shop"], [])

        hde.settings["sendcontrol"] = "sendmst"
        for role in ("capture", "sendmaster"):
            hde.run("hded", role, "empty").message("HDE00013-I", "no table to send")

        # Its first table does not make hdeprep take over a slot that it has not made.
        empty.sql("CREATE TABLE note (id int PRIMARY KEY)")
        empty.sql("SELECT pg_create_logical_replication_slot('hde_00_empty', 'pgoutput')")
        hde.prep(expect=78).only_error("HDE00008-E", "hde_00_empty", "another installation", "hdectl reattach empty")
        hde.ctl("reattach", "--yes", "empty")
        hde.drain("empty")


def test_server_with_no_table_yet_gets_its_slot_and_its_workers_under_follow(hde, source, replica):
    hde.ctl("init")
    hde.settings["schemachange"] = "follow"
    assert hde.ctl("status").status == 0 and source.slots() == []

    hde.prep()
    assert source.slots() == ["hde_00_shop"]
    assert "no table to send" not in hde.ctl("status", expect=3).stdout
    hde.start_all()
    hde.wait_for_state("shop:replica", "running")
    source.sql("CREATE TABLE first (id int PRIMARY KEY); INSERT INTO first VALUES (1)")
    hde.wait()
    assert_equal(source, replica)


@pytest.mark.parametrize(
    "definition",
    [
        "CREATE TABLE note (id int)",
        "CREATE TABLE note (id int PRIMARY KEY DEFERRABLE)",
        "CREATE TABLE note (id int PRIMARY KEY); ALTER TABLE note REPLICA IDENTITY NOTHING",
    ],
    ids=["no key", "deferrable key", "identity nothing"],
)
def test_table_without_a_usable_key_is_left_out_visibly_and_stays_writable(hde, shop, replica, definition):
    shop.sql(f"{definition}; INSERT INTO note VALUES (1)")
    hde.ctl("init").message("HDE02005-W", "public.note", "REPLICA IDENTITY FULL", "insertonly", "exclude")
    assert shop.column("UPDATE note SET id = 2 RETURNING id") == [2]

    hde.start_all()
    hde.wait()
    assert replica.tables() == ["public.item"]
    assert "public.note" in json.dumps(hde.status("shop")["left_out"])
    assert "public.note" in hde.ctl("status", expect=3).stdout


def test_left_out_table_joins_after_identity_full_and_hdeprep(hde, shop, replica):
    shop.sql("CREATE TABLE note AS SELECT 1 AS id")
    hde.ctl("init")
    hde.drain_all()
    shop.sql("ALTER TABLE note REPLICA IDENTITY FULL")
    hde.prep()
    hde.drain_all()
    shop.sql("UPDATE note SET id = 2")
    hde.drain_all()
    assert_equal(shop, replica)
    assert hde.status("shop")["left_out"] == []


def test_insertonly_table_gets_inserts_and_truncate_and_stays_writable(hde, shop, replica):
    shop.sql("CREATE TABLE event AS SELECT 1 AS id")
    hde.settings["tables"] = ["public.*", {"name": "public.event", "insertonly": True}]
    assert hde.ctl("init").messages("HDE02005-W") == []
    hde.drain_all()

    shop.psql("INSERT INTO event VALUES (2); UPDATE event SET id = 20 WHERE id = 2; DELETE FROM event WHERE id = 1")
    hde.drain_all()
    assert replica.column("SELECT id FROM event ORDER BY id") == [1, 2]

    shop.psql("TRUNCATE event; INSERT INTO event VALUES (3)")
    hde.drain_all()
    assert replica.column("SELECT id FROM event") == [3]


def test_running_workers_take_up_a_new_table_after_hdeprep(destination, copied, shop):
    workers = copied.start_all()
    copied.wait()
    shop.sql("CREATE TABLE shelf (id int PRIMARY KEY); INSERT INTO shelf VALUES (1)")
    copied.prep()
    shop.sql("INSERT INTO shelf VALUES (2)")
    add_item(shop)
    copied.wait()
    shop.sql("DELETE FROM shelf WHERE id = 1")
    copied.wait()
    assert_equal(shop, destination)
    workers["shop"].wait_for_message("HDE02017-I")


def test_table_taken_out_by_hdeprep_is_unpublished_and_its_copy_stays(hde, shop, replica, set_up):
    shop.sql("CREATE TABLE shelf (id int PRIMARY KEY); INSERT INTO shelf VALUES (1)")
    set_up()
    hde.settings["tables"] = ["public.item"]
    hde.prep()
    shop.sql("INSERT INTO shelf VALUES (2); DELETE FROM item")
    hde.drain_all()
    assert published(shop) == ["item"]
    assert replica.column("SELECT id FROM shelf") == [1]
    assert_equal(shop, replica, tables=["item"])


def test_failed_hdeprep_leaves_the_prep_file_and_the_publication_as_they_were(copied, shop):
    before = (copied.state / "prep").read_bytes()
    copied.settings["tables"] = ["public.absent"]
    copied.prep(expect=78).only_error("HDE02003-E", "public.absent")
    assert (copied.state / "prep").read_bytes() == before
    assert published(shop) == ["item"]
