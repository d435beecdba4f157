"""Results with chosen figures, so that few tests of the report wait for a sampler."""

import math

import numpy as np
import xarray as xr

from pymc_gapdiag.bounds.evidence import Bounds, ChainFacts, implied
from pymc_gapdiag.report.dataset import to_dataset
from pymc_gapdiag.report.storage import describe_run, store
from pymc_gapdiag.results.decision import decide
from pymc_gapdiag.results.findings import Findings, Witness
from pymc_gapdiag.results.goal import Goal
from pymc_gapdiag.results.verdicts import Scope

QUIET = {"random_seed": 1, "cores": 1, "progressbar": False}
GOAL = Goal(draws=100, chains=2, min_ess=10)
#: Markup for HTML, rich and mathtext, a terminal's escape, and a right-to-left override.
AWKWARD = "<b>[red]$\\frac$\x1b[2J\u202e"


def result(lower=2.0, upper=3.0, *, core=None, reversible=True, steps=1, goal=GOAL, **fields):
    facts = ChainFacts(reversible, reversible, -5.0, steps)
    whole = implied(Bounds(lower, upper, **fields.pop("bounds", {})), facts)
    judged = whole if core is None else implied(Bounds(*core), facts)
    usual = {"name": "Step", "unit": "one step", "scope": Scope.SAMPLER, "n_transitions": 1000}
    findings = Findings(
        chain=facts,
        whole=whole,
        core=judged,
        judged=judged,
        judged_on_core=core is not None,
        **usual | fields,
    )
    return to_dataset(findings, decide(findings, goal), goal, {"delta": 0.01})


def surrogate(lower=2.0, upper=3.0):
    return result(lower, upper, scope=Scope.DISCRETE_PART, details={"covered_variables": "z"})


def trapped(feature="z[b]", mass_kind="exact"):
    means = np.array([[0.0], [1.0]])
    masses, occupancy = np.array([0.3, 0.7]), np.array([[1.0, 1.0], [0.0, 0.0]])
    witness = Witness([feature], means, 0 * means, means, masses, mass_kind, occupancy)
    return result(1e4, math.inf, witness=witness, name=feature)


def run(stored=None, *, sampling_time=None, observed=(1.0, 2.0)):
    """ArviZ data with a label ``z``, a Deterministic of it, and a continuous ``mu``."""
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=(GOAL.chains, GOAL.draws, 2))
    posterior = xr.Dataset(
        {
            "z": (("chain", "draw", "item"), z),
            "z_sum": (("chain", "draw"), z.sum(axis=2)),
            "mu": (("chain", "draw"), rng.normal(size=z.shape[:2])),
        },
        {"chain": range(GOAL.chains), "draw": range(GOAL.draws), "item": ["a", "b"]},
        {} if sampling_time is None else {"sampling_time": sampling_time, "tuning_steps": 150},
    )
    groups = {
        "posterior": posterior,
        "prior": posterior,
        "observed_data": xr.Dataset({"y": ("y_dim", list(observed))}),
    }
    idata = xr.DataTree.from_dict(groups)
    if stored is not None:
        store(idata, stored.assign_attrs(describe_run(idata, posterior.data_vars)))
    return idata
