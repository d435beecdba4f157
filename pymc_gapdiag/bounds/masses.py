"""Estimates of a region's mass, from a path in it and the density. None is a bound."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, special, stats

from .evidence import Array

_AUTOCORRELATION_ALLOWANCE = 5
_FEW_VALUES = 12
_FOLDS, _RIDGE = 4, 1e-4
#: The widths that are tried around a run, in its standard deviations, and the draws for them all.
_INFLATIONS, _WIDE_DRAWS = 4.0 ** np.arange(1, 13), 1200
_LEAST_EFFECTIVE = 10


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
    outward = log_density(_rounded(proposed, integer, sample)) - proposal.log_density(proposed)
    smoothed = held + proposal.counts * rng.uniform(-0.5, 0.5, held.shape)
    inward = log_density(held) - proposal.log_density(smoothed)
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
        # A path shows only some values of a wide count, so that is smoothed like a real number.
        self.counts = integer & wide_columns(everything)
        self._template, self._real, self._tables = fit[0], ~integer | self.counts, {}
        for column in np.flatnonzero(~self._real):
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
        correlation = _shrunk_correlation(standard) + np.diag(_RIDGE + ~moves)
        self._factor = sd[:, None] * np.linalg.cholesky(correlation)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        rows = np.tile(self._template.astype(float), (count, 1))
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


def _shrunk_correlation(standard: Array) -> Array:
    """Each part of the draws gives the variances along the axes that the others show (Lam, 2016).

    In many dimensions, the variances along a sample's own axes are mostly noise.
    """
    total, parts = np.zeros((standard.shape[1],) * 2), np.arange(len(standard)) * _FOLDS
    parts //= len(standard)
    for part in range(_FOLDS):
        others, own = standard[parts != part], standard[parts == part]
        axes = np.linalg.eigh(others.T @ others)[1]
        total += axes * ((own @ axes) ** 2).sum(axis=0) @ axes.T
    return total / len(standard)


def wide_columns(sample: Array) -> Array:
    return np.count_nonzero(np.diff(np.sort(sample, axis=0), axis=0), axis=0) > _FEW_VALUES


def _rounded(rows: Array, integer: Array, like: Array) -> Array:
    return np.where(integer, rows.round(), rows).astype(like.dtype)


def entropy(sample: Array, integer: Array, *, joint: bool) -> float:
    """That of a normal fit and of each integer's frequencies. Unless ``joint``, it errs high."""
    few = integer & ~wide_columns(sample)
    real = sample[:, ~few].astype(float)
    sd = np.maximum(real.std(axis=0), 1e-300)
    total = np.log(math.sqrt(2 * math.pi * math.e) * sd).sum()
    if joint and 1 < real.shape[1] < len(real) / 4:
        standard = (real - real.mean(axis=0)) / sd
        correlation = standard.T @ standard / len(real) + 1e-12 * np.eye(len(sd))
        total += np.linalg.slogdet(correlation)[1] / 2
    # Within a run of equal sorted values, the k-th adds k·ln k − (k − 1)·ln(k − 1).
    ordered, places = np.sort(sample[:, few], axis=0), np.arange(len(sample))[:, None]
    fresh = np.diff(ordered, axis=0, prepend=ordered[:1] - 1) != 0
    kth = places + 1 - np.maximum.accumulate(places * fresh, axis=0)
    crowding = (special.xlogy(kth, kth) - special.xlogy(kth - 1, kth - 1)).sum() / len(sample)
    return float(total + ordered.shape[1] * math.log(len(sample)) - crowding)


class Outskirts(NamedTuple):
    """Mass far around a sample, and draws from it."""

    log_mass: LogMass
    states: Array


def outskirts(
    sample: Array,
    integer: Array,
    log_density: Callable[[Array], Array],
    rng: np.random.Generator,
    trimmed: float = 0,
) -> Outskirts | None:
    """The most mass that importance sampling finds over a sample's range away from that sample.

    A wide, low component has no summit for a climb to find. So the sample's normal fit is inflated
    by many factors, along each column and along all. The range is without this share at each end,
    and there is no answer if that leaves it much as it was.
    """
    smoothed = sample + integer * rng.uniform(-0.5, 0.5, sample.shape)
    low, high = np.quantile(smoothed, [trimmed, 1 - trimmed], axis=0)
    if trimmed and np.all(np.ptp(smoothed, axis=0) < 2 * (high - low)):
        return None
    found = []
    for points, log_proposal in _inflated(smoothed, rng):
        far = np.any((points < 2 * low - high) | (points > 2 * high - low), axis=1)
        rows = _rounded(points[far], integer, sample)
        log_weights = log_density(rows) - log_proposal[far]
        if log_weights.max(initial=-math.inf) == -math.inf:
            continue
        shares = special.softmax(log_weights)
        if (error := np.linalg.norm(shares)) ** -2 >= _LEAST_EFFECTIVE:
            mass = special.logsumexp(log_weights) - math.log(len(points))
            drawn = rows[rng.choice(len(rows), size=200, p=shares)]
            found.append(Outskirts(LogMass(mass, mass - 3 * error, mass + 3 * error), drawn))
    return max(found, key=lambda each: each.log_mass.low, default=None)


def _inflated(sample: Array, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    """Draws of each proposal, with their log densities."""
    centre, size = sample.mean(axis=0), sample.shape[1]
    covariance = np.atleast_2d(np.cov(sample.T))
    factor = np.linalg.cholesky(covariance + np.diag(1e-9 * covariance.diagonal() + 1e-300))
    # Along its own axis, a column moves while the others stay.
    axes = linalg.solve_triangular(factor, np.eye(size), lower=True).T
    for axis in [None, *axes[: size * (size > 1)]]:
        basis = np.eye(size) if axis is None else axis[None] / np.linalg.norm(axis)
        white = rng.standard_normal((_WIDE_DRAWS, size))
        along = white @ basis.T
        stretched = along * rng.choice(_INFLATIONS, (_WIDE_DRAWS, 1))
        mixed = stats.norm.logpdf(stretched[..., None], scale=_INFLATIONS).sum(axis=1)
        log_proposal = (
            stats.norm.logpdf(white).sum(axis=1)
            - stats.norm.logpdf(along).sum(axis=1)
            + special.logsumexp(mixed, axis=1, b=1 / len(_INFLATIONS))
        )
        points = centre + (white + (stretched - along) @ basis) @ factor.T
        yield points, log_proposal - np.log(factor.diagonal()).sum()
