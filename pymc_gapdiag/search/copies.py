"""Copies: regions that differ in the model's variables, and agree on the quantities judged.

The search works in the model's own space, so each region is weighed from one copy. Only a long
path can show a region to be a copy of the run's, since that takes it out of the verdict.
"""

from collections.abc import Callable

from pymc_gapdiag.bounds.agreement import agree
from pymc_gapdiag.oracles.base import Array

from .regions import LEVEL, Region

_COMPARED_STATES = 500


def with_copies_joined(homes: list[Region]) -> list[Region]:
    """The run's regions, each under its first copy. R-hat looks for any finer difference."""
    joined: list[Region] = []
    for home in homes:
        if first := next((each for each in joined if each.overlaps(home)), None):
            first.copies.append(home)
            first.chains += home.chains
        else:
            joined.append(home)
    return joined


def fit_alike(regions: list[Region], log_likelihood: Callable[[Array], Array]) -> bool:
    """Whether all give each observation's log likelihood the same distribution."""
    first, *others = (
        log_likelihood(each.states[:: len(each.states) // _COMPARED_STATES + 1]) for each in regions
    )
    return all(agree(first, other, LEVEL / len(others)) for other in others)
