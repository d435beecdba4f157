"""The rounds of all the kernels that a run's chains used, read as one result."""

import math
from dataclasses import replace

from pymc_gapdiag.bounds.evidence import BAD, Bounds, implied, slowest, weakened
from pymc_gapdiag.checks import tabulated
from pymc_gapdiag.estimators.base import blank
from pymc_gapdiag.oracles.base import MAX_LISTED, Oracle
from pymc_gapdiag.results.findings import Findings, Witness
from pymc_gapdiag.results.thresholds import MINOR_MASS, NODE_ERRORS
from pymc_gapdiag.results.verdicts import Cause, Failure
from pymc_gapdiag.runtime.simulator import Simulator

from .advice import what_would_decide
from .bracket import Bracket
from .request import Request
from .rounds import Rounds
from .subspaces import Subspaces


class Tunings:
    """The figures are those of the slowest kernel."""

    def __init__(self, oracle: Oracle, request: Request, simulator: Simulator) -> None:
        self._oracle, self._request, self._simulator = oracle, request, simulator
        self.rounds = [Rounds(kernel, request, simulator) for kernel in oracle.variants()]
        self._subspaces = [each.subspaces for each in self.rounds]
        #: For a surrogate: its judged bounds on fresh nodes, once a bad verdict was put to them.
        self.replicas: list[Bounds] | None = [] if oracle.scope == "sampler" else None
        self.alternatives: dict[str, Bounds] = {}

    @property
    def worst(self) -> Subspaces:
        def badness(subspaces: Subspaces) -> tuple:
            return (
                subspaces.verdict == "torpid",
                subspaces.verdict == "slow",
                subspaces.judged.bounds.t_rel_lower,
            )

        return max(self._subspaces, key=badness)

    @property
    def judged(self) -> Bounds:
        return weakened(
            slowest(_allowing_for_nodes(each, each.judged) for each in self._subspaces),
            self.replicas or [],
        )

    @property
    def looks_bad(self) -> bool:
        """One chain at a poor tuning need not spoil the ESS of the whole run."""
        times = [
            each.judged.bounds.tau_lower
            for each in self._subspaces
            for _ in range(each.whole.oracle.n_chains)
        ]
        slow = (
            self.worst.verdict == "slow" and sum(times) / len(times) > self._request.goal.tau_limit
        )
        return slow or self.worst.verdict == "torpid"

    @property
    def proved(self) -> str | None:
        verdict = self._request.goal.verdict(self.judged, self._oracle.steps_per_draw)
        return None if verdict in BAD and (self.replicas is None or not self.looks_bad) else verdict

    def findings(self) -> Findings:
        worst, proved, base = self.worst, self.proved, blank(self._oracle)
        shown = worst.judged if proved in BAD or worst.whole.cut is None else worst.whole
        replicas = self.replicas or []
        names = dict.fromkeys(name for each in self._subspaces for name in each.whole.found)
        witness, judge_run = shown.witness(), self._request.judge_run
        return replace(
            base,
            whole=weakened(
                slowest(_allowing_for_nodes(each, each.whole) for each in self._subspaces),
                replicas if worst.judged is worst.whole else [],
            ),
            core=weakened(
                slowest(
                    _allowing_for_nodes(each, each.core, each.core_bounds)
                    for each in self._subspaces
                ),
                replicas if worst.judged is worst.core else [],
            ),
            proved=proved,
            judged=self.judged,
            judged_on_core=worst.judged is not worst.whole,
            by_estimator={
                name: slowest(
                    implied(each.whole.found.get(name, Bounds()), base.chain)
                    for each in self._subspaces
                )
                for name in names
            },
            history=worst.history,
            alternatives=self.alternatives,
            curve=worst.whole.curve,
            defect=shown.defect,
            witness=witness,
            minor_trap=worst.has_minor_trap,
            failures=(*self._doubts(), *(self._faults_of_the_run(witness) if judge_run else ())),
            needs_proof=not judge_run
            and base.scope == "sampler"
            and (self._oracle.n_states or 0) <= MAX_LISTED,
        )

    def _doubts(self) -> list[Failure]:
        doubts = tabulated.left_out(self._oracle)
        if self.proved:
            return doubts
        advice = what_would_decide(self.worst, self._request, self._simulator.spent)
        if self.worst.judges_minor_trap:
            doubts.append(Failure(Cause.SEARCH, advice, "A step with larger moves may free them."))
        elif self._oracle.scope == "sampler":
            doubts.append(Failure(Cause.UNDECIDED, advice))
        elif self.looks_bad:
            finding = "The surrogate looks slow, but that could not be confirmed."
            doubts.append(Failure(Cause.SURROGATE, finding, "More draws may decide."))
        return doubts

    def _faults_of_the_run(self, witness: Witness | None) -> list[Failure]:
        if self._oracle.log_pi is None:
            return []
        tau = self.judged.tau_upper if self.proved == "rapid" else 1
        faults = tabulated.wrong_mean(self._oracle, tau)
        missed = witness.missed if witness and self.proved in BAD else None
        if witness and missed is not None and witness.mass[missed] > MINOR_MASS:
            advice = "Use a step with larger moves, or take far more draws."
            faults.append(Failure(Cause.MISSED_REGION, advice=advice))
        return faults


def _allowing_for_nodes(
    subspaces: Subspaces, bracket: Bracket, bounds: Bounds | None = None
) -> Bounds:
    """A surrogate's intervals, widened by the error of the flow across its narrowest cut."""
    bounds, cut, states = bounds or bracket.bounds, bracket.cut, subspaces.members
    if cut is None or cut.all() or bracket.oracle.scope == "sampler":
        return bounds
    error = subspaces.whole.oracle.flow_error(states(bracket)[cut], states(bracket)[~cut])
    if not error:
        return bounds
    factor = math.exp(NODE_ERRORS * error)
    scaled = {
        name: value / factor if name.endswith("lower") else value * factor
        for name, value in vars(bounds).items()
    }
    return implied(Bounds(**scaled), bracket.facts)
