"""Fits of Bambi, whose posterior is not that of its PyMC model."""

import functools

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pymc_gapdiag as gd
from tests.running import check

bambi = pytest.importorskip("bambi")
pytest.importorskip("nutpie")

QUIET = {"cores": 1, "random_seed": 1, "progressbar": False}


def table():
    rng, group = np.random.default_rng(1), np.arange(90) % 3
    x = rng.normal(50, 10, 90)
    columns = {"x": x, "y": rng.normal(x / 10 + group), "z": rng.normal(3, 1, 90)}
    labels = {name: rng.choice(list("abcd"), 90) for name in ("kind", "choice")}
    return pd.DataFrame(columns | labels | {"g": group.astype(str)})


@functools.cache
def line():
    model = bambi.Model("y ~ x", table())
    return model, model.fit(500, 300, chains=2, inference_method="nutpie", **QUIET)


def distributional():
    """Three groups by three slopes, so that axes in the wrong order would still fit in shape."""
    formula = bambi.Formula("y ~ bs(x, df=4) + (kind|g)", "sigma ~ z")
    model = bambi.Model(formula, table())
    model.set_alias({"mu": {"1|g": "level", "bs(x, df=4)": "spline"}})
    return model


def categorical():
    return bambi.Model("choice ~ x + kind + (1|g)", table(), family="categorical")


def test_a_shifted_intercept_passes_and_is_reported_as_bambi_gives_it():
    model, idata = line()
    result = check(model, None, idata)
    assert result.verdict == "no_trap_found"
    intercept = idata["posterior"]["Intercept"]
    reported = result["region_mean"].sel(quantity="Intercept")[0]
    assert reported == pytest.approx(intercept.mean().item(), abs=1e-6)


def test_the_pymc_model_is_refused_with_the_way_out():
    model, idata = line()
    with pytest.raises(ValueError, match=r"Pass the bambi\.Model itself"):
        gd.from_pymc(model.backend.model, idata=idata)


def test_a_model_of_other_predictors_is_refused_by_the_recorded_density():
    other = bambi.Model("y ~ x", table().assign(x=lambda data: data.x + 5))
    with pytest.raises(ValueError, match="not the one that the sampler recorded"):
        gd.from_pymc(other, idata=line()[1])


@pytest.mark.parametrize(("build", "method"), [(distributional, "nutpie"), (categorical, "pymc")])
def test_recovered_draws_have_the_recorded_density_and_bambis_names(build, method):
    model = build()
    idata = model.fit(15, 15, chains=1, inference_method=method, **QUIET)
    subject = gd.from_pymc(model, idata=idata).subject
    sampler, (states,) = subject.sampler, subject.run
    statistics = idata["sample_stats"]
    recorded = statistics["lp" if "lp" in statistics else "logp"][0].to_numpy()
    assert np.ptp(sampler.log_density(states) - recorded) < 1e-6

    last = idata["posterior"].to_dataset().isel(chain=0, draw=-1, drop=True)
    expected = {}
    for name, values in last.items():
        for index in np.ndindex(values.shape):
            labels = ", ".join(str(values[index][dim].item()) for dim in values.dims)
            expected[f"{name}[{labels}]" if labels else name] = values[index].item()
    found = dict(zip(sampler.feature_names, sampler.features(states)[-1], strict=True))
    assert found == pytest.approx(expected)


@functools.cache
def random_intercepts():
    """The centred intercept and the standardized effects lie along a long, curved ridge."""
    rng, groups = np.random.default_rng(2), np.repeat(list("abcdefgh"), 10)
    data = pd.DataFrame({"x": rng.normal(5, 1, 80), "g": groups})
    data["y"] = 1 + 2 * data.x + np.repeat(rng.normal(size=8), 10) + rng.normal(size=80)
    return bambi.Model("y ~ x + (1|g)", data)


def test_restarts_far_up_a_ridge_are_no_missed_region():
    model = random_intercepts()
    result = check(model, None, model.fit(2000, chains=4, **QUIET))
    assert not {"search", "missed_region"} & set(result.causes.item().split(","))
    assert gd.regions(result)["mass"][0] > 0.999


def test_compare_takes_a_model_with_group_effects():
    model = random_intercepts()
    model.build()
    steps = {"default": None, "own": pm.NUTS(model=model.backend.model)}
    assert set(gd.compare(steps, model=model, draws=300, chains=2, **QUIET).index) == set(steps)
