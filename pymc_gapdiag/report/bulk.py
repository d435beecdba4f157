"""The bulk relaxation time in a result: its fields, and what it rests on in words."""

import math
from typing import Any

import xarray as xr

from pymc_gapdiag.results.bulk import Basis, Bulk, Gap

from .intervals import Interval, interval_of, is_biased, is_surrogate

UNKNOWN = Interval(1.0, math.inf)

_BASES = {
    Basis.LISTED: "",
    Basis.SEARCHED: (
        "is outside the guarantee of delta, and holds unless a sticky region escaped both "
        "{draws:,} fresh draws and the search"
    ),
    Basis.UNSEARCHED: (
        "is outside the guarantee of delta, and holds unless a sticky region escaped {draws:,} "
        "fresh draws; no search ran"
    ),
}
_GAPS = {
    Gap.UNMET: "{unmet:,} of {pairs:,} coupled pairs had not met after {horizon:,} steps",
    Gap.TOO_DEAR: "coupled pairs met too late for the work allowed; pass budget={budget:.0e}",
    Gap.CUT_SHORT: "max_time or the budget ran out before the coupled pairs were through",
    Gap.WITHHELD: "withheld, since a check failed and draws need not follow the posterior",
}
_UNMET_MEANS = (
    ", so this sampler is either hard to couple or slow in a way that single variables do not show"
)


def no_bulk_bound(bulk: Bulk | None, spent: int) -> str:
    """For the reason of a pass: why the coupled pairs gave no upper end."""
    if bulk is None or bulk.gap not in (Gap.UNMET, Gap.TOO_DEAR, Gap.CUT_SHORT):
        return ""
    gap = _GAPS[bulk.gap].format_map(vars(bulk))
    if bulk.gap is Gap.TOO_DEAR:
        gap += f", some {bulk.budget / max(spent, 1):,.0f} times the transitions of this check"
    return f"There is no upper bound: {gap}{_UNMET_MEANS * (bulk.gap is Gap.UNMET)}."


def bulk_fields(bulk: Bulk | None) -> dict[str, Any]:
    if bulk is None:
        return {"t_rel_bulk_lower": UNKNOWN.lower, "t_rel_bulk_upper": UNKNOWN.upper}
    return {
        "t_rel_bulk_lower": float(bulk.lower),
        "t_rel_bulk_upper": float(bulk.upper),
        "bulk_basis": str(bulk.basis),
        "bulk_status": str(bulk.gap or "bounded"),
        "bulk_in_cells": bulk.in_cells,
        "bulk_event": bulk.event,
        "bulk_horizon": bulk.horizon,
        "bulk_budget": bulk.budget,
        "n_pairs": bulk.pairs,
        "n_unmet_pairs": bulk.unmet,
        "n_fresh_draws": bulk.fresh_draws,
    }


def bulk_interval(result: xr.Dataset) -> Interval:
    """Results of earlier releases have none."""
    return interval_of(result, "t_rel_bulk") if "t_rel_bulk_upper" in result else UNKNOWN


def bulk_status(result: xr.Dataset) -> str:
    return result["bulk_status"].item() if "bulk_status" in result else str(Gap.NOT_RUN)


def needs_bulk(result: xr.Dataset) -> bool:
    """Whether the sampler's whole space has no finite bound, and the result has this one."""
    unbounded = is_surrogate(result) or float(result["t_rel_upper"]) == math.inf
    return unbounded and not is_biased(result) and "t_rel_bulk_upper" in result


def leads_with_bulk(result: xr.Dataset) -> bool:
    return needs_bulk(result) and bulk_interval(result).says_something


def bulk_rows(result: xr.Dataset) -> list[tuple[str, str]]:
    """For the printout."""
    if "bulk_status" not in result:
        return []
    gap = _GAPS.get(result["bulk_status"].item(), "").format(
        unmet=int(result["n_unmet_pairs"]),
        pairs=int(result["n_pairs"]),
        horizon=int(result["bulk_horizon"]),
        budget=float(result["bulk_budget"]),
    )
    if not leads_with_bulk(result):
        return [("t_rel_bulk", f"no bound: {gap}")] if gap else []
    interval = f"{bulk_interval(result)}  relaxation time of {_events(result)}"
    rows = [("t_rel_bulk", interval + (f"; {gap}" if gap else ""))]
    event = result["bulk_event"].item()
    return rows + [("slowest event", event)] * bool(event)


def _events(result: xr.Dataset) -> str:
    events = "all events of 5% to 95%"
    cells = " that discrete values and the 5%, 50% and 95% quantiles tell apart"
    return events + cells * bool(result["bulk_in_cells"])


def bulk_caveat(result: xr.Dataset) -> str:
    """What the interval rests on, if it is shown and is no proof."""
    if not leads_with_bulk(result):
        return ""
    caveat = _BASES[result["bulk_basis"].item()].format(draws=int(result["n_fresh_draws"]))
    return caveat and f"t_rel_bulk {caveat}"
