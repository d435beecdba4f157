import itertools
import math
from pathlib import Path

import arviz as az
import numpy as np
import pytest
import xarray as xr

import pymc_gapdiag as gd
from pymc_gapdiag.report.storage import result_of
from tests import chains

from .results import QUIET, result, run, surrogate, trapped

#: Two Bernoulli spins with a bond of 4 under BinaryGibbsMetropolis; 2 chains of 200 draws.
SCHEMA_1 = Path(__file__).with_name("schema_1.nc")


def through_netcdf(idata, folder):
    idata.to_netcdf(str(folder / "run.nc"))
    return az.from_netcdf(str(folder / "run.nc"))


def through_zarr(idata, folder):
    path = str(folder / "run.zarr")
    idata.to_zarr(path)
    return xr.open_datatree(path, engine="zarr")


def measured():
    return gd.mixing_bounds(gd.from_matrix(chains.line(0.7)), budget=10**6, **QUIET)


@pytest.mark.filterwarnings("ignore:.*[Zz]arr")
@pytest.mark.parametrize("through", [through_netcdf, through_zarr])
@pytest.mark.parametrize("make", [measured, surrogate, lambda: trapped("z[β]")])
def test_the_group_survives_a_file(through, make, tmp_path):
    idata = run(make(), sampling_time=2.0)
    loaded = through(idata, tmp_path)
    xr.testing.assert_identical(result_of(loaded), result_of(idata))
    assert repr(result_of(loaded)).startswith(repr(result_of(idata)).partition("An xarray")[0])
    assert gd.summary(loaded).sort_index().equals(gd.summary(idata).sort_index())
    assert gd.compare({"a": loaded}).equals(gd.compare({"a": idata}))
    with pytest.raises(gd.MixingError):
        gd.assert_mixing(loaded)
    gd.plot_budget(loaded)


def spins_relaxation_time():
    states = list(itertools.product([0, 1], repeat=2))
    updates = np.zeros((2, 4, 4))
    for site, (index, state) in itertools.product([0, 1], enumerate(states)):
        flip = 0.8 * (math.exp(-4) if state[0] == state[1] else 1)
        updates[site, index, [index, index ^ (2 >> site)]] = 1 - flip, flip
    return chains.relaxation_time((updates[0] @ updates[1] + updates[1] @ updates[0]) / 2)


def test_a_file_of_schema_1_is_read_without_its_model():
    idata = az.from_netcdf(str(SCHEMA_1))
    for row in (gd.summary(idata).loc["spin[left]"], gd.compare({"old": idata}).loc["old"]):
        assert row["t_rel_lower"] <= spins_relaxation_time() <= row["t_rel_upper"]
        assert row["t_rel_upper"] < 1.02 * row["t_rel_lower"]
    with pytest.raises(gd.MixingError, match="slow"):
        gd.assert_mixing(idata)
    gd.assert_mixing(idata, allow=["slow"])
    gd.plot_compare(gd.compare({"old": idata}))
    for plot in (gd.plot_ucpi, gd.plot_budget, gd.plot_witness):
        plot(idata)


def test_a_result_is_found_alone_or_in_its_run():
    idata = run(result())
    assert result_of(idata["mixing"]).identical(result_of(idata))


def test_a_result_that_does_not_fit_is_refused():
    with pytest.raises(ValueError, match="no longer fits"):
        result_of(run(result()).isel(chain=[0]))
    with pytest.raises(ValueError, match="newer"):
        result_of(result().assign_attrs(schema_version=2))
    with pytest.raises(TypeError, match="Expected a result"):
        result_of(xr.Dataset())
