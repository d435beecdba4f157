"""The oracle protocol: a Markov kernel that advances a batch of states.

A state is an integer index where the space is listed (``n_states`` is set), and a row of values
otherwise. What only some oracles can do is in ``capabilities.py``.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import clock

Array = NDArray[Any]

#: Stands for an index that could not be had: a capped excursion, or the end of a recorded path.
#: Every estimator counts it against its own bound.
LOST = -1

#: The ``lengths`` of a walk of a single step.
ONE_STEP = np.array([1])

#: The most states whose density is tabulated.
MAX_LISTED = 2**22

#: The most states whose transition matrix is held densely.
MAX_DENSE = 2**12


class LeftTarget(ValueError):
    """The sampler moved to a state of zero probability, so it cannot preserve its target."""


@dataclass
class Stream:
    """The random numbers of one job, and the count of its transitions."""

    rng: np.random.Generator
    spent: int = 0

    def key(self) -> np.uint64:
        """A fresh key for a compiled kernel's counter-based generator."""
        return np.uint64(self.rng.bit_generator.random_raw())

    def spend(self, transitions: int) -> None:
        """Account for transitions that are about to be simulated, if there is time for them."""
        clock.checkpoint()
        self.spent += int(transitions)


class Moves(NamedTuple):
    """Ways to leave some states, with exact chances.

    For any set S, the π-weighted sum of the chances of the moves that leave S is at least the
    stationary flow out of S in one step.
    """

    source: Array  #: position, in the batch asked about, of the state that is left
    target: Array
    log_chance: Array


class Oracle:
    """A sampler, and what is known of it. Subclasses implement :meth:`walk`."""

    name: str = "oracle"
    unit: str = "one transition"
    steps_per_draw: int = 1

    #: The number of states, where they are indices.
    n_states: int | None = None
    #: The normalised log target of every state, where it is tabulated. Always finite.
    log_pi: Array | None = None
    reversible: bool = False
    #: No eigenvalue is negative.
    lazy: bool = False
    #: ``reversible`` and ``lazy`` rest on the user's word, and so are tested.
    declared: bool = False
    #: The target is invariant by construction, so there is nothing to test.
    preserves_target: bool = False
    #: Single states have positive probability.
    discrete: bool = True

    #: ``walk`` releases the GIL, so threads pay.
    compiled: bool = False
    #: Steps in one job: some 20 ms of work. It is fixed, so that results do not depend on timing.
    batch_size: int = 2**13
    #: A walk returns to Python at each step, and its paths share that cost.
    stepwise: bool = False
    #: The most transitions that one step can take, on average over a walk.
    cost: int = 1

    def walk(self, starts: Array, lengths: Array, stream: Stream) -> Array:
        """Run an independent path from each start, and return ``[i, path]`` after ``lengths[i]``.

        ``lengths`` is positive and increasing. Equal streams give equal random numbers.
        """
        raise NotImplementedError

    def step(self, states: Array, stream: Stream, steps: int = 1) -> Array:
        """The states after some steps."""
        return self.walk(states, np.array([steps]), stream)[0]

    def adjoint(self) -> Oracle | None:
        """The time reversal, where it can be simulated."""
        return self if self.reversible else None

    def log_density(self, states: Array) -> Array | None:
        """The log target up to a constant, where it is known."""
        return None if self.log_pi is None else self.log_pi[states]

    @property
    def feature_names(self) -> Sequence[str]:
        """The user's words for the columns of :meth:`features`."""
        return ["state"]

    def features(self, states: Array) -> Array:
        """Each state as a row of numbers in the user's units, free of arbitrary labels."""
        return np.asarray(states, dtype=float).reshape(len(states), -1)

    def dispersed_starts(self, count: int, rng: np.random.Generator) -> Array:
        """States of positive probability from all over the space, the most telling ones first."""
        if self.n_states is None:
            raise TypeError(f"{type(self).__name__} needs n_states, or its own dispersed_starts.")
        starts = rng.integers(self.n_states, size=count)
        starts[:2] = [0, self.n_states - 1][:count]
        return starts

    def __repr__(self) -> str:
        size = "too many to list" if self.n_states is None else f"{self.n_states:,}"
        return f"<Oracle {self.name}; states: {size}; reversible: {self.reversible}>"


class Stepwise(Oracle):
    """A listed oracle that is written as one step, and may lose paths."""

    stepwise = True

    def advance(self, states: Array, stream: Stream) -> Array:
        """One step from states none of which is lost."""
        raise NotImplementedError

    def walk(self, starts: Array, lengths: Array, stream: Stream) -> Array:
        trace = np.empty((len(lengths), len(starts)), dtype=np.int64)
        states = starts.copy()
        for row, steps in enumerate(np.diff(lengths, prepend=0)):
            for _ in range(steps):
                alive = states != LOST
                states[alive] = self.advance(states[alive], stream)
            trace[row] = states
        return trace
