"""An independence sampler, which comes back in one move from however far a wrong step throws it.

Out there NUTS diverges, and a random walk crawls.
"""

from typing import NamedTuple

import numpy as np

from pymc_gapdiag.adapters.model.target import Target
from pymc_gapdiag.oracles.base import Array

_DEGREES = 4


class IndependenceSampler(NamedTuple):
    """Metropolis and Hastings's rule, with proposals from a multivariate t on some columns."""

    target: Target
    columns: Array
    centre: Array
    scale: Array

    @classmethod
    def fitted(cls, target: Target, columns: Array, rows: Array) -> "IndependenceSampler":
        spread = rows[:, columns].std(axis=0)
        return cls(target, columns, rows[:, columns].mean(axis=0), np.where(spread > 0, spread, 1))

    def step(self, row: Array, rng: np.random.Generator) -> Array:
        both, size = np.array([row, row]), len(self.columns)
        jump = rng.normal(size=size) * np.sqrt(_DEGREES / rng.chisquare(_DEGREES))
        both[1, self.columns] = self.centre + self.scale * jump
        squares = np.sum(((both[:, self.columns] - self.centre) / self.scale) ** 2, axis=1)
        old, new = self.target.log_density(both) + (_DEGREES + size) / 2 * np.log(
            _DEGREES + squares
        )
        return both[int(new - old > -rng.exponential())]
