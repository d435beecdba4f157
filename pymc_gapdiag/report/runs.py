"""Plain arrays as ArviZ data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from pymc_gapdiag.bounds.evidence import Array

#: By name: the dimensions, and the values.
Group = Mapping[str, tuple[tuple[str, ...], Any]]


def to_arviz(
    groups: Mapping[str, Group], coords: Mapping[str, Array], attributes: Mapping[str, Any]
) -> xr.DataTree:
    """Dimensions without ``coords`` are counted from zero. The attributes go to the posterior."""
    datasets = {name: _dataset(group, coords) for name, group in groups.items()}
    datasets["posterior"].attrs.update(attributes)
    return xr.DataTree.from_dict(datasets)


def _dataset(group: Group, coords: Mapping[str, Array]) -> xr.Dataset:
    dataset = xr.Dataset(group)
    return dataset.assign_coords(
        {name: coords.get(str(name), np.arange(size)) for name, size in dataset.sizes.items()}
    )
