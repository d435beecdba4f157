"""Each side of a coupled PyMC sampler, alone, against the plain chain."""

import itertools

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.step_methods import metropolis

import pymc_gapdiag as gd
from pymc_gapdiag.oracles.base import Stream
from tests import models
from tests.adapters.compiled.test_kernels import STEPS
from tests.coupled import assert_rows_of, assert_same_laws, ends_of_pairs


@pytest.mark.parametrize("name", [name for name in STEPS if "proportional" not in name])
def test_each_side_has_the_exact_row(name):
    model, make = STEPS[name]
    with model:
        oracle = gd.from_pymc(model, make())
    matrix, last = np.asarray(oracle.matrix()), oracle.n_states - 1
    for pair in [(0, last), (last // 2, 1), (2, 2)]:
        assert_rows_of(matrix, oracle, pair)


def _sampler(model, step=None, **options):
    return gd.from_pymc(model, step, **options).subject.sampler


def _rows(sampler, *points):
    layout = sampler.target.layout
    return np.array([layout.row(layout.point(layout.initial) | each) for each in points], float)


with pm.Model() as PLANE:
    xy = pm.Normal("xy", shape=2)
    pm.Potential("tie", -((xy[0] - xy[1] ** 2) ** 2))


@pytest.mark.parametrize("law", ["Normal", "Uniform", "Cauchy", "Laplace"])
def test_reflected_walks_keep_their_law_and_meet(law):
    proposal = getattr(metropolis, f"{law}Proposal")
    sampler = _sampler(PLANE, pm.Metropolis([xy], proposal_dist=proposal, model=PLANE))
    pair = np.array([[0.0, 0.3], [0.7, -0.4]])
    assert_same_laws(sampler, pair)
    ends = ends_of_pairs(sampler, pair, 200, steps=60)
    assert np.mean(np.all(ends[:, 0] == ends[:, 1], axis=1)) > 0.9


def test_labels_beside_nuts():
    data = np.linspace(-2, 2, 64)
    with pm.Model() as model:
        z = pm.Categorical("z", [0.2, 0.3, 0.5], shape=64)
        n = pm.Poisson("n", 3, shape=64)
        pm.Normal("y", pm.Normal("mu", [-1, 0, 1], 0.3)[z] + 0.1 * n, 1, observed=data)
    sampler = _sampler(model)
    assert sum(bool(stage.independent) for stage in sampler.stages) == 2
    other = {"z": np.arange(64) % 3, "n": np.arange(64) % 5, "mu": np.array([-1.3, 0.2, 0.8])}
    assert_same_laws(sampler, _rows(sampler, {}, other), count=3000)


def test_a_users_step():
    sampler = _sampler(*models.bivariate_gibbs(0.8))
    pair = np.array([[2.0, 0.0], [-1.0, 1.0]])
    assert_same_laws(sampler, pair, count=600)
    ends = ends_of_pairs(sampler, pair, 20)
    assert ends[:, 0, 0] - ends[:, 1, 0] == pytest.approx(3 * 0.8**2)


def test_exchangeable_labels_are_matched_and_never_renamed():
    with pm.Model() as model:
        z = pm.Categorical("z", np.full(3, 1 / 3), shape=6)
        sides = np.outer(*[[1, 1, 1, -1, -1, -1]] * 2)
        pm.Potential("clusters", 0.4 * (sides * pt.eq(z[:, None], z)).sum())
    sampler = _sampler(model, exchangeable=["z"])
    assert_same_laws(sampler, np.array([[0, 0, 0, 1, 1, 2], [2, 2, 1, 0, 0, 0]], float))
    for names in itertools.permutations(range(3)):
        labels = np.array([0, 0, 2, 1, 1, 1])
        ends = ends_of_pairs(sampler, np.array([labels, np.take(names, labels)], float), 50)
        assert np.array_equal(np.take(names, ends[:, 0].astype(int)), ends[:, 1])


def test_the_memo_changes_no_result():
    model = models.diabetes()[0]
    pairs = np.random.default_rng(0).integers(2, size=(40, 2, 10)).astype(float)
    sampler = _sampler(model)
    cold, warm = (sampler.coupled_step(pairs, 5, Stream(np.random.default_rng(1))) for _ in "ab")
    assert np.array_equal(cold, warm)
