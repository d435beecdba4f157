"""Dispersed starting points for any model."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
from pymc.initial_point import make_initial_point_fn

from pymc_gapdiag.adapters.compat import LOCK
from pymc_gapdiag.oracles import clock
from pymc_gapdiag.oracles.base import Array

from .box import Box
from .layout import Layout
from .memory import Memory

#: A start that lies deeper than this is drawn in towards the run: samplers overflow out there.
_DEEPEST = 1e7
_HALVINGS = 60
#: A prior draw is interpreted, and costs as much as several climbs. More are made from these.
_PRIOR_DRAWS, _SMOOTHING = 256, 0.1
#: Of the jitter, in the run's own spread. A flat prior gives no scale, so all are tried.
_FARTHEST = 1e5


class Starts:
    """Corners, prior draws, uniform draws, random inclusion rates and wide jitter, interleaved.

    Some redraw only a part of a draw of the run, which does better in many dimensions.
    """

    def __init__(
        self, model: pm.Model, layout: Layout, limits: Box, run: Array | None, memory: Memory
    ) -> None:
        self._model, self._layout, self._limits = model, layout, limits
        self._anchors = layout.initial[None] if run is None else run.reshape(-1, layout.width)
        self._memory = memory

    def __getstate__(self) -> dict[str, Any]:
        """Starts are drawn before work is sent out, so the model need not travel."""
        return {}

    def draw(
        self, count: int, rng: np.random.Generator, log_density: Callable[[Array], Array]
    ) -> Array:
        layout, (low, high) = self._layout, self._limits
        anchors = self._anchors[rng.integers(len(self._anchors), size=count)]
        rows, drawn = self._from_prior(count, rng)
        kind = np.arange(count)[:, None] % 8
        rows = np.where(drawn & (kind != 7), rows, self._jittered(anchors, rng))
        rows = np.where((kind == 6) & self._kept(count, rng), anchors, rows)
        finite = layout.integer & np.isfinite(high - low)
        if finite.any():
            low, high = low[finite], high[finite]
            uniform = np.floor(low + rng.random((count, len(low))) * (high - low + 1))
            rated = np.where(rng.random(uniform.shape) < rng.random((count, 1)), high, low)
            corners = np.arange(count)[:, None]
            spread = np.select(
                [corners == 0, corners == 1, kind == 3, kind == 5],
                [high, low, uniform, rated],
                np.nan,
            )
            spread_out = rows.copy()
            spread_out[:, finite] = np.where(np.isnan(spread), rows[:, finite], spread)
            # Constraints between variables may rule these out, while a prior draw respects them.
            rows = np.where((log_density(spread_out) > -np.inf)[:, None], spread_out, rows)
        # A hard constraint may rule all those out, and yet allow a draw's entries to be shuffled.
        impossible = np.flatnonzero(log_density(rows) == -np.inf)
        shuffled = self._shuffled(rows[impossible], anchors[impossible], rng)
        possible = log_density(shuffled) > -np.inf
        rows[impossible[possible]] = shuffled[possible]
        return self._tamed(rows, anchors, log_density)

    def _shuffled(self, rows: Array, anchors: Array, rng: np.random.Generator) -> Array:
        """Discrete variables of one size share an order, so that ties between them hold."""
        rows, keys = rows.copy(), rng.random(rows.shape)
        for variable in (each for each in self._layout.variables if each.integer):
            order = keys[:, : len(variable.positions)].argsort(axis=1)
            rows[:, variable.columns] = np.take_along_axis(anchors[:, variable.columns], order, 1)
        return rows

    def _kept(self, count: int, rng: np.random.Generator) -> Array:
        """Whole variables, or else single elements. At least one is redrawn."""
        variables, width = self._layout.variables, self._layout.width
        owner = np.repeat(np.arange(len(variables)), [len(each.positions) for each in variables])
        keys = rng.random((count, width))
        keys = np.where(rng.random((count, 1)) < 0.5, keys[:, owner], keys)
        return keys > np.maximum(rng.random((count, 1)) ** 2, keys.min(axis=1, keepdims=True))

    def _jittered(self, anchors: Array, rng: np.random.Generator) -> Array:
        scale = (
            np.maximum(3 * self._anchors.std(axis=0), 1)
            * _FARTHEST ** rng.random((len(anchors), 1)) ** 2
        )
        noise, kind = rng.standard_normal(anchors.shape), rng.random((len(anchors), 1))
        # In many dimensions, independent noise never moves all values the same way, or to zero.
        together = np.where(kind < 0.1, anchors * noise[:, :1], anchors + scale * noise[:, :1])
        rows = np.where(kind < 0.3, together + 0.1 * noise, anchors + scale * noise)
        return np.clip(np.where(self._layout.integer, np.round(rows), rows), *self._limits)

    def _tamed(self, rows: Array, anchors: Array, log_density: Callable[[Array], Array]) -> Array:
        """Halve the way to an anchor until the density can be worked with."""
        integer, heights = self._layout.integer, log_density(rows)
        rows = np.where(np.isfinite(rows), rows, anchors)
        floor = np.median(log_density(anchors[:16])) - (_DEEPEST if not integer.all() else np.inf)
        pending = np.flatnonzero(~(heights > floor))
        for halving in range(_HALVINGS):
            if not len(pending):
                break
            offset = (rows[pending] - anchors[pending]) / 2
            # The discrete values are kept for as long as the continuous ones may be to blame.
            discrete = np.trunc(offset) if integer.all() or halving > 20 else 2 * offset
            rows[pending] = anchors[pending] + np.where(integer, discrete, offset)
            pending = pending[~(log_density(rows[pending]) > floor)]
        rows = np.delete(rows, pending, axis=0)
        if not len(rows):
            raise ValueError(
                "No state of positive probability was found: the log density is -inf or NaN at"
                " every start."
            )
        return rows

    def _from_prior(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draws, and which columns could be drawn at all."""
        with LOCK, warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            with clock.stopped():
                sample, drawn = self._memory.recall("prior", self._prior_sampler)
            seeds = rng.integers(2**31, size=min(count, _PRIOR_DRAWS))
            tried = [self._attempt(sample, int(seed)) for seed in seeds]
            rows = np.array([self._layout.initial if row is None else row for row in tried])
            more = [self._smoothed(rows, count - len(rows), rng)] if count > len(rows) else []
        return np.vstack([rows, *more]), drawn

    def _smoothed(self, rows: Array, count: int, rng: np.random.Generator) -> Array:
        """More like these. Each real value moves to a nearby quantile of its column."""
        chosen = rng.integers(len(rows), size=count)
        ordered, ranks = np.sort(rows, axis=0), rows.argsort(axis=0).argsort(axis=0)[chosen]
        moved = np.abs(ranks + _SMOOTHING * len(rows) * rng.standard_normal(ranks.shape))
        last = len(rows) - 1
        moved = np.clip(last - np.abs(last - moved), 0, last * (1 - 1e-9))
        below, above = (
            np.take_along_axis(ordered, moved.astype(int) + up, axis=0) for up in (0, 1)
        )
        return np.where(self._layout.integer, rows[chosen], below + moved % 1 * (above - below))

    def _attempt(self, sample: Any, seed: int) -> Array | None:
        try:
            return self._layout.row(sample(seed))
        except Exception:  # flat priors, missing random methods, overflowing parameters
            return None

    def _prior_sampler(self) -> tuple[Any, Array]:
        def sampler(rvs: list) -> Any:
            function = make_initial_point_fn(
                model=self._model, overrides=dict.fromkeys(rvs, "prior")
            )
            return (
                function
                if any(self._attempt(function, seed) is not None for seed in range(8))
                else None
            )

        drawable = self._model.free_RVs
        if not (function := sampler(drawable)):
            drawable = [rv for rv in drawable if sampler([rv])]
            function = sampler(drawable)
        names = {rv.name for rv in drawable if function}
        drawn = [
            np.full(len(each.positions), each.name in names) for each in self._layout.variables
        ]
        return function, np.concatenate(drawn)
