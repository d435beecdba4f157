"""The user's sampler with shorter leapfrog steps, which goes where the user's diverges."""

import copy

import numpy as np
import pymc as pm
from pymc.step_methods.hmc.base_hmc import BaseHMC
from pymc.step_methods.step_sizes import DualAverageAdaptation

from pymc_gapdiag.adapters.compat import LOCK
from pymc_gapdiag.adapters.compiled.compound import Compound
from pymc_gapdiag.adapters.compiled.hamiltonian import Hamiltonian
from pymc_gapdiag.adapters.steps.sampler import Sampler
from pymc_gapdiag.adapters.steps.update import Update
from pymc_gapdiag.oracles import clock
from pymc_gapdiag.oracles.base import Array, Stream
from pymc_gapdiag.results.thresholds import REFERENCE_HALVINGS


def finer(sampler: Sampler) -> list[Sampler]:
    """Ever finer ones, if it has a Hamiltonian step. Trajectories keep their length."""
    if not any(isinstance(update.frozen.step, BaseHMC) for update in sampler.updates):
        return []
    return [_Finer(sampler, halvings) for halvings in REFERENCE_HALVINGS]


class _Finer(Sampler):
    def __init__(self, sampler: Sampler, halvings: int) -> None:
        super().__init__(sampler.target, [_refined(each, halvings) for each in sampler.updates])
        self.batch_size = max(self.batch_size >> halvings, 1)

    def divergence_rate(self, rows: Array, stream: Stream) -> float:
        """Of its worst Hamiltonian step. One transition from each row serves them all."""
        rates, each_own = [], Stream(stream.rng)
        for update in self.updates:
            if isinstance(update.stage, Hamiltonian):
                kernel = Compound([update.stage], self.target)
                rates.append(kernel.sample(rows, 1, each_own).diverging.mean())
            elif isinstance(update.frozen.step, BaseHMC):
                with LOCK, np.errstate(all="ignore"):
                    update.frozen.reset(np.random.default_rng(stream.key()))
                    rates.append(np.mean([self._diverges(update, row) for row in rows]))
        stream.spend(len(rows))
        return float(max(rates))

    def _diverges(self, update: Update, row: Array) -> bool:
        clock.checkpoint()
        return update.frozen.step.step(self.target.layout.point(row))[1][0]["diverging"]


def _refined(update: Update, halvings: int) -> Update:
    stage, step, refined = update.stage, update.frozen.step, copy.copy(update)
    if isinstance(stage, Hamiltonian):
        refined.stage = stage._replace(
            step_size=stage.step_size / 2**halvings,
            max_depth=stage.max_depth + halvings,
            max_steps=stage.max_steps * 2**halvings,
        )
    elif isinstance(step, BaseHMC):
        size = update.frozen.setting("step_adapt").current(False) / 2**halvings
        settings = {"step_adapt": DualAverageAdaptation(size, step.target_accept, 1, 1, 1)}
        if isinstance(step, pm.NUTS):
            settings["max_treedepth"] = update.frozen.setting("max_treedepth") + halvings
        refined.frozen = update.frozen.with_settings(**settings)
    return refined
