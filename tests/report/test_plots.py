import math
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest

import pymc_gapdiag as gd
from tests import chains

from .results import AWKWARD, QUIET, result, run, surrogate, trapped

pytestmark = pytest.mark.filterwarnings("error")


def drawn(ax):
    """Rendering is where mathtext and empty axes fail."""
    ax.figure.canvas.draw()
    return ax


def infinity_on(axis):
    assert axis.get_ticklabels()[-1].get_text() == r"$\infty$"
    return axis.get_ticklocs()[-1]


def test_the_forest_has_each_interval_and_an_arrow_for_infinity():
    samplers = {"a": result(2, 3), AWKWARD: result(500, math.inf), "c": result(bias="it drifts")}
    (ax,) = gd.plot_compare(gd.compare(samplers))
    spans = [list(line.get_xdata()) for line in drawn(ax).lines if line.get_linestyle() == "-"]
    assert spans == [[2, 3], [500, infinity_on(ax.xaxis)]]
    assert [line.get_marker() for line in ax.lines].count(">") == 1
    assert ax.texts[0].get_text() == "no bound applies"


def test_the_forest_draws_no_interval_that_says_nothing():
    (ax,) = gd.plot_compare(gd.compare({"a": result(1, math.inf), "b": result(2, 3)}))
    assert [text.get_text() for text in ax.texts] == ["no bound found"]
    assert ">" not in [line.get_marker() for line in ax.lines]


def test_the_forest_names_a_surrogate_and_adds_seconds():
    draws, seconds = gd.plot_compare(gd.compare({"a": run(surrogate(), sampling_time=500.0)}))
    assert "surrogate" in drawn(draws).get_yticklabels()[0].get_text()
    assert list(seconds.lines[0].get_xdata()) == [2, 3]


@pytest.mark.parametrize("bounds", [(math.inf, math.inf), (1, math.inf), (1e290, math.inf), (1, 1)])
def test_extreme_intervals_are_drawn(bounds):
    drawn(gd.plot_compare(gd.compare({"a": result(*bounds)}))[0])
    drawn(gd.plot_budget(result(*bounds, n_transitions=0)))


def test_the_return_curve_follows_the_trace_of_the_powers():
    matrix = chains.line(0.7, 6)
    found = gd.ucpi(gd.from_matrix(matrix), budget=10**6, max_length=12, **QUIET)
    returns, bounds = gd.plot_ucpi(found)
    lengths, excess = drawn(returns).lines[0].get_data()
    truth = [np.trace(np.linalg.matrix_power(matrix, length)) - 1 for length in lengths]
    assert excess == pytest.approx(truth, abs=0.05)
    assert bounds.lines[-1].get_ydata() == found["t_rel_upper"].item()
    assert infinity_on(bounds.yaxis) > found["t_rel_upper"]


def test_the_budget_plot_orders_results_by_their_transitions():
    results = [result(2, 3, n_transitions=10**5), result(1, math.inf, n_transitions=10)]
    ax = drawn(gd.plot_budget({"_" + AWKWARD: results}))
    (upper,) = [line for line in ax.lines if line.get_marker() == "o"]
    assert upper.get_xydata().tolist() == [[10, infinity_on(ax.yaxis)], [10**5, 3]]
    assert ax.get_legend().get_texts()[0].get_text().startswith("_<b>")


def test_the_witness_shows_the_chains_and_the_masses():
    idata = run(trapped("z[b]"))
    axes = gd.plot_witness(idata)
    traces = [line.get_ydata() for line in drawn(axes["z[b]"]).lines if line.get_marker() == "."]
    assert np.array_equal(traces, idata["posterior"]["z"].sel(item="b"))
    assert [bar.get_width() for bar in axes["[mass]"].patches] == pytest.approx(
        [0.3, 1, 1, 0.7, 0, 0]
    )


@pytest.mark.parametrize("mass_kind", ["estimate", "relative", "bound", "unknown"])
def test_a_witness_is_drawn_without_its_run_and_with_any_name(mass_kind):
    drawn(gd.plot_witness(trapped(AWKWARD, mass_kind))[AWKWARD])


def test_what_cannot_be_plotted_is_refused():
    for plot, source, words in [
        (gd.plot_ucpi, result(), "UCPI did not run"),
        (gd.plot_witness, result(), "no witness"),
        (gd.plot_budget, result(bias="it drifts"), "biased"),
        (gd.plot_budget, [], "no results"),
        (gd.plot_compare, result(), "compare returns"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            plot(source)
    assert not plt.get_fignums()


def test_the_plots_load_without_matplotlib():
    code = "import sys; sys.modules['matplotlib'] = None; import pymc_gapdiag as gd; gd.plot_ucpi"
    subprocess.run([sys.executable, "-c", code], check=True)
