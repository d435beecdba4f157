"""ArviZ data as plain arrays."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from pymc_gapdiag.oracles.record import REPAIRED, Record, recorded_name
from pymc_gapdiag.report.storage import group_of, posterior_of, whole

#: Groups that only an approximation leaves behind.
_APPROXIMATIONS = {
    "pathfinder": "a Pathfinder approximation",
    "fit": "a Laplace approximation or another fitted normal",
    "optimizer_result": "an optimizer's result",
}
_FORWARD_DRAWS = ("prior", "prior_predictive", "posterior_predictive", "predictions")
_NUTPIE_SIGNS = {"logp", "maxdepth_reached", "depth"}


def read(idata: Any) -> Record:
    idata = whole(idata)
    if isinstance(idata, Mapping) and (kind := _not_a_chain(idata)):
        raise ValueError(
            f"idata holds {kind}, and no Markov chain, so there is no mixing to check. Pass the "
            "result of pm.sample."
        )
    posterior, statistics = posterior_of(idata), group_of(idata, "sample_stats")
    n_chains, n_draws = posterior.sizes["chain"], posterior.sizes["draw"]
    if n_chains == 0 or n_draws == 0:
        raise ValueError("idata holds no draws.")
    spacing = np.unique(np.diff(posterior["draw"].to_numpy()))
    if len(spacing) > 1 or np.any(spacing < 1) or np.any(spacing % 1):
        raise ValueError(
            "The draws in idata are not evenly spaced in time, so they are no single run of a"
            " sampler."
        )
    if statistics is not None and {"chain", "draw"} <= set(statistics.dims):
        statistics = statistics.sel(chain=posterior["chain"], draw=posterior["draw"])
    data = [group_of(idata, name) for name in ("constant_data", "observed_data")]
    attributes = {**posterior.attrs, "has_statistics": statistics is not None}
    by_draw = {} if statistics is None else _in_usual_layout(_by_draw(statistics))
    if statistics is not None and set(by_draw) >= _NUTPIE_SIGNS:
        attributes |= _nutpie_attributes(statistics.attrs)
        by_draw = {recorded_name(name): values for name, values in by_draw.items()}
        by_draw["lp"] = by_draw.pop("logp")
    return Record(
        _by_draw(posterior),
        by_draw,
        {
            str(name): values.to_numpy()
            for group in data
            if group is not None
            for name, values in group.items()
        },
        attributes,
        n_chains,
        n_draws,
        int(spacing[0]) if len(spacing) else 1,
    )


def _not_a_chain(idata: Mapping) -> str | None:
    """What ``idata`` holds, if it shows that no Markov chain made it."""
    if "posterior" not in idata:
        drawn = [name.replace("_", " ") for name in _FORWARD_DRAWS if name in idata]
        return f"independent draws ({', '.join(drawn)})" if drawn else None
    attributes = posterior_of(idata).attrs
    if REPAIRED.items() <= attributes.items():
        return "the draws that repair mixed from several runs"
    statistics = set(group_of(idata, "sample_stats") or ())
    if statistics >= {"beta", "log_marginal_likelihood"}:
        return "the particles of sequential Monte Carlo"
    # pm.sample times every run, and ArviZ renames that attribute when it joins runs.
    if statistics or any(str(name).endswith("sampling_time") for name in attributes):
        return None
    if kind := next((kind for name, kind in _APPROXIMATIONS.items() if name in idata), None):
        return f"draws from {kind}"
    if attributes.get("inference_library") == "pymc":
        return (
            "draws that pm.sample did not make (those of a variational fit such as ADVI, of SMC, "
            "of the prior or of a predictive distribution)"
        )
    return None


def _nutpie_attributes(of_statistics: Mapping[str, Any]) -> dict[str, Any]:
    """nutpie describes its run on ``sample_stats``, and ``nutpie.sample`` nowhere else."""
    described = of_statistics.get("inference_library_settings", "{}")
    found = {
        "inference_library": "nutpie",
        "inference_library_settings": described,
        "tuning_steps": json.loads(described).get("settings", {}).get("num_tune"),
    }
    return {name: value for name, value in found.items() if value is not None}


def _by_draw(group: Any) -> dict[str, np.ndarray]:
    return {
        str(name): values.transpose("chain", "draw", ...).to_numpy()
        for name, values in group.items()
        if {"chain", "draw"} <= set(values.dims)
    }


def _in_usual_layout(statistics: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A ``ZarrTrace`` numbers each step's statistics, where other runs give each step a column."""
    usual, by_step = {}, defaultdict[str, dict[int, np.ndarray]](dict)
    for name, values in statistics.items():
        if numbered := re.fullmatch(r"sampler_(\d+)__(.+)", name):
            by_step[recorded_name(numbered[2])][int(numbered[1])] = values
        else:
            usual[name] = values
    for name, steps in by_step.items():
        columns = [each.reshape(*each.shape[:2], -1) for _, each in sorted(steps.items())]
        joined = np.concatenate(columns, axis=2)
        usual[name] = joined[..., 0] if joined.shape[2] == 1 else joined
    return usual
