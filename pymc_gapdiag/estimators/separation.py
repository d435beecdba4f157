"""Separation: a lower bound on the mixing time of any sampler, on any space.

If t_mix ≤ t, chains from x and y are within 1/2 of each other from t onward, so a fixed test names
the start correctly with an average chance of at most 3/4. Betting on it being right gives a
supermartingale, which passes 1/δ with probability at most δ (Ville). Horizons are tested in
increasing order up to the first failure, which needs no correction.
"""

import math

import numpy as np

from pymc_gapdiag.bounds.evidence import Bounds
from pymc_gapdiag.bounds.separators import Separator
from pymc_gapdiag.oracles.base import Array, Oracle, Stream
from pymc_gapdiag.runtime.allowance import Allowance
from pymc_gapdiag.runtime.simulator import Simulator

from .base import observe

_BET = 0.97
_GAIN, _LOSS = math.log(_BET / 0.75), math.log((1 - _BET) / 0.25)
_HOPELESS = -3.5
_MAX_ESCAPES = 4
_WINDOW = 7


def measure(
    oracle: Oracle,
    simulator: Simulator,
    allowance: Allowance,
    pair: Array,
    test: Separator,
    draws: int,
) -> Bounds:
    """``test`` is false near ``pair[0]`` and true near ``pair[1]``, by earlier runs."""
    horizons = np.unique(np.maximum(draws // np.array([64, 16, 4, 1]), 1)) * oracle.steps_per_draw
    goal = -math.log(allowance.delta)
    wealth, peak = np.zeros(len(horizons)), np.zeros(len(horizons))
    pairs_left, pairs = math.ceil((goal - _MAX_ESCAPES * _LOSS) / (2 * _GAIN)), 2
    while pairs > 0:
        allowance.require(
            2 * pairs * (horizons[-1] + _WINDOW * oracle.steps_per_draw) * oracle.cost
        )
        arguments = [(pair[[side]], horizons, test) for side in (0, 1)] * pairs
        votes = np.array(
            list(simulator.map("Separation", _vote_task, oracle, arguments, 2 * pairs))
        )
        right = votes.reshape(pairs, 2, -1) == np.array([False, True])[:, None]
        course = wealth + np.where(right, _GAIN, _LOSS).sum(axis=1).cumsum(axis=0)
        wealth, peak = course[-1], np.maximum(peak, course.max(axis=0))
        pairs_left -= pairs
        needed = np.where(peak < goal, np.ceil((goal - wealth) / (2 * _GAIN)), 0)
        alive = np.logical_and.accumulate(
            (needed == 0) | ((needed <= pairs_left) & (wealth > _HOPELESS))
        )
        horizons, wealth, peak = horizons[alive], wealth[alive], peak[alive]
        pairs = int(needed[alive].max(initial=0))
    return Bounds(t_mix_lower=horizons[-1] + 1) if len(horizons) else Bounds()


def _vote_task(oracle: Oracle, argument: tuple[Array, Array, Separator], stream: Stream) -> Array:
    """The test's majority over a short window from each horizon on."""
    start, horizons, test = argument
    times = horizons[:, None] + oracle.steps_per_draw * np.arange(_WINDOW)
    lengths, position = np.unique(times, return_inverse=True)
    sides = test(observe(oracle, oracle.walk(start, lengths, stream)[:, 0]))
    return sides[position.reshape(times.shape)].mean(axis=1) > 0.5
