"""From a model and its steps to the oracles that suit them."""

import functools
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm

from pymc_gapdiag.oracles import clock
from pymc_gapdiag.oracles.base import Array, Stream
from pymc_gapdiag.oracles.record import Record, Transitions
from pymc_gapdiag.oracles.references import Divergent
from pymc_gapdiag.oracles.subject import Kernel, Subject, Variables
from pymc_gapdiag.runtime import shares
from pymc_gapdiag.runtime.allowance import Allowance
from pymc_gapdiag.runtime.simulator import Simulator

from .climber import climber_of
from .compat import LOCK, is_unverified
from .finite.discrete_part import discrete_part
from .finite.grid import gridded
from .finite.tabulated import OverSampler, Tabulated
from .finite.truncation import Truncation, read_support
from .model.bambi_fit import is_bambi
from .model.memory import Memory
from .model.quantities import LogLikelihood, likelihood_obstacle
from .model.target import Target
from .options import Options
from .references.alternation import suspects_in
from .references.finer import finer
from .steps import mass_matrix, run_fit, tuning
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
_SELECTED = "Nothing was judged but {}, and regions that agree there count as one."
_SLOWEST = "The chains were tuned differently, and the figures are of the slowest."
_UNVERIFIED = (
    "The code of {} in PyMC {} is not one that this release has verified, so it ran as a user's "
    "step would: more slowly, and not taken to be reversible."
)
_NO_TABLE = "There was no time to tabulate the density; a larger max_time allows it."


def build(
    model: pm.Model | None,
    step: Any,
    record: Record | None,
    options: Options,
    simulator: Simulator,
    allowance: Allowance,
) -> tuple[Subject, list[Transitions]]:
    """What is to be checked, and the recorded transitions to hold against it."""
    bambi = model if is_bambi(model) else None
    model, thinning = resolve_model(model), record.thinning if record else 1
    with LOCK:
        memory = Memory.of(model)
        with clock.stopped():
            steps = private_steps(model, step, memory)
        gradient = any(map(mass_matrix.may_compile, steps.methods))
        target = Target(model, memory, record, options.exchangeable, gradient=gradient, bambi=bambi)
        with clock.stopped():
            target.select(model, options.var_names, options.group)
        if target.selection and (options.grid is not None or options.support is not None):
            raise ValueError(
                "With var_names= or group= the space is searched and never listed, so grid= and "
                "support= do not apply."
            )
        allowed = read_support(options.support, target)
        if record is not None:
            run_fit.check_statistics(record, steps.methods, assumed=step is None)
            run_fit.check_recorded_density(
                record, steps.methods, target.layout, target.run, target.log_density
            )
        stream, part = Stream(simulator.rng()), allowance.split(shares.TUNING)
        with part.timed():
            tuned = tuning.tune(steps.methods, target, record, stream, part.transitions)
        simulator.spent += stream.spent
        samplers = _samplers(tuned, target, options)
        bias = next(filter(None, map(Update.known_bias, samplers[0].updates)), None)
        subject = Subject(samplers[0], target.run, known_bias=bias)
        try:
            with _for_the_table(allowance, options).timed():
                listed, samplers = _listed(samplers, allowed, options, stream.rng, simulator.cores)
        except clock.OutOfTime:
            listed, subject = None, subject.with_notes(_NO_TABLE)
        if isinstance(listed, str):
            subject = subject.with_notes(no_surrogate=listed)
        kernels = _by_tuning(listed, samplers, thinning) if isinstance(listed, Kernel) else ()
        for sampler in samplers:
            sampler.steps_per_draw = thinning
        climber, variables = functools.partial(climber_of, samplers[0]), _variables(target)
        subject = replace(
            subject, sampler=samplers[0], kernels=kernels, variables=variables, climber=climber
        )
        subject = _with_references(subject, samplers[0], record)
        if not (likelihood_obstacle(model) or options.group == "log_likelihood"):
            subject = replace(
                subject, log_likelihood=functools.partial(_log_likelihood, model, target)
            )
        subject = _annotated(subject, samplers[0], tuned, steps.source)
        made = recorded_transitions(subject, samplers, tuned.known, thinning) if record else ()
        return subject, list(made)


def _log_likelihood(model: pm.Model, target: Target) -> LogLikelihood:
    with LOCK, clock.stopped():
        return LogLikelihood(model, target.layout)


def _variables(target: Target) -> Variables:
    layout = target.layout
    types = {each.name: (each.user_shape, each.dtype) for each in layout.variables}
    return Variables(types, layout.feature_names, layout.user_rows, target.states, layout.from_user)


def _samplers(tuned: tuning.Tuned, target: Target, options: Options) -> list[Sampler]:
    """One for each chain. Chains that were tuned alike share theirs."""
    keys, made = [_scales(frozen) for frozen in tuned.chains], {}
    for key, frozen in dict(zip(keys, tuned.chains, strict=True)).items():
        updates = [Update(each, target) for each in frozen]
        made[key] = Sampler(target, updates, options.reversible)
    return [made[key] for key in keys]


def _scales(frozen: list[Frozen]) -> bytes:
    metropolis = [each for each in frozen if isinstance(each.step, pm.Metropolis)]
    return b"".join(np.round(np.log(each.setting("scaling")), 9).tobytes() for each in metropolis)


def _for_the_table(allowance: Allowance, options: Options) -> Allowance:
    """Under a budget the clock has no say, so that the result does not depend on the cores."""
    unasked = options.grid is None and allowance.seconds == allowance.transitions == math.inf
    return allowance.capped(seconds=_TABLE_SECONDS) if unasked else allowance.split(shares.TABLE)


def _listed(
    samplers: list[Sampler],
    allowed: Mapping[int, Array],
    options: Options,
    rng: np.random.Generator,
    cores: int,
) -> tuple[Kernel | str | None, list[Sampler]]:
    """The first chain's sampler on a finite space, or why a mixed model has no surrogate."""
    first, target = samplers[0], samplers[0].target
    if options.grid is not None:
        return gridded(first, options.grid, allowed, cores), samplers
    if target.symmetry or target.selection or not options.listed or not target.layout.integer.any():
        return None, samplers
    if not target.layout.integer.all():
        return discrete_part(first, allowed, rng, cores), samplers
    if (plan := Truncation(target, cores).plan(allowed)) is None:
        return None, samplers
    suited = [update.suits(*plan.listing.table) for update in first.updates]
    on_table = {each: each.compiling_only(suited) for each in set(samplers)}
    kernel = Kernel(Tabulated(on_table[first], plan.listing), **plan.cut)
    return kernel, [on_table[each] for each in samplers]


def _by_tuning(first: Kernel, samplers: list[Sampler], thinning: int) -> tuple[Kernel, ...]:
    listed = first.base
    assert isinstance(listed, OverSampler)
    listed.steps_per_draw = thinning
    return tuple(
        replace(
            first,
            base=listed if sampler is samplers[0] else listed.with_sampler(sampler),
            rows=sampler.target.run,
            n_chains=count,
            power=1 if listed.reversible else thinning,
        )
        for sampler, count in Counter(samplers).items()
    )


def _with_references(subject: Subject, sampler: Sampler, record: Record | None) -> Subject:
    subject = replace(subject, suspects=suspects_in(sampler))
    if record is None or "diverging" not in record.statistics:
        return subject
    # With several Hamiltonian steps, each has statistics of its own.
    flags = np.reshape(record.statistics["diverging"], (record.n_chains, record.n_draws, -1))
    rates = np.asarray(record.statistics.get("acceptance_rate", np.ones(flags.shape)), dtype=float)
    rates = np.nan_to_num(rates.reshape(*flags.shape[:2], -1)).min(axis=2)
    run = subject.run
    assert run is not None
    if flags.any() and (names := sampler.target.layout.near_their_bounds(np.concatenate(run))):
        subject = subject.with_notes(near_bound=", ".join(names))
    return replace(subject, divergent=Divergent(flags.any(axis=2), rates, finer(sampler)))


def _annotated(subject: Subject, sampler: Sampler, tuned: tuning.Tuned, source: str) -> Subject:
    """With what the result has to say of the steps."""
    notes, details = tuned.notes, {**tuned.details, "step_source": source}
    if len(subject.kernels) > 1:
        notes += (_SLOWEST,)
    steps = (update.frozen for update in sampler.updates)
    if changed := dict.fromkeys(each.name for each in steps if is_unverified(each.step)):
        notes += (_UNVERIFIED.format(" and ".join(changed), pm.__version__),)
    if selection := sampler.target.selection:
        details["judged"] = selection.label
        notes += (_SELECTED.format(selection.label),)
    if sampler.target.bambi:
        details["modeling_interface"] = "bambi"
    if symmetry := sampler.target.symmetry:
        details["exchangeable"] = ", ".join(symmetry.names)
        notes += (_SORTED,)
    exact = all(map(all, tuned.known))
    subject = replace(subject, is_the_runs=exact, tuning_cut_short=tuned.cut_short)
    return subject.with_notes(*notes, **details)
