"""The mixture by brute force, without the formulas that the oracle uses."""

import itertools
import math
from fractions import Fraction

import numpy as np
from scipy import special, stats

import pymc_gapdiag as gd

SETTINGS = {"alpha": 0.7, "sigma": 0.8, "sigma0": 2.0}
QUIET = {"random_seed": 1, "cores": 1, "progressbar": False}


def points(n, d=2, seed=0):
    return np.random.default_rng(seed).normal(1, 1.5, (n, d))


def small(n=5, k=3, projected=True):
    return gd.mixture_gibbs(points(n), k, projected=projected, **SETTINGS)


def log_joint(data, labels, k, alpha, sigma, sigma0):
    """Along each axis, points with the same label are jointly Gaussian."""
    labels = np.asarray(labels)
    covariance = sigma**2 * np.eye(len(labels)) + sigma0**2 * (labels[:, None] == labels)
    counts = np.bincount(labels, minlength=k)
    prior = special.gammaln(counts + alpha).sum() - k * special.gammaln(alpha)
    prior += special.gammaln(k * alpha) - special.gammaln(k * alpha + len(labels))
    return prior + np.sum(stats.multivariate_normal(cov=covariance).logpdf(data.T))


def rational_log_pi(values, rows, sigma0):
    """The labelled law in one dimension at alpha = sigma = 1, with no rounding in the squares."""
    terms = []
    for row in rows:
        blocks = [[Fraction(x) for x in values[row == label]] for label in set(row)]
        explained = sum(sum(b) ** 2 / (len(b) + 1 / Fraction(sigma0) ** 2) for b in blocks)
        rest = sum(math.lgamma(len(b) + 1) - math.log1p(len(b) * sigma0**2) / 2 for b in blocks)
        terms.append((explained / 2, rest))
    top = max(explained for explained, _ in terms)
    return special.log_softmax([float(explained - top) + rest for explained, rest in terms])


def labelled_chain(data, k):
    """All labellings in order, their log joint density, and the heat-bath matrix."""
    rows = list(itertools.product(range(k), repeat=len(data)))
    index = {row: number for number, row in enumerate(rows)}
    heights = np.array([log_joint(data, row, k, **SETTINGS) for row in rows])
    matrix = np.zeros((len(rows), len(rows)))
    for row, point in itertools.product(rows, range(len(data))):
        targets = [index[(*row[:point], label, *row[point + 1 :])] for label in range(k)]
        matrix[index[row], targets] += special.softmax(heights[targets]) / len(data)
    return np.array(rows), heights, matrix


def lumping(rows):
    """Which partition each labelling is, as a 0/1 matrix with the partitions in order."""
    named = [[list(dict.fromkeys(row)).index(label) for label in row] for row in rows.tolist()]
    partitions, which = np.unique(named, axis=0, return_inverse=True)
    return partitions, np.eye(len(partitions))[which]


def mixing_time(matrix, log_pi):
    """By repeated squaring and bisection."""

    def mixed(power):
        return np.abs(power - np.exp(log_pi)).sum(axis=1).max() / 2 <= 0.25

    powers = [matrix]
    while not mixed(powers[-1]):
        powers.append(powers[-1] @ powers[-1])
    time, reached = 0, np.eye(len(matrix))
    for exponent in reversed(range(len(powers))):
        if not mixed(further := reached @ powers[exponent]):
            time, reached = time + 2**exponent, further
    return time + 1
