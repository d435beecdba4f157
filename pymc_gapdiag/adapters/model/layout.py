"""A model's free variables as one row of floats, in the sampler's units and in the user's."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.transforms import CircularTransform
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.replace import clone_replace, vectorize_graph
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import graph_inputs

from pymc_gapdiag.adapters.compat import LOCK
from pymc_gapdiag.oracles.base import Array

Values = dict[str, Array]


class Variable(NamedTuple):
    name: str
    #: Its name and shape as the sampler sees it, after any transform.
    value_name: str
    shape: tuple[int, ...]
    dtype: str
    columns: slice
    user_shape: tuple[int, ...]
    transformed: bool

    @property
    def integer(self) -> bool:
        return np.dtype(self.dtype).kind in "iub"

    @property
    def positions(self) -> Array:
        return np.arange(self.columns.start, self.columns.stop)


def as_tensor(variable: Any) -> Any:
    """Without the names of its axes, if it comes from ``pymc.dims``."""
    return getattr(variable, "values", variable)


def with_data_fixed(outputs: list) -> list:
    """Graphs with today's ``pm.Data`` values built in, so that later changes do not reach them."""
    shared = [each for each in graph_inputs(outputs) if isinstance(each, SharedVariable)]
    fixed = {
        each: pt.constant(each.get_value(), dtype=each.dtype)
        for each in shared
        if isinstance(each.type, pt.TensorType)
    }
    return clone_replace(outputs, fixed, rebuild_strict=False) if fixed else outputs


class Layout:
    def __init__(self, model: pm.Model) -> None:
        if not model.free_RVs:
            raise ValueError("The model has no free variable to sample.")
        point = model.initial_point(random_seed=0)
        transformed = [rv for rv in model.free_RVs if model.rvs_to_transforms[rv] is not None]
        self._backward = batched(model.value_vars, model.replace_rvs_by_values(transformed))
        forward = [model.rvs_to_transforms[rv].forward(rv, *rv.owner.inputs) for rv in transformed]
        observed = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
        self._forward = batched(model.free_RVs, forward, observed)
        shown = self._backward(*(point[each.name][None] for each in model.value_vars))
        user_shapes = {rv: value.shape[1:] for rv, value in zip(transformed, shown, strict=True)}
        self.variables: list[Variable] = []
        self.width, angles = 0, list[int]()
        for rv in model.free_RVs:
            value = model.rvs_to_values[rv]
            start = point[value.name]
            columns = slice(self.width, self.width + start.size)
            shape = user_shapes.get(rv, start.shape)
            self.variables.append(
                Variable(
                    rv.name, value.name, start.shape, value.dtype, columns, shape, rv in user_shapes
                )
            )
            if isinstance(model.rvs_to_transforms[rv], CircularTransform):
                angles += range(columns.start, columns.stop)
            self.width += start.size
        self.initial = self.row(point)
        self.integer = np.concatenate(
            [np.full(len(each.positions), each.integer) for each in self.variables]
        )
        #: The columns in which the density repeats itself every 2π.
        self.circular = np.array(angles, dtype=int)
        self.feature_names = [
            name
            for each in self.variables
            for name in element_names(model, each.name, each.user_shape)
        ]

    def named(self, name: Any, option: str) -> Variable:
        """The variable that an option refers to, by its name or as itself."""
        name = getattr(name, "name", name)
        for variable in self.variables:
            if variable.name == name:
                return variable
        known = ", ".join(variable.name for variable in self.variables)
        raise ValueError(
            f"{option} names {name!r}, which is not a free variable. The model has: {known}."
        )

    def columns_of(self, step: Any) -> Array:
        """The columns that a step updates, in its own order."""
        by_name = {each.value_name: each for each in self.variables}
        return np.concatenate([by_name[variable.name].positions for variable in step.vars])

    def point(self, row: Array) -> Values:
        return {
            each.value_name: row[each.columns].reshape(each.shape).astype(each.dtype)
            for each in self.variables
        }

    def row(self, point: Mapping[str, Any]) -> Array:
        return np.concatenate(
            [np.ravel(point[each.value_name]) for each in self.variables], dtype=float
        )

    def to_user(self, rows: Array) -> Values:
        """Each variable's values, with the batch as first axis."""
        values = {
            each.name: rows[:, each.columns].reshape(len(rows), *each.shape)
            for each in self.variables
        }
        return self._convert(self._backward, values)

    def near_their_bounds(self, rows: Array) -> list[str]:
        """The variables that come so close to a bound that a few steps on, rounding hides them."""

        def is_hidden(variable: Variable, sign: int) -> bool:
            values = sign * rows[:, variable.columns]
            row, column = np.unravel_index(values.argmax(), values.shape)
            pushed = rows[[row, row]]
            pushed[:, variable.positions[column]] += sign * np.array([5, 6])
            return np.array_equal(*self.to_user(pushed)[variable.name])

        bounded = (each for each in self.variables if each.transformed and each.positions.size)
        return [each.name for each in bounded if is_hidden(each, 1) or is_hidden(each, -1)]

    def by_feature(self, flags: Sequence[bool]) -> Array:
        """From a flag for each variable to one for each of its elements in the user's units."""
        return np.repeat(flags, [math.prod(each.user_shape) for each in self.variables])

    def user_rows(self, rows: Array) -> Array:
        return flatten(self.to_user(rows))

    def from_user(self, values: Mapping[str, Array]) -> Array:
        return flatten(
            self._convert(self._forward, {each.name: values[each.name] for each in self.variables})
        )

    def _convert(self, function: Any, values: Values) -> Values:
        names = [each.name for each in self.variables if each.transformed]
        if not names:
            return values
        with LOCK, np.errstate(all="ignore"):
            converted = function(
                *(np.asarray(values[each.name], each.dtype) for each in self.variables)
            )
        return values | dict(zip(names, converted, strict=True))


def flatten(values: Values) -> Array:
    rows = [
        np.reshape(value, (len(value), int(np.prod(value.shape[1:])))) for value in values.values()
    ]
    return np.concatenate(rows, axis=1, dtype=float)


def batched(inputs: list, outputs: list, given: Mapping | None = None) -> Any:
    """Interpreted, since a few array operations per batch do not repay a compiler."""
    if not outputs:
        return _nothing
    # Variables of pymc.dims cannot be batched, so their graphs are lowered to plain arrays.
    arrays = [pt.tensor(dtype=each.dtype, shape=each.type.shape) for each in inputs]
    plain = {
        each: each.type.filter_variable(array) for each, array in zip(inputs, arrays, strict=True)
    }
    outputs = [as_tensor(each) for each in clone_replace(outputs, {**(given or {}), **plain})]
    outputs = rewrite_graph(outputs, include=("lower_xtensor",), clone=False)
    batches = [pt.tensor(dtype=each.dtype, shape=(None, *each.type.shape)) for each in arrays]
    results = vectorize_graph(outputs, dict(zip(arrays, batches, strict=True)))
    mode = pytensor.compile.Mode(linker="py", optimizer="fast_compile")
    return pytensor.function(batches, with_data_fixed(results), mode=mode, on_unused_input="ignore")


def _nothing(*_: Array) -> list:
    return []


def element_names(
    model: pm.Model, name: str, shape: tuple[int, ...], axes: Sequence[int] = ()
) -> list[str]:
    """Like the rows of ``az.summary``, with the axes in another order if ``axes`` gives one."""
    if not shape:
        return [name]
    dims = (model.named_vars_to_dims.get(name) or [None] * len(shape))[: len(shape)]
    coords = [model.coords.get(dim) or () for dim in dims]
    labels = [
        own if len(own) == size else range(size) for own, size in zip(coords, shape, strict=True)
    ]
    labels = [labels[axis] for axis in axes] or labels
    return [f"{name}[{', '.join(map(str, key))}]" for key in itertools.product(*labels)]
