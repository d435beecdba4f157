"""Restarts from dispersed states, each coupled with the end of one of the run's chains."""

from typing import NamedTuple

import numpy as np

from pymc_gapdiag.estimators.base import observe
from pymc_gapdiag.oracles.base import Array, Oracle, Stream
from pymc_gapdiag.oracles.capabilities import warm_up
from pymc_gapdiag.runtime.allowance import Allowance
from pymc_gapdiag.runtime.simulator import Simulator

COUNT = 17
#: Draws with adaptation on, and then the most draws that a pair gets to meet.
WARM_UP, HORIZON = 40, 120

_POOL = 160
_MEETING_DISTANCE = 1e-6
_LOOK_EVERY = 8
_FAR = 4.0


class Restart(NamedTuple):
    met: bool
    #: The restarted chain under the frozen kernel.
    path: Array


def spread(features: Array) -> Array:
    """The scale of each feature; a constant one counts in its own units."""
    sd = features.std(axis=0)
    return np.where(sd > 1e-12 * np.abs(features).max(axis=0), sd, 1.0)


def choose_starts(oracle: Oracle, seen: Array, rng: np.random.Generator) -> Array:
    """The oracle's first suggestions, then the likeliest far states, then the most distant ones."""
    pool = oracle.dispersed_starts(_POOL, rng)
    observed = observe(oracle, pool)
    standard = (observed[:, :-1] - seen[:, :-1].mean(axis=0)) / np.maximum(
        spread(seen[:, :-1]), 1e-300
    )
    chosen = list(range(min(COUNT - 6, len(pool))))
    far = np.flatnonzero(np.abs(standard).max(axis=1) > _FAR)
    far = far[np.argsort(-observed[far, -1], kind="stable")]
    chosen += [position for position in far if position not in chosen][:3]
    ranks = observed[:, :-1].argsort(axis=0, kind="stable").argsort(axis=0)
    while len(chosen) < min(COUNT, len(pool)):
        nearest = np.min(
            [np.abs(ranks - ranks[position]).sum(axis=1) for position in chosen], axis=0
        )
        chosen.append(int(nearest.argmax()))
    return pool[chosen]


def most_transitions(oracle: Oracle) -> int:
    """Of one batch of restarts."""
    return COUNT * (WARM_UP + 2 * HORIZON) * oracle.steps_per_draw * oracle.cost


def run(
    oracle: Oracle,
    simulator: Simulator,
    allowance: Allowance,
    starts: Array,
    ends: Array,
    scale: Array,
) -> list[Restart]:
    """Warm each start up, and then give it the same random numbers as one of ``ends``."""
    allowance.require(most_transitions(oracle))
    pairs = [(starts[[number]], ends[[number % len(ends)]], scale) for number in range(len(starts))]
    return list(simulator.map("Restarts", _restart_task, oracle, pairs, len(pairs)))


def _restart_task(oracle: Oracle, argument: tuple[Array, Array, Array], stream: Stream) -> Restart:
    state, partner, scale = argument
    state = warm_up(oracle, state, np.array([WARM_UP * oracle.steps_per_draw]), stream)[0]
    path: list[Array] = []
    while len(path) < HORIZON:
        for _ in range(_LOOK_EVERY):
            seed = stream.key()
            state, partner = (
                _coupled_step(oracle, side, seed, stream) for side in (state, partner)
            )
            path.append(state[0])
        own, other = oracle.features(np.concatenate([state, partner]))
        if np.all(np.abs(own - other) <= _MEETING_DISTANCE * scale):
            return Restart(True, np.array(path))
    return Restart(False, np.array(path))


def _coupled_step(oracle: Oracle, state: Array, seed: np.uint64, stream: Stream) -> Array:
    shared = Stream(np.random.default_rng(seed))
    state = oracle.step(state, shared, oracle.steps_per_draw)
    stream.spent += shared.spent
    return state


def settle(
    oracle: Oracle, simulator: Simulator, allowance: Allowance, starts: Array, skip: int, draws: int
) -> list[Array]:
    """Paths with adaptation on, so that each explores its region at that region's own scale."""
    allowance.require(len(starts) * (skip + draws) * oracle.steps_per_draw * oracle.cost)
    lengths = oracle.steps_per_draw * np.arange(skip + 1, skip + draws + 1)
    arguments = [(start[None], lengths) for start in starts]
    return list(simulator.map("Settling", _settle_task, oracle, arguments, len(arguments)))


def _settle_task(oracle: Oracle, argument: tuple[Array, Array], stream: Stream) -> Array:
    return warm_up(oracle, *argument, stream)[:, 0]
