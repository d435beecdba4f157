"""The figures of a result that tables, printouts and plots share."""

import math
import unicodedata
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from typing import Any, NamedTuple

import xarray as xr

from pymc_gapdiag.results.numbers import number
from pymc_gapdiag.results.verdicts import Scope, Verdict

_INVISIBLE = ("Cc", "Cf", "Cs", "Zl", "Zp")


class Interval(NamedTuple):
    lower: float
    upper: float

    @property
    def says_something(self) -> bool:
        return self.lower > 1 or self.upper < math.inf

    def __str__(self) -> str:
        return f"[{number(self.lower, 'down')}, {number(self.upper, 'up')}]"


def interval_of(result: xr.Dataset, quantity: str) -> Interval:
    return Interval(float(result[f"{quantity}_lower"]), float(result[f"{quantity}_upper"]))


def is_surrogate(result: xr.Dataset) -> bool:
    return result["scope"].item() != Scope.SAMPLER


def is_biased(result: xr.Dataset) -> bool:
    return result["verdict"].item() == Verdict.BIASED


def measured_chain(result: xr.Dataset) -> str:
    scope = result["scope"].item()
    return f"a surrogate ({scope})" if is_surrogate(result) else "the sampler itself"


def covers(result: xr.Dataset, variable: str) -> bool:
    """Whether the measured chain moves this variable, or is the sampler itself."""
    listed = f", {result.attrs.get('covered_variables', '')}, "
    return not is_surrogate(result) or f", {variable}, " in listed


def autocorrelation_interval(result: xr.Dataset) -> Interval:
    """The judged chain's worst integrated autocorrelation time, in draws. NaN for a surrogate."""
    draws = result.attrs["draws"] * result.attrs["chains"]
    sizes = (float(result[name]) for name in ("ess_ceiling", "ess_floor"))
    return Interval(*(draws / size if size else math.inf for size in sizes))


def ess_floor(result: xr.Dataset, n_draws: float) -> float:
    """The floor for this many draws in all, which need not be the run that was judged."""
    return float(result["ess_floor"]) * (n_draws / (result.attrs["draws"] * result.attrs["chains"]))


def rounded_bound(name: str, value: float, round_to: int | str | None = None) -> float:
    """An upper bound goes up and any other figure down. ``round_to`` is as in ArviZ."""
    if round_to in ("none", "None") or not math.isfinite(value):
        return value
    exact = Decimal(repr(float(value)))
    if isinstance(round_to, str) and round_to.endswith("g"):
        places = int(round_to[:-1]) - 1 - exact.adjusted()
    elif round_to is None or round_to == "auto":
        places = 0 if 100 <= value < 1e6 else 2 - exact.adjusted()
    else:
        places = int(round_to)
    direction = ROUND_CEILING if name.endswith("upper") else ROUND_FLOOR
    return float(exact.scaleb(places).to_integral_value(direction).scaleb(-places))


def printable(name: Any) -> str:
    """Text whose control characters are spelled out, so that they cannot steer a terminal."""
    return "".join(
        ascii(letter)[1:-1] if unicodedata.category(letter) in _INVISIBLE else letter
        for letter in str(name)
    )
