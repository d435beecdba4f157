"""A Hamiltonian step's tuning: setting it on PyMC's step, and reading it off as a stage."""

import math
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from pymc.step_methods.hmc import quadpotential as potentials
from pymc.step_methods.hmc.base_hmc import BaseHMC
from pymc.step_methods.hmc.hmc import unif
from pymc.step_methods.hmc.integration import CpuLeapfrogIntegrator
from pymc.step_methods.step_sizes import DualAverageAdaptation

from pymc_gapdiag.adapters.compat import is_verified
from pymc_gapdiag.adapters.compiled.adaptation import Adaptation
from pymc_gapdiag.adapters.compiled.hamiltonian import Hamiltonian
from pymc_gapdiag.adapters.compiled.metric import Metric
from pymc_gapdiag.adapters.model.layout import Layout
from pymc_gapdiag.oracles.base import Array

#: How many draws the run's variances count for, when a restart adapts further.
_WEIGHT = 50
_DIAGONAL = ("QuadPotentialDiag", "QuadPotentialDiagAdapt", "QuadPotentialDiagAdaptExp")
_DENSE = ("QuadPotentialFull", "QuadPotentialFullAdapt", "QuadPotentialFullInv")


class Jitter(NamedTuple):
    """A ``step_rand`` that is uniform within a share of the step size."""

    share: float

    def __call__(self, step_size: float, rng: np.random.Generator) -> float:
        return step_size * rng.uniform(1 - self.share, 1 + self.share)


class LowRankPotential(potentials.QuadPotential):
    """PyMC has no potential for this form."""

    def __init__(self, metric: Metric, dtype: Any) -> None:
        super().__init__(rng=0)
        self.metric, self.dtype = metric, dtype

    def velocity(self, x: Array, out: Array | None = None) -> Array:
        out = np.empty_like(x) if out is None else out
        out[:] = self.metric.scale * self.metric.stretched(self.metric.scale * x, 2)
        return out

    def energy(self, x: Array, velocity: Array | None = None) -> float:
        return 0.5 * x.dot(self.velocity(x) if velocity is None else velocity)

    def velocity_energy(self, x: Array, v_out: Array) -> float:
        return self.energy(x, self.velocity(x, v_out))

    def random(self) -> Array:
        normals = self.rng.normal(size=len(self.metric.scale))
        return (self.metric.stretched(normals, -1) / self.metric.scale).astype(self.dtype)


def is_adapted(step: Any) -> bool:
    """Whether the step is one for which ``pm.sample`` learns the matrix."""
    return isinstance(step, BaseHMC) and type(step.potential) is potentials.QuadPotentialDiagAdapt


def set_metric(step: Any, metric: Metric, mean: Array) -> None:
    dtype = step.potential.dtype
    if len(metric.stretch):
        step.potential = LowRankPotential(metric, dtype)
    else:
        moments = (each.astype(dtype) for each in (mean, metric.scale**2))
        step.potential = potentials.QuadPotentialDiagAdapt(
            len(mean), *moments, _WEIGHT, dtype=dtype, rng=0
        )
    step.integrator = CpuLeapfrogIntegrator(step.potential, step._logp_dlogp_func)


def set_step_size(step: Any, size: float) -> None:
    if math.isfinite(size):
        old = step.step_adapt
        step.step_adapt = DualAverageAdaptation(
            size, step.target_accept, old._gamma, old._k, old._t0
        )


def set_tuning(step: Any, stage: Hamiltonian, layout: Layout, row: Array) -> None:
    """Hand the step what its stage learned in a warm-up that ended at a row."""
    set_step_size(step, stage.step_size)
    if stage.adaptation.window:
        columns = layout.columns_of(step)
        set_metric(step, stage.metric.taken(np.searchsorted(stage.columns, columns)), row[columns])


def may_compile(step: Any) -> bool:
    """Whether the kernel is this very step, given the same density and gradient."""
    return (
        type(step) in (pm.NUTS, pm.HamiltonianMC)
        and is_verified(step)
        and all(each.dtype == step.potential.dtype == "float64" for each in step.vars)
        and type(step.potential)
        in (LowRankPotential, *map(vars(potentials).get, _DIAGONAL + _DENSE))
        and step.integrator._potential is step.potential
        and (step._step_rand in (None, unif) or isinstance(step._step_rand, Jitter))
        and (
            min(step.max_treedepth, step.early_max_treedepth) > 0
            if type(step) is pm.NUTS
            else step.path_length > 0
        )
    )


def has_compiled_warm_up(step: Any) -> bool:
    """Whether its stage adapts all that the step would."""
    potential = step.potential
    if is_adapted(step):
        return potential.adaptation_window_multiplier == 1 and not potential._early_update
    return type(potential).update is potentials.QuadPotential.update


def stage_of(step: Any, layout: Layout) -> Hamiltonian | None:
    """The step at its present tuning, or None unless the kernel would be the very same chain."""
    columns = layout.columns_of(step)
    # Alone in its model, the step reads the point in the model's order but evaluates it in its own.
    if not may_compile(step) or (not step.shared and np.any(np.diff(columns) < 0)):
        return None
    order, jitter = (
        np.argsort(columns),
        Jitter(0.15) if step._step_rand is unif else step._step_rand,
    )
    stage = Hamiltonian(
        columns[order],
        _metric_of(step.potential, len(columns)).taken(order),
        float(step.step_adapt.current(False)),
        _adaptation_of(step, order),
        max_energy_error=float(step.Emax),
        jitter=float(jitter.share) if jitter else 0.0,
    )
    if type(step) is pm.NUTS:
        return stage._replace(max_depth=int(step.max_treedepth))
    return stage._replace(path_length=float(step.path_length), max_steps=int(step.max_steps))


def _metric_of(potential: Any, size: int) -> Metric:
    if isinstance(potential, LowRankPotential):
        return potential.metric
    if type(potential).__name__ in _DIAGONAL:
        return Metric.diagonal(potential.velocity(np.ones(size)))
    return Metric.dense(potential.velocity(np.eye(size)))


def _adaptation_of(step: Any, order: Array) -> Adaptation:
    averaging, potential = step.step_adapt, step.potential
    adaptation = Adaptation(
        first_step_size=float(averaging._initial_step),
        mean=np.zeros(len(order)),
        target_accept=float(averaging._target),
        adapts_step_size=bool(step.adapt_step_size),
        gamma=float(averaging._gamma),
        kappa=float(averaging._k),
        t0=float(averaging._t0),
        early_max_depth=int(getattr(step, "early_max_treedepth", 0)),
    )
    if not is_adapted(step):
        return adaptation
    return adaptation._replace(
        mean=np.asarray(potential._initial_mean, dtype=float)[order],
        weight=float(potential._initial_weight),
        window=int(potential.adaptation_window),
        discarded=int(potential._discard_window),
    )
