"""Interrupts, kills, read-only folders and other start methods, in processes of their own."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbclient
import nbformat
import psutil
import pytest

import pymc_gapdiag as gd
from tests.adapters.steps.test_runs import coins
from tests.running import check, run_of

SLOW_FUNCTION = """
import os, time, numba, numpy as np, pymc_gapdiag as gd

def python_step(state, rng):
    time.sleep(1e-4)
    return rng.integers(50)

@numba.njit
def numba_step(state, rng):
    return np.argmax(rng.random(50_000)) % 50

oracle = gd.from_function({}, 50, logp=np.zeros(50))
gd.mixing_bounds(oracle, budget=100, progressbar=False)
print("begun", flush=True)
result = gd.mixing_bounds(oracle, budget=1e12, cores=2, progressbar=False)
print("a result", result.n_transitions.item() < 1e9)
"""


def begin(step):
    """A check in a process group of its own, as a terminal starts it, and its workers."""
    process = psutil.Popen(
        [sys.executable, "-c", SLOW_FUNCTION.format(step)],
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    assert process.stdout.readline() == "begun\n"
    while len(process.children()) < 2 and step == "python_step" and process.poll() is None:
        time.sleep(0.1)
    time.sleep(0.5)
    return process, process.children()


def survivors(workers):
    def alive():
        return [each for each in workers if each.is_running() and each.status() != "zombie"]

    for _ in range(100):
        if alive():
            time.sleep(0.1)
    return alive()


@pytest.mark.parametrize("step", ["python_step", "numba_step"])
@pytest.mark.slow
def test_ctrl_c_gives_a_result_and_leaves_no_process(step):
    process, workers = begin(step)
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate(timeout=60)[0] == "a result True\n"
    assert process.returncode == 0
    assert not survivors(workers)


@pytest.mark.slow
def test_workers_do_not_outlive_a_parent_that_is_killed():
    process, workers = begin("python_step")
    process.kill()
    assert len(workers) == 2
    assert not survivors(workers)


@pytest.mark.slow
def test_a_read_only_install(tmp_path):
    """A file stands where each cache folder would go, since permissions do not bind root."""
    package = tmp_path / "pymc_gapdiag"
    shutil.copytree(Path(gd.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [package, *filter(Path.is_dir, list(package.rglob("*")))]:
        (folder / "__pycache__").touch()

    def run_with_home(home):
        oracle = "gd.from_path([0, 1, 1], 2, reversible=True)"
        script = f"import pymc_gapdiag as gd; print(gd.ucpi({oracle}, budget=9).verdict)"
        variables = {"HOME": str(home), "PATH": os.environ["PATH"], "PYTHONPATH": str(tmp_path)}
        command = [sys.executable, "-c", script]
        return subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True)

    assert "inconclusive" in run_with_home(tmp_path / "home").stdout
    assert list((tmp_path / "home").rglob("*.nbi"))
    assert "NUMBA_CACHE_DIR" in run_with_home(package / "__pycache__").stderr.splitlines()[-1]


@pytest.mark.slow
def test_two_threads_may_check_at_once():
    model, _, idata = run_of(coins)
    runs = [idata, idata.copy(), None, None]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda run: check(model, None, run, draws=300), runs))
    assert results[0].identical(check(model, None, run_of(coins)[2], draws=300))
    assert results[0].identical(results[1])
    assert results[2].identical(results[3])
    assert idata["posterior"].identical(run_of(coins)[2]["posterior"])


SPAWNING = """
import multiprocessing, os
import numpy as np
import pymc_gapdiag as gd
from pymc_gapdiag.runtime.workers import Processes

multiprocessing.set_start_method("spawn", force=True)
Processes.startup_seconds = staticmethod(lambda: 0)
{}
options = dict(method="flow", budget=20_000, random_seed=1, progressbar=False)
one = gd.mixing_bounds(oracle, cores=1, **options)
before = os.times().children_user
assert one.identical(gd.mixing_bounds(oracle, cores=2, **options))
assert os.times().children_user > before and not multiprocessing.active_children()
"""
FUNCTION = "oracle = gd.from_function(lambda x, rng: rng.integers(3), 3, logp=[0, 0, 0])"
OWN_STEP = """
import pymc as pm

class Own(pm.BinaryGibbsMetropolis):
    pass

with pm.Model():
    oracle = gd.from_pymc(step=Own([pm.Bernoulli("coin", 0.3)]))
"""


def run_script(tmp_path, text):
    (script := tmp_path / "script.py").write_text(text)
    return subprocess.run([sys.executable, str(script)], capture_output=True, text=True)


@pytest.mark.slow
def test_spawn_from_a_script(tmp_path):
    guarded = 'if __name__ == "__main__":' + textwrap.indent(SPAWNING.format(FUNCTION), "    ")
    finished = run_script(tmp_path, guarded)
    assert finished.returncode == 0, finished.stderr


@pytest.mark.slow
def test_spawn_from_a_script_without_its_guard(tmp_path):
    finished = run_script(tmp_path, SPAWNING.format(FUNCTION))
    assert "lacks its `if __name__ == '__main__':` guard" in finished.stderr.splitlines()[-1]


@pytest.mark.slow
def test_spawn_from_a_notebook_with_a_step_defined_there():
    cells = map(
        nbformat.v4.new_code_cell, [SPAWNING.format(OWN_STEP), "print(one.n_transitions.item())"]
    )
    notebook = nbclient.execute(nbformat.v4.new_notebook(cells=list(cells)), timeout=300)
    assert int(notebook.cells[-1].outputs[0].text) > 19_000


@pytest.mark.skipif(sys.platform != "linux", reason="workers are spawned")
@pytest.mark.slow
def test_a_script_without_a_main_guard_runs_once(tmp_path):
    script = tmp_path / "unguarded.py"
    # Asking for the default context, as pm.sample does, fixes it for the program.
    script.write_text(
        SPAWNING.replace('set_start_method("spawn", force=True)', "get_context()").format(FUNCTION)
        + "print('ran')"
    )
    finished = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert (finished.stdout, finished.returncode) == ("ran\n", 0), finished.stderr
