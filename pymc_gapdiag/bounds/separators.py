"""Telling two samples apart, and weighing the regions that they come from.

Nothing here is a bound. These are the choices that the lower bounds then test on fresh runs, and
the estimate of a trap's mass.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, special

from .evidence import Array

_PURITY = 0.9
_AUTOCORRELATION_ALLOWANCE = 5


class Separator(NamedTuple):
    """A linear test of the features: true on the second sample's side."""

    columns: Array
    weights: Array
    threshold: float

    def __call__(self, features: Array) -> Array:
        return features[..., self.columns] @ self.weights > self.threshold


def separator(first: Array, second: Array) -> Separator | None:
    """A test that is fitted on the early halves of two paths and still parts their late halves."""
    (first_fit, first_held), (second_fit, second_held) = (
        np.array_split(path, 2) if len(path) > 1 else (path, path) for path in (first, second)
    )
    shift = second_fit.mean(axis=0) - first_fit.mean(axis=0)
    noise = first_fit.var(axis=0) + second_fit.var(axis=0) + 0.01 * shift**2
    moved = np.flatnonzero(np.abs(shift) > 1e-9 * np.abs(first_fit).max(axis=0))
    ranked = moved[np.argsort(-(shift[moved] ** 2) / noise[moved], kind="stable")]
    best, best_purity = None, _PURITY
    for size in sorted({min(size, len(ranked)) for size in (1, 4, 16, len(ranked))} - {0}):
        columns = ranked[:size]
        weights = shift[columns] / noise[columns]
        near, far = (path[:, columns] @ weights for path in (first_fit, second_fit))
        floor = 0.1 * (far.mean() - near.mean())
        threshold = np.average(
            [near.mean(), far.mean()], weights=[far.std() + floor, near.std() + floor]
        )
        test = Separator(columns, weights, float(threshold))
        purity = min(1 - test(first_held).mean(), test(second_held).mean())
        # Among equally pure tests, one on more features is the harder to cross by accident.
        if purity >= best_purity:
            best, best_purity = test, purity
    return best


class LogMass(NamedTuple):
    """An estimate of a region's unnormalised log mass, and a plausible range."""

    estimate: float
    low: float
    high: float


def bridge_mass(
    sample: Array,
    integer: Array,
    log_density: Callable[[Array], Array],
    fallback_sd: Array,
    rng: np.random.Generator,
    draws: int = 1000,
) -> LogMass:
    """Bridge sampling (Meng and Wong, 1996) between a path and a law fitted to half of it.

    ``log_density`` is -inf outside the region. Where the two laws barely overlap, the range runs
    from plain importance sampling, which errs low, to its reciprocal form, which errs high.
    """
    fit, held = np.array_split(sample, 2) if len(sample) > 1 else (sample, sample)
    held = held[:: math.ceil(len(held) / draws)]
    proposal = _Proposal(fit, sample, integer, fallback_sd)
    proposed = proposal.draw(draws, rng)
    outward = log_density(proposed) - proposal.log_density(proposed)
    inward = log_density(held) - proposal.log_density(held)
    inward = inward[np.isfinite(inward)]
    if not len(inward):
        return LogMass(-math.inf, -math.inf, math.inf)
    low = special.logsumexp(outward) - math.log(draws)
    high = math.log(len(inward)) - special.logsumexp(-inward)
    if low == -math.inf:
        return LogMass(high, low, high + 3)
    offset = math.log(len(inward) / draws)

    def overlaps(log_mass: float) -> tuple[Array, Array]:
        return special.expit(outward - log_mass + offset), special.expit(log_mass - inward - offset)

    def imbalance(log_mass: float) -> float:
        return float(np.subtract(*map(np.sum, overlaps(log_mass))))

    reach = 50 + 1e-9 * (abs(low) + abs(high))
    ends = min(low, inward.min()) - reach, max(outward.max(), inward.max()) + reach
    estimate = optimize.brentq(imbalance, *ends, maxiter=2000)
    out, back = overlaps(estimate)
    if out.sum() < 5:
        return LogMass((low + high) / 2, min(low, high) - 3, max(low, high) + 3)
    variance = out.var() / out.mean() ** 2 / len(out)
    variance += _AUTOCORRELATION_ALLOWANCE * back.var() / back.mean() ** 2 / len(back)
    return LogMass(estimate, estimate - 3 * math.sqrt(variance), estimate + 3 * math.sqrt(variance))


class _Proposal:
    """A Gaussian on the continuous columns, times independent frequencies on the others."""

    def __init__(self, fit: Array, everything: Array, integer: Array, fallback_sd: Array) -> None:
        self._template, self._real = fit[0], ~integer
        self._tables = {}
        for column in np.flatnonzero(integer):
            values = np.unique(everything[:, column])
            counts = (
                np.bincount(np.searchsorted(values, fit[:, column]), minlength=len(values)) + 0.5
            )
            self._tables[column] = values, counts / counts.sum()
        real = fit[:, self._real].astype(float)
        self._mean = real.mean(axis=0)
        moves = np.ptp(real, axis=0) > 0
        sd = np.where(moves, real.std(axis=0), fallback_sd[self._real])
        standard = (real - self._mean) / sd * moves
        correlation = standard.T @ standard / len(real)
        trust = len(real) / (len(real) + 2 * len(sd))
        np.fill_diagonal(correlation := trust * correlation, 1)
        self._factor = sd[:, None] * np.linalg.cholesky(correlation)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        rows = np.tile(self._template, (count, 1))
        rows[:, self._real] = (
            self._mean + rng.standard_normal((count, len(self._mean))) @ self._factor.T
        )
        for column, (values, chances) in self._tables.items():
            rows[:, column] = rng.choice(values, size=count, p=chances)
        return rows

    def log_density(self, rows: Array) -> Array:
        white = linalg.solve_triangular(
            self._factor, (rows[:, self._real] - self._mean).T, lower=True
        )
        total = (
            -(white**2).sum(axis=0) / 2
            - np.log(self._factor.diagonal() * math.sqrt(2 * math.pi)).sum()
        )
        for column, (values, chances) in self._tables.items():
            total += np.log(chances[np.searchsorted(values, rows[:, column])])
        return total
