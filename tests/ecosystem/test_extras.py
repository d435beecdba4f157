"""Marginalized models and Markov chains of pymc-extras."""

import itertools

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_gapdiag as gd
from tests.running import check, sample

extras = pytest.importorskip("pymc_extras", minversion="0.15")
from pymc_extras.distributions import DiscreteMarkovChain  # noqa: E402

SIGNAL = np.random.default_rng(1).normal(np.repeat([-2.0, 2, -2], 8), 0.7)
APART = {"initvals": [{"mu": np.array([-2.0, 2])}, {"mu": np.array([2.0, -2])}]}
SETTINGS = {"chains": 2, "tune": 200, "draws": 600, "init": "adapt_diag", "nuts_sampler": "pymc"}


def hidden_markov():
    with pm.Model() as model:
        table, means = pm.Dirichlet("P", 2 * np.ones((2, 2))), pm.Normal("mu", 0, 3, shape=2)
        first = pm.Categorical.dist([0.5, 0.5])
        states = DiscreteMarkovChain("states", P=table, init_dist=first, shape=len(SIGNAL))
        pm.Normal("y", means[states], 0.7, observed=SIGNAL)
    return model


def test_a_marginalized_mixture_is_checked_before_and_after_its_labels_are_recovered():
    with pm.Model() as whole:
        means = pm.Normal("mu", 0, 3, shape=2)
        labels = pm.Bernoulli("z", 0.5, shape=len(SIGNAL))
        pm.Normal("y", means[labels], 0.7, observed=SIGNAL)
    model = extras.marginalize(whole, ["z"])
    idata = sample(model, **SETTINGS, **APART)
    # A repeated draw, whose recovered labels will differ, as those of no Deterministic would.
    idata["posterior"]["mu"][0, 1] = idata["posterior"]["mu"][0, 0].to_numpy()
    before = check(model, None, idata, method="restarts")
    assert before.verdict == "torpid"
    assert "exchangeable=['mu']" in before.reason.item()
    assert 'group="log_likelihood"' in before.reason.item()
    extras.marginal.recover(idata, model=model, random_seed=1)
    assert gd.regions(before).equals(gd.regions(check(model, None, idata, method="restarts")))
    for keyword in ({"exchangeable": ["mu"]}, {"group": "log_likelihood"}):
        assert check(model, None, idata, method="restarts", **keyword).verdict == "no_trap_found"
    with pytest.raises(ValueError, match="the marginalized model"):
        check(whole, None, idata)


def test_a_short_markov_chain_is_listed_with_its_true_posterior():
    table, points = np.array([[0.6, 0.3, 0.1], [0.2, 0.6, 0.2], [0.1, 0.3, 0.6]]), [0.2, 1.4, 1.9]
    with pm.Model() as model:
        first = pm.Categorical.dist(np.ones(3) / 3)
        states = DiscreteMarkovChain("states", P=table, init_dist=first, shape=3)
        pm.Normal("y", states, 1, observed=points)
    paths = np.array(list(itertools.product(range(3), repeat=3)))
    weights = table[paths[:, :-1], paths[:, 1:]].prod(1) * stats.norm.pdf(points, paths).prod(1)
    oracle = gd.from_pymc(model)
    assert oracle.compiled
    assert np.sort(np.exp(oracle.log_pi)) == pytest.approx(np.sort(weights / weights.sum()))
    assert check(model, None, sample(model, chains=2, tune=50, draws=2000)).verdict == "rapid"


@pytest.mark.parametrize("summed_out", [False, True])
def test_a_hidden_markov_model_passes_once_its_labels_are_exchangeable(summed_out):
    model = extras.marginalize(hidden_markov(), ["states"]) if summed_out else hidden_markov()
    idata = sample(model, **SETTINGS, **APART)
    names = ["mu", "P"] if summed_out else ["P", "mu", "states"]
    assert f"exchangeable={names}" in check(model, None, idata).reason.item()
    result = check(model, None, idata, exchangeable=names, method="restarts")
    assert result.verdict == "no_trap_found"
