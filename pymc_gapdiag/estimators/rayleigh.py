"""A lower bound from one smooth function f: the gap of P^k is at most E_k(f)/Var f.

A set is a poor test function for a chain that diffuses, so this takes the slow function itself.
Without reversibility it holds for k = 1, and bounds γ.
"""

import numpy as np

from pymc_gapdiag.bounds.confidence import betting_upper
from pymc_gapdiag.bounds.cuts import gap_bounds, tame_function
from pymc_gapdiag.bounds.evidence import tightest
from pymc_gapdiag.oracles.base import LOST, ONE_STEP, Array, Oracle
from pymc_gapdiag.oracles.wrappers import same_poincare_constant
from pymc_gapdiag.runtime.allowance import Allowance
from pymc_gapdiag.runtime.simulator import Simulator

from .base import Evidence, Hints, log_target, stationary_paths

#: Terms are rounded up to these values, so that memory does not grow with the budget.
_GRID = np.append(0, np.geomspace(1e-9, 1, 8191))
_LEAST_PATHS = 2000


def measure(oracle: Oracle, simulator: Simulator, allowance: Allowance, hints: Hints) -> Evidence:
    steps, delta, mode = allowance.steps(oracle.cost), allowance.delta, hints.slow_mode
    values = tame_function(mode.direction, log_target(oracle))
    chain = same_poincare_constant(oracle)
    lengths = ONE_STEP
    if chain.reversible:
        # A few steps smooth away the pilot's noise in f.
        odd = int(min(mode.time / 3, steps / _LEAST_PATHS)) | 1
        lengths = np.union1d([1, odd], [odd + 1 if oracle.reversible and not oracle.lazy else 1])
    paths = steps // int(lengths[-1])
    if values is None or not paths:
        return Evidence()
    widest, counts = np.ptp(values) ** 2, np.zeros((len(lengths), len(_GRID)))
    for starts, trace in stationary_paths(chain, simulator, "Rayleigh", paths, lengths):
        terms = np.where(
            trace == LOST, 1, np.minimum((values[trace] - values[starts]) ** 2 / widest, 1)
        )
        counts += [np.bincount(_rounded_up(row), minlength=len(_GRID)) for row in terms]
    gaps = (widest * betting_upper(_GRID, row, delta / len(lengths)) / 2 for row in counts)
    return Evidence(tightest(map(gap_bounds, gaps, lengths.tolist(), strict=True)))


def _rounded_up(terms: Array) -> Array:
    """Positions in the grid, by logarithms, which are several times faster than a search."""
    rungs = np.log(np.maximum(terms / _GRID[1], 1)) / np.log(_GRID[2] / _GRID[1])
    return np.minimum(rungs + 2 + 1e-6, len(_GRID) - 1).astype(np.int64) * (terms > 0)
