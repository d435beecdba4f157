"""Run, measure and time several samplers of one model."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
import xarray as xr

from pymc_gapdiag.adapters.options import Group, Options
from pymc_gapdiag.oracles.base import Array, LeftTarget, Oracle
from pymc_gapdiag.oracles.capabilities import Recorded
from pymc_gapdiag.oracles.subject import subject_of
from pymc_gapdiag.planning.request import Request, checked_delta
from pymc_gapdiag.report.comparison import Entry, comparison_table
from pymc_gapdiag.report.intervals import is_biased
from pymc_gapdiag.report.sameness import (
    Traits,
    count_traits,
    require_one_model,
    result_traits,
    run_traits,
)
from pymc_gapdiag.report.storage import describe_run, result_of, run_of
from pymc_gapdiag.results.verdicts import Scope
from pymc_gapdiag.runtime.simulator import RandomSeed, Simulator, resolve_seed
from pymc_gapdiag.runtime.trial import seconds_per_step, trial_run

from .bounding import judge_oracle
from .checking import judge_run, sample_first
from .reading import read


def compare(
    samplers: Mapping[Any, Any],
    *,
    model: Any = None,
    grid: Mapping[Any, Any] | None = None,
    support: Mapping[Any, Any] | None = None,
    exchangeable: Sequence[Any] | None = None,
    var_names: Sequence[Any] | None = None,
    group: Group = "posterior",
    check_models: bool = True,
    method: str = "auto",
    budget: int | None = None,
    max_time: float | None = None,
    delta: float = 0.01,
    draws: int = 1000,
    chains: int = 4,
    min_ess: float | None = None,
    random_seed: RandomSeed = None,
    cores: int | None = None,
    executor: Any = None,
    progressbar: bool = True,
) -> pd.DataFrame:
    """Rank samplers of one model, per draw and per second.

    Parameters
    ----------
    samplers : dict
        From names to any of these:

        - A PyMC step, a list of steps, or ``None`` for PyMC's choice. ``pm.sample`` tunes and runs
          a copy, and :func:`check_mixing` judges that run.
        - An oracle, which :func:`mixing_bounds` measures as it stands.
        - A result, or ``idata`` that holds one. It is read as it is, and needs no model.
    model, grid, support, exchangeable, var_names, group
        For the steps, as for :func:`from_pymc`.
    check_models : bool
        Refuse samplers that can be told to be of different models. Turn it off to compare two
        forms of one model, such as one with a variable summed out.
    budget, max_time
        For each sampler that is measured. Its run and its timing come on top.
    delta : float
        Split evenly among the samplers that are measured.
    method, draws, chains, min_ess, random_seed, cores, executor, progressbar
        As for :func:`mixing_bounds`.

    Returns
    -------
    pandas.DataFrame
        One row per sampler, the fastest per draw first, with ``t_rel`` in draws. The ranks are
        best guesses and all that is per second is an estimate. ``proved_faster_than`` is wrong
        with probability at most ``attrs["delta"]``, which includes the stored results' own.

    Examples
    --------
    >>> import pymc_gapdiag as gd
    >>> chains = {"slow": [[0.99, 0.01], [0.01, 0.99]], "fast": [[0.6, 0.4], [0.4, 0.6]]}
    >>> oracles = {name: gd.from_matrix(matrix) for name, matrix in chains.items()}
    >>> gd.compare(oracles, progressbar=False).index.tolist()
    ['fast', 'slow']
    """
    _require_named(samplers)
    stored = {name: each for name, each in samplers.items() if isinstance(each, Mapping)}
    share = checked_delta(delta) / max(len(samplers) - len(stored), 1)
    request = Request.checked(method, budget, max_time, share, draws, chains, min_ess)
    entries = {name: _stored_entry(source) for name, source in stored.items()}
    traits = {
        name: result_traits(entries[name].result) | run_traits(stored[name]) for name in stored
    }
    pending = {name: each for name, each in samplers.items() if name not in stored}
    traits |= {name: _traits_beforehand(each, model) for name, each in pending.items()}
    require_one_model(traits if check_models else {})
    options = Options(grid, support, exchangeable, var_names=var_names, group=group)
    seeds = np.random.default_rng(resolve_seed(random_seed))
    for name, each in pending.items():
        with Simulator(seeds, cores, executor, progressbar) as simulator:
            entries[name], learned = (
                _try_oracle(each, request, simulator)
                if isinstance(each, Oracle)
                else _try_step(each, model, options, request, simulator, progressbar)
            )
        traits[name] |= learned
        require_one_model(traits if check_models else {})
    return comparison_table({name: entries[name] for name in samplers})


def _require_named(samplers: Any) -> None:
    if not isinstance(samplers, Mapping) or isinstance(samplers, xr.Dataset | xr.DataTree):
        raise TypeError(
            "samplers must be a dict from names to steps, oracles, results or idata; "
            f"got {type(samplers).__name__}."
        )
    if not samplers:
        raise ValueError("There are no samplers to compare.")


def _stored_entry(source: Any) -> Entry:
    result = result_of(source)
    seconds = float(result.attrs.get("seconds_per_draw", 0))
    timing = (seconds, "run") if seconds > 0 else ()
    return Entry(result, run_of(source), *timing)


def _try_step(
    step: Any,
    model: Any,
    options: Options,
    request: Request,
    simulator: Simulator,
    progressbar: bool,
) -> tuple[Entry, Traits]:
    """What was measured of the step, and what that showed of its model."""
    idata, step = sample_first(model, step, request, simulator, progressbar)
    record = read(idata)
    result, subject = judge_run(record, model, step, options, request, simulator)
    result.attrs |= describe_run(idata, record.draws)
    traits = result_traits(result) | run_traits(idata)
    assert subject.run is not None
    run = _as_posterior(subject.sampler, subject.run)
    if record.external_sampler:
        # The draws are that sampler's, and the step is only its stand-in.
        return _stored_entry(result)._replace(run=run), traits
    seconds = seconds_per_step(_as_it_runs(subject.sampler), subject.run[0, -1], simulator.rng())
    return Entry(result, run, seconds, "step"), traits


def _try_oracle(oracle: Oracle, request: Request, simulator: Simulator) -> tuple[Entry, Traits]:
    result = judge_oracle(oracle, request, simulator)
    subject, goal = subject_of(oracle), request.goal
    sampler = subject.sampler
    if isinstance(oracle, Recorded):
        return Entry(result), result_traits(result)
    if "stand_in_for" in result.attrs and subject.run is not None:
        # The oracle does not know what those draws cost.
        return Entry(result, _as_posterior(sampler, subject.run)), result_traits(result)
    try:
        run = subject.run
        if run is None:
            run = trial_run(sampler, goal.draws, goal.chains, simulator)
        per_step = seconds_per_step(_as_it_runs(sampler), run[0, -1], simulator.rng())
    except LeftTarget:
        if not is_biased(result):
            raise
        return Entry(result), result_traits(result)
    entry = Entry(result, _as_posterior(sampler, run), sampler.steps_per_draw * per_step, "step")
    return entry, result_traits(result)


@runtime_checkable
class _OfModel(Protocol):
    """A PyMC sampler, told from others without importing PyMC."""

    target: Any

    def as_it_runs(self) -> Oracle:
        """Without our shortcuts, so that a step costs what its user pays."""


def _as_it_runs(sampler: Oracle) -> Oracle:
    return sampler.as_it_runs() if isinstance(sampler, _OfModel) else sampler


def _as_posterior(sampler: Oracle, run: Array) -> xr.Dataset:
    features = np.array([sampler.features(chain) for chain in run])
    return xr.Dataset(
        {"features": (("chain", "draw", "feature"), features)},
        {"feature": list(sampler.feature_names)},
    )


def _traits_beforehand(sampler: Any, model: Any) -> Traits:
    """What can be told without measuring. Refuses what is no step of the model."""
    if not isinstance(sampler, Oracle):
        return _model_traits(sampler, model)
    subject = subject_of(sampler)
    traits = subject.sampler.target.traits() if isinstance(subject.sampler, _OfModel) else {}
    if subject.scope is Scope.SAMPLER and not subject.is_cut:
        traits |= count_traits(sampler.n_states, sampler.log_pi is not None)
    return traits


def _model_traits(step: Any, model: Any) -> Traits:
    from pymc_gapdiag.adapters.compat import LOCK
    from pymc_gapdiag.adapters.model.bambi_fit import is_bambi
    from pymc_gapdiag.adapters.model.memory import Memory
    from pymc_gapdiag.adapters.model.target import Target
    from pymc_gapdiag.adapters.steps.assignment import checked_steps, resolve_model

    if step is not None and not isinstance(step, list | tuple) and not hasattr(step, "vars"):
        raise TypeError(
            f"Expected a step, an oracle, a result or idata; got {type(step).__name__}."
        )
    bambi, model = model if is_bambi(model) else None, resolve_model(model)
    checked_steps(model, step)
    with LOCK:
        return Target(model, Memory.of(model), None, None, bambi=bambi).traits()
