"""What is known of the bulk relaxation time, and what that rests on."""

import math
from dataclasses import dataclass, replace
from enum import StrEnum


class Basis(StrEnum):
    """Where the coupled pairs started."""

    #: At draws from π itself, so the bounds are proofs.
    LISTED = "listed"
    #: At draws of fresh chains, and in the regions that the search found.
    SEARCHED = "searched"
    #: At draws of fresh chains alone.
    UNSEARCHED = "unsearched"


class Gap(StrEnum):
    """Why there is no upper end."""

    UNMET = "unmet"
    #: Pairs met, but too late for enough of them, or for long enough chains, to be paid for.
    TOO_DEAR = "too_dear"
    CUT_SHORT = "cut_short"
    #: Other bounds had already answered, or the search that must come first was not through.
    NOT_RUN = "not_run"
    #: The run or the search showed that fresh chains need not follow π.
    WITHHELD = "withheld"


@dataclass(frozen=True)
class Bulk:
    """Times are in steps."""

    basis: Basis
    lower: float = 1
    upper: float = math.inf
    gap: Gap | None = None
    #: The slowest event that was found, in the model's own names.
    event: str = ""
    #: It speaks only of the events that can be told from cells.
    in_cells: bool = False
    #: Of the last batch of pairs: their number, how many still differed, and at what lag.
    pairs: int = 0
    unmet: int = 0
    horizon: int = 0
    fresh_draws: int = 0
    #: Where it was too dear, about the budget that would pay for it.
    budget: float = math.nan

    def of_power(self, power: int) -> Bulk:
        """For the chain that takes this many steps as one. The lower end is of whole draws."""
        return replace(
            self,
            lower=(self.lower - 1) // power + 1,
            upper=self.upper if self.upper == math.inf else math.ceil(self.upper / power),
            horizon=self.horizon // power,
        )
