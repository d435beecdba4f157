"""Frozen copies of the steps, at the tuning that each chain of the run ended with."""

import math
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from pymc.step_methods.arraystep import PopulationArrayStepShared
from pymc.step_methods.compound import flatten_steps
from pymc.step_methods.hmc.base_hmc import BaseHMC
from pymc.step_methods.hmc.integration import CpuLeapfrogIntegrator
from pymc.step_methods.hmc.quadpotential import QuadPotentialDiagAdapt
from pymc.step_methods.step_sizes import DualAverageAdaptation

from pymc_gapdiag.oracles.base import Array, OutOfTime, Stream
from pymc_gapdiag.oracles.record import Record

from . import fit
from .frozen import Frozen, global_generators
from .sampler import Sampler, Update
from .target import Target

_NEVER_TUNED = (pm.BinaryGibbsMetropolis, pm.BinaryMetropolis, pm.CategoricalGibbsMetropolis)
_DEFAULT_TUNING_STEPS = 1000
_STEP_SIZE_STEPS = 200
_MEMORY_STEPS, _MEMORY_SECONDS, _PROBES = 220, 0.2, 6
#: How many draws the run's variances count for, when a restart adapts further.
_MASS_MATRIX_WEIGHT = 50


class Tuned(NamedTuple):
    #: For each chain, or for the steps as they stand where there is no run.
    chains: list[list[Frozen]]
    #: Per step: its tuning is known exactly, so the run's transitions can be held against it.
    known: list[bool]
    #: What the result's reason must say, and where the tuning came from.
    notes: tuple[str, ...]
    summary: str


def refuse_known_memory(steps: Sequence[Any]) -> None:
    for step in (part for each in steps for part in flatten_steps(each)):
        if (
            isinstance(step, PopulationArrayStepShared | pm.DEMetropolisZ)
            or type(step).__name__ == "PGBART"
        ):
            raise ValueError(_NOT_MARKOV.format(type(step).__name__, "a population or a history"))


_NOT_MARKOV = (
    "{} cannot be measured: its next draw depends on {}, and not on the current point alone, so "
    "it is no Markov chain on the model's variables."
)


def tune(
    steps: Sequence[Any], target: Target, record: Record | None, stream: Stream, allowance: float
) -> Tuned:
    """``steps`` are private copies. At most ``allowance`` transitions are spent."""
    frozen = [Frozen(step) for step in steps]
    tuner = _Tuner(frozen, target, stream, stream.spent + allowance)
    tuned = (
        Tuned([frozen], [True] * len(frozen), (), "as the step stands")
        if record is None
        else tuner.follow(record)
    )
    for each in frozen:
        if not each.built_in:
            tuner.refuse_memory(each)
    return tuned


class _Tuner:
    def __init__(self, frozen: list[Frozen], target: Target, stream: Stream, stop: float) -> None:
        self._frozen, self._target, self._stream, self._stop = frozen, target, stream, stop

    def follow(self, record: Record) -> Tuned:
        external, run = fit.external_sampler(record), self._target.run
        assert run is not None
        steps = int(record.attributes.get("tuning_steps", _DEFAULT_TUNING_STEPS))
        notes = [f"The run came from {external}; PyMC's NUTS stood in for it."] if external else []
        recorded = [None if external else self._recorded(record, each) for each in self._frozen]
        known, again, sources = [], [], ["as recorded"] * (not external)
        for each, values in zip(self._frozen, recorded, strict=True):
            step = each.step
            if (
                isinstance(step, BaseHMC)
                and type(step.potential) is QuadPotentialDiagAdapt
                and steps
            ):
                columns = self._target.layout.columns_of(step)
                _set_mass_matrix(
                    each, run[0][:, columns if step.shared else np.sort(columns)], values
                )
                sources.append("mass matrix estimated again from the draws")
                known.append(False)
                again += [] if values is not None else [each]
            elif (
                isinstance(step, pm.Metropolis)
                and values is not None
                and (len(step.enum_dims) == 1 or not steps)
            ):
                known.append(True)
            else:
                known.append(
                    type(step) in _NEVER_TUNED or not (steps and any(map(_is_tunable, each.parts)))
                )
                again += [] if known[-1] else [each]
        if again:
            changed = self._tune_again(again, _STEP_SIZE_STEPS if external else steps, run[0, 0])
            known = [
                was or (each in again and each not in changed)
                for was, each in zip(known, self._frozen, strict=True)
            ]
            sources += [f"{_names(changed)} tuned again"] * bool(changed)
            if changed and not external:
                notes.append(
                    f"idata does not record the whole tuning of {_names(changed)}, so it was tuned"
                    " again."
                )
        chains = [
            [
                _at_scale(each, values, chain)
                for each, values in zip(self._frozen, recorded, strict=True)
            ]
            for chain in range(record.n_chains)
        ]
        return Tuned(chains, known, tuple(notes), "; ".join(dict.fromkeys(sources)))

    def _recorded(self, record: Record, frozen: Frozen) -> Array | None:
        """Each chain's last scale or step size. Steps that share a statistic each have a column."""
        name = "step_size_bar" if isinstance(frozen.step, BaseHMC) else "scaling"
        sharing = [
            part
            for each in self._frozen
            for part in each.parts
            if name in fit.statistic_names(part)
        ]
        if frozen.step not in sharing or name not in record.statistics:
            return None
        last = record.statistics[name][:, -1].reshape(record.n_chains, -1)
        if last.shape[1] != len(sharing):
            raise ValueError(
                f"idata does not fit the step: it records {name} for {last.shape[1]} step(s), not "
                f"{len(sharing)}. Pass the step that pm.sample was given as step=."
            )
        return last[:, sharing.index(frozen.step)]

    def _tune_again(self, again: list[Frozen], steps: int, start: Array) -> list[Frozen]:
        """Returns the steps whose transitions changed."""
        before = {each: self._probe(each) for each in again if not each.built_in}
        sampler = self._sampler(self._frozen)
        steps = int(min(steps, (self._stop - self._stream.spent) / 2))
        runners = [
            each if each in again else runner
            for each, runner in zip(self._frozen, sampler.runners, strict=True)
        ]
        with global_generators(self._stream.rng), np.errstate(all="ignore"):
            for each in self._frozen:
                each.reset(np.random.default_rng(self._stream.key()))
            for each in again:
                each.step.tune = True
                if hasattr(each.step, "reset_tuning"):
                    each.step.reset_tuning()
            try:
                sampler.drive(runners, start[None], np.array([max(steps, 1)]), self._stream)
            except OutOfTime:
                self._stop = self._stream.spent
        for each in again:
            each.freeze()
        return [
            each
            for each in again
            if not _alike(before.get(each), self._probe(each) if each in before else None)
        ]

    def refuse_memory(self, frozen: Frozen) -> None:
        """A Markov step answers the same point and seed in the same way, whatever came before."""
        fresh = self._probe(frozen)
        if not _alike(fresh, self._probe(frozen)):
            return
        sampler, began = self._sampler([frozen]), time.monotonic()
        row = self._probe_rows()[:1]
        stream = Stream(np.random.default_rng(0))
        while (
            stream.spent < min(_MEMORY_STEPS, self._stop - self._stream.spent - _PROBES)
            and time.monotonic() - began < _MEMORY_SECONDS
        ):
            row = sampler.walk_really(row, np.array([1]), stream, keep_memory=True)[0]
        self._stream.spent += stream.spent
        later = self._probe(frozen, keep_memory=True)
        if later is not None and not _alike(fresh, later):
            raise ValueError(
                _NOT_MARKOV.format(
                    frozen.name, "its history, or on adaptation that stop_tuning() does not stop"
                )
            )

    def _probe(self, frozen: Frozen, *, keep_memory: bool = False) -> Array | None:
        """The step's answers to a few fixed points and seeds. None without budget or time."""
        if self._stream.spent + _PROBES > self._stop:
            return None
        stream, sampler = (
            Stream(np.random.default_rng(0), self._stream.deadline),
            self._sampler([frozen]),
        )
        try:
            return np.array(
                [
                    sampler.walk_really(row[None], np.array([1]), stream, keep_memory=keep_memory)
                    for row in self._probe_rows()
                ]
            )
        except OutOfTime:
            return None
        finally:
            self._stream.spent += stream.spent

    def _probe_rows(self) -> Array:
        run = self._target.run
        if run is not None:
            return run[0, np.linspace(0, run.shape[1] - 1, _PROBES).astype(int)]
        return self._target.starts.draw(_PROBES, np.random.default_rng(0), self._target.log_density)

    def _sampler(self, frozen: list[Frozen]) -> Sampler:
        return Sampler(
            self._target,
            [Update(each, self._target, compilable=len(frozen) > 1) for each in frozen],
        )


def _alike(first: Array | None, second: Array | None) -> bool:
    return first is not None and second is not None and np.array_equal(first, second)


def _is_tunable(step: Any) -> bool:
    return hasattr(step, "tune") or "stop_tuning" in vars(type(step))


def _names(frozen: list[Frozen]) -> str:
    return " and ".join(dict.fromkeys(each.name for each in frozen))


def _at_scale(frozen: Frozen, recorded: Array | None, chain: int) -> Frozen:
    """Only the mean over a Metropolis step's elements is recorded, so their ratios are kept."""
    if recorded is None or not isinstance(frozen.step, pm.Metropolis):
        return frozen
    frozen.reset(np.random.default_rng(0))
    ratios = frozen.step.scaling / frozen.step.scaling.mean()
    return frozen.with_settings(scaling=ratios * recorded[chain])


def _set_mass_matrix(frozen: Frozen, draws: Array, step_sizes: Array | None) -> None:
    """The variances of the first chain, which its own adaptation was estimating."""
    step, variance = frozen.step, draws.var(axis=0)
    dtype = step.potential.dtype
    variance = np.where(variance > 0, variance, 1.0).astype(dtype)
    step.potential = QuadPotentialDiagAdapt(
        len(variance),
        draws.mean(axis=0).astype(dtype),
        variance,
        _MASS_MATRIX_WEIGHT,
        dtype=dtype,
        rng=0,
    )
    step.integrator = CpuLeapfrogIntegrator(step.potential, step._logp_dlogp_func)
    if step_sizes is not None and math.isfinite(step_sizes[0]):
        old = step.step_adapt
        step.step_adapt = DualAverageAdaptation(
            float(step_sizes[0]), old._target, old._gamma, old._k, old._t0
        )
    frozen.freeze()
