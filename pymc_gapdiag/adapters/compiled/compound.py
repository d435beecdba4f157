"""A sampler's compiled stages on rows: Metropolis sweeps, NUTS and HMC in any order.

Every stage takes a fixed count of numbers from the walk's counter, whatever the state, and a
Hamiltonian one takes a single key. So two walks from equal streams stay aligned, transition by
transition and stage by stage.
"""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from pymc_gapdiag.adapters.model.native import call_density
from pymc_gapdiag.adapters.model.target import Target
from pymc_gapdiag.oracles.base import Array, Stream
from pymc_gapdiag.oracles.bits import next_bits
from pymc_gapdiag.oracles.pace import Pace

from . import adaptation
from .adaptation import EARLY_TRANSITIONS, Estimates
from .hamiltonian import Hamiltonian, Workspace, transition
from .metropolis import first_order, sweep_independent, sweep_stage
from .narrowing import narrowed
from .program import Program, Stage

_SWEEP, _INDEPENDENT, _HAMILTONIAN = range(3)
_N_STATISTICS = 4


class Draws(NamedTuple):
    """By draw and path. The statistics are of the last Hamiltonian stage, under ArviZ's names."""

    rows: Array
    tree_depth: Array
    n_steps: Array
    acceptance_rate: Array
    diverging: Array


class Compound:
    """Stages that run one after another, without the GIL.

    A finer NUTS than the user's, warmed up and then run with its divergences::

        stage = Hamiltonian.nuts(columns, metric, 0.1, target_accept=0.99, max_depth=12)
        tuned, end = Compound([stage], target).tuned(start, 500, stream)
        draws = Compound(tuned, target).sample(end[None], 10_000, stream)
        draws.rows[draws.diverging]

    It needs ``target.density.has_gradient()``. To keep the user's metric and other steps, take the
    sampler's own stages, and ``_replace`` the fields of the Hamiltonian ones.
    """

    def __init__(self, stages: Sequence[Stage | Hamiltonian], target: Target) -> None:
        self.stages, self.target = list(stages), target
        self.hamiltonians = tuple(each for each in stages if isinstance(each, Hamiltonian))
        sweeps = [each for each in stages if isinstance(each, Stage)]
        self.program = Program.of(sweeps, target.limits) if sweeps else None
        self._pace = Pace()

    def walk(self, starts: Array, lengths: Array, stream: Stream, *, adapt: bool = False) -> Array:
        """As ``Oracle.walk``. With ``adapt``, each path warms up by itself."""
        starts = np.ascontiguousarray(starts, dtype=float)
        if not (adapt and len(starts)):
            return self._pace.walk(Walker(self, stream.key()), starts, lengths, stream)
        traces = [
            self._pace.walk(Walker(self._at(row), stream.key(), adapt), row[None], lengths, stream)
            for row in starts
        ]
        return np.concatenate(traces, axis=1)

    def _at(self, row: Array) -> Compound:
        fitted = copy.copy(self)
        fitted.hamiltonians = tuple(narrowed(each, self.target, row) for each in self.hamiltonians)
        return fitted

    def sample(self, starts: Array, draws: int, stream: Stream) -> Draws:
        """Every draw of a path from each start, with its statistics."""
        padded = np.pad(starts, [(0, 0), (0, _N_STATISTICS)])
        trace = self.walk(padded, np.arange(1, draws + 1), stream)
        depth, steps, acceptance, diverging = np.moveaxis(trace[..., -_N_STATISTICS:], -1, 0)
        rows = trace[..., :-_N_STATISTICS]
        return Draws(rows, depth.astype(int), steps.astype(int), acceptance, diverging > 0)

    def tuned(
        self, start: Array, steps: int, stream: Stream
    ) -> tuple[list[Stage | Hamiltonian], Array]:
        """The stages after a warm-up from one row, and the row where it ended."""
        walker = Walker(self, stream.key(), adapt=True)
        end = self._pace.walk(walker, np.array([start], dtype=float), np.array([steps]), stream)
        return walker.stages(), end[0, 0]


class Walker:
    """The state of one walk, which goes on where it stopped: its counter, and what it learned."""

    def __init__(self, kernel: Compound, counter: np.uint64, adapt: bool = False) -> None:
        self._kernel, self._counter, self._done = kernel, counter, 0 if adapt else -1
        program, hamiltonians, width = (
            kernel.program,
            kernel.hamiltonians,
            kernel.target.layout.width,
        )
        if adapt:
            program = program and program._replace(settings=program.settings.copy())
            hamiltonians = tuple(
                each._replace(metric=each.metric._replace(scale=each.metric.scale.copy()))
                for each in hamiltonians
            )
        self._program, self._schedule = program, _schedule(kernel)
        self._hamiltonians = tuple(
            (
                each,
                Workspace.of(each, width),
                Estimates.at_first(each.adaptation, each.metric.scale),
            )
            for each in hamiltonians
        )
        sites = 0 if program is None else len(program.columns)
        self._order, self._accepted = first_order(np.arange(sites), 1), np.zeros(sites)

    def __call__(self, starts: Array, lengths: Array) -> Array:
        """Columns of ``starts`` beyond the layout's are filled with statistics."""
        trace = np.empty((len(lengths), *starts.shape))
        counter = _walk(
            self._schedule,
            self._program,
            self._hamiltonians or None,
            self._order,
            self._accepted,
            starts,
            self._kernel.target.layout.width,
            lengths,
            self._done,
            self._counter,
            trace,
        )
        self._counter = np.uint64(counter)
        self._done += int(lengths[-1]) if self._done >= 0 else 0
        return trace

    def stages(self) -> list[Stage | Hamiltonian]:
        """At the tuning that the warm-up has reached."""
        stages: list[Stage | Hamiltonian] = []
        for stage, number in zip(self._kernel.stages, self._schedule[:, 1], strict=True):
            if isinstance(stage, Hamiltonian):
                adapted, _, estimates = self._hamiltonians[number]
                if stage.adaptation.adapts_step_size:
                    adapted = adapted._replace(step_size=estimates.step_size)
                stages.append(adapted)
            else:
                assert self._program is not None
                sites = slice(*self._program.stages[number, 1:3])
                stages.append(stage._replace(settings=self._program.settings[sites]))
        return stages


def _schedule(kernel: Compound) -> Array:
    """Per stage: how it runs, its number among its like, its address, and its tuning interval."""
    density, rows, sweeps = kernel.target.density, list[tuple[int, ...]](), 0
    for stage in kernel.stages:
        if isinstance(stage, Hamiltonian):
            rows.append((_HAMILTONIAN, len(rows) - sweeps, density.gradient_address, 0))
            continue
        if stage.independent:
            rows.append(
                (
                    _INDEPENDENT,
                    sweeps,
                    density.sites_address(stage.independent, kernel.target.anchor),
                    stage.tune_interval,
                )
            )
        else:
            rows.append((_SWEEP, sweeps, density.address, stage.tune_interval))
        sweeps += 1
    return np.array(rows, dtype=np.int64)


@njit(cache=True, nogil=True, error_model="numpy")
def _walk(
    schedule: Array,
    program: Any,
    hamiltonians: Any,
    order: Array,
    accepted: Array,
    starts: Array,
    width: int,
    lengths: Array,
    done: int,
    counter: np.uint64,
    trace: Array,
) -> np.uint64:
    """``done`` counts the transitions of a warm-up so far, and is negative outside one.

    Where there is no ``program`` or no ``hamiltonians``, numba leaves that code out.
    """
    values, scratch, statistics = (
        np.empty((1, width)),
        np.empty((3, width)),
        np.zeros(_N_STATISTICS),
    )
    row, index, logp = values[0], np.zeros(1, dtype=np.int64), np.empty(1)
    for path in range(len(starts)):
        for column in range(width):
            row[column] = starts[path, column]
        # The stage that made the row, which may have left its density behind.
        latest, reached = -1, 0
        for stop in range(len(lengths)):
            for _ in range(lengths[stop] - reached):
                for stage in range(len(schedule)):
                    way, number = schedule[stage, 0], schedule[stage, 1]
                    address, interval = schedule[stage, 2], schedule[stage, 3]
                    if hamiltonians is not None and way == _HAMILTONIAN:
                        counter, key = next_bits(counter)
                        _move(
                            hamiltonians,
                            number,
                            address,
                            row,
                            latest == stage,
                            done,
                            key,
                            statistics,
                        )
                    if program is not None and way != _HAMILTONIAN:
                        if done > 0 and interval and done % interval == 0:
                            own = slice(program.stages[number, 1], program.stages[number, 2])
                            adaptation.adapt_jumps(program.settings[own], accepted[own], interval)
                        if way == _INDEPENDENT:
                            counter = sweep_independent(
                                number, program, address, row, scratch, accepted, counter
                            )
                        else:
                            if latest < 0 or schedule[latest, 0] != _SWEEP:
                                logp[0] = call_density(address, row)
                            counter = sweep_stage(
                                number,
                                program,
                                None,
                                index,
                                address,
                                values,
                                index,
                                logp,
                                order,
                                accepted,
                                counter,
                            )
                    latest = stage
                done += done >= 0
            reached = lengths[stop]
            for column in range(trace.shape[2]):
                trace[stop, path, column] = (
                    row[column] if column < width else statistics[column - width]
                )
    return counter


@njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
def _move(
    hamiltonians: Any,
    number: int,
    address: int,
    row: Array,
    resumed: bool,
    done: int,
    key: np.uint64,
    statistics: Array,
) -> None:
    stage, space, estimates = hamiltonians[number]
    settings, step_size, max_depth = stage.adaptation, stage.step_size, stage.max_depth
    if done >= 0:
        # The gradient that was kept is whitened by the scale of the transition before.
        resumed = resumed and not settings.window
        step_size = np.exp(estimates.averages[0]) if settings.adapts_step_size else step_size
        max_depth = settings.early_max_depth if done < EARLY_TRANSITIONS else max_depth
    outcome = transition(stage, address, row, space, resumed, step_size, max_depth, key)
    statistics[0], statistics[1], statistics[2], statistics[3] = outcome
    if done >= 0:
        adaptation.adapt_step_size(settings, estimates.averages, done, outcome[2])
        if settings.window:
            adaptation.adapt_scale(
                settings, estimates, done, row, stage.columns, stage.metric.scale
            )
