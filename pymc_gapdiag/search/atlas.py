"""The regions found so far, with their masses and their shares of the run's draws."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import expit, logsumexp

from pymc_gapdiag.bounds.masses import LogMass, bridge_mass, entropy, outskirts
from pymc_gapdiag.bounds.separators import Separator
from pymc_gapdiag.estimators.base import observe
from pymc_gapdiag.oracles.base import Array, Oracle
from pymc_gapdiag.oracles.capabilities import canonical, integer_columns, unselected
from pymc_gapdiag.results.findings import MassKind, Witness
from pymc_gapdiag.results.thresholds import LEAKY_MASS, LEAKY_SHIFT, MINOR_MASS, MISSED_SHARE

from .copies import with_copies_joined
from .regions import Region, group, spread, witness

_COMPARED_DRAWS = 500
#: A mass whose range is wider than this, as in a funnel's neck, is not worth quoting.
_VAGUE = 0.5
#: Nats that a relabelling may cost, where the priors of the components differ a little.
_NO_SYMMETRY = 10
#: In home's sd: a region that lies outside its bulk, and one so far that its tails end halfway.
_APART, _FAR = 3, 8
#: Importance sampling around the run is of no use with more columns, or more integer ones.
_MAX_WIDE_COLUMNS, _MAX_WIDE_INTEGERS = 30, 8


def _most_chains_first(regions: list[Region]) -> list[Region]:
    return sorted(regions, key=lambda region: -len(region.chains))


class Atlas:
    """``home`` is the region with most of the run's chains. The others are told from it."""

    def __init__(self, oracle: Oracle, run: Array, rng: Callable[[], np.random.Generator]) -> None:
        self._oracle, self._rng = oracle, rng
        stride = math.ceil(run.shape[1] / _COMPARED_DRAWS)
        chains = [Region.of(oracle, path[::-stride][::-1], (n,)) for n, path in enumerate(run)]
        self._seen = np.array([chain.observed for chain in chains])
        self.regions = _most_chains_first(with_copies_joined(_most_chains_first(group(chains))))
        self.home, self.homes = self.regions[0], list(self.regions)
        self._tests = {each: self.home.test_against(each) for each in self.regions[1:]}
        self._integer = integer_columns(oracle, run[0, 0].size)
        self.has_density = oracle.log_density(run[0, :1]) is not None
        self.home_entropy = entropy(self._rows(self.home.states), self._integer, joint=True)
        guess = self.home.height + self.home_entropy
        self.home.log_mass = LogMass(guess, guess, guess)

    def add(self, region: Region) -> None:
        """With a guess at its mass, unless it has one. It errs high once the path has spread."""
        if self.has_density and not region.weighed:
            guess = region.height + max(self.entropy(region.states), self.home_entropy)
            region.log_mass = LogMass(guess, -math.inf, guess)
        offset = self.home.offsets(region).max() if region.leaky and region.has_summit else 0
        if offset > _APART:
            # Its paths end in home's tails, which are no part of it.
            own = self.home.beyond(region, 0.7)(region.observed)
            region.states, region.observed = region.states[own], region.observed[own]
        self._tests[region] = (
            self.home.beyond(region, 0.5) if offset > _FAR else self.home.test_against(region)
        )
        self.regions.append(region)

    def remove(self, region: Region) -> None:
        self.regions.remove(region)
        del self._tests[region]

    def entropy(self, states: Array) -> float:
        return entropy(self._rows(states), self._integer, joint=False)

    def _rows(self, states: Array) -> Array:
        rows = canonical(self._oracle, states).reshape(len(states), -1)
        if np.array_equal(rows, given := states.reshape(rows.shape)):
            return rows
        # A simplex whose entry has underflowed cannot be relabelled, and stays as it is.
        rows = np.where(np.isfinite(rows).all(axis=1)[:, None], rows, given)
        if (heights := self._oracle.log_density(states)) is None:
            return rows
        # So does a state of which ``exchangeable`` would permute only a part.
        with np.errstate(invalid="ignore"):
            loss = heights - self._oracle.log_density(rows.reshape(states.shape))
        return np.where((loss > _NO_SYMMETRY)[:, None], given, rows)

    def test_of(self, region: Region) -> Separator | None:
        return self._tests[region]

    @property
    def strangers(self) -> list[Region]:
        """Those that hold none of the run's chains."""
        return self.regions[len(self.homes) :]

    @property
    def _known(self) -> list[Region]:
        """Shares are of these. A mere guess errs high, and must not dwarf them."""
        return [each for each in self.regions if each.weighed or each is self.home]

    @property
    def log_total(self) -> float:
        return float(logsumexp([each.log_mass.estimate for each in self._known]))

    def least_mass(self, regions: list[Region]) -> float:
        """The low end of the range of their share together."""
        rest = [each.log_mass.high for each in self._known if each not in regions]
        own = logsumexp([-np.inf, *(each.log_mass.low for each in regions)])
        return float(expit(own - logsumexp(rest))) if own > -np.inf else 0.0

    def weigh(self, region: Region) -> None:
        """By bridge sampling, on its own side of its test. Home is on the near side of them all."""
        tests = [test for each in self.regions[1:] if (test := self._tests[each])]
        own = None if region is self.home else self._tests[region]

        def inside(observed: Array) -> Array:
            sides = [own(observed)] if own else [~test(observed) for test in tests]
            return np.all([np.ones(len(observed), dtype=bool), *sides], axis=0)

        members = inside(region.observed)
        states = region.states[members] if members.sum() > 1 else region.states
        scale = spread(self._rows(self.home.states).astype(float))
        with np.errstate(all="ignore"):
            density = self._density_where(inside)
            mass = bridge_mass(self._rows(states), self._integer, density, scale, self._rng())
        if self._oracle.discrete:
            # The states that were seen are a floor.
            first = np.unique(self._rows(states), axis=0, return_index=True)[1]
            seen = logsumexp(self._oracle.log_density(states[first]))
            mass = LogMass(*(max(value, seen) for value in mass))
        region.log_mass, region.weighed = mass, True

    def _density_where(self, inside: Callable[[Array], Array]) -> Callable[[Array], Array]:
        def log_density(rows: Array) -> Array:
            states = rows.reshape(-1, *self.home.states.shape[1:])
            heights = np.array(self._oracle.log_density(states), dtype=float)
            # Features are defined only where the density is.
            states = states[possible := heights > -np.inf]
            if len(states):
                in_order = np.isclose(self._rows(states), rows[possible]).all(axis=1)
                wanted = in_order & inside(observe(self._oracle, states, heights[possible]))
                heights[possible] = np.where(wanted, heights[possible], -np.inf)
            return heights

        return log_density

    def outskirts(self, trimmed: float) -> Region | None:
        """Real mass far around the run, which need have no summit."""
        rows = self._rows(np.concatenate([each.states for each in self.homes]))
        small = (
            len(self._integer) <= _MAX_WIDE_COLUMNS and self._integer.sum() <= _MAX_WIDE_INTEGERS
        )
        # Only a model's rows may be tried at any value.
        if not (
            small and self.has_density and rows.dtype == float and len(rows) > 4 * rows.shape[1]
        ):
            return None
        with np.errstate(all="ignore"):
            density = self._density_where(self._is_no_copy)
            found = outskirts(rows, self._integer, density, self._rng(), trimmed)
        if found is None:
            return None
        region = Region.of(self._oracle, found.states)
        region.log_mass, region.weighed, region.has_summit = found.log_mass, True, False
        return region

    def _is_no_copy(self, observed: Array) -> Array:
        """Where quantities are selected, a state must be far from the run in one of those."""
        if not self.home.n_selected:
            return np.ones(len(observed), dtype=bool)
        own = np.vstack([each.selected for each in self.homes])
        values, width = observed[:, : self.home.n_selected], np.ptp(own, axis=0) + 1e-9
        return np.any((values < own.min(0) - width) | (values > own.max(0) + width), axis=1)

    def assign(self, observed: Array) -> Array:
        """The position in ``regions`` of the one that each state lies in."""
        scores = np.full((len(self.regions), len(observed)), -np.inf)
        scores[0] = -1e300
        for number, region in enumerate(self.regions[1:], 1):
            if test := self._tests[region]:
                beyond = test(observed)
                if test.columns.max() >= self.home.n_selected:
                    # A test of the variables themselves knows only one of home's copies.
                    beyond &= ~self.home.copies_cover(observed)
                scores[number, beyond] = np.maximum(region.closeness(observed[beyond]), -1e299)
        return scores.argmax(axis=0)

    def share_out(self) -> None:
        """Give each region its share of the mass, and of each chain's draws."""
        places = self.assign(np.concatenate(self._seen)).reshape(self._seen.shape[:2])
        total = self.log_total
        for number, region in enumerate(self.regions):
            region.occupancy = self._occupancy(region, places == number)
            region.mass = (
                math.exp(min(region.log_mass.estimate - total, 0)) if self.has_density else math.nan
            )

    def _occupancy(self, region: Region, inside: Array) -> Array:
        """Home's tail may reach across a test, and must not pass for a visit to the mode beyond."""
        shares = inside.mean(axis=1)
        if region.chains or not (region.weighed and (region.has_summit or region.leaky)):
            return shares
        # Short of the median, which is that of a short path, so at least half the mass is beyond.
        far_half = (inside & self.home.beyond(region, 0.9)(self._seen)).mean(axis=1)
        return min(shares, 2 * far_half, key=np.sum)

    def mass_range(self, region: Region) -> tuple[float, float]:
        others = [each.log_mass for each in self._known if each is not region]
        if not others or not self.has_density:
            return (1.0, 1.0) if self.has_density else (0.0, 1.0)
        _, low, high = logsumexp(others, axis=0)
        with np.errstate(invalid="ignore"):
            odds = np.array([region.log_mass.low - high, region.log_mass.high - low])
        lower, upper = expit(np.where(np.isnan(odds), [-np.inf, np.inf], odds))
        return float(lower), float(upper)

    def is_beyond_chance(self, leaky: Region) -> bool:
        """Whether a run that misses this region is further off than its ESS allows."""
        least = self.mass_range(leaky)[0]
        # A heavy tail would move a mean too, but has no summit.
        is_mode = leaky.has_summit and least > MINOR_MASS
        shift = least * self.home.offsets(leaky).max()
        return least > LEAKY_MASS or (is_mode and shift > LEAKY_SHIFT)

    @property
    def missed(self) -> list[Region]:
        """Those with far less than their due share of the draws, heaviest first."""
        missed = [
            each
            for each in self.regions
            if not each.chains
            and not each.occupancy.mean() > MISSED_SHARE * np.nan_to_num(each.mass)
            and (not each.leaky or self.is_beyond_chance(each))
        ]
        return sorted(missed, key=lambda each: (not each.weighed, -np.nan_to_num(each.mass)))

    @property
    def real(self) -> list[Region]:
        """Those that hold real mass or some chain, heaviest first."""
        real = [
            each
            for each in self.regions
            if each.chains or (each.weighed and each.mass >= MINOR_MASS)
        ]
        return sorted(real, key=lambda each: -np.nan_to_num(each.mass))

    def copies(self) -> tuple[Witness, ...]:
        """Home beside each of its copies, in the model's own variables."""
        whole, unknown = unselected(self._oracle), np.full(2, np.nan)
        pairs = ([Region.of(whole, e.states) for e in (self.home, c)] for c in self.home.copies)
        return tuple(witness(whole, each, unknown, "unknown", np.empty((2, 0))) for each in pairs)

    def witness(self, other: Region) -> Witness:
        pair = [self.home, other]
        # A guess errs high, so it is worth showing only where it is negligible all the same.
        known = self.has_density and (other.weighed or other.mass < MINOR_MASS)
        known &= not (other.weighed and np.ptp(self.mass_range(other)) > _VAGUE)
        kind: MassKind = "estimate" if known else "unknown"
        masses = np.array([each.mass if known else math.nan for each in pair])
        held = np.array([each.occupancy for each in pair])
        in_all = sum(each.mass for each in self.missed if each.weighed)
        return witness(self._oracle, pair, masses, kind, held)._replace(missed_in_all=in_all)
