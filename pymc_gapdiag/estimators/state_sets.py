"""Finite sets of states in a space that cannot be listed."""

import math

import numpy as np
from scipy.special import logsumexp

from pymc_gapdiag.oracles.base import Array, Oracle


class StateSet:
    """Distinct states of positive density, with their unnormalised log densities."""

    def __init__(self, oracle: Oracle, states: Array) -> None:
        keys, first = np.unique(_keys(states), return_index=True)
        log_weights = oracle.log_density(states[first])
        assert log_weights is not None
        positive = log_weights > -np.inf
        self._keys, self.states = keys[positive], states[first][positive]
        self.log_weights = log_weights[positive]

    def __len__(self) -> int:
        return len(self.states)

    @property
    def log_weight(self) -> float:
        return float(logsumexp(self.log_weights)) if len(self) else -np.inf

    def holds(self, states: Array) -> Array:
        keys = _keys(states.astype(self.states.dtype, copy=False))
        return self._keys[np.searchsorted(self._keys, keys) % len(self)] == keys

    def log_weight_outside(self, other: StateSet) -> float:
        """The log weight of the states that ``other`` does not hold."""
        weights = self.log_weights[~other.holds(self.states)]
        return float(logsumexp(weights)) if len(weights) else -np.inf


def _keys(states: Array) -> Array:
    # Adding zero turns -0.0 into 0.0, so that equal states have equal bytes.
    rows = np.ascontiguousarray(states.reshape(len(states), math.prod(states.shape[1:])) + 0)
    return rows.view(np.dtype((np.void, rows.shape[1] * rows.itemsize))).ravel()
