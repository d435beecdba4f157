"""Climbs of the compiled log density: L-BFGS for real values, and doubling steps for counts."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from pymc_gapdiag.adapters.model.native import call_density, call_gradient
from pymc_gapdiag.oracles.base import Array

_MEMORY = 8
#: The second counts from where a climb passes the top of the bulk. A funnel's neck has no end.
_MAX_EVALUATIONS, _EVALUATIONS_ABOVE = 200, 80
#: A climb has converged once a step promises fewer nats than this.
_TOLERANCE = 1e-5
_ARMIJO, _STILL_STEEP = 1e-4, 0.9
_DIFFERENCE = 1e-5

_compiled = njit(cache=True, nogil=True, error_model="numpy")


class Slope(NamedTuple):
    """The density as a function of some continuous columns."""

    address: int
    #: Otherwise the address is the density's, and the gradient comes from differences.
    has_gradient: bool
    columns: Array
    #: A length for each column, which serves as the first preconditioner.
    scale: Array


class Bulk(NamedTuple):
    """A climb stops once it is within these limits, and this high."""

    low: Array
    high: Array
    height: float
    #: The height of the run's highest draw.
    top: float
    #: By continuous column, in units of the scale. A climb that is in the bulk and yet steeper than
    #: this is on a spike that the run has passed over, and goes on to its summit.
    steepest: Array


@_compiled
def ascend(slope: Slope, bulk: Bulk, rows: Array, footholds: Array) -> Array:
    """Move each row uphill in place, and say which of them converged.

    Its foothold follows it until it has passed the top of the bulk.
    """
    size = len(slope.columns)
    vectors, full = np.empty((2 * _MEMORY + 6, size)), np.empty(rows.shape[1])
    converged = np.zeros(len(rows), dtype=np.bool_)
    for number in range(len(rows)):
        converged[number] = _ascend(slope, bulk, rows[number], footholds[number], vectors, full)
    return converged


@_compiled
def _ascend(
    slope: Slope, bulk: Bulk, row: Array, foothold: Array, vectors: Array, full: Array
) -> bool:
    moves, turns = vectors[:_MEMORY], vectors[_MEMORY : 2 * _MEMORY]
    gradient, ahead, direction, origin = vectors[-1], vectors[-2], vectors[-3], vectors[-4]
    limit = _MAX_EVALUATIONS
    height, evaluations, kept = _evaluate(slope, row, full, gradient), 1, 0
    on_a_spike = False
    while evaluations < limit and math.isfinite(height):
        if not on_a_spike and _within(bulk, row, height):
            if not np.any(np.abs(gradient) > bulk.steepest):
                break
            on_a_spike = True
        _direction(gradient, moves, turns, kept, direction)
        promise = _dot(gradient, direction)
        if not promise > _TOLERANCE * (kept > 0):
            return promise >= 0
        for at, column in enumerate(slope.columns):
            origin[at] = row[column]
        step, reached, used = _line_search(
            slope, row, origin, direction, height, promise, full, ahead
        )
        evaluations += used
        if step == 0:
            if not kept:
                return True  # on a kink or a boundary
            kept = 0
            continue
        move, turn = vectors[-5], vectors[-6]
        for at in range(len(move)):
            move[at], turn[at] = step * direction[at], gradient[at] - ahead[at]
        if _dot(move, turn) > 1e-10 * math.sqrt(_dot(move, move) * _dot(turn, turn)):
            moves[kept % _MEMORY], turns[kept % _MEMORY] = move, turn
            kept += 1
        if height <= bulk.top:
            foothold[:] = row
        else:
            limit = min(limit, evaluations + _EVALUATIONS_ABOVE)
        gradient[:], height = ahead, reached
    return False


@_compiled
def _line_search(
    slope: Slope,
    row: Array,
    origin: Array,
    direction: Array,
    height: float,
    promise: float,
    full: Array,
    gradient: Array,
) -> tuple[float, float, int]:
    """The step, the height there and the evaluations. The row and its gradient are left there."""
    step, best, best_height, used = 1.0, 0.0, height, 0
    while used < 30:
        _place(slope, row, origin, direction, step)
        reached, used = _evaluate(slope, row, full, gradient), used + 1
        if best_height < reached < math.inf and reached > height + _ARMIJO * step * promise:
            if step < 1 or _dot(gradient, direction) < _STILL_STEEP * promise:
                return step, reached, used
            best, best_height, step = step, reached, 4 * step
        elif best or step * promise < _TOLERANCE:
            break
        else:
            # Towards the top of the parabola through both heights, but by at most a tenth.
            top = promise * step / (2 * (promise * step + height - reached))
            step *= min(top, 0.5) if top > 0.1 else 0.1
    _place(slope, row, origin, direction, best)
    return best, _evaluate(slope, row, full, gradient), used + 1


@_compiled
def _direction(gradient: Array, moves: Array, turns: Array, kept: int, direction: Array) -> None:
    """Nocedal's two loops. With no memory it is the gradient, at unit length."""
    direction[:] = gradient
    if not kept:
        direction /= max(math.sqrt(_dot(gradient, gradient)), 1e-300)
        return
    weights, oldest = np.empty(_MEMORY), max(kept - _MEMORY, 0)
    for pair in range(kept - 1, oldest - 1, -1):
        move, turn = moves[pair % _MEMORY], turns[pair % _MEMORY]
        weights[pair % _MEMORY] = _dot(move, direction) / _dot(move, turn)
        _add(direction, -weights[pair % _MEMORY], turn)
    move, turn = moves[(kept - 1) % _MEMORY], turns[(kept - 1) % _MEMORY]
    direction *= _dot(move, turn) / _dot(turn, turn)
    for pair in range(oldest, kept):
        move, turn = moves[pair % _MEMORY], turns[pair % _MEMORY]
        _add(direction, weights[pair % _MEMORY] - _dot(turn, direction) / _dot(move, turn), move)


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for at in range(len(first)):
        total += first[at] * second[at]
    return total


@_compiled
def _add(vector: Array, factor: float, other: Array) -> None:
    for at in range(len(vector)):
        vector[at] += factor * other[at]


@_compiled
def _place(slope: Slope, row: Array, origin: Array, direction: Array, step: float) -> None:
    for at, column in enumerate(slope.columns):
        row[column] = origin[at] + step * direction[at] * slope.scale[at]


@_compiled
def _within(bulk: Bulk, row: Array, height: float) -> bool:
    if height < bulk.height:
        return False
    for column in range(len(row)):  # noqa: SIM110, as numba has no all() of a generator
        if not bulk.low[column] <= row[column] <= bulk.high[column]:
            return False
    return True


@_compiled
def _evaluate(slope: Slope, row: Array, full: Array, gradient: Array) -> float:
    """The log density. The gradient is in units of the scale."""
    if slope.has_gradient:
        height = call_gradient(slope.address, row, full)
        for at, column in enumerate(slope.columns):
            gradient[at] = full[column] * slope.scale[at]
        return height
    height = call_density(slope.address, row)
    for at, column in enumerate(slope.columns):
        value = row[column]
        row[column] += _DIFFERENCE * slope.scale[at] + 1e-8 * abs(value)
        rise = (call_density(slope.address, row) - height) / (row[column] - value)
        row[column], gradient[at] = value, rise * slope.scale[at] if math.isfinite(rise) else 0.0
    return height


@_compiled
def gradients(slope: Slope, rows: Array) -> Array:
    """In units of the scale."""
    result, full = np.empty((len(rows), len(slope.columns))), np.empty(rows.shape[1])
    for number in range(len(rows)):
        _evaluate(slope, rows[number].copy(), full, result[number])
    return result


@_compiled
def precisions(slope: Slope, rows: Array) -> Array:
    """Minus the Hessian at each row, in units of the scale, by differences of the gradient."""
    size = len(slope.columns)
    result, full, sides = (
        np.empty((len(rows), size, size)),
        np.empty(rows.shape[1]),
        np.empty((2, size)),
    )
    for number in range(len(rows)):
        row = rows[number].copy()
        for at, column in enumerate(slope.columns):
            for side in range(2):
                row[column] = rows[number, column] + (side - 0.5) * 0.02 * slope.scale[at]
                _evaluate(slope, row, full, sides[side])
            row[column] = rows[number, column]
            for other in range(size):
                result[number, at, other] = (sides[0, other] - sides[1, other]) / 0.02
    return result


@_compiled
def ascend_counts(address: int, columns: Array, low: Array, high: Array, rows: Array) -> None:
    """Move each integer column uphill in turn, by steps that double and then halve."""
    for row in rows:
        height = call_density(address, row)
        for column in columns:
            for step in (1.0, -1.0):
                growing = True
                while abs(step) >= 1 and abs(step) < 2.0**50:
                    value = row[column]
                    row[column] = value + step
                    inside = low[column] <= row[column] <= high[column]
                    reached = call_density(address, row) if inside else -math.inf
                    if height < reached < math.inf:
                        height, step = reached, step * (2 if growing else 0.5)
                    else:
                        row[column], step, growing = value, step / 2, False
