"""With no run to judge, ``rapid`` holds from the worst start."""

import math

import numba
import numpy as np
import pymc as pm
import pytest
from scipy import sparse

import pymc_gapdiag as gd
from pymc_gapdiag.bounds.evidence import Arrival, Bounds, ChainFacts, implied
from tests.chains import bounds, holds, line, mixing_time, published, python_step

DOWN, UP = 0.9, 0.01


def slope(size):
    """A walk that drifts down to state 0. Its t_rel is under 2 however long the way."""
    holding = np.full(size, 1 - DOWN - UP)
    holding[[0, -1]] += DOWN, UP
    return sparse.diags_array([DOWN, holding, UP], offsets=[-1, 0, 1], shape=(size, size)).tocsr()


def slope_function(size, with_logp=True):
    @numba.njit
    def next_state(state, rng):
        u = rng.random()
        return max(state - 1, 0) if u < DOWN else min(state + (u < DOWN + UP), size - 1)

    logp = np.arange(size) * math.log(UP / DOWN) if with_logp else None
    return gd.from_function(next_state, size, logp=logp, reversible=True)


def slope_time(size):
    """t_mix, by following the law from the top."""
    pi = (UP / DOWN) ** np.arange(size) * (1 - UP / DOWN)
    law, backward, time = np.eye(1, size, size - 1)[0], slope(size).T, 0
    while np.abs(law - pi).sum() / 2 > 0.25:
        law, time = backward @ law, time + 1
    return time


@pytest.mark.parametrize("make", [lambda size: gd.from_matrix(slope(size)), slope_function])
@pytest.mark.parametrize("budget", [None, 10**8])
@pytest.mark.parametrize(("size", "verdict"), [(500, "rapid"), (1100, "torpid")])
@pytest.mark.slow
def test_a_long_way_down_is_judged_by_its_length(make, budget, size, verdict):
    """The bound through π_min is over 1,000 steps for both."""
    result = bounds(make(size), budget=budget)
    assert result.verdict == verdict
    assert holds(result, slope_time(size), "t_mix")
    assert result.n_transitions <= (budget or math.inf)
    assert verdict == "rapid" or result.witness_mode[0] > 1000


def test_a_large_matrix_is_cleared_by_its_killed_chain():
    result = bounds(gd.from_matrix(slope(1500)), draws=2000, method="exact")
    assert result.verdict == "rapid"
    assert holds(result, slope_time(1500), "t_mix")
    assert result.t_mix_upper < 1.02 * result.t_mix_lower


def test_a_pymc_model_with_a_long_way_down():
    with pm.Model() as model:
        total = pm.DiscreteUniform("N", 0, 10_000)
        pm.Binomial("seen", total, 0.8, observed=[18, 19, 17, 20, 18])
    assert bounds(gd.from_pymc(model)).verdict == "torpid"


def test_an_absorbing_state_takes_as_long_as_the_wait_for_it():
    result = bounds(gd.from_matrix([[0.999999, 1e-6], [0, 1]]))
    assert result.verdict == "torpid"
    assert holds(result, math.ceil(math.log(0.25) / math.log1p(-1e-6)), "t_mix")
    assert result.t_mix_upper - result.t_mix_lower <= 2


@pytest.mark.parametrize(("leak", "verdict"), [(0.1, "rapid"), (1e-5, "torpid")])
@pytest.mark.parametrize("as_function", [False, True])
def test_states_of_no_mass_are_starts(leak, verdict, as_function):
    """The slow one is not the first, so the least likely start alone does not show it."""
    matrix = np.array([[0, 0, 1, 0], [0, 1 - leak, 0, leak], [0, 0, 0.6, 0.4], [0, 0, 0.4, 0.6]])
    oracle = gd.from_matrix(matrix)
    if as_function:
        oracle = gd.from_function(python_step(matrix), 4, logp=[-np.inf, -np.inf, 0, 0])
    result = bounds(oracle)
    assert result.verdict == verdict
    assert holds(result, mixing_time(matrix, [0, 0, 0.5, 0.5]), "t_mix")
    assert holds(result, 1.25)
    assert verdict == "rapid" or result.witness_mode[0] == 1


def test_a_state_that_next_state_refuses_is_no_start():
    def next_state(state, rng):
        if state == 2:
            raise ValueError("impossible")
        return int(rng.random() < 0.5)

    assert bounds(gd.from_function(next_state, 3, logp=[0, 0, -np.inf])).verdict == "rapid"


def test_ucpi_does_not_clear_a_burn_in_that_it_cannot_bound():
    result = published(
        gd.from_matrix([[0.999999, 1e-6, 0], [0, 0.5, 0.5], [0, 0.5, 0.5]]), budget=1e5
    )
    assert (result.verdict, result.t_mix_upper) == ("inconclusive", np.inf)
    assert "burn-in" in result.reason.item()
    assert published(gd.from_matrix(line(0.5, 2)), budget=1e5).verdict == "rapid"


def redraw(size):
    next_state = numba.njit(lambda _, rng: int(size * rng.random()))
    return gd.from_function(next_state, size, reversible=True)


@pytest.mark.parametrize(("size", "covered"), [(10, True), (300, False)])
def test_ucpi_without_a_density_says_whether_the_burn_in_is_covered(size, covered):
    result = published(redraw(size), budget=10**6, max_length=4)
    assert result.verdict == "rapid"
    assert ("burn-in is not covered" not in result.reason.item()) == covered


@pytest.mark.parametrize("budget", [None, 10**8])
@pytest.mark.slow
def test_without_a_density_returns_show_the_likely_states(budget):
    healthy, near, far = (
        bounds(oracle, budget=budget)
        for oracle in (redraw(3000), slope_function(500, False), slope_function(1200, False))
    )
    assert healthy.verdict == near.verdict == "rapid"
    assert slope_time(500) <= near.t_mix_upper < 1000
    assert far.verdict in ("torpid", "inconclusive")
    assert holds(far, slope_time(1200), "t_mix")


def test_an_arrival_rests_on_the_absolute_time():
    facts = ChainFacts(reversible=True, arrival=Arrival(5, -20, premise=10))
    assert implied(Bounds(poincare_upper=2), facts).burn_in_upper == np.inf
    assert implied(Bounds(t_rel_upper=2), facts).burn_in_upper < 30
