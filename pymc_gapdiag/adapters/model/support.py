"""The range of each discrete variable, read from its distribution."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pytensor.graph.traversal import ancestors

from pymc_gapdiag.oracles.base import Array

from .box import Box
from .layout import Layout

_MAX_PARENT_STATES = 4096
_PROBED_ELEMENTS = 8
_COUNTS = {"poisson": 0, "negative_binomial": 0, "geometric": 1, "discrete_weibull": 0}
#: The position, among a distribution's parameters, of the number of trials.
_TRIALS = {
    "binomial": 0,
    "beta_binomial": 0,
    "multinomial": 0,
    "dirichlet_multinomial": 0,
    "hypergeometric": 2,
}
#: Of pymc-extras.
_MARKOV_CHAIN = "DiscreteMarkovChainRV"

Range = tuple[Any, Any]


def supports(model: pm.Model, layout: Layout) -> Box:
    """Least and greatest possible value of each column; infinite where there is no known limit.

    The ranges may hold impossible values too, which the density then rules out.
    """
    reader = _Reader(model, layout)
    for rv, variable in zip(model.free_RVs, layout.variables, strict=True):
        if variable.integer:
            low, high = reader.range_of(rv)
            reader.low[variable.columns] = np.ceil(_spread(low, variable.shape, np.min)).ravel()
            reader.high[variable.columns] = np.floor(_spread(high, variable.shape, np.max)).ravel()
    return Box(reader.low, reader.high)


def unguarded(model: pm.Model, layout: Layout) -> Array:
    """The columns that the density uses as indices, unchecked. Out of range it may crash."""
    flags = [type(rv.owner.op).__name__ == _MARKOV_CHAIN for rv in model.free_RVs]
    return np.flatnonzero(np.repeat(flags, [len(each.positions) for each in layout.variables]))


def confirmed(
    limits: Box, layout: Layout, seen: Array, log_density: Callable[[Array], Array]
) -> Box:
    """Drop a variable's limits if a row that was seen, or a probe beside the first, belies them."""
    low, high = limits.low.copy(), limits.high.copy()
    for variable in (each for each in layout.variables if each.integer):
        own, positions = variable.columns, variable.positions
        probed = positions[:: math.ceil(len(positions) / _PROBED_ELEMENTS) or 1]
        for limit, side in ((low, -1), (high, 1)):
            bounded = probed[np.isfinite(limit[probed])]
            beyond = np.tile(seen[0], (len(bounded), 1))
            beyond[np.arange(len(bounded)), bounded] = limit[bounded] + side
            outside = seen[np.any(side * (seen[:, own] - limit[own]) > 0, axis=1)][:1]
            if any(_has_mass(row, log_density) for row in (*beyond, *outside)):
                limit[own] = side * np.inf
    return Box(low, high)


def _has_mass(row: Array, log_density: Callable[[Array], Array]) -> bool:
    """A user's density may raise anything at a value that no step would propose."""
    try:
        return bool(log_density(row[None])[0] > -np.inf)
    except Exception:
        return False


def _spread(limit: Any, shape: tuple[int, ...], loosest: Any) -> Array:
    """A limit for each element, or the loosest one where its shape is not the variable's."""
    try:
        return np.broadcast_to(limit, shape)
    except ValueError:
        return np.full(shape, loosest(limit))


def _category_axis(rv: Any) -> int:
    """The last axis of the chances, or for a variable of ``pymc.dims`` the one that it lacks."""
    if not hasattr(rv, "dims"):
        return -1
    return next(axis for axis, dim in enumerate(rv.owner.inputs[-1].dims) if dim not in rv.dims)


class _Reader:
    def __init__(self, model: pm.Model, layout: Layout) -> None:
        self._model, self._layout = model, layout
        self.low, self.high = np.full(layout.width, -np.inf), np.full(layout.width, np.inf)

    def range_of(self, rv: Any) -> Range:
        op, inputs = rv.owner.op, rv.owner.inputs
        kind, name = type(op).__name__, getattr(op, "name", None) or ""
        name = {"betabinom": "beta_binomial", "nbinom": "negative_binomial"}.get(name, name)
        if name == "bernoulli":
            return 0, 1
        if name == "categorical":
            return 0, self._at_start(inputs[-1].shape[_category_axis(rv)]) - 1
        if name in _COUNTS:
            return _COUNTS[name], math.inf
        if hasattr(rv, "dims"):
            # Its parameters are aligned by name, and their arrays need not match its own.
            return -math.inf, math.inf
        if name in _TRIALS:
            trials = self._extremes(op.dist_params(rv.owner)[_TRIALS[name]])[1]
            return 0, np.expand_dims(trials, -1) if op.ndim_supp else trials
        if name == "discrete_uniform":
            lower, upper = op.dist_params(rv.owner)
            return self._extremes(lower)[0], self._extremes(upper)[1]
        if kind == "TruncatedRV":
            lower, upper = [each for each in inputs if hasattr(each.type, "dtype")][-2:]
            least = _COUNTS.get(op.base_rv_op.name, -math.inf)
            return np.maximum(self._extremes(lower)[0], least), self._extremes(upper)[1]
        if kind == "CensoredRV":
            low, high = self.range_of(inputs[0])
            lower, upper = self._extremes(inputs[1]), self._extremes(inputs[2])
            return np.minimum(np.maximum(low, lower[0]), upper[0]), np.maximum(
                np.minimum(high, upper[1]), lower[1]
            )
        if kind == "PartialObservedRV":
            # The missing entries are a flat selection of the whole variable's.
            low, high = self.range_of(inputs[0])
            return np.min(low), np.max(high)
        if kind == _MARKOV_CHAIN:
            # Its first input is the transition matrix.
            return 0, self._at_start(inputs[0].shape[-1]) - 1
        if kind == "DiracDeltaRV":
            return self._extremes(inputs[-1])
        if kind in ("MarginalMixtureRV", "MixtureRV"):
            lows, highs = zip(*map(self.range_of, inputs[2:]), strict=True)
            return min(map(np.min, lows)), max(map(np.max, highs))
        return -math.inf, math.inf

    def _evaluator(self, expression: Any) -> tuple[Any, list]:
        (graph,) = self._model.replace_rvs_by_values([expression])
        used = set(ancestors([graph]))
        mode = pytensor.compile.Mode(linker="py", optimizer="fast_compile")
        function = pytensor.function(
            self._model.value_vars, graph, mode=mode, on_unused_input="ignore"
        )
        pairs = zip(self._model.value_vars, self._layout.variables, strict=True)
        return (lambda row: function(*self._layout.point(row).values())), [
            variable for value, variable in pairs if value in used
        ]

    def _at_start(self, expression: Any) -> Any:
        return self._evaluator(expression)[0](self._layout.initial)

    def _extremes(self, parameter: Any) -> Range:
        """A parameter's least and greatest value over all values of the variables it depends on."""
        evaluate, parents = self._evaluator(parameter)
        columns = [column for parent in parents for column in parent.positions]
        if math.prod(self.high[columns] - self.low[columns] + 1) > _MAX_PARENT_STATES:
            return -math.inf, math.inf
        row, seen = self._layout.initial.copy(), []
        for values in itertools.product(
            *map(np.arange, self.low[columns], self.high[columns] + 1, strict=True)
        ):
            row[columns] = values
            seen.append(np.array(evaluate(row), dtype=float))
        return np.min(seen, axis=0), np.max(seen, axis=0)
