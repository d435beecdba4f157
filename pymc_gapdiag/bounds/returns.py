"""Upper confidence power iteration (Combes and Touati, 2019).

For a reversible chain tr(P^k) − 1 = Σ λ_i^k over the other eigenvalues. If k is even or no
eigenvalue is negative, every term is non-negative, so λ* ≤ (tr(P^k) − 1)^(1/k). The trace is
N times the chance that a path from a uniform start is back at it after k steps.
"""

import math
from typing import NamedTuple

import numpy as np

from .confidence import binomial_upper
from .evidence import Array, time_from_gap

_CLEAR_SIGNAL = 3.0
_WINDOW = np.array([0.7, 0.85, 1.0])


class ReturnCurve(NamedTuple):
    """UCPI's figures against path length."""

    lengths: Array
    #: The estimate of tr(P^k) − 1, and its upper confidence bound.
    excess: Array
    excess_upper: Array
    #: The bound on t_rel from each length.
    t_rel_upper: Array


def return_curve(lengths: Array, trace: Array, trace_upper: Array) -> ReturnCurve:
    """The bound from each length. A trace of 1 or less contradicts the premises and gives none."""
    excess = trace_upper - 1
    times = [
        time_from_gap(1 - bound, length) if bound > 0 else math.inf
        for bound, length in zip(excess, lengths, strict=True)
    ]
    return ReturnCurve(lengths, trace - 1, excess, np.array(times))


def published_length(budget: int) -> int:
    """K = ⌊(ln n)²⌋."""
    return max(1, int(math.log(budget) ** 2))


def has_faded(returns: Array, paths: Array, n_states: int) -> bool:
    """Whether the return rate at the last length is lost in its noise."""
    return bool(_signal_to_noise(returns, paths, n_states)[-1] < _CLEAR_SIGNAL)


def best_lengths(
    lengths: Array,
    returns: Array,
    paths: Array,
    n_states: int,
    steps: int,
    level: float,
    stride: int,
) -> Array:
    """A few multiples of ``stride`` near the length whose bound a pilot predicts to be best.

    The pilot sees the curve only down to its own noise, so the curve is continued at the rate
    of its last clear stretch.
    """
    longest = max(stride, min(steps // n_states, 8 * int(lengths[-1])))
    candidates = stride * np.unique(np.geomspace(1, longest // stride, 200).astype(np.int64))
    excess = _extrapolated_excess(lengths, returns, paths, n_states, candidates)
    trials = np.maximum(steps // candidates, 1)
    expected = np.minimum((1 + excess) / n_states, 1) * trials
    upper = n_states * binomial_upper(expected, trials, level / len(_WINDOW)) - 1
    best = candidates[np.argmin(np.log(np.maximum(upper, 1e-300)) / candidates)]
    return stride * np.unique(np.maximum(np.round(_WINDOW * best / stride), 1).astype(np.int64))


def _signal_to_noise(returns: Array, paths: Array, n_states: int) -> Array:
    return (returns - paths / n_states) / np.sqrt(np.maximum(returns, paths / n_states))


def _extrapolated_excess(
    lengths: Array, returns: Array, paths: Array, n_states: int, wanted: Array
) -> Array:
    unclear = np.flatnonzero(_signal_to_noise(returns, paths, n_states) < _CLEAR_SIGNAL)
    clear = unclear[0] if len(unclear) else len(lengths)
    seen = np.append(0, lengths[:clear])
    log_excess = np.log(
        np.append(max(n_states - 1, 1), n_states * returns[:clear] / paths[:clear] - 1)
    )
    if clear == 0:
        return np.zeros(len(wanted))
    tail = seen >= min(seen[-1] / 2, seen[-2])
    slope = min(np.polyfit(seen[tail], log_excess[tail], 1)[0], 0)
    # Each eigenvalue counts once, so the curve cannot fall more slowly than its own k-th root.
    slope = min(slope, log_excess[-1] / seen[-1])
    beyond = np.maximum(wanted - seen[-1], 0)
    return np.exp(np.interp(wanted, seen, log_excess) + slope * beyond)
