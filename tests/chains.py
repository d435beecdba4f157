"""Chains with known answers, and those answers worked out without the package."""

import numba
import numpy as np
from scipy import linalg

import pymc_gapdiag as gd


def line(p, size=20):
    """The slides' lazy walk on a line, which holds at its ends."""
    matrix = np.eye(size) / 2
    for state in range(size):
        matrix[state, min(state + 1, size - 1)] += p / 2
        matrix[state, max(state - 1, 0)] += (1 - p) / 2
    return matrix


def regular_graph(degree, size=100, seed=0):
    """The lazy walk on a random simple graph that is a union of perfect matchings."""
    rng = np.random.default_rng(seed)
    adjacency = np.zeros((size, size))
    while adjacency.sum() < degree * size:
        left, right = rng.permutation(size).reshape(2, -1)
        if not adjacency[left, right].any():
            adjacency[left, right] = adjacency[right, left] = 1
    return (np.eye(size) + adjacency / degree) / 2


def ring_drift(size=20):
    return (np.eye(size) + np.roll(np.eye(size), 1, axis=1)) / 2


PAPER_CHAINS = {
    "line, p = 0.5": line(0.5),
    "line, p = 0.7": line(0.7),
    "line, p = 0.9": line(0.9),
    "5-regular": regular_graph(5),
    "10-regular": regular_graph(10),
}


def stationary_distribution(matrix):
    """By repeated squaring, which never subtracts and so keeps tiny masses."""
    power = (np.eye(len(matrix)) + matrix) / 2
    for _ in range(80):
        power = power @ power
        power /= power.sum(axis=1, keepdims=True)
    return power.mean(axis=0)


def relaxation_time(matrix):
    """The absolute relaxation time of a reversible matrix."""
    values = linalg.eigvalsh(np.sqrt(matrix * matrix.T))
    return 1 / (1 - np.abs(values[:-1]).max())


def poincare_time(matrix):
    root = np.sqrt(stationary_distribution(matrix))
    scaled = root[:, None] * matrix / root
    return 1 / (1 - linalg.eigvalsh((scaled + scaled.T) / 2)[-2])


def mixing_time(matrix, pi):
    """From the worst row, by repeated squaring."""

    def unmixed(power):
        return np.abs(power - pi).sum(axis=1).max() / 2 > 0.25

    def product(first, second):
        both = first @ second
        return both / both.sum(axis=1, keepdims=True)

    powers = [matrix]
    while unmixed(powers[-1]):
        if len(powers) > 1020:
            return np.inf
        powers.append(product(powers[-1], powers[-1]))
    time, reached = 0, np.eye(len(matrix))
    for exponent in reversed(range(len(powers))):
        if unmixed(later := product(reached, powers[exponent])):
            time, reached = time + 2**exponent, later
    return float(time + 1)


def python_step(matrix):
    reached = np.cumsum(matrix, axis=1)
    reached /= reached[:, -1:]

    def next_state(state, rng):
        return np.searchsorted(reached[state], rng.random(), side="right")

    return next_state


def numba_step(matrix):
    return numba.njit(python_step(matrix))


def simulate(matrix, length, rng):
    return _simulate(np.cumsum(matrix, axis=1), rng.random(length))


@numba.njit(cache=True)
def _simulate(reached, uniforms):
    path = np.zeros(len(uniforms), dtype=np.int64)
    for time in range(1, len(path)):
        row = reached[path[time - 1]]
        path[time] = np.searchsorted(row, uniforms[time] * row[-1], side="right")
    return path


def bounds(oracle, **options):
    return gd.mixing_bounds(oracle, **{"random_seed": 1, "progressbar": False} | options)


def published(oracle, **options):
    return gd.ucpi(oracle, **{"random_seed": 1, "progressbar": False} | options)


def holds(result, truth, name="t_rel"):
    """Whether a result's interval contains the truth, up to rounding."""
    return (
        result[f"{name}_lower"] <= truth * (1 + 1e-8)
        and truth * (1 - 1e-8) <= result[f"{name}_upper"]
    )
