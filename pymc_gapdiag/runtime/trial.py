"""A sampler run as its user would run it: for ArviZ's diagnostics, and against the clock."""

import time

import numpy as np

from pymc_gapdiag.oracles.base import Array, Oracle, Stream
from pymc_gapdiag.oracles.capabilities import warm_up

from .simulator import Simulator

_SECONDS_PER_TIMING = 0.05
_TIMINGS = 3


def trial_run(oracle: Oracle, draws: int, chains: int, simulator: Simulator) -> Array:
    """States by chain and draw, from dispersed starts after a warm-up as long as the run."""
    lengths = oracle.steps_per_draw * np.arange(1, draws + 1)
    arguments = [
        (start[None], lengths) for start in oracle.dispersed_starts(chains, simulator.rng())
    ]
    return np.array(
        list(simulator.map("Trial run", _chain_task, oracle, arguments, len(arguments)))
    )


def _chain_task(oracle: Oracle, argument: tuple[Array, Array], stream: Stream) -> Array:
    start, lengths = argument
    return oracle.walk(warm_up(oracle, start, lengths[-1:], stream)[0], lengths, stream)[:, 0]


def seconds_per_step(oracle: Oracle, start: Array, rng: np.random.Generator) -> float:
    """The least of a few timings of one chain, since other work can only add to a time."""
    stream, state = Stream(rng), np.asarray(start)[None]

    def seconds(steps: int) -> float:
        nonlocal state
        began = time.perf_counter()
        state = oracle.step(state, stream, steps)
        return time.perf_counter() - began

    seconds(1)  # may compile
    steps = 2
    while seconds(steps) < _SECONDS_PER_TIMING:
        steps *= 2
    return min(seconds(steps) for _ in range(_TIMINGS)) / steps
