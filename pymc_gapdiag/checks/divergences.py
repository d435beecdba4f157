"""Do a run's divergences matter?

They do if the same sampler, with a finer step, spends real mass where the run hardly goes. The two
are compared beyond the run's extremes and its 1% and 5% quantiles, in each feature. They also
do if the run is stuck, diverging, where there is little mass. A tail where the acceptance
collapses is judged likewise, since a run can be kept from a neck without one divergence.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import stats

from pymc_gapdiag.oracles.base import Array, Oracle, Stream
from pymc_gapdiag.oracles.capabilities import integer_columns
from pymc_gapdiag.oracles.references import Divergent, Diverging
from pymc_gapdiag.results import thresholds
from pymc_gapdiag.results.thresholds import MISSED_TAIL
from pymc_gapdiag.results.validity import LOG_DENSITY, DivergenceTest, MissedTail
from pymc_gapdiag.runtime.allowance import Allowance
from pymc_gapdiag.runtime.simulator import Simulator

_QUANTILES = np.array([0, 0.01, 0.05])
#: A run that happened to miss a long excursion overrates its ESS, most of all in its 1% tails.
_ESS_DISCOUNTS = np.array([2, 4, 1])
_CHAINS, _FROM_DIVERGENCES, _BATCHES = 16, 4, 4
#: Draws in a batch of the first look: some 20 ms of work, within these limits.
_LEAST_BATCH, _MOST_BATCH = 25, 250
#: Each look is finer than the last, which is its burn-in, and so much longer if that was noisy.
_GROWTH, _LOOKS = 2, len(thresholds.REFERENCE_HALVINGS)
_RUN_BATCHES = 40
#: A coarse reference that finds this much beyond a neck may be kept from the most of it.
_GLIMPSE = MISSED_TAIL / 5
#: A mean of fewer acceptance rates may be low by chance.
_LEAST_STALLS = 10
#: Too many draws in a tail are the divergences' doing if this share of them diverged.
_STICKY = 0.2
#: A doubt calls for another look until the reference has this many times the run's ESS.
_EXACT = 8
#: A fall of the log density that stands for minus infinity.
_WALL, _WALL_PROBES = 1e9, 512


class Shares(NamedTuple):
    """By tail: the share of some draws that lies in it, and the effective number of draws."""

    share: Array
    ess: Array

    @classmethod
    def of(cls, batches: Array, draws: int) -> Shares:
        """From the shares of equal batches, along the first axis."""
        share, variance = batches.mean(axis=0), batches.var(axis=0, ddof=1) / len(batches)
        with np.errstate(all="ignore"):
            return cls(share, np.fmin(share * (1 - share) / variance, draws))


def excess_score(run: Shares, reference: Shares) -> Array:
    """In standard errors, on the arcsine scale, where a share's error depends on its ESS alone."""
    # Chance leaves about 1/ESS more beyond any of a run's quantiles, its extreme included.
    angles = np.arcsin(np.sqrt([reference.share, np.minimum(run.share + 1 / run.ess, 1)]))
    return 2 * (angles[0] - angles[1]) / np.sqrt(1 / run.ess + 1 / reference.ess)


class Necks(NamedTuple):
    """The 1% tails in which a run stalls: their columns of the signed values, and their draws."""

    columns: Array
    draws: Array


def necks_of(divergent: Divergent, run: Array) -> Necks:
    stalled = np.zeros(divergent.draws.size, dtype=bool)
    if not divergent.finer or (count := len(stalled) // 100) < _LEAST_STALLS:
        return Necks(np.empty(0, dtype=int), stalled)
    usual = np.maximum(divergent.acceptance.mean(axis=1, keepdims=True), 1e-9)
    values = divergent.finer[0].features(np.concatenate(run))
    order = np.argpartition(values, [count, -count], axis=0)
    tails = np.hstack([order[:count], order[-count:]])
    accepted = (divergent.acceptance / usual).ravel()[tails].mean(axis=0)
    varies = np.tile(np.ptp(values, axis=0) > 0, 2)
    limits = thresholds.STALLED_ACCEPTANCE, thresholds.MOST_STALLED_ACCEPTANCE
    least = np.clip(usual.mean() ** thresholds.STALLED_POWER, *limits)
    necks = np.flatnonzero(varies & (accepted < least))
    stalled[tails[:, necks]] = True
    # The log density's column lies between the lower tails and the upper ones.
    return Necks(necks + (necks >= values.shape[1]), stalled)


def examine(
    divergent: Divergent, run: Array, min_ess: float, simulator: Simulator, allowance: Allowance
) -> Iterator[DivergenceTest]:
    """The outcome after each look. The last one neither clears nor convicts if none could."""
    reference, count = divergent.finer[0], int(divergent.draws.sum())
    rows, necks = np.concatenate(run), necks_of(divergent, run)
    flagged = divergent.draws.ravel() if count else necks.draws
    values = _signed(reference, rows)
    limits = np.quantile(values, _QUANTILES, axis=0, method="lower")
    # A quantile's tail has the draws that are stuck at it, and the extreme's has no draw at all.
    limits += np.where(_QUANTILES > 0, 1, -1)[:, None] * (1e-9 * np.abs(limits) + 1e-300)
    seen = _of_the_run(values, limits, min_ess)
    diverged = _beyond(values[flagged], limits) * count / len(rows)
    sticky = diverged > _STICKY * seen.share
    starts = _starts(rows, flagged, simulator.rng())
    convicting, doubting = (
        stats.norm.isf(level / limits.size)
        for level in (thresholds.DIVERGENCE_LEVEL / _LOOKS, thresholds.DIVERGENCE_DOUBT)
    )
    batch = burn_in = int(np.clip(reference.batch_size, _LEAST_BATCH, _MOST_BATCH))
    for reference in divergent.finer:
        allowance.require(_CHAINS * (burn_in + (_BATCHES + 1) * batch))
        jobs = ((start, limits, burn_in, batch) for start in starts)
        results = simulator.map("Divergences", _tail_shares, reference, jobs, _CHAINS)
        starts, shares, rates = map(np.array, zip(*results, strict=True))
        draws, finest = _CHAINS * _BATCHES * batch, reference is divergent.finer[-1]
        found = _of_the_reference(shares, draws)
        real = np.abs(found.share - seen.share) > MISSED_TAIL
        score = np.where(real, excess_score(seen, found), 0)
        doubted = np.where(sticky, np.abs(score), score) > doubting
        if finest:
            # Where a coarser reference finds too little, it may be the one that is at fault.
            score = np.where(sticky, np.abs(score), score)
        else:
            # A neck is entered rarely and left slowly, so a short look sees too little of it.
            doubted[0] |= found.share[0] > MISSED_TAIL / 2
        # Where the run stalls, real mass beyond its last draw is no chance.
        beyond, ess = found.share[0, necks.columns], found.ess[0, necks.columns]
        score[0, necks.columns[beyond - 2 * np.sqrt(beyond / ess) > MISSED_TAIL]] = np.inf
        diverges = bool(rates.mean() > thresholds.REFERENCE_DIVERGENCES)
        if score.max() > convicting:
            missed = _missed(reference, limits, seen, found, np.where(score > convicting, score, 0))
            yield DivergenceTest(count, draws, missed=missed, reference_diverges=diverges)
            return
        enough = 1 if finest else _EXACT
        noisy = not _mixes(seen, found) or bool(np.any(doubted & (found.ess < enough * seen.ess)))
        noisy |= bool(np.any(beyond > (MISSED_TAIL if finest else _GLIMPSE)))
        noisy |= bool(np.any(score[:, necks.columns] > 2))
        blocked = diverges and not (
            finest and _meets_a_wall(reference, rows, flagged, simulator.rng())
        )
        yield DivergenceTest(count, draws, cleared=not (noisy or blocked))
        if not (noisy or blocked):
            return
        batch, burn_in = batch * (_GROWTH if noisy else 1), 0


def _meets_a_wall(oracle: Oracle, rows: Array, diverged: Array, rng: np.random.Generator) -> bool:
    """Whether the density ends near the divergences. There any step diverges, harmlessly."""
    spread = rows.std(axis=0) * ~integer_columns(oracle, rows.shape[1])
    near = rng.choice(rows[diverged], _WALL_PROBES)
    probes = near + 2 * spread * rng.normal(size=near.shape)
    return bool(np.any(np.asarray(oracle.log_density(near)) - oracle.log_density(probes) > _WALL))


def _signed(oracle: Oracle, rows: Array) -> Array:
    """The features and the log density, and then their negatives, so that all tails are lower."""
    values = np.column_stack([oracle.features(rows), np.asarray(oracle.log_density(rows))])
    return np.hstack([values, -values])


def _beyond(values: Array, limits: Array) -> Array:
    return (values[:, None] < limits).mean(axis=0)


def _of_the_run(values: Array, limits: Array, min_ess: float) -> Shares:
    batches = np.array_split(values, min(_RUN_BATCHES, len(values)))
    share, ess = Shares.of(np.array([_beyond(each, limits) for each in batches]), len(values))
    # Rarer tails have too few visits for an ESS of their own.
    ess = np.minimum(ess, ess[-1] / _ESS_DISCOUNTS[:, None])
    # A run that sticks where it diverges has next to none, and that must not excuse it.
    return Shares(share, np.maximum(ess, min(min_ess, len(values) / 10)))


def _of_the_reference(shares: Array, draws: int) -> Shares:
    """A chain that sticks makes its batches alike, so whole chains are compared too."""
    by_batch, by_chain = Shares.of(np.concatenate(shares), draws), shares.mean(axis=1)
    return Shares(by_batch.share, np.minimum(by_batch.ess, Shares.of(by_chain, draws).ess))


def _mixes(seen: Shares, found: Shares) -> bool:
    """Whether the reference came often enough to each 5% tail to have shown more mass there."""
    visits = (found.share * found.ess)[-1, seen.share[-1] > _QUANTILES[-1] / 2]
    return bool(np.all(visits >= thresholds.LEAST_TAIL_VISITS))


def _starts(rows: Array, diverged: Array, rng: np.random.Generator) -> Array:
    ordinary = np.linspace(0, len(rows) - 1, _CHAINS - _FROM_DIVERGENCES + 1)[1:].astype(int)
    return rows[np.append(ordinary, rng.choice(np.flatnonzero(diverged), _FROM_DIVERGENCES))]


def _tail_shares(
    reference: Oracle, job: tuple[Array, Array, int, int], stream: Stream
) -> tuple[Array, Array, float]:
    """Where one chain ends, each batch's share in each tail, and how often it diverges."""
    row, limits, burn_in, batch = job
    shares = []
    for number in range(_BATCHES):
        lengths = np.arange(1, batch + 1) + (0 if number else burn_in)
        rows = reference.walk(row[None], lengths, stream)[:, 0]
        row = rows[-1]
        shares.append(_beyond(_signed(reference, rows), limits))
    assert isinstance(reference, Diverging)
    return row, np.array(shares), reference.divergence_rate(rows, stream)


def _missed(oracle: Oracle, limits: Array, seen: Shares, found: Shares, score: Array) -> MissedTail:
    """The clearest tail: of a variable before the density, and beyond all the draws if it can."""
    names = [*oracle.feature_names, LOG_DENSITY]
    of_variable = np.arange(limits.shape[1]) % len(names) < len(names) - 1
    column = int((score.max(axis=0) * np.where(of_variable, 1, 1e-6)).argmax())
    tail, upper = (int(np.flatnonzero(score[:, column])[0]), column), column >= len(names)
    return MissedTail(
        names[column % len(names)],
        "above" if upper else "below",
        float(-limits[tail] if upper else limits[tail]),
        float(seen.share[tail]),
        float(found.share[tail]),
    )
