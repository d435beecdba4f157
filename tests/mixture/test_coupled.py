"""The coupled mixture sampler against the matrix that brute force gives."""

import numpy as np
import pytest

import pymc_gapdiag as gd
from tests.coupled import assert_rows_of, ends_of_pairs
from tests.mixture import brute


@pytest.mark.parametrize(("k", "projected"), [(3, True), (3, False), (6, True)])
def test_each_side_is_the_gibbs_sampler(k, projected):
    oracle = brute.small(4, k, projected)
    rows, _, matrix = brute.labelled_chain(brute.points(4), k)
    if projected:
        lumps = brute.lumping(rows)[1]
        matrix = (matrix @ lumps)[lumps.argmax(axis=0)]
    for pair in [(0, oracle.n_states - 1), (7, 4), (5, 5)]:
        assert_rows_of(matrix, oracle, pair, steps=3)


def test_a_point_that_rarely_moves_does_so_at_its_rate():
    """Its rival is so far behind that the kernel mostly skips the weights."""
    oracle = gd.mixture_gibbs(
        [-2.7, -2.7, 2.7, 2.7], 2, alpha=1, sigma=1, sigma0=20, projected=False
    )
    (state,) = oracle.states_of(np.array([[0, 0, 1, 1]]))
    assert 1e-5 < 1 - oracle.matrix()[state, state] < 3e-4
    assert_rows_of(oracle.matrix().toarray(), oracle, (state, state), steps=100)


def test_partitions_meet_whatever_their_canonical_labels():
    """Moving the first point renames both clusters."""
    data = np.append(0.0, np.repeat([-4.0, 4.0], 20))
    oracle = gd.mixture_gibbs(data, 2, alpha=1, sigma=1, sigma0=5)
    pair = oracle.states_of(np.array([data > 0, data >= 0]))
    ends = ends_of_pairs(oracle, pair, 200, steps=5 * len(data))
    assert np.mean(np.all(ends[:, 0] == ends[:, 1], axis=1)) > 0.95
