"""A Metropolis stage on two rows at once, coupled so that they tend to meet.

Both sides take the sites in one order. Where a label differs, its two new values are drawn from
their exact laws by a maximal coupling. Any other update couples its proposals, by reflection where
they cannot be made equal, and shares the uniform that accepts them.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from pymc_gapdiag.adapters.model.native import call_density, call_gradient
from pymc_gapdiag.oracles.base import Array
from pymc_gapdiag.oracles.bits import next_bits, to_uniform, wide_product
from pymc_gapdiag.oracles.maximal import draw_together

from .metropolis import accepts, draw_proposal
from .program import CATEGORY, CAUCHY, FLIP, FLIP_BLOCK, NORMAL, SHIFT, UNIFORM, Program

#: The law of a label with more values takes too many evaluations of the density.
MOST_CATEGORIES = 16

_compiled = njit(cache=True, nogil=True, error_model="numpy")
# Without reference counts, which would cost more than an update.
_lean = njit(cache=True, nogil=True, error_model="numpy", _nrt=False)


def blank_memo(size: int) -> Array:
    """Densities by a 64-bit hash of their rows. ``size`` is a power of two."""
    return np.zeros((size, 2), dtype=np.uint64)


@_compiled
def sweep_pairs(
    program: Program, address: int, pairs: Array, names: Array, memo: Array, counter: np.uint64
) -> np.uint64:
    """The program's one stage on ``pairs[pair, side]``, in place. Returns the counter.

    ``names[pair, label]`` is the first side's label that one of the second's is coupled with.
    """
    kind, _, size, shuffled, _ = program.stages[0]
    order, laws = np.empty(size, dtype=np.int64), np.empty((3, MOST_CATEGORIES))
    keys, logp = np.empty(2, dtype=np.uint64), np.empty(2)
    for pair in range(len(pairs)):
        rows = pairs[pair]
        for side in range(2):
            keys[side] = _key_of(rows[side])
            logp[side] = _recall(address, rows[side], keys[side], memo)
        if kind >= FLIP_BLOCK:
            counter = _all_at_once(program, address, rows, logp, counter)
            continue
        for place in range(size):
            counter, bits = next_bits(counter)
            other = np.int64(wide_product(bits, np.uint64(place + 1))[0]) if shuffled else place
            order[place] = order[other]
            order[other] = place
        for site in order:
            counter = _update(
                program, site, address, rows, names[pair], keys, logp, laws, memo, counter
            )
    return counter


@_lean
def _update(
    program: Program,
    site: int,
    address: int,
    rows: Array,
    names: Array,
    keys: Array,
    logp: Array,
    laws: Array,
    memo: Array,
    counter: np.uint64,
) -> np.uint64:
    kind, column = program.stages[0, 0], np.int64(program.columns[site])
    count, chance = _label_proposal(program, site)
    counter, bits = next_bits(counter)
    if kind > CATEGORY:
        counter, first, second = _propose(program, site, rows[0, column], rows[1, column], counter)
    elif rows[0, column] == names[int(rows[1, column])]:
        if to_uniform(bits) >= chance:
            return counter
        counter, more = next_bits(counter)
        other = np.int64(wide_product(more, np.uint64(count - 1))[0])
        first = float(other + (other >= rows[0, column]))
        second = _label_named(names, first)
    else:
        for side in range(2):
            for value in range(count):
                laws[2, value] = _density_with(address, rows[side], column, value, keys[side], memo)
            _fill_law(laws[2], int(rows[side, column]), count, chance, names, side, laws[side])
        one, other = draw_together(laws[0, :count], laws[1, :count], to_uniform(bits))
        first, second, chance = float(one), _label_named(names, other), math.inf
    for side in range(2):
        new, old = second if side else first, rows[side, column]
        if new == old or not program.low[column] <= new <= program.high[column]:
            continue
        proposed = _density_with(address, rows[side], column, new, keys[side], memo)
        # A value that was drawn from its law needs no acceptance.
        if chance == math.inf or accepts(bits, proposed - logp[side], math.log(chance)):
            keys[side] ^= _hash(column, old) ^ _hash(column, new)
            rows[side, column], logp[side] = new, proposed
    return counter


@_compiled
def _all_at_once(
    program: Program, address: int, rows: Array, logp: Array, counter: np.uint64
) -> np.uint64:
    counter, proposals = _propose_all(program, rows, counter)
    counter, bits = next_bits(counter)
    for side in range(2):
        possible = True
        for column in program.columns:
            possible &= program.low[column] <= proposals[side, column] <= program.high[column]
        if possible and accepts(bits, call_density(address, proposals[side]) - logp[side], 0.0):
            for column in program.columns:
                rows[side, column] = proposals[side, column]
    return counter


@_compiled
def sweep_independent_pairs(
    program: Program, address: int, pairs: Array, counter: np.uint64
) -> np.uint64:
    """The same for conditionally independent sites. ``address`` gives their parts."""
    parts = np.empty((2, MOST_CATEGORIES, pairs.shape[2]))
    for pair in range(len(pairs)):
        if program.stages[0, 0] <= CATEGORY:
            counter = _independent_labels(program, address, pairs[pair], parts, counter)
        else:
            counter = _independent_jumps(program, address, pairs[pair], parts, counter)
    return counter


@_compiled
def _independent_labels(
    program: Program, address: int, rows: Array, parts: Array, counter: np.uint64
) -> np.uint64:
    columns, laws, names = program.columns, np.empty((3, MOST_CATEGORIES)), np.arange(1)
    most = 2 if program.stages[0, 0] == FLIP else int(program.settings.max())
    for side in range(2):
        row = rows[side].copy()
        for value in range(most):
            for column in columns:
                row[column] = min(value, program.high[column])
            call_gradient(address, row, parts[side, value])
    return _draw_labels(program, rows, parts, laws, names, counter)


@_lean
def _draw_labels(
    program: Program, rows: Array, parts: Array, laws: Array, names: Array, counter: np.uint64
) -> np.uint64:
    for site in range(len(program.columns)):
        column, (count, chance) = program.columns[site], _label_proposal(program, site)
        for side in range(2):
            _fill_law(
                parts[side, :, column], int(rows[side, column]), count, chance, names, 0, laws[side]
            )
        counter, bits = next_bits(counter)
        one, other = draw_together(laws[0, :count], laws[1, :count], to_uniform(bits))
        rows[0, column], rows[1, column] = one, other
    return counter


@_compiled
def _independent_jumps(
    program: Program, address: int, rows: Array, parts: Array, counter: np.uint64
) -> np.uint64:
    counter, proposals = _propose_all(program, rows, counter)
    for side in range(2):
        for column in program.columns:
            if not program.low[column] <= proposals[side, column] <= program.high[column]:
                proposals[side, column] = rows[side, column]
        call_gradient(address, rows[side], parts[side, 0])
        call_gradient(address, proposals[side], parts[side, 1])
    for column in program.columns:
        counter, bits = next_bits(counter)
        for side in range(2):
            if accepts(bits, parts[side, 1, column] - parts[side, 0, column], 0.0):
                rows[side, column] = proposals[side, column]
    return counter


@_lean
def _label_proposal(program: Program, site: int) -> tuple[int, float]:
    """The number of a label's values, and the chance that another is proposed."""
    kind, setting = program.stages[0, 0], program.settings[site]
    return int(setting) if kind == CATEGORY else 2, setting if kind == FLIP else 1.0


@_lean
def _fill_law(
    logp: Array, old: int, count: int, chance: float, names: Array, renamed: int, law: Array
) -> None:
    """Of a label's next value, by the first side's names if ``renamed``."""
    staying = 1.0
    for value in range(count):
        change, moving = logp[value] - logp[old], 0.0
        # As in PyMC, a change that is not finite is rejected.
        if value != old and change < math.inf:
            moving = chance / (count - 1) * (1.0 if change >= 0 else math.exp(change))
        law[names[value] if renamed else value] = moving
        staying -= moving
    law[names[old] if renamed else old] = max(staying, 0.0)


@_lean
def _label_named(names: Array, name: Any) -> float:
    label = 0
    while names[label] != name:
        label += 1
    return float(label)


@_compiled
def _propose_all(program: Program, rows: Array, counter: np.uint64) -> tuple[np.uint64, Array]:
    proposals = rows.copy()
    for site, column in enumerate(program.columns):
        counter, first, second = _propose(program, site, rows[0, column], rows[1, column], counter)
        proposals[0, column], proposals[1, column] = first, second
    return counter, proposals


@_lean
def _propose(
    program: Program, site: int, first: float, second: float, counter: np.uint64
) -> tuple[np.uint64, float, float]:
    kind, law, setting = program.stages[0, 0], program.stages[0, 4], program.settings[site]
    counter, bits = next_bits(counter)
    uniform = to_uniform(bits)
    if kind == FLIP_BLOCK:
        return counter, _flipped(first, setting, uniform), _flipped(second, setting, uniform)
    counter, draw = draw_proposal(law, counter)
    jump = draw * setting if kind == SHIFT else np.rint(draw * setting)
    needed = draw + (first - second) / setting
    together = math.log(uniform) < _log_proposal(law, needed) - _log_proposal(law, draw)
    return counter, first + jump, first + jump if together else second - jump


@_lean
def _flipped(bit: float, chance: float, uniform: float) -> float:
    return 1.0 if uniform < (1 - chance if bit else chance) else 0.0


@_lean
def _log_proposal(law: int, draw: float) -> float:
    """Up to a constant."""
    if law == NORMAL:
        return -draw * draw / 2
    if law == UNIFORM:
        return 0.0 if abs(draw) <= 1 else -math.inf
    return -math.log1p(draw * draw) if law == CAUCHY else -abs(draw)


@_lean
def _hash(column: int, value: float) -> np.uint64:
    mixed = next_bits(np.float64(value).view(np.uint64))[1]
    return next_bits(mixed ^ next_bits(np.uint64(column))[1])[1]


@_lean
def _key_of(row: Array) -> np.uint64:
    key = np.uint64(0)
    for column in range(len(row)):
        key ^= _hash(column, row[column])
    return key


@_lean
def _density_with(
    address: int, row: Array, column: int, value: float, key: np.uint64, memo: Array
) -> float:
    """With one value changed. ``key`` is of the row as it is."""
    old, row[column] = row[column], value
    logp = _recall(address, row, key ^ _hash(column, old) ^ _hash(column, row[column]), memo)
    row[column] = old
    return logp


@_lean
def _recall(address: int, row: Array, key: np.uint64, memo: Array) -> float:
    """The key is stored xor the density, so an entry that two threads wrote matches no key."""
    slot = key & np.uint64(len(memo) - 1)
    stored = memo[slot, 1]
    if memo[slot, 0] ^ stored == key:
        return np.uint64(stored).view(np.float64)
    logp = call_density(address, row)
    stored = np.float64(logp).view(np.uint64)
    memo[slot, 0], memo[slot, 1] = key ^ stored, stored
    return logp
