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


def groups(idata):
    return set(idata.keys())


def mean_of(idata, name):
    return np.asarray(idata["posterior"][name]).mean(axis=(0, 1))
