"""Regions that chains have settled in, and how to tell them apart."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pymc_gapdiag.bounds.agreement import agree
from pymc_gapdiag.bounds.masses import LogMass
from pymc_gapdiag.bounds.separators import Separator, separator
from pymc_gapdiag.estimators.base import observe
from pymc_gapdiag.oracles.base import Array, Oracle
from pymc_gapdiag.oracles.capabilities import n_selected
from pymc_gapdiag.results.findings import MassKind, Witness

_NEIGHBOURS = 600
#: The chance that a copy is taken for another region. For a short path that costs a longer one.
LEVEL, _SHORT_LEVEL = 1e-3, 0.05
_SHORT_PATH, _LONG_PATH = 200, 1000
#: A footprint reaches this share of its range beyond its states, and this many of their gaps.
_MARGIN, _GAPS = 0.1, 1.5
#: A summit with so few of a run's draws beyond it may be a mode that the run has only brushed.
_FRINGE = 0.01


@dataclass(eq=False)
class Region:
    """States in the order they were visited, with what ``observe`` says of them."""

    states: Array
    observed: Array
    #: Which of the run's chains are here.
    chains: list[int] = field(default_factory=list)
    #: The first columns of ``observed`` that are selected quantities, and the regions that agree
    #: with this one on them (see copies.py).
    n_selected: int = 0
    copies: list[Region] = field(default_factory=list)
    #: Unnormalised, and whether it is more than a guess from a short path.
    log_mass: LogMass = field(default_factory=lambda: LogMass(math.nan, -math.inf, math.inf))
    weighed: bool = False
    #: The sampler soon leaves it, so chance alone may keep a run out of a light one.
    leaky: bool = False
    #: A climb converged here, or there are discrete variables. Otherwise a path may be passing by.
    has_summit: bool = True
    #: The starts that ended here.
    attracted: int = 1
    #: Its share of the mass of all regions, and of each chain's draws.
    mass: float = math.nan
    occupancy: Array = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, oracle: Oracle, states: Array, chains: tuple[int, ...] = ()) -> Region:
        return cls(states, observe(oracle, states), list(chains), n_selected(oracle))

    @property
    def height(self) -> float:
        return float(np.median(self.observed[:, -1]))

    @property
    def typical(self) -> int:
        """The position of a state of middling density. The highest may lie in a funnel's neck."""
        return int(np.argsort(self.observed[:, -1])[3 * len(self.states) // 4])

    @property
    def is_climbing(self) -> bool:
        """Whether the log density is still rising, as on a path that has not yet settled."""
        early, late = np.array_split(self.observed[:, -1], 2)
        return bool(late.mean() - early.mean() > 3 * late.std() + 1)

    @property
    def is_spreading(self) -> bool:
        """Whether the path has yet to cross the region, so that it shows too little of its mass."""
        steps = np.diff(self.observed[:, :-1], axis=0).var(axis=0)
        varied = np.count_nonzero(np.diff(self.observed[:, :-1], axis=0), axis=0) > 10
        return bool(
            np.any(varied & (self.observed[:, :-1].var(axis=0) > len(self.states) / 20 * steps))
        )

    def test_against(self, other: Region) -> Separator | None:
        """A test that is true on the other region, if the two can be told apart."""
        by_quantities = separator(self.selected, other.selected) if self.n_selected else None
        return by_quantities or separator(self.observed, other.observed)

    @property
    def selected(self) -> Array:
        return self.observed[:, : self.n_selected]

    def overlaps(self, other: Region) -> bool:
        """Whether quantities are selected, and they do not show which of the two a state is in."""
        return self.n_selected > 0 and separator(self.selected, other.selected) is None

    def holds(self, other: Region) -> bool:
        return any(each.test_against(other) is None for each in (self, *self.copies))

    def has_copy(self, other: Region) -> bool:
        if not self.overlaps(other):
            return False
        if other.leaky:
            return True
        if self.chains:
            run = np.vstack([each.selected for each in (self, *self.copies) if each.chains])
            return len(other.states) >= _LONG_PATH and agree(run, other.selected, LEVEL)
        # A copy of another density has another mass, and must be weighed for itself.
        columns = [*range(self.n_selected), -1]
        short = min(len(self.states), len(other.states)) < _SHORT_PATH
        level = _SHORT_LEVEL if short else LEVEL
        return agree(self.observed[:, columns], other.observed[:, columns], level)

    def copies_cover(self, observed: Array) -> Array:
        return np.any(
            [np.zeros(len(observed), bool), *(e.covers(observed) for e in self.copies)], 0
        )

    def on_side(self, test: Separator, side: bool) -> Array:
        return self.states[test(self.observed) == side]

    def covers(self, observed: Array) -> Array:
        """Which states are like this region's: within its range, and near one of them."""
        own = self.observed
        margin = _MARGIN * np.ptp(own, axis=0) + 1e-9 * np.abs(own).max(axis=0)
        low, high = own.min(axis=0) - margin, own.max(axis=0) + margin
        # A summit stands above its draws, by half a nat for each dimension.
        high[-1] += 5 + own[:, -1].var()
        inside = np.all((observed >= low) & (observed <= high), axis=1)
        centre, scale, neighbours, gap = self._neighbours
        inside[inside] = _nearest((observed[inside, :-1] - centre) / scale, neighbours) <= gap
        return inside | self.copies_cover(observed)

    @cached_property
    def _neighbours(self) -> tuple[Array, Array, Array, float]:
        some = np.linspace(0, len(self.states) - 1, min(len(self.states), _NEIGHBOURS)).astype(int)
        features = self.observed[some, :-1]
        centre, scale = features.mean(axis=0), spread(self.observed[:, :-1])
        standard = (features - centre) / scale
        early, late = np.array_split(standard, 2)
        gap = np.quantile(_nearest(late, early), 0.9) if len(late) else 0.0
        return centre, scale, standard, _GAPS * gap + 1e-3

    def _judged(self, observed: Array) -> Array:
        """The selected quantities, or else all the features."""
        return observed[:, : self.n_selected or -1]

    def offsets(self, other: Region) -> Array:
        """How far the other lies along each judged feature, in this one's sd."""
        own, others = self._judged(self.observed), self._judged(other.observed)
        # The sd of a rare switch would make every other value of it seem far.
        scale = np.maximum(spread(own), np.all(own % 1 == 0, axis=0))
        return np.abs(np.median(others, axis=0) - own.mean(axis=0)) / scale

    def beyond(self, other: Region, way: float) -> Separator:
        """A test of the farthest feature, at this share of the way to the other's median."""
        column = self.offsets(other).argmax()
        here, there = self.observed[:, column].mean(), np.median(other.observed[:, column])
        sign = np.sign(there - here)
        return Separator(np.array([column]), np.array([sign]), sign * (here + way * (there - here)))

    def fringes(self, observed: Array) -> Array:
        """By state and judged feature: 1 or -1 beyond all but a few of these states, or else 0."""
        own, values = self._judged(self.observed), self._judged(observed)
        low, high = np.quantile(own, [_FRINGE, 1 - _FRINGE], axis=0)
        return ((values > high) * 1 - (values < low)) * np.any(own % 1 != 0, axis=0)

    def closeness(self, observed: Array) -> Array:
        """The log density of each state's features under independent normals that fit these."""
        own = self.observed[:, :-1]
        sd = np.where(np.ptp(own, axis=0) > 0, spread(own), 0.05)
        return -(((observed[:, :-1] - own.mean(axis=0)) / sd) ** 2 / 2 + np.log(sd)).sum(axis=1)


def _nearest(points: Array, others: Array) -> Array:
    squares = (others**2).sum(axis=1) - 2 * points @ others.T
    return np.sqrt(np.maximum(squares.min(axis=1) + (points**2).sum(axis=1), 0))


def spread(features: Array) -> Array:
    """The scale of each feature; a constant one counts in its own units."""
    sd = features.std(axis=0)
    return np.where(sd > 1e-12 * np.abs(features).max(axis=0), sd, 1.0)


def find(regions: list[Region], newcomer: Region) -> Region | None:
    """The first region that the newcomer cannot be told from, or else is a copy of."""
    same = next((region for region in regions if region.holds(newcomer)), None)
    return same or next((region for region in regions if region.has_copy(newcomer)), None)


def group(paths: list[Region]) -> list[Region]:
    """Paths that cannot be told apart, joined. Their draws alternate, so both halves hold all."""
    groups: dict[Region, list[Region]] = {}
    for path in paths:
        groups.setdefault(find(list(groups), path) or path, []).append(path)
    return [
        Region(
            np.concatenate(np.stack([path.states for path in same], axis=1)),
            np.concatenate(np.stack([path.observed for path in same], axis=1)),
            [chain for path in same for chain in path.chains],
            same[0].n_selected,
        )
        for same in groups.values()
    ]


def witness(
    oracle: Oracle, pair: list[Region], mass: Array, kind: MassKind, held: Array
) -> Witness:
    features = [region.observed[:, : len(oracle.feature_names)] for region in pair]
    peaks = [region.observed[:, -1].argmax() for region in pair]
    return Witness(
        oracle.feature_names,
        np.array([values.mean(axis=0) for values in features]),
        np.array([values.std(axis=0) for values in features]),
        np.array([values[peak] for values, peak in zip(features, peaks, strict=True)]),
        mass,
        kind,
        held,
    )
