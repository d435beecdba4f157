"""Regions that chains have settled in, and their masses."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit

from pymc_gapdiag.bounds.separators import LogMass, Separator, bridge_mass, separator
from pymc_gapdiag.estimators.base import observe
from pymc_gapdiag.estimators.state_sets import StateSet
from pymc_gapdiag.oracles.base import Array, Oracle
from pymc_gapdiag.oracles.capabilities import canonical, integer_columns
from pymc_gapdiag.results.findings import MassKind, Witness

from .restarts import spread


@dataclass(eq=False)
class Region:
    """States in the order they were visited, with their features and log density."""

    states: Array
    observed: Array
    #: Which of the run's chains are here.
    chains: list[int] = field(default_factory=list)

    @classmethod
    def of(cls, oracle: Oracle, states: Array, chains: tuple[int, ...] = ()) -> "Region":
        return cls(states, observe(oracle, states), list(chains))

    @property
    def height(self) -> float:
        return float(np.median(self.observed[:, -1]))

    @property
    def is_climbing(self) -> bool:
        """Whether the log density is still rising, as on a path that has not yet settled."""
        early, late = np.array_split(self.observed[:, -1], 2)
        return bool(late.mean() - early.mean() > 3 * late.std() + 1)

    def test_against(self, other: "Region") -> Separator | None:
        """A test that is true on the other region, if the two can be told apart."""
        return separator(self.observed, other.observed)

    def absorb(self, other: "Region") -> None:
        self.states = np.concatenate([self.states, other.states])
        self.observed = np.concatenate([self.observed, other.observed])
        self.chains += other.chains

    def on_side(self, test: Separator, side: bool) -> Array:
        return self.states[test(self.observed) == side]


def find(regions: list[Region], newcomer: Region) -> Region | None:
    """The first region that the newcomer cannot be told from."""
    return next((region for region in regions if region.test_against(newcomer) is None), None)


def group(paths: list[Region]) -> list[Region]:
    regions: list[Region] = []
    for path in paths:
        if known := find(regions, path):
            known.absorb(path)
        else:
            regions.append(path)
    return regions


def log_odds(
    oracle: Oracle, home: Region, other: Region, test: Separator, rng: np.random.Generator
) -> LogMass:
    """An estimate of ln(π(other)/π(home)), and a plausible range."""
    if oracle.log_density(home.states[:1]) is None:
        return LogMass(math.nan, -math.inf, math.inf)
    scale = spread(home.states.reshape(len(home.states), -1).astype(float))
    near = _log_mass(oracle, home, test, False, scale, rng)
    far = _log_mass(oracle, other, test, True, scale, rng)
    return LogMass(far.estimate - near.estimate, far.low - near.high, far.high - near.low)


def _log_mass(
    oracle: Oracle,
    region: Region,
    test: Separator,
    side: bool,
    scale: Array,
    rng: np.random.Generator,
) -> LogMass:
    shape = region.states.shape[1:]

    def log_density(rows: Array) -> Array:
        states = rows.reshape(-1, *shape)
        observed = observe(oracle, states)
        in_order = np.isclose(canonical(oracle, states), states).reshape(len(rows), -1).all(axis=1)
        return np.where(in_order & (test(observed) == side), observed[:, -1], -np.inf)

    sample = canonical(oracle, region.on_side(test, side))
    with np.errstate(all="ignore"):
        mass = bridge_mass(
            sample.reshape(len(sample), -1),
            integer_columns(oracle, sample[0].size),
            log_density,
            scale,
            rng,
        )
    if not oracle.discrete:
        return mass
    seen = StateSet(oracle, sample).log_weight
    return LogMass(*(max(value, seen) for value in mass))


def witness(
    oracle: Oracle,
    first: Region,
    second: Region,
    log_ratio: float,
    kind: MassKind,
    occupancy: Array,
) -> Witness:
    """``log_ratio`` is ln(π(first)/π(second)). The masses are given as shares of the two."""
    both = [region.observed for region in (first, second)]
    return Witness(
        oracle.feature_names,
        np.array([values[:, :-1].mean(axis=0) for values in both]),
        np.array([values[:, :-1].std(axis=0) for values in both]),
        np.array([values[values[:, -1].argmax(), :-1] for values in both]),
        expit(np.array([log_ratio, -log_ratio])),
        kind,
        occupancy,
    )
