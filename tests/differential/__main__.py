"""The long differential run: `make differential ARGS="--pairs 20000"`."""

import argparse
import asyncio
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.differential.histories import PAIRS_IN_A_HISTORY, history


def one_history(seed):
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(history(seed, Path(folder)))


def main():
    parser = argparse.ArgumentParser(description="Holds publishing and real runs to the definitions, on random edits.")
    parser.add_argument("--pairs", type=int, default=20_000, help="how many pairs of a program and an edit to try")
    parser.add_argument("--seed", type=int, default=0, help="of the first history; each later one has the next")
    parser.add_argument("--jobs", type=int, help="processes; by default one for each core")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + max(1, options.pairs // PAIRS_IN_A_HISTORY))
    counts = Counter()
    with ProcessPoolExecutor(options.jobs) as pool:
        for results in pool.map(one_history, seeds):
            counts += results.counts
            for kind, story in results.faults:
                counts[f"FAULT: {kind}"] += 1
                print(story, flush=True)
    for what, number in sorted(counts.items()):
        print(f"{number:>8,}  {what}")
    sys.exit(any(what.startswith("FAULT") for what in counts))


if __name__ == "__main__":
    main()
