"""Two collapsed Gibbs chains that update the same point, and draw its two labels together."""

import math

import numpy as np
from numba import njit

from pymc_gapdiag.oracles.base import Array
from pymc_gapdiag.oracles.bits import next_bits, to_uniform, wide_product
from pymc_gapdiag.oracles.maximal import draw_together

from .kernel import NEGLIGIBLE, Clusters, load, move, weigh
from .model import Mixture

#: With every rival this far behind on both sides, only a uniform this near an end moves the point.
_FAR_BEHIND = 8.0
_FAR_SHARE = 2 * math.exp(-_FAR_BEHIND)

_inlined = njit(error_model="numpy", forceinline=True, _nrt=False)


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"}, _nrt=False)
def step_pairs(
    mixture: Mixture,
    first: Clusters,
    second: Clusters,
    pairs: Array,
    steps: int,
    counter: np.uint64,
) -> np.uint64:
    """Advance ``pairs[pair, side, point]`` in place. Returns the counter."""
    slots, size = mixture.slots, pairs.shape[2]
    for pair in range(len(pairs)):
        load(mixture, first, pairs[pair, 0])
        load(mixture, second, pairs[pair, 1])
        for _ in range(steps):
            counter, bits = next_bits(counter)
            point, _ = wide_product(bits, np.uint64(size))
            counter, bits = next_bits(counter)
            uniform, own = to_uniform(bits), first.labels[point]
            weigh(mixture, first, point)
            weigh(mixture, second, point)
            if (
                own == second.labels[point]
                and slots * _FAR_SHARE < uniform < 1 - slots * _FAR_SHARE
                and _is_far_ahead(first.weights, slots, own)
                and _is_far_ahead(second.weights, slots, own)
            ):
                continue
            _normalize(first.weights, slots)
            _normalize(second.weights, slots)
            one, other = draw_together(first.weights[:slots], second.weights[:slots], uniform)
            move(mixture, first, point, np.uint64(one))
            move(mixture, second, point, np.uint64(other))
        for place in range(size):
            pairs[pair, 0, place], pairs[pair, 1, place] = first.labels[place], second.labels[place]
    return counter


@_inlined
def _is_far_ahead(weights: Array, slots: int, own: int) -> bool:
    contenders = 0
    for label in range(np.uint64(slots)):
        contenders += weights[label] >= weights[own] - _FAR_BEHIND
    return contenders == 1


@_inlined
def _normalize(weights: Array, slots: int) -> None:
    """From log weights to probabilities."""
    top, total = weights[0], 0.0
    for label in range(np.uint64(slots)):
        top = max(top, weights[label])
    for label in range(np.uint64(slots)):
        behind = weights[label] - top
        weights[label] = math.exp(behind) if behind > NEGLIGIBLE else 0.0
        total += weights[label]
    for label in range(np.uint64(slots)):
        weights[label] /= total
