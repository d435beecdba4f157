"""Walker's alias tables: a draw from any row of a sparse matrix in constant time."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from .base import Array
from .bits import next_bits

_LANES = 256


class AliasTable(NamedTuple):
    """A row has a power of two of slots, so that the low bits of a random word pick one."""

    rows: Array  #: first slot and the mask of those bits, both doubled to index ``thresholds``
    thresholds: Array  #: at even positions; the slot's two columns lie in the words between
    columns: Array  #: the same memory as 32-bit words

    @classmethod
    def of(cls, weights: Any) -> AliasTable:
        """Build from a CSR array with a positive entry in every row."""
        bounds = weights.indptr.astype(np.int64)
        widths = 2 ** np.ceil(np.log2(np.diff(bounds))).astype(np.int64)
        rows = np.column_stack([np.cumsum(widths) - widths, widths - 1])
        slots = np.zeros(2 * widths.sum(), dtype=np.uint64)
        _fill(
            bounds,
            weights.indices.astype(np.int32),
            weights.data,
            rows,
            slots,
            slots.view(np.int32),
        )
        return cls((2 * rows).astype(np.uint32).ravel(), slots, slots.view(np.int32))

    def __reduce__(self) -> tuple:
        return _rebuilt, (self.rows, self.thresholds)

    def walk(self, starts: Array, lengths: Array, key: np.uint64) -> Array:
        """Draw a column of each start's row, then of that column's row, and so on."""
        trace = np.empty((len(lengths), len(starts)), dtype=np.int32)
        _walk(*self, starts.astype(np.int32), lengths, key, trace)
        return trace


def _rebuilt(rows: Array, slots: Array) -> AliasTable:
    return AliasTable(rows, slots, slots.view(np.int32))


@njit(cache=True)
def _fill(
    bounds: Array, indices: Array, weights: Array, rows: Array, thresholds: Array, columns: Array
) -> None:
    for row in range(len(rows)):
        first, last, width = bounds[row], bounds[row + 1], rows[row, 1] + 1
        # Padding has no weight, and names a real column in case rounding leaves it its own alias.
        share, own = np.zeros(width), np.full(width, indices[first + weights[first:last].argmax()])
        share[: last - first] = weights[first:last] * (width / weights[first:last].sum())
        own[: last - first] = indices[first:last]
        alias = own.copy()
        small = [slot for slot in range(width) if share[slot] < 1]
        large = [slot for slot in range(width) if share[slot] >= 1]
        while small and large:
            slot, donor = small.pop(), large[-1]
            alias[slot] = own[donor]
            thresholds[2 * (rows[row, 0] + slot)] = np.uint64(share[slot] * 2.0**64)
            share[donor] = max(share[donor] - (1 - share[slot]), 0.0)
            if share[donor] < 1:
                small.append(large.pop())
        for slot in range(width):
            columns[4 * (rows[row, 0] + slot) + 2] = alias[slot]
            columns[4 * (rows[row, 0] + slot) + 3] = own[slot]


@njit(cache=True, nogil=True)
def _walk(
    rows: Array,
    thresholds: Array,
    columns: Array,
    starts: Array,
    lengths: Array,
    counter: np.uint64,
    trace: Array,
) -> None:
    choices, four = columns[2:], np.uint64(4)
    for first in range(0, len(starts), _LANES):
        source = starts[first : first + _LANES]
        done, lanes = 0, np.uint64(len(source))
        for row in range(len(lengths)):
            target = trace[row, first : first + _LANES]
            for _ in range(lengths[row] - done):
                # Unrolled by hand: counting the lanes would otherwise be a fifth of the work.
                for lane in range(np.uint64(0), lanes - lanes % four, four):
                    for offset in range(4):
                        counter = _draw(
                            rows,
                            thresholds,
                            choices,
                            source,
                            target,
                            lane + np.uint64(offset),
                            counter,
                        )
                for lane in range(lanes - lanes % four, lanes):
                    counter = _draw(rows, thresholds, choices, source, target, lane, counter)
                source = target
            done = lengths[row]


@njit(cache=True, forceinline=True)
def _draw(
    rows: Array,
    thresholds: Array,
    choices: Array,
    source: Array,
    target: Array,
    lane: Any,
    counter: np.uint64,
) -> np.uint64:
    counter, bits = next_bits(counter)
    state = np.uint64(2) * np.uint64(np.uint32(source[np.uint64(lane)]))
    slot = rows[state] + (bits & rows[state + np.uint64(1)])
    target[np.uint64(lane)] = choices[slot + slot + np.uint64(bits < thresholds[slot])]
    return counter
