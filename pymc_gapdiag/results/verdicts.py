"""The verdicts, their scopes, and the causes for which a run does not pass."""

from enum import StrEnum
from typing import NamedTuple


class Verdict(StrEnum):
    BIASED = "biased"
    TORPID = "torpid"
    SLOW = "slow"
    UNCONVERGED = "unconverged"
    RAPID = "rapid"
    NO_TRAP_FOUND = "no_trap_found"
    INCONCLUSIVE = "inconclusive"


PASSING = (Verdict.RAPID, Verdict.NO_TRAP_FOUND)
#: The verdicts that say a chain mixes too slowly.
TOO_SLOW = (Verdict.TORPID, Verdict.SLOW)


class Scope(StrEnum):
    """The chain that a result's bounds are of. All but the first are surrogates."""

    SAMPLER = "sampler"
    DISCRETE_PART = "discrete part"
    GRID = "grid"


class Cause(StrEnum):
    """A check that failed. A reason tells of them in this order."""

    BIAS = "bias"
    MIXING_TIME = "mixing_time"
    # Faults of the run.
    BURN_IN = "burn_in"
    MISSED_REGION = "missed_region"
    STUCK = "stuck"
    DIVERGENCES = "divergences"
    R_HAT = "r_hat"
    WRONG_MEAN = "wrong_mean"
    ESS = "ess"
    # Doubts, which stand in the way of any pass.
    STEP_TEST = "step_test"
    REFERENCE = "reference"
    LEFT_OUT = "left_out"
    SEARCH = "search"
    SURROGATE = "surrogate"
    TUNING = "tuning"
    # Limits, which matter only if nothing was decided within them.
    INTERRUPTED = "interrupted"
    TIME_LIMIT = "time_limit"
    BUDGET = "budget"
    UNDECIDED = "undecided"


RUN_FAULTS = frozenset(
    {
        Cause.BURN_IN,
        Cause.MISSED_REGION,
        Cause.STUCK,
        Cause.DIVERGENCES,
        Cause.R_HAT,
        Cause.WRONG_MEAN,
        Cause.ESS,
    }
)
LIMITS = frozenset({Cause.INTERRUPTED, Cause.TIME_LIMIT, Cause.BUDGET, Cause.UNDECIDED})


class Failure(NamedTuple):
    """A failed check, with a sentence on what was found and one on what to do."""

    cause: Cause
    finding: str = ""
    advice: str = ""
