"""A user's run as plain arrays."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .base import Array, Oracle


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


class Replay(NamedTuple):
    """Recorded transitions, and the kernel that is supposed to have made them."""

    kernel: Oracle
    starts: Array
    ends: Array
    steps: int
