"""The tests of whether a sampler samples its posterior at all: its steps, and its divergences."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pymc_gapdiag.checks import divergences, invariance
from pymc_gapdiag.estimators.table import Method
from pymc_gapdiag.oracles import clock
from pymc_gapdiag.oracles.base import Array
from pymc_gapdiag.oracles.capabilities import unselected
from pymc_gapdiag.oracles.subject import Subject
from pymc_gapdiag.results.findings import Findings
from pymc_gapdiag.results.thresholds import LEAST_DRAWS
from pymc_gapdiag.results.validity import DivergenceTest, StepTest
from pymc_gapdiag.results.verdicts import Cause, Failure, Scope
from pymc_gapdiag.runtime import shares
from pymc_gapdiag.runtime.allowance import Allowance, OutOfBudget
from pymc_gapdiag.runtime.simulator import Simulator

from .request import Request

_MORE = {
    Cause.TIME_LIMIT: "A larger max_time lets it finish.",
    Cause.BUDGET: "A larger budget lets it finish.",
}


def _is_troubled(subject: Subject) -> bool:
    if (divergent := subject.divergent) is None or subject.run is None:
        return False
    return bool(divergent.draws.any() or divergences.necks_of(divergent, subject.run).draws.any())


class Validity:
    """A test that is due stands in the way of a pass until it is through, whatever stops it."""

    def __init__(self, subject: Subject, request: Request) -> None:
        self._subject, self._min_ess, run = subject, request.goal.min_ess, subject.run
        #: On a whole table the rounds test the sampler too, from exact draws.
        self._tabulated = bool(subject.kernels) and subject.scope is Scope.SAMPLER
        gated = request.judge_run and request.method is not Method.COUPLING
        wanted = gated or (request.method is None and not self._tabulated)
        self._suspects = subject.suspects if wanted else None
        judged = gated and run is not None and run.shape[1] >= LEAST_DRAWS
        self._divergent = subject.divergent if judged and _is_troubled(subject) else None
        self._steps: StepTest | None = None
        self._divergences = self._divergent and DivergenceTest(int(self._divergent.draws.sum()))
        #: The tests that ended, each with the limit that ended it, if one did.
        self._ended: dict[Cause, Cause | None] = {}

    @property
    def biased(self) -> bool:
        return bool(self._steps and self._steps.wrong)

    @property
    def reached(self) -> Array | None:
        return self._steps.reached if self._steps else None

    def carry_out(self, simulator: Simulator, allowance: Allowance) -> None:
        subject, divergent = self._subject, self._divergent
        if suspects := self._suspects:
            part = allowance.split(shares.STEP_TEST)
            tests = invariance.examine(
                unselected(subject.sampler), suspects, subject.run, simulator, part
            )
            for test in self._within(part, tests, Cause.STEP_TEST):
                self._steps = test
        if divergent and divergent.finer and not self.biased:
            assert subject.run is not None
            part = allowance.split(shares.REFERENCE)
            looks = divergences.examine(divergent, subject.run, self._min_ess, simulator, part)
            for look in self._within(part, looks, Cause.REFERENCE):
                self._divergences = look

    def _within(self, part: Allowance, outcomes: Iterator[Any], test: Cause) -> Iterator[Any]:
        try:
            while True:
                with part.timed():
                    outcome = next(outcomes, None)
                if outcome is None:
                    self._ended[test] = None
                    return
                yield outcome
        except clock.OutOfTime:
            self._ended[test] = Cause.TIME_LIMIT
        except OutOfBudget:
            self._ended[test] = Cause.BUDGET

    def added_to(self, findings: Findings) -> Findings:
        failures = (*findings.failures, *self._of_the_steps(), *self._of_the_divergences())
        return replace(
            findings, step_test=self._steps, divergences=self._divergences, failures=failures
        )

    def _of_the_steps(self) -> list[Failure]:
        if self._suspects is None or self._steps or self._tabulated:
            return []
        names = " and ".join(each.name for each in self._suspects.steps if each.suspect)
        finding = f"The test of whether {names} preserves the posterior did not finish."
        return self._unfinished(Cause.STEP_TEST, finding, "")

    def _of_the_divergences(self) -> list[Failure]:
        test = self._divergences
        if test is None or test.cleared:
            return []
        if test.missed:
            return [Failure(Cause.DIVERGENCES)]
        assert self._divergent is not None
        why = "the reference with a finer step did not finish"
        if not self._divergent.finer:
            why = "no step of the sampler is PyMC's NUTS or HMC, to be run with a finer step"
        elif self._ended.get(Cause.REFERENCE, Cause.INTERRUPTED) is None:
            why = f"{test.reference_draws:,} draws with a finer step could not tell"
        finding = f"The run's {test.trouble} may hide mass: {why}."
        advice = "Raise target_accept, or reparameterize, in non-centred form if there is a funnel."
        return self._unfinished(Cause.REFERENCE, finding, advice)

    def _unfinished(self, test: Cause, finding: str, advice: str) -> list[Failure]:
        if limit := self._ended.get(test):
            return [Failure(test, finding, _MORE[limit]), Failure(limit)]
        return [Failure(test, finding, advice)]
