"""Tests that a side of a coupling, seen alone, is the plain chain."""

import numpy as np
from scipy import stats

from pymc_gapdiag.oracles.base import Stream
from pymc_gapdiag.oracles.coupled import coupled_step

_LEVEL = 1e-5


def ends_of_pairs(oracle, pair, count, steps=1):
    stream = Stream(np.random.default_rng(0))
    ends = coupled_step(oracle, np.repeat([pair], count, axis=0), steps, stream)
    assert stream.spent == 2 * count * steps
    return ends


def assert_rows_of(matrix, oracle, pair, count=20_000, steps=2):
    """Over two steps, so that what the first one leaves behind counts too."""
    ends = ends_of_pairs(oracle, np.array(pair), count, steps)
    for start, side in zip(pair, ends.T, strict=True):
        chances = np.clip(np.linalg.matrix_power(matrix, steps)[start], 0, 1)
        seen = np.bincount(side, minlength=len(chances))
        tails = np.minimum(
            stats.binom.cdf(seen, count, chances), stats.binom.sf(seen - 1, count, chances)
        )
        assert tails.min() > _LEVEL / len(chances)


def assert_same_laws(oracle, pair, count=10_000):
    """Of each column and of their sum, against the oracle's own walk."""
    ends = ends_of_pairs(oracle, pair, count)
    for side in range(2):
        plain = oracle.step(np.repeat(pair[[side]], count, 0), Stream(np.random.default_rng(1)))
        samples = (np.column_stack([each, each.sum(axis=1)]) for each in (ends[:, side], plain))
        assert stats.ks_2samp(*samples, method="asymp").pvalue.min() > _LEVEL / pair.shape[1]
