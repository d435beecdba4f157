"""Rows of labels: their canonical form, and their numbers in a list of all states.

The canonical labels of a partition count its blocks in the order of their first points. States are
numbered in the lexicographic order of their rows.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from pymc_gapdiag.oracles.base import MAX_LISTED, Array

from .model import Mixture

_compiled = njit(cache=True, nogil=True)


@_compiled
def make_canonical(rows: Array, slots: int) -> None:
    """Relabel each row in place."""
    renamed = np.empty(slots, dtype=np.int64)
    for row in range(len(rows)):
        renamed[:], blocks = -1, 0
        for point in range(rows.shape[1]):
            label = rows[row, point]
            if renamed[label] < 0:
                renamed[label], blocks = blocks, blocks + 1
            rows[row, point] = renamed[label]


@_compiled
def cluster_sizes(rows: Array, slots: int) -> Array:
    """How many points of each row carry each label."""
    sizes = np.zeros((len(rows), slots), dtype=np.int64)
    for row in range(len(rows)):
        for point in range(rows.shape[1]):
            sizes[row, rows[row, point]] += 1
    return sizes


class Numbering(NamedTuple):
    """The map between rows and indices."""

    #: ``endings[point, used]`` ways to label the points from this one on, after ``used`` labels.
    endings: Array
    #: How many labels count as used before the first point: all of them, if they have names.
    named: int

    @classmethod
    def of(cls, mixture: Mixture) -> Numbering | None:
        """None where there are too many states to list."""
        n, slots = len(mixture.points), mixture.slots
        if slots == 1:
            return cls(np.ones((n + 1, 2), dtype=np.int64), 1)
        if n > MAX_LISTED.bit_length():
            return None
        named = 0 if mixture.projected else slots
        # Python's integers, since the count may not fit in 64 bits.
        endings = np.zeros((n + 1, slots + 2), dtype=object)
        endings[n, :-1] = 1
        for point in reversed(range(n)):
            for used in range(named, min(named + point, slots) + 1):
                endings[point, used] = (
                    used * endings[point + 1, used] + endings[point + 1, used + 1]
                )
        if endings[0, named] > MAX_LISTED:
            return None
        return cls(endings.astype(np.int64), named)

    @property
    def size(self) -> int:
        return int(self.endings[0, self.named])


@_compiled
def indices_of(numbering: Numbering, rows: Array) -> Array:
    """The rows of a projected space must be canonical."""
    indices = np.zeros(len(rows), dtype=np.int64)
    for row in range(len(rows)):
        used = numbering.named
        for point in range(rows.shape[1]):
            indices[row] += rows[row, point] * numbering.endings[point + 1, used]
            used = max(used, rows[row, point] + 1)
    return indices


@_compiled
def fill_rows(numbering: Numbering, indices: Array, rows: Array) -> None:
    """The inverse of :func:`indices_of`."""
    for row in range(len(rows)):
        rest, used = indices[row], numbering.named
        for point in range(rows.shape[1]):
            each = numbering.endings[point + 1, used]
            label = min(rest // each, used)
            rows[row, point], rest, used = label, rest - label * each, max(used, label + 1)
