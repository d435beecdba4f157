"""Judge the default check on random runs whose posteriors are known exactly.

    python -m benchmarks.runs [--models N] [--runs N] [--seed N] [--processes N] [FAMILY ...]

The exit code is 1 on a wrong pass or bound, a crash, or false alarms on over 1% of healthy runs.
"""

import argparse
import itertools
import logging
import sys
from concurrent.futures import ProcessPoolExecutor

from benchmarks.common import table
from tests import run_battery


def outcomes_of(family, seed, runs):
    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    outcomes = run_battery.of_one_model(family, seed, runs)
    for each in (each for each in outcomes if each.fault):
        print(each.fault, *each[:4], sep="; ", file=sys.stderr, flush=True)
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("families", nargs="*")
    parser.add_argument("--models", type=int, default=10, help="models of each family")
    parser.add_argument("--runs", type=int, default=6, help="runs of each model")
    parser.add_argument("--seed", type=int, default=0, help="that of the first model")
    parser.add_argument("--processes", type=int, default=2)
    options = parser.parse_args()
    families = [
        each
        for each in run_battery.FAMILIES
        if each.__name__ in (options.families or each.__name__)
    ]
    seeds = range(options.seed, options.seed + options.models)
    with ProcessPoolExecutor(options.processes) as pool:
        jobs = [
            pool.submit(outcomes_of, family, seed, options.runs)
            for seed, family in itertools.product(seeds, families)
        ]
        outcomes = [each for job in jobs for each in job.result()]
    total = run_battery.tally(outcomes)
    rows = [
        [name, *run_battery.tally([each for each in outcomes if each.family == name]).values()]
        for name in (family.__name__ for family in families)
    ]
    table("Runs with exact posteriors", ["family", *total], [*rows, ["all", *total.values()]])
    return int(
        total["wrong pass"] + total["wrong bound"] + total["crash"] > 0
        or total["false alarm"] > 0.01 * total["must pass"]
    )


if __name__ == "__main__":
    sys.exit(main())
