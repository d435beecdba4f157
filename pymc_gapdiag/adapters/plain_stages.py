"""Metropolis sweeps of integer columns, for where the user's own steps will not serve."""

import numpy as np

from pymc_gapdiag.oracles.base import Array

from .compiled.program import CATEGORY, FLIP, JUMP, Stage
from .model.box import Box

KINDS = FLIP, CATEGORY, JUMP
MOST_CATEGORIES = 16
#: Under 1, or a bit that is as likely on as off would flip for ever.
_FLIP_CHANCE = 0.8


def plain_kinds(limits: Box) -> Array:
    """For each column: bits are flipped, a few categories are redrawn, and all else jumps."""
    low, high = limits
    few = (low == 0) & (high > 0) & (high < MOST_CATEGORIES)
    return np.where(few, np.where(high == 1, FLIP, CATEGORY), JUMP)


def plain_stage(kind: int, columns: Array, limits: Box, jumps: Array) -> Stage:
    """``jumps`` are the scales of these columns, should they jump."""
    settings = {
        FLIP: np.full(len(columns), _FLIP_CHANCE),
        CATEGORY: limits.high[columns] + 1.0,
        JUMP: jumps,
    }
    return Stage(kind, columns, True, settings[kind])
