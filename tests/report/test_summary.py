import math
from fractions import Fraction

import arviz as az
import numpy as np
import pytest

import pymc_gapdiag as gd
from pymc_gapdiag.report.intervals import rounded_bound
from pymc_gapdiag.results.goal import Goal

from .results import result, run, surrogate


def test_bounds_stand_beside_the_unchanged_table_of_arviz():
    idata = run(result(2.0, 3.0))
    table, theirs = gd.summary(idata), az.summary(idata)
    assert table[theirs.columns].to_numpy() == pytest.approx(theirs.to_numpy())
    assert table.columns[table.columns.get_loc("r_hat") + 1] == "t_rel_lower"
    # 200 draws at an autocorrelation time of 2·3 − 1.
    assert (table[["t_rel_lower", "t_rel_upper", "ess_floor"]] == [2, 3, 40]).all(axis=None)
    assert (table[["verdict", "scope"]] == ["rapid", "sampler"]).all(axis=None)
    assert "t_rel_core_upper" not in table
    assert "rapid" in repr(table)


def test_a_run_judged_on_its_core_shows_both_intervals():
    row = gd.summary(run(result(2000, 3000, core=(2.0, 3.0)))).loc["mu"]
    assert (row["t_rel_upper"], row["t_rel_core_upper"], row["ess_floor"]) == (3000, 3, 40)


def test_a_surrogate_stands_only_beside_what_it_covers():
    table = gd.summary(run(surrogate()))
    assert table["t_rel_upper"].dropna().to_dict() == {"z[a]": 3, "z[b]": 3}
    assert table["scope"].tolist() == ["discrete part"] * 2 + ["not covered"] * 2
    assert table["ess_floor"].isna().all()


def test_long_and_xarray_layouts_follow_the_coverage():
    idata = run(surrogate())
    long = gd.summary(idata, fmt="long").loc["t_rel_upper"]
    assert long["z"].tolist() == [3, 3]
    assert long[["mu", "z_sum"]].isna().all(axis=None)
    dataset = gd.summary(idata, fmt="xarray")
    upper = dataset.sel({dataset["mu"].dims[0]: "t_rel_upper"})
    assert upper["z"].to_numpy().tolist() == [3, 3]
    assert np.isnan(upper["mu"])
    assert dataset["scope"] == long["scope"].iloc[0] == "discrete part"


def test_the_keywords_of_arviz_select():
    idata = run(result())
    assert list(gd.summary(idata, ["^z$"], "regex", coords={"item": ["b"]}).index) == ["z[b]"]
    assert "t_rel_upper" in gd.summary(idata, kind="diagnostics")
    assert "t_rel_upper" not in gd.summary(idata, kind="stats")
    assert "t_rel_upper" not in gd.summary(idata, group="prior")


def test_the_floor_is_for_the_draws_in_the_table():
    def row(stored, **coords):
        return gd.summary(run(stored), coords=coords or None).loc["mu"]

    assert row(result(), draw=slice(50, None))["ess_floor"] == 20
    assert math.isnan(row(result(), draw=slice(None, None, 2))["ess_floor"])
    longer = row(result(goal=Goal(400, 2, 10)))
    assert (longer["ess_floor"], longer["judged_draws"]) == (40, 400)


@pytest.mark.parametrize(
    ("round_to", "expected"),
    [(None, (2.99, 3.01)), (0, (2, 4)), (1, (2.9, 3.1)), ("none", (2.9996, 3.0004))],
)
def test_rounding_goes_outwards(round_to, expected):
    row = gd.summary(run(result(2.9996, 3.0004)), round_to=round_to).loc["mu"]
    assert (row["t_rel_lower"], row["t_rel_upper"]) == expected


@pytest.mark.parametrize("round_to", [None, -2, 0, 3, "2g"])
def test_a_rounded_bound_is_a_bound_at_any_size(round_to):
    for value in [*10 ** np.random.default_rng(0).uniform(-30, 300, 300), 0.1 + 0.2, 0.0]:
        lower, upper = (rounded_bound(side, value, round_to) for side in ("lower", "upper"))
        assert Fraction(lower) <= Fraction(value) <= Fraction(upper)


def test_refusals():
    with pytest.raises(ValueError, match="check_mixing"):
        gd.summary(run())
    with pytest.raises(ValueError, match="no longer fits"):
        gd.summary(run(result()).isel(draw=slice(10, None)))
    with pytest.raises(ValueError, match="fmt"):
        gd.summary(run(result()), fmt="tall")
    with pytest.raises(TypeError, match="idata"):
        gd.summary(result())
