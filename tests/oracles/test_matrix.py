import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse, stats

import pymc_gapdiag as gd
from pymc_gapdiag.oracles.base import Stream
from tests.chains import (
    bounds,
    holds,
    line,
    poincare_time,
    published,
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


WEATHER = pd.DataFrame(
    [[0.98, 0.015, 0.005], [0.015, 0.97, 0.015], [0.005, 0.015, 0.98]],
    index=["sun", "fog", "rain"],
    columns=["sun", "fog", "rain"],
)
SHUFFLED = WEATHER[["rain", "sun", "fog"]]


@pytest.mark.parametrize(
    "labelled",
    [
        SHUFFLED,
        xr.DataArray(SHUFFLED),
        SHUFFLED.to_dict("index"),
        WEATHER.reset_index(drop=True),
        SHUFFLED.set_axis([1, 2, 3]).set_axis(["3", "1", "2"], axis=1),
    ],
)
def test_labelled_axes_are_matched(labelled):
    assert holds(bounds(gd.from_matrix(labelled)), relaxation_time(WEATHER.to_numpy()))


def test_a_dict_may_leave_out_moves_and_axes_may_name_their_direction():
    ring = {"a": {"a": 0.9, "b": 0.1}, "b": {"c": 1}, "c": {"a": 1}}
    truth = [[0.9, 0.1, 0], [0, 0, 1], [1, 0, 0]]
    for form in (ring, xr.DataArray(np.transpose(truth), dims=["to", "from"])):
        np.testing.assert_allclose(gd.from_matrix(form).matrix().toarray(), truth)


def test_the_witness_goes_by_the_labels():
    reason = bounds(gd.from_matrix(SHUFFLED)).reason.item()
    assert "state 0 is 'sun'" in reason or "state 2 is 'rain'" in reason
    years = WEATHER.set_axis([1990, 2000, 2010]).set_axis([1990, 2000, 2010], axis=1)
    assert set(bounds(gd.from_matrix(years)).witness_mode.to_numpy().ravel()) < {1990, 2000, 2010}


def test_a_start_law_is_matched_by_label():
    oracle, start = gd.from_matrix(SHUFFLED), pd.Series({"rain": 0.7, "sun": 0.1, "fog": 0.2})
    xr.testing.assert_identical(
        *(published(oracle, budget=1e4, start=law) for law in (start, [0.1, 0.2, 0.7]))
    )
    with pytest.raises(ValueError, match="snow"):
        published(oracle, budget=1e4, start=start.rename({"rain": "snow"}))


@pytest.mark.parametrize(
    ("typed", "note"),
    [
        ([[0.33, 0.33, 0.33], [0.14, 0.29, 0.57], [0.17, 0.17, 0.67]], "rounded to 2"),
        ([[0.333, 0.333, 0.333], [0.5, 0.5, 0], [0.1, 0.1, 0.8]], "rounded to 3"),
        (np.full((3, 3), 0.33333), "rounded to 5"),
        (np.full((3, 3), 0.333333), ""),
        ([[90, 10], [5, 20]], "counts"),
    ],
)
def test_rounded_entries_and_counts_are_scaled_and_said_to_be(typed, note):
    result = bounds(gd.from_matrix(typed))
    assert holds(result, poincare_time(typed / np.sum(typed, axis=1, keepdims=True)))
    assert note in result.reason.item()


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        (WEATHER.rename(columns={"fog": "snow"}), r"\['fog', 'snow'\] are on one side"),
        (WEATHER.rename(index={"fog": "sun"}), "repeated"),
        ({"a": {"a": 0.5, "b": 0.5}}, "'b'"),
        ([[0.99, 0.02], [0.01, 0.98]], "pass P.T"),
        ([[90, 50], [10, 50]], "pass P.T"),
        ([[0.33, 0.9, 0], [0.33, 0.1, 0.5], [0.33, 0, 0.5]], "pass P.T"),
        ([[0.55, 0.25], [0.15, 0.85]], "divide each row"),
        ([[3, 2], [0, 0]], "row 1 sums to 0.*needs a move"),
    ],
)
def test_a_matrix_with_no_single_meaning_is_refused_with_advice(matrix, cause):
    with pytest.raises(ValueError, match=cause):
        gd.from_matrix(matrix)
