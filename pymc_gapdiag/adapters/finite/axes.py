"""The axes of a grid, in the sampler's units, from ``grid=`` in the user's."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pymc_gapdiag.adapters.model.layout import Variable
from pymc_gapdiag.adapters.model.target import Target
from pymc_gapdiag.oracles.base import Array
from pymc_gapdiag.oracles.inputs.validation import float_array, whole_number

from .nodes import laplace

_MAX_DIMENSIONS = 3
_MAX_CELLS_PER_AXIS = 10_000
#: Sub-cells per cell and axis, by the number of dimensions.
_PARTS = {1: 16, 2: 5, 3: 3}
#: Sub-cells along a variable that the grid does not name, and which is integrated out.
_UNNAMED_PARTS = {2: 96, 3: 32}
_REACH = 4.5
_CLIMBS = 16


class Axis(NamedTuple):
    variable: str
    column: int
    edges: Array
    parts: int
    named: bool
    words: str = ""
    #: The stretch that holds the target's mass, where the mass beyond the edges is wanted.
    outer: tuple[float, float] | None = None

    def refined(self) -> Axis:
        middles = (self.edges[1:] + self.edges[:-1]) / 2
        halved = np.sort(np.concatenate([self.edges, middles])) if self.named else self.edges
        return self._replace(edges=halved, parts=max(self.parts // (1 + self.named), 2), outer=None)

    def padded(self) -> Axis:
        """With further cells on both sides, out to well past the target's mass."""
        assert self.outer is not None
        span = self.outer[1] - self.outer[0]
        low = min(self.outer[0], self.edges[0]) - span
        high = max(self.outer[1], self.edges[-1]) + span
        steps = np.linspace(0, 1, 9 if self.named else 2)[1:] ** 2
        below = self.edges[0] + (low - self.edges[0]) * steps
        above = self.edges[-1] + (high - self.edges[-1]) * steps
        return self._replace(edges=np.concatenate([below[::-1], self.edges, above]), outer=None)


def read_axes(grid: Mapping[Any, Any], target: Target, rng: np.random.Generator) -> list[Axis]:
    layout = target.layout
    if not isinstance(grid, Mapping) or not grid:
        raise TypeError(
            'grid must map variable names to edges or a number of cells, such as {"x": 30}.'
        )
    given = {layout.named(name, "grid").name: value for name, value in grid.items()}
    if discrete := [each.name for each in layout.variables if each.integer and each.name in given]:
        raise ValueError(f"grid names {discrete[0]}, which is discrete. Use support= for it.")
    dimensions = int(np.count_nonzero(~layout.integer))
    if dimensions > _MAX_DIMENSIONS:
        raise ValueError(
            f"The model has {dimensions} continuous dimensions, too many for a grid, which takes"
            f" {_MAX_DIMENSIONS}."
        )
    low, high = _extent(target, rng)
    axes = []
    for variable in (each for each in layout.variables if not each.integer):
        for element, column in enumerate(variable.positions):
            outer = (low[column], high[column])
            if variable.name not in given:
                axes.append(
                    Axis(
                        variable.name,
                        column,
                        np.array(outer),
                        _UNNAMED_PARTS[dimensions],
                        False,
                        outer=outer,
                    )
                )
                continue
            edges = _edges(given[variable.name], variable, element, outer, target)
            axes.append(
                Axis(
                    variable.name,
                    column,
                    edges,
                    _PARTS[dimensions],
                    True,
                    _in_words(edges, variable, element, target),
                    outer,
                )
            )
    return axes


def _edges(
    given: Any, variable: Variable, element: int, outer: tuple[float, float], target: Target
) -> Array:
    what = f"The grid of {variable.name}"
    if np.ndim(given) == 0:
        if whole_number(given, what, least=2) > _MAX_CELLS_PER_AXIS:
            raise ValueError(f"{what} is too large: an axis takes {_MAX_CELLS_PER_AXIS:,} cells.")
        return np.linspace(*outer, int(given) + 1)
    edges = float_array(given, what)
    if edges.ndim != 1 or len(edges) < 3 or not np.all(np.diff(edges) > 0):
        raise ValueError(f"{what} must be a number of cells, or three or more increasing edges.")
    if variable.shape != variable.user_shape:
        raise ValueError(
            f"{what} must be a number of cells, since its elements constrain one another."
        )
    layout = target.layout
    values = {
        name: value.astype(float)
        for name, value in layout.to_user(np.tile(layout.initial, (len(edges), 1))).items()
    }
    values[variable.name].reshape(len(edges), -1)[:, element] = edges
    inner = layout.from_user(values)[:, variable.positions[element]]
    if np.isnan(inner).any():
        raise ValueError(
            f"{what} has the edge {edges[np.isnan(inner)][0]:g}, a value that the variable cannot"
            " take."
        )
    inner = np.sort(inner)
    # An edge on the variable's own bound lies at infinity for the sampler.
    margin = (outer[1] - outer[0]) / 10
    inner[0] = inner[0] if np.isfinite(inner[0]) else min(outer[0], inner[1]) - margin
    inner[-1] = inner[-1] if np.isfinite(inner[-1]) else max(outer[1], inner[-2]) + margin
    return inner


def _in_words(edges: Array, variable: Variable, element: int, target: Target) -> str:
    rows = np.tile(target.layout.initial, (2, 1))
    rows[:, variable.positions[element]] = edges[[0, -1]]
    ends = np.sort(target.layout.to_user(rows)[variable.name].reshape(2, -1)[:, element])
    name = f"{variable.name}[{element}]" if variable.shape else variable.name
    return f"{name}: {len(edges) - 1} cells from {ends[0]:.4g} to {ends[1]:.4g}"


def _extent(target: Target, rng: np.random.Generator) -> tuple[Array, Array]:
    """Where the mass is: around the run, and around every mode that a climb from afar reaches."""
    real = ~target.layout.integer
    starts = target.starts.draw(200, rng, target.log_density)
    heights = target.log_density(starts)
    reached = [] if target.run is None else list(target.run)
    scale = (
        np.ones(np.count_nonzero(real))
        if target.run is None
        else np.concatenate(target.run).std(axis=0)[real] + 1e-12
    )
    modes = []
    for start in np.vstack(
        [
            starts[np.argsort(-heights)[: _CLIMBS // 4]],
            starts[:_CLIMBS],
            *(chain[-1:] for chain in reached),
        ]
    ):

        def along(points: Array, start: Array = start) -> Array:
            rows = np.tile(start, (len(points), 1))
            rows[:, real] = points
            return target.log_density(rows)

        if fit := laplace(along, start[real], scale):
            modes.append(
                (along(fit[0][None])[0] + np.linalg.slogdet(fit[1])[1] / 2, start, along, *fit)
            )
    for log_mass, start, along, centre, covariance in modes:
        if log_mass > max(mode[0] for mode in modes) - _REACH**2 / 2:
            reached.append(np.tile(start, (2 * len(centre), 1)))
            reached[-1][:, real] = _ends_of_ridges(along, centre, covariance)
    seen = np.vstack([*reached, starts[heights > heights.max() - _REACH**2 / 2]])
    low, high = seen.min(axis=0), seen.max(axis=0)
    return np.where(high > low, low, low - 1), np.where(high > low, high, high + 1)


def _ends_of_ridges(log_density: Any, centre: Array, covariance: Array) -> Array:
    """Along each coordinate's ridge, both ways, the first point that lies deep enough."""
    ridges = covariance / np.sqrt(covariance.diagonal())[:, None]
    distances = 1.1 ** np.arange(60)
    floor, ends = log_density(centre[None])[0] - _REACH**2 / 2, []
    for ridge in (*ridges, *-ridges):
        points = centre + distances[:, None] * ridge
        deep = np.flatnonzero(log_density(points) < floor)
        ends.append(points[deep[0] if len(deep) else -1])
    return np.array(ends)
