"""The verdict, from what was found. docs/verdicts.md has the same rules as a table."""

from typing import NamedTuple

from .findings import Findings
from .goal import Goal
from .verdicts import LIMITS, PASSING, RUN_FAULTS, TOO_SLOW, Cause, Failure, Scope, Verdict

_PROOFS = {Verdict.BIASED: Cause.BIAS, Verdict.TORPID: Cause.MIXING_TIME, Verdict.SLOW: Cause.ESS}
_BEYOND_MORE_DRAWS = {Cause.MISSED_REGION, Cause.BURN_IN, Cause.DIVERGENCES}


class Decision(NamedTuple):
    verdict: Verdict
    #: The checks that failed, the gravest first. A pass has none.
    failures: tuple[Failure, ...] = ()

    @property
    def causes(self) -> list[Cause]:
        proved = [_PROOFS[self.verdict]] if self.verdict in _PROOFS else []
        return list(dict.fromkeys([*proved, *(each.cause for each in self.failures)]))


def decide(findings: Findings, goal: Goal) -> Decision:
    failures = sorted(_failures(findings, goal), key=lambda each: list(Cause).index(each.cause))
    verdict = _verdict(findings, goal, {each.cause for each in failures})
    if verdict in PASSING:
        return Decision(verdict)
    # Work that was cut short matters only where it might have shown something graver.
    final = verdict in (Verdict.BIASED, Verdict.TORPID)
    moot = LIMITS if final else () if verdict is Verdict.INCONCLUSIVE else {Cause.UNDECIDED}
    return Decision(verdict, tuple(each for each in failures if each.cause not in moot))


def _verdict(findings: Findings, goal: Goal, causes: set[Cause]) -> Verdict:
    """The first match wins."""
    proved = None if Cause.TUNING in causes else findings.proved(goal)
    searched = findings.starts is not None
    if findings.biased:
        return Verdict.BIASED
    if proved is Verdict.TORPID:
        return Verdict.TORPID
    if proved is Verdict.SLOW and not causes & _BEYOND_MORE_DRAWS:
        return Verdict.SLOW
    if findings.of_users_run and causes & RUN_FAULTS:
        return Verdict.UNCONVERGED
    if causes - LIMITS:
        return Verdict.INCONCLUSIVE
    if _proved_rapid(findings, goal) and (searched or not findings.cut_space):
        return Verdict.RAPID
    if searched and not findings.needs_proof:
        return Verdict.NO_TRAP_FOUND
    return Verdict.INCONCLUSIVE


def _proved_rapid(findings: Findings, goal: Goal) -> bool:
    return findings.proved(goal) is Verdict.RAPID and findings.scope is Scope.SAMPLER


def _failures(findings: Findings, goal: Goal) -> list[Failure]:
    failures = list(findings.failures)
    if findings.proved(goal) in TOO_SLOW and findings.tuning_cut_short:
        failures.append(Failure(Cause.TUNING))
    if not findings.of_users_run and _proved_rapid(findings, goal):
        return [each for each in failures if each.cause not in RUN_FAULTS]
    longer = findings.draws is not None and goal.draws * goal.chains > findings.draws.size
    if _proved_rapid(findings, goal) and (findings.kernel_is_the_runs or longer):
        # The proof is of the very kernel, so a short estimate is noise.
        return [each for each in failures if each.cause is not Cause.ESS]
    if longer:
        return [_unmade(goal) if each.cause is Cause.ESS else each for each in failures]
    return failures


def _unmade(goal: Goal) -> Failure:
    return Failure(
        Cause.SEARCH,
        "The run at hand is too short, and only a proof could speak for a longer one.",
        f"Sample {goal.chains} chain(s) of {goal.draws:,} draws, and check those.",
    )
