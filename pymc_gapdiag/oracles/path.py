"""An oracle that serves recorded paths instead of simulating.

The starts of a walk are fixed before the record is read. Whenever the record, outside any segment,
stands at a state that is still owed a path, the next steps become that path. By the strong Markov
property the segments are independent paths of the chain. A start that is never served is lost.
"""

import copy
from typing import Any

import numpy as np
from numba import njit

from pymc_gapdiag.results.numbers import share

from . import clock
from .base import LOST, MAX_LISTED, Array, Oracle, Stream
from .function import UserChain
from .inputs.paths import Unnamed, read_paths
from .inputs.validation import LogDensity, positions_of, positive_states, whole_number

_PILOT_SHARE = 0.1
_MAX_NAMED = 5


def from_path(
    states: Any,
    n_states: int,
    *,
    logp: LogDensity | None = None,
    reversible: bool = False,
    lazy: bool = False,
) -> Oracle:
    """Oracle for paths that were already recorded.

    Parameters
    ----------
    states : array_like, DataFrame or DataArray
        One path, or several as a list, the rows of an array or the columns of a DataFrame, without
        warm-up or thinning. Axes named "chain" and "draw" are read by name. States may be words,
        categories, or integers from 0 or from 1, and NaN may pad a path's ends.
    n_states, logp, reversible, lazy
        As for :func:`from_function`. For named states, ``logp`` goes by those names.

    Examples
    --------
    >>> import pymc_gapdiag as gd
    >>> gd.from_path([0, 1, 1, 0, 0, 1] * 100, 2, reversible=True).n_states
    2
    """
    return PathOracle(states, n_states, logp, reversible, lazy)


class PathOracle(UserChain):
    name = "recorded path"
    compiled = True
    # Every walk reads the record from its beginning, so all paths must be asked for at once.
    batch_size = 2**62
    record_length: int

    def __init__(
        self, states: Any, n_states: int, logp: LogDensity | None, reversible: bool, lazy: bool
    ) -> None:
        size = whole_number(n_states, "n_states")
        if size > MAX_LISTED:
            raise ValueError(f"n_states is too large for a recorded path: at most {MAX_LISTED:,}.")
        paths, names = read_paths(states, size, logp)
        super().__init__(size, logp, reversible, lazy, names)
        self._use([self._from_user(path, "The path") for path in paths])
        if not self.record_length:
            raise ValueError("states holds no transition: a path needs two states or more.")
        self.notes = self._on_unvisited_states()

    def _on_unvisited_states(self) -> tuple[str, ...]:
        """A sentence that names the states which no path reached, the likeliest first."""
        assert self.n_states is not None
        unvisited = np.flatnonzero(np.bincount(self._record, minlength=self.n_states) == 0)
        if not len(unvisited):
            return ()
        mass = ""
        if self.log_pi is not None:
            unvisited = unvisited[np.argsort(-self.log_pi[unvisited], kind="stable")]
            mass = f", with {share(np.exp(self.log_pi[unvisited]).sum())} of the mass"
        numbers = self._to_user(unvisited[:_MAX_NAMED])
        names = (numbers if self.names is None else self.names[numbers]).tolist()
        more = f" and {len(unvisited) - len(names):,} more" * (len(unvisited) > len(names))
        which = f"state{'s' * (len(names) > 1)} {', '.join(map(repr, names))}{more}"
        if isinstance(names[0], Unnamed):
            which = f"{len(unvisited):,} of the {self.n_states:,} states"
        return (f"No path visits {which}{mass}, so a trap there cannot be ruled out.",)

    def _use(self, paths: list[Array]) -> None:
        self._record = np.concatenate(paths, dtype=np.int32)
        self._ends = np.cumsum([len(path) for path in paths])
        self.record_length = sum(max(len(path) - 1, 0) for path in paths)

    def walk(self, starts: Array, lengths: Array, stream: Stream) -> Array:
        clock.checkpoint()
        return _serve(self._record, self._ends, starts, lengths, self.n_states)

    def recorded_within(self, members: Array) -> Oracle:
        assert self.log_pi is not None
        within = copy.copy(self)
        within._record = positions_of(members, len(self.log_pi))[self._record].astype(np.int32)
        within.n_states, within.labels = len(members), self._to_user(members)
        within.log_pi = positive_states(self.log_pi[members])[1]
        return within

    def halves(self) -> tuple[Oracle, Oracle]:
        paths = np.split(self._record, self._ends[:-1])
        early, late = copy.copy(self), copy.copy(self)
        early._use([path[: int(_PILOT_SHARE * len(path)) + 1] for path in paths])
        late._use([path[int(_PILOT_SHARE * len(path)) :] for path in paths])
        return early, late


@njit(cache=True, nogil=True)
def _serve(record: Array, ends: Array, starts: Array, lengths: Array, size: int) -> Array:
    """A segment is owed to its start before it is read, so one that the path cuts off is lost."""
    # A state outside the watched ones finds the last entry, and is owed nothing.
    next_owed = np.full(size + 1, LOST, dtype=np.int32)
    after = np.empty(len(starts), dtype=np.int32)
    for path in range(len(starts) - 1, -1, -1):
        after[path] = next_owed[starts[path]]
        next_owed[starts[path]] = path
    trace = np.full((len(lengths), len(starts)), LOST, dtype=np.int32)
    position = 0
    for end in ends:
        while position + lengths[-1] < end:
            path = next_owed[record[position]]
            if path == LOST:
                position += 1
                continue
            next_owed[record[position]], steps = after[path], 0
            for row in range(len(lengths)):
                while steps < lengths[row] and position + 1 < end:
                    position += 1
                    steps += record[position] != LOST
                if steps == lengths[row]:
                    trace[row, path] = record[position]
        position = end
    return trace
