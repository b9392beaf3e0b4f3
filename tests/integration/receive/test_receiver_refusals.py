"""Whom a receiver turns away, and that the others go on."""

import contextlib
import shutil
import signal
import socket
import ssl
import struct

import pytest

import peer
from harness import assert_equal, wait_for
from harness.process import run
from harness.receiver import Authority
from shop import add_item


@pytest.fixture
def edge(hde, shop, far):
    """A far file that a running sender keeps up to date. It must never notice what the test does."""
    file = far.add_sqlite("edge")
    far.add_sqlite("spare")
    far.add_sqlite("private", allow=("somebody-else",))
    (far.folder / "link").symlink_to(far.state)
    far.state.mkdir(exist_ok=True)
    far.add_destination("any", f"sqlite:{far.folder}/link/.//absent/../{{server}}.db")
    far.receive.update(maxrow="16M", memory="16M", connections=2)
    far.serve_alone(hde, "edge")
    hde.ctl("init")
    sender = hde.start_all()["shop:edge"]
    hde.wait()
    yield file
    add_item(shop)
    hde.wait("shop:edge")
    assert_equal(shop, file)
    assert sender.messages("-W") == []


def reload(far):
    count = len(far.process.messages("HDE07027-I"))
    far.write_config()
    far.process.signal(signal.SIGHUP)
    far.process.wait_for_message("HDE07027-I", count + 1)


@contextlib.contextmanager
def one_warning(far, *words):
    before = len(far.process.messages("-W"))
    yield
    far.process.wait_for_message("-W", before + 1)
    (warning,) = far.process.messages("-W")[before:]
    assert all(word in warning for word in words), warning


def test_ca_may_hold_only_the_issuing_intermediate_and_trusts_none_of_its_siblings(hde, shop, far):
    issuing, sibling = (Authority(far.folder / name, parent=far.authority) for name in ("issuing", "sibling"))
    far.receive["tls"] = issuing.issue("far", host=f"IP:{far.host}")
    far.sender_tls = issuing.issue(far.SENDER)
    file = far.add_sqlite("edge")
    far.serve_alone(hde, "edge")
    hde.ctl("init")
    sender = hde.start_all()["shop:edge"]
    hde.wait()

    reload(far)  # checks the connected senders' certificates again
    add_item(shop)
    hde.wait()
    assert_equal(shop, file)
    assert sender.messages("-W") == []

    foreign = sibling.issue(far.SENDER)
    foreign["cert"].write_text(foreign["cert"].read_text() + sibling.certificate.read_text())
    hde.entry("edge")["tls"] = {**foreign, "ca": issuing.certificate}
    hde.ctl("check", expect=69).only_error("HDE03001-E", "does not trust")


def test_bad_certificates_and_names_are_turned_away_and_both_ends_say_why(hde, far, edge):
    foreign = Authority(far.folder / "theirs").issue(far.SENDER)
    ours = far.authority
    cases = [
        ({"tls": ours.issue(far.SENDER, days=-1, file="old")}, "has expired", "has expired"),
        ({"tls": {**foreign, "ca": ours.certificate}}, "does not trust", "not from an authority in ca"),
        ({"tls": {**far.sender_tls, "ca": foreign["ca"]}}, "not from an authority in ca", "does not trust"),
        ({"url": f"hde://localhost:{far.port}/spare"}, "not made out to the host", "does not accept"),
        ({"tls": far.receive["tls"]}, "does not accept", "not for this use"),
        ({"tls": ours.issue("stranger")}, "No destination spare allows the certificate of stranger", "stranger at"),
        ({"tls": ours.issue(f"{far.SENDER}/CN=second", file="two")}, "one common name", "one common name"),
        ({"url": f"hde://{far.host}:{far.port}/private"}, "No destination private allows", "private allows"),
        ({"url": f"hde://{far.host}:{far.port}/missing"}, "No destination missing allows", "missing allows"),
    ]
    for settings, near_says, far_says in cases:
        hde.settings["destinations"] = []
        far.connect(hde, "spare").update(settings)
        with one_warning(far, "HDE07024-W", far_says):
            hde.ctl("check", expect=69).only_error("HDE03001-E", near_says)
    hde.settings["destinations"] = []
    far.connect(hde, "edge")

    with one_warning(far, "no certificate"):
        peer.until_closed(peer.connect(far), peer.hello("spare"))
    with one_warning(far, "TLS 1.3"), pytest.raises(ssl.SSLError):
        peer.connect(far, far.sender_tls, version=ssl.TLSVersion.TLSv1_2)
    with one_warning(far, "does not speak TLS"):
        peer.until_closed(socket.create_connection((far.host, far.port)), peer.hello("spare"))
    with one_warning(far, "malformed"):
        peer.until_closed(peer.connect(far, far.sender_tls), peer.hello("any", server="../escape"))
    with one_warning(far, "For server private", "does not allow"):
        peer.until_closed(peer.connect(far, far.sender_tls), peer.hello("any", server="private"))
    with one_warning(far, 'no source of the kind "future"', "Upgrade"):
        peer.until_closed(peer.connect(far, far.sender_tls), peer.hello("spare", source="future"))
    assert {path.name for path in far.folder.rglob("*.db")} == {"edge.db"}

    hde.entry("edge")["tls"] = ours.issue(far.SENDER, days=3, file="soon")
    with one_warning(far, "HDE07021-W", "of head-office at 127.0.0.1 expires within 3 days"):
        hde.ctl("check").message("HDE07021-W", "soon.crt expires within 3 days")

    # An authority that is taken out of ca loses the connections that it has vouched for.
    both = far.folder / "both.crt"
    both.write_text(ours.certificate.read_text() + foreign["ca"].read_text())
    far.receive["tls"]["ca"] = both
    reload(far)
    guest = peer.connect(far, foreign)
    guest.sendall(peer.hello("spare", server="depot"))
    wait_for(lambda: "with server depot" in far.process.output)
    far.receive["tls"]["ca"] = ours.certificate
    reload(far)
    peer.until_closed(guest)


def test_bad_frames_floods_and_silence_cost_one_message_and_little_memory(far, edge):
    admitted = peer.hello("spare")
    huge = peer.frame(peer.stored(struct.pack("<I", 1 << 30)) + peer.zeros(8192))
    cases = [
        (b"hde\0" + struct.pack("<HH", 8, 9), "HDE07024-W", "versions 8 to 9"),
        (b"GET / HTTP/1.1\r\n", "HDE07024-W", "hde's protocol"),
        (peer.GREETING + peer.frame(peer.ZSTD_HEADER) + huge, "HDE07024-W", "1 GiB, and the limit is 4 KiB"),
        (peer.GREETING + peer.frame(b"\x28\xb5\x2f\xfd\x00\xa0"), "HDE07024-W", "malformed frame"),  # a 1 GiB window
        (admitted + huge, "HDE07025-W", "1 GiB, and the limit is 16 MiB"),
        (admitted + struct.pack("<I", 1 << 31), "HDE07025-W", "a frame of 2 GiB"),
        (admitted + peer.frame(b"\xff" * 64), "HDE07025-W", "malformed frame"),
        (admitted + peer.message(bytes([peer.CALL_WRITE, 7])), "HDE07025-W", "malformed message"),
    ]
    before = far.process.peak_resident_bytes()
    for data, *words in cases:
        with one_warning(far, *words):
            peer.until_closed(peer.connect(far, far.sender_tls), data)
    assert far.process.peak_resident_bytes() - before < 1 << 28

    # More connections that say nothing than there are places for them do not keep a sender out.
    with contextlib.ExitStack() as stack:
        with one_warning(far, "made way"):
            for _ in range(300):
                stack.enter_context(socket.create_connection((far.host, far.port)))
        second = stack.enter_context(peer.connect(far, far.sender_tls))
        second.sendall(peer.hello("spare", server="depot"))
        wait_for(lambda: "with server depot" in far.process.output)
        with one_warning(far, "All 2 connections are in use"):
            peer.until_closed(peer.connect(far, far.sender_tls), admitted)

        far.entry("spare")["allow"] = ("nobody",)
        far.receive["timeout"] = "1s"
        reload(far)
        peer.until_closed(second)
        with one_warning(far, "not introduced itself within 1"):
            peer.until_closed(peer.connect(far, far.sender_tls))
    wait_for(lambda: "closed the connection" in far.process.output)

    far.receive.update(connections=3, timeout="30s")
    reload(far)
    nearly_whole = peer.frame(peer.stored(struct.pack("<I", 16 << 20)) + peer.zeros(127))
    with peer.connect(far, far.sender_tls) as one, peer.connect(far, far.sender_tls) as other:
        for connection in (one, other):
            connection.sendall(peer.hello("any") + nearly_whole)
        wait_for(lambda: "no room for its large change" in far.process.output)

    for n in range(40):
        peer.until_closed(peer.connect(far, far.sender_tls), peer.hello(f"guess{n}"))
    assert 0 < far.process.output.count("No destination guess") < 40


@pytest.mark.long
def test_open_tables_count_against_memory_and_give_it_back(hde, source, far):
    def to_all(statement):
        source.sql(";".join(statement.format(f"t{n}") for n in range(12)))

    source.sql(f"CREATE TYPE code AS ENUM {tuple(f'{n:063}' for n in range(7200))}")
    to_all("CREATE TABLE {} (id int PRIMARY KEY, code code)")
    file = far.add_sqlite("replica")
    far.receive.update(maxrow="16M", memory="16M")
    far.serve_alone(hde, "replica")
    hde.ctl("init")
    sender = hde.start_all()["shop:replica"]
    hde.wait()
    to_all("INSERT INTO {} VALUES (1)")
    wait_for(lambda: "no room for another table" in sender.output, explain=lambda: sender)

    # Enough for one connection's tables, but not for those of two.
    far.receive["memory"] = "30M"
    reload(far)
    hde.wait()
    sender.stop()
    to_all("INSERT INTO {} VALUES (2)")
    hde.start("shop:replica")
    hde.wait()
    assert_equal(source, file)


def test_check_names_what_is_wrong_at_the_far_machine(far):
    def mistake(*words):
        far.ctl("check", expect=None).only_error("-E", *words)

    entry = far.add_destination("edge", "sqlite:edge.db", allow=None)
    mistake("Expected the setting allow")
    entry.update(allow=("*",))
    mistake("no patterns")
    entry.update(allow=("a",), tls=far.sender_tls)
    mistake("tls is only for")
    entry.update(url="hde://elsewhere/edge")
    mistake("does not pass changes on")
    entry.update(url=f"postgresql:///db?host={far.folder}", tls=None)
    mistake("HDE03001-E", "edge")
    entry.update(url="sqlite:edge.db")
    far.receive["listen"] = "host:70000"
    mistake("HOST:PORT")
    far.receive.update(listen=None, memory="1G")
    mistake("memory is less than maxrow")
    far.receive["memory"] = None

    good = far.receive["tls"]
    for tls, words in [
        ({**good, "ca": far.folder / "missing"}, "No such file"),
        ({**good, "ca": good["key"]}, "as the ca"),
        ({**good, "cert": good["key"]}, "as the cert"),
        ({**good, "key": far.sender_tls["key"]}, "as the key"),
        (far.authority.issue("old", host="DNS:x", days=-1), "has expired"),
    ]:
        far.receive["tls"] = tls
        mistake("HDE07020-E", words)
        if words != "has expired":
            far.ctl("reload", expect=78).only_error("HDE07020-E", words)
    far.receive["tls"] = far.authority.issue("soon", host="DNS:x", days=3)
    far.ctl("check").message("HDE07021-W", "within 3 days")
    assert not far.state.exists()


def test_certificate_from_the_future_points_to_the_clock(far):
    if not shutil.which("faketime"):
        pytest.skip("this needs the package faketime")
    far.add_sqlite("edge")
    files = ["-key", far.receive["tls"]["key"], "-out", far.receive["tls"]["cert"]]
    run(["faketime", "-f", "+2d", "openssl", "req", "-x509", "-subj", "/CN=far", "-days", "365", *files])
    far.ctl("check", expect=78).only_error("HDE07020-E", "not valid yet", "clock")


def test_receiver_says_why_it_cannot_listen(far):
    far.add_sqlite("edge")
    with socket.create_server((far.host, 0)) as other:
        far.receive["listen"] = f"{far.host}:{other.getsockname()[1]}"
        far.run("hded", "receive", expect=1).only_error("HDE07022-E", far.receive["listen"], "already in use")

    # As from a socket unit that has no ListenStream=.
    far.launcher = ["sh", "-c", 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3</dev/null', "sh"]
    far.run("hded", "receive", expect=1).only_error("HDE07022-E", "cannot use the sockets", "ListenStream=")


def test_a_sender_needs_tls_and_a_whole_url(hde):
    entry = hde.add_destination("far", "hde://far.example.org/edge")
    hde.ctl("check", "--offline", expect=78).only_error("HDE00002-E", "no plain-text mode")
    entry["tls"] = {"ca": "a", "cert": "b", "key": "c"}
    for url in ("hde://host", "hde://host:0/a", "hde://user:pw@host/a", "hde://::1/a", "hde://host/a/b"):
        entry["url"] = url
        hde.ctl("check", "--offline", expect=78).only_error("HDE00002-E", "hde://HOST:PORT/DEST")
    entry["url"] = "hde://[::1]:7451/a"
    hde.ctl("check", "--offline")
