"""What the setting `conflict` makes of a destination that someone has written to."""

import pytest

from harness import assert_equal

ROWS = "SELECT id, name FROM item WHERE id IN (1, 2, 3, 4, 1001, 1002) ORDER BY id"


@pytest.fixture
def tampered(hde, source, replica):
    """A function that gives both kinds of destination four conflicts, amid changes that go as sets."""

    def tamper(policy):
        hde.entry("replica")["conflict"] = policy
        edge = hde.add_sqlite("edge", conflict=policy)
        source.sql("CREATE TABLE item (id int PRIMARY KEY, name text); INSERT INTO item SELECT generate_series(1, 300)")
        hde.ctl("init")
        hde.drain_all()
        for destination in (replica, edge):
            destination.sql("DELETE FROM item WHERE id IN (1, 2)")
            destination.sql("INSERT INTO item VALUES (1001, 'local'), (1002, 'local')")
        source.psql(
            """UPDATE item SET name = 'bulk' WHERE id > 10; UPDATE item SET name = 'source' WHERE id = 1;
               DELETE FROM item WHERE id = 2; INSERT INTO item VALUES (1001, 'source');
               UPDATE item SET id = 1002, name = 'source' WHERE id = 3; UPDATE item SET id = 2000 WHERE id = 4;
               DELETE FROM item WHERE id BETWEEN 200 AND 300"""
        )
        hde.drain("shop")
        return {"shop:replica": replica, "shop:edge": edge}

    return tamper


def test_stop_names_table_key_and_what_was_found(hde, tampered):
    for pair, destination in tampered("stop").items():
        hde.drain(pair, expect=65).only_error("HDE03008-E", "public.item", "(id) = (1)", "no row has its key")
        assert destination.sql("SELECT count(*) FROM item WHERE name = 'bulk'") == [(290,)]
        assert hde.status(pair)["conflicts"] == 0


def test_source_wins_makes_the_rows_the_sources_and_counts_and_logs(hde, source, tampered):
    for pair, destination in tampered("source-wins").items():
        sender = hde.drain(pair)
        assert_equal(source, destination)
        assert len(sender.messages("HDE03017-W")) == hde.status(pair)["conflicts"] == 4
        sender.message("HDE03017-W", "(id) = (1001)", "already there", "The source's row wins")
    assert "shop:edge: 4 conflicts resolved" in hde.ctl("status", expect=3).stdout


def test_skip_leaves_the_destinations_rows_and_counts_and_logs(hde, source, tampered):
    for pair, destination in tampered("skip").items():
        sender = hde.drain(pair)
        assert destination.sql(ROWS) == [(3, None), (1001, "local"), (1002, "local")]
        others = "SELECT * FROM item WHERE id BETWEEN 5 AND 1000 OR id = 2000 ORDER BY id"
        assert destination.sql(others) == source.sql(others)
        assert len(sender.messages("HDE03017-W")) == hde.status(pair)["conflicts"] == 4
        sender.message("HDE03017-W", "(id) = (3)", "new key", "skipped")


def test_many_conflicts_are_all_counted_but_not_all_logged(hde, source, replica):
    hde.entry("replica").update(conflict="source-wins", copy=False)
    source.sql("CREATE TABLE item (id int PRIMARY KEY, n int); INSERT INTO item SELECT generate_series(1, 1500)")
    hde.ctl("init")
    source.sql("UPDATE item SET n = id")
    hde.drain("shop")
    assert len(hde.drain("shop:replica").messages("HDE03017-W")) == 10
    assert hde.status("shop:replica")["conflicts"] == 1500
    assert_equal(source, replica)


def test_source_wins_stops_rather_than_insert_a_row_without_its_large_value(hde, source, replica):
    hde.entry("replica")["conflict"] = "source-wins"
    source.sql(
        """CREATE TABLE page (id int PRIMARY KEY, n int, body text); ALTER TABLE page ALTER body SET STORAGE EXTERNAL;
           CREATE TABLE whole (LIKE page INCLUDING ALL); ALTER TABLE whole REPLICA IDENTITY FULL;
           INSERT INTO page VALUES (1, 0, repeat('x', 9999)); INSERT INTO whole TABLE page"""
    )
    hde.ctl("init")
    hde.drain_all()
    replica.sql("DELETE FROM page; DELETE FROM whole")
    source.psql("UPDATE whole SET n = 1; UPDATE page SET n = 1")
    hde.drain("shop")
    hde.drain("shop:replica", expect=65).only_error("HDE03008-E", "public.page", "column body", "resync")
    assert_equal(source, replica, tables=["whole"])
    assert replica.sql("TABLE page") == []
