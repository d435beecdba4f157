import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_gapdiag as gd
from pymc_gapdiag import examples
from tests import models
from tests.chains import bounds, holds, relaxation_time
from tests.conjugate import on_core, refreshed_matrix
from tests.running import check, run_of, sample

COAL = examples.load("coal_yearly")["count"].to_numpy()


def test_the_coal_model_matches_its_conjugate_chain():
    with models.coal()[0] as model:
        result = bounds(
            gd.from_pymc(step=pm.Metropolis([model["tau"]], scaling=5.0)), method="exact"
        )
    matrix, law = refreshed_matrix(COAL, 1.0, 5.0)
    assert result.scope == "discrete part"
    for name, chain, width in [("t_rel", matrix, 3), ("t_rel_core", on_core(matrix, law), 1.3)]:
        lower, upper = result[f"{name}_lower"], result[f"{name}_upper"]
        assert lower < relaxation_time(chain) < upper < width * lower
    assert result.effective_nodes_min >= 30


@pytest.mark.slow
def test_coal_has_only_a_minor_trap():
    model, _, idata = run_of(models.coal, tune=1000, chains=2)
    result = check(model, None, idata, min_ess=100)
    slowest = np.asarray(idata["sample_stats"]["scaling"]).min()
    assert result.verdict in ("no_trap_found", "inconclusive")
    assert result.minor_trap
    assert result.t_rel_core_upper == pytest.approx(
        relaxation_time(on_core(*refreshed_matrix(COAL, 1.0, slowest))), rel=0.1
    )
    assert result.surrogate_t_rel_upper.to_numpy() == pytest.approx(
        result.t_rel_core_upper.item(), rel=0.2
    )
    assert "surrogate" in result.reason.item()
    assert np.isnan(result.ess_floor)


def test_two_change_points_are_proved_by_a_cut():
    result = check(*run_of(models.two_change_points, chains=2, draws=500))
    assert (result.verdict, result.scope) == ("torpid", "discrete part")
    assert "missed the region around tau = 105" in result.reason.item()
    assert "n_restarts" not in result


@pytest.mark.slow
def test_exam_scores():
    result = check(*run_of(models.exam_scores, chains=2, tune=300))
    assert (result.verdict, result.scope) == ("no_trap_found", "discrete part")
    assert result.t_rel_core_lower == pytest.approx(1.25, rel=0.2)
    assert result.t_rel_core_upper == pytest.approx(1.25, rel=0.2)


def test_without_good_nodes_there_are_no_surrogate_figures():
    with pm.Model() as model:
        pm.Normal("theta", 0.1 * pm.Bernoulli("z", 0.5), shape=20)
    result = check(model, None, sample(model, chains=2, draws=600, tune=300))
    assert (result.verdict, result.scope, result.t_rel_upper) == (
        "no_trap_found",
        "sampler",
        np.inf,
    )
    assert "20 continuous dimensions" in result.attrs["no_surrogate"]


def test_an_imputed_count_is_cut():
    with pm.Model():
        pm.Poisson(
            "y", pm.Exponential("rate", 0.2), observed=np.ma.masked_equal([3, 5, 4, -1, 2, 6], -1)
        )
        result = bounds(gd.from_pymc(), method="exact")
    assert result.attrs["cut"].startswith("y_unobserved from 0 to")
    assert result.mass_left_out < 1e-4


@pytest.mark.parametrize("rho", [0.8, -0.7])
@pytest.mark.slow
def test_the_gaussian_autoregression(rho):
    oracle = gd.from_pymc(*models.autoregression(rho), grid={"x": 40}, reversible=True)
    result, truth = bounds(oracle, budget=150_000, cores=1, draws=100), 1 / (1 - abs(rho))
    assert result.scope == "grid"
    assert 0.7 * truth < result.t_rel_lower < truth < result.t_rel_upper < 1.7 * truth
    assert result.surrogate_t_rel_lower.sel(surrogate="refined") < truth
    assert result.verdict != "rapid"


def test_the_two_block_gibbs_sampler():
    oracle = gd.from_pymc(
        *models.bivariate_gibbs(0.8), grid={"x": np.linspace(-3, 3, 31)}, reversible=True
    )
    result = bounds(oracle, method="flow", budget=100_000, cores=1)
    assert 0.95 / (1 - 0.64) < result.t_rel_upper < 1.5 / (1 - 0.64)
    assert result.mass_left_out == pytest.approx(2 * stats.norm.sf(3), rel=0.1)


def test_wide_cells_look_fast_and_refining_shows_it():
    """Metropolis at scale 0.3 on a standard normal has a relaxation time of 28."""
    oracle = gd.from_pymc(
        *models.standard_normal(lambda: pm.Metropolis(scaling=0.3)), grid={"x": [-5, 0, 5]}
    )
    result = bounds(oracle, method="flow", budget=30_000, cores=1)
    assert holds(result, 5.5)
    assert result.t_rel_upper < 8


def test_edges_are_in_the_users_units():
    with pm.Model():
        pm.Exponential("x", 1)
        oracle = gd.from_pymc(step=pm.Slice(), grid={"x": [0, 0.5, 1, 2]})
    np.testing.assert_allclose(
        np.exp(oracle.log_pi),
        np.diff(stats.expon.cdf([0, 0.5, 1, 2])) / stats.expon.cdf(2),
        rtol=0.02,
    )
    assert oracle.subject.kernels[0].details["mass_left_out"] == pytest.approx(np.exp(-2), rel=0.1)


@pytest.mark.parametrize("step", [None, pm.Metropolis])
@pytest.mark.slow
def test_two_modes_on_a_grid(step):
    result = check(*run_of(models.two_modes, step, chains=2, draws=200, tune=300), grid={"x": 50})
    assert (result.verdict, result.scope) == ("torpid", "grid")
    assert np.sort(result.witness_mode.sel(feature="x")) == pytest.approx([-20, 20], abs=1)


@pytest.mark.parametrize(
    ("edges", "cause"),
    [
        (1, "at least 2"),
        ([2, 1, 0], "increasing"),
        ([-1, 0.5, 1], "cannot take"),
        (10**9, "too large"),
    ],
)
def test_bad_grids_are_refused(edges, cause):
    with pm.Model():
        pm.Exponential("x", 1)
        with pytest.raises(ValueError, match=cause):
            gd.from_pymc(step=pm.Slice(), grid={"x": edges})
