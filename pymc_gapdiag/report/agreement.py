"""Whether two samplers' runs are of one posterior, by each variable's mean and spread."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from scipy import special

from pymc_gapdiag.bounds.evidence import Array
from pymc_gapdiag.checks.convergence import DRAWS_PER_DEGREE, by_feature
from pymc_gapdiag.results.thresholds import DISAGREEMENT_LEVEL, LEAST_DRAWS
from pymc_gapdiag.runtime.lazy_arviz import arviz

#: By the name of a scalar, as in ``az.summary``: its values by chain and draw.
Scalars = Mapping[str, Array]
#: The share that is clipped at each end, so that heavy tails have a mean and a spread.
_CLIPPED = 0.01


def scalars_of(run: xr.Dataset | None, result: xr.Dataset) -> Scalars:
    """None where the run's labels are arbitrary, as two right runs may then differ."""
    if run is None or run.sizes["draw"] < LEAST_DRAWS:
        return {}
    if "feature" in run.coords and "features" in run:
        return dict(
            zip(run["feature"].values, np.moveaxis(run["features"].values, 2, 0), strict=True)
        )
    scalars = {}
    for name, values in ({} if "exchangeable" in result.attrs else run).items():
        ordered = values.transpose("chain", "draw", ...)
        labels, array = [ordered[dim].values for dim in ordered.dims[2:]], ordered.to_numpy()
        for index in np.ndindex(array.shape[2:]):
            key = ", ".join(str(own[place]) for own, place in zip(labels, index, strict=True))
            scalars[f"{name}[{key}]" if index else str(name)] = array[..., *index]
    return {name: each for name, each in scalars.items() if np.isfinite(each).all()}


def disagreement(ours: Scalars, theirs: Scalars, pairs: int) -> str | None:
    """The statistic in which two runs differ most, if chance does not explain that."""
    if not (names := [name for name in ours if name in theirs]):
        return None
    runs = [
        np.stack([each[name] for name in names], axis=-1, dtype=float) for each in (ours, theirs)
    ]
    pooled = np.vstack([np.concatenate(run) for run in runs])
    limits = np.quantile(pooled, [_CLIPPED, 1 - _CLIPPED], axis=0)
    if not (varies := limits[1] - limits[0] > 1e-9 * np.abs(limits[1])).any():
        return None
    clipped = [np.clip(run, *limits)[..., varies] for run in runs]
    moments = [np.dstack([run, np.abs(run - run.mean(axis=(0, 1)))]) for run in clipped]
    p_values = _p_values(*moments).reshape(2, -1)
    for moment, own in zip(("mean", "spread"), p_values, strict=True):
        if own.min() < DISAGREEMENT_LEVEL / (pairs * p_values.size):
            return f"{moment} of {np.array(names)[varies][own.argmin()]}"
    return None


def _p_values(first: Array, second: Array) -> Array:
    """Welch's test, with each run's ESS. If the two agree, they share the greater variance."""
    with np.errstate(all="ignore"):
        ess = np.array([by_feature(arviz().ess, run, method="mean") for run in (first, second)])
        variance = np.maximum(first.var(axis=(0, 1)), second.var(axis=(0, 1)))
        gap = np.abs(first.mean(axis=(0, 1)) - second.mean(axis=(0, 1)))
        t = gap / np.sqrt(variance * (1 / ess).sum(axis=0))
    return np.nan_to_num(2 * special.stdtr(ess.min(axis=0) / DRAWS_PER_DEGREE, -t), nan=1.0)
