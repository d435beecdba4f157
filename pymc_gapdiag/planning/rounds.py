"""The rounds of one kernel on a listed space: which chain is measured next, and how."""

import math

import numpy as np

from pymc_gapdiag.checks import assumptions
from pymc_gapdiag.estimators import exact, ucpi
from pymc_gapdiag.estimators.confinement import is_stuck
from pymc_gapdiag.estimators.table import Method
from pymc_gapdiag.oracles.base import Array
from pymc_gapdiag.oracles.subject import Kernel
from pymc_gapdiag.results.verdicts import Verdict
from pymc_gapdiag.runtime import shares
from pymc_gapdiag.runtime.allowance import Allowance, Share
from pymc_gapdiag.runtime.simulator import Simulator

from . import sizing
from .bracket import Bracket
from .request import Request
from .subspaces import Subspaces
from .worst_start import BurnIn, ByDensity, ByReturns


class Rounds:
    def __init__(
        self,
        kernel: Kernel,
        request: Request,
        simulator: Simulator,
        overall: Allowance,
        *,
        level: float = 0,
        reported: bool = True,
    ) -> None:
        """The tests of the assumptions run at ``level``, and are charged to ``overall``.

        Unless ``reported``, only the interval of the judged chain is wanted.
        """
        self._request, self._simulator, self._reported = request, simulator, reported
        oracle, method, budget = kernel.oracle, request.method, request.budget or math.inf
        level = 0 if method is Method.EXACT else level
        self._tests = assumptions.Schedule(oracle, simulator, overall, budget, level)
        self.subspaces = Subspaces(kernel, request)
        from_above = method is None or method.estimator.gives != "lower"
        wanted = request.goal.start == "worst" and from_above
        kind = ByReturns if oracle.log_pi is None else ByDensity
        #: None once there is nothing more to try.
        self._burn_in: BurnIn | None = kind(self.subspaces.whole, simulator) if wanted else None

    def explore(self, allowance: Allowance) -> None:
        """Rounds of growing size, until the verdict is clear and the intervals are tight."""
        subspaces = self.subspaces
        self._tests.begin()
        if self._reported and (visited := self._visited_by_a_frozen_run()) is not None:
            self._try_closed(subspaces.judged, visited, allowance)
        if not self._request.spends_budget:
            self._try_least_likely(allowance)
        self._cover_burn_in(allowance)
        while bracket := next(
            (each for each in self._brackets() if self._advance(each, allowance)), None
        ):
            subspaces.record(bracket, self._simulator.spent)
            self._cover_burn_in(allowance)
        if self._reported and (trap := self._trap_of_the_core()) is not None:
            self._try_closed(subspaces.whole, trap, allowance)

    def spend(self, allowance: Allowance) -> None:
        """Last rounds that use up a budget. The whole space gets what the core leaves."""
        subspaces = self.subspaces
        self._tests.begin()
        self._try_least_likely(allowance)
        if subspaces.whole.verdict is None:
            self._try_every_start(allowance)
        if subspaces.judged is not subspaces.whole:
            beyond_reach = allowance.transitions < 50 * subspaces.whole.size
            share = Share(shares.JUDGED_CORE.delta) if beyond_reach else shares.JUDGED_CORE
            self._spend_on(subspaces.judged, allowance.split(share))
        elif subspaces.core is not subspaces.whole:
            self._spend_on(subspaces.core, allowance.split(shares.OTHER_CORE))
        # Excursions make a step's cost uncertain, so a round leaves some of its allowance over.
        for left in range(1 if subspaces.whole.oracle.cost == 1 else 4, 0, -1):
            self._spend_on(subspaces.whole, allowance.split(Share(1 / left)))

    def _cover_burn_in(self, allowance: Allowance) -> None:
        """By the rows at once. Paths from every start wait until they alone are missing."""
        burn_in = self._burn_in
        if isinstance(burn_in, ByDensity) and self._solves(burn_in):
            # With transient states, no other bound on t_mix holds.
            if burn_in.in_doubt or self.subspaces.whole.facts.has_transient:
                burn_in.solve()
                self._burn_in = None
        elif not self._request.spends_budget and self.subspaces.whole.has_enough_ess:
            self._try_every_start(allowance)

    def _solves(self, burn_in: BurnIn) -> bool:
        has_rows = isinstance(burn_in, ByDensity) and burn_in.has_rows
        return has_rows and self._request.method in (None, Method.EXACT)

    def _simulates(self, burn_in: BurnIn) -> bool:
        return (
            self._request.method is not Method.EXACT
            and not self._solves(burn_in)
            and burn_in.in_doubt
        )

    def _try_least_likely(self, allowance: Allowance) -> None:
        if isinstance(self._burn_in, ByDensity) and self._simulates(self._burn_in):
            self._burn_in.try_least_likely(allowance.split(shares.LEAST_LIKELY_START))

    def _try_every_start(self, allowance: Allowance) -> None:
        if self._burn_in and self._simulates(self._burn_in):
            self._burn_in.try_every_start(allowance.split(shares.EVERY_START))
            self._burn_in = None

    def _visited_by_a_frozen_run(self) -> Array | None:
        """These states give the cheapest proof, ahead of any work on all of them."""
        judged = self.subspaces.judged
        oracle, run = judged.oracle, judged.run
        if not self._request.judge_run or run is None or oracle.log_pi is None:
            return None
        worth_it = is_stuck(run.T.ravel()) and exact.seconds(oracle) > sizing.FREE_SECONDS
        return np.isin(np.arange(judged.size), run) if worth_it else None

    def _trap_of_the_core(self) -> Array | None:
        """A mixing time does not pass from the core to the whole space, so it is measured there."""
        subspaces, cut = self.subspaces, self.subspaces.judged.cut
        if (
            subspaces.verdict is not Verdict.TORPID
            or subspaces.whole.verdict is Verdict.TORPID
            or cut is None
        ):
            return None
        return np.isin(subspaces.members(subspaces.whole), subspaces.members(subspaces.judged)[cut])

    def _try_closed(self, bracket: Bracket, inside: Array, allowance: Allowance) -> None:
        steps = sizing.closed_set_steps(bracket.oracle, self._request)
        transitions = steps * bracket.oracle.cost
        if self._request.method is None and 0 < transitions <= allowance.transitions:
            part = allowance.capped(transitions=transitions).split(shares.CLOSED_SET)
            bracket.try_closed(inside, self._simulator, part)
            self.subspaces.record(bracket, self._simulator.spent)

    def _spend_on(self, bracket: Bracket, allowance: Allowance) -> None:
        steps = sizing.fit_to_clock(bracket, allowance.steps(bracket.oracle.cost))
        if self._request.method is Method.EXACT or steps <= 0 or not bracket.can_simulate:
            return
        if bracket is self.subspaces.whole or Method.EXACT not in bracket.found:
            self._narrow(bracket, steps, allowance)
            self.subspaces.record(bracket, self._simulator.spent)

    def _brackets(self) -> list[Bracket]:
        subspaces = self.subspaces
        if not self._reported:
            return [subspaces.judged]
        core = [subspaces.core] if self._request.method in (None, Method.EXACT) else []
        return list(dict.fromkeys([subspaces.judged, *core, subspaces.whole]))

    def _advance(self, bracket: Bracket, allowance: Allowance) -> bool:
        """Do the next thing that this chain needs, if there is one within reach."""
        oracle, request, steps = bracket.oracle, self._request, self._wanted(bracket)
        if Method.EXACT not in bracket.found and sizing.prefers_exact(bracket, request, steps):
            tolerance = 1e-2 if request.method is None else 1e-9
            part = allowance.split(shares.SOLVER)
            bracket.measure(Method.EXACT, self._simulator, part, tolerance=tolerance)
            return True
        reach = sizing.reach(bracket, request, deciding=self._deciding(bracket))
        if request.method is Method.EXACT or sizing.nominal_seconds(oracle, steps) > reach:
            return False
        affordable = allowance.transitions / oracle.cost
        steps, first = sizing.fit_to_clock(bracket, int(min(steps, affordable))), not bracket.steps
        if steps <= max(1.5 * bracket.steps, 4 * bracket.size):
            return False
        self._narrow(bracket, steps, allowance.next_round())
        fell_apart = first and self._deciding(bracket) and bracket.estimate == math.inf
        if fell_apart and bracket.cut is not None:
            self._try_closed(bracket, bracket.cut, allowance)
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
        if Method.EXACT in bracket.found and (
            bracket.verdict or bracket is not self.subspaces.judged
        ):
            # UCPI's own figure is there to read wherever it applies.
            shown = self._shown(bracket) and not ucpi.obstacle(oracle)
            return 2 * oracle.batch_size if shown and oracle.compiled and not bracket.steps else 0
        return sizing.wanted_steps(bracket, self._request, deciding=self._deciding(bracket))

    def _narrow(self, bracket: Bracket, steps: int, allowance: Allowance) -> None:
        steps -= self._tests.keep_up(steps, bracket.size)
        solved = Method.EXACT in bracket.found and not self._request.spends_budget
        method = Method.UCPI if solved else self._request.method
        judged, shown = bracket is self.subspaces.judged, self._shown(bracket)
        part = allowance.capped(transitions=steps * bracket.oracle.cost)
        bracket.narrow(method, self._simulator, part, judged=judged, shown=shown)
