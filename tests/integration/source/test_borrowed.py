"""A slot or publications that a DBA keeps."""

import pytest

from harness import assert_equal
from migrations import copied_again
from shop import add_item

SHELF = "CREATE TABLE shelf (id int PRIMARY KEY); INSERT INTO shelf VALUES (1)"


def log_in_as_reader(hde, source):
    """As a user who owns nothing and may create nothing."""
    user = source.cluster.create_role("secret", "REPLICATION")
    source.sql(
        f"""GRANT SELECT ON ALL TABLES IN SCHEMA public TO {user};
            ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {user}"""
    )
    hde.entry("shop")["url"] = source.url_as(user, "secret")


def test_slot_and_publication_of_a_dba_are_used_but_neither_altered_nor_dropped(hde, shop, replica):
    shop.sql("SELECT pg_create_logical_replication_slot('theirs', 'pgoutput')")
    add_item(shop, "from before the publication")
    shop.sql("CREATE SCHEMA private; CREATE TABLE private.salary (id int PRIMARY KEY)")
    shop.sql('CREATE PUBLICATION "Their tables" FOR TABLE item, private.salary')
    log_in_as_reader(hde, shop)
    hde.entry("shop").update(slot="theirs", publication="Their tables")
    hde.ctl("init")
    hde.drain_all()
    shop.sql("INSERT INTO private.salary VALUES (1); UPDATE item SET name = upper(name)")
    hde.drain_all()
    assert replica.tables() == ["public.item"]
    assert_equal(shop, replica, tables=["item"])

    hde.ctl("drop", "--yes", "shop")
    assert (shop.slots(), shop.publications()) == (["theirs"], ["Their tables"])
    assert shop.value("SELECT count(*) FROM pg_publication_tables") == 2


def test_ring_that_has_lost_its_status_file_is_not_taken_for_none(hde, shop, replica, set_up):
    shop.sql("CREATE PUBLICATION theirs FOR TABLE item")
    shop.sql("SELECT pg_create_logical_replication_slot('theirs', 'pgoutput')")
    hde.entry("shop").update(slot="theirs", publication="theirs")
    set_up()
    add_item(shop, "unsent")
    hde.drain("shop")

    aside = (hde.state / "shop/status").rename(hde.folder / "aside")
    hde.prep(expect=65).only_error("HDE00006-E", "status is missing", "reattach")
    (hde.state / "master.status").unlink()
    assert "already holds the state" in hde.ctl("init", expect=None).stderr

    aside.rename(hde.state / "shop/status")
    hde.ctl("init")
    hde.drain_all()
    assert_equal(shop, replica)


def test_missing_slot_is_named_with_the_statement_that_makes_it(hde, shop):
    hde.entry("shop")["slot"] = "theirs"
    hde.ctl("init", expect=78).only_error("HDE02006-E", "pg_create_logical_replication_slot('theirs', 'pgoutput'")
    assert (shop.slots(), shop.publications()) == ([], [])


def test_publication_that_would_leave_changes_out_is_refused(hde, shop):
    hde.entry("shop")["publication"] = "theirs"
    hde.settings["tables"] = ["public.item"]
    faults = {
        "": "not in publication theirs",
        "FOR TABLE item WITH (publish = 'insert, truncate')": "leaves out updates",
        "FOR TABLE item WITH (publish = 'insert, update, delete')": "TRUNCATE",
    }
    if shop.cluster.version >= 15:
        faults |= {"FOR TABLE item (id)": "column list", "FOR TABLE item WHERE (id > 1)": "row filter"}

    if shop.cluster.version >= 18:
        shop.sql("ALTER TABLE item ADD size int GENERATED ALWAYS AS (length(name)) STORED")
        faults |= {"FOR TABLE item WITH (publish_generated_columns = stored)": "publish_generated_columns"}

    hde.ctl("init", expect=78).only_error("HDE02004-E", "no publication theirs")
    for definition, words in faults.items():
        shop.sql(f"DROP PUBLICATION IF EXISTS theirs; CREATE PUBLICATION theirs {definition}")
        hde.ctl("init", expect=78).only_error("HDE02004-E", "public.item", words)


def test_follow_takes_in_the_tables_that_the_dba_publishes(hde, shop, replica):
    shop.sql("CREATE PUBLICATION theirs FOR TABLE item")
    log_in_as_reader(hde, shop)
    hde.entry("shop")["publication"] = "theirs"
    hde.settings["schemachange"] = "follow"
    hde.ctl("init")
    shop.sql(SHELF)
    hde.drain_all()
    assert hde.status("shop")["left_out"] == ["public.shelf"]

    shop.psql("ALTER PUBLICATION theirs ADD TABLE shelf; ALTER TABLE item ADD level int DEFAULT 7")
    hde.drain_all()
    assert_equal(shop, replica)
    assert copied_again(hde) == set()


@pytest.mark.parametrize("publication", ["theirs", "hde_00_shop"])
def test_changes_from_while_a_publication_was_narrowed_are_made_up_for(hde, shop, replica, set_up, publication):
    hde.settings["schemachange"] = "follow"
    if publication == "theirs":
        shop.sql("CREATE PUBLICATION theirs FOR ALL TABLES")
        hde.entry("shop")["publication"] = "theirs"
    set_up()
    shop.psql(f"ALTER PUBLICATION {publication} SET (publish = 'insert'); DELETE FROM item WHERE id = 1")
    if publication == "theirs":
        shop.sql("ALTER PUBLICATION theirs SET (publish = 'insert, update, delete, truncate')")
    hde.drain_all()
    shop.sql("DELETE FROM item WHERE id = 2")
    hde.drain_all()
    assert_equal(shop, replica)


def test_user_who_owns_nothing_gets_by_with_what_hdeprep_prints(hde, shop, replica):
    """The tables' owner runs it, who is no superuser and so cannot install the event trigger."""

    def run_as_owner():
        shop.psql(f"ALTER TABLE IF EXISTS shelf OWNER TO {owner}; SET ROLE {owner};" + hde.prep("--sql").stdout)

    owner = shop.cluster.create_role("unused")
    shop.sql(f"ALTER TABLE item OWNER TO {owner}; GRANT CREATE ON DATABASE {shop.name} TO {owner}")
    log_in_as_reader(hde, shop)
    assert "hdeprep --sql" in hde.ctl("init", expect=78).output
    run_as_owner()
    hde.ctl("init").message("HDE02040-W", "is missing", "updates and deletes fail", "hdeprep --sql")
    hde.drain_all()

    shop.sql(SHELF)
    hde.prep(expect=78).only_error("HDE02007-E", "public.shelf")
    run_as_owner()
    hde.prep()
    hde.drain_all()
    assert_equal(shop, replica)

    shop.psql("ALTER PUBLICATION hde_00_shop DROP TABLE item; DELETE FROM item WHERE id = 1")
    run_as_owner()
    hde.prep()
    hde.drain_all()
    assert copied_again(hde) == {"item"}
    assert_equal(shop, replica)

    shop.sql("ALTER TABLE shelf DROP CONSTRAINT shelf_pkey")
    hde.drain("shop", expect=78).only_error("KFRB00866-E", "public.shelf", "rejects its updates")
    hde.ctl("drop", "--yes", "shop")
    assert shop.slots() == []


def test_tables_are_copied_after_their_schema_was_out_of_the_publication(hde, source, replica):
    if source.cluster.version < 15:
        pytest.skip("FOR TABLES IN SCHEMA came with PostgreSQL 15")
    source.sql(
        """CREATE SCHEMA other; CREATE SCHEMA aside; CREATE TABLE other.lost (id int PRIMARY KEY);
           CREATE TABLE moved (id int PRIMARY KEY); CREATE TABLE stayed (id int PRIMARY KEY) PARTITION BY LIST (id);
           CREATE PUBLICATION theirs FOR TABLES IN SCHEMA public, other"""
    )
    hde.entry("shop")["publication"] = "theirs"
    hde.settings.update(schemachange="follow", tables=["public.*", "other.*"])
    hde.ctl("init")
    hde.drain_all()
    source.psql(
        """ALTER PUBLICATION theirs DROP TABLES IN SCHEMA other; INSERT INTO other.lost VALUES (1);
           ALTER PUBLICATION theirs ADD TABLES IN SCHEMA other;
           ALTER TABLE moved SET SCHEMA aside; INSERT INTO aside.moved VALUES (1);
           ALTER TABLE aside.moved SET SCHEMA public;
           CREATE TABLE stayed_a PARTITION OF stayed DEFAULT; INSERT INTO stayed VALUES (1)"""
    )
    hde.drain_all()
    assert_equal(source, replica)
    assert copied_again(hde) == {"moved"}
