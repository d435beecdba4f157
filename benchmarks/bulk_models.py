"""Samplers that are too large to list, on simulated data. Each gives a model and its step."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.step_methods.compound import BlockedStep

from pymc_gapdiag.examples import variable_selection


def predictors(count, correlation=0.6):
    """Neighbours are correlated, five predictors matter, and the prior expects five."""
    rng, rows = np.random.default_rng(0), 400
    design = rng.normal(size=(rows, count))
    for column in range(1, count):
        design[:, column] *= np.sqrt(1 - correlation**2)
        design[:, column] += correlation * design[:, column - 1]
    response = design[:, :: count // 5] @ [0.5, -0.4, 0.3, 0.25, -0.2] + rng.normal(size=rows)
    return variable_selection(design, response, prior=5 / count), None


def potts(side=10, colours=3, coupling=0.5):
    with pm.Model() as model:
        x = pm.Categorical("x", np.full(colours, 1 / colours), shape=(side, side))
        alike = pt.eq(x[1:], x[:-1]).sum() + pt.eq(x[:, 1:], x[:, :-1]).sum()
        pm.Potential("bonds", coupling * alike)
    return model, None


def bayesian_network(nodes=40, seen=10):
    """Each node has up to three earlier parents, and each observed leaf has three."""
    rng = np.random.default_rng(0)
    weights = np.zeros((nodes + seen, nodes))
    for child in range(1, nodes + seen):
        parents = rng.choice(min(child, nodes), min(child, 3), replace=False)
        weights[child, parents] = rng.normal(0, 1.5, len(parents))
    with pm.Model() as model:
        x = pm.Bernoulli("x", 0.5, shape=nodes)
        logits = weights @ (x - 0.5)
        pm.Potential("parents", pm.logp(pm.Bernoulli.dist(logit_p=logits[:nodes]), x).sum())
        pm.Bernoulli("leaves", logit_p=logits[nodes:], observed=rng.integers(2, size=seen))
    return model, None


class RingGibbs(BlockedStep):
    """A user's heat-bath sweep over a ring of spins."""

    def __init__(self, variables, coupling):
        self.vars, self.coupling, self.rng = variables, coupling, np.random.default_rng()

    def step(self, point):
        x = point["x"].copy()
        for site in range(len(x)):
            field = x[site - 1] + x[(site + 1) % len(x)] - 1
            x[site] = self.rng.random() < 1 / (1 + np.exp(-4 * self.coupling * field))
        return point | {"x": x}, []


def python_gibbs(sites=50, coupling=0.4):
    with pm.Model() as model:
        spins = 2 * pm.Bernoulli("x", 0.5, shape=sites) - 1
        pm.Potential("bonds", coupling * (spins * pt.roll(spins, 1)).sum())
        return model, RingGibbs(model.value_vars, coupling)


class FlipsAndSwaps(BlockedStep):
    """A user's step: a sweep of heat-bath updates, and then swaps of neighbours that differ."""

    def __init__(self, variables, logp):
        self.vars, self.logp, self.rng = variables, logp, np.random.default_rng()

    def step(self, point):
        g, size = point["g"], len(point["g"])
        current = self.logp({"g": g})
        for site, noise in enumerate(self.rng.logistic(size=size)):
            other = g.copy()
            other[site] ^= 1
            proposed = self.logp({"g": other})
            if (noise < (proposed - current) * (2 * other[site] - 1)) == other[site]:
                g, current = other, proposed
        for site, noise in enumerate(self.rng.exponential(size=size - 1)):
            if g[site] != g[site + 1]:
                other = g.copy()
                other[site : site + 2] ^= 1
                if (proposed := self.logp({"g": other})) - current > -noise:
                    g, current = other, proposed
        return point | {"g": g}, []


def mixture_labels(size):
    """Two clusters three standard deviations apart, with priors that tell them apart."""
    rng = np.random.default_rng(0)
    data = rng.normal(size=size) + np.where(rng.random(size) < 0.4, 1.5, -1.5)
    with pm.Model() as model:
        z = pm.Bernoulli("z", pm.Beta("w", 2, 2), shape=size)
        pm.Normal("y", pm.Normal("mu", [-1.5, 1.5], 0.3)[z], 0.7, observed=data)
    return model, None


def outlier_labels(size):
    rng = np.random.default_rng(0)
    x = rng.normal(size=size)
    outcome = x + rng.normal(size=size) * np.where(rng.random(size) < 0.1, 6, 0.5)
    with pm.Model() as model:
        scale = pt.switch(pm.Bernoulli("outlier", 0.1, shape=size), 6, 0.5)
        pm.Normal("y", pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * x, scale, observed=outcome)
    return model, None


def clusters(size, distance):
    """Four equal clusters of unit spread at the corners of a square."""
    corners = distance / 2 * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    return corners[np.arange(size) % 4] + np.random.default_rng(0).normal(size=(size, 2))
