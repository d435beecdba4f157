"""The bulk relaxation time in the printout, the tables and the plots."""

import math

import pytest

import pymc_gapdiag as gd
from pymc_gapdiag.report.bulk import no_bulk_bound
from pymc_gapdiag.report.display import as_text
from pymc_gapdiag.results.bulk import Basis, Bulk, Gap
from pymc_gapdiag.results.verdicts import Scope
from tests.report.results import result, run


def unlisted(lower=3, upper=12, **options):
    bulk = Bulk(Basis.SEARCHED, lower, upper, event="z[a] > 0", fresh_draws=9000)
    return result(1, math.inf, bulk=bulk, **options)


def released(stored):
    """As a release without the bulk relaxation time wrote it."""
    return stored.drop_vars([name for name in stored if "bulk" in name or "pairs" in name])


def test_the_printout_leads_with_it_and_says_what_it_rests_on():
    text = as_text(unlisted())
    rows = text.partition("\n\n")[2].splitlines()
    assert rows[1].split()[:3] == ["t_rel_bulk", "[3,", "12]"]
    assert "z[a] > 0" in rows[2]
    assert "outside the guarantee of delta" in " ".join(text.split())
    assert "inf]" not in text


def test_it_makes_way_for_a_bound_on_the_whole_space():
    stored = result(bulk=Bulk(Basis.LISTED, upper=3))
    assert "t_rel_bulk" not in as_text(stored)
    assert "t_rel_bulk_upper" not in gd.summary(run(stored))


def test_a_withheld_bound_is_named_as_such():
    text = as_text(result(1, math.inf, bulk=Bulk(Basis.SEARCHED, gap=Gap.WITHHELD)))
    assert "withheld" in text
    assert "inf]" not in text


@pytest.mark.parametrize(
    ("gap", "words"),
    [
        (Gap.UNMET, "7 of 1,200 coupled pairs had not met after 300 steps"),
        (Gap.TOO_DEAR, "coupled pairs met too late for the work allowed; pass budget=2e+06"),
    ],
)
def test_the_reason_and_the_printout_word_a_gap_alike(gap, words):
    bulk = Bulk(Basis.SEARCHED, gap=gap, pairs=1200, unmet=7, horizon=300, budget=1.9e6)
    assert no_bulk_bound(bulk, 1000).startswith(f"There is no upper bound: {words}")
    assert f"no bound: {words}" in " ".join(as_text(result(1, math.inf, bulk=bulk)).split())


def test_the_summary_has_it_for_variables_that_a_surrogate_leaves_out():
    stored = unlisted(scope=Scope.DISCRETE_PART, details={"covered_variables": "z"})
    assert gd.summary(run(stored)).loc["mu", "t_rel_bulk_upper"] == 12
    assert gd.summary(run(stored), fmt="long").loc["t_rel_bulk_upper", "mu"].max() == 12


def test_the_summary_has_its_columns_without_a_bound_too():
    assert gd.summary(run(unlisted(1, math.inf))).loc["mu", "t_rel_bulk_upper"] == math.inf


def test_compare_ranks_by_it_in_draws_and_proves_nothing():
    table = gd.compare({"slow": unlisted(20, 90), "fast": unlisted(21, 95, steps=10)})
    assert table["t_rel_bulk_lower"].to_dict() == {"fast": 3, "slow": 20}
    assert table["t_rel_bulk_upper"].tolist() == [10, 90]
    assert list(table).index("t_rel_bulk_upper") < list(table).index("t_rel_upper")
    assert set(table["ranked_by"]) == {"bulk bounds"}
    assert set(table["proved_faster_than"]) == {""}


def test_the_plots_show_it():
    (ax,) = gd.plot_compare(gd.compare({"one": unlisted()}))
    assert ax.lines[0].get_xdata() == pytest.approx([3, 12])
    assert "bulk time" in ax.get_yticklabels()[0].get_text()
    assert gd.plot_budget(unlisted()).lines[-2].get_ydata() == pytest.approx([12])


def test_compare_and_its_plot_say_why_there_is_no_bound():
    dear = result(1, math.inf, bulk=Bulk(Basis.SEARCHED, gap=Gap.TOO_DEAR))
    table = gd.compare({"dear": dear, "one": unlisted()})
    assert table["bulk_status"].to_dict() == {"one": "bounded", "dear": "too_dear"}
    assert gd.plot_compare(table)[0].texts[0].get_text() == "no bound: pass a larger budget"


def test_a_result_of_an_earlier_release_still_works():
    old = released(result(1, math.inf))
    assert "t_rel_bulk" not in as_text(old)
    assert "t_rel_upper" in gd.summary(run(old))
    assert gd.compare({"old": old, "new": unlisted()})["t_rel_bulk_upper"].tolist() == [
        12,
        math.inf,
    ]
