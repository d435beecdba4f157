"""The burn-in from the worst start, by the time that it takes to reach the likely states."""

import math

import numpy as np

from pymc_gapdiag.bounds.arrival import is_unmixed, killed_chain, mixing_time, revisited
from pymc_gapdiag.bounds.confidence import binomial_upper
from pymc_gapdiag.bounds.cuts import core_of
from pymc_gapdiag.bounds.evidence import LATE, Arrival, Bounds, implied
from pymc_gapdiag.estimators.base import log_target, walk_task
from pymc_gapdiag.estimators.table import Method
from pymc_gapdiag.oracles import clock
from pymc_gapdiag.oracles.base import LOST, Array, Oracle, Stream
from pymc_gapdiag.oracles.capabilities import matrix_work, transition_matrix
from pymc_gapdiag.oracles.inputs.labels import Labelled, transient_of
from pymc_gapdiag.results.thresholds import MINOR_MASS
from pymc_gapdiag.results.verdicts import Verdict
from pymc_gapdiag.runtime.allowance import Allowance, Share
from pymc_gapdiag.runtime.simulator import Simulator

from .bracket import Bracket

_HALF = Share(delta=0.5)
_MAX_SQUARED = 2**10
#: Operations for which the rows are had although the exact method has not asked for them.
_CHEAP_ROWS = 2**24
#: The share of the run that mixing from the likely states may take; the rest is for arriving.
_MIXING_SHARE = 0.25
#: A path is looked at about this often, so that an arrival is noticed soon after it happens.
_LOOKS = 32
#: For each factor e of confidence, in the test of a single start.
_PATHS_PER_NAT = 8
#: Without a density, one path shows which states are likely. This caps its length.
_MAX_PATH = 2**24


class BurnIn:
    """Works on the whole space of one kernel."""

    def __init__(self, bracket: Bracket, simulator: Simulator) -> None:
        self._bracket, self._simulator, self._chain = bracket, simulator, bracket.oracle
        steps_per_draw = bracket.oracle.steps_per_draw
        self._horizon = bracket.goal.draws * steps_per_draw
        #: The Poincaré time at which the ESS is just enough.
        self._slowest_rapid = (bracket.goal.tau_limit + 1) / 2 * steps_per_draw

    @property
    def in_doubt(self) -> bool:
        """Whether the burn-in stands in the way of ``rapid``, or would once the ESS is proved."""
        bracket, bounds = self._bracket, self._bracket.bounds
        if bracket.verdict is Verdict.TORPID:
            return False
        if not bracket.has_enough_ess:
            bounds = implied(Bounds(poincare_upper=self._hoped_time), bracket.facts)
        return bounds.burn_in_upper >= self._horizon

    @property
    def _hoped_time(self) -> float:
        return min(self._bracket.bounds.poincare_upper, self._slowest_rapid)

    def try_every_start(self, allowance: Allowance) -> None:
        raise NotImplementedError

    def _longest_arrival(
        self, outside: Array, likely: Array, allowance: Allowance
    ) -> tuple[float, Array]:
        """A bound on the worst start's time to arrive, and the starts of paths that were late."""
        each = math.ceil(math.log(allowance.delta) / math.log1p(-LATE))
        total, longest, late = each * len(outside), 0.0, [outside[:0]]
        n_jobs = math.ceil(total / max(self._chain.batch_size // _LOOKS, 1))
        per_job = allowance.transitions / max(n_jobs, 1)
        # Every job gets starts from all over the space, so that equal allowances fit.
        jobs = (
            (outside[np.arange(job, total, n_jobs) // each], likely, self._horizon, per_job)
            for job in range(n_jobs)
        )
        for starts, times in self._simulator.map("burn-in", _arrivals, self._chain, jobs, n_jobs):
            late.append(starts[times == math.inf])
            longest = max(longest, np.where(np.isnan(times), math.inf, times).max())
            # Jobs that are under way would go uncounted, so under a budget all are waited for.
            if longest == math.inf == allowance.transitions:
                break
        return longest, np.concatenate(late)

    def _record(self, arrival: Arrival) -> None:
        self._bracket.facts = self._bracket.facts._replace(arrival=arrival)


class ByReturns(BurnIn):
    """For a reversible chain with no density: a state that is returned to much later is likely."""

    def try_every_start(self, allowance: Allowance) -> None:
        size, time, simulator = self._bracket.size, self._hoped_time, self._simulator
        wanted = self._horizon + 4 * time * (size + _LOOKS)
        length = int(min(wanted, allowance.transitions / (2 * self._chain.cost), _MAX_PATH))
        if length < 1:
            return
        # Each pair of times shows a rare state twice with a chance under its mass plus λ^spacing.
        log_mass = math.log(allowance.split(_HALF).delta) - 2 * math.log(length)
        job = (np.array([0]), np.arange(1, length + 1))
        ((_, path),) = simulator.map("burn-in", walk_task, self._chain, [job], 1)
        likely = revisited(path[path != LOST], size, math.ceil(-time * log_mass))
        if likely.any():
            outside = np.flatnonzero(~likely)
            steps, _ = self._longest_arrival(outside, likely, allowance)
            self._record(Arrival(steps, log_mass, premise=time))


class ByDensity(BurnIn):
    """Its states are the user's, transient ones too."""

    def __init__(self, bracket: Bracket, simulator: Simulator) -> None:
        super().__init__(bracket, simulator)
        oracle, transient = bracket.oracle, transient_of(bracket.oracle)
        self._log_pi = log_target(oracle)
        self._starts = self._support = np.arange(bracket.size)
        if transient is not None:
            assert isinstance(oracle, Labelled)
            assert oracle.labels is not None
            self._chain, self._support = transient.chain, oracle.labels
            self._starts = np.concatenate([transient.states, self._support])
            self._log_pi = np.full(oracle.n_labels or 0, -np.inf)
            self._log_pi[self._support] = log_target(oracle)

    @property
    def has_rows(self) -> bool:
        solved = Method.EXACT in self._bracket.found
        return matrix_work(self._chain) < (math.inf if solved else _CHEAP_ROWS)

    def solve(self) -> None:
        """Both sides, from the rows."""
        matrix, pi = transition_matrix(self._chain), np.exp(self._log_pi)
        if len(pi) <= _MAX_SQUARED:
            self._add(*mixing_time(matrix.toarray(), pi, clock.checkpoint))
            # A nearly periodic chain has a long t_mix, and may yet arrive soon.
            if not self.in_doubt:
                return
        core = self._core()
        bounds, start, steps = killed_chain(
            matrix, core, pi[core].sum(), self._horizon, clock.checkpoint
        )
        self._add(bounds, start)
        self._arrive(steps, core)

    def try_least_likely(self, allowance: Allowance) -> None:
        """The cheap proof of ``torpid``."""
        self._try_start(self._starts[self._log_pi[self._starts].argmin()], allowance)

    def try_every_start(self, allowance: Allowance) -> None:
        """The longest arrival bounds the worst start's, and a start that is late is tested."""
        likely = self._likely()
        outside = self._starts[~likely[self._starts]]
        steps, late = self._longest_arrival(outside, likely, allowance.split(_HALF))
        self._arrive(steps, likely)
        if len(late):
            self._try_start(int(np.bincount(late).argmax()), allowance)

    def _try_start(self, start: int, allowance: Allowance) -> None:
        affordable, delta = (
            allowance.transitions / (self._horizon * self._chain.cost),
            allowance.delta,
        )
        count, core = int(min(_PATHS_PER_NAT * (1 - math.log(delta)), affordable)), self._core()
        mass = np.exp(self._log_pi[core]).sum()
        if count < 1 or not is_unmixed(float(binomial_upper(0, count, delta)), mass):
            return
        job = (np.full(count, start), core, self._horizon, math.inf)
        ((_, times),) = self._simulator.map("burn-in", _arrivals, self._chain, [job], 1)
        if is_unmixed(float(binomial_upper(np.sum(times != math.inf), count, delta)), mass):
            self._add(Bounds(t_mix_lower=self._horizon + 1), start)

    def _core(self) -> Array:
        core = np.zeros(len(self._log_pi), dtype=bool)
        core[self._support[core_of(self._log_pi[self._support], MINOR_MASS)]] = True
        return core

    def _likely(self) -> Array:
        """As many states as the gap can answer for, so that few are left to simulate."""
        return self._core() | (
            self._log_pi >= -2 * _MIXING_SHARE * self._horizon / self._hoped_time
        )

    def _add(self, bounds: Bounds, start: int) -> None:
        self._bracket.add_burn_in(bounds, self._chain.features(np.array([start]))[0])

    def _arrive(self, steps: float, likely: Array) -> None:
        self._record(Arrival(steps, float(self._log_pi[likely].min())))


def _arrivals(
    oracle: Oracle, job: tuple[Array, Array, int, float], stream: Stream
) -> tuple[Array, Array]:
    """The starts, and when each path was first seen in the likely states.

    That is infinite if it was not by the horizon, and NaN if it was lost or the allowance ran out.
    """
    starts, likely, horizon, allowance = job
    times = np.full(len(starts), np.nan)
    paths, states, time = np.arange(len(starts)), starts, 0
    while len(paths) and time < horizon:
        steps = min(max(min(time // 2, horizon // _LOOKS), 1), horizon - time)
        if (allowance := allowance - len(paths) * steps * oracle.cost) < 0:
            return starts, times
        states, time = oracle.step(states, stream, steps), time + steps
        lost = states == LOST
        times[paths[likely[states] & ~lost]] = time
        going = ~(likely[states] | lost)
        paths, states = paths[going], states[going]
    times[paths] = math.inf
    return starts, times
