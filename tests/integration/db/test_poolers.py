"""PgBouncer between hde and a database: session mode works, and other modes are refused before anything is set."""

import contextlib

import pytest

from harness import assert_equal
from harness.pgbouncer import PgBouncer
from shop import add_item

POOL_SIZE = 3
LEFTOVERS = """SELECT name, setting FROM pg_settings WHERE source = 'session'
                 AND name NOT IN ('application_name', 'client_encoding', 'DateStyle', 'TimeZone')
               UNION ALL SELECT name, statement FROM pg_prepared_statements"""


def leftovers(pooler):
    """What is set or prepared on any connection of the pool, but for what PgBouncer sets for each client."""
    with contextlib.ExitStack() as stack:
        found = []
        for _ in range(POOL_SIZE):
            cursor = stack.enter_context(pooler.session())
            cursor.execute(f"BEGIN; {LEFTOVERS}")
            found += cursor.fetchall()
            stack.callback(cursor.execute, "COMMIT")
        return found


@pytest.mark.parametrize("round_robin", [0, 1], ids=["last released first", "round robin"])
def test_transaction_mode_at_a_destination_is_refused_and_leaves_nothing(copied, replica, round_robin):
    hde = copied
    hde.start_all()
    with PgBouncer(replica, pool_mode="transaction", default_pool_size=POOL_SIZE, server_round_robin=round_robin,
                   ignore_startup_parameters="replication") as pooler:
        assert leftovers(pooler) == []
        hde.entry("replica")["url"] = pooler.url
        hde.ctl("check", expect=78).only_error("HDE09020-E", "destination replica", "pool_mode = session")
        for verb in ("verify", "sequences"):
            refused = hde.ctl(verb, "shop:replica", expect=None)
            assert refused.status != 0 and "pooler in transaction or statement mode" in refused.output
        assert leftovers(pooler) == []


@pytest.mark.parametrize("mode", ["transaction", "statement"])
def test_sender_stops_at_a_pooler_that_shares_sessions(copied, shop, replica, mode):
    add_item(shop)
    copied.drain("shop")
    with PgBouncer(replica, pool_mode=mode, default_pool_size=1) as pooler:
        copied.entry("replica")["url"] = pooler.url
        sender = copied.start("shop:replica")
        sender.wait(78)
        sender.only_error("HDE09020-E", "transaction or statement mode")
        with pooler.session() as cursor:
            cursor.execute(LEFTOVERS)
            assert cursor.fetchall() == []


@pytest.mark.parametrize(
    "mode, ignored, words",
    [
        ("transaction", "replication", "transaction or statement mode"),
        ("session", "replication", "does not pass replication connections on"),
        ("session", "", "does not pass replication connections on"),
    ],
)
def test_pooler_at_a_source_is_refused_and_leaves_nothing(hde, shop, mode, ignored, words):
    with PgBouncer(shop, pool_mode=mode, default_pool_size=POOL_SIZE, ignore_startup_parameters=ignored) as pooler:
        hde.entry("shop")["url"] = pooler.url
        for verb in ("check", "init"):
            hde.ctl(verb, expect=78).only_error("HDE09020-E", "source shop", words, "straight at PostgreSQL")
        assert leftovers(pooler) == []
    assert shop.slots() == shop.publications() == []


def test_session_mode_at_a_destination_works_and_leaves_nothing(hde, shop, replica):
    with PgBouncer(replica, pool_mode="session", default_pool_size=POOL_SIZE) as pooler:
        hde.entry("replica")["url"] = pooler.url
        hde.ctl("check")
        hde.ctl("init")
        sender = hde.start_all()["shop:replica"]
        hde.wait()
        shop.sql("UPDATE item SET name = 'changed'; DELETE FROM item WHERE id = 1")
        hde.wait()
        assert_equal(shop, replica)
        hde.ctl("verify")

        assert sender.messages("-W") == []
        sender.kill()
        assert leftovers(pooler) == []


def test_session_mode_works_with_a_single_connection_and_says_when_that_is_taken(hde, shop, replica):
    with PgBouncer(replica, pool_mode="session", default_pool_size=1) as pooler:
        hde.entry("replica")["url"] = pooler.url
        hde.ctl("init")
        hde.drain_all()
        assert_equal(shop, replica)

        hde.settings.update(sendcontrol="sendmst", sendprocnum=1)  # a pooled sender's first try is short
        hde.spawn("hded", "sendmaster", "shop")
        sender = hde.start("shop:1")
        hde.start("shop")
        hde.wait()
        with pooler.session() as cursor:
            cursor.execute("SELECT 1")
            add_item(shop)
            assert "free server connection" in sender.wait_for_message("HDE03002-W")
        hde.wait()
        assert_equal(shop, replica)
