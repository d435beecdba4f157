"""Metropolis moves for where NUTS and the sweeps are stuck. They run in Python."""

from typing import NamedTuple

import numpy as np

from pymc_gapdiag.adapters.model.target import Target
from pymc_gapdiag.oracles.base import Array

_DEGREES = 4


class IndependenceSampler(NamedTuple):
    """Proposes from a multivariate t, and so comes back from however far a wrong step throws it.

    Out there NUTS diverges, and a random walk crawls.
    """

    target: Target
    columns: Array
    centre: Array
    scale: Array

    @classmethod
    def fitted(cls, target: Target, columns: Array, rows: Array) -> IndependenceSampler:
        spread = rows[:, columns].std(axis=0)
        return cls(target, columns, rows[:, columns].mean(axis=0), np.where(spread > 0, spread, 1))

    def step(self, row: Array, rng: np.random.Generator) -> Array:
        both, size = np.array([row, row]), len(self.columns)
        jump = rng.normal(size=size) * np.sqrt(_DEGREES / rng.chisquare(_DEGREES))
        both[1, self.columns] = self.centre + self.scale * jump
        squares = np.sum(((both[:, self.columns] - self.centre) / self.scale) ** 2, axis=1)
        log_proposal = -(_DEGREES + size) / 2 * np.log(_DEGREES + squares)
        return either(both, self.target.log_density(both) - log_proposal, rng)


class Swap(NamedTuple):
    """Exchanges two unequal elements of a variable, which keeps a fixed sum or a permutation."""

    target: Target
    columns: Array

    def step(self, row: Array, rng: np.random.Generator) -> Array:
        first = self.columns[rng.integers(len(self.columns))]
        if not len(others := self.columns[row[self.columns] != row[first]]):
            return row
        # The swap keeps the count of each value, so the way back is proposed as often.
        both, second = np.array([row, row]), others[rng.integers(len(others))]
        both[1, [first, second]] = row[[second, first]]
        return either(both, self.target.log_density(both), rng)


def either(both: Array, log_weights: Array, rng: np.random.Generator) -> Array:
    return both[int(log_weights[1] - log_weights[0] > -rng.exponential())]
