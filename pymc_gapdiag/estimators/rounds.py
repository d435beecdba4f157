"""Plans the rounds on a listed space: which chain next, and how many steps.

Plans go by counts of steps and by nominal prices. The clock only ever cuts a plan short.
"""

import math
import time

import numpy as np

from pymc_gapdiag.bounds.cuts import core_of, mass_of
from pymc_gapdiag.bounds.declarations import LEVEL
from pymc_gapdiag.bounds.evidence import MINOR_MASS, Bounds, implied
from pymc_gapdiag.oracles.base import LOST, MAX_LISTED, Array, Oracle
from pymc_gapdiag.oracles.wrappers import Watched
from pymc_gapdiag.simulation.simulator import Simulator

from . import assumptions, exact, ucpi
from .base import log_target
from .bracket import HUGE, TIGHT_CROSSINGS, Bracket
from .confinement import is_stuck
from .request import Ledger, Request

_SECONDS_PER_BATCH = 0.02
_TIGHT = 2.0
#: Nominal seconds worth spending on an interval once the verdict is clear.
_PATIENCE = 20.0
_SURROGATE_SECONDS = 2.0
_FREE_SECONDS = 0.3
_CORE_OCCUPANCY = 0.95
_MAX_MINOR_TRAPS = 8
_LEAST_CHECK_STEPS = 12_000
_STEPS_PER_PROVED_STEP = 50
BAD = ("torpid", "slow")


class Rounds:
    """Brackets one kernel on its whole space and on its core."""

    def __init__(
        self, oracle: Oracle, request: Request, simulator: Simulator, *, reported: bool = True
    ) -> None:
        """Unless ``reported``, only the interval of the judged chain is wanted."""
        self._request, self._simulator = request, simulator
        self._levels = Ledger(LEVEL / (2 * len(oracle.variants())))
        self._checked, self._reported = 0, reported
        self.whole = Bracket(oracle, request.goal)
        if oracle.n_states == 1:
            self.whole.found["exact"] = exact.ONE_STATE
        self.core = self.judged = self.whole
        self.history: list[tuple[int, float, float]] = []
        self.minor_traps = 0
        #: The chains that are watched on a subset, and their states.
        self._subsets: dict[Bracket, Array] = {}
        wanted = request.judge_run or request.method in ("auto", "exact")
        self._has_core = wanted and oracle.log_pi is not None
        if self._has_core:
            self.core = self._watching(core_of(log_target(oracle), MINOR_MASS))
            if request.judge_run and self._holds_the_run(self.core):
                self.judged = self.core

    @property
    def verdict(self) -> str | None:
        """Never ``torpid`` or ``slow`` on account of a minor trap in a run."""
        return None if self._minor_trap_judged() else self.judged.verdict

    @property
    def has_minor_trap(self) -> bool:
        whole, core = self.whole, self.core
        stands_out = (
            core.verdict not in BAD or whole.bounds.t_rel_lower > 2 * core.bounds.t_rel_upper
        )
        return bool(self.minor_traps) or (
            whole.verdict in BAD and stands_out and self._is_minor(whole)
        )

    @property
    def core_bounds(self) -> Bounds:
        """Where the core was not measured, it is still no slower than the whole."""
        if self._has_core or self.whole.oracle.n_states == 1:
            return self.core.bounds
        return implied(_at_most(self.whole.bounds), self.whole.facts)

    @property
    def what_would_decide(self) -> str:
        oracle, method = self.judged.oracle, self._request.method
        if self._minor_trap_judged():
            return f"Minor traps were still turning up after {self.minor_traps} had been set aside."
        if oracle.record_length:
            return "A longer path that visits every state often would narrow the bounds."
        if oracle.log_pi is None and (
            ucpi.obstacle(oracle) or (oracle.n_states or 0) <= MAX_LISTED
        ):
            return "Passing logp would allow tight bounds from both sides."
        if "exact" in self.judged.found:
            return "The exact figures do not separate the run from min_ess."
        if (oracle.n_states or 0) > self._simulator.spent:
            return (
                "An upper bound takes more transitions than there are states"
                f" ({oracle.n_states:,}), since any unvisited one may be a trap."
            )
        if method != "auto":
            return (
                f'The {method} method bounds one side only; method="auto" or a larger budget may'
                " decide."
            )
        time = max(self.judged.bounds.t_rel_lower, self._request.goal.tau_limit / 2)
        needed = max(2 * TIGHT_CROSSINGS * (oracle.n_states or 0) * time, 4 * self._simulator.spent)
        return f"A budget of about {needed:.0e} transitions, or more draws, may decide."

    def explore(self, transitions: float, ledger: Ledger) -> None:
        """Rounds of growing size, until the verdict is clear and the intervals are tight."""
        stop = self._simulator.spent + transitions
        self._check_assumptions(self._first_check())
        if self._reported:
            self._try_visited(stop, ledger)
        while bracket := next(
            (each for each in self._brackets() if self._advance(each, stop, ledger)), None
        ):
            self.record(bracket)
        if self._reported:
            self._carry_cut_to_whole(stop, ledger)

    def spend(self, transitions: int, delta: float) -> None:
        """Last rounds that use up a budget. The whole space gets what the core leaves."""
        stop = self._simulator.spent + transitions
        self._check_assumptions(self._first_check())
        ledger = Ledger(delta)
        if self.judged is not self.whole:
            beyond_reach = transitions < 50 * len(log_target(self.whole.oracle))
            self._spend_on(self.judged, transitions // (1 if beyond_reach else 2), ledger.take(0.4))
        elif self.core is not self.whole:
            self._spend_on(self.core, transitions // 8, ledger.take(0.15))
        # Excursions make a step's cost uncertain, so a round leaves some of its allowance over.
        repeats = 1 if self.whole.oracle.cost == 1 else 4
        for repeat in range(repeats):
            self._spend_on(
                self.whole, stop - self._simulator.spent, ledger.take(1 / (repeats - repeat))
            )

    def _try_visited(self, stop: float, ledger: Ledger) -> None:
        """The cheapest proof of a frozen run, ahead of any work on all states."""
        oracle = self.judged.oracle
        if not self._request.judge_run or oracle.run is None or oracle.log_pi is None:
            return
        if is_stuck(oracle.run.T.ravel()) and exact.seconds(oracle) > _FREE_SECONDS:
            self._try_closed(
                self.judged, np.isin(np.arange(len(oracle.log_pi)), oracle.run), stop, ledger
            )

    def _carry_cut_to_whole(self, stop: float, ledger: Ledger) -> None:
        """A mixing time does not pass from the core to the whole space, so it is measured there."""
        part, whole = self.judged, self.whole
        if self.verdict == "torpid" and whole.verdict != "torpid" and part.cut is not None:
            inside = np.isin(self._members(whole), self._members(part)[part.cut])
            self._try_closed(whole, inside, stop, ledger)

    def _try_closed(self, bracket: Bracket, inside: Array, stop: float, ledger: Ledger) -> None:
        """Spend enough to prove a closed set torpid, if that is within reach."""
        oracle, request = bracket.oracle, self._request
        length = request.goal.draws * oracle.steps_per_draw
        steps = max(_STEPS_PER_PROVED_STEP * length, oracle.batch_size // 4, 2000)
        in_time = self._nominal(bracket, steps) < (request.max_time or request.default_seconds) / 2
        if (
            request.method == "auto"
            and in_time
            and steps * oracle.cost <= stop - self._simulator.spent
        ):
            bracket.try_closed(inside, self._simulator, steps, ledger.take(0.05))
            self.record(bracket)

    def _spend_on(self, bracket: Bracket, transitions: int, delta: float) -> None:
        steps = self._fit_to_clock(bracket, transitions // bracket.oracle.cost)
        if self._request.method == "exact" or steps <= 0 or not self._can_simulate(bracket):
            return
        if bracket is self.whole or "exact" not in bracket.found:
            self._narrow(bracket, steps, delta)
            self.record(bracket)

    def _brackets(self) -> list[Bracket]:
        if not self._reported:
            return [self.judged]
        if self._request.method not in ("auto", "exact"):
            return list(dict.fromkeys([self.judged, self.whole]))
        return list(dict.fromkeys([self.judged, self.core, self.whole]))

    def _advance(self, bracket: Bracket, stop: float, ledger: Ledger) -> bool:
        """Do the next thing that this chain needs, if there is one within reach."""
        oracle, method = bracket.oracle, self._request.method
        steps = self._wanted(bracket)
        if "exact" not in bracket.found and self._prefers_exact(bracket, steps):
            bracket.solve(self._simulator, ledger.take(0.001))
            return True
        if method == "exact" or not steps or self._nominal(bracket, steps) > self._reach(bracket):
            return False
        steps = self._fit_to_clock(
            bracket, int(min(steps, (stop - self._simulator.spent) / oracle.cost))
        )
        if steps <= max(1.5 * bracket.steps, 4 * (oracle.n_states or 0)):
            return False
        first = not bracket.steps
        self._narrow(bracket, steps, ledger.next_round())
        if (
            first
            and bracket is self.judged
            and bracket.undecided
            and bracket.cut is not None
            and bracket.estimate == math.inf
        ):
            self._try_closed(bracket, bracket.cut, stop, ledger)
        return True

    def _narrow(self, bracket: Bracket, steps: int, delta: float) -> None:
        method = self._request.method
        if (more := steps // 30) > max(
            self._checked, (bracket.oracle.n_states or 0) // 10
        ) and assumptions.needs_testing(self.whole.oracle):
            steps -= self._check_assumptions(min(more, 2**21))
        if "exact" in bracket.found and self._request.budget is None:
            method = "ucpi"
        bracket.narrow(method, self._simulator, steps, delta, judged=bracket is self.judged)

    def _wanted(self, bracket: Bracket) -> float:
        """The size of the next round, or 0 if none would help."""
        oracle, bounds, last = bracket.oracle, bracket.bounds, bracket.steps
        size = oracle.n_states or 0
        if not self._can_simulate(bracket):
            return 0
        if "exact" in bracket.found and (bracket.verdict or bracket is not self.judged):
            # UCPI's own figure is there to read wherever it applies.
            for_show = (
                self._reported and bracket is self.whole and not last and not ucpi.obstacle(oracle)
            )
            return 2 * oracle.batch_size if for_show and oracle.compiled else 0
        if not last:
            return max(2 * oracle.batch_size, (32 if size < HUGE else 16) * size)
        if self._request.method != "auto" or oracle.log_pi is None:
            return self._wanted_by_one_method(bracket)
        # Where the Rayleigh bound applies, the lower side is so close that the upper may be looser.
        slack, effort = (1.1, 0.7) if "rayleigh" in bracket.found else (1.3, 1.2)
        guess = max(min(bracket.estimate, slack * bounds.t_rel_lower), bounds.t_rel_lower, 2)
        needed = effort * TIGHT_CROSSINGS * size * guess
        # Few states need few steps for the flow bound, but no fewer for the lower ones.
        converged = last / bracket.tight_steps * min(size / 50, 1)
        if bracket is self.judged and bracket.undecided:
            # Either answer needs about as much as a tight interval at the threshold would.
            enough = min(needed, 0.5 * TIGHT_CROSSINGS * size * self._request.goal.tau_limit)
            enough = enough if size < HUGE else min(enough, 5 * last)
            hopeless = converged > 100 and last > 2000 * self._request.goal.draws
            return 0 if hopeless else max(min(enough, 64 * last), 3 * last)
        if bounds.t_rel_upper <= _TIGHT * bounds.t_rel_lower or converged > 4:
            return 0
        return max(needed, 2 * last)

    def _wanted_by_one_method(self, bracket: Bracket) -> float:
        """Grow fourfold, for a few nominal seconds or for as long as the user allows."""
        steps = 4 * bracket.steps
        informative = bracket.bounds.t_rel_upper < math.inf or bracket.cut is not None
        limit = _PATIENCE / (10 if informative else 2)
        return steps if self._request.max_time or self._nominal(bracket, steps) < limit else 0

    def _prefers_exact(self, bracket: Bracket, steps: float) -> bool:
        price = exact.seconds(bracket.oracle)
        if self._request.method != "auto":
            return self._request.method == "exact" and price < math.inf
        dearer = (
            steps and bracket.steps and price < min(self._nominal(bracket, steps), _PATIENCE / 4)
        )
        affordable = price < (self._simulator.deadline - time.time()) / 2
        return affordable and (price < _FREE_SECONDS or bool(dearer))

    def _can_simulate(self, bracket: Bracket) -> bool:
        oracle = bracket.oracle
        return oracle.n_states != 1 and (oracle.log_pi is not None or not ucpi.obstacle(oracle))

    def _nominal(self, bracket: Bracket, steps: float) -> float:
        return _SECONDS_PER_BATCH * steps / bracket.oracle.batch_size

    def _reach(self, bracket: Bracket) -> float:
        """The nominal seconds that one round may take."""
        if bracket.oracle.scope == "discrete part" and not self._request.budget:
            # It was not asked for and cannot clear the sampler, so it must not hold up the search.
            return _SURROGATE_SECONDS
        if self._request.max_time:
            return 2 * self._request.max_time
        if bracket is self.judged and bracket.undecided:
            return self._request.default_seconds / 2
        # A first look at a chain that the verdict does not need has to be cheap.
        return _PATIENCE if bracket.steps else _PATIENCE / 10

    def _fit_to_clock(self, bracket: Bracket, steps: int) -> int:
        if not bracket.steps or self._simulator.deadline == math.inf:
            return steps
        left = self._simulator.deadline - time.time()
        return min(steps, int(0.75 * left * bracket.steps / max(bracket.seconds, 1e-6)))

    def _first_check(self) -> int:
        budget, oracle = self._request.budget or math.inf, self.whole.oracle
        beyond_reach = oracle.log_pi is None and (oracle.n_states or 0) > min(
            budget, 1000 * oracle.batch_size
        )
        if self._checked or beyond_reach:
            return 0
        ample = min(
            max(_LEAST_CHECK_STEPS, min(self.whole.oracle.batch_size, budget / 30)), budget / 4
        )
        return (
            int(min(ample, self._simulator.budget - self._simulator.spent))
            // self.whole.oracle.cost
        )

    def _check_assumptions(self, steps: int) -> int:
        """Returns the steps that the tests took."""
        oracle = self.whole.oracle
        if not steps or not assumptions.needs_testing(oracle) or self._request.method == "exact":
            return 0
        self._checked = steps
        assumptions.check(oracle, self._simulator, steps, self._levels.next_round())
        return steps

    def record(self, bracket: Bracket) -> None:
        """Pass bounds between the chains, and take a minor trap out of the judged one."""
        if self._minor_trap_judged() and self.minor_traps < _MAX_MINOR_TRAPS:
            self.minor_traps += 1
            assert self.judged.cut is not None
            smaller = self._watching(self._members(self.judged)[~self.judged.cut])
            self.core = smaller if self.core is self.judged else self.core
            self.judged = smaller
        whole, parts = self.whole.bounds, set(self._subsets)
        for part in parts:
            part.inherited = _at_most(whole)
        # The time of a single state is a convention, and no evidence on the whole.
        if parts := {part for part in parts if part.oracle.n_states != 1}:
            self.whole.inherited = Bounds(
                t_rel_lower=max(part.bounds.t_rel_lower for part in parts),
                poincare_lower=max(part.bounds.poincare_lower for part in parts),
            )
        if bracket is self.whole:
            self.history.append((self._simulator.spent, whole.t_rel_lower, whole.t_rel_upper))

    def _minor_trap_judged(self) -> bool:
        judged = self.judged
        return self._request.judge_run and judged.verdict in BAD and self._is_minor(judged)

    def _is_minor(self, bracket: Bracket) -> bool:
        if bracket.cut is None or bracket.defect == "periodic":
            return False
        states, run = self._members(bracket)[bracket.cut], self.whole.oracle.run
        visited = run is not None and np.isin(run, states).any()
        return not visited and mass_of(states, log_target(self.whole.oracle)) < MINOR_MASS

    def _members(self, bracket: Bracket) -> Array:
        return self._subsets.get(bracket, np.arange(len(log_target(bracket.oracle))))

    def _watching(self, members: Array) -> Bracket:
        oracle = self.whole.oracle
        if len(members) == oracle.n_states:
            return self.whole
        part = oracle.recorded_within(members) if oracle.record_length else Watched(oracle, members)
        bracket = Bracket(part, self._request.goal)
        self._subsets[bracket] = members
        if len(members) == 1:
            bracket.found["exact"] = exact.ONE_STATE
        return bracket

    @staticmethod
    def _holds_the_run(core: Bracket) -> bool:
        run = core.oracle.run
        return run is not None and bool((run != LOST).mean(axis=1).min() >= _CORE_OCCUPANCY)


def _at_most(whole: Bounds) -> Bounds:
    """Watching a chain on a subset can only widen its gap."""
    return Bounds(t_rel_upper=whole.t_rel_upper, poincare_upper=whole.poincare_upper)
