"""The search for traps, on any space: find regions, weigh them, and prove those that matter."""

import math

import numpy as np

from pymc_gapdiag.estimators.table import Method
from pymc_gapdiag.oracles.base import Array
from pymc_gapdiag.oracles.climber import Climber
from pymc_gapdiag.oracles.subject import Subject
from pymc_gapdiag.results.findings import FoundRegion, Reach, Witness
from pymc_gapdiag.results.goal import Goal
from pymc_gapdiag.results.thresholds import FEW_LONE_STARTS, LONE_STARTS, MINOR_MASS
from pymc_gapdiag.results.verdicts import Cause, Failure
from pymc_gapdiag.runtime import shares
from pymc_gapdiag.runtime.allowance import Allowance
from pymc_gapdiag.runtime.simulator import Simulator

from .atlas import Atlas
from .copies import fit_alike
from .explorer import SHORT, Explorer
from .proofs import Proofs
from .regions import Region
from .restarts import Restarts

#: Climbs in one round: the least, and the most. Rounds go on while new summits keep turning up.
_LEAST_CLIMBS, _MOST_CLIMBS, _MAX_ROUNDS = 64, 4096, 4
#: Further rounds where the density has many summits.
_RUGGED_ROUNDS = 2
#: Jobs of climbs that any model is worth, at most 20 ms each.
_FREE_JOBS = 45
#: Of the real sampler from raw starts. Only they can show where an unknown step cannot go.
_RESTARTS = 17
#: Of a run that the search makes for itself.
_MAX_CHAINS, _MAX_DRAWS, _MAX_RUN_BYTES = 256, 10**6, 2**30
_MAX_START_BYTES = 2**27
_BUDGETED_EFFORT = 20

_SPLIT = Failure(Cause.R_HAT, "The chains sit in different regions.")
_MISSED = Failure(Cause.MISSED_REGION)
_UNWEIGHED = Failure(
    Cause.SEARCH,
    "The run missed a region whose mass could not be placed on either side of 0.1%.",
    "Start a chain there with initvals=, and check again.",
)
_NOT_THROUGH = Failure(
    Cause.SEARCH,
    "New regions were still turning up when the search ended, so their total mass is unknown.",
    "Pass a large budget, such as 1e7, to let it go on.",
)
_DIFFERENT = Failure(
    Cause.SEARCH,
    "Restarts settled in regions that differ.",
    "If regions of no mass do not matter to you, sample, and pass the run to check_mixing.",
)
_NO_OTHER_STATE = Failure(
    Cause.STUCK,
    "The chains never left their first state, and no other possible state was found to restart "
    "from.",
    "Use a step whose moves keep to the model's constraints.",
)


class Search:
    """Holds what has been found so far, so that a time limit loses nothing."""

    def __init__(
        self,
        subject: Subject,
        goal: Goal,
        simulator: Simulator,
        allowance: Allowance,
        *,
        method: Method | None,
        judge_run: bool,
    ) -> None:
        self.oracle, self._subject, self._goal = subject.sampler, subject, goal
        self._simulator, self._allowance, self._judge_run = simulator, allowance, judge_run
        self._risk = allowance.split(shares.MISSED_BASIN).delta
        self._restarts = Restarts(self.oracle, simulator, allowance)
        self.proofs = Proofs(self.oracle, goal, simulator, allowance, method)
        self.atlas: Atlas | None = None
        #: Set once the search is through.
        self.starts: Reach | None = None
        self._no_other_state = False
        #: The run fails over regions that all fit the data alike.
        self.fit_alike = False

    def run(self, *, exhaust_budget: bool) -> None:
        self.judged_run = run = self._own_run() if self._subject.run is None else self._subject.run
        if self._judge_run:
            self.proofs.frozen_run(run)
        try:
            self.explore(run, exhaust_budget=exhaust_budget)
        finally:
            if self.atlas is not None:
                self.atlas.share_out()
        self._prove()
        log_likelihood = self._subject.log_likelihood
        if log_likelihood and self._judge_run and self.failure and len(self.regions) > 1:
            self.fit_alike = fit_alike(self.regions, log_likelihood())

    def explore(self, run: Array, *, exhaust_budget: bool = False, effort: int = 1) -> Atlas:
        oracle, rng = self.oracle, self._simulator.rng
        effort = _BUDGETED_EFFORT if exhaust_budget and self._judge_run else effort
        self.atlas = atlas = Atlas(oracle, run, rng)
        self._explorer = explorer = Explorer(
            oracle, atlas, self._restarts, self._goal.draws, by_mass=self._judge_run, effort=effort
        )
        for home in atlas.homes[: len(atlas.homes) * (len(atlas.homes) > 1) * atlas.has_density]:
            atlas.weigh(home)
        climber = self._climber()
        # Half of a budget is kept for the proofs.
        kept = self._allowance.transitions / 2 if exhaust_budget else math.inf
        rounds = 0
        while not rounds or self._goes_on(rounds, kept, climber):
            rounds += 1
            count = self._n_climbs(climber, run) if climber else 0
            if climber and count:
                explorer.climb(climber, starts := oracle.dispersed_starts(count, rng()), rng())
            if not (count and oracle.preserves_target and self._judge_run):
                explorer.restart(starts := explorer.dispersed_restarts(_RESTARTS, rng()))
                # Those that were picked for their height are no independent draws.
                explorer.n_starts += min(len(starts), _RESTARTS - _RESTARTS // 4) * (not count)
            self._no_other_state = bool(np.all(starts == run[0, 0]) and np.all(run == run[0, 0]))
        if self._judge_run and climber:
            for _ in range(_RUGGED_ROUNDS):
                explorer.climb_among_rare_summits(climber, self._n_climbs(climber, run), rng())
        if self._judge_run:
            explorer.look_around()
        self._tally(climbed=climber is not None)
        return atlas

    def follow(self, states: Array) -> None:
        """Take states that another stage found to be sticky, and judge where they settle."""
        if self.starts is not None:
            self.visit(states)
            self._prove()

    def visit(self, states: Array) -> None:
        """After ``explore``, add the regions where these states settle."""
        assert self.starts is not None
        self._explorer.restart(states)
        self._tally(climbed=self.starts.climbed)

    def _own_run(self) -> Array:
        """Without a run to judge, make one of the length asked about, as far as it can be held."""
        goal = self._goal
        starts = self.oracle.dispersed_starts(min(goal.chains, _MAX_CHAINS), self._simulator.rng())
        draws = min(goal.draws, _MAX_DRAWS, max(_MAX_RUN_BYTES // starts.nbytes, 250))
        return np.array(self._restarts.paths(starts, draws, draws))

    def _climber(self) -> Climber | None:
        if self._subject.climber:
            return self._subject.climber()
        return Climber(self.oracle) if self.oracle.compiled else None

    def _n_climbs(self, climber: Climber, run: Array) -> int:
        """As many as the run, with a warm-up as long, is worth."""
        transitions = 2 * run.shape[0] * run.shape[1] * self.oracle.steps_per_draw
        wanted = max(climber.worth * transitions / climber.cost, _FREE_JOBS * climber.batch_size)
        room = min(_MOST_CLIMBS, _MAX_START_BYTES / run[0, 0].nbytes)
        affordable = self._allowance.transitions / (6 * climber.cost)
        return int(min(max(min(wanted, room), _LEAST_CLIMBS), affordable))

    def _goes_on(self, rounds: int, kept: float, climber: Climber | None) -> bool:
        """While many starts end where no other did, more would find more (Good and Turing)."""
        batch = _RESTARTS * sum(SHORT) * self.oracle.steps_per_draw * self.oracle.cost
        if kept < math.inf:
            return self._allowance.transitions - 2 * batch > kept and not self._has_found_a_trap()
        unseen = self._lone_share > FEW_LONE_STARTS and climber is not None and self._judge_run
        return (
            unseen and rounds < _MAX_ROUNDS and not (self.proofs.torpid or self._explorer.gave_up)
        )

    def _has_found_a_trap(self) -> bool:
        assert self.atlas is not None
        self.atlas.share_out()
        return (
            self.proofs.torpid
            or len(self.atlas.real if self._judge_run else self.atlas.regions) > 1
        )

    @property
    def _lone_share(self) -> float:
        assert self.atlas is not None
        explorer, strangers = self._explorer, self.atlas.strangers
        lone = sum(each.attracted == 1 and self._is_trap(each) for each in strangers)
        return max(explorer.lone_share, lone / max(explorer.n_starts, 1))

    def _tally(self, *, climbed: bool) -> None:
        atlas, explorer = self.atlas, self._explorer
        assert atlas is not None
        atlas.share_out()
        if any(each.weighed and each.occupancy.any() for each in atlas.regions[1:]):
            # The draws that lie in another region are no part of home.
            atlas.weigh(atlas.home)
            atlas.share_out()
        # A region that attracts a share q is missed by n starts with probability (1 − q)^n.
        missed_basin = 1 - self._risk ** (1 / explorer.n_starts) if explorer.n_starts else 1.0
        self.starts = Reach(
            explorer.n_starts,
            missed_basin,
            explorer.n_restarts,
            explorer.n_returned,
            climbed,
            self._lone_share <= FEW_LONE_STARTS and not explorer.gave_up,
        )

    def _prove(self) -> None:
        atlas = self.atlas
        assert atlas is not None
        if self._judge_run:
            others = [*(atlas.missed if self.missed_mass else []), *atlas.homes[1:]]
        else:
            others = sorted(atlas.regions[1:], key=lambda each: (not each.chains, -each.height))
            self.proofs.every_set([atlas.home, *others], len(self.judged_run))
            self.proofs.frozen_run(self.judged_run)
        for other in others[:2] + [each for each in others[2:] if each.chains][:1]:
            if not self.proofs.torpid and not other.leaky and (test := atlas.test_of(other)):
                self.proofs.between(atlas.home, other, test, atlas.witness(other))

    @property
    def _missed(self) -> list[Region]:
        return self.atlas.missed if self.atlas and self._judge_run else []

    @property
    def missed_mass(self) -> bool:
        """Whether the regions that the run missed hold real mass, all together."""
        atlas = self.atlas
        return atlas is not None and atlas.least_mass(self._missed) > MINOR_MASS

    @property
    def failure(self) -> Failure | None:
        """Why the run cannot be cleared, though nothing may have been proved."""
        if (atlas := self.atlas) is None:
            return None
        if self.missed_mass:
            return _MISSED
        if len(atlas.homes) > 1:
            return _SPLIT
        if self.starts is None:
            return None
        if not self._judge_run:
            return _DIFFERENT if len(atlas.regions) > 1 else None
        if self._no_other_state:
            return _NO_OTHER_STATE
        if sum(atlas.mass_range(each)[1] for each in self._missed) > MINOR_MASS:
            weighed = (atlas.mass_range(each)[1] for each in self._missed if each.weighed)
            return _UNWEIGHED if sum(weighed) > MINOR_MASS else _NOT_THROUGH
        left = self._explorer.log_mass_left > atlas.log_total + math.log(MINOR_MASS)
        return _NOT_THROUGH if left or self._lone_share > LONE_STARTS else None

    @property
    def is_through(self) -> bool:
        """Whether the regions found can be taken for all that there are."""
        return self.starts is not None and self.starts.through

    @property
    def regions(self) -> list[Region]:
        """Those of real mass, heaviest first."""
        return self.atlas.real if self.atlas else []

    @property
    def _minor_traps(self) -> list[Region]:
        light = (each for each in self._missed if each.mass < MINOR_MASS and self._is_trap(each))
        return [each for each in light if not (self.atlas and self.atlas.home.overlaps(each))]

    @property
    def minor_trap(self) -> bool:
        return bool(self._minor_traps) and not self.missed_mass

    def _is_trap(self, region: Region) -> bool:
        """Tells a local mode from a start that is stuck or still on its way in from afar."""
        moving = len(np.unique(region.observed[:, -1])) > len(region.states) / 10
        return (moving or self.oracle.discrete) and region.has_summit and not region.is_climbing

    @property
    def witness(self) -> Witness | None:
        """The heaviest region that the run missed, if it missed real mass, or else the proof's."""
        atlas, proved = self.atlas, self.proofs.witness
        if atlas is None:
            return proved
        if self.missed_mass and (self.is_through or proved is None):
            return atlas.witness(self._missed[0])
        others = [
            *atlas.homes[1:],
            *(self._missed if self.failure is _UNWEIGHED else self._minor_traps),
        ]
        return proved or next(map(atlas.witness, others), None)

    def found_regions(self) -> tuple[FoundRegion, ...]:
        atlas, variables = self.atlas, self._subject.variables
        if atlas is None or not self._judge_run:
            return ()
        width = len(self.oracle.feature_names)
        return tuple(
            FoundRegion(
                self.oracle.feature_names,
                each.mass,
                *atlas.mass_range(each),
                each.occupancy,
                each.observed[:, :width].mean(axis=0),
                each.observed[:, :width].std(axis=0),
                each.observed[each.typical, :width],
                variables.values(each.states[[each.typical]])[0] if variables else None,
            )
            for each in dict.fromkeys([*self.regions, *self._minor_traps[:8]])
        )
