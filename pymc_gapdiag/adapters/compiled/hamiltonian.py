"""One transition of NUTS or of HMC: the same chain as PyMC's steps.

Momenta are whitened by the metric's factor L, so that they are standard normal and their own
velocities: a drift is q += ε L r, and a kick is r += ε/2 Lᵀ∇log π. NUTS is the multinomial form. It
draws in proportion to exp(−H) within a subtree, favours the newer half at each doubling, and looks
for a U-turn across each pair of merged subtrees and across their junction.

A transition's random numbers all derive from one key: first a counter for the momentum, then one
for each depth of the tree. Two chains with the same key so share their momentum, their directions
and their uniforms leaf by leaf, however far either tree grows.

These functions are compiled without numba's runtime, so they cannot allocate.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros

from pymc_gapdiag.adapters.model.native import call_gradient
from pymc_gapdiag.oracles.base import Array
from pymc_gapdiag.oracles.bits import next_bits, to_uniform

from .adaptation import Adaptation
from .metric import Metric


class Hamiltonian(NamedTuple):
    """A stage of NUTS or HMC. See ``Compound`` for how to run one, and to get its divergences."""

    #: Continuous columns of the row, increasing. The metric is in their order.
    columns: Array
    metric: Metric
    step_size: float
    adaptation: Adaptation
    max_depth: int = 10
    max_energy_error: float = 1000.0
    #: Each transition's step size is uniform within this share of ``step_size``.
    jitter: float = 0.0
    #: Positive for HMC, whose trajectories have this length but at most ``max_steps`` leapfrogs.
    path_length: float = 0.0
    max_steps: int = 0

    @classmethod
    def nuts(
        cls,
        columns: Array,
        metric: Metric,
        step_size: float,
        *,
        target_accept: float = 0.8,
        max_depth: int = 10,
    ) -> Hamiltonian:
        """NUTS on any continuous columns. Its warm-up adapts the step size alone."""
        order = np.argsort(columns)
        return cls(
            np.asarray(columns, dtype=np.int64)[order],
            metric.taken(order),
            float(step_size),
            Adaptation(float(step_size), np.zeros(len(order)), float(target_accept)),
            int(max_depth),
        )

    @property
    def preserves_target(self) -> bool:
        return True

    @property
    def reversible(self) -> bool:
        return True

    def reversed(self) -> Hamiltonian:
        return self


#: Rows of the workspace. A point is two rows: its position, and then its whitened gradient.
_CURRENT, _CANDIDATE, _ENDS = 0, 2, 4
#: The momenta at the two ends, two pairs of rows that sums alternate between, and a velocity.
_END_MOMENTA, _TOTALS, _PARTIAL_SUMS, _VELOCITY = 8, 10, 12, 14
#: From here on, three rows for each level of the tree: a first momentum, a last one, and a sum.
_LEVELS = 15

# Sums may be reordered, so that they vectorize. NaN and infinity keep their meaning.
_compiled = njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"}, _nrt=False
)
_inlined = njit(inline="always", error_model="numpy")


class Workspace(NamedTuple):
    vectors: Array
    #: The gradient on the whole row.
    gradient: Array
    #: The log density of the current point.
    logp: Array

    @classmethod
    def of(cls, stage: Hamiltonian, width: int) -> Workspace:
        depth = max(stage.max_depth, stage.adaptation.early_max_depth)
        vectors = np.zeros((_LEVELS + 3 * (depth + 1), len(stage.columns)))
        return cls(vectors, np.zeros(width), np.zeros(1))


@_compiled
def transition(
    stage: Hamiltonian,
    address: int,
    row: Array,
    space: Workspace,
    resumed: bool,
    step_size: float,
    max_depth: int,
    key: np.uint64,
) -> tuple[int, int, float, bool]:
    """Move ``row``, and return the depth, the leapfrogs, the acceptance and whether it diverged.

    ``resumed`` says that the workspace still holds this row's density and gradient.
    """
    work, columns = space.vectors, stage.columns
    if not resumed:
        for place in range(len(columns)):
            work[_CURRENT, place] = row[columns[place]]
        space.logp[0] = _evaluate(stage, address, row, space, _CURRENT)
    key, counter = next_bits(key)
    energy = _draw_momentum(work[_END_MOMENTA], counter) - space.logp[0]
    if not math.isfinite(energy):
        return 0, 0, 0.0, True
    key, bits = next_bits(key)
    step_size *= 1 + stage.jitter * (2 * to_uniform(bits) - 1)
    if stage.path_length > 0:
        outcome = _fixed_path(stage, address, row, space, energy, step_size, key)
    else:
        outcome = _no_u_turn(stage, address, row, space, energy, step_size, max_depth, key)
    for place in range(len(columns)):
        row[np.uint64(columns[place])] = work[_CURRENT, place]
    return outcome


@_compiled
def _fixed_path(
    stage: Hamiltonian,
    address: int,
    row: Array,
    space: Workspace,
    energy: float,
    step_size: float,
    key: np.uint64,
) -> tuple[int, int, float, bool]:
    work, steps = space.vectors, int(min(max(stage.path_length / step_size, 1), stage.max_steps))
    _copy_point(work, _CURRENT, _ENDS)
    logp, kinetic = space.logp[0], energy + space.logp[0]
    for step in range(steps):
        old, new = _END_MOMENTA + step % 2, _END_MOMENTA + 1 - step % 2
        logp, kinetic = _leapfrog(stage, address, row, space, _ENDS, old, new, step_size)
    error = kinetic - logp - energy
    acceptance = 0.0 if math.isnan(error) else math.exp(min(-error, 0.0))
    diverged = not abs(error) <= stage.max_energy_error
    if not diverged and to_uniform(next_bits(key)[1]) < acceptance:
        _copy_point(work, _ENDS, _CURRENT)
        space.logp[0] = logp
    return 0, steps, acceptance, diverged


@_compiled
def _no_u_turn(
    stage: Hamiltonian,
    address: int,
    row: Array,
    space: Workspace,
    energy: float,
    step_size: float,
    max_depth: int,
    key: np.uint64,
) -> tuple[int, int, float, bool]:
    work = space.vectors
    for side in range(2):
        _copy_point(work, _CURRENT, _ENDS + 2 * side)
    _copy(work, _END_MOMENTA, _END_MOMENTA + 1)
    _copy(work, _END_MOMENTA, _TOTALS)
    # Weights are in units of the greatest so far, so that each leaf takes a single exponential.
    log_unit, unit, tree_weight = 0.0, 1.0, 1.0
    leapfrogs, acceptance = 0, 0.0
    for depth in range(max_depth):
        key, counter = next_bits(key)
        counter, bits = next_bits(counter)
        side = 1 if bits >> np.uint64(63) else 0
        counter, doubling_bits = next_bits(counter)
        point, step = _ENDS + 2 * side, step_size if side else -step_size
        newest, subtree_weight, candidate_logp = _END_MOMENTA + side, 0.0, 0.0
        for leaf in range(1 << depth):
            previous, newest = newest, _momentum_of(leaf, depth)
            logp, kinetic = _leapfrog(stage, address, row, space, point, previous, newest, step)
            leapfrogs += 1
            log_weight = energy - (kinetic - logp)
            if not -stage.max_energy_error < log_weight < math.inf:
                acceptance += math.exp(log_weight) if log_weight < 0 else 0.0
                return depth + 1, leapfrogs, acceptance / leapfrogs, True
            if log_weight > log_unit:
                shrink = math.exp(log_unit - log_weight)
                tree_weight, subtree_weight = tree_weight * shrink, subtree_weight * shrink
                log_unit, unit, weight = log_weight, unit / shrink, 1.0
            else:
                weight = math.exp(log_weight - log_unit)
            if log_weight >= 0:
                acceptance += 1
            else:
                acceptance += weight * unit if log_unit < 100 else math.exp(log_weight)
            subtree_weight += weight
            counter, bits = next_bits(counter)
            if to_uniform(bits) * subtree_weight < weight:
                _copy_point(work, point, _CANDIDATE)
                candidate_logp = logp
            if leaf & 1 and _subtrees_turn(work, leaf, depth):
                return depth + 1, leapfrogs, acceptance / leapfrogs, False
        if to_uniform(doubling_bits) * tree_weight < subtree_weight:
            _copy_point(work, _CANDIDATE, _CURRENT)
            space.logp[0] = candidate_logp
        tree_weight += subtree_weight
        older = (_END_MOMENTA + 1 - side, _END_MOMENTA + side, _TOTALS + depth % 2)
        newer = (_momentum_of(0, depth), newest, _sum_of(depth) if depth else newest)
        if _turns(work, older, newer, _TOTALS + 1 - depth % 2):
            return depth + 1, leapfrogs, acceptance / leapfrogs, False
        _copy(work, newest, _END_MOMENTA + side)
    return max_depth, leapfrogs, acceptance / leapfrogs, False


@_inlined
def _momentum_of(leaf: int, depth: int) -> int:
    """An even leaf opens subtrees and an odd one closes them: it is kept at the highest's level."""
    if leaf & 1:
        return _LEVELS + 3 * trailing_zeros(leaf + 1) + 1
    return _LEVELS + 3 * trailing_zeros(leaf | (1 << depth))


@_inlined
def _sum_of(level: int) -> int:
    return _LEVELS + 3 * level + 2


@_compiled
def _subtrees_turn(work: Array, leaf: int, depth: int) -> bool:
    """Merge each pair of subtrees that an odd leaf completes, the smallest first."""
    last = newer_sum = _momentum_of(leaf, depth)
    levels = trailing_zeros(leaf + 1)
    for level in range(levels):
        middle = leaf + 1 - (1 << level)
        first = _momentum_of(middle - (1 << level), depth)
        older = (first, _momentum_of(middle - 1, depth), _sum_of(level) if level else first)
        merged = _sum_of(levels) if level == levels - 1 else _PARTIAL_SUMS + level % 2
        if _turns(work, older, (_momentum_of(middle, depth), last, newer_sum), merged):
            return True
        newer_sum = merged
    return False


@_compiled
def _turns(work: Array, older: Any, newer: Any, merged: int) -> bool:
    """Each subtree is the rows of its first momentum, its last, and their sum over its leaves."""
    first, before, older_sum = work[older[0]], work[older[1]], work[older[2]]
    after, last, newer_sum = work[newer[0]], work[newer[1]], work[newer[2]]
    total = work[merged]
    whole_first = whole_last = 0.0
    for place in range(len(total)):
        total[place] = both = older_sum[place] + newer_sum[place]
        whole_first += both * first[place]
        whole_last += both * last[place]
    if whole_first <= 0 or whole_last <= 0:
        return True
    if newer[0] == newer[1]:
        return False
    older_first = older_after = newer_before = newer_last = 0.0
    for place in range(len(total)):
        older_and_one = older_sum[place] + after[place]
        newer_and_one = newer_sum[place] + before[place]
        older_first += older_and_one * first[place]
        older_after += older_and_one * after[place]
        newer_before += newer_and_one * before[place]
        newer_last += newer_and_one * last[place]
    return older_first <= 0 or older_after <= 0 or newer_before <= 0 or newer_last <= 0


@_inlined
def _leapfrog(
    stage: Hamiltonian,
    address: int,
    row: Array,
    space: Workspace,
    point: int,
    old: int,
    new: int,
    step: float,
) -> tuple[float, float]:
    """Move a point, with its momentum from one row to another. Returns log π and kinetic energy."""
    work, scale, half = space.vectors, stage.metric.scale, step / 2
    position, force, before, momentum = work[point], work[point + 1], work[old], work[new]
    if len(stage.metric.stretch):
        velocity = work[_VELOCITY]
        for place in range(len(scale)):
            velocity[place] = momentum[place] = before[place] + half * force[place]
        _stretch(stage.metric, velocity)
        for place in range(len(scale)):
            position[place] += step * scale[place] * velocity[place]
    else:
        for place in range(len(scale)):
            momentum[place] = kicked = before[place] + half * force[place]
            position[place] += step * scale[place] * kicked
    logp, squares = _evaluate(stage, address, row, space, point), 0.0
    for place in range(len(scale)):
        momentum[place] = kicked = momentum[place] + half * force[place]
        squares += kicked * kicked
    return logp, squares / 2


@_inlined
def _evaluate(stage: Hamiltonian, address: int, row: Array, space: Workspace, point: int) -> float:
    """The log density at a point's position. Fills in its whitened gradient."""
    position, force = space.vectors[point], space.vectors[point + 1]
    columns, scale = stage.columns, stage.metric.scale
    if len(columns) == len(row):
        logp = call_gradient(address, position, force)
        for place in range(len(scale)):
            force[place] *= scale[place]
    else:
        for place in range(len(scale)):
            row[np.uint64(columns[place])] = position[place]
        logp = call_gradient(address, row, space.gradient)
        for place in range(len(scale)):
            force[place] = scale[place] * space.gradient[np.uint64(columns[place])]
    if len(stage.metric.stretch):
        _stretch(stage.metric, force)
    return logp


@_compiled
def _stretch(metric: Metric, vector: Array) -> None:
    """The directions are orthogonal, so they can be stretched one after another."""
    for number in range(len(metric.stretch)):
        direction, along = metric.basis[number], 0.0
        for place in range(len(vector)):
            along += direction[place] * vector[place]
        along *= metric.stretch[number]
        for place in range(len(vector)):
            vector[place] += along * direction[place]


@_compiled
def _draw_momentum(momentum: Array, counter: np.uint64) -> float:
    """Standard normals by Marsaglia's polar method. Returns the kinetic energy."""
    place, squares = 0, 0.0
    while place < len(momentum):
        counter, first = next_bits(counter)
        counter, second = next_bits(counter)
        x, y = 2 * to_uniform(first) - 1, 2 * to_uniform(second) - 1
        radius = x * x + y * y
        if radius < 1:
            factor = math.sqrt(-2 * math.log(radius) / radius)
            momentum[min(place + 1, len(momentum) - 1)] = y * factor
            momentum[place] = x * factor
            place += 2
    for place in range(len(momentum)):
        squares += momentum[place] * momentum[place]
    return squares / 2


@_inlined
def _copy(work: Array, source: int, target: int) -> None:
    origin, copy = work[source], work[target]
    for place in range(len(copy)):
        copy[place] = origin[place]


@_compiled
def _copy_point(work: Array, source: int, target: int) -> None:
    _copy(work, source, target)
    _copy(work, source + 1, target + 1)
