"""Stored runs and results, as netCDF files or zarr folders."""

from pathlib import Path

import xarray as xr

_NETCDF_SIGNATURES = (b"\x89HDF", b"CDF")
_ZARR_MARKERS = ("zarr.json", ".zgroup")
_SAVE = "Save the run with idata.to_netcdf(...) or idata.to_zarr(...)."


def format_of(path: Path) -> str | None:
    """By what it holds, whatever its name."""
    if path.is_dir():
        return "zarr" if any((path / name).is_file() for name in _ZARR_MARKERS) else None
    with path.open("rb") as file:
        return "netCDF" if file.read(4).startswith(_NETCDF_SIGNATURES) else None


def open_stored(path: Path) -> xr.DataTree:
    if not path.exists():
        raise ValueError(f"There is no file {path}.")
    if (kind := format_of(path)) is None:
        raise ValueError(f"{path} is neither a netCDF file nor a zarr folder. {_SAVE}")
    engines = ("zarr",) if kind == "zarr" else ("h5netcdf", "netcdf4")
    engine = next((name for name in engines if name in xr.backends.list_engines()), None)
    if engine is None:
        raise ValueError(f"Reading {path} needs a library: pip install 'arviz[{engines[0]}]'.")
    try:
        with xr.open_datatree(path, engine=engine) as tree:
            return tree.load()
    except (OSError, ValueError, KeyError, RuntimeError, ImportError) as error:
        raise ValueError(f"{path} could not be read as {kind}: {error}") from error
