"""Models with known answers. Each returns the model, and the step if it is not PyMC's choice."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.step_methods.compound import BlockedStep

from pymc_gapdiag import examples


def diabetes():
    return examples.diabetes(), None


def hidden_group(noise_columns=5):
    """Five predictors that explain y together, and nothing in any smaller group."""
    rng = np.random.default_rng(0)
    group, signal = rng.normal(size=(200, 5)), rng.normal(size=200)
    noise = rng.normal(size=(200, noise_columns))
    response = signal + rng.normal(size=200)
    group = group - group.mean(axis=1, keepdims=True) + 0.02 * signal[:, None]
    return examples.variable_selection(np.hstack([group, noise]), response, 0.2), None


def correlated_predictors(count=15, seed=0):
    rng = np.random.default_rng(seed)
    design = rng.normal(size=(100, count)) + 1.5 * rng.normal(size=(100, 1))
    design[:, 1] = design[:, 0] + 0.4 * rng.normal(size=100)
    response = design[:, [0, 4, 7]].sum(axis=1) + 2 * rng.normal(size=100)
    return examples.variable_selection(design, response), None


def autocorrelated_predictors():
    """Neighbouring columns have correlation 0.9, and the first two are nearly one."""
    rng = np.random.default_rng(0)
    correlation = 0.9 ** np.abs(np.subtract.outer(range(15), range(15)))
    design = rng.normal(size=(200, 15)) @ np.linalg.cholesky(correlation).T
    design[:, 1] = design[:, 0] + 0.2 * rng.normal(size=200)
    response = 0.7 * design[:, [0, 5, 10]].sum(axis=1) + 1.5 * rng.normal(size=200)
    return examples.variable_selection(design, response), None


def chest_clinic():
    """The Asia network of Lauritzen and Spiegelhalter (1988), with two positive findings."""
    with pm.Model() as model:
        asia, smoke = pm.Bernoulli("asia", 0.01), pm.Bernoulli("smoke", 0.5)
        tub = pm.Bernoulli("tub", pt.switch(asia, 0.05, 0.01))
        lung = pm.Bernoulli("lung", pt.switch(smoke, 0.1, 0.01))
        bronc = pm.Bernoulli("bronc", pt.switch(smoke, 0.6, 0.3))
        either = pm.Bernoulli("either", pt.switch(tub + lung > 0, 1.0, 0.0))
        pm.Bernoulli("xray", pt.switch(either, 0.98, 0.05), observed=1)
        chance = pt.switch(bronc, pt.switch(either, 0.9, 0.8), pt.switch(either, 0.7, 0.1))
        pm.Bernoulli("dyspnoea", chance, observed=1)
    return model, None


def wrong_target():
    with pm.Model() as model:
        category = pm.Categorical("c", [0.1, 0.2, 0.7])
        return model, pm.CategoricalGibbsMetropolis([category], proposal="proportional")


def lockstep_coins():
    with pm.Model() as model:
        return model, pm.CategoricalGibbsMetropolis([pm.Bernoulli("coins", 0.5, shape=2)])


def change_point(counts, rate):
    with pm.Model() as model:
        tau = pm.DiscreteUniform("tau", 1, len(counts) - 1)
        rates = pm.Exponential("rates", rate, shape=2)
        pm.Poisson(
            "y", pt.switch(np.arange(len(counts)) < tau, rates[0], rates[1]), observed=counts
        )
    return model, None


def two_change_point_counts():
    return np.random.default_rng(1).poisson(np.repeat([10, 20, 2], [60, 45, 15]))


def two_change_points():
    return change_point(two_change_point_counts(), 0.1)


def coal():
    return change_point(examples.load("coal_yearly")["count"].to_numpy(), 1.0)


def frozen_counts():
    with pm.Model() as model:
        pm.Multinomial("counts", 1000, np.append(np.ones(25), 1000) / 1025)
    return model, None


def tied_total():
    with pm.Model() as model:
        pm.Multinomial("x", pm.Poisson("n", 10), [0.7, 0.3])
    return model, None


def blind_flips():
    with pm.Model() as model:
        return model, pm.BinaryMetropolis([pm.Bernoulli("b", 0.05, shape=30)])


EXAM_SCORES = [21, 17, 21, 18, 22, 31, 31, 34, 34, 35, 35, 36, 39, 36, 35]


def exam_scores():
    """From Lee and Wagenmakers (2013)."""
    with pm.Model() as model:
        studied, phi = pm.Bernoulli("z", 0.5, shape=15), pm.Uniform("phi", 0.5, 1)
        pm.Binomial("k", 40, pt.switch(studied, phi, 0.5), observed=EXAM_SCORES)
    return model, None


def labelled_mixture(size, prior_mean, prior_sd, centres):
    rng = np.random.default_rng(0)
    points = np.repeat(centres, size // 2) + 0.5 * rng.normal(size=size)
    with pm.Model() as model:
        labels = pm.Bernoulli("z", 0.5, shape=size)
        means = pm.Normal("mean", prior_mean, prior_sd, shape=2)
        pm.Normal("y", pt.switch(labels, means[1], means[0]), 0.5, observed=points)
    return model, None


def label_switching():
    return labelled_mixture(60, 0, 5, [-3, 3])


def healthy_mixture():
    return labelled_mixture(200, [0, 3], 1, [0, 3])


def far_mode():
    with pm.Model() as model:
        theta = pm.Normal("theta", 0, 10)
        modes = pt.logaddexp(np.log(0.05) - theta**2 / 2, np.log(0.95) - (theta - 16) ** 2 / 2)
        pm.Potential("modes", modes + theta**2 / 200)
        pm.Bernoulli("z", pt.switch(theta < 8, 0.2, 0.8))
    return model, None


def ising(side=16, coupling=0.8):
    with pm.Model() as model:
        spins = 2 * pm.Bernoulli("s", 0.5, shape=np.broadcast_to(side, 2).tolist()) - 1
        bonds = (spins[1:] * spins[:-1]).sum() + (spins[:, 1:] * spins[:, :-1]).sum()
        pm.Potential("bonds", coupling * bonds)
    return model, None


def _design(rows, columns):
    rng = np.random.default_rng(0)
    return rng.normal(size=(rows, columns)), rng


def linear_regression():
    design, rng = _design(100, 3)
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 100) + design @ pm.Normal("b", 0, 100, shape=3)
        response = 1 + design @ [1, -2, 0.5] + rng.normal(size=100)
        pm.Normal("y", mean, pm.HalfCauchy("sigma", 25), observed=response)
    return model, None


def poisson_regression():
    design, rng = _design(100, 3)
    with pm.Model() as model:
        log_rate = pm.Normal("a", 0, 100) + design @ pm.Normal("b", 0, 100, shape=3)
        pm.Poisson("y", pt.exp(log_rate), observed=rng.poisson(np.exp(1 + design @ [0.5, -0.3, 0])))
    return model, None


def eight_schools():
    """Rubin (1981), non-centred."""
    with pm.Model() as model:
        effect = pm.Normal("mu", 0, 5) + pm.HalfNormal("tau", 5) * pm.Normal("raw", shape=8)
        pm.Normal(
            "y", effect, [15, 10, 16, 11, 9, 11, 10, 18], observed=[28, 8, -3, 7, -1, 1, 18, 12]
        )
    return model, None


def poisson_count():
    with pm.Model() as model:
        pm.Poisson("n", 40)
    return model, None


class Autoregression(BlockedStep):
    """x' = ρx + √(1 − ρ²)·ε, a user's own exact kernel for a standard normal."""

    def __init__(self, vars, rho, model=None, **_):
        self.vars, self.rho = [model.rvs_to_values[each] for each in vars], rho
        self.rng = np.random.default_rng(0)

    def step(self, point):
        moved = self.rho * point["x"] + np.sqrt(1 - self.rho**2) * self.rng.normal()
        return point | {"x": np.asarray(moved)}, [{}]


def autoregression(rho):
    with pm.Model() as model:
        return model, Autoregression([pm.Normal("x")], rho=rho, model=model)


class TwoBlockGibbs(Autoregression):
    def step(self, point):
        sd = np.sqrt(1 - self.rho**2)
        y = self.rng.normal(self.rho * point["x"], sd)
        return {"x": np.asarray(self.rng.normal(self.rho * y, sd)), "y": np.asarray(y)}, [{}]


def bivariate_gibbs(rho):
    with pm.Model() as model:
        x = pm.Normal("x")
        y = pm.Normal("y", rho * x, np.sqrt(1 - rho**2))
        return model, TwoBlockGibbs([x, y], rho=rho, model=model)


def two_modes(step=None):
    with pm.Model() as model:
        pm.NormalMixture("x", [0.5, 0.5], [-20, 20], 1, initval=-20)
        return model, step and step()


def standard_normal(step=None):
    with pm.Model() as model:
        pm.Normal("x")
        return model, step and step()
