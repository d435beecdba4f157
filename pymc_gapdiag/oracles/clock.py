"""The time limit in force, which any long piece of work can ask about.

No limit covers compilation, so this clock stands still while numba or PyTensor compiles.
"""

import contextlib
import math
import time
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass

from numba.core import event


class OutOfTime(BaseException):
    """The time limit passed. Like an interrupt, it is no fault of the code it passes through."""


class _Stops(event.Listener):
    """Adds up the time in which anything was compiling. Stops may nest and overlap."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._begun: list[float] = []

    def on_start(self, _: object = None) -> None:
        self._begun.append(time.time())

    def on_end(self, _: object = None) -> None:
        # Another thread may have begun to compile before this module was imported.
        with contextlib.suppress(IndexError):
            began = self._begun.pop()
            self.seconds += 0 if self._begun else time.time() - began


_stops = _Stops()
event.register("numba:compiler_lock", _stops)


def now() -> float:
    return time.time() - _stops.seconds


@contextlib.contextmanager
def stopped() -> Iterator[None]:
    _stops.on_start()
    try:
        yield
    finally:
        _stops.on_end()


@dataclass
class Deadline:
    """It travels to a worker as a time on the wall clock. Moving it up stops the work under it."""

    moment: float = math.inf

    def __getstate__(self) -> list[float]:
        return [self.moment + _stops.seconds]

    def __setstate__(self, state: list[float]) -> None:
        self.moment = state[0] - _stops.seconds


_deadlines: ContextVar[tuple[Deadline, ...]] = ContextVar("deadlines", default=())


def current() -> Deadline:
    """A copy of the earliest deadline in force."""
    return Deadline(min((each.moment for each in _deadlines.get()), default=math.inf))


def seconds_left() -> float:
    return current().moment - now()


def checkpoint() -> None:
    """Stop the work at hand once the time is up."""
    for deadline in _deadlines.get():
        if now() > deadline.moment:
            raise OutOfTime


@contextlib.contextmanager
def until(deadline: Deadline) -> Iterator[None]:
    token = _deadlines.set((*_deadlines.get(), deadline))
    try:
        yield
    finally:
        _deadlines.reset(token)


def within(seconds: float) -> contextlib.AbstractContextManager[None]:
    return until(Deadline(now() + seconds))
