"""Runs that are wrong although something true can be said for their sampler, and the reverse."""

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import integrate, stats

import pymc_gapdiag as gd
from pymc_gapdiag.checks.convergence import disagreement
from pymc_gapdiag.planning import planner
from tests import models
from tests.chains import bounds
from tests.running import check, forged, mean_of, run_of, sample


def causes(result):
    return result.causes.item().split(",")


@pytest.mark.slow
def test_a_long_way_down():
    with pm.Model() as model:
        pm.Binomial("y", pm.DiscreteUniform("N", 0, 10_000), 0.8, observed=[18, 19, 17, 20, 18])
    idata = sample(model, tune=1000)
    assert mean_of(idata, "N") > 100
    result = check(model, None, idata)
    assert result.verdict in ("torpid", "unconverged")
    assert "burn_in" in causes(result)
    with pytest.raises(gd.MixingError):
        gd.assert_mixing(result, allow=["inconclusive"])
    assert check(model, None, sample(model, initvals={"N": 23}, draws=2000)).verdict == "rapid"


@pytest.mark.parametrize("start", [50, 200])
def test_a_burn_in_that_was_kept(start):
    with pm.Model() as model:
        pm.Poisson("n", 1, initval=start)
    idata = sample(model, tune=0, draws=4000, chains=2)
    result = check(model, None, idata)
    assert (result.verdict, causes(result)[0]) == ("unconverged", "burn_in")
    assert check(model, None, idata, draws=10**6).verdict == "unconverged"
    advised = int(result.reason.item().split("the first ")[1].split()[0].replace(",", ""))
    later = idata.sel(draw=slice(advised, None))
    assert check(model, None, later).verdict == "rapid"
    assert mean_of(later, "n") == pytest.approx(1, abs=0.1)


def test_a_burn_in_on_a_space_that_is_not_listed():
    with pm.Model() as model:
        pm.Normal("x", initval=60.0)
        step = pm.Metropolis(scaling=2.5)
    result = check(model, step, sample(model, step, tune=0, draws=3000, chains=2))
    assert (result.verdict, causes(result)[0]) == ("unconverged", "burn_in")


def test_a_mode_beyond_the_cut():
    with pm.Model() as model:
        count = pm.NegativeBinomial("n", mu=1000, alpha=1, shape=2)
        pm.Normal("y", abs(count - 700), 1, observed=[310, 310])
    result = check(model, None, sample(model))
    assert result.verdict == "torpid"
    assert result.t_rel_upper == np.inf


@pytest.mark.parametrize("start", [5, 200])
def test_a_support_that_leaves_out_a_mode(start):
    with pm.Model() as model:
        pm.Mixture("n", [0.1, 0.9], pm.Poisson.dist([5, 200]), initval=start)
    result = check(model, None, sample(model, chains=2), support={"n": range(60)})
    assert result.verdict in ("torpid", "unconverged")


def test_a_narrow_support_or_grid_clears_no_run():
    run = run_of(models.poisson_count, chains=2)
    narrow = check(*run, support={"n": range(50)})
    assert (narrow.verdict, causes(narrow)) == ("inconclusive", ["left_out"])
    assert narrow.mass_left_out == pytest.approx(stats.poisson.sf(49, 40))
    assert check(*run, support={"n": range(80)}).verdict == "rapid"
    run = run_of(models.standard_normal, pm.Metropolis, chains=2, draws=3000)
    assert causes(check(*run, grid={"x": np.linspace(-2, 2, 9)})) == ["left_out"]


def isolated_states(count, each):
    """Eight bits. Up to two may be on, and beyond those lie states that no flip reaches."""
    ones = np.array([state.bit_count() for state in range(256)])
    weights = np.where(ones <= 2, 0.1**ones, 0)
    isolated = np.flatnonzero((ones > 2) & (ones % 2 == 0))[:count]
    weights *= (1 - count * each) / weights.sum()
    weights[isolated] = each
    with pm.Model() as model, np.errstate(divide="ignore"):
        bits = pm.Bernoulli("b", 0.5, shape=8, initval=np.zeros(8, int))
        pm.Potential("weight", pt.as_tensor(np.log(weights))[bits @ 2 ** np.arange(8)])
    return model, None


@pytest.mark.parametrize(("count", "each"), [(99, 9e-4), (8, 9e-4), (99, 2e-5)])
def test_many_small_traps_add_up(count, each):
    result = check(*run_of(isolated_states, count, each, chains=2))
    assert result.verdict == "torpid"


@pytest.mark.parametrize(("count", "each"), [(1, 9e-4), (99, 5e-6)])
def test_small_traps_that_add_up_to_little_are_minor(count, each):
    result = check(*run_of(isolated_states, count, each, chains=2))
    assert (result.verdict, result.minor_trap) == ("rapid", True)


def test_a_thinned_surrogate_is_confirmed_on_fresh_nodes():
    with pm.Model() as model:
        pm.Normal("x", pm.Bernoulli("z", 0.5) + pm.Categorical("c", [0.2, 0.3, 0.5]))
        steps = [
            pm.BinaryGibbsMetropolis([model["z"]]),
            pm.CategoricalGibbsMetropolis([model["c"]]),
        ]
    idata = sample(model, steps, chains=2, draws=200, tune=100)
    whole, thinned = (
        gd.from_pymc(model, steps, idata=idata.sel(draw=slice(None, None, n))) for n in (1, 2)
    )
    assert not whole.reversible
    assert (
        len(list(thinned.subject.kernels[0].replicas()))
        == len(list(whole.subject.kernels[0].replicas()))
        > 0
    )


@pytest.mark.parametrize(("chance", "distance"), [(0.5, 3), (0.2, 5), (0.5, 6.5), (0.1, 8)])
def test_a_surrogates_interval_allows_for_its_nodes(chance, distance):
    def overlap(x):
        return min(chance * stats.norm.pdf(x, distance), (1 - chance) * stats.norm.pdf(x))

    flow = 0.8 * integrate.quad(overlap, -10, 20, points=[distance / 2], limit=200)[0]
    with pm.Model():
        pm.Normal("x", distance * pm.Bernoulli("z", chance), 1)
        result = bounds(gd.from_pymc(), method="exact")
    truth = chance * (1 - chance) / flow
    assert truth / 4 < result.t_rel_lower < truth < result.t_rel_upper < 4 * truth


def three_of_thirty():
    with pm.Model() as model:
        on = pm.Bernoulli("on", 0.5, shape=30, initval=(np.arange(30) < 3).astype(int))
        pm.Potential("three", pt.switch(pt.eq(on.sum(), 3), 0, -np.inf))
    return model, None


def copied_bits():
    with pm.Model() as model:
        pm.Bernoulli("b", pm.Bernoulli("a", 0.5, shape=15))
    return model, None


@pytest.mark.parametrize("build", [three_of_thirty, copied_bits])
def test_no_legal_move(build):
    assert check(*run_of(build, chains=2, draws=200, tune=10)).verdict == "torpid"


def test_an_interrupted_check_leaves_the_stored_result(monkeypatch):
    model, step, idata = run_of(models.chest_clinic)
    check(model, step, idata)

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(planner._Plan, "carry_out", interrupt)
    assert "interrupted" in causes(check(model, step, idata))
    assert idata["mixing"]["verdict"].item() == "torpid"


@pytest.mark.slow
def test_r_hat_is_allowed_its_chance_on_a_wide_model():
    with pm.Model() as model:
        pm.Normal("x", shape=1500)
    result = check(model, None, sample(model, draws=300, tune=300, chains=2), min_ess=100)
    assert result.r_hat_max > 1.01
    assert result.verdict == "no_trap_found"


def autoregressions(rho, count, rng):
    values = rng.normal(size=(4, 1000, count))
    for draw in range(1, 1000):
        values[:, draw] = rho * values[:, draw - 1] + np.sqrt(1 - rho**2) * values[:, draw]
    return values


def test_a_spread_that_hardly_mixes_does_not_excuse_its_r_hat():
    """Random signs give a full bulk ESS, whatever the sizes do."""
    rng = np.random.default_rng(1)
    sizes = np.exp(autoregressions(0.995, 1, rng))
    values = sizes * rng.choice([-1, 1], sizes.shape)
    assert az.rhat(values[..., 0]) > 1.1
    assert az.ess(values[..., 0]) > 400
    with pm.Model() as model:
        pm.Laplace("x", 0, 2, shape=1)
    assert "r_hat" in causes(check(model, None, forged(model, values)))


@pytest.mark.parametrize("rho", [0, 0.6, 0.85])
def test_the_p_values_of_r_hat_are_calibrated(rho):
    p_values = disagreement(autoregressions(rho, 400, np.random.default_rng(0)))
    assert p_values.min() > 1e-3 / 800
    assert 0.04 < np.mean(p_values < 0.05) < 0.2


@pytest.mark.parametrize(("shift", "scale"), [(0.5, 1), (10, 1), (0, 2)])
def test_chains_that_disagree_are_beyond_chance(shift, scale):
    values = autoregressions(0.3, 1, np.random.default_rng(0))
    values[0] = shift + scale * values[0]
    assert disagreement(values) < 1e-12


@pytest.mark.slow
def test_entries_that_the_model_fixes_are_not_stuck():
    with pm.Model() as model:
        pm.LKJCorr("c", n=2, eta=2)
    assert (
        check(model, None, sample(model, chains=2, target_accept=0.95)).verdict == "no_trap_found"
    )


def test_a_light_region_that_has_its_share_of_draws_was_not_missed():
    with pm.Model() as model:
        on = pm.Bernoulli("on", 0.03, shape=2)
        pm.Potential("both", 2.5 * on.prod())
    result = check(model, None, sample(model, draws=3000), min_ess=10_000)
    assert result.verdict == "slow"
    assert result.witness_occupancy.mean("run_chain").min() > 0
    assert "missed" not in result.reason.item()


@pytest.mark.slow
def test_a_thinned_run_of_differently_tuned_chains():
    with pm.Model() as model:
        pm.Binomial("k", 20, pt.switch(pm.Bernoulli("z", 0.5), 0.45, 0.5))
    idata = sample(model, draws=2000, tune=1000)
    assert len(np.unique(idata["sample_stats"]["scaling"][:, -1])) > 1
    result = check(model, None, idata.sel(draw=slice(None, None, 2)))
    assert result.verdict == "rapid"
    assert result.n_transitions < 2 * check(model, None, idata).n_transitions + 10**5


def test_a_run_of_one_draw():
    model, _ = models.standard_normal()
    result = check(model, None, sample(model, draws=1, tune=150))
    assert (result.verdict, causes(result)) == ("unconverged", ["ess"])


def test_a_shorter_run_is_not_cleared_by_the_one_at_hand():
    run = run_of(models.standard_normal, chains=2)
    assert check(*run).verdict == "no_trap_found"
    assert causes(check(*run, draws=100)) == ["ess"]
    assert check(*run, draws=10**5, min_ess=10**4).verdict == "inconclusive"


def test_a_region_that_the_core_cuts_through_gets_a_range_that_holds_its_mass():
    values = np.arange(60)
    light, heavy = (stats.norm.pdf(values, mean, 3) for mean in (48, 10))
    chances = 0.002 * light / light.sum() + 0.998 * heavy / heavy.sum()
    with pm.Model() as model:
        step = pm.Metropolis([pm.Categorical("k", chances, initval=10)], tune=False)
    result = check(model, step, sample(model, step, tune=0))
    _, far = (row for _, row in gd.regions(result).iterrows())
    assert far["mass_lower"] < 0.0018 < chances[30:].sum() < far["mass_upper"] < 0.003
    assert "% to " in result.reason.item()
