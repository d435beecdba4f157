"""The quick coverage battery, and tests of the battery itself. The full one is a benchmark."""

import math

import numpy as np
import pytest

from tests import battery, chains
from tests.battery import LISTED_SOURCES, ROUND_METHODS, SEARCHES, UNLISTED_SOURCES


@pytest.fixture(scope="module")
def calls():
    plans = [
        (battery.SMALL_FAMILIES, LISTED_SOURCES, ROUND_METHODS, [0], [100, 3000, 6000]),
        (battery.TRANSIENT_FAMILIES, battery.TRANSIENT_SOURCES, ROUND_METHODS, [0, 1], [30_000]),
        (battery.LARGE_FAMILIES, ["matrix"], ["flow", "ucpi", "exact"], [0], [400_000]),
        (["large with a trap"], ["function", "path"], ["auto"], [1], [100_000]),
        (battery.SMALL_FAMILIES, ["matrix"], ["coupling"], [0], [100_000]),
        (["reducible"], ["matrix"], SEARCHES, [0], [15_000]),
        (battery.WELL_FAMILIES, UNLISTED_SOURCES, battery.METHODS, [0], [40_000]),
        (["deep wells"], UNLISTED_SOURCES, ["capacity"], [1], [200_000]),
    ]
    return [call for plan in plans for call in battery.calls(*plan)]


def complaints_after(calls, method, change):
    """The complaints if one method's figures were changed."""
    changed = [
        call._replace(figures=call.figures | change(call))
        for call in calls
        if call.labels[0] == method
    ]
    return " ".join(battery.complaints(list(map(battery.score, changed))))


@pytest.mark.slow
def test_every_method_covers_the_truth(calls):
    assert {call.labels[0] for call in calls} == set(battery.METHODS)
    assert battery.complaints(list(map(battery.score, calls))) == []


def test_nothing_is_missed_at_a_tiny_delta():
    plan = battery.SMALL_FAMILIES, ["matrix", "function", "path"], ["auto"], [1], [10_000]
    outcomes = list(map(battery.score, battery.calls(*plan, delta=1e-6)))
    assert battery.complaints(outcomes, 1e-6) == []


@pytest.mark.slow
def test_no_bulk_time_is_missed_at_a_tiny_delta():
    plan = battery.SMALL_FAMILIES, ["matrix"], ["coupling"], [1, 2], [100_000]
    calls = list(battery.calls(*plan, delta=1e-6))
    assert battery.complaints(list(map(battery.score, calls)), 1e-6) == []
    for figure, factor in [("t_rel_bulk_upper", 0.4), ("t_rel_bulk_lower", 2.5)]:
        shaded = (
            x._replace(figures=x.figures | {figure: factor * x.figures[figure]}) for x in calls
        )
        assert sum(figure in battery.score(each).missed for each in shaded) > 3


def test_products_of_small_chains_are_covered():
    families = ["not reversible", "periodic", "nearly reducible"]
    finite, missed = np.transpose([battery.product_outcome(family, 0) for family in families])
    assert finite.any()
    assert not missed.any()


def test_no_burn_in_is_missed_at_a_tiny_delta():
    families = ["long way down", *battery.TRANSIENT_FAMILIES]
    plan = families, battery.TRANSIENT_SOURCES, ["auto"], range(8), [200_000]
    outcomes = list(map(battery.score, battery.calls(*plan, delta=1e-6)))
    assert battery.complaints(outcomes, 1e-6) == []
    assert {each.deserved for each in outcomes if each.decided} >= {"rapid", "torpid"}


@pytest.mark.parametrize("method", battery.METHODS)
def test_a_method_that_says_nothing_fails(calls, method):
    silent = dict.fromkeys(["t_rel_upper", "t_rel_core_upper", "t_mix_upper"], math.inf)
    silent |= {"t_rel_lower": 0.5, "t_rel_core_lower": 0.5, "t_mix_lower": 0}
    silent |= {"t_rel_bulk_lower": 1, "t_rel_bulk_upper": math.inf}
    silent |= {"ess_floor": 0, "ess_ceiling": math.inf, "verdict": "inconclusive"}
    assert "only 0" in complaints_after(calls, method, lambda _: silent)


@pytest.mark.parametrize(
    ("method", "figure", "factor"),
    [
        ("exact", "t_rel_upper", 0.99999),
        ("exact", "t_rel_lower", 1.00001),
        ("exact", "t_rel_core_upper", 0.99999),
        ("exact", "t_rel_core_lower", 1.00001),
        ("exact", "ess_floor", 1.00001),
        ("exact", "ess_ceiling", 0.99999),
        ("exact", "t_mix_lower", 2),
        ("exact", "t_mix_upper", 0.4),
        ("flow", "t_rel_upper", 0.1),
        ("conductance", "t_rel_lower", 2),
        ("auto", "t_rel_upper", 0.9),
    ],
)
def test_a_method_that_shades_its_bounds_fails(calls, method, figure, factor):
    shaded = complaints_after(calls, method, lambda call: {figure: factor * call.figures[figure]})
    assert "missed" in shaded


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"verdict": "rapid"}, "contradicted"),
        ({"verdict": "slow"}, "contradicted"),
        ({"verdict": "torpid"}, "contradicted"),
        ({"verdict": "biased"}, "called biased"),
        ({"t_mix_upper": math.nan}, "NaN"),
        ({"n_transitions": 10**6}, "budget"),
        ({"gap_kind": "absolute"}, "taken for reversible"),
    ],
)
def test_false_results_fail(calls, change, complaint):
    assert complaint in complaints_after(calls, "auto", lambda _: change)


def test_a_refusal_fails(calls):
    refused = calls[0]._replace(figures=ValueError("not reversible"))
    assert "not reversible" in battery.complaints([battery.score(refused)])[0]


@pytest.mark.parametrize("there", [0.3, 1e-3, 1e-40, 1e-200])
def test_exact_answers_on_two_states(there):
    chain = battery.Chain("", np.array([[3 * (1 - there), 3 * there], [3 * there, 1 - 3 * there]]))
    gap = 4 * there
    assert chain.t_rel("poincare") == pytest.approx(1 / gap)
    assert chain.t_rel("absolute") == pytest.approx(1 / min(gap, 2 - gap))
    steps = math.log(1 / 3) / math.log1p(-min(gap, 2 - gap))
    assert chain.t_mix == pytest.approx(math.ceil(steps))


def test_exact_answers_on_a_ring():
    drift = battery.Chain("", chains.ring_drift(20))
    assert drift.t_rel("poincare") == pytest.approx(2 / (1 - math.cos(math.pi / 10)))
    assert drift.tau == pytest.approx(1)
    swing = battery.Chain("", np.array([[1e-30, 1], [1, 1e-30]]))
    assert swing.t_rel("absolute") == pytest.approx(5e29)
