"""When the bulk relaxation time is measured, on which chain, and when it is withheld."""

import math
from collections.abc import Sequence
from dataclasses import replace

from pymc_gapdiag.estimators.coupling.estimator import Coupling, obstacle
from pymc_gapdiag.estimators.coupling.starts import Weighted
from pymc_gapdiag.estimators.table import Method
from pymc_gapdiag.oracles.base import Array
from pymc_gapdiag.oracles.subject import Subject
from pymc_gapdiag.results.bulk import Basis, Bulk, Gap
from pymc_gapdiag.results.decision import decide
from pymc_gapdiag.results.findings import Findings
from pymc_gapdiag.results.verdicts import LIMITS, TOO_SLOW, Scope
from pymc_gapdiag.runtime.allowance import Allowance, Share
from pymc_gapdiag.runtime.simulator import Simulator

from .request import Request


class BulkStage:
    def __init__(
        self, subject: Subject, request: Request, simulator: Simulator, allowance: Allowance
    ) -> None:
        self._subject, self._request = subject, request
        self._simulator, self._allowance = simulator, allowance
        self._named = request.method is Method.COUPLING
        self._basis = Basis.UNSEARCHED if self._named else Basis.SEARCHED
        if subject.scope is Scope.SAMPLER and not subject.is_cut:
            self._basis = self._basis if subject.oracle.log_pi is None else Basis.LISTED
        self._couplings: list[Coupling] = []

    def is_due(self, found: Findings) -> bool:
        return self._applies(found) and self._instead(found) is None

    def _applies(self, found: Findings) -> bool:
        asked = self._named or self._request.method is None
        return asked and not (found.biased or obstacle(self._subject.sampler))

    def _instead(self, found: Findings) -> Bulk | None:
        """What stands in place of the coupling's result, if anything does."""
        decision, upper = decide(found, self._request.goal), found.whole.t_rel_upper
        if not self._named and found.scope is Scope.SAMPLER and upper < math.inf:
            if found.chain.reversible and not found.cut_space:
                return Bulk(Basis.LISTED, upper=max(math.ceil(upper), 1))
            return Bulk(self._basis, gap=Gap.NOT_RUN)
        if not self._named and decision.verdict in TOO_SLOW:
            return Bulk(self._basis, gap=Gap.NOT_RUN)
        if self._basis is Basis.LISTED:
            return None
        if set(decision.causes) - LIMITS:
            return Bulk(self._basis, gap=Gap.WITHHELD)
        if not self._named and found.starts is None:
            return Bulk(self._basis, gap=Gap.NOT_RUN)
        return None

    def run(self, run: Array | None, regions: Sequence[Weighted], reached: Array | None) -> None:
        """All three are in the states of the sampler on its full space."""
        subject, goal, allowance = self._subject, self._request.goal, self._allowance
        if self._basis is not Basis.LISTED:
            # The bound is outside the guarantee of δ, and so takes none from the others.
            own = Allowance(self._simulator, self._request.delta, allowance.transitions)
            self._couplings.append(
                Coupling(subject.sampler, self._basis, goal, self._simulator, own)
            )
            self._couplings[-1].measure(run, regions, reached)
            return
        for number, kernel in enumerate(subject.kernels):
            share = 1 / (len(subject.kernels) - number)
            part = allowance.split(Share(share, share))
            self._couplings.append(Coupling(kernel.base, self._basis, goal, self._simulator, part))
            self._couplings[-1].measure(None)

    def withhold(self) -> None:
        """A region of real mass has turned up that was not among the starts."""
        for coupling in self._couplings:
            coupling.withhold()

    @property
    def unlike_run(self) -> bool:
        return any(coupling.unlike_run for coupling in self._couplings)

    @property
    def stragglers(self) -> Array | None:
        """The ends of pairs that would not meet, where a search may make use of them."""
        searched = self._basis is Basis.SEARCHED and self._couplings
        return self._couplings[0].stragglers if searched else None

    def result(self, found: Findings) -> Bulk | None:
        if not self._applies(found):
            return None
        if bulk := self._instead(found):
            return bulk
        kernels = self._subject.kernels if self._basis is Basis.LISTED else ()
        if len(self._couplings) < max(len(kernels), 1):
            return Bulk(self._basis, gap=Gap.CUT_SHORT)
        bulks = [each.bulk for each in self._couplings]
        slowest = replace(
            max(bulks, key=lambda each: each.upper), lower=max(each.lower for each in bulks)
        )
        return slowest.of_power(self._subject.sampler.steps_per_draw // found.chain.steps_per_draw)
