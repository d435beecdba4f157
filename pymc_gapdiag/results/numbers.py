"""Numbers in words."""

import math


def number(value: float, rounding: str = "nearest") -> str:
    """Three significant digits. A bound is rounded "down" or "up", so that it stays a bound."""
    if value == math.inf:
        return "inf"
    if value > 0 and rounding != "nearest":
        unit = 10.0 ** min(math.floor(math.log10(value)) - 2, 0 if value < 1e6 else 300)
        value = unit * (
            math.floor(value / unit + 1e-6)
            if rounding == "down"
            else math.ceil(value / unit - 1e-6)
        )
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e6 else f"{value:.3g}"


def interval(lower: float, upper: float) -> str:
    if lower == math.inf:
        return "infinite"
    if upper == math.inf:
        return f"at least {number(lower, 'down')}"
    if upper <= lower * (1 + 1e-4):
        return number(lower)
    return f"between {number(lower, 'down')} and {number(upper, 'up')}"


def share(mass: float) -> str:
    if mass > 0.9995:
        return "over 99.9%"
    return f"{100 * mass:.3g}%" if mass >= 1e-4 else f"{max(mass, 1e-300):.1e}"
