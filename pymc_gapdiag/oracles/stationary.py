"""Stationary laws and watched chains of known matrices, accurate for the tiniest masses."""

from typing import Any

import numpy as np
from numba import njit
from scipy import sparse
from scipy.sparse import csgraph
from scipy.special import logsumexp

from .base import MAX_DENSE, Array

_BALANCE_TOLERANCE = 1e-10
_MAX_POWER_WORK = 2e9


def closed_classes(matrix: Any) -> Array:
    """The label of each state's closed class, or -1 for a transient state."""
    _, labels = csgraph.connected_components(matrix, connection="strong")
    source, target = matrix.nonzero()
    leaky = labels[source[labels[source] != labels[target]]]
    return np.where(np.isin(labels, leaky), -1, labels)


def reversing_law(matrix: Any, classes: Array) -> Array | None:
    """The log law in detailed balance with a recurrent matrix, if there is one."""
    reverse = matrix.T.tocsr()
    if not np.array_equal(matrix.indptr, reverse.indptr) or np.any(
        matrix.indices != reverse.indices
    ):
        return None
    log_ratio = np.log(matrix.data) - np.log(reverse.data)
    log_law = _sum_along_trees(matrix.indptr, matrix.indices, log_ratio)
    source, target = matrix.nonzero()
    error = np.abs(log_law[source] + log_ratio - log_law[target])
    rounding = 1e-14 * np.abs(log_law[source])
    return (
        _weigh_equally(log_law, classes) if np.all(error < _BALANCE_TOLERANCE + rounding) else None
    )


def stationary_law(matrix: Any, classes: Array) -> Array | None:
    """A stationary log law of a recurrent matrix, or None if it cannot be found accurately."""
    if len(classes) <= MAX_DENSE and not np.allclose(matrix.sum(axis=0), 1, rtol=0, atol=1e-15):
        return _weigh_equally(_back_substitute(_eliminate(matrix.toarray(), 1)), classes)
    law = np.ones(len(classes))
    for _ in range(int(_MAX_POWER_WORK / (matrix.nnz + 1e4))):
        pushed = matrix.T @ law
        if np.allclose(pushed, law, rtol=1e-14, atol=0):
            return _weigh_equally(np.log(law), classes) if law.min() > 0 else None
        law = (law + pushed) / 2
    return None


def watched_matrix(matrix: Any, members: Array) -> Array:
    """The matrix of the chain that is looked at only while it is among ``members``."""
    dense = matrix.toarray() if sparse.issparse(matrix) else matrix
    order = np.concatenate([members, np.setdiff1d(np.arange(len(dense)), members)])
    size = len(members)
    return _eliminate(dense[np.ix_(order, order)], size)[:size, :size].copy()


def _weigh_equally(log_law: Array, classes: Array) -> Array:
    """Normalise, with equal mass on each closed class."""
    _, labels = np.unique(classes, return_inverse=True)
    totals = np.full(labels.max() + 1, -np.inf)
    np.logaddexp.at(totals, labels, log_law)
    log_law = log_law - totals[labels]
    return log_law - logsumexp(log_law)


@njit(cache=True)
def _sum_along_trees(bounds: Array, targets: Array, log_ratio: Array) -> Array:
    total = np.full(len(bounds) - 1, np.nan)
    for root in range(len(total)):
        if np.isnan(total[root]):
            total[root] = 0.0
            queue = [root]
            position = 0
            while position < len(queue):
                state = queue[position]
                position += 1
                for edge in range(bounds[state], bounds[state + 1]):
                    if np.isnan(total[targets[edge]]):
                        total[targets[edge]] = total[state] + log_ratio[edge]
                        queue.append(np.int64(targets[edge]))
    return total


@njit(cache=True, nogil=True)
def _eliminate(matrix: Array, keep: int) -> Array:
    """Fold the last states into the first ``keep``, with no subtraction.

    This is the reduction of Grassmann, Taksar and Heyman (1985).
    """
    for last in range(len(matrix) - 1, keep - 1, -1):
        leaving = matrix[last, :last].sum()
        if leaving > 0:
            onward = matrix[last, :last] / leaving
            for state in range(last):
                row, through = matrix[state], matrix[state, last]
                if through > 0:
                    for other in range(last):
                        row[other] += through * onward[other]
    return matrix


def _back_substitute(reduced: Array) -> Array:
    log_law = np.zeros(len(reduced))
    for state in range(1, len(reduced)):
        leaving = reduced[state, :state].sum()
        feeding = np.flatnonzero(reduced[:state, state])
        if leaving > 0 and len(feeding):
            arriving = np.logaddexp.reduce(log_law[feeding] + np.log(reduced[feeding, state]))
            log_law[state] = arriving - np.log(leaving)
    return log_law
