"""The same seed and budget give the same result wherever the jobs run."""

import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import pymc_gapdiag as gd
from tests import planted
from tests.chains import bounds, line, python_step, stationary_distribution
from tests.running import check, run_of


def black_box(next_state=None):
    matrix = line(0.7, 8)
    return gd.from_function(
        next_state or python_step(matrix),
        8,
        logp=np.log(stationary_distribution(matrix)),
        reversible=True,
    )


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            dashboard_address=None,
            host="127.0.0.1",
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("kind", [ThreadPoolExecutor, ProcessPoolExecutor])
@pytest.mark.slow
def test_standard_executors(kind):
    with kind(2) as executor:
        remote = bounds(black_box(), budget=1e5, executor=executor)
    xr.testing.assert_identical(remote, bounds(black_box(), budget=1e5))


def test_the_oracle_is_not_sent_with_every_job():
    payloads = []

    class Counting(ThreadPoolExecutor):
        def submit(self, function, job, token, payload):
            payloads.append(payload is not None)
            return super().submit(function, job, token, payload)

    with Counting(1) as executor:
        bounds(black_box(), method="flow", budget=3e5, executor=executor)
    assert sum(payloads) == 1
    assert len(payloads) > 30


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.slow
def test_pymc_oracles_on_a_cluster(client, own):
    kind = type("Own", (pm.BinaryGibbsMetropolis,), {}) if own else pm.BinaryGibbsMetropolis
    with pm.Model():
        oracle = gd.from_pymc(step=kind([pm.Bernoulli("z", [0.2, 0.6])]))
    options = {"method": "flow", "budget": 5e3 if own else 1e7}
    xr.testing.assert_identical(
        bounds(oracle, executor=client, **options), bounds(oracle, **options)
    )


def test_a_killed_worker_changes_nothing(client, tmp_path):
    step, parent, marker = python_step(line(0.7, 8)), os.getpid(), tmp_path / "killed"

    def dies_once(state, rng):
        if os.getpid() != parent and state == 7 and not marker.exists():
            marker.touch()
            os._exit(1)
        return step(state, rng)

    remote = bounds(black_box(dies_once), method="flow", budget=5e4, executor=client)
    assert marker.exists()
    xr.testing.assert_identical(
        remote, bounds(black_box(dies_once), method="flow", budget=5e4, cores=1)
    )


@pytest.mark.parametrize(("build", "budget"), [(planted.normal_mean, 3e4), (planted.wall, 2e5)])
@pytest.mark.slow
def test_every_stage_of_a_check_on_a_cluster(client, build, budget):
    """The test of a step, the reference for divergences, the search and the coupled pairs."""
    model, step, idata = run_of(build, draws=500)
    options = {"budget": budget, "min_ess": 100}
    remote = check(model, step, idata.copy(), executor=client, **options)
    assert remote.n_pairs > 0
    assert remote.identical(check(model, step, idata, **options))
