"""Errors of PostgreSQL: which stop a sender, which are waited out, and how soon the work begins again."""

import pytest

from harness import assert_equal
from shop import ITEM, add_item

SECRET = "confidential"


def fail_inserts(replica, sqlstate, seconds=0):
    """Each insert takes SECONDS and then fails. Sequences keep the tries and the last pause past the rollback."""
    replica.sql(
        f"""CREATE SEQUENCE hde.tries; CREATE SEQUENCE hde.ended; CREATE SEQUENCE hde.pause;
            CREATE FUNCTION hde.now_ms() RETURNS bigint RETURN extract(epoch FROM clock_timestamp()) * 1000;
            CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                PERFORM setval('hde.pause', hde.now_ms() - last_value) FROM hde.ended;
                PERFORM nextval('hde.tries'), pg_sleep({seconds});
                PERFORM setval('hde.ended', hde.now_ms());
                RAISE 'it went wrong' USING ERRCODE = '{sqlstate}';
            END $$;
            CREATE TRIGGER fail BEFORE INSERT ON item FOR EACH ROW EXECUTE FUNCTION fail();
            ALTER TABLE item ENABLE ALWAYS TRIGGER fail"""
    )


def test_temp_file_limit_at_the_destination_stops_the_first_copy_at_once(hde, shop, replica):
    shop.sql("INSERT INTO item (name) SELECT 'more' FROM generate_series(1, 100000)")
    for setting in ("temp_file_limit = '64kB'", "maintenance_work_mem = '1MB'"):
        replica.sql(f"ALTER DATABASE {replica.name} SET {setting}")
    hde.ctl("init")
    sender = hde.start_all()["shop:replica"]
    sender.wait(78)
    sender.only_error("HDE09021-E", "temp_file_limit", "ALTER ROLE")
    assert len(sender.messages("HDE03011-I")) == 1
    assert "temp_file_limit" in hde.status("shop:replica")["last_error"]

    replica.sql(f"ALTER DATABASE {replica.name} RESET temp_file_limit")
    hde.drain("shop:replica")
    assert_equal(shop, replica)


def test_each_class_of_error_is_waited_out_or_stops_the_sender(copied, shop, replica):
    add_item(shop)
    copied.drain("shop")
    outcomes = {
        # With --drain, what would be waited out ends with 69.
        (69, "HDE03001-E"): ["08006", "25006", "26000", "40001", "40P01", "53100", "53400", "55P03", "57014", "58030"],
        (65, "HDE03007-E"): ["22012", "40002", "54000", "P0001"],
        (65, "HDE09022-E"): ["58P01", "XX001", "XX002"],
        (78, "HDE03004-E"): ["42501"],
    }
    for (status, code), sqlstates in outcomes.items():
        for sqlstate in sqlstates:
            fail_inserts(replica, sqlstate)
            copied.drain("shop:replica", expect=status).only_error(code)
            replica.sql("DROP FUNCTION fail, hde.now_ms CASCADE; DROP SEQUENCE hde.tries, hde.ended, hde.pause")
    copied.drain("shop:replica")
    assert_equal(shop, replica)


@pytest.mark.parametrize("sendcontrol", ["nodemst", "sendmst"])
def test_failure_that_keeps_undoing_work_is_followed_by_a_pause_as_long(copied, shop, replica, sendcontrol):
    hde = copied
    fail_inserts(replica, "53100", seconds=1)
    add_item(shop)
    hde.drain("shop")
    hde.settings.update(sendcontrol=sendcontrol, retry_interval="30s")
    if sendcontrol == "sendmst":
        hde.spawn("hded", "sendmaster", "shop")
    hde.start("shop:1" if sendcontrol == "sendmst" else "shop:replica")

    hde.wait_for(lambda: replica.value("SELECT last_value FROM hde.tries") >= 3)
    assert replica.value("SELECT last_value FROM hde.pause") >= 1000
    assert "it went wrong" in hde.status("shop:replica")["last_error"]


def test_error_of_the_source_during_a_copy_is_waited_out_and_shown(hde, shop, replica):
    # Without an output function, the type cannot be printed.
    shop.sql("CREATE DOMAIN label AS text; ALTER TABLE item ADD tag label; UPDATE item SET tag = 'x'")
    hde.ctl("init")
    shop.sql("UPDATE pg_type SET typoutput = 0 WHERE typname = 'label'")
    sender = hde.start("shop:replica")
    assert "no output function" in sender.wait_for_message("HDE02009-W")
    hde.wait_for(lambda: "no output function" in (hde.status("shop:replica")["last_error"] or ""))

    shop.sql("UPDATE pg_type SET typoutput = 'textout' WHERE typname = 'label'")
    hde.start("shop")
    hde.wait()
    assert_equal(shop, replica)


@pytest.mark.parametrize(
    "definition, reason",
    [
        (f"{ITEM}; ALTER TABLE item ADD CONSTRAINT short CHECK (length(name) < 9)", 'check constraint "short"'),
        (f"{ITEM}; CREATE UNIQUE INDEX initial ON item (left(name, 1))", 'unique constraint "initial"'),
        (f"{ITEM} PARTITION BY RANGE (id); CREATE TABLE low PARTITION OF item FOR VALUES FROM (1) TO (4)", "partition"),
        (f"{ITEM}; ALTER TABLE item ADD CHECK (length(name) < 9 OR name::int > 0)", "not valid for its column"),
    ],
)
def test_status_gives_the_reason_for_a_refusal_without_the_value(hde, shop, replica, definition, reason):
    replica.sql(definition)
    add_item(shop, SECRET)
    hde.ctl("init")
    hde.drain("shop:replica", expect=65).only_error("HDE03007-E", reason)
    shown = hde.status("shop:replica")["last_error"]
    assert reason in shown and SECRET not in shown
