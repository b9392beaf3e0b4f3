"""hdectl check and hdectl init."""

import pytest

from harness import Hde, assert_equal
from shop import ITEM, add_item, names, shop_owner

MIB = 1 << 20


def state_files(hde):
    files = (path.relative_to(hde.state) for path in hde.state.rglob("*") if path.is_file())
    return sorted(str(path) for path in files if path.parts[0] != "log")


def change_cluster(cluster, **settings):
    cluster.settings.update(settings)
    cluster.restart()


# Each of these does something wrong, and returns the exit status, the code and the words that it has to draw.


def wrong_wal_level(hde, shop):
    change_cluster(shop.cluster, wal_level="replica")
    return 78, "HDE02006-E", "wal_level", "logical"


def no_replication_right(hde, shop):
    user = shop_owner(shop, "pw", options="")
    hde.entry("shop")["url"] = shop.url_as(user, "pw")
    return 78, "HDE02007-E", user, "REPLICATION"


def no_right_to_publish(hde, shop):
    user = shop_owner(shop, "pw")
    shop.sql(f"REVOKE CREATE ON DATABASE {shop.name} FROM {user}")
    hde.entry("shop")["url"] = shop.url_as(user, "pw")
    return 78, "HDE02007-E", "GRANT CREATE ON DATABASE"


def table_of_another_owner(hde, shop):
    hde.entry("shop")["url"] = shop.url_as(shop_owner(shop, "pw"), "pw")
    shop.sql("CREATE TABLE secret (id int PRIMARY KEY)")
    hde.settings["tables"] = ["public.item", "public.secret"]
    return 78, "HDE02007-E", "public.secret"


def unknown_table(hde, shop):
    hde.settings["tables"] = ["public.item", "public.itmes"]
    return 78, "HDE02003-E", "public.itmes", "hde.conf:"


def named_table_without_key(hde, shop):
    shop.sql("CREATE TABLE note (body text)")
    hde.settings["tables"] = ["public.item", "public.note"]
    return 78, "HDE02004-E", "public.note", "REPLICA IDENTITY FULL", "insertonly", "exclude"


def wrong_password(hde, shop):
    hde.entry("shop")["url"] = shop.url_as(shop_owner(shop, "right"), "wrong")
    return 69, "HDE02008-E", "password authentication failed", "passwordfile"


@pytest.mark.parametrize(
    "fault",
    [
        wrong_wal_level,
        no_replication_right,
        no_right_to_publish,
        table_of_another_owner,
        unknown_table,
        named_table_without_key,
        wrong_password,
    ],
)
def test_fault_gives_one_message_with_the_fix_and_init_leaves_nothing(hde, shop, fault):
    status, code, *words = fault(hde, shop)
    hde.ctl("check", expect=status).only_error(code, *words)
    hde.ctl("init", expect=status).only_error(code, *words)
    assert (shop.slots(), shop.publications(), state_files(hde)) == ([], [], [])


def test_init_that_fails_at_a_later_server_undoes_the_earlier_one(hde, shop, source_cluster):
    (hde.folder / "plain-file").touch()
    with source_cluster.database() as depot:
        depot.sql(ITEM)
        hde.add_server("depot", depot, queuesize="1M", qufile001="../depot.q", qufile002="../plain-file/depot.q")
        hde.ctl("init", expect=1).only_error("HDE00005-E", "plain-file")

        assert shop.slots() + shop.publications() + depot.slots() + depot.publications() == []
        assert state_files(hde) + list(hde.folder.glob("*.q")) == []


def test_check_lists_the_problems_of_all_peers_at_once(hde, shop, replica):
    shop.sql("CREATE TABLE note (body text)")
    replica.sql(f"{ITEM}; INSERT INTO item VALUES (9, 'its own')")
    hde.settings["tables"] = ["public.item", "public.note", "public.absent"]
    hde.add_destination("away", replica.url_as("stranger", "wrong"))

    check = hde.ctl("check", expect=None)
    assert check.status in (65, 69, 78)
    check.message("HDE02003-E", "public.absent")
    check.message("HDE02004-E", "public.note")
    check.message("HDE03005-E", "replica", "item")
    check.message("HDE03001-E", "away")


def test_check_changes_nothing(hde, shop, replica):
    hde.add_sqlite("edge")
    hde.add_json_lines("audit")
    assert hde.ctl("check").messages("-E") == []
    assert (shop.slots(), shop.publications(), state_files(hde), replica.tables()) == ([], [], [], [])
    assert replica.value("SELECT to_regnamespace('hde')") is None


def test_check_accepts_the_rows_that_hde_has_put_there(destination, copied):
    assert copied.ctl("check").messages("-E") == []


def test_check_warns_when_the_source_would_keep_log_without_limit(hde, shop):
    hde.ctl("check").message("HDE02014-W", "max_slot_wal_keep_size")


def test_check_counts_the_free_slots(hde, shop):
    take = "SELECT pg_create_physical_replication_slot('other' || n) FROM generate_series(%s, %s) n"
    limit = int(shop.value("SHOW max_replication_slots"))
    try:
        shop.sql(take, [2, limit])
        hde.ctl("check").message("HDE02014-W", "too few replication slots", "max_replication_slots")
        shop.sql(take, [1, 1])
        hde.ctl("init", expect=78).only_error("HDE02006-E", "too few replication slots", "max_replication_slots")
    finally:
        shop.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name ~ '^other'")


def test_init_makes_the_files_the_slot_and_the_publications(hde, shop):
    hde.ctl("init")
    queue = ["shop/queue.001", "shop/queue.002", "shop/queue.003"]
    assert set(state_files(hde)) >= {"master.status", "prep", "shop/linkage", "shop/status", *queue}
    for name in queue:
        stat = (hde.state / name).stat()
        assert stat.st_size == MIB
        assert stat.st_blocks * 512 >= MIB
        assert stat.st_mode & 0o077 == 0
    assert shop.slots() == ["hde_00_shop"]
    assert shop.sql("SELECT pubname, tablename FROM pg_publication_tables") == [("hde_00_shop", "item")]


def test_init_needs_no_destination(hde, shop, replica):
    replica.cluster.stop()
    hde.ctl("init")
    assert shop.slots() == ["hde_00_shop"]


def test_second_init_is_refused_and_harms_nothing(copied, shop, replica):
    add_item(shop)
    copied.ctl("init", expect=1).only_error("HDE00009-E", "--force")
    copied.drain_all()
    assert_equal(shop, replica)


def test_init_leaves_the_slot_of_another_installation_alone(copied, shop, replica):
    with Hde(copied.folder / "second") as second:
        second.settings = copied.settings
        second.ctl("init", expect=1).only_error("HDE00009-E", "hde_00_shop")
    add_item(shop)
    copied.drain_all()
    assert_equal(shop, replica)


def test_forced_init_is_refused_while_a_worker_runs(copied):
    extractor = copied.start("shop")
    copied.wait_for_state("shop", "running")
    copied.ctl("init", "--force", expect=1).only_error("HDE00010-E")
    extractor.stop()


def test_after_a_forced_init_old_rows_go_only_by_resync(copied, shop, replica):
    shop.sql("DELETE FROM item WHERE name = 'apple'")
    copied.ctl("init", "--force")
    assert "resync" in copied.drain("shop:replica", expect=65).only_error("-E")
    assert "apple" in names(replica)

    copied.ctl("resync", "--yes", "shop:replica")
    copied.drain_all()
    assert_equal(shop, replica)


@pytest.mark.parametrize("command", [["hded", "capture", "shop"], ["hded", "send", "shop:replica"]], ids=" ".join)
def test_worker_before_init_says_to_run_it(hde, shop, command):
    hde.run(*command, expect=78).only_error("HDE00008-E", "hdectl init")
