"""The comparison of samplers as a forest plot."""

import math
from typing import Any

import pandas as pd

from pymc_gapdiag.bounds.evidence import Array
from pymc_gapdiag.results.bulk import Gap

from .canvas import LogAxis, Size, literal, panels

_COLOURS = {"rapid": "C0", "no_trap_found": "C0", "inconclusive": "0.5"}
_FAILING_COLOUR = "C1"
_BY_BULK = "bulk bounds"
_NO_BOUND: dict[str, str] = {
    Gap.UNMET: "no bound: coupled chains did not meet",
    Gap.TOO_DEAR: "no bound: pass a larger budget",
    Gap.CUT_SHORT: "no bound: out of time or budget",
    Gap.WITHHELD: "no bound, since a check failed",
}
_PANELS = {"t_rel": "in draws", "t_rel_seconds": "in seconds (timings are estimates)"}


def plot_compare(table: pd.DataFrame, *, ax: Any = None, figsize: Size | None = None) -> Array:
    """Each sampler's interval for the relaxation time, in draws and in seconds.

    An interval without an upper bound ends in an arrow at ∞, and a surrogate's is dashed. A biased
    sampler has none, and nor does one of which neither end is known.
    One that was ranked by its bulk relaxation time shows that, and says so.

    Parameters
    ----------
    table : pandas.DataFrame
        From :func:`compare`.
    ax : matplotlib axes, optional
        Two of them, or one for the plot in draws alone.
    figsize : tuple, optional

    Returns
    -------
    numpy.ndarray of matplotlib axes
    """
    if not isinstance(table, pd.DataFrame) or "ranked_by" not in table or table.empty:
        raise TypeError(f"Expected the table that compare returns; got {type(table).__name__}.")
    both = table["seconds_per_draw"].notna().any() if ax is None else not hasattr(ax, "plot")
    size = figsize or (10 if both else 7, 1.3 + 0.6 * len(table))
    axes = panels(ax, 2 if both else 1, size, sharey=True)
    table = _with_bulk(table)
    where = " of the core" if (table["space"] == "core").all() else ""
    for panel, (quantity, unit) in zip(axes, _PANELS.items(), strict=False):
        _draw_intervals(panel, table, quantity)
        panel.set_xlabel(f"relaxation time{where}\n{unit}", fontsize="medium")
        panel.set_ylim(len(table) - 0.5, -0.5)
        panel.set_yticks(range(len(table)), [""] * len(table))
    labels = [_label(name, row) for name, row in table.iterrows()]
    axes[0].set_yticks(range(len(table)), labels, fontsize="medium")
    return axes


def _with_bulk(table: pd.DataFrame) -> pd.DataFrame:
    """With the bulk relaxation time in place of t_rel, for the samplers that it ranked."""
    table, ranked = table.copy(), table["ranked_by"] == _BY_BULK
    for name in table.filter(like="t_rel_bulk"):
        table.loc[ranked, name.replace("_bulk", "")] = table.loc[ranked, name]
    table.loc[ranked, "scope"] = "sampler"
    return table


def _label(name: Any, row: pd.Series) -> str:
    facts = [row["verdict"]]
    facts += [f"surrogate: {row['scope']}"] if row["scope"] != "sampler" else []
    if row["ranked_by"] == _BY_BULK:
        facts.append("bulk time")
    elif row["gap_kind"] == "poincare" and facts[0] != "biased":
        facts.append("Poincaré time")
    return f"{literal(name)}\n({', '.join(facts)})"


def _instead_of_an_interval(row: pd.Series, quantity: str) -> str:
    if row["verdict"] == "biased":
        return "no bound applies"
    if row["t_rel_lower"] <= 1 and row["t_rel_upper"] == math.inf:
        if row["verdict"] == "torpid":
            return "does not mix within the run"
        return _NO_BOUND.get(row["bulk_status"], "no bound found")
    return "not timed" * math.isnan(row[f"{quantity}_lower"])


def _draw_intervals(ax: Any, table: pd.DataFrame, quantity: str) -> None:
    ends = table[[f"{quantity}_lower", f"{quantity}_upper"]].to_numpy(float)
    notes = [_instead_of_an_interval(row, quantity) for _, row in table.iterrows()]
    axis = LogAxis(ax, "x", [ends[[not note for note in notes]]])
    for height, (_, row) in enumerate(table.iterrows()):
        if note := notes[height]:
            ax.text(
                0.03, height, note, transform=ax.get_yaxis_transform(), va="center", color="0.4"
            )
            continue
        colour = _COLOURS.get(row["verdict"], _FAILING_COLOUR)
        style = "-" if row["scope"] == "sampler" else "--"
        ax.plot(axis.place(ends[height]), [height] * 2, style, color=colour, linewidth=2.5)
        for end in ends[height]:
            marker = ">" if end == math.inf else "|"
            ax.plot(axis.place(end), height, marker, color=colour, markersize=10, mew=2)
