"""Regions that a run missed: they are found, weighed and named, and the advice mends the run."""

import functools
import re

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from pymc.step_methods.arraystep import ArrayStep, metrop_select
from scipy import special, stats

import pymc_gapdiag as gd
from pymc_gapdiag.adapters.model.starts import Starts
from pymc_gapdiag.search.explorer import Explorer
from tests import models, multimodal
from tests.running import check, forged, mean_of, run_of, sample

QUIET = {"random_seed": 1, "cores": 1, "progressbar": False}


@functools.cache
def missed_by_the_run(define):
    model, modes = multimodal.built(define, 0)
    chains = len(modes.wrong) if isinstance(modes.wrong, list) else 2
    idata = sample(model, initvals=modes.wrong, init="adapt_diag", chains=chains, draws=500)
    return model, modes, idata, check(model, None, idata)


@pytest.mark.parametrize(
    "define",
    [
        multimodal.two_periods,
        multimodal.narrow_well,
        multimodal.flat_prior,
        multimodal.pair_of_steps,
        multimodal.all_wrong,
        multimodal.twins,
    ],
)
@pytest.mark.slow
def test_the_heaviest_region_is_found_and_named(define):
    _, modes, _, result = missed_by_the_run(define)
    heaviest = gd.regions(result).iloc[0]
    assert result.verdict == "torpid"
    assert heaviest[modes.element] == pytest.approx(modes.value, abs=modes.within)
    assert heaviest["share_of_draws"] == 0
    named = result.witness_mode.sel(region="B", feature=modes.element)
    assert named == pytest.approx(modes.value, abs=modes.within)


@pytest.mark.slow
def test_new_starts_mend_a_run_where_one_region_has_the_mass(tmp_path):
    model, modes, _, result = missed_by_the_run(multimodal.two_periods)
    assert (
        'pm.sample(initvals=gd.initvals(idata), chains=4, init="adapt_diag")'
        in result.reason.item()
    )
    result.to_netcdf(tmp_path / "result.nc", engine="h5netcdf")
    starts = gd.initvals(xr.load_dataset(tmp_path / "result.nc", engine="h5netcdf"), chains=2)
    again = sample(model, initvals=starts, init="adapt_diag", chains=2)
    mended = check(model, None, again)
    assert mean_of(again, "frequency") == pytest.approx(modes.value, abs=modes.within)
    assert (mended.verdict, mended.minor_trap) == ("no_trap_found", True)
    assert "minor trap around frequency = 0.1" in mended.reason.item()
    assert mended.missed_basin_upper < 0.01


def test_new_starts_come_from_a_table_too():
    model, step, idata = run_of(models.hidden_group, tune=50, draws=500)
    check(model, step, idata)
    again = sample(model, initvals=gd.initvals(idata), tune=50, draws=100)
    assert mean_of(again, "g")[:5].min() > 0.99


def share_of_the_far_twin(model):
    """By quadrature."""
    theta, log_sigma = np.meshgrid(np.linspace(0, 6, 400), np.linspace(-2.5, 0.5, 120))
    logp = model.compile_logp()
    heights = [
        logp({"theta": a, "sigma_log__": b})
        for a, b in zip(theta.flat, log_sigma.flat, strict=True)
    ]
    return special.softmax(heights)[theta.ravel() > 1].sum()


def test_repair_mixes_the_twins_by_their_masses():
    model, _, idata, result = missed_by_the_run(multimodal.twins)
    truth, heaviest = share_of_the_far_twin(model), gd.regions(result).iloc[0]
    assert heaviest["mass_lower"] < truth < heaviest["mass_upper"] < heaviest["mass_lower"] + 0.1
    assert "gd.repair(idata)" in result.reason.item()
    repaired = gd.repair(idata, model=model, tune=300, **QUIET)
    far = np.asarray(repaired["posterior"]["theta"]) > 1
    assert far.shape == (2, 500)
    assert far.mean() == pytest.approx(truth, abs=0.03)
    assert np.array_equal(far, np.asarray(repaired["repair"]["region"]) == 0)
    assert 0 < repaired["repair"]["ess_cap"] <= 1000
    with pytest.raises(ValueError, match="repair mixed"):
        check(model, None, repaired)


@pytest.mark.slow
def test_a_narrow_alias_among_many_summits_is_found():
    rng = np.random.default_rng(1)
    days = np.sort(rng.choice(365, 60, replace=False)) - 182 + rng.normal(0, 0.08, 60)
    seen = np.sin(2 * np.pi * days / 1.035) + rng.normal(0, 0.3, 60)
    with pm.Model() as model:
        phase = 2 * np.pi * days / pm.Uniform("period", 0.5, 100, initval=29.6)
        a = pm.Normal("a", 0, 2, shape=2)
        pm.Normal("y", a[0] * pt.sin(phase) + a[1] * pt.cos(phase), 0.3, observed=seen)
    idata = sample(model, init="adapt_diag", chains=2, draws=500)
    for seed in range(4):
        result = check(model, None, idata, random_seed=seed)
        assert gd.regions(result)["period"][0] == pytest.approx(1.035, abs=0.002)
        assert "exchangeable" not in result.reason.item()


@pytest.mark.slow
def test_the_other_turns_of_an_angle_are_no_regions():
    angles = np.random.default_rng(0).vonmises(3.0, 2, 15)
    with pm.Model() as model:
        pm.VonMises("y", pm.VonMises("mean", 0, 0.01), 2, observed=angles)
    idata = sample(model)
    for seed in range(4):
        result = check(model, None, idata, random_seed=seed)
        assert (result.verdict, len(gd.regions(result))) == ("no_trap_found", 1)


@pytest.mark.parametrize(("share", "missed"), [(0.0025, True), (0.008, True), (0.0564, False)])
@pytest.mark.slow
def test_a_brief_excursion_does_not_hide_a_plateau(share, missed):
    times, log_rates = np.array([1, 2, 3, 4, 6, 8.0]), np.linspace(-10, 50, 60_001)
    seen = 1 - np.exp(-1.1 * times)
    with pm.Model() as model:
        rate = pt.exp(pm.Normal("log_rate", 0, 10))
        pm.Normal("y", 1 - pt.exp(-rate * times), 0.105, observed=seen)
    fits = 1 - np.exp(-np.exp(log_rates[:, None]) * times)
    density = stats.norm.pdf(log_rates, 0, 10) * stats.norm.pdf(seen, fits, 0.105).prod(axis=1)
    plateau = log_rates > np.log(10)
    assert density[plateau].sum() / density.sum() == pytest.approx(0.0564, abs=1e-3)
    chances = density * np.where(
        plateau, share / density[plateau].sum(), (1 - share) / density[~plateau].sum()
    )
    draws = np.random.default_rng(0).choice(log_rates, (2, 2000), p=chances)
    result = check(model, None, forged(model, draws), method="restarts")
    assert ("missed_region" in result.causes.item()) == missed


def test_repair_serves_a_mixed_model():
    model, _, idata = run_of(models.far_mode, draws=300, chains=2)
    repaired = gd.repair(idata, model=model, tune=200, **QUIET)
    assert np.mean(np.asarray(repaired["posterior"]["theta"]) > 8) == pytest.approx(0.95, abs=0.03)
    assert mean_of(repaired, "z") == pytest.approx(0.95 * 0.8 + 0.05 * 0.2, abs=0.06)


def _spikes(means):
    """Spike-and-slab priors, and each coefficient's exact chance of being in its spike."""
    with pm.Model() as model:
        b = pm.NormalMixture("b", [0.7, 0.3], [0, 0], [3e-4, 1], shape=len(means), initval=means)
        pm.Normal("y", b, 0.15, observed=means)
    spike = 0.7 * stats.norm.pdf(means, 0, 0.15)
    return model, spike / (spike + 0.3 * stats.norm.pdf(means, 0, np.hypot(1, 0.15)))


@pytest.mark.slow
def test_a_spike_is_found_where_climbs_stop_at_the_run():
    model, chances = _spikes(np.array([0.45, *np.linspace(1, 2, 11)]))
    result = check(model, None, sample(model, init="adapt_diag", chains=2))
    assert result.verdict == "torpid"
    assert gd.regions(result)["mass"][1] == pytest.approx(chances[0], abs=0.03)


@pytest.mark.parametrize(("seen", "width"), [([0.6, 1.5], 3e-4), ([0.5] + [2.0] * 15, 1e-3)])
@pytest.mark.slow
def test_a_spike_that_the_runs_tuning_would_leap_out_of_is_weighed(seen, width):
    with pm.Model() as model:
        b = pm.NormalMixture("b", [0.5, 0.5], [0, 0], [width, 1], shape=len(seen), initval=seen)
        pm.Normal("y", b, 0.2, observed=seen)
    spike, slab = stats.norm.pdf(seen[0], 0, np.hypot([width, 1], 0.2))
    idata = sample(model, init="adapt_diag", chains=2, draws=500)
    # The search alone has to find it.
    idata["sample_stats"]["diverging"].values[:] = False
    for seed in range(3):
        result = check(model, None, idata, random_seed=seed)
        assert "missed_region" in result.causes.item()
        assert gd.regions(result)["mass"][1] == pytest.approx(spike / (spike + slab), rel=0.3)


@pytest.mark.slow
def test_spikes_amid_the_draws_are_found_and_repaired():
    model, chances = _spikes(np.array([0.45, -0.5, 1, 2]))
    idata = sample(model, init="adapt_diag", chains=2)
    assert "gd.repair" in check(model, None, idata).reason.item()
    repaired = gd.repair(idata, model=model, tune=300, random_seed=2, cores=1, progressbar=False)
    shares = (np.abs(np.asarray(repaired["posterior"]["b"])) < 1.5e-3).mean(axis=(0, 1))
    assert shares == pytest.approx(chances, abs=0.03)


def test_repair_keeps_the_regions_that_the_check_found(monkeypatch):
    with pm.Model() as model:
        pm.NormalMixture("x", [0.3, 0.7], [0, 40], 1, initval=0)
    idata = sample(model, chains=2)
    check(model, None, idata)
    monkeypatch.setattr(Starts, "draw", lambda self, count, *_: np.zeros((count, 1)))
    monkeypatch.setattr(Explorer, "look_around", lambda self: None)
    repaired = gd.repair(idata, model=model, tune=300, random_seed=1, cores=1, progressbar=False)
    assert np.mean(np.asarray(repaired["posterior"]["x"]) > 20) == pytest.approx(0.7, abs=0.03)
    with pytest.raises(ValueError, match="mixed by repair"):
        gd.assert_mixing(repaired)


@pytest.mark.slow
def test_two_fits_whose_weights_swap_are_not_called_label_switching():
    data = np.add.outer([-6, 0, 6], stats.norm.ppf(np.linspace(0.02, 0.98, 50))).ravel()
    with pm.Model() as model:
        ordered = pm.distributions.transforms.ordered
        means = pm.Normal("means", 0, 10, shape=2, transform=ordered, initval=[-6, 3])
        pm.NormalMixture("y", pm.Dirichlet("w", np.ones(2)), means, 1, observed=data)
    reason = check(model, None, sample(model, init="adapt_diag", chains=2)).reason.item()
    assert "gd.repair" in reason
    assert "label switching" not in reason


@pytest.mark.slow
def test_hundreds_of_light_summits_are_no_alarm():
    model, modes = multimodal.built(multimodal.healthy_period, 0)
    idata = sample(model, initvals=modes.right, init="adapt_diag", chains=2)
    assert check(model, None, idata).verdict == "no_trap_found"


def test_light_regions_add_up_and_are_all_drawn():
    masses = np.append(1 - 12 * 5e-4, np.full(12, 5e-4))
    with pm.Model() as model:
        pm.NormalMixture("x", masses, 25.0 * np.arange(13), 1, initval=0.0)
    result = check(model, None, sample(model, chains=2))
    assert result.verdict == "torpid"
    total = re.search(r"that makes ([\d.]+)%", result.reason.item())
    assert float(total[1]) == pytest.approx(0.6, rel=0.2)
    with pm.Model() as model:
        pm.NormalMixture("x", [0.2, 0.3, 0.5], [0, 25, 50], 1, initval=0.0)
    idata = sample(model, chains=2, draws=300)
    assert gd.regions(check(model, None, idata))["mass"].tolist() == pytest.approx(
        [0.5, 0.3, 0.2], abs=0.03
    )
    assert len(gd.plot_witness(idata)["x"].patches) == 3


def test_a_funnel_is_weighed_by_its_mass_and_not_its_summit():
    with pm.Model() as model:
        v, x = pm.Flat("v", initval=60.0), pm.Flat("x", shape=4, initval=np.zeros(4))
        funnel = (
            pm.logp(pm.Normal.dist(0, 3), v) + pm.logp(pm.Normal.dist(0, np.exp(v / 2)), x).sum()
        )
        plain = pm.logp(pm.Normal.dist(60, 1), v) + pm.logp(pm.Normal.dist(), x).sum()
        pm.Potential("both", pm.math.logaddexp(funnel, plain - 5))
    result = check(model, None, sample(model, chains=2, draws=500))
    assert "missed_region" in result.causes.item()


def wide_count():
    with pm.Model() as model:
        pm.Mixture("n", [0.9, 0.1], [pm.Poisson.dist(3), pm.Geometric.dist(1e-6)], initval=3)
    return model, None


def wide_real():
    with pm.Model() as model:
        pm.NormalMixture("x", [0.9, 0.1], mu=0, sigma=[1, 1e6])
        return model, pm.Metropolis()


@pytest.mark.parametrize("build", [wide_count, wide_real])
def test_a_wide_component_needs_no_summit(build):
    result = check(*run_of(build, chains=2, draws=2000))
    assert "missed_region" in result.causes.item()
    assert gd.regions(result)["mass"][1] == pytest.approx(0.1, abs=0.04)


class EvenJumps(ArrayStep):
    def __init__(self, vars, model, **_):
        super().__init__([model.rvs_to_values[rv] for rv in vars], [model.compile_logp()])

    def astep(self, point, logp):
        proposal = point._replace(data=point.data + 2 * self.rng.integers(-8, 9, point.data.shape))
        return metrop_select(logp(proposal) - logp(point), proposal, point, self.rng)[0], [{}]


@pytest.mark.slow
def test_a_step_that_keeps_the_parity_of_counts():
    with pm.Model() as model:
        counts = [pm.Poisson(name, 50) for name in "abcd"]
        steps = [EvenJumps([count], model=model) for count in counts]
    result = check(model, steps, sample(model, steps, chains=2, tune=10))
    assert "missed_region" in result.causes.item()


def test_a_region_that_holds_the_chain_only_briefly():
    """The run is a healthy one of the main well alone, as by chance it may be."""
    with pm.Model() as model:
        pm.NormalMixture("x", [0.92, 0.08], [0, 9], [1, 0.3], initval=0.0)
        step = pm.Metropolis(scaling=2.5)
    runs = (
        sample(model, step, chains=2, draws=400, tune=0, random_seed=seed) for seed in range(99)
    )
    idata = next(run for run in runs if np.asarray(run["posterior"]["x"]).max() < 6)
    assert "missed_region" in check(model, step, idata, min_ess=50).causes.item()


@pytest.mark.slow
def test_a_light_leaky_mode_counts_if_it_moves_the_mean():
    """Two outliers under a Cauchy likelihood make a mode with 1.9% of the mass."""
    observed, grid = np.array([-0.2, 0, 0.2, 9, 9.3]), np.linspace(-100, 100, 20_001)
    density = stats.norm.pdf(grid, 0, 50) * stats.cauchy.pdf(observed[:, None], grid).prod(axis=0)
    mass = density[grid > 4.5].sum() / density.sum()
    with pm.Model() as model:
        pm.Cauchy("y", pm.Normal("m", 0, 50), 1, observed=observed)
    runs = [sample(model, chains=2, random_seed=seed) for seed in range(12)]
    runs.sort(key=lambda run: float((run["posterior"]["m"] > 4.5).mean()))
    assert "missed_region" not in check(model, None, runs[-1]).causes.item()
    for seed in range(3):
        result = check(model, None, runs[0], random_seed=seed)
        assert "missed_region" in result.causes.item()
        assert gd.regions(result)["mass"][1] == pytest.approx(mass, rel=0.25)
        assert re.search(r"missed the region around m = [89]\.", result.reason.item())


@pytest.mark.parametrize(("share", "missed"), [(0, True), (0.005, True), (0.03, False)])
@pytest.mark.slow
def test_neither_the_main_modes_tail_nor_a_brush_is_a_visit_to_a_near_mode(share, missed):
    with pm.Model() as model:
        pm.NormalMixture("x", w=[0.97, 0.03], mu=[0, 4.5], sigma=[1, 0.7])
    rng = np.random.default_rng(0)
    main, small = rng.normal(size=(4, 1000)), rng.normal(4.5, 0.7, (4, 1000))
    result = check(
        model, None, forged(model, np.where(rng.random(main.shape) < share, small, main))
    )
    assert ("missed_region" in result.causes.item()) == missed
    assert bool(re.search(r"missed the region around x = 4\.", result.reason.item())) == missed


@pytest.mark.slow
def test_repair_keeps_nuts_in_a_spike_beside_a_slab():
    with pm.Model() as model:
        b = pm.NormalMixture("b", w=[0.5, 0.5], mu=[0, 0], sigma=[0.001, 1], initval=0.5)
        pm.Normal("y", b, 0.2, observed=0.6)
    spike, slab = stats.norm.pdf(0.6, 0, [0.2, np.hypot(1, 0.2)])
    repaired = gd.repair(sample(model, tune=1000), model=model, **QUIET)
    share = float((np.abs(repaired["posterior"]["b"]) < 0.004).mean())
    assert share == pytest.approx(spike / (spike + slab), abs=0.02)


def test_the_regions_of_a_mixture_run_are_drawn_with_its_chains():
    data = np.random.default_rng(0).normal(np.repeat([-12, 0, 14], 30))
    oracle = gd.mixture_gibbs(data, 2, alpha=1, sigma=1, sigma0=10)
    idata = gd.sample_mixture(oracle, 200, tune=20, starts=np.repeat([0, 1, 1], 30), **QUIET)
    assert gd.check_mixing(idata, **QUIET).verdict == "torpid"
    assert gd.regions(idata)["share_of_draws"].tolist()[:2] == [0, 1]
    for name, ax in gd.plot_witness(idata).items():
        assert name == "[mass]" or sum(line.get_marker() == "." for line in ax.lines) == 4
    with pytest.raises(ValueError, match="not of a PyMC model"):
        gd.initvals(idata)


def test_repair_does_not_ignore_initvals_in_silence():
    model, _, idata, _ = missed_by_the_run(multimodal.twins)
    with pytest.raises(TypeError, match="initvals"):
        gd.repair(idata, model=model, initvals={}, **QUIET)


@pytest.mark.slow
def test_a_missed_neck_gets_the_advice_that_works_there():
    seen = stats.norm.ppf(np.linspace(0.015, 0.985, 40), 0, 1.4)
    with pm.Model() as model:
        scale = pm.LogNormal("scale", -4, 5, initval=1)
        pm.Normal("y", pm.Normal("effects", 0, scale, shape=40), 1, observed=seen)
    result = check(model, None, sample(model, chains=2, draws=500), method="restarts")
    assert result.verdict != "no_trap_found"
    assert "non-centred form" in result.reason.item()
