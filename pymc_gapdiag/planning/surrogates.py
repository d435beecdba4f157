"""Second opinions on a surrogate, whose own error must never condemn a sampler."""

from dataclasses import replace

from pymc_gapdiag.bounds.evidence import Bounds
from pymc_gapdiag.oracles.base import Oracle
from pymc_gapdiag.runtime.simulator import Simulator

from .request import Ledger, Request
from .rounds import Rounds


def remeasure(
    oracle: Oracle, request: Request, simulator: Simulator, transitions: float, delta: float
) -> Bounds:
    """The judged interval of another build of the surrogate."""
    rounds = Rounds(oracle, replace(request, budget=None), simulator, reported=False)
    rounds.explore(transitions, Ledger(delta))
    return rounds.subspaces.judged.bounds
