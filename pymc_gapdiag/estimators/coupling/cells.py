"""What is told apart: the states of a discrete chain, or cells where variables are continuous."""

from typing import NamedTuple

import numpy as np

from pymc_gapdiag.oracles.base import Array, Oracle
from pymc_gapdiag.oracles.capabilities import canonical, integer_features
from pymc_gapdiag.oracles.coupled import may_part

#: The events of ArviZ's tail ESS, and the median. Each further cut keeps pairs apart for longer.
QUANTILES = (0.05, 0.5, 0.95)


class Cells(NamedTuple):
    #: Which features are continuous, and ``[quantile, feature]`` where those are cut.
    continuous: Array
    cuts: Array

    @classmethod
    def of(cls, oracle: Oracle, states: Array) -> Cells:
        continuous = ~integer_features(oracle)
        values = oracle.features(states)[:, continuous]
        # An entry that the model holds constant differs by rounding alone.
        constant = np.ptp(values, axis=0) <= 1e-12 * np.abs(values).max(axis=0)
        return cls(continuous, np.where(constant, np.inf, np.quantile(values, QUANTILES, axis=0)))

    def codes(self, oracle: Oracle, states: Array) -> Array:
        """The features, with each continuous one as the number of cuts below it."""
        codes = np.array(oracle.features(states), dtype=float)
        values = codes[:, self.continuous]
        codes[:, self.continuous] = sum(values > cut for cut in self.cuts)
        return codes

    def compare(self, oracle: Oracle, pairs: Array) -> tuple[Array, Array]:
        """Which pairs differ now, and which have met for good."""
        states = pairs.reshape(-1, *pairs.shape[2:])
        if not may_part(oracle):
            differ = _differ(canonical(oracle, states))
            return differ, ~differ
        return _differ(self.codes(oracle, states)), ~_differ(states)

    def threshold(self, feature: int, code: float) -> float:
        """The value above which a feature's code exceeds this one."""
        if not self.continuous[feature]:
            return code
        return self.cuts[int(code), np.count_nonzero(self.continuous[:feature])]


def _differ(sides: Array) -> Array:
    return (sides[::2] != sides[1::2]).reshape(len(sides) // 2, -1).any(axis=1)
