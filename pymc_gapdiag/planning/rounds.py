"""The rounds of one kernel on a listed space: which chain is measured next, and how."""

import math

import numpy as np

from pymc_gapdiag.checks import assumptions
from pymc_gapdiag.estimators import exact, ucpi
from pymc_gapdiag.estimators.confinement import is_stuck
from pymc_gapdiag.oracles.base import Array, Oracle
from pymc_gapdiag.runtime.simulator import Simulator

from . import sizing
from .bracket import Bracket
from .request import Ledger, Request
from .subspaces import Subspaces
from .worst_start import BurnIn, ByDensity, ByReturns

#: The methods that can prove ``rapid``, and so have to cover the burn-in.
_FROM_ABOVE = ("auto", "exact", "flow", "ucpi")


class Rounds:
    def __init__(
        self, oracle: Oracle, request: Request, simulator: Simulator, *, reported: bool = True
    ) -> None:
        """Unless ``reported``, only the interval of the judged chain is wanted."""
        self._request, self._simulator, self._reported = request, simulator, reported
        self._tests = assumptions.Schedule(oracle, request, simulator)
        self.subspaces = Subspaces(oracle, request)
        wanted = request.goal.start == "worst" and request.method in _FROM_ABOVE
        kind = ByReturns if oracle.log_pi is None else ByDensity
        #: None once there is nothing more to try.
        self._burn_in: BurnIn | None = kind(self.subspaces.whole, simulator) if wanted else None

    def explore(self, transitions: float, ledger: Ledger) -> None:
        """Rounds of growing size, until the verdict is clear and the intervals are tight."""
        subspaces, stop = self.subspaces, self._simulator.spent + transitions
        self._tests.begin()
        if self._reported and (visited := self._visited_by_a_frozen_run()) is not None:
            self._try_closed(subspaces.judged, visited, stop, ledger)
        if self._request.budget is None:
            self._try_least_likely(math.inf, ledger)
        self._cover_burn_in(ledger)
        while bracket := next(
            (each for each in self._brackets() if self._advance(each, stop, ledger)), None
        ):
            subspaces.record(bracket, self._simulator.spent)
            self._cover_burn_in(ledger)
        if self._reported and (trap := self._trap_of_the_core()) is not None:
            self._try_closed(subspaces.whole, trap, stop, ledger)

    def spend(self, transitions: int, delta: float) -> None:
        """Last rounds that use up a budget. The whole space gets what the core leaves."""
        subspaces, stop, ledger = self.subspaces, self._simulator.spent + transitions, Ledger(delta)
        self._tests.begin()
        self._try_least_likely(transitions / 4, ledger)
        if subspaces.whole.verdict is None:
            self._try_every_start((stop - self._simulator.spent) / 2, ledger)
        transitions = stop - self._simulator.spent
        if subspaces.judged is not subspaces.whole:
            beyond_reach = transitions < 50 * subspaces.whole.size
            self._spend_on(
                subspaces.judged, transitions // (1 if beyond_reach else 2), ledger.take(0.4)
            )
        elif subspaces.core is not subspaces.whole:
            self._spend_on(subspaces.core, transitions // 8, ledger.take(0.15))
        # Excursions make a step's cost uncertain, so a round leaves some of its allowance over.
        for left in range(1 if subspaces.whole.oracle.cost == 1 else 4, 0, -1):
            self._spend_on(subspaces.whole, stop - self._simulator.spent, ledger.take(1 / left))

    def _cover_burn_in(self, ledger: Ledger) -> None:
        """By the rows at once. Paths from every start wait until they alone are missing."""
        burn_in = self._burn_in
        if isinstance(burn_in, ByDensity) and self._solves(burn_in):
            # With transient states, no other bound on t_mix holds.
            if burn_in.in_doubt or self.subspaces.whole.facts.has_transient:
                burn_in.solve()
                self._burn_in = None
        elif self._request.budget is None and self.subspaces.whole.has_enough_ess:
            self._try_every_start(math.inf, ledger)

    def _solves(self, burn_in: BurnIn) -> bool:
        has_rows = isinstance(burn_in, ByDensity) and burn_in.has_rows
        return has_rows and self._request.method in ("auto", "exact")

    def _simulates(self, burn_in: BurnIn) -> bool:
        return self._request.method != "exact" and not self._solves(burn_in) and burn_in.in_doubt

    def _try_least_likely(self, transitions: float, ledger: Ledger) -> None:
        if isinstance(self._burn_in, ByDensity) and self._simulates(self._burn_in):
            self._burn_in.try_least_likely(transitions, ledger.take(0.02))

    def _try_every_start(self, transitions: float, ledger: Ledger) -> None:
        if self._burn_in and self._simulates(self._burn_in):
            self._burn_in.try_every_start(transitions, ledger.take(0.1))
            self._burn_in = None

    def _visited_by_a_frozen_run(self) -> Array | None:
        """These states give the cheapest proof, ahead of any work on all of them."""
        judged = self.subspaces.judged
        oracle, run = judged.oracle, judged.oracle.run
        if not self._request.judge_run or run is None or oracle.log_pi is None:
            return None
        worth_it = is_stuck(run.T.ravel()) and exact.seconds(oracle) > sizing.FREE_SECONDS
        return np.isin(np.arange(judged.size), run) if worth_it else None

    def _trap_of_the_core(self) -> Array | None:
        """A mixing time does not pass from the core to the whole space, so it is measured there."""
        subspaces, cut = self.subspaces, self.subspaces.judged.cut
        if subspaces.verdict != "torpid" or subspaces.whole.verdict == "torpid" or cut is None:
            return None
        return np.isin(subspaces.members(subspaces.whole), subspaces.members(subspaces.judged)[cut])

    def _try_closed(self, bracket: Bracket, inside: Array, stop: float, ledger: Ledger) -> None:
        steps = sizing.closed_set_steps(bracket.oracle, self._request)
        affordable = 0 < steps * bracket.oracle.cost <= stop - self._simulator.spent
        if self._request.method == "auto" and affordable:
            bracket.try_closed(inside, self._simulator, steps, ledger.take(0.05))
            self.subspaces.record(bracket, self._simulator.spent)

    def _spend_on(self, bracket: Bracket, transitions: int, delta: float) -> None:
        steps = sizing.fit_to_clock(bracket, transitions // bracket.oracle.cost)
        if self._request.method == "exact" or steps <= 0 or not bracket.can_simulate:
            return
        if bracket is self.subspaces.whole or "exact" not in bracket.found:
            self._narrow(bracket, steps, delta)
            self.subspaces.record(bracket, self._simulator.spent)

    def _brackets(self) -> list[Bracket]:
        subspaces = self.subspaces
        if not self._reported:
            return [subspaces.judged]
        core = [subspaces.core] if self._request.method in ("auto", "exact") else []
        return list(dict.fromkeys([subspaces.judged, *core, subspaces.whole]))

    def _advance(self, bracket: Bracket, stop: float, ledger: Ledger) -> bool:
        """Do the next thing that this chain needs, if there is one within reach."""
        oracle, request, steps = bracket.oracle, self._request, self._wanted(bracket)
        if "exact" not in bracket.found and sizing.prefers_exact(bracket, request, steps):
            bracket.solve(request.method, self._simulator, ledger.take(0.001))
            return True
        reach = sizing.reach(bracket, request, deciding=self._deciding(bracket))
        if request.method == "exact" or sizing.nominal_seconds(oracle, steps) > reach:
            return False
        affordable = (stop - self._simulator.spent) / oracle.cost
        steps, first = sizing.fit_to_clock(bracket, int(min(steps, affordable))), not bracket.steps
        if steps <= max(1.5 * bracket.steps, 4 * bracket.size):
            return False
        self._narrow(bracket, steps, ledger.next_round())
        fell_apart = first and self._deciding(bracket) and bracket.estimate == math.inf
        if fell_apart and bracket.cut is not None:
            self._try_closed(bracket, bracket.cut, stop, ledger)
        return True

    def _deciding(self, bracket: Bracket) -> bool:
        return bracket is self.subspaces.judged and bracket.undecided

    def _shown(self, bracket: Bracket) -> bool:
        """Whether the result lists each estimator's own bound on this chain."""
        return self._reported and bracket is self.subspaces.whole

    def _wanted(self, bracket: Bracket) -> float:
        oracle = bracket.oracle
        if not bracket.can_simulate:
            return 0
        if "exact" in bracket.found and (bracket.verdict or bracket is not self.subspaces.judged):
            # UCPI's own figure is there to read wherever it applies.
            shown = self._shown(bracket) and not ucpi.obstacle(oracle)
            return 2 * oracle.batch_size if shown and oracle.compiled and not bracket.steps else 0
        return sizing.wanted_steps(bracket, self._request, deciding=self._deciding(bracket))

    def _narrow(self, bracket: Bracket, steps: int, delta: float) -> None:
        steps -= self._tests.keep_up(steps, bracket.size)
        solved = "exact" in bracket.found and self._request.budget is None
        method = "ucpi" if solved else self._request.method
        judged, shown = bracket is self.subspaces.judged, self._shown(bracket)
        bracket.narrow(method, self._simulator, steps, delta, judged=judged, shown=shown)
