"""What the user asked for, and the ledger of δ."""

import math
import numbers
from dataclasses import dataclass
from typing import Any

from pymc_gapdiag.bounds.evidence import Goal
from pymc_gapdiag.oracles.inputs.validation import positive_number, whole_number

LISTED_METHODS = ("ucpi", "flow", "exact", "conductance", "rayleigh", "variance")
SEARCH_METHODS = ("restarts", "capacity", "separation")
METHODS = ("auto", *LISTED_METHODS, *SEARCH_METHODS)

DEFAULT_SECONDS = 60.0
_ESS_PER_CHAIN = 100
_MAX_BUDGET = 2**62


@dataclass(frozen=True)
class Request:
    goal: Goal
    method: str = "auto"
    budget: int | None = None
    max_time: float | None = None
    delta: float = 0.01
    #: Judge the oracle's run, so that minor traps do not count.
    judge_run: bool = False
    #: The limit when neither budget nor time is given.
    default_seconds: float = DEFAULT_SECONDS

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
    ) -> "Request":
        if method not in METHODS:
            raise ValueError(f"Unknown method {method!r}. Choose from {', '.join(METHODS)}.")
        chains = whole_number(chains, "chains")
        wanted = _ESS_PER_CHAIN * chains if min_ess is None else positive_number(min_ess, "min_ess")
        return cls(
            Goal(whole_number(draws, "draws"), chains, wanted),
            method,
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


class Ledger:
    """Hands out a probability in shares that never add up to more than all of it.

    Round j gets 4/((j + 3)(j + 4)) of it. The shares fall more slowly than 1/(j(j + 1)) at
    first, because the early rounds are pilots and a later one gives the figure.
    """

    def __init__(self, total: float) -> None:
        self.left, self._round = total, 0

    def next_round(self) -> float:
        self._round += 1
        return self.take(1 / (self._round + 4))

    def take(self, fraction: float) -> float:
        """This fraction of what is left."""
        share = fraction * self.left
        self.left -= share
        return share
