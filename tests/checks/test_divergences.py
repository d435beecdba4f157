import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_gapdiag as gd
from pymc_gapdiag.checks.divergences import Shares, excess_score, necks_of
from pymc_gapdiag.oracles.base import ONE_STEP, Stream
from tests import planted
from tests.running import check, run_of, sample
from tests.validity import subject_of


def mass_of_tau_below(limit):
    """In eight schools, by quadrature, with the effects and their mean integrated out."""
    tau = np.linspace(0, 100, 100_001)
    variances = planted.ERRORS**2 + tau[:, None] ** 2
    precision = (1 / variances).sum(axis=1) + 1 / 25
    fit = (planted.EFFECTS / variances).sum(axis=1) ** 2 / precision
    misfit = (np.log(variances) + planted.EFFECTS**2 / variances).sum(axis=1) + np.log(precision)
    density = np.exp((fit - misfit) / 2) / (25 + tau**2)
    return density[tau < limit].sum() / density.sum()


def assert_most_of_the_neck(mass, limit):
    """The finer step misses the deepest part too: over 13 runs it found 0.5 to 0.97 of the mass."""
    assert 0.35 < float(mass) / mass_of_tau_below(float(limit)) < 1.25


@pytest.mark.slow
def test_a_few_harmless_divergences_pass_and_are_mentioned():
    model, step, idata = run_of(planted.eight_schools)
    count = int(idata["sample_stats"]["diverging"].sum())
    result = check(model, step, idata)
    assert result.n_divergences == count > 0
    assert result.verdict == "no_trap_found"
    assert f"The {count} divergence(s) did no harm" in result.reason.item()


@pytest.mark.slow
def test_centred_eight_schools_is_told_what_it_misses():
    result = check(*run_of(planted.eight_schools, True))
    assert result.verdict == "unconverged"
    assert "divergences" in result.causes.item().split(",")
    variable, side, limit = result.missed_tail.item().split()
    assert (variable, side) == ("tau", "below")
    assert_most_of_the_neck(result.missed_tail_mass, limit)
    assert f"tau is below {limit}" in result.reason.item()
    assert "non-centred" in result.reason.item()


@pytest.mark.slow
def test_the_non_centred_form_that_is_advised_has_the_mass_that_was_missed():
    centred = check(*run_of(planted.eight_schools, True))
    assert "non-centred form if tau is the scale" in centred.reason.item()
    assert "target_accept of 0.99" in centred.reason.item()
    model, step, idata = run_of(planted.eight_schools, target_accept=0.99)
    gd.assert_mixing(check(model, step, idata))
    assert not idata["sample_stats"]["diverging"].any()
    for limit in (float(centred.missed_tail.item().split()[-1]), 3, 10):
        below = 1.0 * (np.asarray(idata["posterior"]["tau"]) < limit)
        error = below.std() / np.sqrt(float(az.ess(below, method="mean")))
        assert below.mean() == pytest.approx(mass_of_tau_below(limit), abs=4 * error)


@pytest.mark.slow
def test_a_target_accept_that_leaves_divergences_in_a_funnel_gives_no_pass():
    model, step, idata = run_of(planted.eight_schools, True, target_accept=0.99)
    assert idata["sample_stats"]["diverging"].any()
    assert check(model, step, idata).verdict not in ("no_trap_found", "rapid")


def test_a_neck_that_keeps_the_run_out_without_a_divergence():
    model, step, idata = run_of(planted.eight_schools, True)
    idata["sample_stats"]["diverging"] = idata["sample_stats"]["diverging"] & False
    result = check(model, step, idata)
    assert "rejected steps in one tail hide mass" in result.reason.item()
    variable, side, limit = result.missed_tail.item().split()
    assert (variable, side) == ("tau", "below")
    assert_most_of_the_neck(result.missed_tail_mass, limit)


def test_a_run_that_accepts_nearly_everything_stalls_at_half():
    model, step, idata = run_of(planted.eight_schools, True)
    statistics, tau = idata["sample_stats"], np.asarray(idata["posterior"]["tau"])
    statistics["diverging"].values[:] = False
    for usual, stalls in ((0.99, True), (0.8, False)):
        statistics["acceptance_rate"].values = np.where(tau <= np.quantile(tau, 0.01), 0.5, usual)
        subject = subject_of(model, step, idata)
        assert necks_of(subject.divergent, subject.run).draws.any() == stalls


def test_a_sound_run_gets_no_reference():
    assert "reference_draws" not in check(*run_of(planted.eight_schools, target_accept=0.99))


def test_a_step_that_runs_for_real_has_a_reference_too():
    class Own(pm.NUTS):
        pass

    model, _ = planted.stiff_side()
    step = Own(model=model)
    subject = subject_of(model, step, sample(model, step, chains=1, draws=200, tune=200))
    rows, stream = subject.run[0, :30], Stream(np.random.default_rng(0))

    def leapfrog(sampler):
        sampler.walk(rows[:1], ONE_STEP, stream)
        return sampler.updates[0].frozen.step.step_size

    sizes = [leapfrog(each) for each in (*subject.divergent.finer, subject.sampler)]
    assert np.array(sizes) / sizes[-1] == pytest.approx([1 / 4, 1 / 8, 1 / 16, 1])
    # At x = 3 the scale of y is 1/150, far under a quarter of the step.
    stiff = np.tile([3.0, 0.005], (10, 1))
    assert subject.divergent.finer[0].divergence_rate(stiff, stream) > 0.5


def test_a_reference_that_the_budget_cuts_short_clears_nothing():
    result = check(*run_of(planted.eight_schools), budget=3000)
    assert result.verdict == "inconclusive"
    assert {"reference", "budget"} <= set(result.causes.item().split(","))
    assert "larger budget" in result.reason.item()


@pytest.mark.parametrize("rank", [0, 5, 25])
def test_chance_beyond_a_quantile_is_no_excess(rank):
    # The mass below an order statistic of 500 independent draws has a beta law.
    mass = np.random.default_rng(0).beta(rank + 1, 500 - rank, 100_000)
    run = Shares(np.full_like(mass, rank / 500), np.array(500))
    scores = excess_score(run, Shares(mass, np.array(np.inf)))
    assert 0 < np.mean(scores > 3.09) < 2e-3


def ten_of_ten(shape):
    with pm.Model() as model:
        pm.Binomial("y", 10, pm.Beta("p", shape, shape, shape=3), observed=[10, 4, 7])
    return model, None


@pytest.mark.slow
def test_a_run_that_rounding_keeps_from_a_bound_is_told_to_change_the_prior():
    assert stats.beta.cdf(2**-53, 0.1, 10.1) > 0.03
    result = check(*run_of(ten_of_ten, 0.1))
    assert result.verdict != "no_trap_found"
    assert "takes p to within rounding of a bound" in result.reason.item()
    assert "target_accept" not in result.reason.item()
    assert check(*run_of(ten_of_ten, 1.0)).verdict == "no_trap_found"


def test_draws_that_underflowed_are_refused_by_name():
    with pm.Model() as model:
        pm.Poisson("y", 10 * pm.Gamma("rate", 0.001, 0.001, shape=3), observed=[4, 0, 7])
    idata = sample(model, chains=1, draws=300)
    with pytest.raises(ValueError, match="draws of rate are rounded onto its bound"):
        check(model, None, idata)
