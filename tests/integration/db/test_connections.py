"""Proxies, host names and roles between hde and PostgreSQL."""

import socket

import pytest

from harness import Cluster, assert_equal, wait_for
from harness.proxy import Proxy
from shop import ITEM, add_item, shop_owner


@pytest.fixture(scope="module")
def tcp_cluster():
    with Cluster({"listen_addresses": "127.0.0.1,127.0.0.9"}, tcp=True) as cluster:
        yield cluster


@pytest.fixture
def source(tcp_cluster):
    with tcp_cluster.database() as database:
        yield database


@pytest.mark.parametrize("announced_pid", [-12345, 1])
def test_copy_behind_a_proxy_that_makes_up_process_ids_gives_way_to_ddl(hde, shop, replica, announced_pid):
    shop.sql("INSERT INTO item (name) SELECT repeat('x', 1000) FROM generate_series(1, 50000)")
    replica.sql(f"{ITEM}; ALTER TABLE item ADD CHECK (pg_advisory_xact_lock_shared(1) IS NOT NULL)")
    shop.sql("SELECT pg_create_logical_replication_slot('borrowed', 'pgoutput')")

    with Proxy(shop.cluster.port, announced_pid) as proxy:
        hde.entry("shop").update(url=proxy.url(shop), slot="borrowed")
        hde.ctl("init")
        with replica.session() as brake:
            brake.execute("SELECT pg_advisory_lock(1)")
            workers = hde.start_all()
            wait_for(lambda: replica.sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"))
            wait_for(lambda: shop.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'ClientWrite'"))
            # The destination would hold the copy up for ten seconds.
            shop.sql("SET lock_timeout = '8s'; TRUNCATE item")
        add_item(shop)
        hde.wait()
        assert_equal(shop, replica)
        for worker in workers.values():
            worker.stop()


def test_host_name_whose_first_address_is_silent_connects(hde, shop, replica):
    hosts = hde.folder / "hosts"
    mount_hosts = f'mount --bind {hosts} /etc/hosts && exec "$@"'
    hde.launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount_hosts, "sh"]
    hde.settings["destinations"].clear()
    edge = hde.add_sqlite("edge")
    hde.entry("shop")["url"] = shop.url.replace("127.0.0.1", "shop.test")

    # The resolver sorts addresses by their distance from 127.0.0.1, so the silent one must be the nearer.
    with socket.create_server(("127.0.0.2", shop.cluster.port)) as silent:
        hosts.write_text("127.0.0.2 shop.test\n127.0.0.9 shop.test\n")
        hde.ctl("init")
        hde.drain_all()
        silent.setblocking(False)
        silent.accept()[0].close()
    assert_equal(shop, edge)

    hosts.write_text("127.0.0.2 shop.test\n127.0.0.3 shop.test\n")
    hde.ctl("check", expect=69).only_error("HDE02008-E", "shop.test", "127.0.0.2", "127.0.0.3", "refused")


def test_source_role_that_is_read_only_by_default_replicates(hde, shop, replica):
    user = shop_owner(shop, "secret")
    shop.sql(f"ALTER ROLE {user} SET default_transaction_read_only = on")
    hde.entry("shop")["url"] = shop.url_as(user, "secret")
    hde.ctl("check")
    hde.ctl("init")
    add_item(shop)
    hde.drain_all()
    assert_equal(shop, replica)
    hde.ctl("drop", "--yes", "shop")
    assert shop.slots() == shop.publications() == []


def test_null_that_is_older_than_a_constraint_which_is_not_valid_is_copied(hde, shop, replica):
    constraint = "NOT NULL name" if shop.cluster.version >= 18 else "CHECK (name IS NOT NULL)"
    shop.sql(f"INSERT INTO item (name) VALUES (NULL); ALTER TABLE item ADD CONSTRAINT named {constraint} NOT VALID")
    edge = hde.add_sqlite("edge")
    hde.ctl("init")
    hde.drain_all()
    assert_equal(shop, replica, edge)

    shop.sql("UPDATE item SET name = 'found' WHERE name IS NULL; ALTER TABLE item VALIDATE CONSTRAINT named")
    hde.drain_all()
    assert_equal(shop, replica, edge)


def test_idle_session_timeout_of_the_database_does_not_end_the_senders_session(copied, shop, replica):
    def sessions():
        query = "SELECT pid FROM pg_stat_activity WHERE datname = %s AND application_name = 'hde'"
        return replica.cluster.admin.column(query, [replica.name])

    wait_for(lambda: not sessions())
    replica.sql(f"ALTER DATABASE {replica.name} SET idle_session_timeout = '1s'")
    copied.start_all()
    add_item(shop)
    copied.wait()
    before = sessions()
    with replica.session() as later:
        query = f"SELECT FROM pg_stat_activity WHERE pid = {later.connection.get_backend_pid()}"
        wait_for(lambda: not replica.cluster.admin.sql(query), "a later idle session to be ended")
    assert before and sessions() == before
