"""The user's model and steps, as ``pm.sample`` would take them, and never changed by us."""

import copy
import functools
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from pymc.step_methods.arraystep import PopulationArrayStepShared
from pymc.step_methods.compound import BlockedStep, CompoundStep, flatten_steps
from pymc.step_methods.hmc.integration import CpuLeapfrogIntegrator
from pytensor.graph.traversal import ancestors

from pymc_gapdiag.adapters.compat import LOCK, complete_steps, take_apart
from pymc_gapdiag.adapters.model.bambi_fit import is_bambi, pymc_model_of
from pymc_gapdiag.adapters.model.layout import Layout
from pymc_gapdiag.adapters.model.memory import Memory

from .frozen import has_tuning_off

NOT_MARKOV = (
    "{} cannot be measured: its next draw depends on {}, and not on the current point alone, so "
    "it is no Markov chain on the model's variables."
)
#: Where PyMC's steps hold their compiled functions, and those functions' inputs.
_FUNCTIONS = ("fs", "delta_logp", "_logp_dlogp_func", "shared")


class Steps(NamedTuple):
    #: Private ones, in the order in which they run.
    methods: list[Any]
    #: "assumed", "given" or "given in part".
    source: str


def resolve_model(model: Any) -> pm.Model:
    if is_bambi(model):
        return pymc_model_of(model)
    if model is None and pm.Model.get_context(error_if_none=False) is None:
        raise TypeError("There is no model: call this inside `with model:`, or pass model=.")
    if model is not None and not isinstance(model, pm.Model):
        raise TypeError(f"model must be a pymc.Model or a bambi.Model, got {type(model).__name__}.")
    return pm.modelcontext(model)


def checked_steps(model: pm.Model, step: Any) -> list[Any]:
    """``step=`` as a list. Refuses what is no step of the model, or no Markov chain."""
    given = [] if step is None else list(step) if isinstance(step, list | tuple) else [step]
    for each in given:
        if not isinstance(each, BlockedStep | CompoundStep):
            raise TypeError(
                f"step must be an instance of a PyMC step method, or a list of them; got {each!r}."
            )
        if strangers := [variable for variable in each.vars if variable not in model.value_vars]:
            raise ValueError(
                f"The step {type(each).__name__} belongs to another model: its variable "
                f"{strangers[0].name} is not one of this model's."
            )
    _refuse_known_memory(given)
    return given


def is_step_of(model: pm.Model, value: Any) -> bool:
    """Whether it is one of the model's steps, or a list that begins with one."""
    step = value[0] if isinstance(value, list | tuple) and value else value
    return isinstance(step, BlockedStep | CompoundStep) and step.vars[0] in model.value_vars


def _refuse_known_memory(steps: list[Any]) -> None:
    for step in (part for each in steps for part in flatten_steps(each)):
        name = type(step).__name__
        if isinstance(step, PopulationArrayStepShared | pm.DEMetropolisZ) or name == "PGBART":
            raise ValueError(NOT_MARKOV.format(name, "a population or a history"))


def private_steps(model: pm.Model, step: Any, memory: Memory) -> Steps:
    """Copies of the given steps, and PyMC's choice for the other variables."""
    given = _copies(checked_steps(model, step), model)
    layout = memory.recall("layout", lambda: Layout(model))
    complete = functools.partial(complete_steps, model, given, layout.point(layout.initial))
    completed = (
        complete() if given else _copies(memory.recall("steps", complete), model, _FUNCTIONS)
    )
    _refuse_known_memory(completed)
    source = "given" if len(completed) == len(given) else "given in part" if given else "assumed"
    return Steps(
        take_apart(completed[0] if len(completed) == 1 else CompoundStep(completed)), source
    )


def _copies(steps: list[Any], model: pm.Model, sharing: tuple[str, ...] = ()) -> list[Any]:
    """They share the model, which they only read, and any attributes that are named."""
    parts = [part for step in steps for part in flatten_steps(step)]
    named = [getattr(part, name, None) for part in parts for name in sharing]
    # An op that wraps a local function cannot be copied.
    ops = [each.owner.op for each in ancestors([*model.basic_RVs, *model.potentials]) if each.owner]
    read = (model, *model.value_vars, *model.basic_RVs, *ops, *named)
    shared = {id(each): each for each in read}
    with model:
        copies = [copy.deepcopy(step, dict(shared)) for step in steps]
    for part in (part for step in copies for part in flatten_steps(step)):
        # An integrator holds its function in a closure, so a copy would still call the original,
        # and never see the other steps' variables move.
        if isinstance(old := getattr(part, "integrator", None), CpuLeapfrogIntegrator):
            part.integrator = type(old)(old._potential, part._logp_dlogp_func)
    return copies


def sample(
    model: Any,
    step: Any,
    draws: int,
    chains: int,
    rng: np.random.Generator,
    cores: int,
    progressbar: bool,
    **options: Any,
) -> tuple[Any, list[Any] | None]:
    """The run that ``pm.sample`` or Bambi would make, and the steps to judge it by."""
    run = model.fit if is_bambi(model) else functools.partial(pm.sample, model=resolve_model(model))
    model = resolve_model(model)
    with LOCK:
        given = checked_steps(model, step)
        copies = _copies(given, model)
        idata = run(
            draws,
            chains=chains,
            step=list(copies) or None,
            cores=cores,
            random_seed=rng,
            progressbar=progressbar,
            compute_convergence_checks=False,
            **options,
        )
    # A step with its tuning off is taken as it stands, and on one core PyMC has tuned its copy.
    pairs = zip(given, copies, strict=True)
    return idata, [ran if has_tuning_off(own) else own for own, ran in pairs] or None
