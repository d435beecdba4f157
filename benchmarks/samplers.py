"""The compiled steps beside their peers: a leapfrog, a draw, and a sweep of labels.

All figures are CPU times, warm, and the least of several that are taken in turns. It needs nutpie.
"""

import time

import numpy as np
import nutpie
import pymc as pm
from numba import njit

import pymc_gapdiag as gd
from benchmarks.common import table
from pymc_gapdiag.adapters.compiled.compound import Compound
from pymc_gapdiag.adapters.model.native import call_gradient
from pymc_gapdiag.oracles.base import Stream
from tests import models


def least_cost(*calls, repeats=5):
    """Each call returns how much work it did. The result is in microseconds for one unit."""

    def cost(call):
        began = time.process_time()
        work = call()
        return 1e6 * (time.process_time() - began) / work

    return np.min([[cost(call) for call in calls] for _ in range(repeats + 1)][1:], axis=0).tolist()


def stream():
    return Stream(np.random.default_rng(0))


def normals(size):
    """The cheapest gradient that there is, so that the sampler's own cost shows most."""
    with pm.Model() as model:
        pm.Normal("x", 0, np.geomspace(0.1, 10, size))
    return model


def groups(size):
    rng = np.random.default_rng(0)
    group = np.arange(5 * (size - 3)) % (size - 3)
    outcome = rng.normal(size=size)[group] + rng.normal(size=len(group))
    with pm.Model() as model:
        means = pm.Normal("a", pm.Normal("mu"), pm.HalfNormal("tau"), shape=size - 3)
        pm.Normal("y", means[group], pm.HalfNormal("sigma"), observed=outcome)
    return model


@njit
def differentiate(address, rows, repeats):
    gradient = np.empty(rows.shape[1])
    for number in range(repeats):
        call_gradient(address, rows[number % len(rows)], gradient)
    return repeats


def leapfrog(model, adaptation="diag"):
    compiled = nutpie.compile_pymc_model(model)
    options = {"chains": 1, "seed": 1, "progress_bar": False, "adaptation": adaptation}
    sampler = gd.from_pymc(model, idata=nutpie.sample(compiled, draws=300, **options))
    rows, address = sampler.target.run[0, :8].copy(), sampler.target.density.gradient_address
    draws = max(200_000 // (rows.shape[1] + 10), 100)

    def ours():
        return sampler.kernel.sample(rows[:1], draws, stream()).n_steps.sum()

    def theirs():
        # Its warm-up and the storing of its draws count too, as they do for its users.
        run = nutpie.sample(compiled, draws=draws, tune=150, **options)
        return sum(int(run[name]["n_steps"].sum()) for name in run.children if "stats" in name)

    own, gradient, peer = least_cost(ours, lambda: differentiate(address, rows, 8 * draws), theirs)
    return own, gradient, peer, own / max(1.2 * gradient, 1.5 * peer)


def leapfrogs():
    yield "eight schools", 10, *leapfrog(models.eight_schools()[0])
    for build in (normals, groups):
        for size in (10, 100, 1000, 5000):
            yield build.__name__, size, *leapfrog(build(size))
    yield "groups, low rank", 100, *leapfrog(groups(100), "low_rank")


def draws():
    model = models.eight_schools()[0]
    idata = pm.sample(model=model, nuts_sampler="pymc", chains=1, random_seed=1, progressbar=False)
    sampler = gd.from_pymc(model, idata=idata)
    real, start = sampler.as_it_runs(), sampler.target.run[0, :1]

    def walk(oracle, steps):
        oracle.step(start, stream(), steps)
        return steps

    ours, theirs = least_cost(lambda: walk(sampler, 20_000), lambda: walk(real, 500))
    yield "eight schools", ours, theirs, theirs / ours


def labels(size):
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        z = pm.Categorical("z", pm.Dirichlet("w", np.ones(3)), shape=size)
        data = rng.normal(3 * rng.integers(-1, 2, size))
        pm.Normal("y", pm.Normal("mu", [-3, 0, 3])[z], pm.HalfNormal("sd"), observed=data)
    sampler = gd.from_pymc(model)
    (stage,), start = sampler.stages, sampler.target.anchor[None]

    def sweeps(stage, steps):
        Compound([stage], sampler.target).walk(start, np.array([steps]), stream())
        return steps

    linear, whole = least_cost(
        lambda: sweeps(stage, 10**6 // size),
        lambda: sweeps(stage._replace(independent=()), max(10**7 // size**2, 1)),
        repeats=3,
    )
    return size, linear, whole, whole / linear


if __name__ == "__main__":
    header = ["Model", "Parameters", "Ours, µs", "Gradient alone", "nutpie", "Ours over the target"]
    table("A leapfrog", header, leapfrogs())
    table("A draw", ["Model", "Ours, µs", "PyMC's `.step`", "Speed-up"], draws())
    header = ["Labels", "Ours, µs", "By the whole density", "Speed-up"]
    table("A sweep", header, map(labels, (100, 1000, 10_000)))
