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
            f"idata must be the result of pm.sample, with a posterior of chains and draws; got {type(idata).__name__}."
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


def store(idata: Any, result: xr.Dataset) -> None:
    if isinstance(idata, xr.DataTree):
        idata[GROUP] = result
        return
    if GROUP in idata:
        delattr(idata, GROUP)
    idata.add_groups({GROUP: result})


def result_of(source: Any) -> xr.Dataset:
    """A result itself, or the one stored in ``idata`` if it still fits its draws."""
    if isinstance(source, xr.DataTree) and "verdict" in source.data_vars:
        source = source.to_dataset()
    if isinstance(source, xr.Dataset) and "verdict" in source:
        result = source
    elif not isinstance(source, Mapping) or isinstance(source, xr.Dataset):
        raise TypeError(
            f"Expected a result of check_mixing or mixing_bounds, or idata; got {type(source).__name__}."
        )
    elif (stored := group_of(source, GROUP)) is None:
        raise ValueError("idata has no mixing group. Call check_mixing(idata) first.")
    else:
        result = stored
    if result.attrs.get("schema_version", 0) > SCHEMA_VERSION:
        raise ValueError(
            f"The result has schema version {result.attrs['schema_version']}, which needs a newer pymc_gapdiag."
        )
    if (
        result is not source
        and "run_digest" in result.attrs
        and seal(source, json.loads(result.attrs["run_variables"]))["run_digest"]
        != result.attrs["run_digest"]
    ):
        raise ValueError(
            "The stored mixing result no longer fits idata, whose draws have changed since. Call check_mixing(idata) again."
        )
    return readable(result.compute())
