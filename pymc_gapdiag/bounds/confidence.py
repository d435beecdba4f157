"""Confidence bounds and tests, none of them asymptotic."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .evidence import Array

_BISECTIONS = 200
_STAKES = np.array([0.02, 0.1, 0.35, 0.7, 0.95])


def binomial_upper(successes: ArrayLike, trials: ArrayLike, level: ArrayLike) -> Array:
    """Clopper–Pearson bound on the mean rate of independent trials, whose rates may differ.

    Unequal rates have thinner tails than the binomial from one count below the mean onward
    (Hoeffding, 1956); the floor of one more success keeps the bound in that range.
    """
    count, total = np.asarray(successes, dtype=float), np.asarray(trials, dtype=float)
    failures = np.maximum(total - count, 1)
    upper = special.betainccinv(count + 1, failures, level)
    # SciPy's inverse gives NaN at some tiny levels, and is far off where a parameter is 1000.
    sound = special.betaincc(count + 1, failures, upper) <= np.multiply(level, 1 + 1e-6)
    if not sound.all():
        upper = np.where(
            sound, upper, kl_upper(count / (count + failures), count + failures, level)
        )
    return np.where(count < total, np.maximum(upper, (count + 1) / (count + failures)), 1.0)


def binomial_lower(successes: ArrayLike, trials: ArrayLike, level: float) -> Array:
    """The matching bound from below."""
    return 1 - binomial_upper(np.subtract(trials, successes), trials, level)


def kl_upper(mean: ArrayLike, trials: ArrayLike, level: ArrayLike) -> Array:
    """Chernoff–Hoeffding bound on the expectation of independent variables in [0, 1]."""
    seen = np.clip(np.asarray(mean, dtype=float), 0, 1)
    low, high = seen, np.ones_like(seen)
    for _ in range(_BISECTIONS // 2):
        middle = (low + high) / 2
        divergence = special.rel_entr(seen, middle) + special.rel_entr(1 - seen, 1 - middle)
        inside = np.multiply(trials, divergence) <= -np.log(level)
        low, high = np.where(inside, middle, low), np.where(inside, high, middle)
    return high


def betting_upper(values: Array, counts: Array, level: float) -> float:
    """Bound on the expectation of i.i.d. variables in [0, 1], tight when most of them are small.

    At the true mean μ, the product of 1 − b + b·(1 − X)/(1 − μ) has expectation 1 for any stake b,
    and it grows with μ. Markov's inequality for its average over a few stakes gives the bound
    (Waudby-Smith and Ramdas, 2024).
    """
    values, counts = values[counts > 0], counts[counts > 0]
    low, high = 0.0, 1.0
    for _ in range(_BISECTIONS // 4):
        middle = (low + high) / 2
        log_wealth = np.log1p(_STAKES[:, None] * (middle - values) / (1 - middle)) @ counts
        refuted = np.logaddexp.reduce(log_wealth) - math.log(len(_STAKES)) >= -math.log(level)
        low, high = (low, middle) if refuted else (middle, high)
    return high


def sum_lower(total: float, level: float) -> float:
    """Chernoff bound from below on the expectation of a sum of independent terms in [0, 1].

    It is the m ≤ a that solves a·ln(a/m) − a + m = ln(1/level), where a is the sum.
    """
    low, high = 0.0, max(total, 0.0)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if special.kl_div(total, middle) > -math.log(level):
            low = middle
        else:
            high = middle
    return low


def sign_p_value(above: ArrayLike, below: ArrayLike, unknown: int = 0) -> float:
    """The least p-value, after Bonferroni, that each pair of counts comes from fair signs.

    A sign need only be fair given the past: the test is Ville's inequality for the likelihood
    ratio under a uniform prior. ``unknown`` signs are given to the rarer side.
    """
    many, few = np.maximum(above, below), np.minimum(above, below)
    few = np.minimum(few + unknown, many)
    log_ratio = special.betaln(many + 1, few + 1) + (many + few) * math.log(2)
    return min(1.0, log_ratio.size * math.exp(-log_ratio.max()))
