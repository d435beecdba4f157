"""The rounds of all the kernels that a run's chains used, read as one result."""

import math
from dataclasses import replace

import numpy as np

from pymc_gapdiag.bounds.declarations import LEVEL
from pymc_gapdiag.bounds.evidence import Bounds, implied, slowest, weakened
from pymc_gapdiag.checks import tabulated
from pymc_gapdiag.estimators.base import chain_facts
from pymc_gapdiag.oracles.base import MAX_LISTED
from pymc_gapdiag.oracles.subject import Kernel, Subject
from pymc_gapdiag.results.findings import Findings, FoundRegion, Witness
from pymc_gapdiag.results.thresholds import MINOR_MASS, NODE_ERRORS
from pymc_gapdiag.results.verdicts import TOO_SLOW, Cause, Failure, Scope, Verdict
from pymc_gapdiag.runtime.allowance import Allowance
from pymc_gapdiag.runtime.simulator import Simulator

from .advice import what_would_decide
from .bracket import Bracket
from .request import Request
from .rounds import Rounds
from .subspaces import Subspaces


def blank(subject: Subject) -> Findings:
    """What is known of a sampler before anything is measured."""
    oracle = subject.oracle
    listed = subject.kernels[0] if subject.kernels else Kernel(oracle)
    facts = chain_facts(oracle)
    trivial = implied(Bounds(), facts)
    return Findings(
        name=oracle.name,
        unit=oracle.unit,
        scope=subject.scope,
        chain=facts,
        whole=trivial,
        core=trivial,
        judged=trivial,
        cut_space=subject.is_cut,
        kernel_is_the_runs=subject.is_the_runs,
        tuning_cut_short=subject.tuning_cut_short,
        notes=(*listed.notes, *subject.notes),
        details={**listed.details, **subject.details},
        free_variables=subject.variables.types if subject.variables else {},
        n_states=float(oracle.n_states or math.nan),
    )


class Tunings:
    """The bounds are those of the slowest kernel."""

    def __init__(
        self, subject: Subject, request: Request, simulator: Simulator, allowance: Allowance
    ) -> None:
        self._subject, self._request, self._simulator = subject, request, simulator
        level = LEVEL / (2 * len(subject.kernels))
        self.rounds = [
            Rounds(kernel, request, simulator, allowance, level=level) for kernel in subject.kernels
        ]
        self._subspaces = [each.subspaces for each in self.rounds]
        #: For a surrogate: its judged bounds on fresh nodes, once a bad verdict was put to them.
        self.replicas: list[Bounds] | None = [] if subject.scope is Scope.SAMPLER else None
        self.alternatives: dict[str, Bounds] = {}

    @property
    def worst(self) -> Subspaces:
        def badness(subspaces: Subspaces) -> tuple:
            return (
                subspaces.verdict is Verdict.TORPID,
                subspaces.verdict is Verdict.SLOW,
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
            for _ in range(each.kernel.n_chains)
        ]
        slow = (
            self.worst.verdict is Verdict.SLOW
            and sum(times) / len(times) > self._request.goal.tau_limit
        )
        return slow or self.worst.verdict is Verdict.TORPID

    @property
    def confirmed(self) -> bool:
        return self.replicas is not None and self.looks_bad

    @property
    def proved(self) -> Verdict | None:
        verdict = self._request.goal.proved_by(self.judged, self._subject.oracle.steps_per_draw)
        return None if verdict in TOO_SLOW and not self.confirmed else verdict

    def findings(self) -> Findings:
        worst, proved, base = self.worst, self.proved, blank(self._subject)
        shown = worst.judged if proved in TOO_SLOW or worst.whole.cut is None else worst.whole
        replicas = self.replicas or []
        names = dict.fromkeys(name for each in self._subspaces for name in each.whole.found)
        witness, judge_run = worst.witness(shown), self._request.judge_run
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
            confirmed=self.confirmed,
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
            regions=self._regions(witness) if judge_run else (),
            minor_trap=worst.has_minor_trap,
            failures=(*self._doubts(), *(self._faults_of_the_run(witness) if judge_run else ())),
            needs_proof=not judge_run
            and base.scope is Scope.SAMPLER
            and base.n_states <= MAX_LISTED,
        )

    def _regions(self, witness: Witness | None) -> tuple[FoundRegion, ...]:
        """The two sides of a bottleneck, or else the whole table as one region."""
        worst, variables = self.worst, self._subject.variables
        if worst.whole.oracle.log_pi is None or worst.kernel.run is None:
            return ()
        if witness and (self.proved in TOO_SLOW or worst.has_minor_trap):
            more = witness.unassigned
            sides = zip(
                witness.mass, witness.occupancy, witness.mean, witness.sd, witness.mode, strict=True
            )
        elif self._subject.scope is Scope.SAMPLER:
            everywhere, more = np.ones(len(worst.kernel.run)), 0.0
            sides = iter([(1.0, everywhere, *worst.whole.describe(np.arange(worst.whole.size)))])  # type: ignore[assignment]
        else:
            return ()
        names, found = worst.whole.oracle.feature_names, []
        for mass, held, mean, sd, mode in sides:
            known = dict(zip(names, mode, strict=True))
            start = variables and np.array([known.get(each, np.nan) for each in variables.elements])
            least = mass * (1 - more)
            found.append(FoundRegion(names, mass, least, least + more, held, mean, sd, mode, start))
        return tuple(sorted(found, key=lambda each: -each.mass))

    def _doubts(self) -> list[Failure]:
        doubts = tabulated.left_out(self.worst.kernel)
        if self.proved:
            return doubts
        advice = what_would_decide(self.worst, self._request, self._simulator.spent)
        if self.worst.judges_minor_trap:
            doubts.append(Failure(Cause.SEARCH, advice, "A step with larger moves may free them."))
        elif self._subject.scope is Scope.SAMPLER:
            doubts.append(Failure(Cause.UNDECIDED, advice))
        elif self.looks_bad:
            finding = "The surrogate looks slow, but that could not be confirmed."
            doubts.append(Failure(Cause.SURROGATE, finding, "More draws may decide."))
        return doubts

    def _faults_of_the_run(self, witness: Witness | None) -> list[Failure]:
        if self._subject.oracle.log_pi is None:
            return []
        tau = self.judged.tau_upper if self.proved is Verdict.RAPID else 1
        faults = tabulated.wrong_mean(self.worst.kernel, tau)
        missed = witness.missed if witness and self.proved in TOO_SLOW else None
        if witness and missed is not None and witness.mass[missed] > MINOR_MASS:
            faults.append(Failure(Cause.MISSED_REGION))
        return faults


def _allowing_for_nodes(
    subspaces: Subspaces, bracket: Bracket, bounds: Bounds | None = None
) -> Bounds:
    """A surrogate's intervals, widened by the error of the flow across its narrowest cut."""
    bounds, cut, states = bounds or bracket.bounds, bracket.cut, subspaces.members
    if cut is None or cut.all():
        return bounds
    error = subspaces.kernel.flow_error(states(bracket)[cut], states(bracket)[~cut])
    if not error:
        return bounds
    factor = math.exp(NODE_ERRORS * error)
    scaled = {
        name: value / factor if name.endswith("lower") else value * factor
        for name, value in vars(bounds).items()
    }
    return implied(Bounds(**scaled), bracket.facts)
