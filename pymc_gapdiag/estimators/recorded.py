"""The plan for recorded paths, where the data are all there is.

A start that the record never serves counts against the bound, so asking for too many paths is as
bad as asking for too few. The number must be fixed beforehand: several are tried, and δ is split.
"""

from dataclasses import replace

import numpy as np

from pymc_gapdiag.bounds.declarations import LEVEL
from pymc_gapdiag.oracles.base import Oracle
from pymc_gapdiag.simulation.simulator import Simulator

from . import assumptions, flow, ucpi
from .bracket import Bracket
from .request import Request
from .rounds import Rounds

_SHARES = np.array([0.75, 0.5, 0.25, 0.08, 0.02])


def narrow(rounds: Rounds, request: Request, simulator: Simulator) -> None:
    oracle = rounds.whole.oracle
    assumptions.check(oracle, simulator, _asks(oracle)[2], LEVEL / 2)
    measurable = rounds.core.oracle.record_length and not rounds.core.found
    brackets = dict.fromkeys([rounds.core] * bool(measurable) + [rounds.whole])
    for bracket in brackets:
        _narrow(bracket, replace(request, delta=request.delta / len(brackets)), simulator)
        rounds.record(bracket)


def _narrow(bracket: Bracket, request: Request, simulator: Simulator) -> None:
    oracle = bracket.oracle
    methods = [request.method]
    if request.method == "auto":
        methods = [] if oracle.log_pi is None else ["flow", "conductance", "rayleigh"]
        methods += [] if ucpi.obstacle(oracle) else ["ucpi"]
    for method in methods:
        delta = request.delta / len(methods) / len(_asks(oracle))
        if method in ("ucpi", "flow"):
            for steps in _asks(oracle):
                measure = ucpi.measure if method == "ucpi" else flow.measure
                bracket.add(method, measure(oracle, simulator, steps, delta))  # type: ignore[operator]
        else:
            _from_below(bracket, method, simulator, delta)


def _from_below(bracket: Bracket, method: str, simulator: Simulator, delta: float) -> None:
    early, late = bracket.oracle.halves()
    pilots = [flow.measure(early, simulator, steps, delta).modes for steps in _asks(early)]
    later = Bracket(late, bracket.goal)
    later.modes = min(filter(None, pilots), key=lambda modes: modes[0].time, default=())
    for steps in _asks(late):
        later.from_below(method, simulator, steps // 2, delta)
    bracket.found |= later.found
    bracket.cut = later.cut


def _asks(oracle: Oracle) -> list[int]:
    shares = _SHARES
    if oracle.log_pi is not None:
        # What the rarest state can serve, if the others ask for more than that.
        rarest = _SHARES[0] * len(oracle.log_pi) * np.exp(oracle.log_pi.min())
        shares = np.append(shares, rarest) if rarest < _SHARES[-2] else shares
    return (shares * oracle.record_length).astype(int).tolist()
