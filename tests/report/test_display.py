import pickle

import xarray as xr

from pymc_gapdiag.report.display import as_text

from .results import AWKWARD, result, surrogate, trapped


def test_the_printout_leads_with_the_verdict_and_names_every_field():
    shown = result(2.9996, 3.0004)
    assert isinstance(shown, xr.Dataset)
    assert repr(shown).startswith("Verdict: rapid\nEvery function")
    assert "[2.99, 3.01]" in as_text(shown)
    assert all(name in repr(shown) and name in shown._repr_html_() for name in shown.data_vars)


def test_the_measured_chain_is_named():
    assert "the sampler itself" in as_text(result())
    assert "a surrogate (discrete part), which covers z" in as_text(surrogate())
    assert "ess_floor" not in as_text(surrogate())


def test_a_biased_sampler_shows_no_bounds():
    assert "t_rel" not in as_text(result(bias="it drifts"))


def test_names_stay_text():
    shown = trapped(AWKWARD)
    assert "<b>[red]$\\frac$\\x1b[2J\\u202e" in repr(shown)
    assert repr(shown).replace("\n", "").isprintable()
    assert "<b>[red]" not in shown._repr_html_()
    assert "&lt;b&gt;[red]" in shown._repr_html_()


def test_what_xarray_derives_from_a_result_prints_as_a_dataset():
    for derived in (result()[["verdict"]], xr.concat([result(1), result(2)], "try", "all")):
        assert repr(derived).startswith("<xarray.Dataset>")
        assert "Verdict:" not in derived._repr_html_()


def test_a_result_survives_pickle():
    assert repr(pickle.loads(pickle.dumps(result()))) == repr(result())
