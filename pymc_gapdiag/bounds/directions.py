"""The slowest linear combination of a run's columns. This is an estimate, and no bound."""

import numpy as np
from scipy import linalg

from .evidence import Array


def slowest_weights(centred: Array, lag: int, ridge: float) -> Array:
    """Those whose sum changes least over the lag, for its variance.

    ``centred`` is by chain, draw and column. The ridge makes a constant sum look fast.
    """
    size = centred.shape[-1]
    rows, jumps = (
        each.reshape(-1, size) for each in (centred, centred[:, lag:] - centred[:, :-lag])
    )
    roughness = jumps.T @ jumps / len(jumps) + 4 * ridge * np.eye(size)
    variance = rows.T @ rows / len(rows) + ridge * np.eye(size)
    return linalg.eigh(roughness, variance, subset_by_index=[0, 0])[1][:, 0]
