"""An oracle for a user's ``next_state`` function, plain Python or numba."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numba import njit, typeof, types
from numba.extending import is_jitted

from . import clock
from .base import MAX_LISTED, ONE_STEP, Array, Oracle, Stream
from .inputs.labels import Labelled, Transient, by_state
from .inputs.validation import (
    LogDensity,
    evaluate,
    positions_of,
    positive_states,
    tabulate,
    whole_number,
)
from .pace import Pace

NextState = Callable[[int, np.random.Generator], int]

_MAX_STATES = 2**63 - 1


def from_function(
    next_state: NextState,
    n_states: int,
    *,
    logp: LogDensity | None = None,
    reversible: bool = False,
    lazy: bool = False,
) -> Oracle:
    """Oracle for a function that simulates one transition.

    Parameters
    ----------
    next_state : callable
        ``next_state(x, rng)`` returns a successor of the integer x, and takes all its random
        numbers from ``rng``. A ``numba.njit`` function runs compiled.
    n_states : int
        The states are ``range(n_states)``.
    logp : array_like, dict, Series or callable, optional
        The log target, up to a constant. It allows far tighter bounds, from both sides. A state
        where it is ``-inf`` still counts as a start, unless ``next_state`` raises there.
    reversible : bool
        Declares detailed balance. The declaration is tested.
    lazy : bool
        Declares that no eigenvalue is negative, as when the chain holds half the time. Tested too.

    Examples
    --------
    >>> import pymc_gapdiag as gd
    >>> def next_state(state, rng):
    ...     return (state + rng.integers(-1, 2)) % 8
    >>> gd.from_function(next_state, 8, logp=[0.0] * 8, reversible=True).n_states
    8
    """
    if not callable(next_state):
        raise TypeError(f"next_state must be a function, got {type(next_state).__name__}.")
    return FunctionOracle(next_state, n_states, logp, reversible, lazy)


class UserChain(Labelled):
    """A chain on the user's ``range(n_states)``, less the states of zero probability."""

    declared = True

    def __init__(
        self,
        n_states: int,
        logp: LogDensity | None,
        reversible: bool,
        lazy: bool,
        names: pd.Index | None = None,
    ) -> None:
        self.n_states = self._size = whole_number(n_states, "n_states")
        if self._size > _MAX_STATES:
            raise ValueError(f"n_states is too large: a state must fit 63 bits, got {n_states}.")
        self.reversible, self.lazy = bool(reversible), bool(lazy and reversible)
        self._logp, self.names = logp, names
        if callable(logp) and names is not None:
            logp = [logp(name) for name in names]
        elif logp is not None:
            logp = by_state(logp, names, self._size, "logp")
        if logp is not None and (self._size <= MAX_LISTED or not callable(logp)):
            kept, self.log_pi = positive_states(tabulate(logp, self._size))
            if len(kept) < self._size:
                self.n_states, self.labels, self.n_labels = len(kept), kept, self._size
                self._positions = positions_of(kept, self._size)

    def _to_user(self, states: Array) -> Array:
        return states if self.labels is None else self.labels[states]

    def _from_user(self, states: Array, source: str) -> Array:
        if self.labels is None:
            return states
        positions = self._positions[states]
        if np.any(positions < 0):
            state = states[positions < 0][0]
            state = state if self.names is None else self.names[state]
            raise ValueError(f"{source} left the space: logp is -inf at state {state}.")
        return positions

    def log_density(self, states: Array) -> Array | None:
        if self.log_pi is None and callable(self._logp):
            return evaluate(self._logp, states)
        return super().log_density(states)


class FunctionOracle(UserChain):
    def __init__(
        self,
        next_state: NextState,
        n_states: int,
        logp: LogDensity | None,
        reversible: bool,
        lazy: bool,
    ) -> None:
        super().__init__(n_states, logp, reversible, lazy)
        self._next_state = next_state
        self.name = getattr(next_state, "__name__", type(next_state).__name__)
        self.compiled = is_jitted(next_state)
        self.batch_size = 2**19 if self.compiled else 2**13
        self._pace = Pace()
        # Faults show, and numba compiles, before any clock starts.
        self.step(np.zeros(1, dtype=np.int64), Stream(np.random.default_rng(0)))
        if self.labels is not None:
            self._admit(np.flatnonzero(self._positions[:-1] < 0))

    def _admit(self, impossible: Array) -> None:
        """Take the states of zero probability as starts, as far as ``next_state`` does."""
        if len(starts := self._accepted(impossible, np.random.default_rng(0))):
            chain = copy.copy(self)
            chain.n_states, chain.labels, chain.log_pi = self._size, None, None
            self.transient = Transient(chain, starts)
            self.notes = (
                f"{len(starts):,} state(s) where logp is -inf count as starts; have next_state "
                "raise an error there to rule them out.",
            )

    def _accepted(self, states: Array, rng: np.random.Generator) -> Array:
        """The states from which ``next_state`` returns a state."""

        def accepts(some: Array) -> bool:
            try:
                with np.errstate(all="ignore"):
                    self._walk(some, ONE_STEP, rng)
            except RuntimeError, ValueError:
                return False
            return True

        return states if accepts(states) else states[[accepts(each) for each in states[:, None]]]

    def walk(self, starts: Array, lengths: Array, stream: Stream) -> Array:
        starts, walk = self._to_user(starts), functools.partial(self._walk, rng=stream.rng)
        if self.compiled:
            return self._from_user(self._pace.walk(walk, starts, lengths, stream), "next_state")
        stream.spend(len(starts) * lengths[-1])
        return self._from_user(walk(starts, lengths), "next_state")

    def _walk(self, starts: Array, lengths: Array, rng: np.random.Generator) -> Array:
        trace = np.empty((len(lengths), len(starts)), dtype=np.int64)
        try:
            if self.compiled:
                loop, next_state = _compiled_loop(self._next_state)
                paths: Any = [np.array(each, dtype=np.int64) for each in (starts, lengths)]
            else:
                loop, next_state = _loop.py_func, _watching_the_clock(self._next_state)
                paths = starts.tolist(), lengths.tolist()
            stray = loop(next_state, *paths, self._size, rng, trace)
        except Exception as error:
            raise RuntimeError(f"next_state raised {type(error).__name__}: {error}") from error
        if stray is not None:
            raise ValueError(
                f"next_state left the space: from state {stray[0]} it returned {stray[1]!r}, "
                f"which is not an integer in range({self._size})."
            )
        return trace


def _watching_the_clock(next_state: NextState) -> NextState:
    """Before each call, so that a slow function cannot overrun the time limit."""
    now, deadline = clock.now, clock.current().moment

    def watched(state: int, rng: np.random.Generator) -> int:
        if now() > deadline:
            raise clock.OutOfTime
        successor = next_state(state, rng)
        if successor is None:
            raise TypeError(f"it returned None from state {state}, not a state")
        return successor

    return watched


@functools.lru_cache(maxsize=16)
def _compiled_loop(next_state: Any) -> tuple[Callable, NextState]:
    """The loop takes the function by address, so one cached loop serves all with its signature."""
    vector, generator = types.int64[::1], typeof(np.random.default_rng(0))
    signature = typeof(next_state).get_call_type(next_state.typingctx, (types.int64, generator), {})
    if signature.return_type == types.uint64:
        # numba would make a float of a state that is now signed and now not.
        return _compiled_loop(njit(lambda state, rng: np.int64(next_state(state, rng))))
    if signature.args != (types.int64, generator):
        # A call by address neither fills in default arguments nor narrows a type.
        return _compiled_loop(njit(lambda state, rng: next_state(state, rng)))
    arguments = vector, vector, types.int64, generator, types.int64[:, ::1]
    return _loop.compile((types.FunctionType(signature), *arguments)), next_state


@njit(cache=True, nogil=True)
def _loop(
    next_state: NextState,
    starts: Any,
    lengths: Any,
    size: int,
    rng: np.random.Generator,
    trace: Array,
) -> tuple[int, Any] | None:
    """Fill the trace, or return the first move that leaves the space."""
    for path in range(len(starts)):
        state, done = starts[path], 0
        for row in range(len(lengths)):
            for _ in range(lengths[row] - done):
                successor = next_state(state, rng)
                if not (0 <= successor < size and successor == int(successor)):
                    return state, successor
                state = int(successor)
            trace[row, path], done = state, lengths[row]
    return None
