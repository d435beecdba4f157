"""The quick version of ``python -m benchmarks.runs``."""

import pytest

from tests import run_battery


@pytest.mark.parametrize("family", run_battery.FAMILIES)
def test_runs_pass_if_and_only_if_they_should(family):
    outcomes = run_battery.of_one_model(family, seed=0, runs=2)
    assert [each for each in outcomes if each.fault] == []
