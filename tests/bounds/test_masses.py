"""Bridge sampling, on normal laws whose mass is known."""

import numpy as np
import pytest
from scipy import stats

from pymc_gapdiag.bounds.masses import bridge_mass


@pytest.mark.parametrize(("size", "correlation"), [(1, 0), (5, 0.999), (300, 0), (300, 0.5)])
def test_a_region_is_weighed_closely_in_any_dimension(size, correlation):
    rng = np.random.default_rng(0)
    law = stats.multivariate_normal(cov=correlation + (1 - correlation) * np.eye(size))
    sample = law.rvs(1500, random_state=rng).reshape(-1, size)
    mass = bridge_mass(
        sample, np.zeros(size, bool), lambda x: law.logpdf(x) + 7, np.ones(size), rng
    )
    assert mass.low < 7 < mass.high < mass.low + 1
