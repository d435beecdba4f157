import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import pymc_gapdiag as gd
from tests import models
from tests.chains import bounds, holds, relaxation_time

VALUES = np.arange(-5, 60)
DISTRIBUTIONS = {
    "binomial": (lambda: pm.Binomial("x", 7, 0.3), stats.binom(7, 0.3).pmf(VALUES)),
    "beta-binomial": (
        lambda: pm.BetaBinomial("x", n=6, alpha=2, beta=30),
        stats.betabinom(6, 2, 30).pmf(VALUES),
    ),
    "uniform": (lambda: pm.DiscreteUniform("x", -3, 4), stats.randint(-3, 5).pmf(VALUES)),
    "hypergeometric": (
        lambda: pm.HyperGeometric("x", N=12, k=9, n=5),
        stats.hypergeom(12, 9, 5).pmf(VALUES),
    ),
    "impossible category": (lambda: pm.Categorical("x", [0.5, 0, 0.5]), np.isin(VALUES, [0, 2])),
    "ordered": (
        lambda: pm.OrderedLogistic("x", 0.0, np.array([0.0, np.log(3)]), compute_p=False),
        2 * (VALUES == 0) + np.isin(VALUES, [1, 2]),
    ),
    "truncated": (
        lambda: pm.Truncated("x", pm.Poisson.dist(3), upper=6),
        stats.poisson(3).pmf(VALUES) * (VALUES <= 6),
    ),
    "zero-inflated": (
        lambda: pm.ZeroInflatedBinomial("x", psi=0.5, n=4, p=0.5),
        stats.binom(4, 0.5).pmf(VALUES) + (VALUES == 0),
    ),
}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_finite_supports_are_read_off_the_distribution(name):
    make, weights = DISTRIBUTIONS[name]
    with pm.Model():
        make()
        oracle = gd.from_pymc()
    assert "cut" not in oracle.subject.kernels[0].details
    np.testing.assert_array_equal(
        oracle.features(np.arange(oracle.n_states))[:, 0], VALUES[weights > 0]
    )
    np.testing.assert_allclose(
        np.exp(oracle.log_pi), weights[weights > 0] / weights.sum(), rtol=1e-6
    )


def test_a_range_that_depends_on_another_variable():
    with pm.Model():
        n = pm.DiscreteUniform("n", 1, 4)
        pm.Potential("spare", pt.log(n - pm.Binomial("x", n, 0.5) + 1))
        assert gd.from_pymc().n_states == 2 + 3 + 4 + 5


def test_coordinates_name_the_features_and_data_are_a_snapshot():
    with pm.Model(coords={"row": ["r"], "town": ["Ayr", "[bold]"]}):
        pm.Bernoulli("z", pm.Data("p", 0.2), dims=("row", "town"))
        before = gd.from_pymc()
        pm.set_data({"p": 0.9})
        after = gd.from_pymc()
    assert before.feature_names == ["z[r, Ayr]", "z[r, [bold]]"]
    ones = np.ones((2000, 2))
    assert [
        np.exp(each.subject.sampler.log_density(ones))[0] for each in (before, after)
    ] == pytest.approx([0.04, 0.81])


def poisson_under_metropolis(scale, top=160):
    values = np.arange(top)
    jumps, logp = values - values[:, None], stats.poisson(40).logpmf(values)
    proposal = special.ndtr((0.5 - np.abs(jumps)) / scale) - special.ndtr(
        (-0.5 - np.abs(jumps)) / scale
    )
    matrix = proposal * np.exp(np.minimum(logp - logp[:, None], 0)) * (jumps != 0)
    return relaxation_time(matrix + np.diag(1 - matrix.sum(axis=1)))


@pytest.mark.parametrize("support", [None, {"n": range(120)}])
def test_a_count_is_cut_and_the_result_says_where(support):
    oracle, truth = (
        gd.from_pymc(models.poisson_count()[0], support=support),
        poisson_under_metropolis(1),
    )
    result = bounds(oracle, method="exact")
    assert truth == pytest.approx(84, rel=0.01)
    assert result.t_rel_upper == pytest.approx(truth, rel=1e-3)
    low, high = oracle.features(np.array([0, -1]))[:, 0]
    assert f"n from {low:.0f} to {high:.0f}" in result.reason.item()
    assert result.mass_left_out == pytest.approx(
        stats.poisson(40).cdf(low - 1) + stats.poisson(40).sf(high), abs=1e-12
    )


def test_moves_beyond_a_cut_are_excursions_and_not_rejections():
    """Without the states in between, a walk that rejects could hardly cross."""
    with models.poisson_count()[0]:
        oracle = gd.from_pymc(
            step=pm.Metropolis(scaling=2.0), support={"n": [*range(38), *range(42, 80)]}
        )
    exact = bounds(oracle, method="exact").t_rel_upper.item()
    assert exact < poisson_under_metropolis(2)
    assert holds(bounds(oracle, method="flow", budget=2e6), exact)


def test_a_nan_density_names_the_state():
    with pm.Model():
        pm.Potential("root", pt.sqrt(1.5 - pm.Binomial("x", 3, 0.2)))
        with pytest.raises(ValueError, match="NaN at x = 2"):
            gd.from_pymc()


@pytest.mark.parametrize("method", ["exact", "ucpi", "flow"])
def test_two_to_the_seventy_states_are_refused_by_name(method):
    with pm.Model():
        pm.Bernoulli("z", 0.5, shape=70)
        with pytest.raises(ValueError, match="too large"):
            bounds(gd.from_pymc(), method=method)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"support": {"m": range(3)}}, "not a free variable"),
        ({"support": {"n": [0.5]}}, "whole numbers"),
        ({"support": {"n": 60}}, "whole numbers"),
        ({"support": {"n": [-2, -1]}}, "no value"),
        ({"support": {"n": range(10**12)}}, "too large"),
        ({"grid": {"n": 10}}, "discrete"),
        ({"exchangeable": ["m"]}, "not a free variable"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        gd.from_pymc(models.poisson_count()[0], **options)
