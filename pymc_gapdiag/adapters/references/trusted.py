"""The trusted kernel: NUTS on the continuous variables, and Metropolis sweeps on the others.

Without a gradient, all variables are swept.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from pymc_gapdiag.adapters.compiled import metric
from pymc_gapdiag.adapters.compiled.compound import Compound
from pymc_gapdiag.adapters.compiled.hamiltonian import Hamiltonian
from pymc_gapdiag.adapters.compiled.program import JUMP, SHIFT, Stage
from pymc_gapdiag.adapters.model.layout import Variable
from pymc_gapdiag.adapters.model.target import Target
from pymc_gapdiag.adapters.plain_stages import plain_kinds, plain_stage
from pymc_gapdiag.oracles.base import ONE_STEP, Array, Stream

from .darts import Dart, darts
from .moves import IndependenceSampler, Swap

#: Deeper trees would cost more than the steps that are tested.
_MAX_DEPTH = 4
_DRAWS_PER_DENSE_COLUMN, _MOST_DENSE_COLUMNS, _LEAST_LOG_STRETCH = 10, 200, 0.4
_WARM_UP, _DRAWS, _TUNE_INTERVAL = 60, 100, 15
#: The metric is fitted again, a few times at most, while it is off by this factor in some column.
_MISFIT, _ROUNDS = 4, 4
#: A sweep calls the density at each site. One takes as many sites as make this many terms in all,
#: and the others wait for their turn.
_TERMS_PER_SWEEP, _LEAST_SITES = 40_000, 8
#: The best scale of a random walk in one dimension, in standard deviations.
_JUMP = 2.4


class Trusted(NamedTuple):
    #: One of these is taken at a time. Between them they move all the variables.
    turns: list[Compound]
    #: For the continuous variables, if there are any.
    independence: IndependenceSampler | None
    #: For the discrete arrays of which no single element could be changed.
    swaps: list[Swap]
    #: For the modes of the run that nothing else passes between.
    darts: list[Dart]


def tuned(
    target: Target, variables: list[Variable], rows: Array, stream: Stream
) -> tuple[Trusted, Array] | None:
    """A kernel that moves these variables, and the row where its warm-up ended.

    ``rows`` suggest the scales. They may come from a wrong step, so the warm-up has the last word.
    """
    continuous = [each.positions for each in variables if not each.integer]
    smooth = bool(continuous) and target.density.has_gradient()
    swept = [each for each in variables if each.integer or not smooth]
    if swept and not _can_call(target):
        return None
    common, run = list[Stage | Hamiltonian](), rows
    if smooth:
        nuts, rows = _tuned_nuts(target, rows, stream)
        common.append(nuts)
    row, turns = rows[-1], []
    dealt = _in_turns([_sweep(target, each, rows) for each in swept], target.size)
    for sweeps in dealt:
        stages: list[Stage | Hamiltonian] = list(sweeps)
        # With many turns, tuning each would take longer than the test.
        if continuous and not smooth and len(dealt) <= _ROUNDS:
            stages, row = Compound(stages, target).tuned(row, 2 * _WARM_UP, stream)
        turns.append(Compound([*common, *stages], target))
    visited = [row]
    for kernel in itertools.islice(itertools.cycle(turns), _DRAWS):
        visited.append(kernel.walk(visited[-1][None], ONE_STEP, stream)[0, 0])
    moved = np.ptp(visited, axis=0) > 0
    swaps = [
        Swap(target, each.positions)
        for each in swept
        if each.integer and len(each.positions) > 1 and not moved[each.columns].any()
    ]
    columns = np.hstack([each.columns for each in (*common, *itertools.chain(*dealt))])
    jumps = darts(target, np.unique(columns), run, np.array(visited), stream.rng)
    independence = None
    if continuous:
        draws = rows if smooth else np.array(visited)
        independence = IndependenceSampler.fitted(target, np.hstack(continuous), draws)
    return Trusted(turns, independence, swaps, jumps), visited[-1]


def _can_call(target: Target) -> bool:
    """An operation without a numba form is called in Python, but numba may refuse a graph."""
    try:
        return bool(target.density.address)
    except Exception:
        return False


def _tuned_nuts(target: Target, rows: Array, stream: Stream) -> tuple[Hamiltonian, Array]:
    """On all continuous columns, since a gradient costs the same for a few. Also gives draws."""
    columns = np.flatnonzero(~target.layout.integer)
    for _ in range(_ROUNDS):
        scales = _metric(rows[:, columns])
        stage = Hamiltonian.nuts(columns, scales, len(columns) ** -0.25, max_depth=_MAX_DEPTH)
        (adapted,), row = Compound([stage], target).tuned(rows[-1], _WARM_UP, stream)
        own = Compound([adapted], target).sample(row[None], _DRAWS, stream).rows[:, 0]
        squares = np.mean((own - rows.mean(axis=0))[:, columns] ** 2, axis=0)
        sizes = np.array([squares, own[:, columns].var(axis=0), scales.scale**2])
        if np.all(sizes.max(axis=0) < _MISFIT**2 * sizes.min(axis=0)):
            rows = np.vstack([rows, own])
            break
        rows = own
    assert isinstance(adapted, Hamiltonian)
    return adapted, rows


def _metric(draws: Array) -> metric.Metric:
    """With the strong correlations alone, since each direction costs time in every leapfrog."""
    if draws.shape[1] > min(len(draws) / _DRAWS_PER_DENSE_COLUMN, _MOST_DENSE_COLUMNS):
        return metric.of_variances(draws)
    scale, basis, stretch = metric.of_covariance(draws)
    strong = np.abs(np.log1p(stretch)) > _LEAST_LOG_STRETCH
    return metric.Metric(scale, basis[strong], stretch[strong])


def _sweep(target: Target, variable: Variable, rows: Array) -> Stage:
    columns = variable.positions
    spread = rows[:, columns].std(axis=0)
    if not variable.integer:
        scales = _JUMP * np.where(spread > 0, spread, 1)
        return Stage(SHIFT, columns, True, scales, tune_interval=_TUNE_INTERVAL)
    kinds = np.unique(plain_kinds(target.limits)[columns])
    kind = int(kinds[0]) if len(kinds) == 1 else JUMP
    stage = plain_stage(kind, columns, target.limits, _JUMP * np.maximum(spread, 0.5))
    names = (variable.value_name,)
    if len(columns) > _sites_per_sweep(target.size) and target.density.has_independent_sites(
        names, target.anchor
    ):
        return stage._replace(independent=names)
    return stage


def _sites_per_sweep(size: int) -> int:
    return max(_TERMS_PER_SWEEP // size, _LEAST_SITES)


def _in_turns(sweeps: list[Stage], size: int) -> list[list[Stage]]:
    """Deal out the sites of long sweeps. Independent sites cost little, and are in every turn."""
    sites = sum(len(each.columns) for each in sweeps if not each.independent)
    turns = max(math.ceil(sites / _sites_per_sweep(size)), 1)

    def part(sweep: Stage, turn: int) -> Stage:
        if sweep.independent:
            return sweep
        chosen = slice(turn % len(sweep.columns), None, turns)
        return sweep._replace(columns=sweep.columns[chosen], settings=sweep.settings[chosen])

    return [[part(each, turn) for each in sweeps] for turn in range(turns)]
