"""A PyMC sampler on a discrete space that can be listed, whole or cut to a box."""

import copy
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from pymc_gapdiag.adapters.compiled import transition_matrix
from pymc_gapdiag.adapters.compiled.metropolis import walk_table
from pymc_gapdiag.adapters.compiled.program import Program
from pymc_gapdiag.adapters.model.box import Box
from pymc_gapdiag.adapters.model.density import as_rejected
from pymc_gapdiag.adapters.steps.sampler import Sampler
from pymc_gapdiag.oracles.base import LOST, Array, LeftTarget, Moves, Oracle, Stream
from pymc_gapdiag.oracles.inputs.validation import positions_of, positive_states
from pymc_gapdiag.oracles.stationary import watched_matrix
from pymc_gapdiag.oracles.wrappers import EXCURSION_COST, watch


class Table(NamedTuple):
    """The log density over a box."""

    box: Box
    values: Array

    def cleaned(self) -> Table:
        return self._replace(values=as_rejected(self.values))


class Listing(NamedTuple):
    table: Table
    #: The sampler can leave the table's states of positive density, and return.
    cut: bool = False
    #: For a cut, a table so much wider that what lies beyond it is lost in rounding.
    surroundings: Table | None = None


class OverSampler(Oracle):
    """A listed oracle that stands for a sampler on rows."""

    sampler: Sampler

    def _stand_for(self, sampler: Sampler) -> None:
        self.sampler = sampler
        self.name, self.unit = sampler.name, sampler.unit
        self.reversible, self.declared = sampler.reversible, sampler.declared
        self.matrix_work = math.inf
        self._matrix: Array | None = None

    def matrix(self) -> Array:
        """Kept, because the core is solved from it as well."""
        if self._matrix is None:
            self._matrix = self._build_matrix()
        return self._matrix

    def _build_matrix(self) -> Array:
        raise NotImplementedError

    def locate(self, rows: Array) -> Array:
        """The index of each row, or ``LOST``."""
        raise NotImplementedError

    def with_sampler(self, sampler: Sampler) -> Self:
        """The same space under another tuning, or run backwards."""
        other = copy.copy(self)
        other._stand_for(sampler)
        return other


class Tabulated(OverSampler):
    def __init__(self, sampler: Sampler, listing: Listing) -> None:
        self._listing, self._box = listing, listing.table.box
        self._indices, self.log_pi = positive_states(listing.table.values)
        self._positions = positions_of(self._indices, len(listing.table.values))
        self.n_states = len(self._indices)
        self.cost, self.stepwise = EXCURSION_COST if listing.cut else 1, listing.cut
        self._stand_for(sampler)

    def _stand_for(self, sampler: Sampler) -> None:
        super()._stand_for(sampler)
        self.compiled, self.preserves_target = sampler.compiled, sampler.preserves_target
        self.batch_size, self._program = sampler.batch_size, None
        if sampler.compiled and not self._listing.cut:
            self._program = Program.of(sampler.stages, self._box)
            self.batch_size = max(2**22 // len(self._program.columns), 1)
        if sampler.compiled and (table := self._exact_table):
            self.matrix_work = (
                transition_matrix.matrix_work(sampler.stages, table.box)
                + self._listing.cut * len(table.values) ** 3 / 30
            )

    @property
    def _exact_table(self) -> Table | None:
        return self._listing.surroundings if self._listing.cut else self._listing.table

    def rows(self, states: Array) -> Array:
        return self._box.decode(self._indices[states])

    def locate(self, rows: Array) -> Array:
        return self._positions[self._box.encode(rows)]

    def walk(self, starts: Array, lengths: Array, stream: Stream) -> Array:
        if self._listing.cut:
            return watch(self.sampler, self.rows(starts), self._locate_or_refuse, lengths, stream)
        if self._program is None:
            trace = self.sampler.walk(self.rows(starts), lengths, stream)
            return self._locate_or_refuse(trace.reshape(-1, trace.shape[-1])).reshape(
                trace.shape[:2]
            )
        stream.spend(len(starts) * lengths[-1])
        table = self._listing.table.values
        whole = len(self._indices) == len(self._listing.table.values)
        trace = walk_table(
            self._program,
            table,
            self._box.strides,
            starts if whole else self._indices[starts],
            lengths,
            stream.key(),
        )
        return trace if whole else self._positions[trace]

    def coupled_step(self, pairs: Array, steps: int, stream: Stream) -> Array:
        assert not self._listing.cut, "a cut is coupled on the sampler's full space"
        rows = self.rows(pairs.ravel()).reshape(len(pairs), 2, -1)
        ends = self.sampler.coupled_step(rows, steps, stream)
        return self._locate_or_refuse(np.concatenate(ends)).reshape(pairs.shape)

    def affordable_steps(self, run_steps: int) -> float:
        return self.sampler.affordable_steps(run_steps)

    def _locate_or_refuse(self, rows: Array) -> Array:
        found = self.locate(rows)
        if not self.compiled and len(outside := rows[found == LOST]):
            impossible = np.any(outside != np.floor(outside), axis=1) | (
                self.sampler.log_density(outside) == -np.inf
            )
            if impossible.any() or not self._listing.cut:
                where = self.sampler.target.in_words(outside[impossible.argmax()])
                raise LeftTarget(f"it moved to a state of zero probability ({where})")
        return found

    def _build_matrix(self) -> Array:
        table = self._exact_table
        assert table is not None
        whole = transition_matrix.matrix(self.sampler.stages, *table)
        if not self._listing.cut:
            return whole[np.ix_(self._indices, self._indices)]
        return watched_matrix(whole, table.box.encode(self._box.decode(self._indices)))

    def adjoint(self) -> Oracle | None:
        reverse = self.sampler.adjoint()
        return self if self.reversible else reverse and self.with_sampler(reverse)

    def moves(self, states: Array) -> Moves | None:
        if self._program is None:
            return None
        table = self._listing.table.values
        found = transition_matrix.moves(
            self.sampler.stages,
            self._box,
            self.rows(states),
            lambda rows: table[self._box.encode(rows)],
        )
        return found and found._replace(target=self.locate(found.target))

    @property
    def feature_names(self) -> Sequence[str]:
        return self.sampler.feature_names

    def features(self, states: Array) -> Array:
        return self.rows(states)
