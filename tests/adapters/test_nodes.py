import numpy as np
from scipy import special

from pymc_gapdiag.adapters.nodes import weigh


def test_weighing_agrees_with_scipy_where_exp_would_overflow():
    log_weights = np.random.default_rng(0).normal([[-2000], [0], [2000]], 3, (3, 50))
    log_weights[:, ::7] = -np.inf
    found, log_total = weigh(log_weights), special.logsumexp(log_weights, axis=1)
    np.testing.assert_allclose(found.log_total, log_total)
    np.testing.assert_allclose(found.chances, special.softmax(log_weights, axis=1))
    kish = np.exp(2 * log_total - special.logsumexp(2 * log_weights, axis=1))
    np.testing.assert_allclose(found.effective, kish)


def test_a_state_that_no_node_allows_has_no_weight():
    found = weigh(np.full((1, 4), -np.inf))
    assert (found.log_total.item(), found.effective.item()) == (-np.inf, 0)
    np.testing.assert_array_equal(found.chances, 0.25)
