"""./run soak: the property test, for as many seeds as there is time for."""

import argparse
import sys
from collections import Counter

from harness import Cluster, Hde, interrupt_on_sigterm, scratch_folder

from .trial import MODES, trial

SEEDS_PER_TRIAL = 20


def run_trial(cluster: Cluster, first: int) -> Counter[str]:
    seeds, mode = range(first, first + SEEDS_PER_TRIAL), MODES[first // SEEDS_PER_TRIAL % len(MODES)]
    with cluster.database() as source, cluster.database() as merged, cluster.database() as unmerged:
        with scratch_folder("soak") as folder, Hde(folder) as hde:
            try:
                return trial(hde, source, merged, unmerged, seeds, mode)
            except AssertionError as error:
                print(f"{error}\nTo run it again: ./run soak --first {first} --seeds {SEEDS_PER_TRIAL}", flush=True)
                return Counter(failed=1)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run soak", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed (0)")
    parser.add_argument("--seeds", type=int, default=3000, help="how many (3000)")
    options = parser.parse_args()

    interrupt_on_sigterm()
    tally: Counter[str] = Counter()
    with Cluster({"fsync": "off"}) as cluster:
        for first in range(options.first, options.first + options.seeds, SEEDS_PER_TRIAL):
            tally += run_trial(cluster, first)
            print(f"Seeds up to {first + SEEDS_PER_TRIAL - 1}: {tally['failed']} trials failed.", flush=True)

    print(", ".join(f"{count} {what}" for what, count in sorted(tally.items())))
    return 1 if tally["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
