"""The calls for PyMC models."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from pymc_gapdiag.adapters.options import Options
from pymc_gapdiag.checks import step_identity
from pymc_gapdiag.mixture import recorded
from pymc_gapdiag.oracles import clock
from pymc_gapdiag.oracles.base import Oracle, Stream
from pymc_gapdiag.oracles.record import Record
from pymc_gapdiag.planning import planner
from pymc_gapdiag.planning.request import DEFAULT_SECONDS, Request
from pymc_gapdiag.report.dataset import to_dataset
from pymc_gapdiag.report.storage import GROUP, describe_run, group_of, store
from pymc_gapdiag.results.verdicts import Cause
from pymc_gapdiag.runtime.simulator import RandomSeed, Simulator

from .bounding import provenance
from .reading import read

#: The share of the budget and of the time that tuning and the test of the run may each take.
_PREPARATION_SHARE = 0.15
#: Shares of the time: the most for a table, and the least for the measuring.
_TABLE_SHARE, _LEAST_SHARE = 0.45, 0.35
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
    options = Options(grid, support, exchangeable, reversible)
    with Simulator(random_seed=0) as simulator:
        return _prepare(model, step, record, options, simulator)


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
    options = Options(grid, support, exchangeable, reversible)
    with Simulator(random_seed, cores, executor, progressbar) as simulator:
        if record is None:
            run, step = sample_first(model, step, request, simulator, progressbar)
            record = read(run)
        result = judge_run(record, model, step, options, request, simulator)[0]
    if idata is not None:
        result.attrs |= describe_run(idata, record.draws)
        if extend_inferencedata and not _is_second_thoughts(result, idata):
            store(idata, result)
    return result


def _is_second_thoughts(result: xr.Dataset, idata: Any) -> bool:
    """A check that was interrupted before it knew anything must not replace one of these draws."""
    stored = group_of(idata, GROUP)
    same_draws = stored is not None and stored.attrs.get("run_digest") == result.attrs["run_digest"]
    return same_draws and Cause.INTERRUPTED in result["causes"].item().split(",")


def sample_first(
    model: Any, step: Any, request: Request, simulator: Simulator, progressbar: bool
) -> tuple[Any, Any]:
    from pymc_gapdiag.adapters.steps.assignment import sample

    goal = request.goal
    return sample(
        model, step, goal.draws, goal.chains, simulator.rng(), simulator.cores, progressbar
    )


def judge_run(
    record: Record, model: Any, step: Any, options: Options, request: Request, simulator: Simulator
) -> tuple[xr.Dataset, Oracle]:
    """The result for a run, and the oracle that it is of."""
    began, max_time = clock.now(), request.max_time
    oracle = _prepare(model, step, record, options, simulator, request.budget, max_time)
    sampling_time = float(record.attributes.get("sampling_time", 0))
    request = replace(
        request,
        judge_run=True,
        default_seconds=max(DEFAULT_SECONDS, _LIMIT_IN_SAMPLING_TIMES * sampling_time),
        max_time=max_time and max(max_time - (clock.now() - began), _LEAST_SHARE * max_time),
    )
    findings = planner.investigate(oracle, request, simulator)
    divergences = int(np.sum(record.statistics.get("diverging", 0)))
    return to_dataset(findings, request.goal, provenance(request, simulator), divergences), oracle


def _prepare(
    model: Any,
    step: Any,
    record: Record | None,
    options: Options,
    simulator: Simulator,
    budget: int | None = None,
    max_time: float | None = None,
) -> Oracle:
    """Build the oracle, and hold the run's transitions against it."""
    if record is not None and (mixture := recorded.rebuilt(record)):
        if any(each is not None for each in (model, step, *options)):
            raise ValueError(
                "idata is from sample_mixture, and describes its own sampler. Leave out model, "
                "step, grid, support, exchangeable and reversible."
            )
        return mixture

    from pymc_gapdiag.adapters.build import Means, build

    steps, seconds = (_PREPARATION_SHARE * (limit or math.inf) for limit in (budget, max_time))
    stream = Stream(simulator.rng())
    means = Means(stream, simulator.cores, steps, seconds, _TABLE_SHARE * (max_time or math.inf))
    oracle, replays = build(model, step, record, options, means)
    simulator.spent += stream.spent
    try:
        with clock.within(seconds):
            step_identity.check(replays, simulator, steps)
    except clock.OutOfTime:
        oracle.notes += ("There was no time to test the transitions in idata against the step.",)
    return oracle
