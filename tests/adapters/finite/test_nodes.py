import numpy as np
import pytest
from scipy import special

from pymc_gapdiag.adapters.finite.nodes import draw_by_row, weigh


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


@pytest.mark.parametrize("width", [1, 2, 7, 64, 193])
def test_a_draw_inverts_its_rows_law_and_never_has_zero_chance(width):
    rng = np.random.default_rng(0)
    chances = rng.random((20, width)) * (rng.random((20, width)) < 0.5)
    chances[np.arange(20), rng.integers(width, size=20)] = 1
    cumulative, rows = chances.cumsum(axis=1), np.arange(20).repeat(50)
    uniforms = np.tile([0, *rng.random(48), np.nextafter(1, 0)], 20)
    drawn = draw_by_row(cumulative, rows, uniforms)
    below = cumulative[rows] <= uniforms[:, None] * cumulative[rows, -1:]
    np.testing.assert_array_equal(drawn, below.sum(axis=1))
    assert chances[rows, drawn].all()
