"""ArviZ data as plain arrays, from PyMC 5's ``InferenceData`` or PyMC 6's ``DataTree``."""

import re
from collections import defaultdict
from typing import Any

import numpy as np

from .oracles.record import Record, recorded_name
from .report.storage import group_of, posterior_of


def read(idata: Any) -> Record:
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
    return Record(
        _by_draw(posterior),
        {} if statistics is None else _in_usual_layout(_by_draw(statistics)),
        {
            str(name): values.to_numpy()
            for group in data
            if group is not None
            for name, values in group.items()
        },
        {**posterior.attrs, "has_statistics": statistics is not None},
        n_chains,
        n_draws,
        int(spacing[0]) if len(spacing) else 1,
    )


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
