"""The tests of the steps and of the divergences, in words and as fields of a result."""

import numpy as np

from pymc_gapdiag.results.numbers import number
from pymc_gapdiag.results.validity import LOG_DENSITY, DivergenceTest, Moment, StepTest, WrongStep

_DIRECTIONS = dict.fromkeys((Moment.SPREAD, Moment.DENSITY_SPREAD), ("narrow", "wide"))
#: A test that sees no smaller shift than this, in standard deviations, says next to nothing.
_BLIND = 3.0


def wrong_steps(test: StepTest) -> str:
    return " ".join(
        f"{each.step} does not preserve the posterior: {_fault(each)}." for each in test.wrong
    )


def _fault(wrong: WrongStep) -> str:
    moment, of = wrong.statistic
    if moment is Moment.UNVISITED and not wrong.too_high:
        return f"it avoids values of {of} that hold real mass, and the run has no draw there"
    return f"it makes the {moment} of {of} too {_direction(wrong)}"


def _direction(wrong: WrongStep) -> str:
    return _DIRECTIONS.get(wrong.statistic.moment, ("low", "high"))[int(wrong.too_high)]


def resolution(test: StepTest | None) -> str:
    """How small a fault a test that found none could have seen."""
    if test is None:
        return ""
    steps, shifts = " + ".join(test.steps), test.resolution
    if shifts is None:
        return f"{steps} could not be tested for bias, since numba cannot compile the model."
    seen = [shift for shift in shifts.values() if shift < _BLIND]
    if not seen:
        return (
            f"The test of {steps} for bias says little: it hardly moves, or the trusted kernel "
            "cannot follow it."
        )
    blind = [name for name, shift in shifts.items() if not shift < _BLIND]
    others = f" and {len(blind) - 1} more" * (len(blind) > 1)
    return (
        f"{steps} showed no bias, in a test that would see a mean off by {max(seen):.2g} sd"
        f"{f', though not in {blind[0]}{others}' if blind else ''}."
    )


def harmless(test: DivergenceTest | None) -> str:
    if test is None or not test.cleared:
        return ""
    return (
        f"The {test.trouble} did no harm that "
        f"{test.reference_draws:,} draws with a finer step could show."
    )


def missed_tail(test: DivergenceTest) -> str:
    tail = test.missed
    assert tail is not None
    held = f"{tail.share_of_draws:.1%}" if tail.share_of_draws else "none"
    harm = "hide mass" if tail.mass > tail.share_of_draws else "hold it back"
    step = "a finer step, which diverges too," if test.reference_diverges else "a finer step"
    return (
        f"The run's {test.trouble} {harm}: {step} finds about "
        f"{100 * tail.mass:.2g}% of the mass where {tail.feature} is {tail.side} "
        f"{number(tail.threshold)}, and the run has {held} of its draws there."
    )


def cure(test: DivergenceTest) -> str:
    assert test.missed is not None
    name = test.missed.feature
    where = (
        "there is a funnel" if name == LOG_DENSITY else f"{name} is the scale of other variables"
    )
    return (
        f"Reparameterize, in non-centred form if {where}. "
        "A target_accept of 0.99 or more is enough only if a new check then passes."
    )


def fields(steps: StepTest | None, divergences: DivergenceTest | None) -> dict:
    found: dict = {}
    if steps and steps.wrong:
        wrong = steps.wrong[0]
        found["biased_step"], found["biased_variable"] = wrong.step, wrong.statistic.of
        found["bias_direction"] = f"{wrong.statistic.moment} too {_direction(wrong)}"
    elif steps:
        found["bias_resolution"] = max((steps.resolution or {}).values(), default=np.inf)
    if divergences:
        found["n_divergences"] = divergences.n_divergences
        found["reference_draws"] = divergences.reference_draws
    if divergences and (tail := divergences.missed):
        found["missed_tail"] = f"{tail.feature} {tail.side} {number(tail.threshold)}"
        found["missed_tail_mass"] = tail.mass - tail.share_of_draws
    return found
