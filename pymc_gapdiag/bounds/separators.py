"""Telling two samples apart. This is no bound, but a choice that the lower bounds then test."""

from typing import NamedTuple

import numpy as np

from .evidence import Array

_PURITY = 0.9


class Separator(NamedTuple):
    """A linear test of the features: true on the second sample's side."""

    columns: Array
    weights: Array
    threshold: float

    def __call__(self, features: Array) -> Array:
        return features[..., self.columns] @ self.weights > self.threshold


# Restarts may stray so far that squares overflow. Such a column parts nothing.
@np.errstate(all="ignore")
def separator(first: Array, second: Array) -> Separator | None:
    """A test that is fitted on the early halves of two paths and still parts their late halves."""
    (first_fit, first_held), (second_fit, second_held) = (
        np.array_split(path, 2) if len(path) > 1 else (path, path) for path in (first, second)
    )
    shift = second_fit.mean(axis=0) - first_fit.mean(axis=0)
    noise = first_fit.var(axis=0) + second_fit.var(axis=0) + 0.01 * shift**2
    moved = np.flatnonzero(np.abs(shift) > 1e-9 * np.abs(first_fit).max(axis=0))
    ranked = moved[np.argsort(-(shift[moved] ** 2) / noise[moved], kind="stable")]
    best, best_purity = None, _PURITY
    for size in sorted({min(size, len(ranked)) for size in (1, 4, 16, len(ranked))} - {0}):
        columns = ranked[:size]
        weights = shift[columns] / noise[columns]
        near, far = (path[:, columns] @ weights for path in (first_fit, second_fit))
        floor = 0.1 * (far.mean() - near.mean())
        threshold = np.average(
            [near.mean(), far.mean()], weights=[far.std() + floor, near.std() + floor]
        )
        test = Separator(columns, weights, float(threshold))
        purity = min(1 - test(first_held).mean(), test(second_held).mean())
        # Among equally pure tests, one on more features is the harder to cross by accident.
        if purity >= best_purity:
            best, best_purity = test, purity
    return best
