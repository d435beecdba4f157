"""The burn-in from the worst start of a known matrix, where π_min says too little."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .evidence import LATE, Array, Bounds

#: Room for rounding in π and in the powers of the matrix.
_SLACK = 1e-7
_MAX_DOUBLINGS = 64
_MAX_WORK = 1e10


def mixing_time(matrix: Array, pi: Array, checkpoint: Callable[[], None]) -> tuple[Bounds, int]:
    """t_mix by repeated squaring, and the start that is the last to mix."""

    def distances(power: Array) -> Array:
        return np.abs(power - pi).sum(axis=1) / 2

    def product(first: Array, second: Array) -> Array:
        checkpoint()
        both = first @ second
        return both / both.sum(axis=1, keepdims=True)

    def first_within(distance: float) -> tuple[int, int]:
        time, reached = 0, np.eye(len(pi))
        for exponent in reversed(range(len(powers))):
            if distances(later := product(reached, powers[exponent])).max() > distance:
                time, reached = time + 2**exponent, later
        return time + 1, int(distances(reached).argmax())

    powers = [matrix]
    while distances(powers[-1]).max() > 0.25 - _SLACK and len(powers) < _MAX_DOUBLINGS:
        powers.append(product(powers[-1], powers[-1]))
    lower, start = first_within(0.25 + _SLACK)
    mixed = distances(powers[-1]).max() <= 0.25 - _SLACK
    upper = first_within(0.25 - _SLACK)[0] if mixed else math.inf
    return Bounds(t_mix_lower=lower, t_mix_upper=upper), start


def killed_chain(
    matrix: Any, likely: Array, mass: float, horizon: int, checkpoint: Callable[[], None]
) -> tuple[Bounds, int, float]:
    """Follow each start's chance not to have reached the likely states, which hold ``mass``.

    Returns a lower bound on t_mix, the start behind it, and the time at which no start's chance is
    over ``LATE``. That is infinite if it lies beyond the horizon.
    """
    away, lower, start = (~likely).astype(float), 0, 0
    for time in range(min(horizon, int(_MAX_WORK / (matrix.nnz + 2e4))) + 1):
        checkpoint()
        if away.max() <= LATE - _SLACK:
            return Bounds(t_mix_lower=lower), start, time
        if is_unmixed(1 - away.max(), mass):
            lower, start = time + 1, int(away.argmax())
        away = np.where(likely, 0, matrix @ away)
    return Bounds(t_mix_lower=lower), start, math.inf


def revisited(path: Array, n_states: int, spacing: int) -> Array:
    """Which states the path is in at two times that lie at least ``spacing`` apart."""
    first, last = np.full(n_states, len(path)), np.zeros(n_states, dtype=np.int64)
    np.minimum.at(first, path, np.arange(len(path)))
    np.maximum.at(last, path, np.arange(len(path)))
    return last - first >= spacing


def is_unmixed(chance: float, mass: float) -> bool:
    """Whether a law that gives at most this chance to a set of this mass is over ¼ from π."""
    return mass - chance > 0.25 + _SLACK
