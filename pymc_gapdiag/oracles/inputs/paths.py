"""Reads recorded paths as users hold them: in tables, by name, counted from 1, or padded."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymc_gapdiag.oracles.base import Array

from .labels import as_pandas, order_of
from .validation import float_array

_TIME_AXES = {"draw", "time", "step", "iteration", "sample"}
_PATH_AXES = {"chain", "path", "run", "walker"}
#: A table with no names on its axes may be on its side if it has many paths, all short.
_FEW_PATHS, _SHORT = 20, 128


class Unnamed(str):
    """Our label for a state that ``n_states`` counts, but that the user never named."""


class Paths(NamedTuple):
    #: Each path, as numbers in ``range(n_states)``.
    numbers: list[Array]
    names: pd.Index | None


def read_paths(states: Any, n_states: int, logp: Any) -> Paths:
    """``logp`` may name the states, and shows whether their order matters."""
    paths = [_unpadded(path) for path in _split(states)] or [np.empty(0)]
    values = np.concatenate(paths)
    names = _names(values, _categories(states), n_states, as_pandas(logp))
    if names is None:
        numbers = float_array(values, "states")
        stray = ~((numbers >= 0) & (numbers < n_states) & (numbers == np.floor(numbers)))
        expected = (
            f"an integer in range({n_states}). Other values can be passed as a pd.Categorical"
        )
    else:
        numbers = names.get_indexer(values)
        stray, expected = numbers < 0, "one of the states' labels"
    if stray.any():
        raise ValueError(f"The path holds {values[stray].tolist()[0]!r}, not {expected}.")
    ends = np.cumsum([len(path) for path in paths])
    return Paths(np.split(numbers.astype(np.int64), ends[:-1]), names)


def _split(states: Any) -> list[Array]:
    if isinstance(states, list | tuple) and len(states) and np.ndim(states[0]):
        return [_values(path) for path in states]
    table = as_pandas(states)
    if isinstance(table, pd.Series) and table.index.nlevels == 2:
        table = table.unstack()
    values = _values(table)
    if values.ndim != 2:
        return [values]
    by_column = isinstance(states, pd.DataFrame)
    names = [table.index.name, table.columns.name] if isinstance(table, pd.DataFrame) else ["", ""]
    return list(values.T if _time_axis(values.shape, names, by_column) == 0 else values)


def _values(given: Any) -> Array:
    values = np.asarray(given)
    # NumPy would write NaN as a word among words.
    return np.asarray(given, dtype=object) if values.dtype.kind in "US" else values


def _time_axis(shape: tuple[int, ...], names: list[Any], by_column: bool) -> int:
    words = [str(name).lower().removesuffix("s") for name in names]
    named = [axis for axis in (0, 1) if words[axis] in _TIME_AXES or words[1 - axis] in _PATH_AXES]
    if len(named) == 1:
        return named[0]
    if 1 in shape:
        return 1 - shape.index(1)
    axis = 0 if by_column else 1
    length, count = shape[axis], shape[1 - axis]
    if length <= _SHORT and count > max(2 * length, _FEW_PATHS):
        raise ValueError(
            f"states would be read as {count:,} paths of length {length}, and may be on its side. "
            f"Pass states.T for {length} paths of length {count:,}. If the short paths are meant, "
            'pass them as a list, or name the axes "chain" and "draw".'
        )
    return axis


def _unpadded(path: Array) -> Array:
    if path.ndim != 1:
        raise ValueError("states must be one path, or several as a list or a table of two axes.")
    present = np.flatnonzero(pd.notna(path))
    if len(present) and present[-1] - present[0] >= len(present):
        raise ValueError(
            "A path has a NaN between two states. Split it there, and pass the pieces as a list."
        )
    return path[present]


def _categories(states: Any) -> pd.Index | None:
    """The states that categorical paths declare, if they agree on them."""
    if isinstance(states, pd.DataFrame):
        dtypes = list(states.dtypes)
    else:
        several = isinstance(states, list | tuple) and len(states) and np.ndim(states[0])
        dtypes = [getattr(path, "dtype", None) for path in (states if several else [states])]
    declared = [each.categories for each in dtypes if isinstance(each, pd.CategoricalDtype)]
    agreed = declared and all(each.equals(declared[0]) for each in declared)
    return declared[0] if agreed else None


def _names(values: Array, categories: pd.Index | None, n_states: int, logp: Any) -> pd.Index | None:
    """The states in order, unless they are ``range(n_states)``."""
    seen, positions = pd.Index(pd.unique(values).tolist()), pd.RangeIndex(n_states)
    labels = logp.index if isinstance(logp, pd.Series) else None
    for declared in (categories, labels):
        if declared is None or len(declared) != n_states or not declared.is_unique:
            continue
        if seen.isin(declared).all():
            return declared if order_of(positions, declared) is None else None
    if not len(seen) or seen.dtype.kind in "biufc":
        from_one = seen.isin(positions + 1).all() and n_states in seen
        return positions + 1 if from_one else None
    if len(seen) > n_states:
        raise ValueError(f"The paths hold {len(seen):,} states, but n_states is {n_states:,}.")
    if labels is not None and not labels.equals(positions):
        return labels
    if logp is not None and not (callable(logp) and len(seen) == n_states):
        raise ValueError(
            "The paths name their states, so logp must too: pass a dict or a Series with a value "
            "for each name, or make the paths Categorical in the order of logp."
        )
    unseen = [Unnamed(f"unvisited {number}") for number in range(n_states - len(seen))]
    return pd.Index([*sorted(seen, key=str), *unseen], dtype=object if unseen else None)
