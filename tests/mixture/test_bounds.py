import math

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import pymc_gapdiag as gd

from . import brute
from .brute import QUIET, small

EXPERIMENT = {"alpha": 1.5, "sigma": 0.5, "sigma0": 5}


def relaxation_time(oracle):
    return 1 / (1 - np.sort(np.linalg.eigvals(oracle.matrix().toarray()).real)[-2])


@pytest.mark.parametrize("projected", [True, False])
@pytest.mark.parametrize("method", ["auto", "exact", "ucpi", "flow", "conductance", "rayleigh"])
def test_listed_estimators_hold_the_truth(method, projected):
    oracle = small(4, 3, projected)
    result = gd.mixing_bounds(oracle, method=method, budget=400_000, **QUIET)
    lower, upper = result["t_rel_lower"].item(), result["t_rel_upper"].item()
    assert lower - 1e-6 <= relaxation_time(oracle) <= upper + 1e-6
    assert lower > 1 or upper < math.inf


def test_published_ucpi():
    oracle = small()
    upper = gd.ucpi(oracle, budget=10**6, **QUIET)["t_rel_upper"].item()
    assert relaxation_time(oracle) <= upper < math.inf


@pytest.mark.parametrize("method", ["conductance", "capacity", "separation"])
def test_searched_bounds_stay_under_the_true_mixing_time(method):
    oracle = gd.prism_theorem(1, 7, alpha=1, sigma=1, sigma0=10).oracle
    truth = brute.mixing_time(oracle.matrix().toarray(), oracle.log_pi)
    labelled = gd.mixture_gibbs(
        [-2.9, -3, -3.1, 2.9, 3, 3.1], 2, alpha=1, sigma=1, sigma0=3, projected=False
    )
    result = gd.mixing_bounds(oracle.subject.sampler, method=method, draws=50, **QUIET)
    assert result["t_mix_lower"].item() <= truth
    result = gd.mixing_bounds(labelled.subject.sampler, method=method, draws=50, **QUIET)
    truth = brute.mixing_time(labelled.matrix().toarray(), labelled.log_pi)
    assert 100 < result["t_mix_lower"].item() <= truth


@pytest.mark.parametrize("projected", [True, False])
def test_chances_that_underflow_do_not_make_the_chain_reducible(projected):
    corners = 200 * np.array([[0, 0], [0, 1], [1, 0], [1, 1.0]]).repeat(2, axis=0)
    oracle = gd.mixture_gibbs(corners, 2, alpha=1, sigma=1, sigma0=500, projected=projected)
    result = gd.mixing_bounds(oracle, **QUIET)
    assert result["verdict"].item() == "torpid"
    assert 1e100 < result["t_mix_lower"].item() < math.inf
    assert result["t_rel_core_lower"].item() < math.inf


@pytest.mark.parametrize("offset", [1e7, 1e12])
def test_a_blurred_log_density_gives_no_wrong_bound(offset):
    data = offset + np.array([0, 0, 1, 1, 3, 3, 1])
    oracle = gd.mixture_gibbs(data, 3, alpha=1, sigma=1, sigma0=1)
    result = gd.mixing_bounds(oracle, method="exact", **QUIET)
    for side in ("t_rel_lower", "t_rel_upper"):
        assert result[side].item() == pytest.approx(relaxation_time(oracle), rel=1e-8)
    assert oracle.subject.sampler.log_density(oracle.rows_of([0])) is None


def test_the_prism_certificate_beats_the_theorem():
    theorem = gd.prism_theorem(50, 8, alpha=1, sigma=1, sigma0=10)
    assert theorem.t_mix_lower == pytest.approx(math.exp(8) / 24)
    result = gd.mixing_bounds(theorem.oracle, **QUIET)
    assert result["verdict"].item() == "torpid"
    assert 100 * theorem.t_mix_lower <= result["t_mix_lower"].item() < math.inf


def test_the_triangle_certificate_beats_the_theorem():
    theorem = gd.triangle_theorem(100, 40, alpha=10, sigma=1, sigma0=40)
    second = 100**9 / 40**2 * math.exp(-90 / 100) / (2**28.5 * math.gamma(10) * math.e)
    assert theorem.t_mix_lower == pytest.approx(second / 8)
    result = gd.mixing_bounds(theorem.oracle, draws=200, **QUIET)
    assert result["verdict"].item() == "torpid"
    assert result["t_mix_lower"].item() > theorem.t_mix_lower
    near = gd.triangle_theorem(1000, 10, alpha=10, sigma=1, sigma0=40)
    assert near.t_mix_lower == pytest.approx(math.exp(100 / 96) / 48)


@pytest.mark.parametrize(
    ("build", "width", "edges"), [(gd.prism_theorem, 1 / 32, 9), (gd.triangle_theorem, 0.005, 3)]
)
def test_the_data_have_the_theorems_shape(build, width, edges):
    groups = build(7, 3.0, alpha=1, sigma=1, sigma0=1, d=4).data.reshape(-1, 7, 4)
    assert np.isclose(pdist(groups.mean(axis=1)), 3).sum() == edges
    assert 0 < max(pdist(group).max() for group in groups) <= 3 * width
    np.testing.assert_allclose(groups.mean(axis=(0, 1)), 0, atol=1e-12)


@pytest.mark.parametrize(
    ("build", "change", "cause"),
    [
        (gd.prism_theorem, {"sigma": 3}, "sigma <= sigma0"),
        (gd.prism_theorem, {"width": 0.04}, "width <="),
        (gd.prism_theorem, {"d": 2}, "d must"),
        (gd.triangle_theorem, {"alpha": 0.9}, "alpha >= 1"),
        (gd.triangle_theorem, {"width": 0.01}, "width <="),
        (gd.triangle_theorem, {"r": -1}, "r must"),
    ],
)
def test_conditions_are_checked(build, change, cause):
    with pytest.raises(ValueError, match=cause):
        build(**{"n": 10, "r": 8, "alpha": 1, "sigma": 1, "sigma0": 2, **change})


def test_the_experiment_has_plateaus_and_its_labelled_chain_is_torpid():
    data, labels = gd.mixture_data(500, 10, 10, random_seed=0, **EXPERIMENT)
    oracle = gd.mixture_gibbs(data, 10, projected=False, **EXPERIMENT)
    idata = gd.sample_mixture(oracle, 100, tune=0, chains=20, **QUIET)
    behind = oracle.log_density(labels[None]) - idata["posterior"]["log_density"].to_numpy()
    assert (behind > 100).sum(axis=1).max() > 20
    assert np.median(behind[:, -1]) < 10
    assert gd.check_mixing(idata, **QUIET)["verdict"].item() == "torpid"
