"""One kernel on its whole space, on its core, and on the part that the verdict goes by."""

import numpy as np

from pymc_gapdiag.bounds.cuts import core_of, mass_of
from pymc_gapdiag.bounds.evidence import Bounds, implied
from pymc_gapdiag.checks.tabulated import holds_the_run
from pymc_gapdiag.estimators.base import log_target
from pymc_gapdiag.estimators.table import Method
from pymc_gapdiag.oracles.base import LOST, Array
from pymc_gapdiag.oracles.capabilities import Recorded
from pymc_gapdiag.oracles.inputs.validation import positions_of
from pymc_gapdiag.oracles.subject import Kernel
from pymc_gapdiag.oracles.wrappers import Watched
from pymc_gapdiag.results.findings import Witness
from pymc_gapdiag.results.thresholds import MINOR_MASS
from pymc_gapdiag.results.verdicts import TOO_SLOW, Verdict

from .bracket import Bracket
from .request import Request

_MAX_MINOR_TRAPS = 8


class Subspaces:
    """Any two of the three may be the same bracket."""

    def __init__(self, kernel: Kernel, request: Request) -> None:
        self.kernel, self._request, oracle = kernel, request, kernel.oracle
        self.core = self.judged = self.whole = Bracket(
            oracle, request.goal, kernel.scope, kernel.run
        )
        self.history: list[tuple[int, float, float]] = []
        self.minor_traps = 0
        #: Their states as a mask, and the mass that they and those beyond the core may hold.
        self._set_aside: Array | bool = False
        self._spare = max(MINOR_MASS - (kernel.cut.mass_left_out if kernel.cut else 0), 0.0)
        #: The chains that are watched on a subset, and their states.
        self._subsets: dict[Bracket, Array] = {}
        wanted = request.judge_run or request.method in (None, Method.EXACT)
        self._has_core = wanted and oracle.log_pi is not None
        if self._has_core:
            self.core = self._watching(self._core_states())
            if request.judge_run and holds_the_run(kernel, self.members(self.core), request.goal):
                self.judged = self.core

    @property
    def verdict(self) -> Verdict | None:
        """Never ``torpid`` or ``slow`` on account of a minor trap in a run."""
        return None if self.judges_minor_trap else self.judged.verdict

    @property
    def judges_minor_trap(self) -> bool:
        judged = self.judged
        return self._request.judge_run and judged.verdict in TOO_SLOW and self._is_minor(judged)

    @property
    def has_minor_trap(self) -> bool:
        whole, core = self.whole, self.core
        stands_out = (
            core.verdict not in TOO_SLOW or whole.bounds.t_rel_lower > 2 * core.bounds.t_rel_upper
        )
        return bool(self.minor_traps) or (
            whole.verdict in TOO_SLOW and stands_out and self._is_minor(whole)
        )

    @property
    def core_bounds(self) -> Bounds:
        """Where the core was not measured, it is still no slower than the whole."""
        if self._has_core or self.whole.oracle.n_states == 1:
            return self.core.bounds
        return implied(_at_most(self.whole.bounds), self.whole.facts)

    def members(self, bracket: Bracket) -> Array:
        """Its states, by their numbers in the whole space."""
        return self._subsets[bracket] if bracket in self._subsets else np.arange(bracket.size)

    def witness(self, bracket: Bracket) -> Witness | None:
        witness = bracket.witness()
        if witness is None or bracket is self.whole:
            return witness
        inside = mass_of(self.members(bracket), log_target(self.whole.oracle))
        return witness._replace(unassigned=max(1 - inside, 0))

    def record(self, bracket: Bracket, spent: int) -> None:
        """Pass bounds between the chains, and take a minor trap out of the judged one."""
        if self.judges_minor_trap and self.minor_traps < _MAX_MINOR_TRAPS:
            self.minor_traps += 1
            self._set_trap_aside()
        whole = self.whole.bounds
        for part in self._subsets:
            part.inherited = _at_most(whole)
        # The time of a single state is a convention, and no evidence on the whole.
        if parts := [part.bounds for part in self._subsets if part.oracle.n_states != 1]:
            self.whole.inherited = Bounds(
                t_rel_lower=max(part.t_rel_lower for part in parts),
                poincare_lower=max(part.poincare_lower for part in parts),
            )
        if bracket is self.whole:
            self.history.append((spent, whole.t_rel_lower, whole.t_rel_upper))

    def _set_trap_aside(self) -> None:
        """The core takes in light states in the trap's place, so that no more is left out."""
        on_core = self.core is self.judged
        self._set_aside = self._trapped(self.judged)
        core = self._core_states()
        if on_core and holds_the_run(self.kernel, core, self._request.goal):
            self.core = self.judged = self._watching(core)
        else:
            self.judged = self._watching(np.flatnonzero(~self._set_aside))

    def _core_states(self) -> Array:
        log_pi = log_target(self.whole.oracle)
        rest = np.flatnonzero(~(aside := np.broadcast_to(self._set_aside, len(log_pi))))
        return rest[core_of(log_pi[rest], self._spare - np.exp(log_pi[aside]).sum())]

    def _trapped(self, bracket: Bracket) -> Array:
        """The states behind a bracket's lower bound, with those of all earlier traps."""
        trapped = np.full(self.whole.size, self._set_aside)
        trapped[self.members(bracket)[bracket.cut]] = True
        return trapped

    def _is_minor(self, bracket: Bracket) -> bool:
        if bracket.cut is None or bracket.defect == "periodic":
            return False
        states, run = self._trapped(bracket), self.kernel.run
        visited = run is not None and np.any(states[run] & (run != LOST))
        return not visited and mass_of(states, log_target(self.whole.oracle)) < self._spare

    def _watching(self, members: Array) -> Bracket:
        oracle = self.whole.oracle
        if len(members) == oracle.n_states:
            return self.whole
        part = (
            oracle.recorded_within(members)
            if isinstance(oracle, Recorded)
            else Watched(oracle, members)
        )
        run = self.kernel.run
        within = None if run is None else positions_of(members, self.whole.size)[run]
        bracket = Bracket(part, self._request.goal, self.kernel.scope, within)
        self._subsets[bracket] = members
        return bracket


def _at_most(whole: Bounds) -> Bounds:
    """Watching a chain on a subset can only widen its gap."""
    return Bounds(t_rel_upper=whole.t_rel_upper, poincare_upper=whole.poincare_upper)
