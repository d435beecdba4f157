"""The flow bound: successors of every state, and the gap of their Laplacian."""

import math
from collections.abc import Sequence

import numpy as np

from pymc_gapdiag.bounds.evidence import Bounds, tightest, time_from_gap
from pymc_gapdiag.bounds.flow import Successors, flow_gap
from pymc_gapdiag.oracles import clock
from pymc_gapdiag.oracles.base import ONE_STEP, Array, Oracle, Stream
from pymc_gapdiag.oracles.wrappers import same_poincare_constant
from pymc_gapdiag.runtime.allowance import Allowance
from pymc_gapdiag.runtime.simulator import Simulator, batches

from .base import Evidence, Hints, SlowMode, log_target

_MAX_EDGES = 10**8
_FEW_STATES = 2**10


def measure(oracle: Oracle, simulator: Simulator, allowance: Allowance, hints: Hints) -> Evidence:
    """Bound t_rel, and on request the Poincaré time by itself where the two may differ."""
    steps, delta = allowance.steps(oracle.cost), allowance.delta
    chain, log_pi = same_poincare_constant(oracle), log_target(oracle)
    signed = oracle.reversible and not oracle.lazy
    even, odd = signed and hints.absolute, hints.poincare or not (signed and hints.absolute)
    lengths = _powers(len(log_pi), steps, hints.time, even, odd) if chain.reversible else ONE_STEP
    repeats = steps // (len(log_pi) * int(lengths[-1]))
    if len(lengths) * len(log_pi) ** 2 > _MAX_EDGES:
        repeats = min(repeats, _MAX_EDGES // (len(lengths) * len(log_pi)))
    if not repeats:
        return Evidence()
    found, modes = [], []
    tallies = _draw_successors(chain, simulator, len(log_pi), repeats, lengths)
    for length, blocks in zip(lengths.tolist(), tallies, strict=True):
        share = delta / len(lengths)
        gap = flow_gap(
            blocks,
            repeats,
            log_pi,
            chain.reversible,
            share,
            simulator.rng(),
            clock.checkpoint,
            simulator.cores,
        )
        ceiling = 2.0 if length % 2 else 1.0
        upper, estimate = (time_from_gap(min(value, ceiling), length) for value in gap[:2])
        found.append(Bounds(poincare_upper=upper) if length % 2 else Bounds(t_rel_upper=upper))
        # Under a tenth of an expected crossing, the graph is as good as disconnected.
        modes.append(
            SlowMode(gap.direction, estimate if gap.estimate * repeats > 0.1 else math.inf)
        )
    if len(modes) == 2 and modes[1].time <= 1.5 * modes[0].time:
        modes.pop()
    return Evidence(tightest(found), modes=tuple(modes))


def _powers(n_states: int, steps: int, guess: float, even: bool, odd: bool) -> Array:
    """Longer walks lose little, and leave fewer edges to store and to multiply by."""
    length = 1
    if n_states > _FEW_STATES:
        per_state = steps // n_states
        length = max(min(int(guess / 5), per_state // 64) if guess < math.inf else 1, 1)
        if n_states**2 > _MAX_EDGES:
            length = max(length, math.ceil((even + odd) * steps / _MAX_EDGES))
    pair = np.array([-1, 0]) + length + length % 2 if even else np.array([length | 1, 0])
    return pair[[odd, even]]


def _draw_successors(
    oracle: Oracle, simulator: Simulator, n_states: int, repeats: int, lengths: Array
) -> Sequence[list[Successors]]:
    """For each length, the tallied ends of ``repeats`` walks from each state."""
    paths = max(oracle.batch_size // int(lengths[-1]), 1)
    groups, n_groups = batches(n_states, paths // repeats)
    parts = [len(part) for part in batches(repeats, paths)[0]]
    arguments = ((group, part, lengths) for group in groups for part in parts)
    results = simulator.map("Flow", _successors_task, oracle, arguments, n_groups * len(parts))
    return [list(blocks) for blocks in zip(*results, strict=True)]


def _successors_task(oracle: Oracle, argument: tuple, stream: Stream) -> list[Successors]:
    states, repeats, lengths = argument
    assert oracle.n_states is not None
    trace = oracle.walk(np.arange(states.start, states.stop).repeat(repeats), lengths, stream)
    return [
        Successors.tally(states.start, ends.reshape(-1, repeats), oracle.n_states) for ends in trace
    ]
