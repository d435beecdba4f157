"""A user's run as plain arrays."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .base import Array, Oracle

#: The attribute of a posterior that ``repair`` made.
REPAIRED = {"inference_library": "pymc_gapdiag.repair"}

_RENAMED = {
    "model_logp": "lp",
    "mean_tree_accept": "acceptance_rate",
    "depth": "tree_depth",
    "tree_size": "n_steps",
}


def recorded_name(statistic: str) -> str:
    """What ArviZ data call a statistic of a step."""
    return _RENAMED.get(statistic, statistic)


class Record(NamedTuple):
    """What ``idata`` holds. Draws and statistics have chain and draw as their first axes."""

    draws: Mapping[str, Array]
    statistics: Mapping[str, Array]
    data: Mapping[str, Array]
    attributes: Mapping[str, Any]
    n_chains: int
    n_draws: int
    #: Steps between kept draws.
    thinning: int

    @property
    def external_sampler(self) -> str | None:
        """nutpie, NumPyro or BlackJAX, if one of them made the run."""
        library = str(self.attributes.get("inference_library", "pymc"))
        return None if library.startswith("pymc") else library


class Transitions(NamedTuple):
    """Recorded transitions, and the kernel that is supposed to have made them."""

    kernel: Oracle
    starts: Array
    ends: Array
    steps: int
