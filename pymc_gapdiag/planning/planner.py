"""The planner: it divides the allowance between the estimators, the rounds and the search."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pymc_gapdiag.bounds.evidence import Bounds, implied, tightest
from pymc_gapdiag.estimators import ucpi
from pymc_gapdiag.estimators.base import Biased, Hints, chain_facts
from pymc_gapdiag.estimators.coupling.starts import Weighted
from pymc_gapdiag.estimators.table import Method, Stage
from pymc_gapdiag.oracles import clock
from pymc_gapdiag.oracles.base import MAX_LISTED, Array, LeftTarget, Oracle
from pymc_gapdiag.oracles.capabilities import Recorded
from pymc_gapdiag.oracles.subject import Kernel, Subject
from pymc_gapdiag.results.findings import Findings
from pymc_gapdiag.results.thresholds import LEAST_DRAWS
from pymc_gapdiag.results.verdicts import Cause, Failure, Scope, Verdict
from pymc_gapdiag.runtime import shares
from pymc_gapdiag.runtime.allowance import Allowance, OutOfBudget, Share
from pymc_gapdiag.runtime.simulator import Simulator
from pymc_gapdiag.search.traps import Search

from . import recorded
from .bracket import Bracket
from .bulk import BulkStage
from .request import Request
from .rounds import Rounds
from .tunings import Tunings, blank
from .validity import Validity

_TIME_UP = Failure(
    Cause.TIME_LIMIT, "The time limit was reached.", "A larger max_time gives it longer."
)
_INTERRUPTED = Failure(Cause.INTERRUPTED, "The check was interrupted.")
_UNLIKE_RUN = Failure(
    Cause.SEARCH,
    "Coupled chains from the run's draws meet, but many from states that a trusted kernel reached "
    "do not, so the steps seem to keep some quantity fixed.",
    "Add a step that can reach every state, such as PyMC's own for the same variables.",
)
_BULK_ALONE = Failure(
    Cause.UNDECIDED,
    "The coupling bounds the bulk relaxation time alone, and no search for traps ran.",
    'Use method="auto" for a verdict.',
)
_ONE_SIDED = Failure(
    Cause.UNDECIDED, "UCPI bounds from above only; mixing_bounds is tighter, and two-sided."
)


def investigate(
    subject: Subject,
    request: Request,
    simulator: Simulator,
    allowance: Allowance,
    with_run_checks: Callable[[Findings], Findings],
) -> Findings:
    """Measure a sampler. Bounds of completed stages survive a time limit or an interrupt."""
    if cause := _obstacle(subject.oracle, request.method):
        raise ValueError(" ".join([cause, *subject.notes]))
    allowance = allowance.capped(seconds=request.seconds)
    plan = _Plan(subject, request, simulator, allowance)
    bulk = BulkStage(subject, request, simulator, allowance)

    def checked() -> Findings:
        return with_run_checks(plan.validity.added_to(plan.findings()))

    try:
        plan.attempt(plan.carry_out)
        found = checked()
        if bulk.is_due(found) and not plan.was_stopped:
            # Checking the run again takes time, and is needed only if something else has changed.
            unchanged = plan.attempt(lambda: not plan.couple(bulk))
            found = found if unchanged else checked()
    except (Biased, LeftTarget) as error:
        return replace(blank(subject), bias=str(error), n_transitions=simulator.spent)
    return replace(found, bulk=bulk.result(found), n_transitions=simulator.spent)


def published_ucpi(
    subject: Subject,
    simulator: Simulator,
    allowance: Allowance,
    max_length: int | None,
    start: Array | None,
) -> Findings:
    """On each kernel that the chains ran."""
    kernels, base = subject.kernels, blank(subject)
    each = allowance.delta / len(kernels), allowance.transitions // len(kernels)
    found = [
        ucpi.published(kernel.oracle, simulator, allowance.grant(*each), max_length, start)
        for kernel in kernels
    ]
    worst = max(found, key=lambda evidence: evidence.bounds.singular_upper)
    bounds = implied(worst.bounds, base.chain)
    return replace(
        base,
        whole=bounds,
        core=implied(Bounds(t_rel_upper=bounds.t_rel_upper), base.chain),
        judged=bounds,
        by_estimator={Method.UCPI: bounds},
        curve=worst.curve,
        failures=(_ONE_SIDED,),
        n_transitions=simulator.spent,
    )


def _obstacle(oracle: Oracle, method: Method | None) -> str | None:
    if method is None:
        blind = isinstance(oracle, Recorded) and oracle.log_pi is None and not oracle.reversible
        return (
            "Nothing can be bounded from a path alone: pass logp, reversible=True or both." * blind
        )
    by_search = method.estimator.stage is Stage.ROUND and _is_searched(oracle, method)
    cause = None if by_search else method.estimator.obstacle(oracle)
    return cause and f"The {method} method does not apply. {cause}"


def _is_searched(oracle: Oracle, method: Method | None) -> bool:
    """Whether a named method is carried out by the search for traps."""
    if method is Method.CONDUCTANCE:
        return oracle.log_pi is None and (oracle.n_states or math.inf) > MAX_LISTED
    return method is not None and method.estimator.stage is Stage.SEARCH


class _Plan:
    def __init__(
        self, subject: Subject, request: Request, simulator: Simulator, allowance: Allowance
    ) -> None:
        self._subject, self._request = subject, request
        self._simulator, self._allowance = simulator, allowance
        listed = subject.kernels and not _is_searched(subject.oracle, request.method)
        self._listed = Tunings(subject, request, simulator, allowance) if listed else None
        #: Where the space is not listed, the evidence of the estimators that run once.
        self._unlisted = Bracket(subject.sampler, request.goal)
        self._search: Search | None = None
        self.limits: list[Failure] = []
        self.validity = Validity(subject, request)

    def attempt(self, work: Callable[[], bool | None]) -> bool | None:
        """What the work returns, or None if the time limit or an interrupt stopped it."""
        try:
            with self._allowance.timed():
                return work()
        except clock.OutOfTime:
            self.limits.append(_TIME_UP)
        except KeyboardInterrupt:
            self.limits.append(_INTERRUPTED)
        return None

    @property
    def was_stopped(self) -> bool:
        return _INTERRUPTED in self.limits or self._allowance.seconds <= 0

    def couple(self, bulk: BulkStage) -> bool:
        """The search's regions join the starts, and pairs that would not meet go to the search.

        Returns whether that gave it something new.
        """
        if (search := self._search) is None or search.starts is None:
            bulk.run(self._subject.run, (), self.validity.reached)
            return False
        known, failure = search.regions, search.failure
        others = [Weighted(each.states, each.mass) for each in known[1:]]
        bulk.run(search.judged_run, others, self.validity.reached)
        if bulk.unlike_run:
            self.limits.append(_UNLIKE_RUN)
        if bulk.stragglers is not None:
            # The verdict was reached without them, so a budget that has run out takes nothing back.
            with contextlib.suppress(OutOfBudget):
                search.follow(bulk.stragglers)
        if unjoined := len(search.regions) > len(known):
            bulk.withhold()
        return unjoined or bulk.unlike_run or search.failure is not failure

    def carry_out(self) -> None:
        subject, request, listed = self._subject, self._request, self._listed
        if subject.known_bias:
            raise Biased(subject.known_bias)
        if request.method is Method.COUPLING:
            self.limits.append(_BULK_ALONE)
            return
        self.validity.carry_out(self._simulator, self._allowance)
        if self.validity.biased:
            return
        self._run_single_estimators()
        if request.method and request.method.estimator.stage is Stage.ONCE:
            return
        if listed is None:
            self._run_search(Share() if request.method else shares.SEARCH_BEFORE_COUPLING)
        elif isinstance(subject.oracle, Recorded):
            recorded.narrow(listed.worst, request, self._simulator, self._allowance.delta)
        else:
            self._run_rounds(listed)

    def _run_single_estimators(self) -> None:
        named, listed = self._request.method, self._listed
        brackets = [each.subspaces.whole for each in listed.rounds] if listed else [self._unlisted]
        for method in (each for each in Method if each.estimator.stage is Stage.ONCE):
            for number, bracket in enumerate(brackets):
                if named in (None, method) and not method.estimator.obstacle(bracket.oracle):
                    share = 1 / (len(brackets) - number) if named else method.estimator.share
                    part = self._allowance.split(Share(share, share))
                    hints = Hints(self._request.goal)
                    bracket.add(
                        method, method.measure(bracket.oracle, self._simulator, part, hints)
                    )

    def _run_rounds(self, listed: Tunings) -> None:
        request = self._request
        self._explore(listed)
        self._confirm(listed)
        if self._needs_search(listed):
            self._run_search(shares.SEARCH_IN_BUDGET if request.spends_budget else shares.SEARCH)
        if listed.proved is not Verdict.TORPID:
            for label, other in listed.worst.kernel.alternatives().items():
                listed.alternatives[label] = self._remeasure(other, shares.ALTERNATIVE)
        if request.spends_budget:
            self._spend_the_rest(listed)
            self._confirm(listed)

    def _explore(self, listed: Tunings) -> None:
        subject, request, allowance = self._subject, self._request, self._allowance
        if request.spends_budget:
            if request.method not in (None, Method.EXACT) and not request.fills_time:
                return
            allowance = allowance.split(shares.PILOTS)
        if subject.is_cut or (request.method is None and subject.oracle is not subject.sampler):
            allowance = allowance.capped(seconds=shares.ROUNDS_SECONDS * allowance.seconds)
        each = allowance.transitions / len(listed.rounds)
        try:
            with allowance.timed():
                for rounds in listed.rounds:
                    rounds.explore(allowance.capped(transitions=each))
                    spaces = rounds.subspaces
                    unbounded = spaces.whole.bounds.t_rel_upper == math.inf
                    if spaces.verdict is Verdict.TORPID and unbounded:
                        break
        except clock.OutOfTime:
            self.limits.append(_TIME_UP)

    def _spend_the_rest(self, listed: Tunings) -> None:
        unconfirmed = listed.replicas is None and self._subject.scope is Scope.DISCRETE_PART
        for number, rounds in enumerate(listed.rounds):
            share = (shares.BEFORE_REPLICAS if unconfirmed else 1) / (len(listed.rounds) - number)
            rounds.spend(self._allowance.split(Share(share, share)))

    def _needs_search(self, listed: Tunings) -> bool:
        subject, request, proved = self._subject, self._request, listed.proved
        if subject.is_cut and request.judge_run:
            return proved is not Verdict.TORPID
        if request.method is not None:
            return False
        if subject.is_cut or subject.scope is not Scope.SAMPLER:
            return proved is not Verdict.TORPID
        if proved is Verdict.SLOW:
            # More draws would not do if the chain is in fact torpid.
            return request.judge_run and listed.judged.t_rel_upper == math.inf
        out_of_reach = listed.judged.poincare_upper == math.inf and not request.spends_budget
        blind = subject.oracle.log_pi is None
        return proved is None and (blind or request.judge_run or out_of_reach)

    def _run_search(self, share: Share) -> None:
        subject, request, run = self._subject, self._request, self._subject.run
        if request.judge_run and run is not None and run.shape[1] < LEAST_DRAWS:
            return
        self._search = Search(
            subject,
            request.goal,
            self._simulator,
            self._allowance.split(share),
            # The search for what a cut left out is free to use any proof.
            method=None if self._listed else request.method,
            judge_run=request.judge_run,
        )
        try:
            self._search.run(exhaust_budget=self._listed is None and request.spends_budget)
        except OutOfBudget as error:
            finding = f"The budget did not cover the search for traps. {error}"
            self.limits.append(Failure(Cause.BUDGET, finding, "A larger budget lets it finish."))

    def _confirm(self, listed: Tunings) -> None:
        """Put a surrogate's bad verdict to fresh nodes."""
        if listed.replicas is None and listed.looks_bad:
            replicas = listed.worst.kernel.replicas()
            listed.replicas = [self._remeasure(each, shares.REPLICA) for each in replicas]

    def _remeasure(self, kernel: Kernel, share: Share) -> Bounds:
        """The judged interval of another build of a surrogate."""
        request, part = replace(self._request, budget=None), self._allowance.split(share)
        rounds = Rounds(kernel, request, self._simulator, part, reported=False)
        rounds.explore(part)
        return rounds.subspaces.judged.bounds

    def findings(self) -> Findings:
        subject, search = self._subject, self._search
        if self.validity.biased:
            return replace(blank(subject), n_transitions=self._simulator.spent)
        # Nodes or a cut that missed a region describe the wrong posterior.
        partial = subject.scope is Scope.DISCRETE_PART or subject.is_cut
        misled = partial and search is not None and (search.proofs.torpid or search.missed_mass)
        found = self._listed.findings() if self._listed and not misled else self._of_the_sampler()
        if search and not self._is_answered(search):
            found = _with_search(found, search)
        failures = (*dict.fromkeys(self.limits), *found.failures)
        return replace(found, failures=failures, n_transitions=self._simulator.spent)

    def _is_answered(self, search: Search) -> bool:
        """Whether the search left a mere doubt, and a proof that came later has removed it."""
        listed, failure = self._listed, search.failure
        if not (listed and failure and failure.cause is Cause.SEARCH) or search.proofs.torpid:
            return False
        return listed.proved is Verdict.RAPID and not self._needs_search(listed)

    def _of_the_sampler(self) -> Findings:
        bracket = self._unlisted
        return replace(
            blank(replace(self._subject, kernels=())),
            whole=bracket.bounds,
            judged=bracket.bounds,
            by_estimator={
                name: implied(each, bracket.facts) for name, each in bracket.found.items()
            },
        )


def _with_search(found: Findings, search: Search) -> Findings:
    proofs, facts = search.proofs, chain_facts(search.oracle)
    power = facts.steps_per_draw // found.chain.steps_per_draw

    def of_reported_chain(proved: Bounds) -> Bounds:
        """The search runs single steps of the real sampler, and not a power or a surrogate."""
        if found.scope is Scope.SAMPLER and power == 1:
            return implied(proved, facts)
        return Bounds(t_mix_lower=np.ceil(implied(proved, facts).t_mix_lower / power))

    bounds = of_reported_chain(proofs.bounds)
    own = {
        name: tightest([found.by_estimator.get(name, Bounds()), of_reported_chain(each)])
        for name, each in proofs.found.items()
    }
    telling = proofs.torpid or search.failure
    found = replace(
        found,
        whole=tightest([found.whole, bounds]),
        by_estimator={**found.by_estimator, **own},
        witness=(search.witness if telling else None) or found.witness or search.witness,
        minor_trap=found.minor_trap or search.minor_trap,
        starts=search.starts,
        copies=search.atlas.copies() if search.atlas else (),
        fit_alike=search.fit_alike,
        regions=found.regions if found.regions and not telling else search.found_regions(),
        failures=(*filter(None, [search.failure]), *found.failures),
        searched_run=search.judged_run if search.starts else None,
    )
    if not proofs.torpid:
        return found
    return replace(
        found, proved_by_search=True, judged=bounds, judged_on_core=False, confirmed=True
    )
