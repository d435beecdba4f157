"""Does this ``idata`` come from this model and these steps?"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pymc as pm
from pymc.backends.arviz import find_constants, find_observations
from pymc.step_methods.compound import flatten_steps
from pytensor.graph.traversal import ancestors

from pymc_gapdiag.adapters.compat import is_verified
from pymc_gapdiag.adapters.model.layout import Layout, Values, flatten
from pymc_gapdiag.oracles.base import Array
from pymc_gapdiag.oracles.record import Record, recorded_name

#: Dropped or added on the way from a step to ``idata``, in one version or another.
_INCIDENTAL = {"lp", "warning", "tune", "in_warmup", "divergences", "log_likelihood"}
_INCIDENTAL |= {f"warning_{part}" for part in ("type", "message", "level", "step")}
_BUILT_IN_SIGNS = {"scaling", "p_jump", "tree_depth", "nstep_in", "lambda", "path_length"}
_PROBED_DRAWS = 100
_MAX_EXACT = 2**53
#: Of the draws, that back-transforming may have rounded onto a bound.
_ROUNDED_SHARE = 0.02
_MARGINALIZED = " If you sampled a marginalized model, pass that one."
_BAMBI = (
    " Bambi shifts the intercept and drops the offsets after sampling, so its posterior is not that"
    " of its PyMC model. Pass the bambi.Model itself as model=."
)


def _misfit(record: Record, fault: str, advice: str = "") -> ValueError:
    if record.attributes.get("modeling_interface") == "bambi":
        advice = _BAMBI
    return ValueError(f"idata does not fit the model: {fault}.{advice}")


def free_draws(record: Record, model: pm.Model, layout: Layout) -> Values:
    """The draws of the free variables, with the chains end to end."""
    draws = {}
    for variable in layout.variables:
        if variable.name not in record.draws:
            raise _misfit(
                record,
                f"its posterior has no variable {variable.name}",
                " Was it sampled from another version of the model? All free variables are needed, "
                "so do not leave any out with var_names." + _MARGINALIZED,
            )
        values = record.draws[variable.name]
        if values.shape[2:] != variable.user_shape:
            raise ValueError(
                f"idata does not fit the model: {variable.name} has shape {values.shape[2:]} "
                f"there, and {variable.user_shape} in the model."
            )
        if (
            values.dtype.kind not in "iubf"
            or not np.isfinite(values).all()
            or (variable.integer and np.any(values % 1))
        ):
            kind = "whole" if variable.integer else "finite"
            raise ValueError(
                f"idata does not fit the model: the draws of {variable.name} are not all {kind}"
                " numbers."
            )
        if variable.integer and np.abs(values).max(initial=0) > _MAX_EXACT:
            raise ValueError(
                f"{variable.name} has draws beyond 2**53, which double precision cannot hold."
            )
        draws[variable.name] = values.reshape(-1, *variable.user_shape)
    if summed_out := sorted(_recovered(record) & set(draws)):
        raise ValueError(
            f"idata does not fit the model: {summed_out[0]} was not sampled, but recovered "
            "afterwards by recover_marginals. Pass the marginalized model as model=."
        )
    _check_strangers(record, model, draws)
    _check_data(record, model)
    return draws


def _recovered(record: Record) -> set[str]:
    """``recover_marginals`` draws the summed-out variables, and puts their log chances beside."""
    return {
        name
        for name, values in record.draws.items()
        if (chances := record.draws.get(f"lp_{name}")) is not None
        and values.dtype.kind in "iub"
        and chances.shape[:-1] == values.shape
    }


def _marginalized(outputs: list) -> set[str]:
    """The variables that pymc-extras has summed out. Its newer versions leave no ``lp_``."""
    ops = {each.owner.op for each in ancestors(outputs) if each.owner}
    return {
        name
        for op in ops
        if hasattr(op, "marginalized_name")
        for name in (op.marginalized_name, *_marginalized(op.inner_outputs))
    }


def _check_strangers(record: Record, model: pm.Model, draws: Values) -> None:
    """A variable that the model lacks may be derived from the draws, but not free."""
    known = {*model.named_vars, *(value.name for value in model.value_vars), *_recovered(record)}
    known |= _marginalized(model.basic_RVs)
    strangers = [
        name
        for name in record.draws
        if name not in known and record.draws[name].dtype.kind in "iubf"
    ]
    if strangers:
        _, first, twin = np.unique(flatten(draws), axis=0, return_index=True, return_inverse=True)
    for name in strangers:
        values = record.draws[name].reshape(len(twin), -1)
        if not np.allclose(values, values[first[twin]], equal_nan=True):
            raise ValueError(
                f"idata does not fit the model: {name} was sampled too, and the model has no such"
                " variable."
            )


def _check_data(record: Record, model: pm.Model) -> None:
    observed = find_observations(model)
    if record.data and (missing := [name for name in observed if name not in record.data]):
        raise ValueError(f"idata does not fit the model: it has no observed data for {missing[0]}.")
    for name, value in (observed | find_constants(model)).items():
        if name in record.data:
            stored, current = np.ravel(record.data[name]), np.ravel(value)
            if stored.shape != current.shape or not np.allclose(
                stored, current, rtol=1e-6, atol=0, equal_nan=True
            ):
                raise ValueError(
                    f"idata does not fit the model: the data {name} differ from those it was "
                    "sampled with. Was pm.set_data called since?"
                )


def possible_run(run: Array, layout: Layout, log_density: Callable[[Array], Array]) -> Array:
    """Check the density along a run. A draw that was rounded onto a bound is moved just inside."""
    for variable in layout.variables:
        if (lost := np.isinf(run[..., variable.columns]).any(axis=2).mean()) > _ROUNDED_SHARE:
            raise ValueError(
                f"{lost:.0%} of the draws of {variable.name} are rounded onto its bound, so idata "
                "does not show where the sampler was. Give it a prior with less mass next to that "
                "bound."
            )
    run = np.nan_to_num(run, nan=np.nan, posinf=36.0, neginf=-36.0)
    undefined, spared = np.isnan(run), 0 if layout.integer.all() else _ROUNDED_SHARE
    impossible = np.isinf(log_density(_probed(run)))
    if undefined.any(axis=2).mean() > _ROUNDED_SHARE or impossible.mean() > spared:
        raise ValueError(
            "idata does not fit the model: some of its draws have zero probability or a NaN log"
            " density."
        )
    return np.where(undefined, np.nanmedian(run, axis=(0, 1)), run) if undefined.any() else run


def check_recorded_density(
    record: Record,
    steps: Sequence[Any],
    layout: Layout,
    run: Any,
    log_density: Callable[[Array], Array],
) -> None:
    """Hold the densities that the steps recorded, or their ratios, against the model's."""
    # A user's step may return no statistics, and then leaves the density of the one before it.
    earlier_steps = steps[:-1] if is_verified(steps[-1]) else ()
    for step in (each for each in earlier_steps if type(each) in (pm.NUTS, pm.HamiltonianMC)):
        recorded = statistic_of(record, steps, step, "lp")
        if recorded is not None and np.ptp(np.nan_to_num(recorded)) > 0:
            raise ValueError(
                f"idata does not fit the step: {type(step).__name__} recorded the log density, so "
                "no step ran after it. Pass the steps in the order that pm.sample was given or, if "
                "variables were recovered afterwards, the marginalized model."
            )
    for step, before, after in _own_moves(record, steps, layout, run):
        moved = (before != after).any(axis=2)
        # A compound keeps the density of its last step alone.
        if type(step) in (pm.NUTS, pm.HamiltonianMC) and step is steps[-1]:
            # After a rejection, HamiltonianMC records the density of the proposal.
            recorded, usable = statistic_of(record, steps, step, "lp"), moved
            if recorded is None or not usable.any():
                continue
            heights = log_density(_probed(after[usable][None]))
            # NumPyro's is the potential energy, whose sign only some converters change.
            signs = (1, -1) if record.external_sampler == "numpyro" else (1,)
            gaps = [heights - sign * _probed(recorded[:, 1:][usable][None]) for sign in signs]
            gaps = [gap - np.median(gap) for gap in gaps]
        elif type(step) is pm.Metropolis and len(step.enum_dims) == 1 == record.thinning:
            if (recorded := statistic_of(record, steps, step, "accept")) is None:
                continue
            ratios = recorded[:, 1:]
            if not (usable := moved & (ratios > 0) & (ratios < 1)).any():
                continue
            heights, earlier = (log_density(_probed(at[usable][None])) for at in (after, before))
            gaps = [heights - earlier - np.log(_probed(ratios[usable][None]))]
        else:
            continue
        if min(np.median(np.abs(gap)) for gap in gaps) > 0.01 + 1e-5 * np.median(np.abs(heights)):
            raise _misfit(
                record,
                "the log density of its draws is not the one that the sampler recorded",
                " Was the model changed since, or were the steps given in another order?",
            )


def _own_moves(
    record: Record, steps: Sequence[Any], layout: Layout, run: Array
) -> Iterator[tuple[Any, Array, Array]]:
    """Each step, with the rows before and after its part in each draw, where they can be told."""
    columns = [layout.columns_of(step) for step in steps]
    if np.bincount(np.concatenate(columns)).max() > 1:
        return
    before = run[:, :-1]
    for step, own in zip(steps, columns, strict=True):
        after = before.copy()
        after[..., own] = run[:, 1:, own]
        if record.thinning == 1 or step is steps[-1]:
            yield step, before, after
        before = after


def statistic_of(record: Record, steps: Sequence[Any], step: Any, name: str) -> Array | None:
    """A step's statistic by chain and draw. Steps that share a statistic each have a column."""
    parts = (part for each in steps for part in flatten_steps(each))
    sharing = [part for part in parts if name in statistic_names(part)]
    if step not in sharing or name not in record.statistics:
        return None
    values = record.statistics[name].reshape(record.n_chains, record.n_draws, -1)
    if values.shape[2] != len(sharing):
        raise ValueError(
            f"idata does not fit the step: it records {name} for {values.shape[2]} step(s), not "
            f"{len(sharing)}. Pass the step that pm.sample was given as step=."
        )
    return values[..., sharing.index(step)]


def _probed(by_chain_and_draw: Array) -> Array:
    values = by_chain_and_draw.reshape(-1, *by_chain_and_draw.shape[2:])
    return values[np.linspace(0, len(values) - 1, min(_PROBED_DRAWS, len(values))).astype(int)]


def statistic_names(step: Any) -> list[str]:
    return [recorded_name(name) for declared in step.stats_dtypes for name in declared]


def check_statistics(record: Record, steps: Sequence[Any], assumed: bool) -> None:
    """The statistics in ``idata`` betray most steps other than the ones at hand."""
    if not record.statistics and any("diverging" in statistic_names(step) for step in steps):
        raise ValueError(
            "idata has no sample_stats, so nothing shows that NUTS made its draws, or whether it "
            "diverged. Pass the whole result of pm.sample and, if it was given one, its step=."
        )
    if record.external_sampler:
        if not all(isinstance(step, pm.NUTS) for step in steps):
            raise ValueError(
                f"idata does not fit the step: it was sampled by {record.external_sampler}, "
                f"which runs NUTS alone.{_MARGINALIZED}"
            )
        return
    expected = {name for step in steps for name in statistic_names(step)} - _INCIDENTAL
    present = set(record.statistics) - _INCIDENTAL
    unexpected = (present if assumed else present & _BUILT_IN_SIGNS) - expected
    # Without any statistics, they were either dropped or never written; the transitions will tell.
    absent = expected - present if present or record.attributes.get("has_statistics") else set()
    if unexpected or absent:
        names = " + ".join(type(step).__name__ for step in steps)
        fault = (
            f"records {', '.join(sorted(unexpected))}"
            if unexpected
            else f"lacks {', '.join(sorted(absent))}"
        )
        raise ValueError(
            f"idata does not fit the step: its sample_stats {fault}, unlike a run of {names}. "
            "Pass the step that pm.sample was given as step=."
        )
