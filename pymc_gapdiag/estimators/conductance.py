"""Conductance on a listed space: how rarely the chain leaves a set that a pilot chose."""

import math

import numpy as np
from scipy.special import logsumexp

from pymc_gapdiag.bounds.confidence import binomial_upper
from pymc_gapdiag.bounds.cuts import escape_bounds, mass_of, sweep_cut
from pymc_gapdiag.bounds.evidence import Bounds, tightest
from pymc_gapdiag.oracles.base import LOST, ONE_STEP, Array, Moves, Oracle
from pymc_gapdiag.oracles.capabilities import moves_of
from pymc_gapdiag.oracles.wrappers import same_poincare_constant
from pymc_gapdiag.runtime.allowance import Allowance
from pymc_gapdiag.runtime.simulator import Simulator

from .base import Evidence, Hints, log_target, paths_from

_GROWTH_STAGES = 6
_MOST_MASS = 0.7
_LEAST_PATHS = 150
_MAX_SUMMED_STATES = 2**16


def measure(oracle: Oracle, simulator: Simulator, allowance: Allowance, hints: Hints) -> Evidence:
    """Walk from π given the slow function's best level set, for up to twice its time."""
    steps, delta, mode = allowance.steps(oracle.cost), allowance.delta, hints.slow_mode
    inside = sweep_cut(mode.direction, log_target(oracle))
    chain = same_poincare_constant(oracle)
    if chain is oracle:
        found = [
            _sampled(oracle, simulator, steps, delta, inside, _lengths(oracle, steps, mode.time))
        ]
    else:
        # (P + P*)/2 shares the Poincaré time, but says nothing of the mixing time.
        half = (simulator, steps // 2, delta / 2, inside, _lengths(oracle, steps // 2, mode.time))
        found = [
            Bounds(poincare_lower=_sampled(chain, *half).poincare_lower),
            _sampled(oracle, *half),
        ]
    if mode.time == math.inf and np.count_nonzero(inside) <= _MAX_SUMMED_STATES:
        found.append(summed(oracle, inside, moves_of(oracle, np.flatnonzero(inside))))
    return Evidence(tightest(found), cut=inside)


def of_closure(
    oracle: Oracle, simulator: Simulator, allowance: Allowance, inside: Array
) -> Evidence:
    """Let a set take in the exits that pilots find. If they cease, count its exits afresh."""
    steps, delta = allowance.steps(oracle.cost), allowance.delta
    log_pi, inside = log_target(oracle), inside.copy()
    pilot = steps // (2 * _GROWTH_STAGES)
    for _ in range(_GROWTH_STAGES):
        if not inside.any() or (mass := mass_of(inside, log_pi)) > _MOST_MASS:
            break
        members, steps = np.flatnonzero(inside), steps - pilot
        walks = paths_from(
            oracle, simulator, "Conductance", members, log_pi[members], pilot, ONE_STEP
        )
        ends = np.concatenate([trace[0] for _, trace in walks])
        exits = ends[(ends != LOST) & ~inside[ends]]
        if not len(exits):
            lighter = inside if mass <= 0.5 else ~inside
            return Evidence(
                _sampled(oracle, simulator, steps, delta, lighter, ONE_STEP), cut=lighter
            )
        inside[exits] = True
    return Evidence()


def summed(oracle: Oracle, inside: Array, moves: Moves | None) -> Bounds:
    """The bound from exact chances, which can be far below any that sampling could show."""
    if moves is None:
        return Bounds()
    log_pi = log_target(oracle)
    log_escape = log_exit_rate(log_pi[inside], moves, _outside(inside)[moves.target])
    return escape_bounds(log_escape, mass_of(inside, log_pi), 1, oracle.reversible)


def _outside(inside: Array) -> Array:
    """A lost path, or a move off the list, finds the last entry and so counts as having left."""
    return np.append(~inside, True)


def log_exit_rate(log_weights: Array, moves: Moves, leaving: Array) -> float:
    """ln Φ(S), from the moves of all states of S."""
    flows = log_weights[moves.source[leaving]] + moves.log_chance[leaving]
    return float(logsumexp(flows) - logsumexp(log_weights)) if len(flows) else -math.inf


def _lengths(oracle: Oracle, steps: int, time: float) -> Array:
    """Odd ones bound λ₂, and even ones a negative eigenvalue too."""
    longest = max(min(2 * time, steps / _LEAST_PATHS), 2)
    odd = np.ceil(longest * np.array([0, 0.25, 0.5, 1]) - 1).astype(np.int64).clip(0) | 1
    return (
        np.union1d(odd, odd[-2:] + 1) if oracle.reversible and not oracle.lazy else np.unique(odd)
    )


def _sampled(
    oracle: Oracle, simulator: Simulator, steps: int, delta: float, inside: Array, lengths: Array
) -> Bounds:
    """The bound from the share of walks that end outside a set."""
    log_pi = log_target(oracle)
    paths = steps // int(lengths[-1])
    outside = _outside(inside)
    escapes = np.zeros(len(lengths))
    members = np.flatnonzero(inside)
    for _, trace in paths_from(
        oracle, simulator, "Conductance", members, log_pi[members], paths, lengths
    ):
        escapes += outside[trace].sum(axis=1)
    rates, mass = binomial_upper(escapes, paths, delta / len(lengths)), mass_of(inside, log_pi)
    return tightest(
        escape_bounds(math.log(rate), mass, length, oracle.reversible)
        for rate, length in zip(rates, lengths.tolist(), strict=True)
    )
