"""What we assume of PyMC's source, where it could lead to another chain than the one that ran."""

import time

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt
import pytest
from pymc.step_methods import CompoundStep, metropolis
from pymc.step_methods.arraystep import ArrayStep, metrop_select
from scipy.sparse.linalg import LinearOperator, eigsh
from scipy.special import softmax

import pymc_gapdiag as gd
from pymc_gapdiag.adapters.model import support
from pymc_gapdiag.oracles.base import Stream
from tests.chains import bounds, holds, poincare_time
from tests.running import check, sample


class RandomWalk(ArrayStep):
    """It grows its scale while it tunes, and resets it for each chain as PyMC 6 asks."""

    def __init__(self, vars, model, **_):
        super().__init__([model.rvs_to_values[each] for each in vars], [model.compile_logp()])
        self.tune, self.scale = True, 0.15

    def setup_chain(self, rng, tune, draws):
        super().setup_chain(rng, tune, draws)
        self.scale = 0.15

    def astep(self, point, logp):
        jump = self.scale * self.rng.normal(size=point.data.shape)
        jump = np.rint(jump).astype(int) if point.data.dtype.kind == "i" else jump
        self.scale = min(1.02 * self.scale, 4.0) if self.tune else self.scale
        proposal = point._replace(data=point.data + jump)
        return metrop_select(logp(proposal) - logp(point), proposal, point, self.rng)[0], [{}]


def test_a_step_that_never_tuned_is_not_tuned_for_it():
    with pm.Model() as model:
        counts, _ = pm.Binomial("counts", 6, 0.5, shape=2), pm.Bernoulli("coin", 0.5)
        step = pm.Metropolis([counts], scaling=np.array([0.13, 4.0]), tune=False)
    truth = poincare_time(gd.from_pymc(model, step).matrix())
    result = check(model, step, sample(model, step, draws=200, chains=2))
    assert truth > 1e4
    assert holds(result, truth)
    assert result.verdict == "torpid"


def test_a_step_that_sampled_here_holds_its_last_chains_scales():
    with pm.Model() as model:
        step = pm.Metropolis([pm.Binomial("counts", [30, 2], 0.5)])
    idata = sample(model, step, draws=200, chains=1)
    truth = bounds(gd.from_pymc(model, step), method="exact").t_rel_upper.item()
    assert holds(check(model, step, idata, method="exact"), truth)


@pytest.mark.parametrize("cores", [1, 2])
@pytest.mark.slow
def test_seeding_a_users_step_does_not_wipe_its_tuning(cores):
    with pm.Model() as model:
        step = RandomWalk([pm.Binomial("n", 6, 0.5)], model=model)
    idata = sample(model, step, draws=300, chains=2, cores=cores)
    assert check(model, step, idata, budget=20_000).t_rel_core_upper < 20  # over 500 untuned


def test_nuts_may_be_followed_by_a_users_step():
    with pm.Model() as model:
        a, b = pm.Normal("a"), pm.Normal("b")
        steps = [pm.NUTS([a]), RandomWalk([b], model=model)]
    idata = sample(model, steps, draws=100, tune=200, chains=1)
    assert gd.from_pymc(model, steps, idata=idata).name == "NUTS + RandomWalk"


def test_a_step_size_that_was_tuned_for_a_dense_mass_matrix():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x"), 0.03)
    idata = sample(model, init="jitter+adapt_full", nuts_sampler="pymc", chains=1, draws=300)
    oracle = gd.from_pymc(model, idata=idata)
    starts = oracle.subject.run[0, :100]
    ends = oracle.step(starts, Stream(np.random.default_rng(0)))
    assert np.corrcoef(starts[:, 0], ends[:, 0])[0, 1] < 0.6
    assert check(model, None, idata, min_ess=50).verdict == "no_trap_found"


def poincare_time_of_sweeps(sites, coupling, sweeps):
    states = np.arange(2**sites)
    logp = coupling * (2.0 * np.bitwise_count(states) - sites) ** 2
    root = np.sqrt(softmax(logp))
    flips = [states ^ 1 << site for site in range(sites)]
    updates = [(other, 0.8 * np.exp(np.minimum(logp[other] - logp, 0))) for other in flips]

    def swept(function, order):
        for other, chance in sweeps * order:
            function = function + chance * (function[other] - function)
        return function

    def symmetric(vector):
        both = swept(vector / root, updates) + swept(vector / root, updates[::-1])
        return root * (both / 2 - root @ vector)

    operator = LinearOperator((len(states),) * 2, symmetric)
    return 1 / (1 - eigsh(operator, k=1, which="LA", v0=states / 1.0)[0][0])


def test_a_thinned_runs_search_is_reported_in_thinned_steps():
    with pm.Model() as model:
        spins = pm.Bernoulli("spins", 0.5, shape=14)
        pm.Potential("agree", 0.104 * (2 * spins - 1).sum() ** 2)
        step = pm.BinaryGibbsMetropolis([spins], order=list(range(14)))
    starts = [{"spins": np.full(14, side)} for side in (0, 1)]
    idata = sample(model, step, draws=4000, tune=10, chains=2, initvals=starts)
    result = check(model, step, idata.isel(draw=slice(None, None, 20)), budget=1_000_000)
    assert result.verdict == "torpid"
    assert result.n_starts > 0
    truth = poincare_time_of_sweeps(14, 0.104, 20)
    assert 200 <= result.t_mix_lower <= truth  # two wells mix in about ln 2 times that
    assert holds(result, truth)


def test_categories_along_any_named_dimension():
    with pm.Model(coords={"item": range(2), "category": range(4)}):
        chances = pmd.as_xtensor(np.full((4, 2), 0.25), dims=("category", "item"))
        pmd.Categorical("c", p=chances, core_dims="category")
        assert gd.from_pymc().n_states == 16


def test_named_dimensions_with_a_transform():
    with pm.Model(coords={"item": range(2)}):
        pmd.Normal("x", 0, pmd.HalfNormal("scale"), dims="item")
        features = gd.from_pymc().features(np.array([[np.log(3), 1, 2]]))
    assert features[0] == pytest.approx([3, 1, 2])


@pytest.mark.filterwarnings("ignore:Data in y contains missing values")
def test_imputed_values_have_the_limits_of_their_own_entries():
    seen = np.array([[1, np.nan], [0, np.nan], [1, 4]])
    with pm.Model():
        pm.Truncated("y", pm.Binomial.dist(9, 0.5), upper=np.array([2, 9]), observed=seen)
        assert gd.from_pymc().n_states == 100


def test_limits_that_the_density_belies_are_dropped(monkeypatch):
    monkeypatch.setattr(support._Reader, "range_of", lambda *_: (2, 4))
    with pm.Model():
        pm.Binomial("n", 6, 0.5)
        assert gd.from_pymc().n_states == 7


@pytest.mark.parametrize("kind", [pm.BinaryGibbsMetropolis, pm.Metropolis])
def test_a_late_potential_on_one_state_is_noticed(kind):
    with pm.Model():
        coins = pm.Bernoulli("coins", 0.5, shape=10)
        step = kind([coins])
        pm.Potential("late", 6.0 * pt.eq(coins.sum(), 10))
        assert bounds(gd.from_pymc(step=step)).verdict == "biased"


def test_a_step_that_counted_fewer_categories_runs_for_real():
    with pm.Model():
        step = pm.CategoricalGibbsMetropolis([pm.Categorical("c", pm.Data("p", np.ones(3) / 3))])
        pm.set_data({"p": np.ones(4) / 4})
        assert bounds(gd.from_pymc(step=step)).verdict == "biased"


def test_a_version_that_lacks_a_helper_runs_for_real(monkeypatch):
    monkeypatch.delattr(metropolis, "sample_except")
    with pm.Model():
        pm.Bernoulli("coin", 0.3)
        assert not gd.from_pymc().compiled


def test_a_compound_of_another_version_stays_whole(monkeypatch):
    with pm.Model():
        coins = [pm.Bernoulli(name, 0.5) for name in "ab"]
        steps = [pm.BinaryGibbsMetropolis([coin]) for coin in coins]
        assert gd.from_pymc(step=steps).compiled
        monkeypatch.setattr(CompoundStep, "step", lambda self, point: self.methods[0].step(point))
        assert bounds(gd.from_pymc(step=steps), draws=20, budget=20_000).verdict == "torpid"


@pytest.mark.parametrize("kind", [pm.Metropolis, pm.Slice, pm.NUTS, pm.HamiltonianMC])
def test_only_known_code_is_held_to_be_reversible(kind):
    with pm.Model():
        step = kind([pm.Normal("x")])
        assert gd.from_pymc(step=step).reversible
        step.astep = lambda point: (point._replace(data=point.data + 1), [{}])
        assert not gd.from_pymc(step=step).reversible


def test_a_step_with_its_tuning_off_is_held_against_the_last_chain():
    with pm.Model() as model:
        count = pm.Binomial("n", 6, 0.5)
        ran, other = RandomWalk([count], model=model), RandomWalk([count], model=model)
    other.tune = False
    with pytest.raises(ValueError, match="were not made by RandomWalk"):
        gd.from_pymc(model, other, idata=sample(model, ran, draws=300, chains=2))


def test_tuning_that_the_time_limit_cuts_short_is_said():
    with pm.Model() as model:
        pm.Binomial("n", [4, 200], 0.5), pm.Bernoulli("coin", 0.5)
    result = check(model, None, sample(model, draws=20, tune=300, chains=1), max_time=1e-6)
    assert "cut that tuning to 0 of 300 steps" in result.reason.item()
    assert result.verdict == "unconverged"


class TunesRarely(RandomWalk):
    """It hardly moves until its hundredth step of tuning."""

    def setup_chain(self, rng, tune, draws):
        super().setup_chain(rng, tune, draws)
        self.calls = 0

    def astep(self, point, logp):
        tune, self.tune = self.tune, False
        moved = super().astep(point, logp)
        self.tune, self.calls = tune, getattr(self, "calls", 0) + tune
        self.scale = 2.0 if tune and self.calls >= 100 else self.scale
        return moved


@pytest.mark.slow
def test_tuning_that_was_cut_before_it_began_to_act_is_not_called_exact():
    with pm.Model() as model:
        step = TunesRarely([pm.Binomial("n", 6, 0.5)], model=model)
    result = check(model, step, sample(model, step, draws=300, chains=2, cores=2), budget=1000)
    assert result.attrs["tuning"] == "TunesRarely tuned again"
    assert result.attrs["tuning_cut_to"].endswith("of 500 steps")


@pytest.mark.slow
def test_a_half_tuned_copy_raises_no_alarm():
    with pm.Model() as model:
        pm.Binomial("n", [2, 400], 0.5)
    idata = sample(model, draws=3000, tune=2000, chains=2)
    cut, whole = (check(model, None, idata, method="exact", budget=each) for each in (100, None))
    assert cut.t_rel_core_lower > 3 * whole.t_rel_core_upper
    assert (cut.verdict, whole.verdict) == ("inconclusive", "rapid")


@pytest.mark.parametrize("placeholder", [None, 0.0])
@pytest.mark.parametrize("tune", [True, False])
def test_what_the_seeding_hook_fills_in_is_kept(placeholder, tune):
    class FilledIn(RandomWalk):
        def setup_chain(self, rng, *sizes):
            self.set_rng(rng)

        def set_rng(self, rng):
            self.rng, self.scale = rng, 2.0

    with pm.Model() as model:
        step = FilledIn([pm.Binomial("n", 6, 0.5)], model=model)
    step.scale, step.tune, step.labels = placeholder, tune, np.array(["a", "b"])
    assert bounds(gd.from_pymc(model, step), budget=10_000).t_rel_upper < 20


def test_our_own_run_is_judged_by_the_step_that_made_it():
    with pm.Model() as model:
        step = RandomWalk([pm.Binomial("n", 6, 0.5)], model=model)
    step.tune = False  # on one core PyMC tunes it all the same
    result = check(model, step, None, chains=2, budget=20_000)
    assert result.t_rel_core_upper < 20  # over 500 untuned
    assert step.scale == 0.15


def test_a_density_may_raise_beyond_a_variables_range():
    heights = {0: 0.0, 1: 1.0, 2: 0.5}

    class LookUp(pt.Op):
        itypes, otypes = (pt.lscalar,), (pt.dscalar,)

        def perform(self, node, inputs, outputs):
            outputs[0][0] = np.array(heights[int(inputs[0])])

    with pm.Model() as model:
        label = pm.Categorical("label", np.ones(3) / 3)
        pm.Potential("height", LookUp()(label))
    oracle = gd.from_pymc(model, pm.CategoricalGibbsMetropolis([label], model=model))
    np.testing.assert_allclose(np.exp(oracle.log_pi), softmax(list(heights.values())))


def test_a_slow_steps_pace_changes_no_result():
    class Dawdling(RandomWalk):
        pause = 0.0

        def astep(self, point, logp):
            time.sleep(Dawdling.pause)
            return super().astep(point, logp)

    with pm.Model() as model:
        step = Dawdling([pm.Binomial("n", 6, 0.5)], model=model)
    idata = sample(model, step, draws=20, chains=1)
    quick = check(model, step, idata, budget=1000)
    Dawdling.pause = 0.003
    assert check(model, step, idata, budget=1000).equals(quick)
