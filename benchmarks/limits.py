"""The time limit on slow samplers, and inputs past the stated limits under a cap on memory."""

import logging
import sys
import time

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import sparse

import pymc_gapdiag as gd
from benchmarks import interface_inputs as inputs
from benchmarks.common import QUIET, cap_memory, in_fresh_process, table, timed
from benchmarks.interface_models import normals
from benchmarks.kernels import coins

MIXTURE = {"alpha": 1, "sigma": 1, "sigma0": 3}

logging.getLogger("pymc").setLevel(logging.CRITICAL)


def slow_function(state, rng):
    time.sleep(0.02)
    return rng.integers(50)


@numba.njit
def slow_compiled_function(state, rng):
    return np.argmax(rng.random(10**6)) % 50


class SlowStep(pm.BinaryGibbsMetropolis):
    def step(self, point):
        time.sleep(0.1)
        return super().step(point)


def bounding(oracle):
    return lambda **options: gd.mixing_bounds(oracle, **options, **QUIET)


def checking(model, draws=50, step=None, **given):
    idata = pm.sample(draws, tune=draws, chains=2, cores=2, model=model, **QUIET)
    return lambda **options: gd.check_mixing(
        idata, model=model, step=step, draws=1000, **given, **options, **QUIET
    )


def slow_step():
    model = coins(8)[0]
    return checking(model, 1000, SlowStep(model.free_RVs, model=model))


def much_data(bits, continuous, **given):
    """A density call takes a few milliseconds."""
    x = np.random.default_rng(0).normal(size=100_000)
    with pm.Model() as model:
        total = pm.Bernoulli("bits", 0.5, shape=bits).sum() if bits else 0
        total += pm.Normal("shift") if continuous else 0
        pm.Potential("data", -pt.log1p((x - 1e-4 * total) ** 2).sum())
    return checking(model, **given)


def large_mixture():
    return gd.mixture_gibbs(
        gd.mixture_data(100_000, 5, 4, **MIXTURE, random_seed=0)[0], 5, **MIXTURE
    )


TIMED = {
    "a Python function of 20 ms": lambda: bounding(
        gd.from_function(slow_function, 50, logp=np.zeros(50))
    ),
    "a numba function of 5 ms": lambda: bounding(
        gd.from_function(slow_compiled_function, 50, logp=np.zeros(50))
    ),
    "a step of 100 ms": slow_step,
    "a slow density, 14 bits": lambda: much_data(14, False),
    "a slow density, 40 bits": lambda: much_data(40, False),
    "a slow density, mixed": lambda: much_data(6, True),
    "a slow density, on a grid": lambda: much_data(0, True, grid={"shift": 200}),
    "a slow density, NUTS": lambda: much_data(0, True),
    "a slow density, coupled pairs": lambda: much_data(0, True, method="coupling", budget=1e9),
    "2²⁰ states": lambda: bounding(gd.from_pymc(coins(20)[0])),
    "a sparse matrix of 1e6 states": lambda: bounding(inputs.matrix(1000)()),
    "a dense matrix of 3,000 states": lambda: bounding(inputs.dense_matrix(3000)()),
    "a path of 1e8 steps": lambda: bounding(inputs.path(10, 10**8)()),
    "a mixture of 1e5 points": lambda: bounding(large_mixture()),
}


def time_limits(wanted):
    for name, prepare in TIMED.items():
        if all(word in name for word in wanted):
            call = prepare()
            call(max_time=2)  # compiles
            yield name, *(timed(lambda: call(max_time=limit))[1] for limit in (2, 10))  # noqa: B023


def uniform(state, rng):
    return rng.integers(2**62)


def wide_count():
    with pm.Model() as model:
        pm.DiscreteUniform("n", 0, 2**50, shape=2)
    return model


def bounded(oracle, **options):
    return gd.mixing_bounds(oracle, **options, **QUIET)


PAST_LIMITS = {
    "`from_function`, 2⁶⁴ states": lambda: gd.from_function(uniform, 2**64),
    "`from_function`, 2⁶² states and `logp`": lambda: bounded(
        gd.from_function(uniform, 2**62, logp=lambda _: 0.0)
    ),
    "`ucpi`, 2⁶² states": lambda: gd.ucpi(
        gd.from_function(uniform, 2**62, reversible=True), budget=1e5, **QUIET
    ),
    "`ucpi`, paths of 1e9 steps": lambda: gd.ucpi(
        gd.from_matrix([[1]]), budget=1e12, max_length=1e9
    ),
    "`from_path`, 1e12 states": lambda: gd.from_path([0, 1], 10**12),
    "`from_matrix`, 1e10 rows": lambda: gd.from_matrix(sparse.coo_array((10**10, 10**10))),
    "a budget of 1e30": lambda: bounded(gd.from_matrix([[1]]), budget=1e30),
    "1e12 draws, a matrix": lambda: bounded(inputs.dense_matrix(30)(), draws=1e12),
    "1e12 draws of 1e6 chains, a mixture": lambda: bounded(
        inputs.mixture(100, 3, 2)(), draws=1e12, chains=1e6, max_time=5
    ),
    "`sample_mixture`, 1e12 draws": lambda: gd.sample_mixture(inputs.mixture(100, 3, 2)(), 1e12),
    "a mixture of 1e6 points": lambda: bounded(inputs.mixture(10**6, 3, 2)(), max_time=5),
    "2²⁰⁰ states": lambda: bounded(gd.from_pymc(coins(200)[0])),
    "2²⁰⁰ states, `exact`": lambda: bounded(gd.from_pymc(coins(200)[0]), method="exact"),
    "2¹⁰⁰ states in two counts": lambda: bounded(gd.from_pymc(wide_count()), max_time=5),
    "`support=` of 1e12 values": lambda: gd.from_pymc(wide_count(), support={"n": range(10**12)}),
    "`support=` of 1e6 × 1e6 values": lambda: bounded(
        gd.from_pymc(wide_count(), support={"n": range(10**6)}), max_time=5
    ),
    "`grid=` in 4 dimensions": lambda: gd.from_pymc(normals(4), grid={"x": 10}),
    "`grid=` of 1e12 cells": lambda: gd.from_pymc(normals(3), grid={"x": 10**4}),
}


def past_limit(name):
    cap_memory()

    def outcome():
        try:
            return f"`{PAST_LIMITS[name]().verdict.item()}`"
        except ValueError as error:
            return f"refused: {str(error).split(':')[0].split('. ')[0].split(',')[0].rstrip('.')}"

    return timed(outcome)


if __name__ == "__main__":
    wanted = sys.argv[1:]
    table(
        "Seconds taken under a time limit",
        ["Sampler", "`max_time=2`", "`max_time=10`"],
        time_limits(wanted),
    )
    table(
        "Past the limits, each in a fresh process with 4 GB",
        ["Input", "Outcome", "Seconds", "Peak MB"],
        (
            (name, *in_fresh_process(past_limit, name))
            for name in PAST_LIMITS
            if all(word in name for word in wanted)
        ),
    )
