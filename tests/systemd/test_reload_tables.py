"""hdectl reload takes up an edit of `tables`, with all the rest or not at all."""

from harness import assert_equal
from harness.machine import add_item

STAFF = "CREATE TABLE staff (id int PRIMARY KEY, salary int); INSERT INTO staff VALUES (1, 100)"


def tables_of(hde, name):
    tables = hde.run_as("hde", "sqlite3", f"/var/lib/hde/{name}.db", ".tables").stdout.split()
    return set(tables) - {"hde_position"}


def published(source):
    return source.column("SELECT tablename FROM pg_publication_tables ORDER BY 1")


def test_reload_takes_up_a_destination_together_with_its_rules(hde, source, replica):
    source.sql(STAFF)
    hde.bring_up()
    before = hde.workers()

    hde.add_destination("partner", "sqlite:partner.db")
    hde.settings["tables"].append({"name": "public.staff", "send": "replica"})
    assert hde.ctl("reload").output == ""
    hde.wait()
    hde.ctl("status")
    assert tables_of(hde, "partner") == {"item"}
    assert before.items() <= hde.workers().items()

    hde.settings["tables"][-1] = {"name": "public.staff", "exclude": True}
    hde.ctl("reload").message("HDE02023-W", "public.staff", "hdectl purge shop:replica")
    assert published(source) == ["item"]
    hde.ctl("purge", "--yes", "shop:replica")
    assert replica.sql("SELECT * FROM staff") == []

    hde.ctl("stop")
    hde.settings["tables"].pop()
    hde.ctl("reload")
    hde.ctl("start")
    hde.wait()
    assert_equal(source, replica)


def test_reload_takes_up_nothing_if_one_server_cannot_be_prepared(hde, source, replica, new_database, shop_cluster):
    source.sql(f"{STAFF}; CREATE TABLE old (id int PRIMARY KEY)")
    depot = new_database(shop_cluster)
    depot.sql("CREATE TABLE stock (id int PRIMARY KEY); CREATE TABLE bin (id int PRIMARY KEY)")
    hde.add_server("depot", depot, url=hde.url(depot), qufiles=2, queuesize="1M")
    item, old, staff = ({"name": f"public.{name}", "server": "shop"} for name in ("item", "old", "staff"))
    stock = {"name": "public.stock", "server": "depot"}
    hde.settings["tables"] = [item, old, stock]
    hde.bring_up()
    before = hde.workers()

    # The first edit fails while it is compiled. The second fails at the second source, once the first has published.
    depot.sql(
        """CREATE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'frozen'; END $$;
           CREATE EVENT TRIGGER frozen ON ddl_command_start EXECUTE FUNCTION refuse()"""
    )
    hde.add_destination("partner", "sqlite:partner.db")
    for table in ("public.missing", "public.bin"):
        hde.settings["tables"] = [item, staff, stock, {"name": table, "server": "depot"}]
        refused = hde.ctl("reload", expect=None)
        assert refused.status != 0
        refused.message("HDE04011-E", "has applied none of the edits")
        assert published(source) == ["item", "old"]
        assert hde.workers() == before

    hde.settings["destinations"].pop()
    hde.settings["tables"] = [item, old, stock]
    add_item(source)
    source.sql("INSERT INTO old VALUES (1)")
    hde.wait()
    assert_equal(source, replica, tables=["item", "old"])
    assert "public.staff" not in replica.tables()


def test_reload_asks_before_a_new_mirror_drops_what_the_source_has_dropped(hde, source, replica):
    source.sql(f"{STAFF}; CREATE TABLE old (id int PRIMARY KEY)")
    hde.settings["schemachange"] = "follow"
    hde.bring_up()
    source.sql("DROP TABLE old; ALTER TABLE staff DROP salary")
    hde.wait()

    hde.entry("replica")["schema"] = "mirror"
    refusal = hde.ctl("reload", expect=1)
    refusal.only_error("-E", "keeps these", "table public.old", "column salary of public.staff", "reload --yes")
    hde.wait()
    assert "table public.old" in hde.ctl("status", expect=3).stdout
    assert replica.sql("TABLE staff") == [(1, 100)] and replica.value("SELECT to_regclass('old')")

    hde.ctl("reload", "--yes")
    hde.wait()
    hde.ctl("status")
    assert replica.sql("TABLE staff") == [(1,)] and not replica.value("SELECT to_regclass('old')")
    assert hde.ctl("reload").output == ""
