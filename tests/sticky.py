"""Runs that pass R-hat and miss a region of 5 to 10% in which the chain would linger.

Of thirty switches, a few hold that mass when all of them are on, and are rarely apart. The others
are independent of them, so the few alone give the least that the bulk relaxation time can be.
"""

import itertools
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy import optimize

import pymc_gapdiag as gd
from pymc_gapdiag.oracles.base import Stream
from tests.running import check

_SWITCHES, _CHAINS, _DRAWS = 30, 4, 1000


class Sticky(NamedTuple):
    model: pm.Model
    tied: int
    #: The least lag at which the region's own autocorrelation is 1/e or less.
    least_time: int


def _sweep(weights, tied):
    """The mean over all orders of PyMC's flips, where ``weights[k]`` is for k switches on."""
    states = np.arange(2**tied)
    pi = weights[[bin(state).count("1") for state in states]]
    flips = []
    for site in range(tied):
        flip = np.zeros((2**tied,) * 2)
        flip[states, states ^ 1 << site] = 0.8 * np.minimum(1, pi[states ^ 1 << site] / pi)
        flips.append(flip + np.diag(1 - flip.sum(axis=1)))
    orders = list(itertools.permutations(flips))
    return sum(map(np.linalg.multi_dot, orders)) / len(orders), pi / pi.sum()


def sticky_switches(holding, mass, tied=3):
    """``holding`` is the region's relaxation time in draws."""

    def weights(log_valley):
        return np.array([1 - mass, *[np.exp(log_valley)] * (tied - 1), mass])

    def excess(log_valley):
        return np.sort(np.linalg.eigvals(_sweep(weights(log_valley), tied)[0]).real)[-2] - (
            1 - 1 / holding
        )

    chosen = weights(optimize.brentq(excess, -25, -3))
    matrix, pi = _sweep(chosen, tied)
    row, lag = np.eye(len(pi))[-1], 0
    while (row[-1] - pi[-1]) / (1 - pi[-1]) > 1 / np.e:
        row, lag = row @ matrix, lag + 1
    with pm.Model() as model:
        on = pm.Bernoulli("on", np.append([0.5] * tied, np.linspace(0.1, 0.4, _SWITCHES - tied)))
        pm.Potential("tie", pt.as_tensor(np.log(chosen))[on[:tied].sum()])
    return Sticky(model, tied, lag)


def runs_that_miss(sticky, count, seed=0):
    """By the compiled sweep. Each has the region in under 1% of its draws."""
    sampler, stream = gd.from_pymc(sticky.model), Stream(np.random.default_rng(seed))
    while count:
        run = sampler.walk(np.zeros((_CHAINS, _SWITCHES)), 20 + np.arange(_DRAWS), stream)
        if run[..., : sticky.tied].all(axis=-1).mean() < 0.01:
            count -= 1
            yield xr.Dataset({"on": (("draw", "chain", "switch"), run.astype(int))}).transpose(
                "chain", "draw", ...
            )


def outcomes(sticky, count):
    """For each run: "holds", "wrong", or the gravest cause for which there is no bound."""
    for seed, run in enumerate(runs_that_miss(sticky, count)):
        result = check(sticky.model, None, run, random_seed=seed)
        if (upper := result.t_rel_bulk_upper.item()) == np.inf:
            yield result.causes.item().partition(",")[0] or result.bulk_status.item()
        else:
            yield "holds" if upper >= sticky.least_time else "wrong"
