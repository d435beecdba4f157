"""UCPI, as published and tuned: count how often paths return to where they began."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numba import njit

from pymc_gapdiag.bounds.confidence import binomial_upper, kl_upper
from pymc_gapdiag.bounds.declarations import LEVEL
from pymc_gapdiag.bounds.evidence import Bounds
from pymc_gapdiag.bounds.returns import (
    ReturnCurve,
    best_lengths,
    has_faded,
    published_length,
    return_curve,
)
from pymc_gapdiag.oracles.base import Array, Oracle, Stream
from pymc_gapdiag.oracles.capabilities import Recorded, halves
from pymc_gapdiag.oracles.wrappers import ThereAndBack
from pymc_gapdiag.runtime.allowance import Allowance
from pymc_gapdiag.runtime.simulator import Simulator, batches

from .base import Categorical, Evidence, Hints, paths_per_job

_PILOT_SHARE = 0.1
_PILOT_STAGES = 6
_FIRST_PILOT_LENGTH = 16
_BLOCK_VALUES = 2**19
_BLOCK_PATHS = 2**14
_MAX_LENGTH = 2**20


def obstacle(oracle: Oracle) -> str | None:
    """Why UCPI does not apply, if it does not."""
    if oracle.n_states is None:
        return (
            "The space is too large to list or is not finite, and UCPI needs a uniform start and "
            "more transitions than there are states. grid= makes continuous variables finite."
        )
    if not oracle.reversible and oracle.adjoint() is None:
        return (
            "UCPI needs a reversible sampler or one whose time reversal is known, because complex "
            "eigenvalues cancel in its trace. Pass reversible=True if this one is reversible."
        )
    return None


def published(
    oracle: Oracle,
    simulator: Simulator,
    allowance: Allowance,
    max_length: int | None,
    start: Array | None,
) -> Evidence:
    """K = ⌊(ln n)²⌋, n/K paths from independent starts, and the KL bound at level δ/2K."""
    steps, delta = allowance.steps(oracle.cost), allowance.delta
    chain = _Chain.of(oracle)
    longest = max_length or min(max(published_length(steps), chain.stride), steps // chain.cost)
    paths = steps // (longest * chain.cost) if longest >= chain.stride else 0
    if not paths or longest > _MAX_LENGTH:
        raise ValueError(
            f"A budget of {steps} and a max_length of {longest} leave no usable path. max_length "
            f"must be from {chain.stride} to {_MAX_LENGTH:,}, and within the budget."
        )
    lengths = np.arange(chain.stride, longest + 1, chain.stride)
    scale = chain.size if start is None else 1 / start.min()
    returns, lost = _count(
        chain, simulator, "UCPI", paths, lengths, "random" if start is None else start
    )
    rate = (returns + lost) / paths
    _refuse_if_below_one(scale * kl_upper(rate, paths, LEVEL / len(lengths)), lengths, oracle)
    upper = scale * kl_upper(rate, paths, delta / (2 * longest))
    return chain.evidence(return_curve(lengths, scale * rate, upper))


def measure(oracle: Oracle, simulator: Simulator, allowance: Allowance, _: Hints) -> Evidence:
    """A pilot chooses a few lengths; then equal starts per state, and Clopper–Pearson."""
    chain = _Chain.of(oracle)
    steps, delta = allowance.steps(oracle.cost * chain.cost), allowance.delta
    if steps < 4 * chain.size * chain.stride:
        return Evidence()
    early, late = halves(chain.oracle)
    pilot = _Pilot(chain._replace(oracle=early), simulator, int(_PILOT_SHARE * steps))
    steps -= pilot.steps
    chosen = best_lengths(*pilot.counts(), chain.size, steps, delta, chain.stride)
    paths = steps // int(chosen[-1])
    # Whole rounds over the states, unless that would leave much of the budget unspent.
    whole = paths - paths % chain.size
    paths, starts = (whole, "equal") if whole >= 0.98 * paths else (paths, "random")
    # The other lengths cost nothing. They are for the plot, and take a sliver of δ.
    lengths = np.union1d(chosen, _ladder(int(chosen[-1]), chain.stride, 12))
    levels = np.where(np.isin(lengths, chosen), 0.98 / len(chosen), 0.02 / len(lengths)) * delta
    returns = np.add(
        *_count(chain._replace(oracle=late), simulator, "UCPI", paths, lengths, starts)
    )
    doubt = LEVEL * delta / len(lengths)
    _refuse_if_below_one(chain.size * binomial_upper(returns, paths, doubt), lengths, oracle)
    upper = chain.size * binomial_upper(returns, paths, levels)
    return chain.evidence(return_curve(lengths, chain.size * returns / paths, upper))


class _Chain(NamedTuple):
    """The chain whose returns are counted: the oracle's, or P·P* if that is not reversible."""

    oracle: Oracle
    cost: int

    @classmethod
    def of(cls, oracle: Oracle) -> _Chain:
        if cause := obstacle(oracle):
            raise ValueError(cause)
        reverse = oracle.adjoint()
        assert reverse is not None
        return cls(oracle, 1) if oracle.reversible else cls(ThereAndBack(oracle, reverse), 2)

    @property
    def size(self) -> int:
        assert self.oracle.n_states is not None
        return self.oracle.n_states

    @property
    def stride(self) -> int:
        """Odd powers of a negative eigenvalue would hide the positive ones."""
        return 1 if self.oracle.lazy else 2

    def evidence(self, curve: ReturnCurve) -> Evidence:
        if self.cost == 2:
            curve = return_curve(2 * curve.lengths, curve.excess + 1, curve.excess_upper + 1)
        best = 1.0 if self.size == 1 else float(curve.t_rel_upper.min())
        return Evidence(Bounds(singular_upper=best), curve)


class _Pilot:
    """Return counts on a ladder of lengths, which grows until the signal has faded."""

    def __init__(self, chain: _Chain, simulator: Simulator, steps: int) -> None:
        self._ladder = _ladder(_MAX_LENGTH, chain.stride, 80)
        self._returns, self._paths = np.zeros((2, len(self._ladder)))
        self.steps = 0
        longest = _FIRST_PILOT_LENGTH
        for _ in range(_PILOT_STAGES):
            lengths = self._ladder[self._ladder <= min(longest, steps // _PILOT_STAGES)]
            if not len(lengths):
                break
            paths = steps // _PILOT_STAGES // int(lengths[-1])
            returns, lost = _count(chain, simulator, "UCPI pilot", paths, lengths, "random")
            self._returns[: len(lengths)] += returns
            self._paths[: len(lengths)] += paths - lost
            self.steps += paths * int(lengths[-1])
            if not has_faded(*self.counts()[1:], chain.size):
                longest *= 3

    def counts(self) -> tuple[Array, Array, Array]:
        seen = max(np.count_nonzero(self._paths), 1)
        return self._ladder[:seen], self._returns[:seen], np.maximum(self._paths[:seen], 1)


def _ladder(longest: int, stride: int, rungs: int) -> Array:
    return stride * np.unique(np.geomspace(1, longest // stride, rungs).round().astype(np.int64))


def _refuse_if_below_one(trace_upper: Array, lengths: Array, oracle: Oracle) -> None:
    if trace_upper.min() < 1 - 1e-12:
        length = int(lengths[trace_upper.argmin()])
        claim = "lazy" if length % 2 and oracle.reversible else "reversible"
        raise ValueError(
            f"The sampler is not {claim}, as was declared: its paths return after {length} "
            f"step(s) more rarely than those of any {claim} chain."
        )


def _count(
    chain: _Chain, simulator: Simulator, stage: str, paths: int, lengths: Array, starts: str | Array
) -> Array:
    """Returns and lost paths at each length. ``starts`` is "equal", "random" or a law.

    Under a law μ a return counts μ_min/μ(start), which keeps it within [0, 1].
    """
    pieces, count = batches(paths, paths_per_job(chain.oracle, chain.cost * int(lengths[-1]), 1))
    if isinstance(starts, str):
        arguments: Iterator[tuple] = ((piece, lengths, starts) for piece in pieces)
    else:
        law, rng = Categorical(np.log(starts)), simulator.rng()
        drawn = (law.draw(len(piece), rng) for piece in pieces)
        arguments = ((range(len(x)), lengths, (x, starts.min() / starts[x])) for x in drawn)
    totals = np.zeros((2, len(lengths)))
    for counts in simulator.map(stage, _count_task, chain.oracle, arguments, count):
        totals += counts
    return totals


def _count_task(oracle: Oracle, argument: tuple, stream: Stream) -> Array:
    paths, lengths, starts = argument
    assert oracle.n_states is not None
    totals = np.zeros((2, len(lengths)))
    # Blocks keep the trace in the cache, and memory the same at any budget.
    size = math.ceil(min(_BLOCK_VALUES / len(lengths), _BLOCK_PATHS))
    for block in batches(len(paths), len(paths) if isinstance(oracle, Recorded) else size)[0]:
        weights = None
        if starts == "equal":
            states = np.arange(len(block)) + paths[block.start]
            states -= states // oracle.n_states * oracle.n_states  # NumPy's % is ten times slower
        elif starts == "random":
            states = stream.rng.integers(oracle.n_states, size=len(block))
        else:
            states, weights = (values[block.start : block.stop] for values in starts)
        trace = oracle.walk(states, lengths, stream)
        returns, lost = _count_returns(states.astype(trace.dtype), trace)
        totals += [returns if weights is None else (trace == states) @ weights, lost]
        del trace  # so that the next block gets the same memory, and no fresh pages
    return totals


@njit(cache=True, nogil=True)
def _count_returns(starts: Array, trace: Array) -> Array:
    counts = np.empty((2, len(trace)), dtype=np.int32)
    for row in range(len(trace)):
        ends, returns, lost = trace[row], np.int32(0), np.int32(0)
        # Sums in 32 bits let the loop take twice as many paths at a time.
        for path in range(np.uint64(len(starts))):
            returns = np.int32(returns + np.int32(ends[path] == starts[path]))
            lost = np.int32(lost + np.int32(ends[path] < 0))
        counts[0, row], counts[1, row] = returns, lost
    return counts
