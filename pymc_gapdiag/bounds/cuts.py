"""Lower bounds from a set that the chain rarely leaves.

Φ_k(S) is the chance that k steps from π given S end outside S. For any chain that preserves π,
γ ≤ Φ_1/(1 − π(S)), and the distance from π after j·k steps is at least 1 − j·Φ_k − π(S). For a
reversible one, 1 − λ^k ≤ Φ_k/(1 − π(S)), where λ is λ₂ for odd k and λ* for even k.
"""

import math

import numpy as np
from scipy.special import expit, logsumexp

from .evidence import Array, Bounds, tightest, time_from_gap

# Keeps a proved figure finite, so that infinity always means a closed set.
_MAX_LOG_TIME = 690.0
_ROUNDING = 1 - 1e-9
_MASS_ROUNDING = 1e-15


def escape_bounds(log_escape: float, mass: float, length: int, reversible: bool) -> Bounds:
    """What follows from upper bounds on ln Φ_length(S) and on π(S)."""
    # Near 1, the last digit of the mass is all that is known of 1 − π(S).
    mass += _MASS_ROUNDING
    if math.isnan(log_escape) or not mass < 1:
        return Bounds()
    stay = (
        _ROUNDING * math.exp(min(-log_escape, _MAX_LOG_TIME))
        if log_escape > -math.inf
        else math.inf
    )
    t_mix = length * (np.ceil((0.75 - mass) * stay) - 1) + 1 if mass < 0.75 else 0
    from_gap = (
        gap_bounds(1 / (stay * (1 - mass)), length) if reversible or length == 1 else Bounds()
    )
    return tightest([from_gap, Bounds(t_mix_lower=t_mix)])


def gap_bounds(gap: float, length: int) -> Bounds:
    """What follows from an upper bound on the gap of P^length. Over 1, P must be reversible."""
    if length > 1 and gap >= 1:
        return Bounds()
    time = time_from_gap(min(gap, 2), length)
    return Bounds(poincare_lower=time) if length % 2 else Bounds(t_rel_lower=time)


def share_of(log_weight: float, log_other: float) -> float:
    """p̃(S)/(p̃(S) + p̃(T)), which bounds π(S) from above when T is disjoint from S."""
    return float(expit(log_weight - log_other))


def capacity_bounds(escape: float, log_weight: float, log_other: float) -> Bounds:
    """1/γ ≥ p̃(T)/(p̃(C) + p̃(T)) / P(from π given C, reach T's region before returning to C)."""
    return Bounds(poincare_lower=share_of(log_other, log_weight) / escape)


def sweep_cut(direction: Array, log_pi: Array) -> Array:
    """The level set of a slow function that correlates best with it, as a mask.

    ``direction`` is the function times √π. The set has at most half the mass.
    """
    best, best_score = np.array([log_pi.argmin()]), -math.inf
    for signed in (direction, -direction):
        side = np.flatnonzero(signed > 0)
        log_size = np.log(signed[side])
        order = np.argsort(log_pi[side] / 2 - log_size)
        side, log_size = side[order], log_size[order]
        log_mass = np.logaddexp.accumulate(log_pi[side])
        light = np.searchsorted(log_mass, math.log(0.5) + 1e-12, side="right")
        if light:
            log_covariance = np.logaddexp.accumulate(log_size + log_pi[side] / 2)[:light]
            score = 2 * log_covariance - log_mass[:light] - np.log1p(-np.exp(log_mass[:light]))
            if score.max() > best_score:
                best, best_score = side[: score.argmax() + 1], score.max()
    inside = np.zeros(len(log_pi), dtype=bool)
    inside[best] = True
    return inside


def mass_of(inside: Array, log_pi: Array) -> float:
    return math.exp(logsumexp(log_pi[inside]))


def core_of(log_pi: Array, left_out: float) -> Array:
    """The fewest states that hold all but ``left_out`` of the mass, in increasing order."""
    order = np.argsort(log_pi, kind="stable")
    spared = np.searchsorted(np.cumsum(np.exp(log_pi[order])), left_out, side="right")
    return np.sort(order[spared:])


def tame_function(direction: Array, log_pi: Array) -> Array | None:
    """A slow function with its rare extremes clipped, at mean 0 and variance 1 if it varies."""
    weights = np.exp(log_pi)
    values = direction * np.exp(np.minimum(-log_pi / 2, 100))
    limits = np.quantile(values, [0.01, 0.99], weights=weights, method="inverted_cdf")
    if limits[1] - limits[0] <= 1e-6 * np.abs(limits).max():
        return None
    # A function that lives on far lighter states is so small here that its square underflows.
    values = np.clip(values, *limits) / np.abs(limits).max()
    values -= weights @ values
    return values / math.sqrt(weights @ values**2)
