"""How many pairs to run and for how long. A poor guess costs time or tightness, and no more."""

import math
from typing import NamedTuple

import numpy as np

from pymc_gapdiag.bounds.bulk import MeetingBound
from pymc_gapdiag.oracles.base import Array
from pymc_gapdiag.results.thresholds import FRESH_DRAWS_PER_BOUND

#: The fresh chains allow for a bound this many times the one that is expected.
_MARGIN = 1.4
#: They are made this long if that takes no more than a share of the work, since a longer chain
#: finds a stickier region.
_AMPLE_DRAWS, _AMPLE_SHARE = 50_000, 0.25
_FORECAST_PAIRS = 20_000
_STURDY = 1.8
#: About this share of the pairs in cells gets a second run.
_RUN_AGAIN = 0.25


class Work(NamedTuple):
    """In draws."""

    planned: float
    #: What a first finite bound may take.
    most: float
    most_pairs: int

    def less(self, draws: float) -> Work:
        return self._replace(planned=self.planned - draws, most=self.most - draws)


class Design(NamedTuple):
    pairs: int
    horizon: int
    #: Pairs that are later than this get a second run.
    again_after: float
    fresh_draws: int
    cost: float


def design(times: Array, bound: MeetingBound, work: Work, *, fresh: bool) -> Design | None:
    """The most pairs that the work allows, from earlier meeting times. None if too few would."""
    mean, spread = times.mean(), times.std() + 0.25
    # Only the latest few per cent of the times bear on the bound.
    again_after = mean + 2 * spread if bound.twice else math.inf

    def horizon_of(pairs: float) -> int:
        # Pairs in cells all run to the horizon, so it is kept short. Others stop when they meet.
        if bound.twice:
            return math.ceil(mean + min(math.log(pairs), 7) * spread)
        return 2 * math.ceil(times.max() + 6 * spread)

    def price_of(pairs: float) -> float:
        if bound.twice:
            return 2 * horizon_of(pairs) * (1 + _RUN_AGAIN)
        return 2 * (1.05 * mean + 3 * spread / math.sqrt(len(times)))

    def with_pairs(pairs: int) -> Design:
        # Meeting times have about an exponential tail.
        count = min(pairs, _FORECAST_PAIRS)
        forecast = np.ceil(mean - spread - spread * np.log((np.arange(count) + 0.5) / count))
        expected = bound.upper(forecast) / bound.steps_per_draw
        ample = min(_AMPLE_DRAWS, _AMPLE_SHARE * work.planned)
        draws = math.ceil(max(_MARGIN * FRESH_DRAWS_PER_BOUND * expected, ample)) if fresh else 0
        horizon = horizon_of(pairs)
        cost = draws + pairs * price_of(pairs) + 4 * horizon
        return Design(pairs, horizon, again_after, draws, cost)

    least = bound.least_pairs + 1
    counts = np.geomspace(least, max(min(work.most_pairs, work.most / price_of(least)), least), 24)
    designs = [with_pairs(count) for count in np.unique(counts.astype(int)).tolist()]
    # With the least number, a single straggler would waste them all.
    sturdy = [each for each in designs if each.pairs >= _STURDY * least and each.cost <= work.most]
    if planned := [each for each in sturdy if each.cost <= work.planned]:
        return planned[-1]
    if sturdy:
        return min(sturdy, key=lambda each: each.cost)
    return next((each for each in designs[::-1] if each.cost <= work.most), None)
