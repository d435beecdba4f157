"""Brief trials of real steps, within an allowance of transitions and the time limit."""

import contextlib
import math

import numpy as np

from pymc_gapdiag.adapters.compiled.compound import Compound
from pymc_gapdiag.adapters.compiled.hamiltonian import Hamiltonian
from pymc_gapdiag.adapters.model.target import Target
from pymc_gapdiag.oracles import clock
from pymc_gapdiag.oracles.base import ONE_STEP, Array, Stream

from .assignment import NOT_MARKOV
from .frozen import Frozen
from .sampler import Sampler
from .update import Update

_PROBES, _MOVE_PROBES, _COMPILED_PROBES = 6, 16, 64
_MEMORY_STEPS = 220
#: A tree doubles, so a mass matrix that is nearly the run's may take twice or half its steps.
_LEAPFROG_RATIO = 3
_ACCEPTANCE_ERROR = 0.05


class Prober:
    def __init__(self, target: Target, stream: Stream, allowance: float) -> None:
        self.target, self.stream, self._stop = target, stream, stream.spent + allowance

    @property
    def left(self) -> float:
        return self._stop - self.stream.spent

    def answers(self, frozen: Frozen, *, keep_memory: bool = False) -> Array | None:
        """The step's answers to a few fixed points and seeds. None without budget or time."""
        return self._step(frozen, self._rows(_PROBES), keep_memory)

    def moves_like_the_run(
        self, frozen: Frozen, leapfrogs: Array | None, acceptance: Array | None
    ) -> bool:
        """Whether a Hamiltonian step moves about as often as the first chain, and as far in time.

        ``leapfrogs`` and ``acceptance`` are as the run recorded them, by chain and draw.
        """
        assert self.target.run is not None
        if self.left < _MOVE_PROBES:
            return True
        try:
            stage = Update(frozen, self.target).stage
            many = stage and self.left > _COMPILED_PROBES * _MOVE_PROBES
            rows = self._rows(_COMPILED_PROBES if many else _MOVE_PROBES)
            if stage is None:
                ends, taken, accepted = self._real_trial(frozen, rows)
            else:
                draws = Compound([stage], self.target).sample(rows, 1, self.stream)
                ends, taken, accepted = draws.rows[0], draws.n_steps, draws.acceptance_rate
        except clock.OutOfTime:
            return True
        columns = self.target.layout.columns_of(frozen.step)
        theirs = np.diff(self.target.run[0], axis=0)[:, columns].any(axis=1)
        ratio = 1 if leapfrogs is None else taken.mean() / leapfrogs[0].mean()
        error = 0 if acceptance is None else abs(accepted.mean() - acceptance[0].mean())
        return bool(
            2 * np.any(ends != rows, axis=1).mean() * len(theirs) >= theirs.sum()
            and 1 / _LEAPFROG_RATIO < ratio < _LEAPFROG_RATIO
            and not error > _ACCEPTANCE_ERROR + 2 * accepted.std() / np.sqrt(len(rows))
        )

    def step_size_for_target(self, frozen: Frozen) -> float:
        """A short dual averaging errs on the small side. Rejections grow about as the square."""
        stage = Update(frozen, self.target).stage
        if not isinstance(stage, Hamiltonian) or self.left < 8 * _COMPILED_PROBES:
            return math.nan
        with contextlib.suppress(clock.OutOfTime):
            for _ in range(2):
                rows = self._rows(_COMPILED_PROBES)
                draws = Compound([stage], self.target).sample(rows, 2, self.stream)
                ratio = (1 - frozen.step.target_accept) / (1.001 - draws.acceptance_rate.mean())
                stage = stage._replace(step_size=stage.step_size * np.clip(ratio, 0.5, 2) ** 0.5)
        return float(stage.step_size)

    def _real_trial(self, frozen: Frozen, rows: Array) -> tuple[Array, Array, Array]:
        """The end, the leapfrogs and the acceptance of a transition from each row."""
        layout, ends, taken, accepted = self.target.layout, [], [], []
        for row in rows:
            self.stream.spend(1)
            with np.errstate(all="ignore"):
                point, (statistics,) = frozen.step.step(layout.point(row))
            ends.append(layout.row(point))
            taken.append(statistics.get("tree_size", statistics.get("n_steps")))
            accepted.append(statistics.get("mean_tree_accept", statistics.get("accept")))
        return np.array(ends), np.array(taken), np.array(accepted)

    def refuse_memory(self, frozen: Frozen) -> None:
        """A Markov step answers the same point and seed in the same way, whatever came before."""
        fresh = self.answers(frozen)
        if not alike(fresh, self.answers(frozen)):
            return
        with clock.within(clock.seconds_left() / 2):
            self._run_a_while(frozen)
        later = self.answers(frozen, keep_memory=True)
        if later is not None and not alike(fresh, later):
            cause = "its history, or on adaptation that stop_tuning() does not stop"
            raise ValueError(NOT_MARKOV.format(frozen.name, cause))

    def _run_a_while(self, frozen: Frozen) -> None:
        row: Array | None = self._rows(_PROBES)[:1]
        rng = np.random.default_rng(0)
        for _ in range(int(min(_MEMORY_STEPS, self.left - _PROBES))):
            if row is None:
                return
            row = self._step(frozen, row, keep_memory=True, rng=rng)

    def _step(
        self, frozen: Frozen, rows: Array, keep_memory: bool, rng: np.random.Generator | int = 0
    ) -> Array | None:
        if len(rows) > self.left:
            return None
        stream = Stream(np.random.default_rng(rng))
        sampler = Sampler(self.target, [Update(frozen, self.target, compiled=False)])
        try:
            ends = [
                sampler.walk_by_step_methods(row[None], ONE_STEP, stream, keep_memory=keep_memory)
                for row in rows
            ]
        except clock.OutOfTime:
            return None
        finally:
            self.stream.spent += stream.spent
        return np.array(ends)[:, 0, 0]

    def _rows(self, count: int) -> Array:
        run = self.target.run
        if run is not None:
            return run[0, np.linspace(0, run.shape[1] - 1, count).astype(int)]
        return self.target.starts.draw(count, np.random.default_rng(0), self.target.log_density)


def alike(first: Array | None, second: Array | None) -> bool:
    return first is not None and second is not None and np.array_equal(first, second)
