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
_CLUSTERS, _LEAST_MEMBERS, _MOST_ROWS = 6, 10, 4000
#: A column tells modes apart if the run's sd is this many times that within one. The second is
#: the most that it counts for.
_WIDER, _WIDEST = 1.5, 20


class Dart(NamedTuple):
    """Carries a row to the like place in another cluster, and trades their usual integers."""

    target: Target
    #: By column, its weight in the distance to a centre.
    weights: Array
    #: By cluster and column. An integer has its median, and the scale 1.
    centres: Array
    scales: Array

    @classmethod
    def fitted(
        cls, target: Target, columns: Array, run: Array, own: Array, rng: np.random.Generator
    ) -> Dart | None:
        """None if the ``own`` draws of the trusted kernel are as wide as the run in its columns."""
        run, integer = run[:: len(run) // _MOST_ROWS + 1], target.layout.integer
        wide = run.std(axis=0)
        # One lucky crossing must not pass for mixing.
        narrow = np.median([each.std(axis=0) for each in np.array_split(own, 3)], axis=0)
        telling = columns[(wide > _WIDER * narrow)[columns]]
        if not len(telling) or len(run) < _CLUSTERS * _LEAST_MEMBERS:
            return None
        weights = np.zeros(run.shape[1])
        weights[telling] = 1 / np.maximum(narrow, wide / _WIDEST)[telling]
        # Integers may have fewer values than there are clusters, which leaves some empty.
        with warnings.catch_warnings(action="ignore"):
            labels = kmeans2((run * weights)[:, telling], _CLUSTERS, minit="++", rng=rng)[1]
        clusters = [
            run[labels == at] for at in np.flatnonzero(np.bincount(labels) >= _LEAST_MEMBERS)
        ]
        if len(clusters) < 2:
            return None
        centres = [np.where(integer, np.round(np.median(e, 0)), e.mean(axis=0)) for e in clusters]
        scales = np.array([each.std(axis=0) for each in clusters])
        scales[:, integer | (scales == 0).any(axis=0)] = 1
        return cls(target, weights, np.array(centres), scales)

    def step(self, row: Array, rng: np.random.Generator) -> Array:
        count = len(self.centres)
        here = self._cluster_of(row)
        there = (here + rng.integers(1, count)) % count
        old, new = self.centres[here], self.centres[there]
        stretch = self.scales[there] / self.scales[here]
        traded = np.where(row == old, new, np.where(row == new, old, row))
        proposal = np.where(self.target.layout.integer, traded, new + stretch * (row - old))
        # From any other cluster, no dart would lead back.
        if self._cluster_of(proposal) != there:
            return row
        both = np.array([row, proposal])
        jacobians = np.array([0, np.log(stretch).sum()])
        return either(both, self.target.log_density(both) + jacobians, rng)

    def _cluster_of(self, row: Array) -> int:
        return int(np.square((self.centres - row) * self.weights).sum(axis=1).argmin())
