"""Long runs, and replays. In tests/: python -m simulation --steps 1000000"""

import argparse
import logging
import sys
import tempfile
from collections import Counter
from pathlib import Path

import giveway
from simulation.driver import STEPS, simulate
from simulation.naive.world import Violation


def main():
    parser = argparse.ArgumentParser(prog="python -m simulation", description=__doc__)
    parser.add_argument("--steps", type=int, default=20_000, help="in all")
    parser.add_argument("--seed", type=int, default=0, help="the first; the others count up")
    parser.add_argument("--length", type=int, default=STEPS, help="steps for each seed")
    parser.add_argument("--keep-going", action="store_true", help="list every seed that fails")
    parser.add_argument("--crowded", action="store_true", help="look for starvation under load")
    options = parser.parse_args()
    # Failed commits are logged with no traceback, and here they are meant to happen.
    logging.getLogger("giveway").addFilter(lambda record: bool(record.exc_info))
    seeds = range(options.seed, options.seed - (-options.steps // options.length))
    tally = Counter()
    with tempfile.TemporaryDirectory() as folder:
        client = giveway.App(str(Path(folder, "simulation.db"))).client
        for seed in seeds:
            try:
                tally += simulate(client.db, seed, options.length, crowded=options.crowded)
            except Violation as violation:
                tally["failed seeds"] += 1
                if not options.keep_going:
                    print(*violation.__notes__, violation, sep="\n")
                    break
                print(str(violation).partition("\n")[0], flush=True)
        client.close()
    print(", ".join(f"{name} {count:,}" for name, count in sorted(tally.items())))
    return bool(tally["failed seeds"])


if __name__ == "__main__":
    sys.exit(main())
