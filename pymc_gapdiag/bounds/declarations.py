"""Tests of a sampler's target, reversibility and laziness on counts of transitions."""

import numpy as np
from scipy import special
from scipy.sparse import csgraph

from .confidence import binomial_lower, binomial_upper
from .evidence import Array

#: A test of an assumption rejects a true one at most this often, whatever δ is.
LEVEL = 1e-6

_EQUAL_BINS = 32


def mass_bins(log_pi: Array) -> Array:
    """A bin for each state: by rank of density, of about equal mass, and finer in the tail."""
    order = np.argsort(log_pi, kind="stable")
    reached = np.cumsum(np.exp(log_pi[order]))
    edges = np.concatenate([10.0 ** np.arange(-8, -1), np.arange(1, _EQUAL_BINS) / _EQUAL_BINS])
    bins = np.empty(len(order), dtype=np.int64)
    bins[order] = np.searchsorted(edges, reached)
    return bins


def frequency_p_value(counts: Array, chances: Array, lost: int) -> float:
    """The least binomial p-value of any bin, after Bonferroni. Lost draws may be anywhere."""
    trials, chances = int(counts.sum()) + lost, np.clip(chances, 0, 1)
    too_many = special.bdtrc(counts - 1, trials, chances)
    too_few = special.bdtr(counts + lost, trials, chances)
    return min(1.0, 2 * len(counts) * float(min(too_many.min(), too_few.min())))


def entry_intervals(counts: Array, lost: Array, repeats: int, level: float) -> tuple[Array, Array]:
    """Intervals for all entries of a block of the matrix that hold together."""
    each = level / (2 * counts.size)
    most = counts + lost[:, None]
    values, position = np.unique(np.stack([counts, most]), return_inverse=True)
    low, high = binomial_lower(values, repeats, each), binomial_upper(values, repeats, each)
    return low[position[0]], high[position[1]]


def contradicts_reversibility(low: Array, high: Array, log_pi: Array | None) -> bool:
    """Whether no matrix within the intervals is in detailed balance, with π or with any law."""
    with np.errstate(divide="ignore"):
        # Detailed balance needs ln π(x) − ln π(y) ≤ slack[x, y].
        slack = np.log(high.T) - np.log(low)
    if log_pi is not None:
        return bool(np.any(log_pi[:, None] - log_pi > slack))
    try:
        csgraph.floyd_warshall(csgraph.csgraph_from_dense(slack, null_value=np.inf))
    except csgraph.NegativeCycleError:
        return True
    return False


def contradicts_laziness(low: Array, high: Array) -> bool:
    """Whether every reversible matrix within the intervals has a negative eigenvalue."""
    least, most = np.sqrt(low * low.T), np.sqrt(high * high.T)
    holding = most.diagonal()
    if np.any(least**2 > np.outer(holding, holding)):
        return True
    vector = np.linalg.eigh(least)[1][:, 0]
    signs = np.outer(vector, vector)
    return bool(np.sum(signs * np.where(signs > 0, most, least)) < 0)
