"""A run beside the tabulated posterior."""

import math

import numpy as np

from pymc_gapdiag.estimators.base import log_target
from pymc_gapdiag.oracles.base import LOST, Array, Oracle
from pymc_gapdiag.oracles.subject import Kernel
from pymc_gapdiag.results.goal import Goal
from pymc_gapdiag.results.thresholds import CLASH_ERRORS, MINOR_DRAWS, MINOR_MASS
from pymc_gapdiag.results.verdicts import Cause, Failure, Scope

_BATCHES = 5
_QUANTILES = (np.arange(2**14) + 0.5) / 2**14
#: A surrogate's own error may move a mean by this many standard deviations.
_SURROGATE_SHIFT = 0.25
#: The spread that is granted to an indicator too rare to show among the quantiles.
_LEAST_SD = 0.05


def holds_the_run(kernel: Kernel, members: Array, goal: Goal) -> bool:
    """Whether the draws outside these states are too few, and too near, to move a mean."""
    oracle, run = kernel.oracle, kernel.run
    if run is None:
        return False
    draws = run[run != LOST]
    inside = np.isin(draws, members)
    if np.count_nonzero(inside) < (1 - MINOR_DRAWS) * run.size:
        return False
    if inside.all():
        return True
    mean, sd = _moments(oracle)
    pull = (oracle.features(draws[~inside]) - mean).sum(axis=0) / len(draws)
    return bool(np.all(np.abs(pull) <= 2 * np.maximum(sd, _LEAST_SD) / math.sqrt(goal.min_ess)))


def left_out(kernel: Kernel) -> list[Failure]:
    """Whether ``support=`` or ``grid=`` leaves out real mass, or a real share of the draws."""
    if kernel.cut is None or kernel.cut.option is None:
        return []
    (mass, option), draws = kernel.cut, 0 if kernel.run is None else np.mean(kernel.run == LOST)
    if mass <= MINOR_MASS and draws <= MINOR_DRAWS:
        return []
    what = f"{draws:.1%} of the draws" if mass <= MINOR_MASS else f"about {mass:.1%} of the mass"
    return [Failure(Cause.LEFT_OUT, f"{option} leaves out {what}.", f"Widen {option}, or drop it.")]


def wrong_mean(kernel: Kernel, tau: float) -> list[Failure]:
    """A feature whose mean in the run is not the table's. ``tau`` is the least to allow for."""
    oracle, run = kernel.oracle, kernel.run
    if run is None or run.shape[1] < 10 * _BATCHES:
        return []
    pieces = [piece[piece != LOST] for chain in run for piece in np.array_split(chain, _BATCHES)]
    if not all(len(piece) for piece in pieces):
        return []
    means = np.array([oracle.features(piece).mean(axis=0) for piece in pieces])
    seen, (mean, sd) = means.mean(axis=0), _moments(oracle)
    noise = np.maximum(
        means.std(axis=0) / math.sqrt(len(means)) + sd / math.sqrt(run.size),
        sd * math.sqrt(tau / run.size),
    )
    negligible = 0.01 + (0 if kernel.scope is Scope.SAMPLER else _SURROGATE_SHIFT * sd)
    excess = np.abs(seen - mean) - np.maximum(CLASH_ERRORS * noise, negligible)
    if excess[worst := int(excess.argmax())] <= 0:
        return []
    finding = (
        f"The run gives {oracle.feature_names[worst]} a mean of {seen[worst]:.3g}, but the "
        f"tabulated posterior gives {mean[worst]:.3g}."
    )
    return [Failure(Cause.WRONG_MEAN, finding, "Take more draws, or use a step with larger moves.")]


def _moments(oracle: Oracle) -> tuple[Array, Array]:
    """The mean and standard deviation of each feature under the table."""
    weights = np.exp(log_target(oracle))
    states = np.arange(len(weights))
    if len(states) > len(_QUANTILES):
        # An even stride would fall in step with the digits of the states' numbers.
        jitter = np.random.default_rng(0).uniform(-0.5, 0.5, len(_QUANTILES)) / len(_QUANTILES)
        reached = weights.cumsum()
        states = np.searchsorted(reached, (_QUANTILES + jitter) * reached[-1])
        weights = np.ones(len(states))
    values = oracle.features(states)
    mean = np.average(values, axis=0, weights=weights)
    return mean, np.sqrt(np.average((values - mean) ** 2, axis=0, weights=weights))
