"""Each compiled kernel and each exact matrix against the transitions of the real ``.step``."""

import itertools

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.step_methods import metropolis
from scipy import stats

import pymc_gapdiag as gd
from pymc_gapdiag.oracles.base import Stream
from tests.chains import bounds, holds, poincare_time, relaxation_time

with pm.Model() as BITS:
    a, b = pm.Bernoulli("a", [0.3, 0.6]), pm.Bernoulli("b", 0.5)
    pm.Potential(
        "coupling", 1.2 * a[0] * b - 0.8 * a[1] * b + pt.switch(a.sum() + b > 2, -np.inf, 0)
    )

with pm.Model() as CATEGORIES:
    c, d = pm.Categorical("c", [0.2, 0.3, 0.5]), pm.Categorical("d", [0.1, 0.2, 0.3, 0.4])
    pm.Potential("coupling", 0.9 * pt.eq(c, d))

with pm.Model() as COUNTS:
    n = pm.DiscreteUniform("n", -1, 2, shape=2)
    pm.Potential("tilt", 0.4 * n[0] * n[1] + 0.3 * n[0])

with pm.Model() as SHARES:
    x = pm.Multinomial("x", 3, [0.5, 0.3, 0.2])

STEPS = {
    "binary gibbs": (BITS, lambda: pm.BinaryGibbsMetropolis([a, b])),
    "binary gibbs, fixed order": (
        BITS,
        lambda: pm.BinaryGibbsMetropolis([b, a], order=[2, 0, 1], transit_p=0.55),
    ),
    "binary gibbs, always flips": (BITS, lambda: pm.BinaryGibbsMetropolis([a, b], transit_p=1.0)),
    "binary metropolis": (BITS, lambda: pm.BinaryMetropolis([a, b], scaling=0.6)),
    "metropolis on bits": (BITS, lambda: pm.Metropolis([a, b])),
    "nested compound": (
        BITS,
        lambda: pm.step_methods.CompoundStep(
            [
                pm.step_methods.CompoundStep([pm.BinaryMetropolis([b])]),
                pm.CategoricalGibbsMetropolis([a]),
            ]
        ),
    ),
    "categorical": (CATEGORIES, lambda: pm.CategoricalGibbsMetropolis([c, d])),
    "categorical, fixed order": (
        CATEGORIES,
        lambda: pm.CategoricalGibbsMetropolis([c, d], order=[1, 0]),
    ),
    "proportional": (
        CATEGORIES,
        lambda: pm.CategoricalGibbsMetropolis([c, d], proposal="proportional"),
    ),
    "metropolis, one step": (CATEGORIES, lambda: pm.Metropolis([c, d], blocked=True, scaling=1.4)),
    "metropolis, scales": (
        COUNTS,
        lambda: pm.Metropolis([n], S=np.array([0.5, 2.0]), scaling=[1.5, 0.7]),
    ),
    **{
        law.__name__: (COUNTS, lambda law=law: pm.Metropolis([n], proposal_dist=law, scaling=1.7))
        for law in (
            metropolis.UniformProposal,
            metropolis.CauchyProposal,
            metropolis.LaplaceProposal,
        )
    },
    "metropolis, all at once": (SHARES, lambda: pm.Metropolis([x])),
}


def fit_p_value(matrix, starts, ends):
    """A chi-square test of transitions against a matrix. Impossible ones fail outright."""
    counts = np.zeros_like(matrix)
    np.add.at(counts, (starts, ends), 1)
    expected = counts.sum(axis=1, keepdims=True) * matrix
    assert not counts[expected == 0].any()
    common = expected >= 5
    counts, expected = (
        np.column_stack([each * common, (each * ~common).sum(axis=1)])
        for each in (counts, expected)
    )
    used = expected >= 3
    return stats.chi2.sf(
        ((counts - expected)[used] ** 2 / expected[used]).sum(), used.sum() - len(matrix)
    )


@pytest.fixture(params=STEPS, scope="module")
def case(request):
    model, make = STEPS[request.param]
    with model:
        step = make()
    step.stop_tuning()
    return model, step, gd.from_pymc(model, step)


@pytest.mark.slow
def test_the_real_step_follows_the_exact_matrix(case):
    model, step, oracle = case
    rows = oracle.features(np.arange(oracle.n_states)).astype(np.int64)
    index = {tuple(row): number for number, row in enumerate(rows)}
    template = model.initial_point()
    cuts = np.cumsum([value.size for value in template.values()])[:-1]
    for seed, part in enumerate(pm.step_methods.compound.flatten_steps(step)):
        part.rng = np.random.default_rng(seed)
    starts, ends = np.arange(6000) % len(rows), []
    for start in starts:
        pieces = zip(template.items(), np.split(rows[start], cuts), strict=True)
        point, _ = step.step({name: values.reshape(like.shape) for (name, like), values in pieces})
        ends.append(index[tuple(np.concatenate([np.ravel(point[name]) for name in template]))])
    assert oracle.compiled
    assert fit_p_value(oracle.matrix(), starts, ends) > 1e-4


@pytest.mark.slow
def test_both_kernels_follow_the_exact_matrix(case):
    oracle, stream = case[2], Stream(np.random.default_rng(0))
    starts, lengths = np.arange(300_000) % oracle.n_states, np.array([1, 3])
    on_table = oracle.walk(starts, lengths, stream)
    on_density = [
        oracle.locate(rows)
        for rows in oracle.subject.sampler.walk(oracle.features(starts), lengths, stream)
    ]
    for trace in (on_table, on_density):
        for ends, length in zip(trace, lengths, strict=True):
            assert fit_p_value(np.linalg.matrix_power(oracle.matrix(), length), starts, ends) > 1e-5


def test_what_the_oracle_declares_is_true(case):
    oracle = case[2]
    flow = np.exp(oracle.log_pi)[:, None] * oracle.matrix()
    assert np.allclose(flow.sum(axis=0), flow.sum(axis=1)) == oracle.preserves_target
    assert np.allclose(flow, flow.T) == oracle.reversible
    if oracle.preserves_target:
        np.testing.assert_allclose(
            np.exp(oracle.log_pi)[:, None] * oracle.adjoint().matrix(), flow.T, atol=1e-14
        )


def test_a_shuffled_sweep_is_the_mean_over_orders():
    with BITS:
        fixed = [
            gd.from_pymc(step=pm.BinaryGibbsMetropolis([a, b], order=list(order))).matrix()
            for order in itertools.permutations(range(3))
        ]
        np.testing.assert_allclose(gd.from_pymc().matrix(), np.mean(fixed, axis=0), atol=1e-15)


@pytest.mark.parametrize(
    "name", ["binary gibbs", "binary gibbs, fixed order", "metropolis on bits"]
)
@pytest.mark.parametrize("method", ["ucpi", "flow", "exact"])
def test_bounds_hold_on_real_samplers(name, method):
    model, make = STEPS[name]
    with model:
        oracle = gd.from_pymc(step=make())
    truth = (relaxation_time if oracle.reversible else poincare_time)(oracle.matrix())
    result = bounds(oracle, method=method, budget=10**6)
    assert holds(result, truth)
    assert result.t_rel_upper < 4 * truth


def test_a_step_whose_code_is_unknown_runs_for_real(monkeypatch):
    def astep(self, point, *_):
        return point, [{}]

    monkeypatch.setattr(pm.BinaryGibbsMetropolis, "astep", astep)
    oracle = gd.from_pymc(BITS)
    assert not oracle.compiled
    assert bounds(oracle, draws=20, budget=20_000).verdict == "torpid"


def test_two_categories_in_proportion_run_for_real():
    with BITS:
        assert not gd.from_pymc(
            step=pm.CategoricalGibbsMetropolis([a, b], proposal="proportional")
        ).compiled


def test_a_metropolis_step_that_confuses_its_variables_is_biased():
    """PyMC evaluates the density with the two swapped when they are given out of order."""
    with CATEGORIES:
        assert bounds(gd.from_pymc(step=pm.Metropolis([d, c], blocked=True))).verdict == "biased"


def test_a_step_made_before_the_model_was_finished_is_biased():
    with pm.Model():
        coin = pm.Bernoulli("coin", 0.5)
        step = pm.BinaryGibbsMetropolis([coin])
        pm.Potential("late", 2.0 * coin)
        assert bounds(gd.from_pymc(step=step)).verdict == "biased"


@pytest.mark.parametrize("law", [metropolis.NormalProposal, metropolis.CauchyProposal])
@pytest.mark.parametrize("blocked", [False, True])
@pytest.mark.slow
def test_continuous_metropolis_moves_like_the_real_step(law, blocked):
    with pm.Model():
        pm.Normal("y", pm.Gamma("rate", 3, 2), 0.5, shape=2)
        step = pm.Metropolis(proposal_dist=law, scaling=0.7, blocked=blocked)
        sampler = gd.from_pymc(step=step, grid={"rate": 4}).subject.sampler
    assert sampler.compiled
    stream, start = Stream(np.random.default_rng(0)), np.array([0.3, 2.0, 0.5])
    ours = sampler.step(np.tile(start, (100_000, 1)), stream)
    theirs = sampler.as_it_runs().step(np.tile(start, (5000, 1)), stream)
    for direction in ([1, 0, 0], [0, 1, 0], [0, 0, 1], [2, -1, -1]):
        assert stats.ks_2samp(ours @ direction, theirs @ direction).pvalue > 1e-4
