import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pymc_gapdiag as gd
from pymc_gapdiag.oracles.base import LOST
from tests.chains import (
    bounds,
    holds,
    line,
    regular_graph,
    relaxation_time,
    simulate,
    stationary_distribution,
)

GRAPH = regular_graph(5, size=20)
PATH = simulate(GRAPH, 400_000, np.random.default_rng(0))


def test_segments_do_not_overlap_or_cross_between_paths():
    oracle = gd.from_path([[0, 1, 0, 2, 1], [1, 0, 2]], 3)
    trace = oracle.walk(np.array([0, 0, 0, 1, 2]), np.array([1, 2]), None)
    np.testing.assert_array_equal(trace, [[1, 2, LOST, 0, LOST], [0, 1, LOST, 2, LOST]])


def test_a_path_is_bracketed_from_both_sides():
    result = bounds(gd.from_path(PATH, 20, logp=np.zeros(20), reversible=True, lazy=True))
    assert holds(result, relaxation_time(GRAPH))
    assert result.t_rel_upper < 1.3 * result.t_rel_lower
    assert result.n_transitions == 0


def test_ucpi_needs_no_density():
    result = bounds(gd.from_path(PATH, 20, reversible=True, lazy=True))
    assert relaxation_time(GRAPH) < result.t_rel_upper < 5 * relaxation_time(GRAPH)


def test_containers_agree():
    chains = PATH[:40_000].reshape(4, -1)
    forms = [chains, chains.tolist(), list(chains.astype(float)), pd.DataFrame(chains.T)]
    uppers = {
        bounds(gd.from_path(form, 20, logp=np.zeros(20))).t_rel_upper.item() for form in forms
    }
    assert len(uppers) == 1
    assert uppers.pop() < np.inf


def test_a_state_that_was_never_visited_leaves_only_the_core_bounded():
    matrix = line(0.9)
    path = simulate(matrix, 200_000, np.random.default_rng(0))[200:]
    result = bounds(
        gd.from_path(path, 20, logp=np.log(stationary_distribution(matrix)), reversible=True)
    )
    assert result.t_rel_upper == np.inf
    core = bounds(gd.from_matrix(matrix), method="exact").t_rel_core_upper.item()
    assert holds(result, core, "t_rel_core")
    assert result.t_rel_core_upper < 10


@pytest.mark.parametrize(
    ("states", "cause"),
    [
        ([0, 3], "range"),
        ([0, 0.5], "integer"),
        ([0, np.nan, 1], "Split it"),
        ([1], "no transition"),
        ([], "no transition"),
    ],
)
def test_bad_paths_are_refused(states, cause):
    with pytest.raises(ValueError, match=cause):
        gd.from_path(states, 3)


def test_excursions_that_short_paths_cut_off_are_not_dropped():
    """State 1 mostly leaves the core for state 2, and comes straight back to itself."""
    law = np.array([1 - 1.595e-3, 8e-4, 7.95e-4])
    up, down = 0.01 * law[1] / law[0], 0.99 * law[1] / law[2]
    reached = np.cumsum([[1 - up, up, 0], [0.01, 0, 0.99], [0, down, 1 - down]], axis=1)
    rng = np.random.default_rng(0)
    states = [rng.integers(3, size=30_000)]
    for _ in range(2):
        states.append((rng.random((30_000, 1)) > reached[states[-1], :2]).sum(axis=1))
    result = bounds(gd.from_path(list(np.transpose(states)), 3, logp=np.log(law), reversible=True))
    assert holds(result, 1 / (up + 0.01), "t_rel_core")


STICKY = np.array([[0.98, 0.02, 0], [0.01, 0.98, 0.01], [0, 0.04, 0.96]])
LOGP = np.log(stationary_distribution(STICKY))
RUNS = simulate(STICKY, 40_000, np.random.default_rng(1)).reshape(4, -1)
NAMED_AXES = xr.DataArray(RUNS, dims=["chain", "draw"])
WORDS = np.array(["sun", "fog", "rain"])
BY_WORD = dict(zip(WORDS.tolist(), LOGP, strict=True))


@pytest.mark.parametrize(
    ("states", "logp"),
    [
        (NAMED_AXES.T, LOGP),
        (NAMED_AXES.to_pandas(), LOGP),
        (NAMED_AXES.to_series(), LOGP),
        (NAMED_AXES.stack(sample=["chain", "draw"]), LOGP),
        (RUNS + 1, LOGP),
        (RUNS, pd.Series(LOGP)[::-1]),
        (RUNS, {2: LOGP[2], 0: LOGP[0], 1: LOGP[1]}),
        (10 * RUNS, pd.Series(LOGP, index=[0, 10, 20])),
        (np.pad(RUNS.astype(float), [(0, 0), (2, 5)], constant_values=np.nan), LOGP),
        (WORDS[RUNS], BY_WORD),
        ([[*WORDS[run], np.nan] for run in RUNS], pd.Series(BY_WORD)),
        ([pd.Categorical.from_codes(run, WORDS) for run in RUNS], LOGP),
        ([pd.Categorical.from_codes(run, WORDS) for run in RUNS], pd.Series(BY_WORD)[::-1]),
    ],
)
def test_every_way_to_write_the_paths_gives_the_same_bounds(states, logp):
    plain = bounds(gd.from_path(RUNS, 3, logp=LOGP, reversible=True))
    result = bounds(gd.from_path(states, 3, logp=logp, reversible=True))
    assert holds(result, relaxation_time(STICKY))
    assert result.t_rel_upper == plain.t_rel_upper < np.inf


def test_words_need_no_density():
    result = bounds(gd.from_path(WORDS[RUNS], 3, reversible=True))
    assert relaxation_time(STICKY) < result.t_rel_upper < np.inf


@pytest.mark.parametrize(
    ("states", "logp", "advice"),
    [
        (RUNS.T, None, "10,000 paths of length 4.*states.T"),
        (pd.DataFrame(RUNS), None, "on its side"),
        (WORDS[RUNS], LOGP, "logp must too"),
        (["sun", "snow"], BY_WORD, "'snow'"),
        (list("abcd"), None, "4 states"),
        (RUNS, {0: 0, 1: 0}, r"\[2\] are on one side"),
    ],
)
def test_ambiguous_paths_are_refused_with_advice(states, logp, advice):
    with pytest.raises(ValueError, match=advice):
        gd.from_path(states, 3, logp=logp)


@pytest.mark.parametrize(
    ("states", "n_states", "logp", "named"),
    [
        (RUNS, 4, None, "state 3,"),
        (RUNS, 4, np.log([1, 2, 1, 1]), "state 3, with 20% of the mass"),
        (RUNS + 2, 5, [-np.inf, 0, 0, 0, 0], "state 1, with 25% of the mass"),
        (RUNS + 2, 4, None, "state 1,"),
        (RUNS, 5, np.log([1, 2, 1, 1, 5]), "states 4, 3, with 60% of the mass"),
        (RUNS, 10, None, "states 3, 4, 5, 6, 7 and 2 more,"),
        (WORDS[RUNS], 4, BY_WORD | {"snow": 0}, "state 'snow', with 50% of the mass"),
        (WORDS[RUNS], 5, None, "2 of the 5 states,"),
    ],
)
def test_states_that_were_never_visited_are_named(states, n_states, logp, named):
    (note,) = gd.from_path(states, n_states, logp=logp, reversible=True).notes
    assert f"No path visits {named}" in note


def test_the_reason_names_them_only_if_there_are_any():
    assert "No path visits" not in bounds(gd.from_path(RUNS, 3, reversible=True)).reason.item()
    result = bounds(gd.from_path(RUNS, 4, reversible=True))
    assert result.verdict == "inconclusive"
    assert "No path visits state 3," in result.reason.item()
