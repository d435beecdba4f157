"""Did this kernel make these draws?

Given the past, a recorded successor and one simulated from the same state are exchangeable. So
the sign of any difference between the two is a fair coin, whatever the chain's autocorrelation.
"""

from collections.abc import Sequence

import numpy as np

from pymc_gapdiag.bounds.confidence import sign_p_value
from pymc_gapdiag.bounds.declarations import LEVEL
from pymc_gapdiag.estimators.base import walk_task
from pymc_gapdiag.oracles.base import LOST, Array, Oracle
from pymc_gapdiag.oracles.capabilities import unselected
from pymc_gapdiag.oracles.record import Transitions
from pymc_gapdiag.runtime.allowance import Allowance
from pymc_gapdiag.runtime.simulator import Simulator, batches

_MAX_COLUMNS = 64
_COMPILED_STEPS, _REAL_STEPS = 20_000, 600


def check(replays: Sequence[Transitions], simulator: Simulator, allowance: Allowance) -> None:
    """Raise a ``ValueError`` if the recorded transitions are not the kernel's."""
    compiled = all(each.kernel.compiled for each in replays)
    steps = int(min(allowance.transitions, _COMPILED_STEPS if compiled else _REAL_STEPS))
    signs: dict[str, list[Array]] = {}
    for replay in replays:
        count = min(steps // (len(replays) * replay.steps * replay.kernel.cost), len(replay.starts))
        if count:
            signs.setdefault(replay.kernel.name, []).append(_signs(replay, simulator, count))
    for name, blocks in signs.items():
        pooled = np.vstack(blocks)
        if sign_p_value((pooled > 0).sum(axis=0), (pooled < 0).sum(axis=0)) < LEVEL / len(signs):
            raise ValueError(
                f"The transitions in idata were not made by {name}. Pass the step that pm.sample "
                "was given as step=, and the draws in the order that it returned them. Thinned "
                "draws must keep their numbers in the draw coordinate."
            )


def _signs(replay: Transitions, simulator: Simulator, count: int) -> Array:
    kernel = unselected(replay.kernel)
    chosen = np.linspace(0, len(replay.starts) - 1, count).astype(int)
    starts, recorded = replay.starts[chosen], replay.ends[chosen]
    pieces, n_pieces = batches(count, kernel.batch_size // replay.steps)
    arguments = ((starts[piece], np.array([replay.steps])) for piece in pieces)
    walks = simulator.map("Replay", walk_task, kernel, arguments, n_pieces)
    simulated = np.concatenate([trace[0] for _, trace in walks])
    if simulated.ndim == 1:
        simulated = np.where(simulated == LOST, recorded, simulated)
    origin = kernel.features(starts)
    return np.sign(_describe(kernel, origin, recorded) - _describe(kernel, origin, simulated))


def _describe(kernel: Oracle, origin: Array, ends: Array) -> Array:
    """Statistics of a transition: how many values changed, how far, and which way."""
    jump = kernel.features(ends) - origin
    jump[np.abs(jump) < 1e-5 * np.abs(origin)] = 0  # idata holds rounded, back-transformed values
    some = jump[:, :_MAX_COLUMNS]
    return np.column_stack([(jump != 0).sum(axis=1), np.abs(jump).sum(axis=1), np.abs(some), some])
