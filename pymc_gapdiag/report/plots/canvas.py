"""What the plots share: figures, users' names as text, and a place on a log axis for infinity."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from pymc_gapdiag.bounds.evidence import Array
from pymc_gapdiag.report.intervals import is_surrogate, measured_chain, printable

Size = tuple[float, float]

_MAX_TICKS = {"x": 5, "y": 7}
_LEAST_DECADES = 0.5


def pyplot() -> Any:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("The plots need matplotlib: pip install matplotlib") from error
    return plt


def panels(ax: Any, count: int, figsize: Size, **options: Any) -> Array:
    """The user's axes, or a new row of them."""
    if ax is None:
        ax = pyplot().subplots(1, count, figsize=figsize, layout="constrained", **options)[1]
    axes = np.ravel(np.array(ax, dtype=object))
    if len(axes) != count:
        raise ValueError(f"This plot has {count} panel(s), but ax holds {len(axes)}.")
    return axes


def literal(name: Any) -> str:
    """A name that matplotlib shows as it is, and does not take for mathematics."""
    return printable(name).replace("$", r"\$")


def legend(ax: Any, labelled: dict[str, Any], **options: Any) -> None:
    """Handles and labels are passed outright, or a name like ``_a`` would be left out."""
    drawn = ax.legend(list(labelled.values()), ["-"] * len(labelled), fontsize="small", **options)
    for text, label in zip(drawn.get_texts(), labelled, strict=True):
        text.set_text(label)


def title_of(result: xr.Dataset) -> str:
    chain = f": {measured_chain(result)}" if is_surrogate(result) else ""
    return literal(result.attrs["step_methods"]) + chain


class LogAxis:
    """A log axis that fits some values, with a marked line past them if any is infinite."""

    def __init__(self, ax: Any, direction: str, values: Iterable[ArrayLike]) -> None:
        everything = np.concatenate([np.ravel(each) for each in values], dtype=float)
        finite = everything[np.isfinite(everything) & (everything > 0)]
        low, high = np.log10([finite.min(), finite.max()] if len(finite) else [1, 10])
        padding = max(_LEAST_DECADES - (high - low), 0) / 2
        low, high = low - padding, high + padding
        unbounded = bool(np.isposinf(everything).any())
        margin = 0.06 * max(high - low, 1)
        # Floats end near 1e308.
        self._infinity = 10 ** min(high + max(3 * margin, 0.5), 300)
        top = np.log10(self._infinity) if unbounded else high
        ax.set(**{f"{direction}scale": "log"})
        ax.set(**{f"{direction}lim": (10 ** (low - margin), 10 ** min(top + margin, 305))})
        ticks = _round_values(low - margin, min(high + margin, 300), _MAX_TICKS[direction])
        plain = all(1e-3 <= tick < 1e5 for tick in ticks)
        if not plain and high - low < 2:
            # Labels such as 2 × 10⁻⁴ are wide.
            ticks = _round_values(low - margin, high + margin, 2)
        labels = [f"{tick:g}" if plain else _power(tick) for tick in ticks]
        axis = getattr(ax, f"{direction}axis")
        axis.set_ticks(ticks + [self._infinity] * unbounded, labels + [r"$\infty$"] * unbounded)
        axis.set_ticks([], minor=True)
        if unbounded:
            line = ax.axvline if direction == "x" else ax.axhline
            line(self._infinity, color="0.6", linestyle=":", linewidth=1, zorder=0)

    def place(self, values: ArrayLike) -> Array:
        return np.minimum(np.asarray(values, dtype=float), self._infinity)


def _round_values(low: float, high: float, most: int) -> list[float]:
    """Ticks between two powers of ten: three at least, on the roundest values that allow it."""
    decades = range(int(np.floor(low)), int(np.ceil(high)) + 1)
    for digits in ([1], [1, 3], [1, 2, 5], [1, 1.5, 2, 3, 5, 7]):
        ticks = [float(digit * 10.0**decade) for decade in decades for digit in digits]
        ticks = [tick for tick in ticks if low <= np.log10(tick) <= high]
        if len(ticks) >= 3:
            break
    return ticks[:: max(-(-len(ticks) // most), 1)]


def _power(value: float) -> str:
    digits, exponent = f"{value:.1e}".split("e")
    factor = "" if digits == "1.0" else rf"{float(digits):g}\times"
    return f"${factor}10^{{{int(exponent)}}}$"
