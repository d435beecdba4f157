"""A PyMC sampler on its full space: states are rows, and each step is compiled or real."""

import contextlib
import copy
import functools
from collections.abc import Sequence

import numpy as np

from pymc_gapdiag.adapters.compat import LOCK
from pymc_gapdiag.adapters.compiled import transition_matrix
from pymc_gapdiag.adapters.compiled.compound import Compound, Walker
from pymc_gapdiag.adapters.compiled.program import CATEGORY, FLIP, Stage
from pymc_gapdiag.adapters.model.target import Target
from pymc_gapdiag.oracles.base import ONE_STEP, Array, Moves, Oracle, Stream

from . import prices
from .frozen import Frozen, global_generators
from .pairs import Pairs
from .update import Update

_BATCH_MICROSECONDS = 20_000


class Sampler(Oracle):
    unit = "one step of the sampler"

    def __init__(
        self,
        target: Target,
        updates: Sequence[Update],
        reversible: bool | None = None,
        *,
        really: bool = False,
    ) -> None:
        """``really`` is for brief use: it compiles nothing that is not needed anyway."""
        self.target, self.updates = target, list(updates)
        self.name = " + ".join(update.frozen.name for update in updates)
        self.discrete = bool(target.layout.integer.all())
        stages = [update.stage for update in updates if update.stage]
        #: The Metropolis ones, whose chances are known.
        self.stages = [stage for stage in stages if isinstance(stage, Stage)]
        self.compiled = len(stages) == len(updates) and not really
        inferred = len(updates) == 1 and updates[0].reversible
        self._claim = reversible
        self.reversible = inferred if reversible is None else reversible
        self.declared = self.reversible and not inferred
        self.preserves_target = self.compiled and all(stage.preserves_target for stage in stages)
        price = sum(prices.in_check(each, target, compiled=self.compiled) for each in updates)
        self.batch_size = max(int(_BATCH_MICROSECONDS / price), 16)
        self.runners = [
            Compound([each.stage], target) if each.stage and each.repays_compiling else each.frozen
            for each in updates
        ]
        #: All stages in one, where all are compiled.
        self.kernel = Compound(stages, target) if self.compiled else None

    def compiling_only(self, suited: Sequence[bool]) -> Sampler:
        """The same sampler, with the other updates run for real."""
        updates = [
            update if keep else Update(update.frozen, self.target, compiled=False)
            for update, keep in zip(self.updates, suited, strict=True)
        ]
        return Sampler(self.target, updates, self._claim)

    def as_it_runs(self) -> Sampler:
        return self.compiling_only([False] * len(self.updates))

    def walk(self, starts: Array, lengths: Array, stream: Stream) -> Array:
        if self.kernel is None:
            return self.walk_by_step_methods(starts, lengths, stream)
        return self.kernel.walk(starts, lengths, stream)

    def warm_up(self, starts: Array, lengths: Array, stream: Stream) -> Array:
        if self.kernel is not None:
            return self.kernel.walk(starts, lengths, stream, adapt=True)
        return np.concatenate(
            [
                self.walk_by_step_methods(start[None], lengths, stream, adapt=True)
                for start in starts
            ],
            axis=1,
        )

    def walk_by_step_methods(
        self,
        starts: Array,
        lengths: Array,
        stream: Stream,
        *,
        adapt: bool = False,
        keep_memory: bool = False,
    ) -> Array:
        """Through each step's own ``.step``, save for those whose kernels pay."""
        runners = [
            Walker(each, stream.key(), adapt) if isinstance(each, Compound) else each
            for each in self.runners
        ]
        real = [runner for runner in runners if isinstance(runner, Frozen)]
        with LOCK, np.errstate(all="ignore"), contextlib.ExitStack() as stack:
            if not all(frozen.built_in for frozen in real):
                stack.enter_context(global_generators(stream.rng))
            for frozen in real:
                # A generator each, so that coupled chains stay in step when one draws more.
                frozen.reset(np.random.default_rng(stream.key()), keep_memory=keep_memory)
                if adapt:
                    stack.enter_context(frozen.adapting())
            return self.drive(runners, starts, lengths, stream)

    def drive(
        self, runners: Sequence[Frozen | Walker], starts: Array, lengths: Array, stream: Stream
    ) -> Array:
        """Step the runners as they stand."""
        layout, trace = self.target.layout, np.empty((len(lengths), *starts.shape))
        gaps = np.diff(lengths, prepend=0).tolist()
        for path, start in enumerate(starts):
            point = layout.point(start)
            for row, steps in enumerate(gaps):
                for _ in range(steps):
                    stream.spend(1)
                    for runner in runners:
                        point = self._apply(runner, point)
                trace[row, path] = self._read(point)
        if not np.isfinite(trace).all():
            raise ValueError(f"The step {self.name} returned NaN or an infinite value.")
        return trace

    def _apply(self, runner: Frozen | Walker, point: dict) -> dict:
        if isinstance(runner, Walker):
            return self.target.layout.point(runner(self._read(point)[None], ONE_STEP)[0, 0])
        try:
            point, _ = runner.step.step(point)
        except Exception as error:
            raise RuntimeError(
                f"The step {runner.name} raised {type(error).__name__}: {error}"
            ) from error
        return point

    def _read(self, point: dict) -> Array:
        try:
            return self.target.layout.row(point).reshape(self.target.layout.width)
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise ValueError(
                f"The step {self.name} did not return a point of this model: {error!r}."
            ) from error

    @functools.cached_property
    def _pairs(self) -> Pairs:
        compiled = [self.compiled or isinstance(each, Compound) for each in self.runners]
        return Pairs(
            self.target,
            self.updates,
            compiled,
            functools.partial(Sampler, self.target, really=True),
        )

    def coupled_step(self, pairs: Array, steps: int, stream: Stream) -> Array:
        return self._pairs.step(pairs, steps, stream)

    @property
    def depends_on_labels(self) -> bool:
        """A uniform choice among categories does not, but a jump between integers does."""
        uniform = all(stage.kind in (FLIP, CATEGORY) for stage in self.stages)
        alone = self.compiled and len(self.target.layout.variables) == 1
        return self.target.symmetry is not None and not (uniform and alone)

    def affordable_steps(self, run_steps: int) -> float:
        return self._pairs.affordable_steps(run_steps)

    def adjoint(self) -> Sampler | None:
        if self.reversible:
            return self
        if not self.preserves_target:
            return None
        updates = [copy.copy(update) for update in reversed(self.updates)]
        for update in updates:
            update.stage = update.stage and update.stage.reversed()
        return Sampler(self.target, updates, reversible=False)

    def moves(self, states: Array) -> Moves | None:
        return (
            transition_matrix.moves(self.stages, self.target.limits, states, self.log_density)
            if self.compiled and self.discrete
            else None
        )

    def log_density(self, states: Array) -> Array:
        return self.target.log_density(states, compiled=self.compiled and len(states) > 1000)

    @property
    def feature_names(self) -> Sequence[str]:
        return self.target.feature_names

    def features(self, states: Array) -> Array:
        return self.target.features(states)

    def integer_features(self) -> Array:
        return self.target.integer_features

    def unselected(self) -> Sampler:
        if self.target.selection is None:
            return self
        whole = copy.copy(self)
        whole.target = self.target.unselected()
        return whole

    def canonical(self, states: Array) -> Array:
        return self.target.canonical(states)

    def integer_columns(self) -> Array:
        return self.target.layout.integer

    def dispersed_starts(self, count: int, rng: np.random.Generator) -> Array:
        return self.target.starts.draw(count, rng, self.log_density)
