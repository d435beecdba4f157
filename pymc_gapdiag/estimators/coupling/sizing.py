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


class Work(NamedTuple):
    """In draws."""

    planned: float
    #: What a first finite bound may take.
    most: float
    most_pairs: int

    def less(self, draws: float) -> "Work":
        return self._replace(planned=self.planned - draws, most=self.most - draws)


class Design(NamedTuple):
    pairs: int
    horizon: int
    fresh_draws: int
    cost: float


def design(
    times: Array, bound: MeetingBound, work: Work, *, fresh: bool, cells: bool
) -> Design | None:
    """The most pairs that the work allows, from earlier meeting times. None if too few would."""
    mean, spread = times.mean(), times.std() + 0.25
    # Pairs in cells all run to the horizon, so it is kept short. Others stop when they meet.
    reach = mean + 7 * spread if cells else 2 * times.max() + 12 * spread
    horizon = 2 * math.ceil(reach / 2)
    per_pair = 2 * (horizon if cells else 1.05 * mean + 3 * spread / math.sqrt(len(times)))

    def with_pairs(pairs: int) -> Design:
        # Meeting times have about an exponential tail.
        count = min(pairs, _FORECAST_PAIRS)
        forecast = np.ceil(mean - spread - spread * np.log((np.arange(count) + 0.5) / count))
        expected = bound.upper(forecast) / bound.steps_per_draw
        ample = min(_AMPLE_DRAWS, _AMPLE_SHARE * work.planned)
        draws = math.ceil(max(_MARGIN * FRESH_DRAWS_PER_BOUND * expected, ample)) if fresh else 0
        return Design(pairs, horizon, draws, draws + pairs * per_pair + 2 * horizon)

    least = bound.least_pairs + 1
    counts = np.geomspace(least, max(min(work.most_pairs, work.most / per_pair), least), 24)
    designs = [with_pairs(count) for count in np.unique(counts.astype(int)).tolist()]
    # With the least number, a single straggler would waste them all.
    sturdy = [each for each in designs if each.pairs >= _STURDY * least and each.cost <= work.most]
    if planned := [each for each in sturdy if each.cost <= work.planned]:
        return planned[-1]
    if sturdy:
        return min(sturdy, key=lambda each: each.cost)
    return next((each for each in designs[::-1] if each.cost <= work.most), None)
