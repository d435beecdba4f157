"""Where pairs start: at draws from π if the space is listed, and otherwise from fresh chains."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pymc_gapdiag.estimators.base import Categorical, walk_task
from pymc_gapdiag.oracles.base import LOST, Array, Oracle
from pymc_gapdiag.runtime.simulator import Simulator

#: Longer chains are thinned to this many values in all.
_KEPT_VALUES = 2**23


class LostChain(Exception):
    """The oracle could not finish a chain, or never moved, so its draws are no sample of π."""


class Weighted(NamedTuple):
    """States that stand for a region, and its share of the mass."""

    states: Array
    mass: float


class Starts:
    def __init__(self, states: Array, log_weights: Array) -> None:
        self.states, self._law = states, Categorical(log_weights)

    @classmethod
    def pooled(cls, draws: Array, regions: Sequence[Weighted] = ()) -> Starts:
        """The regions have their masses, and the draws share the rest."""
        rest = Weighted(draws, 1 - sum(region.mass for region in regions))
        parts = [part for part in (rest, *regions) if part.mass > 0]
        weights = [np.full(len(part.states), part.mass / len(part.states)) for part in parts]
        return cls(np.concatenate([part.states for part in parts]), np.log(np.concatenate(weights)))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return self.states[self._law.draw(count, rng)]

    def pairs(self, count: int, rng: np.random.Generator) -> Array:
        return self.draw(2 * count, rng).reshape(count, 2, *self.states.shape[1:])


def run_chains(oracle: Oracle, simulator: Simulator, starts: Array, lags: Array) -> Array:
    """``[chain, lag]``: a chain from each start, at these numbers of draws."""
    arguments = [(start[None], oracle.steps_per_draw * lags) for start in starts]
    walks = simulator.map("Fresh chains", walk_task, oracle, arguments, len(arguments))
    chains = np.array([trace[:, 0] for _, trace in walks])
    if chains.ndim == 2 and np.any(chains == LOST):
        raise LostChain
    return chains


def fresh_chains(oracle: Oracle, simulator: Simulator, starts: Array, draws: int) -> Array:
    """Chains of at least this many draws in all, thinned evenly if they are too large to keep."""
    length = math.ceil(draws / len(starts))
    stride = math.ceil(draws * starts[0].size / _KEPT_VALUES)
    return run_chains(oracle, simulator, starts, np.arange(length, 0, -stride)[::-1])
