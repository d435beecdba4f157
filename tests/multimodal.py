"""Posteriors with a heavy region that chains miss, on simulated data.

Each function takes a generator, and builds its model in the enclosing context. It returns initial
values in a wrong region, initial values in the heavy one, and what tells that one from the others.
"""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace

from pymc_gapdiag.examples import variable_selection


class Modes(NamedTuple):
    wrong: dict | list
    right: dict
    #: In the heavy region, this element lies within ``within`` of ``value``.
    element: str
    value: float
    within: float


def built(define, seed):
    with pm.Model() as model:
        return model, define(np.random.default_rng(seed))


def _sinusoid(times, data, frequency, noise):
    weights = pm.Normal("weights", 0, 2, shape=2)
    angle = 2 * np.pi * frequency * times
    pm.Normal("y", weights[0] * pt.sin(angle) + weights[1] * pt.cos(angle), noise, observed=data)


def two_periods(rng):
    times, high = rng.uniform(-150, 150, 120), rng.uniform(0.75, 0.85)
    data = np.sin(0.2 * np.pi * times) + 1.6 * np.sin(2 * np.pi * high * times)
    frequency = pm.Uniform("frequency", 0.01, 1)
    _sinusoid(times, data + 0.5 * rng.normal(size=120), frequency, pm.HalfNormal("noise", 2))
    starts = [{"frequency": each, "weights": [1.0, 0.0], "noise": 1.0} for each in (0.1, high)]
    return Modes(*starts, "frequency", high, 0.001)


def all_wrong(rng):
    """The chains are split between two side peaks."""
    times, best = rng.uniform(-100, 100, 150), rng.uniform(0.6, 0.9)
    data = sum(a * np.sin(2 * np.pi * f * times) for a, f in [(1, 0.1), (1, 0.3), (1.7, best)])
    _sinusoid(times, data + 0.3 * rng.normal(size=150), pm.Uniform("frequency", 0.01, 1), 1.0)
    first, second, right = ({"frequency": f, "weights": [1.0, 0.0]} for f in (0.1, 0.3, best))
    return Modes([first, second] * 2, right, "frequency", best, 0.002)


def healthy_period(rng):
    times = rng.uniform(0, 60, 30)
    data = 3 * np.sin(2 * np.pi * times / 4.2) + 0.7 * rng.normal(size=30)
    log_period = pm.Uniform("log_period", 0, np.log(50))
    _sinusoid(times, data, pt.exp(-log_period), pm.HalfNormal("noise", 2))
    right = {"log_period": np.log(4.2), "weights": [3.0, 0.0], "noise": 0.7}
    return Modes(right, right, "log_period", np.log(4.2), 0.02)


def narrow_well(rng):
    centre = rng.normal(size=3)
    centre *= 4.2 / np.linalg.norm(centre)
    x = pm.Normal("x", 0, 2, shape=3)
    wells = [
        np.log(mass) + pm.logp(pm.Normal.dist(mean, sd), x).sum()
        for mass, mean, sd in [(0.02, 0, 0.5), (0.98, centre, 0.08)]
    ]
    pm.Potential("wells", pt.logaddexp(*wells) + (x**2).sum() / 8)
    axis = int(np.abs(centre).argmax())
    return Modes({"x": np.zeros(3)}, {"x": centre}, f"x[{axis}]", centre[axis], 0.3)


def two_length_scales(rng):
    """A Gaussian process (Rasmussen and Williams, 2006, section 5.4)."""
    x = np.sort(rng.uniform(0, 20, 70))
    data = np.sin(0.4 * x) + 0.35 * np.sin(5 * x) + 0.05 * rng.normal(size=70)
    length, height = pm.LogNormal("length", 1.5, 0.7), pm.HalfNormal("height", 2)
    kernel = height**2 * pt.exp(-0.5 * np.subtract.outer(x, x) ** 2 / length**2)
    covariance = kernel + (pm.HalfNormal("noise", 0.5) ** 2 + 1e-6) * np.eye(70)
    pm.MvNormal("y", np.zeros(70), covariance, observed=data)
    wrong, right = ({"length": a, "height": 1.0, "noise": b} for a, b in [(4.0, 0.25), (0.5, 0.05)])
    return Modes(wrong, right, "length", 0.55, 0.3)


def flat_prior(rng):
    far = rng.uniform(250, 600)
    data = np.repeat([0, far], [10, 12]) + 0.5 * rng.standard_cauchy(22).clip(-3, 3)
    pm.Cauchy("y", pm.Flat("location"), 0.5, observed=data)
    return Modes({"location": 0.0}, {"location": far}, "location", far, 2)


def pair_of_steps(rng):
    """Spike and slab on step functions, where a short bump needs two neighbours together."""
    x, edges, at = np.linspace(0, 1, 300), np.linspace(0.05, 0.95, 14), int(rng.integers(3, 10))
    edges[at + 1] = edges[at] + 0.0135
    design = (x[:, None] > edges).astype(float)
    data = 3 * (design[:, at] - design[:, at + 1]) + 0.5 * rng.normal(size=300)
    on, size = pm.Bernoulli("on", 0.002, shape=14), pm.Normal("size", 0, 3, shape=14)
    pm.Normal("y", design @ (on * size), 0.5, observed=data)
    bump = np.eye(14)[at] - np.eye(14)[at + 1]
    wrong, right = ({"on": abs(each).astype(int), "size": 3 * each} for each in (0 * bump, bump))
    return Modes(wrong, right, f"on[{at}]", 1, 0.1)


def twins(rng):
    """MA(1) with its exact likelihood, in which (θ, σ) and (1/θ, θσ) fit alike."""
    shocks = rng.normal(size=401)
    data = shocks[1:] + 0.4 * shocks[:-1]
    # The covariance is tridiagonal and Toeplitz, so sines diagonalize it.
    angles = np.pi * np.arange(1, 401) / 401
    scores = np.sqrt(2 / 401) * np.sin(np.outer(np.arange(1, 401), angles)) @ data
    theta, sigma = pm.Normal("theta", 0, 3), pm.HalfNormal("sigma", 2)
    pm.Normal("y", 0, sigma * pt.sqrt(1 + theta**2 + 2 * theta * np.cos(angles)), observed=scores)
    return Modes({"theta": 0.4, "sigma": 1.0}, {"theta": 2.5, "sigma": 0.4}, "theta", 2.7, 1.2)


def chirp(rng):
    times = np.sort(rng.uniform(-1, 1, 100))
    start, rate = rng.uniform(8, 12), rng.uniform(2, 4)

    def phase(start, rate):
        return 2 * np.pi * (start * times + rate * times**2)

    data = 1.6 * np.sin(phase(start, rate)) + np.sin(phase(3, -2)) + 0.3 * rng.normal(size=100)
    angle = phase(pm.Uniform("start", 1, 15), pm.Uniform("rate", -5, 5))
    weights = pm.Normal("weights", 0, 2, shape=2)
    pm.Normal("y", weights[0] * pt.sin(angle) + weights[1] * pt.cos(angle), 0.7, observed=data)
    starts = ({"start": a, "rate": b, "weights": [1.0, 0]} for a, b in [(3.0, -2.0), (start, rate)])
    return Modes(*starts, "start", start, 0.1)


def oscillator(rng):
    """The stiffness of Duffing's equation, from a few of its cycles (Ramsay et al., 2007)."""

    def path(stiffness, position):
        def leap(x, v, k):
            v = v - 0.1 * (k * x + 0.1 * x**3)
            return x + 0.1 * v, v

        initial = [position, pt.zeros((), "float64")]
        steps = pytensor.scan(leap, None, initial, [stiffness], n_steps=120, return_updates=False)
        return steps[0][::3]

    truth = rng.uniform(6, 12)
    clean = path(pt.constant(truth), pt.constant(1.0, dtype="float64")).eval(mode="FAST_COMPILE")
    stiffness, position = pm.Uniform("stiffness", 0.2, 20), pm.Normal("position", 1, 0.1)
    pm.Normal("y", path(stiffness, position), 0.2, observed=clean + 0.2 * rng.normal(size=40))
    return Modes({"stiffness": 1.5}, {"stiffness": truth}, "stiffness", truth, 0.3)


def source(rng):
    """Ranges from sensors that are nearly in a line leave a mirror image (Ihler et al., 2005)."""
    sensors = np.column_stack([np.linspace(-5, 5, 6), 0.25 * (-1) ** np.arange(6)])
    truth = np.array([rng.uniform(-3, 3), rng.uniform(3, 6)])
    ranges = np.linalg.norm(sensors - truth, axis=1) + 0.05 * rng.normal(size=6)
    place = pm.Normal("place", 0, 6, shape=2)
    pm.Normal("y", pt.sqrt(((sensors - place) ** 2).sum(axis=1)), 0.05, observed=ranges)
    return Modes({"place": truth * [1, -1]}, {"place": truth}, "place[1]", truth[1], 0.5)


def poor_mixture(rng):
    """Three components for four clusters, of which the wrong two are merged."""
    centres = np.array([-20, -12, 9, 15]) + rng.normal(0, 0.3, 4)
    data = rng.normal(np.repeat(centres, 40))
    ordered = pm.distributions.transforms.ordered
    means = pm.Normal("means", 0, 15, shape=3, transform=ordered, initval=[-1.0, 0, 1])
    pm.NormalMixture("y", np.full(3, 1 / 3), means, 1.5, observed=data)
    wrong, right = {"means": [centres[:2].mean(), *centres[2:]]}, {"means": [*centres[:2], 12]}
    return Modes(wrong, right, "means[0]", centres[0], 1)


def conflicting_groups(rng):
    """Heavy-tailed group effects around two centres (O'Hagan and Pericchi, 2012)."""
    far = rng.uniform(25, 40)
    effects = np.repeat([0, far], [6, 10]) + 0.5 * rng.normal(size=16)
    centre = pm.Normal("centre", 0, 30)
    groups = pm.StudentT("groups", nu=2, mu=centre, sigma=pm.Gamma("spread", 20, 40), shape=16)
    pm.Normal("y", groups, 0.3, observed=effects + 0.3 * rng.normal(size=(5, 16)))
    starts = ({"centre": each, "groups": effects} for each in (0.0, far))
    return Modes(*starts, "centre", far, 1.5)


def wide_regression(rng):
    """More predictors than rows, and a decoy for three that explain nothing singly."""
    design, signal = rng.normal(size=(40, 60)), rng.normal(size=40)
    design[:, 2] = -design[:, 0] - design[:, 1] + 0.03 * signal
    design[:, 3] = signal + 0.5 * rng.normal(size=40)
    with pm.Model(model=None):
        selection = variable_selection(design, signal + 0.1 * rng.normal(size=40), 0.01)
    g = pm.Bernoulli("g", 0.001, shape=60)
    evidence = graph_replace(selection["evidence"], {selection["g"]: g})
    pm.Potential("evidence", evidence)
    wrong, right = ({"g": np.isin(np.arange(60), on).astype(int)} for on in ([3], [0, 1, 2]))
    return Modes(wrong, right, "g[2]", 1, 0.1)


def two_lines(rng):
    x, slope = rng.uniform(1, 5, 60), rng.uniform(2, 4)
    data = np.where(np.arange(60) < 36, slope * x, 1 - 2 * x) + 0.1 * rng.normal(size=60)
    pm.StudentT(
        "y", nu=1.5, mu=pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * x, sigma=0.1, observed=data
    )
    return Modes({"a": 1.0, "b": -2.0}, {"a": 0.0, "b": slope}, "b", slope, 0.2)


def spectral_line(rng):
    """A faint line's position, where the chains sit on a fainter one (Park et al., 2008)."""
    energy, place = np.linspace(0, 100, 400), rng.uniform(60, 90)

    def line(centre, exp):
        return exp(-0.5 * ((energy - centre) / 0.4) ** 2)

    counts = rng.poisson(5 + 22 * line(20, np.exp) + 45 * line(place, np.exp))
    bump = pm.HalfNormal("height", 40) * line(pm.Uniform("place", 0, 100), pt.exp)
    pm.Poisson("y", pm.HalfNormal("floor", 10) + bump, observed=counts)
    starts = ({"place": each, "height": 30.0, "floor": 5.0} for each in (20.0, place))
    return Modes(*starts, "place", place, 0.5)


def time_delay(rng):
    """The lag between two views of a nearly periodic signal (Tak et al., 2017)."""
    times, delay = rng.uniform(0, 100, 80), rng.uniform(30, 60)

    def signal(t, sin):
        return sin(t) + 0.3 * sin(0.13 * t)

    data = signal(times - delay, np.sin) + 0.2 * rng.normal(size=80)
    mean = pm.Normal("offset") + signal(times - pm.Uniform("delay", 0, 70), pt.sin)
    pm.Normal("y", mean, pm.HalfNormal("noise"), observed=data)
    starts = ({"delay": each, "noise": 0.3} for each in (delay - 6 * np.pi, delay))
    return Modes(*starts, "delay", delay, 0.3)


def switch_point(rng):
    """One smooth change of level, for a series with a small one and a large one."""
    times, late = np.arange(200.0), rng.uniform(165, 185)
    data = 1.5 * (times > 40) - 3.5 * (times > late) + 0.4 * rng.normal(size=200)
    levels, when = pm.Normal("levels", 0, 3, shape=2), pm.Uniform("when", 0, 200)
    pm.Normal("y", levels[0] + levels[1] * pt.sigmoid((times - when) / 2), 0.4, observed=data)
    wrong, right = {"when": 40.0, "levels": [0, 1.0]}, {"when": late, "levels": [1.0, -3]}
    return Modes(wrong, right, "when", late, 3)


def egg_box(rng):
    """A lattice of wells in five dimensions, tilted towards one (Feroz et al., 2009)."""
    best = rng.choice([-2.0, -1, 1, 2], 5)
    x = pm.Normal("x", 0, 1.5, shape=5)
    pm.Potential("wells", (12 * pt.cos(2 * np.pi * x) - 12 * (x - best) ** 2).sum())
    return Modes({"x": best - np.sign(best) * np.eye(5)[0]}, {"x": best}, "x[0]", best[0], 0.3)


CASES = (two_periods, narrow_well, two_length_scales, flat_prior, pair_of_steps, all_wrong, twins)
#: The search was tuned on the first five, and not on the others.
TUNED_ON = (chirp, source, poor_mixture, conflicting_groups, wide_regression)
HELD_BACK = (oscillator, two_lines, spectral_line, time_delay, switch_point, egg_box)
