"""``exchangeable=``: one order for the components of a mixture, whatever their labels."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pymc_gapdiag.oracles.base import Array

from .box import Box
from .layout import Layout, Values

_PROBES, _MAX_CHOICES = 8, 1024


class Symmetry:
    """Sorts the components by one parameter, or by their members where there is none."""

    def __init__(
        self,
        names: Sequence[Any],
        layout: Layout,
        limits: Box,
        run: Array | None,
        log_density: Callable[[Array], Array],
    ) -> None:
        variables = [
            layout.named(name, "exchangeable")
            for name in ([names] if isinstance(names, str) else names)
        ]
        self.names = [each.name for each in variables]
        self._labels = [
            each
            for each in variables
            if each.integer
            and np.all(limits.low[each.columns] == 0)
            and np.isfinite(limits.high[each.columns]).all()
        ][:1]
        parameters = [each for each in variables if each not in self._labels]
        if self._labels:
            self._count = int(limits.high[self._labels[0].columns].max()) + 1
        else:
            self._count = next((each.user_shape[0] for each in parameters if each.user_shape), 0)
        #: By parameter, the axes that run over the components. The batch is axis 0.
        self._axes: dict[str, tuple[int, ...]] = {}
        self._weights = []
        for each in parameters:
            if self._count > 1 and self._count in each.user_shape:
                self._axes[each.name] = tuple(
                    axis for axis, size in enumerate(each.user_shape, 1) if size == self._count
                )
            elif self._count == 2 and not each.user_shape and _is_probability(layout, each.name):
                self._weights.append(each.name)
            else:
                raise ValueError(
                    f"exchangeable names {each.name}, which has shape {each.user_shape} and so no "
                    f"axis with one entry for each of the {self._count or 'mixture'} components."
                )
        if any(len(axes) > 1 for axes in self._axes.values()):
            self._axes = self._symmetric_axes(layout, _probes(layout, run), log_density)
        self._key = 0
        if self._axes and run is not None:
            keys = np.sort(self._keys(layout.to_user(np.concatenate(run))), axis=1)
            gaps = np.diff(keys, axis=1)
            self._key = int((gaps.mean(axis=0) / (gaps.std(axis=0) + 1e-300)).min(axis=0).argmax())

    def _symmetric_axes(
        self, layout: Layout, rows: Array, log_density: Callable[[Array], Array]
    ) -> dict[str, tuple[int, ...]]:
        """Of the axes that are long enough, the fewest whose permutation changes the density least.

        Both axes of a transition matrix run over the components, but only one of a 2 × 2 table of
        two components' means in the plane does.
        """
        subsets = [
            [some for n in range(len(axes)) for some in itertools.combinations(axes, n + 1)]
            for axes in self._axes.values()
        ]
        choices = itertools.islice(itertools.product(*subsets), _MAX_CHOICES)
        values, heights = layout.to_user(rows), log_density(rows)
        order = np.tile(np.roll(np.arange(self._count), 1), (len(rows), 1))

        def change(axes: dict[str, tuple[int, ...]]) -> float:
            with np.errstate(invalid="ignore"):
                gaps = log_density(layout.from_user(self._permuted(values, order, axes))) - heights
            return round(float(np.median(np.abs(np.nan_to_num(gaps, nan=np.inf)))), 3)

        return min((dict(zip(self._axes, each, strict=True)) for each in choices), key=change)

    def _keys(self, values: Values) -> Array:
        """``[draw, component, candidate]``: all that the components could be sorted by."""
        if not self._axes:
            labels = values[self._labels[0].name].reshape(len(values[self._labels[0].name]), -1)
            member = labels[:, None, :] == np.arange(self._count)[:, None]
            centre = (member * np.arange(labels.shape[1])).sum(axis=2) / np.maximum(
                member.sum(axis=2), 1
            )
            # The first member breaks ties, and empty components come last.
            return np.where(member.any(axis=2), centre + 1e-9 * member.argmax(axis=2), np.inf)[
                ..., None
            ]
        moved = [_diagonal(values[name], axes) for name, axes in self._axes.items()]
        return np.concatenate([each.reshape(len(each), self._count, -1) for each in moved], axis=2)

    def sort(self, values: Values) -> Values:
        order = np.argsort(self._keys(values)[..., self._key], axis=1, kind="stable")
        return self._permuted(values, order, self._axes)

    def _permuted(self, values: Values, order: Array, axes: dict[str, tuple[int, ...]]) -> Values:
        result = dict(values)
        for name, own in axes.items():
            for axis in own:
                moved = np.moveaxis(result[name], axis, 1)
                result[name] = np.moveaxis(moved[np.arange(len(order))[:, None], order], 1, axis)
        for name in self._weights:
            result[name] = np.where(order[:, 0] == 0, values[name], 1 - values[name])
        for label in self._labels:
            old = values[label.name].reshape(len(order), -1).astype(int)
            result[label.name] = np.take_along_axis(order.argsort(axis=1), old, axis=1).reshape(
                values[label.name].shape
            )
        return result


def _probes(layout: Layout, run: Array | None) -> Array:
    """Rows whose components differ, as those of the initial point seldom do."""
    rng = np.random.default_rng(0)
    if run is not None:
        return rng.choice(np.concatenate(run), _PROBES)
    return layout.initial + ~layout.integer * rng.normal(0, 0.5, (_PROBES, layout.width))


def _diagonal(values: Array, axes: tuple[int, ...]) -> Array:
    """The entries that belong to one component alone, with the component as axis 1."""
    moved = np.moveaxis(values, axes, range(1, len(axes) + 1))
    index: list[Any] = [slice(None), *[np.arange(moved.shape[1])] * len(axes)]
    return moved[tuple(index)]


def _is_probability(layout: Layout, name: str) -> bool:
    """Whether a scalar ranges over (0, 1), as the weight of the second of two components does."""
    rows = np.tile(layout.initial, (2, 1))
    rows[:, layout.named(name, "exchangeable").columns] = [[-30], [30]]
    return bool(np.allclose(layout.to_user(rows)[name], [0, 1], atol=1e-6))
