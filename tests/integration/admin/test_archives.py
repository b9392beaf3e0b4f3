"""With insertonly or copy = false, rows that the source lacks are removed only by hdectl resync --erase."""

import pytest

from harness import assert_equal
from harness.terminal import Terminal

EVENT = "CREATE TABLE event (id int PRIMARY KEY, note text)"
KEPT = [(1, "archived"), (2, "two"), (3, "three")]


@pytest.fixture(params=["insertonly", "copy = false"])
def setting(request):
    return request.param


@pytest.fixture(params=["postgresql", "sqlite"])
def archive(request, hde, shop, replica, setting):
    """A destination whose `event` has a row that the source lacks, one that differs, and lacks one. Nothing runs."""
    if request.param == "sqlite":
        hde.settings["destinations"].clear()
        replica = hde.add_sqlite("replica")
    if setting == "insertonly":
        hde.settings["tables"].append({"name": "public.event", "insertonly": True})
    else:
        hde.entry("replica")["copy"] = False
    hde.settings["schemachange"] = "follow"

    shop.sql(EVENT)
    hde.ctl("init")
    shop.sql("INSERT INTO event VALUES (2, 'two'), (3, 'three')")
    hde.drain_all()
    replica.sql("INSERT INTO event VALUES (1, 'archived')")
    replica.sql("UPDATE event SET note = 'edited' WHERE id = 2")
    replica.sql("DELETE FROM event WHERE id = 3")
    return replica


def events(database):
    return database.sql("SELECT id, note FROM event ORDER BY id")


def resync(hde, *arguments):
    said = hde.ctl("resync", "shop:replica", *arguments).stderr
    hde.drain_all()
    return said


def test_resync_keeps_the_rows_until_it_is_told_to_erase(hde, shop, archive):
    assert "only --erase removes them" in resync(hde, "event")
    assert events(archive) == KEPT
    resync(hde, "--yes")
    assert events(archive) == KEPT
    assert_equal(shop, archive, tables=["public.item"])

    hde.ctl("drop", "--yes", "shop:replica")
    resync(hde, "--yes")
    assert events(archive) == KEPT

    hde.ctl("resync", "--erase", "shop:replica", expect=1).only_error("HDE00011-E", "ERASES", "public.event", "--yes")
    resync(hde, "--erase", "--yes", "item")
    assert events(archive) == KEPT

    # A request for all tables is pending when the one that erases arrives.
    hde.ctl("resync", "shop:replica")
    archive.sql("DELETE FROM item")
    assert "ERASES" in resync(hde, "--erase", "--yes", "event")
    assert_equal(shop, archive)


def test_repair_and_reattach_keep_the_rows(hde, shop, archive, setting):
    expected = [KEPT[0], (2, "edited" if setting == "insertonly" else "two"), KEPT[2]]
    extractor = hde.start("shop")
    hde.wait_for_state("shop", "running")
    assert "partly verified" in hde.ctl("verify", "--repair", "shop:replica", "event").stdout
    assert events(archive) == expected

    extractor.stop()
    hde.ctl("reattach", "--force", "shop")
    hde.drain_all()
    assert events(archive) == expected


def test_advised_resync_after_a_rewrite_keeps_the_rows(hde, shop, archive):
    sender = hde.start_all()["shop:replica"]
    shop.sql("ALTER TABLE event ALTER id TYPE bigint, ALTER note TYPE text USING upper(note), ADD n serial")
    sender.wait(65)
    sender.only_error("HDE03010-E", "hdectl resync shop:replica public.event")

    hde.ctl("resync", "shop:replica", "public.event")
    hde.start("shop:replica")
    hde.wait()
    assert events(archive) == [(1, "archived"), (2, "TWO"), (3, "THREE")]
    assert archive.sql("SELECT n FROM event WHERE id > 1 ORDER BY id") == shop.sql("SELECT n FROM event ORDER BY id")


@pytest.mark.parametrize("archive", ["postgresql"], indirect=True)
def test_question_names_the_tables_that_are_erased(hde, shop, archive, setting):
    named = "public.event" if setting == "insertonly" else "public.(item|event), public.(item|event)"
    for answer, status in [("n", 1), ("y", 0)]:
        assert (1, "archived") in events(archive)
        with Terminal(hde, ["hdectl", "resync", "--erase", "shop:replica"]) as terminal:
            terminal.expect(rf"ERASES the rows that the source no longer has from {named}, for good.* \[y/N\] ")
            terminal.type(answer + "\n")
            terminal.end(status)
        hde.drain_all()
    assert_equal(shop, archive)


@pytest.mark.parametrize("archive", ["postgresql"], indirect=True)
def test_kept_row_that_is_in_the_way_stops_the_resync_and_stays(hde, shop, archive):
    archive.sql("CREATE UNIQUE INDEX ON event (note); UPDATE event SET note = 'three' WHERE id = 1")
    hde.ctl("resync", "shop:replica", "event")
    assert "--erase" in hde.drain("shop:replica", expect=65).messages("-E")[0]
    assert events(archive) == [(1, "three"), (2, "edited")]

    resync(hde, "--erase", "--yes", "event")
    assert_equal(shop, archive, tables=["public.event"])


@pytest.mark.parametrize("archive", ["postgresql"], indirect=True)
def test_resync_after_a_change_of_the_rules_says_what_it_keeps(hde, shop, archive, setting):
    send = [{"to": "replica", "where": "id > 2"}]
    hde.settings["tables"] = ["public.*", {"name": "public.event", "insertonly": setting == "insertonly", "send": send}]
    hde.prep()
    hde.drain("shop")
    hde.drain("shop:replica", expect=65).only_error("HDE03010-E", "rules")

    hde.ctl("resync", "shop:replica", "event")
    hde.drain("shop:replica").message("HDE02023-W", "public.event", "earlier rules")
    assert events(archive) == [(1, "archived"), (2, "edited"), (3, "three")]


def test_large_table_keeps_its_rows_in_every_range(hde, shop, replica):
    hde.entry("replica").update(copy=False, copyrange="1M")
    rows = "INSERT INTO event SELECT n, repeat('x', 200) FROM generate_series({}, 40000, {}) n"
    shop.sql(f"{EVENT}; {rows.format(2, 2)}; ANALYZE")
    replica.sql(f"{EVENT}; {rows.format(1, 100)}")
    hde.ctl("init")
    hde.start_all()
    hde.wait()

    hde.ctl("resync", "shop:replica")
    hde.wait()
    assert replica.value("SELECT count(*) FROM event") == 20400

    hde.ctl("resync", "--erase", "--yes", "shop:replica")
    hde.wait()
    assert_equal(shop, replica)


def test_resync_of_a_keyless_archive_adds_only_what_is_missing(hde, source, replica):
    source.sql("CREATE TABLE log (line text); INSERT INTO log VALUES ('old'), ('twin'), ('twin')")
    hde.settings["tables"] = [{"name": "public.log", "insertonly": True}]
    hde.ctl("init")
    hde.drain_all()
    source.sql("DELETE FROM log WHERE line = 'old'; INSERT INTO log VALUES ('twin')")
    resync(hde)
    assert replica.column("SELECT line FROM log ORDER BY 1") == ["old", "twin", "twin", "twin"]


def test_table_that_is_created_again_does_not_empty_a_shared_archive(hde, source, replica):
    source.sql(f"{EVENT}; INSERT INTO event VALUES (1, 'archived')")
    hde.settings.update(schemachange="follow", tables=[{"name": "public.*", "insertonly": True, "origin": "shard"}])
    hde.ctl("init")
    hde.start_all()
    hde.wait()
    source.sql(f"DROP TABLE event; {EVENT}; INSERT INTO event VALUES (2, 'two'), (3, 'three')")
    hde.wait()
    assert events(replica) == KEPT
