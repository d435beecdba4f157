"""The regions that a sampler rarely passes between, and where the user's chains were."""

import re
import string
import textwrap
from typing import Any

import numpy as np
import xarray as xr

from pymc_gapdiag.bounds.evidence import Array
from pymc_gapdiag.report.storage import group_of, result_of, run_of
from pymc_gapdiag.results.numbers import share
from pymc_gapdiag.results.thresholds import MINOR_MASS

from .canvas import Size, literal, pyplot, title_of

_MAX_REGIONS, _LEGEND_WIDTH = 10, 130
_CHAIN_GREYS = ("0.1", "0.3", "0.45", "0.6")
_MASS_WORDS = {
    "exact": "{} of the mass",
    "estimate": "{} of the mass, estimated",
    "relative": "{} of the two regions' mass, estimated",
    "bound": "at most {} of the mass",
}


def plot_witness(
    result: Any, *, features: Any = None, max_features: int = 4, figsize: Size | None = None
) -> dict[str, Any]:
    """The chains over every region of real mass, or else over the two behind a lower bound.

    A band is a region's mean and two standard deviations, and its line is the region's most
    probable state. Beside them, the posterior mass of the regions stands over the share of each
    chain's draws in them. Under ``exchangeable=`` the regions are free of labels, and the draws
    are as they were sampled.

    Parameters
    ----------
    result : DataTree or xarray.Dataset
        ``idata`` that holds a result with a witness. The result alone has no chains to draw.
    features : str or list of str, optional
        Names from the result's ``feature`` coordinate. The default is those that tell the regions
        apart best, up to ``max_features``.
    max_features : int
    figsize : tuple, optional

    Returns
    -------
    dict of matplotlib axes
        One for each feature, and one under ``"[mass]"``.
    """
    run, result = _with_mixture_features(result), result_of(result)
    if "witness_mean" not in result:
        raise ValueError("The result has no witness: no two regions were shown to be far apart.")
    result = _with_all_regions(result)
    chosen = _chosen(result, features, max_features)
    figure, axes = pyplot().subplot_mosaic(
        [[name, "[mass]"] for name in chosen],
        width_ratios=[2, 1],
        figsize=figsize or (10, max(1.6 + 1.1 * len(chosen), 3.6)),
        layout="constrained",
    )
    for name in chosen:
        draws = None if run is None else _draws_of(run, name)
        _draw_feature(axes[name], result.sel(feature=name), draws, last=name == chosen[-1])
    _draw_masses(axes["[mass]"], result)
    bands = axes[chosen[0]].patches
    labels = [_region_label(result, side) for side in range(result.sizes["region"])]
    figure.legend(bands, labels, loc="outside lower left", fontsize="small", frameon=False)
    aside = ", beside a minor trap" if result["minor_trap"] else ""
    figure.suptitle(f"{title_of(result)}, {result['verdict'].item()}{aside}", fontsize="medium")
    return axes


def _with_all_regions(result: xr.Dataset) -> xr.Dataset:
    """The witness's fields, for the heaviest regions, where more than two matter."""
    if "region_mass" not in result:
        return result
    real = (result["region_mass"] >= MINOR_MASS) | (result["region_occupancy"] > 0.1).any(
        "run_chain"
    )
    if real.sum() <= 2:
        return result
    found = result.isel(found_region=np.flatnonzero(real)[:_MAX_REGIONS])
    mean, sd, mode = (found[f"region_{name}"].to_numpy() for name in ("mean", "sd", "typical"))
    names, both = found["quantity"].to_numpy(), ("region", "feature")
    telling = np.argsort(-_clarity(mean, sd))[:3]
    described = [
        ", ".join(f"{names[at]} = {row[at]:.3g}" for at in sorted(telling)) for row in mode
    ]
    return result.drop_dims(both).assign(
        region=list(string.ascii_uppercase[: len(mean)]),
        feature=names,
        witness_description=("region", described),
        witness_mean=(both, mean),
        witness_sd=(both, sd),
        witness_mode=(both, mode),
        witness_telling=("feature", np.isin(np.arange(len(names)), telling)),
        witness_mass=("region", found["region_mass"].to_numpy()),
        witness_mass_kind="estimate",
        witness_occupancy=(("region", "run_chain"), found["region_occupancy"].to_numpy()),
    )


def _clarity(mean: Array, sd: Array) -> Array:
    gap = np.ptp(mean, axis=0)
    return gap / np.maximum(np.linalg.norm(sd, axis=0) + 0.1 * gap, 1e-300)


def _with_mixture_features(source: Any) -> xr.Dataset | None:
    """The posterior. That of ``sample_mixture`` gets the features that its regions are named by."""
    run = run_of(source)
    if run is None or run.attrs.get("sampler") != "mixture_gibbs":
        return run
    labels, sizes = group_of(source, "sample_stats")["labels"], run["cluster_size"]  # type: ignore[index]
    features = {"clusters": run["n_clusters"]}
    for name in result_of(source).get("feature", xr.DataArray([])).to_numpy().tolist():
        numbers = [int(each) for each in re.findall(r"\d+", name)]
        if name.startswith("size"):
            features[name] = sizes.isel(rank=numbers[0] - 1, drop=True)
        elif numbers:
            first, *other = (labels.isel(point=number, drop=True) for number in numbers)
            features[name] = (first == other[0]).astype(int) if other else first
    return xr.Dataset(features)


def _chosen(result: xr.Dataset, features: Any, most: int) -> list[str]:
    names = result["feature"].to_numpy().tolist()
    if features is None:
        clarity = _clarity(result["witness_mean"].to_numpy(), result["witness_sd"].to_numpy())
        telling = [at for at in np.argsort(-clarity) if result["witness_telling"][at]]
        return [names[at] for at in sorted(telling[: max(most, 1)])] or names[:1]
    wanted = list(dict.fromkeys([features] if isinstance(features, str) else features))
    if not wanted or set(wanted) - set(names):
        raise ValueError(f"features must be among those of the result, such as {names[:5]}.")
    return wanted


def _draws_of(run: xr.Dataset, feature: str) -> Array | None:
    """The draws by chain of an element that is named like a row of ``az.summary``."""
    for name, values in run.items():
        if feature != name and not feature.startswith(f"{name}["):
            continue
        values = values.transpose("chain", "draw", ...)
        labels = [list(values[dim].to_index()) for dim in values.dims[2:]]
        for index in np.ndindex(values.shape[2:]):
            words = ", ".join(str(own[at]) for own, at in zip(labels, index, strict=True))
            if feature == (f"{name}[{words}]" if index else name):
                return values.to_numpy()[(..., *index)]
    return None


def _draw_feature(ax: Any, feature: xr.Dataset, draws: Array | None, *, last: bool) -> None:
    means, sds, modes = (feature[f"witness_{name}"].to_numpy() for name in ("mean", "sd", "mode"))
    if np.isin(modes, [0, 1]).all() and np.allclose(sds**2, means * (1 - means), atol=0.01):
        # The spread of an indicator would paint over both of its values.
        means, sds = modes, 0 * sds
    # A region may be a single value, and its band should still be seen.
    reach = np.maximum(2 * sds, 0.05 * max(np.ptp(means), np.ptp(modes)))
    for number, (mean, half, mode) in enumerate(zip(means, reach, modes, strict=True)):
        colour = f"C{number}"
        ax.axhspan(mean - half, mean + half, color=colour, alpha=0.25, linewidth=0)
        ax.axhline(mode, color=colour, linewidth=1.5)
    ax.use_sticky_edges = False
    ax.set_ylabel(literal(feature["feature"].item()), fontsize="medium")
    ax.tick_params(labelsize="small", labelbottom=last)
    if draws is None:
        ax.set_xticks([])
        return
    for number, chain in enumerate(draws):
        grey = _CHAIN_GREYS[number % len(_CHAIN_GREYS)]
        ax.plot(chain, ".", color=grey, markersize=2, alpha=0.5, zorder=3)
    if draws.dtype.kind in "iub":
        ax.locator_params(axis="y", integer=True, nbins=4)
    ax.margins(x=0)
    ax.set_xlabel("draw" if last else "", fontsize="medium")


def _draw_masses(ax: Any, result: xr.Dataset) -> None:
    rows = {}
    if (kind := result["witness_mass_kind"].item()) != "unknown":
        mass = result["witness_mass"].to_numpy()
        # Of a bound, only the first region's share is known.
        rows["posterior"] = mass * [1, 0] if kind == "bound" else mass
    if "witness_occupancy" in result:
        shares = result["witness_occupancy"].transpose("run_chain", "region").to_numpy()
        rows |= {f"chain {number}": own for number, own in enumerate(shares)}
    if not rows:
        ax.set_axis_off()
        return
    widths = np.nan_to_num(np.array(list(rows.values()), dtype=float)).T
    for number, (width, end) in enumerate(zip(widths, widths.cumsum(axis=0), strict=True)):
        ax.barh(list(rows), width, left=end - width, color=f"C{number}", height=0.6)
    ax.set(xlim=(0, 1), ylim=(max(len(rows), 4) - 0.5, -0.5))
    ax.set_xlabel("share in each region", fontsize="medium")
    ax.tick_params(labelsize="small")


def _region_label(result: xr.Dataset, side: int) -> str:
    kind, label = result["witness_mass_kind"].item(), result["witness_description"][side].item()
    if kind in _MASS_WORDS and (kind != "bound" or side == 0):
        label += f" ({_MASS_WORDS[kind].format(share(float(result['witness_mass'][side])))})"
    return f"{result['region'][side].item()}: around {literal(textwrap.fill(label, _LEGEND_WIDTH))}"
