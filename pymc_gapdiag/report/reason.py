"""The reason that goes with a verdict."""

import math
from collections.abc import Callable

import numpy as np

from pymc_gapdiag.results.decision import Decision
from pymc_gapdiag.results.findings import Findings, Witness
from pymc_gapdiag.results.goal import Goal
from pymc_gapdiag.results.numbers import interval, number, share
from pymc_gapdiag.results.thresholds import MINOR_MASS
from pymc_gapdiag.results.verdicts import (
    PASSING,
    RUN_FAULTS,
    Cause,
    Failure,
    Scope,
    Verdict,
)

from . import validity, wording
from .advice import cure, is_neck
from .bulk import no_bulk_bound

Failures = tuple[Failure, ...]

_SURROGATES = {
    Scope.DISCRETE_PART: "the discrete steps with the continuous variables perfectly refreshed",
    Scope.GRID: "the sampler on the grid, redrawn within its cell at each step",
}
_OF_THE_GEOMETRY = (Verdict.TORPID, Verdict.UNCONVERGED, Verdict.INCONCLUSIVE)
#: Up to this many times the run's length, the draws that are proved to do are the advice.
_WITHIN_REACH = 10
_FUNNEL = (
    "That looks like a funnel's neck, so write what the scale scales in non-centred form. "
    "If it is none:"
)
_PARTIAL = "The search met more regions than it could weigh, so the run may have missed far more."
_NEAR_BOUND = (
    "The run diverges, and takes {} to within rounding of a bound, where chains stick at any step "
    "size. First give that a prior with less mass next to the bound."
)


def scope_sentence(scope: Scope) -> str:
    """Which chain a surrogate's figures are of, and what that proves."""
    if scope is Scope.SAMPLER:
        return ""
    return (
        f"The t_rel figures are of a surrogate ({scope}): {_SURROGATES[scope]}. It can show your "
        "sampler to be slow, but not to be fast."
    )


def explain(decision: Decision, findings: Findings, goal: Goal) -> str:
    explanations: dict[Verdict, Callable[..., list[str]]] = {
        Verdict.BIASED: _biased,
        Verdict.TORPID: _torpid,
        Verdict.SLOW: _slow,
        Verdict.UNCONVERGED: _unconverged,
        Verdict.RAPID: _rapid,
        Verdict.NO_TRAP_FOUND: _no_trap_found,
        Verdict.INCONCLUSIVE: _inconclusive,
    }
    sentences = explanations[decision.verdict](findings, goal, decision.failures)
    if decision.verdict in _OF_THE_GEOMETRY and (names := findings.details.get("near_bound")):
        # The last sentence is the advice, which would then not work.
        sentences[-1] = _NEAR_BOUND.format(names)
    elif decision.verdict in _OF_THE_GEOMETRY and is_neck(findings):
        sentences.insert(-1, _FUNNEL)
    if decision.verdict in PASSING:
        sentences += [
            validity.harmless(findings.divergences),
            validity.resolution(findings.step_test),
            _minor_trap(findings.witness) if findings.minor_trap else "",
        ]
    if decision.verdict is not Verdict.BIASED:
        # These qualify the figures, of which a biased sampler has none.
        sentences += [scope_sentence(findings.scope), *findings.notes]
    return " ".join(filter(None, [*sentences, wording.copies(findings.copies)]))


def draws_needed(findings: Findings, goal: Goal) -> float:
    draws = goal.min_ess * findings.judged.tau_upper / goal.chains
    return (
        float(max(math.ceil(draws), 1))
        if draws < math.inf and findings.scope is Scope.SAMPLER
        else math.inf
    )


def _subject(findings: Findings) -> str:
    """The chain that a bad verdict was proved of. The search always runs the real sampler."""
    return (
        "The sampler"
        if findings.scope is Scope.SAMPLER or findings.proved_by_search
        else "The surrogate"
    )


def _where(findings: Findings) -> str:
    return " in the states that hold 99.9% of the mass" if findings.judged_on_core else ""


def _biased(findings: Findings, *_: object) -> list[str]:
    return [
        validity.wrong_steps(findings.step_test)
        if findings.step_test and findings.step_test.wrong
        else f"{findings.name} does not preserve the posterior: {findings.bias}.",
        "More draws will not help, and no bound applies. Fix the step or use another.",
    ]


def _torpid(findings: Findings, goal: Goal, _: Failures) -> list[str]:
    draws = findings.judged.t_mix_lower / findings.chain.steps_per_draw
    if findings.defect == "periodic":
        return [
            (
                "The sampler is periodic: it cycles through groups of states and never forgets its"
                " start."
            ),
            "Use a step that sometimes stays where it is.",
        ]
    opening = (
        f"{_subject(findings)} needs at least {number(draws, 'down')} draws to forget its start,"
        f" and the run has {goal.draws:,}."
    )
    if draws < goal.draws + 2:
        opening = (
            f"{_subject(findings)} does not forget its start within the run's {goal.draws:,} "
            "draws, and may need far more."
        )
    if draws == math.inf:
        opening = "The sampler is reducible: from some states it can never reach the others."
    where = wording.regions(findings.witness) if findings.witness else ""
    unfinished = findings.of_users_run and findings.starts and not findings.starts.through
    return [opening, where, _PARTIAL if where and unfinished else "", cure(findings)]


def _minor_trap(witness: Witness | None) -> str:
    light = witness and np.flatnonzero(witness.mass < MINOR_MASS).tolist()
    where = f" around {wording.region(witness, light[0])}" if witness and light else ""
    return f"There is a minor trap{where}, with under 0.1% of the mass and none of the chains."


def _rapid(findings: Findings, goal: Goal, _: Failures) -> list[str]:
    where = _where(findings)
    floor = goal.ess(findings.judged.tau_upper)
    reached = f"at least {number(floor, 'down')}" if floor < math.inf else "any size"
    proof = (
        f"Every function of the draws{where} has an effective sample size of {reached}, against "
        f"the {number(goal.min_ess)} asked for."
    )
    draws, estimates = findings.draws, findings.diagnostics
    if not (findings.of_users_run and draws and estimates and estimates.ess_bulk < goal.min_ess):
        tested = "That holds if the steps preserve the posterior."
        return [proof, tested if findings.step_test else "Nothing needs to change."]
    if draws.size < goal.draws * goal.chains:
        return [
            proof,
            f"That is for {goal.chains} chain(s) of {goal.draws:,} draws: take those.",
        ]
    return [proof, f"ArviZ estimates a bulk ESS of {number(estimates.ess_bulk)}, which is noise."]


def _slow(findings: Findings, goal: Goal, _: Failures) -> list[str]:
    needed = draws_needed(findings, goal)
    least = goal.min_ess * findings.judged.tau_lower / goal.chains
    advice = f"Take {number(needed, 'up')} draws per chain"
    if needed == math.inf:
        advice = f"Take more draws (about {number(least)} per chain for this function alone)"
    return [
        (
            f"{_subject(findings)} leaves some function with an effective sample size of at most"
            f" {number(goal.ess(findings.judged.tau_lower), 'up')}, under the"
            f" {number(goal.min_ess)} asked for."
        ),
        wording.regions(findings.witness) if findings.witness else "",
        f"{advice}, or use a faster step.",
    ]


def _no_trap_found(findings: Findings, *_: object) -> list[str]:
    starts = findings.starts
    assert starts is not None
    how = "" if starts.climbed else ", as this sampler could only be restarted for real,"
    return [
        f"A search from {starts.followed:,} dispersed starts{how} found no region of real mass "
        "that the run missed, and its draws pass their checks.",
        f"That is no proof: a region that attracts under {share(starts.missed_basin_upper)} of "
        "such starts may have gone unseen.",
        _known_interval(findings),
        no_bulk_bound(findings.bulk, findings.n_transitions),
    ]


def _unconverged(findings: Findings, goal: Goal, failures: Failures) -> list[str]:
    """The two gravest faults, and the cure for the first."""
    found = [_in_words(each, findings) for each in failures if each.cause in RUN_FAULTS]
    open_question = [each.finding for each in failures if each.cause is Cause.REFERENCE]
    if findings.witness and not findings.minor_trap and Cause.SEARCH in (e.cause for e in failures):
        open_question.append(wording.regions(findings.witness))
    advice = failures[0].advice
    if (
        failures[0].cause is Cause.ESS
        and goal.draws < (needed := draws_needed(findings, goal)) < _WITHIN_REACH * goal.draws
    ):
        advice = f"Take {number(needed, 'up')} draws per chain, or use a faster step."
    # What divergences keep the run from is no separate mode, even if the search saw it first.
    diverged = any(each.cause is Cause.DIVERGENCES for each in failures)
    if failures[0].cause in (Cause.R_HAT, Cause.ESS):
        # More draws would not enter a neck either.
        advice = next((each.advice for each in failures if each.cause is Cause.REFERENCE), advice)
    if diverged and failures[0].cause is not Cause.BURN_IN and findings.divergences:
        advice = validity.cure(findings.divergences)
    return [*list(dict.fromkeys(found[:1] + open_question + found))[:2], advice or cure(findings)]


def _in_words(failure: Failure, findings: Findings) -> str:
    if failure.cause is Cause.MISSED_REGION and findings.witness:
        return wording.regions(findings.witness)
    if failure.cause is Cause.DIVERGENCES and findings.divergences:
        return validity.missed_tail(findings.divergences)
    return failure.finding


def _inconclusive(findings: Findings, _: Goal, failures: Failures) -> list[str]:
    unweighed = not findings.minor_trap and any(each.cause is Cause.SEARCH for each in failures)
    return [
        "Mixing could be neither proved nor refuted.",
        _known_interval(findings),
        *dict.fromkeys(each.finding for each in failures),
        wording.regions(findings.witness) if unweighed and findings.witness else "",
        next((each.advice for each in failures if each.advice), ""),
    ]


def _known_interval(findings: Findings) -> str:
    bounds, bulk = findings.judged, findings.bulk
    unbounded = findings.scope is not Scope.SAMPLER or bounds.t_rel_upper == math.inf
    if unbounded and bulk and bulk.upper < math.inf:
        unit = "step" if bulk.upper == 1 else "steps"
        return f"The bulk relaxation time is {interval(bulk.lower, bulk.upper)} {unit}."
    # Until the search is through, a surrogate may be blind to a whole mode.
    unvetted = findings.scope is not Scope.SAMPLER and findings.starts is None
    if unvetted or (bounds.t_rel_upper == math.inf and bounds.t_rel_lower <= 1):
        return ""
    where = _where(findings)
    return (
        f"The relaxation time{where} is {interval(bounds.t_rel_lower, bounds.t_rel_upper)} steps."
    )
