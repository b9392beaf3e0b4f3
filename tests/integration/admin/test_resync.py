"""hdectl resync of single tables that foreign keys join."""

from harness import assert_equal, wait_for

SCHEMA = """
    CREATE TABLE parent (id int PRIMARY KEY, note text, above int REFERENCES parent ON DELETE CASCADE);
    CREATE TABLE child (id int PRIMARY KEY, note text, parent int NOT NULL REFERENCES parent ON DELETE CASCADE);
    CREATE TABLE nulled (id int PRIMARY KEY, note text, parent int REFERENCES parent ON DELETE SET NULL)
        PARTITION BY HASH (id);
    CREATE TABLE nulled_0 PARTITION OF nulled FOR VALUES WITH (MODULUS 1, REMAINDER 0);
    CREATE TABLE hen (id int PRIMARY KEY, note text, egg int);
    CREATE TABLE egg (id int PRIMARY KEY, note text, hen int NOT NULL REFERENCES hen ON DELETE RESTRICT);
    ALTER TABLE hen ADD FOREIGN KEY (egg) REFERENCES egg ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED;"""
TABLES = ("parent", "child", "nulled", "hen", "egg")
ROWS = "".join(f"INSERT INTO {table} SELECT n, 'source', 21 - n FROM generate_series(1, 20) n;" for table in TABLES)


def set_up_joined(hde, source, replica):
    source.sql(SCHEMA + ROWS)
    replica.sql(SCHEMA + "CREATE TABLE local (parent int REFERENCES parent ON DELETE CASCADE)")
    hde.ctl("init")
    hde.drain_all()
    replica.sql("INSERT INTO local VALUES (1)")


def test_resync_replaces_the_named_tables_and_touches_no_other(hde, source, replica):
    edge = hde.add_sqlite("edge")
    edge.path.parent.mkdir()
    edge.sql("CREATE TABLE parent (id INTEGER PRIMARY KEY, note TEXT, above INTEGER)")
    edge.sql("CREATE TABLE child (id INTEGER PRIMARY KEY, note TEXT, parent INT REFERENCES parent ON DELETE CASCADE)")
    set_up_joined(hde, source, replica)
    hde.start_all()

    for chosen in (["parent"], ["child"], ["child", "parent"], ["nulled"], ["hen"], ["egg"], ["hen", "egg"]):
        others = [table for table in (*TABLES, "local") if table not in chosen]
        edits = [f"UPDATE {table} SET note = 'edited'" for table in TABLES]
        replica.sql(";".join(edits))
        for edit in edits:
            edge.sql(edit)
        versions = " UNION ALL ".join(f"SELECT xmin::text, ctid, t::text FROM {table} t" for table in others)
        before = replica.sql(versions)

        for pair in hde.pairs:
            hde.ctl("resync", "--yes", pair, *chosen)
        hde.wait()
        assert_equal(source, replica, edge, tables=[f"public.{table}" for table in chosen])
        assert replica.sql(versions) == before
        for table in others[:-1]:
            assert edge.sql(f"SELECT count(*) FROM {table} WHERE note = 'edited'") == [(20,)]


def test_other_destinations_keep_flowing_and_the_tables_end_in_step(hde, source, replica):
    edge = hde.add_sqlite("edge")
    set_up_joined(hde, source, replica)
    hde.start_all()

    with replica.session() as holder:
        holder.execute("BEGIN; LOCK parent")
        hde.ctl("resync", "--yes", "shop:replica", "parent")
        wait_for(lambda: replica.value("SELECT count(*) FROM pg_locks WHERE NOT granted"), "the resync to be held up")

        source.sql("INSERT INTO parent VALUES (50); INSERT INTO child VALUES (50, 'new', 50)")
        source.sql("DELETE FROM parent WHERE id = 3")
        hde.wait("shop:edge")
        assert_equal(source, edge)
        assert hde.status("shop:replica")["state"] != "running"

    hde.wait()
    assert_equal(source, replica)
