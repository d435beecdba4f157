"""Runs coupled pairs, and notes when each one last differed."""

import math
from typing import NamedTuple

import numpy as np

from pymc_gapdiag.oracles.base import LOST, Array, Oracle, Stream
from pymc_gapdiag.oracles.coupled import coupled_step
from pymc_gapdiag.runtime.allowance import Allowance
from pymc_gapdiag.runtime.simulator import Simulator, batches

from .cells import Cells
from .starts import Starts

#: Pairs in one job. Those of a compiled oracle share Python's part of each draw.
_JOB_PAIRS, _COMPILED_JOB_PAIRS = 8, 256
_JOB_VALUES = 2**21
_MOST_STRAGGLERS = 8


class Meetings(NamedTuple):
    #: By pair: the draw from which it agreed up to the horizon, or infinity.
    times: Array
    #: Where both sides of some pairs that did not meet ended.
    stragglers: Array


def meet(
    oracle: Oracle,
    simulator: Simulator,
    allowance: Allowance,
    starts: Starts,
    cells: Cells,
    count: int,
    horizon: int,
    again_after: float,
) -> Meetings:
    """Pairs that the allowance does not reach count as unmet.

    One whose time exceeds ``again_after`` is run again from its starts, and gets the earlier time.
    """
    times, stragglers = np.full(count, np.inf), starts.states[:0]
    size = _COMPILED_JOB_PAIRS if oracle.compiled else _JOB_PAIRS
    size, rng, done = min(size, _JOB_VALUES // starts.states[0].size), simulator.rng(), 0
    dearest = (4 if again_after < math.inf else 2) * horizon * oracle.steps_per_draw * oracle.cost
    # Most pairs stop early, so each wave leaves room for another.
    while wave := math.floor(min(count - done, allowance.transitions / dearest)):
        pieces, n_pieces = batches(wave, size)
        arguments = (
            (starts.pairs(len(piece), rng), cells, horizon, again_after) for piece in pieces
        )
        for each in simulator.map("Coupled pairs", _meet_task, oracle, arguments, n_pieces):
            times[done : done + len(each.times)] = each.times
            done += len(each.times)
            stragglers = np.concatenate([stragglers, each.stragglers])[:_MOST_STRAGGLERS]
    return Meetings(times, stragglers)


def _meet_task(
    oracle: Oracle, argument: tuple[Array, Cells, int, float], stream: Stream
) -> Meetings:
    pairs, cells, horizon, again_after = argument
    times, ends = _run(oracle, pairs, cells, horizon, stream)
    if len(late := np.flatnonzero(times > again_after)):
        again, ends = _run(oracle, pairs[late], cells, horizon, stream)
        times[late] = np.minimum(times[late], again)
    return Meetings(times, ends if np.any(times == np.inf) else ends[:0])


def _run(oracle: Oracle, pairs: Array, cells: Cells, horizon: int, stream: Stream) -> Meetings:
    times, running = np.zeros(len(pairs)), np.arange(len(pairs))
    for draw in range(horizon + 1):
        if draw:
            pairs = coupled_step(oracle, pairs, oracle.steps_per_draw, stream)
        if pairs.ndim == 2 and (lost := (pairs == LOST).any(axis=1)).any():
            times[running[lost]] = np.inf
            pairs, running = pairs[~lost], running[~lost]
        if len(running):
            differ, met = cells.compare(oracle, pairs)
            times[running[differ]] = draw + 1 if draw < horizon else np.inf
            pairs, running = pairs[~met], running[~met]
        if not len(running):
            break
    return Meetings(times, pairs[times[running] == np.inf].reshape(-1, *pairs.shape[2:]))
