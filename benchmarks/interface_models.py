"""A small and a large model for each kind of PyMC oracle, with the options of its check."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.step_methods.arraystep import ArrayStep


def hidden_states(length):
    """A Markov chain of three states, seen through noise."""
    rng = np.random.default_rng(0)
    seen = np.repeat(rng.integers(3, size=length // 3), 3) + rng.normal(0, 0.8, length)
    with pm.Model() as model:
        states = pm.Categorical("states", np.ones(3) / 3, shape=length)
        pm.Potential("persistence", pt.eq(states[1:], states[:-1]).sum())
        pm.Normal("seen", states, 0.8, observed=seen)
    return {"model": model}


class OneSite(ArrayStep):
    """A user's step: Metropolis on two sites, each picked at random."""

    def __init__(self, vars, model):
        super().__init__([model.rvs_to_values[each] for each in vars], [model.compile_logp()])

    def astep(self, point, logp):
        for _ in range(2):
            before, site = logp(point), self.rng.integers(point.data.size)
            proposal = point._replace(data=point.data.copy())
            proposal.data[site] = 1 - proposal.data[site]
            point = proposal if np.log(self.rng.random()) < logp(proposal) - before else point
        return point, []


def own_step(sites):
    with pm.Model() as model:
        bits = pm.Bernoulli("bits", np.linspace(0.3, 0.6, sites))
        pm.Potential("agreement", 0.3 * pt.eq(bits[1:], bits[:-1]).sum())
        return {"model": model, "step": OneSite([bits], model=model)}


def population_size():
    with pm.Model() as model:
        size = pm.DiscreteUniform("size", 30, 150, initval=60)
        pm.Binomial("caught", size, pm.Beta("p", 8, 12), observed=[21, 25, 19, 27, 24])
    return {"model": model}


def imputed_counts(missing):
    counts = np.random.default_rng(0).poisson(np.repeat([3.0, 1.0], [40, 70])).astype(float)
    counts[np.linspace(20, 90, missing).astype(int)] = np.nan
    with pm.Model() as model:
        before = np.arange(110) < pm.DiscreteUniform("change", 1, 109)
        rate = pt.switch(before, pm.Exponential("early", 1), pm.Exponential("late", 1))
        pm.Poisson("counts", rate, observed=counts)
    return {"model": model}


def varying_slopes(groups):
    rng = np.random.default_rng(0)
    group, x = np.arange(20 * groups) % groups, rng.normal(size=20 * groups)
    y = (rng.normal(1, 1, groups)[group]) * x + rng.normal(size=len(x))
    with pm.Model() as model:
        slopes = pm.Normal("slopes", pm.Normal("mean"), pm.Gamma("sd", 4, 4), shape=groups)
        pm.Normal("y", slopes[group] * x, pm.HalfNormal("noise"), observed=y)
    return {"model": model}


def normals(size):
    with pm.Model() as model:
        pm.Normal("x", shape=size)
    return model


def hidden_mode(size):
    """The chains start where the level has 30% of its mass."""
    with pm.Model() as model:
        level = pm.NormalMixture("level", [0.3, 0.7], [0, 25], 1, initval=0)
        pm.Normal("effects", 0.1 * level, 1, shape=size - 1)
    return model


def gamma_on_a_grid():
    with pm.Model() as model:
        step = pm.Metropolis([pm.Gamma("rate", 5, 2)])
    return {"model": model, "step": step, "grid": {"rate": 20}}


def normal_fit_on_a_grid():
    with pm.Model() as model:
        data = np.random.default_rng(0).normal(1, 2, 30)
        pm.Normal("y", pm.Normal("mean", 0, 5), pm.HalfNormal("sd", 5), observed=data)
    return {"model": model, "grid": {"mean": 12, "sd": 12}}


MODELS = {
    "categorical Gibbs, 6 sites": lambda: hidden_states(6),
    "categorical Gibbs, 60 sites": lambda: hidden_states(60),
    "a user's step, 3 bits": lambda: own_step(3),
    "a user's step, 9 bits": lambda: own_step(9),
    "mixed, a population size": population_size,
    "mixed, 2 imputed counts": lambda: imputed_counts(2),
    "mixed, 10 imputed counts": lambda: imputed_counts(10),
    "NUTS, 8 variables": lambda: varying_slopes(5),
    "NUTS, 503 variables": lambda: varying_slopes(500),
    "Metropolis on 20 cells": gamma_on_a_grid,
    "NUTS on 12 × 12 cells": normal_fit_on_a_grid,
}
