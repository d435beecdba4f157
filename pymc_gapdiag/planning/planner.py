"""The planner: it divides δ, the budget and the time between the rounds and the search."""

import math
from dataclasses import replace

import numpy as np

from pymc_gapdiag.bounds.evidence import Bounds, implied, tightest
from pymc_gapdiag.checks import burn_in
from pymc_gapdiag.estimators import exact, ucpi
from pymc_gapdiag.estimators.base import Biased, blank, chain_facts
from pymc_gapdiag.oracles import clock
from pymc_gapdiag.oracles.base import MAX_LISTED, Array, LeftTarget, Oracle
from pymc_gapdiag.results.findings import Draws, Findings
from pymc_gapdiag.results.thresholds import LEAST_DRAWS
from pymc_gapdiag.results.verdicts import Cause, Failure
from pymc_gapdiag.runtime.simulator import OutOfBudget, Simulator
from pymc_gapdiag.search.traps import Search

from . import recorded, surrogates
from .request import LISTED_METHODS, SEARCH_METHODS, Ledger, Request
from .tunings import Tunings

#: With a budget, the share of it and of δ that the pilot rounds may take.
_PILOT_SHARE = 0.12
#: The share of the time after which the rounds make way for the search.
_ROUNDS_SHARE = 0.7
_TIME_UP = Failure(
    Cause.TIME_LIMIT, "The time limit was reached.", "A larger max_time gives it longer."
)
_FIXED_PROBES = 16


def investigate(oracle: Oracle, request: Request, simulator: Simulator) -> Findings:
    """Measure a sampler. Bounds of completed stages survive a time limit or an interrupt."""
    _refuse_unsuitable(oracle, request.method)
    plan = _Plan(oracle, request, simulator)
    try:
        with clock.within(request.seconds):
            plan.carry_out()
    except (Biased, LeftTarget) as error:
        return replace(blank(oracle), bias=str(error), n_transitions=simulator.spent)
    except clock.OutOfTime:
        plan.obstacles.append(_TIME_UP)
    except KeyboardInterrupt:
        plan.obstacles.append(Failure(Cause.INTERRUPTED, "The check was interrupted."))
    return plan.findings()


def published_ucpi(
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
        failures=(
            Failure(
                Cause.UNDECIDED,
                "UCPI bounds from above only; mixing_bounds is tighter, and two-sided.",
            ),
        ),
        cut_space=_is_cut(oracle),
        n_transitions=simulator.spent,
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
        raise ValueError(" ".join([cause, *oracle.notes]))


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
        self._listed = Tunings(oracle, request, simulator) if listed else None
        self._search: Search | None = None
        self.obstacles: list[Failure] = []

    def carry_out(self) -> None:
        oracle, request, listed = self._oracle, self._request, self._listed
        if bias := (oracle.parent or oracle).known_bias:
            raise Biased(bias)
        if listed and oracle.record_length:
            recorded.narrow(listed.worst, request, self._simulator)
            return
        self._simulator.budget = request.budget or math.inf
        if listed is None:
            self._run_search(1, 1)
            return
        searchable = _is_cut(oracle) or (request.method == "auto" and oracle.parent is not None)
        with clock.within(request.seconds * (_ROUNDS_SHARE if searchable else 1)):
            self._explore(listed)
        self._confirm(listed)
        if self._needs_search(listed):
            self._run_search(*((0.4, 0.2) if request.budget else (1, 0.7)))
        if listed.proved != "torpid":
            self._compare_builds(listed)
        if request.budget:
            self._spend_the_rest(listed)
            self._confirm(listed)

    def _left(self, share: float = 1) -> float:
        return share * (self._simulator.budget - self._simulator.spent)

    def _explore(self, listed: Tunings) -> None:
        request = self._request
        if request.budget and request.method not in ("auto", "exact") and not request.max_time:
            return
        pilots = Ledger(self._ledger.take(_PILOT_SHARE)) if request.budget else self._ledger
        allowance = self._left(_PILOT_SHARE) / len(listed.rounds)
        try:
            for rounds in listed.rounds:
                rounds.explore(allowance, pilots)
                subspaces = rounds.subspaces
                if subspaces.verdict == "torpid" and subspaces.whole.bounds.t_rel_upper == math.inf:
                    break
        except clock.OutOfTime:
            self.obstacles.append(_TIME_UP)

    def _spend_the_rest(self, listed: Tunings) -> None:
        for number, rounds in enumerate(listed.rounds):
            share = 1 / (len(listed.rounds) - number)
            # A surrogate may yet have to be confirmed.
            spendable = (
                0.9 if listed.replicas is None and self._oracle.scope == "discrete part" else 1
            )
            rounds.spend(int(self._left(spendable * share)), self._ledger.take(spendable * share))

    def _needs_search(self, listed: Tunings) -> bool:
        request, proved = self._request, listed.proved
        if _is_cut(self._oracle) and (request.judge_run or request.method == "auto"):
            return proved != "torpid"
        if request.method != "auto":
            return False
        if self._oracle.scope != "sampler":
            return proved != "torpid"
        if proved == "slow":
            # More draws would not do if the chain is in fact torpid.
            return request.judge_run and listed.judged.t_rel_upper == math.inf
        out_of_reach = listed.judged.poincare_upper == math.inf and not request.budget
        return proved is None and (self._oracle.log_pi is None or request.judge_run or out_of_reach)

    def _run_search(self, budget_share: float, delta_share: float) -> None:
        simulator, budget = self._simulator, self._simulator.budget
        sampler = self._oracle.parent or self._oracle
        if self._request.judge_run and _run_of(sampler).shape[1] < LEAST_DRAWS:
            return
        # The search for what a cut left out is free to use any proof.
        request = replace(self._request, method="auto") if self._listed else self._request
        self._search = Search(sampler, request, simulator, self._ledger.take(delta_share))
        simulator.budget = simulator.spent + self._left(budget_share)
        try:
            self._search.run(exhaust_budget=self._listed is None and budget < math.inf)
        except OutOfBudget as error:
            finding = f"The budget did not cover the search for traps. {error}"
            self.obstacles.append(Failure(Cause.BUDGET, finding, "A larger budget lets it finish."))
        simulator.budget = budget

    def _confirm(self, listed: Tunings) -> None:
        """Put a surrogate's bad verdict to fresh nodes."""
        if listed.replicas is None and listed.looks_bad:
            listed.replicas = [
                self._remeasure(each, 0.1) for each in listed.worst.whole.oracle.replicas()
            ]

    def _compare_builds(self, listed: Tunings) -> None:
        for label, other in listed.worst.whole.oracle.alternatives().items():
            listed.alternatives[label] = self._remeasure(other, 0.2)

    def _remeasure(self, oracle: Oracle, share: float) -> Bounds:
        arguments = (self._request, self._simulator, self._left(share), self._ledger.take(0.1))
        return surrogates.remeasure(oracle, *arguments)

    def findings(self) -> Findings:
        search = self._search
        found = (
            self._listed.findings() if self._listed else blank(self._oracle.parent or self._oracle)
        )
        if search is not None:
            # Nodes or a cut that missed a region describe the wrong posterior.
            partial = found.scope == "discrete part" or _is_cut(self._oracle)
            misled = partial and (search.proofs.torpid or search.missed_mass)
            found = _with_search(blank(search.oracle) if misled else found, search)
        details = self._oracle.details
        return replace(
            found,
            failures=(*dict.fromkeys(self.obstacles), *found.failures),
            draws=self._draws(),
            of_users_run=self._request.judge_run,
            cut_space=_is_cut(self._oracle),
            kernel_is_the_runs=not any("idata" in note for note in self._oracle.notes),
            tuning_cut_short="tuning_cut_to" in details,
            n_transitions=self._simulator.spent,
        )

    def _draws(self) -> Draws | None:
        sampler = self._oracle.parent or self._oracle
        if self._request.judge_run:
            return _described(sampler, _run_of(sampler), burn_in.lengths(self._oracle))
        if self._search is None or self._search.restarts is None:
            return None
        run = self._search.judged_run
        return _described(sampler, run, np.zeros(len(run), dtype=int))


def _is_cut(oracle: Oracle) -> bool:
    return oracle.scope == "sampler" and "cut" in oracle.details


def _run_of(oracle: Oracle) -> Array:
    assert oracle.run is not None
    return oracle.run


def _described(oracle: Oracle, run: Array, burn_in: Array) -> Draws:
    values = oracle.features(np.concatenate(run))
    integer, constant = oracle.integer_features(), _is_constant(values)
    fixed = np.zeros_like(constant)
    if np.any(constant & ~integer):
        starts = oracle.dispersed_starts(_FIXED_PROBES, np.random.default_rng(0))
        fixed = _is_constant(np.vstack([values[:1], oracle.features(starts)]))
    features = values.reshape(*run.shape[:2], -1)
    return Draws(features, oracle.feature_names, integer, constant, fixed, burn_in)


def _is_constant(values: Array) -> Array:
    """Up to rounding."""
    return np.ptp(values, axis=0) <= 1e-15 * np.abs(values).max(axis=0)


def _with_search(found: Findings, search: Search) -> Findings:
    proofs, facts = search.proofs, chain_facts(search.oracle)
    power = facts.steps_per_draw // found.chain.steps_per_draw

    def of_reported_chain(proved: Bounds) -> Bounds:
        """The search runs single steps of the real sampler, and not a power or a surrogate."""
        if found.scope == "sampler" and power == 1:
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
        restarts=search.restarts,
        failures=(*filter(None, [search.failure]), *found.failures),
    )
    if not proofs.torpid:
        return found
    return replace(
        found, proved="torpid", proved_by_search=True, judged=bounds, judged_on_core=False
    )
