"""Steps that run through their own ``.step``, and steps that misbehave."""

import multiprocessing
import os
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from pymc.step_methods.compound import BlockedStep

import pymc_gapdiag as gd
from tests.chains import bounds, holds
from tests.running import check, sample

with pm.Model() as MODEL:
    coin = pm.Bernoulli("coin", 0.25)


class Rule(BlockedStep):
    """A bare step that sets the coin to ``rule(self, coin)``."""

    def __init__(self, vars, rule, model=None, **_):
        self.vars, self.rule = [model.rvs_to_values[each] for each in vars], rule
        self.rng, self.calls = np.random.default_rng(0), 0

    def step(self, point):
        self.calls += 1
        return {"coin": np.asarray(self.rule(self, point["coin"]))}, [{}]


def refresh_sometimes(self, value):
    """Its second eigenvalue is 0.7."""
    return int(self.rng.random() < 0.25) if self.rng.random() < 0.3 else value


def from_global_generators(self, value):
    return int(np.random.random() < 0.25) if random.random() < 0.3 else value  # noqa: NPY002


def in_place(self, value):
    value[...] = refresh_sometimes(self, value)
    return value


def oracle_of(rule, **options):
    return gd.from_pymc(MODEL, Rule([coin], rule=rule, model=MODEL), **options)


@pytest.mark.parametrize("rule", [refresh_sometimes, from_global_generators, in_place])
def test_a_users_step_is_bracketed_alike_on_any_cores(rule):
    oracle = oracle_of(rule)
    before = np.random.get_state()[1].copy(), random.getstate()  # noqa: NPY002
    one, two = (bounds(oracle, budget=40_000, cores=cores) for cores in (1, 2))
    xr.testing.assert_identical(one, two)
    assert holds(one, 1 / 0.3)
    assert one.gap_kind == "poincare"
    assert np.array_equal(np.random.get_state()[1], before[0])  # noqa: NPY002
    assert random.getstate() == before[1]


def test_the_users_step_is_left_as_it_was():
    step = Rule([coin], rule=refresh_sometimes, model=MODEL)
    idata = sample(MODEL, step)
    before = step.calls, step.rng.bit_generator.state
    assert check(MODEL, step, idata, reversible=True).verdict == "rapid"
    assert (step.calls, step.rng.bit_generator.state) == before


def test_a_built_in_step_is_left_as_it_was():
    with pm.Model() as model:
        step = pm.Metropolis([pm.Binomial("n", 9, 0.5, shape=2)])
    idata = sample(model, step, draws=200, tune=300)
    before = repr(step.sampling_state)
    check(model, step, idata)
    assert repr(step.sampling_state) == before


def test_a_subclass_runs_its_own_code():
    class Idle(pm.BinaryGibbsMetropolis):
        def astep(self, point, *arguments):
            return super().astep(point, *arguments) if self.rng.random() < 0.2 else (point, [{}])

    with MODEL:
        result = bounds(gd.from_pymc(step=Idle([coin])), budget=30_000)
    assert holds(result, 1 / (0.2 * 0.8 * 4 / 3))
    assert result.attrs["step_methods"] == "Idle"


@pytest.mark.parametrize("rule", [lambda self, value: self.rng.integers(2), lambda self, value: 2])
def test_a_step_that_misses_the_target_is_biased(rule):
    assert bounds(oracle_of(rule)).verdict == "biased"


@pytest.mark.parametrize(
    ("rule", "error", "cause"),
    [
        (lambda self, value: 1 // 0, RuntimeError, "Rule raised ZeroDivisionError"),
        (lambda self, value: np.nan, ValueError, "Rule returned NaN"),
        (lambda self, value: [0, 1], ValueError, "did not return a point"),
        (lambda self, value: int(self.calls % 4 == 0), ValueError, "Rule cannot be measured"),
    ],
)
def test_a_faulty_step_is_named(rule, error, cause):
    with pytest.raises(error, match=cause):
        bounds(oracle_of(rule))


def test_a_worker_that_dies_is_reported_and_none_is_left():
    parent = os.getpid()

    def crash_in_workers(self, value):
        return refresh_sometimes(self, value) if os.getpid() == parent else os._exit(1)

    with pytest.raises(RuntimeError, match="worker process died"):
        bounds(oracle_of(crash_in_workers), budget=1e6, cores=2)
    assert not multiprocessing.active_children()


def test_two_threads_may_share_an_oracle():
    oracle = oracle_of(refresh_sometimes)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: bounds(oracle, budget=20_000, cores=1), range(2))
    xr.testing.assert_identical(first, second)


@pytest.mark.parametrize("kind", [pm.DEMetropolis, pm.DEMetropolisZ])
def test_samplers_with_memory_are_refused_by_name(kind):
    with pm.Model():
        pm.Normal("x")
        with pytest.raises(ValueError, match=kind.__name__):
            gd.from_pymc(step=kind())


def test_a_step_of_another_model_is_refused():
    with pm.Model():
        step = pm.BinaryGibbsMetropolis([pm.Bernoulli("coin", 0.25)])
    with pytest.raises(ValueError, match="another model"):
        gd.from_pymc(MODEL, step)


def test_a_partial_step_is_completed():
    with pm.Model():
        first, _ = pm.Bernoulli("first", 0.3), pm.Categorical("second", [0.2, 0.3, 0.5])
        result = bounds(gd.from_pymc(step=[pm.BinaryMetropolis([first])]))
    assert result.attrs["step_methods"] == "BinaryMetropolis + CategoricalGibbsMetropolis"
    assert result.attrs["step_source"] == "given in part"
