"""The bulk relaxation time: the lag from which all events of real mass have lost their memory.

Two chains that start independently from π and still differ at lag t with probability p bound the
autocorrelation of every event of mass m by p/(2m(1 − m)). docs/methods.md has the proofs.
"""

import math
from typing import NamedTuple

import numpy as np

from .confidence import binomial_lower, binomial_upper
from .evidence import Array

#: The events that count have at least this mass, and so have their complements.
LEAST_MASS = 0.05
FORGOTTEN = math.exp(-1)

#: The least chance that a pair starts on opposite sides of such an event.
_STRADDLING = 2 * LEAST_MASS * (1 - LEAST_MASS)
#: Numbers of unmet pairs at which a reversible chain's bound is read, beside the largest usable.
_FEW_UNMET = (0, 3, 12)


class MeetingBound(NamedTuple):
    """What turns the meeting times of independent pairs into an upper bound."""

    level: float
    #: The chance that a pair differs is multiplied by this, for starts that only resemble π.
    inflation: float = 1.0
    reversible: bool = False
    lazy: bool = False
    steps_per_draw: int = 1
    #: Each pair's time is the earlier of two runs from its starts. That bounds the variance of an
    #: event's conditional probability, which never rises, though the two sides may part again.
    twice: bool = False

    @property
    def _forgotten(self) -> float:
        return FORGOTTEN**2 if self.twice and not self.reversible else FORGOTTEN

    def upper(self, times: Array) -> float:
        """In steps, from times in draws. A pair that did not meet has an infinite one.

        The lag is an order statistic whose rank is fixed beforehand, so lags need no union bound.
        """
        unmet = self._ranks(len(times))
        if not len(unmet):
            return math.inf
        draws = np.maximum(np.sort(times)[::-1][unmet], 1)
        if self.reversible and self.twice:
            draws = 2 * draws
        elif self.reversible and not self.lazy and self.steps_per_draw % 2:
            # The lag must be even, and one at which the pairs were compared.
            draws = 2 * np.ceil(draws / 2)
        lags = self.steps_per_draw * draws
        if not self.reversible:
            return float(lags[0])
        correlation = self._correlation(unmet, len(times), self.level / len(unmet))
        return float(np.ceil(lags / -np.log(correlation)).min())

    @property
    def least_pairs(self) -> int:
        """With fewer there is no bound, even if all of them meet."""
        chance = self._forgotten * _STRADDLING / self.inflation
        return math.ceil(max(math.log(self.level) / math.log1p(-chance), 1 / chance))

    def _ranks(self, pairs: int) -> Array:
        """The numbers of unmet pairs at which the bound is read. They share the level."""
        for fewer in range(len(_FEW_UNMET) * self.reversible, -1, -1):
            most = self._most_unmet(pairs, self.level / (fewer + 1))
            if most > (-1, *_FEW_UNMET)[fewer]:
                return np.array([*_FEW_UNMET[:fewer], most])
        return np.empty(0, dtype=int)

    def _correlation(self, unmet: Array, pairs: int, level: float) -> Array:
        return self.inflation * binomial_upper(unmet, pairs, level) / _STRADDLING

    def _most_unmet(self, pairs: int, level: float) -> int:
        """That still give a bound; -1 if not even none do."""
        low, high = -1, pairs
        while high - low > 1:
            middle = (low + high) // 2
            usable = self._correlation(np.array(middle), pairs, level) <= self._forgotten
            low, high = (middle, high) if usable else (low, middle)
        return low


def last_remembered(before: Array, after: Array, lags: Array, level: float) -> int:
    """The last of the lags at which an event's |autocorrelation| is shown to exceed 1/e, or 0.

    Independent stationary paths began in the event where ``before[path]``, and were in it at a lag
    where ``after[lag, path]``.
    """
    sides = np.array([before, ~before])
    sizes = sides.sum(axis=1)
    if binomial_lower(sizes, len(before), level / 10).min() < LEAST_MASS:
        return 0
    inside, each = after.astype(int) @ sides.T, 0.8 * level / (4 * len(lags))
    low, high = binomial_lower(inside, sizes, each), binomial_upper(inside, sizes, each)
    correlation = (low - high[:, ::-1]).max(axis=1)
    return int(lags[correlation > FORGOTTEN].max(initial=0))
