"""Run, measure and time several samplers of one model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .bounding import mixing_bounds
from .checking import check_mixing
from .estimators.request import Request, checked_delta
from .oracles.base import Array, LeftTarget, Oracle
from .reading import read
from .report.comparison import Entry, comparison_table
from .report.figures import is_biased
from .report.sameness import Traits, count_traits, require_one_model, result_traits, run_traits
from .report.storage import result_of, run_of
from .simulation.simulator import RandomSeed, Simulator
from .simulation.trial import seconds_per_step, trial_run


def compare(
    samplers: Mapping[Any, Any],
    *,
    model: Any = None,
    grid: Mapping[Any, Any] | None = None,
    support: Mapping[Any, Any] | None = None,
    exchangeable: Sequence[Any] | None = None,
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
    model, grid, support, exchangeable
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
    settings: dict[str, Any] = {
        "method": method,
        "budget": budget,
        "max_time": max_time,
        "delta": share,
    }
    settings |= {"draws": draws, "chains": chains, "min_ess": min_ess}
    settings |= {"cores": cores, "executor": executor, "progressbar": progressbar}
    options = {"grid": grid, "support": support, "exchangeable": exchangeable}
    require_one_model(traits if check_models else {})
    with Simulator(random_seed, cores, executor) as simulator:
        trials = _Trials(request, settings, simulator)
        for name, each in pending.items():
            entries[name], learned = (
                trials.of_oracle(each)
                if isinstance(each, Oracle)
                else trials.of_step(each, model, options)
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


class _Trials:
    """Measures one sampler at a time, and tells what that showed of its model."""

    def __init__(self, request: Request, settings: dict[str, Any], simulator: Simulator) -> None:
        self._goal, self._settings, self._simulator = request.goal, settings, simulator

    def of_step(self, step: Any, model: Any, options: dict[str, Any]) -> tuple[Entry, Traits]:
        from .adapters.build import resolve_model, sample
        from .adapters.uncompiled import sampler_of_run

        model, rng, goal = resolve_model(model), self._simulator.rng(), self._goal
        cores, progressbar = self._simulator.cores, self._settings["progressbar"]
        idata = sample(model, step, goal.draws, goal.chains, rng, cores, progressbar)
        result = check_mixing(
            idata, model=model, step=step, random_seed=rng, **options, **self._settings
        )
        real = sampler_of_run(model, step, read(idata), rng)
        assert real.run is not None
        seconds = seconds_per_step(real, real.run[0, -1], rng)
        traits = result_traits(result) | run_traits(idata)
        return Entry(result, run_of(idata), seconds, "step"), traits

    def of_oracle(self, oracle: Oracle) -> tuple[Entry, Traits]:
        rng, sampler = self._simulator.rng(), oracle.parent or oracle
        result = mixing_bounds(oracle, random_seed=rng, **self._settings)
        if oracle.record_length:
            return Entry(result), result_traits(result)
        try:
            run = sampler.run
            if run is None:
                run = trial_run(sampler, self._goal.draws, self._goal.chains, rng)
            seconds = sampler.steps_per_draw * seconds_per_step(_real(sampler), run[0, -1], rng)
        except LeftTarget:
            if not is_biased(result):
                raise
            return Entry(result), result_traits(result)
        return Entry(result, _as_posterior(sampler, run), seconds, "step"), result_traits(result)


def _as_posterior(sampler: Oracle, run: Array) -> xr.Dataset:
    features = np.array([sampler.features(chain) for chain in run])
    return xr.Dataset({"features": (("chain", "draw", "feature"), features)})


def _is_pymc(sampler: Any) -> bool:
    """Told without importing PyMC, which a matrix does not need."""
    return hasattr(sampler, "updates") and hasattr(sampler, "target")


def _real(sampler: Any) -> Oracle:
    if not _is_pymc(sampler):
        return sampler
    from .adapters.uncompiled import uncompiled

    return uncompiled(sampler.target, (update.frozen for update in sampler.updates))


def _traits_beforehand(sampler: Any, model: Any) -> Traits:
    """What can be told without measuring. Refuses what is no step of the model."""
    if not isinstance(sampler, Oracle):
        return _model_traits(sampler, model)
    rows: Any = sampler.parent or sampler
    traits = _target_traits(rows.target) if _is_pymc(rows) else {}
    if sampler.scope == "sampler" and "cut" not in sampler.details:
        traits |= count_traits(sampler.n_states, sampler.log_pi is not None)
    return traits


def _model_traits(step: Any, model: Any) -> Traits:
    from .adapters.build import resolve_model
    from .adapters.compat import LOCK, complete_steps
    from .adapters.target import Target

    if step is not None and not isinstance(step, list | tuple) and not hasattr(step, "vars"):
        raise TypeError(
            f"Expected a step, an oracle, a result or idata; got {type(step).__name__}."
        )
    model = resolve_model(model)
    with LOCK:
        complete_steps(model, step)
        return _target_traits(Target(model, None, None))


def _target_traits(target: Any) -> Traits:
    layout, start = target.layout, target.layout.initial
    # Two models need not start at the same point, so they are also asked about a common one.
    common = np.clip(np.ones((1, layout.width)), target.limits.low, target.limits.high)
    return {
        "their variables": {each.name for each in layout.variables},
        "their free variables": np.array(sorted(layout.feature_names)),
        "their log density": target.log_density(common),
        f"the log density at {target.in_words(start)}": target.log_density(start[None]),
    }
