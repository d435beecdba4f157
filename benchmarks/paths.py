"""Recorded paths, beside deeptime's Bayesian intervals for the slowest timescale."""

import numpy as np
from deeptime.markov import TransitionCountEstimator
from deeptime.markov.msm import BayesianMSM

import pymc_gapdiag as gd
from benchmarks.common import QUIET, table, timed
from tests.chains import PAPER_CHAINS, relaxation_time, simulate, stationary_distribution

LENGTH, PATHS, DELTA = 10**6, 20, 0.05


def theirs(path):
    counts = TransitionCountEstimator(1, "effective").fit_fetch(path).submodel_largest()
    posterior = BayesianMSM(n_samples=100).fit_fetch(counts)
    times = [1 / (1 - np.exp(-1 / sample.timescales(1)[0])) for sample in posterior.samples]
    return np.quantile(times, [DELTA / 2, 1 - DELTA / 2])


def ours(path, size, logp):
    oracle = gd.from_path(path, size, logp=logp, reversible=True, lazy=True)
    result = gd.mixing_bounds(oracle, delta=DELTA, cores=1, **QUIET)
    return result.t_rel_lower.item(), result.t_rel_upper.item()


def rows():
    for name, matrix in PAPER_CHAINS.items():
        truth, logp = relaxation_time(matrix), np.log(stationary_distribution(matrix))
        paths = [
            simulate(matrix, LENGTH, np.random.default_rng(seed))[1000:] for seed in range(PATHS)
        ]
        methods = {
            "ours, with the density": lambda path, logp=logp: ours(path, len(logp), logp),
            "ours, without": lambda path, logp=logp: ours(path, len(logp), None),
            "deeptime": theirs,
        }
        for label, method in methods.items():
            intervals, seconds = zip(
                *(timed(lambda path=path, method=method: method(path)) for path in paths),
                strict=True,
            )
            lower, upper = np.transpose(intervals)
            covered = np.count_nonzero((lower <= truth) & (truth <= upper))
            yield (
                name,
                label,
                float(np.median(upper / lower)),
                f"{covered}/{PATHS}",
                float(np.median(seconds)),
            )


if __name__ == "__main__":
    table(
        f"Paths of {LENGTH:,} steps, at {1 - DELTA:.0%}",
        ["Chain", "Method", "Upper over lower", "Covered", "Seconds"],
        rows(),
    )
