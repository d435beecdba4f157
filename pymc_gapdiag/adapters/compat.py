"""What we use of PyMC that is not public, and which versions of that code we know."""

import ast
import functools
import hashlib
import inspect
import os
import sys
import textwrap
import threading
from typing import Any

import pymc as pm
from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
from pymc.step_methods import metropolis
from pymc.step_methods.compound import BlockedStep, CompoundStep
from pymc.step_methods.hmc import nuts

from .steps.deferred import DeferredGradient

#: PyTensor's compiler, its functions and PyMC's steps all keep state, so threads take turns.
LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )

_HAMILTONIAN = (
    "step",
    "astep",
    "_hamiltonian_step",
    "integrator._step",
    "integrator.compute_state",
)
#: The methods that make up each step that we compile, take apart or hold to be reversible.
_TRANSITION_METHODS = {
    pm.BinaryGibbsMetropolis: ("step", "astep"),
    pm.BinaryMetropolis: ("step", "astep"),
    pm.CategoricalGibbsMetropolis: (
        "step",
        "astep",
        "astep_unif",
        "astep_prop",
        "metropolis_proportional",
    ),
    pm.Metropolis: ("step", "astep", "proposal_dist.__call__"),
    pm.Slice: ("step", "astep"),
    pm.HamiltonianMC: _HAMILTONIAN,
    pm.NUTS: _HAMILTONIAN,
    CompoundStep: ("step",),
}
#: The functions that those methods call, by the module of the step.
_HELPERS = {
    metropolis: ("metrop_select", "sample_except"),
    nuts: ("_Tree.extend", "_Tree._build_subtree", "_Tree._single_step"),
}

#: Fingerprints of that code in PyMC 6.4.0 to 6.5.2.
_VERIFIED = (
    "096c6f183d7b 0efdda45d29e 10b18d908e1d 16f78af27a40 30fb7f8f0eed 36260b3df5c4 3e1c43f66e90 "
    "4f58da275ca9 5a22dfb7e9e7 674bd30da62f 6c67679a7157 710775ce2f64 77859bf1c5ed 7c60c8f0fce9 "
    "800b0518b008 8673466b5da6 8777c6394f4d 8da2f49a4130 ac8f1389924b ae83e7e54f9b cc48b0c8dae7 "
    "ccab0bf762e3 d51f954e7cfe dfb8538cdb8d e2cd1fecb71b e5ab637a2edd ff7ff5c6c7d1 "
)


def class_of(step: BlockedStep) -> type:
    """The step of pymc-extras for Markov chains is PyMC's categorical one, set up another way."""
    kind = type(step)
    of_extras = kind.__module__.startswith("pymc_extras.")
    if of_extras and kind.__name__ == "DiscreteMarkovChainGibbsMetropolis":
        return pm.CategoricalGibbsMetropolis
    return kind


def is_verified(step: BlockedStep) -> bool:
    """Whether a step runs exactly the code of a version that we know."""
    return class_of(step) in _TRANSITION_METHODS and set(fingerprints(step)) <= set(
        _VERIFIED.split()
    )


def is_unverified(step: BlockedStep) -> bool:
    """Whether a step is PyMC's own and one that we know, but in a version that we do not."""
    return class_of(step) in _TRANSITION_METHODS and not is_verified(step)


def fingerprints(step: BlockedStep) -> list[str]:
    """One for each function that takes part in the step's transition."""
    module = sys.modules[class_of(step).__module__]
    named = [(step, name) for name in _TRANSITION_METHODS[class_of(step)]]
    named += [(module, name) for name in _HELPERS.get(module, ())]
    found = (
        functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), owner)
        for owner, name in named
    )
    return [_fingerprint(getattr(function, "__code__", None)) for function in found]


@functools.lru_cache(maxsize=64)
def _fingerprint(code: Any) -> str:
    """A hash of the code, blind to comments and layout."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(code)))
    except OSError, SyntaxError, TypeError:
        return "no source"
    return hashlib.sha256(ast.unparse(tree).encode()).hexdigest()[:12]


def complete_steps(model: pm.Model, given: list[Any], point: dict[str, Any]) -> list[Any]:
    """The steps that ``pm.sample`` would run, in order."""
    steps, selected = assign_step_methods(model, list(given) or None)
    options = {}
    if pm.NUTS in selected:
        options["nuts"] = {"logp_dlogp_func": DeferredGradient(model, selected[pm.NUTS], point)}
    completed = instantiate_steppers(
        model, steps, selected, step_kwargs=options, initial_point=point
    )
    return completed if isinstance(completed, list) else [completed]


def take_apart(step: Any) -> list[Any]:
    """A compound that we do not know, such as a subclass, may do anything and stays whole."""
    if type(step) is CompoundStep and is_verified(step):
        return [leaf for part in step.methods for leaf in take_apart(part)]
    return [step]
