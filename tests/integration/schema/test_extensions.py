"""Extensions that keep tables of their own. cases/migrations/ has PostGIS, and ./run soak migrations has more."""

import pytest

from harness import assert_equal
from harness.postgres import program
from harness.process import run
from migrations import copied_again
from shop import add_item
from soak.tools import pg_repack, run_tool


def test_pg_repack_causes_no_stop_and_has_no_plain_table_copied(bare_hde, source, replica):
    if not source.sql("SELECT 1 FROM pg_available_extensions WHERE name = 'pg_repack'"):
        pytest.skip("this PostgreSQL lacks pg_repack")
    assert run_tool(pg_repack, bare_hde, source, replica, "stop", live=False)["steps of pg_repack"] > 0


def test_rewrite_is_not_hidden_by_a_later_pg_repack(hde, shop, replica, set_up):
    if not shop.sql("SELECT 1 FROM pg_available_extensions WHERE name = 'pg_repack'"):
        pytest.skip("this PostgreSQL lacks pg_repack")
    hde.settings["schemachange"] = "follow"
    set_up()
    shop.sql("CREATE EXTENSION pg_repack; ALTER TABLE item ALTER name TYPE text USING upper(name)")
    run([program("pg_repack"), "--table=item"], env=shop.client_environment)
    hde.drain_all()
    assert_equal(shop, replica)
    assert copied_again(hde) == {"item"}


def test_configuration_table_that_may_not_be_published_is_left_out_and_a_named_member_is_taken(hde, shop, replica):
    user = shop.cluster.create_role("secret", "REPLICATION")
    shop.sql(
        f"""CREATE EXTENSION hstore; CREATE TABLE setting (id int PRIMARY KEY);
            CREATE TABLE word (id int PRIMARY KEY); INSERT INTO word VALUES (1);
            ALTER EXTENSION hstore ADD TABLE setting; ALTER EXTENSION hstore ADD TABLE word;
            UPDATE pg_extension SET extconfig = ARRAY['setting'::regclass], extcondition = '{{""}}'
              WHERE extname = 'hstore';
            GRANT CREATE ON DATABASE {shop.name} TO {user};
            ALTER TABLE item OWNER TO {user}; ALTER TABLE word OWNER TO {user}"""
    )
    hde.entry("shop")["url"] = shop.url_as(user, "secret")
    hde.settings["tables"] = ["public.*", "public.word"]
    hde.ctl("init").message("HDE02005-W", "public.setting", "may not publish")
    add_item(shop)
    hde.drain_all()
    assert_equal(shop, replica, tables=["item", "word"])
