"""ArviZ's checks of a run, and the ESS of its slowest direction. These are estimates."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import linalg

from pymc_gapdiag.bounds.evidence import Array
from pymc_gapdiag.bounds.findings import Restarts

from .compat import arviz
from .wording import number

_MAX_R_HAT = 1.01
_LEAST_DRAWS = 8
#: The slowest direction's ESS comes from half the chains, and is noisy when it is small.
_NOISE_ALLOWANCE = 2.5
_MAX_DIRECTION_FEATURES = 300


class Convergence(NamedTuple):
    r_hat: float = np.nan
    ess_bulk: float = np.nan
    ess_slowest: float = np.nan
    complaints: tuple[str, ...] = ()


def assess(restarts: Restarts, min_ess: float, divergences: int) -> Convergence:
    """Check the label-free features of a run. A constant integer is no fault by itself."""
    values, names = restarts.run_features, np.array(restarts.feature_names)
    if values.shape[1] < _LEAST_DRAWS:
        return Convergence(complaints=(f"The run has only {values.shape[1]} draws per chain.",))
    complaints = [f"The run had {divergences} divergence(s)."] if divergences else []
    constant = np.ptp(values, axis=(0, 1)) == 0
    if (frozen := constant & ~restarts.integer_features).any():
        complaints.append(f"{names[frozen][0]} never moved.")
    if constant.all():
        return Convergence(complaints=tuple(complaints))
    values, names = values[..., ~constant], names[~constant]
    # ArviZ wants two chains for R-hat, though it splits them anyway.
    halves = (
        values
        if len(values) > 1
        else np.concatenate(np.split(values[:, values.shape[1] % 2 :], 2, axis=1))
    )
    with np.errstate(all="ignore"):
        r_hat = np.nan_to_num(_by_feature(arviz().rhat, halves), nan=1.0, posinf=np.inf)
        ess = _by_feature(arviz().ess, values)
    slowest = slowest_direction_ess(halves)
    if r_hat.max() > _MAX_R_HAT:
        complaints.append(f"R-hat is {r_hat.max():.4g} for {names[r_hat.argmax()]}.")
    if ess.min() < min_ess:
        complaints.append(
            f"The bulk ESS of {names[ess.argmin()]} is {number(ess.min())}, under"
            f" {number(min_ess)}."
        )
    elif slowest * _NOISE_ALLOWANCE < min_ess:
        complaints.append(
            f"A linear combination of the variables has an estimated ESS of only {number(slowest)}."
        )
    return Convergence(float(r_hat.max()), float(ess.min()), slowest, tuple(complaints))


def slowest_direction_ess(values: Array) -> float:
    """Fit the most autocorrelated combination on half the chains, and take its ESS on the rest."""
    fit, held = np.array_split(values, 2)
    fit = fit - fit.mean(axis=(0, 1))
    persistence = (fit[:, 1:] * fit[:, :-1]).mean(axis=(0, 1)) / np.maximum(
        fit.var(axis=(0, 1)), 1e-300
    )
    # A feature that rarely leaves one value would win by a single excursion.
    varied = np.flatnonzero((fit != np.median(fit, axis=(0, 1))).mean(axis=(0, 1)) > 0.02)
    columns = varied[np.argsort(-persistence[varied])][:_MAX_DIRECTION_FEATURES]
    if not len(columns):
        return np.nan
    scale = fit[..., columns].std(axis=(0, 1))
    fit = fit[..., columns] / scale
    lag = min(5, fit.shape[1] // 2)
    rows, jumps = (each.reshape(-1, len(columns)) for each in (fit, fit[:, lag:] - fit[:, :-lag]))
    ridge = 1e-6 * np.eye(len(columns))
    roughness = jumps.T @ jumps / len(jumps) + 4 * ridge
    variance = rows.T @ rows / len(rows) + ridge
    direction = linalg.eigh(roughness, variance, subset_by_index=[0, 0])[1] / scale[:, None]
    return (
        float(_by_feature(arviz().ess, held[..., columns] @ direction)[0]) * len(values) / len(held)
    )


def _by_feature(diagnostic: Callable, values: Array) -> Array:
    dataset = xr.Dataset({"feature": (("chain", "draw", "column"), values)})
    return diagnostic(dataset)["feature"].to_numpy()
