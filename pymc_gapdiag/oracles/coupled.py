"""Two copies of a chain, run so that they tend to meet. Pairs are arrays ``[pair, side, ...]``."""

from typing import Protocol, runtime_checkable

import numpy as np
from scipy.optimize import linear_sum_assignment

from .base import Array, Oracle, Stream
from .capabilities import n_selected

#: Jobs of the oracle's own size that a default check can afford: about half a second.
_AFFORDABLE_JOBS = 25


@runtime_checkable
class Coupled(Protocol):
    """It has a better coupling than shared random numbers."""

    def coupled_step(self, pairs: Array, steps: int, stream: Stream) -> Array:
        """The pairs after some steps of each side.

        Given both starts, each side alone must be exactly the oracle's chain, and the pairs must
        be independent. The steps of both sides are charged to the stream.
        """

    def affordable_steps(self, run_steps: int) -> float:
        """A nominal count of what a default check may simulate, beside a run of this many steps."""


@runtime_checkable
class Relabelling(Protocol):
    #: It compares states without their labels, and may move differently under other labels.
    depends_on_labels: bool


def may_part(oracle: Oracle) -> bool:
    """Whether two chains that look alike can differ again later."""
    labelled = isinstance(oracle, Relabelling) and oracle.depends_on_labels
    return labelled or not oracle.discrete or bool(n_selected(oracle))


def coupled_step(oracle: Oracle, pairs: Array, steps: int, stream: Stream) -> Array:
    if isinstance(oracle, Coupled):
        return oracle.coupled_step(pairs, steps, stream)
    return with_shared_numbers(oracle, pairs, steps, stream)


def affordable_steps(oracle: Oracle, run_steps: int) -> float:
    if isinstance(oracle, Coupled):
        return oracle.affordable_steps(run_steps)
    # Each step of a pair is a call from Python, however fast the oracle's walks are.
    return np.clip(_AFFORDABLE_JOBS * oracle.batch_size, run_steps, 4 * run_steps)


def with_shared_numbers(oracle: Oracle, pairs: Array, steps: int, stream: Stream) -> Array:
    """Each pair gets a seed of its own, so a side that draws more numbers disturbs no other."""
    ends = np.empty_like(pairs)
    for number, pair in enumerate(pairs):
        seed = stream.key()
        for side in range(2):
            shared = Stream(np.random.default_rng(seed))
            ends[number, side] = oracle.step(pair[[side]], shared, steps)[0]
            stream.spent += shared.spent
    return ends


def matched_labels(pairs: Array, count: int) -> Array:
    """``[pair, label]``: the first side's name for each label of the second, by largest overlap."""
    names = np.empty((len(pairs), count), dtype=np.int64)
    for number, (first, second) in enumerate(pairs.astype(np.int64)):
        overlap = np.bincount(second * count + first, minlength=count**2).reshape(count, count)
        names[number] = linear_sum_assignment(overlap, maximize=True)[1]
    return names
