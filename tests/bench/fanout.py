"""Times one change on its way to thousands of SQLite files, and measures what hde takes meanwhile and when idle."""

import argparse
import os
import sys
import time
from pathlib import Path
from typing import Optional, Sequence

from harness import Cluster, Database, Hde, Worker, interrupt_on_sigterm, scratch_folder

IDLE_SECONDS = 30
PATIENCE_SECONDS = 3600


def processor_seconds(workers: Sequence[Worker]) -> float:
    return sum(int(Path(f"/proc/{worker.pid}/schedstat").read_text().split()[0]) for worker in workers) / 1e9


def seconds_until_delivered(hde: Hde, began: float) -> float:
    hde.run("hdectl", "wait", timeout=PATIENCE_SECONDS)
    return time.monotonic() - began


def report(what: str, value: str) -> None:
    print(f"{what:<44}{value:>12}", flush=True)


def measure(hde: Hde, source: Database, n_destinations: int, n_senders: int) -> None:
    source.sql("CREATE TABLE price (id int PRIMARY KEY, cents int)")
    source.sql("INSERT INTO price SELECT n, n FROM generate_series(1, 100) n")
    hde.settings.update(sendcontrol="sendmst", sendprocnum=n_senders)
    hde.add_server("shop", source)
    files = [hde.add_sqlite(f"branch{number}") for number in range(n_destinations)]
    hde.ctl("init")

    began = time.monotonic()
    resident = [hde.start("shop"), hde.spawn("hded", "sendmaster", "shop")]
    senders = [hde.start(f"shop:{number}") for number in range(1, n_senders + 1)]
    report("first copies, of 100 rows each", f"{seconds_until_delivered(hde, began):.1f} s")

    began = time.monotonic()
    source.sql("UPDATE price SET cents = 0 WHERE id = 1")
    report("one change reaches all", f"{seconds_until_delivered(hde, began):.1f} s")
    peak_bytes = sum(worker.peak_resident_bytes() for worker in resident + senders)
    report("peak resident memory, summed", f"{peak_bytes / 2**20:.1f} MiB")

    # As the send master has systemd do.
    for sender in senders:
        sender.stop()
    seconds, n_messages = processor_seconds(resident), sum(len(worker.messages()) for worker in resident)
    time.sleep(IDLE_SECONDS)
    report("idle: share of a core", f"{(processor_seconds(resident) - seconds) / IDLE_SECONDS:.2%}")
    report(f"idle: messages in {IDLE_SECONDS} s", f"{sum(len(worker.messages()) for worker in resident) - n_messages}")

    query = "SELECT id, cents FROM price ORDER BY id"
    rows = source.sql(query)
    for file in files:
        if file.sql(query) != rows:
            raise AssertionError(f"{file} differs from the source.")
    print("\nEvery destination was compared with the source and found equal.")


def main(command_line: Optional[Sequence[str]] = None) -> int:
    parser = argparse.ArgumentParser(prog="./run bench fanout", description=__doc__)
    parser.add_argument("--destinations", type=int, default=4096, help="how many (default: 4096)")
    parser.add_argument("--senders", type=int, default=8, help="sendprocnum (default: 8)")
    arguments = parser.parse_args(command_line)
    if not (1 <= arguments.destinations <= 4096 and 1 <= arguments.senders <= 64):
        parser.error("there can be 1 to 4096 destinations and 1 to 64 senders")

    interrupt_on_sigterm()
    try:
        with Cluster({"fsync": "on", "max_wal_senders": "80", "max_replication_slots": "80"}) as cluster:
            with cluster.database() as source, scratch_folder("fanout") as folder, Hde(folder) as hde:
                print(f"PostgreSQL {cluster.version}, {len(os.sched_getaffinity(0))} cores, "
                      f"{arguments.destinations} destinations, {arguments.senders} senders\n")
                measure(hde, source, arguments.destinations, arguments.senders)
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
