"""hde's statements under the database's search path. cases/migrations/ has the users' functions that need that path."""

from harness import assert_equal
from migrations import copied_again

# Each fits the arguments that hde passes better than the built-in function or operator does.
OVERLOADS = """
    REVOKE CREATE ON SCHEMA public FROM PUBLIC;
    CREATE DOMAIN number AS int;
    DO $$ DECLARE f text; op text; types text; body text := 'BEGIN RAISE $m$captured$m$; END'; BEGIN
      FOREACH f IN ARRAY '{"concat(int)", "concat(varchar)", "concat(numeric)", "concat(number)", "num_nulls(varchar)",
          "num_nulls(numeric)", "num_nulls(number)", "unnest(text[])", "hashtextextended(text, int)", "max(number)",
          "hash_array_extended(int8[], int)", "hash_array_extended(bytea[], int8)", "left(varchar, int)"}'::text[] LOOP
        EXECUTE format('CREATE FUNCTION %s RETURNS bool LANGUAGE plpgsql AS %L', f, body);
      END LOOP;
      FOREACH types IN ARRAY '{"varchar, text", "varchar, varchar", "number, int8", "number, int", "number, number",
                               "int8, int", "float8, numeric"}'::text[] LOOP
        EXECUTE format('CREATE FUNCTION mine(%s) RETURNS bool LANGUAGE plpgsql AS %L', types, body);
        FOREACH op IN ARRAY '{=, <, <=, >=, &, #}'::text[] LOOP
          EXECUTE format('CREATE OPERATOR %s (function = mine, leftarg = %s)', op, replace(types, ',', ', rightarg ='));
        END LOOP;
      END LOOP;
    END $$"""

PARTITIONED = """
    CREATE TABLE by_list (name varchar(9) PRIMARY KEY) PARTITION BY LIST (name);
    CREATE TABLE by_list_a PARTITION OF by_list FOR VALUES IN ('a');
    CREATE TABLE by_range (id number PRIMARY KEY) PARTITION BY RANGE (id);
    CREATE TABLE by_range_1 PARTITION OF by_range FOR VALUES FROM (1) TO (9);
    INSERT INTO by_list VALUES ('a'); INSERT INTO by_range VALUES (1)"""

ROWS = "SELECT g, g, g / 4.0, now() FROM generate_series({}) g"


def test_overloads_in_the_search_path_do_not_capture_statements(hde, source, replica):
    hde.settings["schemachange"] = "follow"
    hde.entry("replica")["copyrange"] = "16K"
    tables = {"by_number": ", PRIMARY KEY (id)", "by_name": ", PRIMARY KEY (name)", "keyless": ""}
    for database in (source, replica):
        database.sql(OVERLOADS)
        for table, key in tables.items():
            database.sql(f"CREATE TABLE {table} (id number, name varchar(9), price numeric, seen timestamptz{key})")
        database.sql("ALTER TABLE keyless REPLICA IDENTITY FULL; CREATE SEQUENCE next OWNED BY by_number.id")
    for table in tables:
        source.sql(f"INSERT INTO {table} {ROWS.format('1, 2000')}")
    source.sql(PARTITIONED)
    hde.ctl("init")
    workers = hde.start_all()
    hde.wait()

    for table in tables:
        source.sql(f"INSERT INTO {table} {ROWS.format('2001, 2020')}; UPDATE {table} SET price = 0 WHERE price > 450")
        source.sql(f"DELETE FROM {table} WHERE price = 1; ALTER TABLE {table} ALTER name TYPE varchar(20)")
    source.sql("DROP TABLE by_list_a, by_range_1")
    hde.wait()
    replica.sql("DELETE FROM by_number WHERE price = 2")
    hde.ctl("verify", "--repair")
    hde.ctl("sequences", "shop:replica")
    assert [message for worker in workers.values() for message in worker.messages("-W")] == []
    assert copied_again(hde) == set()

    for database in (source, replica):
        database.sql("DROP FUNCTION public.hashtextextended")
    assert_equal(source, replica)


def test_schema_in_which_everyone_may_create_is_left_out_with_a_hint(copied, shop, replica):
    replica.sql(
        """GRANT CREATE ON SCHEMA public TO PUBLIC;
           CREATE FUNCTION inner_one(text) RETURNS text LANGUAGE sql IMMUTABLE AS 'SELECT $1';
           CREATE FUNCTION outer_one(text) RETURNS text LANGUAGE sql IMMUTABLE AS 'SELECT inner_one($1)';
           ALTER TABLE item ADD CHECK (outer_one(name) <> '')"""
    )
    shop.sql("INSERT INTO item (name) VALUES ('eggs')")
    copied.drain("shop")
    advice = "REVOKE CREATE ON SCHEMA public FROM PUBLIC;"
    copied.drain("shop:replica", expect=65).only_error("-E", advice)
    replica.sql(advice)
    copied.drain("shop:replica")
    assert_equal(shop, replica)
