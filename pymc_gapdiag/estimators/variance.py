"""The variance of one function's mean over fresh runs from π.

Without reversibility a large Poincaré time shows nothing bad, so a low ESS has to be measured.
For f with variance 1, draws·E[mean²] is its autocorrelation time over a run of that length.
Clipping the squares only lowers it, and makes them bounded.
"""

import numpy as np

from pymc_gapdiag.bounds.confidence import kl_upper
from pymc_gapdiag.bounds.cuts import sweep_cut, tame_function
from pymc_gapdiag.bounds.evidence import Bounds
from pymc_gapdiag.oracles.base import LOST, Oracle
from pymc_gapdiag.runtime.allowance import Allowance
from pymc_gapdiag.runtime.simulator import Simulator

from .base import Evidence, Hints, log_target, stationary_paths

_CLIP = 9
LEAST_RUNS = 8


def measure(oracle: Oracle, simulator: Simulator, allowance: Allowance, hints: Hints) -> Evidence:
    steps, delta, mode = allowance.steps(oracle.cost), allowance.delta, hints.slow_mode
    log_pi, goal = log_target(oracle), hints.goal
    values = tame_function(mode.direction, log_pi)
    runs = steps // (goal.draws * oracle.steps_per_draw)
    if values is None or runs < LEAST_RUNS:
        return Evidence()
    lengths = oracle.steps_per_draw * np.arange(1, goal.draws + 1)
    ceiling, total = _CLIP * goal.tau_limit, 0.0
    for _, trace in stationary_paths(oracle, simulator, "Variance", runs, lengths):
        squares = goal.draws * values[trace].mean(axis=0) ** 2
        total += np.minimum(squares / ceiling, 1)[trace[-1] != LOST].sum()
    tau = ceiling * (1 - float(kl_upper(1 - total / runs, runs, delta)))
    return Evidence(Bounds(tau_lower=tau), cut=sweep_cut(mode.direction, log_pi))
