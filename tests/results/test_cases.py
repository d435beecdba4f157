"""Models with known answers, several of which pass R-hat and ESS while they are wrong."""

import warnings

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import pymc_gapdiag as gd
from pymc_gapdiag.checks.convergence import slowest_direction_ess
from tests import models
from tests.chains import holds
from tests.running import check, mean_of, run_of, sample


def missed(result):
    """The most probable state and the mass of the region that the chains kept out of."""
    region = result.isel(region=int(result.witness_occupancy.mean("run_chain").argmin("region")))
    return region.witness_mode.to_series(), region.witness_mass.item()


def test_diabetes():
    run = run_of(models.diabetes, tune=50)
    result = check(*run)
    assert result.verdict == "slow"
    assert result.t_rel_lower < 10.05
    assert 9.95 < result.t_rel_upper <= 2 * result.t_rel_lower
    assert check(*run, draws=4000).verdict == "rapid"


def test_hidden_group():
    run = run_of(models.hidden_group, tune=50, draws=500)
    assert mean_of(run[2], "g")[:5].max() < 0.05
    result = check(*run)
    state, mass = missed(result)
    assert result.verdict == "torpid"
    assert result.t_rel_lower == pytest.approx(2.2e5, rel=0.02)
    assert state.iloc[:5].all()
    assert mass > 0.999
    assert (
        "missed the region around g[0] = 1, g[1] = 1, g[2] = 1, g[3] = 1, g[4] = 1"
        in result.reason.item()
    )


def test_hidden_group_among_too_many_columns_to_list():
    result = check(*run_of(models.hidden_group, 20, tune=20, draws=150, chains=2), draws=400)
    assert result.verdict == "torpid"
    assert missed(result)[0].iloc[:5].all()


def test_chest_clinic():
    result = check(*run_of(models.chest_clinic))
    assert (result.verdict, result.t_rel_lower) == ("torpid", np.inf)
    assert "reducible" in result.reason.item()
    assert missed(result)[0]["lung"] == 1


def test_wrong_target():
    model, step, idata = run_of(models.wrong_target)
    assert np.mean(np.asarray(idata["posterior"]["c"]) == 2) == pytest.approx(0.531, abs=0.03)
    assert check(model, step, idata).verdict == "biased"
    with pytest.raises(ValueError, match="step="):
        check(model, None, idata)


@pytest.mark.parametrize(
    "build", [models.lockstep_coins, models.frozen_counts, models.tied_total, models.blind_flips]
)
@pytest.mark.slow
def test_stuck_samplers(build):
    result = check(*run_of(build))
    assert result.verdict == "torpid"
    assert result.t_mix_lower >= 1000
    assert all(result.witness_description.to_numpy())


def test_a_cold_ising_model():
    result = check(*run_of(models.ising, 6, 1.0, tune=20, draws=200, chains=2), draws=1000)
    assert result.verdict == "torpid"
    assert missed(result)[1] == pytest.approx(0.5, abs=0.1)


def test_far_mode():
    result = check(*run_of(models.far_mode, draws=300, chains=2))
    state, mass = missed(result)
    assert (result.verdict, result.scope) == ("torpid", "sampler")
    assert state["theta"] == pytest.approx(16, abs=1)
    assert mass == pytest.approx(0.95, abs=0.02)


@pytest.mark.slow
def test_label_switching():
    run = run_of(models.label_switching, tune=200, draws=600, chains=2)
    result = check(*run)
    assert result.verdict == "torpid"
    assert "exchangeable=['z', 'mean']" in result.reason.item()
    assert check(*run, exchangeable=["z", "mean"]).verdict == "no_trap_found"


def test_the_advice_on_labels_names_every_parameter_of_the_components():
    points = np.random.default_rng(0).normal(np.repeat([-3, 3], 30))
    with pm.Model() as model:
        means, scales = pm.Normal("mean", 0, 5, shape=2), pm.Gamma("sd", 9, 9, shape=2)
        pm.NormalMixture("y", [0.5, 0.5], means, scales, observed=points)
    result = check(model, None, sample(model, draws=100, tune=300, chains=2))
    assert "exchangeable=['mean', 'sd']" in result.reason.item()


def test_exchangeable_hides_no_other_trap():
    with pm.Model() as model:
        means = pm.Normal("mean", 0, 10, shape=2, initval=[-3, 3])
        wells = [-((pt.sort(means) - centre) ** 2).sum() * 8 for centre in ([-3, 3], [6, 12])]
        pm.Potential("wells", pt.logaddexp(*wells))
    result = check(model, None, sample(model, draws=200, tune=300, chains=2), exchangeable=["mean"])
    assert result.verdict == "torpid"
    assert missed(result)[0].to_numpy() == pytest.approx([6, 12], abs=0.5)


@pytest.mark.slow
def test_healthy_mixture():
    result = check(*run_of(models.healthy_mixture, tune=150, draws=400, chains=2), min_ess=100)
    assert result.verdict == "no_trap_found"
    assert result.minor_trap


@pytest.mark.parametrize(
    "build", [models.linear_regression, models.poisson_regression, models.eight_schools]
)
@pytest.mark.slow
def test_healthy_nuts(build):
    result = check(*run_of(build, chains=2, target_accept=0.95))
    assert result.verdict == "no_trap_found"
    assert not result.minor_trap
    assert holds(result, 2)
    gd.assert_mixing(result)
    with pytest.raises(gd.MixingError):
        gd.assert_mixing(result, strict=True)


@pytest.mark.slow
def test_models_that_cannot_be_drawn_from_get_dispersed_starts():
    with pm.Model() as model:
        centre, scale = pm.Flat("centre"), pm.HalfFlat("scale")
        pm.Potential("soft", -(centre**2) / 200)
        pm.Dirichlet("shares", [2, 2, 2])
        pm.Normal(
            "y", centre, scale, observed=np.ma.masked_invalid([np.nan, *np.linspace(-2, 2, 30)])
        )
    idata = sample(model, chains=2)
    starts = gd.from_pymc(model, idata=idata).dispersed_starts(40, np.random.default_rng(0))
    assert starts[:, 0].std() > 5 * np.asarray(idata["posterior"]["centre"]).std()
    assert check(model, None, idata).verdict == "no_trap_found"


def test_a_slow_direction_that_every_variable_hides():
    rng, direction = np.random.default_rng(0), np.ones(50) / np.sqrt(50)
    slow = np.zeros((4, 1000))
    slow[:, 0] = rng.normal(size=4)
    for draw in range(1, 1000):
        slow[:, draw] = 0.99 * slow[:, draw - 1] + np.sqrt(1 - 0.99**2) * rng.normal(size=4)
    noise = rng.normal(size=(4, 1000, 50))
    values = noise + (slow - noise @ direction)[..., None] * direction
    assert slowest_direction_ess(values) == pytest.approx(4000 / 199, rel=1)
    assert slowest_direction_ess(noise) > 2000
    with np.errstate(all="raise", under="ignore"):
        huge = slowest_direction_ess(values * np.append(1e200, np.ones(49)))
    assert huge == pytest.approx(slowest_direction_ess(values))


def three_switches_on():
    with pm.Model() as model:
        on = pm.Bernoulli("on", 0.5, shape=30, initval=(np.arange(30) < 3) * 1)
        pm.Potential("three", pt.switch(pt.eq(on.sum(), 3), 0, -np.inf))
    return model, None


def beyond_single_precision():
    with pm.Model() as model:
        pm.LogNormal("scale", 0, 120, initval=1.0)
    return model, None


@pytest.mark.parametrize(
    ("build", "verdict"),
    [(three_switches_on, "torpid"), (beyond_single_precision, "no_trap_found")],
)
@pytest.mark.slow
def test_impossible_states_and_huge_draws_raise_no_warning(build, verdict):
    run, settings = run_of(build, chains=2), np.geterr()
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        assert check(*run).verdict == verdict
    assert np.geterr() == settings
