"""The NUTS that stands in for nutpie's."""

import numpy as np
import pymc as pm
import pytest

import pymc_gapdiag as gd
from pymc_gapdiag.oracles.base import Stream
from tests.running import sample

nutpie = pytest.importorskip("nutpie")

with pm.Model() as RIDGE:
    x = pm.StudentT("x", 8, sigma=np.geomspace(0.5, 20, 6))
    pm.Normal("total", x.sum(), 0.2, observed=1.0)


@pytest.mark.parametrize(
    "options", [{}, {"target_accept": 0.97}, {"maxdepth": 3}, {"adaptation": "low_rank"}], ids=str
)
def test_the_stand_in_has_the_runs_step_size_depth_acceptance_and_kind_of_metric(options):
    compiled = nutpie.compile_pymc_model(RIDGE)
    idata = nutpie.sample(compiled, chains=1, tune=1000, seed=1, progress_bar=False, **options)
    sampler, recorded = gd.from_pymc(RIDGE, idata=idata), idata["sample_stats"]
    (stage,) = sampler.kernel.stages
    draws = sampler.kernel.sample(sampler.target.run[0], 3, Stream(np.random.default_rng(0)))
    # Shallow trees do not cross the ridge, so their draws give another metric than the warm-up did.
    # A step size means nothing apart from its metric, and is then tuned to the acceptance.
    if "maxdepth" not in options:
        assert stage.step_size == pytest.approx(float(recorded["step_size_bar"][0, -1]), rel=0.3)
    assert bool(len(stage.metric.stretch)) == ("adaptation" in options)
    assert stage.max_depth == options.get("maxdepth", 10)
    assert draws.n_steps.mean() == pytest.approx(float(recorded["n_steps"].mean()), rel=0.4)
    acceptance = float(recorded["mean_tree_accept"].mean())
    assert draws.acceptance_rate.mean() == pytest.approx(acceptance, abs=0.08)


def test_compare_never_sets_nutpies_draws_over_the_stand_ins_time():
    with pm.Model() as model:
        pm.Normal("x", shape=2)
        oracle = gd.from_pymc(idata=sample(model, nuts_sampler="nutpie"))
        samplers = {"nutpie": None, "its oracle": oracle, "PyMC's": pm.NUTS()}
        table = gd.compare(samplers, draws=200, chains=2, cores=1, random_seed=1, progressbar=False)
    assert table["timed_by"].to_dict() == {"nutpie": "run", "its oracle": "", "PyMC's": "step"}
    assert np.isnan(table.loc["its oracle", "ess_bulk_per_second"])
