"""The time limit in force, which any long piece of work can ask about."""

import contextlib
import math
import time
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass


class OutOfTime(BaseException):
    """The time limit passed. Like an interrupt, it is no fault of the code it passes through."""


@dataclass
class Deadline:
    """By the wall clock, so that it means the same in a worker. Moving it stops or spares work."""

    moment: float = math.inf


_deadlines: ContextVar[tuple[Deadline, ...]] = ContextVar("deadlines", default=())


def current() -> Deadline:
    """A copy of the earliest deadline in force."""
    return Deadline(min((each.moment for each in _deadlines.get()), default=math.inf))


def seconds_left() -> float:
    return current().moment - time.time()


def checkpoint() -> None:
    """Stop the work at hand once the time is up."""
    for deadline in _deadlines.get():
        if time.time() > deadline.moment:
            raise OutOfTime


@contextlib.contextmanager
def until(deadline: Deadline) -> Iterator[None]:
    token = _deadlines.set((*_deadlines.get(), deadline))
    try:
        yield
    finally:
        _deadlines.reset(token)


def within(seconds: float) -> contextlib.AbstractContextManager[None]:
    return until(Deadline(time.time() + seconds))


@contextlib.contextmanager
def stopped() -> Iterator[None]:
    """For compilation, which no time limit covers."""
    began = time.time()
    yield
    for deadline in _deadlines.get():
        deadline.moment += time.time() - began
