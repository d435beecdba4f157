"""Relaxation times of a known matrix, from S = √π·P/√π.

The Poincaré constant is the least eigenvalue of I − (S + Sᵀ)/2 off √π, and for a reversible
chain 1 + λ_min is that of I + S. Intervals are as wide as rounding or the solver leaves them.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph

from .evidence import Array, Bounds, ChainFacts, Defect, tightest, time_from_gap
from .lanczos import RESOLUTION, Eigenpair, dense_least, lanczos_least

_MAX_DENSE = 2**12
_MAX_SOLVER_WORK = 2e10
_COARSE_LOG_MASS = -1e6
_MAX_FOLLOWING_WORK = 2e9
_UNMIXED = 0.25 + 1e-6


class Spectrum(NamedTuple):
    bounds: Bounds
    #: The slowest function, times √π.
    direction: Array
    defect: Defect | None = None


def stationarity_error(matrix: Any, log_pi: Array) -> tuple[int, float]:
    """The state whose mass one step from π changes by the largest factor, and that factor."""
    edges = sparse.coo_array(matrix)
    ratio = np.exp(np.minimum(np.log(edges.data) + log_pi[edges.row] - log_pi[edges.col], 600))
    factor = np.bincount(edges.col, ratio, len(log_pi))
    # Inflow that underflowed in the matrix cannot be told from a loss, so only gains count.
    return int(factor.argmax()), float(factor.max())


def spectrum(
    matrix: Any,
    log_pi: Array,
    chain: ChainFacts,
    delta: float,
    rng: np.random.Generator,
    checkpoint: Callable[[], None] = lambda: None,
    tolerance: float = 0,
) -> Spectrum:
    """Both sides of every time that a matrix determines, a large one's to a relative tolerance."""
    root = np.exp(log_pi / 2)
    edges = sparse.coo_array(matrix)
    if (broken := _broken_graph(edges.tocsr(), log_pi, chain)) and broken.defect == "reducible":
        return broken
    scaled = _scaled(edges, log_pi, chain.reversible)

    def least(operator: Any) -> Eigenpair:
        if len(root) <= _MAX_DENSE:
            return dense_least(operator.toarray(), root)

        def apply(vector: Array) -> Array:
            checkpoint()
            return operator @ vector

        steps = int(np.clip(_MAX_SOLVER_WORK / (operator.nnz + 10 * len(root)), 100, 20_000))
        return lanczos_least(
            apply, root, delta / 2, rng, tolerance=tolerance, floor=RESOLUTION, max_steps=steps
        )

    identity, symmetric = sparse.eye_array(len(root)), (scaled + scaled.T) / 2
    slow = least(identity - symmetric)
    lower, upper = _times(slow)
    found = [
        Bounds(poincare_lower=lower, poincare_upper=upper),
        broken.bounds if broken else Bounds(),
    ]
    direction = slow.vector
    if chain.reversible and not chain.lazy:
        alternating = least(identity + symmetric)
        times = _times(alternating)
        found.append(Bounds(t_rel_lower=times[0], t_rel_upper=max(upper, times[1], 1)))
        direction = alternating.vector if times[0] > 2 * lower else direction
    if not chain.reversible and len(root) <= _MAX_DENSE and slow.lower > RESOLUTION:
        own = _without_reversibility(scaled.toarray(), root, slow.lower)
        # The autocorrelation time is of single steps, and says nothing of a thinned chain's.
        per_step = chain.steps_per_draw == 1
        found.append(own if per_step else Bounds(singular_upper=own.singular_upper))
    return Spectrum(tightest(found), direction, broken.defect if broken else None)


def mixing_time_from(matrix: Any, log_pi: Array, start: int, horizon: int) -> Bounds:
    """The mixing time from below, by the law of the chain from one start, up to a horizon.

    Without reversibility the gaps do not show it: a drift round a long ring has a full asymptotic
    ESS, and yet a short run sees only an arc.
    """
    pi, law, backward = np.exp(log_pi), np.zeros(len(log_pi)), matrix.T.tocsr()
    law[start], time = 1, 0
    horizon = min(horizon, int(_MAX_FOLLOWING_WORK / (matrix.nnz + 2e4)))
    while time < horizon and np.abs(law - pi).sum() / 2 > _UNMIXED:
        law, time = backward @ law, time + 1
    return Bounds(t_mix_lower=time)


def _scaled(edges: Any, log_pi: Array, reversible: bool) -> Any:
    if reversible and log_pi.min() < _COARSE_LOG_MASS:
        # Detailed balance gives S without π, whose logarithm has too few decimals left.
        root = edges.tocsr().sqrt()
        return root.multiply(root.T).tocsr()
    scaled = edges.copy()
    scaled.data = np.exp(np.log(edges.data) + (log_pi[edges.row] - log_pi[edges.col]) / 2)
    return scaled.tocsr()


def _times(gap: Eigenpair) -> tuple[float, float]:
    return 1 / gap.upper, 1 / gap.lower if gap.lower > RESOLUTION else math.inf


def _without_reversibility(scaled: Array, root: Array, gap: float) -> Bounds:
    """The worst autocorrelation time λ_max(G + G*) − 1, and the second singular value."""
    projector = np.outer(root, root)
    green = linalg.inv(np.eye(len(root)) - scaled + projector) - projector
    tau = linalg.eigvalsh(green + green.T)[-1] - 1
    rounding = 2e-15 * (8 + math.sqrt(len(root)))
    singular_gap = 1 - linalg.svdvals(scaled - projector)[0] - rounding
    return Bounds(
        tau_lower=tau - rounding / gap**2,
        tau_upper=max(tau, 0) + rounding / gap**2,
        singular_upper=time_from_gap(singular_gap if singular_gap > RESOLUTION else 0),
    )


def _broken_graph(graph: Any, log_pi: Array, chain: ChainFacts) -> Spectrum | None:
    """Infinite times that the pattern of the matrix proves."""
    n_classes, labels = csgraph.connected_components(graph, connection="weak")
    if n_classes > 1:
        # The light classes together, since many small traps may add up to a real one.
        masses = np.full(n_classes, -np.inf)
        np.logaddexp.at(masses, labels, log_pi)
        order = np.argsort(masses)[:-1]
        light = np.exp(masses[order]).cumsum() <= 0.5 + 1e-12
        inside = np.isin(labels, order[light])
        direction = np.where(inside, np.exp(np.minimum(log_pi - log_pi[inside].max(), 0) / 2), 0)
        return Spectrum(
            Bounds(poincare_lower=math.inf, t_mix_lower=math.inf), direction, "reducible"
        )
    depth = csgraph.dijkstra(graph, indices=log_pi.argmax(), unweighted=True)
    source, target = graph.nonzero()
    if (
        np.isfinite(depth).all()
        and np.gcd.reduce((depth[source] + 1 - depth[target]).astype(int)) > 1
    ):
        bounds = Bounds(t_rel_lower=math.inf if chain.reversible else 0.5, t_mix_lower=math.inf)
        return Spectrum(bounds, np.empty(0), "periodic")
    return None
