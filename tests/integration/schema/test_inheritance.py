"""Tables that inherit from others."""

from harness import assert_equal

LINKS = """SELECT inhrelid::regclass::text, inhparent::regclass::text FROM pg_inherits ORDER BY 1, 2"""
FAMILY = """CREATE TABLE $t (id int PRIMARY KEY, x varchar(5), y text);
            CREATE TABLE kids.$t_1 (own int, PRIMARY KEY (id)) INHERITS ($t);
            CREATE TABLE kids.$t_2 (PRIMARY KEY (id)) INHERITS ($t);
            CREATE TABLE kids.$t_11 (PRIMARY KEY (id)) INHERITS (kids.$t_1)"""
ROWS = "; ".join(f"INSERT INTO {name} VALUES (1, '1', 'y')" for name in ("$t", "kids.$t_1", "kids.$t_2", "kids.$t_11"))
PARENT, CHILD, ALL = (f"UPDATE {name} SET id = id + 1" for name in ("ONLY $t", "ONLY kids.$t_1", "$t"))
SWAP = "ALTER TABLE $t RENAME x TO z; ALTER TABLE $t RENAME y TO x; ALTER TABLE $t RENAME z TO y"
MIGRATIONS = {
    "added": ["ALTER TABLE $t ADD n int NOT NULL DEFAULT 7", PARENT, "ALTER TABLE $t RENAME n TO m", CHILD],
    "renamed": ["ALTER TABLE $t RENAME x TO z", CHILD, "ALTER TABLE $t RENAME y TO x", PARENT],
    "swapped": [SWAP, PARENT, ALL],
    "widened": ["ALTER TABLE $t ALTER x TYPE text", "UPDATE kids.$t_2 SET x = 'a longer one'"],
    "rewritten": [ALL, "ALTER TABLE $t ALTER y TYPE int USING length(y)", ALL],
    "replaced": ["ALTER TABLE $t DROP x", CHILD, "ALTER TABLE $t ADD x int DEFAULT 5", ALL],
    "grown": ["ALTER TABLE $t DROP y", "CREATE TABLE kids.$t_3 (PRIMARY KEY (id)) INHERITS ($t)",
              "INSERT INTO kids.$t_3 VALUES (3)", "ALTER TABLE $t RENAME x TO y"],
    "name_reused": ["ALTER TABLE $t DROP x", "ALTER TABLE kids.$t_1 ADD x int DEFAULT 1", ALL],
    "narrowed": ["ALTER TABLE $t ALTER y TYPE varchar(3)", "CREATE TABLE kids.$t_3 (PRIMARY KEY (id)) INHERITS ($t)"],
    "parted": ["ALTER TABLE kids.$t_1 NO INHERIT $t", "ALTER TABLE kids.$t_1 RENAME x TO z", CHILD],
    "moved": ["ALTER TABLE kids.$t_11 NO INHERIT kids.$t_1, INHERIT kids.$t_2", ALL],
    "shrunk": [ALL, "DROP TABLE kids.$t_2"],
    "emptied": ["TRUNCATE ONLY $t", "DELETE FROM ONLY kids.$t_1"],
}


def for_all(sql):
    return ";".join(sql.replace("$t", name) for name in MIGRATIONS)


def test_children_follow_their_parents_in_a_backlog(hde, source, replica):
    hde.settings["schemachange"] = "follow"
    edge = hde.add_sqlite("edge")
    for database in (source, replica):
        database.sql("CREATE SCHEMA kids;" + for_all(FAMILY))
    source.sql(for_all(ROWS))
    hde.ctl("init")
    hde.drain_all()
    assert replica.sql(LINKS) == source.sql(LINKS)

    for name, steps in MIGRATIONS.items():
        for step in steps:
            source.sql(step.replace("$t", name))
    hde.drain_all()
    assert_equal(source, replica, edge)
    assert replica.sql(LINKS) == source.sql(LINKS)
    assert not [message for process in hde.processes for message in process.messages("does not inherit")]


def test_child_gets_its_parents_rule_unless_it_is_excluded(hde, source, replica):
    send = [{"to": "replica", "where": "id < 10", "as": "copy.people"}]
    hde.settings["tables"] = [
        "public.*", {"name": "public.person", "columns": ["id", "name"], "send": send},
        {"name": "public.spy", "exclude": True},
    ]
    source.sql(
        """CREATE TABLE person (id int PRIMARY KEY, name text, secret text);
           CREATE TABLE loose (LIKE person INCLUDING ALL);
           CREATE TABLE clerk (pin int, PRIMARY KEY (id)) INHERITS (person); CREATE TABLE keyless () INHERITS (person);
           CREATE TABLE spy (PRIMARY KEY (id)) INHERITS (person);
           CREATE FOREIGN DATA WRAPPER none; CREATE SERVER nowhere FOREIGN DATA WRAPPER none;
           CREATE FOREIGN TABLE abroad () INHERITS (person) SERVER nowhere;
           INSERT INTO clerk VALUES (1, 'ann', 's', 1), (11, 'bob', 's', 2); INSERT INTO spy VALUES (2, 'eve', 's')"""
    )
    init = hde.ctl("init")
    init.message("HDE02005-W", "public.keyless")
    init.message("HDE02005-W", "public.abroad", "foreign")
    hde.drain_all()
    assert replica.sql("TABLE copy.people") == replica.sql("TABLE copy.clerk") == [(1, "ann")]

    source.sql("ALTER TABLE loose INHERIT person; INSERT INTO loose VALUES (3, 'cy', 's')")
    hde.drain("shop", expect=78).only_error("KFRB00866-E", "public.loose", "inherits")
    hde.prep()
    hde.drain("shop")
    hde.drain("shop:replica", expect=None)
    hde.ctl("resync", "shop:replica", "public.loose")
    hde.drain_all()
    assert replica.sql("TABLE copy.people ORDER BY 1") == [(1, "ann"), (3, "cy")]
    assert replica.sql("TABLE public.loose") == []


def test_verify_reports_a_child_that_the_destination_keeps_from_its_parent(hde, source, replica):
    parent = "CREATE TABLE base (id int PRIMARY KEY)"
    source.sql(f"{parent}; CREATE TABLE kid (PRIMARY KEY (id)) INHERITS (base); INSERT INTO kid VALUES (1)")
    replica.sql(f"{parent}; ALTER TABLE base ADD CONSTRAINT small CHECK (id < 1)")
    hde.ctl("init")
    hde.start_all()["shop:replica"].wait_for_message("HDE03040-W")
    assert "public.base, so that table lacks its rows" in hde.ctl("verify", expect=None).output
