"""Climbs of a PyMC model's density, which need none of the user's steps."""

import math

import numpy as np

from pymc_gapdiag.oracles.base import Array, Stream
from pymc_gapdiag.oracles.climber import Climber, Ends

from .compiled import climb
from .compiled.compound import Compound
from .compiled.program import Stage
from .plain_stages import KINDS, MOST_CATEGORIES, plain_kinds, plain_stage
from .steps.sampler import Sampler

#: Up to here, differences cost less than compiling a gradient; and they are the last resort.
_FEW_COLUMNS, _MAX_DIFFERENCED = 4, 30
#: From here on a summit may lie far from all the mass, so a climb stops where it meets the run.
_MANY_COLUMNS = 8
_MAX_FITTED_COLUMNS, _MAX_COUNTS = 64, 32
_ROUNDS, _SWEEPS = 3, 3
_NOMINAL_EVALUATIONS, _PYTHON_MICROSECONDS = 60, 5.0
#: From here on a run's time goes into its density, and climbs are no cheaper than its draws.
_DEAR_MICROSECONDS = 60.0
#: A quadratic fit fails if the density at one of its own draws is this many nats above it.
_PROBES, _MISFIT = 16, 3.0
#: Half a width from its summit, a normal density has fallen by a fifth of a nat.
_SPIKE_NATS = 2.0


def climber_of(sampler: Sampler) -> Climber | None:
    """None where numba cannot compile the density."""
    density, real = sampler.target.density, np.count_nonzero(~sampler.target.layout.integer)
    sloped = real > _FEW_COLUMNS or len(sampler.stages) < sum(
        update.stage is not None for update in sampler.updates
    )
    has_gradient = bool(sloped and density.has_gradient())
    if has_gradient or (real <= _MAX_DIFFERENCED and density.has_kernel()):
        return DensityClimber(sampler, has_gradient)
    return Climber(sampler) if sampler.compiled else None


class DensityClimber(Climber):
    """Fits the continuous variables, and sweeps over the discrete ones, in turn.

    The fit comes first, since a switch is worth turning on only once its coefficient is right.
    """

    compiled = True
    worth = 3.0

    def __init__(self, sampler: Sampler, has_gradient: bool) -> None:
        self._target = target = sampler.target
        integer, (low, high) = target.layout.integer, target.limits
        self._has_gradient, self._columns = has_gradient, np.flatnonzero(~integer)
        draws = target.anchor[None] if target.run is None else np.concatenate(target.run)
        sd = (draws if target.run is None else target.run[0]).std(axis=0)
        self._scale = np.where(sd > 0, sd, 1.0)
        counts = np.flatnonzero(integer & (high - low >= MOST_CATEGORIES))
        self._counts = counts[: _MAX_COUNTS * (len(counts) <= _MAX_COUNTS)]
        stages = self._discrete_stages(sampler)
        self._sweeps = Compound(stages, target) if stages else None
        self.finds_summits = not stages
        some = np.ascontiguousarray(draws[:: len(draws) // 200 + 1])
        heights, slopes = target.log_density(some), np.abs(climb.gradients(self._slope, some))
        #: By continuous column, about how far the run's draws go while the others are held.
        self._widths = self._scale[self._columns] / np.maximum(np.nanmean(slopes, axis=0), 1)
        steepest = 2 * np.nanmax(slopes, axis=0) if self.finds_summits else np.inf + slopes[0]
        limits = draws.min(axis=0), draws.max(axis=0)
        self._bulk = climb.Bulk(*limits, float(np.median(heights)), float(heights.max()), steepest)
        evaluations = _NOMINAL_EVALUATIONS * len(self._columns[: 1 if has_gradient else None])
        sites = sum(2 if stage.independent else len(stage.columns) for stage in stages)
        evaluations += _ROUNDS * _SWEEPS * sites
        microseconds = 0.5 + 2 * target.price
        self.batch_size = max(int(20_000 / (evaluations * microseconds)), 1)
        if sites > 2 * len(stages):
            # The dearer the density, the less a compiled sweep gains on the user's own.
            self.worth *= float(np.clip(_PYTHON_MICROSECONDS / microseconds, 0.2, 1))
        else:
            self.worth *= float(np.clip(_DEAR_MICROSECONDS / microseconds, 0.3, 1))
        self.cost = _ROUNDS * (_SWEEPS + 2)

    def _discrete_stages(self, sampler: Sampler) -> list[Stage]:
        """The user's own where they are compiled, and plain ones for the other columns."""
        integer, limits = self._target.layout.integer, self._target.limits
        own = [each for each in sampler.stages if integer[each.columns].all() and not each.blocked]
        rest = integer & (limits.high > limits.low)
        for stage in own:
            rest[stage.columns] = False
        kinds, jumps = plain_kinds(limits), 2 * np.maximum(self._scale, 1)
        return own + [
            plain_stage(kind, columns, limits, jumps[columns])
            for kind in KINDS
            if len(columns := np.flatnonzero(rest & (kinds == kind)))
        ]

    @property
    def _slope(self) -> climb.Slope:
        density = self._target.density
        address = density.gradient_address if self._has_gradient else density.address
        return climb.Slope(address, self._has_gradient, self._columns, self._scale[self._columns])

    def climb(self, starts: Array, stop_at_the_run: bool, stream: Stream) -> Ends:
        rows, bulk = np.array(starts, dtype=float), self._bulk
        if not (stop_at_the_run and len(self._columns) >= _MANY_COLUMNS):
            bulk = bulk._replace(height=math.inf)
        if self._sweeps is None:
            stream.spend(self.cost * len(rows))
            footholds = rows.copy()
            return Ends(rows, climb.ascend(self._slope, bulk, rows, footholds), footholds)
        for _ in range(_ROUNDS):
            stream.spend(2 * len(rows))
            if len(self._columns):
                summits = rows.copy()
                converged = climb.ascend(self._slope, bulk, summits, rows)
                rows[converged] = summits[converged]
            if len(self._counts):
                address, limits = self._target.density.address, self._target.limits
                climb.ascend_counts(address, self._counts, *limits, rows)
            rows = self._sweeps.walk(rows, np.array([_SWEEPS]), stream)[0]
        return Ends(rows, np.zeros(len(rows), dtype=bool), rows)

    def is_spike(self, summit: Array) -> bool:
        steps = np.zeros((len(self._columns), len(summit)))
        steps[np.arange(len(steps)), self._columns] = self._widths / 2
        sides = np.maximum(*(self._target.log_density(summit + sign * steps) for sign in (1, -1)))
        return bool(sides.min() < self._target.log_density(summit[None])[0] - _SPIKE_NATS)

    def log_widths(self, summits: Array, rng: np.random.Generator) -> Array:
        size, scale = len(self._columns), self._scale[self._columns]
        if size > _MAX_FITTED_COLUMNS or not len(summits):
            return np.full(len(summits), np.nan)
        precisions = np.nan_to_num(climb.precisions(self._slope, summits), posinf=0, neginf=0)
        curvatures, axes = np.linalg.eigh((precisions + precisions.swapaxes(1, 2)) / 2)
        sd = np.maximum(curvatures, 1e-12) ** -0.5
        white = 1.5 * rng.standard_normal((len(summits), _PROBES, size))
        probes = np.repeat(summits[:, None], _PROBES, axis=1)
        probes[..., self._columns] += scale * ((white * sd[:, None]) @ axes.swapaxes(1, 2))
        heights = self._target.log_density(np.concatenate(probes)).reshape(-1, _PROBES)
        fitted = self._target.log_density(summits)[:, None] - (white**2).sum(axis=2) / 2
        holds = (curvatures[:, 0] > 0) & ((heights - fitted).max(axis=1) < _MISFIT)
        return np.where(holds, np.log(math.sqrt(2 * math.pi) * sd * scale).sum(axis=1), np.nan)
