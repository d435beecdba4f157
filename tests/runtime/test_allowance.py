"""No path spends more δ or more transitions than it was allowed."""

import numpy as np
import pytest

import pymc_gapdiag as gd
from pymc_gapdiag.adapters import build
from pymc_gapdiag.estimators.table import Method
from pymc_gapdiag.oracles.base import Stream
from pymc_gapdiag.runtime.allowance import Allowance, OutOfBudget, Share
from tests import battery, models
from tests.running import check, run_of

DELTA = 0.05


def test_a_part_takes_its_delta_and_leaves_what_it_does_not_spend():
    meter = Stream(np.random.default_rng(0))
    whole = Allowance(meter, 0.1, transitions=1000, seconds=100)
    part = whole.split(Share(0.25, transitions=0.5, seconds=0.1))
    assert (part.delta, whole.delta) == pytest.approx((0.025, 0.075))
    assert part.seconds <= 10 < whole.seconds
    meter.spend(300)
    assert (part.transitions, whole.transitions) == (200, 700)
    assert part.grant(0, transitions=10**6).transitions == 200
    with pytest.raises(OutOfBudget, match="lacked 1 "):
        part.require(201)
    with pytest.raises(AssertionError):
        part.grant(0.03)


def test_endless_rounds_stay_within_delta():
    whole = Allowance(Stream(np.random.default_rng(0)), 0.1)
    assert 0.099 < sum(whole.next_round().delta for _ in range(5000)) < 0.1


@pytest.fixture
def risks(monkeypatch):
    """The δ that each call of an estimator was given for a bound that counts."""
    taken, measure = [], Method.measure

    def watched(method, oracle, simulator, allowance, hints):
        taken.append(allowance.delta)
        return measure(method, oracle, simulator, allowance, hints)

    monkeypatch.setattr(Method, "measure", watched)
    return taken


@pytest.mark.parametrize("budget", [50, 3000, 200_000])
@pytest.mark.parametrize("source", ["matrix", "function", "rows"])
@pytest.mark.parametrize("family", ["deep wells", "long way down", "light trap"])
def test_oracles_keep_to_their_allowance(risks, family, source, budget):
    rng = np.random.default_rng(0)
    oracle = battery.make_oracle(battery.random_chain(family, rng), source, budget, rng)
    options = {"random_seed": 1, "cores": 1, "progressbar": False}
    assert gd.mixing_bounds(oracle, budget=budget, delta=DELTA, **options).n_transitions <= budget
    assert sum(risks) <= DELTA * (1 + 1e-9)


@pytest.mark.parametrize("budget", [400, 60_000])
@pytest.mark.parametrize("model", [models.poisson_count, models.coal, models.far_mode])
@pytest.mark.slow
def test_runs_keep_to_their_allowance(risks, model, budget):
    result = check(*run_of(model, chains=2, draws=300), budget=budget, delta=DELTA)
    assert 0 < result.n_transitions <= budget
    assert sum(risks) <= DELTA * (1 + 1e-9)


def test_under_a_budget_a_slow_table_changes_nothing(monkeypatch):
    run = run_of(models.chest_clinic)
    in_time = check(*run, budget=20_000)
    monkeypatch.setattr(build, "_TABLE_SECONDS", 0)
    assert check(*run, budget=20_000, cores=2).identical(in_time)
    assert "no time to tabulate" in check(*run).reason.item()
