"""What is peculiar to Kafka. The tests that take the fixture `destination` run against it too."""

import json
import random
import signal
import socket
import time

import pytest

from harness import assert_equal, wait_for
from harness.kafka import BROKERS_VARIABLE, PATTERN, Kafka, murmur2
from harness.postgres import program
from harness.process import Process, run
from shop import add_item

ITEMS = "shop.public.item"
SECRET = "s3cr3t-w0rd"
# Kafka's error codes
UNKNOWN_TOPIC, NOT_LEADER, TIMED_OUT, TOO_LARGE = 3, 6, 7, 10
NOT_ENOUGH_REPLICAS, NOT_ALLOWED, OUT_OF_ORDER, INVALID_RECORD = 19, 29, 45, 87


def only(hde, kafka, **settings):
    hde.settings["destinations"].clear()
    return kafka.add_to(hde, "replica", **settings)


def operations(messages):
    return "".join(message.event["op"] if message.event else "-" for message in messages)


def of_key(kafka, key):
    return [message for message in kafka.read(ITEMS) if message.key == f'{{"id":{key}}}']


def test_murmur2_of_the_tests_gives_the_java_clients_values():
    known = {b"21": -973932308, b"abc": 479470107, b"foobar": -790332482, b"a-little-bit-long-string": -985981536}
    assert {data: murmur2(data) for data in known} == {data: value % 2**32 for data, value in known.items()}


def test_brokers_that_the_environment_names_are_used_with_topics_of_their_own(hde, shop, mock, set_up, monkeypatch):
    monkeypatch.setenv(BROKERS_VARIABLE, mock.brokers)
    with Kafka(hde) as named:
        topics = only(hde, named)
        set_up()
        assert_equal(shop, topics)
    assert named.prefix.startswith("hde-test-") and list(mock.topics()) == [named.prefix + ITEMS]


def test_topics_keys_tombstones_and_truncates(hde, shop, kafka, set_up):
    options = {"compression.type": "zstd", "queue_buffering_max_messages": 100, "linger.ms": 900_000, "acks": "all"}
    topics = only(hde, kafka, options=options)
    hde.settings["schemachange"] = "follow"
    shop.sql(
        f"""CREATE TABLE "商品" (note text, n int, "a""b" text, PRIMARY KEY ("a""b", n));
            CREATE TABLE "a.b c😀" (n int PRIMARY KEY); CREATE TABLE "{'!' * 63}" (n int PRIMARY KEY);
            CREATE TABLE tally (n int); ALTER TABLE tally REPLICA IDENTITY FULL;
            INSERT INTO "商品" VALUES ('x', 1, 'é'); INSERT INTO "a.b c😀" VALUES (1);
            INSERT INTO "{'!' * 63}" VALUES (1); INSERT INTO tally VALUES (1), (1), (2)"""
    )
    set_up()
    shop.psql(
        """UPDATE item SET name = 'rye' WHERE id = 2; DELETE FROM item WHERE id = 1;
           UPDATE item SET id = 9 WHERE id = 3;
           UPDATE tally SET n = 3 WHERE n = 2; DELETE FROM tally WHERE n = 1; TRUNCATE item;"""
    )
    hde.drain("shop")
    shop.sql("ALTER TABLE item ADD note text; INSERT INTO item SELECT n, 'new', 'x' FROM generate_series(10, 300) n")
    hde.drain_all()

    long, *names = sorted(kafka.topics(), key=lambda name: (-len(name) // 200, name))
    assert names == ["shop.public._u5546_u54c1", "shop.public.a_u002eb_u0020c_U0001f600", ITEMS, "shop.public.tally"]
    assert len(kafka.prefix + long) == 249
    assert [message.key for message in kafka.read(names[0])] == ['{"a\\"b":"é","n":1}']
    tally = kafka.read("shop.public.tally")
    assert (operations(tally), {(message.key, message.partition) for message in tally}) == ("rrrudd", {(None, 0)})

    items = kafka.read(ITEMS)
    first, second, old, new = ([m for m in items if m.key == f'{{"id":{key}}}'] for key in (1, 2, 3, 9))
    assert [operations(messages) for messages in (first, second, old, new)] == ["rd-", "ru", "rd-", "c"]
    assert [m.headers for m in old[1:] + new] == ['__debezium.newkey={"id":9}'] * 2 + ['__debezium.oldkey={"id":3}']
    assert (new[0].event["before"], new[0].event["after"]) == (None, {"id": 9, "name": "cheese"})
    truncates = [(message.partition, json.loads(message.key)) for message in items if operations([message]) == "t"]
    assert truncates == [(n, {"__hde_truncate": ITEMS}) for n in range(kafka.topics()[ITEMS])]

    assert_equal(shop, topics, tables=["item", "tally"])
    assert topics.n_repeats == 0
    assert "zstd)" in kafka.kcat("-C", "-e", "-d", "fetch", "-t", kafka.prefix + ITEMS).stderr


def test_repeats_after_a_lost_position_are_alike_and_a_reload_takes_up_options(hde, shop, kafka, set_up):
    topics = only(hde, kafka)
    set_up()
    side_file = hde.state / "shop/kafka-position.replica"
    stored = side_file.read_bytes()
    shop.sql("UPDATE item SET name = 'rye' WHERE id = 2; UPDATE item SET id = 9 WHERE id = 3")
    hde.drain_all()
    side_file.write_bytes(stored)  # as after a crash between the acknowledgements and the write
    sender = hde.start_all()["shop:replica"]
    hde.wait_for(lambda: operations(of_key(kafka, 9)) == "cc")
    assert_equal(shop, topics)
    assert topics.n_repeats == 3

    hde.entry("replica")["options"] = {"fetch.min.bytes": 2}
    hde.write_config()
    sender.signal(signal.SIGHUP)
    assert "fetch.min.bytes" in sender.wait_for_message("HDE07001-W")


def test_other_topics_or_older_messages_take_a_resync(hde, shop, kafka, set_up):
    topics = only(hde, kafka)
    set_up()
    hde.entry("replica")["topic"] = kafka.prefix + "cdc-{table}"
    hde.ctl("check", expect=65).only_error("HDE03010-E", PATTERN, "cdc-{table}", "resync")
    hde.drain("shop:replica", expect=65).only_error("HDE03010-E", "cdc-{table}")
    hde.ctl("resync", "--yes", "shop:replica")
    hde.drain_all()
    assert operations(kafka.read("cdc-item")).count("r") == 4

    hde.ctl("drop", "--yes", "shop")
    assert not (hde.state / "shop").exists()
    shop.sql("DELETE FROM item WHERE id = 1")
    hde.entry("replica")["topic"] = kafka.prefix + PATTERN
    hde.ctl("init")
    hde.ctl("check", expect=65).only_error("HDE03005-E", "item", "resync")
    hde.drain("shop:replica", expect=65).only_error("HDE03005-E", "item", "resync")
    hde.ctl("resync", "--yes", "shop:replica")
    hde.drain_all()
    assert_equal(shop, topics)


def test_reattach_and_a_lost_position_lead_to_a_truncate_and_all_rows(hde, shop, kafka, set_up):
    topics = only(hde, kafka)
    set_up()
    wait_for(lambda: shop.value("SELECT NOT active FROM pg_replication_slots WHERE database = current_database()"))
    shop.sql("SELECT pg_drop_replication_slot('hde_00_shop')")
    shop.sql("DELETE FROM item WHERE id = 1; UPDATE item SET name = 'rye' WHERE id = 2")
    assert "repaired: replica." in hde.ctl("reattach", "shop").stdout
    hde.drain_all()
    add_item(shop)
    hde.drain_all()
    assert_equal(shop, topics)
    # By this a consumer knows that a copy begins.
    assert [event["source"]["txId"] for event in topics.events() if event["op"] == "t"] == [None]

    (hde.state / "shop/kafka-position.replica").unlink()
    shop.sql("DELETE FROM item WHERE id = 2")
    hde.drain("shop:replica", expect=65).only_error("HDE03010-E", "position is gone", "resync")
    hde.ctl("resync", "--yes", "shop:replica")
    hde.drain_all()
    assert_equal(shop, topics)


def test_behind_a_receiver_a_sender_on_another_machine_is_fenced_off(hde, shop, kafka, far, set_up):
    topics = kafka.add_to(far, "replica")
    far.serve_alone(hde, "replica")
    set_up()
    sender = hde.start("shop:replica")
    add_item(shop)
    hde.drain("shop")
    hde.wait_for(lambda: of_key(kafka, 5) and hde.status("shop:replica")["backlog_bytes"] == 0)

    sender.signal(signal.SIGSTOP)
    try:
        shop.sql("UPDATE item SET name = 'rye' WHERE id = 2")
        hde.drain("shop")
        run(["cp", "--archive", hde.state, hde.folder / "twin"])
        hde.settings["statedir"] = "twin"
        hde.drain("shop:replica")
    finally:
        sender.signal(signal.SIGCONT)
    sender.wait(65)
    sender.only_error("HDE03009-E", "later connection")
    assert_equal(shop, topics)
    assert topics.n_repeats == 0


def test_row_too_large_for_the_client_stops_a_copy_and_a_stream(hde, shop, kafka):
    topics = only(hde, kafka, options={"message.max.bytes": 2000})
    shop.sql("INSERT INTO item VALUES (4711, repeat('x', 3000))")
    hde.ctl("init")
    hde.drain("shop:replica", expect=65).only_error("HDE03007-E", "public.item", "(4711)", "message.max.bytes")
    # The copy that was given up has sent row 1, so the next must begin with a truncate.
    shop.sql("DELETE FROM item WHERE id IN (1, 4711)")
    hde.drain_all()
    assert_equal(shop, topics)

    add_item(shop, "before")
    shop.sql("INSERT INTO item VALUES (4711, repeat('x', 3000)); UPDATE item SET name = 'after' WHERE id = 4711")
    hde.drain("shop")
    hde.drain("shop:replica", expect=65).only_error("HDE03007-E", "public.item", "(4711)")
    assert (operations(of_key(kafka, 4))[0], of_key(kafka, 4711)) == ("c", [])
    assert "4711" not in hde.status("shop:replica")["last_error"]

    hde.entry("replica")["options"] = None
    hde.drain("shop:replica")
    assert_equal(shop, topics)


def test_what_the_broker_refuses_is_named_and_never_overtaken(hde, shop, mock, set_up):
    topics = only(hde, mock)
    set_up()
    shop.sql("UPDATE item SET name = repeat('x', 50000) WHERE id = 2; UPDATE item SET name = 'after' WHERE id = 2")
    hde.drain("shop")
    mock.order(f"fail 2 {TOO_LARGE}")  # once in the batch and once row by row; a third request would pass
    sender = hde.drain("shop:replica", expect=65)
    sender.only_error("HDE03007-E", "public.item", "(id) = (2)", "max.message.bytes", "hdectl skip")
    assert (operations(of_key(mock, 2)), sender.messages("-W")) == ("r", [])
    hde.ctl("skip", "shop:replica")
    hde.drain("shop:replica")
    assert [message.event["after"]["name"] for message in of_key(mock, 2)] == ["bread", "after"]

    add_item(shop)
    hde.drain("shop")
    mock.order(f"fail 2 {INVALID_RECORD}")
    hde.drain("shop:replica", expect=65).only_error("HDE03007-E", ITEMS, "refuses a row of public.item", "compacted")
    mock.order(f"refuse {ITEMS} {NOT_ALLOWED}")
    hde.drain("shop:replica", expect=78).only_error("HDE03004-E", ITEMS, "Write")
    mock.order(f"refuse {ITEMS} {UNKNOWN_TOPIC}")
    hde.entry("replica")["options"] = {"message.timeout.ms": 300}
    hde.drain("shop:replica", expect=69).only_error("HDE03001-E", ITEMS, "Create the topic")
    mock.order(f"refuse {ITEMS} 0")
    hde.entry("replica")["options"] = None
    hde.drain("shop:replica")

    shop.sql("UPDATE item SET name = 'one of several' WHERE id = 1;" * 5)
    hde.drain("shop")
    mock.order("fail 1 0", f"fail 1 {TOO_LARGE}")  # the first request has only one row
    hde.drain("shop:replica").message("HDE07002-W", "batch.size")
    assert_equal(shop, topics)


def test_a_failed_first_request_for_a_partition_is_not_overtaken(hde, shop, mock, set_up):
    topics = only(hde, mock)
    set_up()
    shop.sql("UPDATE item SET name = name || '+' WHERE id = 2;" * 4)
    hde.drain("shop")
    hde.entry("replica")["options"] = {"batch.num.messages": 1}
    mock.order_all("delay", "20")
    mock.order(f"fail 1 {NOT_ENOUGH_REPLICAS}")
    hde.drain("shop:replica")
    mock.order_all("delay", "0")
    assert [message.event["after"]["name"] for message in of_key(mock, 2)] == ["bread" + "+" * n for n in range(5)]
    assert_equal(shop, topics)


def test_brokers_that_are_down_or_silent_are_waited_for(hde, shop, mock, set_up):
    topics = only(hde, mock)
    set_up()
    hde.start("shop")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(hde.folder / "notify"))
        systemd.settimeout(60)
        hde.env.update(NOTIFY_SOCKET=str(hde.folder / "notify"), WATCHDOG_USEC="400000")
        hde.entry("replica")["options"] = {"message.timeout.ms": 0x7FFFFFFF}
        sender = hde.start("shop:replica")
        del hde.env["NOTIFY_SOCKET"], hde.env["WATCHDOG_USEC"]
        while not systemd.recv(999).startswith(b"STATUS=sending"):
            pass

        # It would wait for ever, so the watchdog and the signal are seen to from within that wait.
        mock.order(f"fail 9999 {NOT_ENOUGH_REPLICAS}")
        add_item(shop, "unacknowledged")
        for _ in range(8):
            while systemd.recv(999) != b"WATCHDOG=1":
                pass
    sender.stop()
    assert of_key(mock, 5) == [] and hde.status("shop:replica")["backlog_bytes"] > 0

    hde.entry("replica")["options"] = {"message.timeout.ms": 500}
    sender = hde.start("shop:replica")
    assert "nothing was acknowledged" in sender.wait_for_message("HDE03002-W")
    outages = [
        (lambda: mock.order_all("down"), lambda: mock.order_all("up")),
        (lambda: mock.process.signal(signal.SIGSTOP), lambda: mock.process.signal(signal.SIGCONT)),
    ]
    mock.order("heal")
    hde.wait()
    for begin, end in outages:
        n_before = len(sender.messages("HDE03002-W"))
        begin()
        add_item(shop)
        sender.wait_for_message("HDE03002-W", n_before + 1)
        hde.wait_for_state("shop:replica", "connecting")
        end()
        hde.wait()
    assert len(sender.messages("HDE03002-W")) == len(sender.messages("HDE03003-I")) >= 3
    assert_equal(shop, topics)

    (hde.state / "shop/kafka-position.replica").unlink()
    add_item(shop)
    sender.wait(65)
    sender.only_error("HDE03009-E", "kafka-position.replica", "resync")


@pytest.mark.long
def test_nothing_is_lost_or_out_of_order_with_kills_and_failed_requests_under_load(hde, shop, kafka):
    topics = only(hde, kafka)
    shop.sql("INSERT INTO item SELECT n, 'old' FROM generate_series(10, 3000) n")
    script = hde.folder / "load.sql"
    script.write_text(
        r"""\set n random(10, 60)
            INSERT INTO item VALUES (:n, '') ON CONFLICT (id) DO UPDATE SET name = md5(item.name);
            DELETE FROM item WHERE id = :n + 1; UPDATE item SET id = -id WHERE abs(id) = :n + 100;"""
    )
    hde.ctl("init")
    hde.start("shop")
    faults = [f"fail 2 {code}" for code in (NOT_LEADER, TIMED_OUT, NOT_ENOUGH_REPLICAS, OUT_OF_ORDER)]
    faults += ["down 1", f"lead {ITEMS} 0 2", "up 1", "delay 2 30", f"lead {ITEMS} 1 3", "delay 2 0"]

    load = Process([program("pgbench"), "-n", "-T999", "-R300", "-f", script], env=shop.client_environment)
    try:
        sender = hde.start("shop:replica")
        for number, fault in enumerate(faults):
            time.sleep(random.uniform(0, 0.3))
            if kafka.is_mock:
                kafka.order(fault)
            time.sleep(random.uniform(0, 0.2))
            assert sender.running and load.running, (sender, load)
            if number % 2 == 0:
                sender.kill()
                sender = hde.start("shop:replica")
            if number == 3:
                hde.wait()
    finally:
        load.kill()
    wait_for(lambda: not shop.value("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'"))
    hde.wait()
    assert_equal(shop, topics)


def test_pooled_senders_serve_it(hde, shop, kafka):
    topics = only(hde, kafka)
    hde.settings.update(sendcontrol="sendmst", sendprocnum=1)
    hde.ctl("init")
    workers = [hde.start("shop"), hde.spawn("hded", "sendmaster", "shop"), hde.start("shop:1")]
    for _ in range(2):
        add_item(shop)
        hde.wait()
    hde.ctl("resync", "--yes", "shop:replica")
    hde.wait()
    assert_equal(shop, topics)
    assert operations(of_key(kafka, 1)) == "rr"
    assert [worker.messages("-W") for worker in workers[1:]] == [[], []]


def test_secrets_appear_nowhere(hde, shop, mock):
    login = {"security.protocol": "sasl_plaintext", "sasl.mechanism": "PLAIN", "sasl.username": "hde"}
    only(hde, mock, options={**login, "sasl.password": SECRET})
    hde.ctl("init")
    sender = hde.start("shop:replica")
    assert "SASL" in sender.wait_for_message("HDE03002-W")  # the mock cluster knows no logins
    assert "SASL" in hde.status("shop:replica")["last_error"]
    sender.stop()

    hde.entry("replica")["options"] = login
    hde.ctl("check", expect=78).only_error("HDE00002-E", "sasl.password")
    (hde.folder / "kafka.pw").write_text(SECRET)
    hde.entry("replica")["passwordfile"] = "kafka.pw"
    hde.ctl("check", expect=69).only_error("HDE03001-E", "SASL")

    # The library quotes a mechanism that it does not know.
    hde.entry("replica")["options"] = {**login, "sasl.mechanism": SECRET}
    hde.ctl("check", expect=78).only_error("HDE00002-E", "***")
    hde.entry("replica")["options"] = {"security.protocol": "ssl", "ssl.ca.location": "missing.pem"}
    hde.ctl("check", expect=78).only_error("HDE00002-E", "ssl.ca.location")

    assert SECRET not in hde.transcript()
    assert [path for path in hde.state.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()] == []


def test_mistakes_in_the_settings_are_found_offline_each_with_its_line(bare_hde, with_kafka):
    def check(lines):
        bare_hde.settings = {}
        start = 'servers = ({name = "shop"; url = "postgresql:///shop";}); tables = ("public.*"); destinations = (\n'
        bare_hde.extra_text = start + ",\n".join(f'{{name = "d{n}"; {line}}}' for n, line in enumerate(lines)) + ");"
        result = bare_hde.ctl("check", "--offline", expect=78)
        for number, words in enumerate(lines.values(), start=2):
            result.message("HDE00002-E", f"hde.conf:{number}:", words)
        assert SECRET not in result.output

    url = 'url = "kafka://k1:9092,[::1]:9093,k3";'
    options = {
        "acks = 1": "other than all",
        "topic.request.required.acks = 0": "other than all",
        "enable.idempotence = false": "other than true",
        'partitioner = "random"': "murmur2_random",
        "max.in.flight = 6": "above 5",
        "test.mock.num.brokers = 1": "cannot be set",
        "log_level = 7": "cannot be set",
        'bootstrap.servers = "k2"': "The url",
        f'sasl.pasword = "{SECRET}"': "no option sasl.pasword",
        'compresion.codec = "lz4"': "Did you mean compression.codec?",
        f'security.protocol = "{SECRET}"': "this value for security.protocol",
    }
    urls = ["k1:9092", f"//hde:{SECRET}@k1:9092", "//k1:9092/topic", "//k1:99999", "//k1,", "//"]
    check(
        {f"{url} options = {{ {option}; }};": words for option, words in options.items()}
        | {f'url = "kafka:{rest}";': "kafka://HOST:PORT" for rest in urls}
        | {f'{url} topic = "{topic}";': "{table}" for topic in ("{tabel}", "a b", "..", "")}
    )
    check(
        {
            f'{url} options = "{SECRET}";': "a group",
            f"{url} options = {{ linger.ms = 1; linger_ms = 2; }};": "twice",
            f"{url} options = {{ sasl = {{ username = 1; }}; }};": "a single value",
            'url = "sqlite:a.db"; topic = "a";': "Only a kafka://",
            'url = "sqlite:b.db"; options = { a = 1; };': "Only a kafka://",
        }
    )
