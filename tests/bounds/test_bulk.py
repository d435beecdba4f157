"""The arithmetic of the bulk relaxation time, on laws that are known."""

import math

import numpy as np
import pytest

from pymc_gapdiag.bounds.bulk import MeetingBound, last_remembered


def test_the_lag_leaves_few_enough_pairs_unmet_at_the_stated_level():
    rng, bound = np.random.default_rng(0), MeetingBound(0.2)
    lags = np.array([bound.upper(rng.geometric(0.002, 400)) for _ in range(400)])
    assert 0.08 < np.mean(0.998**lags / 0.095 > 1 / math.e) < 0.24


@pytest.mark.parametrize("inflation", [1, 2])
def test_a_first_bound_takes_enough_pairs(inflation):
    bound = MeetingBound(0.01, inflation)
    needed = math.ceil(math.log(0.01) / math.log(1 - 0.095 / math.e / inflation))
    assert [bound.upper(np.ones(needed - 1)), bound.upper(np.ones(needed))] == [math.inf, 1]
    assert bound.least_pairs == needed


def test_pairs_that_never_met_count_against_the_bound():
    times = np.append(np.ones(970), np.full(30, np.inf))
    assert MeetingBound(0.01, reversible=True).upper(times) == math.inf


def test_reversibility_tightens_at_even_lags_and_rounds_up():
    times, chance = np.full(10_000, 11.0), 1 - (0.01 / 4) ** 1e-4
    rate = -math.log(chance / 0.095)
    assert MeetingBound(0.01).upper(times) == 11
    assert MeetingBound(0.01, 1, True, steps_per_draw=1).upper(times) == math.ceil(12 / rate)
    assert MeetingBound(0.01, 1, True, True, 101).upper(times) == math.ceil(1111 / rate)
    assert MeetingBound(0.01, 1, True, False, 101).upper(times + 2) == math.ceil(1414 / rate)


@pytest.mark.parametrize("reversible", [True, False])
def test_two_runs_from_the_same_starts_bound_a_ring(reversible):
    """The parity of a walk on a ring, against every power of its matrix."""
    rng, turn, size = np.random.default_rng(0), np.roll(np.eye(4), 1, axis=1), 4
    # Both sides are redrawn together with chance 0.1, and otherwise move in step.
    move = (turn + turn.T) / 2 if reversible else turn
    matrix, event = 0.9 * move + 0.1 / size, np.array([1.0, -1, 1, -1])
    memory = [abs(event @ np.linalg.matrix_power(matrix, t) @ event) / size for t in range(200)]
    truth = 1 + max(t for t, value in enumerate(memory) if value > 1 / math.e)
    apart = rng.integers(2, size=5000) != rng.integers(2, size=5000)
    times = apart * rng.geometric(0.1, (2, 5000)).min(axis=0)
    assert truth <= MeetingBound(0.01, 1, reversible, twice=True).upper(times) < 2.5 * truth


def test_two_runs_need_the_square_of_the_level_without_reversibility():
    needed = math.ceil(math.log(0.01) / math.log(1 - 0.095 / math.e**2))
    bound = MeetingBound(0.01, twice=True)
    assert [bound.upper(np.ones(needed - 1)), bound.upper(np.ones(needed))] == [math.inf, 1]
    rate = -math.log((1 - (0.01 / 4) ** 1e-4) / 0.095)
    assert bound._replace(reversible=True).upper(np.full(10_000, 11.0)) == math.ceil(22 / rate)


@pytest.mark.parametrize(("mass", "rate", "lag"), [(0.5, 0.9, 8), (0.5, -0.9, 8), (0.04, 0.9, 0)])
def test_an_event_in_range_is_remembered_while_its_correlation_lasts(mass, rate, lag):
    rng, lags = np.random.default_rng(0), np.array([1, 7, 8, 10])
    before = rng.random(50_000) < mass
    after = rng.random((4, len(before))) < mass + (before - mass) * rate ** lags[:, None]
    assert last_remembered(before, after, lags, 0.01) == lag
