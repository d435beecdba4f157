"""Thirty published models, written from their descriptions, on simulated or bundled data.

Sources: the BUGS examples (Spiegelhalter et al., 1996), posteriordb (Magnusson et al., 2025), Lee
and Wagenmakers (2013), Gelman and Hill (2007), McElreath (2020), and the galleries of PyMC and
Bambi.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import expit

from pymc_gapdiag import examples

ORDERED = pm.distributions.transforms.ordered


def _effects(name, spread, shape):
    return spread * pm.Normal(name, shape=shape)


# BUGS


def rats(rng):
    """Growth curves, with an intercept and a slope for each animal."""
    ages = np.array([-14, -7, 0, 7, 14])
    weights = rng.normal(rng.normal(240, 14, (30, 1)) + rng.normal(6, 0.5, (30, 1)) * ages, 6)
    means, spreads = pm.Normal("means", 0, 300, shape=2), pm.HalfNormal("spreads", 50, shape=3)
    level = pm.Normal("level", means[0], spreads[0], shape=(30, 1))
    slope = pm.Normal("slope", means[1], spreads[1], shape=(30, 1))
    pm.Normal("y", level + slope * ages, spreads[2], observed=weights)


def pumps(rng):
    hours = rng.uniform(1, 120, 10)
    rates = pm.Gamma("rates", pm.Exponential("shape", 1), pm.Gamma("rate", 0.1, 1), shape=10)
    pm.Poisson("y", rates * hours, observed=rng.poisson(rng.gamma(0.7, 1, 10) * hours))


def seeds(rng):
    sown, factors = rng.integers(10, 80, 21), rng.integers(2, size=(21, 2))
    design = np.column_stack([np.ones(21), factors, factors.prod(axis=1)])
    grown = rng.binomial(sown, expit(design @ [-0.5, 0.1, 1.3, -0.8] + rng.normal(0, 0.3, 21)))
    plates = _effects("plates", pm.HalfNormal("spread", 1), 21)
    pm.Binomial("y", sown, logit_p=design @ pm.Normal("b", 0, 10, shape=4) + plates, observed=grown)


def dugongs(rng):
    ages = np.sort(rng.uniform(1, 30, 27))
    curve = pm.Normal("a", 0, 10) - pm.Normal("b", 0, 10) * pm.Uniform("g", 0.5, 1) ** ages
    pm.Normal("y", curve, pm.HalfNormal("sd", 1), observed=rng.normal(2.65 - 0.86**ages, 0.1))


def dyes(rng):
    yields = rng.normal(rng.normal(1527, 45, (6, 1)), 50, (6, 5))
    batches = _effects("batches", pm.HalfNormal("between", 100), (6, 1))
    pm.Normal(
        "y", pm.Normal("mean", 1500, 500) + batches, pm.HalfNormal("within", 100), observed=yields
    )


def eyes(rng):
    """Two kinds of photoreceptor, with their labels sampled."""
    peaks = rng.normal(np.repeat([536.7, 548.9], [29, 19]), 2.5)
    means = pm.Normal("means", 540, 30, shape=2, transform=ORDERED, initval=[535, 550])
    kind = pm.Bernoulli("kind", pm.Beta("share", 5, 5), shape=48)
    pm.Normal("y", pt.switch(kind, means[1], means[0]), pm.Gamma("sd", 6, 2), observed=peaks)


def stagnant(rng):
    """Two lines that meet at an unknown point."""
    x = np.sort(rng.uniform(-1.4, 1.2, 29))
    heights = rng.normal(0.54 + np.where(x < 0, -0.42, -1.02) * x, 0.02)
    knot, slopes = pm.Uniform("knot", -1.3, 1.1), pm.Normal("slopes", 0, 10, shape=2)
    mean = pm.Normal("level", 0, 10) + pt.switch(x < knot, slopes[0], slopes[1]) * (x - knot)
    pm.Normal("y", mean, pm.HalfNormal("sd", 1), observed=heights)


def beetles(rng):
    dose = np.linspace(-0.1, 0.1, 8)
    killed = rng.binomial(60, 1 - np.exp(-np.exp(22 * dose)))
    chance = 1 - pt.exp(-pt.exp(pm.Normal("a", 0, 10) + pm.Normal("b", 0, 50) * dose))
    pm.Binomial("y", 60, chance, observed=killed)


# posteriordb


def radon(rng):
    county, floor, uranium = rng.integers(85, size=900), rng.random(900) < 0.17, rng.normal(size=85)
    levels = rng.normal(rng.normal(1.5 + 0.3 * uranium, 0.2)[county] - 0.65 * floor, 0.73)
    b = pm.Normal("b", 0, 10, shape=3)
    means = b[0] + b[1] * uranium + _effects("counties", pm.HalfNormal("spread", 1), 85)
    pm.Normal("y", means[county] + b[2] * floor, pm.HalfNormal("sd", 1), observed=levels)


def garch(rng):
    returns, variance = np.zeros(200), 1.0
    for time in range(1, 200):
        variance = 0.3 + 0.35 * returns[time - 1] ** 2 + 0.4 * variance
        returns[time] = np.sqrt(variance) * rng.normal()
    shock = pm.Uniform("shock", 0, 1)
    memory = pm.Uniform("memory", 0, 1) * (1 - shock)
    pm.GARCH11("y", pm.HalfNormal("floor", 2), shock, memory, 1.0, observed=returns)


def item_response(rng):
    right = rng.random((60, 12)) < expit(rng.normal(size=(60, 1)) - rng.normal(size=12))
    lead = pm.Normal("ability", shape=(60, 1)) - pm.Normal("difficulty", 0, 2, shape=12)
    pm.Bernoulli(
        "y", logit_p=pm.LogNormal("discrimination", 0, 0.3, shape=12) * lead, observed=right
    )


def gaussian_process(rng):
    x = np.linspace(-10, 10, 15)
    cov = pm.HalfNormal("height", 2) ** 2 * pm.gp.cov.ExpQuad(1, pm.Gamma("length", 25, 4))
    data = rng.normal(2 * np.sin(x / 4), 0.5)
    pm.gp.Marginal(cov_func=cov).marginal_likelihood("y", x[:, None], data, pm.HalfNormal("sd", 1))


def one_compartment(rng):
    """A drug that is absorbed and cleared, with the faster rate taken to be absorption."""
    hours = np.geomspace(0.25, 24, 14)
    levels = rng.lognormal(np.log(10 * (np.exp(-0.15 * hours) - np.exp(-1.2 * hours))), 0.1)
    clearance = pm.LogNormal("clearance", -1, 1)
    absorption = clearance + pm.LogNormal("excess", 0, 1)
    curve = pm.LogNormal("scale", 2, 1) * (pt.exp(-clearance * hours) - pt.exp(-absorption * hours))
    pm.LogNormal("y", pt.log(curve), pm.HalfNormal("sd", 0.5), observed=levels)


def occupancy(rng):
    """Royle and Dorazio's model, with each site's presence sampled."""
    seen = rng.binomial(4, 0.45 * (rng.random(120) < 0.6))
    present = pm.Bernoulli(
        "present", pm.Beta("occupied", 1, 1), shape=120, initval=np.ones(120, int)
    )
    pm.Binomial("y", 4, present * pm.Beta("detected", 1, 1), observed=seen)


def diamonds(_):
    """A regression on many correlated predictors, here those of the diabetes data."""
    table = examples.load("diabetes")
    design = ((table - table.mean()) / table.std()).drop(columns="y").to_numpy()
    mean = pm.StudentT("a", nu=3, mu=150, sigma=100) + design @ pm.Normal("b", 0, 50, shape=10)
    pm.Normal("y", mean, pm.HalfStudentT("sd", nu=3, sigma=100), observed=table["y"])


# Lee and Wagenmakers


def seven_scientists(rng):
    readings = 10 + rng.normal(size=(3, 7)) * np.geomspace(0.1, 15, 7)
    pm.Normal("y", pm.Normal("mean", 0, 30), pm.LogNormal("sd", 0, 2, shape=7), observed=readings)


def signal_detection(rng):
    hits = rng.binomial(40, [0.8, 0.25], (20, 2))
    skill, bias = (
        pm.Normal(f"{name}_mean", 0, 3)
        + _effects(name, pm.HalfNormal(f"{name}_spread", 1), (20, 1))
        for name in ("skill", "bias")
    )
    pm.Binomial("y", 40, pm.math.invprobit(skill * [0.5, -0.5] - bias), observed=hits)


def retention(rng):
    delays = np.array([1, 2, 4, 7, 12, 21, 35, 59, 99])
    recalled = rng.binomial(18, 0.2 + 0.8 * np.exp(-0.2 * delays), (3, 9))
    floor = pm.Beta("floor", 1, 1)
    pm.Binomial(
        "y", 18, floor + (1 - floor) * pt.exp(-pm.Beta("decay", 1, 1) * delays), observed=recalled
    )


def planes(_):
    """Recapture: of five planes seen later, four were among the ten that were marked."""
    total = pm.DiscreteUniform("total", 11, 50)
    pm.HyperGeometric("y", total, 10, 5, observed=4)


def processing_tree(rng):
    def chances(c, r, u):
        return [
            c * r,
            (1 - c) * u**2,
            2 * u * (1 - c) * (1 - u),
            c * (1 - r) + (1 - c) * (1 - u) ** 2,
        ]

    counts = rng.multinomial(420, chances(0.5, 0.6, 0.4))
    pm.Multinomial(
        "y", 420, pt.stack(chances(*(pm.Beta(name, 1, 1) for name in "cru"))), observed=counts
    )


# The PyMC gallery and McElreath


def golf(rng):
    """Putts that go in if their angle is small enough (Gelman and Nolan, 2002)."""
    feet = np.arange(2.0, 21)
    angle = np.arcsin(0.107 / feet)
    made = rng.binomial(300, np.tanh(0.85 * angle / 0.027))
    pm.Binomial("y", 300, 2 * pm.math.invprobit(angle / pm.HalfNormal("sd", 1)) - 1, observed=made)


def rugby(rng):
    """Scores by attack and defence (Baio and Blangiardo, 2010)."""
    home, away = np.tile(np.argwhere(~np.eye(6, dtype=bool)).T, 2)
    strength = rng.normal(0, 0.3, (2, 6))
    attack, defence = (
        pm.ZeroSumNormal(n, pm.HalfNormal(f"{n}_sd", 2), shape=6) for n in ("attack", "defence")
    )
    level, advantage = pm.Normal("level", 3, 1), pm.Normal("advantage")
    for name, (own, other), at_home in [("home", (home, away), 1), ("away", (away, home), 0)]:
        points = rng.poisson(np.exp(3 + 0.2 * at_home + strength[0, own] + strength[1, other]))
        pm.Poisson(
            name,
            pt.exp(level + at_home * advantage + attack[own] + defence[other]),
            observed=points,
        )


def volatility(rng):
    """Stochastic volatility, as a walk of scaled steps."""
    returns = np.exp(np.cumsum(rng.normal(0, 0.15, 150)) - 4) * rng.standard_t(10, 150)
    level = pm.Normal("level", -4, 2) + _effects("steps", pm.Exponential("size", 10), 150).cumsum()
    pm.StudentT("y", nu=pm.Gamma("nu", 2, 0.1), sigma=pt.exp(level), observed=returns)


def two_groups(rng):
    """Kruschke's (2013) alternative to the t test."""
    group = np.repeat([0, 1], 45)
    scores = 101 + group + (1 + group) * rng.standard_t(2, 90)
    means, sds = pm.Normal("means", 100, 10, shape=2), pm.Uniform("sds", 0.1, 10, shape=2)
    pm.StudentT(
        "y", nu=1 + pm.Exponential("nu", 1 / 29), mu=means[group], sigma=sds[group], observed=scores
    )


def cafes(rng):
    """Correlated intercepts and slopes."""
    afternoon = np.arange(10) % 2
    truth = rng.multivariate_normal([3.5, -1], [[1, -0.35], [-0.35, 0.25]], 20)
    factor, _, _ = pm.LKJCholeskyCov("factor", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
    own = pm.MvNormal("own", pm.Normal("means", [5, -1], [2, 0.5]), chol=factor, shape=(20, 2))
    waits = rng.normal(truth[:, :1] + truth[:, 1:] * afternoon, 0.5)
    pm.Normal("y", own[:, :1] + own[:, 1:] * afternoon, pm.Exponential("sd", 1), observed=waits)


def missing_predictor(rng):
    x = rng.normal(size=60)
    masked = np.ma.masked_array(x, np.arange(60) < 12)
    full = pm.Normal("x", pm.Normal("centre"), pm.Exponential("spread", 1), observed=masked)
    mean = pm.Normal("a") + pm.Normal("b") * full
    pm.Normal("y", mean, pm.Exponential("sd", 1), observed=rng.normal(0.8 * x, 0.6))


def spatial_counts(rng):
    """Disease counts with a conditional autoregression on a lattice (Besag, York and Mollié)."""
    places = np.array(list(np.ndindex(6, 6)))
    adjacent = (np.abs(places[:, None] - places).sum(axis=2) == 1).astype(int)
    counts = rng.poisson(20 * np.exp(0.5 * np.sin(places.sum(axis=1) / 2)))
    field = pm.ICAR("field", W=adjacent) * pm.HalfNormal("spread", 1)
    pm.Poisson("y", 20 * pt.exp(pm.Normal("level") + field), observed=counts)


# The Bambi gallery


def splines(rng):
    year = np.linspace(0, 1, 200)
    basis = np.maximum(1 - 9 * np.abs(year[:, None] - np.linspace(0, 1, 10)), 0)
    mean = pm.Normal("a", 100, 10) + basis @ pm.Normal("w", 0, 3, shape=10)
    pm.Normal(
        "y", mean, pm.Exponential("sd", 1), observed=rng.normal(104 + 3 * np.sin(7 * year), 6)
    )


def categorical_choice(rng):
    x = np.column_stack([np.ones(150), rng.normal(size=(150, 2))])
    choice = (x @ rng.normal(size=(3, 3)) + rng.gumbel(size=(150, 3))).argmax(axis=1)
    scores = pt.concatenate([pt.zeros((150, 1)), x @ pm.Normal("b", 0, 3, shape=(3, 2))], axis=1)
    pm.Categorical("y", logit_p=scores, observed=choice)


def circular_regression(rng):
    x = rng.normal(size=60)
    mean = 2 * pt.arctan(pm.Normal("a", 0, 2.5) + pm.Normal("b", 0, 2.5) * x)
    pm.VonMises(
        "y", mean, pm.HalfNormal("kappa", 5), observed=rng.vonmises(2 * np.arctan(1 - 0.5 * x), 4)
    )


FIELD = (
    *(rats, pumps, seeds, dugongs, dyes, eyes, stagnant, beetles),
    *(radon, garch, item_response, gaussian_process, one_compartment, occupancy, diamonds),
    *(seven_scientists, signal_detection, retention, planes, processing_tree),
    *(golf, rugby, volatility, two_groups, cafes, missing_predictor, spatial_counts),
    *(splines, categorical_choice, circular_regression),
)
