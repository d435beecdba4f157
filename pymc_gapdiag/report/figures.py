"""The figures of a result that tables, printouts and plots share."""

import unicodedata
from typing import Any, NamedTuple

import xarray as xr

from .wording import number

_INVISIBLE = ("Cc", "Cf", "Cs", "Zl", "Zp")


class Interval(NamedTuple):
    lower: float
    upper: float

    def __str__(self) -> str:
        return f"[{number(self.lower, 'down')}, {number(self.upper, 'up')}]"


def interval_of(result: xr.Dataset, quantity: str) -> Interval:
    return Interval(float(result[f"{quantity}_lower"]), float(result[f"{quantity}_upper"]))


def judged_interval(result: xr.Dataset) -> Interval:
    """The relaxation time that the verdict goes by."""
    return interval_of(result, "t_rel_core" if result["judged_on_core"] else "t_rel")


def is_surrogate(result: xr.Dataset) -> bool:
    return result["scope"].item() != "sampler"


def is_biased(result: xr.Dataset) -> bool:
    return result["verdict"].item() == "biased"


def measured_chain(result: xr.Dataset) -> str:
    scope = result["scope"].item()
    return f"a surrogate ({scope})" if is_surrogate(result) else "the sampler itself"


def covers(result: xr.Dataset, variable: str) -> bool:
    """Whether the measured chain moves this variable. The sampler's bounds hold for any function."""
    listed = f", {result.attrs.get('covered_variables', '')}, "
    return not is_surrogate(result) or f", {variable}, " in listed


def printable(name: Any) -> str:
    """Text whose control characters are spelled out, so that they cannot steer a terminal."""
    return "".join(
        ascii(letter)[1:-1] if unicodedata.category(letter) in _INVISIBLE else letter
        for letter in str(name)
    )
