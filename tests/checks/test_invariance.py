import functools

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.compile.ops import wrap_py
from scipy import stats

from pymc_gapdiag.checks.invariance import Drift
from tests import planted
from tests.running import check, run_of, sample
from tests.validity import examined, subject_of


@functools.cache
def subject(build):
    return subject_of(*run_of(build))


def outcome(build, seed=0):
    return examined(subject(build), seed)[0].step_test


@pytest.mark.parametrize(
    ("case", "step", "moment", "variable", "too_high"),
    [
        ("No Hastings factor", "Faulty(x)", "mean", "x", False),
        ("No Jacobian", "Faulty(sigma)", "mean", "sigma", False),
        ("Stale neighbour", "Faulty(a, b)", "correlation", "a and b", False),
        ("A rate for a scale", "Faulty(rate)", "mean", "rate", True),
        ("A count off by one, in one of 100 rates", "Faulty(rates)", "mean", "rates[99]", True),
        ("An index off by one, in one of three steps", "Faulty(change)", "mean", "change", False),
        ("A range one short, under a hard constraint", "Faulty(on)", "mean", "on[29]", False),
        ("A shift, beside a partially collapsed pair", "Faulty(c)", "mean", "c", True),
    ],
)
@pytest.mark.slow
def test_a_fault_is_found_and_named(case, step, moment, variable, too_high):
    for seed in range(2):
        assert outcome(planted.WRONG[case], seed).wrong == ((step, (moment, variable), too_high),)


@pytest.mark.parametrize(
    "case", ["Partially collapsed", "Over-relaxed", "Slow rotation", "Reducible, by parity"]
)
def test_a_right_step_is_not_blamed(case):
    assert not any(outcome(planted.RIGHT[case], seed).wrong for seed in range(3))


@pytest.mark.parametrize(
    ("build", "too_high"),
    [
        (planted.mirrored_modes, False),
        (planted.cold_spins, False),
        (planted.spikes_and_slabs, True),
    ],
)
@pytest.mark.slow
def test_the_weights_that_a_jump_gives_its_modes_are_tested(build, too_high):
    (wrong,) = outcome(functools.partial(build, True)).wrong
    assert (wrong.statistic.moment, wrong.too_high) == ("mean", too_high)
    assert not outcome(build).wrong


def test_the_reason_names_the_step_the_variable_and_the_direction():
    result = check(*run_of(planted.normal_mean, "variance"))
    assert (result.verdict, result.causes) == ("biased", "bias")
    assert "Faulty(mu) does not preserve" in result.reason.item()
    assert "spread of mu too narrow" in result.reason.item()
    assert (result.biased_step, result.biased_variable) == ("Faulty(mu)", "mu")


@pytest.mark.slow
def test_a_pass_says_how_small_a_fault_shows_and_that_one_does():
    result = check(*run_of(planted.autoregression))
    shift = float(result.bias_resolution)
    assert result.verdict == "no_trap_found"
    assert f"off by {shift:.2g} sd" in result.reason.item()
    assert shift < 0.3
    shifted = functools.partial(planted.autoregression, shift=shift)
    convictions = sum(bool(outcome(shifted, seed).wrong) for seed in range(40))
    assert convictions >= stats.binom.ppf(0.01, 40, 0.9)


def test_a_test_that_the_budget_cuts_short_gives_no_pass():
    result = check(*run_of(planted.autoregression), budget=4000)
    assert result.verdict == "inconclusive"
    assert {"step_test", "budget"} <= set(result.causes.item().split(","))
    assert result.n_transitions <= 4000


def test_the_cores_change_nothing():
    right = subject(planted.autoregression)
    assert examined(right, 3)[0].step_test == examined(right, 3, cores=2)[0].step_test


def test_a_density_in_python_without_a_gradient_is_no_obstacle():
    @wrap_py(itypes=[pt.dscalar], otypes=[pt.dscalar])
    def black_box(x):
        return np.asarray(-(x**2) / 2)

    with pm.Model() as model:
        x = pm.Flat("x")
        pm.Potential("box", black_box(x))
        step = planted.Faulty([x], lambda _, rng: rng.normal(0, 2))
        # It holds the local function, which cannot be pickled.
        right = pm.Slice([x])
    found = examined(subject_of(model, step, sample(model, step)), 0)[0].step_test
    assert found.wrong == (("Faulty(x)", ("spread", "x"), True),)
    assert subject_of(model, right, sample(model, right, draws=50, tune=20)).suspects is None


def test_a_built_in_step_is_tested_only_if_it_has_another_density():
    with pm.Model() as model:
        x = pm.Normal("x")
        early = pm.Slice([x])
        pm.Normal("y", x, observed=2.0)
        late = pm.Slice([x])
    assert subject_of(model, late, sample(model, late, draws=50)).suspects is None
    found = examined(subject_of(model, early, sample(model, early, draws=50)), 0)[0].step_test
    assert found.wrong == (("Slice(x)", ("mean", "x"), False),)


def test_a_trusted_kernel_that_stands_still_claims_no_resolution():
    values = np.random.default_rng(0).normal(size=(4, 26, 50))
    drift = Drift.of(np.diff(values, axis=1), np.ones(50), np.full(50, 5.0), 20)
    assert np.median(drift.least_shift(3.0)) > 10


def test_a_burn_in_is_no_drift():
    # Each of four chains crosses the function's whole range, evenly, and then the run ends.
    sums = np.full((4, 25, 1), 5 / 25)
    assert Drift.of(sums, np.ones(1), np.array([5.0]), 20).t == pytest.approx(0)
    assert Drift.of(10 * sums, np.ones(1), np.array([5.0]), 20).t > 10
