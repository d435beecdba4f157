import copy
import math

import arviz as az
import numpy as np
import pymc as pm
import pytest

import pymc_gapdiag as gd
from pymc_gapdiag.api import comparing
from pymc_gapdiag.report.storage import describe_run, store
from pymc_gapdiag.runtime import trial
from tests import chains, planted

from .results import QUIET, result, run, surrogate


def proved(**samplers):
    return gd.compare(samplers)["proved_faster_than"].to_dict()


def test_only_intervals_that_are_apart_prove_a_difference():
    table = gd.compare({"slow": result(8, 9), "near": result(2.5, 8.5), "fast": result(2, 3)})
    assert table["rank"].to_dict() == {"fast": 0, "near": 1, "slow": 2}
    assert table["proved_faster_than"].tolist() == ["slow", "", ""]
    assert table["not_proved_against"].tolist() == ["near", "fast, slow", "near"]
    assert table.attrs["delta"] == pytest.approx(0.03)


def test_a_large_poincare_time_proves_no_slowness():
    assert proved(a=result(2, 3), lifted=result(50, 60, reversible=False))["a"] == ""
    measured = result(50, 60, reversible=False, bounds={"tau_lower": 20})
    assert proved(a=result(2, 3), measured=measured)["a"] == "measured"
    assert proved(a=result(2, 3, reversible=False), b=result(8, 9))["a"] == "b"


def test_a_surrogate_proves_nothing():
    assert not any(proved(fast=surrogate(1, 1.1), own=result(5, 6), slow=surrogate(8, 9)).values())


def test_a_biased_sampler_is_last_however_fast():
    table = gd.compare(
        {"wrong": run(result(1, 1, bias="it drifts")), "slow": result(1e4, math.inf)}
    )
    assert list(table.index) == ["slow", "wrong"]
    assert not table[["proved_faster_than", "not_proved_against"]].any(axis=None)


def test_runs_of_different_posteriors_are_said_to_disagree():
    def with_mu(seed, mean=0.0, sd=1.0):
        idata = run()
        idata["posterior"]["mu"][:] = np.random.default_rng(seed).normal(mean, sd, (2, 100))
        store(idata, result().assign_attrs(describe_run(idata, idata["posterior"].data_vars)))
        return idata

    table = gd.compare({"a": with_mu(1), "b": with_mu(2), "shifted": with_mu(3, mean=1)})
    assert table["disagrees_with"].to_dict() == {
        "a": "shifted (mean of mu)",
        "b": "shifted (mean of mu)",
        "shifted": "a (mean of mu), b (mean of mu)",
    }
    table = gd.compare({"a": with_mu(1), "narrow": with_mu(2, sd=0.3)})
    assert table.loc["a", "disagrees_with"] == "narrow (spread of mu)"


@pytest.mark.slow
def test_a_wrong_step_ranks_below_a_slower_right_one():
    model, wrong = planted.normal_mean("variance")
    right = pm.Metropolis(model.free_RVs, model=model)
    table = gd.compare({"wrong": wrong, "right": right}, model=model, **QUIET)
    assert list(table.index) == ["right", "wrong"]
    assert table.loc["wrong", "verdict"] == "biased"
    assert table.loc["right", "disagrees_with"] == "wrong (spread of mu)"


def test_a_good_ess_does_not_lift_a_torpid_sampler():
    stuck = run(result(1, math.inf, bounds={"t_mix_lower": 101}))
    table = gd.compare({"stuck": stuck, "sound": run(result(8, 9))})
    assert table["proved_faster_than"].to_dict() == {"sound": "stuck", "stuck": ""}
    assert list(table.index) == ["sound", "stuck"]


def test_cores_are_compared_only_with_cores():
    trap = result(2000, 3000, core=(2, 3))
    assert proved(trap=trap, other=result(8, 9, core=(8, 9)))["trap"] == "other"
    assert proved(trap=trap, other=result(8, 9))["other"] == "trap"


def test_times_are_per_draw():
    row = gd.compare({"a": result(20, 20, steps=10)}).loc["a"]
    assert row["t_rel_lower"] <= 1 / (1 - 0.95**10) <= row["t_rel_upper"] < 2.51


def test_stored_runs_are_timed_by_their_sampling_time():
    dear, cheap = run(result(2, 3), sampling_time=500.0), run(result(8, 9), sampling_time=5.0)
    table = gd.compare({"dear": dear, "cheap": cheap, "untimed": result()})
    # Two chains of 150 tuning steps and 100 draws.
    assert table.loc[["dear", "cheap"], "seconds_per_draw"].tolist() == [1, 0.01]
    assert table["rank_per_second"].dropna().to_dict() == {"dear": 1, "cheap": 0}
    assert table.loc["cheap", "likely_faster_per_second_than"] == "dear"
    assert table.loc["dear", "ess_bulk"] == pytest.approx(az.summary(dear)["ess_bulk"].min(), abs=1)


def test_oracles_share_delta_and_match_their_eigenvalues():
    quick = chains.line(0.7, 6)
    matrices = {"idle": (quick + 3 * np.eye(6)) / 4, "quick": quick}
    oracles = {name: gd.from_matrix(matrix) for name, matrix in matrices.items()}
    table = gd.compare(oracles, delta=0.02, budget=20_000, **QUIET)
    for name, matrix in matrices.items():
        row = table.loc[name]
        assert row["t_rel_lower"] <= chains.relaxation_time(matrix) <= row["t_rel_upper"]
    assert table.loc["quick", "proved_faster_than"] == "idle"
    assert table.loc["quick", "ess_bulk"] > 2 * table.loc["idle", "ess_bulk"]
    assert table.attrs["delta"] == pytest.approx(0.02)


def test_steps_are_tuned_on_copies_and_their_real_step_is_timed(monkeypatch):
    timed = []
    monkeypatch.setattr(comparing, "seconds_per_step", lambda real, *_: timed.append(real) or 1.0)
    with pm.Model():
        step = pm.Metropolis([pm.Poisson("n", 40)])
        before, untuned = copy.deepcopy(step.scaling), gd.from_pymc(step=step)
        table = gd.compare(
            {"untuned": untuned, "tuned": step}, draws=100, chains=1, method="exact", **QUIET
        )
    assert table.loc["untuned", "t_rel_lower"] > 50 > 10 > table.loc["tuned", "t_rel_upper"]
    assert step.scaling == before
    assert [type(real.runners[0].step) for real in timed] == [pm.Metropolis] * 2
    assert timed[1].runners[0].step.scaling > 3
    with pm.Model():
        pm.Poisson("n", 41)
        with pytest.raises(ValueError, match="different models"):
            gd.compare({"other": None, "ours": untuned}, **QUIET)


def test_a_long_sweep_is_timed_without_its_kernel():
    with pm.Model():
        pm.Bernoulli("b", 0.5, shape=30)
        real = gd.from_pymc().subject.sampler.as_it_runs()
    assert not real.compiled
    assert isinstance(real.runners[0].step, pm.BinaryGibbsMetropolis)


def test_the_timing_is_per_step(monkeypatch):
    clock = [0.0]

    def next_state(state, rng):
        clock[0] += 0.001
        return 1 - state

    oracle = gd.from_function(next_state, 2)
    monkeypatch.setattr(trial.time, "perf_counter", lambda: clock[0])
    seconds = trial.seconds_per_step(oracle, np.array(0), np.random.default_rng(0))
    assert seconds == pytest.approx(0.001)


def test_different_models_are_refused():
    def line(p, size):
        return gd.from_matrix(chains.line(p, size))

    pairs = {
        "number of states": (line(0.7, 4), line(0.7, 5)),
        "least probability": (line(0.7, 4), line(0.9, 4)),
        "data y": (run(result()), run(result(), observed=(1.0, 3.0))),
    }
    for cause, pair in pairs.items():
        with pytest.raises(ValueError, match=f"different models.*{cause}"):
            gd.compare(dict(enumerate(pair)), budget=1000, **QUIET)
    assert len(gd.compare(dict(enumerate(pairs["data y"])), check_models=False)) == 2


@pytest.mark.parametrize(
    ("samplers", "options", "error", "words"),
    [
        ([1, 2], {}, TypeError, "dict"),
        ({}, {}, ValueError, "no samplers"),
        ({"a": np.eye(2)}, {}, TypeError, "Expected a step"),
        ({"a": None}, {}, TypeError, "no model"),
        ({"a": run()}, {}, ValueError, "check_mixing"),
        ({"a": None, "b": None}, {"delta": 1.5}, ValueError, "delta"),
    ],
)
def test_bad_input(samplers, options, error, words):
    with pytest.raises(error, match=words):
        gd.compare(samplers, **options)
