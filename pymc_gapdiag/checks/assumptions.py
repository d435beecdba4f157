"""Tests of what the bounds assume: the target, and declared reversibility and laziness."""

import numpy as np

from pymc_gapdiag.bounds import declarations
from pymc_gapdiag.bounds.confidence import sign_p_value
from pymc_gapdiag.estimators.base import (
    Biased,
    Categorical,
    log_target,
    stationary_paths,
    walk_task,
)
from pymc_gapdiag.oracles import clock
from pymc_gapdiag.oracles.base import LOST, ONE_STEP, Array, Oracle
from pymc_gapdiag.oracles.capabilities import Recorded
from pymc_gapdiag.runtime.allowance import Allowance, Ledger
from pymc_gapdiag.runtime.simulator import Simulator, batches

_LENGTHS = np.array([1, 3])
_MAX_TESTED_STATES = 256
_LEAST_REPEATS = 100
_MAX_SIGNS = 2**14
_BLOCK_STEPS = 2**16
_LEAST_STEPS, _MOST_STEPS = 12_000, 2**21
#: The tests take one part in this many of a round.
_ROUND_PARTS = 30


class Schedule:
    """Repeats the tests on more samples as the rounds grow, at levels that add up to one limit."""

    def __init__(
        self, oracle: Oracle, simulator: Simulator, overall: Allowance, budget: float, level: float
    ) -> None:
        """A ``level`` of 0 turns the tests off."""
        self._oracle, self._simulator = oracle, simulator
        self._overall, self._budget, self._levels = overall, budget, Ledger(level)
        self._needed = level > 0 and (_target_in_doubt(oracle) or _declares(oracle))
        self._steps = 0

    def begin(self) -> None:
        """The first tests, unless no upper bound could come to rest on them."""
        oracle, budget = self._oracle, self._budget
        reach = min(budget, 1000 * oracle.batch_size)
        if self._steps or (oracle.log_pi is None and (oracle.n_states or 0) > reach):
            return
        ample = max(_LEAST_STEPS, min(oracle.batch_size, budget / _ROUND_PARTS))
        self._test(int(min(ample, budget / 4, self._overall.transitions)) // oracle.cost)

    def keep_up(self, steps: int, n_states: int) -> int:
        """Test again if a round of this size calls for it, and return the steps that this took."""
        more = steps // _ROUND_PARTS
        return self._test(min(more, _MOST_STEPS)) if more > max(self._steps, n_states // 10) else 0

    def _test(self, steps: int) -> int:
        if not (steps and self._needed):
            return 0
        self._steps = steps
        check(self._oracle, self._simulator, steps, self._levels.next_round())
        return steps


def check(oracle: Oracle, simulator: Simulator, steps: int, level: float) -> None:
    """Raise ``Biased`` for a wrong target, and ``ValueError`` for a false declaration."""
    # A record is read from its beginning each time, so both tests can have all of it.
    shared = _target_in_doubt(oracle) and _declares(oracle) and not isinstance(oracle, Recorded)
    steps //= 2 if shared else 1
    if _target_in_doubt(oracle):
        _check_target(oracle, simulator, steps // int(_LENGTHS[-1]), level / 2)
    if _declares(oracle):
        _check_entries(oracle, simulator, steps, level / 2)


def _target_in_doubt(oracle: Oracle) -> bool:
    return oracle.log_pi is not None and not oracle.preserves_target


def _declares(oracle: Oracle) -> bool:
    return oracle.declared and oracle.reversible and oracle.n_states is not None


def _check_target(oracle: Oracle, simulator: Simulator, paths: int, level: float) -> None:
    """From π, an end has the law π, and under reversibility is exchangeable with its start."""
    log_pi = log_target(oracle)
    bins = declarations.mass_bins(log_pi)
    chances = np.bincount(bins, np.exp(log_pi))
    counts = np.zeros((len(_LENGTHS), len(chances) + 1), dtype=np.int64)
    bins = np.append(bins, len(chances))
    kept: list[Array] = []
    for starts, trace in stationary_paths(oracle, simulator, "Target check", paths, _LENGTHS):
        counts += [np.bincount(bins[ends], minlength=len(chances) + 1) for ends in trace]
        if sum(block.shape[1] for block in kept) < _MAX_SIGNS:
            kept.append(np.vstack([starts, trace])[:, :_MAX_SIGNS])
    if not kept:
        return
    for tally in counts:
        if declarations.frequency_p_value(tally[:-1], chances, tally[-1]) < level / 6:
            moved = np.abs(tally[:-1] / paths - chances).sum() / 2
            raise Biased(
                f"{paths:,} exact draws from the target no longer followed it a few steps later "
                f"({moved:.1%} of them had shifted)"
            )
    starts, first, last = np.hstack(kept)
    if _differ(oracle, Categorical(log_pi).draw(len(last), simulator.rng()), last) < level / 3:
        raise Biased("exact draws from the target drifted away from it within a few steps")
    if _declares(oracle) and _differ(oracle, starts, first) < level / 3:
        raise ValueError(_NOT_REVERSIBLE.format("its steps run one way more often than back"))


def _differ(oracle: Oracle, reference: Array, ends: Array) -> float:
    served = ends != LOST
    if not served.any():
        return 1.0
    change = oracle.features(ends[served]) - oracle.features(reference[served])
    return sign_p_value((change > 0).sum(axis=0), (change < 0).sum(axis=0), int((~served).sum()))


_NOT_REVERSIBLE = "The sampler is not reversible, as was declared: {}. Drop reversible=True."


def _check_entries(oracle: Oracle, simulator: Simulator, steps: int, level: float) -> None:
    """Bracket a block of the matrix, on the heaviest states or else the first."""
    assert oracle.n_states is not None
    size = min(oracle.n_states, _MAX_TESTED_STATES, max(steps // _LEAST_REPEATS, 2))
    repeats = steps // size
    if not repeats:
        return
    heaviest = (
        np.arange(size) if oracle.log_pi is None else np.argsort(-oracle.log_pi, kind="stable")
    )
    states = np.sort(heaviest[:size])
    counts, lost = _count_block(oracle, simulator, states, repeats)
    low, high = declarations.entry_intervals(counts, lost, repeats, level)
    if declarations.contradicts_reversibility(
        low, high, None if oracle.log_pi is None else oracle.log_pi[states]
    ):
        raise ValueError(
            _NOT_REVERSIBLE.format("its transition counts are out of detailed balance")
        )
    if oracle.lazy and declarations.contradicts_laziness(low, high):
        raise ValueError(
            "The sampler is not lazy, as was declared: its transition counts show a negative "
            "eigenvalue. Drop lazy=True."
        )


def _count_block(
    oracle: Oracle, simulator: Simulator, states: Array, repeats: int
) -> tuple[Array, Array]:
    """Transitions among sorted states, and the lost ones of each."""
    size = len(states)
    pieces, count = batches(
        repeats,
        min(oracle.batch_size, 2**62 if isinstance(oracle, Recorded) else _BLOCK_STEPS) // size,
    )
    arguments = ((np.tile(states, len(piece)), ONE_STEP) for piece in pieces)
    counts, lost = np.zeros(size * size, dtype=np.int64), np.zeros(size, dtype=np.int64)
    for _, (walked,) in simulator.map("Declarations", walk_task, oracle, arguments, count):
        # A record gives all its transitions at once.
        for piece in batches(len(walked) // size, _BLOCK_STEPS // size)[0]:
            clock.checkpoint()
            ends = walked.reshape(-1, size)[piece.start : piece.stop]
            columns = np.searchsorted(states, ends) % size
            entries = (size * np.arange(size) + columns)[states[columns] == ends]
            counts += np.bincount(entries, minlength=size * size)
            lost += (ends == LOST).sum(axis=0)
    return counts.reshape(size, size), lost
