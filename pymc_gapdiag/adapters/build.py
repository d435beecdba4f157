"""From a model and its steps to the oracle that suits them."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pymc as pm

from pymc_gapdiag.oracles import clock
from pymc_gapdiag.oracles.base import Array, Oracle, Stream
from pymc_gapdiag.oracles.record import Record, Transitions
from pymc_gapdiag.oracles.wrappers import Power

from .compat import LOCK, is_unverified
from .finite.discrete_part import discrete_part
from .finite.grid import gridded
from .finite.tabulated import OverSampler, Tabulated
from .finite.truncation import Truncation, read_support
from .model.target import Target
from .options import Options
from .steps import run_fit, tuning
from .steps.assignment import private_steps, resolve_model
from .steps.frozen import Frozen
from .steps.sampler import Sampler
from .steps.transitions import recorded_transitions
from .steps.update import Update

#: For a table that the user did not ask for, unless a time limit says otherwise.
_TABLE_SECONDS = 30.0
_SORTED = (
    "The components were sorted for this check; sort them too before you summarise single ones."
)
_SLOWEST = "The chains were tuned differently, and the figures are of the slowest."
_UNVERIFIED = (
    "The code of {} in PyMC {} is not one that this release has verified, so it ran as a user's "
    "step would: more slowly, and not taken to be reversible."
)
_NO_TABLE = "There was no time to tabulate the density; a larger max_time allows it."


class Means(NamedTuple):
    """What the preparation may use."""

    stream: Stream
    cores: int = 1
    tuning_transitions: float = math.inf
    tuning_seconds: float = math.inf
    table_seconds: float = math.inf


def build(
    model: pm.Model | None, step: Any, record: Record | None, options: Options, means: Means
) -> tuple[Oracle, list[Transitions]]:
    """The oracle, and the recorded transitions to hold against it."""
    model, thinning = resolve_model(model), record.thinning if record else 1
    with LOCK:
        with clock.stopped():
            steps = private_steps(model, step)
        target = Target(model, record, options.exchangeable)
        allowed = read_support(options.support, target)
        if record is not None:
            run_fit.check_statistics(record, steps.methods, assumed=step is None)
            run_fit.check_recorded_density(
                record, steps.methods, target.layout, target.run, target.log_density
            )
        with clock.within(means.tuning_seconds):
            tuned = tuning.tune(
                steps.methods, target, record, means.stream, means.tuning_transitions
            )
        oracle, samplers = _measurable(_samplers(tuned, target, options), allowed, options, means)
        _annotate(oracle, samplers, tuned, steps.source, thinning)
        replays = (
            list(recorded_transitions(oracle, samplers, tuned.known, thinning)) if record else []
        )
    if thinning > 1 and oracle.n_states and not oracle.reversible:
        # The Poincaré constant says nothing about a power of a chain that is not reversible.
        oracle = Power(oracle, thinning)
    return oracle, replays


def _samplers(tuned: tuning.Tuned, target: Target, options: Options) -> list[Sampler]:
    """One for each chain. Chains that were tuned alike share theirs."""
    keys, made = [_scales(frozen) for frozen in tuned.chains], {}
    for key, frozen in dict(zip(keys, tuned.chains, strict=True)).items():
        updates = [
            Update(each, target, compiling="all" if options.grid else "discrete") for each in frozen
        ]
        made[key] = Sampler(target, updates, options.reversible)
        made[key].known_bias = next(filter(None, map(Update.known_bias, updates)), None)
        made[key].n_chains = keys.count(key)
    return [made[key] for key in keys]


def _scales(frozen: list[Frozen]) -> bytes:
    metropolis = [each for each in frozen if isinstance(each.step, pm.Metropolis)]
    return b"".join(np.round(np.log(each.setting("scaling")), 9).tobytes() for each in metropolis)


def _measurable(
    samplers: list[Sampler], allowed: Mapping[int, Array], options: Options, means: Means
) -> tuple[Oracle, list[Sampler]]:
    """The first chain's sampler on a finite space, if one can be had, or else as it is."""
    first, target = samplers[0], samplers[0].target
    unasked = options.grid is None and means.table_seconds == math.inf
    try:
        with clock.within(_TABLE_SECONDS if unasked else means.table_seconds):
            if options.grid is not None:
                return gridded(first, options.grid, allowed, means.cores), samplers
            if target.symmetry or not target.layout.integer.any():
                return first, samplers
            if not target.layout.integer.all():
                return discrete_part(first, allowed, means.stream.rng, means.cores), samplers
            return _listed(samplers, allowed, means.cores)
    except clock.OutOfTime:
        first.notes = (_NO_TABLE,)
        return first, samplers


def _listed(
    samplers: list[Sampler], allowed: Mapping[int, Array], cores: int
) -> tuple[Oracle, list[Sampler]]:
    if (plan := Truncation(samplers[0].target, cores).plan(allowed)) is None:
        return samplers[0], samplers
    suited = [update.suits(*plan.listing.table) for update in samplers[0].updates]
    on_table = {each: each.compiling_only(suited) for each in set(samplers)}
    oracle = Tabulated(on_table[samplers[0]], plan.listing)
    oracle.notes, oracle.details = plan.notes, plan.details
    return oracle, [on_table[each] for each in samplers]


def _annotate(
    oracle: Oracle, samplers: list[Sampler], tuned: tuning.Tuned, source: str, thinning: int
) -> None:
    """Give the oracle its other tunings, and all of them what the result has to say."""
    first, *others = dict.fromkeys(samplers)
    notes, details = tuned.notes, {**tuned.details, "step_source": source}
    if isinstance(oracle, OverSampler) and others:
        oracle.add_variants(others)
        notes += (_SLOWEST,)
    if changed := {
        each.frozen.name: 0 for each in first.updates if is_unverified(each.frozen.step)
    }:
        notes += (_UNVERIFIED.format(" and ".join(changed), pm.__version__),)
    if symmetry := first.target.symmetry:
        details["exchangeable"] = ", ".join(symmetry.names)
        notes += (_SORTED,)
    for each in {*oracle.variants(), *samplers}:
        each.steps_per_draw = thinning
        each.notes, each.details = (*each.notes, *notes), {**each.details, **details}
