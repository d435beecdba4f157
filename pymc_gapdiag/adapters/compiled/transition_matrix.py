"""Exact transition probabilities of the compiled steps."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import njit, vectorize
from numba.cpython.unsafe.numbers import trailing_zeros
from scipy import special

from pymc_gapdiag.adapters.model.box import Box
from pymc_gapdiag.oracles import clock
from pymc_gapdiag.oracles.base import MAX_DENSE, Array, Moves

from .program import CATEGORY, CAUCHY, FLIP, FLIP_BLOCK, NORMAL, PROPORTIONAL, UNIFORM, Stage

_MAX_SITE_VALUES = 1024
_LOG_TINY = -708.0
_PARTIAL_SWEEPS_PER_PIECE = 2**24


def matrix_work(stages: Sequence[Stage], box: Box) -> float:
    """Rough number of operations that :func:`matrix` takes."""
    if box.size > MAX_DENSE:
        return math.inf
    work = (len(stages) - 1) * box.size**3 / 30
    for stage in stages:
        sizes = box.shape[stage.columns]
        branching = sizes.sum() / 3 if stage.shuffled else 1
        work += 10 * box.size**2 + (
            0 if stage.blocked else box.size * math.prod(map(float, sizes + 1)) * branching
        )
    return work


def matrix(stages: Sequence[Stage], box: Box, table: Array) -> Array:
    """One step of all stages on a box. A proposal beyond it is rejected."""
    clock.checkpoint()
    with np.errstate(all="ignore"):
        factors = [(_blocked if stage.blocked else _swept)(stage, box, table) for stage in stages]
    return functools.reduce(np.matmul, factors)


def moves(
    stages: Sequence[Stage], limits: Box, rows: Array, log_density: Callable[[Array], Array]
) -> Moves | None:
    """Every single-site update from each row.

    Each update preserves π, so their flows out of a set add up to at least the whole step's.
    """
    widths = limits.high - limits.low + 1
    if any(
        stage.blocked
        or not stage.preserves_target
        or widths[stage.columns].max() > _MAX_SITE_VALUES
        for stage in stages
    ):
        return None
    current, found = log_density(rows), []
    for stage in stages:
        for site, column in enumerate(stage.columns):
            values = np.arange(limits.low[column], limits.high[column] + 1)
            source, choice = np.nonzero(rows[:, [column]] != values)
            targets = rows[source]
            targets[:, column] = values[choice]
            proposal = _log_proposal(stage, site, values[choice] - rows[source, column])
            log_chance = proposal + _log_acceptance(log_density(targets) - current[source])
            possible = log_chance > -np.inf
            found.append((source[possible], targets[possible], log_chance[possible]))
    return Moves(*map(np.concatenate, zip(*found, strict=True)))


def is_ill_conditioned(stage: Stage, box: Box, table: Array) -> bool:
    """Whether rounding errors would steer PyMC's proportional proposal somewhere in a table."""
    if stage.kind != PROPORTIONAL:
        return False
    for column in stage.columns:
        lines = np.moveaxis(table.reshape(box.shape), column, -1).reshape(-1, box.shape[column])
        lines = lines[lines.max(axis=1) > -np.inf]
        if np.any(np.sort(special.softmax(lines, axis=1), axis=1)[:, -3] < 1e-7):
            return True
    return False


def proportional_bias(log_weights: Array) -> float:
    """How far, in total variation, one proportional update moves its own conditional law."""
    law = special.softmax(log_weights)
    with np.errstate(all="ignore"):
        chances = _proportional(np.tile(log_weights, (len(law), 1)), np.arange(len(law)))
    return float(np.abs(law @ chances - law * chances.sum(axis=1)).sum() / 2)


@vectorize(cache=True)
def _log_acceptance(change: float) -> float:
    return min(change, 0.0) if math.isfinite(change) else -math.inf


def _log_proposal(stage: Stage, site: int, jumps: Array) -> Array:
    """The log chance that a site is proposed to change by each of ``jumps``."""
    setting = stage.settings[site]
    with np.errstate(all="ignore"):
        if stage.kind in (FLIP, FLIP_BLOCK):
            return np.log(np.where(jumps == 0, 1 - setting, setting))
        if stage.kind == CATEGORY:
            return np.full(jumps.shape, -math.log(setting - 1))
        near, far = (
            _log_tail(stage.law, np.maximum(np.abs(jumps) + half, 0) / max(setting, 1e-300))
            for half in (-0.5, 0.5)
        )
        one_side = np.where(near > -np.inf, near + np.log(-np.expm1(far - near)), -np.inf)
    return one_side + math.log(2) * (jumps == 0)


def _log_tail(law: int, beyond: Array) -> Array:
    if law == NORMAL:
        return special.log_ndtr(-beyond)
    if law == UNIFORM:
        return np.log(np.maximum(1 - beyond, 0) / 2)
    return np.log(np.arctan2(1, beyond) / math.pi) if law == CAUCHY else -beyond - math.log(2)


def _proportional(candidates: Array, held: Array) -> Array:
    chances = special.softmax(candidates, axis=1)
    own = np.arange(candidates.shape[1]) == held[:, None]
    leaving = 1 - chances[own][:, None]
    proposed = np.where(own, 0, chances) / leaving
    ratio = leaving / (1 - proposed)
    return np.nan_to_num(proposed * np.where(np.isfinite(ratio), np.clip(ratio, 0, 1), 0))


def _site_chances(stage: Stage, site: int, box: Box, table: Array) -> Array:
    """``[state, value]``: where one update leaves a site."""
    size, stride = box.shape[stage.columns[site]], box.strides[stage.columns[site]]
    states = np.arange(len(table))
    held = states // stride % size
    if stage.kind == PROPORTIONAL:
        chances = _proportional(
            table[states[:, None] + (np.arange(size) - held[:, None]) * stride], held
        )
    else:
        chances = _accepted(table, held, stride, _log_proposal(stage, site, np.arange(size)))
    chances[states, held] = 0
    chances[states, held] = _remainder(chances)
    return chances


@njit(cache=True, nogil=True)
def _accepted(table: Array, held: Array, stride: int, log_proposal: Array) -> Array:
    chances = np.zeros((len(table), len(log_proposal)))
    for state in range(len(table)):
        for value in range(len(log_proposal)):
            jump = value - held[state]
            log_chance = log_proposal[abs(jump)] + _log_acceptance(
                table[state + jump * stride] - table[state]
            )
            # Results that underflow are as good as zero, and ten times slower to reach.
            if log_chance > _LOG_TINY:
                chances[state, value] = math.exp(log_chance)
    return chances


def _remainder(chances: Array) -> Array:
    """The chance to stay. A mere rounding error would hide a period."""
    left = 1 - chances.sum(axis=1)
    return np.where(left > 1e-15, left, 0)


def _swept(stage: Stage, box: Box, table: Array) -> Array:
    chances = np.hstack(
        [_site_chances(stage, site, box, table) for site in range(len(stage.columns))]
    )
    if len(stage.columns) == len(box.low) == 1:
        return chances
    sizes, strides = box.shape[stage.columns], box.strides[stage.columns]
    result = np.zeros((len(table), len(table)))
    rows = max(_PARTIAL_SWEEPS_PER_PIECE // math.prod(sizes + 1), 1)
    for first in range(0, len(table), rows):
        clock.checkpoint()
        _over_orders(chances, sizes, strides, stage.shuffled, first, result[first : first + rows])
    return result


def _blocked(stage: Stage, box: Box, table: Array) -> Array:
    factors: list[Any] = [np.eye(size) for size in box.shape]
    for site, column in enumerate(stage.columns):
        values = np.arange(box.shape[column])
        factors[column] = np.exp(_log_proposal(stage, site, values - values[:, None]))
    chances = functools.reduce(np.kron, factors) * np.exp(_log_acceptance(table - table[:, None]))
    np.fill_diagonal(chances, 0)
    np.fill_diagonal(chances, _remainder(chances))
    return chances


@njit(cache=True, nogil=True)
def _over_orders(
    chances: Array, sizes: Array, strides: Array, shuffled: bool, first: int, rows: Array
) -> None:
    """Fill the rows from ``first`` on with a sweep's average over all orders of its sites.

    The recursion is over partial sweeps: numbers whose digit for a site is 0 until the site is
    updated, and then 1 more than its new value. Updating only ever raises that number.
    """
    n_sites = len(sizes)
    places, offsets = np.ones(n_sites + 1, dtype=np.int64), np.zeros(n_sites + 1, dtype=np.int64)
    places[1:], offsets[1:] = np.cumprod(sizes + 1), np.cumsum(sizes)
    weight = np.zeros(places[-1])
    # For each partial sweep: the state reached, and the sites still to come, as bits and in number.
    reached, waiting, left = np.zeros((3, places[-1]), dtype=np.uint32)
    waiting[0], left[0] = 2**n_sites - 1, n_sites
    for start in range(first, first + len(rows)):
        first_value = start // strides % sizes * strides
        weight[0], reached[0] = 1.0, start
        for partial in range(places[-1]):
            if weight[partial] == 0:
                continue
            state, todo, count = reached[partial], np.int64(waiting[partial]), left[partial]
            if count == 0:
                rows[start - first, state] = weight[partial]
            share = weight[partial] / (count if shuffled and count else 1)
            candidates, weight[partial] = todo if shuffled else todo & -todo, 0
            while candidates:
                site = np.uint64(trailing_zeros(candidates))
                candidates &= candidates - 1
                for value in range(sizes[site]):
                    further = np.uint64(partial + (value + 1) * places[site])
                    weight[further] += share * chances[state, np.uint64(offsets[site] + value)]
                    reached[further] = state + value * strides[site] - first_value[site]
                    waiting[further], left[further] = todo ^ (1 << np.int64(site)), count - 1
