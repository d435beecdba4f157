"""Frozen copies of the steps, at the tuning that each chain of the run ended with."""

import contextlib
import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from pymc.step_methods.hmc.base_hmc import BaseHMC

from pymc_gapdiag.adapters.compat import class_of
from pymc_gapdiag.adapters.compiled import metric
from pymc_gapdiag.adapters.compiled.compound import Compound, Walker
from pymc_gapdiag.adapters.compiled.hamiltonian import Hamiltonian
from pymc_gapdiag.adapters.model.target import Target
from pymc_gapdiag.oracles.base import Array, Stream
from pymc_gapdiag.oracles.clock import OutOfTime
from pymc_gapdiag.oracles.record import Record

from . import mass_matrix, run_fit, stand_in
from .frozen import Frozen, global_generators
from .probes import Prober, alike
from .sampler import Sampler
from .update import Update

_NEVER_TUNED = (pm.BinaryGibbsMetropolis, pm.BinaryMetropolis, pm.CategoricalGibbsMetropolis)
_DEFAULT_TUNING_STEPS = 1000


class Source(enum.Enum):
    """Where a step's tuning comes from."""

    EXACT = "as recorded"
    DRAWS = "mass matrix estimated again from the draws"
    IDENTITY = "the identity mass matrix, which so short a tuning keeps"
    ACCEPTANCE = "mass matrix from the draws, and step size from the recorded acceptance"
    STEP = "{} as it was given"
    AGAIN = "{} tuned again"


_STAND_INS = {Source.STEP: "the step as you gave it", Source.AGAIN: "a copy that was tuned again"}
_NOT_RECORDED = "idata does not record the whole tuning of {}, so the figures are of {}."
_STOOD_IN = "The run came from {}; PyMC's NUTS stood in for it{}."
_CUT_SHORT = (
    "The budget or max_time cut that tuning to {}. The copy may be slower than your sampler, so "
    "raise that limit."
)


class Tuned(NamedTuple):
    #: For each chain, or for the steps as they stand where there is no run.
    chains: list[list[Frozen]]
    #: By chain and step: its tuning is known exactly, so the transitions can be held against it.
    known: list[list[bool]]
    #: What the result's reason must say, and where the tuning came from.
    notes: tuple[str, ...]
    details: dict[str, str]
    #: A limit ended the tuning of a copy, which may so be slower than the user's step.
    cut_short: bool = False


def tune(
    steps: Sequence[Any], target: Target, record: Record | None, stream: Stream, allowance: float
) -> Tuned:
    """``steps`` are private copies. At most ``allowance`` transitions are spent."""
    frozen, prober = [Frozen(step) for step in steps], Prober(target, stream, allowance)
    tuned = (
        Tuned([frozen], [], (), {"tuning": "as the step stands"})
        if record is None
        else _Tuner(frozen, record, prober).follow()
    )
    for each in frozen:
        if not each.built_in:
            prober.refuse_memory(each)
    return tuned


class _Tuner:
    def __init__(self, frozen: list[Frozen], record: Record, prober: Prober) -> None:
        assert prober.target.run is not None
        self._frozen, self._record, self._prober = frozen, record, prober
        self._first_chain, self._external = prober.target.run[0], record.external_sampler
        self._steps = int(record.attributes.get("tuning_steps", _DEFAULT_TUNING_STEPS))
        self._cut_short: str | None = None
        self._matched = ""

    def follow(self) -> Tuned:
        recorded = {each: self._recorded(each) for each in self._frozen}
        sources = {each: self._settle(each, values) for each, values in recorded.items()}
        if again := [each for each, source in sources.items() if source is Source.AGAIN]:
            sources |= dict.fromkeys(self._tune_again(again), Source.EXACT)
        chains = [
            [_at_scale(each, values, chain) for each, values in recorded.items()]
            for chain in range(self._record.n_chains)
        ]
        known = [[source is Source.EXACT for source in sources.values()] for _ in chains]
        known[-1] = [source in (Source.EXACT, Source.STEP) for source in sources.values()]
        return Tuned(chains, known, *self._in_words(sources), bool(self._cut_short))

    def _in_words(self, sources: dict[Frozen, Source]) -> tuple[tuple[str, ...], dict[str, str]]:
        summary, notes = [], []
        for source in Source:
            if names := " and ".join({each.name: 0 for each in sources if sources[each] is source}):
                summary.append(source.value.format(names))
                if source in _STAND_INS:
                    notes.append(_NOT_RECORDED.format(names, _STAND_INS[source]))
        details = {"tuning": "; ".join(summary)}
        if self._external:
            notes = [_STOOD_IN.format(self._external, self._matched)]
            details["stand_in_for"] = self._external
        if self._cut_short:
            details["tuning_cut_to"] = self._cut_short
            notes.append(_CUT_SHORT.format(self._cut_short))
        return tuple(notes), details

    def _statistic(self, frozen: Frozen, name: str) -> Array | None:
        steps = [each.step for each in self._frozen]
        return run_fit.statistic_of(self._record, steps, frozen.step, name)

    def _recorded(self, frozen: Frozen) -> Array | None:
        """Each chain's last scale or step size."""
        name = "step_size_bar" if isinstance(frozen.step, BaseHMC) else "scaling"
        values = self._statistic(frozen, name)
        if values is None and self._external:
            values = self._statistic(frozen, "step_size")
        return None if values is None else values[:, -1]

    def _settle(self, frozen: Frozen, recorded: Array | None) -> Source:
        """Set what the run tells of a step's tuning.

        A step that came with its tuning off either never tuned, or has sampled in this process and
        holds the tuning of the last chain.
        """
        step = frozen.step
        if not self._steps or class_of(step) in _NEVER_TUNED or not frozen.tunable:
            return Source.EXACT
        if mass_matrix.is_adapted(step):
            return self._settle_hamiltonian(frozen, recorded)
        if isinstance(step, pm.Metropolis) and recorded is not None:
            as_given = frozen.came_tuned & np.isclose(recorded, step.scaling.mean())
            if len(step.enum_dims) == 1 or as_given.all():
                return Source.EXACT
            return Source.STEP if as_given[-1] else Source.AGAIN
        return Source.STEP if frozen.came_tuned else Source.AGAIN

    def _settle_hamiltonian(self, frozen: Frozen, step_sizes: Array | None) -> Source:
        """Find the mass matrix that the recorded step size belongs to.

        It is dense under ``init="adapt_full"``, and still the identity after a short tuning.
        """
        step, target, record = frozen.step, self._prober.target, self._record
        columns = target.layout.columns_of(step)
        columns = columns if step.shared else np.sort(columns)
        draws = self._first_chain[:, columns]
        leapfrogs, depths, accepted = (
            self._statistic(frozen, name) for name in ("n_steps", "tree_depth", "acceptance_rate")
        )
        stand_in.adopt_settings(step, record, depths, accepted)
        # A stand-in that does not fit at the recorded step size gets one for the same acceptance.
        attempts = [False] * (step_sizes is not None) + [True] * bool(self._external)
        for again in attempts:
            for kind, candidate in stand_in.metrics(
                record, self._steps, self._first_chain, columns, target.density
            ):
                mass_matrix.set_metric(step, candidate, draws.mean(axis=0))
                first = step.step_size if step_sizes is None else float(step_sizes[0])
                mass_matrix.set_step_size(step, first)
                frozen.freeze()
                if again:
                    self._tune_again([frozen])
                    mass_matrix.set_step_size(step, self._prober.step_size_for_target(frozen))
                    frozen.freeze()
                if self._prober.moves_like_the_run(
                    frozen, leapfrogs, accepted if self._external and not again else None
                ):
                    self._matched = f", with its acceptance, its depth and a {kind} mass matrix"
                    if again:
                        return Source.ACCEPTANCE
                    return Source.IDENTITY if kind == "identity" else Source.DRAWS
        if self._external:
            self._matched = ", though with trees of another size"
            return Source.ACCEPTANCE
        mass_matrix.set_metric(step, metric.of_variances(draws), draws.mean(axis=0))
        frozen.freeze()
        return Source.AGAIN

    def _tune_again(self, again: list[Frozen]) -> list[Frozen]:
        """Returns the user's steps that turned out to have nothing to tune."""
        prober, stream = self._prober, self._prober.stream
        before = {each: prober.answers(each) for each in again if not each.built_in}
        # Within the first window, only the step size adapts.
        wanted, began = stand_in.FIRST_WINDOW if self._external else self._steps, stream.spent
        with contextlib.suppress(OutOfTime):
            self._adapt(again, int(np.clip(prober.left / 2, 1, wanted)))
        done = stream.spent - began
        for each in again:
            each.freeze()
        if done < wanted:
            self._cut_short = f"{done:,} of {wanted:,} steps"
            return []
        return [each for each in before if alike(before[each], prober.answers(each))]

    def _adapt(self, again: list[Frozen], steps: int) -> None:
        target, stream = self._prober.target, self._prober.stream
        sampler = Sampler(target, [Update(each, target) for each in self._frozen])
        with global_generators(stream.rng), np.errstate(all="ignore"):
            runners = [
                self._runner(update, runner, steps if update.frozen in again else 0)
                for update, runner in zip(sampler.updates, sampler.runners, strict=True)
            ]
            end = self._first_chain[0]
            # What was learned in time is kept.
            with contextlib.suppress(OutOfTime):
                end = sampler.drive(runners, end[None], np.array([steps]), stream)[0, 0]
        for frozen, runner in zip(self._frozen, runners, strict=True):
            if frozen in again and isinstance(runner, Walker):
                (stage,) = runner.stages()
                if isinstance(stage, Hamiltonian):
                    mass_matrix.set_tuning(frozen.step, stage, target.layout, end)
                else:
                    widths = np.abs(frozen.step.proposal_dist.s)
                    frozen.step.scaling = stage.settings / np.where(widths > 0, widths, 1)

    def _runner(self, update: Update, runner: Frozen | Compound, steps: int) -> Frozen | Walker:
        """Ready to be tuned from scratch, unless it is for no ``steps``."""
        frozen, target, stream = update.frozen, self._prober.target, self._prober.stream
        frozen.reset(np.random.default_rng(stream.key()))
        if not steps:
            return Walker(runner, stream.key()) if isinstance(runner, Compound) else frozen
        frozen.start_tuning(np.random.default_rng(stream.key()), steps)
        if isinstance(runner, Frozen) or (
            isinstance(update.stage, Hamiltonian)
            and not mass_matrix.has_compiled_warm_up(frozen.step)
        ):
            return frozen
        frozen.freeze()
        untuned = Update(frozen, target).stage
        assert untuned is not None
        return Walker(Compound([untuned], target), stream.key(), adapt=True)


def _at_scale(frozen: Frozen, recorded: Array | None, chain: int) -> Frozen:
    """Only the mean over a Metropolis step's elements is recorded, so their ratios are kept."""
    if recorded is None or not isinstance(frozen.step, pm.Metropolis):
        return frozen
    scaling = frozen.setting("scaling")
    return frozen.with_settings(scaling=scaling / scaling.mean() * recorded[chain])
