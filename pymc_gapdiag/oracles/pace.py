"""Compiled walks in short pieces, between which a time limit or an interrupt is heard."""

import time
from collections.abc import Callable

import numpy as np

from .base import Array, Stream

_SECONDS_PER_PIECE = 0.05
_GROWTH = 8

#: ``walk(starts, lengths)`` takes its paths one after another, and each call goes on with the
#: random numbers where the last one stopped. So how the work is cut changes no result.
Walk = Callable[[Array, Array], Array]


def leg_of(lengths: Array, done: int, end: int) -> tuple[slice, Array]:
    """Which of a walk's lengths fall in a leg, and that leg's own lengths, its end included."""
    wanted = slice(*np.searchsorted(lengths, [done, end], side="right"))
    return wanted, np.union1d(lengths[wanted], [end]) - done


class Pace:
    """Learns how many steps of a kernel make a piece."""

    def __init__(self, least: int = 1) -> None:
        self._least = self._steps = least

    def walk(self, walk: Walk, starts: Array, lengths: Array, stream: Stream) -> Array:
        pieces: list[Array] = []
        first = 0
        while first < len(starts) or not pieces:
            paths = self._steps // int(lengths[-1])
            chosen = starts[first : first + max(paths, 1)]
            pieces.append((self._piece if paths else self._in_legs)(walk, chosen, lengths, stream))
            first += len(chosen)
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis=1)

    def _in_legs(self, walk: Walk, state: Array, lengths: Array, stream: Stream) -> Array:
        legs, done = [], 0
        while done < lengths[-1]:
            end = min(done + self._steps, int(lengths[-1]))
            wanted, stops = leg_of(lengths, done, end)
            trace = self._piece(walk, state, stops, stream)
            legs.append(trace[: len(lengths[wanted])])
            state, done = trace[-1], end
        return np.concatenate(legs)

    def _piece(self, walk: Walk, starts: Array, lengths: Array, stream: Stream) -> Array:
        steps = len(starts) * int(lengths[-1])
        stream.spend(steps)
        began = time.perf_counter()
        trace = walk(starts, lengths)
        fitting = int(steps * _SECONDS_PER_PIECE / (time.perf_counter() - began + 1e-6))
        if fitting < steps:
            self._steps = max(fitting, self._least)
        else:
            # A small piece is mostly overhead, and is no reason to shorten the next.
            self._steps = max(min(fitting, _GROWTH * steps), self._steps)
        return trace
