"""What would decide a verdict that the rounds left open."""

from pymc_gapdiag.oracles.base import MAX_LISTED

from . import ucpi
from .bracket import TIGHT_CROSSINGS
from .chains import Chains
from .request import Request


def what_would_decide(chains: Chains, request: Request, spent: int) -> str:
    oracle, size = chains.judged.oracle, chains.judged.size
    if chains.judges_minor_trap:
        return f"Minor traps were still turning up after {chains.minor_traps} had been set aside."
    if oracle.record_length:
        return "A longer path that visits every state often would narrow the bounds."
    if chains.judged.has_enough_ess and oracle.log_pi is not None:
        return f"{'A larger budget or more' if request.budget else 'More'} draws may decide."
    if oracle.log_pi is None and (ucpi.obstacle(oracle) or size <= MAX_LISTED):
        return "Passing logp would allow tight bounds from both sides."
    if "exact" in chains.judged.found:
        return "The exact figures do not separate the run from min_ess."
    if size > spent:
        return (
            f"An upper bound takes more transitions than there are states ({size:,}), since any "
            "unvisited one may be a trap."
        )
    if request.method != "auto":
        return (
            f'The {request.method} method bounds one side only; method="auto" or a larger budget '
            "may decide."
        )
    time = max(chains.judged.bounds.t_rel_lower, request.goal.tau_limit / 2)
    needed = max(2 * TIGHT_CROSSINGS * size * time, 4 * spent)
    return f"A budget of about {needed:.0e} transitions, or more draws, may decide."
