"""The flow bound: the Poincaré constant from below, by the Laplacian of sampled transitions.

Draw M successors y of every state x, weigh each by w = π(x)π(y)/(π(x) + π(y)), and let ĝ be the
least value of Σ w·(f(x) − f(y))² / (M·Var f). At the true minimiser the terms are independent, lie
in [0, 1] and sum to M·γ on average, so Chernoff's bound on M·ĝ bounds M·γ. Without reversibility
the weight is capped at π(x)/2, and the average is at most M·γ. See docs/methods.md.

All vectors are scaled by √π, so that entries depend on differences of log density alone.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from typing import NamedTuple

import numpy as np
from numba import njit

from .confidence import sum_lower
from .evidence import Array
from .lanczos import RESOLUTION, Eigenpair, dense_least, lanczos_least

_MAX_DENSE = 512
_SOLVER_SHARE = 0.05
_MAX_SOLVER_WORK = 1e10
_GROUPS, _EDGES_WORTH_THREADS = 4, 10**6


class Successors(NamedTuple):
    """How often each successor was drawn, for consecutive states, laid out like CSR."""

    first: int
    bounds: Array
    targets: Array
    counts: Array

    @classmethod
    def tally(cls, first: int, ends: Array, n_states: int) -> Successors:
        """From ``ends[state, repeat]``. Negative entries, which are lost paths, are dropped."""
        bounds, targets, counts = _tally(ends, n_states)
        return cls(first, bounds, targets[: bounds[-1]].copy(), counts[: bounds[-1]].copy())

    def sources(self) -> Array:
        return self.first + np.repeat(np.arange(len(self.bounds) - 1), np.diff(self.bounds))


class FlowGap(NamedTuple):
    lower: float
    estimate: float
    #: The slowest function, times √π.
    direction: Array


def flow_gap(
    blocks: Sequence[Successors],
    repeats: int,
    log_pi: Array,
    reversible: bool,
    delta: float,
    rng: np.random.Generator,
    checkpoint: Callable[[], None] = lambda: None,
    cores: int = 1,
) -> FlowGap:
    """Bound γ from ``repeats`` successors per state. The blocks' counts are overwritten."""
    if len(log_pi) <= _MAX_DENSE:
        least = _solve_densely(blocks, repeats, log_pi, reversible)
    else:
        least = _solve_by_lanczos(
            blocks, repeats, log_pi, reversible, _SOLVER_SHARE * delta, rng, checkpoint, cores
        )
        delta *= 1 - _SOLVER_SHARE
    lower = sum_lower(repeats * least.lower, delta) / repeats
    return FlowGap(lower if lower > RESOLUTION else 0.0, least.upper, least.vector)


def _solve_densely(
    blocks: Sequence[Successors], repeats: int, log_pi: Array, reversible: bool
) -> Eigenpair:
    diagonal, coupling = np.zeros(len(log_pi)), np.zeros((len(log_pi), len(log_pi)))
    for block in blocks:
        weights = block.counts.astype(float)
        _weigh(*block[:3], weights, repeats, log_pi, reversible, diagonal)
        np.add.at(coupling, (block.sources(), block.targets), weights)
    return dense_least(np.diag(diagonal) - coupling - coupling.T, np.exp(log_pi / 2))


def _solve_by_lanczos(
    blocks: Sequence[Successors],
    repeats: int,
    log_pi: Array,
    reversible: bool,
    delta: float,
    rng: np.random.Generator,
    checkpoint: Callable[[], None],
    cores: int,
) -> Eigenpair:
    diagonal = np.zeros(len(log_pi))
    for block in blocks:
        checkpoint()
        _weigh(*block, repeats, log_pi, reversible, diagonal)

    edges = sum(len(block.targets) for block in blocks)
    # The split does not depend on the cores, so nor does the rounding.
    n_groups = _GROUPS if edges > max(_EDGES_WORTH_THREADS, 2 * _GROUPS * len(log_pi)) else 1

    def coupled(vector: Array, group: int) -> Array:
        image = np.zeros_like(vector) if group else diagonal * vector
        for block in blocks[group::n_groups]:
            _subtract_coupling(*block, vector, image)
        return image

    def apply(vector: Array) -> Array:
        checkpoint()
        spread = pool.map if n_groups > 1 else map
        return functools.reduce(operator.iadd, spread(coupled, repeat(vector), range(n_groups)))

    steps = int(np.clip(_MAX_SOLVER_WORK / (edges + 10 * len(log_pi)), 50, 5000))
    # Sampling already costs the bound 3/√repeats of itself or more, so few repeats need few digits.
    tolerance = float(np.clip(0.6 / math.sqrt(repeats), 0.02, 0.15))
    with ThreadPoolExecutor(cores) as pool:
        least = lanczos_least(
            apply,
            np.exp(log_pi / 2),
            delta,
            rng,
            tolerance=tolerance,
            floor=1e-3 / repeats,
            max_steps=steps,
        )
    # The couplings are stored in single precision, and their norm is at most the diagonal's.
    rounding = 2.0**-23 * diagonal.max()
    return least._replace(lower=max(least.lower - rounding, 0.0))


@njit(cache=True, nogil=True)
def _tally(ends: Array, n_states: int) -> tuple[Array, Array, Array]:
    capacity = len(ends) * min(ends.shape[1], n_states)
    targets = np.empty(capacity + 1, dtype=np.uint32)
    counts = np.zeros(capacity + 1, dtype=np.int64)
    bounds = np.zeros(len(ends) + 1, dtype=np.int64)
    slot_of = np.full(n_states, -1, dtype=np.int32)
    used = 0
    for row in range(len(ends)):
        row_start = used
        for target in ends[row]:
            if target >= 0:
                fresh = slot_of[target] < row_start
                slot = used if fresh else slot_of[target]
                slot_of[target], targets[slot] = slot, target
                counts[slot] += 1
                used += fresh
        bounds[row + 1] = used
    # Rounding a count down is safe; single precision holds every count up to 2^24.
    return bounds, targets, np.minimum(counts[:used], 2**24).astype(np.float32)


@njit(cache=True, nogil=True)
def _weigh(
    first: int,
    bounds: Array,
    targets: Array,
    counts: Array,
    repeats: int,
    log_pi: Array,
    reversible: bool,
    diagonal: Array,
) -> None:
    """Add each edge to the diagonal, and turn its count into its off-diagonal entry."""
    for row in range(len(bounds) - 1):
        source = first + row
        for edge in range(bounds[row], bounds[row + 1]):
            target = targets[edge]
            if target == source:
                counts[edge] = 0
                continue
            uphill = log_pi[target] - log_pi[source]
            root_ratio = math.exp(-abs(uphill) / 2)
            # The weight, over the mass of the edge's lighter end.
            weight = 1 / (1 + root_ratio**2) if reversible or uphill < 0 else 0.5
            weight *= np.float64(counts[edge]) / repeats
            diagonal[source] += weight * (root_ratio**2 if uphill < 0 else 1.0)
            diagonal[target] += weight * (1.0 if uphill < 0 else root_ratio**2)
            counts[edge] = weight * root_ratio


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _subtract_coupling(
    first: int, bounds: Array, targets: Array, weights: Array, vector: Array, image: Array
) -> None:
    for row in range(len(bounds) - 1):
        own, total = vector[first + row], 0.0
        for edge in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            total += weights[edge] * vector[targets[edge]]
            image[targets[edge]] -= weights[edge] * own
        image[first + row] -= total
