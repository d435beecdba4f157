"""The bulk relaxation time through the public calls, against answers found by listing events."""

import math

import numpy as np
import pymc as pm
import pytest

import pymc_gapdiag as gd
from pymc_gapdiag.estimators.coupling.cells import Cells
from pymc_gapdiag.estimators.coupling.estimator import Coupling
from pymc_gapdiag.estimators.coupling.starts import Weighted
from pymc_gapdiag.results.bulk import Basis
from pymc_gapdiag.results.goal import Goal
from pymc_gapdiag.runtime.allowance import Allowance
from pymc_gapdiag.runtime.simulator import Simulator
from tests import battery, chains, models
from tests.battery import Product
from tests.coupled import assert_rows_of
from tests.running import check, run_of, sample

QUIET = {"random_seed": 1, "cores": 1, "progressbar": False}


def coupling(oracle, **options):
    return gd.mixing_bounds(oracle, method="coupling", **QUIET | options)


def ends(result):
    return result.t_rel_bulk_lower.item(), result.t_rel_bulk_upper.item()


def switch(there, back):
    return np.array([[1 - there, there], [back, 1 - back]])


@pytest.mark.parametrize("source", ["matrix", "function"])
def test_each_side_is_the_chain(source):
    matrix = battery.random_chain("not reversible", np.random.default_rng(1)).matrix
    step = chains.python_step(matrix)
    oracle = gd.from_matrix(matrix) if source == "matrix" else gd.from_function(step, len(matrix))
    assert_rows_of(matrix, oracle, (0, 2), count=3000)


def test_a_listed_space_has_a_proof_that_is_no_verdict():
    result = coupling(gd.from_matrix(switch(0.02, 0.03)), budget=300_000)
    truth = math.ceil(-1 / math.log(0.95))
    assert truth / 2 < ends(result)[0] <= truth <= ends(result)[1] < 2 * truth
    assert (result.verdict, result.bulk_basis) == ("inconclusive", "listed")
    assert 200_000 < result.n_transitions <= 300_000


def test_a_light_trap_does_not_count():
    result = coupling(
        gd.from_matrix([[0.5, 0.5 - 1e-12, 1e-12], [0.5, 0.5, 0], [1e-6, 0, 1 - 1e-6]])
    )
    assert ends(result) == (1, 1)


def test_pairs_that_cannot_meet_leave_a_lower_end():
    result = coupling(gd.from_matrix([[0, 1], [1, 0]]), budget=50_000)
    assert ends(result)[0] > 50
    assert (ends(result)[1], result.bulk_status) == (math.inf, "unmet")
    assert "pairs had not met" in " ".join(repr(result).split())


def test_a_declaration_of_reversibility_is_no_proof():
    """Every event is remembered for exactly five steps, which no reversible chain can do."""
    oracle = gd.from_function(
        lambda state, rng: (2 * state + int(rng.integers(2))) % 32,
        32,
        logp=np.zeros(32),
        reversible=True,
    )
    assert ends(coupling(oracle, budget=20_000))[1] == 5


def test_a_product_of_any_size_from_fresh_chains():
    oracle = Product([switch(0.05, 0.1), *[switch(0.4, 0.5)] * 60])
    result = gd.mixing_bounds(oracle, draws=4000, **QUIET)
    (lower, upper), truth = ends(result), math.ceil(-1 / math.log(0.85))
    assert 2 < lower <= truth <= upper < 5 * truth
    assert result.n_fresh_draws >= 500 * upper
    assert (result.verdict, result.bulk_basis) == ("no_trap_found", "searched")
    assert result.bulk_event == "site 0 > 0"
    assert ends(gd.mixing_bounds(oracle, draws=4000, **QUIET | {"cores": 2})) == (lower, upper)


def test_chains_that_are_too_short_for_the_bound_give_none():
    oracle = Product([switch(0.05, 0.1)])
    result = coupling(oracle, budget=9000)
    assert ends(result)[1] == math.inf
    assert result.n_transitions <= 9000


def test_a_region_that_the_chains_miss_joins_the_starts_by_its_mass():
    oracle = Product([switch(1e-9, 1e-8), switch(0.5, 0.5)])
    run = np.zeros((4, 100, 2), dtype=int)
    run[:, ::2, 1] = 1
    found = []
    for regions in [(), [Weighted(np.array([[1, 0]]), 0.09)]]:
        with Simulator(1, cores=1) as simulator:
            allowance = Allowance(simulator, 0.01)
            stage = Coupling(oracle, Basis.SEARCHED, Goal(1000, 4, 400), simulator, allowance)
            stage.measure(run, regions)
        found.append(stage.bulk.upper)
    assert found[0] < 3
    assert found[1] == math.inf
    assert stage.stragglers[:, 0].any()


@pytest.mark.slow
def test_cells_cover_a_continuous_chain():
    """The sign of an autoregression has the autocorrelation 2·arcsin(ρ^t)/π."""
    result = coupling(gd.from_pymc(*models.autoregression(0.7)), budget=50_000, delta=0.1)
    truth = math.ceil(math.log(math.sin(math.pi / 2 / math.e)) / math.log(0.7))
    assert ends(result)[0] <= truth <= ends(result)[1] < math.inf
    assert "no search ran" in " ".join(repr(result).split())


def _coins():
    with pm.Model() as model:
        pm.Bernoulli("on", 0.5, shape=30)
    return model, None


@pytest.mark.slow
def test_the_default_check_bounds_a_run_and_withholds_from_a_short_one():
    """A fair coin's flips have the eigenvalue −0.6, so it is forgotten from the second lag."""
    model, step, idata = run_of(_coins)
    result = check(model, step, idata)
    assert ends(result)[0] == 2 <= ends(result)[1] < 12
    short = check(model, step, idata.sel(draw=slice(20)))
    assert (short.verdict, short.bulk_status) == ("unconverged", "withheld")
    assert ends(short) == (1, math.inf)
    thinned = check(model, step, idata.sel(draw=slice(None, None, 3)))
    assert ends(thinned)[0] == 1
    assert 2 <= ends(thinned)[1] < 12


def test_an_interrupt_keeps_the_verdict(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Product, "coupled_step", interrupt)
    result = gd.mixing_bounds(Product([switch(0.4, 0.5)] * 30), **QUIET)
    assert (result.verdict, result.bulk_status) == ("no_trap_found", "cut_short")


def test_a_run_that_never_moved_gets_no_bound():
    with pm.Model() as model:
        on = pm.Bernoulli("on", 0.5, shape=30)
        pm.Potential("total", pm.math.switch(pm.math.eq(on.sum(), 30), 0, -50))
    step = pm.BinaryMetropolis([on], model=model)
    idata = sample(model, step, tune=0, draws=100, initvals={"on": np.ones(30, int)})
    result = check(model, step, idata, method="coupling")
    assert (result.bulk_status, ends(result)) == ("withheld", (1, math.inf))


def test_the_budget_that_is_advised_gives_a_bound():
    oracle = Product([switch(0.05, 0.1)])
    short = coupling(oracle, budget=12_000)
    assert short.bulk_status == "too_dear"
    result = gd.mixing_bounds(oracle, draws=4000, budget=round(short.bulk_budget.item()), **QUIET)
    assert math.ceil(-1 / math.log(0.85)) <= ends(result)[1] < math.inf


def test_a_path_is_refused():
    with pytest.raises(ValueError, match="pairs of chains"):
        coupling(gd.from_path([0, 1, 1, 0] * 50, 2, logp=np.zeros(2)))


def test_labels_that_a_step_tells_apart_are_not_taken_to_have_met():
    """Jumps between integers move two labellings of one partition in different ways."""
    with pm.Model() as model:
        labels = pm.Categorical("z", np.ones(3) / 3, shape=3)
        jumping, uniform = pm.Metropolis([labels]), pm.CategoricalGibbsMetropolis([labels])
    pairs = np.array([[[0.0, 0, 1], [2, 2, 0]]])
    for step, for_good in [(jumping, False), (uniform, True)]:
        oracle = gd.from_pymc(model, step, exchangeable=["z"])
        differ, met = Cells.of(oracle, pairs[0]).compare(oracle, pairs)
        assert (differ.item(), met.item()) == (False, for_good)
