import itertools
import multiprocessing

import numba
import numpy as np
import pytest
import xarray as xr

import pymc_gapdiag as gd
from tests.chains import (
    PAPER_CHAINS,
    bounds,
    holds,
    line,
    numba_step,
    poincare_time,
    python_step,
    relaxation_time,
    ring_drift,
    stationary_distribution,
)


def black_box(matrix, step=python_step, **declared):
    return gd.from_function(
        step(matrix), len(matrix), logp=np.log(stationary_distribution(matrix)), **declared
    )


@pytest.mark.parametrize("name", PAPER_CHAINS)
def test_the_papers_chains_are_bounded_within_thirty_percent(name):
    matrix = PAPER_CHAINS[name]
    oracle, truth = (
        black_box(matrix, numba_step, reversible=True, lazy=True),
        relaxation_time(matrix),
    )
    results = [bounds(oracle, budget=1e6, random_seed=seed) for seed in range(5)]
    assert all(holds(result, truth) for result in results)
    assert np.median([result.t_rel_upper for result in results]) < 1.3 * truth
    assert truth < results[0].estimator_t_rel_upper.sel(estimator="ucpi")


@pytest.mark.parametrize("method", ["auto", "ucpi", "flow", "conductance"])
def test_the_budget_is_spent_and_never_exceeded(method):
    calls, step = itertools.count(), python_step(line(0.7, 8))

    def counted(state, rng):
        next(calls)
        return step(state, rng)

    oracle = gd.from_function(
        counted, 8, logp=np.log(stationary_distribution(line(0.7, 8))), reversible=True
    )
    before = next(calls)
    result = bounds(oracle, method=method, budget=60_000, cores=1)
    assert 0.95 * 60_000 < result.n_transitions == next(calls) - before - 1 <= 60_000


@pytest.mark.parametrize(
    "oracle",
    [gd.from_matrix(line(0.7)), black_box(line(0.7), reversible=True)],
    ids=["threads", "processes"],
)
def test_cores_do_not_change_the_result(oracle):
    one, two = (
        bounds(oracle, budget=2e7 if oracle.compiled else 2e5, cores=cores) for cores in (1, 2)
    )
    xr.testing.assert_identical(one, two)
    assert not multiprocessing.active_children()


def test_the_recorded_seed_reproduces_a_result():
    oracle = gd.from_matrix(line(0.7))
    first = bounds(oracle, method="flow", budget=1e5, random_seed=None)
    xr.testing.assert_identical(
        first,
        bounds(oracle, method="flow", budget=1e5, random_seed=int(first.attrs["random_seed"])),
    )


def test_a_named_method_reports_its_own_bound():
    result = bounds(gd.from_matrix(line(0.7)), method="conductance", budget=1e6)
    assert 10 < result.t_rel_lower < relaxation_time(line(0.7))
    assert result.t_rel_upper == np.inf
    assert list(result.estimator) == ["conductance"]


def test_the_drift_on_a_ring_is_never_slow():
    result = bounds(black_box(ring_drift(), numba_step), budget=3e6)
    assert holds(result, poincare_time(ring_drift()))
    assert result.verdict == "inconclusive"


def test_a_chain_that_is_not_reversible_is_shown_slow_by_its_variance():
    matrix = 0.9 * line(0.5) + 0.1 * ring_drift()
    result = bounds(black_box(matrix, numba_step))
    assert (result.verdict, result.gap_kind) == ("slow", "poincare")
    assert bounds(gd.from_matrix(matrix), method="exact").ess_floor < 400


def test_draws_needed_is_enough_and_not_much_more():
    oracle = gd.from_matrix(line(0.7))
    needed = int(bounds(oracle).draws_needed)
    assert needed == np.ceil(100 * (2 * relaxation_time(line(0.7)) - 1))
    assert [bounds(oracle, draws=draws).verdict for draws in (needed - 1, needed)] == [
        "slow",
        "rapid",
    ]


def test_an_interrupt_returns_the_completed_rounds():
    matrix, calls = line(0.5), itertools.count()
    step = python_step(matrix)

    def interrupted(state, rng):
        if next(calls) == 150_000:
            raise KeyboardInterrupt
        return step(state, rng)

    result = bounds(gd.from_function(interrupted, 20, logp=np.zeros(20), reversible=True), cores=1)
    assert holds(result, relaxation_time(matrix))
    assert result.t_rel_lower > 5
    assert result.n_transitions <= 150_000


def test_a_time_limit_that_allows_nothing_proves_nothing():
    result = bounds(black_box(line(0.5)), max_time=1e-9)
    assert (result.verdict, result.t_rel_upper) == ("inconclusive", np.inf)
    assert "max_time" in result.reason.item()


def test_a_space_beyond_the_budget_is_turned_down_at_once():
    result = bounds(
        gd.from_function(lambda x, rng: x, 2**50, reversible=True), method="ucpi", budget=1e9
    )
    assert result.t_rel_upper == np.inf
    assert "more transitions than there are states" in result.reason.item()
    assert result.n_transitions == 0


def test_progress_goes_to_stderr(capsys):
    bounds(gd.from_matrix(line(0.7)), progressbar=True)
    output = capsys.readouterr()
    assert "transitions" in output.err
    assert not output.out


@pytest.mark.parametrize(
    "options",
    [
        *({"budget": value} for value in (0, -5, 1.5, np.nan, np.inf, "many", True, 1e30)),
        *({"delta": value} for value in (0, 1, -0.1, np.nan, None)),
        {"method": "best"},
        {"max_time": 0},
        {"draws": 0},
        {"chains": -1},
        {"min_ess": 0},
        {"cores": 0},
        {"random_seed": -1},
    ],
    ids=str,
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        bounds(gd.from_matrix(line(0.5, 2)), **options)


@pytest.mark.parametrize(
    ("method", "cause"), [("exact", "only be simulated"), ("flow", "pass logp")]
)
def test_a_method_that_does_not_apply_says_why(method, cause):
    with pytest.raises(ValueError, match=cause):
        bounds(gd.from_function(lambda x, rng: x, 5), method=method)


def test_a_large_graph_is_solved_on_several_threads_alike():
    """A step redraws one bit in twelve, or with chance 0.3 the whole state."""

    @numba.njit
    def redraw(state, rng):
        if rng.random() < 0.3:
            return int(rng.random() * 4096)
        return state ^ int(rng.random() < 0.5) << int(rng.random() * 12)

    oracle = gd.from_function(redraw, 4096, logp=np.zeros(4096), reversible=True, lazy=True)
    one, two = (bounds(oracle, method="flow", budget=6e6, cores=cores) for cores in (1, 2))
    assert one.identical(two)
    assert 1 < one.t_rel_upper * (1 - 0.7 * 11 / 12) < 1.5
