"""The model's log density on rows, from Python and from compiled code."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numba import njit

from pymc_gapdiag.adapters.compat import LOCK
from pymc_gapdiag.oracles import clock
from pymc_gapdiag.oracles.base import Array

from .graphs import Graphs, numba_is_default
from .native import Native, call_density, call_gradient

#: From about this many rows on, compiling with numba costs less than the calls from Python.
_WORTH_COMPILING = 100_000
_FIRST_ROWS, _PIECE_ROWS, _ROUND_SECONDS = 16, 2**14, 0.2
#: One slow round may be a pause of the process, such as a garbage collection.
_HOPELESS_ROUNDS = 3


class Density:
    """The log density in the sampler's units. ``native.py`` says how kernels call it.

    It goes by what this check has compiled, so an earlier check changes none of its roundings.
    """

    def __init__(self, graphs: Graphs) -> None:
        self._graphs = graphs
        self._has_gradient: bool | None = None
        #: A kernel can call it at no further cost.
        self.is_compiled = numba_is_default()

    @property
    def _function(self) -> Any:
        with clock.stopped():
            return self._graphs.function

    @property
    def address(self) -> int:
        """For ``call_density``."""
        with LOCK, clock.stopped():
            address = self._graphs.density.address
        self.is_compiled = True
        return address

    @property
    def gradient_address(self) -> int:
        """For ``call_gradient``, if ``has_gradient()``. It is zero in the discrete columns."""
        with LOCK, clock.stopped():
            return self._graphs.gradient.address

    def sites_address(self, names: tuple[str, ...], possible: Array) -> int:
        """For ``call_gradient``, if ``has_independent_sites``: the vector has each site's part."""
        with LOCK, clock.stopped():
            native = self._graphs.sites(names, possible)
        assert native is not None
        return native.address

    def has_kernel(self) -> bool:
        """Whether numba compiles all of the density."""
        found = _compiles(lambda: self._graphs.density)
        self.is_compiled |= found
        return found

    def has_gradient(self) -> bool:
        """Whether every continuous variable has a gradient, and numba compiles all of it."""
        if self._has_gradient is None:
            self._has_gradient = _compiles(lambda: self._graphs.gradient)
        return self._has_gradient

    def has_independent_sites(self, names: tuple[str, ...], possible: Array) -> bool:
        """Whether these variables' elements are independent, given the other variables."""
        return _compiles(lambda: self._graphs.sites(names, possible))

    def gradients(self, rows: Array) -> tuple[Array, Array]:
        """The log density and its gradient at each row."""
        return _differentiate(self.gradient_address, np.ascontiguousarray(rows, dtype=float))

    def __call__(self, rows: Array) -> Array:
        """NaN where it is undefined or raises."""
        rows = np.ascontiguousarray(rows, dtype=float)
        if self._has_gradient:
            return _in_rounds(lambda indices: self.gradients(rows[indices])[0], len(rows))
        if self.is_compiled and self.has_kernel():
            return _in_rounds(lambda indices: _evaluate(self.address, rows[indices]), len(rows))
        with LOCK, np.errstate(all="ignore"):
            return np.fromiter(map(self._at, rows), dtype=float, count=len(rows))

    def _at(self, row: Array) -> float:
        clock.checkpoint()
        try:
            return self._function(row)[0]
        except ArithmeticError, IndexError, ValueError, AssertionError:
            return np.nan

    def compiled(self, rows: Array) -> Array:
        """The same through numba, without the GIL."""
        if self._has_gradient:
            return self(rows)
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


def _compiles(compile_graph: Callable[[], Native | None]) -> bool:
    """A user's operation may lack a gradient or a numba form, and says so in its own way."""
    with LOCK, clock.stopped():
        try:
            native = compile_graph()
        except Exception:
            return False
    return native is not None and not native.calls_python


def _in_rounds(evaluate: Callable[[Array], Array], count: int) -> Array:
    """Gives up as soon as its pace shows that it would outlast the time limit."""
    values, done, size, hopeless = np.empty(count), 0, _FIRST_ROWS, 0
    while done < count:
        clock.checkpoint()
        began, end = clock.now(), min(done + size, count)
        values[done:end], done = evaluate(np.arange(done, end)), end
        seconds = max(clock.now() - began, 1e-6)
        late = seconds * (count - done) / size > clock.seconds_left()
        hopeless = hopeless + 1 if late and seconds > _ROUND_SECONDS / 2 else 0
        if hopeless == _HOPELESS_ROUNDS:
            raise clock.OutOfTime
        size = min(16 * size, int(_ROUND_SECONDS * size / seconds)) + _FIRST_ROWS
    return values


def as_rejected(log_density: Array) -> Array:
    """PyMC's steps reject a state whose density is not finite, so such a state has no mass."""
    return np.where(np.isfinite(log_density), log_density, -np.inf)


@njit(cache=True, nogil=True)
def _differentiate(address: int, rows: Array) -> tuple[Array, Array]:
    values, gradients = np.empty(len(rows)), np.empty_like(rows)
    for number in range(len(rows)):
        values[number] = call_gradient(address, rows[number], gradients[number])
    return values, gradients


@njit(cache=True, nogil=True)
def _evaluate(address: int, rows: Array) -> Array:
    values = np.empty(len(rows))
    for number in range(len(rows)):
        values[number] = call_density(address, rows[number])
    return values
