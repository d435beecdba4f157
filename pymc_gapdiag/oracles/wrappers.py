"""Oracles made from other oracles."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.special import logsumexp

from .base import LOST, MAX_DENSE, Array, Oracle, Stepwise, Stream
from .capabilities import matrix_work, transition_matrix
from .inputs.validation import positions_of
from .stationary import watched_matrix

#: A watched walk may take this many transitions per step, pooled over its paths.
EXCURSION_COST = 2
_LEAST_CHANCE = 1e-300


def watch(
    base: Oracle, states: Array, locate: Callable[[Array], Array], lengths: Array, stream: Stream
) -> Array:
    """Walk ``base``, and count only the steps that end where ``locate`` gives an index.

    Paths that are still outside when the walk's allowance runs out are lost.
    """
    trace = np.full((len(lengths), len(states)), LOST)
    spare = (EXCURSION_COST - 1) * len(states) * int(lengths[-1])
    paths = np.arange(len(states))
    for row, steps in enumerate(np.diff(lengths, prepend=0)):
        for _ in range(steps):
            states = base.step(states, stream)
            found = locate(states)
            away = _still_out(np.flatnonzero(found == LOST), states)
            while 0 < len(away) <= spare:
                spare -= len(away)
                states[away] = base.step(states[away], stream)
                found[away] = locate(states[away])
                away = _still_out(away[found[away] == LOST], states)
            if not (kept := found != LOST).all():
                paths, states, found = paths[kept], states[kept], found[kept]
        trace[row, paths] = found
    return trace


def _still_out(away: Array, states: Array) -> Array:
    """Drop the paths that the base itself has lost."""
    return away[states[away] != LOST] if states.ndim == 1 else away


def _is_connected(matrix: Any) -> bool:
    return bool(csgraph.connected_components(sparse.csr_array(matrix), directed=False)[0] == 1)


def _dense_work(base: Oracle) -> float:
    size = base.n_states or math.inf
    return matrix_work(base) + size**3 / 30 if size <= MAX_DENSE else math.inf


class Wrapper(Oracle):
    """An oracle on the same states as another, of which the same is known."""

    def __init__(self, base: Oracle) -> None:
        self.base = base
        for fact in Oracle.__annotations__:
            setattr(self, fact, getattr(base, fact))

    @property
    def feature_names(self) -> Sequence[str]:
        return self.base.feature_names

    def features(self, states: Array) -> Array:
        return self.base.features(states)


class Watched(Wrapper):
    """The chain looked at only while it is among ``members``. It preserves π given them."""

    def __init__(self, base: Oracle, members: Array) -> None:
        super().__init__(base)
        assert base.log_pi is not None
        self.members, self.stepwise = members, True
        self._positions = positions_of(members, len(base.log_pi))
        self.n_states = len(members)
        self.log_pi = base.log_pi[members] - logsumexp(base.log_pi[members])
        self.cost = EXCURSION_COST * base.cost
        self.matrix_work = _dense_work(base)

    def walk(self, starts: Array, lengths: Array, stream: Stream) -> Array:
        return watch(self.base, self.members[starts], self._positions.__getitem__, lengths, stream)

    def matrix(self) -> Array:
        whole = transition_matrix(self.base)
        watched = watched_matrix(whole, self.members)
        if _is_connected(whole) and not _is_connected(watched):
            # The chance of a long excursion underflowed. Raising it keeps lower bounds true.
            return np.maximum(watched, _LEAST_CHANCE)
        return watched

    def adjoint(self) -> Oracle | None:
        if self.reversible:
            return self
        reverse = self.base.adjoint()
        return None if reverse is None else Watched(reverse, self.members)

    def features(self, states: Array) -> Array:
        return self.base.features(self.members[states])


class Power(Wrapper):
    """Several steps as one."""

    def __init__(self, base: Oracle, power: int) -> None:
        super().__init__(base)
        self._power = power
        self.unit = f"{power} times {base.unit}"
        self.steps_per_draw = math.ceil(base.steps_per_draw / power)
        self.cost = power * base.cost
        self.batch_size = max(base.batch_size // power, 1)
        self.matrix_work = _dense_work(base)

    def walk(self, starts: Array, lengths: Array, stream: Stream) -> Array:
        return self.base.walk(starts, self._power * lengths, stream)

    def matrix(self) -> Any:
        return np.linalg.matrix_power(transition_matrix(self.base).toarray(), self._power)

    def adjoint(self) -> Oracle | None:
        reverse = self.base.adjoint()
        return None if reverse is None else Power(reverse, self._power)


class _Reversibilized(Wrapper, Stepwise):
    def __init__(self, base: Oracle, reverse: Oracle) -> None:
        super().__init__(base)
        self._reverse = reverse
        self.reversible = self.stepwise = True


class ThereAndBack(_Reversibilized):
    """P·P*, whose eigenvalues are the squared singular values of P. A step is two of P's."""

    def __init__(self, base: Oracle, reverse: Oracle) -> None:
        super().__init__(base, reverse)
        self.lazy = True

    def advance(self, states: Array, stream: Stream) -> Array:
        states = self.base.step(states, stream)
        alive = states != LOST
        states[alive] = self._reverse.step(states[alive], stream)
        return states


class EitherWay(_Reversibilized):
    """(P + P*)/2, which has the Poincaré constant of P."""

    def advance(self, states: Array, stream: Stream) -> Array:
        forward = stream.rng.random(len(states)) < 0.5
        ends = np.empty_like(states)
        ends[forward] = self.base.step(states[forward], stream)
        ends[~forward] = self._reverse.step(states[~forward], stream)
        return ends


def same_poincare_constant(oracle: Oracle) -> Oracle:
    """A reversible chain with the oracle's Poincaré constant if there is one, or else itself."""
    reverse = None if oracle.reversible else oracle.adjoint()
    return oracle if reverse is None else EitherWay(oracle, reverse)
