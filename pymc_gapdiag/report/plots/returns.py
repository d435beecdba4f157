"""UCPI's return curve, and the bound that each path length gives."""

import math
from typing import Any

import numpy as np
import xarray as xr

from pymc_gapdiag.bounds.evidence import Array
from pymc_gapdiag.report.storage import result_of
from pymc_gapdiag.results.numbers import number

from .canvas import LogAxis, Size, panels, title_of

#: Short paths give huge bounds, which would flatten the part of the curve that matters.
_MAX_ABOVE_BEST = 1e3


def plot_ucpi(result: Any, *, ax: Any = None, figsize: Size | None = None) -> Array:
    """The excess of returns, tr(P^k) − 1, and UCPI's bound on t_rel, against the path length k.

    Short paths are biased by the smaller eigenvalues, and long ones are lost in the noise. The
    result's bound is the least. A length that gives no bound is drawn at ∞.

    Parameters
    ----------
    result : xarray.Dataset or DataTree
        A result in which UCPI ran, or ``idata`` that holds one.
    ax : pair of matplotlib axes, optional
    figsize : tuple, optional

    Returns
    -------
    numpy.ndarray of matplotlib axes
    """
    result = result_of(result)
    if "ucpi_t_rel_upper" not in result:
        raise ValueError(
            'The result has no return curve, because UCPI did not run. Ask for method="ucpi".'
        )
    axes = panels(ax, 2, figsize or (10, 3.8))
    _draw_returns(axes[0], result)
    _draw_bounds(axes[1], result)
    for panel in axes:
        panel.set_xlabel("path length $k$", fontsize="medium")
        panel.locator_params(axis="x", integer=True, min_n_ticks=1, nbins=5)
        panel.legend(fontsize="small")
    axes[0].set_title(title_of(result), fontsize="medium", loc="left")
    return axes


def _draw_returns(ax: Any, result: xr.Dataset) -> None:
    # Noise can take an estimate under zero, where a log axis has no place for it.
    estimate, upper = (
        result[name].where(result[name] > 0) for name in ("ucpi_excess", "ucpi_excess_upper")
    )
    LogAxis(ax, "y", [estimate, upper])
    ax.plot(result["path_length"], estimate, ".", color="C0", label="estimate")
    ax.plot(
        result["path_length"], upper, ".-", markersize=3, color="C1", label="upper confidence bound"
    )
    ax.set_ylabel(r"$\mathrm{tr}(P^k) - 1$", fontsize="medium")


def _draw_bounds(ax: Any, result: xr.Dataset) -> None:
    lengths, bounds = result["path_length"].to_numpy(), result["ucpi_t_rel_upper"].to_numpy()
    finite, lower = np.isfinite(bounds), float(result["t_rel_lower"])
    shown = finite & (bounds <= _MAX_ABOVE_BEST * bounds.min())
    proved_lower = [lower] if 1 < lower < math.inf else []
    axis = LogAxis(ax, "y", [bounds[shown | ~finite], proved_lower])
    ax.plot(lengths, np.where(shown, bounds, np.nan), ".-", color="C1", markersize=3)
    if not finite.all():
        ax.plot(lengths[~finite], axis.place(bounds[~finite]), "^", color="0.5", label="no bound")
    if finite.any():
        best = bounds.argmin()
        label = f"best: {number(bounds[best], 'up')} at $k$ = {lengths[best]:,}"
        ax.plot(lengths[best], bounds[best], "o", color="C1", markersize=8, label=label)
    for value in proved_lower:
        ax.axhline(value, color="C0", linestyle="--", label=f"lower bound: {number(value, 'down')}")
    ax.set_ylabel(r"upper bound on $t_\mathrm{rel}$", fontsize="medium")
