"""What the user asked for."""

import math
import numbers
from dataclasses import dataclass
from typing import Any

from pymc_gapdiag.estimators.table import Method
from pymc_gapdiag.oracles.inputs.validation import positive_number, whole_number
from pymc_gapdiag.results.goal import Goal
from pymc_gapdiag.results.thresholds import ESS_PER_CHAIN
from pymc_gapdiag.runtime.allowance import Allowance, Meter

DEFAULT_SECONDS = 60.0
_MAX_BUDGET = 2**62


@dataclass(frozen=True)
class Request:
    goal: Goal
    #: None stands for "auto".
    method: Method | None = None
    budget: int | None = None
    max_time: float | None = None
    delta: float = 0.01
    #: Judge the oracle's run, so that minor traps do not count.
    judge_run: bool = False
    #: The limit when neither budget nor time is given.
    default_seconds: float = DEFAULT_SECONDS

    @property
    def spends_budget(self) -> bool:
        """A budget is there to be spent, also once the verdict is clear."""
        return self.budget is not None

    @property
    def fills_time(self) -> bool:
        """With ``max_time``, a round is worth its price if it fits."""
        return self.max_time is not None

    def allowance(self, meter: Meter) -> Allowance:
        return Allowance(meter, self.delta, self.budget or math.inf, self.max_time or math.inf)

    @property
    def seconds(self) -> float:
        """The time limit. A budget by itself has none, since it is to be spent."""
        return self.max_time or (math.inf if self.budget else self.default_seconds)

    @classmethod
    def checked(
        cls,
        method: Any,
        budget: Any,
        max_time: Any,
        delta: Any,
        draws: Any,
        chains: Any,
        min_ess: Any,
    ) -> Request:
        methods = {"auto": None} | {str(each): each for each in Method}
        if not isinstance(method, str) or method not in methods:
            raise ValueError(f"Unknown method {method!r}. Choose from {', '.join(methods)}.")
        chains = whole_number(chains, "chains")
        wanted = ESS_PER_CHAIN * chains if min_ess is None else positive_number(min_ess, "min_ess")
        return cls(
            Goal(whole_number(draws, "draws"), chains, wanted),
            methods[method],
            None if budget is None else checked_budget(budget),
            None if max_time is None else positive_number(max_time, "max_time"),
            checked_delta(delta),
        )


def checked_budget(budget: Any) -> int:
    if whole_number(budget, "budget") > _MAX_BUDGET:
        raise ValueError(f"A budget of {budget!r} transitions could never be spent.")
    return int(budget)


def checked_delta(delta: Any) -> float:
    if not (isinstance(delta, numbers.Real) and 1e-100 <= float(delta) < 1):
        raise ValueError(
            f"delta must be a probability between 0 (1e-100 at least) and 1, got {delta!r}."
        )
    return float(delta)
