"""Nominal microseconds of a step, here and in ``pm.sample``. They size the work, and no more."""

from collections.abc import Sequence

import pymc as pm

from pymc_gapdiag.adapters.compiled.program import Stage
from pymc_gapdiag.adapters.model.target import Target

from .update import Update

#: What Python adds: to a draw that is stored, to a step, to a density, and to a leapfrog.
_DRAW, _STEP, _CALL, _LEAPFROG = 100.0, 50.0, 12.0, 30.0
#: What a compiled sampler adds to a leapfrog, and its compiling, spread over a default run.
_COMPILED_LEAPFROG, _COMPILING = 1.0, 100.0
#: What our kernels add to a density, and to each of its columns.
_KERNEL, _COLUMN = 0.1, 0.001


def in_check(update: Update, target: Target, *, compiled: bool) -> float:
    if not compiled:
        return _STEP + _calls(update, target) * (
            target.price + (_LEAPFROG if _is_hamiltonian(update) else _CALL)
        )
    if isinstance(update.stage, Stage) and update.stage.independent:
        return 2 * target.price + len(update.columns) / 50
    return _calls(update, target) * (target.price + _KERNEL + _COLUMN * len(update.columns))


def in_run(updates: Sequence[Update], target: Target) -> float:
    if not target.ran_compiled:
        return _DRAW + sum(in_check(each, target, compiled=False) for each in updates)
    ours = sum(in_check(each, target, compiled=True) for each in updates)
    return _COMPILING + ours + target.leapfrogs * _COMPILED_LEAPFROG


def _is_hamiltonian(update: Update) -> bool:
    return isinstance(update.frozen.step, pm.NUTS | pm.HamiltonianMC)


def _calls(update: Update, target: Target) -> float:
    if _is_hamiltonian(update):
        return target.leapfrogs
    return 1 if isinstance(update.stage, Stage) and update.stage.blocked else len(update.columns)
