"""The simulations of the search: climbs by the thousand, and restarts of the real sampler."""

from typing import Any

import numpy as np

from pymc_gapdiag.oracles.base import Array, Oracle, Stream
from pymc_gapdiag.oracles.capabilities import warm_up
from pymc_gapdiag.oracles.climber import Climber, Ends
from pymc_gapdiag.runtime.allowance import Allowance
from pymc_gapdiag.runtime.simulator import Simulator, batches


class Restarts:
    def __init__(self, oracle: Oracle, simulator: Simulator, allowance: Allowance) -> None:
        self._oracle, self._simulator, self._allowance = oracle, simulator, allowance

    def climb(self, climber: Climber, starts: Array, stop_at_the_run: bool) -> Ends:
        self._allowance.require(len(starts) * climber.cost)
        pieces, count = batches(len(starts), min(climber.batch_size, 256))
        jobs = ((starts[piece], stop_at_the_run) for piece in pieces)
        ends = self._simulator.map("Climbs", _climb_task, climber, jobs, count)
        return Ends(*map(np.concatenate, zip(*ends, strict=True)))

    def paths(self, starts: Array, skip: int, draws: int, *, adapt: bool = True) -> list[Array]:
        """With adaptation on, each explores its region at that region's own scale."""
        oracle = self._oracle
        self._allowance.require(len(starts) * (skip + draws) * oracle.steps_per_draw * oracle.cost)
        lengths = oracle.steps_per_draw * np.arange(skip + 1, skip + draws + 1)
        jobs = [(start[None], lengths, adapt) for start in starts]
        return list(self._simulator.map("Restarts", _path_task, oracle, jobs, len(jobs)))


def _climb_task(climber: Any, job: tuple[Array, bool], stream: Stream) -> Ends:
    return climber.climb(*job, stream)


def _path_task(oracle: Oracle, job: tuple[Array, Array, bool], stream: Stream) -> Array:
    start, lengths, adapt = job
    trace = (
        warm_up(oracle, start, lengths, stream) if adapt else oracle.walk(start, lengths, stream)
    )
    return trace[:, 0]
