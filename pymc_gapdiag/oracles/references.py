"""Kernels that a sampler is held against, to tell whether it samples its posterior at all."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from .base import Array, Oracle, Stream


class Step(NamedTuple):
    """One step method of a sampler."""

    name: str
    #: It is not known to preserve the posterior.
    suspect: bool


class TrustedKernel(Protocol):
    """A kernel that is known to preserve the posterior, and that moves what the suspects move."""

    def alternated_with(self, steps: range, repeats: int) -> Oracle:
        """A chain that takes this kernel once, and then some of the sampler's steps in turn.

        Its state is a pair of rows: before those steps, and after ``repeats`` rounds of them.
        """


class Suspects(Protocol):
    """A sampler of which some steps are not known to preserve the posterior."""

    #: All its steps, in the order in which they run.
    steps: Sequence[Step]
    #: The features that the suspects update.
    features: Array

    def trusted_kernel(self, rows: Array, stream: Stream) -> tuple[TrustedKernel, Array] | None:
        """Tuned from rows of the sampler, with the row where it ended. None if there is none."""


@runtime_checkable
class Diverging(Protocol):
    def divergence_rate(self, rows: Array, stream: Stream) -> float:
        """The share of these rows from which a trajectory diverges."""


class Divergent(NamedTuple):
    """Where a run's leapfrog steps were too long, and the samplers that can judge that."""

    #: By chain and draw: whether it diverged, and its acceptance rate.
    draws: Array
    acceptance: Array
    #: The same sampler with ever shorter leapfrog steps. None if it takes no such steps.
    finer: Sequence[Oracle]
