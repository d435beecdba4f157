"""The maximal coupling of two distributions on a few values, for compiled kernels."""

import numpy as np
from numba import njit

from .base import Array
from .bits import next_bits, to_uniform


@njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
def draw_together(first: Array, second: Array, uniform: float) -> tuple[int, int]:
    """A draw from each of two probability vectors, equal as often as any coupling allows."""
    for value in range(len(first)):
        uniform -= min(first[value], second[value])
        if uniform < 0:
            return value, value
    return _from_excess(first, second, uniform), _from_excess(second, first, uniform)


@njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
def _from_excess(own: Array, other: Array, uniform: float) -> int:
    likeliest = 0
    for value in range(len(own)):
        uniform -= max(own[value] - other[value], 0.0)
        if uniform < 0:
            return value
        likeliest = value if own[value] > own[likeliest] else likeliest
    # Only rounding leads here.
    return likeliest


@njit(cache=True, nogil=True)
def step_rows_together(
    bounds: Array, columns: Array, chances: Array, pairs: Array, steps: int, counter: np.uint64
) -> None:
    """Advance pairs in place under a CSR matrix with sorted columns."""
    room = 2 * np.diff(bounds).max()
    laws, targets = np.empty((2, room)), np.empty(room, dtype=np.int64)
    for pair in pairs:
        for _ in range(steps):
            left, right, size = bounds[pair[0]], bounds[pair[1]], 0
            left_end, right_end = bounds[pair[0] + 1], bounds[pair[1] + 1]
            while left < left_end or right < right_end:
                first = columns[left] if left < left_end else len(bounds)
                second = columns[right] if right < right_end else len(bounds)
                targets[size] = min(first, second)
                laws[0, size] = chances[left] if first <= second else 0.0
                laws[1, size] = chances[right] if second <= first else 0.0
                left, right, size = left + (first <= second), right + (second <= first), size + 1
            counter, bits = next_bits(counter)
            one, other = draw_together(laws[0, :size], laws[1, :size], to_uniform(bits))
            pair[0], pair[1] = targets[one], targets[other]
