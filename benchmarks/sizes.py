"""Growth with size, and the largest spaces that are listed."""

import numpy as np
import pymc as pm

import pymc_gapdiag as gd
from benchmarks.common import QUIET, cap_memory, in_fresh_process, table, timed
from benchmarks.interface_models import hidden_mode, normals, varying_slopes
from benchmarks.kernels import coins, random_sparse
from tests import models
from tests.chains import line, numba_step, python_step, simulate


def million_states(kind):
    builders = {
        "20 correlated predictors": lambda: models.correlated_predictors(20),
        "hidden group, 20 columns": lambda: models.hidden_group(15),
        "4 × 5 Ising, warm": lambda: models.ising((4, 5), 0.25),
        "20 independent coins": lambda: coins(20),
    }
    model = builders[kind]()[0]
    idata = pm.sample(chains=4, cores=2, model=model, **QUIET)
    result, seconds = timed(lambda: gd.check_mixing(idata, model=model, **QUIET))
    return result.verdict.item(), seconds


def sized(kind, factor):
    """Seconds for one call at ``factor`` times the usual size, after a small one."""
    matrix = line(0.5)

    def called_on_run(call, model, **sampling):
        idata = pm.sample(**{"chains": 4, "cores": 2} | sampling, model=model, **QUIET)
        return lambda: call(idata, model=model, **QUIET)

    def bounded(oracle, **options):
        return lambda: gd.mixing_bounds(oracle, **options, **QUIET)

    calls = {
        "states of a sparse matrix (1e4)": lambda: bounded(
            gd.from_matrix(random_sparse(10**4 * factor)), method="flow", budget=1e7 * factor
        ),
        "budget of a numba function (1e7)": lambda: bounded(
            gd.from_function(numba_step(matrix), 20, logp=np.zeros(20)), budget=1e7 * factor
        ),
        "budget of a Python function (1e5)": lambda: bounded(
            gd.from_function(python_step(matrix), 20, logp=np.zeros(20)), budget=1e5 * factor
        ),
        "steps of a path (1e6)": lambda: bounded(
            gd.from_path(
                simulate(matrix, 10**6 * factor, np.random.default_rng(0)),
                20,
                logp=np.zeros(20),
                reversible=True,
            )
        ),
        "points of a mixture (200)": lambda: bounded(
            gd.mixture_gibbs(
                np.random.default_rng(0).normal(size=(200 * factor, 2))
                + 6 * (np.arange(200 * factor) % 3)[:, None],
                3,
                alpha=1,
                sigma=1,
                sigma0=10,
            )
        ),
        "draws of a NUTS run (1000)": lambda: called_on_run(
            gd.check_mixing, normals(5), draws=1000 * factor
        ),
        "variables of a NUTS run (100)": lambda: called_on_run(
            gd.check_mixing, normals(100 * factor)
        ),
        "rows of a regression (2000)": lambda: called_on_run(
            gd.check_mixing, varying_slopes(100 * factor)["model"]
        ),
        "variables of a run to repair (20)": lambda: called_on_run(
            gd.repair, hidden_mode(20 * factor), init="adapt_diag"
        ),
    }
    if kind is None:
        return list(calls)
    cap_memory()
    call = calls[kind]()
    return (min(timed(call)[1] for _ in range(2)),)


def main():
    kinds = (
        "20 correlated predictors",
        "hidden group, 20 columns",
        "4 × 5 Ising, warm",
        "20 independent coins",
    )
    table(
        "2^20 states, default call",
        ["Model", "Verdict", "Seconds", "Peak MB"],
        ((kind, *in_fresh_process(million_states, kind)) for kind in kinds),
    )
    rows = (
        (kind, *in_fresh_process(sized, kind, 1), *in_fresh_process(sized, kind, 10))
        for kind in sized(None, 1)
    )
    table(
        "At ten times the size, each in a fresh process with 4 GB",
        ["Size (usual)", "Seconds", "Peak MB", "Seconds at 10×", "Peak MB at 10×"],
        rows,
    )


if __name__ == "__main__":
    main()
