"""Bounds where rounding, underflow or a convention could put them on the wrong side."""

import math

import numpy as np
import pytest
from scipy import sparse
from scipy.special import logsumexp

import pymc_gapdiag as gd
from pymc_gapdiag.bounds.confidence import binomial_upper
from pymc_gapdiag.bounds.cuts import escape_bounds, share_of, tame_function
from pymc_gapdiag.bounds.evidence import Bounds, ChainFacts
from pymc_gapdiag.bounds.exact import spectrum
from pymc_gapdiag.estimators import conductance
from pymc_gapdiag.oracles.base import LOST, Moves
from pymc_gapdiag.oracles.stationary import watched_matrix
from tests import battery, chains


def two_rings(size, there, back):
    matrix = sparse.block_diag([sparse.csr_array(chains.ring_drift(size))] * 2, format="lil")
    matrix[0, size], matrix[size, 0] = there, back
    return matrix.tocsr()


def test_columns_that_sum_to_one_by_rounding_do_not_make_the_law_uniform():
    oracle = gd.from_matrix(two_rings(3, 1e-20, 1e-30))
    assert np.exp(oracle.log_pi) == pytest.approx(np.repeat([1e-10, 1], 3) / 3, rel=1e-9, abs=0)
    result = gd.mixing_bounds(oracle, method="exact", progressbar=False)
    assert 1e20 < result.t_rel_lower <= 3e20


def test_an_iteration_that_stalls_between_wells_gives_no_law():
    assert gd.from_matrix(two_rings(2100, 1e-20, 1e-30)).log_pi is None
    assert gd.from_matrix(two_rings(2100, 0, 0)).log_pi == pytest.approx(-math.log(4200))


@pytest.mark.parametrize("seed", range(10))
def test_the_law_survives_chances_whose_products_underflow(seed):
    chain = battery.random_chain("deep valley", np.random.default_rng(seed))
    assert gd.from_matrix(chain.matrix).log_pi == pytest.approx(chain.logp, abs=1e-9)


@pytest.mark.parametrize("offset", [0, -700, -1e5])
def test_a_set_with_nearly_all_the_mass_does_not_overstate_the_time(offset):
    for nats in np.linspace(20, 40, 200):
        bounds = escape_bounds(-100, share_of(offset, offset - nats), 1, True)
        assert bounds.poincare_lower <= math.exp(100 - nats)


def test_a_function_that_is_tiny_where_the_mass_is_gets_variance_one():
    values = tame_function(np.array([1e-200, -1e-200, 1]), np.log([0.5, 0.5, 1e-300]))
    assert values[:2] == pytest.approx([1, -1])


def test_a_move_off_the_list_leaves_a_set_that_holds_the_last_state():
    oracle = gd.from_matrix([[0.5, 0.5], [0.5, 0.5]])
    moves = Moves(np.array([0]), np.array([LOST]), np.log([0.5]))
    bounds = conductance.summed(oracle, np.array([False, True]), moves)
    assert bounds.poincare_lower == pytest.approx(1)


def test_a_thinned_chain_does_not_take_the_ess_of_single_steps():
    # Every third state of this cycle is nearly the same one.
    matrix = 0.001 * np.eye(3) + 0.999 * np.roll(np.eye(3), 1, axis=1)
    facts, rng = ChainFacts(steps_per_draw=3), np.random.default_rng(0)
    assert spectrum(matrix, np.log(np.ones(3) / 3), facts, 0.01, rng).bounds.tau_upper > 400


def test_a_core_of_one_state_does_not_bound_the_whole():
    matrix = np.array([[1 - 5e-4, 5e-4], [1, 0]])
    oracle = gd.from_function(chains.python_step(matrix), 2, logp=np.log([1, 5e-4]))
    result = gd.mixing_bounds(oracle, budget=10_000, random_seed=0, cores=1, progressbar=False)
    assert result.t_rel_lower <= 1 / (1 + 5e-4) <= result.t_rel_upper < math.inf


@pytest.mark.parametrize(("size", "verdict"), [(20, "rapid"), (200, "torpid")])
def test_a_drift_is_rapid_only_if_the_run_outlasts_its_mixing_time(size, verdict):
    matrix = chains.ring_drift(size)
    result = gd.mixing_bounds(gd.from_matrix(matrix), method="exact", progressbar=False)
    assert result.verdict == verdict
    assert result.t_mix_lower == min(battery.Chain("", matrix).t_mix, 1000)


@pytest.mark.parametrize(
    ("successes", "trials", "level"),
    [(999, 10**9, 1e-4), (999, 71_035_864_243, 1e-4), (2, 5, 1e-108), (0, 10**12, 1e-100)],
)
def test_a_binomial_bound_holds_where_scipys_inverse_fails(successes, trials, level):
    upper = float(binomial_upper(successes, trials, level))
    log_tail = (
        -math.inf
        if upper == 1
        else logsumexp(
            [
                math.log(math.comb(trials, k))
                + k * math.log(upper)
                + (trials - k) * math.log1p(-upper)
                for k in range(successes + 1)
            ]
        )
    )
    assert log_tail <= math.log(level) + 1e-4
    assert upper <= min(2 * (successes - math.log(level)) / trials, 1)


def test_an_undefined_rate_proves_nothing():
    assert escape_bounds(math.nan, 0.3, 1, True) == Bounds()


@pytest.mark.parametrize("chance", [1e-9, 1e-17, 1e-18])
def test_a_large_matrix_that_nearly_always_holds(chance):
    states = np.arange(2**13)
    flips = sum(sparse.eye_array(2**13, format="csr")[states ^ 1 << bit] for bit in range(13))
    oracle = gd.from_matrix(chance * flips + (1 - 13 * chance) * sparse.eye_array(2**13))
    result = chains.bounds(oracle, method="exact")
    assert chains.holds(result, 1 / (2 * chance))
    assert result.verdict == "torpid"


def test_a_nearly_uniform_law_is_not_taken_for_uniform():
    rates = 1e-4 * (1 + 1e-8 * np.arange(4))
    matrix = np.diag(1 - rates) + np.roll(np.diag(rates), 1, axis=1)
    law = np.exp(gd.from_matrix(matrix).log_pi)
    assert law == pytest.approx(1 / rates / np.sum(1 / rates), rel=1e-13)


def test_elimination_by_blocks_agrees_with_linear_algebra():
    rng = np.random.default_rng(0)
    matrix = rng.random((300, 300)) * (rng.random((300, 300)) < 0.02) + chains.ring_drift(300)
    matrix /= matrix.sum(axis=1, keepdims=True)
    law = np.exp(gd.from_matrix(matrix).log_pi)
    assert law == pytest.approx(chains.stationary_distribution(matrix), rel=1e-10)
    returns = np.linalg.solve(np.eye(260) - matrix[40:, 40:], matrix[40:, :40])
    expected = matrix[:40, :40] + matrix[:40, 40:] @ returns
    assert watched_matrix(matrix, np.arange(40)) == pytest.approx(expected, abs=1e-13)
