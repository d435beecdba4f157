"""Warm-up, on PyMC's schedules: a step size, a diagonal mass matrix, and Metropolis scales."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from pymc_gapdiag.oracles.base import Array

#: NUTS keeps to its ``early_max_depth`` for this many transitions.
EARLY_TRANSITIONS = 200
_LEAST_VARIANCE, _MOST_VARIANCE = 1e-12, 1e12

_compiled = njit(cache=True, nogil=True, error_model="numpy", _nrt=False)


class Adaptation(NamedTuple):
    """How a Hamiltonian stage warms up."""

    first_step_size: float
    #: The first estimate of the variances counts as ``weight`` draws around this mean.
    mean: Array
    target_accept: float = 0.8
    adapts_step_size: bool = True
    #: Of Hoffman and Gelman's dual averaging.
    gamma: float = 0.05
    kappa: float = 0.75
    t0: float = 10.0
    early_max_depth: int = 8
    weight: float = 0.0
    #: Draws in each window of the variances' estimate. With none, the metric stays as it is.
    window: int = 0
    discarded: int = 0


class Estimates(NamedTuple):
    """What a warm-up has learned so far."""

    #: The log step size, its running average, and the mean shortfall of the acceptance.
    averages: Array
    #: For the window in use and for the next: its draws, and their mean and sum of squares.
    counts: Array
    moments: Array

    @classmethod
    def at_first(cls, adaptation: Adaptation, scale: Array) -> Estimates:
        log_step, moments = math.log(adaptation.first_step_size), np.zeros((2, 2, len(scale)))
        moments[0] = adaptation.mean, adaptation.weight * scale**2
        return cls(np.array([log_step, log_step, 0]), np.array([adaptation.weight, 0]), moments)

    @property
    def step_size(self) -> float:
        """The one to sample with, once the warm-up is over."""
        return math.exp(self.averages[1])


@_compiled
def adapt_step_size(settings: Adaptation, averages: Array, done: int, acceptance: float) -> None:
    count = done + 1
    averages[2] += (settings.target_accept - acceptance - averages[2]) / (count + settings.t0)
    centre = math.log(10 * settings.first_step_size)
    averages[0] = centre - averages[2] * math.sqrt(count) / settings.gamma
    averages[1] += (averages[0] - averages[1]) * count**-settings.kappa


@_compiled
def adapt_scale(
    settings: Adaptation, estimates: Estimates, done: int, row: Array, columns: Array, scale: Array
) -> None:
    """Welford's sums over two overlapping windows, of which the older gives the variances."""
    counts, moments = estimates.counts, estimates.moments
    for window in range(2 if done > settings.discarded else 0):
        counts[window] += 1
        for place in range(len(columns)):
            value = row[columns[place]]
            offset = value - moments[window, 0, place]
            moments[window, 0, place] += offset / counts[window]
            moments[window, 1, place] += offset * (value - moments[window, 0, place])
    if done > settings.window:
        for place in range(len(columns)):
            variance = moments[0, 1, place] / counts[0]
            scale[place] = math.sqrt(min(max(variance, _LEAST_VARIANCE), _MOST_VARIANCE))
    if done and done % settings.window == 0:
        counts[0], counts[1] = counts[1], 0
        for moment in range(2):
            for place in range(len(columns)):
                moments[0, moment, place], moments[1, moment, place] = moments[1, moment, place], 0


@_compiled
def adapt_jumps(scales: Array, accepted: Array, interval: int) -> None:
    """Rescale each site's jumps by its acceptance rate over the last interval."""
    for site in range(len(scales)):
        rate, accepted[site] = accepted[site] / interval, 0
        if rate < 0.2:
            scales[site] *= 0.1 if rate < 0.001 else 0.5 if rate < 0.05 else 0.9
        elif rate > 0.5:
            scales[site] *= 10 if rate > 0.95 else 2 if rate > 0.75 else 1.1
