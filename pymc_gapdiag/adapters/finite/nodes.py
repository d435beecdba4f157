"""Importance nodes that stand in for the continuous variables of a mixed model."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import linalg, optimize, special
from scipy.sparse import csgraph
from scipy.stats import qmc

from pymc_gapdiag.oracles.base import Array

_DEGREES = 7
_INFLATION = 1.15
_LANES = 256
#: Two components whose scales add up to under this share of their distance have a valley between.
_VALLEY = 0.6


class Component(NamedTuple):
    """A multivariate Student-t."""

    centre: Array
    factor: Array

    @classmethod
    def around(cls, centre: Array, covariance: Array) -> Component:
        return cls(centre, _INFLATION * np.linalg.cholesky(covariance))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Two independent scrambled Sobol' sets, interleaved, so that they make two pools."""
        size = len(self.centre)
        pools = [qmc.Sobol(size + 1, rng=rng).random(count // 2) for _ in range(2)]
        uniform = np.stack(pools, axis=1).reshape(count, size + 1).clip(1e-12, 1 - 1e-12)
        stretch = np.sqrt(_DEGREES / special.chdtri(_DEGREES, uniform[:, -1:]))
        return self.centre + (stretch * special.ndtri(uniform[:, :-1])) @ self.factor.T

    def whitened(self, points: Array) -> Array:
        return linalg.solve_triangular(self.factor, (points - self.centre).T, lower=True)

    def log_density(self, points: Array) -> Array:
        """Up to a constant that all components share."""
        spread = np.log1p((self.whitened(points) ** 2).sum(axis=0) / _DEGREES)
        return -(_DEGREES + len(self.centre)) / 2 * spread - np.log(self.factor.diagonal()).sum()


def log_mixture(components: Sequence[Component], points: Array) -> Array:
    return special.logsumexp([each.log_density(points) for each in components], axis=0)


def bridges(components: Sequence[Component]) -> list[Component]:
    """One in each valley between neighbours. A chain crosses there, where other nodes are rare."""
    centres = np.array([each.centre for each in components])
    away = np.array([np.linalg.norm(each.whitened(centres), axis=0) for each in components]) + 1e-9
    # From either centre to the point between them that is equally many scales from both.
    distance = away * away.T / (away + away.T)
    found = []
    for one, other in zip(*csgraph.minimum_spanning_tree(distance).nonzero(), strict=True):
        if _VALLEY * distance[one, other] > 1:
            share = distance[one, other] / away[one, other]
            pairs = zip(components[one], components[other], strict=True)
            found.append(Component(*((1 - share) * near + share * far for near, far in pairs)))
    return found


class Weighing(NamedTuple):
    """By row. One without any weight has a total of 0, no effective nodes, and equal chances."""

    log_total: Array
    #: Kish's effective number of nodes.
    effective: Array
    chances: Array


def weigh(log_weights: Array) -> Weighing:
    """All three share one pass of ``exp``, which is most of the work on a large table."""
    top = log_weights.max(axis=1)
    possible = top > -np.inf
    chances = log_weights - np.where(possible, top, 0)[:, None]
    np.exp(chances, out=chances)
    chances[~possible] = 1
    total = chances.sum(axis=1)
    chances /= total[:, None]
    return Weighing(top + np.log(total), possible / np.vecdot(chances, chances), chances)


@njit(cache=True, nogil=True)
def draw_by_row(cumulative: Array, rows: Array, uniforms: Array) -> Array:
    """A column of each row. Most rows are never drawn from, so alias tables would not repay."""
    flat, width = cumulative.ravel(), cumulative.shape[1]
    places = rows * width
    # A bisection waits on each of its loads, so many go side by side.
    for first in range(0, len(rows), _LANES):
        lanes = places[first : first + _LANES]
        levels, count = uniforms[first : first + _LANES] * flat[lanes + (width - 1)], width
        while count > 1:
            half = count // 2
            for lane in range(len(lanes)):
                lanes[lane] += half * (flat[np.uint64(lanes[lane] + half - 1)] <= levels[lane])
            count -= half
    return places - rows * width


def laplace(
    log_density: Callable[[Array], Array], start: Array, scale: Array
) -> tuple[Array, Array] | None:
    """A local mode and the covariance there, by finite differences, if there is a clear one."""
    size = len(start)

    def loss_and_slope(point: Array) -> tuple[float, Array]:
        offsets = 1e-5 * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])
        losses = -log_density(start + scale * (point + offsets))
        if not np.isfinite(losses).all():
            return 1e30, np.zeros(size)
        return losses[0], (losses[1 : size + 1] - losses[size + 1 :]) / 2e-5

    fit = optimize.minimize(
        loss_and_slope,
        np.zeros(size),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": 60, "ftol": 1e-7},
    )
    mode = start + scale * fit.x
    corners = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    for _ in range(2):
        step = 0.2 * np.diag(scale)
        offsets = (
            corners[:, 0, None, None, None] * step[:, None] + corners[:, 1, None, None, None] * step
        )
        heights = log_density(mode + offsets.reshape(-1, size)).reshape(4, size, size)
        if not np.isfinite(heights).all():
            return None
        precision = -np.tensordot(corners.prod(axis=1), heights, 1) / (
            0.16 * np.outer(scale, scale)
        )
        if np.linalg.eigvalsh(precision * np.outer(scale, scale))[0] <= 1e-8:
            return None
        covariance = np.linalg.inv(precision)
        # The second pass takes its differences at the scale that the first one found.
        scale = np.sqrt(covariance.diagonal())
    return (mode, covariance) if math.isfinite(covariance.sum()) else None
