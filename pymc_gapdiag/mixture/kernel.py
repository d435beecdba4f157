"""The compiled update: pick a point, and draw its label given all the others.

Each cluster's predictive mean is kept, and changes only when a point moves, so an update costs
O(k·d) whatever n is. The projected sampler runs on labels too, and forgets them when it reports.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from pymc_gapdiag.oracles.base import Array
from pymc_gapdiag.oracles.bits import next_bits, to_uniform, wide_product

from .model import Mixture

#: Distances are summed for this many clusters at once, so that the additions overlap.
_GROUP = 4
#: A rival this many nats behind takes a share of the unit interval that is known to be small.
_FAR_BEHIND = 12.0
_FAR_SHARE = 2 * math.exp(-_FAR_BEHIND)
#: A weight this far behind is lost when it is added to the leading one.
NEGLIGIBLE = -45.0

# Nothing here allocates, and counting references to the arrays would take most of the time.
_compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"}, _nrt=False)
_inlined = njit(error_model="numpy", fastmath={"contract"}, forceinline=True, _nrt=False)


class Clusters(NamedTuple):
    """One chain's labels, and what is kept up to date about each cluster."""

    labels: Array
    sizes: Array
    sums: Array
    #: What rounding has taken from ``sums``. With it they are good to 32 digits, and do not drift.
    residues: Array
    #: Predictive means, by axis and then cluster.
    means: Array
    #: Room for the weights of one update.
    weights: Array
    #: One entry: how many clusters are not empty.
    occupied: Array

    @classmethod
    def blank(cls, mixture: Mixture) -> Clusters:
        (n, d), slots = mixture.points.shape, mixture.slots
        padded = slots + -slots % _GROUP
        return cls(
            np.zeros(n, dtype=mixture.label_type),
            np.zeros(slots, dtype=np.int64),
            np.zeros((slots, d)),
            np.zeros((slots, d)),
            np.zeros((d, padded)),
            np.zeros(padded),
            np.zeros(1, dtype=np.int64),
        )


@_compiled
def walk(
    mixture: Mixture,
    clusters: Clusters,
    starts: Array,
    lengths: Array,
    counter: np.uint64,
    trace: Array,
) -> np.uint64:
    """Fill ``trace[i, path]`` with the labels after ``lengths[i]`` updates. Returns the counter."""
    for path in range(len(starts)):
        load(mixture, clusters, starts[path])
        done = 0
        for row in range(len(lengths)):
            for _ in range(lengths[row] - done):
                counter = _update(mixture, clusters, counter)
            done = lengths[row]
            for point in range(len(clusters.labels)):
                trace[row, path, point] = clusters.labels[point]
    return counter


@_compiled
def weigh_all(mixture: Mixture, clusters: Clusters, rows: Array, log_weights: Array) -> None:
    """Fill ``log_weights[row, point, label]`` with each point's conditional, up to a factor."""
    for row in range(len(rows)):
        load(mixture, clusters, rows[row])
        for point in range(len(clusters.labels)):
            weigh(mixture, clusters, np.uint64(point))
            for label in range(mixture.slots):
                log_weights[row, point, label] = clusters.weights[label]


@_inlined
def _update(mixture: Mixture, clusters: Clusters, counter: np.uint64) -> np.uint64:
    """Two random numbers whatever happens, so that coupled chains stay in step."""
    counter, bits = next_bits(counter)
    point, _ = wide_product(bits, np.uint64(len(clusters.labels)))
    counter, bits = next_bits(counter)
    old = np.uint64(clusters.labels[point])
    weigh(mixture, clusters, point)
    move(mixture, clusters, point, _choose(clusters.weights, mixture.slots, old, to_uniform(bits)))
    return counter


@_inlined
def move(mixture: Mixture, clusters: Clusters, point: np.uint64, new: np.uint64) -> None:
    old = np.uint64(clusters.labels[point])
    if new != old:
        clusters.labels[point] = new
        _count(mixture, clusters, point, old, -1)
        _count(mixture, clusters, point, new, 1)
        _predict(mixture, clusters, old)
        _predict(mixture, clusters, new)


@_inlined
def weigh(mixture: Mixture, clusters: Clusters, point: np.uint64) -> None:
    """The log weight of each label, with the point taken out of its own cluster."""
    weights, sizes, own = clusters.weights, clusters.sizes, np.uint64(clusters.labels[point])
    _square_distances(mixture.points, point, clusters.means, weights)
    others = np.uint64(sizes[own] - 1)
    if others:
        # Without the point, the mean lies further from it by this factor.
        own_distance = weights[own] * (1 + 1 / (mixture.kappa + others)) ** 2
    else:
        own_distance = 0.0
        for axis in range(len(mixture.origin)):
            own_distance += (mixture.points[point, axis] - mixture.origin[axis]) ** 2
    for label in range(np.uint64(mixture.slots)):
        weights[label] = _log_weight(mixture, np.uint64(sizes[label]), weights[label])
    weights[own] = _log_weight(mixture, others, own_distance)
    if mixture.log_vacancy[0] > 0:
        # There are more components than slots. The vacant ones are counted without the point.
        log_vacancy = mixture.log_vacancy[clusters.occupied[0] - (others == 0)]
        for label in range(np.uint64(mixture.slots)):
            if sizes[label] == (label == own):
                weights[label] += log_vacancy


@_inlined
def _log_weight(mixture: Mixture, size: np.uint64, square_distance: float) -> float:
    return mixture.log_peak[size] - mixture.steepness[size] * square_distance


@_inlined
def _square_distances(points: Array, point: np.uint64, means: Array, distances: Array) -> None:
    one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
    for group in range(len(distances) // _GROUP):
        label = np.uint64(_GROUP * group)
        first = second = third = fourth = 0.0
        for axis in range(np.uint64(len(means))):
            value = points[point, axis]
            first += (value - means[axis, label]) ** 2
            second += (value - means[axis, label + one]) ** 2
            third += (value - means[axis, label + two]) ** 2
            fourth += (value - means[axis, label + three]) ** 2
        distances[label], distances[label + one] = first, second
        distances[label + two], distances[label + three] = third, fourth


@_inlined
def _choose(weights: Array, slots: int, own: np.uint64, uniform: float) -> np.uint64:
    """Invert the distribution function of the log weights, with as few exponentials as it takes."""
    contenders, limit, margin = 0, weights[own] - _FAR_BEHIND, slots * _FAR_SHARE
    for label in range(np.uint64(slots)):
        contenders += weights[label] >= limit
    if contenders == 1 and margin < uniform < 1 - margin:
        return own
    top, total = weights[own], 0.0
    for label in range(np.uint64(slots)):
        top = max(top, weights[label])
    for label in range(np.uint64(slots)):
        if weights[label] - top > NEGLIGIBLE:
            total += math.exp(weights[label] - top)
        weights[label] = total
    chosen = 0
    for label in range(np.uint64(slots - 1)):
        chosen += weights[label] < uniform * total
    return np.uint64(chosen)


@_compiled
def load(mixture: Mixture, clusters: Clusters, labels: Array) -> None:
    clusters.occupied[0] = 0
    for label in range(np.uint64(mixture.slots)):
        clusters.sizes[label] = 0
        for axis in range(len(mixture.origin)):
            clusters.sums[label, axis] = clusters.residues[label, axis] = 0.0
    for point in range(np.uint64(len(labels))):
        clusters.labels[point] = labels[point]
        _count(mixture, clusters, point, np.uint64(labels[point]), 1)
    for label in range(np.uint64(mixture.slots)):
        _predict(mixture, clusters, label)


@_inlined
def _count(
    mixture: Mixture, clusters: Clusters, point: np.uint64, label: np.uint64, sign: int
) -> None:
    """Add a point to a cluster or take it out, by Knuth's error-free sum."""
    size = clusters.sizes[label]
    clusters.sizes[label] = size + sign
    clusters.occupied[0] += (size == 0) - (size + sign == 0)
    for axis in range(np.uint64(len(mixture.origin))):
        before, term = clusters.sums[label, axis], sign * mixture.points[point, axis]
        after = before + term
        taken = after - before
        clusters.residues[label, axis] += (before - (after - taken)) + (term - taken)
        clusters.sums[label, axis] = after


@_inlined
def _predict(mixture: Mixture, clusters: Clusters, label: np.uint64) -> None:
    share = 1 / (mixture.kappa + clusters.sizes[label])
    for axis in range(np.uint64(len(mixture.origin))):
        if clusters.sizes[label] == 0:
            # A vague prior would magnify whatever is left of an empty cluster's sum.
            clusters.sums[label, axis] = clusters.residues[label, axis] = 0.0
        total = clusters.sums[label, axis] + clusters.residues[label, axis]
        clusters.means[axis, label] = share * (mixture.kappa * mixture.origin[axis] + total)
