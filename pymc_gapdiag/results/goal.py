"""The run that a sampler is judged for, and what bounds prove about it."""

import math
from dataclasses import dataclass
from typing import Literal

from pymc_gapdiag.bounds.evidence import Bounds

from .verdicts import Verdict


@dataclass(frozen=True)
class Goal:
    """The run that a sampler is judged for."""

    draws: int
    chains: int
    min_ess: float
    #: From the "worst" start, ``rapid`` needs a burn-in that is shorter than the run.
    start: Literal["given", "worst"] = "given"

    @property
    def tau_limit(self) -> float:
        """The autocorrelation time at which the run just reaches ``min_ess``."""
        return self.draws * self.chains / self.min_ess

    def ess(self, tau: float) -> float:
        """The effective sample size of the run at an autocorrelation time."""
        return self.draws * self.chains / tau if tau > 0 else math.inf

    def covers_burn_in(self, bounds: Bounds, steps_per_draw: int) -> bool:
        """Whether a warm-up as long as the run is proved to do for every start."""
        return bounds.burn_in_upper < self.draws * steps_per_draw

    def proved_by(self, bounds: Bounds, steps_per_draw: int) -> Verdict | None:
        """What the bounds prove about the run, if anything."""
        if bounds.t_mix_lower >= self.draws * steps_per_draw:
            return Verdict.TORPID
        if bounds.tau_upper <= self.tau_limit:
            arrived = self.start == "given" or self.covers_burn_in(bounds, steps_per_draw)
            return Verdict.RAPID if arrived else None
        return Verdict.SLOW if bounds.tau_lower > self.tau_limit else None
