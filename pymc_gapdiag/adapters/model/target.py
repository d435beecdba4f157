"""A model as the oracles need it: layout, limits, density, the run, and the user's words."""

import copy
import math
from collections.abc import Mapping, Sequence, Sized
from typing import Any, get_args

import numpy as np
import pymc as pm

from pymc_gapdiag.adapters.options import Group
from pymc_gapdiag.adapters.steps import run_fit
from pymc_gapdiag.oracles.base import Array
from pymc_gapdiag.oracles.inputs.validation import reject_undefined
from pymc_gapdiag.oracles.record import Record

from .bambi_fit import BambiFit
from .density import Density, as_rejected
from .graphs import Graphs
from .layout import Layout, Values, element_names, flatten
from .memory import Memory
from .quantities import LogLikelihood, Named
from .starts import Starts
from .support import confirmed, supports, unguarded
from .symmetry import Symmetry

_USUAL_LEAPFROGS = 8.0


class Target:
    def __init__(
        self,
        model: pm.Model,
        memory: Memory,
        record: Record | None,
        exchangeable: Sequence[Any] | None,
        *,
        gradient: bool = False,
        bambi: Any = None,
    ) -> None:
        """With ``gradient``, that is compiled first, and then gives the density as well.

        ``bambi`` is the ``bambi.Model`` that ``model`` was built from, if any.
        """
        self.layout = layout = memory.recall("layout", lambda: Layout(model))
        self.bambi = None if bambi is None else BambiFit(bambi, layout)
        record = self.bambi.restored(record) if self.bambi and record else record
        graphs = memory.recall("graphs", lambda: Graphs(model, layout))
        self.density = Density(graphs)
        if gradient:
            self.density.has_gradient()
        self.limits = memory.recall("supports", lambda: supports(model, layout))
        self._unguarded = unguarded(model, layout)
        #: The numbers that go into the density, as a measure of its cost.
        self.size = layout.width + graphs.n_data
        #: Nominal microseconds for one density with its gradient.
        self.price = graphs.price
        #: The run's own sampler was compiled too, so ours gains nothing on it.
        self.ran_compiled = bool(record and record.external_sampler)
        counted = record.statistics.get("n_steps") if record else None
        #: Of one transition of NUTS.
        self.leapfrogs = _USUAL_LEAPFROGS if counted is None else float(np.nanmean(counted))
        #: The run as rows: chain, draw, column.
        self.run: Array | None = None
        self._mean_angles = layout.initial[layout.circular]
        if record is not None:
            rows = layout.from_user(run_fit.free_draws(record, model, layout))
            self._mean_angles = np.angle(np.exp(1j * rows[:, layout.circular]).sum(axis=0))
            self.run = self._unwound(rows).reshape(record.n_chains, record.n_draws, -1)
            self.run = run_fit.possible_run(self.run, layout, self.log_density)
        elif np.isnan(self.density(layout.initial[None]))[0] and not layout.integer.all():
            self.require_defined(np.array([np.nan]), lambda _: layout.initial[None])
        seen = self.anchor[None] if self.run is None else np.vstack([self.anchor, *self.run])
        self.limits = confirmed(self.limits, layout, seen, self.log_density)
        if not isinstance(exchangeable, Sized | None):
            raise TypeError(
                f"exchangeable must be a list of variables' names, got {exchangeable!r}."
            )
        self.symmetry = (
            Symmetry(exchangeable, layout, self.limits, self.run, self.log_density)
            if exchangeable is not None and len(exchangeable)
            else None
        )
        self.starts = Starts(model, layout, self.limits, self.run, memory)
        #: What is judged, if not the free variables.
        self.selection: Named | LogLikelihood | None = None

    def select(self, model: pm.Model, var_names: Sequence[Any] | None, group: str) -> None:
        if group not in get_args(Group):
            raise ValueError(f'group must be "posterior" or "log_likelihood", got {group!r}.')
        if group == "log_likelihood":
            if var_names is not None:
                raise ValueError('Pass either var_names or group="log_likelihood", and not both.')
            self.selection = LogLikelihood(model, self.layout)
        elif var_names is not None:
            elements = {
                each.name: element_names(model, each.name, each.user_shape)
                for each in self.layout.variables
            } | (self.bambi.elements if self.bambi else {})
            self.selection = Named(model, self.layout, var_names, elements, self._by_name)

    def unselected(self) -> Target:
        whole = copy.copy(self)
        whole.selection = None
        return whole

    def _by_name(self, rows: Array) -> Values:
        values = self.layout.to_user(rows)
        return values | self.bambi.shown(values) if self.bambi else values

    @property
    def anchor(self) -> Array:
        """A row that the sampler has been at, or starts from."""
        return self.layout.initial if self.run is None else self.run[0, -1]

    def log_density(self, rows: Array, *, compiled: bool = False) -> Array:
        evaluate, columns = self.density.compiled if compiled else self.density, self._unguarded
        if not len(columns):
            return as_rejected(evaluate(rows))
        safe = np.array(rows)
        safe[:, columns] = np.clip(rows[:, columns], *(each[columns] for each in self.limits))
        return np.where((safe == rows).all(axis=1), as_rejected(evaluate(safe)), -np.inf)

    def traits(self) -> dict[str, Any]:
        """What tells this model from another."""
        layout, start = self.layout, self.layout.initial
        # Two models need not start at the same point, so they are also asked about a common one.
        common = np.clip(np.ones((1, layout.width)), *self.limits)
        names = self.bambi.elements if self.bambi else (each.name for each in layout.variables)
        return {
            "their variables": set(names),
            "their free variables": np.array(sorted(layout.feature_names)),
            "their log density": self.log_density(common),
            f"the log density at {self.in_words(start)}": self.log_density(start[None]),
        }

    def features(self, rows: Array) -> Array:
        if self.selection:
            return self.selection(self.canonical(rows))
        values = self.layout.to_user(rows)
        values = self.symmetry.sort(values) if self.symmetry else values
        return flatten(self.bambi.shown(values) if self.bambi else values)

    @property
    def feature_names(self) -> list[str]:
        if self.selection:
            return self.selection.names
        if self.bambi:
            return [name for names in self.bambi.elements.values() for name in names]
        return self.layout.feature_names

    def states(self, draws: Mapping[str, Array]) -> Array:
        """From the draws of a posterior, with the chains end to end."""
        return self.layout.from_user(self.bambi.free(draws) if self.bambi else draws)

    @property
    def integer_features(self) -> Array:
        if self.selection:
            return self.selection.integer
        return self.layout.by_feature([each.integer for each in self.layout.variables])

    def canonical(self, rows: Array) -> Array:
        if self.symmetry:
            rows = self.layout.from_user(self.symmetry.sort(self.layout.to_user(rows)))
        return self._unwound(rows)

    def _unwound(self, rows: Array) -> Array:
        """With each angle in the turn around its mean. The other turns are mere copies of that."""
        if len(columns := self.layout.circular):
            rows = rows.copy()
            rows[:, columns] -= math.tau * np.round(
                (rows[:, columns] - self._mean_angles) / math.tau
            )
        return rows

    def in_words(self, row: Array) -> str:
        pairs = zip(self.layout.feature_names, self.layout.user_rows(row[None])[0], strict=True)
        return ", ".join([f"{name} = {value:g}" for name, value in pairs][:20])

    def require_defined(self, table: Array, rows_of: Any) -> None:
        def describe(index: int) -> str:
            row = rows_of(np.array([index]))[0]
            return (self.in_words(row) + "." + self.density.failure_at(row)).removesuffix(".")

        reject_undefined(table, describe)
