"""Conductance on a space that cannot be listed: a few states that the chain does not leave.

S starts as the states of a stuck path and takes in its likeliest exits. Any other states T bound
its mass, since π(S) ≤ p̃(S)/(p̃(S) + p̃(T)).
"""

import math

import numpy as np

from pymc_gapdiag.bounds.confidence import binomial_upper
from pymc_gapdiag.bounds.cuts import escape_bounds, share_of
from pymc_gapdiag.bounds.evidence import Bounds, tightest
from pymc_gapdiag.oracles import clock
from pymc_gapdiag.oracles.base import ONE_STEP, Array, Oracle
from pymc_gapdiag.oracles.capabilities import moves_of
from pymc_gapdiag.runtime.allowance import Allowance
from pymc_gapdiag.runtime.simulator import Simulator

from .base import paths_from
from .conductance import log_exit_rate
from .state_sets import StateSet

_GROWTH_STAGES = 4
_PILOT_STEPS = 500
_MAX_MOVE_VALUES = 2**25


def is_stuck(states: Array) -> bool:
    """Whether a path's second half mostly keeps to states that its first half visited."""
    early, late = (
        [state.tobytes() for state in half]
        for half in np.array_split(np.ascontiguousarray(states), 2)
    )
    seen = set(early)
    return sum(state in seen for state in late) >= 0.75 * len(late)


def measure(
    oracle: Oracle,
    simulator: Simulator,
    allowance: Allowance,
    states: Array,
    others: StateSet,
    steps: int,
) -> tuple[Bounds, float]:
    """The bounds, and the bound on π(S). ``steps`` is the mixing time that is worth proving."""
    inside = StateSet(oracle, states)
    if moves_of(oracle, inside.states[:1]) is not None:
        return _summed(oracle, inside, others)
    return _sampled(oracle, simulator, allowance, inside, others, steps)


def _mass(inside: StateSet, others: StateSet) -> float:
    return share_of(inside.log_weight, others.log_weight_outside(inside))


def _summed(oracle: Oracle, inside: StateSet, others: StateSet) -> tuple[Bounds, float]:
    """Exact arithmetic, so the best of several nested sets costs no δ."""
    found = [(Bounds(), _mass(inside, others))]
    probe = moves_of(oracle, inside.states[:1])
    assert probe is not None
    room = max(_MAX_MOVE_VALUES // max(probe.target.size, 1), 1)
    inside = StateSet(oracle, inside.states[np.argsort(-inside.log_weights)[:room]])
    for _ in range(_GROWTH_STAGES):
        clock.checkpoint()
        moves = moves_of(oracle, inside.states)
        assert moves is not None
        leaving = ~inside.holds(moves.target)
        mass, log_rate = _mass(inside, others), log_exit_rate(inside.log_weights, moves, leaving)
        found.append((escape_bounds(log_rate, mass, 1, oracle.reversible), mass))
        flows = np.where(leaving, inside.log_weights[moves.source] + moves.log_chance, -np.inf)
        likeliest = np.argsort(-flows)[
            : min(room - len(inside), np.count_nonzero(flows > log_rate + inside.log_weight - 12))
        ]
        if not len(likeliest):
            break
        inside = StateSet(oracle, np.concatenate([inside.states, moves.target[likeliest]]))
    return tightest(bounds for bounds, _ in found), max(
        found, key=lambda each: each[0].t_mix_lower
    )[1]


def _sampled(
    oracle: Oracle,
    simulator: Simulator,
    allowance: Allowance,
    inside: StateSet,
    others: StateSet,
    steps: int,
) -> tuple[Bounds, float]:
    for _ in range(_GROWTH_STAGES):
        if (mass := _mass(inside, others)) >= 0.7:
            return Bounds(), mass
        exits = _exits(oracle, simulator, allowance, inside, _PILOT_STEPS)
        if not len(exits):
            # Enough for the proof to survive a few exits.
            trials = math.ceil(steps * (8 - math.log(allowance.delta)) / (0.75 - mass))
            rate = binomial_upper(
                len(_exits(oracle, simulator, allowance, inside, trials)), trials, allowance.delta
            )
            return escape_bounds(math.log(rate), mass, 1, oracle.reversible), mass
        inside = StateSet(oracle, np.concatenate([inside.states, exits]))
    return Bounds(), mass


def _exits(
    oracle: Oracle, simulator: Simulator, allowance: Allowance, inside: StateSet, trials: int
) -> Array:
    allowance.require(trials * oracle.cost)
    walks = paths_from(
        oracle, simulator, "Conductance", inside.states, inside.log_weights, trials, ONE_STEP
    )
    return np.concatenate([ends[~inside.holds(ends)] for _, (ends,) in walks])
