import numpy as np
import pymc as pm
import pytest

import pymc_gapdiag as gd

from . import brute
from .brute import QUIET, SETTINGS, points


@pytest.fixture(scope="module")
def run():
    model, step = gd.mixture_model(points(4), 2, **SETTINGS)
    # With the progress bar, which reads the step's statistics.
    options = QUIET | {"progressbar": True, "compute_convergence_checks": False}
    idata = pm.sample(1000, tune=50, chains=2, model=model, step=step, **options)
    return model, step, idata


def test_the_model_has_the_collapsed_density(run):
    logp = run[0].compile_logp()
    for labels in ([0, 0, 0, 0], [1, 0, 1, 1], [0, 1, 1, 0]):
        expected = brute.log_joint(points(4), labels, 2, **SETTINGS)
        assert logp({"z": np.array(labels)}) == pytest.approx(expected)
    assert logp({"z": np.array([0, 2, 0, 0])}) == -np.inf


def test_the_step_samples_the_posterior(run):
    oracle, posterior = brute.small(4, 2), run[2]["posterior"]
    states = oracle.states_of(posterior["z"].to_numpy().reshape(-1, 4))
    shares = np.bincount(states, minlength=8) / len(states)
    np.testing.assert_allclose(shares, np.exp(oracle.log_pi), atol=0.05)
    assert (posterior["cluster_size"].sum("rank") == 4).all()


def test_check_mixing_measures_the_step(run):
    model, step, idata = run
    result = gd.check_mixing(idata, model=model, step=step, budget=30_000, min_ess=20, **QUIET)
    draw = np.linalg.matrix_power(brute.small(4, 2, projected=False).matrix().toarray(), 4)
    truth = 1 / (1 - np.sort(np.linalg.eigvals(draw).real)[-2])
    assert result["t_rel_lower"].item() <= truth <= result["t_rel_upper"].item() < np.inf
    assert result["verdict"].item() == "rapid"


def test_a_forgotten_step_is_noticed(run):
    with pytest.raises(ValueError, match="does not fit the step"):
        gd.check_mixing(run[2], model=run[0], **QUIET)
