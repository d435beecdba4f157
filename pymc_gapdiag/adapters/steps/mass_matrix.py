"""A Hamiltonian step's mass matrix, which ``idata`` does not hold, from a chain's draws."""

import math
from typing import Any

import numpy as np
from pymc.step_methods.hmc.base_hmc import BaseHMC
from pymc.step_methods.hmc.integration import CpuLeapfrogIntegrator
from pymc.step_methods.hmc.quadpotential import QuadPotentialDiagAdapt, QuadPotentialFull
from pymc.step_methods.step_sizes import DualAverageAdaptation

from pymc_gapdiag.oracles.base import Array

#: How many draws the run's variances count for, when a restart adapts further.
_WEIGHT = 50
_RIDGE = 1e-8


def is_adapted(step: Any) -> bool:
    """Whether the step is one for which ``pm.sample`` learns the matrix."""
    return isinstance(step, BaseHMC) and type(step.potential) is QuadPotentialDiagAdapt


def set_identity(step: Any, draws: Array) -> None:
    _set_variances(step, draws.mean(axis=0), np.ones(draws.shape[1]))


def set_diagonal(step: Any, draws: Array) -> None:
    _set_variances(step, draws.mean(axis=0), _variance(draws))


def _set_variances(step: Any, mean: Array, variance: Array) -> None:
    dtype = step.potential.dtype
    mean, variance = mean.astype(dtype), variance.astype(dtype)
    _use(step, QuadPotentialDiagAdapt(len(mean), mean, variance, _WEIGHT, dtype=dtype, rng=0))


def set_dense(step: Any, draws: Array) -> None:
    covariance = np.atleast_2d(np.cov(draws.T)) + np.diag(_RIDGE * _variance(draws))
    _use(step, QuadPotentialFull(covariance, dtype=step.potential.dtype, rng=0))


def set_step_size(step: Any, size: float) -> None:
    if math.isfinite(size):
        old = step.step_adapt
        step.step_adapt = DualAverageAdaptation(size, old._target, old._gamma, old._k, old._t0)


def _variance(draws: Array) -> Array:
    variance = draws.var(axis=0)
    return np.where(variance > 0, variance, 1.0)


def _use(step: Any, potential: Any) -> None:
    step.potential = potential
    step.integrator = CpuLeapfrogIntegrator(potential, step._logp_dlogp_func)
