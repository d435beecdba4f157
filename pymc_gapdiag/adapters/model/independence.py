"""Whether sites are conditionally independent, read from the graph of the log density.

Every element of every intermediate result gets an owner: the one site that it depends on, none, or
many. If no element of any term has many, the log density is a constant plus one function of each
site. An operation that is not understood has many owners, so no interaction can go unseen, however
rare the states where it acts.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor import scalar
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors, toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise

from pymc_gapdiag.oracles.base import Array

_NONE, _MANY = -1, 2**62
#: By name, since the classes move between PyTensor's versions.
_GATHERS = {"AdvancedSubtensor", "AdvancedSubtensor1"}
_REARRANGES = {"DimShuffle", "Reshape", "Subtensor", "Alloc", "SpecifyShape", "ViewOp", *_GATHERS}
_OVERWRITES = {"IncSubtensor", "AdvancedIncSubtensor", "AdvancedIncSubtensor1"}
_SHAPES = {"Shape", "Shape_i"}


def by_site(
    terms: Sequence[Any], point: Mapping[Any, Array], sites: Mapping[Any, Array], width: int
) -> Any | None:
    """A graph of each site's own part of the log density, by column. None if sites interact.

    ``point`` has a possible value of each variable, and ``sites`` the columns of those that move.
    """
    parts = [
        part
        for term in terms
        if not sites.keys().isdisjoint(ancestors([term]))
        for part in _without_checks(term)
    ]
    owners = _Owners(parts, point, sites).of
    total = pt.zeros(width, dtype="float64")
    for part in filter(owners.__contains__, parts):
        owner = owners[part].ravel()
        if np.any(owner == _MANY):
            return None
        values = part.ravel() if owner.min() >= 0 else part.ravel()[np.flatnonzero(owner >= 0)]
        owner = owner[owner >= 0]
        in_order = len(owner) and np.all(np.diff(owner) == 1)
        total = total[slice(owner[0], owner[-1] + 1) if in_order else owner].inc(values)
    return total


def _without_checks(term: Any) -> Iterator[Any]:
    """The term's value, and then each condition on its parameters as a term of its own.

    A check of all parameters at once ties the sites together, but each condition does not.
    """
    op = term.owner and term.owner.op
    if isinstance(op, CheckParameterValue):
        value, *conditions = term.owner.inputs
        yield from _without_checks(value)
        for condition in conditions:
            yield from (pt.switch(each, 0.0, -np.inf) for each in _conjuncts(condition))
    elif type(op).__name__ in ("Alloc", "DimShuffle", "SpecifyShape", "ViewOp"):
        value, *conditions = _without_checks(term.owner.inputs[0])
        yield from (op(value, *term.owner.inputs[1:]), *conditions)
    else:
        yield term


def _conjuncts(condition: Any) -> Iterator[Any]:
    op = condition.owner and condition.owner.op
    joins = type(op).__name__ in ("All", "MakeVector", "ScalarFromTensor", "DimShuffle") or (
        isinstance(op, Elemwise) and isinstance(op.scalar_op, scalar.AND)
    )
    if joins and all(each.dtype == "bool" for each in condition.owner.inputs):
        for each in condition.owner.inputs:
            yield from _conjuncts(each)
    else:
        yield pt.as_tensor(condition)


def _merged(owners: Array, axis: Any) -> Array:
    """The owner of what depends on all the elements along some axes."""
    highest = owners.max(axis=axis, initial=_NONE)
    lowest = np.where(owners == _NONE, _MANY, owners).min(axis=axis, initial=_MANY)
    return np.where((highest == _NONE) | (highest == lowest), highest, _MANY)


def _combined(owners: Sequence[Array], shape: tuple[int, ...]) -> Array:
    return _merged(np.array([np.broadcast_to(each, shape) for each in owners]), 0)


class _Owners:
    def __init__(self, outputs: list, point: Mapping[Any, Array], sites: Mapping[Any, Array]):
        #: For each variable that depends on a site.
        self.of = dict(sites)
        #: Variables whose values change with the point, and those whose shapes may.
        self._varying, self._ragged = set(point), set[Any]()
        nodes = list(toposort(outputs))
        results = [each for node in nodes for each in node.outputs]
        mode = pytensor.compile.Mode(linker="py", optimizer=None)
        evaluate = pytensor.function(list(point), results, mode=mode, on_unused_input="ignore")
        with np.errstate(all="ignore"):
            self._values = {**point, **dict(zip(results, evaluate(*point.values()), strict=True))}
        for node in nodes:
            self._follow(node)

    def _follow(self, node: Any) -> None:
        steady = self._ragged.isdisjoint(node.inputs)
        if self._varying.isdisjoint(node.inputs) or (type(node.op).__name__ in _SHAPES and steady):
            return
        self._varying.update(node.outputs)
        steady = steady and self._keeps_shape(node)
        if not steady:
            self._ragged.update(node.outputs)
        if not self.of.keys().isdisjoint(node.inputs):
            for output in node.outputs:
                shape = np.shape(self._values[output])
                self.of[output] = np.broadcast_to(
                    self._own(node, shape) if steady else _MANY, shape
                )

    def _keeps_shape(self, node: Any) -> bool:
        """Whether the shapes of the outputs follow from those of the inputs."""
        if isinstance(node.op, Elemwise | CAReduce | DimShuffle | Blockwise | CheckAndRaise):
            return True
        if _moved(node):
            gathers = type(node.op).__name__ in _GATHERS
            return all(gathers and _is_index(each) for each in self._changing_directions(node))
        static = all(None not in getattr(each.type, "shape", ()) for each in node.outputs)
        return static or type(node.op).__name__ in ("Dot", "Softmax", "LogSoftmax", "CumOp")

    def _own(self, node: Any, shape: tuple[int, ...]) -> Any:
        op, owned = node.op, [each for each in node.inputs if each in self.of]
        if isinstance(op, Elemwise | CheckAndRaise):
            return _combined([self.of[each] for each in owned], shape)
        if isinstance(op, CAReduce):
            return _merged(self.of[node.inputs[0]], op.axis)
        if isinstance(op, Blockwise):
            batch = op.batch_ndim(node)
            cores = [_merged(self.of[each], tuple(range(batch, each.ndim))) for each in owned]
            return np.expand_dims(_combined(cores, shape[:batch]), tuple(range(batch, len(shape))))
        if not (moved := _moved(node)):
            return _MANY
        if not self._changing_directions(node):
            return self._apply(node, {place: self._or_none(node.inputs[place]) for place in moved})
        if node.inputs[0] in self.of:
            return _MANY
        places = (place for place, each in enumerate(node.inputs) if each in self.of)
        return _combined([self._through_index(node, place) for place in places], shape)

    def _changing_directions(self, node: Any) -> list:
        """The inputs that say where elements go, and that vary with the point."""
        directions = (each for place, each in enumerate(node.inputs) if place not in _moved(node))
        return [each for each in directions if each in self._varying]

    def _through_index(self, node: Any, place: int) -> Any:
        """The owners of a look-up such as ``mu[z]``: gather them instead, along the same axis."""
        shape, owners = np.shape(self._value(node.inputs[0])), self.of[node.inputs[place]]

        def gathered(axis: int, values: Array, positions: Any) -> Array:
            along = np.expand_dims(values, (*range(axis), *range(axis + 1, len(shape))))
            spread = np.broadcast_to(along, (*shape[:axis], len(values), *shape[axis + 1 :]))
            return self._apply(node, {0: spread, place: positions + np.zeros_like(owners)})

        for axis, size in enumerate(shape):
            if np.any(gathered(axis, np.arange(size), 0) != gathered(axis, np.arange(size), -1)):
                return gathered(axis, owners.ravel(), np.arange(owners.size).reshape(owners.shape))
        return _MANY

    def _value(self, variable: Any) -> Any:
        return variable.data if isinstance(variable, Constant) else self._values[variable]

    def _or_none(self, variable: Any) -> Array:
        return self.of.get(variable, np.full(np.shape(self._value(variable)), _NONE))

    def _apply(self, node: Any, replaced: Mapping[int, Array]) -> Array:
        """The node's operation, with integer arrays for the inputs at some places."""
        inputs, values = list(node.inputs), list(map(self._value, node.inputs))
        for place, value in replaced.items():
            inputs[place], values[place] = inputs[place].type.clone(dtype="int64")(), value
        result: list[Any] = [None]
        node.op.perform(node.op.make_node(*inputs), values, [result])
        return np.asarray(result[0])


def _moved(node: Any) -> list[int]:
    """The places of the inputs whose elements an operation only moves about."""
    name = type(node.op).__name__
    if name == "Join":
        return [place for place, each in enumerate(node.inputs) if each.ndim]
    if name in _OVERWRITES and node.op.set_instead_of_inc:
        return [0, 1]
    return [0] if name in _REARRANGES else []


def _is_index(variable: Any) -> bool:
    """An array of integers: no mask, and no bound of a slice."""
    return getattr(variable, "ndim", 0) > 0 and np.dtype(variable.dtype).kind in "iu"
