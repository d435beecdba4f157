"""A result as text and as HTML. Both lead with the verdict."""

import math
import textwrap
from html import escape

import xarray as xr

from pymc_gapdiag.results.numbers import number
from pymc_gapdiag.results.verdicts import Verdict

from .bulk import bulk_caveat, bulk_rows, leads_with_bulk
from .intervals import interval_of, is_biased, is_surrogate, measured_chain, printable

_WIDTH = 88
_HEADLINE = (
    *("verdict", "reason", "scope", "gap_kind", "judged_on_core", "n_transitions"),
    *("t_rel_lower", "t_rel_upper", "t_rel_core_lower", "t_rel_core_upper"),
    *("t_mix_lower", "t_mix_upper", "ess_floor", "draws_needed"),
)
_ATTRIBUTES = ("step_methods", "unit", "steps_per_draw", "delta", "draws", "chains", "min_ess")
_COLOURS: dict[str, str] = {
    Verdict.RAPID: "#1a7f37",
    Verdict.NO_TRAP_FOUND: "#1a7f37",
    Verdict.INCONCLUSIVE: "#9a6700",
}
_FAILING_COLOUR = "#cf222e"


class MixingResult(xr.Dataset):
    """An ``xarray.Dataset`` that prints its verdict first."""

    __slots__ = ()

    def __repr__(self) -> str:
        if not _is_whole(self):
            return repr(_plain(self))
        fields = ", ".join(printable(name) for name in self.data_vars)
        hint = f"An xarray.Dataset. Read result.<name>, or list all with result.info(): {fields}."
        return f"{as_text(self)}\n\n{_fill(hint)}"

    def _repr_html_(self) -> str:
        fields = _plain(self)._repr_html_()
        if not _is_whole(self):
            return fields
        return (
            f"<div>{_as_html(self)}<details><summary>All fields</summary>{fields}</details></div>"
        )


def readable(result: xr.Dataset) -> MixingResult:
    return MixingResult(result.data_vars, result.coords, result.attrs)


def as_text(result: xr.Dataset) -> str:
    """The verdict, its reason and the intervals, as plain text without markup."""
    rows = _rows(result)
    margin = max(len(label) for label, _ in rows) + 2
    table = [_fill(label.ljust(margin) + text, margin) for label, text in rows]
    verdict, reason = (printable(result[name].item()) for name in ("verdict", "reason"))
    return "\n".join([f"Verdict: {verdict}", _fill(reason), "", *table])


def _as_html(result: xr.Dataset) -> str:
    verdict, reason = (escape(printable(result[name].item())) for name in ("verdict", "reason"))
    colour = _COLOURS.get(verdict, _FAILING_COLOUR)
    left = 'style="text-align:left"'
    table = "".join(
        f"<tr><th {left}>{escape(label)}</th><td {left}>{escape(text)}</td></tr>"
        for label, text in _rows(result)
    )
    # The classes keep MathJax off names that hold dollar signs.
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="max-width:55em">'
        f'<p><b>Verdict: <span style="color:{colour}">{verdict}</span></b></p>'
        f"<p>{reason}</p><table>{table}</table></div>"
    )


def _rows(result: xr.Dataset) -> list[tuple[str, str]]:
    rows = [("sampler", _sampler(result))]
    if not is_biased(result):
        times = _times(result)
        times = [("measured", _chain(result)), *times] if times else []
        bulk = bulk_rows(result)
        rows += [*bulk, *times] if leads_with_bulk(result) else [*times, *bulk]
        rows += [*_sample_sizes(result), ("unit", _unit(result))]
        if confidence := _confidence(result, others=bool(times)):
            rows.append(("confidence", confidence))
    rows.append(("transitions", f"{int(result['n_transitions']):,}"))
    return [(label, printable(text)) for label, text in rows]


def _sampler(result: xr.Dataset) -> str:
    source = result.attrs.get("step_source")
    return result.attrs["step_methods"] + (f" ({source})" if source else "")


def _chain(result: xr.Dataset) -> str:
    covered = result.attrs.get("covered_variables") if is_surrogate(result) else None
    return measured_chain(result) + (f", which covers {covered}" if covered else "")


def _times(result: xr.Dataset) -> list[tuple[str, str]]:
    whole, core = interval_of(result, "t_rel"), interval_of(result, "t_rel_core")
    kind = "relaxation" if result["gap_kind"].item() == "absolute" else "Poincaré"
    rows = [("t_rel", f"{whole}  {kind} time, whole space")]
    if result["judged_on_core"]:
        rows.append(("t_rel_core", f"{core}  on 99.9% of the mass; the verdict goes by this"))
    elif core.upper < whole.upper:
        rows.append(("t_rel_core", f"{core}  on 99.9% of the mass"))
    rows.append(("t_mix", f"{interval_of(result, 't_mix')}  mixing time, worst start"))
    return [(name, text) for name, text in rows if interval_of(result, name).says_something]


def _sample_sizes(result: xr.Dataset) -> list[tuple[str, str]]:
    floor, needed = float(result["ess_floor"]), float(result["draws_needed"])
    if not math.isfinite(needed):
        return []
    run = f"{result.attrs['chains']} chain(s) of {result.attrs['draws']:,} draws"
    wanted = number(result.attrs["min_ess"])
    return [
        ("ess_floor", f"{number(floor, 'down')}  for every function, from {run}"),
        ("draws_needed", f"{number(needed, 'up')}  per chain, for an ESS of {wanted}"),
    ]


def _unit(result: xr.Dataset) -> str:
    steps = result.attrs["steps_per_draw"]
    return result.attrs["unit"] + (f"; {steps:,} make a draw" if steps > 1 else "")


def _confidence(result: xr.Dataset, *, others: bool) -> str:
    """``others`` says whether any bound but the bulk's is shown."""
    chance = f"bounds hold together, but for a chance of {result.attrs['delta']:.3g}"
    if caveat := bulk_caveat(result):
        return caveat + f"; the other {chance}" * others
    return f"all {chance}" * (others or leads_with_bulk(result))


def _fill(text: str, indent: int = 0) -> str:
    return textwrap.fill(text, _WIDTH, subsequent_indent=" " * indent, break_on_hyphens=False)


def _is_whole(result: xr.Dataset) -> bool:
    """xarray keeps the class through selections and concatenations, which are no results."""
    scalars = all(name in result and result[name].ndim == 0 for name in _HEADLINE)
    return scalars and all(name in result.attrs for name in _ATTRIBUTES)


def _plain(result: xr.Dataset) -> xr.Dataset:
    return xr.Dataset(result.data_vars, result.coords, result.attrs)
