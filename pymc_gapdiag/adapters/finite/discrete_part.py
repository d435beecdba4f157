"""The discrete part of a mixed model, with its continuous variables perfectly refreshed.

The continuous variables θ are replaced by nodes θ_j from a mixture q. From z the surrogate draws a
node in proportion to p̃(z, θ_j)/q(θ_j), and applies the user's discrete steps there.
"""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from pymc_gapdiag.adapters.compiled import transition_matrix
from pymc_gapdiag.adapters.compiled.metropolis import walk_table
from pymc_gapdiag.adapters.compiled.program import Program
from pymc_gapdiag.adapters.model.box import Box
from pymc_gapdiag.adapters.steps.sampler import Sampler
from pymc_gapdiag.oracles.base import ONE_STEP, Array, Oracle, Stepwise, Stream
from pymc_gapdiag.oracles.inputs.validation import positions_of, positive_states
from pymc_gapdiag.oracles.stationary import watched_matrix
from pymc_gapdiag.oracles.subject import Kernel
from pymc_gapdiag.oracles.wrappers import EXCURSION_COST, watch
from pymc_gapdiag.results.verdicts import Scope

from .pool import GOOD_NODES, Pool, discrete_box, grow_pool
from .tabulated import OverSampler
from .truncation import describe_cut

_REPLICAS = 3
_INTERLEAVED = "its steps are interleaved with the continuous ones"


def discrete_part(
    sampler: Sampler, allowed: Mapping[int, Array], rng: np.random.Generator, cores: int
) -> Kernel | str:
    """The surrogate, or else the reason why there is none."""
    target, integer = sampler.target, sampler.target.layout.integer
    box = discrete_box(target, allowed, rng)
    pool = _INTERLEAVED if _interleaved(sampler) else grow_pool(target, box, allowed, rng, cores)
    if isinstance(pool, str):
        return f"No figures are given for the discrete part, because {pool}."
    kernel = _described(DiscretePart(sampler, pool, rng), pool)
    limits = Box(*(limit[integer] for limit in target.limits))
    if box.size == limits.size:
        return kernel
    placed = Box(*pool.embed(np.array(box), target.layout.initial[~integer]))
    narrowed = np.flatnonzero(integer)[box.shape < limits.high - limits.low + 1]
    on_rim = float(np.exp(pool.log_marginal[box.rim(limits)]).sum())
    cut = describe_cut(target, placed, narrowed, on_rim, bool(allowed))
    notes, details = kernel.notes + cut["notes"], {**kernel.details, **cut["details"]}
    return replace(kernel, cut=cut["cut"], notes=notes, details=details)


def _described(oracle: DiscretePart, pool: Pool) -> Kernel:
    good, variables = pool.effective >= GOOD_NODES, oracle.sampler.target.layout.variables
    poor = float(np.exp(pool.log_marginal[~good]).sum())
    details = {
        "n_nodes": len(pool.nodes),
        "effective_nodes_min": float(pool.effective[good].min()),
        "effective_nodes_mean": float(np.exp(pool.log_marginal) @ pool.effective),
        "mass_without_good_nodes": poor,
        "covered_variables": ", ".join(each.name for each in variables if each.integer),
    }
    note = f"States with too few effective nodes, of estimated mass {poor:.1e}, were left out."
    return Kernel(oracle, Scope.DISCRETE_PART, notes=(note,) * oracle.partial, details=details)


def _interleaved(sampler: Sampler) -> bool:
    """Only discrete steps that run back to back, by themselves, see one value of θ."""
    discrete = [sampler.target.layout.integer[update.columns] for update in sampler.updates]
    kinds = np.array([each.all() for each in discrete])
    return (
        any(each.any() != each.all() for each in discrete)
        or int(np.count_nonzero(kinds != np.roll(kinds, 1))) > 2
    )


class _Refreshed(Stepwise):
    """The surrogate on all of its box."""

    def __init__(self, steps: Sampler, pool: Pool) -> None:
        self._steps, self._pool = steps, pool
        position = np.cumsum(steps.target.layout.integer) - 1
        self.stages = [stage._replace(columns=position[stage.columns]) for stage in steps.stages]
        self._program = Program.of(self.stages, pool.box) if steps.compiled else None

    def advance(self, states: Array, stream: Stream) -> Array:
        pool = self._pool
        nodes = pool.draw_nodes(states, stream.rng)
        if self._program is None:
            rows = self._steps.step(pool.embed(pool.box.decode(states), pool.nodes[nodes]), stream)
            ends = pool.box.encode(rows[:, self._steps.target.layout.integer])
            # A move out of the box, or to where no node has mass, is rejected.
            return np.where((ends >= 0) & (pool.table[ends, nodes] > -np.inf), ends, states)
        stream.spend(len(states))
        # The node is one more digit of the table's index, which no step touches.
        size = len(pool.table)
        starts = size * nodes + states
        return (
            walk_table(
                self._program,
                pool.by_node.ravel(),
                pool.box.strides,
                starts,
                ONE_STEP,
                stream.key(),
            )[0]
            % size
        )

    def matrix(self) -> Array:
        pool = self._pool
        total = np.zeros((len(pool.table), len(pool.table)))
        for weights, table in zip(pool.node_probabilities.T, pool.by_node, strict=True):
            total += weights[:, None] * transition_matrix.matrix(self.stages, pool.box, table)
        return total


class DiscretePart(OverSampler):
    """The surrogate on the states that have enough effective nodes."""

    stepwise = True
    # The nodes' own error must never come out as a bias of the sampler.
    preserves_target = True

    def __init__(self, sampler: Sampler, pool: Pool, rng: np.random.Generator) -> None:
        self._seed = int(rng.integers(2**63))
        good = pool.effective >= GOOD_NODES
        self._indices = np.flatnonzero(good)
        self._positions = positions_of(self._indices, len(good))
        self.n_states = len(self._indices)
        self.partial = bool(np.any(~good & (pool.log_marginal > -np.inf)))
        self.cost = EXCURSION_COST if self.partial else 1
        self._use(pool, sampler)

    def _use(self, pool: Pool, sampler: Sampler) -> None:
        self._pool = pool
        self.log_pi = positive_states(np.maximum(pool.log_marginal[self._indices], -1e300))[1]
        self._stand_for(sampler)

    def _stand_for(self, sampler: Sampler) -> None:
        super()._stand_for(sampler)
        integer = sampler.target.layout.integer
        self._use_steps(
            Sampler(
                sampler.target, [each for each in sampler.updates if integer[each.columns].all()]
            )
        )
        self.reversible = self._steps.reversible or sampler.declared
        self.declared = False

    def _use_steps(self, steps: Sampler) -> None:
        self._steps, self._chain = steps, _Refreshed(steps, self._pool)
        self.compiled, self._matrix = steps.compiled, None
        self.batch_size = (
            2**21 // (len(self._pool.box.low) + 15) if steps.compiled else steps.batch_size
        )
        work = (
            transition_matrix.matrix_work(self._chain.stages, self._pool.box)
            if steps.compiled
            else math.inf
        )
        self.matrix_work = len(self._pool.nodes) * (work + 2e4) / 2

    def locate(self, rows: Array) -> Array:
        return self._positions[self._pool.box.encode(rows[:, self.sampler.target.layout.integer])]

    def walk(self, starts: Array, lengths: Array, stream: Stream) -> Array:
        if self.partial:
            return watch(
                self._chain, self._indices[starts], self._positions.__getitem__, lengths, stream
            )
        return self._positions[self._chain.walk(self._indices[starts], lengths, stream)]

    def _build_matrix(self) -> Array:
        return watched_matrix(self._chain.matrix(), self._indices)

    def adjoint(self) -> Oracle | None:
        if self.reversible or (reverse := self._steps.adjoint()) is None:
            return super().adjoint()
        other = copy.copy(self)
        other._use_steps(reverse)
        return other

    def _on(self, pool: Pool) -> DiscretePart:
        other = copy.copy(self)
        other._use(pool, self.sampler)
        return other

    def alternatives(self) -> Mapping[str, Oracle]:
        return {f"pool {half + 1}": self._on(self._pool.half(half)) for half in (0, 1)}

    def flow_error(self, first: Array, second: Array) -> float:
        return self._pool.flow_error(self._indices[first], self._indices[second])

    def replicas(self) -> Iterator[Oracle]:
        rng = np.random.default_rng(self._seed)
        return (self._on(self._pool.redrawn(rng)) for _ in range(_REPLICAS))

    @property
    def feature_names(self) -> Sequence[str]:
        return np.array(self.sampler.feature_names)[self.sampler.integer_features()].tolist()

    def features(self, states: Array) -> Array:
        return self._pool.box.decode(self._indices[states])
