"""A sampler that runs every step's own ``.step``, so that its cost is the one its user pays."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from pymc_gapdiag.oracles.base import Stream
from pymc_gapdiag.oracles.record import Record

from . import tuning
from .build import private_copies
from .compat import LOCK, complete_steps, flatten
from .frozen import Frozen
from .sampler import Sampler, Update
from .target import Target


def uncompiled(target: Target, steps: Iterable[Frozen]) -> Sampler:
    return Sampler(target, [Update(each, target, compilable=False) for each in steps])


def sampler_of_run(model: Any, step: Any, record: Record, rng: np.random.Generator) -> Sampler:
    """At the tuning that the run's first chain ended with."""
    with LOCK:
        given = flatten([] if step is None else step)
        steps = private_copies(complete_steps(model, step), given, model)
        target = Target(model, record, None)
        tuned = tuning.tune(steps, target, record, Stream(rng), math.inf)
        return uncompiled(target, tuned.chains[0])
