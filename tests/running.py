"""Quiet, seeded calls, and a run of each model that is sampled once."""

import functools

import numpy as np
import pymc as pm

import pymc_gapdiag as gd


def sample(model, step=None, **options):
    settings = {"chains": 4, "cores": 1, "random_seed": 1, "tune": 500} | options
    return pm.sample(
        model=model, step=step, progressbar=False, compute_convergence_checks=False, **settings
    )


@functools.cache
def _sampled(build, arguments, options):
    model, step = build(*arguments)
    return model, step, sample(model, step, **dict(options))


def run_of(build, *arguments, **options):
    """The model, its step, and a copy of the run that a test may change."""
    model, step, idata = _sampled(build, arguments, tuple(options.items()))
    return model, step, idata.copy()


def check(model, step, idata, **options):
    return gd.check_mixing(
        idata,
        model=model,
        step=step,
        **{"random_seed": 1, "progressbar": False, "cores": 1} | options,
    )


def forged(model, values):
    """A run of NUTS on a model of one unbounded variable, with these draws in place of its own."""
    idata = sample(model, chains=len(values), draws=values.shape[1])
    logp, name = model.compile_logp(), model.free_RVs[0].name
    idata["posterior"][name].values = values
    idata["sample_stats"]["lp"].values = np.array(
        [[logp({name: x}) for x in row] for row in values]
    )
    idata["sample_stats"]["diverging"].values[:] = False
    return idata


def groups(idata):
    return set(idata.keys())


def mean_of(idata, name):
    return np.asarray(idata["posterior"][name]).mean(axis=(0, 1))
