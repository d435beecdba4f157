"""Measure the sampler that ran, and refuse a run that is another's."""

from unittest.mock import Mock

import numpy as np
import pymc as pm
import pytensor
import pytest

import pymc_gapdiag as gd
from pymc_gapdiag.adapters.model import memory
from tests import models
from tests.adapters.finite.test_spaces import poisson_under_metropolis
from tests.chains import holds
from tests.running import check, groups, run_of, sample


def coins(names="ab", size=2, seen=1.0):
    with pm.Model() as model:
        total = sum(pm.Bernoulli(name, 0.4, shape=size).sum() for name in names)
        pm.Normal("y", total * pm.Data("gain", 1.0), observed=seen)
    return model, None


@pytest.mark.slow
def test_the_slowest_chains_recorded_scale_is_measured():
    model, _, idata = run_of(models.poisson_count, tune=1000, cores=2)
    truths = [
        poisson_under_metropolis(scale)
        for scale in np.asarray(idata["sample_stats"]["scaling"])[:, -1]
    ]
    result = check(model, None, idata, method="exact")
    assert result.t_rel_core_upper == pytest.approx(max(truths), rel=0.02)
    assert max(truths) < 6


@pytest.mark.slow
def test_tuning_that_was_not_recorded_is_done_again_and_said():
    with pm.Model() as model:
        pm.Binomial("n", [4, 200], 0.5)
    result = check(model, None, sample(model, tune=1000, draws=300), draws=1000)
    assert "tuned again" in result.reason.item()
    assert result.t_rel_core_upper < 15  # about 100 at the untuned scale


def test_thinning_is_allowed_for():
    model, _, idata = run_of(coins)
    whole, thinned = (
        check(model, None, each, method="exact")
        for each in (idata, idata.isel(draw=slice(None, None, 4)))
    )
    assert holds(thinned, whole.t_rel_upper.item())
    root = (1 - 1 / thinned.t_rel_core_upper.item()) ** 4
    assert thinned.ess_floor == pytest.approx(1000 * (1 - root) / (1 + root), rel=1e-6)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (("ac",), "no variable c"),
        (("a",), "b was sampled too"),
        (("ab", 3), "shape"),
        (("ab", 2, 2.0), "data y differ"),
    ],
)
def test_a_run_of_another_model_is_refused(other, cause):
    idata = run_of(coins)[2]
    before = groups(idata)
    with pytest.raises(ValueError, match=cause):
        check(*coins(*other), idata)
    assert groups(idata) == before


def test_changed_data_are_noticed():
    model, idata = coins()[0], run_of(coins)[2]
    pm.set_data({"gain": 2.0}, model=model)
    with pytest.raises(ValueError, match="gain differ"):
        check(model, None, idata)


def test_a_derived_variable_is_no_mismatch():
    model, _, idata = run_of(coins)
    idata["posterior"]["first"] = idata["posterior"]["a"].isel(a_dim_0=0, drop=True) * 2.0
    assert check(model, None, idata).verdict == "rapid"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda rvs: pm.Metropolis(rvs), "sample_stats records"),
        (lambda rvs: pm.BinaryGibbsMetropolis(rvs, transit_p=0.4), "were not made by"),
    ],
)
@pytest.mark.slow
def test_a_forgotten_step_is_caught(make, cause):
    model, _ = coins()
    with model:
        step = make(model.free_RVs)
    idata = sample(model, step)
    with pytest.raises(ValueError, match=cause):
        check(model, None, idata)
    assert check(model, step, idata).verdict in ("rapid", "slow")


def test_a_run_from_an_external_sampler_gets_a_stand_in():
    model, _, idata = run_of(models.standard_normal)
    idata["posterior"].attrs["inference_library"] = "nutpie"
    result = check(model, None, idata)
    assert "PyMC's NUTS stood in" in result.reason.item()
    assert result.verdict == "no_trap_found"


@pytest.mark.parametrize("sizes", [(), (4, 200)], ids=["NUTS", "two steps with a scale each"])
@pytest.mark.slow
def test_a_zarr_trace_gives_the_result_of_the_same_run_in_memory(sizes):
    from pymc.backends.zarr import ZarrTrace

    def checked(**options):
        with pm.Model() as model:
            pm.Normal("x")
            steps = [pm.Metropolis([pm.Binomial(f"of_{size}", size, 0.5)]) for size in sizes]
        steps = steps or None
        idata = sample(model, steps, draws=200, chains=2, keep_warning_stat=True, **options)
        return check(model, steps, idata)

    stored, in_memory = checked(trace=ZarrTrace(draws_per_chunk=100)), checked()
    assert stored.attrs["tuning"] == in_memory.attrs["tuning"]
    assert stored.equals(in_memory)


def test_a_model_in_single_precision_has_the_same_bound():
    expected = check(*run_of(coins), method="exact").t_rel_upper.item()
    with pytensor.config.change_flags(floatX="float32"):
        model = coins()[0]
        found = check(model, None, sample(model), method="exact").t_rel_upper.item()
    assert found == pytest.approx(expected, rel=1e-5)


def test_a_check_hashes_the_data_once_and_the_next_one_sees_a_change(monkeypatch):
    digest = Mock(wraps=memory._digest_of_data)
    monkeypatch.setattr(memory, "_digest_of_data", digest)
    model = coins("a", 1)[0]
    for calls, gain in enumerate([1.0, 3.0], 1):
        pm.set_data({"gain": gain}, model=model)
        log_pi = gd.from_pymc(model).log_pi
        assert digest.call_count == calls
        odds = 0.4 / 0.6 * np.exp((1 - (1 - gain) ** 2) / 2)
        assert np.exp(log_pi[1] - log_pi[0]) == pytest.approx(odds)


def test_without_idata_it_samples_first():
    with coins()[0]:
        result = gd.check_mixing(draws=300, chains=2, cores=1, random_seed=1, progressbar=False)
    assert (result.attrs["draws"], result.attrs["chains"], result.attrs["min_ess"]) == (300, 2, 200)


def test_the_result_is_stored_unless_declined_and_the_gate_reads_it():
    model, _, idata = run_of(coins)
    check(model, None, idata, extend_inferencedata=False)
    with pytest.raises(ValueError, match="no mixing group"):
        gd.assert_mixing(idata)
    check(model, None, idata, min_ess=1e5)
    with pytest.raises(gd.MixingError, match="verdict is slow"):
        gd.assert_mixing(idata)
    gd.assert_mixing(idata, allow="slow")
    check(model, None, idata)
    gd.assert_mixing(idata, strict=True)
    with pytest.raises(ValueError, match="no longer fits"):
        gd.assert_mixing(
            idata.isel(draw=slice(500), missing_dims="ignore")
            if hasattr(idata, "children")
            else idata.isel(draw=slice(500))
        )


@pytest.mark.parametrize("idata", ["trace.nc", {"a": [1, 2]}, np.zeros(3)])
def test_what_is_not_idata_is_refused(idata):
    with pytest.raises(TypeError, match="must be the result of"):
        check(*coins(), idata)


def test_counts_that_doubles_cannot_hold_are_refused():
    with pm.Model() as model:
        pm.DiscreteUniform("n", 2**60, 2**60 + 1024)
    with pytest.raises(ValueError, match="n has draws beyond 2"):
        check(model, None, sample(model, draws=10, tune=0, chains=1))
