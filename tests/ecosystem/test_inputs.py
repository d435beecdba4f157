"""Results of nutpie, Bambi and pymc-extras."""

import numpy as np
import pandas as pd
import pytest

import pymc_gapdiag as gd
from tests.api.test_reading import located
from tests.running import check, sample

nutpie = pytest.importorskip("nutpie")


@pytest.mark.parametrize("through_pymc", [True, False])
def test_a_nutpie_run_fits_its_own_model_alone(through_pymc):
    model = located()[0]
    idata = (
        sample(model, nuts_sampler="nutpie")
        if through_pymc
        else nutpie.sample(nutpie.compile_pymc_model(model), chains=4, seed=1, progress_bar=False)
    )
    result = check(model, None, idata)
    assert result.verdict == "no_trap_found"
    assert "nutpie" in result.reason.item()
    with pytest.raises(ValueError, match="not the one that the sampler recorded"):
        check(located(0.5)[0], None, idata)


@pytest.mark.parametrize("method", ["laplace", "pathfinder"])
def test_an_approximation_is_refused_by_name(method):
    extras = pytest.importorskip("pymc_extras")
    options = {"num_paths": 1, "parallel": False} if method == "pathfinder" else {}
    with located()[0] as model:
        idata = extras.fit(method, random_seed=1, progressbar=False, **options)
    with pytest.raises(ValueError, match=f"a {method.title()} approximation"):
        check(model, None, idata)


def test_bambis_shifted_intercept_is_refused_with_advice_that_works():
    bambi, rng = pytest.importorskip("bambi"), np.random.default_rng(1)
    x = rng.normal(50, 10, 40)
    data = pd.DataFrame({"x": x, "y": rng.normal(x)})

    def oracle(**options):
        fit = bambi.Model("y ~ x", data, **options)
        idata = fit.fit(200, chains=1, inference_method="nutpie", random_seed=1, progressbar=False)
        return gd.from_pymc(fit.backend.model, idata=idata)

    with pytest.raises(ValueError, match="center_predictors=False"):
        oracle()
    oracle(center_predictors=False)
