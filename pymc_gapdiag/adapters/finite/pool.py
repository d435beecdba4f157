"""A pool of importance nodes, grown until every discrete state that matters has enough."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from scipy import special

from pymc_gapdiag.adapters.model.box import Box
from pymc_gapdiag.adapters.model.density import as_rejected
from pymc_gapdiag.adapters.model.target import Target
from pymc_gapdiag.oracles.base import Array

from .nodes import Component, Weighing, bridges, draw_by_row, laplace, log_mixture, weigh
from .truncation import excluded, stated_box

GOOD_NODES = 30

_AMPLE_NODES = 200
_MAX_CELLS = 2**22 + 2**21
_MAX_COMPONENTS = 32
_MAX_DIMENSIONS = 12
_MATTERS = 1e-4


class Pool:
    """The log density at every pair of a discrete state and a node."""

    def __init__(
        self,
        target: Target,
        box: Box,
        allowed: Mapping[int, Array],
        cores: int,
        components: Sequence[Component],
        nodes: Array,
        table: Array,
    ) -> None:
        self._setting = target, box, allowed, cores
        self.box, self.components, self.nodes, self.table = box, list(components), nodes, table

    def embed(self, points: Array, nodes: Array) -> Array:
        integer = self._setting[0].layout.integer
        rows = np.empty((len(points), len(integer)))
        rows[:, integer], rows[:, ~integer] = points, nodes
        return rows

    def _tabulated(self, nodes: Array) -> Array:
        target, box, allowed, cores = self._setting
        points = box.decode(np.arange(box.size))

        def rows_of(cells: Array) -> Array:
            return self.embed(points[cells // len(nodes)], nodes[cells % len(nodes)])

        # One choice for the whole growth, which may come to many times these cells.
        values = target.density.tabulate(
            rows_of, len(points) * len(nodes), cores, compiled=len(points) > 50
        )
        table = as_rejected(values).reshape(len(points), len(nodes))
        table[excluded(self.embed(points, nodes[:1]), allowed)] = -np.inf
        return table

    def adding(self, component: Component, count: int, rng: np.random.Generator) -> Pool:
        fresh = component.draw(count, rng)
        nodes = np.vstack([self.nodes, fresh])
        table = np.hstack([self.table, self._tabulated(fresh)])
        return Pool(*self._setting, [*self.components, component], nodes, table)

    def redrawn(self, rng: np.random.Generator) -> Pool:
        nodes = np.vstack(
            [each.draw(len(self.nodes) // len(self.components), rng) for each in self.components]
        )
        return Pool(*self._setting, self.components, nodes, self._tabulated(nodes))

    def half(self, which: int) -> Pool:
        return Pool(
            *self._setting, self.components, self.nodes[which::2], self.table[:, which::2].copy()
        )

    @cached_property
    def by_node(self) -> Array:
        return np.ascontiguousarray(self.table.T)

    @cached_property
    def _weighing(self) -> Weighing:
        return weigh(self.table - log_mixture(self.components, self.nodes))

    @cached_property
    def log_marginal(self) -> Array:
        return special.log_softmax(self._weighing.log_total)

    @property
    def effective(self) -> Array:
        return self._weighing.effective

    @property
    def node_probabilities(self) -> Array:
        return self._weighing.chances

    @cached_property
    def _cumulative_chances(self) -> Array:
        return self.node_probabilities.cumsum(axis=1)

    def flow_error(self, first: Array, second: Array) -> float:
        """The relative standard error that the nodes leave in the rate between two sets of states.

        The chain crosses at the nodes where both sets have mass, and those may be few.
        """
        sides = []
        for states in (first, second):
            log_mass = self.log_marginal[states]
            with np.errstate(divide="ignore"):
                by_node = np.log(special.softmax(log_mass) @ self.node_probabilities[states])
            sides.append(special.logsumexp(log_mass) + by_node)
        overlap = np.minimum(*sides)
        if overlap.max() == -np.inf:
            return 0.0
        shares = [special.softmax(each) for each in (overlap, *sides, np.logaddexp(*sides))]
        return float(np.linalg.norm(shares[0] - shares[1] - shares[2] + shares[3]))

    def draw_nodes(self, states: Array, rng: np.random.Generator) -> Array:
        rows = states.astype(int, copy=False)
        return draw_by_row(self._cumulative_chances, rows, rng.random(len(rows)))


def discrete_box(target: Target, allowed: Mapping[int, Array], rng: np.random.Generator) -> Box:
    """The discrete variables' ranges. An open-ended count is cut well beyond what was drawn."""
    integer = target.layout.integer
    stated = Box(*(limit[integer] for limit in stated_box(target, allowed)))
    open_ended = np.isinf(stated.high - stated.low)
    if not open_ended.any():
        return stated
    seen = (
        _without_far_ones(target.starts.draw(200, rng, target.log_density))
        if target.run is None
        else np.concatenate(target.run)
    )
    drawn = Box(seen.min(axis=0)[integer], seen.max(axis=0)[integer])
    wide = drawn.widened(drawn.shape // 2 + 3, stated)
    return Box(
        np.where(open_ended, wide.low, stated.low), np.where(open_ended, wide.high, stated.high)
    )


def _without_far_ones(starts: Array) -> Array:
    """Some starts are thrown far out for the search's sake, and say nothing of where mass is."""
    low, middle, high = np.quantile(starts, [0.15, 0.5, 0.85], axis=0, method="nearest")
    return np.where(np.abs(starts - middle) <= 5 * (high - low + 1), starts, middle)


def grow_pool(
    target: Target, box: Box, allowed: Mapping[int, Array], rng: np.random.Generator, cores: int
) -> Pool | str:
    """Add a component at the state with the fewest effective nodes, again and again.

    Returns the reason in words if the states that matter cannot be served.
    """
    integer = target.layout.integer
    dimensions = int(np.count_nonzero(~integer))
    count = 64 if dimensions <= 2 else 128 if dimensions <= 5 else 256
    if box.size * count * 2 > _MAX_CELLS:
        return "it has too many states to tabulate"
    if dimensions > _MAX_DIMENSIONS:
        return f"importance nodes cannot stand in for {dimensions} continuous dimensions"
    size = int(box.size)
    pool = Pool(target, box, allowed, cores, [], np.empty((0, dimensions)), np.empty((size, 0)))
    rows = target.layout.initial[None] if target.run is None else np.concatenate(target.run)
    visited = np.isin(np.arange(size), box.encode(rows[:, integer])) & (target.run is not None)
    sd = rows[:, ~integer].std(axis=0)
    scale = np.where(sd > 0, sd, 1.0)

    def fitted(point: Array, start: Array) -> Component | None:
        fit = laplace(
            lambda nodes: target.log_density(pool.embed(np.tile(point, (len(nodes), 1)), nodes)),
            start,
            scale,
        )
        return fit and Component.around(*fit)

    if len(rows) > 10 * dimensions and sd.all():
        covariance = np.atleast_2d(np.cov(rows[:, ~integer].T)) + np.diag(1e-6 * sd**2)
        first: Component | None = Component.around(rows[:, ~integer].mean(axis=0), covariance)
    else:
        first = fitted(rows[-1, integer], rows[-1, ~integer])
    pool = pool.adding(first or Component.around(rows[-1, ~integer], np.diag(scale**2)), count, rng)
    if not np.isfinite(pool.table).any():
        return "no node had a positive density"
    tries = np.zeros(size, dtype=int)
    while len(pool.components) < _MAX_COMPONENTS and pool.table.size + size * count <= _MAX_CELLS:
        state = _neediest(pool, visited, tries)
        if state is None:
            break
        tries[state] += 1
        component = fitted(box.decode(np.array([state]))[0], pool.nodes[pool.table[state].argmax()])
        if component is not None:
            pool = pool.adding(component, count, rng)
        elif tries.sum() > 2 * _MAX_COMPONENTS:
            break
    for component in bridges(pool.components)[: (_MAX_CELLS - pool.table.size) // (size * count)]:
        pool = pool.adding(component, count, rng)
    if (fewest := pool.effective[_matters(pool, visited)].min()) < GOOD_NODES:
        return (
            f"a state that matters had only {fewest:.0f} effective nodes, under the {GOOD_NODES}"
            " required"
        )
    return pool


def _matters(pool: Pool, visited: Array) -> Array:
    """The states that the run visited, and those that hold nearly all the mass."""
    order = np.argsort(pool.log_marginal)
    matters = np.zeros(len(order), dtype=bool)
    matters[order] = np.exp(pool.log_marginal[order]).cumsum() > _MATTERS
    return matters | (visited & (pool.log_marginal > -np.inf))


def _neediest(pool: Pool, visited: Array, tries: Array) -> int | None:
    """First the states that matter, then all others, then more nodes for those that matter."""
    matters, possible = _matters(pool, visited), pool.log_marginal > -np.inf
    for among, enough in (
        (matters, 1.5 * GOOD_NODES),
        (possible, 1.2 * GOOD_NODES),
        (matters, _AMPLE_NODES),
    ):
        needy = np.flatnonzero(among & (pool.effective < enough) & (tries < 3))
        if len(needy):
            return int(needy[pool.effective[needy].argmin()])
    return None
