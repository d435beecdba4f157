import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import pymc_gapdiag as gd
from pymc_gapdiag.oracles.base import Stream
from tests.chains import (
    bounds,
    holds,
    line,
    poincare_time,
    regular_graph,
    relaxation_time,
    ring_drift,
)


def test_paths_follow_the_powers_of_the_matrix():
    rng = np.random.default_rng(0)
    matrix = rng.dirichlet(np.full(7, 0.7), size=7)
    trace = gd.from_matrix(matrix).walk(np.full(200_000, 2), np.array([1, 3]), Stream(rng))
    for ends, length in zip(trace, (1, 3), strict=True):
        expected = len(ends) * np.linalg.matrix_power(matrix, length)[2]
        assert stats.chisquare(np.bincount(ends, minlength=7), expected).pvalue > 1e-4


@pytest.mark.parametrize(
    "form", [np.ndarray.tolist, pd.DataFrame, sparse.coo_array, sparse.csc_matrix, np.float32]
)
def test_any_container_gives_the_closed_form(form):
    truth = 1 / (0.5 - np.sqrt(0.21) * np.cos(np.pi / 20))
    result = bounds(gd.from_matrix(form(line(0.7))), method="exact")
    assert result.t_rel_upper == pytest.approx(truth, rel=1e-6)


def test_it_works_out_its_own_properties():
    lazy, flipping, ring = map(gd.from_matrix, (line(0.9), [[0.1, 0.9], [0.9, 0.1]], ring_drift()))
    assert [(each.reversible, each.lazy) for each in (lazy, flipping, ring)] == [
        (True, True),
        (True, False),
        (False, False),
    ]
    np.testing.assert_allclose(np.diff(lazy.log_pi), np.log(9))


def test_tiny_masses_of_a_chain_that_is_not_reversible():
    matrix = np.array([[1 - 1e-150, 1e-150, 0], [1 - 1e-150, 0, 1e-150], [1, 0, 0]])
    np.testing.assert_allclose(
        gd.from_matrix(matrix).log_pi / np.log(10), [0, -150, -300], atol=1e-9
    )


def test_a_large_sparse_matrix_is_solved_without_a_dense_one():
    flip = sparse.csr_array([[0.0, 1.0], [1.0, 0.0]])
    cube = sum(
        sparse.kron(sparse.kron(sparse.eye_array(2**bit), flip), sparse.eye_array(2 ** (12 - bit)))
        for bit in range(13)
    )
    result = bounds(gd.from_matrix((sparse.eye_array(2**13) + cube / 13) / 2), method="exact")
    assert holds(result, 13)
    assert result.t_rel_upper < 13.001


def test_a_negative_eigenvalue_counts_for_t_rel_but_not_for_ess():
    result = bounds(gd.from_matrix([[0.005, 0.995], [0.995, 0.005]]))
    assert holds(result, 100)
    assert result.verdict == "rapid"


def test_exact_agrees_with_eigenvalues():
    assert bounds(gd.from_matrix(regular_graph(5)), method="exact").t_rel_upper == pytest.approx(
        relaxation_time(regular_graph(5))
    )
    ring = bounds(gd.from_matrix(ring_drift()), method="exact")
    assert ring.t_rel_upper == pytest.approx(poincare_time(ring_drift()))
    assert ring.gap_kind == "poincare"
    assert ring.ess_floor == pytest.approx(4000)


def test_an_unresolvable_gap_gives_conductance_and_infinity():
    result = bounds(gd.from_matrix([[1, 1e-40], [1e-40, 1]]), method="exact")
    assert result.t_rel_lower == pytest.approx(5e39, rel=1e-6)
    assert result.t_rel_upper == np.inf


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        ([[0.5, 0.4], [0.5, 0.5]], "row 0 sums to 0.9"),
        ([[0.9, 0.5], [0.1, 0.5]], "pass P.T"),
        ([[1.5, -0.5], [0.5, 0.5]], "negative"),
        ([[np.nan, 1], [0.5, 0.5]], "NaN"),
        ([[0.5, 0.5]], "square"),
        ([], "square"),
        ([[1.0], [0.5, 0.5]], "regular array"),
        ([["a", "b"], ["c", "d"]], "real numbers"),
        (np.eye(2) * 1j, "complex"),
    ],
)
def test_bad_matrices_are_refused(matrix, cause):
    with pytest.raises(ValueError, match=cause):
        gd.from_matrix(matrix)
