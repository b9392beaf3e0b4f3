"""hdectl wait says that all is delivered only if it is, and keeps to its timeout."""

import signal

from shop import add_item, names


def back_up(replica):
    replica.sql("CREATE TABLE hde.old_item AS TABLE item; CREATE TABLE hde.old_position AS TABLE hde.position")


def restore(replica):
    replica.sql("TRUNCATE item, hde.position; INSERT INTO item TABLE hde.old_item;"
                "INSERT INTO hde.position TABLE hde.old_position")


def test_restored_destination_gets_a_turn_under_sendmst_when_it_is_named(copied, shop, replica):
    hde = copied
    back_up(replica)
    hde.settings.update(sendcontrol="sendmst", sendprocnum=1)
    hde.spawn("hded", "sendmaster", "shop")
    hde.start("shop")
    hde.start("shop:1")
    add_item(shop)
    hde.wait()

    restore(replica)
    hde.wait("shop:replica")
    assert names(replica) == names(shop)


def test_destination_that_was_restored_while_it_was_down_is_waited_for(copied, shop, replica):
    hde = copied
    back_up(replica)
    add_item(shop)
    hde.drain_all()
    hde.start("shop")
    replica.cluster.stop()
    sender = hde.start("shop:replica")
    sender.wait_for_message("HDE03002-W")
    hde.wait()

    # It is between two tries.
    sender.signal(signal.SIGSTOP)
    try:
        replica.cluster.start()
        restore(replica)
        hde.ctl("wait", "--timeout", "0.1", expect=1).only_error("HDE00011-E", "sender shop:replica")
    finally:
        sender.signal(signal.SIGCONT)
    hde.wait()
    assert names(replica) == names(shop)

    # A backup from before a failover can be further on than the new primary.
    replica.sql("UPDATE hde.position SET init_id = md5('another'), position = 2 * position")
    sender.wait(65)
    sender.only_error("HDE03010-E", "hdectl resync shop:replica")


def test_lock_does_not_outlast_the_timeout(copied, replica):
    copied.start("shop")
    copied.wait()
    with replica.session() as cursor:
        cursor.execute("BEGIN; LOCK hde.position")
        # The lock would hold it for ten seconds.
        waiting = copied.run("hdectl", "wait", "--timeout", "0.1", expect=1, timeout=8)
    waiting.only_error("HDE00011-E", "answer of destination replica")


def test_wait_names_what_holds_it_up_and_goes_on(copied, shop, replica):
    hde = copied
    add_item(shop)
    hde.ctl("wait", "--timeout", "0.1", expect=1).only_error("HDE00011-E", "extractor of shop is not running")

    hde.start("shop")
    waiting = hde.spawn("hdectl", "wait")
    hde.wait_for(lambda: "sender shop:replica is not running" in waiting.stderr)
    replica.cluster.stop()
    hde.start("shop:replica")
    hde.wait_for(lambda: "sender shop:replica is held up: HDE03002-W" in waiting.stderr)

    replica.cluster.start()
    waiting.wait()
    assert names(replica) == names(shop)


def test_wait_warns_of_parked_rows_at_the_destinations_that_it_covers(hde, set_up, shop, replica):
    hde.entry("replica")["rejected"] = "park"
    hde.add_sqlite("edge")
    set_up()
    replica.sql("ALTER TABLE item ADD CONSTRAINT fresh CHECK (name <> 'stale')")
    add_item(shop, "stale")
    hde.start_all()
    hde.ctl("wait").message("HDE06044-W", "1 row of shop", '"fresh"', "hdectl retry shop:replica")
    assert hde.ctl("wait", "shop:edge").messages("HDE06044-W") == []
