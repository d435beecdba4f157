"""Steps of the kinds that people write, right and with planted faults, and models that diverge.

Each builder returns a model and its steps. A step with a fault is of the class ``Faulty``.
"""

import functools
from typing import ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.step_methods.compound import BlockedStep
from scipy import special, stats

DATA = np.random.default_rng(0).normal(1.0, 1.0, 30)
COUNTS = np.array([2, 0, 3, 1])


class Right(BlockedStep):
    """``rule(point, rng)`` gives the new values of its variables."""

    default_blocked = True
    stats_dtypes_shapes: ClassVar[dict] = {"ruled": (bool, [])}

    def __init__(self, vars, rule):
        self.vars = [pm.modelcontext(None).rvs_to_values[each] for each in vars]
        self.rule, self.rng = rule, np.random.default_rng(0)

    def step(self, point):
        values = self.rule(point, self.rng)
        pairs = zip(self.vars, values if len(self.vars) > 1 else [values], strict=True)
        moved = {each.name: np.asarray(value, each.dtype) for each, value in pairs}
        return point | moved, [{"ruled": True}]


class Faulty(Right):
    pass


def in_a_model(build):
    @functools.wraps(build)
    def built(*arguments, **options):
        with pm.Model() as model:
            return model, build(*arguments, **options)

    return built


def metropolis(old, new, log_ratio, rng):
    return new if np.log(rng.random()) < log_ratio else old


def kind(wrong):
    return Faulty if wrong else Right


# Conjugate updates


@in_a_model
def normal_mean(fault=None):
    prior_sd = 0.3 if fault == "no prior" else 1.0
    mu = pm.Normal("mu", 0, prior_sd)
    pm.Normal("y", mu, 1, observed=DATA)
    variance = 1 / (len(DATA) + (0 if fault == "no prior" else prior_sd**-2))
    sd = variance if fault == "variance" else np.sqrt(variance)
    return kind(fault)([mu], lambda _, rng: rng.normal(variance * DATA.sum(), sd))


@in_a_model
def poisson_rate(fault=None):
    rate = pm.Gamma("rate", 2, 1)
    pm.Poisson("y", rate, observed=COUNTS)
    shape, inverse = 2 + COUNTS.sum(), 1 + len(COUNTS) - (fault == "count")
    scale = inverse if fault == "rate" else 1 / inverse
    return kind(fault)([rate], lambda _, rng: np.log(rng.gamma(shape, scale)))


@in_a_model
def mean_and_precision(wrong=False):
    mu, tau = pm.Normal("mu", 0, 10), pm.Gamma("tau", 2, 1)
    pm.Normal("y", mu, tau=tau, observed=DATA)

    def mean(point, rng):
        precision = np.exp(point["tau_log__"])
        variance = 1 / (len(DATA) * precision + 0.01)
        return rng.normal(variance * precision * DATA.sum(), np.sqrt(variance))

    def precision(point, rng):
        squares = np.sum((DATA - point["mu"]) ** 2) / (1 if wrong else 2)
        return np.log(rng.gamma(2 + len(DATA) / 2, 1 / (1 + squares)))

    return [Right([mu], mean), kind(wrong)([tau], precision)]


@in_a_model
def hundred_rates(wrong=False):
    """The fault leaves one observation out of one group's count."""
    counts = np.random.default_rng(1).poisson(2.0, (2, 100))
    rates = pm.Gamma("rates", 2, 1, shape=100)
    pm.Poisson("y", rates, observed=counts)
    exposure = 3.0 - wrong * (np.arange(100) == 99)
    shape = 2 + counts.sum(axis=0)
    return kind(wrong)([rates], lambda _, rng: np.log(rng.gamma(shape, 1 / exposure)))


@in_a_model
def group_means(wrong=False):
    """Beside NUTS. The fault shrinks the groups to zero, and not to their common mean."""
    seen = np.random.default_rng(2).normal(2, 1.4, 20)
    mu = pm.Normal("mu", 0, 5)
    theta = pm.Normal("theta", mu, 1, shape=20)
    pm.Normal("y", theta, 1, observed=seen)

    def rule(point, rng):
        return rng.normal((seen + (0 if wrong else point["mu"])) / 2, np.sqrt(0.5))

    return kind(wrong)([theta], rule)


@in_a_model
def mixture_labels(wrong=False):
    """Beside NUTS. The fault leaves out the 1/sd of each component's density."""
    rng, sd = np.random.default_rng(3), np.array([0.5, 2.0])
    seen = rng.normal(0, sd[rng.integers(2, size=60)])
    weight = pm.Beta("weight", 4, 4)
    z = pm.Bernoulli("z", weight, shape=60)
    pm.Normal("y", 0, pt.switch(z, sd[1], sd[0]), observed=seen)
    odds = np.diff(-0.5 * (seen[:, None] / sd) ** 2 - (not wrong) * np.log(sd))[:, 0]

    def rule(point, rng):
        return rng.random(60) < special.expit(odds + point["weight_logodds__"])

    return kind(wrong)([z], rule)


@in_a_model
def ising_ring(wrong=False):
    """Forty spins, too many to list. The fault leaves out a factor of two."""
    spins = pm.Bernoulli("spins", 0.5, shape=40)
    pm.Potential("agree", 0.4 * pt.sum((2 * spins - 1) * pt.roll(2 * spins - 1, 1)))

    def rule(point, rng):
        signs = 2 * point["spins"] - 1
        for half in (slice(0, None, 2), slice(1, None, 2)):
            field = 0.4 * (np.roll(signs, 1) + np.roll(signs, -1))[half]
            signs[half] = 2 * (rng.random(20) < special.expit((2 - wrong) * field)) - 1
        return signs > 0

    return kind(wrong)([spins], rule)


@in_a_model
def change_point(wrong=False):
    """Three steps. The fault counts the year of the change on the wrong side."""
    counts = np.array([5, 4, 6, 3, 5, 4, 2, 1, 2, 0, 1, 1])
    years, sums = np.arange(12), np.append(0, counts.cumsum())
    early, late = pm.Gamma("early", 2, 1), pm.Gamma("late", 2, 1)
    change = pm.DiscreteUniform("change", 1, 10)
    pm.Poisson("y", pt.switch(years < change, early, late), observed=counts)

    def first(point, rng):
        return np.log(rng.gamma(2 + sums[point["change"]], 1 / (1 + point["change"])))

    def second(point, rng):
        return np.log(rng.gamma(2 + sums[-1] - sums[point["change"]], 1 / (13 - point["change"])))

    def year(point, rng):
        before, logs = np.arange(1, 11) + wrong, [point["early_log__"], point["late_log__"]]
        weights = sums[before] * (logs[0] - logs[1]) + before * np.diff(np.exp(logs))
        return 1 + np.argmax(weights + rng.gumbel(size=10))

    return [Right([early], first), kind(wrong)([change], year), Right([late], second)]


@in_a_model
def three_of_thirty(wrong=False):
    """No single switch can change. The fault never picks the last."""
    on = pm.Bernoulli("on", 0.5, shape=30, initval=(np.arange(30) < 3) * 1)
    pm.Potential("three", pt.switch(pt.eq(on.sum(), 3), 0, -np.inf))

    def rule(_, rng):
        return np.isin(np.arange(30), rng.choice(30 - wrong, 3, replace=False))

    return kind(wrong)([on], rule)


# Metropolis updates


@in_a_model
def multiplicative_walk(wrong=False):
    x = pm.Gamma("x", 3, 2, default_transform=None)

    def rule(point, rng):
        old = point["x"]
        new = old * np.exp(rng.normal(0, 1.2))
        return metropolis(old, new, (3 - wrong) * np.log(new / old) - 2 * (new - old), rng)

    return kind(wrong)([x], rule)


@in_a_model
def walk_on_the_log(wrong=False):
    sigma = pm.HalfNormal("sigma", 2)
    pm.Normal("y", 0, sigma, observed=DATA[:5])
    squares = np.sum(DATA[:5] ** 2)

    def logp(u):
        return -np.exp(2 * u) / 8 - (4 + wrong) * u - squares * np.exp(-2 * u) / 2

    def rule(point, rng):
        old = point["sigma_log__"]
        new = old + rng.normal(0, 0.8)
        return metropolis(old, new, logp(new) - logp(old), rng)

    return kind(wrong)([sigma], rule)


@in_a_model
def positive_walk(wrong=False):
    """Proposals are redrawn until positive. The fault leaves out that law's normaliser."""
    x = pm.Exponential("x", 1, default_transform=None)

    def rule(point, rng):
        old, new = point["x"], -1
        while new <= 0:
            new = rng.normal(old, 1.5)
        truncation = 0 if wrong else special.log_ndtr(old / 1.5) - special.log_ndtr(new / 1.5)
        return metropolis(old, new, old - new + truncation, rng)

    return kind(wrong)([x], rule)


@in_a_model
def langevin(wrong=False):
    """The fault leaves out the accept step."""
    x = pm.Normal("x", shape=5)

    def rule(point, rng):
        old = point["x"]
        new = rng.normal(0.5 * old, 1)
        return new if wrong else metropolis(old, new, (old @ old - new @ new) / 8, rng)

    return kind(wrong)([x], rule)


# Gibbs updates of a correlated normal


def correlated_pair(rho):
    a = pm.Normal("a")
    return a, pm.Normal("b", rho * a, np.sqrt(1 - rho**2))


@in_a_model
def gibbs_pair(wrong=False, rho=0.7):
    """The fault has both updates read the old point."""

    def rule(point, rng):
        a = rng.normal(rho * point["b"], np.sqrt(1 - rho**2))
        return a, rng.normal(rho * (point["a"] if wrong else a), np.sqrt(1 - rho**2))

    return kind(wrong)(list(correlated_pair(rho)), rule)


@in_a_model
def partially_collapsed(wrong=False):
    """The first step is wrong by itself, and the second puts it right."""
    (a, b), c = correlated_pair(0.8), pm.Normal("c")
    return [
        Right([a], lambda _, rng: rng.normal()),
        Right([b], lambda point, rng: rng.normal(0.8 * point["a"], 0.6)),
        kind(wrong)([c], lambda _, rng: rng.normal(0.5 * wrong)),
    ]


@in_a_model
def over_relaxed():
    def towards(own, other):
        def rule(point, rng):
            mean = 0.95 * point[other]
            return mean - 0.9 * (point[own] - mean) + rng.normal(0, np.sqrt(0.0975 * 0.19))

        return rule

    a, b = correlated_pair(0.95)
    return [Right([a], towards("a", "b")), Right([b], towards("b", "a"))]


@in_a_model
def autoregression(size=1, shift=0.0, scale=1.0, rho=0.6):
    """Its ESS is (1 - rho)/(1 + rho) of its draws. Only the last element is shifted or scaled."""
    x, last = pm.Normal("x", shape=size), np.arange(size) == size - 1
    mean, sd = shift * last, np.where(last, scale, 1) * np.sqrt(1 - rho**2)

    def rule(point, rng):
        return mean + rho * (point["x"] - mean) + sd * rng.normal(size=size)

    return kind(shift or scale != 1)([x], rule)


# Other right steps


@in_a_model
def slice_on_heavy_tails():
    def rule(point, rng):
        height = rng.random() / (1 + point["x"] ** 2)
        return rng.uniform(-1, 1) * np.sqrt(1 / height - 1)

    return Right([pm.Cauchy("x", 0, 1)], rule)


@in_a_model
def elliptical_slice():
    f = pm.Normal("f", shape=10)
    pm.Normal("y", f, 1.5, observed=DATA[:10])

    def rule(point, rng):
        old, other = point["f"], rng.normal(size=10)
        height = -np.sum((DATA[:10] - old) ** 2) / 4.5 + np.log(rng.random())
        angle = rng.uniform(0, 2 * np.pi)
        low, high = angle - 2 * np.pi, angle
        while True:
            new = old * np.cos(angle) + other * np.sin(angle)
            if -np.sum((DATA[:10] - new) ** 2) / 4.5 > height:
                return new
            low, high = (angle, high) if angle < 0 else (low, angle)
            angle = rng.uniform(low, high)

    return Right([f], rule)


@in_a_model
def two_modes(jumps=0.3):
    """Without jumps it is reducible, as good as."""
    x = pm.NormalMixture("x", [0.3, 0.7], mu=[-10, 10], sigma=1)

    def logp(value):
        return np.logaddexp(np.log(3 / 7) - (value + 10) ** 2 / 2, -((value - 10) ** 2) / 2)

    def rule(point, rng):
        old = point["x"]
        new = -old if rng.random() < jumps else old + rng.normal(0, 2)
        return metropolis(old, new, logp(new) - logp(old), rng)

    return Right([x], rule)


@in_a_model
def mirrored_modes(wrong=False, size=30):
    """The modes hold 30% and 70%, and differ in width. The fault accepts every jump."""
    side = pm.NormalMixture("side", [0.3, 0.7], mu=[-10, 10], sigma=[1, 2])
    rest = pm.Normal("rest", pt.sign(side), 1, shape=size - 1)

    def rule(point, rng):
        old = point["side"] > 0
        odds = np.log(3 / 7) * (1 if old else -1)
        new = old if rng.random() > 0.3 else metropolis(old, not old, 0 if wrong else odds, rng)
        sign = 2 * new - 1
        return rng.normal(10 * sign, 1 + new), rng.normal(sign, 1, size - 1)

    return kind(wrong)([side, rest], rule)


@in_a_model
def cold_spins(wrong=False):
    """Forty spins that agree, in a weak field. The fault flips them all whatever the field."""
    spins = pm.Bernoulli("spins", special.expit(0.025), shape=40)
    pm.Potential("agree", pt.sum(2 * spins - 1) ** 2 / 40)

    def logp(total):
        return (2 * total - 40) ** 2 / 40 + 0.025 * total

    def rule(point, rng):
        state = point["spins"].copy()
        for site in rng.integers(40, size=20):
            total = state.sum()
            ratio = logp(total + 1 - 2 * state[site]) - logp(total)
            state[site] = metropolis(state[site], 1 - state[site], ratio, rng)
        ratio = 0 if wrong else logp(40 - state.sum()) - logp(state.sum())
        return metropolis(state, 1 - state, ratio, rng) if rng.random() < 0.3 else state

    return kind(wrong)([spins], rule)


@in_a_model
def spikes_and_slabs(wrong=False):
    """Each switch is drawn with its coefficient summed out. The fault forgets the prior odds."""
    seen = np.array([2.6, 0, 0.5, 6, -2])
    on = pm.Bernoulli("on", 0.3, shape=5)
    b = pm.Normal("b", 0, pt.switch(on, 10, 0.001))
    pm.Normal("y", b, 1, observed=seen)
    odds = stats.norm.logpdf(seen, 0, 101**0.5) - stats.norm.logpdf(seen)
    odds += 0 if wrong else np.log(3 / 7)

    def rule(_, rng):
        slab = rng.random(5) < special.expit(odds)
        variance = np.where(slab, 100 / 101, 1e-6)
        return slab, rng.normal(variance * seen, variance**0.5)

    return kind(wrong)([on, b], rule)


@in_a_model
def rotation():
    """Many small moves one way, and a rare great one back."""
    x = pm.Uniform("x", default_transform=None)
    return Right([x], lambda point, _: (point["x"] + 0.002) % 1)


@in_a_model
def keeps_parity():
    """It is reducible, and the trusted kernel is not."""

    def rule(point, rng):
        old = point["n"]
        new = old + rng.choice([-4, -2, 2, 4])
        return metropolis(old, new, np.diff(stats.poisson._logpmf(np.array([old, new]), 20)), rng)

    return Right([pm.Poisson("n", 20)], rule)


@in_a_model
def rare_switches():
    chance = np.geomspace(1e-4, 0.1, 30)
    return Right([pm.Bernoulli("on", chance)], lambda _, rng: rng.random(30) < chance)


WRONG = {
    "Variance for sd": functools.partial(normal_mean, "variance"),
    "No Hastings factor": functools.partial(multiplicative_walk, True),
    "No Jacobian": functools.partial(walk_on_the_log, True),
    "Stale neighbour": functools.partial(gibbs_pair, True),
    "A rate for a scale": functools.partial(poisson_rate, "rate"),
    "A dropped prior": functools.partial(normal_mean, "no prior"),
    "A count off by one": functools.partial(poisson_rate, "count"),
    "A lost half, in one of two steps": functools.partial(mean_and_precision, True),
    "A count off by one, in one of 100 rates": functools.partial(hundred_rates, True),
    "A dropped prior mean, beside NUTS": functools.partial(group_means, True),
    "No normaliser in 60 labels, beside NUTS": functools.partial(mixture_labels, True),
    "A lost factor of two in 40 spins": functools.partial(ising_ring, True),
    "An index off by one, in one of three steps": functools.partial(change_point, True),
    "A range one short, under a hard constraint": functools.partial(three_of_thirty, True),
    "Langevin without its accept step": functools.partial(langevin, True),
    "A jump between modes without its accept step": functools.partial(mirrored_modes, True),
    "A flip of 40 spins without its accept step": functools.partial(cold_spins, True),
    "No prior odds in a collapsed spike and slab": functools.partial(spikes_and_slabs, True),
    "A shift, beside a partially collapsed pair": functools.partial(partially_collapsed, True),
}
#: It moves the mean by about a seventh of an sd, which is less than a default run's test can see.
SLIGHT = {"No normaliser of a truncated proposal": functools.partial(positive_walk, True)}
RIGHT = {
    "Gibbs, mean and precision": mean_and_precision,
    "Gibbs, 100 rates": hundred_rates,
    "Gibbs beside NUTS": group_means,
    "Gibbs, 60 labels beside NUTS": mixture_labels,
    "Gibbs, 40 spins": ising_ring,
    "Gibbs, change point": change_point,
    "Gibbs, rare switches": rare_switches,
    "Three of thirty switches": three_of_thirty,
    "Multiplicative walk at a boundary": multiplicative_walk,
    "Truncated proposal": positive_walk,
    "Langevin": langevin,
    "Slice, on a Cauchy": slice_on_heavy_tails,
    "Elliptical slice": elliptical_slice,
    "Over-relaxed": over_relaxed,
    "Mode-jumping": two_modes,
    "Jumps between unlike modes": mirrored_modes,
    "Flips of 40 spins": cold_spins,
    "Collapsed spike and slab": spikes_and_slabs,
    "Slow Gibbs": functools.partial(gibbs_pair, rho=0.999),
    "Slow rotation": rotation,
    "Reducible, two modes": functools.partial(two_modes, 0),
    "Reducible, by parity": keeps_parity,
    "Partially collapsed": partially_collapsed,
}

# Models on which NUTS diverges

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def effects(name, mean, scale, size, centred):
    if centred:
        return pm.Normal(name, mean, scale, shape=size)
    return mean + scale * pm.Normal(name, shape=size)


@in_a_model
def eight_schools(centred=False):
    theta = effects("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), 8, centred)
    pm.Normal("y", theta, ERRORS, observed=EFFECTS)


@in_a_model
def funnel():
    pm.Normal("x", 0, pt.exp(pm.Normal("v", 0, 3) / 2), shape=9)


@in_a_model
def binomial_groups(centred=False):
    logits = effects("logit", pm.Normal("mu", 0, 1.5), pm.HalfNormal("tau", 1), 6, centred)
    pm.Binomial("y", 40, logit_p=logits, observed=[9, 14, 11, 17, 8, 13])


@in_a_model
def local_level():
    """A centred random walk whose steps the data hardly show."""
    steps = pm.Normal("steps", 0, pm.HalfNormal("tau", 0.5), shape=6)
    pm.Normal("y", pt.cumsum(steps), 1, observed=DATA[:6] - 1)


@in_a_model
def stiff_side():
    """Beyond x = 1, y is held 150 times as tightly. That side has 16% of the mass."""
    x = pm.Normal("x")
    pm.Normal("y", 0, pt.exp(-5 * pt.sigmoid(4 * (x - 1))))


@in_a_model
def cliff():
    """The same, so abruptly that a step a quarter as long gets no further."""
    x = pm.Normal("x")
    pm.Normal("y", 0, pt.exp(-7 * pt.sigmoid(40 * (x - 1.5))))


@in_a_model
def wall():
    """A trajectory that meets the wall diverges, and no mass lies behind it."""
    x = pm.Normal("x", shape=3)
    pm.Potential("wall", pt.switch(x[0] < 3.0, 0, -np.inf))


@in_a_model
def untransformed_scale():
    sigma = pm.Gamma("sigma", 9, 3, default_transform=None)
    pm.Normal("y", pm.Normal("mu", 0, 5), sigma, observed=3 * DATA[:4])


@in_a_model
def steep_tail():
    """The density falls doubly exponentially on one side."""
    pm.Poisson("y", pt.exp(pm.Normal("log_rate", 0, 5, shape=2)), observed=[0, 1])


#: By name: the builder, and the ``target_accept``.
HARMLESS = {
    "Non-centred eight schools": (eight_schools, 0.8),
    "Non-centred binomial groups": (binomial_groups, 0.8),
    "A wall in the tail": (wall, 0.8),
    "An untransformed scale": (untransformed_scale, 0.8),
    "A steep tail": (steep_tail, 0.8),
}
HARMFUL = {
    "Centred eight schools": (functools.partial(eight_schools, True), 0.8),
    "The same at 0.95": (functools.partial(eight_schools, True), 0.95),
    "Neal's funnel": (funnel, 0.8),
    "Centred binomial groups": (functools.partial(binomial_groups, True), 0.8),
    "Centred local level": (local_level, 0.8),
    "A stiff side": (stiff_side, 0.8),
    "A cliff": (cliff, 0.8),
}
