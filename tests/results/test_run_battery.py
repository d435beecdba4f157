"""The quick version of ``python -m benchmarks.runs``."""

import pytest

from tests import run_battery, sticky


@pytest.mark.parametrize("family", run_battery.FAMILIES)
def test_runs_pass_if_and_only_if_they_should(family):
    outcomes = run_battery.of_one_model(family, seed=0, runs=2)
    assert [each for each in outcomes if each.fault] == []


def test_a_sticky_region_that_the_run_missed_gets_no_wrong_bound():
    outcomes = list(sticky.outcomes(sticky.sticky_switches(150, 0.055), 3))
    assert "wrong" not in outcomes
    assert "missed_region" in outcomes
