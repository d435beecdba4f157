"""Reads a transition matrix as users write one: labelled, rounded, or as counts."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from .labels import as_pandas, is_positional, mismatch, order_of
from .validation import float_array

# Loose enough for float32 input.
_ROW_SUM_TOLERANCE = 1e-6
#: With one decimal, a row that is off is as likely a slip as a rounding.
_DECIMALS = range(2, 7)
_MAX_ROUNDING = 0.05
#: An entry takes 100 to 200 bytes, and the alias table counts its slots in 32 bits.
_MAX_ENTRIES = 2**28

_COUNTS = (
    "P was read as counts from row to column. The figures are of the matrix of their shares, and "
    "do not allow for its sampling error; from_path does."
)
_ROUNDED = (
    "P was read as rounded to {} decimals, and each row was scaled to sum to 1. The figures are of "
    "that matrix: if a small entry was rounded, above all to 0, the true ones may be wholly "
    "different."
)


class TransitionMatrix(NamedTuple):
    matrix: Any
    names: pd.Index | None
    #: How the input was read, where that bears on the result.
    notes: tuple[str, ...]


def read_matrix(given: Any) -> TransitionMatrix:
    """A CSR array whose rows sum to 1."""
    values, names = _aligned(given)
    matrix = _weights(values, names)
    sums = matrix.sum(axis=1)
    notes = () if _sums_to_one(matrix) else (_reading(matrix, names),)
    matrix.data /= np.repeat(sums, np.diff(matrix.indptr))
    return TransitionMatrix(matrix, names, notes)


def _aligned(given: Any) -> tuple[Any, pd.Index | None]:
    """The entries with the columns in the order of the rows, and the states' names."""
    table = _from_rows(given) if isinstance(given, Mapping) else as_pandas(given)
    if not isinstance(table, pd.DataFrame):
        return given, None
    if table.index.name == "to" or table.columns.name == "from":
        table = table.T
    table = _without_margins(table)
    rows, columns = table.index, table.columns
    if (order := order_of(rows, columns)) is not None:
        return table.to_numpy()[:, order], rows
    named = [axis for axis in (rows, columns) if not is_positional(axis)]
    if not named:
        return table.to_numpy(), None
    # Numbers beside 0, 1, 2, ... may be labels that are meant to match, unless they count from 1.
    other = named[0]
    distinct = other.dtype.kind not in "iu" or is_positional(other - 1)
    if len(named) == 1 and other.is_unique and distinct:
        return table.to_numpy(), other
    raise ValueError(
        f"The rows and columns of P must have the same labels, but {mismatch(rows, columns)}. "
        "Give each state one row and one column."
    )


def _without_margins(table: pd.DataFrame) -> pd.DataFrame:
    """A last row and column of totals, such as a crosstab may have, are no state."""
    values = table.to_numpy()
    if min(values.shape) < 3 or values.dtype.kind not in "iuf" or is_positional(table.index):
        return table
    totals = (np.allclose(side[:-1].sum(axis=0), side[-1]) for side in (values, values.T))
    return table.iloc[:-1, :-1] if all(totals) else table


def _from_rows(rows: Mapping) -> pd.DataFrame:
    """``rows[x][y]``, where a move that is left out has no chance."""
    entries = [
        dict(as_pandas(row) if hasattr(row, "keys") else enumerate(row)) for row in rows.values()
    ]
    columns = list(dict.fromkeys(state for row in entries for state in row))
    if all(hasattr(row, "keys") for row in rows.values()):
        columns = list(dict.fromkeys([*rows, *columns]))
    values = [[row.get(state, 0) for state in columns] for row in entries]
    return pd.DataFrame(values, index=pd.Index(list(rows)), columns=pd.Index(columns))


def _weights(given: Any, names: pd.Index | None) -> Any:
    values: Any = given if sparse.issparse(given) else float_array(given, "P")
    if values.ndim != 2 or values.shape[0] != values.shape[1] or values.shape[0] == 0:
        raise ValueError(
            f"P must be a square matrix with a state or more, got shape {values.shape}."
        )
    entries = values.nnz if sparse.issparse(values) else np.count_nonzero(values)
    if max(entries, values.shape[0]) > _MAX_ENTRIES:
        raise ValueError(
            f"P is too large: it may have {_MAX_ENTRIES:,} rows and nonzero entries. "
            "from_function needs no matrix."
        )
    matrix = sparse.csr_array(values, copy=True)
    matrix.data = float_array(matrix.data, "P")
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    for fault, found in [
        ("NaN or infinite", ~np.isfinite(matrix.data)),
        ("negative", matrix.data < 0),
    ]:
        if found.any():
            row, column = (_name(axis[found][0], names) for axis in matrix.nonzero())
            hint = " A move that cannot happen has the entry 0." * fault.startswith("NaN")
            raise ValueError(f"P is not stochastic: entry ({row}, {column}) is {fault}.{hint}")
    return matrix


def _reading(matrix: Any, names: pd.Index | None) -> str:
    """The one meaning of a matrix whose rows do not sum to 1, as a note for the result."""
    sums, transposed = matrix.sum(axis=1), matrix.T.tocsr()
    decimals = _decimals(matrix)
    counts = np.all(matrix.data % 1 == 0)
    if _sums_to_one(transposed) or (counts and _in_percent(transposed) and not _in_percent(matrix)):
        advice = "Its columns look like the distributions: pass P.T."
    elif counts and sums.min() > 0:
        return _COUNTS
    elif sums.min() == 0:
        advice = "Every state needs a move: drop this one, or put a 1 on its diagonal."
    elif decimals and _sums_to_one(matrix, decimals):
        return _ROUNDED.format(decimals)
    elif decimals and _sums_to_one(transposed, decimals):
        advice = "Its columns look like the distributions: pass P.T."
    else:
        advice = (
            "That is more than rounding explains. If these are weights, divide each row by its sum."
        )
    worst = sums.argmin() if sums.min() == 0 else np.abs(sums - 1).argmax()
    raise ValueError(
        f"P is not stochastic: row {_name(worst, names)} sums to {sums[worst]:.8g}, not 1. {advice}"
    )


def _sums_to_one(matrix: Any, decimals: float = np.inf) -> bool:
    """Whether each row does, given that its entries were rounded."""
    rounding = np.minimum(0.5 * 10.0**-decimals * np.diff(matrix.indptr), _MAX_ROUNDING)
    return bool(np.all(np.abs(matrix.sum(axis=1) - 1) <= rounding + _ROW_SUM_TOLERANCE))


def _in_percent(matrix: Any) -> bool:
    return _sums_to_one(matrix / 100)


def _decimals(matrix: Any) -> int | None:
    """The fewest decimals that write every entry, if they are as many as people type."""
    exact = (
        places
        for places in range(1, _DECIMALS.stop)
        if np.allclose(matrix.data, matrix.data.round(places), rtol=1e-7, atol=0)
    )
    fewest = next(exact, None)
    return fewest if fewest in _DECIMALS else None


def _name(state: int, names: pd.Index | None) -> str:
    return str(state) if names is None else repr(names.tolist()[state])
