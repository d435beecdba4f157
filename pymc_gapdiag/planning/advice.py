"""What would decide a verdict that the rounds left open."""

from pymc_gapdiag.estimators import ucpi
from pymc_gapdiag.estimators.table import Method
from pymc_gapdiag.oracles.base import MAX_LISTED
from pymc_gapdiag.oracles.capabilities import Recorded

from .bracket import TIGHT_CROSSINGS
from .request import Request
from .subspaces import Subspaces


def what_would_decide(subspaces: Subspaces, request: Request, spent: int) -> str:
    oracle, size = subspaces.judged.oracle, subspaces.judged.size
    if subspaces.judges_minor_trap:
        return (
            f"Minor traps were still turning up after {subspaces.minor_traps} had been set aside."
        )
    if isinstance(oracle, Recorded):
        return "A longer path that visits every state often would narrow the bounds."
    if subspaces.judged.has_enough_ess and oracle.log_pi is not None:
        return f"{'A larger budget or more' if request.spends_budget else 'More'} draws may decide."
    if oracle.log_pi is None and (ucpi.obstacle(oracle) or size <= MAX_LISTED):
        return "Passing logp would allow tight bounds from both sides."
    if Method.EXACT in subspaces.judged.found:
        return "The exact figures do not separate the run from min_ess."
    if size > spent:
        return (
            f"An upper bound takes more transitions than there are states ({size:,}), since any "
            "unvisited one may be a trap."
        )
    if request.method is not None:
        return (
            f'The {request.method} method bounds one side only; method="auto" or a larger budget '
            "may decide."
        )
    time = max(subspaces.judged.bounds.t_rel_lower, request.goal.tau_limit / 2)
    needed = max(2 * TIGHT_CROSSINGS * size * time, 4 * spent)
    return f"A budget of about {needed:.0e} transitions, or more draws, may decide."
