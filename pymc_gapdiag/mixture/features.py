"""A clustering in words.

Sizes alone cannot tell two clusterings apart, so some points serve as landmarks, and the features
also say which of them share a cluster. Only the labelled sampler's features mention a label.
"""

import numpy as np

from pymc_gapdiag.oracles.base import Array

from .labels import cluster_sizes
from .model import Mixture
from .starts import landmarks

_FEWEST_LANDMARKS, _MOST_LANDMARKS = 8, 24


def sorted_sizes(mixture: Mixture, rows: Array) -> Array:
    """The size of every cluster that there can be, largest first."""
    return -np.sort(-cluster_sizes(rows, mixture.slots), axis=1)[:, : rows.shape[1]]


class Features:
    def __init__(self, mixture: Mixture) -> None:
        self._mixture = mixture
        count = min(max(2 * mixture.slots, _FEWEST_LANDMARKS), _MOST_LANDMARKS)
        marks = landmarks(mixture.points, count)
        self._ranks = min(mixture.slots, len(mixture.points), _MOST_LANDMARKS)
        self._left, self._right = (marks[side] for side in np.triu_indices(len(marks), 1))
        self._labelled = marks[:0] if mixture.projected else marks
        self.names = [
            "clusters",
            *(f"size of cluster {rank}" for rank in range(1, self._ranks + 1)),
            *(f"together({a}, {b})" for a, b in zip(self._left, self._right, strict=True)),
            *(f"label of point {point}" for point in self._labelled),
        ]

    def __call__(self, rows: Array) -> Array:
        sizes = sorted_sizes(self._mixture, rows)
        columns = [
            np.count_nonzero(sizes, axis=1)[:, None],
            sizes[:, : self._ranks],
            rows[:, self._left] == rows[:, self._right],
            rows[:, self._labelled],
        ]
        return np.concatenate(columns, axis=1, dtype=float)
