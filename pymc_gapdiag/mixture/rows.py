"""The sampler on a space of any size: a state is a row of labels, canonical when projected."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import log_softmax, logsumexp

from pymc_gapdiag.oracles.base import Array, Moves, Oracle, Stream
from pymc_gapdiag.oracles.coupled import matched_labels
from pymc_gapdiag.oracles.pace import Pace
from pymc_gapdiag.oracles.subject import Kernel, Subject

from . import kernel, starts
from .coupled import step_pairs
from .features import Features
from .labels import cluster_sizes, make_canonical
from .model import Mixture, Settings, log_joint

_BATCH_NANOSECONDS = 2e7
#: What a default check spends on coupled pairs: a few seconds.
_AFFORDABLE_BATCHES = 800
#: The most labels in a batch of states.
_BATCH_LABELS = 2**26
#: The most labels in the targets of one state's moves.
_MOVE_LABELS = 2**22
#: Up to here, the log density is good to about three decimals.
_MAX_SQUARES = 1e13
#: A row of these is no state. It has no density, and so lies outside every set of states.
_ELSEWHERE = -1


class MixtureSampler(Oracle):
    """What holds of the sampler however its states are written."""

    unit = "one point's update"
    # A random scan of heat-bath updates is an average of projections.
    reversible = lazy = preserves_target = compiled = True

    def __init__(self, settings: Settings) -> None:
        self.settings, self.steps_per_draw = settings, len(settings.data)
        self.name = f"{'projected' if settings.projected else 'labelled'} mixture Gibbs"
        self.notes: tuple[str, ...] = ()
        if not settings.projected:
            self.notes = (
                "The labelled sampler must also permute its labels; projected=True measures "
                "the clustering alone.",
            )

    @property
    def on_rows(self) -> RowSampler:
        """The same sampler with rows of labels as its states."""
        raise NotImplementedError

    def states_of(self, rows: Array) -> Array:
        """The state of each row of labels."""
        raise NotImplementedError

    def affordable_steps(self, run_steps: int) -> float:
        return max(run_steps, _AFFORDABLE_BATCHES * self.on_rows.batch_size)

    @functools.cached_property
    def subject(self) -> Subject:
        kernels = (Kernel(self),) if self.n_states else ()
        return Subject(self.on_rows, kernels=kernels, notes=self.notes)

    def following(self, rows: Array, thinning: int) -> Subject:
        """With these labels, by chain, draw and point, as the user's run."""
        self.steps_per_draw = self.on_rows.steps_per_draw = thinning * rows.shape[-1]
        run = self.on_rows.states_of(rows.reshape(-1, rows.shape[-1])).reshape(rows.shape)
        kernels = tuple(replace(each, rows=run) for each in self.subject.kernels)
        return replace(self.subject, run=run, kernels=kernels)


class RowSampler(MixtureSampler):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.mixture = Mixture.of(settings)
        self._resolved = self.mixture.most_squares < _MAX_SQUARES
        if not self._resolved:
            self.notes += (
                "The data lie so many sigma apart, or sigma0 from the origin, that rounding blurs "
                "the log density, so the search for traps did without it.",
            )
        n, d = settings.data.shape
        nanoseconds = 20 + self.mixture.slots * (2 + d / 4)
        self.batch_size = math.ceil(min(_BATCH_NANOSECONDS / nanoseconds, _BATCH_LABELS / n))
        # Each piece begins by reading all the labels.
        self._pace, self._pair_pace = (Pace(least=max(self.batch_size, 4 * n)) for _ in range(2))

    @property
    def on_rows(self) -> RowSampler:
        return self

    def states_of(self, rows: Array) -> Array:
        return self._reported(self._checked(rows).copy())

    def _checked(self, rows: Array) -> Array:
        """Compiled code checks no index, so nothing else may reach it."""
        rows, n, slots = np.asarray(rows), len(self.mixture.points), self.mixture.slots
        if rows.ndim != 2 or rows.shape[1] != n:
            raise ValueError(f"Each state must be a row of {n} labels, got shape {rows.shape}.")
        whole = rows.dtype.kind in "iub" or (
            rows.dtype.kind == "f" and (rows == rows.round()).all()
        )
        if not whole or (rows.size and not 0 <= rows.min() <= rows.max() < slots):
            raise ValueError(f"Labels must be whole numbers from 0 to {slots - 1}.")
        return np.ascontiguousarray(rows, dtype=self.mixture.label_type)

    def _reported(self, rows: Array) -> Array:
        """Forget the labels, in place, if the sampler is projected."""
        if self.mixture.projected:
            make_canonical(rows.reshape(-1, rows.shape[-1]), self.mixture.slots)
        return rows

    def walk(self, starts: Array, lengths: Array, stream: Stream) -> Array:
        clusters, counter = kernel.Clusters.blank(self.mixture), stream.key()

        def walk(rows: Array, lengths: Array) -> Array:
            nonlocal counter
            trace = np.empty((len(lengths), *rows.shape), dtype=rows.dtype)
            counter = np.uint64(kernel.walk(self.mixture, clusters, rows, lengths, counter, trace))
            return trace

        rows, lengths = self._checked(starts), np.ascontiguousarray(lengths, dtype=np.int64)
        return self._reported(self._pace.walk(walk, rows, lengths, stream))

    def coupled_step(self, pairs: Array, steps: int, stream: Stream) -> Array:
        mixture, counter = self.mixture, stream.key()
        sides = kernel.Clusters.blank(mixture), kernel.Clusters.blank(mixture)
        pairs = self._checked(np.concatenate(pairs)).reshape(pairs.shape)
        if mixture.projected:
            # The kernel commutes with relabelling, so the second side may take the first's names.
            names = matched_labels(pairs, int(pairs.max()) + 1)
            pairs[:, 1] = np.take_along_axis(names, pairs[:, 1].astype(np.int64), axis=1)

        def walk(some: Array, lengths: Array) -> Array:
            nonlocal counter
            ends = some.copy()
            counter = np.uint64(step_pairs(mixture, *sides, ends, int(lengths[-1]), counter))
            return ends[None]

        stream.spend(len(pairs) * steps)  # of the second sides
        return self._reported(self._pair_pace.walk(walk, pairs, np.array([steps]), stream)[0])

    def log_density(self, states: Array) -> Array | None:
        """None where it is too large to keep the decimals that sums over states depend on."""
        return self.log_joint(states) if self._resolved else None

    def log_joint(self, states: Array) -> Array:
        """ln p(data, state)."""
        possible = np.asarray(states)[:, 0] != _ELSEWHERE
        values = np.full(len(states), -np.inf)
        values[possible] = log_joint(self.mixture, self._checked(states[possible]))
        return values

    def log_chances(self, rows: Array) -> Array:
        """By row, point and label: ln of the chance that a step gives that point that label."""
        weights = np.empty((*rows.shape, self.mixture.slots))
        kernel.weigh_all(self.mixture, kernel.Clusters.blank(self.mixture), rows, weights)
        return log_softmax(weights, axis=2) - math.log(rows.shape[1])

    def moves(self, states: Array) -> Moves:
        """Where n is too large to write out every move, the least likely ones count as one."""
        rows = self._checked(states)
        chances = self._leaving(rows).reshape(len(rows), rows.shape[1] * self.mixture.slots)
        surplus = chances.shape[1] - max(_MOVE_LABELS // rows.shape[1], 1)
        if surplus <= 0:
            return self._written_out(rows, chances)
        unlikely = np.argpartition(chances, surplus - 1, axis=1)[:, :surplus]
        rest = logsumexp(np.take_along_axis(chances, unlikely, axis=1), axis=1)
        np.put_along_axis(chances, unlikely, -np.inf, axis=1)
        source = np.flatnonzero(rest > -np.inf)
        lumped = Moves(source, np.full_like(rows[source], _ELSEWHERE), rest[source])
        return Moves(
            *map(np.concatenate, zip(self._written_out(rows, chances), lumped, strict=True))
        )

    def _leaving(self, rows: Array) -> Array:
        """:meth:`log_chances` of the steps that change the state, and -inf for the others."""
        chances = self.log_chances(rows)
        np.put_along_axis(chances, rows[..., None], -np.inf, axis=2)
        if not self.mixture.projected:
            return chances
        # All empty labels lead to one partition, which is no new one if the point was alone.
        sizes = cluster_sizes(rows, self.mixture.slots)
        alone = np.take_along_axis(sizes, rows, axis=1) == 1
        empty, every = sizes == 0, np.arange(len(rows))
        first = empty.argmax(axis=1)
        spare = np.maximum(empty.sum(axis=1, keepdims=True), 1)
        merged = chances[every, :, first] + np.log(spare)
        chances[np.broadcast_to(empty[:, None], chances.shape)] = -np.inf
        chances[every, :, first] = np.where(alone & empty.any(axis=1)[:, None], -np.inf, merged)
        return chances

    def _written_out(self, rows: Array, chances: Array) -> Moves:
        source, move = np.nonzero(chances > -np.inf)
        point, label = np.divmod(move, self.mixture.slots)
        targets = rows[source]
        targets[np.arange(len(source)), point] = label
        return Moves(source, self._reported(targets), chances[source, move])

    @functools.cached_property
    def _features(self) -> Features:
        return Features(self.mixture)

    @property
    def feature_names(self) -> Sequence[str]:
        return self._features.names

    def features(self, states: Array) -> Array:
        return self._features(self._checked(states))

    def canonical(self, states: Array) -> Array:
        return self.states_of(states)

    def dispersed_starts(self, count: int, rng: np.random.Generator) -> Array:
        return self._reported(starts.dispersed(self.mixture, count, rng))
