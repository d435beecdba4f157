"""The user's names for states, and tables that are read by those names."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymc_gapdiag.oracles.base import Array, Oracle
from pymc_gapdiag.oracles.subject import Subject, plain_subject

_SHOWN = 5


class Transient(NamedTuple):
    """Starts that have no stationary mass, and so lie outside an oracle's own states."""

    chain: Oracle  #: the same kernel on all the user's states, by their own numbers
    states: Array


class Labelled(Oracle):
    """An oracle whose states the user may have named."""

    #: The name of each of the user's states, in the order of their numbers.
    names: pd.Index | None = None
    #: The user's own number of each state, where states of no mass were left out, and their count.
    labels: Array | None = None
    n_labels: int | None = None
    #: Those of the states left out that a chain may still start in.
    transient: Transient | None = None
    #: How the input was read.
    notes: tuple[str, ...] = ()

    @property
    def subject(self) -> Subject:
        return plain_subject(self, self.notes)

    def features(self, states: Array) -> Array:
        numbers = super().features(states if self.labels is None else self.labels[states])
        if self.names is None or self.names.dtype.kind not in "iu":
            return numbers
        return self.names.to_numpy(dtype=float)[numbers.astype(int)]

    def legend(self, features: Array) -> tuple[str, ...]:
        """A sentence that names these states, where their features are only positions."""
        if self.names is None or self.names.dtype.kind in "iu":
            return ()
        names = self.names.tolist()
        numbers = features.astype(int).ravel()
        return (f"Here {' and '.join(f'state {each} is {names[each]!r}' for each in numbers)}.",)


def transient_of(oracle: Oracle) -> Transient | None:
    return oracle.transient if isinstance(oracle, Labelled) else None


def as_pandas(values: Any) -> Any:
    """A dict, or a DataArray of up to two axes, with its labels. Anything else stays as it is."""
    if hasattr(values, "coords") and hasattr(values, "to_pandas") and np.ndim(values) in (1, 2):
        return values.to_pandas()
    return pd.Series(dict(values)) if isinstance(values, Mapping) else values


def is_positional(labels: pd.Index) -> bool:
    """Whether these are the labels that pandas gives to an axis that has none."""
    return bool(labels.equals(pd.RangeIndex(len(labels))))


def order_of(names: pd.Index, labels: pd.Index) -> Array | None:
    """Where each name is among the labels, if both hold the same ones."""
    if names.inferred_type != labels.inferred_type and "string" in (
        names.inferred_type,
        labels.inferred_type,
    ):
        # A CSV file gives numbers on one axis and their text on the other.
        names, labels = names.map(str), labels.map(str)
    if len(names) != len(labels) or not (names.is_unique and labels.is_unique):
        return None
    order = labels.get_indexer(names)
    return order if np.all(order >= 0) else None


def mismatch(names: pd.Index, labels: pd.Index) -> str:
    """Why two sets of labels cannot be matched."""
    for side in (names, labels):
        if not side.is_unique:
            return f"{side[side.duplicated()].unique().tolist()[:_SHOWN]} are repeated"
    odd = [*names[~names.isin(labels)].tolist(), *labels[~labels.isin(names)].tolist()]
    return f"{odd[:_SHOWN]} are on one side only"


def by_state(values: Any, names: pd.Index | None, n_states: int, what: str) -> Any:
    """A value for each state, in the states' order if the values carry labels."""
    series = as_pandas(values)
    if not isinstance(series, pd.Series):
        return values
    states = pd.RangeIndex(n_states) if names is None else names
    if (order := order_of(states, series.index)) is not None:
        return series.to_numpy()[order]
    if is_positional(states) and series.index.dtype.kind not in "iu":
        # Words cannot be matched to states that have only numbers, so their order counts.
        return series.to_numpy()
    if is_positional(states) and is_positional(series.index - 1):
        return series.to_numpy()
    raise ValueError(
        f"The labels of {what} are not those of the states: {mismatch(states, series.index)}. "
        "Give each state one value, or pass a plain array in the states' order."
    )
