"""Results of nutpie and pymc-extras."""

import pytest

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
