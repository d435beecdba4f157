"""Run every method on random chains with exact answers, and count the wrong bounds.

    python -m benchmarks.coverage [--chains N] [--delta P] [--seed N] [--misses]

A large delta tests how it is spent. At a tiny one, such as 1e-6, any miss at all is a fault.
The exit code is 1 if any method misses too often, never says anything, or faults.
"""

import argparse
import sys
import time

from tests import battery


def run(count: int, delta: float, seed: int) -> list[battery.Outcome]:
    """``count`` chains of each small family, and fewer where a run is dear."""
    listed, unlisted = battery.LISTED_SOURCES, battery.UNLISTED_SOURCES
    small, wells, few = battery.SMALL_FAMILIES, battery.WELL_FAMILIES, max(count // 6, 1)
    transient = battery.TRANSIENT_FAMILIES, battery.TRANSIENT_SOURCES
    plans = [
        (small, listed, battery.ROUND_METHODS, range(count), [50, 1000, 10_000, 40_000]),
        (small, listed, battery.SEARCHES, range(max(few // 2, 1)), [20_000]),
        (battery.LARGE_FAMILIES, listed, battery.ROUND_METHODS, range(few), [100_000, 400_000]),
        (*transient, battery.ROUND_METHODS, range(count), [1000, 40_000, 200_000]),
        (small, (*listed, *unlisted), ["coupling"], range(count, count + few), [100_000]),
        (wells, unlisted, battery.METHODS, range(count), [5000, 40_000, 200_000]),
    ]
    return [
        battery.score(call)
        for plan in plans
        for call in battery.calls(*plan, delta=delta, seed=seed)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--chains", type=int, default=10, help="chains of each small family")
    parser.add_argument("--delta", type=float, default=battery.DELTA)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--misses", action="store_true", help="list the runs that missed")
    options = parser.parse_args()
    began = time.time()
    outcomes = run(options.chains, options.delta, options.seed)
    print(f"{len(outcomes):,} runs at delta={options.delta} in {time.time() - began:.0f} s\n")
    print(battery.table(outcomes), end="\n\n")
    for outcome in outcomes:
        if options.misses and (outcome.missed or outcome.contradicted):
            print(*outcome[:4], outcome.missed, "verdict" * outcome.contradicted, sep="; ")
    complaints = battery.complaints(outcomes, options.delta)
    print("\n".join(complaints) or "No complaints.")
    return 1 if complaints else 0


if __name__ == "__main__":
    sys.exit(main())
