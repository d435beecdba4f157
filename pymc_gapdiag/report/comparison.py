"""Samplers side by side: their ranks, and which differences between them are proved.

One sampler is proved faster than another where its upper bound lies under the other's lower bound
on a quantity that means speed for both. The relaxation time of a reversible chain does. A large
Poincaré time does not, so a chain that is not reversible goes by the worst autocorrelation time τ,
as (τ + 1)/2, which is on the same scale. A surrogate proves nothing, and nor does a biased sampler.
The bulk relaxation time ranks samplers that have no other upper bound, and proves no difference.
"""

import itertools
import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from pymc_gapdiag.bounds.evidence import Bounds, time_from_gap
from pymc_gapdiag.results.verdicts import Verdict
from pymc_gapdiag.runtime.lazy_arviz import arviz

from .agreement import disagreement, scalars_of
from .bulk import bulk_interval, bulk_status, leads_with_bulk
from .intervals import (
    Interval,
    autocorrelation_interval,
    ess_floor,
    interval_of,
    is_biased,
    is_surrogate,
    printable,
    rounded_bound,
)

_UNKNOWN = Interval(Bounds().t_rel_lower, math.inf)
#: A difference per second is named only if it survives timings that are off by this factor.
_TIMING_ERROR = 1.5
_LEAST_DRAWS = 4


class Entry(NamedTuple):
    """What was measured of one sampler."""

    result: xr.Dataset
    #: Draws of the sampler, for ArviZ's diagnostics.
    run: xr.Dataset | None = None
    seconds_per_draw: float = math.nan
    #: "step" where the sampler's own step was timed, and "run" for the time of ``pm.sample``.
    timed_by: str = ""


def comparison_table(entries: Mapping[Any, Entry]) -> pd.DataFrame:
    """One row per sampler, the fastest per draw first."""
    results = [entry.result for entry in entries.values()]
    on_core = all(each["judged_on_core"] for each in results if not is_biased(each))
    on_core = on_core and not all(map(is_biased, results))
    rivals = sorted(
        (_Rival(name, entry, on_core) for name, entry in entries.items()),
        key=lambda rival: rival.standing(1),
    )
    timed = [rival for rival in rivals if math.isfinite(rival.seconds)]
    timed.sort(key=lambda rival: rival.standing(rival.seconds))
    disagreements = _disagreements(rivals)
    rows = [
        {
            "rank": rank,
            "rank_per_second": timed.index(rival) if rival in timed else math.nan,
            **rival.figures(),
            **_differences(rival, rivals),
            "disagrees_with": ", ".join(disagreements[rival]),
            **rival.words(),
        }
        for rank, rival in enumerate(rivals)
    ]
    table = pd.DataFrame(rows, index=pd.Index([each.name for each in rivals], tupleize_cols=False))
    if not any(map(leads_with_bulk, results)):
        table = table.drop(columns=table.filter(like="t_rel_bulk").columns)
    table.attrs["delta"] = min(sum(float(each.attrs["delta"]) for each in results), 1.0)
    return table


class _Rival:
    """A sampler's figures per draw, on the part of the space that all are compared on."""

    def __init__(self, name: Any, entry: Entry, on_core: bool) -> None:
        self.name = printable(name) if isinstance(name, str) else name
        self.result = result = entry.result
        self.seconds, self.timed_by, self._on_core = entry.seconds_per_draw, entry.timed_by, on_core
        self.reversible = result["gap_kind"].item() == "absolute"
        self.torpid = result["verdict"].item() == Verdict.TORPID
        self.provable = not (is_biased(result) or is_surrogate(result))
        self.t_rel = self._per_draw(interval_of(result, "t_rel_core" if on_core else "t_rel"))
        self.t_mix = [
            time / result.attrs["steps_per_draw"] for time in interval_of(result, "t_mix")
        ]
        self.bulk = _in_draws(bulk_interval(result), result.attrs["steps_per_draw"])
        self.by_ess = self._times_from_ess()
        self.pace = self.t_rel if self.reversible else self.by_ess
        size = (
            result.attrs if entry.run is None else {f"{k}s": v for k, v in entry.run.sizes.items()}
        )
        self._n_draws = size["chains"] * size["draws"]
        self.scalars = scalars_of(entry.run, result)
        self._ess, self._r_hat = _diagnostics(entry)

    def _per_draw(self, steps: Interval) -> Interval:
        steps_per_draw = self.result.attrs["steps_per_draw"]
        if steps_per_draw == 1:
            return steps
        if not self.reversible:
            return _UNKNOWN
        return Interval(*(time_from_gap(1 / time, 1 / steps_per_draw) for time in steps))

    def _times_from_ess(self) -> Interval:
        if is_surrogate(self.result) or bool(self.result["judged_on_core"]) != self._on_core:
            return Interval(_UNKNOWN.lower, self.t_rel.upper)
        return Interval(*((tau + 1) / 2 for tau in autocorrelation_interval(self.result)))

    def outruns(self, other: _Rival, handicap: float = 1) -> bool:
        """Whether this one is shown faster, even with its times multiplied by ``handicap``."""
        if not (self.provable and other.provable):
            return False
        if other.torpid and handicap * self.t_mix[1] < other.t_mix[0]:
            return True
        if other.t_mix[0] == other.t_rel.lower == math.inf:
            return self.pace.upper < math.inf and not self.torpid
        # A negative eigenvalue makes t_rel large and does no harm to any ESS.
        theirs = other.pace if self.reversible else other.by_ess
        return handicap * self.pace.upper * (1 + 1e-9) < theirs.lower

    def best_guess(self) -> tuple[float, str]:
        """The draws that the sampler takes to relax, and what that figure rests on."""
        if is_biased(self.result) or (self.torpid and not self._bounded):
            return math.inf, "verdict"
        if self._bounded:
            return math.sqrt(self.pace.lower * self.pace.upper), "bounds"
        seen = (self._n_draws / self._ess + 1) / 2 if self._ess > 0 else 0
        if (upper := self.bulk.upper) < math.inf:
            # A lower end of 1 says nothing, and would flatter a sampler with a wide interval.
            return math.sqrt(min(max(self.bulk.lower, seen), upper) * upper), "bulk bounds"
        if seen:
            return max(self.pace.lower, seen), "ess_bulk"
        if self.pace.upper < math.inf:
            return math.sqrt(self.pace.lower * self.pace.upper), "surrogate"
        return math.inf, "nothing"

    @property
    def _bounded(self) -> bool:
        return self.provable and self.pace.upper < math.inf

    def standing(self, cost: float) -> tuple:
        guess = cost * self.best_guess()[0]
        return is_biased(self.result), guess, self.torpid, cost * self.pace.lower

    def figures(self) -> dict[str, Any]:
        floor = ess_floor(self.result, self._n_draws)
        bounds = {
            "t_rel_bulk_lower": self.bulk.lower,
            "t_rel_bulk_upper": self.bulk.upper,
            "t_rel_lower": self.t_rel.lower,
            "t_rel_upper": self.t_rel.upper,
            "ess_floor": floor,
        }
        timed = {
            "seconds_per_draw": self.seconds,
            "t_rel_bulk_seconds_lower": self.bulk.lower * self.seconds,
            "t_rel_bulk_seconds_upper": self.bulk.upper * self.seconds,
            "t_rel_seconds_lower": self.t_rel.lower * self.seconds,
            "t_rel_seconds_upper": self.t_rel.upper * self.seconds,
            "ess_floor_per_second": floor / (self._n_draws * self.seconds),
            "ess_bulk_per_second": self._ess / (self._n_draws * self.seconds),
        }
        return {
            "verdict": self.result["verdict"].item(),
            **{name: rounded_bound(name, value) for name, value in bounds.items()},
            "ess_bulk": np.round(self._ess),
            "r_hat": round(self._r_hat, 3),
            **{name: rounded_bound(name, value) for name, value in timed.items()},
        }

    def words(self) -> dict[str, str]:
        return {
            "ranked_by": self.best_guess()[1],
            "bulk_status": bulk_status(self.result),
            "timed_by": self.timed_by,
            "scope": self.result["scope"].item(),
            "gap_kind": self.result["gap_kind"].item(),
            "space": "core" if self._on_core else "whole",
        }


def _in_draws(steps: Interval, steps_per_draw: int) -> Interval:
    """Of a bulk relaxation time, which is a whole number of lags."""
    return Interval(*(float(np.ceil(time / steps_per_draw)) for time in steps))


def _differences(rival: _Rival, rivals: list[_Rival]) -> dict[str, str]:
    def names(holds: Callable[[_Rival], bool]) -> str:
        return ", ".join(str(other.name) for other in rivals if other is not rival and holds(other))

    def undecided(other: _Rival) -> bool:
        biased = is_biased(rival.result) or is_biased(other.result)
        return not (biased or rival.outruns(other) or other.outruns(rival))

    def cheaper(other: _Rival) -> bool:
        alike = bool(rival.timed_by) and rival.timed_by == other.timed_by
        return alike and rival.outruns(other, _TIMING_ERROR * rival.seconds / other.seconds)

    return {
        "proved_faster_than": names(rival.outruns),
        "not_proved_against": names(undecided),
        "likely_faster_per_second_than": names(cheaper),
    }


def _disagreements(rivals: list[_Rival]) -> dict[_Rival, list[str]]:
    found: dict[_Rival, list[str]] = {rival: [] for rival in rivals}
    pairs = list(itertools.combinations(rivals, 2))
    for first, second in pairs:
        if statistic := disagreement(first.scalars, second.scalars, len(pairs)):
            found[first].append(f"{second.name} ({statistic})")
            found[second].append(f"{first.name} ({statistic})")
    return found


def _diagnostics(entry: Entry) -> tuple[float, float]:
    """The least bulk ESS and the greatest R-hat. The result's own are free of arbitrary labels."""
    result, run = entry.result, entry.run
    if "ess_bulk_min" in result and np.isfinite(result["ess_bulk_min"]):
        return float(result["ess_bulk_min"]), float(result["r_hat_max"])
    if run is None or run.sizes["draw"] < _LEAST_DRAWS:
        return math.nan, math.nan
    # A constant variable has a full ESS and no R-hat, and says nothing.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        r_hat = _values(arviz().rhat(run)) if run.sizes["chain"] > 1 else [math.nan]
        return float(np.nanmin(_values(arviz().ess(run)))), float(np.nanmax(r_hat))


def _values(diagnostic: xr.Dataset) -> Any:
    return np.concatenate([np.ravel(values) for values in diagnostic.data_vars.values()])
