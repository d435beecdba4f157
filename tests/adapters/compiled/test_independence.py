"""Sweeps over conditionally independent sites: when they are found, and that nothing changes."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import pymc_gapdiag as gd
from pymc_gapdiag.adapters.compiled.compound import Compound
from pymc_gapdiag.adapters.model.graphs import Graphs
from pymc_gapdiag.adapters.model.layout import Layout
from pymc_gapdiag.oracles.base import Stream

N = 64
DATA = np.random.default_rng(0).normal(size=N)


def mixture():
    z = pm.Categorical("z", pm.Dirichlet("w", np.ones(3)), shape=N)
    means, scales = pm.Normal("mu", [-1, 0, 1]), pm.HalfNormal("sd", [0.5, 1, 2])
    pm.Normal("y", means[z], scales[z], observed=DATA)


def occupancy():
    z = pm.Bernoulli("z", pm.Beta("psi", 1, 1), shape=N, initval=np.ones(N, int))
    seen = np.random.default_rng(0).random((N, 3)) < 0.2
    pm.Bernoulli("y", z[:, None] * pm.Beta("p", 1, 1), observed=seen)


def counts():
    z = pm.Binomial("z", 3, 0.4, shape=N)
    pm.Normal("y", z[np.arange(2 * N) % N] - 1, observed=np.tile(DATA, 2))


def imputed():
    given = np.ma.masked_array(np.arange(2 * N) % 3, np.arange(2 * N) % 2)
    x = pm.Categorical("x", [0.2, 0.3, 0.5], observed=given)
    pm.Normal("y", pm.Normal("effect", [-1, 0, 1])[x], observed=np.tile(DATA, 2))


def multivariate():
    z, means = pm.Bernoulli("z", 0.5, shape=N), pm.Normal("mu", np.eye(2))
    pm.MvNormal("y", means[z], [[1, 0.5], [0.5, 1]], observed=np.column_stack([DATA, DATA**2]))


def random_effects():
    pm.Normal("y", pm.Normal("z", shape=N), observed=DATA)


def sites_of(model):
    return next(each for each in model.value_vars if each.name in ("z", "x_unobserved"))


@pytest.mark.filterwarnings("ignore:Data in x contains missing")
@pytest.mark.parametrize(
    "define", [mixture, occupancy, counts, imputed, multivariate, random_effects]
)
@pytest.mark.slow
def test_the_sweep_in_linear_time_is_the_same_chain(define):
    with pm.Model() as model:
        define()
        method = {
            **dict.fromkeys([mixture, imputed], pm.CategoricalGibbsMetropolis),
            **dict.fromkeys([occupancy, multivariate], pm.BinaryGibbsMetropolis),
        }.get(define, pm.Metropolis)
        others = [pm.Slice([each]) for each in model.value_vars if each is not sites_of(model)]
        sampler = gd.from_pymc(step=[method([sites_of(model)]), *others])
    stage, target = sampler.stages[0], sampler.target
    assert stage.independent
    starts, stream = np.tile(target.anchor, (3000, 1)), Stream(np.random.default_rng(0))
    fast, whole = (
        Compound([each], target).walk(starts, np.array([2]), stream)[0][:, stage.columns]
        for each in (stage, stage._replace(independent=()))
    )
    for summary in (lambda rows: rows, np.square, lambda rows: rows * np.roll(rows, 1, axis=1)):
        varies = summary(whole).std(axis=0) > 0
        assert np.array_equal(summary(fast)[0, ~varies], summary(whole)[0, ~varies])
        tests = stats.ttest_ind(summary(fast)[:, varies], summary(whole)[:, varies])
        assert tests.pvalue.min() > 1e-6


@pytest.mark.parametrize(
    "interaction",
    [
        lambda z, k: pt.switch(pt.eq(z.sum(), N), -np.inf, 0),
        lambda z, k: 0.01 * z[3] * z[60],
        lambda z, k: z[1:] * z[:-1],
        lambda z, k: z * z[::-1],
        lambda z, k: z * z[z],
        lambda z, k: z * z[k],
        lambda z, k: z * pt.roll(z, k),
        lambda z, k: pt.as_tensor(np.arange(4.0).reshape(2, 2) ** 2)[z[:32], z[32:]],
        lambda z, k: pt.exp(pt.zeros(2)[np.arange(N) % 2].inc(z)),
        lambda z, k: pt.cumsum(z) ** 2,
        lambda z, k: pt.as_tensor(DATA)[pt.nonzero(z)[0]].shape[0] ** 2 * 1.0,
        lambda z, k: z.reshape((8, 8)).prod(axis=1),
        lambda z, k: pm.logp(pm.Normal.dist(z, N - z.sum()), DATA),
    ],
)
def test_any_interaction_is_seen_however_rare(interaction):
    def split(term):
        with pm.Model() as model:
            pm.Potential("term", term(pm.Bernoulli("z", 0.1, shape=N), pm.Bernoulli("k", 0.1)))
        layout = Layout(model)
        return Graphs(model, layout)._split(("z",), layout.point(layout.initial))

    assert split(lambda z, k: z * k) is not None
    assert split(interaction) is None
