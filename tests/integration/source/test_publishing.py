"""Publishing a table that is being written, or under an event trigger.

Before the minor releases of May 2025, a transaction that is open while its table is published hides all later changes
of that table from the reader. Run these against such a release too: ./run test-against 17.4
"""

import contextlib

import pytest

from harness import assert_equal, wait_for
from shop import add_item, names

NOTE = "CREATE TABLE note (id int PRIMARY KEY, text text)"
PARTITIONED_NOTE = f"""{NOTE} PARTITION BY RANGE (id);
    CREATE TABLE note_middle PARTITION OF note DEFAULT PARTITION BY RANGE (id);
    CREATE TABLE note_leaf PARTITION OF note_middle DEFAULT"""


@contextlib.contextmanager
def open_transaction(source, statement):
    with source.session() as cursor:
        cursor.execute(f"BEGIN; {statement}")
        yield cursor.connection.get_backend_pid()
        cursor.execute("COMMIT")


def write_without_waiting(source, statement):
    """It is rolled back, since a row that is committed first would hide the fault of the older releases."""
    source.sql(f"BEGIN; SET LOCAL lock_timeout = '1ms'; {statement}; ROLLBACK")


def add_notes(source):
    for number in range(10, 15):
        source.sql("INSERT INTO note VALUES (%s, 'later')", [number])


def is_published(source):
    return source.value("SELECT count(*) > 0 FROM pg_publication_rel WHERE prrelid = 'note'::regclass")


@pytest.mark.parametrize("running", [True, False], ids=["running", "stopped"])
@pytest.mark.parametrize("how", ["hdeprep", "partition", "sql", "borrowed"])
def test_hdeprep_waits_for_writers_without_blocking_others(hde, shop, replica, set_up, how, running):
    shop.sql(PARTITIONED_NOTE if how == "partition" else NOTE)
    hde.settings["tables"] = ["public.item"]
    if how == "borrowed":
        shop.sql("CREATE PUBLICATION theirs FOR TABLE item")
        hde.entry("shop")["publication"] = "theirs"
    set_up()
    if running:
        hde.start_all()
        hde.wait()

    hde.settings["tables"].append("public.note")
    with open_transaction(shop, f"INSERT INTO {'note_leaf' if how == 'partition' else 'note'} VALUES (1)") as pid:
        if how == "sql":
            shop.psql(hde.prep("--sql").stdout)
        elif how == "borrowed":
            shop.sql("ALTER PUBLICATION theirs ADD TABLE note")
        prep = hde.spawn("hdeprep")
        warning = prep.wait_for_message("HDE02009-W")
        assert f"process {pid}" in warning and "public.note" in warning

        if running:
            add_item(shop, "meanwhile")
            wait_for(lambda: "meanwhile" in names(replica))
        write_without_waiting(shop, "INSERT INTO note VALUES (2)")
        assert prep.running
    prep.wait()

    if running:
        hde.wait()
    else:
        hde.drain("shop:replica")
    add_notes(shop)
    if running:
        hde.wait()
    else:
        hde.drain_all()
    assert_equal(shop, replica)


def test_table_that_always_has_a_writer_is_published_all_the_same(hde, shop, replica, set_up):
    set_up()
    shop.sql(NOTE)
    with contextlib.ExitStack() as second:
        with open_transaction(shop, "INSERT INTO note VALUES (1)"):
            prep = hde.spawn("hdeprep")
            prep.wait_for_message("HDE02009-W")
            second.enter_context(open_transaction(shop, "SET lock_timeout = '1ms'; INSERT INTO note VALUES (2)"))
        prep.wait()
    hde.drain_all()
    add_notes(shop)
    hde.drain_all()
    assert_equal(shop, replica)


def test_table_that_moves_to_the_full_publication_gets_its_updates(hde, shop, replica, set_up):
    shop.sql(NOTE)
    hde.settings["tables"] = ["public.item", {"name": "public.note", "insertonly": True}]
    set_up()

    hde.settings["tables"] = ["public.item", "public.note"]
    with open_transaction(shop, "INSERT INTO note VALUES (1)"):
        prep = hde.spawn("hdeprep")
        prep.wait_for_message("HDE02009-W")
    prep.wait()
    hde.ctl("resync", "--yes", "shop:replica", "public.note")
    hde.drain("shop:replica")
    shop.sql("UPDATE note SET text = 'changed'")
    hde.drain_all()
    assert_equal(shop, replica)


def test_follow_lets_the_other_tables_flow_while_a_new_one_has_a_writer(hde, shop, replica, set_up):
    hde.settings["schemachange"] = "follow"
    set_up()
    shop.sql(NOTE)
    with open_transaction(shop, "INSERT INTO note VALUES (1)") as pid:
        extractor = hde.start_all()["shop"]
        wait_for(lambda: any(f"process {pid}" in message for message in extractor.messages("-W")))
        add_item(shop, "meanwhile")
        wait_for(lambda: "meanwhile" in names(replica) and is_published(shop))
        write_without_waiting(shop, "INSERT INTO note VALUES (2)")
    hde.wait()
    add_notes(shop)
    hde.wait()
    assert_equal(shop, replica)


def test_deferred_table_that_loses_its_key_is_unpublished(hde, shop, set_up):
    hde.settings["schemachange"] = "follow"
    set_up()
    shop.sql(NOTE)
    with shop.session() as cursor:
        cursor.execute("BEGIN; INSERT INTO note VALUES (1)")
        extractor = hde.start("shop")
        wait_for(lambda: any("Following" in message for message in extractor.messages()) and is_published(shop))
        cursor.execute("ALTER TABLE note DROP CONSTRAINT note_pkey; COMMIT")
    wait_for(lambda: not is_published(shop))
    shop.sql("UPDATE note SET text = 'the application can still do this'")


def add_failing_trigger(source, sqlstate):
    source.sql(
        f"""CREATE FUNCTION audit() RETURNS event_trigger LANGUAGE plpgsql
              AS $$ BEGIN RAISE 'no ticket for this change' USING ERRCODE = '{sqlstate}'; END $$;
            CREATE EVENT TRIGGER audit ON ddl_command_end WHEN TAG IN ('ALTER PUBLICATION') EXECUTE FUNCTION audit()"""
    )


@pytest.mark.parametrize("sqlstate", ["42P01", "42501", "P0001"])
def test_hdeprep_names_an_event_trigger_that_fails(hde, shop, sqlstate):
    hde.ctl("init")
    shop.sql(NOTE)
    add_failing_trigger(shop, sqlstate)
    hde.prep(expect=1).only_error("HDE02012-E", "event trigger", "no ticket for this change", "audit()")


def test_event_trigger_that_fails_holds_up_only_the_new_table(hde, shop, replica, set_up):
    hde.settings["schemachange"] = "follow"
    set_up()
    hde.start_all()
    add_failing_trigger(shop, "42P01")
    shop.sql(f"{NOTE}; INSERT INTO note VALUES (1)")
    hde.wait_for(lambda: "no ticket for this change" in str(hde.status("shop")))
    hde.ctl("wait", "--timeout", "1", expect=1).only_error("-E", "public.note", "no ticket for this change")
    add_item(shop, "meanwhile")
    wait_for(lambda: "meanwhile" in names(replica))

    shop.sql("DROP EVENT TRIGGER audit")
    hde.wait()
    assert_equal(shop, replica)


def test_table_without_a_key_that_a_trigger_keeps_published_is_reported(hde, shop, set_up):
    hde.settings["schemachange"] = "follow"
    set_up()
    shop.sql("DROP SCHEMA hde CASCADE")
    add_failing_trigger(shop, "P0001")
    shop.sql("ALTER TABLE item DROP CONSTRAINT item_pkey")
    hde.drain("shop", expect=78).only_error("-E", "rejects its updates", "no ticket", "DROP TABLE ONLY public.item;")


def test_schema_change_that_cannot_be_followed_for_now_shows_in_status(hde, shop, replica, set_up):
    """A table that is replicated already cannot be left for later."""
    hde.settings["schemachange"] = "follow"
    set_up()
    shop.sql("ALTER PUBLICATION hde_00_shop DROP TABLE item")
    with open_transaction(shop, "INSERT INTO item (name) VALUES ('open')") as pid:
        hde.start_all()
        hde.wait_for(lambda: f"process {pid}" in (hde.status("shop")["last_error"] or ""))
        assert hde.status("shop")["state"] == "connecting"
    hde.wait()
    add_item(shop)
    hde.wait()
    assert_equal(shop, replica)
    assert hde.status("shop")["last_error"] is None


def test_commands_say_what_they_are_waiting_for(hde, shop):
    with open_transaction(shop, "INSERT INTO item DEFAULT VALUES"):
        first = hde.spawn("hdectl", "init")
        wait_for(lambda: shop.slots())
        second = hde.spawn("hdectl", "init", "--force")
        assert "transactions that are open" in first.wait_for_message("HDE02009-W")
        assert str(hde.state) in second.wait_for_message("HDE09000-W")
    first.wait()
    second.wait()
