"""Figures for the mixture sampler, as Markdown tables.

Run ``python -m benchmarks.mixture [speed] [drift] [prism] [triangle] [experiment]``.
"""

import math
import sys
import time

import numpy as np
from numba import njit

import pymc_gapdiag as gd
from benchmarks.common import QUIET, table
from pymc_gapdiag.mixture import kernel
from pymc_gapdiag.oracles.base import Stream

EXPERIMENT = {"alpha": 1.5, "sigma": 0.5, "sigma0": 5.0}
#: With the means this close together, clusters overlap and most updates move their point.
OVERLAPPING = EXPERIMENT | {"sigma0": 0.2}
#: A chain is on a plateau while its log density is this far under that of the true clustering.
PLATEAU_DEPTH = 100
#: Of the seeds 0 to 299, this one's data have the longest plateau.
STICKIEST_SEED = 150


@njit
def plain_loop(data, labels, k, alpha, sigma, sigma0, steps):
    """Keeps each cluster's count and sum, and works everything else out at each update."""
    n, d = data.shape
    counts, sums, weights = np.zeros(k), np.zeros((k, d)), np.empty(k)
    for point in range(n):
        counts[labels[point]] += 1
        sums[labels[point]] += data[point]
    for _ in range(steps):
        point = np.random.randint(n)  # noqa: NPY002
        counts[labels[point]] -= 1
        for axis in range(d):
            sums[labels[point], axis] -= data[point, axis]
        for label in range(k):
            v = 1 / (1 / sigma0**2 + counts[label] / sigma**2)
            shrink, variance, squares = v / sigma**2, v + sigma**2, 0.0
            for axis in range(d):
                squares += (data[point, axis] - shrink * sums[label, axis]) ** 2
            weights[label] = math.log(alpha + counts[label])
            weights[label] -= (d * math.log(variance) + squares / variance) / 2
        top, total = weights.max(), 0.0
        for label in range(k):
            total += math.exp(weights[label] - top)
            weights[label] = total
        chosen = np.searchsorted(weights, np.random.random() * total)  # noqa: NPY002
        labels[point] = chosen
        counts[chosen] += 1
        for axis in range(d):
            sums[chosen, axis] += data[point, axis]


def nanoseconds(run, steps=2_000_000):
    """The best of three runs, per step, after one that compiles."""
    times = []
    for _ in range(4):
        began = time.perf_counter()
        run(steps)
        times.append(time.perf_counter() - began)
    return 1e9 * min(times[1:]) / steps


def experiment_oracle(seed=0, n=500, settings=EXPERIMENT, projected=True):
    data, labels = gd.mixture_data(n, 10, 10, random_seed=seed, **settings)
    return gd.mixture_gibbs(data, 10, projected=projected, **settings), labels


def speed_row(name, n, settings):
    oracle, labels = experiment_oracle(n=n, settings=settings)
    stream, data = Stream(np.random.default_rng(0)), oracle.settings.data
    ours = nanoseconds(lambda steps: oracle.step(labels[None], stream, steps))
    plain = nanoseconds(lambda steps: plain_loop(data, labels, 10, *settings.values(), steps))
    return name, n, ours, plain, plain / ours


def speed():
    cases = [("write-up", n, EXPERIMENT) for n in (500, 5_000, 50_000)]
    table(
        "One update, k = d = 10",
        ["data", "n", "mixture_gibbs (ns)", "plain numba loop (ns)", "ratio"],
        (speed_row(*case) for case in [*cases, ("overlapping", 500, OVERLAPPING)]),
    )


def drift_row(steps):
    oracle, labels = experiment_oracle(settings=OVERLAPPING)
    mixture, start = oracle.mixture, oracle.states_of(labels[None])
    clusters, end = kernel.Clusters.blank(mixture), np.empty_like(start[None])
    kernel.walk(mixture, clusters, start, np.array([steps]), np.uint64(1), end)
    exact = [[math.fsum(axis) for axis in mixture.points[end[0, 0] == j].T] for j in range(10)]
    errors = (
        np.abs(sums - exact).max() for sums in (clusters.sums + clusters.residues, clusters.sums)
    )
    return f"{steps:.0e}", *errors


def drift():
    table(
        "Largest error of a running sum, in units of σ, on overlapping clusters",
        ["updates", "as kept", "without compensation"],
        map(drift_row, (10**7, 10**9)),
    )


def certified(check, *arguments, **options):
    """The verdict, the bound, the estimator that gave it, and the seconds that it took."""
    began = time.perf_counter()
    result = check(*arguments, **options, **QUIET)
    by_estimator = result.get("estimator_t_mix_lower")
    best = "none" if by_estimator is None else by_estimator.idxmax().item()
    return result["verdict"].item(), result["t_mix_lower"].item(), best, time.perf_counter() - began


def theorem_row(build, n, r, alpha):
    theorem = build(n, r, alpha=alpha, sigma=1, sigma0=r)
    verdict, bound, *rest = certified(gd.mixing_bounds, theorem.oracle)
    return n, r, alpha, theorem.t_mix_lower, bound, bound / theorem.t_mix_lower, verdict, *rest


def theorem_table(title, build, cases):
    header = ["n per group", "r/σ", "α", "theorem", "t_mix_lower", "ratio", "verdict", "by", "s"]
    table(f"{title}, σ₀ = r, in updates", header, (theorem_row(build, *case) for case in cases))


def prism():
    cases = [(n, r, 1) for n in (20, 100) for r in (6, 8, 10, 12)]
    theorem_table("Prism", gd.prism_theorem, [*cases, (1000, 8, 1), (1000, 12, 1)])


def triangle():
    cases = [(100, 30, 5), (200, 40, 8), (500, 40, 6), (100, 40, 10)]
    theorem_table("Triangle", gd.triangle_theorem, cases)


def plateaus(seed, chains=200, draws=500):
    """For chains from random labels: the draws on a plateau, its depth, and the run's labels."""
    oracle, labels = experiment_oracle(seed)
    idata = gd.sample_mixture(oracle, draws, tune=0, chains=chains, **QUIET)
    depth = oracle.log_density(labels[None]) - idata["posterior"]["log_density"].to_numpy()
    lengths = (depth > PLATEAU_DEPTH).sum(axis=1)
    longest = lengths.argmax()
    middle = lengths[longest] // 2
    pair = idata["sample_stats"]["labels"].to_numpy()[[longest, lengths.argmin()], [middle, -1]]
    return lengths, depth[longest, middle], pair


def experiment():
    found = {seed: plateaus(seed) for seed in (0, 1, 2, STICKIEST_SEED)}
    table(
        "The experiment: updates on a plateau, over 200 chains of 250,000 from random labels",
        ["data seed", "median", "90%", "longest", "depth of the longest (nats)"],
        (
            (seed, *(500 * np.quantile(lengths, [0.5, 0.9, 1])), depth)
            for seed, (lengths, depth, _) in found.items()
        ),
    )
    table(
        "The experiment: certificates, in updates",
        ["data seed", "sampler", "judged", "verdict", "t_mix_lower", "by", "s"],
        certificate_rows(found[STICKIEST_SEED][2]),
    )


def certificate_rows(pair):
    for seed in (0, STICKIEST_SEED):
        for name in ("labelled", "projected"):
            oracle, _ = experiment_oracle(seed, projected=name == "projected")
            yield seed, name, "1000 draws, data alone", *certified(gd.mixing_bounds, oracle)
    for draws in (50, 100, 200):
        idata = gd.sample_mixture(oracle, draws, tune=0, chains=2, starts=pair, **QUIET)
        outcome = certified(gd.check_mixing, idata, method="separation")
        yield seed, name, f"{draws} draws, one chain on the plateau", *outcome


if __name__ == "__main__":
    sections = {each.__name__: each for each in (speed, drift, prism, triangle, experiment)}
    for name in sys.argv[1:] or sections:
        sections[name]()
