"""The checks of a run's own draws: R-hat, ESS and burn-in. These are estimates."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import xarray as xr
from scipy import special, stats

from pymc_gapdiag.bounds.directions import slowest_weights
from pymc_gapdiag.bounds.evidence import Array
from pymc_gapdiag.results import thresholds
from pymc_gapdiag.results.findings import Diagnostics, Draws, Findings
from pymc_gapdiag.results.goal import Goal
from pymc_gapdiag.results.numbers import number
from pymc_gapdiag.results.verdicts import Cause, Failure
from pymc_gapdiag.runtime.lazy_arviz import arviz

from .interactions import slowest_interaction

_MAX_DIRECTION_FEATURES = 300
_BATCHES = 20
#: An ESS is itself estimated, with about one degree of freedom for this many effective draws.
DRAWS_PER_DEGREE = 4
_LONGER = "Take more draws, tune longer or reparameterize."


def diagnosed(findings: Findings, goal: Goal) -> Findings:
    """The findings, with those on the draws that they hold."""
    if (draws := findings.draws) is None:
        return findings
    diagnostics, failures = _mixing(draws, goal, findings.judged.tau_upper)
    failures += [*_burn_in(draws), *_stuck(draws)]
    return replace(findings, diagnostics=diagnostics, failures=(*findings.failures, *failures))


def _mixing(draws: Draws, goal: Goal, proved_tau: float) -> tuple[Diagnostics, list[Failure]]:
    """R-hat and ESS. The run that is asked about may be shorter than the one at hand."""
    if (length := draws.features.shape[1]) < thresholds.LEAST_DRAWS:
        short = f"The run has only {length} draw(s) per chain."
        return Diagnostics(), [Failure(Cause.ESS, short, "Take more draws.")]
    if draws.constant.all():
        return Diagnostics(), []
    values, names = draws.features[..., ~draws.constant], np.array(draws.names)[~draws.constant]
    # ArviZ wants two chains for R-hat, though it splits them anyway.
    chains = values if len(values) > 1 else _halves(values)
    with np.errstate(all="ignore"):
        r_hat = np.nan_to_num(by_feature(arviz().rhat, chains), nan=1.0, posinf=np.inf)
        ess = by_feature(arviz().ess, values)
    diagnostics = Diagnostics(float(r_hat.max()), float(ess.min()), slowest_direction_ess(chains))
    wanted = goal.min_ess * max(draws.size / (goal.draws * goal.chains), 1)
    failures = _short(diagnostics, names[ess.argmin()], wanted, length)
    failures = failures or _slow_interaction(values, names, wanted)
    high = np.flatnonzero(r_hat > thresholds.MAX_R_HAT)
    # Only a fast chain's bound is close enough to stand in for a noisy estimate.
    most_ess = draws.size / proved_tau if proved_tau <= goal.tau_limit else math.inf
    level = thresholds.R_HAT_LEVEL / (2 * len(names))
    claimed = np.minimum(ess[high], wanted)
    if len(high) and len(apart := high[disagreement(values[..., high], most_ess, claimed) < level]):
        worst = apart[r_hat[apart].argmax()]
        finding = f"The chains disagree: R-hat is {r_hat[worst]:.4g} for {names[worst]}."
        failures.append(Failure(Cause.R_HAT, finding, _LONGER))
    return diagnostics, failures


def _short(diagnostics: Diagnostics, name: str, wanted: float, length: int) -> list[Failure]:
    if (ess := diagnostics.ess_bulk) < wanted:
        finding = f"The bulk ESS of {name} is {number(ess)}, under {number(wanted)}."
    elif (ess := diagnostics.ess_slowest) * thresholds.SLOWEST_ESS_NOISE < wanted:
        finding = (
            f"A linear combination of the variables has an estimated ESS of only {number(ess)}."
        )
    else:
        return []
    return [_too_few(finding, length * wanted / ess)]


def _slow_interaction(values: Array, names: Array, wanted: float) -> list[Failure]:
    if (slowest := slowest_interaction(values)) is None:
        return []
    ess = float(by_feature(arviz().ess, slowest.signs[..., None], method="mean")[0])
    if not ess * thresholds.INTERACTION_ESS_NOISE < wanted:
        return []
    finding = (
        f"The interaction of {' and '.join(names[slowest.columns])} has an estimated ESS of only "
        f"{number(ess)}."
    )
    return [_too_few(finding, values.shape[1] * wanted / ess)]


def _too_few(finding: str, draws: float) -> Failure:
    # Twice what the estimate asks for, since a short run overrates its own ESS.
    needed = number(2 * draws, "up")
    return Failure(Cause.ESS, finding, f"Take about {needed} draws per chain, or reparameterize.")


def disagreement(values: Array, most_ess: float = math.inf, claimed: Array | float = 0) -> Array:
    """For each feature, the lesser p-value of the bulk and the folded R-hat.

    ArviZ's ESS falls as chains disagree, so here each half-chain is centred before it is taken.
    A spread that mixes slower than the ``claimed`` ESS is no excuse for chains that differ in it.
    """
    folded = np.abs(values - np.median(values, axis=(0, 1)))
    return np.minimum(
        _p_value_of_means(_normal_scores(values), 0, most_ess),
        _p_value_of_means(_normal_scores(folded), claimed, most_ess),
    )


def _p_value_of_means(values: Array, least_ess: Array | float, most_ess: float) -> Array:
    halves = _halves(values)
    means = halves.mean(axis=1, keepdims=True)
    between, within = means.var(axis=(0, 1), ddof=1), (halves - means).var(axis=(0, 1))
    rejoined = np.concatenate(np.split(halves - means, 2), axis=1)
    with np.errstate(all="ignore"):
        ess = by_feature(arviz().ess, rejoined, method="mean")
        ess = np.fmin(np.maximum(ess, least_ess), most_ess)
        ratio = between * ess / (len(halves) * within)
    degrees = np.maximum(ess / DRAWS_PER_DEGREE, len(halves))
    return np.where(between > 1e-20, special.fdtrc(len(halves) - 1, degrees, ratio), 1.0)


def _normal_scores(values: Array) -> Array:
    ranks = stats.rankdata(values.reshape(-1, values.shape[-1]), axis=0)
    return special.ndtri((ranks - 0.5) / len(ranks)).reshape(values.shape)


def _halves(values: Array) -> Array:
    return np.concatenate(np.split(values[:, values.shape[1] % 2 :], 2, axis=1))


def _burn_in(draws: Draws) -> list[Failure]:
    """A burn-in is a fault if dropping it moves a mean or a variance beyond its own error."""
    longest, length = int(draws.burn_in.max()), draws.features.shape[1]
    if not longest:
        return []
    if longest > length / 2:
        finding = (
            f"Chain {draws.burn_in.argmax()} is still in its burn-in: it spends {longest:,} of its "
            f"{length:,} draws in states of negligible probability."
        )
        advice = "Start the chains where the mass is with initvals=, or tune longer."
        return [Failure(Cause.BURN_IN, finding, advice)]
    everything = np.concatenate(draws.features)
    later = (np.arange(length) >= draws.burn_in[:, None]).ravel()
    moments = {"mean": everything, "variance": (everything - everything[later].mean(axis=0)) ** 2}
    for moment, values in moments.items():
        kept, rest = values.mean(axis=0), values[later].mean(axis=0)
        # An integer that never changed may still do so once in a run of this size.
        error = _standard_error(values[later]) + draws.integer / np.count_nonzero(later)
        shift = np.where(draws.constant, 0, np.abs(kept - rest) / np.maximum(error, 1e-300))
        # A feature whose moment overflows must not hide the others.
        if shift[worst := int(np.nan_to_num(shift).argmax())] > thresholds.BURN_IN_ERRORS:
            finding = (
                f"The run holds its burn-in: without the first {longest:,} draw(s), the {moment} of"
                f" {draws.names[worst]} is {rest[worst]:.3g}, and not {kept[worst]:.3g}."
            )
            advice = "Drop those draws from each chain, or tune longer."
            return [Failure(Cause.BURN_IN, finding, advice)]
    return []


def _standard_error(values: Array) -> Array:
    batches = np.array_split(values, min(_BATCHES, len(values)))
    return np.std([batch.mean(axis=0) for batch in batches], axis=0) / math.sqrt(len(batches))


def _stuck(draws: Draws) -> list[Failure]:
    """A constant integer is no fault by itself, and nor is an entry that the model holds fixed."""
    stuck = np.flatnonzero(draws.constant & ~draws.integer & ~draws.fixed)
    if not len(stuck) or draws.features.shape[1] < thresholds.LEAST_DRAWS:
        return []
    finding = f"{draws.names[stuck[0]]} never moved."
    return [Failure(Cause.STUCK, finding, "Tune longer, or give it a step with smaller moves.")]


def slowest_direction_ess(values: Array) -> float:
    """Fit the most autocorrelated combination on half the chains, and take its ESS on the rest."""
    # Squares of huge draws would overflow, and a power of two changes nothing else.
    exponents = np.frexp(np.abs(values).max(axis=(0, 1)))[1]
    fit, held = np.array_split(np.ldexp(values, -exponents), 2)
    fit = fit - fit.mean(axis=(0, 1))
    persistence = (fit[:, 1:] * fit[:, :-1]).mean(axis=(0, 1)) / np.maximum(
        fit.var(axis=(0, 1)), 1e-300
    )
    # A feature that rarely leaves one value would win by a single excursion.
    varied = np.flatnonzero((fit != np.median(fit, axis=(0, 1))).mean(axis=(0, 1)) > 0.02)
    columns = varied[np.argsort(-persistence[varied])][:_MAX_DIRECTION_FEATURES]
    if not len(columns):
        return np.nan
    scale = fit[..., columns].std(axis=(0, 1))
    weights = slowest_weights(fit[..., columns] / scale, min(5, fit.shape[1] // 2), ridge=1e-6)
    direction = (weights / scale)[:, None]
    return (
        float(by_feature(arviz().ess, held[..., columns] @ direction)[0]) * len(values) / len(held)
    )


def by_feature(diagnostic: Callable, values: Array, **options: str) -> Array:
    dataset = xr.Dataset({"feature": (("chain", "draw", "column"), values)})
    return diagnostic(dataset, **options)["feature"].to_numpy()
