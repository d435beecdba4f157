"""The rounds of all the kernels that a run's chains used, read as one result."""

from dataclasses import replace

from pymc_gapdiag.bounds.evidence import BAD, Bounds, implied, slowest, weakened
from pymc_gapdiag.bounds.findings import Findings
from pymc_gapdiag.oracles.base import MAX_LISTED, Oracle
from pymc_gapdiag.simulation.simulator import Simulator

from . import surrogates
from .advice import what_would_decide
from .base import blank
from .chains import Chains
from .request import Request
from .rounds import Rounds


class Tunings:
    """The figures are those of the slowest kernel."""

    def __init__(self, oracle: Oracle, request: Request, simulator: Simulator) -> None:
        self._oracle, self._request, self._simulator = oracle, request, simulator
        self.rounds = [Rounds(kernel, request, simulator) for kernel in oracle.variants()]
        self._chains = [each.chains for each in self.rounds]
        #: For a surrogate: its judged bounds on fresh nodes, once a bad verdict was put to them.
        self.replicas: list[Bounds] | None = [] if oracle.scope == "sampler" else None
        self.alternatives: dict[str, Bounds] = {}

    @property
    def worst(self) -> Chains:
        def badness(chains: Chains) -> tuple:
            return (
                chains.verdict == "torpid",
                chains.verdict == "slow",
                chains.judged.bounds.t_rel_lower,
            )

        return max(self._chains, key=badness)

    @property
    def judged(self) -> Bounds:
        return weakened(slowest(each.judged.bounds for each in self._chains), self.replicas or [])

    @property
    def looks_bad(self) -> bool:
        """One chain at a poor tuning need not spoil the ESS of the whole run."""
        times = [
            each.judged.bounds.tau_lower
            for each in self._chains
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
        names = dict.fromkeys(name for each in self._chains for name in each.whole.found)
        advice = what_would_decide(worst, self._request, self._simulator.spent)
        return replace(
            base,
            whole=weakened(
                slowest(each.whole.bounds for each in self._chains),
                replicas if worst.judged is worst.whole else [],
            ),
            core=weakened(
                slowest(each.core_bounds for each in self._chains),
                replicas if worst.judged is worst.core else [],
            ),
            proved=proved,
            judged=self.judged,
            judged_on_core=worst.judged is not worst.whole,
            by_estimator={
                name: slowest(
                    implied(each.whole.found.get(name, Bounds()), base.chain)
                    for each in self._chains
                )
                for name in names
            },
            history=worst.history,
            alternatives=self.alternatives,
            curve=worst.whole.curve,
            defect=shown.defect,
            witness=shown.witness(),
            minor_trap=worst.has_minor_trap,
            doubts=self._doubts(),
            obstacles=() if proved or base.scope != "sampler" else (advice,),
        )

    def _doubts(self) -> tuple[str, ...]:
        oracle, judge_run = self._oracle, self._request.judge_run
        if oracle.scope == "sampler":
            # Where a worst-case answer was asked for and can be had, restarts are no substitute.
            answerable = not judge_run and (oracle.n_states or 0) <= MAX_LISTED
            return ("The bounds do not decide.",) if answerable else ()
        doubts = [surrogates.clash_with_run(oracle) if judge_run else None]
        if self.looks_bad and self.proved is None:
            doubts.append("The surrogate looks slow, but that could not be confirmed.")
        return tuple(filter(None, doubts))
