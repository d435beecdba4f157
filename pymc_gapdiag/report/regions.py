"""The regions that a check found: as a table, and as starts for a new run."""

import json
import numbers
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_gapdiag.bounds.evidence import Array
from pymc_gapdiag.results.thresholds import MINOR_MASS

from .storage import result_of


def regions(result: Any) -> pd.DataFrame:
    """Every region that :func:`check_mixing` found, heaviest first.

    Parameters
    ----------
    result : xarray.Dataset or DataTree
        A result, or ``idata`` that holds one.

    Returns
    -------
    pandas.DataFrame
        ``mass`` with its range, ``share_of_draws``, and a typical point under the model's own
        names. The masses are estimates unless the posterior was tabulated, and are shares of what
        was found. A variable that is named like one of those columns gets a trailing underscore.

    Examples
    --------
    >>> import pymc as pm, pymc_gapdiag as gd
    >>> with pm.Model():
    ...     x = pm.NormalMixture("x", [0.3, 0.7], [0, 30], 1, initval=0)
    ...     idata = pm.sample(random_seed=1, progressbar=False)
    ...     result = gd.check_mixing(idata, random_seed=1, progressbar=False)
    >>> gd.regions(result)["mass"].round(1).tolist()
    [0.7, 0.3]
    """
    found = _with_regions(result)
    table = pd.DataFrame(
        {name: found[f"region_{name}"] for name in ("mass", "mass_lower", "mass_upper")}
    )
    table["share_of_draws"] = found["region_occupancy"].mean("run_chain")
    names = [f"{name}_" if name in table else name for name in found["quantity"].to_numpy()]
    points = pd.DataFrame(found["region_typical"].to_numpy(), columns=names)
    return pd.concat([table, points], axis=1).rename_axis("region")


def initvals(result: Any, chains: int = 4) -> list[dict[str, Array]]:
    """Starts for ``pm.sample(initvals=...)``, in the regions that hold the mass.

    Each region of real mass gets a chain as far as they go, and the others go by mass. Pass
    ``init="adapt_diag"`` too, since PyMC's default jitter may throw a chain out of a narrow region.

    Parameters
    ----------
    result : xarray.Dataset or DataTree
        A result, or ``idata`` that holds one. No model is needed.
    chains : int

    Returns
    -------
    list of dict
        One for each chain. Where several regions hold real mass, chains that cannot pass between
        them will not follow their masses; :func:`repair` sees to that.
    """
    if isinstance(chains, bool) or not isinstance(chains, numbers.Integral) or chains < 1:
        raise ValueError(f"chains must be a whole number of at least 1, got {chains!r}.")
    found = _with_regions(result)
    if "region_start" not in found:
        raise ValueError("The result is not of a PyMC model, so it holds no initial values.")
    masses = found["region_mass"].to_numpy()
    masses = masses[: max(np.count_nonzero(masses >= MINOR_MASS), 1)][:chains]
    counts = np.ones(len(masses), dtype=int)
    for _ in range(chains - len(masses)):
        counts[(masses / (counts + 0.5)).argmax()] += 1
    variables = json.loads(found.attrs["free_variables"])
    starts = found["region_start"].to_numpy()[np.repeat(np.arange(len(counts)), counts)]
    return [as_initvals(start, variables) for start in starts]


def as_initvals(values: Array, variables: dict[str, Any]) -> dict[str, Array]:
    """``variables`` gives each name's shape and type. One that has no value is left to PyMC."""
    pieces = np.split(
        values, np.cumsum([np.prod(shape, dtype=int) for shape, _ in variables.values()])
    )
    return {
        name: piece.reshape(shape).astype(dtype)
        for (name, (shape, dtype)), piece in zip(variables.items(), pieces, strict=False)
        if not np.isnan(piece).any()
    }


def _with_regions(source: Any) -> xr.Dataset:
    result = result_of(source)
    if result["verdict"].item() == "biased":
        raise ValueError("The sampler is biased, so no regions were looked for. Fix it first.")
    if "region_mass" not in result:
        raise ValueError(
            "The result holds no regions. Those come from check_mixing, once it has searched a run "
            "or tabulated its posterior; a result of version 0.1 has to be checked again."
        )
    return result
