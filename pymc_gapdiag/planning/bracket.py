"""The interval of one listed chain, and the rounds that narrow it."""

import math
from typing import Any

import numpy as np

from pymc_gapdiag.bounds.cuts import mass_of, sweep_cut
from pymc_gapdiag.bounds.evidence import Bounds, Defect, implied, tightest
from pymc_gapdiag.bounds.returns import ReturnCurve
from pymc_gapdiag.estimators import conductance, exact, ucpi
from pymc_gapdiag.estimators.base import Evidence, Hints, SlowMode, chain_facts, log_target
from pymc_gapdiag.estimators.table import Method
from pymc_gapdiag.oracles import clock
from pymc_gapdiag.oracles.base import LOST, Array, Oracle
from pymc_gapdiag.results.findings import MassKind, Witness
from pymc_gapdiag.results.goal import Goal
from pymc_gapdiag.results.verdicts import Scope, Verdict
from pymc_gapdiag.runtime.allowance import Allowance
from pymc_gapdiag.runtime.simulator import Simulator

#: M·γ at which the flow bound lies about 1.5 times above the truth.
TIGHT_CROSSINGS = 110

#: From this many states on, a round aims at the verdict and not at a tight interval.
HUGE = 2**17

_UCPI_SHARE = 0.04
_LOWER_SHARE = 0.1
_ENOUGH_PATHS = 2**15
_SPREAD_MASS = 0.1
_DESCRIBED_STATES = 2**12


class Bracket:
    """Collects the evidence on one chain."""

    def __init__(
        self, oracle: Oracle, goal: Goal, scope: Scope = Scope.SAMPLER, run: Array | None = None
    ) -> None:
        """``run`` holds the user's draws as this chain's states."""
        self.scope, self.run = scope, run
        self.oracle, self.goal, self.facts = oracle, goal, chain_facts(oracle)
        self.size = oracle.n_states or 0
        self.found: dict[str, Bounds] = (
            {Method.EXACT: exact.of_one_state(oracle)} if self.size == 1 else {}
        )
        #: What the evidence on a related chain implies for this one.
        self.inherited = Bounds()
        self.curve: ReturnCurve | None = None
        self.cut: Array | None = None
        self.defect: Defect | None = None
        self.modes: tuple[SlowMode, ...] = ()
        #: The steps of the latest round, and the seconds that it took.
        self.steps, self.seconds = 0, 0.0
        self._cut_strength = (-1.0, -1.0)
        self._late_start: Array | None = None

    @property
    def bounds(self) -> Bounds:
        """Everything together. Should intervals fail to meet, only an exact one is kept."""
        together = implied(tightest([self.inherited, *self.found.values()]), self.facts)
        return (
            implied(self.found.get(Method.EXACT, Bounds()), self.facts)
            if together.contradictory
            else together
        )

    @property
    def verdict(self) -> Verdict | None:
        return self.goal.proved_by(self.bounds, self.oracle.steps_per_draw)

    @property
    def has_enough_ess(self) -> bool:
        return self.bounds.tau_upper <= self.goal.tau_limit

    @property
    def undecided(self) -> bool:
        """A surrogate has no good verdict to reach, so only a possible trap keeps it open."""
        return (
            self.verdict is None
            and not self.has_enough_ess
            and (self.scope is Scope.SAMPLER or self.estimate == math.inf)
        )

    @property
    def can_simulate(self) -> bool:
        """Whether any estimator can learn from samples of this chain."""
        return self.size != 1 and (self.oracle.log_pi is not None or not ucpi.obstacle(self.oracle))

    @property
    def estimate(self) -> float:
        return max((mode.time for mode in self.modes), default=math.inf)

    @property
    def tight_steps(self) -> float:
        """The steps at which the flow bound should be tight, by the latest estimate."""
        return TIGHT_CROSSINGS * self.size * max(self.estimate, 1)

    def add(self, name: str, evidence: Evidence) -> None:
        before = self.found.get(name, Bounds())
        self.found[name] = tightest([before, evidence.bounds])
        self.modes, self.defect = evidence.modes or self.modes, evidence.defect or self.defect
        if evidence.curve and evidence.bounds.singular_upper <= before.singular_upper:
            self.curve = evidence.curve
        own = implied(evidence.bounds, self.facts)
        if (
            evidence.cut is not None
            and (strength := (own.t_mix_lower, own.t_rel_lower)) > self._cut_strength
        ):
            self.cut, self._cut_strength = evidence.cut, strength

    def add_burn_in(self, bounds: Bounds, start: Array) -> None:
        """``start`` holds the features of the state that the lower bound is of."""
        before = self.verdict
        self.add("burn_in", Evidence(bounds))
        if self.verdict is Verdict.TORPID is not before:
            self._late_start = start

    def measure(
        self, method: Method, simulator: Simulator, allowance: Allowance, **hints: Any
    ) -> None:
        self.add(
            method, method.measure(self.oracle, simulator, allowance, Hints(self.goal, **hints))
        )

    def narrow(
        self,
        method: Method | None,
        simulator: Simulator,
        allowance: Allowance,
        *,
        judged: bool,
        shown: bool,
    ) -> None:
        """One round of a named method, or of all that apply, with UCPI if it is ``shown``."""
        began, cost = clock.now(), self.oracle.cost
        steps, method = allowance.steps(cost), Method.UCPI if self.oracle.log_pi is None else method
        if method is None:
            self._narrow_both_sides(simulator, allowance, judged and self.undecided, shown)
        elif method.estimator.gives == "upper":
            self.measure(method, simulator, allowance, time=self.estimate)
        else:
            self.modes = self.pilot(simulator, allowance.capped(transitions=steps // 2 * cost))
            self.from_below(method, simulator, allowance.capped(transitions=steps // 2 * cost))
        self.steps, self.seconds = steps, clock.now() - began

    def pilot(
        self, simulator: Simulator, allowance: Allowance, *, poincare: bool = True
    ) -> tuple[SlowMode, ...]:
        """Slow functions to test. The pilot's own bound is not used, so it takes no δ."""
        hints = Hints(self.goal, poincare=poincare)
        return Method.FLOW.measure(self.oracle, simulator, allowance, hints).modes

    def _narrow_both_sides(
        self, simulator: Simulator, allowance: Allowance, undecided: bool, shown: bool
    ) -> None:
        oracle, steps, delta = self.oracle, allowance.steps(self.oracle.cost), allowance.delta

        def part(method: Method, steps: int) -> tuple[Method, Simulator, Allowance]:
            share = method.estimator.share * delta
            return method, simulator, allowance.grant(share, steps * oracle.cost)

        with_ucpi = shown and not ucpi.obstacle(oracle)
        for_ucpi = int(_UCPI_SHARE * steps) if with_ucpi else 0
        if for_ucpi < 20 * self.size:
            for_ucpi = 0
        # The flow bound needs steps in proportion to the states, and the lower bounds do not.
        lower_share = 0.4 if steps > 4 * self.tight_steps else _LOWER_SHARE
        for_lower = int(min(lower_share * steps, _ENOUGH_PATHS * 2 * max(self.estimate, 2)))
        if self.steps and self.estimate == math.inf and undecided:
            # The last graph fell apart, so a trap is likelier than a finite upper bound.
            for_lower = steps // 3
        if not oracle.reversible:
            for_lower = min(for_lower + for_lower // 2, steps // 2)
        may_be_slow = self.steps and 2 * self.estimate - 1 > self.goal.tau_limit
        for_variance = steps // 4 if undecided and may_be_slow and not oracle.reversible else 0
        for_flow = steps - for_ucpi - for_lower - for_variance
        # A huge space has room for one graph only, and the verdict goes by the Poincaré time.
        absolute = not undecided or self.size < HUGE
        hints: dict[str, Any] = {"time": self.estimate, "absolute": absolute, "poincare": undecided}
        self.measure(*part(Method.FLOW, for_flow), **hints)
        for_smooth = for_lower * 3 // 4 if self._slow_function_is_spread() else 0
        self.from_below(*part(Method.CONDUCTANCE, for_lower - for_smooth))
        if for_smooth:
            self.from_below(*part(Method.RAYLEIGH, for_smooth))
        if for_variance:
            self.from_below(*part(Method.VARIANCE, for_variance))
        if with_ucpi:
            self.measure(*part(Method.UCPI, for_ucpi))

    def try_closed(self, inside: Array, simulator: Simulator, allowance: Allowance) -> None:
        """Measure a set that looks closed, with far fewer steps than a round would give it."""
        evidence = conductance.of_closure(self.oracle, simulator, allowance, inside)
        self.add(Method.CONDUCTANCE, evidence)

    def _slow_function_is_spread(self) -> bool:
        """Walks from π see a smooth function well, but hardly ever start in a small trap."""
        if self.estimate == math.inf:
            return False
        log_pi = log_target(self.oracle)
        return all(
            mass_of(sweep_cut(mode.direction, log_pi), log_pi) > _SPREAD_MASS for mode in self.modes
        )

    def from_below(self, method: Method, simulator: Simulator, allowance: Allowance) -> None:
        """Test the slow functions of the latest pilot on fresh samples."""
        cost, count = self.oracle.cost, max(len(self.modes), 1)
        each = allowance.delta / count, allowance.steps(cost) // count * cost
        for mode in self.modes:
            self.measure(method, simulator, allowance.grant(*each), mode=mode)

    def witness(self) -> Witness | None:
        """The best cut so far, or the start that is slow to arrive, in the user's words."""
        trapped = (self.bounds.t_rel_lower - 1) * math.log(2) >= self.goal.draws
        if self._late_start is not None and not trapped and self.defect is None:
            return self._beside_the_target(self._late_start)
        if self.cut is None or self.cut.all():
            return None
        log_pi, run = log_target(self.oracle), self.run
        sides = np.array([self.cut, ~self.cut])
        described = np.array([self.describe(np.flatnonzero(side)) for side in sides])
        occupancy = (
            np.empty((2, 0)) if run is None else (sides[:, run] & (run != LOST)).mean(axis=-1)
        )
        masses = np.array([mass_of(side, log_pi) for side in sides])
        kind: MassKind = "exact" if self.scope is Scope.SAMPLER else "estimate"
        mean, sd, mode = described.swapaxes(0, 1)
        return Witness(self.oracle.feature_names, mean, sd, mode, masses, kind, occupancy)

    def _beside_the_target(self, start: Array) -> Witness:
        described = np.array([(start, 0 * start, start), self.describe(np.arange(self.size))])
        mean, sd, mode = described.swapaxes(0, 1)
        names, masses = self.oracle.feature_names, np.full(2, np.nan)
        return Witness(names, mean, sd, mode, masses, "unknown", np.empty((2, 0)))

    def describe(self, states: Array) -> tuple[Array, Array, Array]:
        log_weights = log_target(self.oracle)[states]
        weights = np.exp(log_weights - log_weights.max())
        if len(states) > _DESCRIBED_STATES:
            quantiles = (np.arange(_DESCRIBED_STATES) + 0.5) / _DESCRIBED_STATES * weights.sum()
            values = self.oracle.features(states[np.searchsorted(weights.cumsum(), quantiles)])
            shares = None
        else:
            values, shares = self.oracle.features(states), weights
        mean = np.average(values, axis=0, weights=shares)
        sd = np.sqrt(np.average((values - mean) ** 2, axis=0, weights=shares))
        return mean, sd, self.oracle.features(states[[weights.argmax()]])[0]
