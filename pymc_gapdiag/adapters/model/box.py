"""A product of integer ranges, with an index for each of its points."""

import math
from typing import NamedTuple

import numpy as np

from pymc_gapdiag.oracles.base import LOST, Array


class Box(NamedTuple):
    """The last axis runs fastest, as in ``np.ndindex``."""

    low: Array
    high: Array

    @property
    def size(self) -> float:
        """Exact at any size, and infinite if a range is."""
        widths = self.high - self.low + 1
        return math.prod(map(int, widths)) if np.isfinite(widths).all() else math.inf

    @property
    def shape(self) -> Array:
        return (self.high - self.low + 1).astype(np.int64)

    @property
    def strides(self) -> Array:
        return np.cumprod(np.append(1, self.shape[:0:-1]))[::-1][: len(self.low)].copy()

    def decode(self, indices: Array) -> Array:
        return self.low + indices[:, None] // self.strides % self.shape

    def encode(self, points: Array) -> Array:
        """``LOST`` for a point outside."""
        inside = np.all(
            (points >= self.low) & (points <= self.high) & (points == np.floor(points)), axis=1
        )
        offsets = np.where(inside[:, None], points - self.low, 0).astype(np.int64)
        return np.where(inside, offsets @ self.strides, LOST)

    def widened(self, margin: Array, within: Box) -> Box:
        return Box(
            np.maximum(self.low - margin, within.low), np.minimum(self.high + margin, within.high)
        )

    def rim(self, within: Box) -> Array:
        """Which points lie on a face beyond which ``within`` goes on."""
        points = self.decode(np.arange(self.size))
        on_low = (points == self.low) & (self.low > within.low)
        return np.any(on_low | ((points == self.high) & (self.high < within.high)), axis=1)
