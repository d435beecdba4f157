"""What differs between versions of PyMC, and what we use of it that is not public."""

import ast
import functools
import hashlib
import inspect
import os
import textwrap
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
from pymc.step_methods import metropolis
from pymc.step_methods.compound import BlockedStep, CompoundStep

#: PyTensor's compiler, its functions and PyMC's steps all keep state, so threads take turns.
LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )

#: The methods that make up each step that has a compiled kernel.
_TRANSITION_METHODS = {
    pm.BinaryGibbsMetropolis: ("step", "astep"),
    pm.BinaryMetropolis: ("step", "astep"),
    pm.CategoricalGibbsMetropolis: ("step", "astep_unif", "astep_prop", "metropolis_proportional"),
    pm.Metropolis: ("step", "astep"),
}

#: Fingerprints of the code that the kernels were checked against: PyMC 5.28.5 and 6.5.1.
_VERIFIED = (
    "096c6f183d7b 16f78af27a40 36260b3df5c4 3e1c43f66e90 4f58da275ca9 77859bf1c5ed "
    "7c60c8f0fce9 800b0518b008 8673466b5da6 ac8f1389924b cc48b0c8dae7 ccab0bf762e3 "
    "d51f954e7cfe dfb8538cdb8d e2cd1fecb71b e5ab637a2edd "
)


def is_verified(step: BlockedStep) -> bool:
    """Whether a step runs exactly the code that its compiled kernel imitates."""
    return type(step) in _TRANSITION_METHODS and set(fingerprints(step)) <= set(_VERIFIED.split())


def fingerprints(step: BlockedStep) -> list[str]:
    """One for each function that takes part in the step's transition."""
    names = _TRANSITION_METHODS[type(step)]
    functions = [getattr(step, name) for name in dict.fromkeys([*names, "astep"])]
    functions += [metropolis.metrop_select, metropolis.sample_except]
    if type(step) is pm.Metropolis:
        functions.append(type(step.proposal_dist).__call__)
    return [_fingerprint(getattr(function, "__func__", function)) for function in functions]


@functools.lru_cache(maxsize=64)
def _fingerprint(function: Callable) -> str:
    """A hash of the code, blind to comments and layout."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function.__code__)))
    except (AttributeError, OSError, SyntaxError):
        return "no source"
    return hashlib.sha256(ast.unparse(tree).encode()).hexdigest()[:12]


def complete_steps(model: pm.Model, step: Any) -> list[BlockedStep]:
    """The steps that ``pm.sample`` would run, in order, with compounds taken apart."""
    given = [] if step is None else list(step) if isinstance(step, list | tuple) else [step]
    for each in given:
        if not isinstance(each, BlockedStep | CompoundStep):
            raise TypeError(
                f"step must be an instance of a PyMC step method, or a list of them; got {each!r}."
            )
        for variable in each.vars:
            if variable not in model.value_vars:
                raise ValueError(
                    f"The step {type(each).__name__} belongs to another model: its variable "
                    f"{variable.name} is not one of this model's."
                )
    completed = instantiate_steppers(model, *assign_step_methods(model, given or None))
    return flatten(completed)


def flatten(step: Any) -> list[BlockedStep]:
    """A subclass of ``CompoundStep`` may do anything, and stays whole."""
    if isinstance(step, list | tuple) or type(step) is CompoundStep:
        return [leaf for part in getattr(step, "methods", step) for leaf in flatten(part)]
    return [step]


def reseed(step: BlockedStep, rng: np.random.Generator) -> None:
    if hasattr(step, "setup_chain"):
        step.setup_chain(rng, 0, 1)
    else:
        step.set_rng(rng)


def numba_function(inputs: list, output: Any) -> Callable:
    """A graph without shared variables as a function that numba code can call."""
    return pm.compile(inputs, output, mode="NUMBA", on_unused_input="ignore").vm.jit_fn
