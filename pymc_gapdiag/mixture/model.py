"""The Dirichlet-Gaussian mixture with its weights and means integrated out.

Weights ~ Dirichlet(α), means ~ N(0, σ₀²I) and points ~ N(mean, σ²I). Lengths here are in units of
σ and measured from the middle of the data, so that data far from the origin lose no digits. The
prior then counts as κ = σ²/σ₀² points at the old origin o, and a cluster of m points with sum s

- predicts a new point by N((κ·o + s)/(κ + m), (1 + 1/(κ + m))·I), with the weight α + m;
- adds ln Γ(α + m)/Γ(α) − (d/2)·ln(1 + m/κ) − (W + |s/m − o|²·κm/(κ + m))/2 to the log density,
  where W is the sum of its points' squared distances from s/m.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from pymc_gapdiag.oracles.base import Array
from pymc_gapdiag.oracles.inputs.validation import float_array, positive_number, whole_number

#: Squares of lengths in units of σ, and their sums, must stay within double precision.
_LONGEST = 1e100
_MAX_COMPONENTS = 2**53
#: The labelled sampler weighs every label at every step.
_MAX_LABELS = 2**20


class Settings(NamedTuple):
    """The arguments of ``mixture_gibbs``, with the data as a matrix."""

    data: Array
    k: int
    alpha: float
    sigma: float
    sigma0: float
    projected: bool

    @classmethod
    def checked(
        cls, data: Any, k: Any, alpha: Any, sigma: Any, sigma0: Any, projected: Any
    ) -> Settings:
        if not isinstance(projected, bool | np.bool_):
            raise ValueError(f"projected must be True or False, got {projected!r}.")
        settings = cls(
            _checked_data(data),
            whole_number(k, "k"),
            positive_number(alpha, "alpha"),
            positive_number(sigma, "sigma"),
            positive_number(sigma0, "sigma0"),
            bool(projected),
        )
        settings._require_workable()
        return settings

    def _require_workable(self) -> None:
        if self.k > (most := _MAX_COMPONENTS if self.projected else _MAX_LABELS):
            kind = "projected" if self.projected else "labelled"
            raise ValueError(f"k can be at most {most:,} for the {kind} sampler, got {self.k:,}.")
        if self.alpha > _LONGEST:
            raise ValueError(f"alpha can be at most {_LONGEST:g}, got {self.alpha:g}.")
        if not 1 / _LONGEST <= self.sigma / self.sigma0 <= _LONGEST:
            raise ValueError(f"sigma and sigma0 differ by more than a factor of {_LONGEST:g}.")
        if np.abs(self.data).max() > _LONGEST * self.sigma:
            raise ValueError(f"data has values of more than {_LONGEST:g} times sigma.")


def _checked_data(data: Any) -> Array:
    if np.ma.is_masked(data):
        raise ValueError("data has masked values. Drop or fill in those points.")
    values = float_array(data, "data")
    if values.ndim not in (1, 2):
        raise ValueError(f"data must have shape (n,) or (n, d), got shape {values.shape}.")
    if values.size == 0:
        raise ValueError(f"data is empty: it has shape {values.shape}.")
    values = np.ascontiguousarray(values.reshape(len(values), -1))
    for fault, found in [("NaN", np.isnan(values)), ("an infinite value", np.isinf(values))]:
        if found.any():
            raise ValueError(f"data has {fault} at point {found.any(axis=1).argmax()}.")
    return values


class Mixture(NamedTuple):
    """The model as compiled code reads it. All that depends on a count alone is tabulated."""

    points: Array
    origin: Array
    kappa: float
    projected: bool
    #: The number of labels in use. A partition needs no more than it has points.
    slots: int
    #: By a cluster's size: ln of its weight times the peak of its predictive density.
    log_peak: Array
    #: By a cluster's size: half the precision of its predictive density.
    steepness: Array
    #: By a cluster's size: its term of the log density, but for the squared distances.
    log_block: Array
    #: By a cluster's size: κm/(κ + m).
    pull: Array
    #: By the number of clusters: ln of how many components each empty slot stands for.
    log_vacancy: Array
    #: By the number of clusters: ln of the labellings in a state, plus the joint's constant.
    log_base: Array

    @classmethod
    def of(cls, settings: Settings) -> Mixture:
        data, k, alpha, sigma, sigma0, projected = settings
        (n, d), kappa = data.shape, (sigma / sigma0) ** 2
        middle = np.quantile(data, 0.5, axis=0, method="lower")
        slots = min(k, n) if projected else k
        sizes, used = np.arange(n + 1.0), np.arange(float(slots))
        variance = 1 + 1 / (kappa + sizes)
        constant = -n * d * (math.log(2 * math.pi) / 2 + math.log(sigma))
        constant -= np.log(k * alpha + sizes[:-1]).sum()
        return cls(
            (data - middle) / sigma,
            -middle / sigma,
            kappa,
            projected,
            slots,
            log_peak=np.log(alpha + sizes) - d / 2 * np.log(variance),
            steepness=0.5 / variance,
            log_block=_log_products(alpha + sizes[:-1]) - d / 2 * np.log1p(sizes / kappa),
            pull=kappa * sizes / (kappa + sizes),
            log_vacancy=np.log((k - used) / (slots - used)),
            log_base=constant + _log_products(k - used if projected else np.ones(slots)),
        )

    @property
    def most_squares(self) -> float:
        """Roughly the most that the squared distances in the log density can add up to."""
        return float(np.sum(self.points**2) + self.pull[-1] * np.sum(self.origin**2))

    @property
    def label_type(self) -> np.dtype:
        return np.dtype(np.int8 if self.slots < 2**7 else np.int32)


def _log_products(factors: Array) -> Array:
    """ln of the product of the first 0, 1, 2, ... factors."""
    return np.append(0, np.cumsum(np.log(factors), dtype=np.longdouble)).astype(float)


@njit(cache=True, nogil=True, error_model="numpy")
def log_joint(mixture: Mixture, rows: Array) -> Array:
    """ln p(data, state) for each row of labels."""
    points, origin, slots = mixture.points, mixture.origin, mixture.slots
    n, d = points.shape
    values = np.empty(len(rows))
    sizes, centres = np.empty(slots, dtype=np.int64), np.empty((slots, d))
    for row in range(len(rows)):
        sizes[:], centres[:] = 0, 0.0
        for point in range(n):
            sizes[rows[row, point]] += 1
            for axis in range(d):
                centres[rows[row, point], axis] += points[point, axis]
        total, squares = mixture.log_base[np.count_nonzero(sizes)], 0.0
        for label in range(slots):
            total += mixture.log_block[sizes[label]]
            for axis in range(d):
                centres[label, axis] /= max(sizes[label], 1)
                squares += mixture.pull[sizes[label]] * (centres[label, axis] - origin[axis]) ** 2
        for point in range(n):
            for axis in range(d):
                squares += (points[point, axis] - centres[rows[row, point], axis]) ** 2
        values[row] = total - squares / 2
    return values
