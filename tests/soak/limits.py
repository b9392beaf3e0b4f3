"""Large transactions, large values and a full ring, with the figures that the promises give for them."""

import time
from collections import Counter
from typing import Callable

from harness import Database, Hde, Worker, assert_equal
from harness.compare import Destination

from .sweep import check

MIB = 1 << 20
BASE_BYTES = 64 * MIB
# Of the largest row.
COPIES = 4
SHUTDOWN_SECONDS = 15
PATIENCE_SECONDS = 1800


def start(
    hde: Hde, source: Database, replica: Database, queuesize: str, beforehand: str = ""
) -> tuple[dict[str, Worker], list[Destination]]:
    source.sql("CREATE TABLE item (id serial PRIMARY KEY, name text); ALTER TABLE item ALTER name SET STORAGE EXTERNAL")
    if beforehand:
        source.sql(beforehand)
    hde.add_server("shop", source, qufiles=2, queuesize=queuesize)
    hde.add_destination("replica", replica.url)
    files: list[Destination] = [hde.add_sqlite("edge"), hde.add_json_lines("audit")]
    hde.ctl("init")
    workers = hde.start_all()
    hde.run("hdectl", "wait", timeout=PATIENCE_SECONDS)
    return workers, files


def measure(hde: Hde, workers: dict[str, Worker], what: str, largest_row_bytes: int) -> Counter[str]:
    hde.run("hdectl", "wait", timeout=PATIENCE_SECONDS)
    peaks = {target: worker.peak_resident_bytes() for target, worker in workers.items()}
    check(max(peaks.values()) <= BASE_BYTES + COPIES * largest_row_bytes, f"Too much memory for {what}: {peaks}")
    return Counter({f"MiB at most in {target}, for {what}": peak // MIB for target, peak in peaks.items()})


def long_transaction(hde: Hde, source: Database, replica: Database, megabytes: int) -> Counter[str]:
    """From 100 MB on, fifty times the ring."""
    workers, files = start(hde, source, replica, f"{max(megabytes // 100, 1)}M")
    n_rows = 1024 * megabytes
    source.sql("INSERT INTO item (name) SELECT repeat(md5(n::text), 32) FROM generate_series(1, %s) n", [n_rows])
    tally = measure(hde, workers, f"a transaction of {n_rows // 1024} MiB", 1024)
    check("to an overflow file" in hde.ctl("trace").stdout, "The transaction has fitted in the ring.")
    assert_equal(source, replica, *files)
    return tally


def large_value(hde: Hde, source: Database, replica: Database, megabytes: int, *, copied: bool = False) -> Counter[str]:
    n_bytes = megabytes * 1_000_000
    insert = f"INSERT INTO item (name) VALUES (repeat(md5('large'), {n_bytes // 32}))"
    workers, files = start(hde, source, replica, "16M", insert if copied else "")
    if not copied:
        source.sql(insert)
    tally = measure(hde, workers, f"a value of {megabytes} MB, {'copied' if copied else 'from the log'}", n_bytes)
    assert_equal(source, replica, *files)
    return tally


def copied_value(hde: Hde, source: Database, replica: Database, megabytes: int) -> Counter[str]:
    return large_value(hde, source, replica, megabytes, copied=True)


def shutdown_with_a_full_ring(hde: Hde, source: Database, replica: Database, megabytes: int) -> Counter[str]:
    """At the worst moment: the ring has just filled, and the extractor still has its stream."""
    workers, files = start(hde, source, replica, "1M")
    workers["shop:replica"].stop()
    workers["shop"].stop()
    with source.session() as cursor:
        for _ in range(80):
            cursor.execute("INSERT INTO item (name) SELECT repeat(md5(n::text), 32) FROM generate_series(1, 100) n")

    extractor = hde.start("shop")
    blocked = "SELECT count(*) FROM pg_stat_activity WHERE lower(wait_event) = 'walsenderwritedata'"
    hde.wait_for(lambda: bool(hde.status("shop")["queue"]["current"] == 2 and source.value(blocked)), "a stall")
    began = time.monotonic()
    source.cluster.stop()
    seconds = time.monotonic() - began
    source.cluster.start()
    check(seconds <= SHUTDOWN_SECONDS, f"The source took {seconds:.1f} s to shut down.")
    extractor.wait_for_message("HDE01001-W")

    hde.start("shop:replica")
    hde.wait()
    assert_equal(source, replica, *files)
    return Counter({"ms for a fast shutdown of the source while the ring is full": int(seconds * 1000)})


Case = Callable[[Hde, Database, Database, int], Counter[str]]
CASES: list[Case] = [long_transaction, large_value, copied_value, shutdown_with_a_full_ring]
