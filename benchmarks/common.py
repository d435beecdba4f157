import inspect
import json
import logging
import multiprocessing
import re
import resource
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np

MEMORY_CAP = 4 * 2**30
QUIET = {"random_seed": 1, "progressbar": False}

warnings.simplefilter("ignore")
# Under a fork server pm.sample's workers take seconds to start, which would flatter our ratios.
multiprocessing.set_start_method("fork", force=True)


def table(title, header, rows):
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))


def timed(call):
    began = time.perf_counter()
    return call(), time.perf_counter() - began


def side_by_side(*calls, repeats=3):
    """The median seconds of each call, warm, and taken in turns so that drift hits all alike."""
    times = [[timed(call)[1] for call in calls] for _ in range(repeats + 1)]
    return np.median(times[1:], axis=0).tolist()


def sample_and_check(model, step, seed, **options):
    """The run, its check, and the seconds that each took, at their defaults."""
    import pymc as pm

    import pymc_gapdiag as gd

    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    shared = {"model": model, "step": step, "random_seed": seed, "progressbar": False, "cores": 2}
    idata, sampling = timed(lambda: pm.sample(chains=4, **shared))
    result, checking = timed(lambda: gd.check_mixing(idata, **shared, **options))
    return idata, result, sampling, checking


def warm_up(model, step, **options):
    """Fill PyTensor's and numba's caches for a model."""
    import pymc as pm

    import pymc_gapdiag as gd

    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    shared = {"model": model, "step": step, "cores": 2, **QUIET}
    gd.check_mixing(pm.sample(100, tune=100, chains=2, **shared), max_time=4, **shared, **options)


def in_fresh_process(function, *arguments):
    """The function's figures, and the peak memory of its process in MB."""
    module = "benchmarks." + Path(inspect.getfile(function)).stem
    script = (
        f"from {module} import {function.__name__} as function; "
        f"from benchmarks.common import report; report(function(*{arguments!r}))"
    )
    command = [sys.executable, "-c", script]
    finished = subprocess.run(command, capture_output=True, text=True)
    if finished.returncode:
        sys.exit(finished.stderr)
    return json.loads(finished.stdout.splitlines()[-1])


def report(figures):
    # getrusage would count the parent's peak too.
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(json.dumps([*figures, int(peak[1]) // 1024]))
