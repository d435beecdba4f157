import arviz as az
import numpy as np
import pytest

import pymc_gapdiag as gd
from pymc_gapdiag.api import sampling
from pymc_gapdiag.api.sampling import sample_mixture

from .brute import QUIET, SETTINGS, points, small


def test_summaries_follow_the_posterior():
    oracle = small()
    idata = sample_mixture(oracle, 4000, **QUIET)
    blocks = oracle.rows_of(np.arange(oracle.n_states)).max(axis=1) + 1
    posterior = idata["posterior"]
    assert posterior["n_clusters"].mean() == pytest.approx(np.exp(oracle.log_pi) @ blocks, abs=0.02)
    assert (posterior["cluster_size"].sum("rank") == 5).all()
    assert (posterior["cluster_size"].diff("rank") <= 0).all()
    assert list(az.summary(idata).index) == [
        "log_density",
        "n_clusters",
        *(f"cluster_size[{rank}]" for rank in range(3)),
    ]


def test_a_seed_gives_one_run_on_any_number_of_cores():
    first, second = (
        sample_mixture(small(30), 50, **QUIET | {"cores": cores})["sample_stats"]["labels"]
        for cores in (1, 2)
    )
    np.testing.assert_array_equal(first, second)
    assert np.any(first[0] != first[1])


def test_legs_leave_no_gap_or_overlap(monkeypatch):
    """With a kernel that counts its steps, each draw shows when it was taken."""
    oracle = small(30, 100, projected=False)
    oracle.batch_size = 1
    monkeypatch.setattr(sampling, "_BATCHES_PER_LEG", 2)
    oracle.walk = lambda starts, lengths, _: starts + lengths[:, None, None] // 30
    idata = sample_mixture(oracle, 10, tune=5, thin=3, starts=np.zeros(30), **QUIET)
    np.testing.assert_array_equal(idata["sample_stats"]["labels"][0, :, 0], np.arange(8, 36, 3))


@pytest.mark.parametrize(("n", "projected"), [(5, True), (40, False)])
def test_the_oracle_is_rebuilt_from_a_file(n, projected, tmp_path):
    oracle = small(n, 3, projected)
    idata = sample_mixture(oracle, 60, thin=2, **QUIET)
    idata.to_netcdf(tmp_path / "run.nc")
    rebuilt = gd.from_pymc(
        idata=az.from_netcdf(tmp_path / "run.nc").isel(draw=slice(None, None, 3))
    )
    assert (rebuilt.name, rebuilt.n_states) == (oracle.name, oracle.n_states)
    assert rebuilt.steps_per_draw == rebuilt.on_rows.steps_per_draw == 6 * n
    np.testing.assert_array_equal(rebuilt.subject.run, idata["sample_stats"]["labels"][:, ::3])
    assert rebuilt.subject.run.shape[:2] == (4, 20)


def test_check_mixing_needs_no_model():
    idata = sample_mixture(small(), **QUIET)
    assert gd.check_mixing(idata, **QUIET)["verdict"].item() == "rapid"
    assert "mixing" in idata
    with pytest.raises(ValueError, match="describes its own sampler"):
        gd.check_mixing(idata, exchangeable=["labels"])


def test_a_healthy_run_passes_and_a_trapped_one_fails():
    data = np.repeat([-2.0, 2.0], 30) + points(60, 1)[:, 0] / 2
    healthy = sample_mixture(gd.mixture_gibbs(data, 2, **SETTINGS), **QUIET)
    assert gd.check_mixing(healthy, **QUIET)["verdict"].item() == "no_trap_found"
    prism = gd.prism_theorem(20, 8, alpha=1, sigma=1, sigma0=10).oracle
    trapped = sample_mixture(prism, 300, starts=np.repeat([0, 1, 2, 0, 1, 2], 20), **QUIET)
    assert gd.check_mixing(trapped, **QUIET)["verdict"].item() == "torpid"


def test_altered_data_are_refused():
    idata = sample_mixture(small(), 20, **QUIET)
    idata["observed_data"]["data"].values[0] += 1
    with pytest.raises(ValueError, match="log_density is not that of"):
        gd.check_mixing(idata)
    del idata["sample_stats"]["labels"]
    with pytest.raises(ValueError, match="lost its labels"):
        gd.check_mixing(idata)
    del idata["posterior"].attrs["sampler"]
    with pytest.raises(TypeError, match="no model"):
        gd.check_mixing(idata)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"draws": 0}, "draws must"),
        ({"tune": -1}, "tune must"),
        ({"starts": [0, 1]}, "starts must have shape"),
        ({"starts": [0, 1, 2, 3, 0]}, "from 0 to 2"),
        ({"starts": [0, 1, 2, 0.5, 0]}, "whole numbers"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(ValueError, match=cause):
        sample_mixture(small(), **options)


def test_other_oracles_are_refused():
    with pytest.raises(TypeError, match="mixture_gibbs"):
        sample_mixture(gd.from_matrix([[1.0]]))
