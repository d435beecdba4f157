"""Clusterings to start from, made from the data alone."""

import numpy as np
from numba import njit

from pymc_gapdiag.oracles import clock
from pymc_gapdiag.oracles.base import Array

from .model import Mixture

_LLOYD_STEPS = 3
#: How seeds are picked: anywhere, in proportion to squared distance (k-means++), or farthest first.
_ANYWHERE, _SPREAD, _FARTHEST = 0, 1, 2
#: Seeds beyond this number cost time, and make clusters that the sampler would find by itself.
_MAX_SEEDS = 256


def dispersed(mixture: Mixture, count: int, rng: np.random.Generator) -> Array:
    """Good clusterings, poor ones and blind ones, interleaved."""
    rows = np.empty((count, len(mixture.points)), dtype=mixture.label_type)
    for number in range(count):
        clock.checkpoint()
        labels = _start(mixture, number, rng)
        rows[number] = rng.permutation(mixture.slots)[labels]
    return rows


def _start(mixture: Mixture, number: int, rng: np.random.Generator) -> Array:
    points, kind = mixture.points, number % 8
    most = min(mixture.slots, len(points), _MAX_SEEDS)
    if number == 1 or most == 1:
        return np.zeros(len(points), dtype=np.int64)
    if kind == 2:
        return rng.integers(mixture.slots, size=len(points))
    if kind in (0, 4):
        return _k_means(points, most, _FARTHEST if kind == 0 else _SPREAD, rng)[0]
    if kind in (3, 7):
        labels = rng.permutation(most)[_k_means(points, most, _SPREAD, rng)[0]]
        # Two clusters become one. The spare component stays empty, or takes half of a third.
        labels = np.minimum(labels, most - 2)
        return labels if kind == 3 else _split(points, labels, most - 1, rng)
    if kind == 5:
        # Finer groups than there are components, merged at random.
        return rng.integers(most, size=2 * most)[_k_means(points, 2 * most, _SPREAD, rng)[0]]
    if kind == 6:
        return _seeded(points, _ANYWHERE, rng.random(most))
    return _k_means(points, int(rng.integers(2, most + 1)), _SPREAD, rng)[0]


def _split(points: Array, labels: Array, spare: int, rng: np.random.Generator) -> Array:
    """Cut the first cluster in half, along a random direction."""
    members = np.flatnonzero(labels == labels.min())
    order = np.argsort(points[members] @ rng.standard_normal(points.shape[1]))
    labels[members[order[: len(order) // 2]]] = spare
    return labels


def landmarks(points: Array, count: int) -> Array:
    """Up to ``count`` points that lie in the middle of different parts of the data."""
    labels, distances = _k_means(points, count, _FARTHEST, np.random.default_rng(0))
    order = np.argsort(distances, kind="stable")
    return np.sort(order[np.unique(labels[order], return_index=True)[1]])


def _k_means(points: Array, count: int, rule: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Labels, and each point's squared distance from its centre."""
    labels = _seeded(points, rule, rng.random(count))
    for _ in range(_LLOYD_STEPS):
        distances = _reassign(points, labels, count)
    return labels, distances


@njit(cache=True, nogil=True)
def _seeded(points: Array, rule: int, uniforms: Array) -> Array:
    """Pick a seed for each of ``uniforms``, and label each point by the nearest one."""
    n = len(points)
    labels, distances = np.zeros(n, dtype=np.int64), np.full(n, np.inf)
    for label, uniform in enumerate(uniforms):
        if label == 0 or rule == _ANYWHERE:
            seed = int(uniform * n)
        elif rule == _SPREAD:
            running = np.cumsum(distances)
            seed = int(np.searchsorted(running, uniform * running[-1]))
        else:
            seed = int(distances.argmax())
        _claim(points, points[seed], label, labels, distances)
    return labels


@njit(cache=True, nogil=True)
def _reassign(points: Array, labels: Array, count: int) -> Array:
    """One step of Lloyd's algorithm, in place."""
    sums, sizes = np.zeros((count, points.shape[1])), np.bincount(labels)
    for point in range(len(points)):
        for axis in range(points.shape[1]):
            sums[labels[point], axis] += points[point, axis]
    distances = np.full(len(points), np.inf)
    for label in np.flatnonzero(sizes):
        _claim(points, sums[label] / sizes[label], label, labels, distances)
    return distances


@njit(cache=True, nogil=True)
def _claim(points: Array, centre: Array, label: int, labels: Array, distances: Array) -> None:
    """Give a centre the points that have no nearer one yet."""
    for point in range(len(points)):
        distance = 0.0
        for axis in range(len(centre)):
            distance += (points[point, axis] - centre[axis]) ** 2
        if distance < distances[point]:
            labels[point], distances[point] = label, distance
