"""From a model and its steps to the oracle that suits them."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm

from pymc_gapdiag.oracles.base import LOST, Oracle, Stream
from pymc_gapdiag.oracles.record import Record, Replay
from pymc_gapdiag.oracles.wrappers import Power

from . import chances, fit, tuning
from .compat import LOCK, complete_steps, flatten
from .grid import gridded
from .listed import Listed, OverSampler
from .listing import Lister, read_support
from .mixed import discrete_part
from .program import PROPORTIONAL
from .sampler import Sampler, Update
from .target import Target

_MAX_TABLE_SECONDS = 30.0
_SORTED = (
    "The components were sorted for this check; sort them too before you summarise single ones."
)


class Options(NamedTuple):
    """The user's choices, as for ``from_pymc``."""

    grid: Mapping[Any, Any] | None = None
    support: Mapping[Any, Any] | None = None
    exchangeable: Sequence[Any] | None = None
    reversible: bool | None = None


class Means(NamedTuple):
    """What the preparation may use."""

    stream: Stream
    cores: int = 1
    transitions: float = math.inf
    seconds: float = _MAX_TABLE_SECONDS


def build(
    model: pm.Model | None, step: Any, record: Record | None, options: Options, means: Means
) -> tuple[Oracle, list[Replay]]:
    """The oracle, and the recorded transitions to hold against it."""
    model = resolve_model(model)
    with LOCK:
        steps = complete_steps(model, step)
        tuning.refuse_known_memory(steps)
        target = Target(model, record, options.exchangeable)
        allowed = read_support(options.support, target)
        if record is not None:
            fit.check_statistics(record, steps, assumed=step is None)
        given = flatten([] if step is None else step)
        steps = private_copies(steps, given, model)
        tuned = tuning.tune(steps, target, record, means.stream, means.transitions)
        plan = None
        if target.layout.integer.all() and not target.symmetry and options.grid is None:
            plan = Lister(target, means.cores, means.seconds).plan(allowed)
        samplers = _samplers(tuned, target, plan and plan.listing.table, options.reversible)
        distinct = list(dict.fromkeys(samplers))
        oracle: Oracle = distinct[0]
        notes = tuned.notes
        if options.grid is not None:
            oracle = gridded(distinct[0], options.grid, allowed, means.cores)
        elif plan is not None:
            oracle = Listed(distinct[0], plan.listing)
            oracle.notes, oracle.details = plan.notes, plan.details
        elif (
            target.layout.integer.any() and not target.layout.integer.all() and not target.symmetry
        ):
            oracle = discrete_part(distinct[0], allowed, means.stream.rng, means.cores)
        if isinstance(oracle, OverSampler):
            oracle.add_variants(distinct[1:])
            notes += ("The chains were tuned differently, and the figures are of the slowest.",) * (
                len(distinct) > 1
            )
        details = {"tuning": tuned.summary}
        if target.symmetry:
            details["exchangeable"] = ", ".join(target.symmetry.names)
            notes += (_SORTED,)
        source = (
            "assumed" if step is None else "given" if len(given) == len(steps) else "given in part"
        )
        for each in {*oracle.variants(), *distinct}:
            each.steps_per_draw = record.thinning if record else 1
            each.notes = (*each.notes, *notes)
            each.details = {**each.details, **details, "step_source": source}
        replays = [] if record is None else _replays(oracle, samplers, tuned.known, record.thinning)
    if (
        oracle.steps_per_draw > 1
        and oracle.n_states
        and not oracle.reversible
        and len(distinct) == 1
    ):
        # The Poincaré constant says nothing about a power of a chain that is not reversible.
        oracle = Power(oracle, oracle.steps_per_draw)
    return oracle, replays


def resolve_model(model: Any) -> pm.Model:
    if model is None and pm.Model.get_context(error_if_none=False) is None:
        raise TypeError("There is no model: call this inside `with model:`, or pass model=.")
    if model is not None and not isinstance(model, pm.Model):
        raise TypeError(f"model must be a pymc.Model, got {type(model).__name__}.")
    return pm.modelcontext(model)


def private_copies(steps: list[Any], given: list[Any], model: pm.Model) -> list[Any]:
    """Copies of the user's steps. They share the model, which they only read."""
    shared = {id(each): each for each in (model, *model.value_vars, *model.basic_RVs)}
    with model:
        return [
            copy.deepcopy(step, dict(shared)) if any(step is each for each in given) else step
            for step in steps
        ]


def _samplers(
    tuned: tuning.Tuned, target: Target, table: Any, reversible: bool | None
) -> list[Sampler]:
    """One for each chain. Chains that were tuned alike share theirs."""
    made: dict[bytes, Sampler] = {}
    result = []
    for frozen in tuned.chains:
        for each in frozen:
            each.reset(np.random.default_rng(0))
        key = b"".join(
            np.round(np.log(each.step.scaling), 9).tobytes()
            for each in frozen
            if isinstance(each.step, pm.Metropolis)
        )
        if key not in made:
            updates = [Update(each, target) for each in frozen]
            bias = next(filter(None, (_known_bias(update, target) for update in updates)), None)
            for update in updates:
                if table and update.stage and chances.is_ill_conditioned(update.stage, *table):
                    update.stage = None
            made[key] = Sampler(target, updates, reversible)
            made[key].known_bias, made[key].n_chains = bias, 0
        made[key].n_chains += 1
        result.append(made[key])
    return result


def _known_bias(update: Update, target: Target) -> str | None:
    """The proportional proposal's fault shows in a single update, at any size of model."""
    if update.stage is None or update.stage.kind != PROPORTIONAL:
        return None
    row = target.layout.initial if target.run is None else target.run[0, -1]
    for column, count in zip(update.stage.columns[:50], update.stage.settings, strict=False):
        rows = np.tile(row, (int(count), 1))
        rows[:, column] = np.arange(count)
        if (shift := chances.proportional_bias(target.log_density(rows))) > 1e-6:
            name = next(each.name for each in target.layout.variables if column in each.positions)
            return (
                f'with proposal="proportional", one update of {name} shifts {shift:.2%} of its own '
                'conditional distribution (proposal="uniform" does not)'
            )
    return None


def _replays(
    oracle: Oracle, samplers: list[Sampler], known: list[bool], thinning: int
) -> list[Replay]:
    """Each chain against its own kernel, or else against each step whose tuning is known."""
    replays = []
    run = samplers[0].target.run
    assert run is not None
    for chain, (sampler, rows) in enumerate(zip(samplers, run, strict=True)):
        if (
            all(known)
            and isinstance(oracle, Listed)
            and oracle.cost == 1
            and oracle.run is not None
        ):
            states = oracle.run[chain]
            if np.any(states == LOST):
                raise ValueError(
                    "idata does not fit the model: some of its draws have zero probability."
                )
            kernel = next(each for each in oracle.variants() if each.parent is sampler)
            replays.append(Replay(kernel, states[:-1], states[1:], thinning))
        elif all(known):
            replays.append(Replay(sampler, rows[:-1], rows[1:], thinning))
        elif (
            thinning == 1
            and np.bincount(np.concatenate([each.columns for each in sampler.updates])).max() == 1
        ):
            before = rows[:-1]
            for update, usable in zip(sampler.updates, known, strict=True):
                after = before.copy()
                after[:, update.columns] = rows[1:, update.columns]
                replays += [
                    Replay(Sampler(sampler.target, [update], really=True), before, after, 1)
                ] * usable
                before = after
    return replays


def sample(
    model: Any,
    step: Any,
    draws: int,
    chains: int,
    rng: np.random.Generator,
    cores: int,
    progressbar: bool,
) -> Any:
    """The run that ``pm.sample`` would make, on copies of the user's steps."""
    model = resolve_model(model)
    with LOCK:
        given = flatten([] if step is None else step)
        if given:
            tuning.refuse_known_memory(complete_steps(model, step))
        copies = private_copies(given, given, model)
    return pm.sample(
        draws,
        chains=chains,
        step=copies or None,
        model=model,
        cores=cores,
        random_seed=rng,
        progressbar=progressbar,
        compute_convergence_checks=False,
    )
