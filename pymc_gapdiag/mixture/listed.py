"""The sampler on a space that is small enough to list: a state is the number of its row."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from pymc_gapdiag.oracles.alias import AliasTable
from pymc_gapdiag.oracles.base import Array, Moves, Stream

from .labels import Numbering, fill_rows, indices_of
from .rows import MixtureSampler, RowSampler

#: A matrix with more entries takes too much memory to hold, or to draw steps from.
_MAX_ENTRIES, _MAX_ALIAS_ENTRIES = 2**25, 2**20
_PIECE_ENTRIES = 2**18
_WORK_PER_ENTRY = 100
_LEAST_CHANCE = 1e-300


class ListedSampler(MixtureSampler):
    def __init__(self, on_rows: RowSampler, numbering: Numbering) -> None:
        super().__init__(on_rows.settings)
        self._on_rows = on_rows
        self._numbering, self.n_states = numbering, numbering.size
        self._row_entries = len(on_rows.mixture.points) * on_rows.mixture.slots
        heights = [on_rows.log_joint(self.rows_of(piece)) for piece in self._pieces()]
        self.log_pi = log_softmax(np.concatenate(heights))
        entries = numbering.size * self._row_entries
        self.matrix_work = _WORK_PER_ENTRY * entries if entries <= _MAX_ENTRIES else np.inf
        self._tabulated = entries <= _MAX_ALIAS_ENTRIES
        # Numbering a row takes longer than updating it.
        self.batch_size = 2**21 if self._tabulated else max(on_rows.batch_size // 4, 1)

    @property
    def on_rows(self) -> RowSampler:
        return self._on_rows

    def states_of(self, rows: Array) -> Array:
        return indices_of(self._numbering, self._on_rows.states_of(rows))

    locate = states_of

    def rows_of(self, states: Array) -> Array:
        """The labels of each state."""
        mixture = self._on_rows.mixture
        rows = np.empty((len(states), len(mixture.points)), dtype=mixture.label_type)
        fill_rows(self._numbering, self._checked(states), rows)
        return rows

    def _checked(self, states: Array) -> Array:
        states = np.ascontiguousarray(states, dtype=np.int64)
        if states.ndim != 1 or (
            len(states) and not 0 <= states.min() <= states.max() < self._numbering.size
        ):
            raise ValueError(f"States must be indices from 0 to {self._numbering.size - 1}.")
        return states

    def _pieces(self) -> Iterator[Array]:
        """All states, few enough at a time for their moves to fit in memory."""
        size, total = max(_PIECE_ENTRIES // self._row_entries, 1), self._numbering.size
        return (np.arange(first, min(first + size, total)) for first in range(0, total, size))

    def walk(self, starts: Array, lengths: Array, stream: Stream) -> Array:
        if self._tabulated:
            stream.spend(len(starts) * lengths[-1])
            return self._alias.walk(self._checked(starts), lengths, stream.key())
        trace = self._on_rows.walk(self.rows_of(starts), lengths, stream)
        indices = indices_of(self._numbering, trace.reshape(-1, trace.shape[-1]))
        return indices.reshape(trace.shape[:2])

    def coupled_step(self, pairs: Array, steps: int, stream: Stream) -> Array:
        rows = self.rows_of(pairs.ravel()).reshape(len(pairs), 2, -1)
        ends = self._on_rows.coupled_step(rows, steps, stream)
        return indices_of(self._numbering, np.concatenate(ends)).reshape(pairs.shape)

    @functools.cached_property
    def _alias(self) -> AliasTable:
        return AliasTable.of(self.matrix())

    def moves(self, states: Array) -> Moves:
        moves = self._on_rows.moves(self.rows_of(states))
        return moves._replace(target=indices_of(self._numbering, moves.target))

    def matrix(self) -> Any:
        return sparse.vstack([self._matrix_rows(piece) for piece in self._pieces()], format="csr")

    def _matrix_rows(self, states: Array) -> Any:
        source, target, log_chance = self.moves(states)
        # If a move underflowed both ways, the chain could look reducible. The way up is kept,
        # since there a floor stays negligible when the matrix is scaled by √π.
        assert self.log_pi is not None
        upward = self.log_pi[target] >= self.log_pi[states[source]]
        leaving = np.maximum(np.exp(log_chance), _LEAST_CHANCE * upward)
        staying = np.maximum(1 - np.bincount(source, leaving, len(states)), _LEAST_CHANCE)
        places = np.append(source, np.arange(len(states))), np.append(target, states)
        shape = len(states), self.n_states
        rows = sparse.csr_array((np.append(leaving, staying), places), shape=shape)
        rows.eliminate_zeros()
        return rows

    @property
    def feature_names(self) -> Sequence[str]:
        return self._on_rows.feature_names

    def features(self, states: Array) -> Array:
        return self._on_rows.features(self.rows_of(states))

    def dispersed_starts(self, count: int, rng: np.random.Generator) -> Array:
        return self.states_of(self._on_rows.dispersed_starts(count, rng))
