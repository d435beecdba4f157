"""Work that would take hours ends at its time limit, and how it is cut up changes no result."""

import contextlib
import math
import time
from types import SimpleNamespace

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import sparse

import pymc_gapdiag as gd
from pymc_gapdiag.adapters.model import density
from pymc_gapdiag.oracles import clock, pace
from pymc_gapdiag.oracles.base import Stream
from tests.chains import bounds, line, numba_step
from tests.running import check, sample


def thirty_coins():
    with pm.Model():
        pm.Bernoulli("coins", 0.3, shape=30)
        return gd.from_pymc()


@pytest.mark.parametrize(
    "make",
    [
        lambda: gd.from_function(numba_step(line(0.6)), 20),
        lambda: gd.mixture_gibbs(np.linspace(0, 3, 40), 3, alpha=1, sigma=1, sigma0=2),
        thirty_coins,
    ],
)
def test_pieces_of_any_size_give_the_same_walk(make, monkeypatch):
    oracle, lengths = make(), np.array([1, 2, 9, 30])
    starts = oracle.dispersed_starts(7, np.random.default_rng(0))
    monkeypatch.setattr(pace, "_SECONDS_PER_PIECE", 0)
    traces = []
    for steps in (1, 4, 70, 10**6):
        oracle._pace, stream = pace.Pace(steps), Stream(np.random.default_rng(0))
        traces.append(oracle.walk(starts, lengths, stream))
        assert stream.spent == 7 * 30
    assert all(np.array_equal(trace, traces[0]) for trace in traces)


@numba.njit
def slow_step(state, rng):
    return np.argmax(rng.random(10**6)) % 50


def test_a_slow_compiled_function_is_stopped():
    result = bounds(gd.from_function(slow_step, 50, logp=np.zeros(50)), max_time=0.3)
    assert result.verdict == "inconclusive"
    assert "time limit" in result.reason.item()


def test_a_recorded_path_is_not_read_past_the_limit():
    result = bounds(gd.from_path([0, 1, 1, 0] * 1000, 2, logp=[0, 0]), max_time=1e-9)
    assert "time limit" in result.reason.item()


def test_an_exact_matrix_is_not_built_past_the_limit():
    with pm.Model():
        pm.Bernoulli("coins", 0.4, shape=12)
        oracle = gd.from_pymc()
    with clock.within(0.05), pytest.raises(clock.OutOfTime):
        oracle.matrix()


def test_a_table_that_would_take_too_long_is_given_up():
    data = np.random.default_rng(0).normal(size=100_000)
    with pm.Model() as model:
        total = pm.Bernoulli("bits", 0.5, shape=16).sum()
        pm.Potential("data", -pt.log1p((data - 1e-4 * total) ** 2).sum())
    result = check(model, None, sample(model, draws=10, tune=0, chains=1), max_time=1)
    assert "no time to tabulate" in result.reason.item()
    assert math.isnan(result.attrs["n_states"])


@pytest.mark.parametrize(("pause", "per_row", "finishes"), [(2, 1e-6, True), (0, 1e-3, False)])
def test_a_table_is_given_up_for_its_pace_and_not_for_a_pause(
    pause, per_row, finishes, monkeypatch
):
    now, count = [0.0], 10**6
    monkeypatch.setattr(clock, "now", lambda: now[0])

    def evaluate(indices):
        now[0] += per_row * len(indices) + pause * (indices[0] == 0)
        return indices

    with clock.within(30), contextlib.nullcontext() if finishes else pytest.raises(clock.OutOfTime):
        assert np.array_equal(density._in_rounds(evaluate, count), np.arange(count))
    assert now[0] < 4


def test_a_stopped_clock_spares_every_deadline(monkeypatch):
    monkeypatch.setattr(clock, "_stops", clock._Stops())
    now = [0.0]
    monkeypatch.setattr(clock, "time", SimpleNamespace(time=lambda: now[0]))
    with clock.within(10):
        with clock.within(1), clock.stopped(), clock.stopped():
            now[0] += 5
        assert clock.seconds_left() == 10
        now[0] += 11
        with pytest.raises(clock.OutOfTime):
            clock.checkpoint()
    assert clock.seconds_left() == math.inf


def test_the_clock_stands_still_while_numba_compiles():
    began, wall = clock.now(), time.time()
    numba.njit(lambda values: np.sort(values))(np.zeros(3))
    assert clock.now() - began < (time.time() - wall) / 2


def test_sizes_that_no_memory_holds_are_refused():
    with pytest.raises(ValueError, match="P is too large"):
        gd.from_matrix(sparse.coo_array((10**10, 10**10)))
    with pytest.raises(ValueError, match="run is too large"):
        gd.sample_mixture(gd.mixture_gibbs([0, 1], 2, alpha=1, sigma=1, sigma0=1), 10**12)
