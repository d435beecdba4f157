"""What ``gapdiag check`` and ``gapdiag demo`` do."""

import argparse
import atexit
import contextlib
import json
import math
import os
import runpy
import sys
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

import pymc_gapdiag as gd
from pymc_gapdiag.report.display import as_text
from pymc_gapdiag.report.gate import accepted_verdicts
from pymc_gapdiag.report.storage import GROUP, result_of
from pymc_gapdiag.results.verdicts import PASSING, Verdict

from .files import format_of, open_stored

PASSES, FAILS, BAD_INPUT, INCONCLUSIVE, CRASH = range(5)

#: The options of a new check, which a stored result cannot follow.
_OF_A_CHECK = (
    "idata",
    "exchangeable",
    "var_names",
    "group",
    "draws",
    "chains",
    "min_ess",
    "budget",
    "max_time",
    "delta",
    "cores",
    "seed",
)


def check(arguments: argparse.Namespace) -> int:
    try:
        accepted = accepted_verdicts(
            [word for given in arguments.allow for word in given.split(",")], arguments.strict
        )
        with _stdout_to_stderr() if arguments.json else contextlib.nullcontext():
            result = _result(arguments)
    except (ValueError, TypeError) as error:
        return _give_up(str(error), BAD_INPUT, arguments.json)
    except Exception as error:
        traceback.print_exc()
        return _give_up(f"{type(error).__name__}: {error}", CRASH, arguments.json)
    verdict = result["verdict"].item()
    if arguments.json:
        _write_json(_scalars(result) | {"passed": verdict in accepted})
    else:
        print(as_text(result))
    if verdict in PASSING and verdict not in accepted:
        print(f"gapdiag: --strict does not accept {verdict}, which is no proof.", file=sys.stderr)
    return (
        PASSES
        if verdict in accepted
        else INCONCLUSIVE
        if verdict == Verdict.INCONCLUSIVE
        else FAILS
    )


def demo(seed: int) -> int:
    import pymc as pm

    from pymc_gapdiag.examples import diabetes

    print("Which of ten predictors explain the progression of diabetes?\n")
    # Predictors that are in every draw make ArviZ divide zero by zero.
    with diabetes(), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        idata = pm.sample(
            chains=4, random_seed=seed, progressbar=False, compute_convergence_checks=False
        )
        result = gd.check_mixing(idata, random_seed=seed)
        table = gd.summary(idata)
    print(
        table[["mean", "ess_bulk", "r_hat", "t_rel_lower", "t_rel_upper", "ess_floor"]].to_string()
    )
    print(f"\n{as_text(result)}")
    return PASSES


def _result(arguments: argparse.Namespace) -> xr.Dataset:
    given = {name: value for name in _OF_A_CHECK if (value := vars(arguments)[name]) is not None}
    file, colon, name = arguments.target.rpartition(":")
    named = colon and name.isidentifier()
    path, name = (Path(file), name) if named else (Path(arguments.target), "model")
    if not path.exists():
        raise ValueError(f"There is no file {path}.")
    if format_of(path):
        return _stored_result(path, list(given))
    if path.is_dir() or path.suffix not in (".py", ""):
        raise ValueError(f"{path} is not a Python file, a netCDF file or a zarr folder.")
    if "idata" in given:
        # Before the model's file is run, which may take long.
        given["idata"] = open_stored(Path(given["idata"]))
        if "posterior" not in given["idata"]:
            raise ValueError(f"{arguments.idata} has no posterior group, so it is no stored run.")
    seed = given.pop("seed", None)
    return gd.check_mixing(
        **_load(path, name, has_run="idata" in given) | given,
        random_seed=seed,
        extend_inferencedata=False,
    )


def _stored_result(path: Path, options: list[str]) -> xr.Dataset:
    anew = f"gapdiag check MODEL.py --idata {path}"
    if options:
        raise ValueError(
            f"--{options[0].replace('_', '-')} does not apply to a stored result, which is only "
            f"read. To check the run again, use: {anew}"
        )
    stored = open_stored(path)
    if not any(name in stored for name in (GROUP, "verdict", "repair")):
        raise ValueError(f"{path} holds no mixing result. To check a stored run, use: {anew}")
    return result_of(stored)


def _load(path: Path, name: str, *, has_run: bool) -> dict[str, Any]:
    """Run the user's file, and take its model, step and idata."""
    sys.path.insert(0, str(path.resolve().parent))
    sys.argv[1:] = []
    try:
        namespace = runpy.run_path(str(path), run_name="__gapdiag__")
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename == str(path)
        ]
        where = f" at line {lines[-1]}" if lines else ""
        raise ValueError(f"{path} raised {type(error).__name__}{where}: {error}") from error
    if namespace.get(name) is None:
        raise ValueError(
            f"{path} defines no model named {name!r} at its top level. Name it as {path}:NAME."
        )
    model = namespace[name]
    if not has_run and "idata" not in namespace:
        _refuse_other_names(path, namespace, model)
    return {"model": model, "step": namespace.get("step"), "idata": namespace.get("idata")}


def _refuse_other_names(path: Path, namespace: dict[str, Any], model: Any) -> None:
    """A pass on a new run of the default sampler would be taken for one of the file's own."""
    from pymc_gapdiag.adapters.steps.assignment import is_step_of, resolve_model

    model = resolve_model(model)
    names = {each.name for each in model.free_RVs}
    for name, value in namespace.items():
        posterior = value.children.get("posterior") if isinstance(value, xr.DataTree) else None
        is_run = posterior is not None and not names.isdisjoint(posterior.data_vars)
        if is_run or ("step" not in namespace and is_step_of(model, value)):
            wanted, what = ("idata", "run") if is_run else ("step", "step")
            raise ValueError(
                f"{path} has a {what} named {name!r}, but only one named {wanted!r} is checked. "
                f"Add `{wanted} = {name}`, or `{wanted} = None` to do without it."
            )


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """By file descriptor too, for the sake of C code, child processes and exit handlers."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
        atexit.register(os.dup2, 2, 1)


def _give_up(cause: str, code: int, as_json: bool) -> int:
    print(f"gapdiag: {cause}", file=sys.stderr)
    if as_json:
        _write_json({"error": cause})
    return code


def _scalars(result: xr.Dataset) -> dict[str, Any]:
    values = {
        # A file gives its attributes back as NumPy's scalars.
        **{name: np.asarray(value).tolist() for name, value in result.attrs.items()},
        **{str(name): each.item() for name, each in result.items() if each.ndim == 0},
    }
    values["causes"] = [cause for cause in values.get("causes", "").split(",") if cause]
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in values.items()
    }


def _write_json(values: dict[str, Any]) -> None:
    print(json.dumps(values, allow_nan=False), flush=True)
