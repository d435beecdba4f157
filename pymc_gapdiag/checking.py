"""The calls for PyMC models."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from .bounding import provenance
from .estimators import planner, replay
from .estimators.request import DEFAULT_SECONDS, Request
from .oracles.base import Oracle, OutOfTime, Stream
from .oracles.mixture import recorded
from .oracles.record import Record
from .reading import read
from .report.dataset import to_dataset
from .report.storage import describe_run, store
from .simulation.simulator import RandomSeed, Simulator

#: The share of the budget and of the time that tuning and the test of the run may each take.
_PREPARATION_SHARE = 0.15
_REPLAYED_STEPS = {True: 20_000, False: 600}
_LIMIT_IN_SAMPLING_TIMES = 10


def from_pymc(
    model: Any = None,
    step: Any = None,
    *,
    idata: Any = None,
    grid: Mapping[Any, Any] | None = None,
    support: Mapping[Any, Any] | None = None,
    exchangeable: Sequence[Any] | None = None,
    reversible: bool | None = None,
) -> Oracle:
    """Oracle for a PyMC sampler, built in or user-defined.

    The oracle holds a frozen copy of the step and of the model's data. Yours are left as they were.

    Parameters
    ----------
    model : pymc.Model, optional
        The default is the model of the enclosing ``with`` block.
    step : step method or list of them, optional
        Completed as ``pm.sample`` would complete it.
    idata : DataTree or InferenceData, optional
        A run of this sampler. It is checked against the model and the step, and gives the tuning.
        Without it, the step is measured at the tuning that it has now.
    grid : dict, optional
        Edges, in the variable's own units, or a number of cells, for continuous variables.
    support : dict, optional
        The values to list for discrete variables, such as ``{"n": range(60)}``.
    exchangeable : list of str, optional
        A mixture's label variable, if it has one, and the parameters that are permuted with it.
    reversible : bool, optional
        Declares detailed balance, which is then tested. By default it is inferred for built-in
        steps, and not assumed of others.
    """
    record = None if idata is None else read(idata)
    with Simulator(random_seed=0) as simulator:
        return _prepare(model, step, record, (grid, support, exchangeable, reversible), simulator)


def check_mixing(
    idata: Any = None,
    *,
    model: Any = None,
    step: Any = None,
    extend_inferencedata: bool = True,
    grid: Mapping[Any, Any] | None = None,
    support: Mapping[Any, Any] | None = None,
    exchangeable: Sequence[Any] | None = None,
    reversible: bool | None = None,
    method: str = "auto",
    budget: int | None = None,
    max_time: float | None = None,
    delta: float = 0.01,
    draws: int | None = None,
    chains: int | None = None,
    min_ess: float | None = None,
    random_seed: RandomSeed = None,
    cores: int | None = None,
    executor: Any = None,
    progressbar: bool = True,
) -> xr.Dataset:
    """Check that the sampler behind a run mixes, and say what to do if it does not.

    Parameters
    ----------
    idata : DataTree or InferenceData, optional
        The result of ``pm.sample`` or ``sample_mixture``. Without it, a run is made first.
    model, step, grid, support, exchangeable, reversible
        As for :func:`from_pymc`. Pass the ``step`` that ``pm.sample`` was given.
    extend_inferencedata : bool
        Store the result as ``idata["mixing"]``.
    draws, chains : int, optional
        The run to judge. The default is the size of ``idata``, or else 4 chains of 1000 draws.
    method, budget, max_time, delta, min_ess, random_seed, cores, executor, progressbar
        As for :func:`mixing_bounds`.

    Returns
    -------
    xarray.Dataset
        The verdict, its reason, and the bounds.
    """
    record = None if idata is None else read(idata)
    size = (1000, 4) if record is None else (record.n_draws, record.n_chains)
    request = Request.checked(
        method,
        budget,
        max_time,
        delta,
        size[0] if draws is None else draws,
        size[1] if chains is None else chains,
        min_ess,
    )
    with Simulator(random_seed, cores, executor, progressbar) as simulator:
        if record is None:
            record = read(_sample(model, step, request, simulator, progressbar))
        began = time.time()
        options = (grid, support, exchangeable, reversible)
        oracle = _prepare(model, step, record, options, simulator, request)
        limit = max(
            DEFAULT_SECONDS,
            _LIMIT_IN_SAMPLING_TIMES * float(record.attributes.get("sampling_time", 0)),
        )
        left = request.max_time and max(
            request.max_time - (time.time() - began), request.max_time / 2
        )
        request = replace(request, judge_run=True, default_seconds=limit, max_time=left)
        findings = planner.investigate(oracle, request, simulator)
    attributes = provenance(request, simulator) | (
        {} if idata is None else describe_run(idata, record.draws)
    )
    divergences = int(np.sum(record.statistics.get("diverging", 0)))
    result = to_dataset(findings, request.goal, attributes, divergences)
    if idata is not None and extend_inferencedata:
        store(idata, result)
    return result


def _prepare(
    model: Any,
    step: Any,
    record: Record | None,
    options: tuple,
    simulator: Simulator,
    request: Request | None = None,
) -> Oracle:
    """Build the oracle, and hold the run's transitions against it."""
    if record is not None and (mixture := recorded.rebuilt(record)):
        if any(each is not None for each in (model, step, *options)):
            raise ValueError(
                "idata is from sample_mixture, and describes its own sampler. Leave out model, "
                "step, grid, support, exchangeable and reversible."
            )
        return mixture

    from .adapters.build import Means, Options, build

    steps = _PREPARATION_SHARE * ((request and request.budget) or math.inf)
    seconds = _PREPARATION_SHARE * ((request and request.max_time) or math.inf)
    stream = Stream(simulator.rng(), time.time() + seconds)
    means = Means(
        stream, simulator.cores, steps, 3 * seconds if seconds < math.inf else DEFAULT_SECONDS / 2
    )
    oracle, replays = build(model, step, record, Options(*options), means)
    simulator.spent += stream.spent
    simulator.deadline = time.time() + seconds
    try:
        replay.check(
            replays,
            simulator,
            int(min(steps, _REPLAYED_STEPS[all(each.kernel.compiled for each in replays)])),
        )
    except OutOfTime:
        oracle.notes += ("There was no time to test the transitions in idata against the step.",)
    return oracle


def _sample(
    model: Any, step: Any, request: Request, simulator: Simulator, progressbar: bool
) -> Any:
    from .adapters.build import sample

    goal = request.goal
    return sample(
        model, step, goal.draws, goal.chains, simulator.rng(), simulator.cores, progressbar
    )
