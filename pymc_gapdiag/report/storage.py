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


def whole(idata: Any) -> Any:
    """The groups that a bare posterior stands for: its tree, if it still hangs in one."""
    if isinstance(idata, xr.DataTree) and not idata.children:
        if idata.parent is not None and idata.name == "posterior":
            return idata.parent
        return {idata.name or "posterior": idata.to_dataset()} if idata.data_vars else idata
    if isinstance(idata, xr.DataArray) and idata.name is not None:
        idata = idata.to_dataset(promote_attrs=True)
    return {"posterior": idata} if isinstance(idata, xr.Dataset) else idata


def group_of(idata: Any, name: str) -> xr.Dataset | None:
    if name not in idata:
        return None
    group = idata[name]
    group = group.to_dataset() if isinstance(group, xr.DataTree) else group
    return _by_chain_and_draw(group) if isinstance(group, xr.Dataset) else group


def _by_chain_and_draw(group: xr.Dataset) -> xr.Dataset:
    """Undo a stacking, and the selection of a single chain or draw."""
    if "draw" not in group.coords and "draw" not in group.dims:
        return group
    if stacked := [name for name in group["draw"].dims if name != "draw"]:
        count = group.sizes[stacked[0]]
        if stacked[0] in group.indexes and group.indexes[stacked[0]].is_unique:
            group = group.unstack(stacked)
        if group.sizes.get("chain", 1) * group.sizes.get("draw", 0) != count:
            raise ValueError(
                "idata holds a selection of stacked draws, which is no run of a sampler. Pass the "
                "result of pm.sample itself; to shorten it, use idata.sel(draw=slice(...))."
            )
    if missing := [name for name in ("chain", "draw") if name not in group.dims]:
        group = group.expand_dims(missing)
    return group


def posterior_of(idata: Any) -> xr.Dataset:
    groups = whole(idata)
    posterior = group_of(groups, "posterior") if isinstance(groups, Mapping) else None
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
        with np.errstate(over="ignore"):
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
    """A posterior by itself has no place for the result."""
    if isinstance(idata := whole(idata), xr.DataTree):
        idata[GROUP] = result


def result_of(source: Any) -> xr.Dataset:
    """A result itself, or the one stored in ``idata`` if it still fits its draws."""
    if isinstance(source, xr.DataTree) and source.name == "posterior" and source.parent:
        source = source.parent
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
    if found is None and _has_groups(source) and group_of(source, "repair") is not None:
        raise ValueError(
            "These draws were mixed by repair. They are no Markov chain, and so get no verdict; "
            "their group 'repair' has the masses, and the ESS that those are good for."
        )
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
