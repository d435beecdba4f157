"""The planner: it alone divides δ, the budget and the time, and it gathers the findings."""

import math
import time
from dataclasses import replace

from pymc_gapdiag.bounds.evidence import Bounds, implied, loosest, slowest, tightest
from pymc_gapdiag.bounds.findings import Findings
from pymc_gapdiag.oracles.base import MAX_LISTED, Array, LeftTarget, Oracle, OutOfTime
from pymc_gapdiag.simulation.simulator import OutOfBudget, Simulator

from . import exact, recorded, surrogates, ucpi
from .base import Biased, chain_facts
from .request import LISTED_METHODS, SEARCH_METHODS, Ledger, Request
from .rounds import Rounds
from .search import Search

#: With a budget, the share of it and of δ that the pilot rounds may take.
_PILOT_SHARE = 0.12
#: The share of the time after which the rounds make way for the search.
_ROUNDS_SHARE = 0.7
_TIME_UP = "The time limit was reached; a larger max_time gives it longer."


def investigate(oracle: Oracle, request: Request, simulator: Simulator) -> Findings:
    """Measure a sampler. Bounds of completed stages survive a time limit or an interrupt."""
    _refuse_unsuitable(oracle, request.method)
    plan = _Plan(oracle, request, simulator)
    try:
        plan.carry_out()
    except (Biased, LeftTarget) as error:
        return replace(blank(oracle), bias=str(error), n_transitions=simulator.spent)
    except OutOfTime:
        plan.obstacles.append(_TIME_UP)
    except KeyboardInterrupt:
        plan.obstacles.append("The check was interrupted.")
    return plan.findings()


def publish(
    oracle: Oracle,
    request: Request,
    simulator: Simulator,
    max_length: int | None,
    start: Array | None,
) -> Findings:
    """Published UCPI, on each kernel that the chains ran."""
    assert request.budget is not None
    kernels, base = oracle.variants(), blank(oracle)
    steps, delta = request.budget // (len(kernels) * oracle.cost), request.delta / len(kernels)
    found = [
        ucpi.published(kernel, simulator, steps, delta, max_length, start) for kernel in kernels
    ]
    worst = max(found, key=lambda evidence: evidence.bounds.singular_upper)
    bounds = implied(worst.bounds, base.chain)
    return replace(
        base,
        whole=bounds,
        core=implied(Bounds(t_rel_upper=bounds.t_rel_upper), base.chain),
        proved=request.goal.verdict(bounds, oracle.steps_per_draw),
        judged=bounds,
        by_estimator={"ucpi": bounds},
        curve=worst.curve,
        obstacles=("UCPI bounds from above only; mixing_bounds is tighter, and two-sided.",),
        n_transitions=simulator.spent,
    )


def blank(oracle: Oracle) -> Findings:
    """What is known of a sampler before anything is measured."""
    facts = chain_facts(oracle)
    trivial = implied(Bounds(), facts)
    return Findings(
        *(oracle.name, oracle.unit, oracle.scope, facts, trivial, trivial),
        judged=trivial,
        notes=oracle.notes,
        details=oracle.details,
        n_states=math.nan if oracle.n_states is None else float(oracle.n_states),
    )


def _refuse_unsuitable(oracle: Oracle, method: str) -> None:
    cause = None
    if method == "ucpi":
        cause = ucpi.obstacle(oracle)
    elif method == "exact":
        cause = exact.obstacle(oracle)
    elif method in SEARCH_METHODS and oracle.record_length:
        cause = f"The {method} method restarts the sampler, which a recorded path cannot do."
    elif method in LISTED_METHODS and oracle.log_pi is None and not _is_searched(oracle, method):
        cause = (
            f"The {method} method needs the log density of every state: pass logp, on a space "
            f"that is not too large to list ({MAX_LISTED:,} states)."
        )
    elif (
        method == "auto"
        and oracle.record_length
        and oracle.log_pi is None
        and not oracle.reversible
    ):
        cause = "Nothing can be bounded from a path alone: pass logp, reversible=True or both."
    if cause:
        raise ValueError(cause)


def _is_searched(oracle: Oracle, method: str) -> bool:
    """Whether a named method is carried out by the search for traps."""
    unlisted = oracle.n_states is None or oracle.n_states > MAX_LISTED
    return method in SEARCH_METHODS or (
        method == "conductance" and unlisted and oracle.log_pi is None
    )


class _Plan:
    def __init__(self, oracle: Oracle, request: Request, simulator: Simulator) -> None:
        self._oracle, self._request, self._simulator = oracle, request, simulator
        self._ledger = Ledger(request.delta)
        listed = oracle.n_states is not None and not _is_searched(oracle, request.method)
        self._rounds = [
            Rounds(kernel, request, simulator) for kernel in oracle.variants() if listed
        ]
        self._search: Search | None = None
        self._confirmed: Bounds | None = None
        self._alternatives: dict[str, Bounds] = {}
        self.obstacles: list[str] = []

    def carry_out(self) -> None:
        request, simulator = self._request, self._simulator
        if bias := self._oracle.known_bias or (self._oracle.parent or self._oracle).known_bias:
            raise Biased(bias)
        if self._oracle.record_length:
            recorded.narrow(self._rounds[0].whole, request, simulator)
            return
        simulator.budget = request.budget or math.inf
        seconds = request.max_time or (math.inf if request.budget else request.default_seconds)
        searchable = request.method == "auto" and self._oracle.parent is not None
        began = time.time()
        simulator.deadline = began + seconds * (_ROUNDS_SHARE if searchable else 1)
        try:
            self._explore()
        except OutOfTime:
            self.obstacles.append(_TIME_UP)
        simulator.deadline = began + seconds
        surrogate = bool(self._rounds) and self._oracle.scope != "sampler"
        if surrogate and self._looks_bad():
            self._confirm()
        if self._needs_search():
            self._run_search()
        if surrogate and self._confirmed is None:
            self._compare_builds()
        if request.budget:
            self._spend_the_rest()
            if surrogate and self._confirmed is None and self._looks_bad():
                self._confirm()

    def _left(self, share: float = 1) -> float:
        return share * (self._simulator.budget - self._simulator.spent)

    def _explore(self) -> None:
        request = self._request
        if request.budget and request.method not in ("auto", "exact") and not request.max_time:
            return
        pilots = Ledger(self._ledger.take(_PILOT_SHARE)) if request.budget else self._ledger
        allowance = self._left(_PILOT_SHARE) / max(len(self._rounds), 1)
        for rounds in self._rounds:
            rounds.explore(allowance, pilots)
            if rounds.verdict == "torpid" and rounds.whole.bounds.t_rel_upper == math.inf:
                break

    def _spend_the_rest(self) -> None:
        for number, rounds in enumerate(self._rounds):
            share = 1 / (len(self._rounds) - number)
            rounds.spend(int(self._left(share)), self._ledger.take(0.999 * share))

    def _needs_search(self) -> bool:
        oracle = self._oracle
        if not self._rounds or self._request.method != "auto":
            return not self._rounds
        if oracle.scope != "sampler":
            return self._proved() != "torpid"
        if self._proved() == "slow":
            # More draws would not do if the chain is in fact torpid.
            return self._request.judge_run and self._judged().t_rel_upper == math.inf
        unmeasured = not self._worst.judged.found and not self._request.budget
        return self._proved() is None and (
            oracle.log_pi is None or self._request.judge_run or unmeasured
        )

    def _run_search(self) -> None:
        simulator, budget = self._simulator, self._simulator.budget
        shared = bool(self._rounds and self._request.budget)
        delta = self._ledger.take(0.2 if shared else 0.9 if self._rounds else 1)
        self._search = Search(self._oracle.parent or self._oracle, self._request, simulator, delta)
        simulator.budget = simulator.spent + self._left(0.4) if shared else budget
        try:
            self._search.run()
        except OutOfBudget:
            self.obstacles.append("The budget did not cover the search for traps.")
        simulator.budget = budget

    def _looks_bad(self) -> bool:
        return self._worst.verdict == "torpid" or (
            self._worst.verdict == "slow" and self._slow_on_average()
        )

    def _confirm(self) -> None:
        self._confirmed = surrogates.confirm(
            self._worst, self._request, self._simulator, self._left(0.3), self._ledger
        )

    def _compare_builds(self) -> None:
        for label, other in self._worst.whole.oracle.alternatives().items():
            share = self._ledger.take(0.1)
            self._alternatives[label] = surrogates.remeasure(
                other, self._request, self._simulator, self._left(0.2), share
            )

    @property
    def _worst(self) -> Rounds:
        """The slowest of the kernels that the chains ran."""
        return max(
            self._rounds,
            key=lambda rounds: (
                rounds.verdict == "torpid",
                rounds.verdict == "slow",
                rounds.judged.bounds.t_rel_lower,
            ),
        )

    def _judged(self) -> Bounds:
        if self._confirmed is not None:
            return self._confirmed
        return slowest([rounds.judged.bounds for rounds in self._rounds])

    def _proved(self) -> str | None:
        verdict = self._request.goal.verdict(self._judged(), self._oracle.steps_per_draw)
        if verdict == "slow" and not self._slow_on_average():
            return None
        if verdict in ("torpid", "slow"):
            unconfirmed = self._oracle.scope != "sampler" and self._confirmed is None
            return None if unconfirmed or self._worst.verdict is None else verdict
        return verdict

    def _slow_on_average(self) -> bool:
        """One chain at a poor tuning need not spoil the ESS of the whole run."""
        times = [
            rounds.judged.bounds.tau_lower
            for rounds in self._rounds
            for _ in range(rounds.whole.oracle.n_chains)
        ]
        return sum(times) / len(times) > self._request.goal.tau_limit

    def findings(self) -> Findings:
        search, oracle = self._search, self._oracle
        # Nodes that missed a trap describe the wrong posterior.
        misled = search is not None and search.torpid and oracle.scope == "discrete part"
        found = (
            self._from_rounds()
            if self._rounds and not misled
            else blank(search.oracle if search and misled else oracle)
        )
        if search is not None:
            found = self._with_search(found, search)
        return replace(
            found,
            obstacles=(*dict.fromkeys(self.obstacles), *found.obstacles),
            n_transitions=self._simulator.spent,
        )

    def _from_rounds(self) -> Findings:
        worst, proved, facts = self._worst, self._proved(), chain_facts(self._oracle)
        names = dict.fromkeys(name for rounds in self._rounds for name in rounds.whole.found)
        shown = (
            worst.judged if proved in ("torpid", "slow") or worst.whole.cut is None else worst.whole
        )
        whole = slowest([rounds.whole.bounds for rounds in self._rounds])
        core = slowest([rounds.core_bounds for rounds in self._rounds])
        if self._confirmed is not None:
            whole = loosest([whole, self._confirmed]) if worst.judged is worst.whole else whole
            core = loosest([core, self._confirmed]) if worst.judged is worst.core else core
        return replace(
            blank(self._oracle),
            whole=whole,
            core=core,
            proved=proved,
            judged=self._judged(),
            judged_on_core=worst.judged is not worst.whole,
            by_estimator={
                name: slowest(
                    [
                        implied(rounds.whole.found.get(name, Bounds()), facts)
                        for rounds in self._rounds
                    ]
                )
                for name in names
            },
            history=worst.history,
            alternatives=self._alternatives,
            curve=worst.whole.curve,
            defect=shown.defect,
            witness=shown.witness(),
            minor_trap=worst.has_minor_trap,
            doubts=self._doubts_about_rounds(proved),
            obstacles=() if proved else (worst.what_would_decide,),
        )

    def _doubts_about_rounds(self, proved: str | None) -> tuple[str, ...]:
        oracle = self._oracle
        if oracle.scope == "sampler":
            within_reach = not self._request.judge_run and (oracle.n_states or 0) <= MAX_LISTED
            return ("The bounds do not decide.",) if within_reach else ()
        doubts = [surrogates.clash_with_run(oracle) if self._request.judge_run else None]
        if proved is None and self._slow_on_average():
            doubts.append("The surrogate looks slow, but that could not be confirmed.")
        return tuple(filter(None, doubts))

    def _with_search(self, found: Findings, search: Search) -> Findings:
        bounds = search.bounds
        if found.scope != "sampler":
            bounds = Bounds(t_mix_lower=bounds.t_mix_lower)
            found = (
                replace(found, whole=replace(found.whole, t_mix_upper=math.inf))
                if search.torpid
                else found
            )
        return replace(
            found,
            whole=tightest([found.whole, bounds]),
            proved="torpid" if search.torpid else found.proved,
            proved_by_search=search.torpid,
            judged=bounds if search.torpid else found.judged,
            judged_on_core=found.judged_on_core and not search.torpid,
            by_estimator={
                **found.by_estimator,
                **{
                    name: tightest(
                        [
                            found.by_estimator.get(name, Bounds()),
                            implied(own, chain_facts(search.oracle)),
                        ]
                    )
                    for name, own in search.found.items()
                },
            },
            witness=search.witness
            if search.torpid or search.doubt
            else found.witness or search.witness,
            minor_trap=found.minor_trap or search.minor_trap,
            restarts=search.restarts,
            doubts=(*filter(None, [search.doubt]), *found.doubts),
        )
