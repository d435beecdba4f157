"""Whether two paths follow one distribution. This is a test, and no bound."""

import numpy as np
from scipy import stats

from .evidence import Array

_MOST_BATCHES, _LEAST_BATCH, _MOST_PAIRED = 20, 8, 25


def agree(first: Array, second: Array, level: float) -> bool:
    """Welch's test on batch means of ranks and folded ranks, as in R-hat, and of their products."""
    # Single precision, so that values which differ by rounding alone are tied.
    pooled = np.vstack([first, second]).clip(-1e38, 1e38).astype(np.float32)
    ranks = (stats.rankdata(pooled, axis=0) - 0.5) / len(pooled) - 0.5
    left, right = _pairs(ranks.shape[1])
    scores = np.hstack([ranks, np.abs(ranks), ranks[:, left] * ranks[:, right]])
    batches = [_batch_means(path) for path in np.split(scores, [len(first)])]
    if min(map(len, batches)) < 2:
        return False
    shift = np.abs(batches[0].mean(axis=0) - batches[1].mean(axis=0))
    variances = np.array([each.var(axis=0, ddof=1) / len(each) for each in batches]) + 1e-18
    counts = np.array([[len(each)] for each in batches])
    degrees = variances.sum(axis=0) ** 2 / (variances**2 / (counts - 1)).sum(axis=0)
    p_values = 2 * stats.t.sf(shift / np.sqrt(variances.sum(axis=0)), degrees)
    return bool(p_values.min() > level / len(p_values))


def _pairs(columns: int) -> tuple[Array, Array]:
    """All pairs of a few columns, and neighbours among many."""
    if columns <= _MOST_PAIRED:
        return np.triu_indices(columns, 1)
    return np.arange(columns - 1), np.arange(1, columns)


def _batch_means(values: Array) -> Array:
    count = int(np.clip(len(values) // _LEAST_BATCH, 1, _MOST_BATCHES))
    return np.array([batch.mean(axis=0) for batch in np.array_split(values, count)])
