"""What only some oracles can do. An oracle has a capability if it has that protocol's members."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np
from scipy import sparse

from .base import Array, Moves, Oracle, Stream


@runtime_checkable
class HasMatrix(Protocol):
    #: Rough number of operations that :meth:`matrix` takes; infinite where it cannot be had.
    matrix_work: float

    def matrix(self) -> Any:
        """The transition matrix, dense or sparse."""


@runtime_checkable
class HasMoves(Protocol):
    def moves(self, states: Array) -> Moves | None:
        """The ways out of these states, where their probabilities are known."""


@runtime_checkable
class Adaptive(Protocol):
    def warm_up(self, starts: Array, lengths: Array, stream: Stream) -> Array:
        """Like ``walk``, with the sampler's adaptation switched on."""


@runtime_checkable
class Symmetric(Protocol):
    def canonical(self, states: Array) -> Array:
        """One representative of the states that differ only by exchangeable labels."""


@runtime_checkable
class Selective(Protocol):
    def unselected(self) -> Oracle:
        """With all its variables as features. It is itself, unless the user selected quantities."""


@runtime_checkable
class MixedTypes(Protocol):
    def integer_columns(self) -> Array:
        """Which columns of a state hold integers."""

    def integer_features(self) -> Array:
        """Which columns of the features hold integers."""


@runtime_checkable
class Recorded(Protocol):
    """It serves transitions from a record, and can simulate none."""

    record_length: int

    def recorded_within(self, members: Array) -> Oracle:
        """The chain looked at only while it is among ``members``."""

    def halves(self) -> tuple[Oracle, Oracle]:
        """An early part to choose on, and the rest to measure on."""


@runtime_checkable
class Surrogate(Protocol):
    """It stands for a sampler that it only resembles."""

    def alternatives(self) -> Mapping[str, Oracle]:
        """Itself built in other ways, to show how far its bounds depend on the making."""

    def replicas(self) -> Iterator[Oracle]:
        """Itself drawn afresh on the same states, if it is random, to confirm a bad verdict."""

    def flow_error(self, first: Array, second: Array) -> float:
        """The relative standard error of its rate between two sets of states."""


def matrix_work(oracle: Oracle) -> float:
    return oracle.matrix_work if isinstance(oracle, HasMatrix) else math.inf


def transition_matrix(oracle: Oracle) -> Any:
    """As a CSR array. Call only if :func:`matrix_work` is finite."""
    assert isinstance(oracle, HasMatrix)
    return sparse.csr_array(oracle.matrix())


def moves_of(oracle: Oracle, states: Array) -> Moves | None:
    return oracle.moves(states) if isinstance(oracle, HasMoves) else None


def warm_up(oracle: Oracle, starts: Array, lengths: Array, stream: Stream) -> Array:
    walk = oracle.warm_up if isinstance(oracle, Adaptive) else oracle.walk
    return walk(starts, lengths, stream)


def canonical(oracle: Oracle, states: Array) -> Array:
    return oracle.canonical(states) if isinstance(oracle, Symmetric) else states


def unselected(oracle: Oracle) -> Oracle:
    return oracle.unselected() if isinstance(oracle, Selective) else oracle


def n_selected(oracle: Oracle) -> int:
    """The number of quantities that are judged in place of the variables; 0 if those are."""
    return 0 if unselected(oracle) is oracle else len(oracle.feature_names)


def integer_columns(oracle: Oracle, width: int) -> Array:
    if isinstance(oracle, MixedTypes):
        return oracle.integer_columns()
    return np.full(width, oracle.discrete)


def integer_features(oracle: Oracle) -> Array:
    if isinstance(oracle, MixedTypes):
        return oracle.integer_features()
    return np.full(len(oracle.feature_names), oracle.discrete)


def halves(oracle: Oracle) -> tuple[Oracle, Oracle]:
    """An oracle to choose on, and one to measure on that is independent of that choice."""
    return oracle.halves() if isinstance(oracle, Recorded) else (oracle, oracle)
