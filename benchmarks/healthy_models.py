"""Models without a trap, of kinds that PyMC's examples and textbooks use, on simulated data."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from tests import models


def logistic_regression(rng):
    design = rng.normal(size=(300, 5))
    outcome = rng.random(300) < 1 / (1 + np.exp(-design @ rng.normal(size=5)))
    pm.Bernoulli(
        "y",
        logit_p=pm.Normal("a", 0, 10) + design @ pm.Normal("b", 0, 10, shape=5),
        observed=outcome,
    )


def robust_regression(rng):
    x = rng.normal(size=100)
    mean = pm.Normal("a", 0, 20) + pm.Normal("b", 0, 20) * x
    pm.StudentT(
        "y",
        nu=pm.Gamma("nu", 2, 0.1),
        mu=mean,
        sigma=pm.HalfCauchy("sigma", 10),
        observed=1 + 2 * x + rng.standard_t(3, 100),
    )


def varying_intercepts(rng):
    group, x = rng.integers(30, size=600), rng.normal(size=600)
    intercepts = pm.Normal("a", pm.Normal("mu", 0, 10), pm.Exponential("spread", 1), shape=30)
    outcome = rng.normal(size=30)[group] - 0.6 * x + 0.7 * rng.normal(size=600)
    pm.Normal(
        "y",
        intercepts[group] + pm.Normal("b", 0, 10) * x,
        pm.Exponential("sigma", 1),
        observed=outcome,
    )


def negative_binomial_regression(rng):
    x = rng.normal(size=300)
    counts = rng.poisson(rng.gamma(5, np.exp(1 + 0.5 * x) / 5))
    mean = pt.exp(pm.Normal("a", 0, 10) + pm.Normal("b", 0, 10) * x)
    pm.NegativeBinomial("y", mu=mean, alpha=pm.Exponential("alpha", 0.5), observed=counts)


def zero_inflated_poisson(rng):
    counts = rng.poisson(3, 300) * (rng.random(300) < 0.7)
    pm.ZeroInflatedPoisson(
        "y", psi=pm.Beta("psi", 1, 1), mu=pm.Gamma("mu", 2, 0.1), observed=counts
    )


def ordered_logistic(rng):
    x = rng.normal(size=300)
    grades = np.digitize(x + rng.logistic(size=300), [-1, 0.3, 1.5])
    cuts = pm.Normal("cuts", [-1, 0, 1], 3, transform=pm.distributions.transforms.ordered)
    pm.OrderedLogistic("y", pm.Normal("b", 0, 5) * x, cuts, observed=grades, compute_p=False)


def autoregression(rng):
    series = np.zeros(300)
    for time in range(2, 300):
        series[time] = 0.5 * series[time - 1] - 0.3 * series[time - 2] + rng.normal()
    pm.AR(
        "y",
        pm.Normal("rho", 0, 1, shape=2),
        pm.HalfNormal("sigma", 3),
        init_dist=pm.Normal.dist(0, 10),
        observed=series,
    )


def pooled_proportions(rng):
    mean, strength = pm.Uniform("phi", 0, 1), pt.exp(pm.Exponential("log_kappa", 0.5))
    rates = pm.Beta("rates", mean * strength, (1 - mean) * strength, shape=25)
    pm.Binomial("y", 100, rates, observed=rng.binomial(100, rng.beta(4, 10, 25)))


def censored_weibull(rng):
    lifetimes = pm.Weibull.dist(pm.HalfNormal("shape", 5), pm.HalfNormal("scale", 20))
    pm.Censored(
        "y", lifetimes, lower=None, upper=12, observed=np.minimum(10 * rng.weibull(1.5, 150), 12)
    )


def correlated_normal(rng):
    factor, _, _ = pm.LKJCholeskyCov("factor", n=3, eta=2, sd_dist=pm.Exponential.dist(1))
    pm.MvNormal(
        "y",
        pm.Normal("mu", 0, 5, shape=3),
        chol=factor,
        observed=rng.normal(size=(200, 3)) @ np.triu(np.ones((3, 3))),
    )


def dirichlet_counts(rng):
    pm.Multinomial(
        "y",
        50,
        pm.Dirichlet("shares", np.ones(6)),
        observed=rng.multinomial(50, rng.dirichlet(np.full(6, 3)), 10),
    )


def outlier_indicators(rng):
    x = rng.normal(size=40)
    outcome = x + rng.normal(size=40) * np.where(np.arange(40) < 4, 6, 0.5)
    scale = pt.switch(pm.Bernoulli("outlier", 0.1, shape=40), 6, 0.5)
    pm.Normal("y", pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * x, scale, observed=outcome)


def _built(define):
    def build():
        with pm.Model() as model:
            define(np.random.default_rng(0))
        return model, None

    return build


_KNOWN = (
    models.linear_regression,
    models.poisson_regression,
    models.eight_schools,
    models.healthy_mixture,
)
_FURTHER = (
    *(logistic_regression, robust_regression, varying_intercepts, negative_binomial_regression),
    *(zero_inflated_poisson, ordered_logistic, autoregression, pooled_proportions),
    *(censored_weibull, correlated_normal, dirichlet_counts, outlier_indicators),
)
HEALTHY = {each.__name__: each for each in _KNOWN} | {
    each.__name__: _built(each) for each in _FURTHER
}
