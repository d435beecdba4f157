"""Walker's alias tables: a draw from any row of a sparse matrix in constant time."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from .base import Array
from .bits import next_bits, select, wide_product

_LANES = 256


class AliasTable(NamedTuple):
    """One slot per stored entry. A slot gives its own column or its alias."""

    rows: Array  #: first slot and number of slots
    slots: Array  #: threshold, then both columns packed in one word

    @classmethod
    def of(cls, weights: Any) -> "AliasTable":
        """Build from a CSR array with a positive entry in every row."""
        bounds = weights.indptr.astype(np.int64)
        rows = np.column_stack([bounds[:-1], np.diff(bounds)]).astype(np.uint64)
        return cls(rows, _fill_slots(bounds, weights.indices.astype(np.uint64), weights.data))

    def walk(self, starts: Array, lengths: Array, key: np.uint64) -> Array:
        """Draw a column of each start's row, then of that column's row, and so on."""
        trace = np.empty((len(lengths), len(starts)), dtype=np.int64)
        _walk(self.rows.ravel(), self.slots.ravel(), starts, lengths, key, trace)
        return trace


@njit(cache=True)
def _fill_slots(bounds: Array, columns: Array, weights: Array) -> Array:
    slots = np.zeros((len(columns), 2), dtype=np.uint64)
    for row in range(len(bounds) - 1):
        first, last = bounds[row], bounds[row + 1]
        share = weights[first:last] * ((last - first) / weights[first:last].sum())
        alias = np.arange(last - first)
        small = [slot for slot in alias if share[slot] < 1]
        large = [slot for slot in alias if share[slot] >= 1]
        while small and large:
            slot, donor = small.pop(), large[-1]
            alias[slot] = donor
            slots[first + slot, 0] = np.uint64(share[slot] * 2.0**64)
            share[donor] = max(share[donor] - (1 - share[slot]), 0.0)
            if share[donor] < 1:
                small.append(large.pop())
        for slot in range(last - first):
            packed = columns[first + alias[slot]] << np.uint64(32)
            slots[first + slot, 1] = packed | columns[first + slot]
    return slots


@njit(cache=True, nogil=True)
def _walk(
    rows: Array, slots: Array, starts: Array, lengths: Array, counter: np.uint64, trace: Array
) -> None:
    one, two = np.uint64(1), np.uint64(2)
    for first in range(0, len(starts), _LANES):
        source = starts[first : first + _LANES]
        done = 0
        for row in range(len(lengths)):
            target = trace[row, first : first + _LANES]
            for _ in range(lengths[row] - done):
                for lane in range(np.uint64(len(target))):
                    counter, bits = next_bits(counter)
                    state = two * np.uint64(source[lane])
                    offset, rest = wide_product(bits, rows[state + one])
                    slot = two * (rows[state] + offset)
                    both = slots[slot + one]
                    own, alias = both & np.uint64(0xFFFFFFFF), both >> np.uint64(32)
                    target[lane] = select(rest < slots[slot], own, alias)
                source = target
            done = lengths[row]
