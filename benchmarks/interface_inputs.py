"""A small and a large input for each kind of oracle. None of them is used by the tests."""

import numba
import numpy as np
from scipy import sparse

import pymc_gapdiag as gd


def _lattice(side):
    """The lazy walk on a square lattice with random conductances."""
    path = sparse.eye_array(side, k=1)
    edges = sparse.kronsum(path, path).tocoo()
    edges.data = np.random.default_rng(0).uniform(0.5, 1.5, edges.nnz)
    weights = (edges + edges.T).tocsr()
    moves = sparse.diags_array(1 / weights.sum(axis=1)) @ weights
    return (sparse.eye_array(side**2) + moves) / 2


def _spin_flips(sites):
    """Metropolis on a cube with random fields, and its log target."""
    fields = np.random.default_rng(0).normal(0, 0.5, sites)
    logp = (np.arange(2**sites)[:, None] >> np.arange(sites) & 1) @ fields

    def flip(state, rng):
        other = state ^ 1 << int(rng.random() * sites)
        return other if np.log(rng.random()) < logp[other] - logp[state] else state

    return flip, logp


def matrix(side):
    transitions = _lattice(side)
    return lambda: gd.from_matrix(transitions)


def dense_matrix(size):
    transitions = np.random.default_rng(0).dirichlet(np.full(size, 0.3), size)
    return lambda: gd.from_matrix(transitions)


def python_function(sites):
    flip, logp = _spin_flips(sites)
    return lambda: gd.from_function(flip, len(logp), logp=logp, reversible=True)


def numba_function(sites):
    flip, logp = _spin_flips(sites)
    compiled = numba.njit(flip)
    compiled(0, np.random.default_rng(0))
    return lambda: gd.from_function(compiled, len(logp), logp=logp, reversible=True)


def path(sites, length):
    flip, logp = _spin_flips(sites)
    compiled = numba.njit(flip)

    @numba.njit
    def record(rng):
        states = np.zeros(length, dtype=np.int64)
        for time in range(1, length):
            states[time] = compiled(states[time - 1], rng)
        return states

    states = record(np.random.default_rng(0))
    return lambda: gd.from_path(states, len(logp), logp=logp, reversible=True)


def mixture(n, k, d):
    settings = {"alpha": 2, "sigma": 1, "sigma0": 3}
    data, _ = gd.mixture_data(n, k, d, **settings, random_seed=0)
    return lambda: gd.mixture_gibbs(data, k, **settings)


ORACLES = {
    "sparse matrix, 36 states": lambda: matrix(6),
    "sparse matrix, 90,000 states": lambda: matrix(300),
    "dense matrix, not reversible, 30 states": lambda: dense_matrix(30),
    "dense matrix, not reversible, 2,000 states": lambda: dense_matrix(2000),
    "Python function, 32 states": lambda: python_function(5),
    "Python function, 1,024 states": lambda: python_function(10),
    "numba function, 32 states": lambda: numba_function(5),
    "numba function, 65,536 states": lambda: numba_function(16),
    "path, 1e4 steps on 8 states": lambda: path(3, 10**4),
    "path, 1e7 steps on 1,024 states": lambda: path(10, 10**7),
    "mixture, 9 points": lambda: mixture(9, 3, 2),
    "mixture, 5,000 points": lambda: mixture(5000, 5, 4),
}
