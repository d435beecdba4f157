"""Findings as an ``xarray.Dataset`` that survives netCDF and zarr."""

import json
import math
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from pymc_gapdiag.bounds.evidence import Bounds
from pymc_gapdiag.bounds.returns import ReturnCurve
from pymc_gapdiag.results.decision import Decision
from pymc_gapdiag.results.findings import Diagnostics, Findings, FoundRegion, Reach, Witness
from pymc_gapdiag.results.goal import Goal
from pymc_gapdiag.results.verdicts import Scope

from . import reason, validity, wording
from .bulk import bulk_fields
from .display import MixingResult
from .storage import SCHEMA_VERSION

_LIBRARIES = ("pymc-gapdiag", "pymc", "numba", "numpy", "scipy")
_VERSIONS = {f"{name.replace('-', '_')}_version": version(name) for name in _LIBRARIES}
_REPORTED = ("t_rel_lower", "t_rel_upper", "t_mix_lower", "t_mix_upper")


def to_dataset(
    findings: Findings, decision: Decision, goal: Goal, attributes: Mapping[str, Any]
) -> xr.Dataset:
    """The result of one check. ``attributes`` record how it was asked for."""
    own = findings.scope is Scope.SAMPLER
    scalars = {
        "verdict": str(decision.verdict),
        "reason": reason.explain(decision, findings, goal),
        "causes": ",".join(decision.causes),
        **{name: getattr(findings.whole, name) for name in _REPORTED},
        "t_rel_core_lower": findings.core.t_rel_lower,
        "t_rel_core_upper": findings.core.t_rel_upper,
        "ess_floor": goal.ess(findings.judged.tau_upper) if own else math.nan,
        "ess_ceiling": goal.ess(findings.judged.tau_lower) if own else math.nan,
        "draws_needed": reason.draws_needed(findings, goal) if own else math.nan,
        "gap_kind": "absolute" if findings.chain.reversible else "poincare",
        "scope": str(findings.scope),
        "minor_trap": findings.minor_trap,
        "judged_on_core": findings.judged_on_core,
        "n_transitions": findings.n_transitions,
    }
    if not own:
        # A surrogate that mixes fast says nothing of the user's sampler.
        scalars["t_mix_upper"] = math.inf
    parts = [
        scalars,
        bulk_fields(findings.bulk),
        _intervals("estimator", findings.by_estimator, _REPORTED),
        _intervals("surrogate", findings.alternatives, _REPORTED[:2]),
        _history(findings),
        _curve(findings.curve) if findings.curve else {},
        _witness(findings.witness) if findings.witness else {},
        _starts(findings.starts) if findings.starts else {},
        _regions(findings.regions) if findings.regions else {},
        _diagnostics(findings.diagnostics) if findings.diagnostics else {},
        validity.fields(findings.step_test, findings.divergences),
        {name: value for name, value in findings.details.items() if not isinstance(value, str)},
    ]
    return MixingResult(
        {name: value for part in parts for name, value in part.items()},
        attrs={
            "schema_version": SCHEMA_VERSION,
            "step_methods": findings.name,
            "unit": findings.unit,
            "steps_per_draw": findings.chain.steps_per_draw,
            "n_states": findings.n_states,
            "log_pi_min": findings.chain.log_pi_min,
            **vars(goal),
            **attributes,
            **{name: value for name, value in findings.details.items() if isinstance(value, str)},
            **({"free_variables": json.dumps(findings.free_variables)} if findings.regions else {}),
            **_VERSIONS,
        },
    )


def _intervals(dimension: str, labelled: Mapping[str, Bounds], names: tuple[str, ...]) -> dict:
    if not labelled:
        return {}
    figures = {
        f"{dimension}_{name}": (dimension, [getattr(bounds, name) for bounds in labelled.values()])
        for name in names
    }
    return {dimension: list(map(str, labelled)), **figures}


def _history(findings: Findings) -> dict:
    names = ("round_transitions", "round_t_rel_lower", "round_t_rel_upper")
    return {
        name: ("round", list(values))
        for name, values in zip(names, zip(*findings.history, strict=True), strict=False)
    }


def _curve(curve: ReturnCurve) -> dict:
    best = curve.t_rel_upper.min()
    return {
        "path_length": curve.lengths,
        "ucpi_excess": ("path_length", curve.excess),
        "ucpi_excess_upper": ("path_length", curve.excess_upper),
        "ucpi_t_rel_upper": ("path_length", curve.t_rel_upper),
        "ucpi_lambda_upper": 1 - 1 / best,
    }


def _witness(witness: Witness) -> dict:
    both = ("region", "feature")
    parts = {
        "region": ["A", "B"],
        "feature": list(witness.feature_names),
        "witness_description": ("region", [wording.region(witness, side) for side in (0, 1)]),
        "witness_mean": (both, witness.mean),
        "witness_sd": (both, witness.sd),
        "witness_mode": (both, witness.mode),
        "witness_telling": (
            "feature",
            np.isin(np.arange(len(witness.feature_names)), wording.contrast(witness)),
        ),
        "witness_mass": ("region", witness.mass),
        "witness_mass_kind": witness.mass_kind,
    }
    if witness.occupancy.size:
        parts["witness_occupancy"] = (("region", "run_chain"), witness.occupancy)
    return parts


def _starts(starts: Reach) -> dict:
    return {
        "n_starts": starts.followed,
        "missed_basin_upper": starts.missed_basin_upper,
        "n_restarts": starts.restarts,
        "n_returned": starts.returned,
    }


def _regions(regions: Sequence[FoundRegion]) -> dict:
    dims = dict.fromkeys(("mass", "mass_lower", "mass_upper"), ())
    axes = (
        dims
        | dict.fromkeys(("mean", "sd", "typical"), ("quantity",))
        | {"occupancy": ("run_chain",)}
    )
    axes |= {} if regions[0].start is None else {"start": ("free_value",)}
    return {"quantity": list(regions[0].feature_names)} | {
        f"region_{name}": (
            ("found_region", *own),
            np.array([getattr(e, name) for e in regions], float),
        )
        for name, own in axes.items()
    }


def _diagnostics(diagnostics: Diagnostics) -> dict:
    return {
        "r_hat_max": diagnostics.r_hat,
        "ess_bulk_min": diagnostics.ess_bulk,
        "ess_slowest_estimate": diagnostics.ess_slowest,
    }
