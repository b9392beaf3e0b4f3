"""Migrations of partitioned tables."""

import pytest

from harness import assert_equal
from migrations import ROWS, WAYS, WRITE, Migration, migrate

ROOT = "CREATE TABLE $t (id int PRIMARY KEY, name varchar(20) NOT NULL, qty int) PARTITION BY RANGE (id)"
PARTED = f"""{ROOT}; CREATE TABLE $t_a PARTITION OF $t FOR VALUES FROM (0) TO (200);
             CREATE TABLE $t_b (qty int, name varchar(20) NOT NULL, id int PRIMARY KEY);
             ALTER TABLE $t ATTACH PARTITION $t_b FOR VALUES FROM (200) TO (1000)"""
NEW = "CREATE TABLE $t_c PARTITION OF $t FOR VALUES FROM (1000) TO (2000)"
LOOSE = "CREATE TABLE $t_c (LIKE $t INCLUDING ALL)"
ATTACH = "ALTER TABLE $t ATTACH PARTITION $t_c FOR VALUES FROM (1000) TO (2000)"
FILL = "INSERT INTO $t_c SELECT g, 'c', g FROM generate_series(1000, 1100) g"


def parted(name, steps, copied=False):
    return Migration(name, steps, copied, PARTED)


MIGRATIONS = [
    parted("rows_moved", [WRITE, "UPDATE $t SET id = id + 500 WHERE id < 100", WRITE]),
    parted("created", [NEW, FILL, WRITE]),
    parted("nested", [NEW + " PARTITION BY HASH (id)", "CREATE TABLE $t_d PARTITION OF $t_c FOR VALUES WITH"
                      " (MODULUS 1, REMAINDER 0)", FILL, WRITE]),
    parted("attached_empty", [f"{LOOSE}; {ATTACH}", WRITE]),
    parted("attached_with_rows", [f"{LOOSE}; {FILL}; {ATTACH}", WRITE], copied=True),
    parted("detached", [WRITE, "ALTER TABLE $t DETACH PARTITION $t_a", WRITE]),
    parted("detached_concurrently", ["ALTER TABLE $t DETACH PARTITION $t_a CONCURRENTLY", WRITE]),
    parted("dropped", [WRITE, "DROP TABLE $t_a", WRITE]),
    parted("came_and_went", [NEW, FILL, "DROP TABLE $t_c"], copied=None),
    parted(
        "attached_again",
        ["ALTER TABLE $t DETACH PARTITION $t_a; DELETE FROM $t_a WHERE id < 50;"
         "ALTER TABLE $t ATTACH PARTITION $t_a FOR VALUES FROM (0) TO (200)"],
        copied=True,
    ),
    parted("one_truncated", [WRITE, "TRUNCATE $t_a", WRITE], copied=True),
    parted("all_truncated", [WRITE, "TRUNCATE $t", ROWS]),
    parted("column_added", [WRITE, "ALTER TABLE $t ADD level int DEFAULT 7", WRITE]),
    parted("column_renamed", [WRITE, "ALTER TABLE $t RENAME qty TO amount", WRITE]),
    parted("column_dropped", [WRITE, "ALTER TABLE $t DROP qty", WRITE]),
    parted(
        "up_down_up",
        ["ALTER TABLE $t ADD note text", "UPDATE $t SET note = id", "ALTER TABLE $t DROP note, ADD note text"],
        copied=True,
    ),
    parted("rewritten", ["ALTER TABLE $t ALTER qty TYPE int USING -qty"], copied=True),
    parted("root_renamed", [WRITE, "ALTER TABLE $t RENAME TO $t_2", WRITE.replace("$t", "$t_2")]),
    parted("partition_renamed", [WRITE, "ALTER TABLE $t_a RENAME TO $t_z", WRITE]),
    parted("logs_more", ["ALTER TABLE $t_a REPLICA IDENTITY FULL", WRITE]),
]


@pytest.mark.parametrize("way", WAYS)
def test_destinations_follow_changes_of_partitions(hde, source, replica, way):
    migrate(hde, source, replica, MIGRATIONS, way)


def test_new_partition_is_no_change_of_definition_but_a_keyless_one_is_unpublished(hde, source, replica):
    source.sql(
        """CREATE TABLE event (id int) PARTITION BY LIST (id); ALTER TABLE event REPLICA IDENTITY FULL;
           CREATE TABLE event_1 PARTITION OF event FOR VALUES IN (1); ALTER TABLE event_1 REPLICA IDENTITY FULL"""
    )
    hde.ctl("init")
    extractor = hde.start_all()["shop"]
    hde.wait()
    source.sql(
        """CREATE TABLE event_2 PARTITION OF event FOR VALUES IN (2);
           INSERT INTO event VALUES (1), (2); UPDATE event SET id = id"""
    )
    hde.wait()
    assert_equal(source, replica)

    source.sql("DROP SCHEMA hde CASCADE")  # Without its event trigger, hde can only unpublish the table afterwards.
    source.sql("CREATE TABLE event_3 PARTITION OF event FOR VALUES IN (3); INSERT INTO event VALUES (3)")
    extractor.wait(78)
    extractor.only_error("HDE02021-E", "public.event", "event_3")
    assert source.column("DELETE FROM event WHERE id = 3 RETURNING id") == [3]


def test_copy_waits_until_the_extractor_knows_of_every_partition(hde, source, replica):
    source.sql(f"{PARTED}; {ROWS}".replace("$t", "event"))
    hde.ctl("init")
    source.sql(f"{NEW}; {FILL}".replace("$t", "event"))
    hde.drain("shop:replica", expect=78).only_error("KFRB00866-E", "public.event", "partition")
    hde.drain_all()
    assert_equal(source, replica)
