"""Capacity: a lower bound where the chain moves freely inside its region.

Start from π given the visited states C, and run until the chain is back in C or reaches the other
region. A capped run counts as an escape.
"""

import math

import numpy as np

from pymc_gapdiag.bounds.confidence import binomial_upper
from pymc_gapdiag.bounds.cuts import capacity_bounds, share_of
from pymc_gapdiag.bounds.evidence import Bounds
from pymc_gapdiag.bounds.separators import Separator
from pymc_gapdiag.oracles.base import Oracle, Stream
from pymc_gapdiag.runtime.allowance import Allowance
from pymc_gapdiag.runtime.simulator import Simulator, batches

from .base import Categorical, observe
from .state_sets import StateSet

_PILOT_RUNS = 100
#: Steps per run, pooled over a job, after which the runs that are still out count as escapes.
_STEPS_PER_RUN = 30


def measure(
    oracle: Oracle,
    simulator: Simulator,
    allowance: Allowance,
    sets: tuple[StateSet, StateSet],
    test: Separator,
    time: float,
    max_steps: float,
) -> Bounds:
    """Try to prove a Poincaré time of ``time``. ``test`` is false on one set and true on the other.

    Nothing is measured if a pilot finds that this would take more than ``max_steps``.
    """
    (home, away), delta = sets, allowance.delta
    side = bool(test(observe(oracle, away.states[:1]))[0])
    runs = math.ceil(
        time * (6 - math.log(delta)) / max(share_of(away.log_weight, home.log_weight), 1e-9)
    )
    if runs > max_steps:
        return Bounds()
    before = simulator.spent
    if _escapes(oracle, simulator, allowance, _PILOT_RUNS, home, test, side) > 1:
        return Bounds()
    if runs * (simulator.spent - before) / _PILOT_RUNS > max_steps:
        return Bounds()
    rate = binomial_upper(
        _escapes(oracle, simulator, allowance, runs, home, test, side), runs, delta
    )
    return capacity_bounds(float(rate), home.log_weight, away.log_weight)


def _escapes(
    oracle: Oracle,
    simulator: Simulator,
    allowance: Allowance,
    runs: int,
    home: StateSet,
    test: Separator,
    side: bool,
) -> int:
    allowance.require(runs * _STEPS_PER_RUN * oracle.cost)
    pieces, count = batches(runs, max(oracle.batch_size // 4, _PILOT_RUNS))
    arguments = ((len(piece), home, test, side) for piece in pieces)
    return sum(simulator.map("Capacity", _escape_task, oracle, arguments, count))


def _escape_task(
    oracle: Oracle, argument: tuple[int, StateSet, Separator, bool], stream: Stream
) -> int:
    runs, home, test, far_side = argument
    states = home.states[Categorical(home.log_weights).draw(runs, stream.rng)]
    escapes, left = 0, runs * _STEPS_PER_RUN
    while 0 < len(states) <= left:
        left -= len(states)
        states = oracle.step(states, stream)
        states = states[~home.holds(states)]
        if len(states):
            arrived = test(observe(oracle, states)) == far_side
            escapes, states = escapes + int(np.count_nonzero(arrived)), states[~arrived]
    return escapes + len(states)
