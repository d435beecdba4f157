"""δ, transitions and seconds, as one allowance that splits."""

import contextlib
import copy
import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from pymc_gapdiag.oracles import clock


class OutOfBudget(Exception):
    """The next simulation would take more transitions than are left."""


class Share(NamedTuple):
    """Fractions of what an allowance has left."""

    delta: float = 1.0
    transitions: float = 1.0
    seconds: float = 1.0


class Meter(Protocol):
    #: Transitions so far.
    spent: int


@dataclass
class Ledger:
    """A probability, handed out in shares that never add up to more than all of it."""

    left: float
    rounds: int = 0

    def take(self, amount: float) -> float:
        assert amount <= self.left * (1 + 1e-9), "more of δ was asked for than is left"
        self.left = max(self.left - amount, 0.0)
        return amount

    def next_round(self) -> float:
        """Round j gets 4/((j + 3)(j + 4)) of the whole.

        That falls more slowly than 1/(j(j + 1)) at first, because the early rounds are pilots.
        """
        self.rounds += 1
        return self.take(self.left / (self.rounds + 4))


class Allowance:
    """What a piece of work may still use.

    A part takes its δ with it. Transitions and seconds are charged only as they are used, so what
    a part leaves over stays with the whole.
    """

    def __init__(
        self, meter: Meter, delta: float, transitions: float = math.inf, seconds: float = math.inf
    ) -> None:
        self._meter, self._ledger = meter, Ledger(delta)
        self._stop, self._deadline = meter.spent + transitions, clock.now() + seconds

    @property
    def delta(self) -> float:
        return self._ledger.left

    @property
    def transitions(self) -> float:
        return max(self._stop - self._meter.spent, 0)

    @property
    def seconds(self) -> float:
        return self._deadline - clock.now()

    def steps(self, cost: int) -> int:
        """Of an oracle whose step takes ``cost`` transitions."""
        return int(self.transitions // cost)

    def capped(self, *, transitions: float = math.inf, seconds: float = math.inf) -> Allowance:
        """The same δ, under tighter limits."""
        capped = copy.copy(self)
        capped._stop = min(self._stop, self._meter.spent + transitions)
        capped._deadline = min(self._deadline, clock.now() + seconds)
        return capped

    def grant(self, delta: float, transitions: float = math.inf) -> Allowance:
        """A part of a given size."""
        return self._part(self._ledger.take(delta), transitions)

    def split(self, share: Share) -> Allowance:
        part = self.grant(share.delta * self.delta, share.transitions * self.transitions)
        return part.capped(seconds=share.seconds * self.seconds)

    def next_round(self, transitions: float = math.inf) -> Allowance:
        """A part for one of any number of rounds."""
        return self._part(self._ledger.next_round(), transitions)

    def _part(self, delta: float, transitions: float) -> Allowance:
        part = self.capped(transitions=transitions)
        part._ledger = Ledger(delta)
        return part

    def require(self, transitions: float) -> None:
        """Refuse to go on unless this many more transitions are left."""
        if (short := transitions - self.transitions) > 0:
            raise OutOfBudget(f"Its next stage lacked {math.ceil(short):,} transitions.")

    def timed(self) -> contextlib.AbstractContextManager[None]:
        """Puts the time limit in force."""
        return clock.until(clock.Deadline(self._deadline))
