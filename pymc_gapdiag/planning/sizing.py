"""How large a chain's next round should be, and whether it is worth its price.

Plans go by counts of steps and by nominal prices. The clock only ever cuts a plan short.
"""

import math

from pymc_gapdiag.estimators import exact
from pymc_gapdiag.estimators.table import Method
from pymc_gapdiag.oracles import clock
from pymc_gapdiag.oracles.base import Oracle
from pymc_gapdiag.results.verdicts import Scope

from .bracket import HUGE, TIGHT_CROSSINGS, Bracket
from .request import Request

#: A nominal price that is not worth avoiding.
FREE_SECONDS = 0.3

_SECONDS_PER_BATCH = 0.02
#: On a huge space each step is an edge too, which the solver reads from memory some fifty times.
_SECONDS_PER_EDGE = 1.5e-7
_TIGHT = 2.0
#: Nominal seconds worth spending on an interval once the verdict is clear.
_PATIENCE = 20.0
#: In place of that, for a run whose steps are in Python.
_REAL_STEP_SECONDS = 3.0
_SURROGATE_SECONDS = 2.0
#: A lower bound lies about this far under the estimate.
_PROVABLY = 1.25
_STEPS_PER_PROVED_STEP = 50


def nominal_seconds(oracle: Oracle, steps: float) -> float:
    solving = _SECONDS_PER_EDGE if (oracle.n_states or 0) >= HUGE else 0
    return steps * (_SECONDS_PER_BATCH / oracle.batch_size + solving)


def wanted_steps(bracket: Bracket, request: Request, *, deciding: bool) -> float:
    """0 if no round would help. ``deciding`` says that the verdict still waits for this chain."""
    oracle, size = bracket.oracle, bracket.size
    if not bracket.steps:
        return max(2 * oracle.batch_size, (32 if size < HUGE else 16) * size)
    if request.method is not None or oracle.log_pi is None:
        return _wanted_by_one_method(bracket, request)
    bounds, last = bracket.bounds, bracket.steps
    # Where the Rayleigh bound applies, the lower side is so close that the upper may be looser.
    slack, effort = (1.1, 0.7) if Method.RAYLEIGH in bracket.found else (1.3, 1.2)
    guess = max(min(bracket.estimate, slack * bounds.t_rel_lower), bounds.t_rel_lower, 2)
    needed = effort * TIGHT_CROSSINGS * size * guess
    # Few states need few steps for the flow bound, but no fewer for the lower ones.
    converged = last / bracket.tight_steps * min(size / 50, 1)
    if deciding:
        # Either answer needs about as much as a tight interval at the threshold would.
        enough = min(needed, 0.5 * TIGHT_CROSSINGS * size * request.goal.tau_limit)
        enough = enough if size < HUGE else min(enough, 5 * last)
        hopeless = converged > 100 and last > 2000 * request.goal.draws
        return 0 if hopeless else max(min(enough, 64 * last), 3 * last)
    if bounds.t_rel_upper <= _TIGHT * bounds.t_rel_lower or converged > 4:
        return 0
    return max(needed, 2 * last)


def _wanted_by_one_method(bracket: Bracket, request: Request) -> float:
    """Grow fourfold, for a few nominal seconds or for as long as the user allows."""
    steps = 4 * bracket.steps
    informative = bracket.bounds.t_rel_upper < math.inf or bracket.cut is not None
    limit = _PATIENCE / (10 if informative else 2)
    return steps if request.fills_time or nominal_seconds(bracket.oracle, steps) < limit else 0


def reach(bracket: Bracket, request: Request, *, deciding: bool) -> float:
    """The nominal seconds that one round may take."""
    if bracket.scope is Scope.DISCRETE_PART and not request.spends_budget:
        # It was not asked for and cannot clear the sampler, so it must not hold up the search.
        return _SURROGATE_SECONDS
    if request.max_time:
        return 2 * request.max_time
    if deciding and not (request.judge_run and _is_too_close_to_call(bracket, request)):
        return request.default_seconds / 2
    if request.judge_run and bracket.steps and not bracket.oracle.compiled:
        return _REAL_STEP_SECONDS
    # A first look at a chain that the verdict does not need has to be cheap.
    return _PATIENCE if bracket.steps else _PATIENCE / 10


def _is_too_close_to_call(bracket: Bracket, request: Request) -> bool:
    """Whether even the largest round within reach should prove neither ``slow`` nor ``rapid``."""
    time, limit = max(bracket.estimate, 1), (request.goal.tau_limit + 1) / 2
    if time > _PROVABLY * limit:
        return False
    steps = request.default_seconds / 2 / nominal_seconds(bracket.oracle, 1)
    return time * (1 + 0.5 * math.sqrt(bracket.tight_steps / steps)) > limit


def prefers_exact(bracket: Bracket, request: Request, steps: float) -> bool:
    """Whether to solve the matrix, where the other choice is a round of ``steps``."""
    price = exact.seconds(bracket.oracle)
    if request.method is not None:
        return request.method is Method.EXACT and price < math.inf
    round_price = min(nominal_seconds(bracket.oracle, steps), _PATIENCE / 4) if bracket.steps else 0
    return price < min(max(round_price, FREE_SECONDS), clock.seconds_left() / 2)


def closed_set_steps(oracle: Oracle, request: Request) -> int:
    """Enough to prove a closed set torpid, or 0 if that would take too long."""
    length = request.goal.draws * oracle.steps_per_draw
    steps = max(_STEPS_PER_PROVED_STEP * length, oracle.batch_size // 4, 2000)
    in_time = nominal_seconds(oracle, steps) < (request.max_time or request.default_seconds) / 2
    return steps if in_time else 0


def fit_to_clock(bracket: Bracket, steps: int) -> int:
    """No more than the time left allows, at the pace of the chain's last round."""
    if not bracket.steps:
        return steps
    return int(min(steps, 0.75 * clock.seconds_left() * bracket.steps / max(bracket.seconds, 1e-6)))
