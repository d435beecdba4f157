import tracemalloc

import numba
import numpy as np
import pytest

import pymc_gapdiag as gd
from tests.chains import (
    bounds,
    holds,
    line,
    numba_step,
    published,
    python_step,
    relaxation_time,
    ring_drift,
    stationary_distribution,
)


def test_python_and_numba_run_the_same_chain():
    matrix = line(0.9, 5)
    results = [
        published(gd.from_function(step(matrix), 5, reversible=True, lazy=True), budget=8000)
        for step in (python_step, numba_step)
    ]
    assert results[0].t_rel_upper == results[1].t_rel_upper
    assert relaxation_time(matrix) < results[0].t_rel_upper < np.inf


@pytest.mark.parametrize("as_function", [False, True])
def test_states_of_zero_probability_are_not_in_the_space(as_function):
    logp = [0, -np.inf, 0]
    oracle = gd.from_function(
        lambda x, rng: 0 if x == 1 else 2 - x if rng.random() < 0.1 else x,
        3,
        logp=logp.__getitem__ if as_function else logp,
        reversible=True,
    )
    result = bounds(oracle, budget=50_000)
    assert holds(result, 5)
    assert set(result.witness_mode.to_numpy().ravel()) == {0, 2}


@numba.njit
def stay(state, rng):
    return state


def test_ucpi_memory_is_the_same_at_any_size_and_budget():
    def peak(n_states, budget):
        oracle = gd.from_function(stay, n_states, reversible=True, lazy=True)
        tracemalloc.start()
        published(oracle, budget=budget, cores=1, max_length=100)
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    peak(100, 10**4)
    assert peak(10**12, 2 * 10**7)[0] < 1.2 * peak(100, 2 * 10**6)[0]


def fail_at_three(state, rng):
    if state == 3:
        raise KeyError("no such key")
    return state


def fail(state, rng):
    raise KeyError("no such key")


@pytest.mark.parametrize(
    ("next_state", "error", "cause"),
    [
        (lambda x, rng: x + 1, ValueError, "left the space: from state 4 it returned 5"),
        (lambda x, rng: -1, ValueError, "left the space"),
        (lambda x, rng: 0.5, ValueError, "left the space"),
        (lambda x, rng: np.nan, ValueError, "left the space"),
        (numba.njit(lambda x, rng: x + 1), ValueError, "left the space"),
        (lambda x, rng: None, RuntimeError, "returned None"),
        (fail, RuntimeError, "next_state raised KeyError"),
        (numba.njit(fail_at_three), RuntimeError, "next_state raised KeyError"),
    ],
)
def test_a_faulty_function_is_named(next_state, error, cause):
    with pytest.raises(error, match=cause):
        published(gd.from_function(next_state, 5, reversible=True), budget=1000)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n_states": 0}, "n_states"),
        ({"n_states": 2.5}, "n_states"),
        ({"n_states": 2**64}, "too large"),
        ({"n_states": 2, "logp": [0, np.nan]}, "NaN at state 1"),
        ({"n_states": 2, "logp": lambda x: np.inf}, r"\+inf"),
        ({"n_states": 2, "logp": [0, 0, 0]}, "shape"),
        ({"n_states": 2, "logp": [-np.inf] * 2}, "every state"),
    ],
)
def test_bad_spaces_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        gd.from_function(lambda x, rng: x, **options)


def test_a_wrong_target_is_biased():
    result = bounds(
        gd.from_function(python_step(line(0.6, 5)), 5, logp=np.zeros(5), reversible=True)
    )
    assert result.verdict == "biased"
    assert result.t_rel_upper == np.inf


@pytest.mark.parametrize("logp", [None, np.zeros(20)])
def test_a_false_claim_of_reversibility_is_refused(logp):
    oracle = gd.from_function(python_step(ring_drift()), 20, logp=logp, reversible=True)
    with pytest.raises(ValueError, match="not reversible"):
        bounds(oracle, budget=100_000)


def test_a_false_claim_of_laziness_is_refused():
    matrix = np.array([[0.1, 0.9], [0.8, 0.2]])
    oracle = gd.from_function(
        python_step(matrix),
        2,
        logp=np.log(stationary_distribution(matrix)),
        reversible=True,
        lazy=True,
    )
    with pytest.raises(ValueError, match="not lazy"):
        bounds(oracle)


def test_a_trap_is_proved_in_a_space_too_large_to_list():
    half = 2**40

    def two_halves(state, rng):
        return state // half * half + rng.integers(half)

    result = bounds(gd.from_function(two_halves, 2 * half), draws=100)
    assert result.verdict == "torpid"
    assert result.t_rel_upper == np.inf


@pytest.mark.parametrize(
    "next_state",
    [
        lambda x, rng: np.floor(2 * rng.random()),
        lambda x, rng: np.uint8(rng.random() < 0.5),
        lambda x, rng: np.uint64(rng.random() < 0.5),
        lambda x, rng: rng.random() < 0.5,
        lambda x, rng, chance=0.5: int(rng.random() < chance),
    ],
)
def test_a_numba_function_may_have_any_signature(next_state):
    python, compiled = (
        published(gd.from_function(each, 2, reversible=True), budget=5000)
        for each in (next_state, numba.njit(next_state))
    )
    assert python.t_rel_upper == compiled.t_rel_upper < 5


@pytest.mark.parametrize("integer", [numba.int32, numba.uint64])
def test_a_numba_function_may_declare_its_state_type(integer):
    def coin(x, rng):
        return rng.random() < 0.5

    declared = numba.njit(integer(integer, numba.typeof(np.random.default_rng(0))))(coin)
    python, compiled = (
        published(gd.from_function(each, 2, reversible=True), budget=5000)
        for each in (coin, declared)
    )
    assert python.t_rel_upper == compiled.t_rel_upper < 5


def flipping_two_of(bits, single=0.0):
    """Flips of two bits keep the parity of those that are on, so half the states are closed."""

    def next_state(state, rng):
        first, second = (1 << int(bit) for bit in rng.integers(bits, size=2))
        return state ^ first ^ (0 if rng.random() < single else second)

    return next_state


@pytest.mark.parametrize("bits", [3, 10, 40, 60])
def test_a_conserved_parity_of_bits_is_proved_without_a_density(bits):
    oracle = gd.from_function(flipping_two_of(bits), 2**bits)
    for seed in range(3):
        assert bounds(oracle, random_seed=seed, cores=1).verdict == "torpid"


@pytest.mark.parametrize("single", [0.003, 0.03, 0.3])
def test_a_parity_that_changes_gets_no_wrong_bound(single):
    matrix, states = np.zeros((32, 32)), np.arange(32)
    for first, second in 1 << np.array(list(np.ndindex(5, 5))):
        matrix[states, states ^ first] += single / 25
        matrix[states, states ^ first ^ second] += (1 - single) / 25
    law, t_mix = np.eye(32)[0], 0
    while np.abs(law - 1 / 32).sum() / 2 > 1 / 4:
        law, t_mix = law @ matrix, t_mix + 1
    result = bounds(gd.from_function(flipping_two_of(5, single), 32), cores=1)
    assert result.t_mix_lower <= t_mix
    assert result.verdict != "torpid"
