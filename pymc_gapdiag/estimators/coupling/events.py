"""The lower end: a slow event is chosen on a pilot run, and its memory measured on new paths."""

from typing import NamedTuple

import numpy as np

from pymc_gapdiag.bounds.bulk import FORGOTTEN, LEAST_MASS, last_remembered
from pymc_gapdiag.bounds.directions import slowest_weights
from pymc_gapdiag.estimators.base import paths_per_job, walk_task
from pymc_gapdiag.oracles.base import LOST, Array, Oracle
from pymc_gapdiag.runtime.simulator import Simulator, batches

from .cells import Cells
from .starts import Starts

#: An event nearer than this to the least mass would take many paths to be shown in range.
_SAFE_MASS = 2 * LEAST_MASS
_MOST_THRESHOLDS, _MOST_TERMS, _NAMED_TERMS = 32, 300, 3
_PILOT_VALUES = 2**22
#: The pilot's autocorrelations at the lags that are tested. Few paths can show only the high ones.
_TESTED = (0.85, 0.65, 0.52, 0.44)
_LEAST_PATHS, _MOST_PATHS = 100, 20_000


class Event(NamedTuple):
    """That Σ weight·[a feature's code is over its level] exceeds a threshold."""

    features: Array
    levels: Array
    weights: Array
    threshold: float

    def __call__(self, codes: Array) -> Array:
        return (codes[..., self.features] > self.levels) @ self.weights > self.threshold

    def in_words(self, oracle: Oracle, cells: Cells) -> str:
        heaviest = self.features[np.argsort(-np.abs(self.weights), kind="stable")]
        names = [oracle.feature_names[feature] for feature in dict.fromkeys(heaviest.tolist())]
        if len(self.features) == 1:
            return f"{names[0]} > {cells.threshold(self.features[0], self.levels[0]):.4g}"
        if len(names) == 1:
            return f"a set of values of {names[0]}"
        more = f" and {len(names) - _NAMED_TERMS} more" * (len(names) > _NAMED_TERMS)
        return f"a high weighted sum of {', '.join(names[:_NAMED_TERMS])}{more}"


class SlowEvent(NamedTuple):
    event: Event
    #: The lags in draws at which the pilot suggests that it is still remembered.
    lags: Array


def slowest_event(oracle: Oracle, cells: Cells, pilot: Array) -> SlowEvent | None:
    """The better of the slowest threshold of one feature and of the slowest sum of such."""
    pilot = pilot[:, : max(_PILOT_VALUES // (len(pilot) * len(oracle.feature_names)), 8)]
    codes = np.array([cells.codes(oracle, chain) for chain in pilot])
    features, levels = _thresholds(np.concatenate(codes))
    if not len(features) or codes.shape[1] < 8:
        return None
    terms = codes[..., features] > levels
    lag = max(int(_remembered_lags(terms[..., _memory(terms, 1).argmax()]).max(initial=1)), 1)
    order = np.argsort(-_memory(terms, lag), kind="stable")
    events = [Event(features[[each]], levels[[each]], np.ones(1), 0.5) for each in order[:1]]
    # A sum is fitted on one half and judged on the other, where chance no longer flatters it.
    half, chosen = codes.shape[1] // 2, order[:_MOST_TERMS]
    early = terms[:, :half, chosen]
    fitted = slowest_weights(early - early.mean(axis=(0, 1)), min(lag, half // 2), ridge=1e-4)
    # Among hundreds of terms a fit is mostly noise, and their plain sum is often slower.
    for weights in (fitted, np.ones(len(chosen))):
        sums = terms[..., chosen] @ weights
        for threshold in np.quantile(sums, [0.15, 0.5, 0.85]):
            if _SAFE_MASS <= np.mean(sums > threshold) <= 1 - _SAFE_MASS:
                events.append(Event(features[chosen], levels[chosen], weights, threshold))
    held_out = np.stack([event(codes[:, half:]) for event in events], axis=-1)
    best = events[_memory(held_out, min(lag, half // 2)).argmax()]
    return SlowEvent(best, _remembered_lags(best(codes)))


def _thresholds(codes: Array) -> tuple[Array, Array]:
    """Each feature and level such that a fair share of the draws lies on either side."""
    count = int(np.clip(_MOST_TERMS // codes.shape[1], 3, _MOST_THRESHOLDS))
    shares = np.linspace(_SAFE_MASS, 1 - _SAFE_MASS, count)
    levels = np.quantile(codes, shares, axis=0, method="lower")
    above = np.array([(codes > level).mean(axis=0) for level in levels])
    new = np.diff(levels, axis=0, prepend=-np.inf) > 0
    ranks, features = np.nonzero(new & (above >= _SAFE_MASS))
    return features, levels[ranks, features]


def _memory(indicators: Array, lag: int) -> Array:
    """|autocorrelation| of each ``[chain, draw, ...]``, from how often it changes over the lag."""
    mass = indicators.mean(axis=(0, 1))
    changes = (indicators[:, lag:] != indicators[:, :-lag]).mean(axis=(0, 1))
    return np.abs(1 - changes / np.maximum(2 * mass * (1 - mass), 1e-300)) * (mass % 1 > 0)


def _remembered_lags(indicator: Array) -> Array:
    lags = np.unique(np.geomspace(1, indicator.shape[1] // 2, 60).astype(int))
    memory = np.array([_memory(indicator, lag) for lag in lags])
    # Past its first fall, an estimate is mostly noise.
    kept = np.minimum.accumulate(memory)
    tested = [lags[kept > level].max(initial=0) for level in _TESTED]
    return np.setdiff1d([*tested, memory[0] > FORGOTTEN], [0])


def remembered_for(
    oracle: Oracle,
    simulator: Simulator,
    starts: Starts,
    cells: Cells,
    slow: SlowEvent,
    draws: float,
    level: float,
) -> int:
    """A lag in draws at which the event is still remembered, or 0, for at most so many draws."""
    longest = int(draws // _LEAST_PATHS)
    if not (len(slow.lags) and longest):
        return 0
    lags = np.unique(np.minimum(slow.lags, longest))
    count, lengths = int(min(draws // lags[-1], _MOST_PATHS)), oracle.steps_per_draw * lags
    pieces, n_pieces = batches(count, paths_per_job(oracle, int(lengths[-1]), 16))
    rng = simulator.rng()
    arguments = ((starts.draw(len(piece), rng), lengths) for piece in pieces)
    inside = []
    for first, trace in simulator.map("Slow event", walk_task, oracle, arguments, n_pieces):
        if trace.ndim == 2 and np.any(trace == LOST):
            return 0
        inside.append([slow.event(cells.codes(oracle, states)) for states in (first, *trace)])
    seen: Array = np.concatenate(inside, axis=1)
    return last_remembered(seen[0], seen[1:], lags, level)
