"""A PostgreSQL destination and a Kafka position file that release 0.1.0 wrote; see formats/make_destinations.py."""

import ctypes
import re
import struct
from pathlib import Path

import pytest

from harness import Hde, wait_for
from harness.process import run

ITEMS = [(1, "apple", "ripe", 2), (2, "rye", None, 4), (3, "cheese", None, 6), (4, "dates", None, 8)]
CHECKPOINTS = "SELECT destination, substring(tables FROM '^\\S+ \\S+') FROM hde.position ORDER BY 1"
CONVERTED = [
    ("replica", "format 2"), ("replica/16386", "streaming public.item"), ("replica/16394", "streaming public.scrap")
]


@pytest.fixture
def old(tmp_path, replica):
    """The installation. Its user at the destination has only the grants that the manual of 0.1.0 names."""
    archive = Path(__file__).parents[1] / "formats" / "1-destinations.tar.xz"
    run(["tar", "--extract", "--file", archive, "-C", tmp_path])
    replica.psql((tmp_path / "replica.sql").read_text())
    user = replica.cluster.create_role("secret")
    replica.sql(
        f"""GRANT USAGE ON SCHEMA hde TO {user}; GRANT SELECT, INSERT, UPDATE ON hde.position TO {user};
            GRANT SELECT, INSERT, UPDATE, DELETE ON item, scrap TO {user}"""
    )
    with Hde(tmp_path) as hde:
        text = hde.config.read_text().replace("REPLICA_URL", replica.url_as(user, "secret"))
        hde.settings, hde.extra_text = {}, text.replace("KAFKA_URL", "jsonl:unused")
        yield hde


def assert_converted_and_delivered(replica):
    assert replica.sql(CHECKPOINTS) == CONVERTED
    assert replica.sql("SELECT * FROM item ORDER BY id") == ITEMS
    assert replica.sql("SELECT * FROM scrap") == []


def test_postgresql_destination_goes_on_without_a_copy_or_a_new_grant(old, replica):
    for _ in range(2):
        assert old.drain("shop:replica").messages("-W") == []
        assert_converted_and_delivered(replica)


def test_check_reads_the_old_checkpoints_and_leaves_them(old, replica):
    before = replica.sql("TABLE hde.position")
    # Only the source is missing. Without the checkpoints, check would also refuse the rows that the tables hold.
    old.ctl("check", expect=69).only_error("HDE02008-E")
    assert replica.sql("TABLE hde.position") == before

    replica.sql("UPDATE hde.position SET tables = '[]'")
    old.ctl("check", expect=None).message("-E", "already holds rows")


def test_kill_in_the_middle_of_the_conversion_loses_nothing(old, replica):
    before = replica.sql("SELECT position, tables FROM hde.position")
    with replica.session() as cursor:
        cursor.execute("BEGIN; INSERT INTO hde.position VALUES ('00', 'shop', 'replica/16394', NULL, 0, NULL, '')")
        sender = old.start("shop:replica")
        blocked = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
        (pid,) = wait_for(lambda: replica.column(blocked), "the conversion to reach the second table")
        sender.kill()
        replica.sql("SELECT pg_terminate_backend(%s, 10000)", [pid])
        cursor.execute("ROLLBACK")
    assert replica.sql("SELECT position, tables FROM hde.position") == before

    old.drain("shop:replica")
    assert_converted_and_delivered(replica)


def rename_cluster(path, before, now):
    """Each mock cluster has a new id, so put that in both slots of the position file. Nothing else changes."""
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxh3.restype, xxh3.argtypes = ctypes.c_uint64, [ctypes.c_char_p, ctypes.c_size_t]
    contents = path.read_bytes()
    slots = []
    for slot in (contents[:4096], contents[4096:]):
        payload = bytearray(slot[24:][:struct.unpack_from("<Q", slot, 16)[0]].replace(before, now))
        payload[8] += len(now) - len(before)  # the length of the owner
        record = slot[:16] + struct.pack("<Q", len(payload)) + payload
        slots.append((record + struct.pack("<Q", xxh3(record, len(record)))).ljust(4096, b"\0"))
    path.write_bytes(b"".join(slots))


def test_kafka_position_file_goes_on_without_a_copy(old, mock):
    old.extra_text = old.extra_text.replace("jsonl:unused", f"kafka://{mock.brokers}")
    path = old.state / "shop/kafka-position.events"
    refusal = old.drain("shop:events", expect=65).only_error("HDE03010-E", "and is now")
    rename_cluster(path, *re.findall(rb"mockCluster[0-9a-f]+", refusal.encode())[:2])

    for _ in range(2):
        assert old.drain("shop:events").messages("-W") == []
        events = [message.event for message in mock.read("shop.public.item")]
        assert sorted((event["op"], event["after"]["id"]) for event in events) == [("c", 4), ("u", 2)]
    assert path.read_bytes().count(b"streaming public.item ") == 2
