"""The model's log density on rows, from Python and from compiled code."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import graph_inputs

from pymc_gapdiag.adapters.compat import LOCK, numba_function
from pymc_gapdiag.oracles import clock
from pymc_gapdiag.oracles.base import Array

from .layout import Layout, as_tensor, with_data_fixed

#: From about this many rows on, compiling a C entry point costs less than the calls from Python.
_WORTH_COMPILING = 100_000
_FIRST_ROWS, _PIECE_ROWS, _ROUND_SECONDS = 16, 2**14, 0.2


class Density:
    """The log density in the sampler's units, with the data as they were at construction."""

    def __init__(self, model: pm.Model, layout: Layout) -> None:
        self._row = pt.vector("row", shape=(layout.width,), dtype="float64")
        pieces = {
            value: value.type.filter_variable(
                self._row[each.columns].reshape(each.shape).astype(each.dtype)
            )
            for value, each in zip(model.value_vars, layout.variables, strict=True)
        }
        terms = [as_tensor(term).sum().astype("float64") for term in model.logp(sum=False)]
        total = pt.add(*terms) if len(terms) > 1 else terms[0]
        if model.potentials:
            # A Potential need not be defined where the priors already rule a state out.
            priors = pt.add(0.0, *terms[: len(model.free_RVs)])
            total = pt.switch(pt.eq(priors, -np.inf), -np.inf, total)
        (self._graph,) = with_data_fixed([clone_replace(total, pieces)])
        if any(
            isinstance(each, SharedVariable) and not hasattr(each.type, "dtype")
            for each in graph_inputs([self._graph])
        ):
            raise ValueError(
                "The model's log density is random (a Minibatch or a Simulator), so it has no fixed"
                " target."
            )

    def __getstate__(self) -> dict[str, Any]:
        """Machine code stays behind, and is compiled again where it is needed."""
        return {name: value for name, value in vars(self).items() if name != "_entry_point"}

    @cached_property
    def _function(self) -> Any:
        with clock.stopped():
            function = pm.compile([self._row], self._graph, on_unused_input="ignore")
        function.trust_input = True
        return function

    @cached_property
    def _entry_point(self) -> Any:
        compiled, width = numba_function([self._row], self._graph), self._row.type.shape[0]

        @numba.cfunc(types.float64(types.CPointer(types.float64)))
        def log_density(pointer: Any) -> float:
            # An exception cannot leave a C function, which would then return 0.
            try:
                return compiled(numba.carray(pointer, width))[0].item()
            except Exception:
                return np.nan

        return log_density

    @property
    def address(self) -> int:
        """Of ``double f(double *row)``. One cached kernel can so serve every model."""
        with LOCK, clock.stopped():
            return self._entry_point.address

    def __call__(self, rows: Array) -> Array:
        """NaN where it is undefined or raises."""
        rows = np.ascontiguousarray(rows, dtype=float)
        with LOCK, np.errstate(all="ignore"):
            return np.fromiter(map(self._at, rows), dtype=float, count=len(rows))

    def _at(self, row: Array) -> float:
        clock.checkpoint()
        try:
            return self._function(row)
        except (ArithmeticError, IndexError, ValueError, AssertionError):
            return np.nan

    def compiled(self, rows: Array) -> Array:
        """The same through the C entry point, without the GIL."""
        rows = np.ascontiguousarray(rows, dtype=float)
        return self.tabulate(rows.__getitem__, len(rows), 1, compiled=True)

    def tabulate(
        self, rows_of: Callable[[Array], Array], count: int, cores: int, *, compiled: bool = False
    ) -> Array:
        """The density at ``rows_of(indices)`` for all indices under ``count``."""
        if count < _WORTH_COMPILING and not compiled:
            return _in_rounds(lambda indices: self(rows_of(indices)), count)
        address = self.address

        def on_all_cores(indices: Array) -> Array:
            pieces = np.array_split(indices, cores * (len(indices) // (cores * _PIECE_ROWS) + 1))
            spread = pool.map if cores > 1 else map
            return np.concatenate(
                list(spread(lambda piece: _evaluate(address, rows_of(piece)), pieces))
            )

        with ThreadPoolExecutor(cores) as pool:
            return _in_rounds(on_all_cores, count)

    def failure_at(self, row: Array) -> str:
        """What the density raises at a row, if anything."""
        try:
            with LOCK:
                self._function(np.ascontiguousarray(row))
        except Exception as error:
            return f" It raised {type(error).__name__}: {str(error).splitlines()[0]}"
        return ""


def _in_rounds(evaluate: Callable[[Array], Array], count: int) -> Array:
    """Gives up as soon as its pace shows that it would outlast the time limit."""
    values, done, size, began = np.empty(count), 0, _FIRST_ROWS, clock.now()
    while done < count:
        clock.checkpoint()
        end = min(done + size, count)
        values[done:end], done = evaluate(np.arange(done, end)), end
        elapsed = max(clock.now() - began, 1e-6)
        if elapsed > 2 * _ROUND_SECONDS and elapsed * (count / done - 1) > clock.seconds_left():
            raise clock.OutOfTime
        size = min(16 * size, int(_ROUND_SECONDS * done / elapsed)) + _FIRST_ROWS
    return values


def as_rejected(log_density: Array) -> Array:
    """PyMC's steps reject a state whose density is not finite, so such a state has no mass."""
    return np.where(np.isfinite(log_density), log_density, -np.inf)


@intrinsic
def call_density(typing_context: Any, address: Any, row: Any) -> Any:
    """Call the C function at an address on the first element of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType().as_pointer()])
        data = context.make_array(signature.args[1])(context, builder, arguments[1]).data
        return builder.call(
            builder.inttoptr(arguments[0], kind.as_pointer()), [builder.bitcast(data, kind.args[0])]
        )

    return types.float64(types.int64, row), generate


@njit(cache=True, nogil=True)
def _evaluate(address: int, rows: Array) -> Array:
    values = np.empty(len(rows))
    for number in range(len(rows)):
        values[number] = call_density(address, rows[number])
    return values
