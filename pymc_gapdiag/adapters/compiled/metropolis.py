"""The compiled forms of PyMC's Metropolis steps.

One sweep serves both sources of the log density. With a table, a lane holds integers and its index
in the table, and many lanes advance in lockstep without unpredictable branches. With a compiled
density (``table is None``), a lane is the row of floats that the density reads.

The functions share a file because numba's cache notices a change in the caller's file alone.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from pymc_gapdiag.adapters.model.native import call_density, call_gradient
from pymc_gapdiag.oracles.base import Array
from pymc_gapdiag.oracles.bits import next_bits, rarely, select, to_uniform, wide_product

from .program import (
    CATEGORY,
    CAUCHY,
    FLIP,
    FLIP_BLOCK,
    JUMP,
    NORMAL,
    PROPORTIONAL,
    SHIFT,
    UNIFORM,
    Program,
)

_LANES = 64
_CELL_BITS = 10
_LOG_EDGES = np.append(-np.inf, np.log(np.arange(1, 2**_CELL_BITS + 1) / 2**_CELL_BITS))
_FARTHEST = 2.0**61

_compiled = njit(cache=True, nogil=True, error_model="numpy")
_inlined = njit(inline="always", error_model="numpy")


def walk_table(
    program: Program,
    table: Array,
    strides: Array,
    starts: Array,
    lengths: Array,
    counter: np.uint64,
) -> Array:
    """Walk indices into tables of the log density, laid end to end, over the program's box."""
    only_bits = np.all(program.stages[:, 0] == FLIP) and np.all(program.high - program.low == 1)
    return (_walk_bits if only_bits else _walk_digits)(
        program, table, strides, starts.astype(np.int64, copy=False), lengths, counter
    )


@_compiled
def _walk_bits(
    program: Program,
    table: Array,
    strides: Array,
    starts: Array,
    lengths: Array,
    counter: np.uint64,
) -> Array:
    """Where every site is a bit, the index is the state, and the order can hold the bits' masks."""
    trace = np.empty((len(lengths), len(starts)), dtype=np.int64)
    order = first_order(strides[program.columns], _LANES)
    for first in range(0, len(starts), _LANES):
        index, done = starts[first : first + _LANES].copy(), 0
        for row in range(len(lengths)):
            for _ in range(lengths[row] - done):
                for stage in range(len(program.stages)):
                    begin = np.uint64(program.stages[stage, 1])
                    end = np.uint64(program.stages[stage, 2])
                    log_chance = np.log(program.settings[begin])
                    for place in range(begin, end):
                        among = end - place if program.stages[stage, 3] else np.uint64(1)
                        counter = _flip_bits(table, index, order, place, among, log_chance, counter)
            trace[row, first : first + _LANES], done = index, lengths[row]
    return trace


@_compiled
def _flip_bits(
    table: Array,
    index: Array,
    order: Array,
    place: Any,
    among: Any,
    log_chance: float,
    counter: np.uint64,
) -> np.uint64:
    for lane in range(np.uint64(len(index))):
        counter, bits = next_bits(counter)
        mask, bits = _next_site(order, place, among, lane, bits)
        old = np.uint64(index[lane])
        new = old ^ mask
        index[lane] = select(accepts(bits, table[new] - table[old], log_chance), new, old)
    return counter


@_compiled
def _walk_digits(
    program: Program,
    table: Array,
    strides: Array,
    starts: Array,
    lengths: Array,
    counter: np.uint64,
) -> Array:
    trace = np.empty((len(lengths), len(starts)), dtype=np.int64)
    values = np.empty((_LANES, len(strides)), dtype=np.int64)
    order = first_order(np.arange(len(program.columns)), _LANES)
    size = np.uint32(strides[0] * (program.high[0] - program.low[0] + 1))
    for first in range(0, len(starts), _LANES):
        index = starts[first : first + _LANES].copy()
        logp = table[index]
        for lane in range(len(index)):
            rest = np.uint32(np.uint32(index[lane]) % size)
            for column in range(len(strides)):
                digit = np.uint32(rest // np.uint32(strides[column]))
                rest = np.uint32(rest - digit * np.uint32(strides[column]))
                values[lane, column] = digit + np.int64(program.low[column])
        done = 0
        for row in range(len(lengths)):
            for _ in range(lengths[row] - done):
                for stage in range(len(program.stages)):
                    counter = sweep_stage(
                        stage, program, table, strides, 0, values, index, logp, order, None, counter
                    )
            trace[row, first : first + _LANES], done = index, lengths[row]
    return trace


@_compiled
def first_order(sites: Array, lanes: int) -> Array:
    """Each lane's order of the sites, with place p of lane l at ``p * _LANES + l``."""
    order = np.empty(len(sites) * _LANES, dtype=np.uint32)
    for place in range(len(sites)):
        order[place * _LANES : place * _LANES + lanes] = sites[place]
    return order


@_compiled
def sweep_stage(
    stage: int,
    program: Program,
    table: Any,
    strides: Array,
    address: int,
    values: Array,
    index: Array,
    logp: Array,
    order: Array,
    tally: Any,
    counter: np.uint64,
) -> np.uint64:
    """One stage, for every lane. A ``tally`` counts each site's accepted proposals."""
    kind = program.stages[stage, 0]
    if kind in (FLIP, CATEGORY, JUMP):
        return _by_site(
            stage, program, table, strides, address, values, index, logp, order, tally, counter
        )
    if table is None and kind == SHIFT:
        return _shift(stage, program, address, values[0], logp, order, tally, counter)
    if kind == PROPORTIONAL:
        return _in_proportion(
            stage, program, table, strides, address, values, index, logp, order, counter
        )
    return _all_at_once(
        stage, program, table, strides, address, values, index, logp, tally, counter
    )


@njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
def sweep_independent(
    stage: int,
    program: Program,
    address: int,
    row: Array,
    scratch: Array,
    tally: Array,
    counter: np.uint64,
) -> np.uint64:
    """A sweep over conditionally independent sites, in two calls of their parts of the density.

    No update bears on another, so their order does not matter and all can be proposed at once.
    """
    kind, first, end = program.stages[stage, 0], program.stages[stage, 1], program.stages[stage, 2]
    law, proposal, before, after = program.stages[stage, 4], scratch[0], scratch[1], scratch[2]
    log_chance = np.log(program.settings[first]) if kind == FLIP else 0.0
    for column in range(len(row)):
        proposal[column] = row[column]
    for site in range(np.uint64(first), np.uint64(end)):
        column, setting = program.columns[site], program.settings[site]
        if kind == FLIP:
            proposal[column] = 1 - row[column]
        elif kind == CATEGORY:
            counter, bits = next_bits(counter)
            other = np.int64(wide_product(bits, np.uint64(setting - 1))[0])
            proposal[column] = other + (other >= row[column])
        else:
            counter, draw = draw_proposal(law, counter)
            proposal[column] += draw * setting if kind == SHIFT else np.rint(draw * setting)
            if not program.low[column] <= proposal[column] <= program.high[column]:
                # It stays, and the count below must not take that for an acceptance.
                proposal[column] = row[column]
                tally[site] -= 1
    call_gradient(address, row, before)
    call_gradient(address, proposal, after)
    for site in range(np.uint64(first), np.uint64(end)):
        column = program.columns[site]
        counter, bits = next_bits(counter)
        accepted = accepts(bits, after[column] - before[column], log_chance)
        row[column] = select(accepted, proposal[column], row[column])
        tally[site] += accepted
    return counter


@_inlined
def _next_site(
    order: Array, place: Any, among: Any, lane: Any, bits: np.uint64
) -> tuple[Any, np.uint64]:
    """One swap of Fisher and Yates's shuffle, and the random bits that it leaves.

    ``among`` is the number of places to choose from, which is 1 in a fixed order.
    """
    offset, bits = wide_product(bits, among)
    here = place * np.uint64(_LANES) + np.uint64(lane)
    there = here + offset * np.uint64(_LANES)
    site = order[there]
    order[there] = order[here]
    order[here] = site
    return site, bits


@_inlined
def _density(table: Any, address: int, values: Array, lane: Any, index: int) -> float:
    if table is None:
        return call_density(address, values[lane])
    return table[np.uint64(index)]


@_inlined
def accepts(bits: np.uint64, change: float, log_chance: float) -> bool:
    """PyMC's rule for a proposal made with some chance: the change is finite and ln u is under it.

    The leading bits of u nearly always decide, so the logarithm is rarely taken.
    """
    limit = log_chance + select(change > 0, 0.0, change)
    cell = bits >> np.uint64(64 - _CELL_BITS)
    surely, possibly = _LOG_EDGES[cell + np.uint64(1)] <= limit, _LOG_EDGES[cell] < limit
    if rarely(surely != possibly):
        surely = math.log(to_uniform(bits)) < limit
    return surely & (change < math.inf)


@_inlined
def draw_proposal(law: int, counter: np.uint64) -> tuple[np.uint64, float]:
    counter, bits = next_bits(counter)
    uniform = to_uniform(bits)
    if law == NORMAL:
        counter, bits = next_bits(counter)
        draw = math.sqrt(-2 * math.log(uniform)) * math.cos(math.pi * to_uniform(bits))
    elif law == UNIFORM:
        draw = 2 * uniform - 1
    elif law == CAUCHY:
        draw = math.tan(math.pi * (uniform - 0.5))
    else:
        draw = math.copysign(math.log(2 * min(uniform, 1 - uniform)), uniform - 0.5)
    return counter, draw


@_inlined
def _jump(law: int, scale: float, counter: np.uint64) -> tuple[np.uint64, Any]:
    counter, draw = draw_proposal(law, counter)
    return counter, np.int64(np.rint(min(max(draw * scale, -_FARTHEST), _FARTHEST)))


# Without reference counts, which would cost more than the update itself.
@njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
def _by_site(
    stage: int,
    program: Program,
    table: Any,
    strides: Array,
    address: int,
    values: Array,
    index: Array,
    logp: Array,
    order: Array,
    tally: Any,
    counter: np.uint64,
) -> np.uint64:
    first, end = np.uint64(program.stages[stage, 1]), np.uint64(program.stages[stage, 2])
    shuffled = program.stages[stage, 3] != 0
    law = program.stages[stage, 4]
    columns = program.columns
    kind = program.stages[stage, 0]
    chance = program.settings[first] if kind == FLIP else 1.0
    log_chance = np.log(chance)
    for place in range(first, end):
        among = end - place if shuffled else np.uint64(1)
        for lane in range(np.uint64(len(index))):
            counter, bits = next_bits(counter)
            site, bits = _next_site(order, place, among, lane, bits)
            column = columns[site]
            old = np.int64(values[lane, column])
            if kind == FLIP:
                new = 1 - old
                if table is None and to_uniform(bits) >= chance:
                    continue
            elif kind == CATEGORY:
                other, bits = wide_product(bits, np.uint64(program.settings[site] - 1))
                new = np.int64(other) + (np.int64(other) >= old)
            else:
                counter, jump = _jump(law, program.settings[site], counter)
                new = old + jump
                if jump == 0 or not program.low[column] <= new <= program.high[column]:
                    if tally is not None:
                        tally[site] += jump == 0
                    continue
            target = index[lane]
            if table is None:
                values[lane, column] = new
            else:
                target += (new - old) * strides[column]
            proposed = _density(table, address, values, lane, target)
            accepted = accepts(bits, proposed - logp[lane], log_chance)
            values[lane, column] = select(accepted, new, old)
            index[lane] = select(accepted, target, index[lane])
            if table is not None:
                # Choosing between floats would take a branch.
                logp[lane] = table[np.uint64(index[lane])]
            elif accepted:
                logp[lane] = proposed
            if tally is not None:
                tally[site] += accepted
    return counter


@_compiled
def _shift(
    stage: int,
    program: Program,
    address: int,
    row: Array,
    logp: Array,
    order: Array,
    tally: Any,
    counter: np.uint64,
) -> np.uint64:
    """Continuous values have no table, and so a single lane."""
    _, first, end, _, law = program.stages[stage]
    for place in range(first, end):
        counter, bits = next_bits(counter)
        site, bits = _next_site(order, np.uint64(place), np.uint64(end - place), 0, bits)
        counter, draw = draw_proposal(law, counter)
        column = program.columns[site]
        old = row[column]
        row[column] = old + draw * program.settings[site]
        proposed = call_density(address, row)
        if accepts(bits, proposed - logp[0], 0.0):
            logp[0] = proposed
            if tally is not None:
                tally[site] += 1
        else:
            row[column] = old
    return counter


@_compiled
def _in_proportion(
    stage: int,
    program: Program,
    table: Any,
    strides: Array,
    address: int,
    values: Array,
    index: Array,
    logp: Array,
    order: Array,
    counter: np.uint64,
) -> np.uint64:
    first, end = np.uint64(program.stages[stage, 1]), np.uint64(program.stages[stage, 2])
    scratch = np.empty((2, int(program.settings[first:end].max())))
    for place in range(first, end):
        among = end - place if program.stages[stage, 3] else np.uint64(1)
        for lane in range(len(index)):
            counter, bits = next_bits(counter)
            site, bits = _next_site(order, place, among, lane, bits)
            column, count = program.columns[site], int(program.settings[site])
            old, stride = np.int64(values[lane, column]), 0 if table is None else strides[column]
            logps, weights = scratch[0, :count], scratch[1, :count]
            for value in range(count):
                values[lane, column] = value
                target = index[lane] + (value - old) * stride
                logps[value] = (
                    logp[lane] if value == old else _density(table, address, values, lane, target)
                )
            top = logps.max()
            for value in range(count):
                weights[value] = math.exp(logps[value] - top)
            total = weights.sum()
            leaving, weights[old] = 1 - weights[old] / total, 0.0
            remaining, new = to_uniform(bits) * weights.sum(), np.int64(0)
            while new < count - 1 and remaining >= weights[new]:
                remaining, new = remaining - weights[new], new + 1
            # As in PyMC, the proposed category's probability is the renormalised one.
            ratio = leaving / (1 - weights[new] / total / leaving)
            counter, bits = next_bits(counter)
            if not (weights[new] > 0 and math.isfinite(ratio) and to_uniform(bits) < ratio):
                new = old
            values[lane, column], logp[lane] = new, logps[new]
            index[lane] += (new - old) * stride
    return counter


@_compiled
def _all_at_once(
    stage: int,
    program: Program,
    table: Any,
    strides: Array,
    address: int,
    values: Array,
    index: Array,
    logp: Array,
    tally: Any,
    counter: np.uint64,
) -> np.uint64:
    kind, first, end, _, law = program.stages[stage]
    before = np.empty(end - first, dtype=np.int64)
    for lane in range(len(index)):
        target, possible = index[lane], True
        for site in range(first, end):
            column = program.columns[site]
            old = before[site - first] = np.int64(values[lane, column])
            if kind == FLIP_BLOCK:
                counter, bits = next_bits(counter)
                jump = (1 - 2 * old) * (to_uniform(bits) < program.settings[site])
            else:
                counter, jump = _jump(law, program.settings[site], counter)
            values[lane, column] = old + jump
            possible &= program.low[column] <= old + jump <= program.high[column]
            target += 0 if table is None else jump * strides[column]
        counter, bits = next_bits(counter)
        proposed = _density(table, address, values, lane, target) if possible else -math.inf
        if accepts(bits, proposed - logp[lane], 0.0):
            index[lane], logp[lane] = target, proposed
            if tally is not None:
                tally[first:end] += 1
        else:
            for site in range(first, end):
                values[lane, program.columns[site]] = before[site - first]
    return counter
