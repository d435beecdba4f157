"""The bounds against the transitions spent."""

from typing import Any

import numpy as np
import xarray as xr

from pymc_gapdiag.bounds.evidence import Array
from pymc_gapdiag.report.bulk import leads_with_bulk
from pymc_gapdiag.report.intervals import interval_of, is_biased, is_surrogate, measured_chain
from pymc_gapdiag.report.storage import result_of

from .canvas import LogAxis, Size, legend, literal, panels


def plot_budget(results: Any, *, ax: Any = None, figsize: Size | None = None) -> Any:
    """The interval for the whole space's relaxation time, as more transitions are spent.

    Where it has no finite bound, the curve is of the bulk relaxation time, and says so.

    Parameters
    ----------
    results : result, idata, list of them, or dict of those
        One result shows its own rounds. A list shows the final interval of each, for runs at
        several budgets. A dict shows one such curve per name.
    ax : matplotlib axes, optional
    figsize : tuple, optional

    Returns
    -------
    matplotlib axes
    """
    named = results if isinstance(results, dict) else {None: results}
    series = {name: _as_results(each) for name, each in named.items()}
    if not series or not all(series.values()):
        raise ValueError("There are no results to plot.")
    curves = {_label(name, each): _curve(each) for name, each in series.items()}
    (ax,) = panels(ax, 1, figsize or (7, 4))
    LogAxis(ax, "x", [curve[0] for curve in curves.values()])
    axis = LogAxis(
        ax, "y", [curve[1 if _is_two_sided(curve) else 2 :] for curve in curves.values()]
    )
    handles = {
        label: _draw_curve(ax, axis, curve, f"C{number}")
        for number, (label, curve) in enumerate(curves.items())
    }
    legend(ax, handles)
    ax.set_xlabel("transitions", fontsize="medium")
    ax.set_ylabel(r"bounds on $t_\mathrm{rel}$, in steps", fontsize="medium")
    return ax


def _as_results(source: Any) -> list[xr.Dataset]:
    results = [
        result_of(each) for each in (source if isinstance(source, list | tuple) else [source])
    ]
    if any(map(is_biased, results)):
        raise ValueError("The sampler is biased, so there are no bounds to plot.")
    return results


def _shows_bulk(results: list[xr.Dataset]) -> bool:
    """A surrogate's rounds make a curve of their own."""
    return all("t_rel_bulk_upper" in each for each in results) and any(
        leads_with_bulk(each) and "round_transitions" not in each for each in results
    )


def _label(name: Any, results: list[xr.Dataset]) -> str:
    result = results[0]
    label = literal(result.attrs["step_methods"] if name is None else name)
    if _shows_bulk(results):
        return f"{label}: bulk time"
    return f"{label}: {measured_chain(result)}" if is_surrogate(result) else label


def _curve(results: list[xr.Dataset]) -> Array:
    """Rows of transitions, lower bounds and upper bounds."""
    quantity = "t_rel_bulk" if _shows_bulk(results) else "t_rel"
    points = [(float(each["n_transitions"]), *interval_of(each, quantity)) for each in results]
    if len(results) == 1 and "round_transitions" in results[0]:
        rounds = (
            results[0][f"round_{name}"] for name in ("transitions", "t_rel_lower", "t_rel_upper")
        )
        points = [*zip(*(each.to_numpy() for each in rounds), strict=True), *points]
    curve = np.array(sorted(points, key=lambda point: point[0]), dtype=float).T
    # An exact answer takes no transition, and a log axis has no zero.
    curve[0] = np.maximum(curve[0], 1)
    return curve


def _is_two_sided(curve: Array) -> bool:
    """A lower bound of 1 or less is the trivial one, which is not worth the room."""
    return bool((curve[1] > 1).any())


def _draw_curve(ax: Any, axis: LogAxis, curve: Array, colour: str) -> Any:
    spent, (lower, upper) = curve[0], axis.place(curve[1:])
    if _is_two_sided(curve):
        ax.fill_between(spent, lower, upper, color=colour, alpha=0.15, linewidth=0)
        ax.vlines(spent, lower, upper, color=colour, alpha=0.4, linewidth=1)
        ax.plot(spent, lower, "--", marker="_", color=colour)
    (line,) = ax.plot(spent, upper, color=colour, marker="o", markevery=np.isfinite(curve[2]))
    unbounded = np.isinf(curve[2])
    ax.plot(spent[unbounded], upper[unbounded], "^", color=colour, markersize=8)
    return line
