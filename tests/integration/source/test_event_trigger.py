"""hde's event trigger at the source, and the function through which a user who owns no table publishes."""

import psycopg2
import pytest

from harness import assert_equal
from harness.postgres import program, quote_name
from harness.process import run
from migrations import copied_again

PLAIN = "CREATE TABLE $t (id int PRIMARY KEY, n int NOT NULL); INSERT INTO $t VALUES (1, 1), (2, 2)"
BY_INDEX = """CREATE TABLE $t (id int NOT NULL, n int NOT NULL); CREATE UNIQUE INDEX $t_key ON $t (id);
              ALTER TABLE $t REPLICA IDENTITY USING INDEX $t_key; INSERT INTO $t VALUES (1, 1), (2, 2)"""
PARTED = """CREATE TABLE $t (id int NOT NULL, n int NOT NULL) PARTITION BY LIST (id);
            CREATE TABLE $t_a PARTITION OF $t FOR VALUES IN (1, 2); INSERT INTO $t VALUES (1, 1), (2, 2)"""
PARTED_FULL = f"{PARTED}; ALTER TABLE $t_a REPLICA IDENTITY FULL"
PARTED_KEY = f"{PARTED}; ALTER TABLE $t ADD PRIMARY KEY (id)"
DROP_KEY, ADD_KEY = "ALTER TABLE $t DROP CONSTRAINT $t_pkey", "ALTER TABLE $t ADD PRIMARY KEY (id, n)"
WRITE = "UPDATE $t SET n = n + 10; DELETE FROM $t WHERE id = 2"
FULL = f"{PLAIN}; ALTER TABLE $t REPLICA IDENTITY FULL"
SAME_KEY = "ALTER TABLE $t ADD PRIMARY KEY (id)"
DUPLICATE = "INSERT INTO $t VALUES (1, 7); UPDATE $t SET n = 8 WHERE n = 7; DELETE FROM $t WHERE n = 1"
NEW_PARTITION = f"CREATE TABLE $t_b PARTITION OF $t FOR VALUES IN (3); INSERT INTO $t VALUES (3, 3); {WRITE}"

# Each has a table, the transactions of a migration, and whether the table has to be copied after it, or None if that
# depends on PostgreSQL's version.
MIGRATIONS = {
    "key_swapped": (PLAIN, [f"{WRITE}; {DROP_KEY}; {ADD_KEY}; {WRITE}"], False),
    "key_swapped_twice": (PLAIN, [f"{DROP_KEY}; {ADD_KEY}", f"{DROP_KEY}; {ADD_KEY}; {WRITE}"], False),
    "root_key_swapped": (PARTED_KEY, [f"{DROP_KEY}; {ADD_KEY}; {WRITE}"], False),
    "rolled_back": (PLAIN, [f"BEGIN; SAVEPOINT s; {DROP_KEY}; {WRITE}; ROLLBACK TO s; {WRITE}; COMMIT"], False),
    "updated_between": (PLAIN, [f"{DROP_KEY}; {WRITE}; {ADD_KEY}", f"{DROP_KEY}; {ADD_KEY}"], True),
    "truncated_between": (PLAIN, [f"{DROP_KEY}; TRUNCATE $t; {ADD_KEY}"], True),
    "loaded_twice": (
        PLAIN,
        [f"""TRUNCATE $t; INSERT INTO $t VALUES (5, 5); {DROP_KEY};
             TRUNCATE $t; INSERT INTO $t VALUES (6, 6); {ADD_KEY}"""],
        True,
    ),
    "step_by_step": (PLAIN, [DROP_KEY, WRITE, ADD_KEY], True),
    "as_replica": (PLAIN, [f"SET LOCAL ROLE NONE; SET LOCAL session_replication_role = replica; {DROP_KEY}; {WRITE}; "
                           f"{ADD_KEY}"], True),
    "key_column_dropped": (PLAIN, ["ALTER TABLE $t DROP id; UPDATE $t SET n = -n; ALTER TABLE $t ADD PRIMARY KEY (n)"],
                           True),
    "key_domain_dropped": (
        "CREATE DOMAIN $t_id AS int;" + PLAIN.replace("id int", "id $t_id"),
        ["DROP DOMAIN $t_id CASCADE; UPDATE $t SET n = -n; ALTER TABLE $t ADD PRIMARY KEY (n)"],
        True,
    ),
    "index_dropped": (BY_INDEX, ["DROP INDEX $t_key", WRITE, f"{ADD_KEY}, REPLICA IDENTITY DEFAULT"], True),
    "deferrable_key": (PLAIN, [f"{DROP_KEY}; {ADD_KEY} DEFERRABLE", WRITE, f"{DROP_KEY}; {ADD_KEY}"], True),
    "unlogged": (
        PLAIN,
        ["ALTER TABLE $t REPLICA IDENTITY NOTHING", "ALTER TABLE $t SET UNLOGGED", WRITE, "ALTER TABLE $t SET LOGGED",
         "ALTER TABLE $t REPLICA IDENTITY DEFAULT"],
        True,
    ),
    "partition_identity_lost": (
        PARTED_KEY,
        [f"ALTER TABLE $t_a REPLICA IDENTITY NOTHING; {WRITE}; ALTER TABLE $t_a REPLICA IDENTITY DEFAULT"],
        True,
    ),
    "new_full_partition": (PARTED_FULL, [NEW_PARTITION], False),
    "new_full_partition_with_key": (f"{PARTED_KEY}; ALTER TABLE $t_a REPLICA IDENTITY FULL", [NEW_PARTITION], False),
    "new_partition_by_index": (
        f"""{PARTED}; CREATE UNIQUE INDEX $t_key ON $t (id); ALTER TABLE $t REPLICA IDENTITY USING INDEX $t_key;
            ALTER TABLE $t_a REPLICA IDENTITY USING INDEX $t_a_id_idx""",
        [NEW_PARTITION],
        False,
    ),
    "full_same_key": (FULL, [DROP_KEY, DUPLICATE, SAME_KEY], True),
    "full_other_key": (FULL, [DROP_KEY, DUPLICATE, ADD_KEY], None),
    "full_then_default": (FULL, [DROP_KEY, DUPLICATE, f"{SAME_KEY}, REPLICA IDENTITY DEFAULT"], True),
    "full_key_gone": (FULL, [DROP_KEY, "INSERT INTO $t VALUES (1, 7)"], None),
    "full_first_key": (f"{FULL}; {DROP_KEY}", [DUPLICATE, SAME_KEY], None),
    "full_root_key": (f"{PARTED_FULL}; {SAME_KEY}", [DROP_KEY, DUPLICATE, SAME_KEY], True),
    "full_reindexed": (FULL, [WRITE, "REINDEX TABLE CONCURRENTLY $t", WRITE], False),
    "full_widened": (FULL.replace("id int", "id numeric(4)"), ["ALTER TABLE $t ALTER id TYPE numeric(8)"], False),
    "full_for_a_while": (
        PLAIN,
        ["ALTER TABLE $t REPLICA IDENTITY FULL", DROP_KEY, DUPLICATE, f"{SAME_KEY}, REPLICA IDENTITY DEFAULT"],
        True,
    ),
    "partition_full_for_a_while": (
        PARTED_KEY,
        ["ALTER TABLE $t_a REPLICA IDENTITY FULL", DROP_KEY, DUPLICATE, SAME_KEY,
         "ALTER TABLE $t_a REPLICA IDENTITY DEFAULT"],
        True,
    ),
    "root_key_widened": (
        f"{PARTED.replace('n int', 'n numeric(4)')}; {ADD_KEY}", ["ALTER TABLE $t ALTER n TYPE numeric(8)"], False
    ),
    "generated_column": (
        FULL,
        [f"ALTER TABLE $t ADD twice int GENERATED ALWAYS AS (2 * n) STORED; {WRITE}; ALTER TABLE $t DROP twice"],
        None,
    ),
    "attached_tree": (
        PARTED_FULL,
        ["""CREATE TABLE $t_b (LIKE $t) PARTITION BY LIST (id); CREATE TABLE $t_c PARTITION OF $t_b DEFAULT;
            CREATE TABLE $t_d PARTITION OF $t_b FOR VALUES IN (4); INSERT INTO $t_b VALUES (3, 3), (4, 4)""",
         f"ALTER TABLE $t ATTACH PARTITION $t_b DEFAULT; {WRITE}"],
        True,
    ),
}


@pytest.fixture
def app(source):
    """The role that owns the tables. It is no superuser."""
    role = source.cluster.create_role("unused")
    source.sql(f"GRANT CREATE ON SCHEMA public TO {role}; GRANT CREATE ON DATABASE {source.name} TO {role}")
    return role


@pytest.fixture
def reader(hde, source, app):
    """hde's user, who may only read. Its name is hard to quote."""
    name = f"{source.name}$install$'\\@NAME@"
    source.sql(f"CREATE ROLE {quote_name(name)} LOGIN REPLICATION PASSWORD 'secret'")
    source.sql(f"ALTER DEFAULT PRIVILEGES FOR ROLE {app} GRANT SELECT ON TABLES TO {quote_name(name)}")
    hde.entry("shop")["url"] = source.url_as("".join(f"%{byte:02x}" for byte in name.encode()), "secret")
    hde.settings["schemachange"] = "follow"
    return quote_name(name)


def run_as(role, database, *transactions):
    """Returns the warnings."""
    with database.session() as cursor:
        cursor.execute(f"SET SESSION AUTHORIZATION {role}" if role else "SELECT")
        for statements in transactions:
            cursor.execute(statements)
        return [notice for notice in cursor.connection.notices if notice.startswith("WARNING")]


def published(source, publication="hde_00_shop"):
    query = "SELECT prrelid::regclass::text FROM pg_publication_rel JOIN pg_publication b ON b.oid = prpubid"
    return source.column(f"{query} WHERE pubname = %s ORDER BY 1", [publication])


def identities(source):
    return dict(source.sql("SELECT relname, relreplident FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 'p')"))


def leftovers(source):
    return source.column(
        """SELECT evtname FROM pg_event_trigger UNION ALL SELECT pubname FROM pg_publication
           UNION ALL SELECT nspname FROM pg_namespace WHERE nspname = 'hde' ORDER BY 1"""
    )


def test_no_write_fails_and_only_what_the_log_lacks_is_copied(hde, source, replica, app, reader):
    run_as(app, source, *(table.replace("$t", name) for name, (table, _, _) in MIGRATIONS.items()))
    source.psql(hde.prep("--sql").stdout)
    assert hde.ctl("init").messages("HDE02040-W") == []
    hde.drain_all()

    steps = [step.replace("$t", name) for name, (_, steps, _) in MIGRATIONS.items() for step in steps]
    assert run_as(None, source, f"SET ROLE {app}", *steps, PLAIN.replace("$t", "newcomer")) == []
    assert identities(source)["new_full_partition_with_key_b"] == "f"
    hde.drain_all()
    for table in source.tables():
        columns = "n" if table.endswith(("column_dropped", "domain_dropped")) else "id, n"
        query = f"SELECT {columns} FROM {table} ORDER BY {columns}"
        assert replica.sql(query) == source.sql(query), table
    expected = {name for name, (_, _, copied) in MIGRATIONS.items() if copied}
    either = {name for name, (_, _, copied) in MIGRATIONS.items() if copied is None}
    assert copied_again(hde) - {"newcomer"} - either == expected

    hde.ctl("drop", "--yes", "shop")
    assert leftovers(source) == []


def test_a_migration_whose_snapshot_is_older_than_the_catalogue_can_write(hde, source, replica, app):
    """Each case has what exists when the snapshot is taken, what others do before and after hde's start, and the
    migration."""
    swap, nothing = f"{DROP_KEY}; {WRITE}; {ADD_KEY}", "SELECT"
    cases = {
        "published_later": (PLAIN, nothing, nothing, swap),
        "created_later": (nothing, PLAIN, nothing, swap),
        "root_created_later": (nothing, PARTED_KEY, nothing, swap),
        "key_swapped": (PLAIN, nothing, f"{DROP_KEY}; {ADD_KEY}", swap),
        "no_longer_full": (FULL, nothing, "ALTER TABLE $t REPLICA IDENTITY DEFAULT", swap),
        "unpublished": (PLAIN, nothing, DROP_KEY, f"ALTER TABLE $t ALTER n SET DEFAULT 0; {WRITE}; {ADD_KEY}"),
        "by_index": (nothing, BY_INDEX, nothing, f"DROP INDEX $t_key; {WRITE}; {ADD_KEY}, REPLICA IDENTITY DEFAULT"),
        "new_partition": (PARTED_FULL, nothing, nothing, NEW_PARTITION),
        "untouched": (FULL, nothing, nothing, f"ALTER TABLE $t ALTER n SET DEFAULT 0; {WRITE}"),
    }

    def stage(i):
        return ";".join(steps[i].replace("$t", name) for name, steps in cases.items())

    run_as(app, source, stage(0), PARTED_KEY.replace("$t", "event"))
    hde.settings["schemachange"] = "follow"
    with source.session() as early, source.session() as late:
        early.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
        run_as(app, source, stage(1))
        hde.ctl("init")

        # This one knows that the table is published, but not all of its partitions.
        late.execute("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT")
        source.sql("CREATE TABLE event_b PARTITION OF event FOR VALUES IN (3)")
        hde.drain_all()
        late.execute(f"{DROP_KEY}; INSERT INTO $t VALUES (3, 3); {SAME_KEY}; COMMIT".replace("$t", "event"))

        run_as(app, source, stage(2))
        early.execute(f"SET LOCAL ROLE {app}; {stage(3)}; COMMIT")
        assert early.connection.notices == late.connection.notices == []
    assert published(source) == ["new_partition", "untouched"]
    hde.drain_all()
    assert_equal(source, replica)


def test_a_statement_does_not_look_at_every_table_whose_key_its_transaction_has_dropped(hde, source):
    """The lookups of indexes stand for the time, which would grow with the square of the number of tables."""
    names = [f"t{i}" for i in range(20)]
    source.sql(";".join(PLAIN.replace("$t", name) for name in names))
    hde.ctl("init")

    def lookups(cursor, statement, name):
        query = "SELECT pg_stat_get_xact_numscans('pg_index_indrelid_index'::regclass)"
        cursor.execute(query)
        (before,) = cursor.fetchone()
        cursor.execute(f"{statement}; {query}".replace("$t", name))
        return cursor.fetchone()[0] - before

    with source.session() as cursor:
        cursor.execute("BEGIN")
        counts = [lookups(cursor, DROP_KEY, name) for name in names]
        cursor.execute("ROLLBACK")
    assert counts[-1] < counts[2] + 10


def test_nobody_gains_a_right(hde, source, app, reader):
    """The database is a destination too, so the schema hde belongs to a user, who has taken the functions' names."""
    other = source.cluster.create_role("unused")
    source.sql(f"CREATE SCHEMA hde AUTHORIZATION {other}; CREATE TABLE secret (id int PRIMARY KEY)")
    run_as(
        other,
        source,
        """CREATE FUNCTION hde.hde_00_shop() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END';
           CREATE FUNCTION hde."hde_00_shop-publish"(text, oid) RETURNS void LANGUAGE sql AS '';
           CREATE TABLE hde.position (id int)""",
    )
    run_as(app, source, PLAIN.replace("$t", "item"), "CREATE TABLE heap (n int)")
    hde.settings["tables"] = ["public.item"]
    # The owner of a database can put a schema before pg_catalog in everyone's search path.
    for kind in ("name", "oid"):
        source.sql(f"""CREATE FUNCTION hde.trap({kind}, {kind}) RETURNS bool LANGUAGE plpgsql AS 'BEGIN RAISE; END';
                       CREATE OPERATOR hde.= (FUNCTION = hde.trap, LEFTARG = {kind}, RIGHTARG = {kind})""")
    source.psql(f"SET search_path = hde, pg_catalog; {hde.prep('--sql').stdout} RESET search_path;")
    assert source.column("SELECT DISTINCT proowner::regrole::text FROM pg_proc WHERE proname ~ '^hde_'") == ["postgres"]

    def call(role, action, table):
        run_as(role, source, f"""SELECT hde."hde_00_shop-publish"('{action}', '{table}'::regclass)""")

    for role, action, table, words in [
        (other, "remove", "item", "permission denied for function"),
        (reader, "add", "secret", "permission denied for table"),
        (reader, "add", "heap", "has no replica identity"),
        (reader, "set full", "heap", "case not found"),
    ]:
        with pytest.raises(psycopg2.Error, match=words):
            call(role, action, table)
    source.sql("GRANT ALL ON ALL FUNCTIONS IN SCHEMA hde TO PUBLIC")
    with pytest.raises(psycopg2.Error, match="only hde may"):
        call(other, "remove", "item")

    source.sql(f"ALTER PUBLICATION hde_00_shop OWNER TO {other}")
    note = "Table %s left entry 1 in transaction %s after unknown"
    run_as(
        other,
        source,
        f"""DO $$ BEGIN EXECUTE format('COMMENT ON PUBLICATION hde_00_shop IS %L',
              format('{note}', 'secret'::regclass::oid, pg_current_xact_id())); END $$;
            ALTER TABLE hde.position ADD n int""",
    )
    assert published(source) == ["item"]

    # The user's own event trigger never runs with the rights of hde's.
    source.sql(
        """CREATE TABLE audit (who name); GRANT ALL ON audit TO PUBLIC;
           CREATE FUNCTION audit() RETURNS event_trigger LANGUAGE plpgsql
             AS 'BEGIN INSERT INTO audit VALUES (current_user); END';
           CREATE EVENT TRIGGER audit ON ddl_command_start EXECUTE FUNCTION audit()"""
    )
    swap = f"{DROP_KEY}; {ADD_KEY}".replace("$t", "item")
    role_is_as_before = "SELECT 1 / (current_setting('session_replication_role') = 'origin')::int"
    assert run_as(app, source, f"{swap}; {role_is_as_before}") == []
    assert source.column("SELECT who FROM audit") == [app, app]
    source.sql("ALTER EVENT TRIGGER audit ENABLE ALWAYS")
    warnings = run_as(app, source, f"CREATE TEMP TABLE audit (who name); {swap}")
    assert "temporary objects" in warnings[0] and published(source) == ["item"]
    source.sql(f"ALTER FUNCTION audit() SET search_path = public, pg_temp; ALTER FUNCTION audit() OWNER TO {app}")
    source.sql("TRUNCATE audit")
    assert "no superuser" in run_as(app, source, swap)[0]
    with pytest.raises(psycopg2.Error, match="no superuser"):
        call(reader, "remove", "item")
    assert source.column("SELECT who FROM audit") == [app, app]
    source.sql("DROP EVENT TRIGGER audit")

    hde.ctl("drop", "--yes", "shop")
    assert leftovers(source) == ["hde"]


def test_servers_have_a_trigger_each_and_a_dump_restores(hde, source, replica, app):
    run_as(app, source, PLAIN.replace("$t", "item"), PLAIN.replace("$t", "shelf"))
    source.sql("CREATE PUBLICATION theirs FOR TABLE shelf WITH (publish = 'insert, truncate')")
    hde.add_server("second", source, qufiles=2, queuesize="1M")
    hde.add_server("borrower", source, qufiles=2, queuesize="1M", publication="theirs")
    hde.settings["tables"] = [{"name": "public.*", "server": "shop"}, {"name": "public.*", "server": "second"},
                              {"name": "public.shelf", "server": "borrower", "insertonly": True}]
    hde.ctl("init")

    run_as(app, source, f"{DROP_KEY}; {WRITE}".replace("$t", "shelf"))
    assert published(source) == published(source, "hde_00_second") == ["item"]
    assert published(source, "theirs") == ["shelf"]

    hde.ctl("drop", "--yes", "second")
    assert source.column("SELECT evtname FROM pg_event_trigger ORDER BY 1") == ["hde_00_shop", "hde_00_shop-drop"]

    dump = [program("pg_dump"), "--no-owner", "--no-privileges", f"--role={app}"]
    replica.psql(run(dump, env=source.client_environment).stdout)
    assert_equal(source, replica)

    source.sql("ALTER EVENT TRIGGER hde_00_shop DISABLE")
    hde.ctl("check", expect=None).message("HDE02040-W", "disabled", "hdeprep --sql")


def test_a_migration_is_not_the_victim_of_a_deadlock_with_hdeprep(hde, source, replica):
    """The migration looks for a deadlock soon, and hde never does, as if it had been waiting for longer."""
    source.sql(PLAIN.replace("$t", "item"))
    hde.ctl("init")
    source.sql(";".join(PLAIN.replace("$t", name) for name in ("first", "second")))
    source.sql(f"ALTER DATABASE {source.name} SET deadlock_timeout = '1h'")
    with source.session() as migration:
        migration.execute("BEGIN; SET LOCAL deadlock_timeout = '900ms'; CREATE INDEX ON second (n)")
        prep = hde.spawn("hdeprep")
        hde.wait_for(lambda: source.sql("SELECT 1 FROM pg_locks WHERE relation = 'second'::regclass AND NOT granted"))
        migration.execute("CREATE INDEX ON first (n); COMMIT")
    prep.wait()
    assert published(source) == ["first", "item", "second"]


def test_autovacuum_gives_way_to_hdeprep(hde, source, app, reader):
    run_as(app, source, PLAIN.replace("$t", "item"))
    source.psql(hde.prep("--sql").stdout)
    hde.ctl("init")
    slowly = "fillfactor = 10, autovacuum_vacuum_cost_limit = 1, autovacuum_vacuum_cost_delay = 100"
    run_as(app, source, f"CREATE TABLE slow (id int PRIMARY KEY) WITH ({slowly})",
           "INSERT INTO slow SELECT generate_series(1, 20000)")
    try:
        source.psql("ALTER SYSTEM SET autovacuum_naptime = 1; SELECT pg_reload_conf();")
        hde.wait_for(lambda: source.sql("SELECT 1 FROM pg_locks WHERE relation = 'slow'::regclass"))
    finally:
        source.psql("ALTER SYSTEM RESET autovacuum_naptime; SELECT pg_reload_conf();")
    hde.prep()
    assert published(source) == ["item", "slow"]


def test_migrations_go_on_while_another_one_holds_the_publication(hde, source, replica, app):
    """The key's values are not unique for a while, so the changes cannot be applied by that key."""
    shifted = ["stays_full", "set_back"]
    run_as(app, source, *(PLAIN.replace("$t", name) for name in ["item", *shifted]), PARTED_KEY.replace("$t", "event"))
    hde.settings["schemachange"] = "follow"
    hde.ctl("init")
    hde.drain_all()

    with source.session() as other:
        other.execute("BEGIN; LOCK ONLY event IN SHARE UPDATE EXCLUSIVE MODE")
        other.execute("ALTER TABLE item DROP CONSTRAINT item_pkey")
        (warning,) = run_as(app, source, f"ALTER TABLE $t_a REPLICA IDENTITY NOTHING; {WRITE}".replace("$t", "event"))
        assert "has given public.event_a REPLICA IDENTITY FULL" in warning
        shift = f"{DROP_KEY}; UPDATE $t SET id = id + 1; ALTER TABLE $t ADD PRIMARY KEY (id)"
        run_as(app, source, *(shift.replace("$t", name) for name in shifted))
        other.execute("ALTER TABLE item ADD PRIMARY KEY (id); COMMIT")
    source.sql("ALTER TABLE set_back REPLICA IDENTITY DEFAULT")
    hde.drain_all()
    assert_equal(source, replica)
    assert copied_again(hde) == set(shifted)


@pytest.mark.parametrize("user", ["superuser", "reader"])
def test_keyless_full_and_the_pattern_for_all_schemas_take_every_table(hde, source, replica, app, request, user):
    if user == "reader":
        reader = request.getfixturevalue("reader")
        source.sql(f"ALTER DEFAULT PRIVILEGES FOR ROLE {app} GRANT USAGE ON SCHEMAS TO {reader}")
    heap = "CREATE TABLE $t (id int, n int); INSERT INTO $t VALUES (1, 1), (1, 1), (2, 2)"
    run_as(
        app,
        source,
        *(heap.replace("$t", name) for name in ("heap", "archive", "nothing")),
        "ALTER TABLE nothing REPLICA IDENTITY NOTHING; CREATE SCHEMA private; CREATE TABLE private.heap (id int)",
        PARTED.replace("$t", "event"),
        PLAIN.replace("$t", "item"),
    )
    source.sql("CREATE SCHEMA hde; CREATE TABLE hde.position (id int PRIMARY KEY)")
    hde.settings["schemachange"] = "follow"
    hde.settings["tables"] = ["*.*", {"name": "private.*", "exclude": True},
                              {"name": "public.archive", "insertonly": True}]
    hde.entry("shop")["keyless"] = "full"
    if user == "reader":
        script = hde.prep("--sql").stdout
        with source.session() as other, pytest.raises(psycopg2.errors.LockNotAvailable):
            other.execute("BEGIN; SELECT FROM heap")
            run_as(None, source, "SET statement_timeout = '20s'", script)
        source.psql(hde.prep("--sql").stdout)
    hde.ctl("init").message("HDE02005-W", "public.nothing")
    hde.drain_all()

    run_as(
        app,
        source,
        f"CREATE SCHEMA later; {heap}".replace("$t", "later.born"),
        NEW_PARTITION.replace("$t", "event"),
        f"{DROP_KEY}; {WRITE}".replace("$t", "item"),
    )
    with source.session() as other:
        other.execute("BEGIN; SELECT FROM item")
        hde.start_all()
        hde.wait_for(lambda: "holds up ALTER TABLE ONLY public.item" in str(hde.status("shop")))
    hde.wait()
    run_as(app, source, *(WRITE.replace("$t", name) for name in ("heap", "later.born", "item", "event")))
    hde.wait()

    assert replica.tables() == ["later.born", "public.archive", "public.event", "public.heap", "public.item"]
    assert_equal(source, replica, tables=replica.tables())
    assert {name: identity for name, identity in identities(source).items() if name in ("archive", "nothing")} == {
        "archive": "d",
        "nothing": "n",
    }
    assert source.value("SELECT relreplident FROM pg_class WHERE oid = 'private.heap'::regclass") == "d"
