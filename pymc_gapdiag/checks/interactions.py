"""Functions that mix slowly though each variable mixes well, such as whether two bits agree."""

from typing import NamedTuple

import numpy as np

from pymc_gapdiag.bounds.evidence import Array

_MOST_PAIRED, _MOST_IN_TRIPLES, _MOST_DRAWS = 200, 20, 2000
#: A product that rarely leaves one sign would win by a single excursion.
_MOST_LOPSIDED = 0.8


class Interaction(NamedTuple):
    columns: list[int]
    #: By chain and draw: the product of the columns' signs about their means.
    signs: Array


def slowest_interaction(values: Array) -> Interaction | None:
    """Of two features, or of three if there are few. ``values`` are by chain, draw and feature."""
    values = values[..., :_MOST_PAIRED]
    signs = np.where(values > values.mean(axis=(0, 1)), np.float32(1), np.float32(-1))
    size, first = signs.shape[-1], signs[:, :_MOST_DRAWS]
    rows, kept = first.reshape(-1, size), (first[:, 1:] * first[:, :-1]).reshape(-1, size)
    least, columns = np.inf, []
    for third in [[], *([each] for each in range(size * (size <= _MOST_IN_TRIPLES)))]:
        mean, lagged = (
            (each * each[:, third].prod(axis=1, keepdims=True)).T @ each / len(each)
            for each in (rows, kept)
        )
        usable = np.triu(np.abs(mean) < _MOST_LOPSIDED, 1)
        usable[third], usable[:, third] = False, False
        gaps = np.where(usable, (1 - lagged) / np.maximum(1 - mean**2, 1e-6), np.inf)
        if gaps.min() < least:
            least, columns = gaps.min(), sorted([*divmod(int(gaps.argmin()), size), *third])
    return Interaction(columns, signs[..., columns].prod(axis=-1, dtype=float)) if columns else None
