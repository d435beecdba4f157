"""What the estimators on listed spaces share.

Each has a function ``measure(oracle, simulator, steps, delta, ...)`` that takes at most ``steps``
steps of the oracle and returns :class:`Evidence` that is wrong with probability at most ``delta``.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pymc_gapdiag.bounds.evidence import Bounds, ChainFacts, implied
from pymc_gapdiag.oracles.alias import AliasTable
from pymc_gapdiag.oracles.base import ONE_STEP, Array, Oracle, Stream
from pymc_gapdiag.results.findings import Findings, ReturnCurve
from pymc_gapdiag.runtime.simulator import Simulator, batches

_MAX_TRACE_VALUES = 2**21
#: In one job.
_LEAST_PATHS, _LEAST_STEPWISE_PATHS = 16, 1024


class Biased(Exception):
    """The sampler was shown not to preserve its target."""


class SlowMode(NamedTuple):
    """A pilot's guess at the slowest function, times √π, and at its relaxation time."""

    direction: Array
    time: float


class Evidence(NamedTuple):
    bounds: Bounds = Bounds()
    curve: ReturnCurve | None = None
    modes: tuple[SlowMode, ...] = ()
    #: The set behind a lower bound, as a mask.
    cut: Array | None = None


def chain_facts(oracle: Oracle) -> ChainFacts:
    least = -np.inf if oracle.log_pi is None else float(oracle.log_pi.min())
    return ChainFacts(
        oracle.reversible,
        oracle.lazy,
        least,
        oracle.steps_per_draw,
        n_states=oracle.n_states or np.inf,
        has_transient=oracle.transient is not None,
    )


def blank(oracle: Oracle) -> Findings:
    """What is known of a sampler before anything is measured."""
    facts = chain_facts(oracle)
    trivial = implied(Bounds(), facts)
    return Findings(
        *(oracle.name, oracle.unit, oracle.scope, facts, trivial, trivial),
        judged=trivial,
        notes=oracle.notes,
        details=oracle.details,
        n_states=np.nan if oracle.n_states is None else float(oracle.n_states),
    )


def log_target(oracle: Oracle) -> Array:
    assert oracle.log_pi is not None
    return oracle.log_pi


class Categorical:
    """Draws positions in proportion to their weights."""

    def __init__(self, log_weights: Array) -> None:
        weights = np.exp(log_weights - log_weights.max())
        self._table = AliasTable.of(sparse.csr_array(weights[None]))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        row = np.zeros(count, dtype=np.int32)
        return self._table.walk(row, ONE_STEP, Stream(rng).key())[0].astype(np.int64)


def paths_per_job(oracle: Oracle, length: int, least: int) -> int:
    """Where Python's share of a step outweighs a path's, many paths go together however long."""
    crowded = oracle.stepwise and oracle.compiled
    return max(oracle.batch_size // length, _LEAST_STEPWISE_PATHS if crowded else least)


def paths_from(
    oracle: Oracle,
    simulator: Simulator,
    stage: str,
    states: Array,
    log_weights: Array,
    count: int,
    lengths: Array,
) -> Iterator[tuple[Array, Array]]:
    """Starts drawn from weighted states, and their walks, batch by batch."""
    law, rng = Categorical(log_weights), simulator.rng()
    size = paths_per_job(oracle, int(lengths[-1]), _LEAST_PATHS)
    if oracle.record_length is None:
        size = min(size, _MAX_TRACE_VALUES // (len(lengths) * states[0].size))
    pieces, n_pieces = batches(count, size)
    arguments = ((states[law.draw(len(piece), rng)], lengths) for piece in pieces)
    return simulator.map(stage, walk_task, oracle, arguments, n_pieces)


def stationary_paths(
    oracle: Oracle, simulator: Simulator, stage: str, count: int, lengths: Array
) -> Iterator[tuple[Array, Array]]:
    log_pi = log_target(oracle)
    return paths_from(oracle, simulator, stage, np.arange(len(log_pi)), log_pi, count, lengths)


def walk_task(oracle: Oracle, argument: tuple[Array, Array], stream: Stream) -> tuple[Array, Array]:
    return argument[0], oracle.walk(*argument, stream)
