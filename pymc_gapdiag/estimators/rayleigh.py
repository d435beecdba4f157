"""γ ≤ E(f)/Var f for one smooth function f.

Where neither reversibility nor the adjoint is known, conductance has one step to work with, and a
set is a poor test function for a chain that diffuses. This takes the slow function itself.
"""

import numpy as np

from pymc_gapdiag.bounds.confidence import kl_upper
from pymc_gapdiag.bounds.cuts import tame_function
from pymc_gapdiag.bounds.evidence import Bounds
from pymc_gapdiag.oracles.base import LOST, Oracle
from pymc_gapdiag.simulation.simulator import Simulator

from .base import Evidence, SlowMode, log_target, stationary_paths


def measure(
    oracle: Oracle, simulator: Simulator, steps: int, delta: float, mode: SlowMode
) -> Evidence:
    values = tame_function(mode.direction, log_target(oracle))
    if values is None or not steps:
        return Evidence()
    widest, total = np.ptp(values) ** 2, 0.0
    for starts, (ends,) in stationary_paths(oracle, simulator, "Rayleigh", steps, np.array([1])):
        total += np.where(ends == LOST, 1, (values[ends] - values[starts]) ** 2 / widest).sum()
    energy = widest * float(kl_upper(total / steps, steps, delta)) / 2
    return Evidence(Bounds(poincare_lower=1 / energy))
