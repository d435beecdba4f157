"""Whether samplers are of one model, as far as their results and runs tell."""

import itertools
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from .intervals import is_surrogate
from .storage import group_of, run_of

#: What is known of a model, by a phrase that names it in an error.
Traits = dict[str, Any]


def require_one_model(samplers: Mapping[Any, Traits]) -> None:
    for (name, ours), (other, theirs) in itertools.combinations(samplers.items(), 2):
        for trait in ours:
            if trait in theirs and not _agree(ours[trait], theirs[trait]):
                raise ValueError(
                    f"{name!r} and {other!r} are samplers of different models: they differ in "
                    f"{trait}. Pass check_models=False to compare them all the same."
                )


def count_traits(n_states: float | None, density_known: bool) -> Traits:
    """States of no mass are counted where the density is unknown, so those counts stand apart."""
    if n_states is None or math.isnan(n_states):
        return {}
    states = "states of positive mass" if density_known else "states"
    return {f"the number of {states}": int(n_states)}


def result_traits(result: xr.Dataset) -> Traits:
    traits: Traits = {}
    if "run_variables" in result.attrs:
        traits["their variables"] = set(json.loads(result.attrs["run_variables"]))
    # A cut or a surrogate depends on the run.
    if is_surrogate(result) or "cut" in result.attrs:
        return traits
    least = result.attrs["log_pi_min"]
    # A reducible chain has many stationary laws.
    if math.isfinite(least) and result["t_rel_lower"] < math.inf:
        traits["the least probability of a state"] = least
    return traits | count_traits(result.attrs["n_states"], math.isfinite(least))


def run_traits(source: Any) -> Traits:
    if (posterior := run_of(source)) is None:
        return {}
    traits: Traits = {
        f"the shape of {name}": [
            size for dim, size in values.sizes.items() if dim not in ("chain", "draw")
        ]
        for name, values in posterior.items()
    }
    for group in ("observed_data", "constant_data"):
        data: Any = group_of(source, group) or {}
        traits |= {f"the data {name}": values.to_numpy() for name, values in data.items()}
    return traits


def _agree(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, set):
        # One run may hold derived variables that the other lacks.
        return ours <= theirs or theirs <= ours
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if ours.shape != theirs.shape or "f" not in ours.dtype.kind + theirs.dtype.kind:
        return np.array_equal(ours, theirs)
    return bool(np.allclose(ours, theirs, rtol=1e-5, atol=1e-6, equal_nan=True))
