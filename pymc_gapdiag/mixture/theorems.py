"""Two data sets on which the projected sampler is proved to be torpid, and the proved figures.

The theorems are those of Tosh and Dasgupta, "Lower Bounds for the Gibbs Sampler over Mixtures of
Gaussians", as a write-up by Farajtabar and Shinde states them. Both have k = 3, and tight groups of
n points at the corners of a figure whose edges have length r.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_gapdiag.oracles.base import Array
from pymc_gapdiag.oracles.inputs.validation import positive_number, whole_number

from .build import mixture_gibbs
from .rows import MixtureSampler

_COMPONENTS = 3
_PRISM_WIDTH = 1 / 32
#: The write-up's own limit looks garbled. This one is below any reading of it.
_TRIANGLE_WIDTH = 0.005
_MAX_LOG_TIME = 690.0
_TRIANGLE = np.array([[0, 2], [-math.sqrt(3), -1], [math.sqrt(3), -1]]) / math.sqrt(12)
_PRISM = np.array([[*corner, height] for height in (-0.5, 0.5) for corner in _TRIANGLE])
_UNCHECKED = (
    "The theorem holds from some number of points per group on. It says only that this number "
    "grows with alpha, sigma² and the dimension, so whether n is large enough cannot be checked."
)


class Theorem(NamedTuple):
    """A theorem's data set and sampler, and the mixing time that it claims for them."""

    data: Array
    oracle: MixtureSampler
    #: In steps, like ``t_mix_lower`` of a result. It holds subject to ``unchecked``.
    t_mix_lower: float
    unchecked: str = _UNCHECKED


def prism_theorem(
    n: int,
    r: float,
    *,
    alpha: float,
    sigma: float,
    sigma0: float,
    width: float = _PRISM_WIDTH,
    d: int = 3,
    random_seed: int | np.random.Generator | None = 0,
) -> Theorem:
    """Six groups at the corners of a prism, fitted by three components: t_mix ≥ exp(r²/8σ²)/24.

    Parameters
    ----------
    n : int
        The number of points in each group.
    r : float
        The length of every edge.
    alpha, sigma, sigma0 : float
        As for :func:`mixture_gibbs`. The theorem needs ``sigma <= sigma0``.
    width : float
        The most that a group's diameter can be, as a share of ``r``. It needs 1/32 or less.
    d : int
        The dimension, 3 or more.
    random_seed : int or numpy.random.Generator
        Places the points within their groups.

    Returns
    -------
    Theorem
        With ``data``, ``oracle``, ``t_mix_lower`` and ``unchecked``.

    Raises
    ------
    ValueError
        If a condition of the theorem does not hold.
    """
    data = _groups(_PRISM, n, r, width, _PRISM_WIDTH, d, random_seed)
    oracle = _sampler(data, alpha, sigma, sigma0)
    return Theorem(data, oracle, _time((r / sigma) ** 2 / 8 - math.log(24)))


def triangle_theorem(
    n: int,
    r: float,
    *,
    alpha: float,
    sigma: float,
    sigma0: float,
    width: float = _TRIANGLE_WIDTH,
    d: int = 2,
    random_seed: int | np.random.Generator | None = 0,
) -> Theorem:
    """Three groups at the corners of a triangle, fitted by three components.

    Then t_mix is at least an eighth of the smaller of exp(r²/96σ²)/6 and
    n^(α − d/2)·(σ/σ₀)^d·exp((α − α²)/n − r²/σ₀²) / (2^(3α − 3/2)·Γ(α)).

    The parameters and the result are those of :func:`prism_theorem`. Here ``alpha`` must be 1 or
    more, ``width`` 0.005 or less, and ``d`` 2 or more.
    """
    data = _groups(_TRIANGLE, n, r, width, _TRIANGLE_WIDTH, d, random_seed)
    oracle = _sampler(data, alpha, sigma, sigma0)
    _require(alpha >= 1, f"alpha >= 1, got {alpha!r}")
    crossing = (r / sigma) ** 2 / 96 - math.log(6)
    splitting = (
        (alpha - d / 2) * math.log(n)
        + d * math.log(sigma / sigma0)
        + (alpha - alpha**2) / n
        - (r / sigma0) ** 2
        - 3 * (alpha - 0.5) * math.log(2)
        - math.lgamma(alpha)
    )
    return Theorem(data, oracle, _time(min(crossing, splitting) - math.log(8)))


def _require(holds: bool, condition: str) -> None:
    if not holds:
        raise ValueError(f"The theorem needs {condition}.")


def _time(log_time: float) -> float:
    return math.exp(min(log_time, _MAX_LOG_TIME))


def _sampler(data: Array, alpha: float, sigma: float, sigma0: float) -> MixtureSampler:
    oracle = mixture_gibbs(data, _COMPONENTS, alpha=alpha, sigma=sigma, sigma0=sigma0)
    _require(sigma <= sigma0, f"sigma <= sigma0, got {sigma!r} and {sigma0!r}")
    return oracle


def _groups(
    corners: Array,
    n: int,
    r: float,
    width: float,
    widest: float,
    d: int,
    random_seed: int | np.random.Generator | None,
) -> Array:
    """One group after another, each centred on its corner and at most width·r across."""
    n, d = whole_number(n, "n"), whole_number(d, "d", least=corners.shape[1])
    _require(positive_number(width, "width") <= widest, f"width <= {widest:g}, got {width!r}")
    offsets = np.random.default_rng(random_seed).standard_normal((len(corners), n, d))
    offsets -= offsets.mean(axis=1, keepdims=True)
    if n > 1:
        offsets *= width / 2 / np.linalg.norm(offsets, axis=2).max(axis=1)[:, None, None]
    offsets[..., : corners.shape[1]] += corners[:, None]
    return positive_number(r, "r") * offsets.reshape(-1, d)
