"""The compiled NUTS and HMC against PyMC's own ``.step``."""

import functools

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numba.core.runtime import _nrt_python, rtsys
from pymc.step_methods.hmc import quadpotential
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from scipy import stats

import pymc_gapdiag as gd
from pymc_gapdiag.adapters.compiled import metric
from pymc_gapdiag.adapters.compiled.compound import Compound
from pymc_gapdiag.adapters.compiled.hamiltonian import Hamiltonian
from pymc_gapdiag.adapters.compiled.metric import Metric
from pymc_gapdiag.adapters.model import graphs
from pymc_gapdiag.adapters.steps import mass_matrix
from pymc_gapdiag.oracles.base import Stream
from pymc_gapdiag.oracles.subject import subject_of
from tests.running import sample

with pm.Model() as FUNNEL:
    pm.Normal("x", 0, pt.exp(pm.Normal("v", 0, 3) / 2), shape=2)

with pm.Model() as WALLED:
    w = pm.Normal("w", 0, [1, 2, 0.3])
    pm.Potential("wall", pt.switch(w[0] + w[1] > -0.5, 0, -np.inf))

with pm.Model() as MIXED:
    z = pm.Bernoulli("z", 0.4)
    a, b = pm.Normal("a", z, shape=2), pm.Normal("b", 0, 2)
    pm.Normal("y", a + b, 0.7, observed=[0.5, 2.0])

COVARIANCE = np.array([[1.0, 0.6, 0.1], [0.6, 3.0, -0.2], [0.1, -0.2, 0.2]])
LOW_RANK = Metric.low_rank(np.array([1.0, 2.0, 0.2]), np.array([[0.6, 0.8, 0]]), np.array([5.0]))
FUNNEL_START, WALLED_START = [-1.5, 0.4, -0.3], [0.2, 0.1, 0.3]

CASES = {
    "funnel": (FUNNEL, FUNNEL_START, lambda: pm.NUTS(step_scale=0.9)),
    "funnel, deep trees": (FUNNEL, [0.5, 1, -1], lambda: pm.NUTS(step_scale=0.3)),
    "funnel, limits": (
        FUNNEL,
        FUNNEL_START,
        lambda: pm.NUTS(step_scale=0.6, max_treedepth=3, Emax=0.3),
    ),
    "wall, diagonal": (
        WALLED,
        WALLED_START,
        lambda: pm.NUTS(scaling=np.array([0.5, 2.0, 8.0]), step_scale=0.6),
    ),
    "wall, dense": (
        WALLED,
        WALLED_START,
        lambda: pm.NUTS(scaling=COVARIANCE, is_cov=True, step_scale=0.6),
    ),
    "wall, precision": (
        WALLED,
        WALLED_START,
        lambda: pm.NUTS(potential=quadpotential.QuadPotentialFullInv(np.linalg.inv(COVARIANCE))),
    ),
    "wall, low rank and jitter": (
        WALLED,
        WALLED_START,
        lambda: pm.NUTS(
            potential=mass_matrix.LowRankPotential(LOW_RANK, "float64"),
            step_rand=mass_matrix.Jitter(0.5),
            step_scale=0.5,
        ),
    ),
    "hmc, funnel": (FUNNEL, FUNNEL_START, lambda: pm.HamiltonianMC(step_scale=0.8, path_length=3)),
    "hmc, wall": (WALLED, WALLED_START, lambda: pm.HamiltonianMC(step_scale=0.6)),
}


def stream(seed=0):
    return Stream(np.random.default_rng(seed))


def assert_same_law(ours, theirs):
    """Along each axis and a few diagonals."""
    rng = np.random.default_rng(0)
    for direction in (*np.eye(ours.shape[1]), *rng.normal(size=(3, ours.shape[1]))):
        assert stats.ks_2samp(ours @ direction, theirs @ direction).pvalue > 1e-4


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_the_next_point_the_tree_and_divergences_have_the_real_steps_law(name):
    model, start, make = CASES[name]
    with model:
        sampler = gd.from_pymc(step=make())
    ours = sampler.kernel.sample(np.tile(start, (50_000, 1)), 1, stream())
    frozen, layout = sampler.updates[0].frozen, sampler.target.layout
    frozen.reset(np.random.default_rng(1))
    with np.errstate(all="ignore"):
        steps = [frozen.step.step(layout.point(np.array(start, float))) for _ in range(2000)]
    assert_same_law(ours.rows[0], np.array([layout.row(point) for point, _ in steps]))
    for own, names in {
        "tree_depth": ["depth"],
        "n_steps": ["tree_size", "n_steps"],
        "acceptance_rate": ["mean_tree_accept", "accept"],
        "diverging": ["diverging"],
    }.items():
        theirs = [next((each[0][k] for k in names if k in each[0]), 0) for _, each in steps]
        assert stats.mannwhitneyu(
            getattr(ours, own)[0] * 1.0, np.array(theirs, float)
        ).pvalue > 1e-4 or not np.any(theirs), own
    assert ours.diverging.any() or name == "funnel, deep trees"


@pytest.mark.parametrize("metric", [Metric.diagonal(np.array([1.0, 2.0, 0.05])), LOW_RANK])
def test_exact_draws_stay_exact(metric):
    """Far more draws than the real step allows, which shows up a fault in any U-turn test."""
    target, rng = gd.from_pymc(WALLED).target, np.random.default_rng(0)
    exact = rng.normal(size=(600_000, 3)) * [1, 2, 0.3]
    starts, others = np.array_split(exact[exact[:, 0] + exact[:, 1] > -0.5], 2)
    kernel = Compound([Hamiltonian.nuts(np.arange(3), metric, 0.45)], target)
    assert_same_law(kernel.walk(starts, np.array([3]), stream())[0], others)


@functools.cache
def compound():
    with MIXED:
        steps = [
            pm.BinaryGibbsMetropolis([z]),
            pm.NUTS([a], step_scale=0.7),
            pm.Metropolis([b], scaling=20.0, tune_interval=20),
        ]
        return subject_of(gd.from_pymc(step=steps)).sampler


def test_a_compound_is_compiled_throughout_and_moves_like_the_real_steps():
    sampler, start = compound(), np.array([1.0, 0.2, -0.5, 1.0])
    assert sampler.compiled
    ours = sampler.step(np.tile(start, (50_000, 1)), stream(), 2)
    assert_same_law(ours, sampler.as_it_runs().step(np.tile(start, (1000, 1)), stream(), 2))


def test_a_warm_up_reaches_the_real_steps_tuning():
    with FUNNEL:
        step = pm.NUTS(max_treedepth=4, early_max_treedepth=3)
    sampler, start = gd.from_pymc(FUNNEL, step), np.array(FUNNEL_START)
    tuned = [sampler.kernel.tuned(start, 110, stream(seed))[0][0] for seed in range(400)]
    theirs = []
    for seed in range(40):
        frozen = sampler.updates[0].frozen
        frozen.start_tuning(np.random.default_rng(seed), 110)
        sampler.drive([frozen], start[None], np.array([110]), stream())
        scales = np.sqrt(frozen.step.potential.velocity(np.ones(3)))
        theirs.append([frozen.step.step_adapt.current(False), *scales])
    ours = [[each.step_size, *each.metric.scale] for each in tuned]
    assert_same_law(np.log(ours), np.log(theirs))


@pytest.mark.parametrize("size", [2, 64], ids=["whole density", "independent sites"])
def test_metropolis_is_tuned_like_the_real_step(size):
    with pm.Model():
        step = pm.Metropolis([pm.Binomial("n", np.resize([3, 400], size), 0.5)], tune_interval=10)
        oracle = gd.from_pymc(step=step)
    sampler = subject_of(oracle).sampler
    start, frozen = sampler.target.anchor, sampler.updates[0].frozen
    ours = [sampler.kernel.tuned(start, 61, stream(seed))[0][0].settings for seed in range(100)]
    theirs = []
    for seed in range(256 // size):
        frozen.start_tuning(np.random.default_rng(seed), 61)
        sampler.drive([frozen], start[None], np.array([61]), stream())
        theirs.append(frozen.step.scaling)
    assert_same_law(*(np.log(each).round(6).reshape(-1, 2) for each in (ours, theirs)))


def test_how_a_walk_is_cut_changes_nothing():
    sampler, start, lengths = compound(), np.array([[1.0, 0.2, -0.5, 1.0]]), np.array([50, 300])
    kernels = [Compound(sampler.kernel.stages, sampler.target) for _ in range(2)]
    kernels[1].walk(start, np.array([5000]), stream())
    in_legs, at_once = (each.walk(start, lengths, stream(), adapt=True) for each in kernels)
    assert np.array_equal(in_legs, at_once)


def test_chains_on_one_stream_meet_though_their_trees_differ():
    kernel, starts = compound().kernel, ([1.0, 6, -5, 1], [0.0, 0.1, 1, 1])
    # Without the Metropolis step, whose shared jumps keep their distance.
    nuts = Compound(kernel.stages[:2], kernel.target)
    first, second = (nuts.sample(np.array([each]), 300, stream()) for each in starts)
    assert np.any(first.n_steps != second.n_steps)
    assert np.allclose(first.rows[-1], second.rows[-1], atol=1e-8)


def test_the_gradient_covers_the_whole_row_and_leaks_nothing():
    density, rows = compound().target.density, np.tile([1.0, 0.2, -0.5, 1.0], (1000, 1))
    values, gradients = density.gradients(rows)
    shifts = 1e-6 * np.eye(4)[1:]
    assert gradients[0] == pytest.approx(
        [0, *(density(rows[:3] + shifts) - values[0]) / 1e-6], 1e-4
    )
    _nrt_python.memsys_enable_stats()
    try:
        before = rtsys.get_allocation_stats()
        density.gradients(rows)
        after = rtsys.get_allocation_stats()
    finally:
        _nrt_python.memsys_disable_stats()
    assert after.alloc - before.alloc == after.free - before.free >= len(rows)


def test_a_model_is_compiled_once_until_its_data_change(monkeypatch):
    compiled, compile_graph = [], graphs.compile_graph
    monkeypatch.setattr(graphs, "compile_graph", lambda *a: compiled.append(a) or compile_graph(*a))
    with pm.Model() as model:
        pm.Normal("x", pm.Data("centre", 0.0))

    def mean(oracle):
        return oracle.step(np.zeros((500, 1)), stream(), 40).mean()

    first, second = gd.from_pymc(model), gd.from_pymc(model)
    assert mean(first) == mean(second)
    assert len(compiled) == 1
    pm.set_data({"centre": 5.0}, model=model)
    assert mean(gd.from_pymc(model)) == pytest.approx(5, abs=0.3)
    assert mean(cloudpickle.loads(cloudpickle.dumps(first))) == mean(first)


def test_a_step_of_another_density_runs_for_real():
    with pm.Model():
        x = pm.Normal("x")
        step = pm.NUTS()
        pm.Potential("late", 2 * x)
        oracle = gd.from_pymc(step=step)
    assert not oracle.compiled
    assert abs(oracle.step(np.zeros((100, 1)), stream(), 3).mean()) < 0.5


class Doubled(Op):
    def make_node(self, x):
        return Apply(self, [x], [x.type()])

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.asarray(2 * inputs[0])

    def grad(self, inputs, gradients):
        return [2 * gradients[0]]


@pytest.mark.filterwarnings("ignore")
def test_a_graph_without_a_numba_form_runs_for_real():
    with pm.Model():
        pm.Normal("y", Doubled()(pm.Normal("x", pm.Bernoulli("z", 0.5))), 0.5, observed=8.0)
        oracle = gd.from_pymc()
    sampler = subject_of(oracle).sampler
    assert not sampler.compiled
    assert sampler.step(np.zeros((20, 2)), stream(), 10)[:, 1].mean() == pytest.approx(3.8, abs=0.3)


@pytest.mark.parametrize("recorded", [["step_size"], []], ids=["numpyro", "blackjax"])
def test_a_stand_in_has_the_recorded_acceptance_and_depth(recorded):
    with pm.Model() as model:
        pm.Normal("x", 0, [0.01, 1, 30])
    idata = sample(model, pm.NUTS(model=model, target_accept=0.97), chains=1, draws=300)
    idata["posterior"].attrs["inference_library"] = "numpyro" if recorded else "blackjax"
    statistics = idata["sample_stats"]
    statistics["step_size"] = statistics["step_size_bar"]
    for name in {"step_size", "step_size_bar"} - set(recorded):
        del statistics[name]
    sampler = gd.from_pymc(model, idata=idata)
    draws = sampler.kernel.sample(sampler.target.run[0], 5, stream())

    def recorded_mean(name):
        return float(statistics[name].mean())

    assert draws.acceptance_rate.mean() == pytest.approx(recorded_mean("acceptance_rate"), 0.03)
    assert draws.tree_depth.mean() == pytest.approx(recorded_mean("tree_depth"), abs=0.5)


def test_the_low_rank_estimate_finds_a_normals_long_direction():
    rng, along = np.random.default_rng(0), np.full(20, 20**-0.5)
    covariance = np.eye(20) + 400 * np.outer(along, along)
    draws = rng.multivariate_normal(np.zeros(20), covariance, 200)
    found = metric.fisher_low_rank(draws, -draws @ np.linalg.inv(covariance), 1e-5, 2)
    inverse_mass = [
        mass_matrix.LowRankPotential(found, float).velocity(each) for each in np.eye(20)
    ]
    ratios = np.linalg.eigvals(np.linalg.solve(covariance, inverse_mass)).real
    assert 0.5 <= ratios.min() <= ratios.max() <= 2
