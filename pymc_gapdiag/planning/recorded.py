"""The plan for recorded paths, where the data are all there is.

A start that the record never serves counts against the bound, so asking for too many paths is as
bad as asking for too few. The number must be fixed beforehand: several are tried, and δ is split.
"""

import itertools

import numpy as np

from pymc_gapdiag.bounds.declarations import LEVEL
from pymc_gapdiag.checks import assumptions
from pymc_gapdiag.estimators.table import Method
from pymc_gapdiag.oracles.base import Oracle
from pymc_gapdiag.oracles.capabilities import Recorded, halves
from pymc_gapdiag.runtime.allowance import Allowance
from pymc_gapdiag.runtime.simulator import Simulator

from .bracket import Bracket
from .request import Request
from .subspaces import Subspaces

_SHARES = np.array([0.75, 0.5, 0.25, 0.08, 0.02])


def narrow(subspaces: Subspaces, request: Request, simulator: Simulator, delta: float) -> None:
    """Reading a record spends no transitions, so only δ is divided."""
    core, whole = subspaces.core, subspaces.whole
    assumptions.check(whole.oracle, simulator, _asks(whole.oracle)[2], LEVEL / 2)
    brackets = [core, whole] if core is not whole and not core.found else [whole]
    allowance = Allowance(simulator, delta)
    for bracket in brackets:
        _narrow(bracket, request.method, simulator, allowance.grant(delta / len(brackets)))
        subspaces.record(bracket, simulator.spent)


def _narrow(
    bracket: Bracket, named: Method | None, simulator: Simulator, allowance: Allowance
) -> None:
    usual = (Method.FLOW, Method.CONDUCTANCE, Method.RAYLEIGH, Method.UCPI)
    methods = [named] if named else [m for m in usual if not m.estimator.obstacle(bracket.oracle)]
    delta = allowance.delta / len(methods) / len(_SHARES)
    for method in (each for each in methods if each.estimator.gives == "upper"):
        for steps in _asks(bracket.oracle, all_states=True):
            bracket.measure(method, simulator, allowance.grant(delta, steps))
    if lower := [each for each in methods if each.estimator.gives == "lower"]:
        earlier, later = (Bracket(half, bracket.goal) for half in halves(bracket.oracle))
        pilots = [
            earlier.pilot(simulator, allowance.capped(transitions=steps), poincare=False)
            for steps in _asks(earlier.oracle)
        ]
        later.modes = min(filter(None, pilots), key=lambda modes: modes[0].time, default=())
        for method, steps in itertools.product(lower, _asks(later.oracle)):
            later.from_below(method, simulator, allowance.grant(delta, steps // 2))
        bracket.found |= later.found
        bracket.cut = later.cut


def _asks(oracle: Oracle, *, all_states: bool = False) -> list[int]:
    """Steps to ask for. Where all states must serve alike, the rarest one sets the scale."""
    assert isinstance(oracle, Recorded)
    shares = _SHARES
    if all_states and oracle.log_pi is not None:
        evenness = len(oracle.log_pi) * np.exp(oracle.log_pi.min())
        shares = _SHARES * min(1, 3 * evenness)
    return (shares * oracle.record_length).astype(int).tolist()
