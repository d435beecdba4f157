"""An oracle for a known transition matrix."""

import copy
import functools
from typing import Any

import numpy as np
from scipy import sparse

from .alias import AliasTable
from .base import MAX_DENSE, Array, Moves, Oracle, Stream
from .inputs import float_array
from .stationary import closed_classes, reversing_law, stationary_law

# Loose enough for float32 input.
_ROW_SUM_TOLERANCE = 1e-6
#: An entry takes 100 to 200 bytes, and the alias table counts its slots in 32 bits.
_MAX_ENTRIES = 2**28


def from_matrix(P: Any) -> Oracle:
    """Oracle for a transition matrix.

    Parameters
    ----------
    P : array_like or SciPy sparse matrix
        ``P[x, y]`` is the chance to move from x to y.

    Returns
    -------
    Oracle
        It knows its stationary law and whether it is reversible and lazy. Transient states have
        no stationary mass and are left out of the space.
    """
    return MatrixOracle(_stochastic_matrix(P))


class MatrixOracle(Oracle):
    name = "matrix"
    compiled = True
    preserves_target = True
    batch_size = 2**22

    def __init__(self, matrix: Any) -> None:
        classes = closed_classes(matrix)
        self.labels, self.n_labels = np.flatnonzero(classes >= 0), len(classes)
        if transient := len(classes) - len(self.labels):
            self.notes = (f"{transient} transient state(s) are not part of the space.",)
            matrix, classes = matrix[self.labels][:, self.labels], classes[self.labels]
        matrix.sort_indices()
        self.n_states = len(classes)
        self._use(matrix)
        self.log_pi = reversing_law(matrix, classes)
        self.reversible = self.log_pi is not None
        self.lazy = self.reversible and _has_no_negative_eigenvalue(matrix)
        if not self.reversible:
            self.log_pi = stationary_law(matrix, classes)
        if self.log_pi is not None:
            self.matrix_work = matrix.nnz

    def _use(self, matrix: Any) -> None:
        self._matrix, self._alias = matrix, AliasTable.of(matrix)

    def walk(self, starts: Array, lengths: Array, stream: Stream) -> Array:
        stream.spend(len(starts) * lengths[-1])
        return self._alias.walk(starts, lengths, stream.key())

    def matrix(self) -> Any:
        return self._matrix

    def adjoint(self) -> Oracle | None:
        if self.reversible or self.log_pi is None:
            return super().adjoint()
        return self._reversed

    @functools.cached_property
    def _reversed(self) -> Oracle:
        assert self.log_pi is not None
        source, target = self._matrix.nonzero()
        chance = np.exp(np.log(self._matrix.data) + self.log_pi[source] - self.log_pi[target])
        reverse = copy.copy(self)
        reverse._use(sparse.csr_array((chance, (target, source)), shape=self._matrix.shape))
        return reverse

    def moves(self, states: Array) -> Moves:
        rows = self._matrix[states].tocoo()
        return Moves(rows.row, rows.col, np.log(rows.data))


def _stochastic_matrix(given: Any) -> Any:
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
            row, column = (axis[found][0] for axis in matrix.nonzero())
            raise ValueError(f"P is not stochastic: entry ({row}, {column}) is {fault}.")
    sums = matrix.sum(axis=1)
    worst = np.abs(sums - 1).argmax()
    if abs(sums[worst] - 1) > _ROW_SUM_TOLERANCE:
        hint = " Its columns do: pass P.T." if np.allclose(matrix.sum(axis=0), 1) else ""
        raise ValueError(
            f"P is not stochastic: row {worst} sums to {sums[worst]:.8g}, not 1.{hint}"
        )
    matrix.data /= np.repeat(sums, np.diff(matrix.indptr))
    return matrix


def _has_no_negative_eigenvalue(reversible: Any) -> bool:
    if reversible.diagonal().min() >= 0.5 - 1e-15:
        return True
    if reversible.shape[0] > MAX_DENSE // 4:
        return False
    root = reversible.sqrt()
    return bool(np.linalg.eigvalsh(root.multiply(root.T).toarray())[0] > -1e-14)
