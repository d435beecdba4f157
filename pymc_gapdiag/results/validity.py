"""What was found on whether a sampler samples its posterior at all."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple

import numpy as np

#: Its name where it stands among the features.
LOG_DENSITY = "the log density"


class Moment(StrEnum):
    """What a function tells of, the plainest first."""

    MEAN = "mean"
    SPREAD = "spread"
    CORRELATION = "correlation"
    UNVISITED = "share of values that the run never took"
    DENSITY_SPREAD = "spread of the log density"
    LOG_DENSITY = "log density"


class Statistic(NamedTuple):
    moment: Moment
    #: A variable, an element of one, or a pair of elements.
    of: str


class WrongStep(NamedTuple):
    """A step that was shown to push a statistic away from its posterior value."""

    step: str
    statistic: Statistic
    too_high: bool


@dataclass(frozen=True)
class StepTest:
    """The test of the steps that are not known to preserve the posterior."""

    steps: tuple[str, ...]
    wrong: tuple[WrongStep, ...] = ()
    #: By feature: the shift of its mean, in standard deviations, that shows 9 times in 10. There
    #: are none where no trusted kernel could be built.
    resolution: dict[str, float] | None = None
    #: States that the trusted kernel helped to reach, whatever the steps cannot change.
    reached: np.ndarray | None = field(default=None, compare=False)


class MissedTail(NamedTuple):
    """Mass that a finer reference finds where the run hardly goes."""

    feature: str
    side: Literal["below", "above"]
    threshold: float
    #: Beyond the threshold: the share of the run's draws, and that of the reference's.
    share_of_draws: float
    mass: float


class DivergenceTest(NamedTuple):
    n_divergences: int
    #: The draws of the reference that the outcome rests on.
    reference_draws: int = 0
    cleared: bool = False
    missed: MissedTail | None = None
    #: So it may have found only a part of what the run missed.
    reference_diverges: bool = False

    @property
    def trouble(self) -> str:
        count = self.n_divergences
        return f"{count:,} divergence(s)" if count else "rejected steps in one tail"
