"""Both ends of the bulk relaxation time: a pilot, fresh chains, coupled pairs and a slow event."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pymc_gapdiag.bounds.bulk import MeetingBound
from pymc_gapdiag.estimators.base import log_target
from pymc_gapdiag.oracles.base import Array, Oracle
from pymc_gapdiag.oracles.capabilities import Recorded, canonical, n_selected
from pymc_gapdiag.oracles.coupled import affordable_steps, may_part
from pymc_gapdiag.results.bulk import Basis, Bulk, Gap
from pymc_gapdiag.results.goal import Goal
from pymc_gapdiag.results.thresholds import FRESH_DRAWS_PER_BOUND, UNMET_INFLATION
from pymc_gapdiag.runtime import shares
from pymc_gapdiag.runtime.allowance import Allowance
from pymc_gapdiag.runtime.simulator import Simulator

from . import events
from .cells import Cells
from .meetings import meet
from .sizing import Work, design
from .starts import LostChain, Starts, Weighted, fresh_chains, run_chains

_CHAINS = 4
_PILOT_DRAWS, _LEAST_PILOT_DRAWS = 1000, 8
_PILOT_PAIRS, _AMPLE_PILOT, _FIRST_HORIZON = 32, 500, 20
#: After a pilot whose pairs met, this share of unmet ones is no chance.
_MANY_UNMET = 0.25
#: A first finite bound may take this many times the planned work: of discrete chains, and others.
_STRETCH, _CONTINUOUS_STRETCH = 2.7, 5
#: A budget that is advised allows for the pilots, and for a poor forecast.
_ASKED = 3
#: Without a budget; more would hardly tighten the bound. And with one, for the sake of memory.
_AMPLE_PAIRS, _MOST_PAIRS = 20_000, 2**22


def obstacle(oracle: Oracle) -> str | None:
    recorded = isinstance(oracle, Recorded)
    return "It runs pairs of chains, which a recorded path cannot do." if recorded else None


class Coupling:
    """Holds what has been shown so far, so that a time limit loses nothing."""

    def __init__(
        self, oracle: Oracle, basis: Basis, goal: Goal, simulator: Simulator, allowance: Allowance
    ) -> None:
        self._oracle, self._simulator, self._allowance = oracle, simulator, allowance
        self._listed = basis is Basis.LISTED
        self.bulk = Bulk(basis=basis, gap=Gap.CUT_SHORT, in_cells=may_part(oracle))
        #: The ends of pairs that would not meet.
        self.stragglers: Array | None = None
        #: Pairs from the run met, and many from states that it may not reach did not.
        self.unlike_run = False
        self._price, self._spent_before = oracle.steps_per_draw * oracle.cost, simulator.spent
        budget = allowance.transitions / self._price
        # A run's warm-up is as long again as its draws.
        run_steps = 2 * max(goal.draws * goal.chains, _CHAINS * _PILOT_DRAWS) * self._price
        planned = affordable_steps(oracle, run_steps) / self._price
        stretch = _STRETCH if oracle.discrete else _CONTINUOUS_STRETCH
        self._work = (
            Work(planned, stretch * planned, _AMPLE_PAIRS)
            if budget == math.inf
            else Work(budget, budget, _MOST_PAIRS)
        )

    @property
    def _left(self) -> Work:
        return self._work.less((self._simulator.spent - self._spent_before) / self._price)

    def measure(
        self, run: Array | None, regions: Sequence[Weighted] = (), reached: Array | None = None
    ) -> None:
        """``run`` serves as the pilot, and ``regions`` join the starts by their masses.

        Fresh chains go on from ``reached``, where another kernel has been, or else from the run.
        """
        try:
            if (pilot := self._pilot(run)) is None:
                return
            if not self._listed and np.all(pilot == pilot[0, 0]):
                # Pairs from a chain that never moves have met before they start.
                raise LostChain
            one_labelling = run is not None and len(pilot) < len(run)
            self._measure(pilot, regions, None if one_labelling else reached)
        except LostChain:
            self.withhold()

    def _pilot(self, run: Array | None) -> Array | None:
        """States by chain and draw. They choose the cells, the event and the sizes."""
        oracle, rng = self._oracle, self._simulator.rng()
        if run is None:
            length = int(min(_PILOT_DRAWS, shares.PILOT_CHAINS * self._work.most / _CHAINS))
            if length < _LEAST_PILOT_DRAWS:
                return None
            draw = self._from_pi().draw if self._listed else oracle.dispersed_starts
            kept = np.arange(1 if self._listed else length // 2, length + 1)
            run = run_chains(oracle, self._simulator, draw(_CHAINS, rng), kept)
        ends = run[:, -1]
        relabelled = not oracle.discrete and not np.array_equal(canonical(oracle, ends), ends)
        if relabelled or n_selected(oracle):
            # The tuning is of the first chain's labelling, and is another kernel in any other.
            return run[:1]
        return run

    def _from_pi(self) -> Starts:
        log_pi = log_target(self._oracle)
        return Starts(np.arange(len(log_pi)), log_pi)

    def _measure(self, pilot: Array, regions: Sequence[Weighted], ends: Array | None) -> None:
        oracle, draws = self._oracle, np.concatenate(pilot)
        self._cells, self._regions = Cells.of(oracle, draws), regions
        self._starts = self._from_pi() if self._listed else Starts.pooled(draws, regions)
        self._from_elsewhere = ends is not None
        if ends is None:
            ends = pilot[np.arange(max(len(pilot), _CHAINS)) % len(pilot), -1]
        self._chains, self._ends = ends[:, None][:, :0], ends
        slow = events.slowest_event(oracle, self._cells, pilot)
        level = self._allowance.split(shares.SLOW_EVENT).delta
        reserved = shares.SLOW_EVENT.transitions * self._work.planned
        reserved *= slow is not None and len(slow.lags) > 0
        self._from_above(reserved)
        if slow is None:
            return
        self.bulk = replace(self.bulk, event=slow.event.in_words(oracle, self._cells))
        if self.bulk.upper == math.inf:
            reserved = max(reserved, self._left.planned / 2)
        if not (self._listed or self.bulk.fresh_draws) and len(slow.lags):
            self._refresh(int(min(reserved, self._left.most / 2)))
        room = min(reserved, self._allowance.transitions / self._price)
        lag = events.remembered_for(
            oracle, self._simulator, self._starts, self._cells, slow, room, level
        )
        self.bulk = replace(self.bulk, lower=lag * oracle.steps_per_draw + 1)
        if self.bulk.lower > self.bulk.upper:
            # Ends that cross show that the starts did not follow π.
            self.withhold()

    def withhold(self) -> None:
        self.bulk = Bulk(self.bulk.basis, gap=Gap.WITHHELD)

    def _from_above(self, reserved: float) -> None:
        oracle, times = self._oracle, self._pilot_times()
        for share in shares.PAIR_ROUNDS:
            if not len(times) or np.count_nonzero(times == np.inf) > len(times) / _PILOT_PAIRS:
                return
            bound = MeetingBound(
                self._allowance.split(share).delta,
                1 if self._listed else UNMET_INFLATION,
                oracle.reversible and not oracle.declared,
                oracle.lazy,
                oracle.steps_per_draw,
                twice=self.bulk.in_cells,
            )
            times = np.minimum(times, 2 * self.bulk.horizon / oracle.steps_per_draw)
            work = self._left.less(reserved)
            if not (plan := design(times, bound, work, fresh=not self._listed)):
                self._ask_for_more(times, bound)
                return
            self.bulk = replace(self.bulk, gap=Gap.CUT_SHORT)
            self._refresh(plan.fresh_draws - self.bulk.fresh_draws)
            times = self._meet(plan.pairs, plan.horizon, plan.again_after)
            if self._from_elsewhere and np.mean(times == np.inf) > _MANY_UNMET:
                self.unlike_run = True
            upper = bound.upper(times)
            needed = 0 if self._listed else FRESH_DRAWS_PER_BOUND * upper / oracle.steps_per_draw
            if upper < math.inf and needed <= self.bulk.fresh_draws:
                self.bulk = replace(self.bulk, upper=upper, gap=None)
                return
            self.bulk = replace(self.bulk, gap=Gap.UNMET)
            if upper < math.inf:
                self._ask_for_more(times[times < np.inf], bound)

    def _ask_for_more(self, times: Array, bound: MeetingBound) -> None:
        """Say what budget a whole check would need, of which the search takes its share."""
        least = design(times, bound, Work(0, 1e12, _AMPLE_PAIRS), fresh=not self._listed)
        assert least is not None
        budget = _ASKED * least.cost * self._price / (1 - shares.SEARCH_BEFORE_COUPLING.transitions)
        self.bulk = replace(self.bulk, gap=Gap.TOO_DEAR, budget=budget)

    def _pilot_times(self) -> Array:
        """Of a few pairs, with a horizon that grows for as long as a bound could be paid for."""
        cells = self.bulk.in_cells
        # Pairs in cells cost their whole horizon, twice.
        again_after, sides, growth = (0, 4, 2) if cells else (math.inf, 2, 4)
        longest = int(shares.PILOT_PAIRS * self._work.most / (sides * _PILOT_PAIRS))
        horizon, times = 0, np.empty(0)
        while horizon < longest and not (len(times) and times.max() <= 0.85 * horizon):
            horizon = max(growth * horizon, _FIRST_HORIZON)
            horizon = horizon if 2 * horizon <= longest else longest
            times = self._meet(_PILOT_PAIRS, horizon, again_after)
        if len(times) and times.max() < np.inf:
            # A closer guess at the cost of a pair leaves less of the work unused.
            horizon = int(2 * times.max()) + 2
            price = sides * (horizon if cells else times.mean() + 1)
            more = int(min(shares.MORE_PILOT_PAIRS * self._work.planned / price, _AMPLE_PILOT))
            times = self._meet(more, horizon, again_after) if more > 2 * _PILOT_PAIRS else times
        self.bulk = replace(self.bulk, gap=Gap.UNMET if len(times) else Gap.CUT_SHORT)
        return times

    def _meet(self, count: int, horizon: int, again_after: float) -> Array:
        oracle, setting = self._oracle, (self._starts, self._cells, count, horizon, again_after)
        times, stragglers = meet(oracle, self._simulator, self._allowance, *setting)
        self.stragglers = stragglers if len(stragglers) else None
        self.bulk = replace(
            self.bulk,
            pairs=count,
            unmet=int(np.count_nonzero(times == np.inf)),
            horizon=horizon * oracle.steps_per_draw,
        )
        return times

    def _refresh(self, draws: int) -> None:
        """Lengthen the fresh chains, and take the starts from them."""
        if draws < len(self._ends):
            return
        more = fresh_chains(self._oracle, self._simulator, self._ends, draws)
        self._chains, self._ends = np.concatenate([self._chains, more], axis=1), more[:, -1]
        self._starts = Starts.pooled(np.concatenate(self._chains), self._regions)
        self.bulk = replace(self.bulk, fresh_draws=self.bulk.fresh_draws + draws)
