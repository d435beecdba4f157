"""An oracle for a known transition matrix."""

import copy
import functools
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .alias import AliasTable
from .base import MAX_DENSE, Array, Moves, Oracle, Stream
from .inputs.labels import Labelled, Transient
from .inputs.matrices import TransitionMatrix, read_matrix
from .maximal import step_rows_together
from .stationary import closed_classes, reversible_distribution, stationary_distribution


def from_matrix(P: Any) -> Oracle:
    """Oracle for a transition matrix.

    Parameters
    ----------
    P : array_like, SciPy sparse matrix, DataFrame, DataArray or dict of dicts
        ``P[x, y]`` is the chance to move from x to y. Labelled axes are matched by label. Rounded
        entries and counts are scaled so that each row sums to 1, and the result says so.

    Returns
    -------
    Oracle
        It knows its stationary law and whether it is reversible and lazy. Transient states have
        no stationary mass, so they count only as starts, in the mixing time and the verdict.
    """
    return MatrixOracle(read_matrix(P))


class _Rows(Labelled):
    """Simulates a matrix."""

    name = "matrix"
    compiled = True
    preserves_target = True
    batch_size = 2**22

    def __init__(self, matrix: Any, names: pd.Index | None) -> None:
        self.n_states, self.names, self.matrix_work = matrix.shape[0], names, matrix.nnz
        self._use(matrix)

    def _use(self, matrix: Any) -> None:
        matrix.sort_indices()
        self._matrix, self._alias = matrix, AliasTable.of(matrix)

    def walk(self, starts: Array, lengths: Array, stream: Stream) -> Array:
        stream.spend(len(starts) * lengths[-1])
        return self._alias.walk(starts, lengths, stream.key())

    def coupled_step(self, pairs: Array, steps: int, stream: Stream) -> Array:
        stream.spend(pairs.size * steps)
        rows, ends = self._matrix, pairs.astype(np.int64)
        step_rows_together(rows.indptr, rows.indices, rows.data, ends, steps, stream.key())
        return ends

    def affordable_steps(self, run_steps: int) -> float:
        # A coupled step reads both rows in full.
        return max(run_steps, self.batch_size * self._matrix.shape[0] / self._matrix.nnz)

    def matrix(self) -> Any:
        return self._matrix


class MatrixOracle(_Rows):
    def __init__(self, given: TransitionMatrix) -> None:
        matrix, names, self.notes = given
        classes = closed_classes(matrix)
        self.labels, self.n_labels = np.flatnonzero(classes >= 0), len(classes)
        if len(transient := np.flatnonzero(classes < 0)):
            self.transient = Transient(_Rows(matrix, names), transient)
            self.notes += (
                f"{len(transient):,} transient state(s) count as starts, and not in t_rel or ESS.",
            )
            matrix, classes = matrix[self.labels][:, self.labels], classes[self.labels]
        super().__init__(matrix, names)
        self.log_pi = reversible_distribution(matrix, classes)
        self.reversible = self.log_pi is not None
        self.lazy = self.reversible and _has_no_negative_eigenvalue(matrix)
        if not self.reversible:
            self.log_pi = stationary_distribution(matrix, classes)
        if self.log_pi is None:
            self.matrix_work = np.inf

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


def _has_no_negative_eigenvalue(reversible: Any) -> bool:
    if reversible.diagonal().min() >= 0.5 - 1e-15:
        return True
    if reversible.shape[0] > MAX_DENSE // 4:
        return False
    root = reversible.sqrt()
    return bool(np.linalg.eigvalsh(root.multiply(root.T).toarray())[0] > -1e-14)
