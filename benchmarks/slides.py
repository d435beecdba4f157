"""The tables of Combes and Touati (2019), and the tighter methods on the same chains."""

import numpy as np

import pymc_gapdiag as gd
from benchmarks.common import table
from tests.chains import PAPER_CHAINS, numba_step, relaxation_time, stationary_distribution

SEEDS = range(21)
#: The slides' relaxation-time bounds at 1e4, ..., 1e8 transitions. Their graphs are not ours.
SLIDES = {
    "line, p = 0.5": ("inf", "inf", 272, 176, 154),
    "line, p = 0.7": ("inf", 151, 45, 32, 27),
    "line, p = 0.9": ("inf", 69, 16, 10, 8),
    "5-regular": ("inf", "inf", 49, 24, 15),
    "10-regular": ("inf", 26, 47, 17, 10),
}


def median(call, oracle, field="t_rel_upper", **options):
    return float(
        np.median(
            [call(oracle, random_seed=seed, progressbar=False, **options)[field] for seed in SEEDS]
        )
    )


def published():
    for name, matrix in PAPER_CHAINS.items():
        oracle = gd.from_matrix(matrix)
        cells = (
            f"{median(gd.ucpi, oracle, budget=10**power):.3g} ({theirs})"
            for power, theirs in enumerate(SLIDES[name], 4)
        )
        yield name, relaxation_time(matrix), *cells


def tuned():
    """How many times fewer transitions reach the published bound, at the published δ."""
    savings, factors = [], 2.0 ** np.arange(-1, 6)
    for name, matrix in PAPER_CHAINS.items():
        oracle, row = gd.from_matrix(matrix), []
        for budget in (10**6, 10**7):
            goal = median(gd.ucpi, oracle, budget=budget)
            ours = [
                median(
                    gd.mixing_bounds,
                    oracle,
                    method="ucpi",
                    budget=int(budget / factor),
                    delta=budget**-0.5,
                )
                for factor in factors
            ]
            row.append(
                float(
                    np.exp(np.interp(-1 / goal, -1 / np.maximum.accumulate(ours), np.log(factors)))
                )
            )
        savings.append(row)
        yield name, *row
    yield "geometric mean", *np.exp(np.log(savings).mean(axis=0)).tolist()


def black_boxes():
    for name, matrix in PAPER_CHAINS.items():
        oracle = gd.from_function(
            numba_step(matrix),
            len(matrix),
            logp=np.log(stationary_distribution(matrix)),
            reversible=True,
            lazy=True,
        )
        truth = relaxation_time(matrix)
        lower, upper = (
            median(gd.mixing_bounds, oracle, side, budget=1e6)
            for side in ("t_rel_lower", "t_rel_upper")
        )
        yield (
            name,
            lower / truth,
            upper / truth,
            median(gd.ucpi, oracle, budget=1e6, delta=0.01) / truth,
        )


if __name__ == "__main__":
    table(
        "Published UCPI: median bound, and the slides' in brackets",
        ["Chain", "True `t_rel`", "1e4", "1e5", "1e6", "1e7", "1e8"],
        published(),
    )
    table(
        "Tuned UCPI: times fewer transitions for the published bound",
        ["Chain", "At 1e6", "At 1e7"],
        tuned(),
    )
    table(
        "Black boxes with a density, 1e6 transitions, δ = 0.01: bound over truth",
        ["Chain", "`auto`, lower", "`auto`, upper", "Published UCPI"],
        black_boxes(),
    )
