"""Witnesses in words."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from pymc_gapdiag.bounds.evidence import Array
from pymc_gapdiag.results.findings import Witness
from pymc_gapdiag.results.numbers import share

_MAX_NAMED, _MAX_COPIES = 8, 3


def contrast(witness: Witness) -> Array:
    """The features that tell the regions apart, clearest first."""
    shift = np.abs(witness.mean[0] - witness.mean[1])
    clarity = shift / np.maximum(np.hypot(*witness.sd) + 0.1 * shift, 1e-300)
    # Regions are named by their modes, so a feature that is alike in both would say nothing.
    if (differs := witness.mode[0] != witness.mode[1]).any():
        clarity = np.where(differs, clarity + 1e-9, 0)
    ranked = np.argsort(-clarity, kind="stable")
    return ranked[: np.count_nonzero(clarity >= min(0.5 * clarity.max(), 2.5))]


def region(witness: Witness, side: int) -> str:
    """One region by its most probable state, on the features that set it apart."""
    telling = contrast(witness)
    named = ", ".join(
        f"{witness.feature_names[column]} = {_value(witness.mode[side, column])}"
        for column in np.sort(telling[:_MAX_NAMED])
    )
    return named + (f" and {len(telling) - _MAX_NAMED} more" if len(telling) > _MAX_NAMED else "")


def _value(value: float) -> str:
    return f"{value:.0f}" if value == round(value) else f"{value:.3g}"


def regions(witness: Witness) -> str:
    """Where the chains are, what they missed, and how much mass that holds."""
    if witness.mass_kind == "bound":
        return (
            f"It keeps to a few states around {region(witness, 0)}, which hold at most"
            f" {share(witness.mass[0])} of the mass, and misses others, such as"
            f" {region(witness, 1)}."
        )
    if (missed := witness.missed) is not None:
        total = witness.missed_in_all
        others = f" With the others that they missed, that makes {share(total)}."
        chains = "The chains" if witness.occupancy[1 - missed].min() > 0.5 else "Some chains"
        wide = "wide " * _is_wide(witness, missed)
        return (
            f"{chains} stayed around {region(witness, 1 - missed)}, and missed the {wide}region "
            f"around {region(witness, missed)}{_mass(witness, missed)}."
            f"{others if total > 2 * witness.mass[missed] else ''}"
        )
    split = witness.occupancy.size and witness.occupancy.max(axis=1).min() > 0.9
    return (
        f"{'The chains are split' if split else 'The sampler is slowest to pass'} between the"
        f" region around {region(witness, 0)}{_mass(witness, 0)}, and the one around"
        f" {region(witness, 1)}."
    )


def _is_wide(witness: Witness, side: int) -> bool:
    """Whether the state that names it says little of where its mass lies, as on a plateau."""
    feature = contrast(witness)[0]
    return bool(witness.sd[side, feature] > 0.3 * np.ptp(witness.mode[:, feature]))


def copies(pairs: Sequence[Witness]) -> str:
    """The regions that were merged with the run's. Each pair has that one first."""
    if not pairs:
        return ""
    others = [f"the one around {region(each, 1)}" for each in pairs[:_MAX_COPIES]]
    others += [f"{len(pairs) - _MAX_COPIES} more"] * (len(pairs) > _MAX_COPIES)
    return f"That merged the region around {region(pairs[0], 0)} with {'; '.join(others)}."


def _mass(witness: Witness, side: int) -> str:
    if witness.mass_kind == "unknown":
        return ""
    whose = {
        "exact": "the mass",
        "estimate": "the mass (an estimate)",
        "relative": "the mass of the two (an estimate)",
    }
    mass, more = witness.mass[side], witness.unassigned
    most = f" to {share(mass + more)}" if more > 0.1 * mass else ""
    return f", which holds {share(mass)}{most} of {whose[witness.mass_kind]}"


def switched_labels(witness: Witness) -> list[str]:
    """The variables in which one region looks like the other with its labels permuted."""
    columns = defaultdict(list)
    for column, name in enumerate(witness.feature_names):
        columns[name.partition("[")[0]].append(column)
    telling = set(contrast(witness).tolist())
    differing = [name for name, own in columns.items() if telling.intersection(own)]
    # No permutation changes a scalar.
    if any(len(columns[name]) == 1 for name in differing):
        return []
    switched = [name for name in differing if _is_permuted(witness, np.array(columns[name]))]
    # Weights may swap by chance, between two fits whose means are different ones.
    lengths = {len(columns[name]) for name in switched}
    if any(len(columns[name]) in lengths for name in differing if name not in switched):
        return []
    # Weights and scales that look alike in all components are permuted all the same.
    sizes = {len(columns[name]) for name in switched if np.any(witness.mode[:, columns[name]] % 1)}
    corners = {f"[{size - 1}, {size - 1}]" for size in sizes}
    # So is a transition matrix, along both axes.
    square = [
        name
        for name, own in columns.items()
        if witness.feature_names[own[-1]].removeprefix(name) in corners
    ]
    return [name for name, own in columns.items() if name in switched + square or len(own) in sizes]


def _is_permuted(witness: Witness, columns: Array) -> bool:
    mode, mean = witness.mode[:, columns], witness.mean[:, columns]
    if np.all(mode == np.round(mode)):
        pairs, counts = np.unique(mode, axis=1, return_counts=True)
        usual = pairs[:, counts > 0.05 * len(columns)]
        one_to_one = len(set(usual[0])) == len(set(usual[1])) == usual.shape[1]
        return bool(
            one_to_one and len(columns) > usual.shape[1] > 1 and set(usual[0]) == set(usual[1])
        )
    apart = np.abs(mean[0] - mean[1]).max()
    return bool(np.abs(np.sort(mean[0]) - np.sort(mean[1])).max() < 0.2 * apart)
