"""The quick version of ``python -m benchmarks.runs``."""

import numpy as np
import pytest

from tests import run_battery, sticky


@pytest.mark.parametrize("family", run_battery.FAMILIES)
@pytest.mark.slow
def test_runs_pass_if_and_only_if_they_should(family):
    outcomes = run_battery.of_one_model(family, seed=0, runs=2)
    assert [each for each in outcomes if each.fault] == []


def test_a_sticky_region_that_the_run_missed_gets_no_wrong_bound():
    outcomes = list(sticky.outcomes(sticky.sticky_switches(150, 0.055), 3))
    assert "wrong" not in outcomes
    assert "missed_region" in outcomes


@pytest.mark.parametrize("seed", [[4, 8, 5], [8, 8, 0]])
@pytest.mark.slow
def test_the_judge_sees_a_burn_in_that_spoils_only_the_moments(seed, monkeypatch):
    runs, sample = [], run_battery.sample

    def kept(*arguments, **options):
        runs.append(sample(*arguments, **options))
        return runs[-1]

    monkeypatch.setattr(run_battery, "sample", kept)
    problem = run_battery.continuous_wells(np.random.default_rng(seed[:2]))
    outcome = run_battery.one_run("continuous_wells", problem, seed)
    # The posterior is a standard normal, and the run comes in from -40.
    assert np.asarray(runs[0]["posterior"]["x"]).var() > 1.5
    assert outcome.wrong
    assert not outcome.passed
