"""What the workloads share: an installation, taking turns, waiting for the end, and counting processor time."""

import contextlib
from typing import Callable, Iterator, Sequence

from harness import Cluster, Database, Hde, Process, Worker, scratch_folder, wait_for
from harness.usage import processor_seconds

from .workload import Result, Round

PATIENCE_SECONDS = 3600
DEFAULT_QUEUE_MIB = 256


@contextlib.contextmanager
def installation(source: Database, this: Round) -> Iterator[Hde]:
    """With default settings and the server `shop`. A scale below 1 shrinks the ring, which takes time to allocate."""
    with scratch_folder("bench") as folder, Hde(folder) as hde:
        server = hde.add_server("shop", source)
        if this.scale < 1:
            server["queuesize"] = f"{max(this.scaled(DEFAULT_QUEUE_MIB), 4)}M"
        yield hde


def take_turns(this: Round, *turns: Callable[[], None]) -> None:
    """hde's is the first. Before each, nothing is left to write, and the destination starts with empty buffers."""
    for turn in turns if this.hde_first else reversed(turns):
        this.source.admin.sql("CHECKPOINT")
        this.destination.restart()
        turn()


def wait_for_row(destination: Database, query: str, workers: Sequence[Process] = ()) -> None:
    # Each look is a short statement of its own: a snapshot held open would keep updated rows from being pruned.
    with destination.session() as cursor:

        def has_arrived() -> bool:
            for worker in workers:
                if not worker.running:
                    raise AssertionError(f"A worker has ended:\n{worker!r}")
            cursor.execute(query)
            return bool(cursor.rowcount)

        wait_for(has_arrived, query, timeout=PATIENCE_SECONDS, longest_pause=0.01)


def wait_for_hde(hde: Hde) -> None:
    hde.run("hdectl", "wait", timeout=PATIENCE_SECONDS)


def _server_seconds(cluster: Cluster) -> float:
    pid = int((cluster.folder / "data/postmaster.pid").read_text().split()[0])
    # A child that ends during one count may be missed by it.
    return max(processor_seconds(pid), processor_seconds(pid))


@contextlib.contextmanager
def servers_counted(this: Round, result: Result, who: str) -> Iterator[None]:
    """Adds the processor time that both servers take meanwhile to the figures."""
    clusters = {"source": this.source, "destination": this.destination}
    before = {name: _server_seconds(cluster) for name, cluster in clusters.items()}
    yield
    for name, cluster in clusters.items():
        result.figures[f"CPU seconds of the {name}, for {who}"] = _server_seconds(cluster) - before[name]


def finish_workers(result: Result, extractor: Worker, senders: Sequence[Worker]) -> None:
    """Notes what they have used, and stops them."""
    result.extractor_bytes = extractor.peak_resident_bytes()
    result.sender_bytes = max(sender.peak_resident_bytes() for sender in senders)
    result.figures["CPU seconds of the extractor"] = processor_seconds(extractor.pid)
    result.figures["CPU seconds of the senders"] = sum(processor_seconds(sender.pid) for sender in senders)
    for worker in (extractor, *senders):
        worker.stop()
