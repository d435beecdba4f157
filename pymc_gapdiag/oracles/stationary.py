"""Stationary laws and watched chains of known matrices, accurate for the tiniest masses."""

from typing import Any

import numpy as np
from numba import njit
from scipy import sparse
from scipy.sparse import csgraph
from scipy.special import logsumexp

from . import clock
from .base import MAX_DENSE, Array

_BALANCE_TOLERANCE = 1e-10
_MAX_POWER_WORK = 2e9
#: A law is taken as stationary if changing each flow by this share of itself would make it so.
_FLOW_TOLERANCE = 1e-7
_LOG_UNDERFLOW = -700.0
_BLOCK = 128


def closed_classes(matrix: Any) -> Array:
    """The label of each state's closed class, or -1 for a transient state."""
    _, labels = csgraph.connected_components(matrix, connection="strong")
    source, target = matrix.nonzero()
    leaky = labels[source[labels[source] != labels[target]]]
    return np.where(np.isin(labels, leaky), -1, labels)


def reversible_distribution(matrix: Any, classes: Array) -> Array | None:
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


def stationary_distribution(matrix: Any, classes: Array) -> Array | None:
    """A stationary log law of a recurrent matrix, or None if it cannot be found accurately."""
    if len(classes) <= MAX_DENSE:
        return _weigh_equally(_eliminated_distribution(matrix), classes)
    law = np.ones(len(classes))
    for _ in range(int(_MAX_POWER_WORK / (matrix.nnz + 1e4))):
        pushed = matrix.T @ law
        if np.allclose(pushed, law, rtol=1e-14, atol=0):
            settled = law.min() > 0 and _is_stationary(matrix, law)
            return _weigh_equally(np.log(law), classes) if settled else None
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


def _is_stationary(matrix: Any, law: Array) -> bool:
    """A law that one step barely moves may still weigh two wells wrongly, by any factor."""
    edges = matrix.tocoo()
    moving = edges.row != edges.col
    source, target = edges.row[moving], edges.col[moving]
    flows = law[source] * edges.data[moving]
    inflow, outflow = (np.bincount(ends, flows, len(law)) for ends in (target, source))
    imbalance = np.abs(inflow - outflow) + 2e-16 * outflow
    order = np.argsort(-flows)
    return _can_carry(source[order], target[order], _FLOW_TOLERANCE * flows[order], imbalance)


@njit(cache=True)
def _can_carry(source: Array, target: Array, room: Array, imbalance: Array) -> bool:
    """Join states along ever thinner edges, each of which must carry off one side's imbalance."""
    parent = np.arange(len(imbalance))
    for edge in range(len(room)):
        one, other = _root(parent, source[edge]), _root(parent, target[edge])
        if one != other:
            if min(imbalance[one], imbalance[other]) >= room[edge]:
                return False
            parent[one] = other
            imbalance[other] += imbalance[one]
    return True


@njit(cache=True)
def _root(parent: Array, state: int) -> int:
    while parent[state] != state:
        parent[state] = parent[parent[state]]
        state = parent[state]
    return state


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
                        queue.append(np.int64(targets[edge]))  # type: ignore[arg-type]
    return total


def _eliminate(matrix: Array, keep: int) -> Array:
    """Fold the last states into the first ``keep``, with no subtraction.

    This is the reduction of Grassmann, Taksar and Heyman (1985), a block of states at a time.
    """
    for end in range(len(matrix), keep, -_BLOCK):
        clock.checkpoint()
        first = max(end - _BLOCK, keep)
        rows = np.flatnonzero(matrix[:first, first:end].any(axis=1))
        onward = _eliminate_block(matrix, rows, first, end)
        _add_to_rows(matrix, rows, matrix[rows, first:end] @ onward[:, :first])
    return matrix


@njit(cache=True, nogil=True)
def _eliminate_block(matrix: Array, rows: Array, first: int, end: int) -> Array:
    """Update the block's own rows and columns, and return where each of its states leads on to."""
    onward = np.zeros((end - first, end))
    for last in range(end - 1, first - 1, -1):
        leaving = matrix[last, :last].sum()
        if leaving > 0:
            onward[last - first, :last] = matrix[last, :last] / leaving
        for state in range(first, last):
            _add_scaled(matrix[state, :last], matrix[state, last], onward[last - first])
    for state in rows:
        for last in range(end - 1, first, -1):
            _add_scaled(
                matrix[state, first:last], matrix[state, last], onward[last - first, first:]
            )
    return onward


@njit(cache=True, nogil=True)
def _add_to_rows(matrix: Array, rows: Array, terms: Array) -> None:
    for number, row in enumerate(rows):
        _add_scaled(matrix[row, : terms.shape[1]], 1.0, terms[number])


@njit(cache=True, forceinline=True)
def _add_scaled(row: Array, factor: float, terms: Array) -> None:
    if factor > 0:
        for column in range(len(row)):
            row[column] += factor * terms[column]


@njit(cache=True, nogil=True)
def _eliminate_in_logs(matrix: Array) -> Array:
    """The same down to one state, for chances whose products underflow. It is far slower."""
    for last in range(len(matrix) - 1, 0, -1):
        exits = np.flatnonzero(matrix[last, :last] > -np.inf)
        if len(exits):
            onward = matrix[last][exits] - matrix[last, :last].max()
            onward -= np.log(np.exp(onward).sum())
            for state in np.flatnonzero(matrix[:last, last] > -np.inf):
                row, through = matrix[state], matrix[state, last]
                for position, other in enumerate(exits):
                    row[other] = np.logaddexp(row[other], through + onward[position])
    return matrix


def _eliminated_distribution(matrix: Any) -> Array:
    """The log law, up to a constant for each closed class."""
    with np.errstate(divide="ignore"):
        reduced = np.log(_eliminate(matrix.toarray(), 1))
        if _may_have_underflowed(reduced):
            reduced = _eliminate_in_logs(np.log(matrix.toarray()))
    log_law = np.zeros(len(reduced))
    for state in range(1, len(reduced)):
        if (leaving := np.logaddexp.reduce(reduced[state, :state])) > -np.inf:
            log_law[state] = np.logaddexp.reduce(log_law[:state] + reduced[:state, state]) - leaving
    return log_law


def _may_have_underflowed(log_reduced: Array) -> bool:
    """Folding a state multiplies its column above the diagonal by its row left of it."""
    for state in range(1, len(log_reduced)):
        column, row = log_reduced[:state, state], log_reduced[state, :state]
        into, out = (side.min(where=side > -np.inf, initial=0) for side in (column, row))
        if into + out - row.max(initial=out) < _LOG_UNDERFLOW:
            return True
    return False
