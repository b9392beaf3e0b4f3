"""The long forms of the random tests. With no PART, all seven.

  histories  random schemas and histories; COUNT seeds (3000)
  migrations each case of tests/integration/cases/migrations/, and the tools django, pg_repack and pg_partman: in a
             backlog and live, under "follow" and "stop"
  mirror     random migrations into a mirror, with kills, compared by pg_dump; COUNT seeds (50)
  faults     random kills, crashes, dead connections, full disks and power cuts under load; COUNT faults (1000) among
             payments (--only bank), and as many during copies and repairs in ranges, with DDL (--only copies)
  sweep      fails each write, sync, rename and allocation of disk in turn; at most COUNT of each kind (all)
  limits     memory for a transaction of 50 times the ring and a value of COUNT MB (200); time for a shutdown
  upgrade    builds each earlier release from git, and goes on from where its programs were killed
"""

import argparse
import itertools
import sys
import time
from collections import Counter
from functools import partial
from typing import Callable, Iterator, Optional

from harness import Cluster, Database, Hde, interrupt_on_sigterm, scratch_folder
from harness.disk import why_no_disks

from . import mirror, upgrade
from .cases import FOLDER, cases_in, run_case
from .copies import CopyRound
from .faults import FAULTS_PER_ROUND, BankRound, Round, fault_round
from .limits import CASES
from .sweep import SUBJECTS, check, sweep
from .tools import TOOLS, run_tool
from .trial import MODES, trial

SEEDS_PER_TRIAL = 20
# In so many faults, every kind meets every victim and has its effect.
THOROUGH_FAULTS = 1000
ROUNDS: dict[str, type[Round]] = {"bank": BankRound, "copies": CopyRound}

# The options that run just this piece again, and the piece.
Pieces = Iterator[tuple[str, Callable[[], Counter[str]]]]
# Takes the source, the destination, schemachange, and whether the workers run meanwhile.
Migration = Callable[[Hde, Database, Database, str, bool], Optional[Counter[str]]]


def run_trial(cluster: Cluster, first: int, mode: str) -> Counter[str]:
    seeds = range(first, first + SEEDS_PER_TRIAL)
    with cluster.database() as source, cluster.database() as merged, cluster.database() as unmerged:
        with scratch_folder("soak") as folder, Hde(folder) as hde:
            return trial(hde, source, merged, unmerged, seeds, mode)


def histories(seed: int, count: int) -> Pieces:
    with Cluster() as cluster:
        for first in range(seed, seed + (count or 3000), SEEDS_PER_TRIAL):
            mode = MODES[first // SEEDS_PER_TRIAL % len(MODES)]
            yield f"--seed {first} --count {SEEDS_PER_TRIAL} --only {mode}", lambda: run_trial(cluster, first, mode)


def faults(seed: int, count: int) -> Pieces:
    if reason := why_no_disks():
        print(f"Some faults are left out: {reason}.")
    count, total = count or THOROUGH_FAULTS, Counter[str]()

    def run_round(number: int, n_faults: int, kind: type[Round]) -> Counter[str]:
        tally = fault_round((source, destination), number, n_faults, kind)
        total.update(tally)
        return tally

    def check_that_all_occurred() -> Counter[str]:
        missing = [what for what, number in total.items() if number == 0]
        check(not missing, f"The run has had none of these: {missing}")
        return Counter()

    with Cluster(tcp=True) as source, Cluster(tcp=True) as destination:
        for number, left in enumerate(range(count, 0, -FAULTS_PER_ROUND), start=seed):
            n_faults = min(left, FAULTS_PER_ROUND)
            for name, kind in ROUNDS.items():
                yield f"--seed {number} --count {n_faults} --only {name}", lambda: run_round(number, n_faults, kind)
    if count >= THOROUGH_FAULTS:
        yield f"--seed {seed} --count {count}", check_that_all_occurred


def in_new_installation(cluster: Cluster, work: Callable[[Hde, Database, Database], Counter[str]]) -> Counter[str]:
    with cluster.database() as source, cluster.database() as replica:
        with scratch_folder("soak") as folder, Hde(folder) as hde:
            return work(hde, source, replica)


def run_in_four_ways(cluster: Cluster, name: str, work: Migration, options: str = "") -> Counter[str]:
    failures, tally = [], Counter[str]()
    for policy, live in itertools.product(("follow", "stop"), (False, True)):
        way = f"{'live' if live else 'in a backlog'} under {policy}"
        with cluster.database(options=options) as source, cluster.database() as replica:
            try:
                with scratch_folder("soak") as folder, Hde(folder) as hde:
                    tally.update(work(hde, source, replica, policy, live))
                tally[f"runs {way}"] += 1
            except AssertionError as error:
                failures.append(f"{name}, {way}: {error}")
    check(not failures, "\n".join(failures))
    return tally


def migrations(seed: int, count: int) -> Pieces:
    def unless_missing(missing: set[str], name: str, work: Migration, options: str = "") -> Counter[str]:
        if missing:
            return Counter({f"left out for want of {', '.join(missing)}": 1})
        return run_in_four_ways(cluster, name, work, options)

    with Cluster() as cluster:
        folders = ("migrations", "migrations/long", "mirror")
        for case in (case for folder in folders for case in cases_in(FOLDER / folder)):
            yield f"--only {case.name}", lambda: unless_missing(
                case.missing_extensions(cluster.admin), case.name, partial(run_case, case), case.sections["database"]
            )
        available = set(cluster.admin.column("SELECT name FROM pg_available_extensions"))
        for tool, extension in TOOLS.items():
            yield f"--only {tool.__name__}", lambda: unless_missing(
                {extension} - available, tool.__name__, partial(run_tool, tool)
            )


def sweeps(seed: int, count: int) -> Pieces:
    with Cluster() as cluster:
        for name, kind in SUBJECTS.items():
            yield f"--seed {seed} --count {count} --only {name}", lambda: in_new_installation(
                cluster, lambda *places: sweep(kind(*places), kind.faults, seed, count)
            )


def limits(seed: int, count: int) -> Pieces:
    with Cluster() as cluster:
        for case in CASES:
            yield f"--count {count or 200} --only {case.__name__}", lambda: in_new_installation(
                cluster, lambda hde, source, replica: case(hde, source, replica, count or 200)
            )


def upgrades(seed: int, count: int) -> Pieces:
    with Cluster() as cluster:
        for version, mode, case in itertools.product(upgrade.RELEASES, ("stop", "follow"), upgrade.CASES):
            yield f"--only {version}-{mode}-{case.__name__}", lambda: in_new_installation(
                cluster, partial(upgrade.run_case, case, version, mode)
            )


def mirrors(seed: int, count: int) -> Pieces:
    with Cluster() as cluster:
        for number in range(seed, seed + (count or 50)):
            yield f"--seed {number} --count 1", lambda: in_new_installation(
                cluster, partial(mirror.trial, seed=number, n_rounds=6)
            )


PARTS = {
    "histories": histories,
    "migrations": migrations,
    "mirror": mirrors,
    "faults": faults,
    "sweep": sweeps,
    "limits": limits,
    "upgrade": upgrades,
}


def run_part(name: str, seed: int, count: int, only: str) -> bool:
    tally: Counter[str] = Counter()
    began, n_failed = time.monotonic(), 0
    for options, piece in PARTS[name](seed, count):
        if only and not options.endswith(f"--only {only}"):
            continue
        try:
            tally.update(piece())
            print(f"{time.monotonic() - began:4.0f} s  passed: {name} {options}", flush=True)
        except AssertionError as error:
            print(f"{error}\nFAILED. To run it again: ./run soak {name} {options}", flush=True)
            n_failed += 1

    print(f"{name}: {n_failed} failed, in {time.monotonic() - began:.0f} s. What passed had:")
    print("".join(f"{number:>10,}  {what}\n" for what, number in sorted(tally.items())), flush=True)
    return n_failed == 0 and tally.total() > 0


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="./run soak", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", nargs="?", choices=PARTS, metavar="PART")
    parser.add_argument("--seed", type=int, default=0, help="the first seed (0)")
    parser.add_argument("--count", type=int, default=0, help="see above")
    parser.add_argument("--only", default="", metavar="NAME", help="one program of sweep, or one case of another part")
    options = parser.parse_args()
    if options.count < 0 or (options.count and not options.part):
        parser.error("--count takes a positive number, and goes with a PART")

    interrupt_on_sigterm()
    names = [options.part] if options.part else list(PARTS)
    passed = [run_part(name, options.seed, options.count, options.only) for name in names]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
