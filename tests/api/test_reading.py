"""What may stand for a run, and what is no run of this model at all."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
import xarray as xr

import pymc_gapdiag as gd
from pymc_gapdiag.adapters import compat
from tests import models
from tests.adapters.steps.test_runs import coins
from tests.running import check, run_of, sample


def located(prior_mean=0.0, make=None):
    with pm.Model(model=None) as model:
        x = pm.Normal("x", prior_mean)
        if make == "compound":
            x = x + pm.Bernoulli("z", 0.5)
        pm.Normal("y", x, observed=[0.5, 1.0])
        if make == "compound":
            return model, [pm.BinaryGibbsMetropolis([model["z"]]), pm.NUTS([model["x"]])]
        return model, make() if callable(make) else None


@pytest.mark.parametrize(
    ("draw", "kind"),
    [
        (lambda: pm.fit(10, progressbar=False, random_seed=1).sample(50), "ADVI"),
        (lambda: pm.sample_smc(50, chains=1, cores=1, progressbar=False), "sequential Monte"),
        (lambda: pm.sample_prior_predictive(50), r"independent draws \(prior"),
        (lambda: pm.sample_prior_predictive(50)["prior"], "no Markov chain"),
        (
            lambda: pm.sample_posterior_predictive(run_of(located)[2], progressbar=False),
            "posterior predictive",
        ),
    ],
)
def test_draws_that_no_chain_made_are_refused_by_name(draw, kind):
    with located()[0] as model:
        idata = draw()
    with pytest.raises(ValueError, match=kind):
        check(model, None, idata)


@pytest.mark.parametrize("make", [None, "compound", pm.HamiltonianMC, pm.Metropolis])
def test_a_changed_prior_shows_in_the_recorded_density(make):
    model, step, idata = run_of(located, 0.0, make, draws=200, chains=1)
    gd.from_pymc(model, step, idata=idata)
    with pytest.raises(ValueError, match="not the one that the sampler recorded"):
        gd.from_pymc(*located(0.5, make), idata=idata)


@pytest.mark.parametrize(("library", "sign"), [("numpyro", -1), ("numpyro", 1), ("blackjax", 1)])
def test_the_density_that_a_jax_sampler_recorded_is_read(library, sign):
    model, _, idata = run_of(located)
    idata["posterior"].attrs["inference_library"] = library
    idata["sample_stats"]["lp"] = sign * idata["sample_stats"]["lp"]
    gd.from_pymc(model, idata=idata)
    with pytest.raises(ValueError, match="not the one that the sampler recorded"):
        gd.from_pymc(located(0.5)[0], idata=idata)


@pytest.mark.parametrize(
    ("part", "chains"),
    [
        (lambda idata: idata["posterior"], 4),
        (lambda idata: idata.sel(chain=1), 1),
        (az.extract, 4),
        (lambda idata: az.extract(idata).isel(sample=slice(None, None, -1)), 4),
    ],
)
def test_parts_of_a_run_that_are_still_a_run_are_accepted(part, chains):
    model, _, idata = run_of(coins)
    result = check(model, None, part(idata), method="exact")
    assert (result.verdict, result.attrs["chains"], result.attrs["draws"]) == (
        "rapid",
        chains,
        1000,
    )


def test_a_stacked_run_keeps_its_statistics():
    model, _, idata = run_of(located)
    stack = {"sample": ("chain", "draw")}
    stacked = (
        idata.map_over_datasets(lambda group: group.stack(stack) if "draw" in group else group)
        if hasattr(idata, "children")
        else idata.stack(stack)
    )
    assert check(model, None, stacked).equals(check(model, None, idata))
    gd.assert_mixing(stacked)


def test_parts_that_are_not_enough_say_what_to_pass():
    model, _, idata = run_of(located)
    with pytest.raises(ValueError, match="selection of stacked draws"):
        check(model, None, az.extract(idata).isel(sample=np.arange(0, 4000, 7)))
    with pytest.raises(ValueError, match=r"no sample_stats.*whole result"):
        check(model, None, az.extract(idata))


def test_recovered_variables_are_left_aside_and_never_taken_for_sampled():
    model, _, idata = run_of(located)
    posterior = idata["posterior"]
    labels = np.random.default_rng(1).integers(2, size=(4, 1000))
    posterior["z"] = z = xr.DataArray(labels, dims=("chain", "draw"))
    posterior["lp_z"] = xr.full_like(z, np.log(0.5), float).expand_dims(lp_z_dim=2, axis=-1)
    assert check(model, None, idata).verdict == "no_trap_found"
    with pytest.raises(ValueError, match="Pass the marginalized model"):
        check(*located(0.0, "compound"), idata)


def test_a_short_tuning_keeps_the_identity_mass_matrix():
    with pm.Model() as model:
        pm.Normal("x", 0, 1e-4)
    result = check(model, None, sample(model, pm.NUTS(model=model), tune=100))
    assert "identity" in result.attrs["tuning"]
    assert result.verdict == "no_trap_found"


def test_a_run_of_one_draw_gives_an_oracle():
    model, _, idata = run_of(models.standard_normal)
    assert gd.from_pymc(model, idata=idata.sel(draw=[0])).subject.run.shape[:2] == (4, 1)


def test_a_step_of_an_unknown_version_is_said_to_be_unverified(monkeypatch):
    model, _, idata = run_of(coins)
    assert "verified" not in check(model, None, idata, method="exact").reason.item()
    monkeypatch.setattr(compat, "_VERIFIED", "")
    reason = check(model, None, idata, budget=2000).reason.item()
    assert "BinaryGibbsMetropolis in PyMC" in reason
