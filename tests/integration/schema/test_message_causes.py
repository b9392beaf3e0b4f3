"""A message names the real cause, and one cause draws one message."""

import os

import pytest


def test_a_copy_after_a_dropped_partition_names_that_cause(hde, source):
    source.sql(
        """CREATE TABLE payment (id int PRIMARY KEY) PARTITION BY HASH (id);
           CREATE TABLE payment_1 PARTITION OF payment FOR VALUES WITH (MODULUS 2, REMAINDER 0);
           CREATE TABLE payment_2 PARTITION OF payment FOR VALUES WITH (MODULUS 2, REMAINDER 1);
           INSERT INTO payment VALUES (1), (2)"""
    )
    hde.ctl("init")
    hde.drain_all()
    source.sql("DROP TABLE payment_1")
    hde.prep()
    hde.prep()  # The cause must outlast later prep files.
    hde.drain("shop")
    hde.drain("shop:replica").message("HDE03019-I", "public.payment", "partition was detached or dropped")


def test_a_renamed_column_is_not_called_dropped(copied, shop):
    extractor = copied.start("shop")
    copied.wait_for_state("shop", "running")
    shop.sql("ALTER TABLE item RENAME name TO title; INSERT INTO item (title) VALUES ('eggs')")
    assert "column name was renamed to title" in extractor.wait_for_message("KFRB00866-E")


@pytest.fixture
def writer(hde, replica):
    """hde's user at the destination, who may create hde's own schema and has no other privilege."""
    user = replica.cluster.create_role("secret")
    replica.sql(f"GRANT CREATE ON DATABASE {replica.name} TO {user}")
    hde.entry("replica")["url"] = replica.url_as(user, "secret")
    return user


@pytest.mark.parametrize("remote", [False, True], ids=["direct", "through a receiver"])
def test_the_grants_that_many_tables_lack_come_in_one_message(hde, source, replica, writer, request, remote):
    if remote:
        far = request.getfixturevalue("far")
        far.add_destination("replica", hde.entry("replica")["url"])
        far.serve_alone(hde, "replica")
    for name in ['"a; b"', *(f"t{number}" for number in range(14))]:
        source.sql(f"CREATE TABLE {name} (id int PRIMARY KEY, parent int REFERENCES {name})")
        replica.sql(f"CREATE TABLE {name} (id int PRIMARY KEY, parent int REFERENCES {name})")
    message = hde.ctl("check", expect=78).only_error("HDE03004-E", "14 more tables")
    assert message.count("session_replication_role") == 1
    replica.sql(message.split("Run there:")[1])
    hde.ctl("check")


@pytest.mark.parametrize("kind", ["sqlite", "jsonl"])
def test_a_folder_that_cannot_be_created_is_named_with_the_file_that_needs_it(hde, shop, kind):
    closed = hde.folder / "closed"
    closed.mkdir(0o500)
    hde.add_destination("edge", f"{kind}:{closed}/new/edge")
    # Without this capability, root is bound by a folder's mode like any other owner.
    hde.launcher = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    hde.ctl("check", expect=78).only_error("HDE03004-E", f"file {closed}/new/edge", f"Create the folder {closed}/new ")
