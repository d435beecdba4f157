"""ArviZ's summary table, with the bounds beside its diagnostics."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from pymc_gapdiag.runtime.lazy_arviz import arviz

from .bulk import needs_bulk
from .intervals import covers, ess_floor, rounded_bound
from .storage import posterior_of, result_of

_NOT_COVERED = "not covered"


def summary(
    idata: Any,
    var_names: Any = None,
    filter_vars: str | None = None,
    *,
    group: str = "posterior",
    coords: Mapping[str, Any] | None = None,
    fmt: str = "wide",
    kind: str = "all",
    round_to: int | str | None = None,
    **kwargs: Any,
) -> pd.DataFrame | xr.Dataset:
    """``az.summary``, with the bounds of :func:`check_mixing` beside ``ess_bulk`` and ``r_hat``.

    The bounds are of the sampler, so every variable that they cover shows the same ones. A
    surrogate covers only the variables that it moves, and the others show NaN.

    Parameters
    ----------
    idata : DataTree
        A run that ``check_mixing`` has seen.
    var_names, filter_vars, coords, **kwargs
        As for ``az.summary``.
    group, kind : str
        As for ``az.summary``. The bounds are diagnostics of the posterior, so another group, or a
        kind without diagnostics, gives ArviZ's table as it is.
    fmt : {"wide", "long", "xarray"}
        The words (``verdict``, ``scope``, ``gap_kind``) are columns of a DataFrame, and scalar
        coordinates of a Dataset.
    round_to : int or str, optional
        As for ``az.summary``. Bounds are rounded outwards, by default to three significant digits.

    Returns
    -------
    pandas.DataFrame or xarray.Dataset
        It adds ``t_rel_lower``, ``t_rel_upper`` and ``ess_floor``, the floor being for the draws
        in the table. A run that was judged on its core also has ``t_rel_core_lower`` and
        ``t_rel_core_upper``, and one judged at another size has that size as ``judged_draws``.
        Where the whole space has no finite bound, ``t_rel_bulk_lower`` and ``t_rel_bulk_upper``
        come first.
    """
    posterior, result = posterior_of(idata), result_of(idata)
    layout = str(fmt).lower()
    if layout not in _LAYOUTS:
        raise ValueError(f"fmt must be one of {', '.join(_LAYOUTS)}, got {fmt!r}.")
    options: dict[str, Any] = {
        "filter_vars": filter_vars,
        "group": group,
        "coords": coords,
        "kind": kind,
    }
    options |= {} if round_to is None else {"round_to": round_to}
    # A discrete variable that never moves has no R-hat, which is no cause for a warning.
    with np.errstate(divide="ignore", invalid="ignore"):
        table = arviz().summary(idata, var_names=var_names, fmt=layout, **options, **kwargs)
    if group != "posterior" or kind.startswith("stats"):
        return table
    figures = _figures(result, posterior, coords or {})
    additions = _Additions(
        {name: rounded_bound(name, value, round_to) for name, value in figures.items()},
        {name: result[name].item() for name in ("verdict", "scope", "gap_kind")},
        {str(name): covers(result, str(name)) for name in posterior.data_vars},
    )
    return _LAYOUTS[layout](table, additions)


class _Additions(NamedTuple):
    figures: dict[str, float]
    words: dict[str, str]
    covered: dict[str, bool]


def _figures(result: xr.Dataset, posterior: xr.Dataset, coords: Mapping) -> dict[str, float]:
    bulk = needs_bulk(result)
    names = ["t_rel_bulk_lower", "t_rel_bulk_upper"] * bulk
    names += ["t_rel_lower", "t_rel_upper"]
    names += ["t_rel_core_lower", "t_rel_core_upper"] if result["judged_on_core"] else []
    figures = {name: float(result[name]) for name in names}
    figures["ess_floor"] = ess_floor(result, _selected_draws(posterior, coords))
    if any(result.attrs[f"{dim}s"] != posterior.sizes[dim] for dim in ("chain", "draw")):
        figures["judged_draws"] = result.attrs["draws"]
    return figures


def _selected_draws(posterior: xr.Dataset, coords: Mapping) -> float:
    """NaN for a selection with gaps, which is another chain than the measured one."""
    positions = posterior["draw"].copy(data=np.arange(posterior.sizes["draw"]))
    draws = np.ravel(positions.sel(draw=coords.get("draw", slice(None))))
    chains = posterior["chain"].sel(chain=coords.get("chain", slice(None)))
    return chains.size * len(draws) if np.all(np.diff(draws) == 1) else math.nan


def _wide(table: pd.DataFrame, additions: _Additions) -> pd.DataFrame:
    covered = np.array([_covers_row(str(row), additions) for row in table.index], dtype=bool)
    scope = additions.words["scope"]
    columns = {
        name: np.where(covered | _is_of_all(name), value, np.nan)
        for name, value in additions.figures.items()
    }
    columns |= {name: np.full(len(table), word) for name, word in additions.words.items()}
    columns["scope"] = np.where(covered, scope, _NOT_COVERED)
    after = table.columns.get_loc("r_hat") + 1 if "r_hat" in table else table.shape[1]
    for position, (name, values) in enumerate(columns.items(), after):
        table.insert(position, name, values)
    return table


def _is_of_all(figure: str) -> bool:
    """The bulk relaxation time is of the sampler itself, also beside a surrogate."""
    return figure.startswith("t_rel_bulk")


def _covers_row(row: str, additions: _Additions) -> bool:
    """Rows are named like ``z[0]``. One that a labeller renamed cannot be traced."""
    owners = [name for name in additions.covered if row == name or row.startswith(f"{name}[")]
    return all(additions.covered[name] for name in owners or additions.covered)


def _long(table: pd.DataFrame, additions: _Additions) -> pd.DataFrame:
    """A block of rows per figure, laid out like that of ArviZ's first statistic."""
    table = pd.DataFrame(table)
    first = table.loc[table.index[:1]]
    blocks = [
        first.assign(**_by_variable(table, name, additions)).set_axis([name] * len(first))
        for name in additions.figures
    ]
    return pd.concat([table, *blocks]).assign(**_unclaimed_words(table, additions))


def _xarray(table: xr.Dataset, additions: _Additions) -> xr.Dataset:
    dim = "summary" if "summary" in table.dims else "metric"
    first = table.isel({dim: [0]})
    blocks = [
        xr.full_like(first, _by_variable(table, name, additions), float).assign_coords(
            {dim: [name]}
        )
        for name in additions.figures
    ]
    return xr.concat([table, *blocks], dim).assign_coords(_unclaimed_words(table, additions))


def _by_variable(table: Any, figure: str, additions: _Additions) -> dict[Any, float]:
    value, of_all = additions.figures[figure], _is_of_all(figure)
    shown = {name: covered for name, covered in additions.covered.items() if name in table}
    return {name: value if covered or of_all else math.nan for name, covered in shown.items()}


def _unclaimed_words(table: Any, additions: _Additions) -> dict[str, str]:
    """In these layouts the words stand among the user's variables, whose names come first."""
    return {
        f"mixing_{name}" if name in table else name: word for name, word in additions.words.items()
    }


_LAYOUTS: dict[str, Any] = {"wide": _wide, "long": _long, "xarray": _xarray}
