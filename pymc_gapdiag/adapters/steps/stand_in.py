"""The NUTS that made a run, as far as the run records it: its settings, and its kind of metric."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from pymc_gapdiag.adapters.compiled import metric
from pymc_gapdiag.adapters.compiled.metric import Metric
from pymc_gapdiag.adapters.model.density import Density
from pymc_gapdiag.oracles.base import Array
from pymc_gapdiag.oracles.record import Record

from .mass_matrix import Jitter

#: PyMC keeps its first mass matrix for this many steps of tuning.
FIRST_WINDOW = 101
#: About the length of nutpie's last window.
_FISHER_DRAWS = 300


def adopt_settings(step: Any, record: Record, depths: Array | None, accepted: Array | None) -> None:
    """``depths`` and ``accepted`` are the step's recorded tree depths and acceptance rates."""
    if depths is not None:
        deepest = int(depths.max())
        # NumPyro and BlackJAX do not say when a tree was cut short, but then most are the deepest.
        capped = np.any(record.statistics.get("reached_max_treedepth", False)) or (
            record.external_sampler and np.mean(depths == deepest) > 0.9
        )
        if deepest > step.max_treedepth or (capped and deepest):
            step.max_treedepth = deepest
    if not record.external_sampler:
        return
    settings = _nutpie(record).get("settings", {})
    step.max_treedepth = settings.get("maxdepth", step.max_treedepth)
    step.early_max_treedepth = min(step.early_max_treedepth, step.max_treedepth)
    step.Emax = settings.get("max_energy_error", step.Emax)
    if share := settings.get("adapt_options", {}).get("step_size_settings", {}).get("jitter"):
        step._step_rand = Jitter(share)
    if accepted is not None:
        step.target_accept = float(np.clip(np.nanmean(accepted), 0.1, 0.995))


def metrics(
    record: Record, tuning_steps: int, rows: Array, columns: Array, density: Density
) -> Iterator[tuple[str, Metric]]:
    """The mass matrices that a chain may have had, by kind, the likeliest first."""
    draws, described = rows[:, columns], _nutpie(record)
    if record.external_sampler == "nutpie" and density.has_gradient():
        some = rows[:: max(len(rows) // _FISHER_DRAWS, 1)]
        sides = some[:, columns], np.nan_to_num(density.gradients(some)[1][:, columns])
        options = described.get("settings", {}).get("adapt_options", {})
        options = options.get("mass_matrix_options", {})
        if described.get("adaptation") in ("low_rank", "flow"):
            limits = options.get("gamma", 1e-5), options.get("eigval_cutoff", 2.0)
            yield "low-rank", metric.fisher_low_rank(*sides, *limits)
        elif options.get("use_grad_based_estimate", True):
            yield "diagonal", metric.fisher_diagonal(*sides)
        else:
            yield "diagonal", metric.of_variances(draws)
        return
    if tuning_steps <= FIRST_WINDOW:
        yield "identity", metric.identity(draws)
    yield "diagonal", metric.of_variances(draws)
    if len(draws) > 2 * len(columns):
        yield "dense", metric.of_covariance(draws)


def _nutpie(record: Record) -> dict[str, Any]:
    return json.loads(record.attributes.get("inference_library_settings", "{}"))
