"""Does a step preserve the posterior?

Two kernels that preserve π can be alternated, and the result preserves π. So in a long alternating
run of the user's steps with a trusted kernel, any function's change across the user's steps has
mean zero. A wrong step pushes one way and the trusted kernel pushes back, for ever, while a burn-in
adds about the function's range at most.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import stats

from pymc_gapdiag.oracles.base import Array, Oracle, Stream
from pymc_gapdiag.oracles.references import Suspects, TrustedKernel
from pymc_gapdiag.results import thresholds
from pymc_gapdiag.results.validity import Moment, StepTest, WrongStep
from pymc_gapdiag.runtime.allowance import Allowance
from pymc_gapdiag.runtime.simulator import Simulator

from .observables import Observables

_CHAINS, _BATCHES = 4, 25
#: Alternations in a batch of the first look. The runs that confirm it are so many times as long.
_LEAST_BATCH, _MOST_BATCH, _CONFIRMATIONS = 20, 200, (0.5, 2, 6)
_PILOT, _PILOT_ROWS, _REACHED = 40, 400, 16
#: The most transitions that the trusted kernel's warm-up takes.
_WARM_UP = 740
_CANDIDATES = 5
#: Of the first look. A fault is convicted 9 times in 10 only if this leaves room for the looks that
#: confirm it, and for the resolution's own error.
_POWER = 0.97
#: A plainer statistic is named if its t is this share of the greatest.
_PLAINER = 0.5
#: The chance that a step which is too wide is said to avoid some values instead.
_NAMING_LEVEL = 0.05
#: The most steps that are tried together, to clear the first of them.
_LONGEST_BLOCK = 3
_TRACE_VALUES = 2**20
#: The last of the functions.
_OF_THE_DENSITY = (Moment.DENSITY_SPREAD, Moment.LOG_DENSITY)


class _Sizes(NamedTuple):
    #: Rounds of the steps in one alternation, and alternations in one batch.
    repeats: int
    batch: int


class Drift(NamedTuple):
    """By function: its mean change across the steps, and what chance and a burn-in can add."""

    mean: Array
    error: Array
    burn_in: Array
    #: The variance that an alternation adds to the sum of the changes, over twice the function's.
    rate: Array

    @classmethod
    def of(cls, sums: Array, variance: Array, ranges: Array, batch: int) -> Drift:
        """``sums`` are those of the changes, by chain, batch and function."""
        chains, batches = sums.shape[:2]
        count, scatter = chains * batches * batch, sums.var(axis=(0, 1), ddof=1)
        # Many small changes may be made up for by one great one, which has not come yet.
        error = np.sqrt(chains * batches * scatter + ranges**2) / count
        # If the trusted kernel stands still, a batch's sum is its last value less its first.
        rate = np.maximum(scatter - 2 * variance, 0) / batch / np.maximum(2 * variance, 1e-12)
        return cls(sums.sum(axis=(0, 1)) / count, error, chains * ranges / count, rate)

    @property
    def t(self) -> Array:
        return np.maximum(np.abs(self.mean) - self.burn_in, 0) / np.maximum(self.error, 1e-300)

    def least_shift(self, critical: float) -> Array:
        """A sampler whose mean is off by d drifts by d times the rate."""
        visible = (critical + stats.norm.ppf(_POWER)) * self.error
        with np.errstate(all="ignore"):
            return visible / np.minimum(self.rate, 1)


def examine(
    sampler: Oracle,
    suspects: Suspects,
    run: Array | None,
    simulator: Simulator,
    allowance: Allowance,
) -> Iterator[StepTest]:
    """Each result says more than the last, so a limit that ends the blame keeps the finding."""
    names = tuple(each.name for each in suspects.steps if each.suspect)
    allowance.require(_WARM_UP)
    rows = sampler.dispersed_starts(1, simulator.rng()) if run is None else np.concatenate(run)
    stream = Stream(simulator.rng())
    try:
        tuned = suspects.trusted_kernel(rows, stream)
    finally:
        simulator.spent += stream.spent
    if tuned is None:
        yield StepTest(names)
        return
    trusted, row = tuned
    starts = np.tile(row, (_CHAINS, 1)) if run is None else _spread(rows, _CHAINS)
    test = _Test(sampler, trusted, _sizes(sampler, run), starts, simulator, allowance)
    whole = range(len(suspects.steps))
    test.choose_functions(whole, suspects.features, None if run is None else rows)
    found, resolution = test.fault(whole, " + ".join(names))
    yield StepTest(names, (found,) if found else (), resolution, test.reached)
    if found and len(names) > 1 and (blamed := _blamed(test, suspects)):
        yield StepTest(names, blamed, resolution)


def _blamed(test: _Test, suspects: Suspects) -> tuple[WrongStep, ...]:
    """The steps that fail alone, save those that the next ones put right.

    A step of a partially collapsed Gibbs sampler is wrong until what it summed out is redrawn.
    """
    steps, blamed, first = suspects.steps, [], 0
    while first < len(steps):
        name, end = steps[first].name, first + 1
        if steps[first].suspect and (found := test.fault(range(first, end), name)[0]):
            ends = range(first + 2, min(first + _LONGEST_BLOCK, len(steps) - (first == 0)) + 1)
            right = next((each for each in ends if not test.fault(range(first, each), name)[0]), 0)
            blamed += [] if right else [found]
            end = right or end
        first = end
    return tuple(blamed)


class _Test:
    def __init__(
        self,
        sampler: Oracle,
        trusted: TrustedKernel,
        sizes: _Sizes,
        starts: Array,
        simulator: Simulator,
        allowance: Allowance,
    ) -> None:
        self._sampler, self._trusted, (self._repeats, self._batch) = sampler, trusted, sizes
        self._simulator, self._allowance = simulator, allowance
        #: Where the chains stand. Each run goes on from there, so that the burn-in is left behind.
        self._pairs = np.stack([starts, starts], axis=1)

    def choose_functions(self, steps: range, chosen: Array, rows: Array | None) -> None:
        """On a pilot, and on the user's draws, which may have been to more regions."""
        chain = self._trusted.alternated_with(steps, self._repeats)
        self._allowance.require(_CHAINS * _PILOT * chain.cost)
        (trace,) = self._simulator.map("Step test", _pilot, chain, [self._pairs], 1)
        self._pairs, states = trace[-1], trace[_PILOT // 4 :].reshape(-1, trace.shape[-1])
        self.reached = _spread(states, _REACHED)
        if rows is not None:
            states = np.vstack([states, _spread(rows, _PILOT_ROWS)])
        # A single draw has no gaps.
        run = states if rows is None or len(rows) < 2 else rows
        self._functions = Observables(self._sampler, states, chosen, run)

    def fault(self, steps: range, name: str) -> tuple[WrongStep | None, dict[str, float]]:
        """What these steps get wrong together, and how small a fault could have been seen."""
        chain, functions = self._trusted.alternated_with(steps, self._repeats), self._functions
        first = self._drift(chain, self._batch)
        critical = _critical(thresholds.STEP_SCREEN_LEVEL / len(first.t))
        shifts = first.least_shift(critical)
        resolution = {functions.statistics[each].of: shifts[each] for each in functions.varying}
        # This look convicts nothing, and so need not allow for a burn-in.
        candidates = self._candidates(first._replace(burn_in=0 * first.burn_in).t, critical)
        level = thresholds.STEP_LEVEL / (len(_CONFIRMATIONS) * _CANDIDATES)
        found = None
        for length in _CONFIRMATIONS:
            if not len(candidates):
                break
            drift = self._drift(chain, int(length * self._batch))
            # What was due to chance is now back near zero.
            candidates = candidates[drift.mean[candidates] / first.mean[candidates] > 1 / 3]
            if len(shown := candidates[drift.t[candidates] > _critical(level)]):
                named = self._in_place_of(shown[0], drift)
                statistic = functions.statistics[named]
                found = WrongStep(name, statistic, bool(drift.mean[named] > 0))
                # The density names no variable, so a function that does gets another chance.
                others = candidates[candidates != shown[0]]
                candidates = others if statistic.moment in _OF_THE_DENSITY else others[:0]
        return found, resolution

    def _in_place_of(self, shown: int, drift: Drift) -> int:
        """The function to name, once this one has convicted the steps.

        The spread of a switch is its mean in other words. Draws that lack their tails crowd the
        shoulders, and so look too wide when clipped.
        """
        statistics = self._functions.statistics
        if statistics[shown].moment is not Moment.SPREAD:
            return shown
        mean = statistics.index(statistics[shown]._replace(moment=Moment.MEAN))
        if mean in self._functions.switches:
            return mean
        if drift.mean[shown] < 0:
            return shown
        avoided = [
            each
            for each, (moment, of) in enumerate(statistics)
            if moment is Moment.UNVISITED and statistics[shown].of in (of, of.partition("[")[0])
        ]
        t = -drift.mean[avoided] / drift.error[avoided]
        return avoided[t.argmax()] if t.max() > _critical(_NAMING_LEVEL / len(t)) else shown

    def _candidates(self, t: Array, critical: float) -> Array:
        """The functions that stand out, the most telling first."""
        moments = np.array([list(Moment).index(each.moment) for each in self._functions.statistics])
        greatest = t[: -len(_OF_THE_DENSITY)].max(initial=0)
        order = np.lexsort([-t, np.where(t >= _PLAINER * greatest, moments, len(Moment))])
        order = order[t[order] > critical]
        # The strongest keeps its place, however many plainer ones there are.
        strongest = order[t[order] == t.max()][:1]
        return np.array(list(dict.fromkeys([*order[: _CANDIDATES - 1], *strongest])), dtype=int)

    def _drift(self, chain: Oracle, batch: int) -> Drift:
        self._allowance.require(_CHAINS * _BATCHES * batch * chain.cost)
        jobs = ((pair, self._functions, batch) for pair in self._pairs)
        results = self._simulator.map("Step test", _changes, chain, jobs, _CHAINS)
        self._pairs, sums, moments = map(np.array, zip(*results, strict=True))
        mean, square = moments.mean(axis=0)
        return Drift.of(sums, square - mean**2, self._functions.ranges, batch)


def _pilot(chain: Oracle, pairs: Array, stream: Stream) -> Array:
    return chain.walk(pairs, np.arange(1, _PILOT + 1), stream)


def _changes(
    chain: Oracle, job: tuple[Array, Observables, int], stream: Stream
) -> tuple[Array, Array, Array]:
    """Where one chain ends, its sums of changes by batch, and the functions' first two moments."""
    pair, functions, batch = job
    sums, moments = [], np.zeros((2, len(functions.ranges)))
    at_once = max(_TRACE_VALUES // (batch * pair.size), 1)
    for done in range(0, _BATCHES, at_once):
        lengths = np.arange(1, min(at_once, _BATCHES - done) * batch + 1)
        trace = chain.walk(pair[None], lengths, stream)[:, 0]
        before, after = (functions.at(chain, trace[:, side]) for side in (0, 1))
        sums.append((after - before).reshape(-1, batch, before.shape[1]).sum(axis=1))
        moments += np.sum([before, before**2], axis=1)
        pair = trace[-1]
    return pair, np.vstack(sums), moments / (_BATCHES * batch)


def _critical(level: float) -> float:
    return float(stats.t.isf(level / 2, _CHAINS * _BATCHES - 1))


def _spread(rows: Array, count: int) -> Array:
    return rows[np.linspace(len(rows) - 1, 0, count, endpoint=False).astype(int)]


def _sizes(sampler: Oracle, run: Array | None) -> _Sizes:
    """In all, the first look takes the steps about as often as the run kept them.

    A slow sampler needs several rounds to show its fault: about half its autocorrelation time.
    """
    if run is None or run.shape[1] < thresholds.LEAST_DRAWS:
        return _Sizes(1, _LEAST_BATCH)
    jumps, variance = np.mean(np.diff(run, axis=1) ** 2, axis=(0, 1)), run.var(axis=(0, 1))
    wanted = np.max(2 * variance[jumps > 0] / jumps[jumps > 0], initial=1) - 0.5
    steps = math.prod(run.shape[:2]) * sampler.steps_per_draw / (_CHAINS * _BATCHES)
    repeats = max(round(min(wanted * sampler.steps_per_draw, steps / _LEAST_BATCH)), 1)
    return _Sizes(repeats, int(np.clip(steps / (repeats + 1), _LEAST_BATCH, _MOST_BATCH)))
