"""The search for traps, on any space: restart, see where chains settle, and weigh what is found."""

import math

import numpy as np
from scipy.special import expit, logit

from pymc_gapdiag.bounds.confidence import binomial_upper
from pymc_gapdiag.bounds.separators import LogMass, Separator
from pymc_gapdiag.estimators.table import Method
from pymc_gapdiag.oracles.base import Array
from pymc_gapdiag.oracles.subject import Subject
from pymc_gapdiag.results.findings import MassKind, Restarts, Witness
from pymc_gapdiag.results.goal import Goal
from pymc_gapdiag.results.thresholds import MINOR_MASS, MISSED_SHARE
from pymc_gapdiag.results.verdicts import Cause, Failure
from pymc_gapdiag.runtime import shares
from pymc_gapdiag.runtime.allowance import Allowance
from pymc_gapdiag.runtime.simulator import Simulator

from . import restarts
from .proofs import Proofs
from .regions import Region, find, group, log_odds, witness

_COMPARED_DRAWS = 500
#: Draws for which a candidate is followed: to settle, to be looked at, and to be weighed again.
_SETTLING, _SETTLED, _LONG_SETTLED = 150, 250, 1500
_MAX_FOLLOWED = 6
#: Of a run that the search makes for itself.
_MAX_CHAINS, _MAX_DRAWS, _MAX_RUN_BYTES = 256, 10**6, 2**30
_MINOR_ODDS = float(logit(MINOR_MASS))
_LARGER_MOVES = "Use a step with larger moves, or reparameterize."
_SPLIT = Failure(Cause.R_HAT, "The chains sit in different regions.", _LARGER_MOVES)
_MISSED = Failure(Cause.MISSED_REGION, advice=_LARGER_MOVES)
_UNWEIGHED = Failure(
    Cause.SEARCH,
    "Restarts settled in a region that the run missed, whose mass could not be placed on either "
    "side of 0.1%.",
    "Start a chain there with initvals=, and check again.",
)
_MANY = Failure(
    Cause.SEARCH,
    "Restarts stayed in many regions, whose total mass could not be weighed.",
    _LARGER_MOVES,
)
_DIFFERENT = Failure(Cause.SEARCH, "Restarts settled in regions that differ.")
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
        self.oracle, self._run, self._goal = subject.sampler, subject.run, goal
        self._simulator, self._allowance, self._judge_run = simulator, allowance, judge_run
        self._for_restarts = allowance.split(shares.RESTARTS)
        self.proofs = Proofs(self.oracle, goal, simulator, allowance, method)
        self.restarts: Restarts | None = None
        self.minor_trap = False
        #: Why the sampler cannot be cleared, though nothing may have been proved.
        self.failure: Failure | None = None
        #: The odds of all the light regions that the run missed, against its own.
        self._minor_odds = -math.inf
        self._unproved_witness: Witness | None = None

    @property
    def witness(self) -> Witness | None:
        return self.proofs.witness or self._unproved_witness

    @property
    def missed_mass(self) -> bool:
        return self.failure is _MISSED

    def run(self, *, exhaust_budget: bool) -> None:
        run = self._own_run() if self._run is None else self._run
        self.judged_run = run
        stride = math.ceil(run.shape[1] / _COMPARED_DRAWS)
        chains = [
            Region.of(self.oracle, path[::-stride][::-1], (number,))
            for number, path in enumerate(run)
        ]
        self._seen = np.array([chain.observed for chain in chains])
        homes = sorted(group(chains), key=lambda region: -len(region.chains))
        if len(homes) > 1:
            self.failure = _SPLIT
        if self._judge_run:
            self.proofs.frozen_run(run)
            self._prove_apart(homes[0], homes[1:])
        while not self.proofs.torpid:
            self._restart(run, homes)
            room = self._allowance.transitions
            if (
                self.failure
                or not exhaust_budget
                or room < 2 * restarts.most_transitions(self.oracle)
            ):
                return

    def _own_run(self) -> Array:
        """Without a run to judge, make one of the length asked about, as far as it can be held."""
        goal = self._goal
        starts = self.oracle.dispersed_starts(min(goal.chains, _MAX_CHAINS), self._simulator.rng())
        draws = min(goal.draws, _MAX_DRAWS, max(_MAX_RUN_BYTES // starts.nbytes, _SETTLED))
        return np.array(
            restarts.settle(self.oracle, self._simulator, self._allowance, starts, draws, draws)
        )

    def _restart(self, run: Array, homes: list[Region]) -> None:
        """One batch of restarts. It counts only once all that it found has been judged."""
        oracle, seen = self.oracle, np.concatenate(self._seen)
        starts = restarts.choose_starts(oracle, seen, self._simulator.rng())
        if self._judge_run and np.all(starts == run[0, 0]) and np.all(run == run[0, 0]):
            self.failure = _NO_OTHER_STATE
        outcomes = restarts.run(
            oracle,
            self._simulator,
            self._allowance,
            starts,
            run[:, -1],
            restarts.spread(seen[:, :-1]),
        )
        unmet = [
            Region.of(oracle, each.path[len(each.path) // 2 :]) for each in outcomes if not each.met
        ]
        apart = [region for region in unmet if find(homes, region) is None]
        earlier, self.restarts = self.restarts, None
        strangers = self._follow(apart, homes)
        if self._judge_run:
            self._judge(homes[0], strangers, len(apart))
        else:
            self.proofs.every_set([*homes, *strangers], len(run))
            if earlier is None:
                self.proofs.frozen_run(run)
            self._prove_apart(homes[0], [*homes[1:], *strangers])
            self.failure = _DIFFERENT if strangers else self.failure
        counts = (
            len(outcomes) - np.array([0, len(unmet), len(apart)]) + (earlier[:3] if earlier else 0)
        )
        self.restarts = self._tally(*counts.tolist())

    def _tally(self, started: int, coalesced: int, returned: int) -> Restarts:
        oracle = self.oracle
        return Restarts(
            *(started, coalesced, returned, restarts.HORIZON * oracle.steps_per_draw),
            float(
                binomial_upper(started - coalesced, started, self._for_restarts.next_round().delta)
            ),
        )

    def _follow(self, candidates: list[Region], homes: list[Region]) -> list[Region]:
        """Run one candidate of each kind on, and keep those that still stay away."""
        kinds: list[Region] = []
        for candidate in sorted(candidates, key=lambda region: -region.height):
            if find(kinds, candidate) is None:
                kinds.append(candidate)
        if not kinds:
            return []
        ends = np.array([kind.states[-1] for kind in kinds[:_MAX_FOLLOWED]])
        # A short run is held up by a trap that a long one would not notice.
        scale = np.clip(self._goal.draws / 1000, 0.25, 1)
        paths = restarts.settle(
            self.oracle,
            self._simulator,
            self._allowance,
            ends,
            int(scale * _SETTLING),
            int(scale * _SETTLED),
        )
        settled = [Region.of(self.oracle, path) for path in paths]
        away = group([region for region in settled if find(homes, region) is None])
        return sorted(away, key=lambda region: -region.height)

    def _judge(self, home: Region, strangers: list[Region], n_apart: int) -> None:
        """Weigh each region that the run missed, and prove a trap that matters."""
        for stranger in strangers:
            if self.proofs.torpid or (weighed := self._weigh(home, stranger)) is None:
                continue
            stranger, test, odds = weighed
            evidence = self._witness(home, stranger, test, odds)
            if evidence.occupancy[1].mean() > MISSED_SHARE * expit(odds.estimate) > 0:
                continue  # the run has spent about its due share of time there
            if odds.high < _MINOR_ODDS:
                self._minor_odds = np.logaddexp(self._minor_odds, odds.estimate)
            if odds.low > _MINOR_ODDS or self._minor_odds > _MINOR_ODDS:
                self.failure, self._unproved_witness = _MISSED, evidence
                self.proofs.between(home, stranger, test, evidence)
            elif odds.high >= _MINOR_ODDS and not self.missed_mass:
                self.failure, self._unproved_witness = self.failure or _UNWEIGHED, evidence
            elif self._is_trap(stranger):
                self.minor_trap = True
                self._unproved_witness = self._unproved_witness or evidence
        if len(strangers) >= _MAX_FOLLOWED - 1 and n_apart >= 0.75 * restarts.COUNT:
            self.failure = self.failure or _MANY

    def _weigh(
        self, home: Region, stranger: Region, *, patient: bool = True
    ) -> tuple[Region, Separator, LogMass] | None:
        """The odds of a region, on a longer path if need be. None if that path comes home."""
        if (test := home.test_against(stranger)) is None:
            return None
        odds = log_odds(self.oracle, home, stranger, test, self._simulator.rng())
        if patient and odds.low <= _MINOR_ODDS <= odds.high:
            (path,) = restarts.settle(
                self.oracle,
                self._simulator,
                self._allowance,
                stranger.states[-1:],
                _SETTLING,
                _LONG_SETTLED,
            )
            return self._weigh(home, Region.of(self.oracle, path), patient=False)
        return stranger, test, odds

    def _is_trap(self, region: Region) -> bool:
        """Tells a local mode from a start that is stuck or still on its way in from afar."""
        moving = len(np.unique(region.observed[:, -1])) > len(region.states) / 10
        return (moving or self.oracle.discrete) and not region.is_climbing

    def _prove_apart(self, home: Region, others: list[Region]) -> None:
        for other in others:
            if not self.proofs.torpid and (test := home.test_against(other)):
                odds = log_odds(self.oracle, home, other, test, self._simulator.rng())
                self.proofs.between(home, other, test, self._witness(home, other, test, odds))

    def _witness(self, home: Region, other: Region, test: Separator, odds: LogMass) -> Witness:
        away = test(self._seen).mean(axis=1)
        kind: MassKind = "unknown" if math.isnan(odds.estimate) else "relative"
        return witness(self.oracle, home, other, -odds.estimate, kind, np.array([1 - away, away]))
