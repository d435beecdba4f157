"""The collapsed mixture as a PyMC model, and its Gibbs sampler as a step method."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.step_methods.compound import BlockedStep
from pymc.util import get_random_generator

from pymc_gapdiag.oracles.base import Stream

from .model import Mixture, Settings
from .rows import RowSampler


class MixtureGibbs(BlockedStep):
    """One draw: n updates of the collapsed Gibbs sampler, each of a point picked at random."""

    name = "mixture_gibbs"
    default_blocked = True
    stats_dtypes_shapes: ClassVar[dict] = {"labels_changed": (np.int64, [])}

    def __init__(self, vars: list, sampler: RowSampler, *, model: pm.Model, rng: Any = None):
        self.vars = [model.rvs_to_values.get(variable, variable) for variable in vars]
        self.rng, self._sampler = get_random_generator(rng), sampler

    def step(self, point: dict) -> tuple[dict, list]:
        name, sampler = self.vars[0].name, self._sampler
        labels = sampler.step(point[name][None], Stream(self.rng), sampler.steps_per_draw)[0]
        statistics = {"labels_changed": np.count_nonzero(labels != point[name])}
        return point | {name: labels.astype(point[name].dtype)}, [statistics]


class CollapsedMixture(NamedTuple):
    model: pm.Model
    step: MixtureGibbs


def mixture_model(
    data: ArrayLike, k: int, *, alpha: float, sigma: float, sigma0: float
) -> CollapsedMixture:
    """The mixture of :func:`mixture_gibbs` as a PyMC model, with the step that samples it.

    The one free variable, ``z``, holds the labels, and the model also records ``log_density``,
    ``n_clusters`` and ``cluster_size``. Pass ``exchangeable=["z"]`` to :func:`check_mixing` to
    judge the clustering and not its labels.

    Returns
    -------
    model : pymc.Model
    step : step method
        For ``pm.sample(model=model, step=step)``.
    """
    sampler = RowSampler(Settings.checked(data, k, alpha, sigma, sigma0, projected=False))
    n, k = len(sampler.settings.data), sampler.settings.k
    with pm.Model(coords={"point": range(n), "rank": range(min(n, k))}) as model:
        z = pm.Categorical("z", p=np.full(k, 1 / k), dims="point")
        # Other steps may propose labels out of range, which the prior then rejects.
        labels = pt.clip(z, 0, k - 1)
        sizes = pt.zeros(k, dtype="int64")[labels].inc(1)
        log_density = pm.Deterministic("log_density", _log_joint(sampler.mixture, labels, sizes))
        pm.Potential("collapsed", log_density + n * np.log(k))
        pm.Deterministic("n_clusters", pt.sum(sizes > 0))
        pm.Deterministic("cluster_size", -pt.sort(-sizes)[:n], dims="rank")
        return CollapsedMixture(model, MixtureGibbs([z], sampler, model=model))


def _log_joint(mixture: Mixture, labels: Any, sizes: Any) -> Any:
    """The oracle's log density as a graph, from the same tables."""
    points = pt.as_tensor(mixture.points)
    sums = pt.zeros((mixture.slots, len(mixture.origin)), dtype="float64")[labels].inc(points)
    centres = sums / pt.maximum(sizes, 1)[:, None]
    pulled = pt.as_tensor(mixture.pull)[sizes][:, None] * (centres - mixture.origin) ** 2
    squares = pulled.sum() + pt.sum((points - centres[labels]) ** 2)
    return mixture.log_base[0] + pt.as_tensor(mixture.log_block)[sizes].sum() - squares / 2
