"""A PyMC sampler on two rows at once. Each of its steps is coupled in the best way known for it."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pymc_gapdiag.adapters.compiled.compound import Compound
from pymc_gapdiag.adapters.compiled.coupled import (
    MOST_CATEGORIES,
    blank_memo,
    sweep_independent_pairs,
    sweep_pairs,
)
from pymc_gapdiag.adapters.compiled.hamiltonian import Hamiltonian
from pymc_gapdiag.adapters.compiled.program import CATEGORY, SHIFT, Program, Stage
from pymc_gapdiag.adapters.model.target import Target
from pymc_gapdiag.oracles.base import ONE_STEP, Array, Oracle, Stream
from pymc_gapdiag.oracles.coupled import matched_labels, with_shared_numbers
from pymc_gapdiag.oracles.pace import Pace

from . import prices
from .update import Update

#: Advances pairs by one step.
Part = Callable[[Array, Stream], Array]

#: A discrete chain keeps coming back to its likely states. A mixed one meets only its last few.
_MEMO_SIZE, _MIXED_MEMO_SIZE = 2**20, 2**8
#: A discrete sweep finds this share of its densities in no memo.
_UNREMEMBERED = 0.6
#: A default check plans this share of the run's own time: where chains meet, and in cells, where
#: more pairs tighten the bound less. And at most so many runs' steps.
_TIME_SHARE, _CELLS_TIME_SHARE, _MOST_RUNS = 0.8, 0.4, 60


class Pairs:
    def __init__(
        self,
        target: Target,
        updates: Sequence[Update],
        compiled: Sequence[bool],
        sampler_of: Callable[[list[Update]], Oracle],
    ) -> None:
        """``sampler_of`` makes the chain of some updates that run for real."""
        self._parts: list[Part] = []
        share = _TIME_SHARE if target.layout.integer.all() else _CELLS_TIME_SHARE
        self._runs = min(share * _speed_up(target, updates, compiled), _MOST_RUNS)
        groups = itertools.groupby(zip(updates, compiled, strict=True), key=lambda each: each[1])
        for has_kernel, group in groups:
            run = [update for update, _ in group]
            if has_kernel:
                self._parts += [_part_of(update.stage, target) for update in run]
            else:
                self._parts.append(_Real(sampler_of(run)))

    def step(self, pairs: Array, steps: int, stream: Stream) -> Array:
        # The parts would each count a whole step.
        pairs, uncounted = np.asarray(pairs, dtype=float), Stream(stream.rng)
        for _ in range(steps):
            stream.spend(2 * len(pairs))
            for part in self._parts:
                pairs = part(pairs, uncounted)
        return pairs

    def affordable_steps(self, run_steps: int) -> float:
        return run_steps * self._runs


def _speed_up(target: Target, updates: Sequence[Update], compiled: Sequence[bool]) -> float:
    """Of a step here over one in ``pm.sample``."""
    ours = 1 + target.layout.width / 50  # to compare the two sides
    for update, has_kernel in zip(updates, compiled, strict=True):
        remembered = has_kernel and target.layout.integer.all()
        ours += prices.in_check(update, target, compiled=has_kernel) * _UNREMEMBERED**remembered
    return prices.in_run(updates, target) / ours


def _part_of(stage: Any, target: Target) -> Part:
    if isinstance(stage, Hamiltonian) or not stage.preserves_target:
        return _Aligned(Compound([stage], target))
    if stage.kind == CATEGORY and stage.settings.max() > MOST_CATEGORIES:
        return _Aligned(Compound([stage], target))
    return _Sweep(stage, target)


class _Real:
    def __init__(self, sampler: Oracle) -> None:
        self._sampler = sampler

    def __call__(self, pairs: Array, stream: Stream) -> Array:
        return with_shared_numbers(self._sampler, pairs, 1, stream)


class _Aligned:
    """Shared random numbers. A kernel takes as many for each row, so whole batches stay aligned."""

    def __init__(self, kernel: Compound) -> None:
        self._kernel = kernel

    def __call__(self, pairs: Array, stream: Stream) -> Array:
        seed = stream.key()
        sides = (
            self._kernel.walk(pairs[:, side], ONE_STEP, Stream(np.random.default_rng(seed)))[0]
            for side in range(2)
        )
        return np.stack(list(sides), axis=1)


class _Sweep:
    def __init__(self, stage: Stage, target: Target) -> None:
        self._target, self._pace = target, Pace()
        self._program = Program.of(
            [stage._replace(shuffled=stage.shuffled or stage.kind == SHIFT)], target.limits
        )
        # Labels that are all the state can be matched without regard to any parameter.
        self._matches = bool(target.symmetry and len(target.layout.variables) == 1)
        self._matches &= stage.kind <= CATEGORY
        self._independent = () if self._matches else stage.independent
        self._memo: Array | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_memo": None}

    def __call__(self, pairs: Array, stream: Stream) -> Array:
        target, counter = self._target, stream.key()
        if self._memo is None:
            discrete = target.layout.integer.all() and not self._independent
            self._memo = blank_memo(_MEMO_SIZE if discrete else _MIXED_MEMO_SIZE)
        if self._independent:
            address = target.density.sites_address(self._independent, target.anchor)
        else:
            address = target.density.address

        def walk(some: Array, _: Array) -> Array:
            nonlocal counter
            ends = some.copy()
            if self._independent:
                counter = sweep_independent_pairs(self._program, address, ends, counter)
            else:
                names = self._names(ends)
                counter = sweep_pairs(self._program, address, ends, names, self._memo, counter)
            counter = np.uint64(counter)
            return ends[None]

        return self._pace.walk(walk, pairs, ONE_STEP, stream)[0]

    def _names(self, pairs: Array) -> Array:
        if self._matches:
            return matched_labels(pairs, int(self._target.limits.high.max()) + 1)
        return np.tile(np.arange(MOST_CATEGORIES), (len(pairs), 1))
