"""Runs of the mixture sampler, as ArviZ data."""

import time
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pymc_gapdiag.mixture import recorded
from pymc_gapdiag.mixture.rows import MixtureSampler, RowSampler
from pymc_gapdiag.oracles.base import Array, Oracle, Stream
from pymc_gapdiag.oracles.inputs.validation import float_array, whole_number
from pymc_gapdiag.oracles.pace import leg_of
from pymc_gapdiag.report.runs import to_arviz
from pymc_gapdiag.runtime.simulator import RandomSeed, Simulator

#: Chains run in legs of this many batches, so that progress shows and an interrupt is heard.
_BATCHES_PER_LEG = 10
_MAX_LABELS = 2**34


def sample_mixture(
    oracle: Oracle,
    draws: int = 1000,
    *,
    tune: int = 1000,
    chains: int = 4,
    thin: int = 1,
    starts: ArrayLike | None = None,
    random_seed: RandomSeed = None,
    cores: int | None = None,
    progressbar: bool = True,
) -> Any:
    """Run the collapsed Gibbs sampler of a mixture. One draw is n updates.

    Parameters
    ----------
    oracle : Oracle
        From :func:`mixture_gibbs`.
    draws : int
        The number of draws to keep from each chain.
    tune : int
        The number of draws to discard first. The sampler has nothing to adapt.
    chains : int
    thin : int
        Keep one draw in this many. The ``draw`` coordinate counts them all.
    starts : array_like, optional
        A label for each point, with shape (n,) or (chains, n). The default is random labels.
    random_seed, cores, progressbar
        As for :func:`mixing_bounds`.

    Returns
    -------
    xarray.DataTree
        The posterior holds ``log_density``, ``n_clusters`` and ``cluster_size``, largest first.
        Each point's label is in ``sample_stats["labels"]``. :func:`check_mixing` needs no more.
    """
    if not isinstance(oracle, MixtureSampler):
        raise TypeError(f"oracle must come from mixture_gibbs, got {type(oracle).__name__}.")
    draws, chains = whole_number(draws, "draws"), whole_number(chains, "chains")
    tune, thin = whole_number(tune, "tune", least=0), whole_number(thin, "thin")
    if (labels := chains * draws * len(oracle.settings.data)) > _MAX_LABELS:
        raise ValueError(
            f"The run is too large: it would keep {labels:,} labels, and {_MAX_LABELS:,} are "
            "allowed. Keep fewer draws, and use thin= to run as long."
        )
    sampler, began = oracle.on_rows, time.time()
    lengths = len(oracle.settings.data) * (tune + thin * np.arange(1, draws + 1))
    with Simulator(random_seed, cores, progressbar=progressbar) as simulator:
        run = _run(sampler, simulator, _starts(sampler, starts, chains, simulator.rng()), lengths)
    attributes = {
        **recorded.MARK,
        "inference_library": "pymc_gapdiag",
        "random_seed": str(simulator.seed),
        "tuning_steps": tune,
        "sampling_time": time.time() - began,
    }
    return to_arviz(_groups(sampler, run), {"draw": thin * np.arange(draws)}, attributes)


def _starts(
    sampler: RowSampler, given: ArrayLike | None, chains: int, rng: np.random.Generator
) -> Array:
    n = len(sampler.settings.data)
    if given is None:
        return sampler.states_of(rng.integers(sampler.mixture.slots, size=(chains, n)))
    labels = float_array(given, "starts")
    if labels.shape not in ((n,), (chains, n)):
        raise ValueError(f"starts must have shape ({n},) or ({chains}, {n}), got {labels.shape}.")
    return sampler.states_of(np.broadcast_to(labels, (chains, n)))


def _run(sampler: RowSampler, simulator: Simulator, states: Array, lengths: Array) -> Array:
    """The labels after each of ``lengths``, by chain, draw and point."""
    run = np.empty((len(states), len(lengths), states.shape[1]), dtype=states.dtype)
    leg = _BATCHES_PER_LEG * max(sampler.batch_size, states.shape[1])
    for done in range(0, lengths[-1], leg):
        wanted, stops = leg_of(lengths, done, min(done + leg, lengths[-1]))
        jobs = [(state[None], stops) for state in states]
        stage = f"Sampling, {done / lengths[-1]:.0%}"
        paths = np.array(list(simulator.map(stage, _leg_task, sampler, jobs, len(jobs))))
        run[:, wanted], states = paths[:, : len(lengths[wanted])], paths[:, -1]
    return run


def _leg_task(oracle: Oracle, argument: tuple[Array, Array], stream: Stream) -> Array:
    return oracle.walk(*argument, stream)[:, 0]


def _groups(sampler: RowSampler, run: Array) -> dict[str, Any]:
    # netCDF has no booleans.
    settings = sampler.settings._asdict() | {"projected": int(sampler.settings.projected)}
    return {
        "posterior": {
            name: (("chain", "draw", "rank")[: values.ndim], values)
            for name, values in recorded.summaries(sampler, run).items()
        },
        "sample_stats": {recorded.LABELS: (("chain", "draw", "point"), run)},
        "observed_data": {"data": (("point", "axis"), np.array(settings.pop("data")))},
        "constant_data": {name: ((), value) for name, value in settings.items()},
    }
