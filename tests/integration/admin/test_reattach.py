"""hdectl reattach: a new slot, and destinations that are repaired rather than copied again."""

import itertools

import pytest

from harness import assert_equal, wait_for
from harness.faults import run_with_fault
from shop import add_item, names


def lose_slot(source, name="hde_00_shop"):
    wait_for(lambda: not source.value("SELECT active FROM pg_replication_slots WHERE slot_name = %s", [name]))
    source.sql("SELECT pg_drop_replication_slot(%s)", [name])


def version_of(database, name):
    """Changes when the row is written."""
    return database.value("SELECT xmin::text FROM item WHERE name = %s", [name])


def test_each_kind_of_destination_gets_what_it_is_promised(hde, shop, replica, set_up):
    shop.sql("CREATE TABLE tag (id int PRIMARY KEY, old text, gone text); INSERT INTO tag VALUES (1, 'a', 'b')")
    edge, audit = hde.add_sqlite("edge"), hde.add_json_lines("audit")
    hde.add_json_lines("feed", copy=False)
    dead = hde.add_sqlite("dead")
    set_up()
    hde.ctl("drop", "--yes", "shop:dead")
    assert "nothing to reattach" in hde.ctl("reattach", "shop").stdout
    untouched = version_of(replica, "cheese")

    lose_slot(shop)
    shop.sql("""DROP PUBLICATION hde_00_shop; DELETE FROM item WHERE name = 'apple';
                UPDATE item SET name = 'rye' WHERE name = 'bread'; INSERT INTO item (name) VALUES ('missed');
                ALTER TABLE tag RENAME TO label; ALTER TABLE label RENAME old TO new; ALTER TABLE label DROP gone;
                ALTER TABLE label ADD size int DEFAULT 7; CREATE TABLE fresh AS SELECT 1 AS id;
                ALTER TABLE fresh ADD PRIMARY KEY (id)""")
    hde.ctl("check", expect=65).message("HDE02011-E", "hdectl reattach shop")

    # One destination is down throughout two of them.
    replica.cluster.stop()
    said = hde.ctl("reattach", "shop").stdout
    assert "repaired: replica, edge, audit." in said and "copy = false: feed." in said and "resync: dead." in said
    hde.drain("shop:edge")
    hde.ctl("reattach", "--force", "shop")
    add_item(shop, "afterwards")
    hde.drain("shop")
    replica.cluster.start()

    hde.drain("shop:feed").message("HDE06023-W", "feed")
    hde.drain("shop:dead", expect=65).only_error("HDE03010-E")
    hde.ctl("resync", "--yes", "shop:dead")
    for name in ("replica", "edge", "audit", "dead"):
        hde.drain(f"shop:{name}")

    assert replica.sql("SELECT id, new, size FROM label") == [(1, "a", 7)]
    assert version_of(replica, "cheese") == untouched
    assert_equal(shop, replica, edge, audit, dead, tables=["public.item", "public.fresh"])
    feed = (hde.state / "feed.jsonl").read_text()
    assert '"afterwards"' in feed and '"missed"' not in feed and '"op":"r"' not in feed
    hde.ctl("check")


def test_another_database_takes_consent_and_is_matched_by_names(copied, shop, replica):
    hde, untouched = copied, version_of(replica, "cheese")
    replica.sql("CREATE TABLE hde.backup AS TABLE hde.position")

    with shop.cluster.database() as restored:
        # A url that was wrong for a while is no reason to discard the ring.
        hde.entry("shop")["url"] = restored.url
        hde.drain("shop", expect=65).only_error("HDE02011-E", "another database")
        hde.entry("shop")["url"] = shop.url
        assert "nothing to reattach" in hde.ctl("reattach", "shop").stdout

        hde.entry("shop")["url"] = restored.url
        hde.ctl("reattach", "--yes", "shop", expect=1).only_error("HDE00011-E", "no table to send")

        # The table has another id, and its columns each other's.
        restored.sql("CREATE TABLE item (name text, id int PRIMARY KEY)")
        restored.sql("INSERT INTO item VALUES ('cheese', 3), ('fig', 9)")
        refusal = hde.ctl("reattach", "--yes", "shop", expect=None)
        refusal.only_error("-E", "SELECT pg_drop_replication_slot('hde_00_shop');")
        assert refusal.status != 0 and not (hde.state / "shop/reattaching").exists()
        lose_slot(shop)
        hde.ctl("reattach", "shop", expect=1).only_error("HDE00011-E", "another database", "--yes")
        assert restored.slots() == []

        hde.ctl("reattach", "--yes", "shop")
        hde.drain_all()
        restored.sql("UPDATE item SET name = 'grape' WHERE id = 9")
        hde.drain_all()
        assert replica.tables() == ["public.item"]
        assert replica.sql("SELECT * FROM item ORDER BY id") == [(3, "cheese"), (9, "grape")]
        assert version_of(replica, "cheese") == untouched

        # The positions in a backup from before mean nothing now.
        replica.sql("TRUNCATE hde.position; INSERT INTO hde.position TABLE hde.backup")
        hde.drain("shop:replica", expect=65).only_error("HDE03010-E", "hdectl resync shop:replica")
        hde.ctl("resync", "--yes", "shop:replica")
        hde.drain_all()
        assert names(replica) == ["cheese", "grape"]


def test_rows_in_a_table_that_hde_has_never_written_are_not_deleted(copied, shop, replica):
    hde = copied
    add_item(shop)
    hde.drain("shop")
    assert hde.status("shop")["source_retained_bytes"] > 0
    lose_slot(shop)
    hde.drain("shop", expect=65)
    assert hde.status("shop")["source_retained_bytes"] == 0

    shop.sql("CREATE TABLE note (id int PRIMARY KEY); INSERT INTO note VALUES (1)")
    replica.sql("CREATE TABLE note (id int PRIMARY KEY); INSERT INTO note VALUES (2)")
    hde.ctl("reattach", "--yes", "shop")
    hde.drain("shop:replica", expect=None).only_error("-E", "already holds rows in public.note", "hdectl resync")
    assert replica.column("SELECT id FROM note") == [2]

    replica.sql("DELETE FROM note")
    add_item(shop)
    hde.drain_all()
    assert_equal(shop, replica)


def test_dropped_publication_takes_one_command(copied, shop, replica):
    shop.sql("DROP PUBLICATION hde_00_shop")
    add_item(shop, "missed")
    copied.drain("shop", expect=78).only_error("KFRB00866-E", "hdectl reattach shop")
    copied.ctl("reattach", "shop")
    copied.drain_all()
    assert_equal(shop, replica)


def test_slot_that_others_keep_is_asked_for_and_takes_the_place_of_hdes_own(copied, shop, replica):
    hde = copied
    add_item(shop, "missed")
    hde.entry("shop")["slot"] = "kept"
    hde.ctl("reattach", "shop", expect=78).only_error("HDE02006-E", "pg_create_logical_replication_slot('kept'")

    shop.sql("SELECT pg_create_logical_replication_slot('kept', 'pgoutput')")
    add_item(shop, "before the reattach")
    hde.ctl("reattach", "shop")
    add_item(shop, "after it")
    hde.drain_all()
    assert_equal(shop, replica)
    assert shop.slots() == ["kept"]


@pytest.mark.parametrize("name", ["queue.002", "status"])
def test_damaged_file_is_made_anew(copied, shop, replica, name):
    add_item(shop, "missed")
    (copied.state / "shop" / name).write_bytes(b"damaged")
    copied.ctl("reattach", "--yes", "shop")
    copied.drain_all()
    assert_equal(shop, replica)


def test_after_a_kill_no_worker_runs_until_another_run_has_finished(copied, shop, replica):
    hde = copied
    for step in itertools.count(1, 2):
        lose_slot(shop)
        add_item(shop, f"missed {step}")
        if not run_with_fault(hde, "rename:signal=KILL", step, "hdectl", "reattach", "shop"):
            break
        extractor = hde.drain("shop", expect=65 if step == 1 else 78)
        extractor.only_error("HDE02011-E" if step == 1 else "HDE06022-E", "hdectl reattach shop")

        hde.ctl("reattach", "shop")
        hde.drain_all()
        assert names(replica) == names(shop)
    assert step > 5
