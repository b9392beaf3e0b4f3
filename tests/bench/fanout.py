"""Times one change on its way to thousands of SQLite files, and measures what hde takes meanwhile and when idle.

hde runs under a real systemd in private namespaces, which needs root.
"""

import argparse
import os
import sys
import time
from pathlib import Path
from typing import Optional, Sequence

from harness import Database, interrupt_on_sigterm, scratch_folder, wait_for
from harness.hde import ROOT
from harness.machine import NODE, Machine, shared_cluster
from harness.process import run

IDLE_SECONDS = 30
PATIENCE_SECONDS = 3600


def read_all(hde: Machine, name: str) -> list[str]:
    """This file of /proc, for each of hde's processes."""
    pids = [*hde.workers().values(), *(int(hde.show(unit, "MainPID")) for unit in (NODE, "hde-master.service"))]
    return [hde.path(f"/proc/{pid}/{name}").read_text() for pid in pids if pid > 0]


def processor_seconds(hde: Machine) -> float:
    return sum(int(text.split()[0]) for text in read_all(hde, "schedstat")) / 1e9


def n_messages(hde: Machine) -> int:
    return len(hde.ask("journalctl", "--quiet", "--output=cat", "--unit=hde-*").splitlines())


def seconds_until_delivered(hde: Machine, began: float) -> float:
    hde.run("hdectl", "wait", timeout=PATIENCE_SECONDS)
    return time.monotonic() - began


def report(what: str, value: str) -> None:
    print(f"{what:<44}{value:>12}", flush=True)


def measure(hde: Machine, source: Database, n_destinations: int, n_senders: int) -> None:
    source.sql("CREATE TABLE price (id int PRIMARY KEY, cents int)")
    hde.settings.update(sendcontrol="sendmst", sendprocnum=n_senders)
    hde.add_server("shop", source, url=hde.url(source))
    files = [hde.add_sqlite(f"branch{number}", copy=False) for number in range(n_destinations)]
    hde.ctl("init")
    source.sql("INSERT INTO price SELECT n, n FROM generate_series(1, 100) n")

    began = time.monotonic()
    hde.ctl("start")
    report("all are created, and get 100 rows", f"{seconds_until_delivered(hde, began):.1f} s")

    began = time.monotonic()
    source.sql("UPDATE price SET cents = 0 WHERE id = 1")
    report("one change reaches all", f"{seconds_until_delivered(hde, began):.1f} s")
    peaks_kib = [int(text.split("VmHWM:")[1].split()[0]) for text in read_all(hde, "status")]
    report(f"peak resident memory of {len(peaks_kib)} processes, summed", f"{sum(peaks_kib) / 1024:.1f} MiB")

    wait_for(lambda: not any(unit.startswith("hde-send@") for unit in hde.workers()), "the senders to be stopped")
    hde.systemctl("stop", "hde-master.service")  # it may end by itself meanwhile, and take its count along
    seconds, n_before = processor_seconds(hde), n_messages(hde)
    time.sleep(IDLE_SECONDS)
    report("idle: share of a core", f"{(processor_seconds(hde) - seconds) / IDLE_SECONDS:.2%}")
    report(f"idle: journal entries in {IDLE_SECONDS} s", f"{n_messages(hde) - n_before}")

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

    if os.geteuid() != 0:
        parser.error("booting systemd in namespaces needs root")

    build = Path(os.environ.get("HDE_BUILD", ROOT / "build")).resolve()
    run(["ninja", "-C", build], timeout=PATIENCE_SECONDS)
    interrupt_on_sigterm()
    try:
        with shared_cluster({"fsync": "on"}) as cluster, cluster.database() as source, scratch_folder("fanout") as disk:
            with Machine(disk, {ROOT: str(ROOT), build: str(build), cluster.folder / "sockets": "/srv/shop"}) as hde:
                hde.verbose = False
                hde.run("meson", "install", "--no-rebuild", "-C", str(build))
                print(f"PostgreSQL {cluster.version}, {len(os.sched_getaffinity(0))} cores, "
                      f"{arguments.destinations} destinations, {arguments.senders} senders\n")
                measure(hde, source, arguments.destinations, arguments.senders)
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
