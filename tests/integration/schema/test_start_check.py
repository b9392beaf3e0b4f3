"""The check at start, as an extractor that runs alone makes it."""

import pytest

from harness import assert_equal
from shop import add_item, names, shop_owner


def test_missing_prep_file_fails_the_start_until_hdeprep(hde, shop, replica):
    hde.ctl("init", "--no-prep")
    hde.drain("shop", expect=78).only_error("HDE02001-E", "hdeprep")
    hde.prep()
    hde.drain_all()
    assert_equal(shop, replica)


def test_damaged_prep_file_fails_the_start_until_hdeprep(copied, shop, replica):
    prep = copied.state / "prep"
    prep.write_bytes(prep.read_bytes().replace(b"item", b"itme"))
    add_item(shop)
    copied.drain("shop", expect=78).only_error("HDE02001-E", "hdeprep")
    copied.prep()
    copied.drain_all()
    assert_equal(shop, replica)


def test_prep_file_from_before_the_last_init_gives_kfrb00713(hde, shop, replica):
    hde.ctl("init")
    hde.ctl("init", "--force", "--no-prep")
    (hde.state / "prep").touch()  # the time stored in it counts, not the file's
    hde.drain("shop", expect=78).only_error("KFRB00713-E", "hdeprep")

    hde.prep()
    hde.drain_all()
    add_item(shop)
    hde.drain_all()
    assert_equal(shop, replica)


@pytest.mark.parametrize(
    "statement, difference",
    [
        ("ALTER TABLE item ADD colour text", "colour"),
        ("ALTER TABLE item DROP name", "name"),
        ("ALTER TABLE item RENAME name TO title", "title"),
        ("ALTER TABLE item ALTER id TYPE bigint", "bigint"),
        ("DROP TABLE item", "dropped"),
    ],
)
def test_definition_changed_before_the_start_gives_kfrb00866(hde, shop, statement, difference):
    hde.ctl("init")
    shop.sql(statement)
    hde.drain("shop", expect=78).only_error("KFRB00866-E", "public.item", difference, "hdeprep")


def test_index_default_and_vacuum_are_no_change_of_definition(copied, shop, replica):
    shop.psql("CREATE INDEX ON item (name); ALTER TABLE item ALTER name SET DEFAULT 'new'; VACUUM FULL item")
    add_item(shop)
    copied.drain_all()
    assert_equal(shop, replica)


def test_definition_changed_while_running_gives_kfrb00866_and_hdeprep_loses_nothing(copied, shop, replica):
    extractor = copied.start("shop")
    copied.wait_for_state("shop", "running")
    add_item(shop, "old shape")
    shop.psql("ALTER TABLE item ADD colour text; INSERT INTO item (name, colour) VALUES ('new shape', 'red')")
    extractor.wait(78)
    extractor.only_error("KFRB00866-E", "public.item", "colour", "hdeprep")

    status = copied.status("shop")
    assert status["state"] == "failed"
    assert "KFRB00866-E" in status["last_error"]
    copied.drain("shop:replica")
    assert "new shape" not in names(replica)

    replica.sql("ALTER TABLE item ADD colour text")
    copied.prep()
    copied.drain_all()
    assert_equal(shop, replica)


def test_source_that_is_down_gives_kfrb00868_and_the_start_goes_on(copied, shop, replica):
    shop.cluster.stop()
    extractor = copied.start_all()["shop"]
    extractor.wait_for_message("KFRB00868-W")
    copied.wait_for_state("shop", "connecting")

    shop.cluster.start()
    add_item(shop)
    copied.wait()
    assert_equal(shop, replica)
    extractor.message("KFRB00868-W")


def test_start_without_a_valid_login_is_checked_once_connected(hde, shop):
    user = shop_owner(shop, "first")
    hde.entry("shop")["url"] = shop.url_as(user, "first")
    hde.ctl("init")
    shop.sql(f"ALTER ROLE {user} PASSWORD 'second'; ALTER TABLE item ADD colour text")

    extractor = hde.start("shop")
    extractor.wait_for_message("KFRB00868-W")
    shop.sql(f"ALTER ROLE {user} PASSWORD 'first'")
    extractor.wait(78)
    extractor.only_error("KFRB00866-E", "colour")


def test_table_added_after_hdeprep_draws_a_warning_and_the_prepared_ones_run(copied, shop, replica):
    shop.sql("CREATE SCHEMA more; CREATE TABLE more.other (id int PRIMARY KEY)")
    copied.settings["tables"].append("more.other")
    add_item(shop)
    copied.drain("shop").message("HDE02002-W", "hdeprep")
    copied.drain("shop:replica")
    assert replica.tables() == ["public.item"]
    assert_equal(shop, replica, tables=["item"])


def test_server_that_is_added_later_needs_init_and_then_hdeprep(hde, shop):
    hde.ctl("init")
    hde.add_server("depot", shop, qufiles=2, queuesize="1M")
    hde.prep(expect=78).only_error("HDE00008-E", "depot is not initialised", "hdectl init")
    hde.ctl("reattach", "depot", expect=78).only_error("HDE00008-E", "depot is not initialised", "hdectl init")

    hde.ctl("init", "--no-prep")
    hde.drain("depot", expect=78).only_error("HDE02001-E", "no entry for server depot", "hdeprep")
    hde.prep()
    hde.drain("depot")
