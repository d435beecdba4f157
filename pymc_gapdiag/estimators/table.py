"""The estimators: where each applies, what it gives, and when it runs."""

from collections.abc import Callable
from enum import Enum, StrEnum, auto
from typing import Literal, NamedTuple

from pymc_gapdiag.oracles.base import Oracle
from pymc_gapdiag.runtime.allowance import Allowance
from pymc_gapdiag.runtime.simulator import Simulator

from . import conductance, exact, flow, rayleigh, ucpi, variance
from .base import Evidence, Hints, needs_restarts, needs_table
from .coupling import estimator as coupling


class Stage(Enum):
    #: Once, in place of the rounds where that is cheaper.
    SOLVER = auto()
    #: In the rounds on a listed space. One from below tests the slow function of a pilot.
    ROUND = auto()
    #: By the search, between two regions that it has found.
    SEARCH = auto()
    #: Once and by itself, on any space that it accepts.
    ONCE = auto()
    #: Last, once the run has been checked, by coupled pairs of chains.
    PAIRS = auto()


class Estimator(NamedTuple):
    stage: Stage
    gives: Literal["lower", "upper", "both"]
    #: Why it does not apply to an oracle, or None if it does.
    obstacle: Callable[[Oracle], str | None]
    #: Evidence that is wrong with probability at most the allowance's δ.
    measure: Callable[[Oracle, Simulator, Allowance, Hints], Evidence] | None = None
    #: Under ``method="auto"``: its share of a round's δ, or if it runs once, of all that is left.
    share: float = 0.0


class Method(StrEnum):
    """The values of ``method=``, other than "auto"."""

    estimator: Estimator

    def __new__(cls, name: str, *row: object) -> Method:
        member = str.__new__(cls, name)
        member._value_, member.estimator = name, Estimator(*row)  # type: ignore[arg-type]
        return member

    UCPI = "ucpi", Stage.ROUND, "upper", ucpi.obstacle, ucpi.measure, 0.05
    FLOW = "flow", Stage.ROUND, "upper", needs_table, flow.measure, 0.7
    EXACT = "exact", Stage.SOLVER, "both", exact.obstacle, exact.measure
    CONDUCTANCE = "conductance", Stage.ROUND, "lower", needs_table, conductance.measure, 0.07
    RAYLEIGH = "rayleigh", Stage.ROUND, "lower", needs_table, rayleigh.measure, 0.08
    VARIANCE = "variance", Stage.ROUND, "lower", needs_table, variance.measure, 0.1
    RESTARTS = "restarts", Stage.SEARCH, "lower", needs_restarts
    CAPACITY = "capacity", Stage.SEARCH, "lower", needs_restarts
    SEPARATION = "separation", Stage.SEARCH, "lower", needs_restarts
    COUPLING = "coupling", Stage.PAIRS, "both", coupling.obstacle

    def measure(
        self, oracle: Oracle, simulator: Simulator, allowance: Allowance, hints: Hints
    ) -> Evidence:
        assert self.estimator.measure is not None
        return self.estimator.measure(oracle, simulator, allowance, hints)
