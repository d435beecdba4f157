"""Stored runs and results on the command line."""

import json
import sys
from unittest.mock import Mock

import pytest

from pymc_gapdiag.api.cli import main
from tests.running import check, run_of

MODEL = """
import pymc as pm
with pm.Model() as model:
    coins = pm.Bernoulli("coins", {chance}, shape=2)
    pm.Deterministic("heads", coins.sum())
    step = {step}
"""
LOCKSTEP = "pm.CategoricalGibbsMetropolis([coins])"


def coins(step):
    exec(MODEL.format(chance=0.5, step=step), namespace := {})
    return namespace["model"], namespace["step"]


def saved(idata, path):
    (idata.to_zarr if path.suffix == ".zarr" else idata.to_netcdf)(str(path))
    return str(path)


@pytest.fixture
def gapdiag(capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr(sys, "argv", sys.argv[:])
    # Not atexit.register itself: h5py crashes at exit without its handler.
    monkeypatch.setattr("pymc_gapdiag.api.commands.atexit", Mock())

    def run(*arguments):
        capsys.readouterr()
        code = main(["check", *map(str, arguments), "--json"])
        return code, json.loads(capsys.readouterr().out)

    return run


@pytest.mark.parametrize(
    ("step", "name", "code"), [("None", "run.nc", 0), (LOCKSTEP, "run.zarr", 1)]
)
@pytest.mark.slow
def test_a_stored_result_is_gated(gapdiag, tmp_path, step, name, code):
    model, step, idata = run_of(coins, step, chains=2)
    result = check(model, step, idata)
    found, report = gapdiag(path := saved(idata, tmp_path / name))
    assert (found, report["reason"]) == (code, result.reason.item())
    assert gapdiag(path, "--allow", "torpid")[0] == 0
    assert "--min-ess does not apply" in gapdiag(path, "--min-ess", 5)[1]["error"]
    assert gapdiag(saved(result, tmp_path / "alone.nc"))[0] == code
    sliced = saved(idata.sel(draw=slice(0, 99)), tmp_path / "sliced.nc")
    assert "no longer fits" in gapdiag(sliced)[1]["error"]


@pytest.mark.parametrize("name", ["run.nc", "run.zarr"])
@pytest.mark.slow
def test_a_stored_run_is_checked_against_a_model_file(gapdiag, tmp_path, name):
    path = saved(run_of(coins, "None", chains=2)[2], tmp_path / name)
    assert "holds no mixing result" in gapdiag(path)[1]["error"]
    (script := tmp_path / "model.py").write_text(MODEL.format(chance=0.5, step=None))
    options = ("--idata", path, "--seed", 1, "--cores", 1)
    code, report = gapdiag(script, *options, "--var-names", "heads")
    assert (code, report["chains"], report["judged"]) == (0, 2, "heads")
    script.write_text(MODEL.format(chance=0.1, step=None))
    assert "were not made by" in gapdiag(script, *options)[1]["error"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("draws.csv", b"a,b\n1,2\n", "netCDF file"),
        ("empty.nc", b"", "netCDF file"),
        ("run.pkl", b"\x80\x04\x95", "netCDF file"),
        ("cut.nc", b"\x89HDF\r\n\x1a\n\x00", "could not be read as netCDF"),
    ],
)
def test_a_file_of_another_kind_is_bad_input(gapdiag, tmp_path, name, content, cause):
    (path := tmp_path / name).write_bytes(content)
    (script := tmp_path / "model.py").write_text("raise SystemExit")
    for code, report in (gapdiag(path), gapdiag(script, "--idata", path)):
        assert code == 2
        assert name in report["error"]
        assert cause in report["error"]
