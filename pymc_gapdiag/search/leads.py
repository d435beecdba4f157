"""The ends of climbs that no known region accounts for, in the order of their likely mass."""

import math

import numpy as np
from scipy.special import logsumexp

from pymc_gapdiag.oracles.base import Array
from pymc_gapdiag.oracles.climber import Ends

from .regions import Region

#: Two ends are one summit if their heights agree to this, and they lie close together.
_SAME_HEIGHT = 0.02


class Leads:
    def __init__(self, ends: Ends, observed: Array, reach: Array, earlier: Array) -> None:
        """``reach`` is how far apart two ends on one summit may be, by feature.

        Those on a summit of an ``earlier`` round have been dealt with.
        """
        leaders = _leaders(np.vstack([observed, earlier]), reach)
        fresh = ~np.isin(leaders[: len(observed)], leaders[len(observed) :])
        first, self.counts = np.unique(leaders[: len(observed)][fresh], return_counts=True)
        self.states, self.is_summit, self._footholds = (each[first] for each in ends)
        self.observed = observed[first]
        #: A guess at each one's log mass, and the most that it could be.
        self.log_mass = self.most = self.observed[:, -1]
        self.unfitted = np.zeros(len(first), dtype=bool)
        self.open = np.ones(len(first), dtype=bool)

    def weigh(self, fitted: Array, usual: float, widest: float) -> None:
        """By log widths: the summits' own, NaN where the fit failed; the run's; and the starts'.

        A climb may also stall in the neck of a funnel. That is no summit if it ended there alone.
        """
        widths = np.full(len(self.states), usual)
        widths[self.is_summit] = np.where(np.isnan(fitted), widest, np.minimum(fitted, widest))
        self.unfitted[self.is_summit] = np.isnan(fitted)
        self.log_mass, self.most = self.observed[:, -1] + widths, self.observed[:, -1] + widest
        self.is_summit[self.is_summit] = ~np.isnan(fitted) | (self.counts[self.is_summit] > 1)
        self.states[~self.is_summit] = self._footholds[~self.is_summit]

    def close(self, region: Region) -> None:
        """Those that lie in a region are accounted for."""
        inside = np.flatnonzero(self.open)[region.covers(self.observed[self.open])]
        region.attracted += int(self.counts[inside].sum())
        self.open[inside] = False

    @property
    def lone(self) -> Array:
        """The summits on which one start alone ended."""
        return self.is_summit & (self.counts == 1)

    @property
    def summit_mass(self) -> float:
        """The guessed log mass of all open summits. Many light ones may add up to a heavy one."""
        return float(logsumexp(np.append(self.log_mass[self.open & self.is_summit], -math.inf)))

    def take(self, count: int, distant: int, least: float) -> Array:
        """Half by mass, and the others by the starts they attract and by their distance from those.

        Only ends whose log mass could reach ``least`` are worth a restart.
        """
        wanted = np.flatnonzero(self.open & (self.most >= least))
        wanted = wanted[np.argsort(-self.log_mass[wanted], kind="stable")]
        summits = wanted[self.is_summit[wanted]]
        chosen = [*summits[: count // 2], *wanted[:1]]
        crowded = wanted[np.argsort(-self.counts[wanted], kind="stable")][: count // 4]
        chosen = list(dict.fromkeys([*chosen, *crowded[self.counts[crowded] > 1]]))
        # Ranks, so that no feature's units and no far outlier decide what is distant.
        ranks = _ranks(self.observed[wanted[:512], :-1])
        nearest = np.full(len(ranks), np.inf)
        for position in np.flatnonzero(np.isin(wanted[:512], chosen)):
            nearest = np.minimum(nearest, np.abs(ranks - ranks[position]).sum(axis=1))
        count = min(count, len(chosen) + distant)
        while len(chosen) < count and nearest.max(initial=0) > 0:
            chosen.append(wanted[position := nearest.argmax()])
            nearest = np.minimum(nearest, np.abs(ranks - ranks[position]).sum(axis=1))
        self.open[chosen] = False
        return np.array(chosen, dtype=int)


def _ranks(values: Array) -> Array:
    ordered = np.sort(values, axis=0)
    return np.array([np.searchsorted(*pair) for pair in zip(ordered.T, values.T, strict=True)]).T


def _leaders(observed: Array, reach: Array) -> Array:
    """For each end, the highest of those that are like it."""
    order = np.argsort(-observed[:, -1], kind="stable")
    depths, features = -observed[order, -1], observed[order, :-1]
    leader = np.full(len(order), -1)
    for end, stop in enumerate(np.searchsorted(depths, depths + _SAME_HEIGHT, side="right")):
        if leader[end] < 0:
            alike = np.all(np.abs(features[end:stop] - features[end]) <= reach, axis=1)
            leader[end:stop][(alike & (leader[end:stop] < 0))] = leader[end] = end
    return order[leader][order.argsort()]
