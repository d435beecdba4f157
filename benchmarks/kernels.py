"""Raw speed through the public functions, beside the peers."""

import tracemalloc

import numba
import numpy as np
import pymc as pm
import quantecon
from scipy import sparse

import pymc_gapdiag as gd
from benchmarks.common import QUIET, side_by_side, table
from pymc_gapdiag.oracles.base import Stream
from tests import models
from tests.chains import PAPER_CHAINS


def random_sparse(size, degree=8):
    rng = np.random.default_rng(0)
    edges = sparse.random_array((size, size), density=degree / 2 / size, rng=rng)
    weights = edges + edges.T + sparse.eye_array(size)
    return sparse.csr_array(sparse.diags_array(1 / weights.sum(axis=1)) @ weights)


def matrices():
    for name, matrix in {**PAPER_CHAINS, "sparse, 100,000 states": random_sparse(100_000)}.items():
        oracle = gd.from_matrix(matrix)
        peer = quantecon.MarkovChain(
            sparse.csr_matrix(matrix) if sparse.issparse(matrix) else matrix
        )
        published, tuned, theirs = side_by_side(
            lambda oracle=oracle: gd.ucpi(oracle, budget=2e8, cores=1, **QUIET),
            lambda oracle=oracle: gd.mixing_bounds(
                oracle, method="ucpi", budget=2e8, cores=1, **QUIET
            ),
            lambda peer=peer: peer.simulate_indices(10**7, init=0, random_state=1),
        )
        yield (
            name,
            200 / published,
            200 / tuned,
            10 / theirs,
            20 * theirs / published,
            20 * theirs / tuned,
        )


def coins(sites):
    with pm.Model() as model:
        pm.Bernoulli("z", np.linspace(0.2, 0.8, sites))
    return model, None


def real_steps(model, count):
    with model:
        step, point = pm.BinaryGibbsMetropolis(model.free_RVs), model.initial_point()
    return lambda: [step.step(point) for _ in range(count)]


def tabulated():
    cases = {
        "4 × 4 Ising": models.ising(4, 0.3),
        "15 predictors": models.correlated_predictors(),
        "15 independent coins": coins(15),
    }
    for name, (model, _) in cases.items():
        oracle = gd.from_pymc(model)
        ours, theirs = side_by_side(
            lambda oracle=oracle: gd.mixing_bounds(
                oracle, method="ucpi", budget=2e7, cores=1, **QUIET
            ),
            real_steps(model, 2000),
        )
        yield name, ours / 2e7 * 1e9, theirs / 2000 * 1e6, theirs / 2000 / (ours / 2e7)


def on_the_density():
    cases = {
        "30 coins": coins(30),
        "6 × 6 Ising": models.ising(6, 0.3),
        "25 predictors": models.correlated_predictors(25),
    }
    for name, (model, _) in cases.items():
        oracle, stream = gd.from_pymc(model), Stream(np.random.default_rng(0))
        starts = oracle.step(oracle.dispersed_starts(100, stream.rng), stream, 10)
        # A sweep proposes each flip with probability 0.8.
        rows = np.tile(starts, (int(0.8 * starts.shape[1] * 100), 1))
        sweeps, calls = side_by_side(
            lambda oracle=oracle, starts=starts, stream=stream: oracle.step(starts, stream, 100),
            lambda oracle=oracle, rows=rows: oracle.log_density(rows),
        )
        yield name, sweeps / 1e4 * 1e6, calls / 1e4 * 1e6, sweeps / calls


def cores():
    model = models.ising(4, 0.3)[0]
    with model:
        own = type("Own", (pm.BinaryGibbsMetropolis,), {})(model.free_RVs)
    cases = {
        "matrix": (gd.from_matrix(PAPER_CHAINS["5-regular"]), 1e9),
        "numba function": (
            gd.from_function(
                numba.njit(lambda x, rng: (x + (rng.random() < 0.5)) % 2), 2, reversible=True
            ),
            2e8,
        ),
        "tabulated model": (gd.from_pymc(model), 2e7),
        "a user's step": (gd.from_pymc(model, own, reversible=True), 1e4),
    }
    for name, (oracle, budget) in cases.items():
        calls = [
            lambda oracle=oracle, budget=budget, n=n: gd.ucpi(
                oracle, budget=budget, cores=n, **QUIET
            )
            for n in (1, 2)
        ]
        one, two = side_by_side(*calls, repeats=3)
        yield name, one, two, one / two


def memory():
    for n_states, budget in ((10**2, 10**6), (10**2, 10**8), (10**12, 10**6), (10**12, 10**8)):
        stay = numba.njit(lambda x, rng: x)
        oracle = gd.from_function(stay, n_states, reversible=True, lazy=True)
        gd.ucpi(oracle, budget=1000, **QUIET)
        tracemalloc.start()
        gd.ucpi(oracle, budget=budget, cores=1, **QUIET)
        yield f"{n_states:.0e}", f"{budget:.0e}", tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()


if __name__ == "__main__":
    table(
        "Matrices, million transitions a second",
        ["Chain", "`ucpi`", '`method="ucpi"`', "QuantEcon", "Ratio", "Ratio, tuned"],
        matrices(),
    )
    table("Sweeps on a table", ["Model", "Ours, ns", "PyMC's `.step`, µs", "Ratio"], tabulated())
    table(
        "Sweeps on the compiled density",
        ["Model", "Sweep, µs", "Its density calls, µs", "Ratio"],
        on_the_density(),
    )
    table("Two cores against one", ["Oracle", "One, s", "Two, s", "Ratio"], cores())
    table("Peak memory of `ucpi` on a function", ["States", "Budget", "MB"], memory())
