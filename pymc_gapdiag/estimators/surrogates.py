"""Second opinions on a surrogate, whose own error must never condemn a sampler."""

from dataclasses import replace

import numpy as np

from pymc_gapdiag.bounds.evidence import Bounds
from pymc_gapdiag.oracles.base import LOST, Oracle
from pymc_gapdiag.simulation.simulator import Simulator

from .base import log_target
from .request import Ledger, Request
from .rounds import Rounds

#: Standard errors between the run's mean of a feature and the surrogate's that count as a clash.
_CLASH = 6.0
_NEGLIGIBLE_SHIFT = 0.25
_BATCHES = 5
_LARGEST_SAMPLE = 2**14


def remeasure(
    oracle: Oracle, request: Request, simulator: Simulator, transitions: float, delta: float
) -> Bounds:
    """The judged interval of another build of the surrogate."""
    rounds = Rounds(oracle, replace(request, budget=None), simulator, reported=False)
    rounds.explore(transitions, Ledger(delta))
    return rounds.chains.judged.bounds


def clash_with_run(oracle: Oracle) -> str | None:
    """Names a feature whose mean in the run is not the surrogate's, by far more than noise."""
    if oracle.run is None or oracle.run.shape[1] < 10 * _BATCHES:
        return None
    quantiles = (np.arange(_LARGEST_SAMPLE) + 0.5) / _LARGEST_SAMPLE
    reached = np.exp(log_target(oracle)).cumsum()
    expected = oracle.features(np.searchsorted(reached, quantiles * reached[-1]))
    pieces = [
        piece[piece != LOST] for chain in oracle.run for piece in np.array_split(chain, _BATCHES)
    ]
    if not all(len(piece) for piece in pieces):
        return "The run lies largely outside the surrogate's states."
    means = np.array([oracle.features(piece).mean(axis=0) for piece in pieces])
    seen, sd = means.mean(axis=0), expected.std(axis=0)
    noise = means.std(axis=0) / np.sqrt(len(means)) + sd / np.sqrt(oracle.run.size)
    excess = np.abs(seen - expected.mean(axis=0)) - np.maximum(
        _CLASH * noise, _NEGLIGIBLE_SHIFT * sd + 0.01
    )
    worst = int(excess.argmax())
    if excess[worst] <= 0:
        return None
    return (
        f"The run gives {oracle.feature_names[worst]} a mean of {seen[worst]:.3g}, but the "
        f"tabulated posterior gives {expected[:, worst].mean():.3g}."
    )
