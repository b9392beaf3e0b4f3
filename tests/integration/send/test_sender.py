"""The first copy, applying, and destinations that are away, differ or have gone back in time."""

import fcntl
import signal
import shutil
from glob import glob
from os.path import realpath

import pytest

from harness import assert_equal
from shop import ITEM, RING_FULL_KIB, add_bulk, add_item, names

in_databases = pytest.mark.parametrize("destination", ["postgresql", "sqlite", "receiver"], indirect=True)


def commit_each(source, statements):
    with source.session() as cursor:
        for statement in statements:
            cursor.execute(statement)


def restore(replica, backup):
    replica.drop()
    replica.cluster.create_database(replica.name, template=backup.name)
    backup.drop()


def test_first_copy_needs_no_extractor(hde, shop, destination):
    hde.ctl("init")
    add_item(shop, "after init")
    sender = hde.drain("shop:replica")
    sender.message("HDE03011-I")
    sender.message("HDE03012-I")
    assert_equal(shop, destination)

    hde.drain_all()  # the ring now gets the row that the copy has already brought
    assert_equal(shop, destination)


def test_every_operation_arrives(destination, copied, shop):
    for statement in [
        "INSERT INTO item (name) VALUES ('eggs'), (NULL), ('')",
        "UPDATE item SET name = upper(name)",
        "UPDATE item SET id = -id WHERE id < 3",
        "DELETE FROM item WHERE id = 3",
        "INSERT INTO item (name) VALUES ('gone'); TRUNCATE item; INSERT INTO item (name) VALUES ('kept')",
    ]:
        shop.sql(statement)
        copied.drain_all()
        assert_equal(shop, destination)


def test_common_types_arrive_alike_by_copy_and_by_log(hde, source, destination):
    rows = r"""(%d, true, -9223372036854775808, 0.1, 12345678901234567890.10, E'tab\t"quote" \\ \n 商品', '\x00ff',
                '2026-02-03', '2026-02-03 04:05:06.789', '2026-02-03 04:05:06+09', gen_random_uuid()),
               (%d, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)"""
    source.sql(
        """CREATE TABLE sample (id int PRIMARY KEY, flag bool, big bigint, wide float8, exact numeric, words text,
                                bytes bytea, day date, moment timestamp, instant timestamptz, token uuid)"""
    )
    source.sql("INSERT INTO sample VALUES " + rows % (1, 2))
    hde.ctl("init")
    hde.drain_all()
    source.sql("INSERT INTO sample VALUES " + rows % (3, 4))
    hde.drain_all()
    assert_equal(source, destination)


def test_missing_table_is_created_with_types_not_null_and_key(hde, source, replica):
    source.sql("CREATE TABLE line (price numeric(10,2) NOT NULL, note varchar(9), n int, a int, PRIMARY KEY (a, n))")
    hde.ctl("init")
    hde.drain_all()
    for query in [
        """SELECT attname, format_type(atttypid, atttypmod), attnotnull FROM pg_attribute
           WHERE attrelid = 'line'::regclass AND attnum > 0 ORDER BY attnum""",
        "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 'line'::regclass AND contype = 'p'",
    ]:
        assert replica.sql(query) == source.sql(query)


def test_json_lines_have_the_envelope(hde, shop, set_up):
    audit = hde.add_json_lines("audit")
    set_up()
    shop.sql("UPDATE item SET name = 'rye' WHERE id = 2; DELETE FROM item WHERE id = 1; TRUNCATE item")
    hde.drain_all()

    events = audit.events()
    assert "".join(event["op"] for event in events) == "rrrcudt"
    update, delete, truncate = events[-3:]
    assert (update["after"], delete["before"]["id"], delete["after"]) == ({"id": 2, "name": "rye"}, 1, None)
    assert update["source"]["txId"] == truncate["source"]["txId"]
    assert [event["source"]["seq"] for event in events[-3:]] == [0, 1, 2]
    for event in events:
        assert set(event) >= {"op", "before", "after", "ts_ms", "source"}
        assert set(event["source"]) >= {"txId", "lsn", "ts_ms", "snapshot", "position", "seq"}
        assert [event["source"][key] for key in ("name", "db", "schema")] == ["shop", shop.name, "public"]


@in_databases
def test_table_that_holds_rows_is_refused_untouched_until_resync(hde, shop, destination):
    hde.ctl("init")
    destination.sql("CREATE TABLE item (id integer PRIMARY KEY, name text)")
    destination.sql("INSERT INTO item VALUES (99, 'its own')")
    hde.ctl("check", expect=65).only_error("HDE03005-E", "item", "resync", "copy = false")
    hde.drain("shop:replica", expect=65).only_error("HDE03005-E", "item", "resync", "copy = false")
    assert destination.sql("SELECT * FROM item") == [(99, "its own")]

    hde.ctl("resync", "--yes", "shop:replica")
    hde.drain_all()
    assert_equal(shop, destination)


@pytest.mark.parametrize("copy", [True, False])
def test_source_is_refused_as_its_own_destination(hde, shop, copy):
    hde.entry("replica").update(url=shop.url.replace("postgresql:", "postgres:"), copy=copy)
    hde.ctl("check", expect=78).only_error("HDE00002-E", "the source shop itself", "public.item")
    hde.ctl("init")
    add_item(shop)
    hde.drain("shop")
    hde.drain("shop:replica", expect=78).only_error("HDE00002-E", "the source shop itself")
    hde.ctl("resync", "--yes", "shop:replica")
    hde.drain("shop:replica", expect=78).only_error("HDE00002-E", "the source shop itself")
    assert shop.value("SELECT count(*) FROM item") == 4


def test_tables_may_be_sent_to_another_schema_of_their_own_database(hde, shop):
    hde.entry("replica")["url"] = shop.url
    hde.settings["tables"] = [{"name": "public.item", "send": [{"to": "replica", "as": "archive.item"}]}]
    hde.ctl("check")
    hde.ctl("init")
    hde.drain_all()
    add_item(shop)
    hde.drain_all()
    assert shop.value("SELECT count(*) FROM archive.item") == 4


def test_table_that_lacks_a_column_is_refused_by_name(hde, shop, replica):
    replica.sql("CREATE TABLE item (id int PRIMARY KEY)")
    hde.ctl("init")
    hde.drain("shop:replica", expect=65).only_error("HDE03006-E", "item", "name")


def test_many_source_transactions_share_one_at_the_destination(copied, shop, replica):
    commit_each(shop, ["INSERT INTO item (name) VALUES ('one of many')"] * 1000)
    copied.drain_all()
    assert_equal(shop, replica)
    assert replica.value("SELECT count(DISTINCT xmin::text) FROM item") < 100


def test_merged_changes_of_the_same_keys_have_the_same_outcome(destination, copied, shop):
    history = [
        "INSERT INTO item SELECT n, 'new' FROM generate_series(100, 999) n",
        "UPDATE item SET name = name || '+' WHERE id % 2 = 0",
        "DELETE FROM item WHERE id % 3 = 0",
        "INSERT INTO item SELECT n, 'again' FROM generate_series(6, 999, 6) n",
        "UPDATE item SET id = -id WHERE id % 5 = 0",
        "UPDATE item SET name = name || '!' WHERE id % 7 = 0",
    ]
    commit_each(shop, history)
    copied.drain_all()
    assert_equal(shop, destination)


def test_changes_that_collide_as_a_set_are_replayed_row_by_row(hde, source, replica):
    for database in (source, replica):
        database.sql("CREATE TABLE seat (id int PRIMARY KEY, guest int UNIQUE)")
    source.sql("INSERT INTO seat SELECT n, n FROM generate_series(1, 400) n")
    hde.ctl("init")
    hde.drain_all()

    swap = "UPDATE seat SET guest = 0 WHERE id = {0}; UPDATE seat SET guest = {0} WHERE id = {1};"
    swap += "UPDATE seat SET guest = {1} WHERE id = {0}"
    commit_each(source, (swap.format(n, n + 1) for n in range(1, 400, 2)))
    hde.drain_all()
    assert_equal(source, replica)


def test_refused_row_is_singled_out_and_all_transactions_before_it_are_delivered(hde, shop, replica, set_up):
    replica.sql(f"{ITEM}; ALTER TABLE item ADD CONSTRAINT decent CHECK (name <> 'rotten')")
    set_up()
    commit_each(shop, ["INSERT INTO item (name) VALUES ('before')"] * 300)
    shop.sql("INSERT INTO item VALUES (7000, 'same transaction'), (7777, 'rotten')")
    commit_each(shop, ["INSERT INTO item (name) VALUES ('after')"] * 300)
    hde.drain("shop")

    hde.drain("shop:replica", expect=65).only_error("HDE03007-E", "item", "7777", "decent")
    assert names(replica)[4:] == ["before"] * 300

    replica.sql("ALTER TABLE item DROP CONSTRAINT decent")
    hde.drain("shop:replica")
    assert_equal(shop, replica)


@in_databases
@pytest.mark.parametrize(
    "tampering, change, mending",
    [
        ("DELETE FROM item WHERE id = 4711", "UPDATE item SET name = 'x' WHERE id = 4711", "INSERT INTO item VALUES"),
        ("DELETE FROM item WHERE id = 4711", "DELETE FROM item WHERE id = 4711", "INSERT INTO item VALUES"),
        ("INSERT INTO item VALUES (47110, 'x')", "INSERT INTO item VALUES (47110, 'y')", ""),
    ],
    ids=["update", "delete", "insert"],
)
def test_conflict_stops_the_sender_naming_table_and_key(hde, shop, destination, set_up, tampering, change, mending):
    shop.sql("INSERT INTO item VALUES (4711, 'contested')")
    set_up()
    destination.sql(tampering)
    commit_each(shop, ["INSERT INTO item (name) VALUES ('before')", change, "INSERT INTO item (name) VALUES ('after')"])
    hde.drain("shop")

    hde.drain("shop:replica", expect=65).only_error("HDE03008-E", "item", "4711")
    assert destination.sql("SELECT name FROM item WHERE name IN ('before', 'after')") == [("before",)]
    status = hde.status("shop:replica")
    assert status["state"] == "failed"
    assert "HDE03008-E" in status["last_error"] and "4711" not in status["last_error"]

    destination.sql(f"{mending} (4711, 'contested')" if mending else "DELETE FROM item WHERE id = 47110")
    hde.drain("shop:replica")
    assert_equal(shop, destination)


def test_outage_of_a_destination_is_logged_at_its_start_and_its_end(copied, shop, replica):
    sender = copied.start_all()["shop:replica"]
    copied.wait_for_state("shop:replica", "running")
    replica.cluster.stop()
    add_item(shop)
    sender.wait_for_message("HDE03002-W")
    copied.wait_for_state("shop:replica", "connecting")

    replica.cluster.start()
    copied.wait()
    assert_equal(shop, replica)
    sender.message("HDE03002-W")
    sender.message("HDE03003-I")


def test_sender_stops_on_request_while_its_table_is_locked(copied, shop, replica):
    with replica.session() as holder:
        holder.execute("BEGIN; LOCK item")
        sender = copied.start_all()["shop:replica"]
        add_item(shop)
        copied.wait_for(lambda: replica.sql("SELECT pid FROM pg_locks WHERE NOT granted"))
        sender.stop()
    copied.drain("shop:replica")
    assert_equal(shop, replica)


def test_idle_sender_notices_that_its_destination_is_down_and_that_it_was_restored(copied, shop, replica):
    backup = replica.cluster.create_database(template=replica.name)
    add_item(shop)
    sender = copied.start_all()["shop:replica"]
    copied.wait()

    replica.cluster.stop()
    copied.wait_for_state("shop:replica", "connecting")
    sender.signal(signal.SIGSTOP)
    replica.cluster.start()
    restore(replica, backup)
    sender.signal(signal.SIGCONT)

    sender.wait_for_message("HDE03013-W")
    copied.wait()
    assert_equal(shop, replica)


def test_drain_gives_69_when_the_destination_is_down(copied, shop, replica):
    add_item(shop)
    copied.drain("shop")
    replica.cluster.stop()
    copied.drain("shop:replica", expect=69).only_error("HDE03001-E", "replica")


def test_restored_database_is_sent_the_rest_again(copied, shop, replica):
    backup = replica.cluster.create_database(template=replica.name)
    add_bulk(shop, 1200)
    copied.drain_all()
    restore(replica, backup)
    copied.drain("shop:replica").message("HDE03013-W")
    assert_equal(shop, replica)


def test_restored_sqlite_file_is_sent_the_rest_again(hde, shop, set_up):
    edge = hde.add_sqlite("edge")
    set_up()
    backup = hde.folder / "backup.db"
    edge.sql(f"VACUUM INTO '{backup}'")
    add_item(shop)
    hde.drain_all()
    for path in hde.state.glob("edge.db*"):
        path.unlink()
    shutil.copy(backup, edge.path)

    hde.drain("shop:edge").message("HDE03013-W")
    assert_equal(shop, edge)


def test_database_restored_from_before_the_ring_needs_a_resync(copied, shop, replica):
    backup = replica.cluster.create_database(template=replica.name)
    workers = copied.start_all()
    add_bulk(shop, 2 * RING_FULL_KIB)
    copied.wait()
    workers["shop:replica"].stop()
    restore(replica, backup)

    copied.drain("shop:replica", expect=65).only_error("HDE03010-E", "resync shop:replica")
    assert copied.status("shop:replica")["state"] == "needs-resync"
    copied.ctl("resync", "--yes", "shop:replica")
    copied.drain("shop:replica")
    assert_equal(shop, replica)


@pytest.mark.parametrize(
    "damage, words",
    [
        ("tables = 'nonsense' WHERE destination = 'replica'", "is damaged"),
        ("tables = left(tables, -4) WHERE tables LIKE 'streaming public.item %'", "is damaged"),
        ("tables = 'format 3' WHERE destination = 'replica'", "newer release"),
    ],
)
def test_unreadable_checkpoints_at_the_destination_need_a_resync(copied, shop, replica, damage, words):
    replica.sql(f"UPDATE hde.position SET {damage}")
    add_item(shop)
    copied.drain("shop")
    copied.drain("shop:replica", expect=65).only_error("HDE03010-E", words, "hdectl resync shop:replica")
    assert len(names(replica)) == 4

    copied.ctl("resync", "--yes", "shop:replica")
    copied.drain("shop:replica")
    assert_equal(shop, replica)


def test_commit_writes_only_the_checkpoints_that_change(hde, shop, replica, set_up):
    def versions():
        return dict(replica.sql("SELECT split_part(tables, ' ', 2), xmin FROM hde.position WHERE init_id IS NULL"))

    shop.sql("CREATE TABLE other (id int PRIMARY KEY)")
    set_up()
    before = versions()
    add_item(shop)
    hde.drain_all()
    assert versions() == before

    hde.ctl("resync", "--yes", "shop:replica", "public.other")
    hde.drain_all()
    assert {name for name, version in versions().items() if version != before[name]} == {"public.other"}


def test_lines_written_after_the_last_commit_are_cut_back(hde, shop, set_up):
    audit = hde.add_json_lines("audit")
    set_up()
    with open(audit.path, "a") as file:
        file.write('{"op":"c","before":null,"aft')
    add_item(shop)
    hde.drain_all()
    assert_equal(shop, audit)


def test_sender_that_is_killed_while_it_waits_for_a_snapshot_leaves_no_slot(hde, shop):
    hde.ctl("init")
    with shop.session() as writer:
        writer.execute("BEGIN; INSERT INTO item (name) VALUES ('open')")
        sender = hde.start("shop:replica")
        hde.wait_for(lambda: len(shop.slots()) == 2)
        sender.kill()
        hde.wait_for(lambda: shop.slots() == ["hde_00_shop"])


def test_copy_gives_way_to_ddl_while_its_destination_hangs(hde, shop, replica):
    shop.sql("INSERT INTO item (name) SELECT repeat('x', 1000) FROM generate_series(1, 80000)")
    replica.sql(
        f"""{ITEM}; CREATE FUNCTION hang() RETURNS boolean LANGUAGE sql AS 'SELECT pg_sleep(3600) IS NOT NULL';
            ALTER TABLE item ADD CHECK (id <> 100 OR hang())"""
    )
    hde.ctl("init")
    sender = hde.start("shop:replica")
    hde.wait_for(lambda: replica.sql("SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
    shop.sql("SET lock_timeout = '60s'; LOCK item")
    sender.stop()


def test_copy_is_not_taken_from_another_cluster(copied, shop, replica):
    with replica.cluster.database() as stranger:
        stranger.sql(ITEM)
        copied.entry("shop")["url"] = stranger.url
        copied.ctl("resync", "--yes", "shop:replica")
        copied.drain("shop:replica", expect=65).only_error("HDE02011-E", "another cluster")
    assert_equal(shop, replica)


def test_sender_that_is_stopped_while_it_waits_to_join_the_ring_has_not_failed(copied):
    copied.add_sqlite("edge")
    path = copied.state / "shop" / "status"
    with path.open("r+b") as status:
        fcntl.lockf(status, fcntl.LOCK_EX, 1)  # the lock on its list of destinations
        sender = copied.spawn("hded", "send", "shop:edge")
        copied.wait_for(lambda: realpath(path) in map(realpath, glob(f"/proc/{sender.pid}/fd/*")))
        sender.stop()
    assert sender.messages("HDE00011-E") == []
