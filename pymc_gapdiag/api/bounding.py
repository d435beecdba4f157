"""Bounds for any oracle."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from pymc_gapdiag.estimators import ucpi as ucpi_estimator
from pymc_gapdiag.oracles.base import MAX_LISTED, Array, Oracle
from pymc_gapdiag.oracles.capabilities import Recorded
from pymc_gapdiag.oracles.inputs.labels import Labelled, by_state
from pymc_gapdiag.oracles.inputs.validation import float_array, whole_number
from pymc_gapdiag.oracles.subject import Subject, subject_of
from pymc_gapdiag.planning import planner
from pymc_gapdiag.planning.request import Request, checked_budget
from pymc_gapdiag.results.findings import Findings
from pymc_gapdiag.results.goal import Goal
from pymc_gapdiag.results.verdicts import TOO_SLOW, Cause, Failure, Scope, Verdict
from pymc_gapdiag.runtime.simulator import RandomSeed, Simulator

from .judging import investigated, judged


def mixing_bounds(
    oracle: Oracle,
    *,
    method: str = "auto",
    budget: int | None = None,
    max_time: float | None = None,
    delta: float = 0.01,
    draws: int = 1000,
    chains: int = 4,
    min_ess: float | None = None,
    random_seed: RandomSeed = None,
    cores: int | None = None,
    executor: Any = None,
    progressbar: bool = True,
) -> xr.Dataset:
    """Worst-case bounds on the relaxation and mixing times of a sampler.

    Parameters
    ----------
    oracle : Oracle
        From ``from_matrix``, ``from_function``, ``from_path``, ``from_pymc`` or ``mixture_gibbs``.
    method : str
        "auto", or one of "ucpi", "flow", "exact", "conductance", "rayleigh", "variance",
        "restarts", "capacity", "separation" and "coupling". A named method reports its own bound.
    budget : int, optional
        Transitions to spend, pilots and checks included. With neither this nor ``max_time``, the
        work stops once the verdict is clear and the intervals are within a factor of two.
    max_time : float, optional
        Seconds after which the completed rounds are reported.
    delta : float
        All bounds of the result hold together with probability at least ``1 - delta``.
    draws, chains : int
        The run that the verdict is about. It may start anywhere, after a warm-up of ``draws``.
    min_ess : float, optional
        The effective sample size that this run should reach. The default is 100 per chain.
    random_seed : int or numpy.random.Generator, optional
        The same seed and budget give the same result on any number of cores.
    cores : int, optional
        Threads or processes to use. The default is all cores, up to four.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Runs the simulations instead of the local cores.
    progressbar : bool
        Show progress on standard error.

    Returns
    -------
    xarray.Dataset

    Examples
    --------
    >>> import pymc_gapdiag as gd
    >>> result = gd.mixing_bounds(gd.from_matrix([[0.9, 0.1], [0.1, 0.9]]), progressbar=False)
    >>> result.verdict.item(), round(result.t_rel_upper.item(), 6)
    ('rapid', 5.0)
    """
    _require_oracle(oracle)
    request = Request.checked(method, budget, max_time, delta, draws, chains, min_ess)
    with Simulator(random_seed, cores, executor, progressbar) as simulator:
        return judge_oracle(oracle, request, simulator)


def judge_oracle(oracle: Oracle, request: Request, simulator: Simulator) -> xr.Dataset:
    subject = subject_of(oracle)
    oracle = subject.oracle
    # With no density, only fresh paths of a reversible chain can show which states are likely.
    listed = (oracle.n_states or math.inf) <= MAX_LISTED and not isinstance(oracle, Recorded)
    if oracle.log_pi is not None or (listed and oracle.reversible):
        request = _from_worst_start(request, subject)
    findings = investigated(subject, request, simulator, request.allowance(simulator))
    return judged(_annotated(findings, oracle, request.goal), request, simulator.seed)


def ucpi(
    oracle: Oracle,
    *,
    budget: int,
    delta: float | None = None,
    max_length: int | None = None,
    start: ArrayLike | None = None,
    random_seed: RandomSeed = None,
    cores: int | None = None,
    executor: Any = None,
    progressbar: bool = True,
) -> xr.Dataset:
    """Upper confidence power iteration, as published by Combes and Touati (2019).

    A chain that is not known to be lazy is read at even lengths only. One that is not reversible
    is run there and back if its time reversal is known, and is refused otherwise.

    Parameters
    ----------
    oracle : Oracle
    budget : int
        The number of transitions, n.
    delta : float, optional
        The chance that the bound is wrong. The default is 1/√n.
    max_length : int, optional
        The length K of each path. The default is ⌊(ln n)²⌋.
    start : array_like, dict or Series, optional
        The probability of starting in each state. The default is uniform.
    random_seed, cores, executor, progressbar
        As for :func:`mixing_bounds`.

    Returns
    -------
    xarray.Dataset
        Like that of :func:`mixing_bounds`, for 4 chains of 1000 draws.

    Examples
    --------
    >>> import pymc_gapdiag as gd
    >>> oracle = gd.from_matrix([[0.9, 0.1], [0.1, 0.9]])  # t_rel is 5
    >>> result = gd.ucpi(oracle, budget=10**6, random_seed=1, progressbar=False)
    >>> 5 <= result.t_rel_upper.item() < 7
    True

    References
    ----------
    Combes and Touati (2019). Computationally efficient estimation of the spectral gap of a Markov
    chain. Proceedings of the ACM on Measurement and Analysis of Computing Systems 3.
    """
    _require_oracle(oracle)
    if cause := ucpi_estimator.obstacle(oracle):
        raise ValueError(cause)
    budget = whole_number(checked_budget(budget), "budget", least=2)
    request = Request.checked(
        "ucpi", budget, None, budget**-0.5 if delta is None else delta, 1000, 4, None
    )
    subject = subject_of(oracle)
    if oracle.log_pi is not None:
        request = _from_worst_start(request, subject)
    length = None if max_length is None else whole_number(max_length, "max_length")
    law = None if start is None else _start_distribution(start, oracle)
    with Simulator(random_seed, cores, executor, progressbar) as simulator:
        allowance = request.allowance(simulator)
        findings = planner.published_ucpi(subject, simulator, allowance, length, law)
    return judged(_annotated(findings, oracle, request.goal), request, simulator.seed)


def _from_worst_start(request: Request, subject: Subject) -> Request:
    """A surrogate is never ``rapid``, so its burn-in is not worth any work."""
    if subject.scope is not Scope.SAMPLER:
        return request
    return replace(request, goal=replace(request.goal, start="worst"))


def _annotated(findings: Findings, oracle: Oracle, goal: Goal) -> Findings:
    """With what the verdict leaves open about the burn-in, and the names of the witness."""
    notes, failures, bounds = findings.notes, findings.failures, findings.judged
    proved = findings.proved(goal)
    uncovered = not goal.covers_burn_in(bounds, oracle.steps_per_draw)
    if uncovered and findings.scope is Scope.SAMPLER and proved is Verdict.RAPID:
        notes += (
            "That holds once a chain has reached its stationary distribution. The burn-in is not "
            "covered, and may be longer than the run: pass logp to have it bounded.",
        )
    if goal.start == "worst" and not proved and bounds.tau_upper <= goal.tau_limit:
        finding = (
            "The ESS is enough once a chain has arrived, but the burn-in from the worst start was "
            f"not shown to be under {goal.draws:,} draws."
        )
        failures = (Failure(Cause.UNDECIDED, finding), *failures)
    if isinstance(oracle, Labelled) and findings.witness and proved in TOO_SLOW:
        notes = (*oracle.legend(findings.witness.mode), *notes)
    return replace(findings, notes=notes, failures=failures)


def _require_oracle(oracle: Any) -> None:
    if not isinstance(oracle, Oracle):
        raise TypeError(
            f"Expected an oracle, got {type(oracle).__name__}. Make one with from_matrix, "
            "from_function, from_path, from_pymc or mixture_gibbs."
        )


def _start_distribution(start: ArrayLike, oracle: Oracle) -> Array:
    user = oracle if isinstance(oracle, Labelled) else Labelled()
    names, size = user.names, user.n_labels or oracle.n_states or 0
    law = float_array(by_state(start, names, size, "start"), "start")
    if law.ndim != 1 or not np.all(law >= 0) or abs(law.sum() - 1) > 1e-6:
        raise ValueError("start must be a vector of probabilities that sum to 1.")
    if len(law) == user.n_labels:
        law = law[user.labels]
    if len(law) != oracle.n_states:
        raise ValueError(f"start has {len(law)} entries, but there are {oracle.n_states} states.")
    if law.min() <= 0:
        raise ValueError(
            "start must be positive at every state: one that is never tried may be a trap."
        )
    return law / law.sum()
