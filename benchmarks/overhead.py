"""The default check beside ``pm.sample(chains=4)``.

Name the tables that you want: ``nutpie`` (long, and needs nutpie), ``listed`` or ``first``.
"""

import logging
import sys
import time

import numpy as np
import pymc as pm

import pymc_gapdiag as gd
from benchmarks.common import in_fresh_process, table, timed
from benchmarks.healthy_models import HEALTHY
from benchmarks.interface_models import imputed_counts, normal_fit_on_a_grid, varying_slopes
from tests import models

SEEDS = range(1, 4)


def crossed_effects(rng):
    person, item = rng.integers(400, size=12_000), rng.integers(50, size=12_000)
    chance = 1 / (1 + np.exp(rng.normal(size=50)[item] - rng.normal(size=400)[person]))
    skill = pm.HalfNormal("spread") * pm.ZeroSumNormal("skill", shape=400)
    difficulty = pm.Normal("difficulty", pm.Normal("level"), pm.HalfNormal("range"), shape=50)
    pm.Bernoulli(
        "y", logit_p=skill[person] - difficulty[item], observed=rng.random(12_000) < chance
    )


def grouped_counts(rng):
    group, x = rng.integers(200, size=15_000), rng.normal(size=15_000)
    counts = rng.poisson(np.exp(rng.normal(1, 0.5, 200)[group] + 0.3 * x))
    level = pm.Normal("level", pm.Normal("mean"), pm.HalfNormal("spread"), shape=200)
    pm.Poisson("y", pm.math.exp(level[group] + pm.Normal("slope") * x), observed=counts)


def _built(define):
    with pm.Model() as model:
        define(np.random.default_rng(0))
    return {"model": model}


def _pair(build, *arguments):
    return dict(zip(("model", "step"), build(*arguments), strict=True))


HIERARCHICAL = {
    "crossed effects": lambda: _built(crossed_effects),
    "grouped counts": lambda: _built(grouped_counts),
    "varying slopes": lambda: varying_slopes(2000),
}
LISTED = {
    "NUTS on 12 × 12 cells": normal_fit_on_a_grid,
    "two imputed counts": lambda: imputed_counts(2),
    "15 predictors, other data": lambda: _pair(models.correlated_predictors, 15, 7),
}


def sample_and_checks(case, seed, sampler="pymc"):
    """The verdict, and the seconds of ``pm.sample``, of its check, and of a second check."""
    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    shared = {"model": case["model"], "step": case.get("step"), "random_seed": seed}
    shared |= {"progressbar": False, "cores": 2}
    # nutpie cannot sample discrete variables, so pm.sample then keeps to its own steps.
    sampler = "pymc" if case["model"].discrete_value_vars else sampler
    idata, sampling = timed(lambda: pm.sample(chains=4, nuts_sampler=sampler, **shared))
    checks = [timed(lambda: gd.check_mixing(idata, **case | shared)) for _ in range(2)]
    return checks[0][0].verdict.item(), sampling, checks[0][1], checks[1][1]


def warm(cases, sampler):
    """The disk caches are full, and each seed has a model that this process has not seen."""
    ratios = []
    for name, build in cases.items():
        sample_and_checks(build(), 0, sampler)
        verdicts, *times = zip(
            *(sample_and_checks(build(), s, sampler) for s in SEEDS), strict=True
        )
        sampling, first, second = np.array(times)
        ratios.append([np.median(first / sampling), np.median(second / sampling)])
        yield name, ", ".join(sorted(set(verdicts))), np.median(sampling), *ratios[-1]
    yield "median", "", "", *np.median(ratios, axis=0)
    yield "worst", "", "", *np.max(ratios, axis=0)


def first_call(data_seed):
    with pm.Model() as model:
        rng = np.random.default_rng(data_seed)
        group = rng.integers(30, size=600)
        means = pm.Normal("a", pm.Normal("mu", 0, 10), pm.Exponential("spread", 1), shape=30)
        outcome = rng.normal(rng.normal(size=30)[group])
        pm.Normal("y", means[group], pm.Exponential("sigma", 1), observed=outcome)
    return sample_and_checks({"model": model}, 1)


def first_calls():
    """Data that no process has seen make a graph that no cache holds."""
    unseen = time.time_ns()
    for name in ("new data", "the same data again"):
        yield name, *in_fresh_process(first_call, unseen)[:-1]


if __name__ == "__main__":
    wanted = sys.argv[1:] or ["listed", "first"]
    header = ["Model", "Verdicts", "`pm.sample`, s", "Check over that", "Second check over that"]
    if "nutpie" in wanted:
        healthy = {name: lambda each=each: _pair(each) for name, each in HEALTHY.items()}
        table("Runs by nutpie", header, warm(healthy | HIERARCHICAL, "nutpie"))
    if "listed" in wanted:
        table("Listed spaces", header, warm(LISTED, "pymc"))
    if "first" in wanted:
        header = ["A fresh process", "Verdict", "`pm.sample`, s", "Check, s", "Second check, s"]
        table(f"The first call, PyMC {pm.__version__}", header, first_calls())
