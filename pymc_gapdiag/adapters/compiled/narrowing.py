"""A metric for a start in a spike or a neck, where that of the run is far too wide.

With the run's own, a warm-up there either leaps out at once or shrinks its step until the other
variables stand still.
"""

import numpy as np

from pymc_gapdiag.adapters.model.target import Target
from pymc_gapdiag.oracles.base import Array

from .hamiltonian import Hamiltonian

#: Second differences of the log density over one leapfrog, which is unstable from 4 on.
_TOO_BENT, _STABLE = 6.0, 2.0
#: Each column costs two calls of the density.
_MAX_COLUMNS, _MAX_HALVINGS = 256, 40


def narrowed(stage: Hamiltonian, target: Target, row: Array) -> Hamiltonian:
    """With each column's scale halved until a leapfrog along it is stable at this row."""
    if len(stage.metric.basis) or len(stage.columns) > _MAX_COLUMNS:
        return stage
    scale, places = stage.metric.scale.copy(), np.arange(len(stage.columns))
    for halving in range(_MAX_HALVINGS):
        bends = _bends(target, row, stage.columns[places], stage.step_size * scale[places])
        places = places[(bends > (_STABLE if halving else _TOO_BENT)) & (bends < np.inf)]
        if not len(places):
            break
        scale[places] /= 2
    mean = np.where(scale < stage.metric.scale, row[stage.columns], stage.adaptation.mean)
    return stage._replace(
        metric=stage.metric._replace(scale=scale), adaptation=stage.adaptation._replace(mean=mean)
    )


@np.errstate(all="ignore")
def _bends(target: Target, row: Array, columns: Array, lengths: Array) -> Array:
    steps = np.zeros((len(columns), len(row)))
    steps[np.arange(len(columns)), columns] = lengths
    heights = target.log_density(np.vstack([row, row + steps, row - steps]))
    return 2 * heights[0] - heights[1:].reshape(2, -1).sum(axis=0)
