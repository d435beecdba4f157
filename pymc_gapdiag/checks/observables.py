"""Bounded functions of a state, whose means tell one distribution from another."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from pymc_gapdiag.oracles.base import Array, Oracle
from pymc_gapdiag.oracles.capabilities import integer_features
from pymc_gapdiag.results.validity import Moment, Statistic

#: The share that is clipped at each end. Tails would add more noise than signal.
_CLIPPED = 0.02
_LEAST_PAIRS, _MOST_PAIRS, _MOST_PAIRED = 45, 400, 1500
#: A feature that is at one value more often than this has no standard deviation to speak of.
_USUAL = 0.9
#: A variable's sum is scaled to spread like one element, and clipped here.
_REACH = 4.0


class Observables:
    """Each chosen feature and its square, those summed by variable, products, and the density.

    Also whether a feature is where the ``run`` has no draw, since a small hole moves no moment.
    All is fixed by the states that it is made from. Features are clipped and standardised first.
    """

    def __init__(self, oracle: Oracle, states: Array, chosen: Array, run: Array) -> None:
        values, names = _with_density(oracle, states), np.array(oracle.feature_names, object)
        self._low, self._high = _limits(values, np.append(integer_features(oracle), False))
        clipped = np.clip(values, self._low, self._high)
        self._centre, spread = clipped.mean(axis=0), clipped.std(axis=0)
        width = self._high - self._low
        self._scale = np.where(width > 0, np.maximum(spread, width / 10), 1)
        scores = (clipped - self._centre) / self._scale
        self._own = own = np.flatnonzero(chosen & (width[:-1] > 0))
        self._pairs = _correlated_pairs(scores[:, :-1], own)
        self._visited = _visited_ranges(oracle.features(run)[:, own])
        variables = _variables([names[each] for each in own])
        self._groups = list(variables.values())
        subjects = [*(names[each] for each in own), *variables]
        self.statistics = [
            *(Statistic(Moment.MEAN, name) for name in subjects),
            *(Statistic(Moment.SPREAD, name) for name in subjects),
            *(
                Statistic(Moment.CORRELATION, f"{names[a]} and {names[b]}")
                for a, b in self._pairs.T
            ),
            *(Statistic(Moment.CORRELATION, f"the elements of {name}") for name in variables),
            *(
                Statistic(Moment.CORRELATION, f"the deviations' sizes in {name}")
                for name in variables
            ),
            *(Statistic(Moment.UNVISITED, names[each]) for each in own),
            Statistic(Moment.DENSITY_SPREAD, "the model"),
            Statistic(Moment.LOG_DENSITY, "the model"),
        ]
        #: The most by which each function can change.
        self.ranges = self._ranges()
        usual = (clipped[:, own] == np.median(clipped[:, own], axis=0)).mean(axis=0)
        #: The functions that are single features which vary.
        self.varying = np.flatnonzero(usual <= _USUAL)
        #: Those that take two values at most.
        self.switches = np.flatnonzero((np.diff(np.sort(values[:, own], 0), axis=0) > 0).sum(0) < 2)

    def _ranges(self) -> Array:
        low, high = ((each - self._centre) / self._scale for each in (self._low, self._high))
        reach, pooled = np.maximum(-low, high), np.full(len(self._groups), 2 * _REACH)
        return np.concatenate(
            [
                (high - low)[self._own],
                pooled,
                reach[self._own] ** 2,
                pooled,
                2 * reach[self._pairs].prod(axis=0),
                np.full(2 * len(self._groups), _REACH**2),
                np.ones(len(self._own)),
                reach[-1:] ** 2,
                (high - low)[-1:],
            ]
        )

    def at(self, oracle: Oracle, states: Array) -> Array:
        """By state and function."""
        values = _with_density(oracle, states)
        scores = (np.clip(values, self._low, self._high) - self._centre) / self._scale
        own = scores[:, self._own]
        squares, sums = own**2, self._pooled(own)
        sizes = self._pooled(squares - 1)
        # Below the run's draws, or in their widest gap, or above them.
        unvisited = (values[:, self._own] > self._visited[:, None]).sum(axis=0) % 2 == 0
        return np.column_stack(
            [
                own,
                *sums,
                squares,
                *sizes,
                scores[:, self._pairs[0]] * scores[:, self._pairs[1]],
                *np.square([*sums, *sizes]),
                unvisited,
                scores[:, -1] ** 2,
                scores[:, -1],
            ]
        )

    def _pooled(self, values: Array) -> list[Array]:
        return [
            np.clip(values[:, group].sum(axis=1) / np.sqrt(len(group)), -_REACH, _REACH)
            for group in self._groups
        ]


def _with_density(oracle: Oracle, states: Array) -> Array:
    density = np.maximum(np.asarray(oracle.log_density(states)), -1e100)
    return np.column_stack([oracle.features(states), density])


def _limits(values: Array, integer: Array) -> tuple[Array, Array]:
    """An integer that hardly ever changed is given room to do so."""
    low, high = np.quantile(values, [_CLIPPED, 1 - _CLIPPED], axis=0, method="nearest")
    room = integer & (low == high)
    # Rounding errors in a constant are no change.
    return low - room, np.where(high - low > 1e-12 * np.abs(high), high, low) + room


def _visited_ranges(draws: Array) -> Array:
    """By feature, a < b <= c < d such that (a, b] and (c, d] hold all the draws.

    Gaps are sought away from the tails, where a wide one holds no mass.
    """
    ordered, cut = np.sort(draws, axis=0), int(_CLIPPED * len(draws))
    last = cut + np.diff(ordered[cut : len(draws) - cut], axis=0).argmax(axis=0)
    before, after = np.take_along_axis(ordered, np.array([last, last + 1]), axis=0)
    reopens = np.maximum(np.nextafter(after, -np.inf), before)
    return np.array([np.nextafter(ordered[0], -np.inf), before, reopens, ordered[-1]])


def _variables(names: Sequence[str]) -> dict[str, list[int]]:
    """The places of each array's elements."""
    places = defaultdict(list)
    for place, name in enumerate(names):
        places[name.partition("[")[0]].append(place)
    return {name: own for name, own in places.items() if len(own) > 1}


def _correlated_pairs(scores: Array, own: Array) -> Array:
    """Two rows: a chosen feature, and any other. Of very many features, the first are paired."""
    columns = np.concatenate([own, np.setdiff1d(np.arange(scores.shape[1]), own)])[:_MOST_PAIRED]
    strength = np.triu(np.abs(scores[:, columns[: len(own)]].T @ scores[:, columns]), 1)
    count = min(np.clip(2 * len(own), _LEAST_PAIRS, _MOST_PAIRS), np.count_nonzero(strength))
    strongest = np.argsort(-strength, axis=None)[:count]
    return np.sort(columns[np.array(np.unravel_index(strongest, strength.shape))], axis=0)
