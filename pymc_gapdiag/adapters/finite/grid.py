"""A continuous sampler on a grid.

From a cell the surrogate draws a point from the target within it, applies the real step, and
returns the new cell. A move off the grid is an excursion. The target within a cell is taken as
constant on each of its sub-cells.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse, special

from pymc_gapdiag.adapters.model.box import Box
from pymc_gapdiag.adapters.model.density import as_rejected
from pymc_gapdiag.adapters.steps.sampler import Sampler
from pymc_gapdiag.oracles.alias import AliasTable
from pymc_gapdiag.oracles.base import LOST, ONE_STEP, Array, Oracle, Stepwise, Stream
from pymc_gapdiag.oracles.inputs.validation import positions_of, positive_states
from pymc_gapdiag.oracles.subject import Cut, Kernel
from pymc_gapdiag.oracles.wrappers import EXCURSION_COST, watch
from pymc_gapdiag.results.verdicts import Scope

from .axes import Axis, read_axes
from .pool import discrete_box
from .tabulated import OverSampler
from .truncation import excluded

_MAX_POINTS = 2**23
#: Cells that together hold less than this are off the grid, like the tails.
_NEGLIGIBLE = 1e-7


def gridded(
    sampler: Sampler, grid: Mapping[Any, Any], allowed: Mapping[int, Array], cores: int
) -> Kernel:
    rng = np.random.default_rng(0)
    axes = read_axes(grid, sampler.target, rng)
    points = discrete_box(sampler.target, allowed, rng)
    oracle = Grid(sampler, axes, points, allowed, cores)
    padded = Grid(sampler, [axis.padded() for axis in axes], points, allowed, cores)
    outside = max(-math.expm1(oracle.log_total - padded.log_total), 0.0)
    note = (
        f"The grid has {oracle.n_states:,} cells, and leaves out an estimated {outside:z.1e} of "
        "the mass."
    )
    details = {
        "covered_variables": ", ".join(oracle.covered_variables),
        "grid": "; ".join(axis.words for axis in axes if axis.named),
        "mass_left_out": outside,
    }
    return Kernel(oracle, Scope.GRID, Cut(outside, "grid="), notes=(note,), details=details)


class Grid(OverSampler, Stepwise):
    # The quadrature's own error must never come out as a bias of the sampler.
    preserves_target = True
    discrete = False
    cost = EXCURSION_COST

    def __init__(
        self,
        sampler: Sampler,
        axes: Sequence[Axis],
        points: Box,
        allowed: Mapping[int, Array],
        cores: int,
    ) -> None:
        self._axes, self._points, self._allowed, self._cores = axes, points, allowed, cores
        self._integer = sampler.target.layout.integer
        self._cells = Box(
            np.append(points.low, np.zeros(len(axes))),
            np.append(points.high, [len(axis.edges) - 2 for axis in axes]),
        )
        self._parts = Box(np.zeros(len(axes)), np.array([axis.parts - 1.0 for axis in axes]))
        if self._cells.size * self._parts.size > _MAX_POINTS:
            raise ValueError(
                f"The grid is too large: with the discrete variables it has {self._cells.size:,}"
                " cells."
            )
        self._stand_for(sampler)
        table = self._tabulate()
        log_mass = special.logsumexp(table, axis=1)
        order, shares = np.argsort(log_mass), special.softmax(log_mass)
        self._indices = np.sort(order[shares[order].cumsum() > _NEGLIGIBLE])
        self._positions = positions_of(self._indices, len(log_mass))
        self.n_states, self.log_pi = len(self._indices), positive_states(log_mass[self._indices])[1]
        self._within = AliasTable.of(
            sparse.csr_array(special.softmax(table[self._indices], axis=1))
        )
        self.log_total = float(special.logsumexp(log_mass[self._indices]))
        named, variables = (
            {axis.variable for axis in axes if axis.named},
            sampler.target.layout.variables,
        )
        self.covered_variables = [
            each.name for each in variables if each.integer or each.name in named
        ]

    def _stand_for(self, sampler: Sampler) -> None:
        super()._stand_for(sampler)
        self.batch_size, self.compiled, self.declared = sampler.batch_size, sampler.compiled, False

    def _rows(self, cells: Array, fractions: Array) -> tuple[Array, Array]:
        """Points at some fractions of the way through their cells, and the cells' log volumes."""
        digits, discrete = self._cells.decode(cells), len(self._points.low)
        rows, log_volume = np.empty((len(cells), len(self._integer))), np.zeros(len(cells))
        rows[:, self._integer] = digits[:, :discrete]
        for number, axis in enumerate(self._axes):
            cell = digits[:, discrete + number].astype(int)
            width = np.diff(axis.edges)[cell]
            rows[:, axis.column] = axis.edges[cell] + width * fractions[:, number]
            log_volume += np.log(width)
        return rows, log_volume

    def _midpoints(self, indices: Array) -> tuple[Array, Array]:
        cells, parts = np.divmod(indices, int(self._parts.size))
        return self._rows(cells, (self._parts.decode(parts) + 0.5) / self._parts.shape)

    def _tabulate(self) -> Array:
        """``[cell, sub-cell]``: log masses."""
        count, parts = int(self._cells.size), int(self._parts.size)
        density = self.sampler.target.density.tabulate(
            lambda indices: self._midpoints(indices)[0], count * parts, self._cores
        )
        corners, log_volume = self._midpoints(parts * np.arange(count))
        table = as_rejected(density).reshape(count, parts)
        table[excluded(corners, self._allowed)] = -np.inf
        if table.max() == -np.inf:
            raise ValueError(
                "The target has no mass on the grid: the log density is -inf or NaN in every cell."
            )
        return table + log_volume[:, None] - math.log(parts)

    def locate(self, rows: Array) -> Array:
        digits = [
            np.searchsorted(axis.edges, rows[:, axis.column], side="right") - 1
            for axis in self._axes
        ]
        return self._positions[
            self._cells.encode(np.column_stack([rows[:, self._integer], *digits]))
        ]

    def advance(self, states: Array, stream: Stream) -> Array:
        parts = self._parts.decode(self._within.walk(states, ONE_STEP, stream.key())[0])
        cells = self._indices[states]
        rows = self._rows(cells, (parts + stream.rng.random(parts.shape)) / self._parts.shape)[0]
        # A constraint may run through a sub-cell, whose middle is known to be allowed.
        barred = self.sampler.target.log_density(rows, compiled=self.compiled) == -np.inf
        if barred.any():
            rows[barred] = self._rows(cells[barred], (parts[barred] + 0.5) / self._parts.shape)[0]
        return (
            watch(self.sampler, rows, self.locate, ONE_STEP, stream)[0]
            if len(rows)
            else np.full(0, LOST)
        )

    def alternatives(self) -> Mapping[str, Oracle]:
        axes = [axis.refined() for axis in self._axes]
        if self._cells.size * self._parts.size * 2 ** len(axes) > _MAX_POINTS:
            return {}
        finer = Grid(self.sampler, axes, self._points, self._allowed, self._cores)
        finer.steps_per_draw = self.steps_per_draw
        return {"refined": finer}

    def replicas(self) -> Iterator[Oracle]:
        """The quadrature is not random."""
        return iter(())

    def flow_error(self, first: Array, second: Array) -> float:
        return 0.0

    @property
    def feature_names(self) -> Sequence[str]:
        return np.array(self.sampler.feature_names)[self._covered].tolist()

    @property
    def _covered(self) -> Array:
        layout = self.sampler.target.layout
        return layout.by_feature([each.name in self.covered_variables for each in layout.variables])

    def features(self, states: Array) -> Array:
        centres = self._rows(self._indices[states], np.full((len(states), len(self._axes)), 0.5))[0]
        return self.sampler.features(centres)[:, self._covered]
