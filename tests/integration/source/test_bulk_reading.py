"""Far behind, the extractor reads the log in SQL calls; close to the head, it streams."""

import contextlib
import re
import signal

import pytest

from harness import Cluster, assert_equal, wait_for
from shop import ITEM, shop_owner


@pytest.fixture(scope="module")
def large_cluster():
    """The size of a call depends on shared_buffers."""
    with Cluster({"shared_buffers": "128MB", "log_temp_files": "1"}) as cluster:
        major, minor = divmod(int(cluster.admin.value("SHOW server_version_num")), 10000)
        first_minor = {14: 18, 15: 13, 16: 9, 17: 5}.get(major, 0)
        if minor < first_minor:
            pytest.skip(f"advancing a slot safely came with PostgreSQL {major}.{first_minor}")
        yield cluster


@pytest.fixture
def source(clusters, large_cluster, source_options):
    with large_cluster.database(options=source_options) as database:
        yield database


@pytest.fixture
def audit(hde, source):
    """A JSON Lines destination, in which a doubled change shows. The source logs how it is read from here on."""
    source.sql(f"{ITEM}; ALTER TABLE item ADD language regconfig")
    hde.entry("shop").update(qufiles=3, queuesize="32M")
    hde.settings["destinations"].clear()
    file = hde.add_json_lines("audit", copy=False)
    hde.ctl("init")
    for setting in ("log_statement = 'all'", "log_replication_commands = on"):
        source.sql(f"ALTER DATABASE {source.name} SET {setting}")
    return file


def source_log(source):
    """Since this database's statements are logged."""
    return source.cluster._server.stderr.rpartition(f"ALTER DATABASE {source.name} SET log_replication_commands")[2]


def ways(source):
    """How the log has been read, in order."""
    found = re.findall(r"LOG: .*(peek_binary_changes|START_REPLICATION)", source_log(source))
    return ["stream" if way == "START_REPLICATION" else "call" for way in found]


def pile_up(source, segments, name="'an item'"):
    """So many times 16 MiB of log, with some transactions in each, and one more that spans them all."""
    with source.session() as spanning, source.session() as cursor:
        spanning.execute("BEGIN")
        for _ in range(segments):
            spanning.execute("INSERT INTO item (name) VALUES ('spanning')")
            for _ in range(10):
                cursor.execute(f"INSERT INTO item (name) SELECT {name} FROM generate_series(1, 5)")
            cursor.execute("DELETE FROM item WHERE id = (SELECT min(id) FROM item); SELECT pg_switch_wal()")
        spanning.execute("COMMIT")


def add_obstacle(source):
    source.sql("INSERT INTO item (name, language) VALUES ('obstacle', 'english')")


@contextlib.contextmanager
def obstacles_raised(source):
    """Whoever decodes such a row waits, since the name of its language cannot be looked up."""
    with source.session() as cursor:
        # So would the next login after a vacuum of any catalogue, to rebuild the file of cached relations.
        catalogues = source.column("SELECT relname FROM pg_class WHERE relnamespace = 11 AND relkind = 'r'")
        cursor.execute(f"BEGIN; LOCK TABLE {', '.join(catalogues)} IN SHARE UPDATE EXCLUSIVE MODE")
        with source.session():
            cursor.execute("LOCK TABLE pg_ts_config")
        yield


def wait_for_reader_at_obstacle(source, seconds=0):
    query = """SELECT pid FROM pg_locks JOIN pg_replication_slots ON active_pid = pid
               WHERE relation = 'pg_ts_config'::regclass AND waitstart < now() - make_interval(secs => %s)"""
    return wait_for(lambda: source.column(query, [seconds]), "the reader to meet the obstacle")[0]


def slot_is_idle(source):
    return not source.value("SELECT active FROM pg_replication_slots WHERE database = current_database()")


def deliver_and_compare(hde, source, audit):
    hde.start("shop:audit")
    hde.wait()
    assert_equal(source, audit)


def test_backlog_is_read_in_calls_and_what_follows_is_streamed(hde, source, audit):
    pile_up(source, 4)
    hde.start("shop")
    wait_for(lambda: "stream" in ways(source))
    source.sql("INSERT INTO item (name) VALUES ('fresh')")
    deliver_and_compare(hde, source, audit)
    assert ways(source) == ["call", "call", "stream"]
    assert "pg_replication_slot_advance" in source_log(source)


@pytest.mark.parametrize("source_options", ["ENCODING 'WIN1252' LOCALE 'C' TEMPLATE template0"])
def test_calls_convert_the_encoding(hde, source, audit):
    pile_up(source, 3, "'café€'")
    hde.drain_all()
    assert_equal(source, audit)
    assert ways(source)[0] == "call"


@pytest.mark.parametrize("killed", [False, True], ids=["goes on", "is killed"])
def test_stream_that_falls_far_behind_gives_way_to_calls(hde, source, audit, killed):
    extractor = hde.start("shop")
    wait_for(lambda: ways(source) == ["stream"])
    with source.session() as early:
        early.execute("SELECT 'english'::regconfig")
        with obstacles_raised(source):
            early.execute("INSERT INTO item (name, language) VALUES ('obstacle', 'english')")
            pile_up(source, 6)
            wait_for_reader_at_obstacle(source, seconds=1)
    if killed:
        wait_for(lambda: "call" in ways(source), longest_pause=0.01)
        extractor.kill()
        hde.start("shop")
    wait_for(lambda: ways(source).count("stream") >= 2)
    deliver_and_compare(hde, source, audit)
    assert killed or ways(source) == ["stream", "call", "call", "stream"]


def test_ring_with_little_room_is_filled_by_the_stream(hde, source, audit):
    hde.entry("shop").update(queuesize="1M")
    hde.ctl("init", "--force")
    pile_up(source, 3)
    hde.drain_all()
    assert_equal(source, audit)
    assert ways(source) == ["stream"]


def temporary_files(source):
    """Those of at least 1 kB."""
    return re.findall(r"LOG: +temporary file: .*", source_log(source))


def test_call_writes_no_temporary_file(hde, source, audit):
    pile_up(source, 3, "repeat('x', 100000)")  # more than the default work_mem
    hde.drain("shop")
    assert set(ways(source)) == {"call"}
    assert temporary_files(source) == []


@pytest.mark.parametrize(
    "n_transactions, n_rows, streamed", [(1, 140, True), (2, 70, False)], ids=["one transaction", "two"]
)
def test_call_that_outgrows_its_memory_is_split_or_streamed(hde, source, audit, n_transactions, n_rows, streamed):
    """Each of these rows is 1 MB of text, and about 12 kB of log. They are read, but are not for the ring."""
    source.sql("CREATE TABLE page (body text); CREATE PUBLICATION theirs FOR TABLE item, page")
    hde.entry("shop")["publication"] = "theirs"
    hde.settings["tables"] = ["public.item"]
    hde.ctl("init", "--force")
    for _ in range(n_transactions):
        source.sql("INSERT INTO page SELECT repeat('x', 1000000) FROM generate_series(1, %s)", [n_rows])
        pile_up(source, 1)
        source.sql("CHECKPOINT")
    pile_up(source, 5 - n_transactions)

    assert not hde.drain("shop").messages("-W")
    assert ways(source)[:2] == ["call", "call"] and ("stream" in ways(source)[:4]) == streamed
    assert "temporary file size exceeds" in source_log(source) and temporary_files(source) == []
    hde.drain("shop:audit")
    assert_equal(source, audit, tables=["public.item"])


@pytest.mark.parametrize(
    "statement, way",
    [
        ("ALTER ROLE {} SET temp_file_limit = -1", "stream"),
        ("ALTER ROLE {} SET temp_file_limit = '1GB'", "stream"),
        ("ALTER ROLE {} SET temp_file_limit = 0", "call"),
        ("GRANT SET ON PARAMETER temp_file_limit TO {}", "call"),
    ],
    ids=["no limit", "a limit", "none allowed", "granted"],
)
def test_ordinary_user_makes_calls_only_if_they_cannot_write_a_file(hde, source, audit, statement, way):
    if "PARAMETER" in statement and source.cluster.version < 15:
        pytest.skip("GRANT SET came with PostgreSQL 15")
    user = shop_owner(source, "secret")
    source.sql(statement.format(user))
    hde.entry("shop")["url"] = source.url_as(user, "secret")
    pile_up(source, 3, "repeat('x', 50000)")
    hde.drain_all()
    assert_equal(source, audit)
    assert set(ways(source)) == {way} and temporary_files(source) == []


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_end_of_the_extractor_in_a_call_frees_the_slot_and_loses_nothing(hde, source, audit, how):
    pile_up(source, 4)
    add_obstacle(source)
    with obstacles_raised(source):
        extractor = hde.start("shop")
        wait_for_reader_at_obstacle(source)
        assert ways(source) == ["call", "call"]
        extractor.signal(how)
        extractor.wait(0 if how == signal.SIGTERM else -how)
        wait_for(lambda: slot_is_idle(source))
    hde.drain_all()
    assert_equal(source, audit)


@pytest.mark.parametrize("how", ["stop", "crash"])
def test_restart_of_the_source_in_a_call_loses_and_doubles_nothing(hde, source, audit, how):
    pile_up(source, 4)
    add_obstacle(source)
    with obstacles_raised(source):
        hde.start("shop")
        wait_for_reader_at_obstacle(source)
        assert ways(source) == ["call", "call"]
        getattr(source.cluster, how)()
    source.cluster.start()
    deliver_and_compare(hde, source, audit)


@pytest.mark.parametrize("killed", [False, True], ids=["waits", "is killed"])
def test_extractor_whose_ring_fills_halfway_through_a_call_loses_nothing(hde, source, audit, replica, killed):
    hde.entry("shop").update(qufiles=2, queuesize="10M")
    hde.settings["destinations"].clear()
    hde.add_destination("replica", replica.url, copy=False)
    hde.ctl("init", "--force")
    pile_up(source, 1, "repeat('x', 600000)")  # the log has them compressed
    pile_up(source, 1)
    extractor = hde.start("shop")
    extractor.wait_for_message("HDE01001-W")
    assert ways(source)[0] == "call"
    if killed:
        extractor.kill()
        hde.start("shop")
    readers = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'walsender' AND datname = current_database()"
    wait_for(lambda: source.value(readers) == 0, "the source to be left alone")
    hde.start("shop:replica")
    hde.wait()
    assert_equal(source, replica)


def test_slot_that_is_moved_between_two_calls_stops_the_extractor(hde, source, audit):
    add_obstacle(source)
    pile_up(source, 4)
    with obstacles_raised(source):
        extractor = hde.start("shop")
        wait_for_reader_at_obstacle(source)
        extractor.signal(signal.SIGSTOP)
    try:
        wait_for(lambda: slot_is_idle(source))
        source.sql("SELECT pg_replication_slot_advance('hde_00_shop', pg_current_wal_lsn())")
    finally:
        extractor.signal(signal.SIGCONT)
    extractor.wait(65)
    extractor.only_error("HDE02011-E", "skipped ahead")


def test_stream_after_calls_does_not_decode_the_backlog_again(hde, source, audit):
    for _ in range(2):
        pile_up(source, 2)
        source.sql("CHECKPOINT")  # a place from which decoding can start
        last_stretch = source.value("SELECT pg_current_wal_lsn() - 1024 * 1024")
    hde.start("shop")
    wait_for(lambda: "stream" in ways(source))
    deliver_and_compare(hde, source, audit)
    restart = re.findall(r"reading WAL from (\w+/\w+)", source_log(source))[-1]
    assert source.value("SELECT %s::pg_lsn > %s", [restart, last_stretch])
