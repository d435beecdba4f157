"""The least eigenvalue of a symmetric operator, with a certificate from below.

A small residual only locates *some* eigenvalue. But the Lanczos vectors are v_(k+1) = p_k(A)·v_1
and have unit length, so an eigenvalue λ whose eigenvector has the component c in v_1 obeys
|c·p_k(λ)| ≤ 1. For a random v_1, |c| ≥ δ·√(π/2n) with probability 1 − δ, and |p_k| grows
monotonically below the least Ritz value. That one event gives a lower bound at every step, so the
iteration may stop whenever it likes (van Dorsselaer, Hochstenbach and van der Vorst, 2000).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from .evidence import Array

#: Double precision cannot tell a smaller gap from none.
RESOLUTION = 1e-12

_MAX_STORED_VALUES = 2**26
_BREAKDOWN = 1e-14


class Eigenpair(NamedTuple):
    lower: float
    upper: float
    vector: Array


def dense_least(matrix: Array, null: Array) -> Eigenpair:
    """The least eigenpair on the complement of the unit eigenvector ``null``, up to rounding."""
    norm = max(2 * float(matrix.diagonal().max()), 1.0)
    values, vectors = linalg.eigh(matrix + 2 * norm * np.outer(null, null), subset_by_index=[0, 0])
    rounding = 2e-16 * norm * (8 + math.sqrt(len(null)))
    return Eigenpair(max(values[0] - rounding, 0.0), max(values[0], 0.0) + rounding, vectors[:, 0])


def lanczos_least(
    apply: Callable[[Array], Array],
    null: Array,
    delta: float,
    rng: np.random.Generator,
    *,
    tolerance: float,
    floor: float,
    max_steps: int,
) -> Eigenpair:
    """The least eigenpair of a non-negative operator on the complement of ``null``.

    It stops once the interval has the relative width ``tolerance`` or lies under ``floor``.
    """
    log_growth = -math.log(delta * math.sqrt(math.pi / (2 * len(null))))
    vector = rng.standard_normal(len(null))
    vector -= null * (null @ vector)
    vector /= np.linalg.norm(vector)
    previous = np.zeros_like(vector)
    basis: list[Array] = []
    diagonal: list[float] = []
    couplings: list[float] = []
    next_look = 4
    while True:
        if len(basis) * len(null) < _MAX_STORED_VALUES:
            basis.append(vector.astype(np.float32))
        image = apply(vector) - (couplings[-1] if couplings else 0) * previous
        diagonal.append(float(vector @ image))
        image -= diagonal[-1] * vector
        image -= null * (null @ image)
        couplings.append(max(float(np.linalg.norm(image)), _BREAKDOWN))
        finished = len(diagonal) >= max_steps or couplings[-1] == _BREAKDOWN
        if finished or len(diagonal) >= next_look:
            lower, upper = _certified(diagonal, couplings, log_growth)
            if finished or lower >= (1 - tolerance) * upper or upper < floor:
                return Eigenpair(lower, upper, _ritz_vector(diagonal, couplings, basis))
            next_look = math.ceil(1.1 * len(diagonal))
        previous, vector = vector, image / couplings[-1]


def _certified(
    diagonal: list[float], couplings: list[float], log_growth: float
) -> tuple[float, float]:
    """|p_k(x)| is the determinant of the tridiagonal matrix less x, over the couplings."""
    centre, beside = np.array(diagonal), np.array(couplings)
    ritz = linalg.eigvalsh_tridiagonal(centre, beside[:-1], select="i", select_range=(0, 0))[0]
    needed = log_growth + np.log(beside).sum()

    def is_excluded(value: float) -> bool:
        pivots, _, failed = lapack.dpttrf(centre - value, beside[: max(len(beside) - 1, 1)])
        return not failed and np.log(pivots).sum() >= needed

    low, high = 0.0, float(ritz)
    while high - low > 1e-15 * max(high, 1):
        middle = (low + high) / 2
        low, high = (middle, high) if is_excluded(middle) else (low, middle)
    # The operator is a difference from the identity, and no better than the identity's digits.
    rounding = 1e-14 * max(centre.max() + 2 * beside.max(), 1)
    return max(low - rounding, 0.0), max(float(ritz), 0.0) + rounding


def _ritz_vector(diagonal: list[float], couplings: list[float], basis: list[Array]) -> Array:
    size = len(basis)
    _, weights = linalg.eigh_tridiagonal(
        diagonal[:size], couplings[: size - 1], select="i", select_range=(0, 0)
    )
    vector = np.zeros(len(basis[0]))
    for weight, stored in zip(weights[:, 0], basis, strict=True):
        vector += weight * stored
    return vector / np.linalg.norm(vector)
