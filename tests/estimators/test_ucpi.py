import numpy as np
import pytest
from scipy import optimize, special

import pymc_gapdiag as gd
from tests.chains import (
    PAPER_CHAINS,
    bounds,
    line,
    poincare_time,
    published,
    python_step,
    relaxation_time,
    ring_drift,
)


def test_the_published_formula_on_a_chain_with_no_randomness():
    """Every path of the identity returns, and no path of a large cycle does."""
    result = published(gd.from_matrix(np.eye(3)), budget=10**4)
    assert result.t_rel_upper == np.inf
    assert result.attrs["delta"] == 0.01
    assert result.path_length.max() == 84
    assert result.n_transitions == 84 * (10**4 // 84)


def test_the_bound_is_the_kl_bound_on_the_counts():
    result = published(gd.from_matrix(line(0.9)), budget=10**6)
    length, paths = 190, 10**6 // 190

    def upper(rate):
        def excess(u):
            return paths * (special.rel_entr(rate, u) + special.rel_entr(1 - rate, 1 - u)) - np.log(
                2 * length / 1e-3
            )

        return optimize.brentq(excess, rate, 1 - 1e-12, xtol=1e-14)

    roots = [
        (20 * upper((excess + 1) / 20) - 1) ** (1 / k)
        for k, excess in enumerate(result.ucpi_excess.to_numpy(), 1)
    ]
    assert result.t_rel_upper == pytest.approx(1 / (1 - min(roots)))


@pytest.mark.parametrize(
    ("name", "independent"),
    [("line, p = 0.5", 204), ("line, p = 0.7", 35), ("line, p = 0.9", 10.4)],
)
def test_medians_match_an_independent_implementation(name, independent):
    oracle = gd.from_matrix(PAPER_CHAINS[name])
    found = [published(oracle, budget=10**7, random_seed=seed).t_rel_upper for seed in range(9)]
    assert np.median(found) == pytest.approx(independent, rel=0.12)


def test_tuning_does_as_well_on_a_quarter_of_the_budget():
    ratios = []
    for oracle in map(gd.from_matrix, PAPER_CHAINS.values()):
        tuned = [
            bounds(
                oracle, method="ucpi", budget=25e5, delta=1e7**-0.5, random_seed=seed
            ).t_rel_upper
            for seed in range(5)
        ]
        ratios.append(
            np.median(tuned)
            / np.median(
                [published(oracle, budget=1e7, random_seed=seed).t_rel_upper for seed in range(5)]
            )
        )
    assert np.exp(np.mean(np.log(ratios))) < 1


@pytest.mark.parametrize(
    "method", [published, lambda oracle, budget: bounds(oracle, method="ucpi", budget=budget)]
)
class TestOtherChains:
    def test_a_negative_eigenvalue_is_not_hidden(self, method):
        matrix = np.array([[0.02, 0.98], [0.98, 0.02]])
        assert 25 <= method(gd.from_matrix(matrix), budget=10**6).t_rel_upper < 40

    def test_the_drift_on_a_ring_is_run_there_and_back(self, method):
        result = method(gd.from_matrix(ring_drift()), budget=10**7)
        assert poincare_time(ring_drift()) < result.t_rel_upper < np.inf
        assert result.verdict != "slow"

    def test_without_an_adjoint_it_refuses(self, method):
        with pytest.raises(ValueError, match="reversible"):
            method(gd.from_function(python_step(ring_drift()), 20), budget=10**4)


def test_a_start_law_is_weighted_out():
    matrix, start = line(0.7, 6), np.arange(1, 7) / 21
    result = published(gd.from_matrix(matrix), budget=10**7, start=start, max_length=20)
    traces = [np.trace(np.linalg.matrix_power(matrix, k)) - 1 for k in range(1, 21)]
    np.testing.assert_allclose(result.ucpi_excess, traces, atol=0.02)
    assert result.t_rel_upper > relaxation_time(matrix)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"start": [1, 0]}, "positive"),
        ({"start": [0.2, 0.3, 0.5]}, "entries"),
        ({"start": [0.2, 0.2]}, "sum to 1"),
        ({"max_length": 0}, "max_length"),
        ({"max_length": 5000}, "budget"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        published(gd.from_matrix(line(0.5, 2)), budget=1000, **options)
