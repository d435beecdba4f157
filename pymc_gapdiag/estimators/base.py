"""What the estimators share.

Each has a function ``measure(oracle, simulator, allowance, hints)``, and a row in ``table.py``.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pymc_gapdiag.bounds.evidence import Bounds, ChainFacts, Defect
from pymc_gapdiag.bounds.returns import ReturnCurve
from pymc_gapdiag.oracles.alias import AliasTable
from pymc_gapdiag.oracles.base import MAX_LISTED, ONE_STEP, Array, Oracle, Stream
from pymc_gapdiag.oracles.capabilities import Recorded, integer_features, unselected
from pymc_gapdiag.oracles.inputs.labels import Labelled, transient_of
from pymc_gapdiag.results.goal import Goal
from pymc_gapdiag.runtime.simulator import Simulator, batches

_MAX_TRACE_VALUES = 2**21
_MAX_RESIDUES = 16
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
    defect: Defect | None = None


class Hints(NamedTuple):
    """What earlier samples suggest. A poor hint weakens a bound, and cannot make it wrong."""

    goal: Goal
    #: The slow function that a lower bound is to test.
    mode: SlowMode | None = None
    #: A guess at the relaxation time.
    time: float = np.inf
    #: Which times to bound from above, where the absolute and the Poincaré time may differ.
    absolute: bool = True
    poincare: bool = False
    #: The relative width at which a solver may stop.
    tolerance: float = 1e-2

    @property
    def slow_mode(self) -> SlowMode:
        assert self.mode is not None
        return self.mode


def needs_table(oracle: Oracle) -> str | None:
    if oracle.log_pi is not None:
        return None
    return (
        "It needs the log density of every state: pass logp, on a space that is not too large to "
        f"list ({MAX_LISTED:,} states)."
    )


def needs_restarts(oracle: Oracle) -> str | None:
    recorded = isinstance(oracle, Recorded)
    return "It restarts the sampler, which a recorded path cannot do." if recorded else None


def chain_facts(oracle: Oracle) -> ChainFacts:
    least = -np.inf if oracle.log_pi is None else float(oracle.log_pi.min())
    return ChainFacts(
        oracle.reversible,
        oracle.lazy,
        least,
        oracle.steps_per_draw,
        n_states=oracle.n_states or np.inf,
        has_transient=transient_of(oracle) is not None,
    )


def log_target(oracle: Oracle) -> Array:
    assert oracle.log_pi is not None
    return oracle.log_pi


def observe(oracle: Oracle, states: Array, log_density: Array | None = None) -> Array:
    """The features; then sums and residues, which a step may conserve; and last the log density.

    Selected quantities come first, and then all that of the variables themselves.
    """
    if (whole := unselected(oracle)) is not oracle:
        return np.hstack([oracle.features(states), observe(whole, states, log_density)])
    features = oracle.features(states)
    if features.shape[1] != len(oracle.feature_names):
        raise ValueError(f"{oracle.name} needs a name in feature_names for each of its features.")
    integers = features[:, integer_features(oracle)]
    total = integers.sum(axis=1, keepdims=True)[:, : int(integers.shape[1] > 1)]
    counts = np.hstack([integers[:, : _MAX_RESIDUES * (integers.shape[1] <= _MAX_RESIDUES)], total])
    heights = oracle.log_density(states) if log_density is None else log_density
    heights = np.zeros(len(states)) if heights is None else heights
    parity = _parity_of_bits(oracle, states)
    return np.column_stack([features, total, counts % 2, counts % 3, *parity, heights])


def _parity_of_bits(oracle: Oracle, states: Array) -> list[Array]:
    """A state that is one integer may pack switches, and no residue shows how many are on."""
    if states.ndim != 1 or states.dtype.kind not in "iu":
        return []
    labels = oracle.labels if isinstance(oracle, Labelled) else None
    return [np.bitwise_count(states if labels is None else labels[states]) % 2]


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
    if not isinstance(oracle, Recorded):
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
