"""Destinations behind hde://, with a receiver on the loopback."""

import json
import os
import signal

import pytest

from harness import SqliteFile, assert_equal, assert_same_rows, wait_for
from harness.pages import Page
from harness.process import run
from harness.proxy import Proxy
from shop import add_item, names, replica_owner


@pytest.fixture
def near(hde, shop, far, replica):
    """Its destination `replica` lies behind the receiver, which is running."""
    far.add_destination("replica", replica.url)
    far.serve_alone(hde, "replica")
    return hde


def restart(far, **settings):
    far.process.stop()
    far.receive.update(settings)
    far.listen()


def wait_until_blocked(database):
    wait_for(lambda: database.value("SELECT count(*) FROM pg_locks WHERE NOT granted"), "the receiver to meet a lock")


def test_remote_sink_passes_the_suite_of_all_sinks(far, replica):
    far.add_destination("postgresql", replica.url)
    far.add_destination("sqlite", f"sqlite:{far.authority.folder}/edge.db")
    far.add_destination("jsonl", f"jsonl:{far.authority.folder}/audit.jsonl")
    far.listen()
    env = {
        "HDE_TEST_POSTGRESQL_URL": replica.url,
        "HDE_TEST_RECEIVER": f"{far.host}:{far.port}",
        "HDE_TEST_RECEIVER_FOLDER": str(far.authority.folder),
    }
    suite = run([far.programs.parent / "tests/unit/test_remote"], env={**far.env, **env})
    assert suite.output.count("[       OK ]") > 50


def test_the_page_leads_to_a_working_pair(hde, shop, far):
    there = Page(
        "receiver.md",
        far,
        {"osaka.example.org": "localhost"},
        stand_ins={"hdectl reload": lambda: None, "systemctl enable --now hde-receive.socket": lambda: None},
    )
    there.run("Make the certificates")
    far.settings = {"statedir": "state"}
    far.extra_text = there.block("Set up the remote machine", "conf")
    assert "The receiver and 1 destination are ready." in there.run("Set up the remote machine")[0].stdout
    there.assert_all_was_run()
    far.ctl("status", expect=78).only_error("HDE00002-E", "only receives")
    far.run("hded", "receive", expect=78).only_error("HDE00002-E", "no setting listen")

    far.extra_text = far.extra_text.replace("receive = {", 'receive = { listen = "127.0.0.1:0";')
    far.listen()
    for name in ("ca.crt", "head-office.crt", "head-office.key"):
        os.link(far.folder / name, hde.folder / name)
    here = Page("receiver.md", hde, {"osaka.example.org": f"localhost:{far.port}"})
    hde.settings["destinations"] = None
    hde.extra_text = here.block("Set up the sender", "conf")
    hde.ctl("init")
    hde.ctl("check")
    hde.drain("shop")
    hde.drain("shop:osaka")
    assert_equal(shop, SqliteFile(far.state / "shop.db"))
    far.process.stop()
    for arguments in ((), ("receive",)):
        records = json.loads(far.ctl("trace", "--json", *arguments).stdout)["records"]
        assert sum(record.get("changes", 0) for record in records) == 3


def test_copy_changes_schema_changes_and_resync_reach_every_kind(near, far, shop, replica):
    shop.sql(
        r"""CREATE TYPE mood AS ENUM ('it''s', 'back\slash'); CREATE DOMAIN "Price" AS numeric(10,2);
            CREATE TYPE span AS RANGE (subtype = float8); CREATE TYPE pair AS ("a b" int, c varchar(3)[]);
            CREATE TABLE odd (id int PRIMARY KEY, m mood, p "Price", s span, c pair, t timestamp(3) with time zone,
                i interval day to second(2), note text,
                g text GENERATED ALWAYS AS (CASE WHEN id > -1 THEN note || '); --\' ELSE 'e' END) STORED);
            INSERT INTO odd VALUES (1, 'it''s', 1.5, '[1,2)', '(1,{x})', now(), '1 day', 'n')"""
    )
    files = [far.add_sqlite("edge"), far.add_json_lines("audit")]
    restart(far)
    far.connect(near, "edge")
    far.connect(near, "log", to="audit")
    near.settings["schemachange"] = "follow"
    near.ctl("init")
    near.start_all()
    near.wait()

    # The sender does not wait to hear of this trigger, and still must not merge what it sees.
    replica.sql(
        """CREATE SCHEMA own; CREATE TABLE own.seen (n serial, op text);
           CREATE FUNCTION own.see() RETURNS trigger LANGUAGE plpgsql
               AS 'BEGIN INSERT INTO own.seen (op) VALUES (TG_OP); RETURN NULL; END';
           CREATE TRIGGER see AFTER INSERT OR UPDATE OR DELETE ON item FOR EACH ROW EXECUTE FUNCTION own.see();
           ALTER TABLE item ENABLE ALWAYS TRIGGER see"""
    )
    shop.sql("UPDATE item SET id = 10 WHERE id = 1; DELETE FROM item WHERE id = 2")
    shop.sql("INSERT INTO item (name) SELECT string_agg(md5(n::text), '') FROM generate_series(1, 60000) n")
    near.wait()
    assert_equal(shop, replica, *files)
    assert replica.value("SELECT string_agg(op, ' ' ORDER BY n) FROM own.seen") == "UPDATE DELETE INSERT"

    shop.sql("ALTER TABLE item ADD price int DEFAULT 7; ALTER TABLE item RENAME name TO title")
    shop.sql("ALTER TYPE mood ADD VALUE 'new'")
    shop.sql("INSERT INTO item (title) VALUES ('figs'); UPDATE odd SET m = 'new'")
    near.wait()
    assert_equal(shop, replica, files[0])
    assert files[1].events()[-1]["source"]["name"] == "shop"

    replica.sql("UPDATE item SET title = 'spoilt'")
    near.ctl("resync", "shop:replica", "public.item", "--yes")
    near.wait()
    assert_equal(shop, replica)
    assert far.process.messages("-W") == []


def test_pooled_senders_take_turns_through_one_receiver(hde, shop, far):
    far.add_destination("branches", "sqlite:branches/{server}.db")
    files = [SqliteFile(far.state / "branches/shop.db"), *(far.add_sqlite(f"branch{n}") for n in range(5))]
    far.listen()
    hde.settings.update(sendcontrol="sendmst", sendprocnum=2, destinations=[])
    for entry in far.settings["destinations"]:
        far.connect(hde, entry["name"])
    hde.ctl("init")
    for target in ("shop", "shop:1", "shop:2"):
        hde.start(target)
    hde.spawn("hded", "sendmaster", "shop")

    for _ in range(2):
        add_item(shop)
        hde.wait()
    assert_equal(shop, *files)
    assert far.process.messages("-W") == []


def test_far_errors_show_in_the_senders_status_without_the_far_password(near, far, shop, replica):
    user = replica_owner(replica, "right-secret")
    far.entry("replica")["url"] = replica.url_as(user, "wrong-secret")
    restart(far, maxrow="16M")
    near.ctl("init")
    workers = near.start_all()
    shown = near.wait_for(lambda: near.status("shop:replica")["last_error"])
    assert f"Receiver {far.host}:{far.port}: Cannot log in" in str(shown) and "passwordfile" in str(shown)

    far.entry("replica")["url"] = replica.url_as(user, "right-secret")
    far.write_config()
    far.process.signal(signal.SIGHUP)
    near.wait()
    replica.sql("ALTER TABLE item ADD CHECK (name <> 'bad')")
    for name in ("good", "bad"):
        add_item(shop, name)
    workers["shop:replica"].wait(65)
    workers["shop:replica"].only_error("HDE03007-E", "Receiver", "public.item", "(id) = (5)")
    assert "HDE03007-E" in str(near.status("shop:replica")["last_error"])
    assert names(replica)[-1] == "good"

    replica.sql("ALTER TABLE item DROP CONSTRAINT item_name_check")
    shop.sql("INSERT INTO item (name) VALUES (repeat('x', 17 << 20))")
    workers["shop:replica"] = near.start("shop:replica")
    workers["shop:replica"].wait(65)
    workers["shop:replica"].only_error("HDE03007-E", "maxrow", "(id) = (6)")
    assert "secret" not in near.transcript() + far.process.output


def test_batches_in_flight_are_not_delivered_until_a_busy_receiver_answers(near, far, shop, replica):
    restart(far, timeout="2s")
    near.entry("replica")["conflict"] = "source-wins"
    near.ctl("init")
    sender = near.start_all()["shop:replica"]
    add_item(shop)
    near.wait()
    near.wait_for_state("shop:replica", "running")
    before = near.status("shop:replica")

    # The second batch meets a conflict, when those behind it have long been sent.
    replica.sql("INSERT INTO item VALUES (6, 'in the way')")
    with replica.session() as holder:
        holder.execute("BEGIN; LOCK item")
        add_item(shop)
        wait_until_blocked(replica)
        waited = "SELECT max(now() - waitstart) > '3 s' FROM pg_locks WHERE NOT granted"
        wait_for(lambda: add_item(shop) or replica.value(waited), "more than the timeout to pass")
        during = near.status("shop:replica")
        assert [during[key] for key in ("state", "changes")] == ["running", before["changes"]]
        assert during["backlog_bytes"] > 0
        near.ctl("wait", "--timeout", "0.2", expect=1)
        holder.execute("COMMIT")

    near.wait()
    assert_equal(shop, replica)
    assert near.status("shop:replica")["changes"] == before["changes"] + len(names(shop)) - 4
    assert len(sender.messages("-W")) == 1 and sender.message("HDE03017-W", "(id) = (6)")
    assert far.process.messages("-W") == []


def test_change_is_sent_while_an_earlier_commit_is_pending(near, far, shop, replica):
    with Proxy(far.port) as proxy:
        near.entry("replica")["url"] = near.entry("replica")["url"].replace(f":{far.port}", f":{proxy.port}")
        near.ctl("init")
        near.start_all()
        add_item(shop)
        near.wait()
        near.wait_for_state("shop:replica", "running")

        with replica.session() as holder:
            holder.execute("BEGIN; LOCK item")
            add_item(shop)
            wait_until_blocked(replica)
            (link,) = proxy.links
            before = link.n_bytes
            shop.sql("INSERT INTO item (name) SELECT md5(n::text) FROM generate_series(1, 2000) n")
            wait_for(lambda: link.n_bytes > before + 20000, "the second batch to be sent")
            holder.execute("COMMIT")
        near.wait()
    assert_equal(shop, replica)


def test_silent_ends_are_given_up_and_a_new_connection_replaces_a_half_dead_one(near, far, shop, replica):
    restart(far, timeout="1s")
    near.ctl("init")
    extractor, sender = near.start_all().values()
    near.wait()

    far.process.signal(signal.SIGSTOP)
    try:
        assert "silent for 1" in sender.wait_for_message("HDE03002-W")
    finally:
        far.process.signal(signal.SIGCONT)
    add_item(shop)
    near.wait()

    sender.signal(signal.SIGSTOP)
    try:
        wait_for(lambda: "silent for 1" in far.process.output, explain=lambda: far.process)
    finally:
        sender.kill()

    # This one stops for good in the middle of a far transaction, with no end to its connection in sight.
    restart(far, timeout="1h")
    sender = near.start("shop:replica")
    add_item(shop)
    near.wait()
    with replica.session() as holder:
        holder.execute("BEGIN; LOCK item")
        add_item(shop)
        wait_until_blocked(replica)
        sender.signal(signal.SIGSTOP)
        try:
            extractor.stop()  # a copy of the ring has only what is synced
            run(["cp", "--archive", near.state, near.folder / "twin"])
            near.settings["statedir"] = "twin"
            twin = near.start("shop:replica", "--drain")
            assert "A later connection" in far.process.wait_for_message("HDE07025-W")
        finally:
            sender.signal(signal.SIGCONT)
        holder.execute("COMMIT")
    twin.wait()
    sender.wait(65)
    sender.only_error("HDE03009-E", "hdeid")
    assert_equal(shop, replica)


def test_verify_repair_skip_and_sequences_work_through_it(near, far, shop, replica):
    edge = far.add_sqlite("edge")
    far.add_json_lines("audit")
    restart(far)
    for name in ("edge", "audit"):
        far.connect(near, name)
    # More than one answer holds.
    shop.sql("INSERT INTO item (name) SELECT repeat(n::text, 1000) FROM generate_series(1000, 2200) n")
    near.ctl("init")
    sender = near.start_all()["shop:replica"]
    near.wait()
    assert "log of changes" in near.ctl("verify").stdout

    for copy in (replica, edge):
        copy.sql("UPDATE item SET name = 'edited' WHERE id = 2")
        copy.sql("DELETE FROM item WHERE id = 1200")
    report = json.loads(near.ctl("verify", "--json", expect=1).stdout)["destinations"]
    found = [[[row["key"] for row in d["tables"][0][kind]] for kind in ("differing", "missing")] for d in report[:2]]
    assert [str(keys).replace("'", "") for keys in found] == ["[[{id: 2}], [{id: 1200}]]"] * 2
    near.ctl("verify", "--repair")
    assert_equal(shop, replica, edge)

    replica.sql("ALTER TABLE item ADD CHECK (name <> 'bad'); CREATE SEQUENCE item_id_seq OWNED BY item.id")
    replica.sql("ALTER TABLE item ALTER id SET DEFAULT nextval('item_id_seq')")
    shop.sql("INSERT INTO item (name) SELECT CASE n WHEN 70 THEN 'bad' END FROM generate_series(1, 100) n")
    sender.wait(65)
    near.ctl("skip", "--yes", "shop:replica")
    near.start("shop:replica")
    near.wait()
    assert_same_rows(shop, replica, "SELECT * FROM item WHERE name IS DISTINCT FROM 'bad'", "SELECT * FROM item")

    near.ctl("sequences", "shop:replica")
    assert replica.value("SELECT nextval('item_id_seq')") > shop.value("SELECT max(id) FROM item")
    assert far.process.messages("-W") == []
