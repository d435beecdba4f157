"""Finds regions in three stages, each dearer and for fewer: climbs, restarts, and settling."""

import math
from typing import Any

import numpy as np

from pymc_gapdiag.estimators.base import observe
from pymc_gapdiag.oracles.base import Array, Oracle
from pymc_gapdiag.oracles.climber import Climber, Ends
from pymc_gapdiag.results.thresholds import GUESS_ERROR, LEAKY_MASS, MINOR_MASS

from .atlas import Atlas
from .leads import Leads
from .regions import Region, find, spread
from .restarts import Restarts

#: Draws to skip and to keep: of a short restart, of settling, and of a path to weigh well.
SHORT, _SETTLING, _LONG = (40, 40), (150, 250), (150, 1500)
#: Restarts in one batch, for a compiled sampler and for a real step, and the most batches.
_BATCH, _REAL_BATCH, _MAX_BATCHES = 16, 6, 12
#: Of a batch, the ends that are no summits, where others are. The way back from those is dear.
_STRAYS = 3
#: Climbs stall all along a curved ridge, where no quadratic fit holds. Once this many such summits
#: in a row have led to nothing of weight, the lower ones are left.
_IN_VAIN = 32
#: The most regions that are settled in, likewise.
_MAX_SETTLED, _MAX_REAL_SETTLED = 40, 8
#: A compiled path that leads back to a known region counts as this much of one. Far up a curved
#: ridge, every short restart looks like a region of its own.
_WAY_BACK = 0.1
#: Once a run has failed, more regions than this are not worth weighing well, or at all.
_MAX_LONG, _MAX_HEAVY = 6, 12
#: Summits within known regions that are probed, the highest first.
_MAX_SPIKES = 64
#: With this many rare summits, more are looked for among them.
_RUGGED = 4
#: Paths that may try to settle on a summit.
_TRIES = 2
_LEAKY_PATHS, _LEAKY_DRAWS = 12, 16
#: The share of a run's draws, at either end, that may be one excursion.
_EXCURSION = 0.02
#: Nats by which a region may be heavier than a path shows that has yet to cross it.
_UNSEEN = 5.0


def _on_spikes(climber: Climber, states: Array, heights: Array, among: Array) -> Array:
    """A spike can stand amid the draws of a run that never entered it."""
    levels = np.where(among, np.round(heights, 2), -np.inf)
    distinct, first = np.unique(levels, return_index=True)
    highest = first[distinct > -np.inf][-_MAX_SPIKES:]
    return np.isin(levels, [levels[at] for at in highest if climber.is_spike(states[at])])


class Explorer:
    def __init__(
        self,
        oracle: Oracle,
        atlas: Atlas,
        restarts: Restarts,
        draws: int,
        *,
        by_mass: bool,
        effort: int,
    ) -> None:
        """Unless ``by_mass``, a region matters however light. ``draws`` is the run's length.

        ``effort`` multiplies the most restarts that are made.
        """
        self._oracle, self._atlas, self._restarts = oracle, atlas, restarts
        self._by_mass = by_mass and atlas.has_density
        # A short run is held up by a trap that a long one would not notice.
        self._patience = float(np.clip(draws / 1000, 0.25, 1))
        self._batches = _MAX_BATCHES * effort if by_mass else 1
        self._max_heavy = _MAX_HEAVY * min(effort, 3)
        self._settles_left: float = effort * (
            _MAX_SETTLED if oracle.compiled and by_mass else _MAX_REAL_SETTLED
        )
        #: Starts that were followed to an end, and the share of the latest alone on a summit.
        self.n_starts, self.lone_share = 0, 0.0
        self._has_summits = False
        self._summits, self._rare = atlas.home.observed[:0], atlas.home.states[:0]
        self.n_restarts = self.n_returned = 0
        #: The guessed log mass of the summits that no restart was left for.
        self.log_mass_left = -math.inf

    @property
    def _negligible(self) -> float:
        """The log mass under which a mere guess settles the matter."""
        if not self._by_mass:
            return -math.inf
        return self._atlas.log_total + math.log(MINOR_MASS) - GUESS_ERROR

    @property
    def _n_heavy(self) -> int:
        return sum(each.weighed and self._may_be_heavy(each) for each in self._atlas.regions)

    def _may_be_heavy(self, region: Region) -> bool:
        return region.log_mass.high > self._negligible + GUESS_ERROR * region.weighed

    @property
    def gave_up(self) -> bool:
        """The regions that matter are too many to weigh each."""
        return self._settles_left <= 0 or self._n_heavy > self._max_heavy

    def climb(self, climber: Climber, starts: Array, rng: np.random.Generator) -> None:
        leads, n_lost = self._leads(climber, starts, rng)
        # Lone summits count as far as those that were tried turned out to be regions of their own.
        self.lone_share = self._pursue(leads) * int(leads.lone.sum()) / len(starts)
        # A climb that neither converged nor reached a region was not followed to its end.
        unfinished = int(leads.counts[leads.open & ~leads.is_summit].sum())
        self.n_starts += len(starts) - n_lost - unfinished

    def climb_among_rare_summits(
        self, climber: Climber, count: int, rng: np.random.Generator
    ) -> None:
        """Where many summits drew one or two starts, others drew none, as at a period's aliases.

        These starts depend on the earlier ones, and so do not count towards the search's reach.
        """
        if len(self._rare) >= _RUGGED and count and not self.gave_up:
            one, other = self._rare[rng.integers(len(self._rare), size=(2, count))]
            starts = one + rng.uniform(-0.25, 1.25, one.shape) * (other - one)
            self._pursue(self._leads(climber, starts, rng)[0])

    def _pursue(self, leads: Leads) -> float:
        """Returns the share of the lone summits that were tried where the sampler stayed."""
        lone = leads.lone
        stayed: list[tuple[bool, bool]] = []
        in_vain = 0
        for _ in range(self._batches):
            # One batch is tried whatever the guesses say, so that a minor trap is seen too.
            least = self._negligible if stayed else -math.inf
            count = _BATCH if self._oracle.compiled else _REAL_BATCH
            chosen = leads.take(count, _STRAYS if self._has_summits else count, least)
            if not len(chosen):
                break
            found = self.restart(
                leads.states[chosen], leads.counts[chosen], leads.is_summit[chosen]
            )
            stayed += [(each is not None, lone[at]) for at, each in zip(chosen, found, strict=True)]
            for at in chosen[[each is None for each in found]]:
                if leads.is_summit[at] and leads.log_mass[at] > self._negligible > -math.inf:
                    self._try_leaky(leads.states[at], on_summit=True)
            fresh = [each for each in self._atlas.regions if each in found]
            for region in self._atlas.strangers:
                leads.close(region)
            news = any(self._may_be_heavy(each) for each in fresh)
            in_vain = 0 if news else in_vain + int(leads.unfitted[chosen].sum())
            if in_vain >= _IN_VAIN:
                leads.open &= ~leads.unfitted
            if self.gave_up or (not news and leads.summit_mass <= self._negligible):
                break
        self.log_mass_left = np.logaddexp(self.log_mass_left, leads.summit_mass)
        return float(np.mean([new for new, was_lone in stayed if was_lone] or 0))

    def _leads(
        self, climber: Climber, starts: Array, rng: np.random.Generator
    ) -> tuple[Leads, int]:
        """Also counts the climbs that ended in no finite state."""
        atlas, oracle = self._atlas, self._oracle
        alone = len(atlas.homes) == 1 and self._by_mass
        alone &= not any(each.chains for each in atlas.home.copies)
        ends = states, is_summit, footholds = self._restarts.climb(climber, starts, alone)
        observed, self._has_summits = observe(oracle, states), climber.finds_summits
        away = self._is_away(observed)
        # Those that are still on their way go on, as far as that costs no more than half as much.
        for _ in range(2):
            below = observed[:, -1] <= atlas.home.observed[:, -1].max()
            if len(again := np.flatnonzero(away & ~is_summit & below)[: len(starts) // 4]):
                further = self._restarts.climb(climber, states[again], alone)
                states[again], is_summit[again], footholds[again] = further
                observed[again] = observe(oracle, states[again])
                away[again] = self._is_away(observed[again])
        covered = is_summit & ~away
        away[covered] = self._fringes(observed[covered]).any(axis=1)
        away |= _on_spikes(climber, states, observed[:, -1], covered)
        low, high = np.quantile(observe(oracle, starts[:256])[:, :-1], [0.25, 0.75], axis=0)
        reach = np.maximum(atlas.home.observed[:, :-1].std(axis=0), 0.02 * (high - low))
        if atlas.home.n_selected:
            # Summits of one height that agree on the quantities need only one restart.
            reach[atlas.home.n_selected :] = np.inf
        leads = Leads(Ends(*(each[away] for each in ends)), observed[away], reach, self._summits)
        # No region is wider than the starts are spread, and a climb's end is its highest point.
        widest = max(atlas.entropy(starts[:256]), atlas.home_entropy)
        leads.weigh(
            climber.log_widths(leads.states[leads.is_summit], rng), atlas.home_entropy, widest
        )
        self._summits = np.vstack([self._summits, leads.observed[leads.is_summit]])
        rare = leads.is_summit & ~leads.unfitted & (leads.counts <= 2)
        self._rare = np.concatenate([self._rare, leads.states[rare]])
        return leads, int(np.count_nonzero(~np.isfinite(observed).all(axis=1)))

    def _fringes(self, observed: Array) -> Array:
        """Those of home, for the states that only it covers."""
        home, *others = self._atlas.regions
        fringes = home.fringes(observed) * self._has_summits
        at = np.flatnonzero(fringes.any(axis=1))
        elsewhere = [~home.covers(observed[at]), *(each.covers(observed[at]) for each in others)]
        fringes[at[np.any(elsewhere, axis=0)]] = 0
        return fringes

    def _is_away(self, observed: Array) -> Array:
        away = np.isfinite(observed).all(axis=1)
        for region in self._atlas.regions:
            inside = np.flatnonzero(away)[region.covers(observed[away])]
            region.attracted, away[inside] = region.attracted + len(inside), False
        return away

    def restart(
        self, starts: Array, counts: Any = 1, on_summits: Any = False
    ) -> list[Region | None]:
        """For each start, the new region that the real sampler kept to, if it kept to one."""
        atlas, found = self._atlas, list[Region | None]()
        counts, on_summits = np.broadcast_arrays(counts, on_summits, np.empty(len(starts)))[:2]
        paths = self._restarts.paths(starts, *SHORT)
        for path, count, on_summit in zip(paths, counts, on_summits, strict=True):
            region = Region.of(self._oracle, path)
            if known := find(atlas.regions, region):
                known.attracted += count
                self.n_returned += bool(known.chains)
            else:
                region.attracted, region.has_summit = count, on_summit or not self._has_summits
                atlas.add(region)
            found.append(None if known else region)
        self.n_restarts += len(starts)
        settled = self._settle([each for each in found if each])
        return [settled.get(each, each) if each else None for each in found]

    def _settle(self, regions: list[Region]) -> dict[Region, Region | None]:
        """Follow those that may matter for longer, the heaviest first, and weigh them."""
        outcomes: dict[Region, Region | None] = {}
        regions = sorted(regions, key=lambda each: -np.nan_to_num(each.log_mass.high, posinf=0))
        for region in regions:
            # With no climbs, only this restart can show where its path leads.
            unfinished = region.is_climbing and not self.n_starts and not self._oracle.compiled
            if not self.gave_up and (unfinished or not region.log_mass.high < self._negligible):
                lengths = (int(self._patience * draws) for draws in _SETTLING)
                longer = self._follow(region, *lengths)
                if longer and self._is_worth_a_long_path(longer):
                    longer = self._follow(longer, *_LONG)
                self._settles_left -= 1 if longer or not self._oracle.compiled else _WAY_BACK
                outcomes[region] = longer
        return outcomes

    def _is_worth_a_long_path(self, region: Region) -> bool:
        may_be_a_copy = any(home.overlaps(region) for home in self._atlas.homes)
        return may_be_a_copy or (
            self._by_mass and self._may_matter(region) and self._n_heavy <= _MAX_LONG
        )

    def _follow(self, region: Region, skip: int, draws: int) -> Region | None:
        """The region by a longer path, or None if that leads to another."""
        atlas = self._atlas
        atlas.remove(region)
        # One path may leave a sticky region by chance, and that must not lose the region.
        sticky = self._by_mass and region.has_summit and not region.is_climbing
        for _ in range(_TRIES):
            (path,) = self._restarts.paths(region.states[-1:], skip, draws)
            longer = Region.of(self._oracle, path)
            known = find(atlas.regions, longer)
            left = sticky and known and not known.overlaps(region)
            if not left or region.weighed:
                break
        if left and region.weighed and not region.is_spreading:
            atlas.add(region)
            return region
        if known:
            known.attracted += region.attracted
            if not known.holds(longer):
                known.copies.append(longer)
            self.n_returned += bool(known.chains)
            if left and known.covers(region.observed[[region.typical]])[0]:
                # Amid another region's draws, only the path that stayed shows where this one ends.
                self._add_leaky(region)
            elif self._by_mass and not region.is_climbing:
                self._try_leaky(region.states[region.typical], on_summit=region.has_summit)
            return None
        longer.attracted, longer.has_summit = region.attracted, region.has_summit
        self._add_weighed(longer)
        return longer

    def _add_weighed(self, region: Region) -> None:
        atlas = self._atlas
        atlas.add(region)
        if atlas.has_density:
            for each in (region, *(home for home in atlas.homes if not home.weighed)):
                atlas.weigh(each)
            if region.is_spreading and not region.leaky:
                region.log_mass = region.log_mass._replace(high=region.log_mass.high + _UNSEEN)

    def _may_matter(self, region: Region) -> bool:
        """Whether a better estimate is worth a long path: it is heavy, or may be on either side."""
        _, low, high = np.array(region.log_mass) - self._atlas.log_total
        return bool(
            high > math.log(MINOR_MASS) and (high - low > 0.15 or low < math.log(MINOR_MASS))
        )

    def _try_leaky(self, start: Array, *, on_summit: bool) -> None:
        """A region that the sampler leaves too soon to settle in may yet hold much of the mass."""
        atlas, starts = self._atlas, np.repeat(start[None], _LEAKY_PATHS, axis=0)
        fringe = self._fringes(first := observe(self._oracle, start[None]))[0] * on_summit
        if not (fringe.any() or self._is_away(first)[0]):
            return
        paths = np.concatenate(self._restarts.paths(starts, 2, _LEAKY_DRAWS))
        observed = observe(self._oracle, paths)
        away = ~np.any([each.covers(observed) for each in atlas.regions], axis=0)
        away |= np.any(self._fringes(observed) * fringe > 0, axis=1)
        region = Region(paths[away], observed[away], n_selected=atlas.home.n_selected)
        region.has_summit = on_summit and self._has_summits
        if away.mean() > 1 / 4:
            self._add_leaky(region)

    def _add_leaky(self, region: Region) -> None:
        atlas, region.leaky = self._atlas, True
        if find(atlas.regions, region) is None:
            self._add_weighed(region)
            if not atlas.is_beyond_chance(region):
                atlas.remove(region)

    def look_around(self) -> None:
        """Add the mass far around the run, where it is more than the regions found there hold."""
        self._add_outskirts(0)
        # One brief excursion stretches the run's range over a plateau, and must not hide that.
        self._add_outskirts(_EXCURSION)

    def _add_outskirts(self, trimmed: float) -> None:
        atlas = self._atlas
        region = atlas.outskirts(trimmed)
        if region is None or region.log_mass.high < self._negligible:
            return
        for home in (each for each in atlas.homes if not each.weighed):
            atlas.weigh(home)
        strangers = atlas.strangers
        known = np.logaddexp.reduce(
            [-np.inf, *(e.log_mass.estimate for e in strangers if e.weighed)]
        )
        if region.log_mass.low < max(known + math.log(2), atlas.log_total + math.log(MINOR_MASS)):
            return
        if trimmed:
            # The run has come back from there, and a heavy tail must raise no alarm.
            region.leaky = True
            if region.log_mass.low < atlas.log_total + math.log(LEAKY_MASS):
                return
        else:
            paths = self._restarts.paths(region.states[:_REAL_BATCH], *SHORT, adapt=False)
            back = [find(atlas.homes, Region.of(self._oracle, path)) is not None for path in paths]
            region.leaky = bool(np.mean(back) > 0.5)
        for stranger in strangers:
            if region.covers(stranger.observed[[stranger.typical]])[0] or stranger.is_spreading:
                atlas.remove(stranger)
        atlas.add(region)

    def dispersed_restarts(self, count: int, rng: np.random.Generator) -> Array:
        """The oracle's first suggestions, and for a quarter the likeliest far states."""
        pool = self._oracle.dispersed_starts(10 * count, rng)
        observed, home = observe(self._oracle, pool), self._atlas.home.observed[:, :-1]
        far = np.abs((observed[:, :-1] - home.mean(axis=0)) / spread(home)).max(axis=1) > 4
        first = count - count // 4
        likeliest = first + np.lexsort([-observed[first:, -1], ~far[first:]])[: count // 4]
        return np.concatenate([pool[:first], pool[likeliest]])
