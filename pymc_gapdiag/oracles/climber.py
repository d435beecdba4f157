"""A cheap way from dispersed starts to where they would settle, for the search."""

from typing import NamedTuple

import numpy as np

from .base import Array, Oracle, Stream
from .capabilities import warm_up

_RESTART_DRAWS = 12


class Ends(NamedTuple):
    states: Array
    #: The climb converged to a local maximum of the density.
    is_summit: Array
    #: Where to restart from if the end may be deep in a funnel, out of which the way is long.
    footholds: Array


class Climber(Oracle):
    """Restarts a sampler briefly. A subclass that has the gradient climbs the density instead.

    ``cost`` is the transitions that one climb is charged, and ``batch_size`` the climbs of one job.
    """

    #: How many times the run's own transitions the search may spend on climbs.
    worth = 1.0
    #: Its climbs converge, and do not end in a random draw.
    finds_summits = False

    def __init__(self, sampler: Oracle) -> None:
        self.sampler, self.compiled = sampler, sampler.compiled
        self.cost = _RESTART_DRAWS * sampler.steps_per_draw * sampler.cost
        self.batch_size = max(sampler.batch_size // self.cost, 1)

    def climb(self, starts: Array, stop_at_the_run: bool, stream: Stream) -> Ends:
        steps = np.array([self.cost // self.sampler.cost])
        ends = warm_up(self.sampler, starts, steps, stream)[0]
        return Ends(ends, np.zeros(len(starts), bool), ends)

    def is_spike(self, summit: Array) -> bool:
        """Whether it is far narrower in some variable than the run's draws are spread."""
        return False

    def log_widths(self, summits: Array, rng: np.random.Generator) -> Array:
        """ln(mass/density) of each summit by Laplace's method, or NaN where that fit fails."""
        return np.full(len(summits), np.nan)
