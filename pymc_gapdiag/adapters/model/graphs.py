"""A model's graphs of a row, each built once and compiled once, for every stage and every check."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import join_nonshared_inputs, rewrite_pregrad
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import graph_inputs

from pymc_gapdiag.oracles.base import Array

from .independence import by_site
from .layout import Layout, as_tensor, with_data_fixed
from .native import Native, compile_graph
from .price import microseconds


class Graphs:
    """With the data as they were at construction. Use it under ``LOCK``."""

    def __init__(self, model: pm.Model, layout: Layout) -> None:
        self._layout, self._values = layout, list(model.value_vars)
        self._terms = with_data_fixed([as_tensor(term) for term in model.logp(sum=False)])
        self._n_priors = len(model.free_RVs) if model.potentials else None
        self.n_data = sum(
            getattr(getattr(each, "data", 0), "size", 0) for each in graph_inputs(self._terms)
        )
        sizes = (len(each.positions) for each in layout.variables)
        self.price = microseconds(self._terms, dict(zip(self._values, sizes, strict=True)))
        self._row = pt.vector("row", shape=(layout.width,), dtype="float64")
        self._by_site: dict[tuple[str, ...], Any] = {}
        self._compiled_sites: dict[tuple[str, ...], Native] = {}
        if any(
            isinstance(each, SharedVariable) and not hasattr(each.type, "dtype")
            for each in graph_inputs(self._terms)
        ):
            raise ValueError(
                "The model's log density is random (a Minibatch or a Simulator), so it has no fixed"
                " target."
            )

    def __getstate__(self) -> dict[str, Any]:
        """Machine code stays behind, and is compiled again where it is needed."""
        kept = {name: each for name, each in vars(self).items() if not isinstance(each, Native)}
        return kept | {"_compiled_sites": {}}

    def _of_row(self, graph: Any) -> Any:
        pieces = {
            value: value.type.filter_variable(
                self._row[each.columns].reshape(each.shape).astype(each.dtype)
            )
            for value, each in zip(self._values, self._layout.variables, strict=True)
        }
        return clone_replace(graph, pieces)

    def _log_density(self) -> Any:
        sums = [term.sum().astype("float64") for term in self._terms]
        total = _added(sums)
        if self._n_priors is not None:
            # A Potential need not be defined where the priors already rule a state out.
            total = pt.switch(pt.eq(_added(sums[: self._n_priors]), -np.inf), -np.inf, total)
        return self._of_row(total)

    @cached_property
    def function(self) -> Any:
        """The log density, for Python to call, on the backend that PyMC's steps use."""
        if numba_is_default():
            return self.density.function
        function = pm.compile([self._row], [self._log_density()], on_unused_input="ignore")
        function.trust_input = True
        return function

    @cached_property
    def density(self) -> Native:
        return compile_graph(self._row, [self._log_density()])

    @cached_property
    def gradient(self) -> Native:
        """Built as PyMC's NUTS builds its own, which the disk cache may therefore hold already."""
        total = rewrite_pregrad(_added([term.sum() for term in self._terms]))
        pairs = list(zip(self._values, self._layout.variables, strict=True))
        continuous = [value for value, each in pairs if not each.integer]
        found = iter(pytensor.grad(total, continuous, disconnected_inputs="ignore"))
        parts = [
            pt.zeros(len(each.positions)) if each.integer else as_tensor(next(found)).ravel()
            for _, each in pairs
        ]
        point = self._layout.point(self._layout.initial)
        outputs, row = join_nonshared_inputs(point, [total, pt.join(0, *parts)], self._values)
        return compile_graph(row, outputs)

    def sites(self, names: tuple[str, ...], possible: Array) -> Native | None:
        """Each site's own part of the log density, if these variables' sites are independent."""
        if names not in self._by_site:
            self._by_site[names] = self._split(names, self._layout.point(possible))
        if (graph := self._by_site[names]) is not None and names not in self._compiled_sites:
            self._compiled_sites[names] = compile_graph(self._row, [graph.sum(), graph])
        return self._compiled_sites.get(names)

    def _split(self, names: tuple[str, ...], point: Mapping[str, Array]) -> Any | None:
        sites = {
            value: each.positions.reshape(each.shape)
            for value, each in zip(self._values, self._layout.variables, strict=True)
            if each.value_name in names
        }
        values = {value: point[value.name] for value in self._values}
        graph = by_site(self._terms, values, sites, self._layout.width)
        return None if graph is None else self._of_row(graph)


def numba_is_default() -> bool:
    """As it is unless the user has set another mode."""
    return type(pytensor.compile.mode.get_default_mode().linker).__name__ == "NumbaLinker"


def _added(terms: list) -> Any:
    return pt.add(*terms) if len(terms) > 1 else terms[0]
