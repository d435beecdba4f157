"""The plan for recorded paths, where the data are all there is.

A start that the record never serves counts against the bound, so asking for too many paths is as
bad as asking for too few. The number must be fixed beforehand: several are tried, and δ is split.
"""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pymc_gapdiag.bounds.declarations import LEVEL
from pymc_gapdiag.checks import assumptions
from pymc_gapdiag.estimators import flow, ucpi
from pymc_gapdiag.estimators.base import Evidence
from pymc_gapdiag.oracles.base import Oracle
from pymc_gapdiag.runtime.simulator import Simulator

from .bracket import Bracket
from .request import Request
from .subspaces import Subspaces

_FROM_ABOVE: dict[str, Callable[..., Evidence]] = {"ucpi": ucpi.measure, "flow": flow.measure}
_SHARES = np.array([0.75, 0.5, 0.25, 0.08, 0.02])


def narrow(subspaces: Subspaces, request: Request, simulator: Simulator) -> None:
    core, whole = subspaces.core, subspaces.whole
    assumptions.check(whole.oracle, simulator, _asks(whole.oracle)[2], LEVEL / 2)
    measurable = core is not whole and core.oracle.record_length and not core.found
    brackets = [core, whole] if measurable else [whole]
    for bracket in brackets:
        _narrow(bracket, replace(request, delta=request.delta / len(brackets)), simulator)
        subspaces.record(bracket, simulator.spent)


def _narrow(bracket: Bracket, request: Request, simulator: Simulator) -> None:
    oracle = bracket.oracle
    methods = [request.method]
    if request.method == "auto":
        methods = [] if oracle.log_pi is None else ["flow", "conductance", "rayleigh"]
        methods += [] if ucpi.obstacle(oracle) else ["ucpi"]
    delta = request.delta / len(methods)
    for method in (each for each in methods if each in _FROM_ABOVE):
        asks = _asks(oracle, all_states=True)
        for steps in asks:
            bracket.add(method, _FROM_ABOVE[method](oracle, simulator, steps, delta / len(asks)))
    if lower := [each for each in methods if each not in _FROM_ABOVE]:
        _from_below(bracket, lower, simulator, delta)


def _from_below(bracket: Bracket, methods: list[str], simulator: Simulator, delta: float) -> None:
    """``delta`` is each method's share."""
    early, late = bracket.oracle.halves()
    pilots = [flow.measure(early, simulator, steps, delta).modes for steps in _asks(early)]
    later, asks = Bracket(late, bracket.goal), _asks(late)
    later.modes = min(filter(None, pilots), key=lambda modes: modes[0].time, default=())
    for method, steps in itertools.product(methods, asks):
        later.from_below(method, simulator, steps // 2, delta / len(asks))
    bracket.found |= later.found
    bracket.cut = later.cut


def _asks(oracle: Oracle, *, all_states: bool = False) -> list[int]:
    """Steps to ask for. Where all states must serve alike, the rarest one sets the scale."""
    shares = _SHARES
    if all_states and oracle.log_pi is not None:
        evenness = len(oracle.log_pi) * np.exp(oracle.log_pi.min())
        shares = _SHARES * min(1, 3 * evenness)
    return (shares * oracle.record_length).astype(int).tolist()
