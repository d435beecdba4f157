"""One step method of a sampler, and whether a compiled kernel may stand in for it."""

import contextlib
from typing import Any

import numpy as np
import pymc as pm
from pymc.blocking import DictToArrayBijection

from pymc_gapdiag.adapters.compat import is_verified
from pymc_gapdiag.adapters.compiled import transition_matrix
from pymc_gapdiag.adapters.compiled.hamiltonian import Hamiltonian
from pymc_gapdiag.adapters.compiled.program import PROPORTIONAL, PROPOSALS, Stage, stage_of
from pymc_gapdiag.adapters.model.box import Box
from pymc_gapdiag.adapters.model.target import Target
from pymc_gapdiag.oracles.base import Array

from . import mass_matrix
from .deferred import DeferredGradient
from .frozen import Frozen

_NEAR_PROBES, _TABLE_PROBES = 12, 128
#: From this many sites on, a sweep in linear time repays compiling one more graph.
_SITES_WORTH_SPLITTING = 64
#: Beside real steps, a stage with fewer sites does not repay compiling the density.
_SITES_WORTH_COMPILING = 24


class Update:
    """A frozen copy of the step, and its compiled form if it has one."""

    def __init__(self, frozen: Frozen, target: Target, *, compiled: bool = True) -> None:
        self.frozen, self._target = frozen, target
        self.columns = target.layout.columns_of(frozen.step)
        self._discrete = target.layout.integer[self.columns]
        frozen.reset(np.random.default_rng(0))
        self.stage = (self._hamiltonian() or self._sweep()) if compiled else None

    def _hamiltonian(self) -> Hamiltonian | None:
        step, target = self.frozen.step, self._target
        stage = mass_matrix.stage_of(step, target.layout)
        if stage is None or not target.density.has_gradient():
            return None
        of_this_model = isinstance(step._logp_dlogp_func, DeferredGradient) or (
            self._shares_density(self._near_the_run()) and self._shares_gradient()
        )
        return stage if of_this_model else None

    def _sweep(self) -> Stage | None:
        step, target = self.frozen.step, self._target
        stage = stage_of(step, target.layout, target.limits)
        if (
            stage is None
            or not (self._discrete.all() or target.density.has_kernel())
            or not self._shares_density(self._near_the_run())
        ):
            return None
        names = tuple(each.name for each in step.vars)
        if (
            len(self.columns) >= _SITES_WORTH_SPLITTING
            and stage.preserves_target
            and not stage.blocked
            and target.density.has_independent_sites(names, target.anchor)
        ):
            return stage._replace(independent=names)
        return stage

    @property
    def repays_compiling(self) -> bool:
        """Whether the kernel pays even for a brief use, or beside real steps."""
        if not isinstance(self.stage, Stage):
            return self.stage is not None
        long = not self.stage.blocked and len(self.columns) >= _SITES_WORTH_COMPILING
        return long or (self._target.density.is_compiled and self._target.density.has_kernel())

    @property
    def reversible(self) -> bool:
        """A slice sampler takes its coordinates in a fixed order."""
        step, size = self.frozen.step, len(self.columns)
        if self.stage is not None:
            return self.stage.reversible
        if self._discrete.any() or not is_verified(step):
            return False
        if type(step) is pm.Metropolis:
            return type(step.proposal_dist) in PROPOSALS and np.size(step.proposal_dist.s) == size
        return type(step) is not pm.Slice or size == 1

    def preserves_target(self) -> bool:
        """Whether that is known: the step is PyMC's own, and has this model's density."""
        step = self.frozen.step
        if self.stage is not None:
            return self.stage.preserves_target
        # Alone in its model, a step reads the point in the model's order, and not in its own.
        in_order = getattr(step, "shared", None) or np.all(np.diff(self.columns) > 0)
        symmetric = self.reversible or (type(step) is pm.Slice and is_verified(step))
        return bool(symmetric and in_order and self._shares_density(self._near_the_run()))

    def known_bias(self) -> str | None:
        """The proportional proposal's fault shows in a single update, at any size of model."""
        stage, target = self.stage, self._target
        if not isinstance(stage, Stage) or stage.kind != PROPORTIONAL:
            return None
        for column, count in zip(stage.columns[:50], stage.settings, strict=False):
            rows = np.tile(target.anchor, (int(count), 1))
            rows[:, column] = np.arange(count)
            if (shift := transition_matrix.proportional_bias(target.log_density(rows))) > 1e-6:
                name = next(
                    each.name for each in target.layout.variables if column in each.positions
                )
                return (
                    f'with proposal="proportional", one update of {name} shifts {shift:.2%} of its '
                    'own conditional distribution (proposal="uniform" does not)'
                )
        return None

    def suits(self, box: Box, table: Array) -> bool:
        """Whether the kernel is the real step on a table: at its extremes, and spread over it."""
        if not isinstance(self.stage, Stage) or transition_matrix.is_ill_conditioned(
            self.stage, box, table
        ):
            return False
        count = min(_TABLE_PROBES, len(table))
        extremes = (np.argpartition(side, count - 1)[:count] for side in (-table, table))
        spread = np.linspace(0, len(table) - 1, 2 * count).astype(int)
        probed = np.unique(np.concatenate([*extremes, spread]))
        return self._shares_density(box.decode(np.append(table.argmax(), probed)))

    def _near_the_run(self) -> Array:
        """The anchor, and rows in which more and more of the step's values differ from it."""
        rng, limits, columns = np.random.default_rng(0), self._target.limits, self.columns
        rows = np.tile(self._target.anchor, (_NEAR_PROBES, 1))
        low = np.maximum(limits.low, rows[0] - 3)[columns]
        high = np.minimum(limits.high, rows[0] + 3)[columns]
        changed = rng.random((len(rows), len(columns))) < np.linspace(0, 1, len(rows))[:, None]
        drawn = rng.uniform(low, high + self._discrete, size=changed.shape)
        drawn = np.where(self._discrete, np.floor(drawn), drawn)
        rows[:, columns] = np.where(changed, drawn, rows[0, columns])
        return rows

    def _shares_density(self, rows: Array) -> bool:
        """A step compiles the density when it is made, and misses what the model gains later."""
        ours = self._target.density(rows)
        rows, ours = rows[~np.isnan(ours)], ours[~np.isnan(ours)]
        theirs = np.full(len(rows), np.nan)
        for number, row in enumerate(rows):
            # A backend may raise where another gives no number, as on a singular matrix.
            with np.errstate(all="ignore"), contextlib.suppress(ArithmeticError, ValueError):
                theirs[number] = self._density_by_step(row, rows[0])
        comparable = ~np.isnan(theirs)
        return bool(np.allclose(theirs[comparable], ours[comparable], rtol=1e-5, atol=1e-5))

    def _shares_gradient(self) -> bool:
        """A step can be given a function of its own."""
        row = self._target.anchor
        ours = self._target.density.gradients(row[None])[1][0, self.columns]
        return np.allclose(self._value_and_gradient(row)[1], ours, 1e-5, 1e-5, equal_nan=True)

    def _value_and_gradient(self, row: Array) -> Any:
        step, point = self.frozen.step, self._target.layout.point(row)
        for name, shared in step.shared.items():
            shared.set_value(point[name])
        position = DictToArrayBijection.map({each.name: point[each.name] for each in step.vars})
        return step.integrator._logp_dlogp_func(*position)

    def _density_by_step(self, row: Array, reference: Array) -> Any:
        """Metropolis knows only differences, here from the reference's values of its variables."""
        step, point = self.frozen.step, self._target.layout.point(row)
        if isinstance(step, pm.NUTS | pm.HamiltonianMC):
            return self._value_and_gradient(row)[0]
        if type(step) not in (pm.Metropolis, pm.Slice):
            return step.fs[0](point)
        for name, shared in step.shared.items():
            shared.set_value(point[name])
        if type(step) is pm.Slice:
            return step.logp(row[self.columns].astype(step.vars[0].dtype))
        base = row.copy()
        base[self.columns] = reference[self.columns]
        dtype = np.int64 if self._discrete.all() else float
        change = step.delta_logp(*(each[self.columns].astype(dtype) for each in (row, base)))
        return self._target.density(base[None])[0] + change
