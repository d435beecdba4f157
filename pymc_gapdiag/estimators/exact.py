"""Both sides at once, where the oracle knows its rows. Nothing is simulated."""

import math

import numpy as np

from pymc_gapdiag.bounds.cuts import sweep_cut
from pymc_gapdiag.bounds.evidence import Bounds, tightest
from pymc_gapdiag.bounds.exact import mixing_time_from, spectrum, stationarity_error
from pymc_gapdiag.oracles import clock
from pymc_gapdiag.oracles.base import MAX_DENSE, Moves, Oracle
from pymc_gapdiag.oracles.capabilities import matrix_work, moves_of, transition_matrix
from pymc_gapdiag.oracles.inputs.labels import transient_of
from pymc_gapdiag.runtime.allowance import Allowance
from pymc_gapdiag.runtime.simulator import Simulator

from . import conductance
from .base import Biased, Evidence, Hints, SlowMode, chain_facts, log_target

_MAX_WORK = 3e10
_OPERATIONS_PER_SECOND = 4e8
_MAX_SOLVER_RISK = 1e-6


def obstacle(oracle: Oracle) -> str | None:
    """Why the exact method does not apply, if it does not."""
    if matrix_work(oracle) <= _MAX_WORK:
        return None
    if oracle.n_states is None or oracle.n_states > MAX_DENSE or matrix_work(oracle) < math.inf:
        return (
            f"The space is too large for it: it takes up to {MAX_DENSE:,} states "
            "(12 binary sites), or a sparse matrix of any size whose stationary law can be found."
        )
    return (
        "It needs the transition probabilities, which are known for a matrix and for "
        "PyMC's own discrete steps. This sampler can only be simulated."
    )


def of_one_state(oracle: Oracle) -> Bounds:
    """By convention. There is nothing to forget, unless the chain starts in a transient state."""
    return Bounds(1, 1, 1, 1, singular_upper=1, t_mix_upper=math.inf if transient_of(oracle) else 0)


def seconds(oracle: Oracle) -> float:
    """A rough price that does not depend on the clock, so that plans are reproducible."""
    if obstacle(oracle) or oracle.n_states is None:
        return math.inf
    # A sparse solve is no dearer than the one in a round of the flow bound.
    solving = oracle.n_states**3 / 10 if oracle.n_states <= MAX_DENSE else 0
    return (matrix_work(oracle) + solving) / _OPERATIONS_PER_SECOND


def measure(oracle: Oracle, simulator: Simulator, allowance: Allowance, hints: Hints) -> Evidence:
    log_pi, matrix = log_target(oracle), transition_matrix(oracle)
    if len(log_pi) == 1:
        return Evidence(of_one_state(oracle))
    state, factor = stationarity_error(matrix, log_pi)
    if not oracle.preserves_target and factor > 1 + 1e-8:
        raise Biased(
            f"one step from the target multiplies the mass of state {state} by {factor:.4g}"
        )
    risk = min(allowance.delta, _MAX_SOLVER_RISK)
    solved = spectrum(
        matrix,
        log_pi,
        chain_facts(oracle),
        risk,
        simulator.rng(),
        clock.checkpoint,
        hints.tolerance,
    )
    inside = sweep_cut(solved.direction, log_pi)
    rows = matrix[np.flatnonzero(inside)].tocoo()
    from_cut = conductance.summed(oracle, inside, Moves(rows.row, rows.col, np.log(rows.data)))
    if from_cut.poincare_lower == math.inf and solved.defect is None:
        # The chances to leave may have underflowed in the matrix. Moves hold them in logs.
        from_cut = conductance.summed(oracle, inside, moves_of(oracle, np.flatnonzero(inside)))
    bounds = tightest([solved.bounds, from_cut])
    horizon = hints.goal.draws * oracle.steps_per_draw
    if not oracle.reversible and bounds.t_mix_lower < horizon:
        start = int(np.abs(solved.direction).argmax())
        bounds = tightest([bounds, mixing_time_from(matrix, log_pi, start, horizon)])
    mode = SlowMode(solved.direction, max(bounds.t_rel_lower, bounds.poincare_lower))
    return Evidence(bounds, modes=(mode,), cut=inside, defect=solved.defect)
