"""Jumps between the clusters of a run, after smart darting (Andricioaei et al., 2001).

A step that hops between modes sets their weights, and only a kernel that hops too can dispute them.
"""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.cluster.vq import kmeans2

from pymc_gapdiag.adapters.model.target import Target
from pymc_gapdiag.oracles.base import Array

from .moves import either

#: A mode that is cut in several does no harm, so the count need not be right.
_CLUSTERS, _LEAST_MEMBERS, _MOST_ROWS = 4, 10, 4000
_MOST_DARTS = 64
#: A column gets a dart if the trusted kernel takes over this many steps to cross its range.
_SLOW = 10
#: Clusters differ in a column if their means are this many sd apart, or their log sd this far.
_SHIFT, _STRETCH = 0.5, 0.4


class Dart(NamedTuple):
    """Carries a row to the like place in another cluster, and trades their usual integers."""

    target: Target
    #: The column that tells the clusters apart, and all in which they differ.
    key: int
    columns: Array
    #: By cluster and column of the row. An integer has its median, and the scale 1.
    centres: Array
    scales: Array

    @classmethod
    def fitted(cls, target: Target, key: int, run: Array, rng: np.random.Generator) -> Dart | None:
        count, integer = min(len(np.unique(run[:, key])), _CLUSTERS), target.layout.integer
        with warnings.catch_warnings(action="ignore"):  # of a cluster that is left empty
            labels = kmeans2(run[:, key], count, minit="++", rng=rng)[1]
        sizes = np.bincount(labels)
        clusters = [run[labels == each] for each in np.flatnonzero(sizes >= _LEAST_MEMBERS)]
        if len(clusters) < 2:
            return None
        means, sd = (np.array([f(each, axis=0) for each in clusters]) for f in (np.mean, np.std))
        noise = 4 / np.sqrt(min(map(len, clusters)))
        scales = np.where(integer | (sd == 0).any(axis=0), 1, sd)
        differ = np.ptp(means, axis=0) > (_SHIFT + noise) * sd.max(axis=0)
        differ |= np.ptp(np.log(scales), axis=0) > _STRETCH + noise
        differ[key] = True
        if integer[key] and differ.sum() == 1:
            # The sweeps make that move already.
            return None
        medians = [np.quantile(each, 0.5, axis=0, method="lower") for each in clusters]
        return cls(target, key, np.flatnonzero(differ), np.where(integer, medians, means), scales)

    def step(self, row: Array, rng: np.random.Generator) -> Array:
        count, columns = len(self.centres), self.columns
        here = self._cluster_of(row)
        there = (here + rng.integers(1, count)) % count
        value, old, new = row[columns], self.centres[here, columns], self.centres[there, columns]
        stretch = self.scales[there, columns] / self.scales[here, columns]
        traded = np.where(value == old, new, np.where(value == new, old, value))
        both, integer = np.array([row, row]), self.target.layout.integer[columns]
        both[1, columns] = np.where(integer, traded, new + stretch * (value - old))
        # From any other cluster, no dart would lead back.
        if self._cluster_of(both[1]) != there:
            return row
        jacobians = np.array([0, np.log(stretch).sum()])
        return either(both, self.target.log_density(both) + jacobians, rng)

    def _cluster_of(self, row: Array) -> int:
        return int(np.abs(self.centres[:, self.key] - row[self.key]).argmin())


def darts(
    target: Target, columns: Array, run: Array, own: Array, rng: np.random.Generator
) -> list[Dart]:
    """For those of its columns in which the trusted kernel's ``own`` path cannot follow the run."""
    run, found = run[:: len(run) // _MOST_ROWS + 1], list[Dart]()
    # One lucky crossing must not pass for mixing.
    thirds = np.array_split(np.diff(own[:, columns], axis=0) ** 2, 3)
    jumps = np.median([each.mean(axis=0) for each in thirds], axis=0)
    times = 2 * run[:, columns].var(axis=0) / np.maximum(jumps, 1e-300)
    # An integer parts its clusters more cleanly, and a dart speaks for all the columns it moves.
    order = np.lexsort([-times, ~target.layout.integer[columns]])
    keys = columns[order[times[order] > _SLOW]]
    for _ in range(_MOST_DARTS):
        if not len(keys):
            break
        key, keys = int(keys[0]), keys[1:]
        if dart := Dart.fitted(target, key, run, rng):
            found.append(dart)
            keys = keys[~np.isin(keys, dart.columns)]
    return found
