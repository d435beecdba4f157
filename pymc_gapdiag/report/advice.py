"""What to do about regions that the sampler does not pass between."""

import numpy as np

from pymc_gapdiag.results.findings import Findings
from pymc_gapdiag.results.thresholds import MINOR_MASS

from . import wording

#: ``repair`` is advised for this many regions at most, whose masses are known this well.
_MAX_REGIONS, _MAX_RANGE = 12, 0.3
_SHRUNK, _SHRUNK_VARIABLES = 0.03, 4
_ALIKE = (
    "The regions fit the data alike, as under a symmetry, so if it does not matter which one a "
    'chain is in, pass group="log_likelihood".'
)


def cure(findings: Findings) -> str:
    witness = findings.witness
    if witness is None:
        return "Use a step with larger moves."
    # Only free variables can be declared exchangeable, and not the quantities derived from them.
    free = findings.free_variables
    switched = [each for each in wording.switched_labels(witness) if each in free or not free]
    given = str(findings.details.get("exchangeable", "")).split(", ")
    if set(switched) - set(given):
        switched = list(dict.fromkeys(filter(None, [*given, *switched])))
        return (
            "This looks like label switching. If the labels mean nothing, pass "
            f"exchangeable={switched!r}, with any other parameter that is permuted with them."
            + ' The regions fit the data alike, so group="log_likelihood" would do too.'
            * findings.fit_alike
        )
    if not findings.of_users_run and np.isnan(witness.mass).all() and not findings.starts:
        return "Start the chains among the likely states, or discard a longer warm-up."
    advice = _new_run(findings) or _better_step(findings)
    return f"{_ALIKE} If it does: {advice[0].lower()}{advice[1:]}" if findings.fit_alike else advice


def is_neck(findings: Findings) -> bool:
    """Whether the run missed a region where several continuous variables shrink together."""
    witness = findings.witness
    if witness is None or witness.missed is None or findings.minor_trap:
        return False
    narrow, wide = witness.sd[[witness.missed, 1 - witness.missed]]
    shrunk = (narrow < _SHRUNK * wide) & (witness.mode[witness.missed] % 1 != 0)
    return bool(shrunk.sum() >= _SHRUNK_VARIABLES)


def _new_run(findings: Findings) -> str | None:
    """The advice where the regions are few, and all of them are known."""
    heavy = [each for each in findings.regions if not each.mass < MINOR_MASS]
    searched = findings.starts is not None
    if not heavy or heavy[0].start is None or (findings.starts and not findings.starts.through):
        return None
    if heavy[0].mass_lower > 1 - MINOR_MASS and heavy[0].occupancy.min() < 0.9:
        call = "model.fit" if "modeling_interface" in findings.details else "pm.sample"
        return (
            "One region has the mass, so sample again from there: "
            f'{call}(initvals=gd.initvals(idata), chains=4, init="adapt_diag").'
        )
    weighed = all(each.mass_upper - each.mass_lower < _MAX_RANGE for each in heavy)
    if searched and weighed and 1 < len(heavy) <= _MAX_REGIONS:
        return (
            f"{len(heavy)} regions hold real mass, so no start can mend this; gd.repair(idata) "
            "samples each and mixes the draws by mass."
        )
    return None


def _better_step(findings: Findings) -> str:
    witness = findings.witness
    assert witness is not None
    if len(witness.feature_names) == 1:
        return "Use a step whose moves span that distance, or reparameterize."
    return "Use a step that changes these variables together, sum them out, or reparameterize."
