"""The ``mixing`` group of ArviZ data: storing it, and finding it again."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from .display import readable

GROUP = "mixing"
SCHEMA_VERSION = 1


def group_of(idata: Any, name: str) -> xr.Dataset | None:
    if name not in idata:
        return None
    group = idata[name]
    return group.to_dataset() if isinstance(group, xr.DataTree) else group


def posterior_of(idata: Any) -> xr.Dataset:
    posterior = group_of(idata, "posterior") if isinstance(idata, Mapping) else None
    if not isinstance(posterior, xr.Dataset) or not {"chain", "draw"} <= set(posterior.dims):
        raise TypeError(
            "idata must be the result of pm.sample, with a posterior of chains and draws; "
            f"got {type(idata).__name__}."
        )
    return posterior


def seal(idata: Any, names: Iterable[str]) -> dict[str, str]:
    """Attributes that tie a result to the draws of these variables."""
    posterior, digest, names = posterior_of(idata), hashlib.sha256(), list(names)
    for name in names:
        values = (
            posterior[name].transpose("chain", "draw", ...).to_numpy()
            if name in posterior
            else np.empty(0)
        )
        digest.update(repr(values.shape).encode() + values.astype("<f4").tobytes())
    return {"run_variables": json.dumps(names), "run_digest": digest.hexdigest()[:32]}


def describe_run(idata: Any, names: Iterable[str]) -> dict[str, Any]:
    """Attributes for a result: its seal, and what the run cost."""
    attributes: dict[str, Any] = dict(seal(idata, names))
    posterior = posterior_of(idata)
    if "sampling_time" in posterior.attrs:
        attributes["sampling_time"] = float(posterior.attrs["sampling_time"])
        attributes["seconds_per_draw"] = attributes["sampling_time"] / _draws_paid_for(posterior)
    return attributes


def _draws_paid_for(posterior: xr.Dataset) -> float:
    """The sampling time covers tuning too, and the steps that were thinned or sliced off since."""
    kept = posterior["draw"].to_numpy()
    thinning = kept[1] - kept[0] if len(kept) > 1 else 1
    steps = posterior.attrs.get("tuning_steps", 0) + kept[-1] + thinning
    return float(posterior.sizes["chain"] * steps / thinning)


def store(idata: Any, result: xr.Dataset) -> None:
    if isinstance(idata, xr.DataTree):
        idata[GROUP] = result
        return
    if GROUP in idata:
        delattr(idata, GROUP)
    idata.add_groups({GROUP: result})


def result_of(source: Any) -> xr.Dataset:
    """A result itself, or the one stored in ``idata`` if it still fits its draws."""
    result = _find(source)
    if (schema := result.attrs.get("schema_version", 0)) > SCHEMA_VERSION:
        raise ValueError(
            f"The result has schema version {schema}, which needs a newer pymc_gapdiag."
        )
    if run_of(source) is not None and not _fits(result, source):
        raise ValueError(
            "The stored mixing result no longer fits idata, whose draws have changed since. "
            "Call check_mixing(idata) again."
        )
    return readable(result.compute())


def run_of(source: Any) -> xr.Dataset | None:
    """The posterior that comes with a result, if any does."""
    return group_of(source, "posterior") if _has_groups(source) else None


def _has_groups(source: Any) -> bool:
    return isinstance(source, Mapping) and not isinstance(source, xr.Dataset)


def _find(source: Any) -> xr.Dataset:
    if isinstance(source, xr.DataTree) and "schema_version" in source.attrs:
        source = source.to_dataset()
    found = group_of(source, GROUP) if _has_groups(source) else source
    if found is None and _has_groups(source):
        raise ValueError("idata has no mixing group. Call check_mixing(idata) first.")
    if not isinstance(found, xr.Dataset) or "verdict" not in found:
        raise TypeError(
            "Expected a result of check_mixing or mixing_bounds, or idata; "
            f"got {type(source).__name__}."
        )
    return found


def _fits(result: xr.Dataset, idata: Any) -> bool:
    if "run_digest" not in result.attrs:
        return True
    names = json.loads(result.attrs["run_variables"])
    return seal(idata, names)["run_digest"] == result.attrs["run_digest"]
