"""DDL whose commit is in the WAL, but that no other session sees yet because it waits for a standby."""

import threading

from harness import wait_for

TABLES = ("steady", "altered")
WAITING = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


def test_prep_file_written_meanwhile_does_not_make_hde_misread_the_commit(hde, source, replica):
    """The definition of `altered` is first read while that commit is waiting."""
    source.cluster.settings.update(synchronous_standby_names="absent", synchronous_commit="local")
    source.cluster.restart()
    source.sql(";".join(f"CREATE TABLE {table} (id int PRIMARY KEY, price int)" for table in TABLES))
    lines = hde.add_json_lines("lines")
    hde.settings["schemachange"] = "follow"
    hde.ctl("init")
    hde.drain_all()

    source.sql("ALTER TABLE altered RENAME id TO number")
    migration = "SET LOCAL synchronous_commit = on;" + ";".join(
        f"ALTER TABLE {table} DROP price, ADD weight int; INSERT INTO {table} VALUES (1, 70)" for table in TABLES
    )
    with source.session() as cursor:
        committing = threading.Thread(target=cursor.execute, args=[migration])
        committing.start()
        try:
            wait_for(lambda: source.sql(f"SELECT pid {WAITING}"))
            hde.prep()
        finally:
            source.sql(f"SELECT pg_cancel_backend(pid) {WAITING}")
            committing.join()
    hde.drain_all()

    for table in TABLES:
        assert replica.sql(f"SELECT price, weight FROM {table}") == [(None, 70)]
    assert not any("price" in (event.get("after") or {}) for event in lines.events())
