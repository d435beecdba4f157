"""How many of each chain's first draws are spent on the way in from an unlikely start."""

import numpy as np

from pymc_gapdiag.oracles.base import LOST, Array, Oracle
from pymc_gapdiag.oracles.subject import Subject
from pymc_gapdiag.results.thresholds import ARRIVED_MASS, SUSPECT_MASS
from pymc_gapdiag.results.verdicts import Scope

_LATER_DRAWS = 400
#: Without a table: the log density's fall from its median to its 5% quantile is its spread. A
#: normal law of any dimension has about 1e-6 of its mass beyond this many spreads and nats.
_SPREADS, _NATS = 3.0, 7.0


def burn_in_lengths(subject: Subject) -> Array:
    """For each chain of the run. It is 0 unless the first draw is suspect."""
    if subject.kernels and subject.scope is Scope.SAMPLER:
        oracle, run = subject.oracle, subject.kernels[0].run
        if oracle.log_pi is not None and run is not None and np.all(run != LOST):
            ordered = np.sort(oracle.log_pi)
            below = np.searchsorted(np.exp(ordered).cumsum(), [SUSPECT_MASS, ARRIVED_MASS])
            return _lengths(oracle, run, *ordered[below])
    oracle, run = subject.sampler, subject.run
    assert run is not None
    later = np.concatenate(run[:, run.shape[1] // 2 :])
    heights = oracle.log_density(later[:: max(len(later) // _LATER_DRAWS, 1)])
    if heights is None:
        return np.zeros(len(run), dtype=int)
    low, middle = np.quantile(heights, [ARRIVED_MASS, 0.5], method="higher")
    return _lengths(oracle, run, middle - _SPREADS * (middle - low) - _NATS, low)


def _lengths(oracle: Oracle, run: Array, suspect: float, arrived: float) -> Array:
    """``suspect`` and ``arrived`` are log densities."""

    def heights(states: Array) -> Array:
        return np.asarray(oracle.log_density(states))

    found = np.zeros(len(run), dtype=int)
    for chain in np.flatnonzero(heights(run[:, 0]) < suspect):
        found[chain] = np.append(heights(run[chain]) >= arrived, True).argmax()
    return found
