"""PyMC's own Metropolis steps as data: which sites move, how, and in what order."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
from pymc.step_methods import metropolis

from pymc_gapdiag.adapters.compat import class_of, is_verified
from pymc_gapdiag.adapters.model.box import Box
from pymc_gapdiag.adapters.model.layout import Layout
from pymc_gapdiag.oracles.base import Array

#: Site by site: flip a bit, draw another category, do so in proportion, or jump by a rounded draw.
FLIP, CATEGORY, PROPORTIONAL, JUMP = range(4)
#: Site by site: shift a continuous value.
SHIFT = 4
#: All sites in one proposal.
FLIP_BLOCK, JUMP_BLOCK = range(5, 7)

NORMAL, UNIFORM, CAUCHY, LAPLACE = range(4)
#: PyMC's symmetric proposals, under which a Metropolis update is reversible.
PROPOSALS = {
    metropolis.NormalProposal: NORMAL,
    metropolis.UniformProposal: UNIFORM,
    metropolis.CauchyProposal: CAUCHY,
    metropolis.LaplaceProposal: LAPLACE,
}
_COMPILED = (
    pm.BinaryGibbsMetropolis,
    pm.BinaryMetropolis,
    pm.CategoricalGibbsMetropolis,
    pm.Metropolis,
)


class Stage(NamedTuple):
    """One step method."""

    kind: int
    columns: Array
    shuffled: bool
    #: Per site, the chance of proposing a flip, the number of categories, or the jump's scale.
    settings: Array
    law: int = NORMAL
    #: Steps between rescalings of the jumps in a warm-up; zero for never.
    tune_interval: int = 0
    #: The stage's variables, if their sites are independent given all other variables.
    independent: tuple[str, ...] = ()

    @property
    def blocked(self) -> bool:
        return self.kind >= FLIP_BLOCK

    @property
    def preserves_target(self) -> bool:
        """PyMC's proportional proposal divides by a renormalised probability, and does not."""
        return self.kind != PROPORTIONAL

    @property
    def reversible(self) -> bool:
        return self.preserves_target and (self.shuffled or self.blocked or len(self.columns) == 1)

    def reversed(self) -> Stage:
        return self._replace(columns=self.columns[::-1], settings=self.settings[::-1])


class Program(NamedTuple):
    """Stages in the flat form that the kernels read."""

    #: Per stage: kind, first site, end of its sites, whether shuffled, law.
    stages: Array
    columns: Array
    settings: Array
    #: The limits of each column. Beyond them the density is zero.
    low: Array
    high: Array

    @classmethod
    def of(cls, stages: Sequence[Stage], limits: Box) -> Program:
        ends = np.cumsum([len(stage.columns) for stage in stages])
        table = [
            (stage.kind, end - len(stage.columns), end, stage.shuffled, stage.law)
            for stage, end in zip(stages, ends, strict=True)
        ]
        return cls(
            np.array(table, dtype=np.int64),
            np.concatenate([stage.columns for stage in stages]).astype(np.uint32),
            np.concatenate([stage.settings for stage in stages]).astype(float),
            *(np.array(limit, dtype=float) for limit in limits),
        )


def stage_of(step: Any, layout: Layout, limits: Box) -> Stage | None:
    """The step as a stage, or None unless a kernel would be the very same chain."""
    columns = layout.columns_of(step)
    if not (isinstance(step, _COMPILED) and is_verified(step)):
        return None
    if not layout.integer[columns].all():
        in_doubles = all(each.dtype == pytensor.config.floatX == "float64" for each in step.vars)
        stage = _metropolis(step, columns) if type(step) is pm.Metropolis and in_doubles else None
        return stage and stage._replace(kind=SHIFT)
    if type(step) is pm.Metropolis:
        return _metropolis(step, columns)
    if class_of(step) is pm.CategoricalGibbsMetropolis:
        return _categorical(step, columns, limits)
    if np.any(limits.low[columns] != 0) or np.any(limits.high[columns] != 1):
        return None
    if type(step) is pm.BinaryMetropolis:
        return Stage(
            FLIP_BLOCK, columns, False, np.broadcast_to(1.0 - 0.5**step.scaling, columns.shape)
        )
    order = columns if step.shuffle_dims else columns[list(step.order)]
    return Stage(
        FLIP, order, step.shuffle_dims, np.full(len(order), float(np.clip(step.transit_p, 0, 1)))
    )


def _categorical(step: Any, columns: Array, limits: Box) -> Stage | None:
    # A shuffled list is sorted back, so that earlier use of the step changes nothing.
    pairs = [(int(site), int(count)) for site, count in step.dimcats]
    sites, counts = np.array(sorted(pairs) if step.shuffle_dims else pairs).T
    kind = PROPORTIONAL if step.astep.__name__ == "astep_prop" else CATEGORY
    # With two categories, rounding errors decide whether the proportional proposal is accepted.
    if counts.min() < (3 if kind == PROPORTIONAL else 2):
        return None
    # The step counted the categories when it was made, and pm.set_data may have changed them.
    if np.any(limits.low[columns] != 0) or np.any(limits.high[columns[sites]] != counts - 1):
        return None
    return Stage(kind, columns[sites], step.shuffle_dims, counts.astype(float))


def _metropolis(step: Any, columns: Array) -> Stage | None:
    law = PROPOSALS.get(type(step.proposal_dist))
    if law is None or np.shape(step.proposal_dist.s) != columns.shape:
        return None
    # Alone in its model, the step reads the point in the model's order but evaluates it in its own.
    if not step.shared and np.any(np.diff(columns) < 0):
        return None
    scales = np.abs(step.proposal_dist.s * step.scaling)
    sitewise = step.elemwise_update or len(columns) == 1
    kind = JUMP if sitewise else JUMP_BLOCK
    return Stage(kind, columns, bool(step.elemwise_update), scales, law, int(step.tune_interval))
