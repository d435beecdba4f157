"""The calls for PyMC models."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import xarray as xr

from pymc_gapdiag.adapters.options import Group, Options
from pymc_gapdiag.checks import step_identity
from pymc_gapdiag.mixture import recorded
from pymc_gapdiag.oracles import clock
from pymc_gapdiag.oracles.base import Oracle
from pymc_gapdiag.oracles.record import Record
from pymc_gapdiag.oracles.subject import Subject
from pymc_gapdiag.planning.request import DEFAULT_SECONDS, Request
from pymc_gapdiag.report.storage import GROUP, describe_run, group_of, store
from pymc_gapdiag.results.verdicts import Cause
from pymc_gapdiag.runtime import shares
from pymc_gapdiag.runtime.allowance import Allowance
from pymc_gapdiag.runtime.simulator import RandomSeed, Simulator

from .judging import investigated, judged
from .reading import read

_LIMIT_IN_SAMPLING_TIMES = 10


def from_pymc(
    model: Any = None,
    step: Any = None,
    *,
    idata: Any = None,
    grid: Mapping[Any, Any] | None = None,
    support: Mapping[Any, Any] | None = None,
    exchangeable: Sequence[Any] | None = None,
    var_names: Sequence[Any] | None = None,
    group: Group = "posterior",
    reversible: bool | None = None,
) -> Oracle:
    """Oracle for a PyMC sampler, built in or user-defined.

    The oracle holds a frozen copy of the step and of the model's data. Yours are left as they were.

    Parameters
    ----------
    model : pymc.Model or bambi.Model, optional
        The default is the model of the enclosing ``with`` block.
    step : step method or list of them, optional
        Completed as ``pm.sample`` would complete it.
    idata : DataTree, optional
        A run of this sampler. It is checked against the model and the step, and gives the tuning.
        Without it, the step is measured at the tuning that it has now.
    grid : dict, optional
        Edges, in the variable's own units, or a number of cells, for continuous variables.
    support : dict, optional
        The values to list for discrete variables, such as ``{"n": range(60)}``.
    exchangeable : list of str, optional
        A mixture's label variable, if it has one, and the parameters that are permuted with it.
        Every axis that runs over the components is permuted, such as both of a transition matrix.
    var_names : list of str, optional
        Judge these free variables or Deterministics alone. Regions that agree on them are one.
    group : {"posterior", "log_likelihood"}
        With "log_likelihood", judge the pointwise log likelihood alone, so that any symmetry is
        harmless. The model must have observed variables, and no Potential.
    reversible : bool, optional
        Declares detailed balance, which is then tested. By default it is inferred for built-in
        steps, and not assumed of others.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_gapdiag as gd
    >>> with pm.Model() as model:
    ...     on = pm.Bernoulli("on", 0.3, shape=3)
    >>> gd.from_pymc(model).n_states
    8
    """
    record = None if idata is None else read(idata)
    options = Options(grid, support, exchangeable, reversible, var_names, group)
    with Simulator(random_seed=0) as simulator:
        subject = prepare(model, step, record, options, simulator, Allowance(simulator, 0))
    # Wrappers copy what is known of a kernel and nothing else, so this stays with the user's copy.
    oracle: Any = copy.copy(subject.oracle)
    oracle.subject = subject
    return oracle


def check_mixing(
    idata: Any = None,
    *,
    model: Any = None,
    step: Any = None,
    extend_inferencedata: bool = True,
    grid: Mapping[Any, Any] | None = None,
    support: Mapping[Any, Any] | None = None,
    exchangeable: Sequence[Any] | None = None,
    var_names: Sequence[Any] | None = None,
    group: Group = "posterior",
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
    idata : DataTree, optional
        The result of ``pm.sample``, Bambi's ``fit`` or ``sample_mixture``. Without it, a run is
        made first.
    model, step, grid, support, exchangeable, var_names, group, reversible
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

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_gapdiag as gd
    >>> with pm.Model():
    ...     on = pm.Bernoulli("on", 0.3, shape=3)
    ...     idata = pm.sample(random_seed=1, progressbar=False)
    ...     result = gd.check_mixing(idata, random_seed=1, progressbar=False)
    >>> result.verdict.item()
    'rapid'

    References
    ----------
    Levin and Peres (2017). Markov Chains and Mixing Times, second edition.

    Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). Rank-normalization, folding, and
    localization: an improved R-hat for assessing convergence of MCMC. Bayesian Analysis 16.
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
    options = Options(grid, support, exchangeable, reversible, var_names, group)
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
) -> tuple[xr.Dataset, Subject]:
    """The result for a run, and what it is of."""
    patience = _LIMIT_IN_SAMPLING_TIMES * float(record.attributes.get("sampling_time", 0))
    request = replace(request, judge_run=True, default_seconds=max(DEFAULT_SECONDS, patience))
    allowance = request.allowance(simulator)
    subject = prepare(model, step, record, options, simulator, allowance)
    findings = investigated(subject, request, simulator, allowance)
    return judged(findings, request, simulator.seed), subject


def prepare(
    model: Any,
    step: Any,
    record: Record | None,
    options: Options,
    simulator: Simulator,
    allowance: Allowance,
) -> Subject:
    """Build the oracles, and hold the run's transitions against them."""
    if record is not None and (mixture := recorded.rebuilt(record)):
        given = (model, step, *options[:5])
        if any(each is not None for each in given) or options.group != "posterior":
            raise ValueError(
                "idata is from sample_mixture, and describes its own sampler. Leave out model, "
                "step, grid, support, exchangeable, var_names, group and reversible."
            )
        return mixture

    from pymc_gapdiag.adapters.build import build

    subject, transitions = build(model, step, record, options, simulator, allowance)
    part = allowance.split(shares.STEP_IDENTITY)
    try:
        with part.timed():
            step_identity.check(transitions, simulator, part)
    except clock.OutOfTime:
        note = "There was no time to test the transitions in idata against the step."
        return replace(subject, is_the_runs=False).with_notes(note)
    return subject
