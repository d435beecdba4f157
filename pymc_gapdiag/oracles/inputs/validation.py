"""Checks of what users hand to an oracle."""

import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from pymc_gapdiag.oracles.base import Array

LogDensity = ArrayLike | Mapping[Any, float] | Callable[[Any], float]


def whole_number(value: Any, name: str, least: int = 1) -> int:
    """``value`` as an int. A whole float such as ``1e6`` passes."""
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Real)
        or value % 1 != 0
        or value < least
    ):
        raise ValueError(f"{name} must be a whole number of at least {least}, got {value!r}.")
    return int(value)  # type: ignore[call-overload]


def positive_number(value: Any, name: str) -> float:
    """``value`` as a finite float above zero."""
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Real)
        or not 0 < float(value) < np.inf
    ):
        raise ValueError(f"{name} must be a positive, finite number, got {value!r}.")
    return float(value)


def float_array(values: Any, name: str) -> Array:
    """A float64 copy of real numbers in any container."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("it holds complex numbers")
        return np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a regular array of real numbers: {error}") from error


def reject_undefined(log_density: Array, describe: Callable[[int], object]) -> None:
    """Refuse a log density of NaN or +inf, naming the first state that has one."""
    undefined = np.flatnonzero(~(log_density < np.inf))
    if len(undefined):
        value = "NaN" if np.isnan(log_density[undefined[0]]) else "+inf"
        raise ValueError(f"The log density is {value} at {describe(int(undefined[0]))}.")


def evaluate(logp: Callable[[int], float], states: Array) -> Array:
    """A user's log density function at each state."""
    values = np.fromiter(map(logp, states.tolist()), dtype=float, count=len(states))
    reject_undefined(values, lambda position: f"state {states[position]}")
    return values


def tabulate(logp: LogDensity, n_states: int) -> Array:
    """A user's log density at every state."""
    if callable(logp):
        return evaluate(logp, np.arange(n_states))
    table = float_array(logp, "logp")
    if table.shape != (n_states,):
        raise ValueError(f"logp has shape {table.shape}, but there are {n_states} states.")
    reject_undefined(table, lambda state: f"state {state}")
    return table


def positive_states(table: Array) -> tuple[Array, Array]:
    """The states of positive probability, and the normalised log target on them."""
    kept = np.flatnonzero(table > -np.inf)
    if not len(kept):
        raise ValueError("The log density is -inf at every state.")
    shifted = table[kept] - table[kept].max()
    return kept, shifted - logsumexp(shifted)


def positions_of(kept: Array, size: int) -> Array:
    """The inverse of ``kept``: -1 for any other state, and in a last entry that index -1 finds."""
    positions = np.full(size + 1, -1, dtype=np.int64)
    positions[kept] = np.arange(len(kept))
    return positions
