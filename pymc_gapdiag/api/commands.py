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

import xarray as xr

import pymc_gapdiag as gd
from pymc_gapdiag.report.display import as_text
from pymc_gapdiag.report.gate import accepted_verdicts
from pymc_gapdiag.results.verdicts import Verdict

PASSES, FAILS, BAD_INPUT, INCONCLUSIVE, CRASH = range(5)

_PASSED_ON = ("exchangeable", "draws", "chains", "min_ess", "budget", "max_time", "delta", "cores")


def check(arguments: argparse.Namespace) -> int:
    try:
        accepted = accepted_verdicts(
            [word for given in arguments.allow for word in given.split(",")], arguments.strict
        )
        with _stdout_to_stderr() if arguments.json else contextlib.nullcontext():
            options = {name: getattr(arguments, name) for name in _PASSED_ON}
            result = gd.check_mixing(
                **_load(arguments.target),
                **options,
                random_seed=arguments.seed,
                extend_inferencedata=False,
            )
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


def _load(target: str) -> dict[str, Any]:
    """Run the user's file, and take its model, step and idata."""
    file, colon, name = target.rpartition(":")
    path, name = (Path(file), name) if colon and name.isidentifier() else (Path(target), "model")
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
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
    return {
        "model": namespace[name],
        "step": namespace.get("step"),
        "idata": namespace.get("idata"),
    }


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
        **result.attrs,
        **{str(name): each.item() for name, each in result.items() if each.ndim == 0},
    }
    values["causes"] = [cause for cause in values.get("causes", "").split(",") if cause]
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in values.items()
    }


def _write_json(values: dict[str, Any]) -> None:
    print(json.dumps(values, allow_nan=False), flush=True)
