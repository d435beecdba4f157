import math
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pymc_gapdiag as gd
from pymc_gapdiag.mixture import kernel
from pymc_gapdiag.mixture import rows as rows_module
from pymc_gapdiag.oracles.base import Stream

from . import brute
from .brute import QUIET, SETTINGS, points, small

SHAPES = [(4, 3, 2), (5, 2, 1), (3, 5, 3), (1, 2, 1), (3, 1, 2)]


def stream(seed=0):
    return Stream(np.random.default_rng(seed))


@pytest.mark.parametrize(("n", "k", "d"), SHAPES)
def test_rows_law_and_lumping_match_brute_force(n, k, d):
    data = points(n, d)
    rows, heights, matrix = brute.labelled_chain(data, k)
    labelled = gd.mixture_gibbs(data, k, projected=False, **SETTINGS)
    np.testing.assert_array_equal(labelled.rows_of(np.arange(k**n)), rows)
    np.testing.assert_allclose(labelled.subject.sampler.log_density(rows), heights)
    np.testing.assert_allclose(labelled.log_pi, special.log_softmax(heights), atol=1e-10)
    np.testing.assert_allclose(labelled.matrix().toarray(), matrix, atol=1e-12)

    partitions, member = brute.lumping(rows)
    projected = gd.mixture_gibbs(data, k, **SETTINGS)
    np.testing.assert_array_equal(projected.rows_of(np.arange(projected.n_states)), partitions)
    np.testing.assert_allclose(
        projected.subject.sampler.log_density(partitions), np.log(np.exp(heights) @ member)
    )
    lumped = projected.matrix().toarray()
    np.testing.assert_allclose(member @ lumped, matrix @ member, atol=1e-12)
    assert np.linalg.eigvals(lumped).real.min() > -1e-12


@pytest.mark.parametrize("projected", [True, False])
@pytest.mark.parametrize(("n", "k"), [(5, 3), (3, 6)])
def test_walks_follow_the_matrix(n, k, projected):
    oracle, paths, lengths = small(n, k, projected), 40_000, np.array([1, 7])
    starts = np.full(paths, oracle.n_states // 2)
    on_rows = oracle.subject.sampler.walk(oracle.rows_of(starts), lengths, stream())
    for trace in (oracle.walk(starts, lengths, stream()), map(oracle.states_of, on_rows)):
        for length, ends in zip(lengths, trace, strict=True):
            law = np.linalg.matrix_power(oracle.matrix().toarray(), length)[starts[0]]
            counts = np.bincount(ends, minlength=len(law))
            assert np.all(counts <= stats.binom.isf(1e-7, paths, law))
            assert np.all(counts >= stats.binom.ppf(1e-7, paths, law))


def test_a_rare_move_keeps_its_chance():
    """It lies in the part of the unit interval where the kernel's shortcut does not apply."""
    oracle = gd.mixture_gibbs([-3.8, 3.8], 2, alpha=1, sigma=1, sigma0=10)
    chance, paths = oracle.matrix()[1, 0], 4_000_000
    assert 2e-6 < chance < math.exp(-12) * 3
    ends = oracle.subject.sampler.step(np.tile(np.int8([0, 1]), (paths, 1)), stream())
    assert stats.binomtest(int(np.sum(ends[:, 1] == 0)), paths, chance).pvalue > 1e-4


def test_a_large_listed_space_walks_through_its_rows():
    oracle = small(12, 3)
    starts, lengths = np.arange(0, oracle.n_states, 997), np.array([2, 30])
    expected = oracle.subject.sampler.walk(oracle.rows_of(starts), lengths, stream())
    np.testing.assert_array_equal(
        oracle.rows_of(oracle.walk(starts, lengths, stream())[1]), expected[1]
    )


@pytest.mark.parametrize(
    ("n", "k", "projected", "count"),
    [
        (8, 8, True, 4140),
        (6, 10**9, True, 203),
        (7, 4, False, 4**7),
        (1000, 1, True, 1),
        (12, 12, True, None),
        (23, 2, False, None),
        (16, 2**8, False, None),
        (64, 2, True, None),
    ],
)
def test_states_are_counted_exactly(n, k, projected, count):
    assert small(n, k, projected).n_states == count


def test_unlikely_moves_are_lumped_without_losing_flow(monkeypatch):
    oracle = small(40, 3)
    states = oracle.dispersed_starts(4, np.random.default_rng(0))
    every = oracle.moves(states)
    monkeypatch.setattr(rows_module, "_MOVE_LABELS", 40 * 5)
    few = oracle.moves(states)
    assert len(few.source) == 4 * 6
    assert np.sum(oracle.log_density(few.target) == -np.inf) == 4
    np.testing.assert_allclose(
        *(np.bincount(moves.source, np.exp(moves.log_chance)) for moves in (few, every))
    )


def test_equal_streams_couple_chains():
    data = np.repeat([-5.0, 5.0], 30) + points(60, 1)[:, 0] / 3
    oracle = gd.mixture_gibbs(data, 2, **SETTINGS)
    starts = oracle.states_of(np.random.default_rng(0).integers(2, size=(2, 60)))
    first, second = (oracle.step(start[None], stream(), 6000) for start in starts)
    np.testing.assert_array_equal(first, second)


def test_running_sums_do_not_drift():
    oracle = gd.mixture_gibbs(points(50), 3, alpha=50, sigma=3, sigma0=0.1, projected=False)
    mixture, clusters = oracle.mixture, kernel.Clusters.blank(oracle.mixture)
    trace = np.zeros((1, 1, 50), dtype=np.int8)
    kernel.walk(mixture, clusters, trace[0].copy(), np.array([3_000_000]), np.uint64(1), trace)
    exact = [[math.fsum(axis) for axis in mixture.points[trace[0, 0] == j].T] for j in range(3)]
    np.testing.assert_array_equal(clusters.sums + clusters.residues, exact)


def test_features_ignore_labels_and_tell_equal_sizes_apart():
    oracle = gd.prism_theorem(10, 8, alpha=1, sigma=1, sigma0=10).oracle
    rows = np.repeat([[0, 1, 2, 2, 2, 2], [1, 2, 0, 0, 0, 0], [2, 2, 2, 0, 1, 2]], 10, axis=1)
    first, relabelled, other = oracle.features(rows)
    assert len(first) == len(oracle.feature_names)
    np.testing.assert_array_equal(first, relabelled)
    np.testing.assert_array_equal(first[:4], [3, 40, 10, 10])
    np.testing.assert_array_equal(first[:4], other[:4])
    assert np.any(first != other)


@pytest.mark.parametrize("convert", [np.ndarray.tolist, pd.DataFrame, np.asfortranarray])
def test_containers_of_data(convert):
    oracle = gd.mixture_gibbs(convert(points(5)), 3, **SETTINGS)
    np.testing.assert_array_equal(oracle.log_pi, small().log_pi)


@pytest.mark.parametrize("sigma0", [1e9, 1e12])
def test_data_far_from_the_origin(sigma0):
    values = 1e9 + 4 * points(5, 1)[:, 0]
    oracle = gd.mixture_gibbs(values, 2, alpha=1, sigma=1, sigma0=sigma0, projected=False)
    expected = brute.rational_log_pi(values, oracle.rows_of(np.arange(32)), sigma0)
    np.testing.assert_allclose(oracle.log_pi, expected, atol=1e-9)
    log_flow = expected[:, None] + np.log(oracle.matrix().toarray() + np.finfo(float).tiny)
    possible = oracle.matrix().toarray() > 0
    np.testing.assert_allclose(log_flow[possible], log_flow.T[possible], atol=1e-5)


@pytest.mark.parametrize(
    ("data", "k", "sigma0"),
    [
        (np.zeros(6), 3, 1),
        (np.ones((40, 2)), 3, 1),
        (points(30), 200, 1),
        (points(30), 10**12, 1),
        (points(30), 1, 1),
        ([2.5], 4, 1),
        (1e9 + points(6), 2, 1),
        (1e9 + points(40), 2, 1),
        (1e9 + points(40) / 3, 2, 1e9),
    ],
    ids=[
        "same",
        "many same",
        "k > n",
        "huge k",
        "k = 1",
        "n = 1",
        "far, listed",
        "far, rows",
        "vague",
    ],
)
@pytest.mark.slow
def test_edge_cases_run_and_are_checked(data, k, sigma0):
    oracle = gd.mixture_gibbs(data, k, alpha=1, sigma=1, sigma0=sigma0)
    idata = gd.sample_mixture(oracle, 200, tune=50, chains=2, **QUIET)
    assert np.isfinite(idata["posterior"]["log_density"]).all()
    result = gd.check_mixing(idata, min_ess=10, **QUIET)
    assert result["verdict"].item() in ("rapid", "no_trap_found", "inconclusive")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"data": [0, np.nan]}, "NaN at point 1"),
        ({"data": [[0, 1], [np.inf, 0]]}, "infinite value at point 1"),
        ({"data": []}, "empty"),
        ({"data": np.empty((3, 0))}, "empty"),
        ({"data": 3.0}, "shape"),
        ({"data": np.zeros((2, 2, 2))}, "shape"),
        ({"data": [[1, 2], [3]]}, "regular array"),
        ({"data": pd.DataFrame({"name": ["a", "b"]})}, "real numbers"),
        ({"data": np.ma.masked_equal([1, 2], 2)}, "masked"),
        ({"data": [1e200, 0]}, "times sigma"),
        ({"k": 0}, "k must"),
        ({"k": 2.5}, "k must"),
        ({"k": 10**9, "projected": False}, "k can be at most"),
        ({"alpha": 0}, "alpha must"),
        ({"sigma": -1}, "sigma must"),
        ({"sigma0": np.nan}, "sigma0 must"),
        ({"sigma0": 1e200}, "differ by"),
        ({"projected": "no"}, "projected must"),
    ],
)
def test_bad_input_names_its_cause(change, cause):
    with pytest.raises(ValueError, match=cause):
        gd.mixture_gibbs(**{"data": [0.0, 1.0], "k": 2, **SETTINGS, **change})


def test_bad_states_never_reach_compiled_code():
    oracle = small()
    with pytest.raises(ValueError, match="indices from 0 to 40"):
        oracle.step(np.array([41]), stream())
    with pytest.raises(ValueError, match="from 0 to 2"):
        oracle.subject.sampler.step(np.array([[0, 1, 2, 3, 0]]), stream())


def test_an_oracle_can_be_sent_to_a_worker():
    oracle, starts = small(), np.arange(41)
    copy = pickle.loads(pickle.dumps(oracle))
    np.testing.assert_array_equal(copy.step(starts, stream()), oracle.step(starts, stream()))


def test_pymc_is_not_imported():
    code = (
        "import sys, pymc_gapdiag as gd\n"
        "oracle = gd.mixture_gibbs([0, 1, 2], 2, alpha=1, sigma=1, sigma0=1)\n"
        "gd.mixing_bounds(oracle, progressbar=False)\n"
        "assert 'pymc' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
